"""The directions in which legs and loops leave their vertices, in radians."""

import math
import string
from collections import Counter
from collections.abc import Hashable

import numpy as np

from tnet.backend.namespaces import Array
from tnet.diagram.geometry import COORDINATE_TOLERANCE, Positions, compute_segment_distance

UP = math.pi / 2
DOWN = -math.pi / 2

GRID_ANGLES = (-math.pi * 3 / 4, math.pi / 4)
"""The first and second leg of a grid's node are diagonal, since bonds occupy the axes."""

MAX_FAN_STEP = 0.75
MAX_FAN_WIDTH = 2
"""The limits on the angle between adjacent legs on one side of a row, and on that of them all."""

MIN_SEPARATION = 0.6
"""Two edges of a vertex that are less than this angle apart are hard to tell apart."""

TIE_BREAK_WEIGHT = 1e-6
"""Small enough to decide only between sectors of equal width, and far above rounding."""

ROTATIONS = np.array(sorted(np.arange(-17, 19) * math.pi / 18, key=abs))
"""The rotations that are tried for a leg: every multiple of 10 degrees, smallest first."""

PROBE_DISTANCES = (0.3, 0.45, 0.6, 0.75)
"""The points, in spacings from the vertex, at which a leg and its text are tested for clearance."""

MIN_CLEARANCE = 0.25
"""The distance, in spacings, from a leg to a wire or vertex below which a penalty applies."""

CLEARANCE_PENALTY = 8
SEPARATION_PENALTY = 4
ROTATION_PENALTY = 0.05
"""The weights in `adjust_angle`. That of the rotation is small, so it mostly breaks ties."""


def find_conventional_angles(
    legs: dict[Hashable, list[str]], positions: Positions, bond_vectors: list[complex]
) -> dict[Hashable, list[float]]:
    """Return the angle of each leg by vertex, if all legs are on the bottom row or on a grid."""
    legs = {vertex: labels for vertex, labels in legs.items() if labels}
    bottom = min(point.imag for point in positions.values())
    if legs and all(abs(positions[v].imag - bottom) < COORDINATE_TOLERANCE for v in legs):
        upward_labels = _select_upward_labels(list(legs.values()))
        return {vertex: _fan_out_legs(labels, upward_labels) for vertex, labels in legs.items()}
    is_rectilinear = all(
        min(abs(vector.real), abs(vector.imag)) < COORDINATE_TOLERANCE for vector in bond_vectors
    )
    # Up to four vertices form a ring or a star, whose legs point outward.
    if not is_rectilinear or len(positions) <= 4 or legs.keys() != positions.keys():
        return {}
    return {
        vertex: list(GRID_ANGLES[: len(labels)])
        for vertex, labels in legs.items()
        if len(labels) <= len(GRID_ANGLES)
    }


def _select_upward_labels(leg_groups: list[list[str]]) -> set[str]:
    """Return an operator's row labels, or else the outliers such as a classifier's class label.

    Only their spelling tells them apart: `i0`, `i1`, … are one family, and `j0` or `y` another.
    """
    prefixes = {label: label.rstrip(string.digits) for labels in leg_groups for label in labels}
    [(main_prefix, main_count)] = Counter(prefixes.values()).most_common(1)
    pairs = [labels for labels in leg_groups if len(labels) == 2]
    if len(pairs) > len(leg_groups) / 2 and main_count < len(prefixes):
        return {row_label for row_label, _ in pairs}
    if main_count <= len(prefixes) / 2:
        return set()
    candidates = {label for labels in leg_groups if len(labels) > 1 for label in labels}
    return {label for label in candidates if prefixes[label] != main_prefix}


def _fan_out_legs(labels: list[str], upward_labels: set[str]) -> list[float]:
    """Return the angles of one vertex's legs, from left to right below it and above it."""
    angles = {}
    for center_angle, sign in ((DOWN, 1), (UP, -1)):
        fan = [label for label in labels if (label in upward_labels) == (center_angle == UP)]
        for k, label in enumerate(fan):
            step = sign * min(MAX_FAN_STEP, MAX_FAN_WIDTH / len(fan))
            angles[label] = center_angle + step * (k - (len(fan) - 1) / 2)
    return [angles[label] for label in labels]


def are_separated(angles: list[float], occupied: list[float]) -> bool:
    """Return whether each of `angles` is over `MIN_SEPARATION` from each of `occupied`."""
    return all(
        abs(math.remainder(angle - other, math.tau)) > MIN_SEPARATION
        for angle in angles
        for other in occupied
    )


def distribute_angles(occupied: list[float], count: int, preferred: float) -> list[float]:
    """Return `count` angles in the widest sectors between `occupied`. Ties go to `preferred`."""
    if not occupied or not count:
        return [preferred - math.tau * k / count for k in range(count)]
    starts = sorted(angle % math.tau for angle in occupied)
    widths = np.diff([*starts, starts[0] + math.tau])
    priorities = widths + TIE_BREAK_WEIGHT * np.cos(starts + widths / 2 - preferred)
    sector_counts = np.zeros(len(starts), int)
    for _ in range(count):
        # One more angle divides a sector into its current count plus two parts.
        sector_counts[np.argmax(priorities / (sector_counts + 2))] += 1
    return [
        float(start + width * (k + 1) / (sector_count + 1))
        for start, width, sector_count in zip(starts, widths, sector_counts)
        for k in range(sector_count)
    ]


def adjust_angle(
    angle: float, occupied: list[float], origin: complex, obstacles: Array, spacing: float
) -> float:
    """Return the angle near `angle` at which a leg from `origin` best avoids other elements.

    Each row of `obstacles` is a polyline. `occupied` has the angles of the vertex's other edges.
    """
    candidates = angle + ROTATIONS
    probes = origin + np.outer(np.exp(1j * candidates), PROBE_DISTANCES) * spacing
    starts = obstacles[:, :-1].ravel()
    ends = obstacles[:, 1:].ravel()
    distances = compute_segment_distance(probes[..., None], starts, ends) / spacing
    clearances = distances.min(axis=(1, 2), initial=1)
    differences = abs(np.angle(np.exp(1j * (candidates[:, None] - np.array(occupied)))))
    separations = differences.min(axis=1, initial=1)
    costs = SEPARATION_PENALTY * np.maximum(MIN_SEPARATION - separations, 0)
    costs += ROTATION_PENALTY * abs(ROTATIONS)
    costs += CLEARANCE_PENALTY * np.maximum(MIN_CLEARANCE - clearances, 0)
    return float(candidates[costs.argmin()])
