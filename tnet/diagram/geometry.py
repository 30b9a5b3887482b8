"""Points, segments, curves and boxes in the plane. Arrays of points broadcast."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array

type Positions = dict[Hashable, complex]
"""The point of each vertex."""

COORDINATE_TOLERANCE = 1e-9
"""Coordinates that differ by less are equal up to the rounding of a layout."""

INTERSECTION_TOLERANCE = 1e-12
"""The margin on a product of cross products, so that a shared endpoint is no intersection."""

MIN_SQUARED_LENGTH = 1e-30
"""Added to a squared length, so that a segment of length zero acts as a point."""


class Box(NamedTuple):
    """An axis-aligned rectangle."""

    left: float
    bottom: float
    right: float
    top: float

    @property
    def width(self) -> float:
        """The extent along x."""
        return self.right - self.left

    @property
    def height(self) -> float:
        """The extent along y."""
        return self.top - self.bottom


def compute_bounding_box(points: Collection[complex]) -> Box:
    """Return the smallest box that contains one or more points."""
    xs = [point.real for point in points]
    ys = [point.imag for point in points]
    return Box(min(xs), min(ys), max(xs), max(ys))


def merge_boxes(boxes: Collection[Box]) -> Box:
    """Return the smallest box that contains one or more boxes."""
    lefts, bottoms, rights, tops = zip(*boxes)
    return Box(min(lefts), min(bottoms), max(rights), max(tops))


def evaluate_curve(points: tuple[complex, ...], t: Array) -> Array:
    """Evaluate a segment (2 points) or a cubic Bézier curve (4 points) at parameters in [0, 1]."""
    if len(points) == 2:
        start, end = points
        return start + t * (end - start)
    start, first_control, second_control, end = points
    controls = (1 - t) * first_control + t * second_control
    return (1 - t) ** 3 * start + 3 * t * (1 - t) * controls + t**3 * end


def sample_curve(points: tuple[complex, ...], sample_count: int) -> Array:
    """Return the vertices of a polyline that approximates a curve. A segment has only two."""
    if len(points) == 2:
        return points
    return evaluate_curve(points, np.linspace(0, 1, sample_count))


def detect_intersections(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Return whether the segments ab and cd intersect at an interior point of both."""
    return _are_on_opposite_sides(a, b, c, d) & _are_on_opposite_sides(c, d, a, b)


def _are_on_opposite_sides(start: Array, end: Array, first: Array, second: Array) -> Array:
    """Return whether the line through `start` and `end` separates `first` from `second`."""
    rotation = (end - start).conj()
    product = (rotation * (first - start)).imag * (rotation * (second - start)).imag
    return product < -INTERSECTION_TOLERANCE


def compute_segment_distance(point: Array, start: Array, end: Array) -> Array:
    """Return the distance from `point` to the segment from `start` to `end`."""
    direction = end - start
    t = ((point - start) * np.conj(direction)).real / (abs(direction) ** 2 + MIN_SQUARED_LENGTH)
    return abs(point - start - np.clip(t, 0, 1) * direction)
