"""The curve of every edge: segments, arcs for parallel edges, loops for traces, and legs.

Lengths are in units of the layout's spacing.
"""

import cmath
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.diagram.angles import (
    DOWN,
    UP,
    adjust_angle,
    are_separated,
    distribute_angles,
    find_conventional_angles,
)
from tnet.diagram.geometry import (
    COORDINATE_TOLERANCE,
    Positions,
    compute_segment_distance,
    evaluate_curve,
)
from tnet.diagram.graph import DiagramGraph

LEG_LENGTH = 0.56
"""Measured from the centre of the node."""

LOOP_CONTROL_DISTANCE = 0.85
LOOP_HALF_ANGLE = 0.55
"""The polar coordinates of a loop's two control points, relative to its direction."""

ARC_CONTROL_PARAMETERS = (0.2, 0.8)
"""The fractions of the chord at which an arc has its control points."""

ARC_OFFSET = 0.5
"""The distance between the control points of parallel arcs, and that of a detour from its chord."""

DETOUR_SLOPE = 0.04
"""A detour's offset grows by this fraction of its length, so that nested detours do not overlap."""

MIN_DETOUR_LENGTH = 1.2
"""A shorter edge has no space for a vertex between its ends, so it is not tested for one."""

OBSTRUCTION_DISTANCE = 0.2
"""An edge that passes this close to a vertex touches its glyph."""

MAX_ADJUSTED_VERTICES = 80
"""Adjusting a leg takes time linear in the diagram, so a larger diagram skips it."""

OBSTACLE_SAMPLE_COUNT = 9
"""The vertices of the polyline that stands for a wire when a leg is adjusted."""


class Route(NamedTuple):
    """The control points of a wire from vertex `start` to vertex `end`. A leg has no `end`."""

    label: str
    points: tuple[complex, ...]
    start: Hashable
    end: Hashable | None

    def compute_angle(self, vertex: Hashable) -> float:
        """Return the direction in which the route leaves `vertex`, which is one of its ends."""
        points = self.points if vertex == self.start else self.points[::-1]
        return cmath.phase(points[1] - points[0])


def route_edges(diagram: DiagramGraph, positions: Positions, spacing: float) -> list[Route]:
    """Return the routes between distinct vertices, then the legs and loops of each vertex."""
    routes = list(_route_bonds(diagram, positions, spacing))
    bond_angles: dict[Hashable, list[float]] = {vertex: [] for vertex in positions}
    for route in routes:
        for vertex in (route.start, route.end):
            bond_angles[vertex].append(route.compute_angle(vertex))
    bond_vectors = [route.points[-1] - route.points[0] for route in routes]
    conventions = find_conventional_angles(diagram.legs, positions, bond_vectors)
    for vertex, origin in positions.items():
        routes += _route_fixed_legs(diagram, vertex, origin)
        legs = [k for k in diagram.legs.get(vertex, ()) if k not in diagram.leg_endpoints]
        loops = [edge["label"] for edge in diagram.multigraph[vertex].get(vertex, {}).values()]
        occupied = bond_angles[vertex]
        angles = conventions.get(vertex, []) if legs else []
        is_conventional = len(angles) == len(legs) and are_separated(angles, occupied)
        if not is_conventional:
            angles = distribute_angles(occupied, len(legs), DOWN)
        angles = angles + distribute_angles(occupied + angles, len(loops), UP)
        adjustable = range(len(legs) if is_conventional else 0, len(angles))
        if adjustable and len(positions) <= MAX_ADJUSTED_VERTICES:
            obstacles = _sample_obstacles(vertex, positions, routes)
            for k in adjustable:
                other_angles = occupied + angles[:k] + angles[k + 1 :]
                angles[k] = adjust_angle(angles[k], other_angles, origin, obstacles, spacing)
        for label, angle in zip(legs, angles):
            endpoint = origin + cmath.rect(LEG_LENGTH * spacing, angle)
            routes.append(Route(label, (origin, endpoint), vertex, None))
        for label, angle in zip(loops, angles[len(legs) :]):
            routes.append(Route(label, _build_loop(origin, angle, spacing), vertex, vertex))
    return routes


def _route_bonds(diagram: DiagramGraph, positions: Positions, spacing: float) -> Iterator[Route]:
    parallel_labels: dict[tuple[Hashable, Hashable], list[str]] = {}
    for start, end, label in diagram.multigraph.edges(data="label"):
        if start != end:
            parallel_labels.setdefault((start, end), []).append(label)
    points = np.array(list(positions.values()))
    for (start, end), labels in parallel_labels.items():
        source = positions[start]
        target = positions[end]
        # A segment through a third vertex would look like two edges, except on a pixel grid.
        if not diagram.leg_endpoints and _is_obstructed(source, target, points, spacing):
            detour = ARC_OFFSET * spacing + DETOUR_SLOPE * abs(target - source)
            offsets = [detour + ARC_OFFSET * spacing * k for k in range(len(labels))]
        else:
            middle = (len(labels) - 1) / 2
            offsets = [ARC_OFFSET * spacing * (k - middle) for k in range(len(labels))]
        for label, offset in zip(labels, offsets):
            yield Route(label, _build_arc(source, target, offset), start, end)


def _is_obstructed(source: complex, target: complex, points: Array, spacing: float) -> bool:
    """Return whether a segment touches one of `points` other than its two ends."""
    if abs(target - source) <= MIN_DETOUR_LENGTH * spacing:
        return False
    distances = compute_segment_distance(points, source, target)
    return bool((distances < OBSTRUCTION_DISTANCE * spacing).sum() > 2)


def _build_arc(source: complex, target: complex, offset: float) -> tuple[complex, ...]:
    """Return a curve that bends upward for a positive `offset`, and a segment for zero."""
    if not offset:
        return source, target
    chord = target - source
    normal = 1j * chord / (abs(chord) or 1)
    if normal.imag < 0:
        normal = -normal
    return source, *[source + chord * t + offset * normal for t in ARC_CONTROL_PARAMETERS], target


def _build_loop(origin: complex, angle: float, spacing: float) -> tuple[complex, ...]:
    distance = LOOP_CONTROL_DISTANCE * spacing
    first_control = origin + cmath.rect(distance, angle + LOOP_HALF_ANGLE)
    second_control = origin + cmath.rect(distance, angle - LOOP_HALF_ANGLE)
    return origin, first_control, second_control, origin


def _route_fixed_legs(diagram: DiagramGraph, vertex: Hashable, origin: complex) -> Iterator[Route]:
    """Yield the legs of `vertex` that have a prescribed endpoint, unless their length is zero."""
    for label in diagram.legs.get(vertex, ()):
        endpoint = diagram.leg_endpoints.get(label)
        if endpoint is not None and abs(endpoint - origin) > COORDINATE_TOLERANCE:
            yield Route(label, (origin, endpoint), vertex, None)


def _sample_obstacles(vertex: Hashable, positions: Positions, routes: list[Route]) -> Array:
    """Return a polyline in each row: the routes that do not end at `vertex`, and other vertices."""
    t = np.linspace(0, 1, OBSTACLE_SAMPLE_COUNT)
    polylines = [
        evaluate_curve(route.points, t)
        for route in routes
        if vertex not in (route.start, route.end)
    ]
    polylines += [np.full(len(t), point) for other, point in positions.items() if other != vertex]
    return np.array(polylines).reshape(-1, len(t))
