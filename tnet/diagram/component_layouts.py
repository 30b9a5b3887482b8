"""The layout of a connected simple graph: the conventional one if its shape has one."""

import cmath
import math
from collections.abc import Hashable

import networkx as nx
import numpy as np

from tnet.diagram.geometry import Positions, detect_intersections
from tnet.diagram.graph import MAX_ROW_NODES, Hub
from tnet.diagram.local_search import refine_positions

ROW_DISTANCE = 1.5
"""The distance between the rows of a folded path, which leaves space for legs."""

MAX_TREE_ASPECT_RATIO = 3
"""The levels of a wider tree are spread apart, so that its edges are not nearly horizontal."""

MAX_KAMADA_KAWAI_VERTICES = 400
SPRING_ITERATIONS = 30
"""Kamada-Kawai minimises over all vertex pairs. A larger graph gets a short spring layout."""

MAX_REFINED_VERTICES = 80
MAX_REFINED_EDGES = 200
"""A move of the local search costs time linear in the graph, so a larger graph is not refined."""

PLANAR_ITERATIONS = 70
"""networkx's planar layout has very uneven edges, so its refinement takes more iterations."""

INITIAL_EDGE_LENGTH = 1.4
REFINED_EDGE_LENGTH = 1.3
"""The edges of an irregular graph are longer than 1, to leave space for legs between them."""


def lay_out_component(graph: nx.Graph) -> Positions:
    """Return positions for a connected simple graph, with edges of about unit length."""
    degrees = dict(graph.degree)
    if max(degrees.values()) <= 2:
        start = next((vertex for vertex in graph if degrees[vertex] < 2), None)
        if start is None:
            return lay_out_cycle(list(nx.dfs_preorder_nodes(graph, next(iter(graph)))))
        return _lay_out_path(list(nx.dfs_preorder_nodes(graph, start)))
    if graph.number_of_edges() == len(graph) - 1:
        return _lay_out_comb(graph) or _lay_out_tree(graph)
    return lay_out_grid(graph) or _lay_out_by_forces(graph)


def extract_subgraph(graph: nx.Graph, vertices: list[Hashable]) -> nx.Graph:
    """Return `vertices` with their edges and neighbours, in an order that `subgraph` would lose."""
    subgraph = nx.Graph()
    subgraph.add_nodes_from(vertices)
    subgraph.add_edges_from(graph.edges(vertices))
    return subgraph


def _lay_out_path(vertices: list[Hashable]) -> Positions:
    """Return one row, or rows of alternating direction for a long path."""
    count = len(vertices)
    width = count if count <= MAX_ROW_NODES else math.ceil(ROW_DISTANCE * math.sqrt(count))
    positions = {}
    for k, vertex in enumerate(vertices):
        row, column = divmod(k, width)
        x = width - 1 - column if row % 2 else column
        positions[vertex] = complex(x, -ROW_DISTANCE * row)
    return positions


def lay_out_cycle(vertices: list[Hashable]) -> Positions:
    """Return a regular polygon, clockwise from the top. A square is aligned with the axes."""
    count = len(vertices)
    radius = 0.5 / math.sin(math.pi / count)
    first_half_turns = 0.75 if count == 4 else 0.5
    return {
        vertex: cmath.rect(radius, math.pi * (first_half_turns - 2 * k / count))
        for k, vertex in enumerate(vertices)
    }


def _lay_out_comb(graph: nx.Graph) -> Positions | None:
    """Return a path with one leaf under each vertex, or None if the tree has another shape."""
    leaves = {next(iter(graph[vertex])): vertex for vertex in graph if graph.degree[vertex] == 1}
    spine = extract_subgraph(graph, [vertex for vertex in graph if graph.degree[vertex] > 1])
    spine.remove_nodes_from(leaves.values())
    has_one_leaf_each = 2 < len(leaves) == len(spine) == len(graph) / 2
    if not has_one_leaf_each or max(degree for _, degree in spine.degree) > 2:
        return None
    positions = lay_out_component(spine)
    return positions | {leaf: positions[parent] - 1j for parent, leaf in leaves.items()}


def _lay_out_tree(graph: nx.Graph) -> Positions:
    """Return levels below the centre of the tree, with each leaf in its own column."""
    indices = {vertex: k for k, vertex in enumerate(graph)}
    root = max(_find_tree_centers(graph), key=lambda v: (not isinstance(v, Hub), indices[v]))
    tree = nx.bfs_tree(graph, root)
    xs: dict[Hashable, float] = {leaf: k for k, leaf in enumerate(_order_leaves(tree, indices))}
    depths = nx.single_source_shortest_path_length(tree, root)
    level_height = max(1.0, len(xs) / (MAX_TREE_ASPECT_RATIO * max(depths.values())))
    for vertex in reversed(list(tree)):
        if child_xs := [xs[child] for child in tree[vertex]]:
            xs[vertex] = (min(child_xs) + max(child_xs)) / 2
    return {vertex: complex(xs[vertex], -level_height * depths[vertex]) for vertex in graph}


