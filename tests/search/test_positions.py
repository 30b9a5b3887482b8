"""The positions of a search's result, and the diagrams of dense graphs."""

import itertools

import networkx as nx
import numpy as np
import pytest

import tnet
from tnet import patterns
from tnet.diagram.compose import compose_scene
from tnet.diagram.geometry import compute_segment_distance
from tnet.diagram.graph import read_diagram_graph
from tnet.search.positions import assign_positions


def build_dense_network(node_count, seed, max_rank=3):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(node_count, 0.8, seed)
    return tnet.random(graph, 2, rng.integers(2, max_rank + 1, graph.number_of_edges()), rng)


def get_points(net):
    return {name: complex(*node.pos) for name, node in net.nodes.items()}


def compute_crossing_weight(net, order):
    bonds = [(sorted(map(order.index, net.edges[k].nodes)), size) for k, size in net.bonds.items()]
    return sum(
        np.log2(first_size) * np.log2(second_size)
        for ((a, c), first_size), ((b, d), second_size) in itertools.permutations(bonds, 2)
        if a < b < c < d
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_order_has_nearly_the_least_weight_of_crossings(seed):
    net = assign_positions(build_dense_network(6, seed, max_rank=7))
    points = get_points(net)
    order = sorted(points, key=lambda name: np.angle(points[name]))
    orders = [[order[0], *others] for others in itertools.permutations(order[1:])]
    least = min(compute_crossing_weight(net, other) for other in orders)
    assert compute_crossing_weight(net, order) <= 1.02 * least


@pytest.mark.parametrize("node_count", [3, 4, 9, 30])
def test_a_shuffled_ring_is_a_regular_polygon(node_count):
    graph = nx.empty_graph(node_count)
    nx.add_cycle(graph, np.random.default_rng(0).permutation(node_count).tolist())
    net = tnet.random(graph, 2, 2, rng=0)
    positioned = assign_positions(net)
    points = get_points(positioned)
    np.testing.assert_allclose([abs(points[str(u)] - points[str(v)]) for u, v in graph.edges], 1)
    assert all(positioned.nodes[name].array is node.array for name, node in net.nodes.items())


def test_the_core_of_a_wheel_is_near_the_centre():
    points = get_points(assign_positions(tnet.random(patterns.wheel(6), 2, 2, rng=0)))
    assert abs(points["C"]) < 0.2 * abs(points["G0"])


@pytest.mark.parametrize(
    "pattern",
    [patterns.chain(1), patterns.chain(4), patterns.binary_tree(5), patterns.grid((2, 4))],
)
def test_trees_and_grids_get_the_default_layout(pattern):
    assert not assign_positions(tnet.random(pattern, 2, 2, rng=0)).structure.positions


@pytest.mark.parametrize("node_count", [5, 6, 8, 10])
def test_a_dense_graph_has_outward_legs_and_each_size_on_its_own_wire(node_count):
    net = assign_positions(build_dense_network(node_count, seed=1))
    scene = compose_scene(read_diagram_graph(net), {"labels": True})
    wires = {wire.label: wire.points for wire in scene.wires}
    assert all(abs(wires[label][1]) > abs(wires[label][0]) for label in net.outputs)
    texts = {text.content.split(":")[0]: text for text in scene.texts if text.is_on_wire}
    assert texts.keys() == net.bonds.keys()
    for label, text in texts.items():
        assert compute_segment_distance(text.center, *wires[label]) < 1e-9
    assert tnet.to_tikz(net).count("fill=white") == len(net.bonds)
