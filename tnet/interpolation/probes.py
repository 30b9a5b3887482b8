"""Points at which an interpolant is most likely to be wrong."""

from collections.abc import Callable, Sequence

import numpy as np

from tnet.backend.namespaces import Array
from tnet.interpolation.pivots import PivotTable, Side

DIAGONAL_COUNT = 17
"""Points with all indices at one fraction of their modes: the ends, the middle, and between."""

SOURCE_PROBABILITIES = (0.45, 0.25, 0.1, 0.2)
"""How often a side of a spliced point comes from a pivot, a corner, the diagonal or a sample."""

MAX_ASCENT_STEPS = 6
"""A step moves every coordinate, so few are needed, and each costs the sum of the mode sizes."""

MAX_FREE_MODES = 2
"""The most random indices between two spliced sides. A step of interpolation varies only one."""


def list_corners(shape: Sequence[int]) -> Array:
    """Return the first and the last point of the grid, twice each, and the two that alternate."""
    last = np.array(shape) - 1
    first = np.zeros_like(last)
    is_odd = np.arange(len(shape)) % 2
    return np.array([first, last, first, last, last * is_odd, last * (1 - is_odd)])


def list_extreme_points(shape: Sequence[int]) -> Array:
    """Return the distinct corners of `list_corners`, and points on the diagonal of the grid."""
    fractions = np.linspace(0, 1, min(DIAGONAL_COUNT, max(shape)))[1:-1, None]
    diagonal = np.rint(fractions * (np.array(shape) - 1)).astype(np.intp)
    return np.vstack([list_corners(shape)[2:], diagonal])


def list_fibres(point: Array, shape: Sequence[int]) -> Array:
    """Return, for each mode in turn, `point` with every index of that mode."""
    modes = np.repeat(np.arange(len(point)), shape)
    fibres = np.tile(point, (len(modes), 1))
    fibres[np.arange(len(modes)), modes] = np.concatenate([np.arange(size) for size in shape])
    return fibres


def list_pair_points(pivots: PivotTable, max_count: int) -> Array:
    """Return the first `max_count` reserves on the left of each bond, with those on its right."""
    order = len(pivots.left) - 1
    blocks = []
    for cut in range(1, order):
        left = pivots.left[cut].reserves[:max_count]
        right = pivots.right[cut].reserves[:max_count]
        blocks.append(np.where(np.arange(order) < cut, left[:, None], right).reshape(-1, order))
    return np.concatenate(blocks)


def splice_points(
    shape: Sequence[int],
    pivots: PivotTable,
    samples: Array,
    points: Array,
    rng: np.random.Generator,
) -> Array:
    """Return `points` with all but a few adjacent indices replaced by a left and a right side.

    A missed rank needs a rare left side and a rare right side at once. The pivots are the rare
    ones that are known, and the corners of the grid are likely others.
    """
    count, order = points.shape
    modes = np.arange(order)
    sources = [list_corners(shape), list_extreme_points(shape), samples]
    left_cuts = rng.integers(order, size=count)
    right_cuts = np.minimum(left_cuts + rng.integers(MAX_FREE_MODES + 1, size=count), order)
    left = _draw_sides(pivots.left, left_cuts, sources, rng)
    right = _draw_sides(pivots.right, right_cuts, sources, rng)
    points = np.where(modes < left_cuts[:, None], left, points)
    return np.where(modes >= right_cuts[:, None], right, points)


def _draw_sides(
    sides: Sequence[Side], cuts: Array, sources: Sequence[Array], rng: np.random.Generator
) -> Array:
    """Draw a point for each of `cuts`: a pivot or an early reserve there, or one of a source."""
    pools = [np.concatenate([side.pivots, side.reserves[: len(side.pivots)]]) for side in sides]
    sizes = np.array([len(pool) for pool in pools])
    offsets = sizes.cumsum() - sizes
    choices = [np.concatenate(pools)[offsets[cuts] + rng.integers(sizes[cuts])]]
    choices += [rng.choice(source, len(cuts)) for source in sources]
    return np.choose(rng.choice(len(choices), (len(cuts), 1), p=SOURCE_PROBABILITIES), choices)


def ascend_magnitude(
    evaluate_points: Callable[[Array], Array], shape: Sequence[int], point: Array
) -> None:
    """Call `evaluate_points` on the way from `point` to a local maximum of its magnitude."""
    magnitude = 0.0
    for _ in range(MAX_ASCENT_STEPS):
        fibres = list_fibres(point, shape)
        magnitudes = abs(evaluate_points(fibres))
        joint = np.array([part.argmax() for part in np.split(magnitudes, np.cumsum(shape)[:-1])])
        # Moving all coordinates at once is faster, but may overshoot where they are coupled.
        joint_magnitude = abs(evaluate_points(joint[None])[0])
        single_magnitude = magnitudes.max()
        if max(joint_magnitude, single_magnitude) <= magnitude:
            return
        point = joint if joint_magnitude >= single_magnitude else fibres[magnitudes.argmax()]
        magnitude = max(joint_magnitude, single_magnitude)


def bisect_jumps(
    evaluate_points: Callable[[Array], Array],
    shape: Sequence[int],
    points: Array,
    values: Array,
    count: int,
) -> None:
    """Call `evaluate_points` ever nearer to the `count` largest jumps between the sorted `points`.

    Indices are read as the digits of one number, so a jump of a function on a line ends up between
    two consecutive points, of which a train that has misplaced it gets at least one wrong.
    """
    ends = _find_jump_intervals(points, values, count)
    points = points[ends]
    values = values[ends]
    modes = np.arange(len(shape))
    last = np.array(shape) - 1
    while (is_open := (points[:, 0] != points[:, 1]).any(axis=1)).any():
        low = points[is_open, 0]
        high = points[is_open, 1]
        # The two new points are consecutive, and halve the first digit in which the ends differ.
        digit = (low != high).argmax(axis=1)[:, None]
        below = np.where(modes > digit, last, (low + high) // 2)
        above = np.where(modes > digit, 0, below + (modes == digit))
        inner_values = evaluate_points(np.concatenate([below, above])).reshape(2, -1)
        points = np.stack([low, below, above, high], axis=1)
        values = np.stack([values[is_open, 0], *inner_values, values[is_open, 1]], axis=1)
        interval = abs(np.diff(values)).argmax(axis=1)
        rows = np.flatnonzero(interval != 1)[:, None]  # A jump in the middle interval is located.
        columns = interval[rows] + [0, 1]
        points = points[rows, columns]
        values = values[rows, columns]


def _find_jump_intervals(points: Array, values: Array, count: int) -> Array:
    """Return the pairs of rows, adjacent in lexicographic order, whose values differ the most."""
    # Big-endian rows sort as bytes in the order of their digits, far faster than `lexsort`.
    order = np.ascontiguousarray(points, ">u4").view(f"S{4 * points.shape[1]}").ravel().argsort()
    jumps = abs(np.diff(values[order]))
    largest = np.argsort(-jumps)[: min(count, np.count_nonzero(jumps))]
    return np.stack([order[largest], order[largest + 1]], axis=1)
