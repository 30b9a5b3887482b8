from unittest.mock import Mock

import networkx as nx
import numpy as np
import pytest
from gauges import apply_dense_gauge
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    assert_marks_are_true,
    build_hypergraph,
    build_ring,
    build_train,
    build_tree,
    compute_relative_error,
    contract_with_einsum,
    dtypes,
    seeds,
)

import tnet
from tnet.rewrites import gauge, nodes


def choose_item(rng, items):
    return list(items)[rng.integers(len(items))]


def record_calls(monkeypatch, module, name):
    mock = Mock(wraps=getattr(module, name))
    monkeypatch.setattr(module, name, mock)
    return mock


def list_bonds(net):
    """Return the labels that are summed between exactly two different nodes."""
    edges = [edge for edge in net.edges.values() if edge.label not in net.outputs]
    return [edge.label for edge in edges if len(edge.nodes) == len(set(edge.nodes)) == 2]


def is_forest(net):
    """Return whether each label on several nodes is summed between two, and these form no cycle."""
    shared = {k: set(edge.nodes) for k, edge in net.edges.items() if len(set(edge.nodes)) > 1}
    if any(len(ends) > 2 or label in net.outputs for label, ends in shared.items()):
        return False
    return not shared or nx.is_forest(nx.MultiGraph(map(tuple, shared.values())))


def choose_rewrite(rng, net):
    """Return a call that gives a network and its error, and whether its preconditions hold."""
    name = choose_item(rng, net.nodes)
    left = [label for label in dict.fromkeys(net.nodes[name].labels) if rng.random() < 0.5]
    match rng.integers(5):
        case 0:
            other = choose_item(rng, net.nodes)
            return lambda: (tnet.merge(net, name, other), 0), other != name
        case 1:
            absorb = choose_item(rng, ["left", "right", "both"])
            return lambda: tnet.split(net, name, left, absorb=absorb), True
        case 2:
            options = choose_item(rng, [{"max_rank": 2}, {"rtol": 0.3}])
            return lambda: tnet.split(net, name, left, **options), True
        case 3:
            label = choose_item(rng, net.nodes[name].labels or ["unknown"])
            return lambda: (tnet.qr(net, label, name), 0), label in list_bonds(net)
    return lambda: (tnet.orthogonalize(net, name), 0), is_forest(net)


@given(seeds, dtypes, st.sampled_from([build_hypergraph, build_tree]))
def test_valid_rewrites_report_their_error_and_invalid_ones_raise(rng, dtype, build_network):
    net = build_network(rng, dtype)
    valid_count = 0
    while valid_count < 6:
        apply_rewrite, is_valid = choose_rewrite(rng, net)
        if not is_valid:
            with pytest.raises(tnet.errors.StructureError):
                apply_rewrite()
            continue
        result, error = apply_rewrite()
        tolerance = 1e-7 if error else 1e-10
        assert compute_relative_error(result, net) == pytest.approx(error, abs=tolerance)
        assert result.outputs == net.outputs
        assert result.exponent == 0
        assert_marks_are_true(result)
        net = result
        valid_count += 1


@given(seeds, dtypes)
def test_the_center_has_the_norm_of_the_network(rng, dtype):
    net = build_tree(rng, dtype)
    for _ in range(2):
        center = choose_item(rng, net.nodes)
        result = tnet.orthogonalize(net, center)
        expected_norm = np.linalg.norm(contract_with_einsum(net))
        assert result.center == center
        assert compute_relative_error(result, net) < 1e-12
        assert np.linalg.norm(result.nodes[center].array) == pytest.approx(expected_norm)
        net = result


def test_orthogonalize_skips_marked_nodes():
    net = tnet.orthogonalize(build_train(6, 3, 3), "G2")
    result = tnet.orthogonalize(net, "G3")
    changed = [name for name in net.nodes if result.nodes[name].array is not net.nodes[name].array]
    assert changed == ["G2", "G3"]


def test_edits_keep_only_valid_isometry_marks():
    net = tnet.orthogonalize(build_train(6, 3, 3), "G2")
    assert net.rename(labels={"r0": "x"}).center == "G2"
    assert net.conj().center == "G2"
    for edited in (
        net.select({"i0": 0}),
        net.with_outputs(net.outputs[1:]),
        net.with_outputs([*net.outputs, "r4"]),
        net.with_node("G0", np.ones((3, 3))),
        net.with_node("v", np.ones(3), "r4"),
    ):
        assert edited.center is None
        assert_marks_are_true(edited)
    summed = tnet.orthogonalize(net.with_outputs(net.outputs[1:]), "G2")
    expected_norm = np.linalg.norm(contract_with_einsum(summed))
    assert np.linalg.norm(summed.nodes["G2"].array) == pytest.approx(expected_norm)


