"""A layout with the nodes that have modes on a circle, and the other nodes inside it.

The graphs here are simple, and each edge has a positive `weight`.
"""

import itertools
from collections.abc import Collection, Hashable

import networkx as nx
import numpy as np

from tnet.backend.namespaces import Array
from tnet.diagram.component_layouts import lay_out_cycle
from tnet.diagram.geometry import Positions
from tnet.diagram.graph import read_diagram_graph
from tnet.diagram.local_search import refine_positions
from tnet.graph.network import Network

LENGTH_PENALTY = 0.02
"""The cost of each step along the circle between the ends of an edge, relative to a crossing. It
mostly decides between orders with equal crossings, in favour of heavy edges between neighbours."""

RANDOM_START_COUNT = 6
"""The random orders from which the local search starts, besides two that follow the graph."""

MAX_SEARCHED_VERTICES = 24
"""A step of that search costs the fourth power of the vertex count, so a larger circle skips it."""

MIN_IMPROVEMENT = 1e-9
"""A smaller gain in the cost of an order is rounding error between symmetric orders."""

CENTER_ATTRACTION = 0.05
"""The weight of a spring from each inner vertex to the centre, relative to one of its edges. It
gives a position to a vertex that no path joins to the circle, and moves a leaf off its parent."""

MAX_INNER_RADIUS = 0.75
"""An inner vertex moves only within this fraction of the radius, so that it is clear of legs."""

MAX_REFINED_INNER_VERTICES = 40
"""The local search for inner vertices is quadratic, so more of them keep their first positions."""


def build_weighted_graph(net: Network) -> nx.Graph:
    """Return the graph of `net`. An edge weighs log2 of its size, and none has size 1."""
    diagram = read_diagram_graph(net)
    graph = nx.Graph()
    graph.add_nodes_from(diagram.multigraph)
    for u, v, label in diagram.multigraph.edges(data="label"):
        if u != v and (size := net.edges[label].size) > 1:
            weight = graph.get_edge_data(u, v, {"weight": 0})["weight"]
            graph.add_edge(u, v, weight=weight + np.log2(size))
    return graph


def list_mode_nodes(net: Network) -> list[Hashable]:
    """Return the nodes that have outputs, in the order of the outputs, or all nodes if none has."""
    names = [name for label in net.outputs for name in net.edges[label].nodes]
    return list(dict.fromkeys(names or net.nodes))


def lay_out_circle(graph: nx.Graph, vertices: list[Hashable], inner_count: int) -> Positions:
    """Return `vertices` on a circle with space for `inner_count` others, with few heavy crossings.

    The first of `vertices` is at the top.
    """
    if len(vertices) == 1:
        return {vertices[0]: 1j}
    order = _find_circular_order(_eliminate_inner_vertices(graph, vertices))
    side_length = 1 + inner_count / len(vertices)
    polygon = lay_out_cycle([vertices[k] for k in order])
    return {vertex: side_length * point for vertex, point in polygon.items()}


def add_inner_vertices(graph: nx.Graph, fixed: Positions) -> Positions:
    """Return `fixed`, which includes the circle, and each other vertex near its neighbours."""
    positions = {vertex: fixed[vertex] for vertex in graph if vertex in fixed}
    free_vertices = [vertex for vertex in graph if vertex not in fixed]
    if not free_vertices:
        return positions
    # Each free vertex starts at the mean of its neighbours, as in Tutte's embedding.
    count = len(positions)
    laplacian = _build_laplacian(graph, [*positions, *free_vertices], weight=None)
    forces = -laplacian[count:, :count] @ np.array(list(positions.values()), complex)
    stiffness = laplacian[count:, count:] + CENTER_ATTRACTION * np.eye(len(free_vertices))
    positions.update(zip(free_vertices, map(complex, np.linalg.solve(stiffness, forces))))
    if len(free_vertices) > MAX_REFINED_INNER_VERTICES:
        return positions
    max_radius = MAX_INNER_RADIUS * max(map(abs, fixed.values()))
    return refine_positions(graph, positions, free_vertices, edge_length=1, max_radius=max_radius)


def _build_laplacian(graph: nx.Graph, vertices: Collection[Hashable], weight: str | None) -> Array:
    adjacency = nx.to_numpy_array(graph, vertices, weight=weight)
    return np.diag(adjacency.sum(axis=1)) - adjacency


def _eliminate_inner_vertices(graph: nx.Graph, vertices: list[Hashable]) -> Array:
    """Return the weights between `vertices`, with paths through the others as in a circuit."""
    count = len(vertices)
    laplacian = _build_laplacian(graph, dict.fromkeys([*vertices, *graph]), "weight")
    coupling = laplacian[:count, count:]
    weights = coupling @ np.linalg.pinv(laplacian[count:, count:]) @ coupling.T
    weights -= laplacian[:count, :count]
    np.fill_diagonal(weights, 0)
    return weights / (weights.max() or 1)


def _find_circular_order(weights: Array) -> list[int]:
    """Return a cheap order that starts at vertex 0 and continues to its lower neighbour."""
    count = len(weights)
    # With 1 added, every pair has an edge, so the tree spans a disconnected graph too.
    heaviest_tree = nx.maximum_spanning_tree(nx.from_numpy_array(weights + 1))
    leaf = min(heaviest_tree, key=heaviest_tree.degree)
    orders = [np.arange(count), np.array(list(nx.dfs_preorder_nodes(heaviest_tree, leaf)))]
    if count <= MAX_SEARCHED_VERTICES:
        rng = np.random.default_rng(0)
        orders += [rng.permutation(count) for _ in range(RANDOM_START_COUNT)]
        moves = _list_moves(count)
        orders = [_improve_order(weights, order, moves) for order in orders]
    costs = _compute_order_costs(weights, np.array(orders))
    best = orders[np.argmax(costs < costs.min() + MIN_IMPROVEMENT)]
    first, *others = np.roll(best, -best.argmin()).tolist()
    return [first, *min(others, others[::-1])]


def _list_moves(count: int) -> Array:
    """Return the permutations, as rows, that reverse a segment or move one of its ends across."""
    identity = list(range(count))
    moves = []
    for start, stop in itertools.combinations(range(count + 1), 2):
        segment = identity[start:stop]
        for moved in (segment[::-1], segment[1:] + segment[:1], segment[-1:] + segment[:-1]):
            moves.append(identity[:start] + moved + identity[stop:])
    return np.unique(moves, axis=0)


def _improve_order(weights: Array, order: Array, moves: Array) -> Array:
    """Apply the best of `moves` until none is an improvement on the first, the identity."""
    while True:
        costs = _compute_order_costs(weights, order[moves])
        if costs.min() > costs[0] - MIN_IMPROVEMENT:
            return order
        order = order[moves[costs.argmin()]]


def _compute_order_costs(weights: Array, orders: Array) -> Array:
    """Return the cost of each row of `orders`. A crossing costs the product of the two weights."""
    permuted = np.triu(weights[orders[:, :, None], orders[:, None, :]])
    # The edge (a, c) crosses each edge (b, d) with a < b < c < d.
    beyond = permuted.sum(axis=2, keepdims=True) - permuted.cumsum(axis=2)  # Over d > c, at [b, c].
    beyond = np.triu(beyond, 1)
    crossing_weights = beyond.sum(axis=1, keepdims=True) - beyond.cumsum(axis=1)  # Over b > a.
    indices = np.arange(len(weights))
    steps = abs(indices - indices[:, None])
    lengths = np.minimum(steps, len(weights) - steps)
    return (permuted * (crossing_weights + LENGTH_PENALTY * lengths)).sum(axis=(1, 2))
