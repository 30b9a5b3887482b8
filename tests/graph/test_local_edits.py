"""Local edits give the network that a validation from scratch gives, and visit few nodes."""

import gc
import itertools
import weakref
from unittest.mock import Mock

import networkx as nx
import numpy as np
import pytest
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
    draw_gaussian,
    dtypes,
    seeds,
)

import tnet
from tnet.errors import StructureError
from tnet.graph import layered, storage
from tnet.graph.layered import LayeredDict, LayeredNodes, NodeOrder
from tnet.rewrites import nodes as rewrites

MAX_LABELS = 16
"""Networks with more labels are not edited further, so that the dense oracle stays small."""


def choose_item(rng, items):
    return list(items)[rng.integers(len(items))]


def build_centered_tree(rng, dtype):
    net = build_tree(rng, dtype)
    return tnet.orthogonalize(net, choose_item(rng, net.nodes))


def list_node_arguments(net):
    return {name: (node.array, node.labels, node.pos) for name, node in net.nodes.items()}


def find_center_with_networkx(net):
    """Return the node of a plain tree toward which all others are marked, or None."""
    graph = nx.MultiGraph()
    graph.add_nodes_from(net.nodes)
    for label, edge in net.edges.items():
        if len(edge.nodes) != (1 if label in net.outputs else 2):
            return None
        if len(edge.nodes) == 2:
            graph.add_edge(*edge.nodes, key=label)
    for root in net.nodes if nx.is_tree(graph) else ():
        edges = nx.bfs_edges(graph, root)
        is_centered = all(net.nodes[child].isometry in graph[x][child] for x, child in edges)
        if is_centered and net.nodes[root].isometry in (None, *net.outputs):
            return root
    return None


def take_snapshot(net):
    nodes = [(name, *node._replace(array=node.array.tobytes())) for name, node in net.nodes.items()]
    return nodes, net.outputs, net.exponent, dict(net.edges), net.center


def assert_equals_validated_network(net, expected_names, expected_outputs):
    assert len(net.nodes) == len(expected_names)
    assert all(name in net.nodes for name in expected_names)
    nodes = {name: net.nodes[name] for name in expected_names}
    expected = tnet.Network(nodes, expected_outputs, exponent=net.exponent)
    center = net.center  # Before anything else can fill a cache that it reads.
    assert list(net.nodes) == expected_names
    assert list(net.edges.items()) == list(expected.edges.items())
    assert list(net.bonds.items()) == list(expected.bonds.items())
    assert net.outputs == expected.outputs
    assert net.shape == expected.shape
    assert net.dtype == expected.dtype
    assert net.structure == expected.structure
    assert center == find_center_with_networkx(net)
    assert not any(node.array.flags.writeable for node in net.nodes.values())
    assert any(node.array is net._storage.reference_array for node in net.nodes.values())
    assert_marks_are_true(net)


def compute_expected_outputs(net, nodes):
    """Return the outputs after `with_node` or `without_node`, as their docstrings define them."""
    old_labels = [label for node in net.nodes.values() for label in node.labels]
    new_labels = [label for _, labels, _ in nodes.values() for label in labels]
    kept = [
        label
        for label in net.outputs
        if label in new_labels and (new_labels.count(label) == 1 or old_labels.count(label) > 1)
    ]
    opened = [k for k in new_labels if new_labels.count(k) == 1 != old_labels.count(k)]
    return (*kept, *[label for label in opened if label not in kept])


def check_replacement(net, nodes, apply_edit):
    """Compare an edit with the constructor on the same `nodes`, errors included."""
    try:
        tnet.Network(nodes)
    except StructureError as expected_error:
        with pytest.raises(StructureError) as caught:
            apply_edit()
        assert str(caught.value) == str(expected_error)
        return net
    result = apply_edit()
    assert_equals_validated_network(result, list(nodes), compute_expected_outputs(net, nodes))
    assert compute_relative_error(result, tnet.Network(nodes, result.outputs)) < 1e-12
    assert isinstance(result.nodes, LayeredNodes) or result.dtype != net.dtype
    return result


def check_with_node(rng, net):
    nodes = list_node_arguments(net)
    name = choose_item(rng, [*net.nodes, f"new{rng.integers(5)}"])
    if name in nodes and rng.random() < 0.5:
        labels = list(net.nodes[name].labels)
    else:
        labels = [choose_item(rng, [*net.edges, "x", "y"]) for _ in range(rng.integers(4))]
    shape = [net.edges[label].size if label in net.edges else 2 for label in labels]
    if shape and rng.random() < 0.2:
        shape[rng.integers(len(shape))] += 1
    array = draw_gaussian(rng, shape, complex if rng.random() < 0.1 else net.dtype)
    nodes[name] = (array, labels, nodes[name][2] if name in nodes else None)
    return check_replacement(net, nodes, lambda: net.with_node(name, array, labels))


def check_without_node(rng, net):
    nodes = list_node_arguments(net)
    name = choose_item(rng, net.nodes)
    del nodes[name]
    return check_replacement(net, nodes, lambda: net.without_node(name))