@pytest.mark.parametrize("net", [build_train(4, 3, 2), build_ring(4, 3, 2)])
@pytest.mark.parametrize("left", [None, ["i2", "r2"]])
def test_split_after_merge_restores_names_labels_and_positions(net, left):
    result = tnet.split(tnet.merge(net, "G1", "G2"), "G1+G2", left).network
    assert result.bonds == net.bonds
    assert compute_relative_error(result, net) < 1e-13
    for name, node in net.nodes.items():
        assert result.nodes[name].labels == node.labels
        assert result.nodes[name].pos == node.pos


def test_split_measures_the_error_on_the_whole_network_unless_local():
    net = tnet.Network({"A": (np.diag([1, 1e-3]), "i j"), "B": (np.diag([1e-3, 1e3]), "j k")})
    result, error = tnet.split(net, "A", "i", max_rank=1)
    assert error == pytest.approx(1e-3, rel=1e-3)
    assert compute_relative_error(result, net) == pytest.approx(1e-3, rel=1e-3)
    result, error = tnet.split(net, "A", "i", max_rank=1, local=True)
    assert error == pytest.approx(1e-3, rel=1e-3)
    assert compute_relative_error(result, net) > 0.99


@pytest.mark.parametrize("left", ["i", "j"])
def test_lossless_split_keeps_entries_that_a_neighbor_amplifies(left):
    graded = np.array([[1, 1e-30], [1, -1e-30]])
    net = tnet.Network({"A": (graded, "i j"), "B": (np.diag([1, 1e30]), "j k")})
    assert compute_relative_error(tnet.split(net, "A", left).network, net) < 1e-14


@pytest.mark.parametrize("left", ["i", "j"])
@pytest.mark.parametrize(("scale", "call_count"), [(1.0, 0), (0.25, 0), (1e-6, 1), (1e-30, 1)])
def test_lossless_split_equilibrates_only_a_graded_matrix(left, scale, call_count, monkeypatch):
    """The node that amplifies the small column is not a neighbour, so the split is local."""
    equilibration = record_calls(monkeypatch, nodes, "_factor_equilibrated")
    global_split = record_calls(monkeypatch, nodes, "_split_globally")
    graded = np.array([[1, scale], [2, -scale]])
    net = tnet.from_einsum("ij,jk,kl", graded, np.eye(2), np.diag([1, 1 / scale]))
    assert compute_relative_error(tnet.split(net, "T0", left).network, net) < 1e-14
    assert equilibration.call_count == call_count
    assert not global_split.called


@pytest.mark.parametrize("rank", [2, 12])
@pytest.mark.parametrize("scale", [1.0, 1e-100])
def test_lossless_split_detects_a_bad_gauge(rank, scale, monkeypatch):
    global_split = record_calls(monkeypatch, nodes, "_split_globally")
    net = build_ring(3, 4, rank) * scale
    tnet.split(net, "G1", ["r0", "i1"])
    assert not global_split.called
    gauged = apply_dense_gauge(net, 1e4, np.random.default_rng(0))
    result = tnet.split(gauged, "G1", ["r0", "i1"]).network
    assert global_split.called
    assert compute_relative_error(result / scale, gauged / scale) < 1e-5


def test_qr_rejects_a_hyperedge_and_an_output():
    hyperedge = tnet.Network({name: (np.ones((2, 3)), [name, "j"]) for name in "ABC"})
    shared_output = hyperedge.without_node("C").with_outputs("A j")
    for net in (hyperedge, shared_output):
        with pytest.raises(tnet.TnetError, match="exactly two nodes"):
            tnet.qr(net, "j", toward="B")


def test_qr_keeps_both_bonds_of_a_ring_of_two():
    net = build_ring(2, 3, [2, 4])
    result = tnet.qr(net, "r1", toward="G0")
    assert result.bonds == {"r0": 2, "r1": 4}
    assert compute_relative_error(result, net) < 1e-14