def _find_tree_centers(graph: nx.Graph) -> list[Hashable]:
    """Return the one or two middle vertices of a longest path."""
    start = list(nx.bfs_tree(graph, next(iter(graph))))[-1]
    end = list(nx.bfs_tree(graph, start))[-1]
    path: list[Hashable] = nx.shortest_path(graph, start, end)
    return path[(len(path) - 1) // 2 : len(path) // 2 + 1]


def _order_leaves(tree: nx.DiGraph, indices: dict[Hashable, int]) -> list[Hashable]:
    """Return the leaves in depth-first order, with siblings sorted by their lowest leaf index."""
    vertices = list(tree)  # In breadth-first order.
    min_indices: dict[Hashable, int] = {}
    for vertex in reversed(vertices):
        child_indices = [min_indices[child] for child in tree[vertex]]
        min_indices[vertex] = min(child_indices, default=indices[vertex])
    leaves = []
    stack = vertices[:1]
    while stack:
        vertex = stack.pop()
        if children := tree[vertex]:
            stack += sorted(children, key=min_indices.__getitem__, reverse=True)
        else:
            leaves.append(vertex)
    return leaves


def lay_out_grid(graph: nx.Graph) -> Positions | None:
    """Return the lattice points of a ladder or grid, or None for any other graph.

    The graph distances to the two top corners are x + y and width - x + y, where y points down.
    """
    corners = [vertex for vertex in graph if graph.degree[vertex] == 2]
    if len(corners) != 4:
        return None
    from_left = nx.single_source_shortest_path_length(graph, corners[0])
    # The farthest corner is the opposite one, and the next is at the end of the longer side.
    top_right = sorted(corners[1:], key=lambda corner: -from_left[corner])[1]
    from_right = nx.single_source_shortest_path_length(graph, top_right)
    width = from_left[top_right]
    positions = {}
    for vertex in graph:
        x = (from_left[vertex] - from_right[vertex] + width) / 2
        y = (width - from_left[vertex] - from_right[vertex]) / 2
        positions[vertex] = complex(x, y)
    has_unit_edges = all(abs(positions[u] - positions[v]) == 1 for u, v in graph.edges)
    return positions if has_unit_edges and len(set(positions.values())) == len(graph) else None


def _lay_out_by_forces(graph: nx.Graph) -> Positions:
    """Return a force-directed layout. That of a small planar graph has no crossings."""
    if len(graph) > MAX_KAMADA_KAWAI_VERTICES:
        coordinates = nx.spring_layout(graph, seed=0, iterations=SPRING_ITERATIONS)
        return _normalize_edge_length(graph, coordinates)
    positions = _normalize_edge_length(graph, nx.kamada_kawai_layout(graph))
    if len(graph) > MAX_REFINED_VERTICES or graph.number_of_edges() > MAX_REFINED_EDGES:
        return positions
    vertices = list(graph)
    positions = refine_positions(graph, positions, vertices, REFINED_EDGE_LENGTH)
    if nx.is_planar(graph) and count_crossings(graph, positions):
        positions = _normalize_edge_length(graph, nx.planar_layout(graph))
        return refine_positions(graph, positions, vertices, REFINED_EDGE_LENGTH, PLANAR_ITERATIONS)
    return positions


def _normalize_edge_length(graph: nx.Graph, coordinates: dict[Hashable, np.ndarray]) -> Positions:
    """Return a networkx layout as points, with a median edge length of `INITIAL_EDGE_LENGTH`."""
    positions = {vertex: complex(*xy) for vertex, xy in coordinates.items()}
    length = float(np.median([abs(positions[u] - positions[v]) for u, v in graph.edges]))
    return {vertex: INITIAL_EDGE_LENGTH * point / length for vertex, point in positions.items()}


def count_crossings(graph: nx.Graph, positions: Positions) -> int:
    """Return the number of pairs of edges that cross if they are straight."""
    segments = [(positions[u], positions[v]) for u, v in graph.edges()]
    starts, ends = np.array(segments, complex).reshape(-1, 2).T
    return int(detect_intersections(starts[:, None], ends[:, None], starts, ends).sum()) // 2
