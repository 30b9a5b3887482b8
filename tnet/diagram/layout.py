"""The positions of all vertices of a diagram, from fixed positions and the graph's components."""

import math
from collections.abc import Hashable

import networkx as nx
import numpy as np
lazy from scipy.spatial import KDTree

from tnet.diagram.component_layouts import count_crossings, extract_subgraph, lay_out_component
from tnet.diagram.geometry import Positions, compute_bounding_box, compute_segment_distance
from tnet.diagram.graph import DiagramGraph, Hub
from tnet.diagram.local_search import refine_positions

COLUMN_GAP = 1.5
ROW_GAP = 1.8
"""The distances between components, in spacings. Rows are farther apart, since legs point down."""

MIN_ROW_WIDTH = 9
"""The width, in spacings, that a row of components may always reach before the next row starts."""

SPLIT_DISTANCE = 0.6
"""The distance, in spacings, between the new nodes that replace the same old ones."""

MAX_SPACING_RATIO = 1.7
"""The spacing is at most this many times the smallest distance, so that glyphs do not overlap."""

MIN_DISTANCE_FRACTION = 0.25
"""A distance below this fraction of the median is an outlier, and shrinks the glyphs no further."""

MIN_HUB_CLEARANCE = 0.5
"""A hub stays at the centroid of its nodes if all else is this many spacings away, as it is in a
triangle. The local search would lengthen its branches by moving it outside."""

MIN_CROWDED_FACES = 0.35
"""From this many small faces for each edge, a text beside an edge seems to belong to another. A
single triangle has fewer."""

MAX_CROWDING = 2.1
"""With edges this many times longer, the complete graph of ten nodes is as wide as a page."""

MAX_CROWDED_EDGES = 70
"""A graph with more edges has no texts on them by default, and counting crossings is quadratic."""

MAX_COMPLETED_VERTICES = 150
"""A larger graph with some fixed positions is not refined, since the local search is quadratic."""


def compute_layout(diagram: DiagramGraph) -> Positions:
    """Return a point for every vertex. Components with no fixed position go right of the others."""
    fixed = diagram.fixed_positions
    if diagram.origin is not None and not fixed.keys() >= diagram.structure.nodes.keys():
        return update_layout(diagram, diagram.origin, compute_layout(diagram.origin))
    graph = nx.Graph(diagram.multigraph)
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    indices = {vertex: k for k, vertex in enumerate(graph)}
    anchored_vertices = []
    free_components = []
    for component in nx.connected_components(graph):
        vertices = sorted(component, key=indices.__getitem__)
        if fixed.keys().isdisjoint(vertices):
            free_components.append(lay_out_component(extract_subgraph(graph, vertices)))
        else:
            anchored_vertices += vertices
    positions = {}
    if anchored_vertices:
        positions = _complete_positions(extract_subgraph(graph, anchored_vertices), fixed)
    max_row_width = max(MIN_ROW_WIDTH, 2 * math.sqrt(len(graph)))
    return positions | _pack_components(free_components, positions, max_row_width)


def update_layout(
    diagram: DiagramGraph, previous: DiagramGraph, previous_positions: Positions
) -> Positions:
    """Return a layout in which the vertices that `previous` has too keep their positions.

    A new node goes to the centroid of the removed nodes with which it shares a label.
    """
    graph = diagram.multigraph
    positions = {v: previous_positions[v] for v in graph if v in previous_positions}
    spacing = compute_spacing(previous_positions)
    for centroid, names in _group_new_nodes(diagram, previous, previous_positions).items():
        # The group lies along the axis between the neighbours of its first and its last node.
        offsets = [
            sum(positions[v] - centroid for v in graph[name] if v in positions) for name in names
        ]
        axis = offsets[-1] - offsets[0] or 1
        for k, name in enumerate(names):
            distance = SPLIT_DISTANCE * spacing * (k - (len(names) - 1) / 2)
            positions[name] = centroid + distance * axis / abs(axis)
    fixed_positions = positions | diagram.fixed_positions
    return compute_layout(diagram._replace(fixed_positions=fixed_positions, origin=None))


def compute_spacing(positions: Positions) -> float:
    """Return a typical nearest-neighbour distance, which scales the glyphs, legs and text."""
    points = np.unique(np.array([[point.real, point.imag] for point in positions.values()]), axis=0)
    if len(points) < 2:
        return 1.0
    distances, _ = KDTree(points).query(points, 2)
    nearest = distances[:, 1]  # Column 0 is each point's distance to itself.
    median = np.median(nearest)
    smallest = max(nearest.min(), MIN_DISTANCE_FRACTION * median)
    return float(min(median, MAX_SPACING_RATIO * smallest))


