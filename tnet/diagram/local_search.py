"""A seeded local search that evens out edge lengths and removes crossings.

Lengths are in units of the target edge length.
"""

from collections.abc import Hashable

import networkx as nx
import numpy as np

from tnet.backend.namespaces import Array
from tnet.diagram.geometry import Positions, compute_segment_distance, detect_intersections

CANDIDATE_COUNT = 24
"""The random moves that are compared for a vertex in one iteration. They are evaluated together."""

DEFAULT_ITERATIONS = 25
"""The passes over the vertices, which suffice from a force-directed start. Time is linear in it."""

INITIAL_STEP = 1.0
FINAL_STEP = 0.05
"""The step size decays geometrically, from jumps over an edge to small adjustments."""

VERTEX_CLEARANCE = 1.0
EDGE_CLEARANCE = 0.55
"""The distances from a vertex to another vertex, and to an edge, below which a penalty applies."""

VERTEX_PENALTY = 4
EDGE_PENALTY = 2
CROSSING_PENALTY = 3
"""The weights of those penalties and of a crossing, relative to a squared error in edge length."""

DISTANCE_OFFSET = 1e-3
"""Added to a distance, so that coincident points have a finite penalty."""


def refine_positions(
    graph: nx.Graph,
    positions: Positions,
    free_vertices: list[Hashable],
    edge_length: float,
    iteration_count: int = DEFAULT_ITERATIONS,
    max_radius: float = np.inf,
) -> Positions:
    """Move each free vertex in turn to the best of several random points near it.

    No move increases the number of crossings, so a plane drawing remains one. No move ends
    farther than `max_radius` from the origin.
    """
    indices = {vertex: k for k, vertex in enumerate(graph)}
    points = np.array([positions[vertex] for vertex in graph]) / edge_length
    edges = np.array([(indices[u], indices[v]) for u, v in graph.edges], int).reshape(-1, 2)
    rng = np.random.default_rng(0)
    for step_size in np.geomspace(INITIAL_STEP, FINAL_STEP, iteration_count):
        for vertex in free_vertices:
            index = indices[vertex]
            neighbors = np.array([indices[neighbor] for neighbor in graph[vertex]], int)
            directions = rng.standard_normal((CANDIDATE_COUNT, 2)) @ [1, 1j]
            moves = directions * step_size * rng.random(CANDIDATE_COUNT) * 2
            moves = moves[abs(points[index] + moves) * edge_length <= max_radius]
            candidates = points[index] + np.append(0, moves)
            energies = _compute_energies(candidates, index, neighbors, points, edges)
            points[index] = candidates[energies.argmin()]
    moved = {vertex: complex(points[indices[vertex]] * edge_length) for vertex in free_vertices}
    return positions | moved


def _compute_energies(
    candidates: Array, index: int, neighbors: Array, points: Array, edges: Array
) -> Array:
    """Return the energy of vertex `index` at each candidate. The first is its current point."""
    candidates = candidates[:, None]
    others = np.delete(np.arange(len(points)), index)
    starts, ends = points[edges[(edges != index).all(axis=1)].T]
    incident_edges = candidates[:, :, None], points[neighbors][:, None]
    # Axes: candidate, incident edge, other vertex. An edge is not too close to its own endpoint.
    incident_distances = compute_segment_distance(points[others], *incident_edges)
    incident_distances[:, neighbors[:, None] == others] = 1
    edge_distances = compute_segment_distance(candidates, starts, ends)
    vertex_distances = abs(candidates - points[others])
    energies = (
        ((abs(candidates - points[neighbors]) - 1) ** 2).sum(axis=1)
        + VERTEX_PENALTY * _compute_repulsion(vertex_distances, VERTEX_CLEARANCE).sum(axis=1)
        + EDGE_PENALTY * _compute_repulsion(edge_distances, EDGE_CLEARANCE).sum(axis=1)
        + EDGE_PENALTY * _compute_repulsion(incident_distances, EDGE_CLEARANCE).sum(axis=(1, 2))
    )
    crossings = detect_intersections(*incident_edges, starts, ends).sum(axis=(1, 2))
    return np.where(crossings > crossings[0], np.inf, energies + CROSSING_PENALTY * crossings)


def _compute_repulsion(distances: Array, clearance: float) -> Array:
    return np.maximum(clearance / (distances + DISTANCE_OFFSET) - 1, 0) ** 2
