"""Conversions to and from networkx graphs."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, reject
from oracle import build_hypergraph, compute_relative_error, dtypes, seeds

import tnet


def attach_arrays(graph, arrays):
    nx.set_node_attributes(graph, dict(zip(graph, arrays)), "array")
    return graph


@given(seeds, dtypes)
def test_a_round_trip_preserves_the_value(rng, dtype):
    net = build_hypergraph(rng, dtype)
    assert compute_relative_error(tnet.from_networkx(tnet.to_networkx(net)), net) < 1e-13


def test_the_axes_of_an_unlabelled_node_are_its_edges_and_then_outputs():
    arrays = np.random.default_rng(0).normal(size=(3, 2, 2, 2))
    graph = attach_arrays(nx.MultiGraph([("A", "B"), ("A", "B"), ("B", "C"), ("C", "C")]), arrays)
    expected = np.einsum("pqi,pqr,rtt", *arrays)
    assert compute_relative_error(tnet.from_networkx(graph), expected) < 1e-14


@pytest.mark.parametrize(
    "graph",
    [nx.cycle_graph(4), nx.cycle_graph(3, nx.MultiGraph), nx.grid_2d_graph(3, 3, periodic=True)],
)
def test_an_axis_order_that_a_copy_would_change_raises(graph):
    rng = np.random.default_rng(0)
    attach_arrays(graph, [rng.normal(size=[2] * graph.degree[node]) for node in graph])
    with pytest.raises(tnet.TnetError, match=r"ambiguous.*'labels'"):
        tnet.from_networkx(graph)


@given(seeds)
def test_an_accepted_graph_has_the_value_of_its_copies(rng):
    graph = nx.MultiGraph(rng.integers(4, size=(4, 2)).tolist())
    attach_arrays(graph, [rng.normal(size=[2] * (graph.degree[node] + 1)) for node in graph])
    try:
        net = tnet.from_networkx(graph)
    except tnet.errors.StructureError:
        reject()
    for copy in (graph.copy(), nx.MultiGraph(graph), graph.to_undirected()):
        assert compute_relative_error(tnet.from_networkx(copy), net) == 0


def test_distinct_sizes_determine_the_axis_order_of_a_cycle():
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in [(2, 5), (2, 3), (3, 4), (4, 5)]]
    graph = attach_arrays(nx.cycle_graph(4), arrays)
    expected = np.einsum("ad,ab,bc,cd", *arrays)
    assert compute_relative_error(tnet.from_networkx(graph), expected) < 1e-14
    with pytest.raises(tnet.TnetError, match="has size"):
        tnet.from_networkx(graph.copy())


def test_symmetric_matrices_need_no_axis_order():
    graph = attach_arrays(nx.cycle_graph(4), [np.array([[2, 1], [1, 2]])] * 4)
    assert tnet.contract(tnet.from_networkx(graph)) == 3**4 + 1**4  # Its eigenvalues are 3 and 1.


def test_an_edge_between_a_labelled_and_an_unlabelled_node_raises():
    graph = attach_arrays(nx.path_graph(2), np.ones((2, 3)))
    graph.nodes[0]["labels"] = "a"
    with pytest.raises(tnet.TnetError, match="both nodes or on neither"):
        tnet.from_networkx(graph)


def test_a_hyperedge_vertex_joins_unlabelled_nodes():
    graph = nx.Graph([(name, ("hyperedge", "h")) for name in "ABC"])
    nx.set_node_attributes(graph, {"A": [1, 2], "B": [3, 4], "C": [5, 6]}, "array")
    assert tnet.contract(tnet.from_networkx(graph)) == 1 * 3 * 5 + 2 * 4 * 6
