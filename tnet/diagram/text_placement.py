"""Placing text so that it overlaps no glyph or other text and, where possible, no wire."""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.diagram.geometry import COORDINATE_TOLERANCE, compute_segment_distance, evaluate_curve
from tnet.diagram.routing import Route
from tnet.diagram.scene import Glyph, Scene, Text

PADDING_INCHES = 0.012
"""The blank border around a text that nothing else may overlap."""

ANCHOR_GAP_INCHES = 0.015
"""The distance from that border to the anchor."""

WIRE_SAMPLE_COUNT = 25
"""The points of a wire that are tested for overlap. More detect smaller overlaps, more slowly."""

OVERLAP_PENALTY = 100
MAX_COUNTED_OVERLAPS = 3
"""An anchor's cost is its index plus this penalty for each wire sample inside the text."""

PROXIMITY_PENALTY = 3.5
PROXIMITY_DISTANCE = 0.6
"""The further cost of an anchor that leaves under this many half heights to another text."""

GLYPH_DIRECTIONS = [cmath.rect(1, math.pi * (0.5 + k / 8)) for k in sorted(range(-7, 9), key=abs)]
"""Sixteen directions from a glyph, from upward to downward."""

GLYPH_DISTANCES = (1, 1.6, 2.4)
"""The distances of a glyph's anchors from its centre, in circumradii."""

LEG_PARAMETERS = (0.85, 0.7)
BOND_PARAMETERS = (0.5, 0.4, 0.6, 0.3, 0.7)
"""The curve parameters of a wire's anchors, best first."""

ON_WIRE_PARAMETERS = np.array(sorted(np.linspace(0.14, 0.86, 37), key=lambda t: abs(t - 0.5)))
"""The curve parameters at which a text may interrupt its wire, from the middle outward."""

SUFFICIENT_CLEARANCE = 2.2
"""Such a text goes where other wires are this many half heights away, or else farthest."""

TANGENT_STEP = 0.01
"""The step of the central difference that gives a curve's tangent."""

DEFAULT_SIDE = 0.1 + 1j
"""Text goes above a straight wire, or to the right of a vertical one."""

FALLBACK_OFFSET = 0.1
"""Each anchor of a wire is repeated farther out, by this fraction of the wire's first segment."""


class Anchor(NamedTuple):
    """A point, and the unit vector along which a text is offset from it."""

    point: complex
    direction: complex


