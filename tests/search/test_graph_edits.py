"""The invariants that the edits of a topology search keep."""

import networkx as nx
import numpy as np
import pytest
from oracle import build_ring, compute_relative_error

import tnet
from tnet.graph.random_networks import build_random_network
from tnet.search import graph_edits
from tnet.search.starts import build_structure

EDITS = [
    graph_edits.add_random_bond,
    graph_edits.split_random_node,
    graph_edits.exchange_random_labels,
]


def build_network(ranks, shape, rng, dtype=float):
    structure = build_structure(ranks, [f"i{k}" for k in range(len(shape))], shape)
    return build_random_network(structure, {}, rng, np.zeros((), dtype))


def build_graph(net):
    graph = nx.MultiGraph([net.edges[bond].nodes for bond in net.bonds])
    graph.add_nodes_from(net.nodes)
    return graph


def assert_invariants(net, original):
    assert (net.outputs, net.shape, net.dtype) == (original.outputs, original.shape, original.dtype)
    for mode, label in enumerate(net.outputs):
        assert net.edges[label].nodes == (f"G{mode}",)
    assert sum(name.startswith("G") for name in net.nodes) == len(net.outputs)
    pairs = [frozenset(net.edges[bond].nodes) for bond in net.bonds]
    assert {len(net.edges[bond].nodes) for bond in net.bonds} == set(map(len, pairs)) == {2}
    assert len(set(pairs)) == len(pairs)
    assert nx.is_connected(build_graph(net))


@pytest.mark.parametrize("dtype", [np.float32, complex])
@pytest.mark.parametrize("seed", range(5))
def test_any_sequence_of_edits_keeps_the_invariants(seed, dtype):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 7, 3 + seed).tolist()
    ranks = {(k, k + 1): int(rng.integers(1, 6)) for k in range(len(shape) - 1)}
    net = original = build_network(ranks, shape, rng, dtype)
    applied_edits = set()
    for edit in rng.choice(EDITS, 40):
        if (edited := edit(net, rng)) is not None:
            assert_invariants(edited, original)
            applied_edits.add(edit)
            net = edited if edited.n_parameters < 5000 else original
    assert len(applied_edits) >= 2


def test_a_new_bond_keeps_the_value_roughly_and_a_complete_graph_has_none():
    rng = np.random.default_rng(0)
    net = build_ring(5, 4, 3)
    edited = graph_edits.add_random_bond(net, rng)
    assert len(edited.bonds) == len(net.bonds) + 1
    assert 0 < compute_relative_error(edited, net) < 0.2
    assert graph_edits.add_random_bond(build_ring(3, 4, 3), rng) is None


def test_a_ring_stays_a_ring_when_modes_are_swapped():
    rng = np.random.default_rng(0)
    net = original = build_ring(5, [2, 3, 4, 5, 1], 3)
    for _ in range(10):
        edited = graph_edits.swap_random_modes(net, rng)
        assert_invariants(edited, original)
        assert nx.is_isomorphic(nx.Graph(build_graph(edited)), nx.cycle_graph(5))
        assert not nx.utils.graphs_equal(build_graph(edited), build_graph(net))
        net = edited


@pytest.mark.parametrize("seed", range(10))
def test_simplifying_keeps_the_value_and_never_adds_parameters(seed):
    rng = np.random.default_rng(seed)
    pairs = nx.gnm_random_graph(7, 10, seed=seed).edges
    net = build_network({pair: int(rng.integers(1, 4)) for pair in pairs}, [3] * 4, rng, complex)
    simplified = graph_edits.simplify_graph(net)
    assert_invariants(simplified, net)
    assert compute_relative_error(simplified, net) < 1e-12
    assert simplified.n_parameters <= net.n_parameters
    bridges = set(map(frozenset, nx.bridges(nx.Graph(build_graph(simplified)))))
    for bond, size in simplified.bonds.items():
        assert size > 1 or frozenset(simplified.edges[bond].nodes) in bridges


def test_parallel_bonds_are_fused():
    net = tnet.random(nx.MultiGraph([(0, 1), (0, 1), (1, 2)]), 4, [2, 3, 2], rng=0)
    simplified = graph_edits.simplify_graph(net)
    assert sorted(simplified.bonds.values()) == [2, 6]
    assert compute_relative_error(simplified, net) < 1e-14