def check_svd(net, label):
    """Assert that `svd` factors the dense unfolding at `label`, and return the singular values."""
    u, s, vh = tnet.svd(net, label)
    assert u.outputs[-1] == vh.outputs[0]
    assert u.outputs[0] == net.outputs[0]
    left = contract_with_einsum(u).reshape(-1, len(s))
    right = contract_with_einsum(vh).reshape(len(s), -1)
    dense = contract_with_einsum(net.with_outputs(u.outputs[:-1] + vh.outputs[1:]))
    assert compute_relative_error(left * s @ right, dense.reshape(len(left), -1)) < 1e-12
    assert compute_relative_error(left.conj().T @ left, np.eye(len(s))) < 1e-12
    assert compute_relative_error(right @ right.conj().T, np.eye(len(s))) < 1e-12
    return s


@given(seeds, dtypes)
def test_svd_and_spectra_equal_those_of_the_dense_unfolding(rng, dtype):
    net = build_tree(rng, dtype)
    spectra = tnet.spectra(net)
    assert list(spectra) == list(net.bonds)
    for label, spectrum in spectra.items():
        expected = check_svd(net, label)
        count = min(len(expected), len(spectrum))
        assert compute_relative_error(spectrum[:count], expected[:count]) < 1e-12
        assert np.linalg.norm(spectrum) == pytest.approx(np.linalg.norm(expected))


def test_svd_accepts_a_bridge_between_loops():
    net = tnet.random(nx.barbell_graph(3, 0), 2, 2, rng=0)
    check_svd(net, next(label for label, edge in net.edges.items() if edge.nodes == ("2", "3")))


def test_svd_accepts_a_forest():
    check_svd(build_train(3, 2, 2).with_node("v", [1.0, 2.0], "x").with_node("s", 3.0, []), "r1")


@pytest.mark.parametrize("node_count", [2, 4])
@pytest.mark.parametrize(
    "call", [lambda net: tnet.svd(net, "r0"), tnet.spectra, tnet.orthogonalize]
)
def test_the_error_for_a_loop_lists_its_nodes(node_count, call):
    with pytest.raises(tnet.TnetError, match=r"loop \(G\d, G\d"):
        call(build_ring(node_count, 2, 2))


def test_a_train_whose_norm_overflows_is_factored_with_an_exponent():
    net = tnet.tensor_train([np.ones((1, 4, 1))] * 10_000)
    centered = tnet.orthogonalize(net, "G5000")
    assert centered.center == "G5000"
    assert centered.exponent > 9000
    assert np.prod([abs(core[0, 0, 0]) for core in tnet.cores(centered)]) == pytest.approx(1)
    assert tnet.svd(net, "r7", scaled=True)[1].log10() == pytest.approx(10_000 * np.log10(2))
    for call in (lambda: tnet.svd(net, "r7"), lambda: tnet.spectra(centered)):
        with pytest.raises(OverflowError, match="scaled=True"):
            call()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_rewrites_are_scale_invariant(scale):
    net = build_train(4, 3, 3)
    scaled = tnet.tensor_train([core * scale for core in tnet.cores(net)])
    expected = tnet.split(tnet.merge(net, "G1", "G2"), "G1+G2", rtol=0.5)
    result = tnet.split(tnet.merge(scaled, "G1", "G2"), "G1+G2", rtol=0.5)
    assert result.network.bonds == expected.network.bonds
    assert result.error == pytest.approx(expected.error)
    unscaled = tnet.tensor_train([core / scale for core in tnet.cores(result.network)])
    assert compute_relative_error(unscaled, expected.network) < 1e-12


@pytest.mark.parametrize("center", ["G0", "G30", "G61"])
def test_orthogonalize_keeps_terms_whose_partial_norms_exceed_the_range(center, monkeypatch):
    graded_sweep = record_calls(monkeypatch, gauge, "_propagate_graded")
    diverging = np.diag([1e30, 1e-30])[:, None, :]
    converging = np.diag([1e-30, 1e30])[:, None, :]
    cores = [np.eye(2)[None], *[diverging] * 30, *[converging] * 30, np.eye(2)[..., None]]
    result = tnet.orthogonalize(tnet.tensor_train(cores), center)
    assert graded_sweep.called
    assert compute_relative_error(tnet.contract(result).squeeze(), np.eye(2)) < 1e-13


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    "call",
    [
        lambda net: tnet.qr(net, "r1", "G2"),
        lambda net: tnet.orthogonalize(net, "G0"),
        lambda net: tnet.split(net, "G1", "r0"),
        lambda net: tnet.svd(net, "r0"),
        tnet.spectra,
    ],
)
def test_the_error_for_a_non_finite_entry_names_its_node(value, call):
    net = build_train(3, 2, 2).with_node("G1", np.full((2, 2, 2), value))
    with pytest.raises(tnet.TnetError, match="'G1' holds NaN"):
        call(net)
