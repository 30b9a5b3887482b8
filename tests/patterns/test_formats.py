"""CP, the complete graph, the tensor wheel and MERA, and patterns with hyperedges."""

import math

import networkx as nx
import numpy as np
import pytest
from oracle import compute_relative_error, contract_with_einsum

import tnet
from tnet import patterns
from tnet.diagram.graph import Hub, read_diagram_graph
from tnet.diagram.layout import compute_layout
from tnet.errors import ArgumentError, StructureError

CONSTRUCTORS = [patterns.cp, patterns.complete, patterns.wheel, patterns.mera]


@pytest.mark.parametrize("build_pattern", CONSTRUCTORS)
@pytest.mark.parametrize("mode_count", range(1, 8))
def test_n_is_the_number_of_modes_and_positions_are_distinct(build_pattern, mode_count):
    pattern = build_pattern(mode_count)
    shape = tuple(range(2, mode_count + 2))
    assert nx.is_connected(pattern)
    assert tnet.contract(tnet.random(pattern, shape, 2, rng=0)).shape == shape
    assert len({pos for _, pos in pattern.nodes(data="pos")}) == len(pattern)


@pytest.mark.parametrize("build_pattern", CONSTRUCTORS)
def test_zero_modes_are_refused(build_pattern):
    with pytest.raises(ArgumentError, match="n must be"):
        build_pattern(0)


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_parameter_counts_are_the_published_ones(n):
    size, rank = 5, 3
    expected_counts = {
        patterns.cp: n * size * rank,
        patterns.complete: n * size * rank ** (n - 1),
        patterns.wheel: n * size * rank**3 + rank**n,
    }
    for build_pattern, expected in expected_counts.items():
        assert tnet.random(build_pattern(n), size, rank).n_parameters == expected


@pytest.mark.parametrize("n", [2, 4, 8, 32])
def test_mera_has_a_row_of_disentanglers_and_one_of_isometries_for_each_halving(n):
    net = tnet.random(patterns.mera(n), 3, 3)
    assert net.n_parameters == (n - 1 - math.log2(n)) * 3**4 + (n - 2) * 3**3 + 3**2


@pytest.mark.parametrize("n", range(2, 24))
def test_each_node_of_mera_has_the_order_of_its_kind(n):
    for name, node in tnet.random(patterns.mera(n), 2, 2).nodes.items():
        assert node.array.ndim == {"U": 4, "W": 3, "T": 2}[name[0]]


def test_wheel_is_a_trace_of_ring_factors_weighted_by_the_core():
    net = tnet.random(patterns.wheel(3), 4, 2, rng=0)
    arrays = [node.array for node in net.nodes.values()]
    expected = np.einsum("iacx,ajby,cbkz,xyz->ijk", *arrays)
    np.testing.assert_allclose(tnet.contract(net), expected)


def test_cp_is_a_sum_of_outer_products():
    net = tnet.random(patterns.cp(3), [3, 4, 5], 2, rng=0, dtype=complex)
    expected = np.einsum("ir,jr,kr->ijk", *[node.array for node in net.nodes.values()])
    np.testing.assert_allclose(tnet.contract(net), expected)
    assert tnet.plan(net.structure).cost > 0


def test_fit_recovers_a_cp_tensor():
    x = contract_with_einsum(tnet.random(patterns.cp(3), 6, 2, rng=0))
    net, error = tnet.fit(tnet.random(patterns.cp(3), 6, 2, rng=1), x)
    assert error == pytest.approx(compute_relative_error(contract_with_einsum(net), x), abs=1e-9)
    assert error < 1e-6


def test_a_hyperedge_takes_no_default_mode_and_is_numbered_after_the_bonds():
    pattern = nx.Graph([("H", "A"), ("H", "B"), ("H", "C"), ("C", "D")])
    pattern.nodes["H"]["hyperedge"] = True
    net = tnet.random(pattern, 2, [3, 4])
    assert {name: node.labels for name, node in net.nodes.items()} == {
        "A": ("i0", "r1"),
        "B": ("i1", "r1"),
        "C": ("i2", "r0", "r1"),
        "D": ("r0", "i3"),
    }
    assert net.bonds == {"r0": 3, "r1": 4}


def test_an_exported_cp_network_is_a_cp_pattern():
    net = tnet.random(patterns.cp(4), 3, 2)
    assert tnet.random(tnet.to_networkx(net), 3, 2).structure == net.structure


@pytest.mark.parametrize(
    ("name", "attributes", "message"),
    [
        ("H", {"modes": [3]}, "cannot hold modes"),
        ("isolated", {"hyperedge": True}, "one or more neighbours"),
        ("G2", {"hyperedge": True, "modes": []}, "none of which is a hyperedge"),
    ],
)
def test_a_malformed_hyperedge_is_refused(name, attributes, message):
    pattern = patterns.cp(3)
    pattern.add_node(name, **attributes)
    with pytest.raises(StructureError, match=message):
        tnet.random(pattern, 2, 2)


@pytest.mark.parametrize("n", [3, 4, 9])
def test_the_hyperedge_of_cp_is_drawn_as_a_dot_at_the_centre(n):
    assert abs(compute_layout(read_diagram_graph(patterns.cp(n)))[Hub("r0")]) < 1e-9
    assert "{H}" not in tnet.to_tikz(patterns.cp(n))


@pytest.mark.parametrize("n", [1, 3])
def test_estimators_and_local_operator_refuse_a_hyperedge(n):
    x = np.random.default_rng(0).random((20, n))
    with pytest.raises(StructureError, match="hyperedge"):
        tnet.learn.TensorNetworkRegressor(patterns.cp(n)).fit(x, x[:, 0])
    with pytest.raises(StructureError, match="hyperedge"):
        tnet.local_operator([(1, {0: np.eye(2)})], patterns.cp(n))


def test_a_saved_estimator_keeps_a_hyperedge_with_two_ends(tmp_path):
    x = np.random.default_rng(0).random((20, 2))
    model = tnet.learn.TensorNetworkRegressor(patterns.cp(2), n_sweeps=1).fit(x, x[:, 0])
    tnet.save(tmp_path / "model.npz", model)
    assert list(tnet.load(tmp_path / "model.npz").fit(x, x[:, 0]).network_.nodes) == ["G0", "G1"]