def check_merge(rng, net):
    first = choose_item(rng, net.nodes)
    neighbors = [name for label in net.nodes[first].labels for name in net.edges[label].nodes]
    second = choose_item(rng, neighbors if neighbors and rng.random() < 0.8 else net.nodes)
    if first == second:
        return net
    name = choose_item(rng, [first, second, f"merged{rng.integers(10**9)}"])
    result = tnet.merge(net, first, second, name)
    names = list(dict.fromkeys(name if old in (first, second) else old for old in net.nodes))
    assert_equals_validated_network(result, names, net.outputs)
    assert compute_relative_error(result, net) < 1e-10
    assert isinstance(result.nodes, LayeredNodes)
    return result


def check_split(rng, net):
    name = choose_item(rng, net.nodes)
    left = [label for label in net.nodes[name].labels if rng.random() < 0.5]
    new_names = [f"half{rng.integers(10**9)}", choose_item(rng, [name, f"{name}'"])]
    if new_names[1] != name and new_names[1] in net.nodes:
        return net
    options = choose_item(rng, [{}, {"max_rank": 1}, {"rtol": 0.3}])
    absorb = choose_item(rng, ["left", "right", "both"])
    result, error = tnet.split(net, name, left, names=new_names, absorb=absorb, **options)
    names = [new for old in net.nodes for new in (new_names if old == name else [old])]
    assert_equals_validated_network(result, names, net.outputs)
    assert compute_relative_error(result, net) == pytest.approx(error, abs=1e-7)
    return result if error < 0.99 else net


def check_qr(rng, net):
    bonds = [k for k in net.bonds if len(net.edges[k].nodes) == len(set(net.edges[k].nodes)) == 2]
    if not bonds:
        return net
    bond = choose_item(rng, bonds)
    result = tnet.qr(net, bond, choose_item(rng, net.edges[bond].nodes))
    assert_equals_validated_network(result, list(net.nodes), net.outputs)
    assert compute_relative_error(result, net) < 1e-10
    assert isinstance(result.nodes, LayeredNodes)
    return result


@given(
    seeds,
    dtypes,
    st.sampled_from([build_hypergraph, build_tree, build_centered_tree]),
    st.sampled_from([0, 2, layered.MIN_OVERLAY_LIMIT]),
    st.booleans(),
)
def test_edit_sequences_equal_validation_from_scratch(
    rng, dtype, build_network, overlay_limit, keeps_value
):
    checks = [check_merge, check_split, check_qr]
    if not keeps_value:
        checks += [check_with_node, check_with_node, check_without_node]
    net = build_network(rng, dtype)
    history = []
    with pytest.MonkeyPatch.context() as monkeypatch:
        # Low limits make these small networks rebuild their bases and renumber their keys.
        monkeypatch.setattr(layered, "MIN_OVERLAY_LIMIT", overlay_limit)
        monkeypatch.setattr(layered, "OVERLAY_FACTOR", overlay_limit)
        for _ in range(12):
            history.append((net, take_snapshot(net)))
            net = choose_item(rng, checks)(rng, net)
            if len(net.edges) > MAX_LABELS:
                break
    for source, snapshot in history:
        assert take_snapshot(source) == snapshot


@given(seeds)
def test_layered_dict_equals_dict(rng):
    expected = {str(key): key for key in range(30)}
    mapping = LayeredDict(expected.copy(), {})
    for _ in range(40):
        keys = map(str, rng.integers(40, size=3))
        changes = {key: choose_item(rng, [None, 0, 1]) for key in keys}
        mapping = mapping.apply_changes(changes)
        expected = {key: value for key, value in (expected | changes).items() if value is not None}
        assert mapping.to_dict() == expected
        for key in map(str, range(40)):
            assert (key in mapping, mapping.get(key)) == (key in expected, expected.get(key))


@given(seeds)
def test_node_order_equals_list(rng):
    expected = ["a", "b", "c"]
    order = NodeOrder.from_names(expected)
    fresh_names = map(str, itertools.count())
    for _ in range(100):
        old_names = rng.permutation(expected)[: rng.integers(3)].tolist()
        new_names = list(itertools.islice(fresh_names, rng.integers(3)))
        order = order.replace_names(old_names, new_names)
        index = min(map(expected.index, old_names), default=len(expected))
        expected[index:] = new_names + [name for name in expected[index:] if name not in old_names]
        assert (order.list_names(), order.node_count) == (expected, len(expected))


def sweep_pairs(net, indices, **options):
    for index in indices:
        merged = tnet.merge(net, f"G{index}", f"G{index + 1}")
        net = tnet.split(merged, f"G{index}+G{index + 1}", **options).network
    return net


def forbid_global_passes(monkeypatch):
    """Make every pass over all nodes fail: sorting, validation, and the global split."""
    failure = Mock(side_effect=AssertionError("An edit visited every node."))
    monkeypatch.setattr(LayeredNodes, "_get_ordered", failure)
    monkeypatch.setattr(rewrites, "_split_globally", failure)
    for name in ("validate_nodes", "store_nodes", "build_incidence_map", "find_plain_tree"):
        monkeypatch.setattr(storage, name, failure)