def compute_crowding(diagram: DiagramGraph, positions: Positions) -> float:
    """Return the factor by which edges should be longer, to leave space for their texts.

    Each crossing and each triangle adds a small face to the drawing.
    """
    graph = diagram.multigraph
    edge_count = graph.number_of_edges()
    if diagram.is_pattern or not 0 < edge_count <= MAX_CROWDED_EDGES:
        return 1.0
    triangle_count = sum(nx.triangles(nx.Graph(graph)).values()) // 3
    faces_per_edge = (count_crossings(graph, positions) + triangle_count) / edge_count
    if faces_per_edge < MIN_CROWDED_FACES:
        return 1.0
    return min(math.sqrt(1 + 2 * faces_per_edge), MAX_CROWDING)


def _group_new_nodes(
    diagram: DiagramGraph, previous: DiagramGraph, previous_positions: Positions
) -> dict[complex, list[str]]:
    """Return the new nodes by the centroid of the removed nodes with which they share a label."""
    removed = {
        name: set(node.labels)
        for name, node in previous.structure.nodes.items()
        if name not in diagram.multigraph
    }
    groups: dict[complex, list[str]] = {}
    for name, node in diagram.structure.nodes.items():
        if name in previous_positions:
            continue
        points = [
            previous_positions[removed_name]
            for removed_name, labels in removed.items()
            if not labels.isdisjoint(node.labels)
        ]
        if points:
            groups.setdefault(sum(points) / len(points), []).append(name)
    return groups


def _complete_positions(graph: nx.Graph, fixed: Positions) -> Positions:
    """Return `fixed` and a point for each other vertex. Every component has a fixed vertex."""
    positions = dict(fixed)
    if len(fixed) == len(graph):
        return positions
    spacing = compute_spacing(fixed)
    for layer in list(nx.bfs_layers(graph, list(fixed)))[1:]:
        for vertex in layer:
            points = [positions[neighbor] for neighbor in graph[vertex] if neighbor in positions]
            positions[vertex] = sum(points) / len(points)
            if len(points) == 1:
                positions[vertex] -= 1j * spacing
    if len(graph) > MAX_COMPLETED_VERTICES:
        return positions
    free_vertices: list[Hashable] = [vertex for vertex in graph if vertex not in fixed]
    free_vertices = [v for v in free_vertices if not _is_clear_hub(v, graph, fixed, positions)]
    return refine_positions(graph, positions, free_vertices, spacing)


def _is_clear_hub(
    vertex: Hashable, graph: nx.Graph, fixed: Positions, positions: Positions
) -> bool:
    """Return whether `vertex` is a hub of fixed nodes, and far from other vertices and edges."""
    if not isinstance(vertex, Hub) or not fixed.keys() >= set(graph[vertex]):
        return False
    segments = [(u, v) for u, v in graph.edges if vertex not in (u, v)]
    segments += [(other, other) for other in graph if other != vertex]
    starts, ends = np.array([(positions[u], positions[v]) for u, v in segments]).T
    distances = compute_segment_distance(positions[vertex], starts, ends)
    return bool(distances.min() > MIN_HUB_CLEARANCE * compute_spacing(fixed))


def _pack_components(
    components: list[Positions], anchored: Positions, max_row_width: float
) -> Positions:
    """Scale `components` to the spacing of `anchored`, and arrange them in rows to its right."""
    if not components:
        return {}
    spacing = compute_spacing(anchored)
    cursor = 0j  # The top left corner of the next component.
    if anchored:
        box = compute_bounding_box(anchored.values())
        cursor = complex(box.right + COLUMN_GAP * spacing, box.top)
    left = cursor.real
    row_height = 0.0
    positions = {}
    for component in components:
        box = compute_bounding_box(component.values())
        corner = complex(box.left, box.top)
        for vertex, point in component.items():
            positions[vertex] = cursor + spacing * (point - corner)
        cursor += spacing * (box.width + COLUMN_GAP)
        row_height = max(row_height, spacing * (box.height + ROW_GAP))
        if cursor.real - left > spacing * max_row_width:
            cursor = complex(left, cursor.imag - row_height)
            row_height = 0.0
    return positions