class TextPlacer:
    """Adds texts to a scene whose glyphs and wires are complete."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._glyph_centers = np.array([glyph.center for glyph in scene.glyphs])
        self._glyph_radii = np.array([glyph.circumradius for glyph in scene.glyphs])
        t = np.linspace(0, 1, WIRE_SAMPLE_COUNT)
        polylines = [evaluate_curve(wire.points, t) for wire in scene.wires]
        self._wire_samples = np.reshape(polylines, (-1, WIRE_SAMPLE_COUNT))

    def place_text(self, text: Text, anchors: Sequence[Anchor]) -> bool:
        """Add `text` at the cheapest anchor. Return False, and add nothing, if all are blocked."""
        scene = self._scene
        points, directions = np.array(anchors).T
        half_extent = text.half_extent + (1 + 1j) * PADDING_INCHES / scene.scale
        offsets = abs(directions.real) * half_extent.real + abs(directions.imag) * half_extent.imag
        centers = points + directions * (offsets + ANCHOR_GAP_INCHES / scene.scale)
        is_blocked, text_distances = self._measure_obstacles(centers, half_extent)
        if is_blocked.all():
            return False
        wire_distances = _compute_box_distances(centers, half_extent, self._wire_samples.ravel())
        overlap_counts = np.minimum((wire_distances == 0).sum(axis=1), MAX_COUNTED_OVERLAPS)
        is_near_text = (text_distances < PROXIMITY_DISTANCE * half_extent.imag).any(axis=1)
        penalties = OVERLAP_PENALTY * overlap_counts + PROXIMITY_PENALTY * is_near_text
        costs = np.where(is_blocked, np.inf, penalties + np.arange(len(centers)))
        scene.texts.append(text._replace(center=complex(centers[costs.argmin()])))
        return True

    def place_text_on_wire(self, text: Text, route: Route) -> bool:
        """Add `text` on `route`, away from other wires. Return False if all of it is blocked."""
        scene = self._scene
        centers = evaluate_curve(route.points, ON_WIRE_PARAMETERS)
        half_extent = text.half_extent + (1 + 1j) * PADDING_INCHES / scene.scale
        is_blocked, _ = self._measure_obstacles(centers, half_extent)
        if is_blocked.all():
            return False
        others = self._wire_samples[[wire.points != route.points for wire in scene.wires]]
        # The middle and the two ends of the text stand for its box.
        probes = centers[:, None] + (half_extent.real - half_extent.imag) * np.array([-1, 0, 1])
        starts, ends = others[:, :-1].ravel(), others[:, 1:].ravel()
        distances = compute_segment_distance(probes[..., None], starts, ends)
        clearances = distances.min(axis=(1, 2), initial=np.inf) / half_extent.imag
        scores = np.where(is_blocked, -1, np.minimum(clearances, SUFFICIENT_CLEARANCE))
        scene.texts.append(text._replace(center=complex(centers[scores.argmax()]), is_on_wire=True))
        return True

    def _measure_obstacles(self, centers: Array, half_extent: complex) -> tuple[Array, Array]:
        """Return whether each box overlaps a glyph or a text, and its distance to each text."""
        texts = self._scene.texts
        glyph_distances = _compute_box_distances(centers, half_extent, self._glyph_centers)
        text_distances = _compute_box_distances(
            centers,
            half_extent + np.array([other.half_extent for other in texts]),
            np.array([other.center for other in texts]),
        )
        is_blocked = (glyph_distances < self._glyph_radii).any(axis=1)
        return is_blocked | (text_distances == 0).any(axis=1), text_distances


def list_glyph_anchors(glyph: Glyph) -> list[Anchor]:
    """Return the anchors for a text outside `glyph`, best first."""
    radius = glyph.circumradius
    return [
        Anchor(glyph.center + radius * distance * direction, direction)
        for distance in GLYPH_DISTANCES
        for direction in GLYPH_DIRECTIONS
    ]


def list_route_anchors(route: Route) -> list[Anchor]:
    """Return the anchors for an edge's text, best first: a leg's endpoint, then its sides."""
    points = route.points
    anchors = []
    if route.end is None:
        anchors.append(Anchor(points[-1], cmath.rect(1, route.compute_angle(route.start))))
    sagitta = evaluate_curve(points, 0.5) - (points[0] + points[-1]) / 2
    for t in LEG_PARAMETERS if route.end is None else BOND_PARAMETERS:
        point = evaluate_curve(points, t)
        before = evaluate_curve(points, t - TANGENT_STEP)
        tangent = evaluate_curve(points, t + TANGENT_STEP) - before
        normal = 1j * tangent / abs(tangent) if tangent else 1j
        is_curved = abs(sagitta) > COORDINATE_TOLERANCE * abs(tangent)
        preferred_side = sagitta if is_curved else DEFAULT_SIDE
        if (normal * preferred_side.conjugate()).real <= 0:
            normal = -normal
        anchors += [Anchor(point, normal), Anchor(point, -normal)]
    offset = FALLBACK_OFFSET * abs(points[1] - points[0])
    return anchors + [Anchor(point + offset * direction, direction) for point, direction in anchors]


def _compute_box_distances(centers: Array, half_extent: Array, points: Array) -> Array:
    """Return the distance from each box (rows) to each point (columns), or 0 if it is inside."""
    offsets = points - centers[:, None]
    x_distances = np.maximum(abs(offsets.real) - half_extent.real, 0)
    y_distances = np.maximum(abs(offsets.imag) - half_extent.imag, 0)
    return np.hypot(x_distances, y_distances)