@pytest.mark.parametrize("exponent", [0, 700, 2000, -(10**6)])
@pytest.mark.parametrize("stride", [1, 3])
def test_a_truncating_sweep_visits_only_the_path_of_the_center(exponent, stride, monkeypatch):
    start = tnet.orthogonalize(build_train(200, 2, 4), "G10").times_two_to(exponent)
    net = sweep_pairs(start, [10], max_rank=3)
    forbid_global_passes(monkeypatch)
    indices = range(11, 150, stride)
    net = sweep_pairs(net, indices, max_rank=3)
    assert net.center == f"G{indices[-1] + 1}"
    monkeypatch.undo()
    assert list(net.nodes) == list(start.nodes)
    assert net.center == find_center_with_networkx(net)
    assert (net.exponent == 0) == (exponent in (0, 700))
    assert net.nodes["G160"] is start.nodes["G160"]
    assert_marks_are_true(net)


@pytest.mark.parametrize("build_network", [build_train, build_ring])
@pytest.mark.parametrize("exponent", [0, 10**7])
def test_a_lossless_sweep_visits_only_its_pairs(build_network, exponent, monkeypatch):
    start = build_network(200, 2, 4).times_two_to(exponent)
    net = sweep_pairs(start, [10])
    forbid_global_passes(monkeypatch)
    net = sweep_pairs(net, range(11, 150))
    net = net.without_node("G0").with_node("G0", start.nodes["G0"].array, start.nodes["G0"].labels)
    monkeypatch.undo()
    assert list(net.nodes) == [*list(start.nodes)[1:], "G0"]
    indices = np.random.default_rng(0).integers(2, size=200)
    fixed = dict(zip(start.outputs, indices.tolist()))
    values = [tnet.contract_scaled(x.select(fixed)) for x in (net, start)]
    assert float(values[0] / values[1]) == pytest.approx(1, rel=1e-9)


def test_an_exponent_from_a_merge_goes_to_the_neighbors(monkeypatch):
    net = build_train(8, 2, 2)
    huge = net.with_node("G3", net.nodes["G3"].array * 1e200)
    huge = huge.with_node("G4", net.nodes["G4"].array * 1e200)
    assert huge.structure == net.structure  # A merge reads it, so it must be cached by now.
    forbid_global_passes(monkeypatch)
    merged = tnet.merge(huge, "G3", "G4")
    monkeypatch.undo()
    assert merged.exponent == 0
    changed = [k for k in merged.nodes if k not in net.nodes or merged.nodes[k] is not net.nodes[k]]
    assert changed == ["G2", "G3+G4", "G5"]
    assert compute_relative_error(merged / 1e200 / 1e200, net) < 1e-13


def test_an_exponent_is_absorbed_once_an_edit_makes_it_fit():
    net = tnet.orthogonalize(build_train(6, 2, 2), "G2").times_two_to(1500)
    result = tnet.split(tnet.merge(net, "G2", "G3"), "G2+G3", absorb="both").network
    assert net.exponent == 1500
    assert result.exponent == 0
    assert compute_relative_error(result.times_two_to(-1500), net.times_two_to(-1500)) < 1e-13


def test_marks_that_point_at_each_other_are_not_trusted():
    u, _, vh = tnet.svd(build_train(4, 3, 3), "r1")
    net = tnet.join(u, vh)
    assert net.nodes["G1"].isometry == net.nodes["G2"].isometry == "r1"
    result, error = tnet.split(net, "G0", "i0", max_rank=1)
    assert compute_relative_error(result, contract_with_einsum(net)) == pytest.approx(error)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_large_array_is_freed_with_the_last_network_that_holds_it(is_replaced):
    array = np.ones((2, storage.MAX_RETAINED_ENTRIES))
    net = tnet.Network({"large": (array, "i0 x"), **build_train(100, 2, 2).nodes})
    reference = weakref.ref(net.nodes["large"].array)
    net = net.with_node("large", array) if is_replaced else net.without_node("large")
    gc.collect()
    assert reference() is None


def test_an_edited_network_suggests_names_like_a_new_one():
    validated = tnet.Network(tnet.merge(build_train(4, 2, 2), "G1", "G2").nodes)
    for call in (
        lambda x: x.nodes["G1"],
        lambda x: x.without_node("unknown"),
        lambda x: tnet.merge(x, "G0", "G2"),
        lambda x: tnet.split(x, "G1", "r0"),
        lambda x: tnet.qr(x, "r1", "G0"),
        lambda x: tnet.qr(x, "r2", "G0"),
    ):
        messages = []
        for network in (tnet.merge(build_train(4, 2, 2), "G1", "G2"), validated):
            with pytest.raises(StructureError) as caught:
                call(network)
            messages.append(str(caught.value))
        assert messages[0] == messages[1]
