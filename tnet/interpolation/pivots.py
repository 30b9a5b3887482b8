"""The pivots of a cross approximation, and the step that renews those of one bond.

Cut c of a train has c modes on its left, so core k lies between cuts k and k + 1. A point is a
whole row of indices, of which a pivot uses only those on its own side of the cut.

```
    left[k] --[ core k ]-- right[k + 1]
                  |
           all of mode k
```
"""

import math
from typing import NamedTuple

import numpy as np

from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.interpolation.black_box import BlackBox
from tnet.linalg.maxvol import find_maxvol_rows
from tnet.linalg.products import compute_squared_column_norms, compute_squared_norm, unfold_array
from tnet.linalg.scaled import extract_exponent
from tnet.linalg.truncated_svd import truncate_by_svd
from tnet.linalg.truncation import TruncationCriterion

MAX_RESERVE_COUNT = 128
"""A search pairs the reserves of two sides, so its cost grows with the square of this."""

RESERVE_POWER = 0.25
"""Reserves are drawn with this power of their squared norms, so that small ones have a chance."""

MIN_TOLERANCE_UNITS = 8
"""A singular value below this many eps is rounding error, and would make the pivots unstable."""

MIN_OVERSAMPLING = 2
"""A bond may exceed `max_rank` by this: interpolation is not optimal, but the SVD after it is."""

RANKS_PER_OVERSAMPLE = 4
"""It may have one more pivot for each so many ranks. More would cost values, by their square."""


class Side(NamedTuple):
    """The points of one side of a cut: its pivots, and other candidates, large ones first."""

    pivots: Array
    reserves: Array


class PivotTable(NamedTuple):
    """For each cut, the latest points on its left and on its right."""

    left: tuple[Side, ...]
    right: tuple[Side, ...]

    @classmethod
    def from_point(cls, point: Array) -> PivotTable:
        """Return the table of rank 1 through one point."""
        sides = (Side(point[None], point[None][:0]),) * (len(point) + 1)
        return cls(sides, sides)

    def replace_side(self, cut: int, is_left: bool, side: Side) -> PivotTable:
        """Return the table with new points on one side of `cut`."""
        if is_left:
            return PivotTable((*self.left[:cut], side, *self.left[cut + 1 :]), self.right)
        return PivotTable(self.left, (*self.right[:cut], side, *self.right[cut + 1 :]))


class CoreBlock(NamedTuple):
    """The points between two sets of pivots, of shape (left, mode, right, order), and f on them."""

    points: Array
    values: Array


def evaluate_core(box: BlackBox, mode: int, left: Array, right: Array) -> CoreBlock:
    """Evaluate the function on each left point, each index of `mode` and each right point."""
    shape = (len(left), box.shape[mode], len(right))
    order = len(box.shape)
    box.require_batch_memory(math.prod(shape))
    points = np.empty((*shape, order), np.intp)
    points[..., :mode] = left[:, None, None, :mode]
    points[..., mode] = np.arange(box.shape[mode])[:, None]
    points[..., mode + 1 :] = right[:, mode + 1 :]
    return CoreBlock(points, box.evaluate_points(points.reshape(-1, order)).reshape(shape))


def select_pivots(
    block: CoreBlock, is_forward: bool, max_rank: int, tolerance: float, rng: np.random.Generator
) -> tuple[Side, Array, Array]:
    """Choose pivots by maxvol, for the cut on the right of `block` or else the one on its left.

    The rows of the block run over the mode and the other cut. Return the new side, the rows of its
    pivots, and the matrix that interpolates all rows from those, to the relative `tolerance`.
    """
    matrix = extract_exponent(unfold_array(block.values, 2 if is_forward else 0)).mantissa
    tolerance = max(tolerance, MIN_TOLERANCE_UNITS * get_precision(matrix.dtype).eps)
    criterion = TruncationCriterion(
        max_rank + MIN_OVERSAMPLING + max_rank // RANKS_PER_OVERSAMPLE,
        tolerance**2 * compute_squared_norm(matrix),
    )
    rows, core = find_maxvol_rows(truncate_by_svd(matrix, criterion).basis)
    points = (block.points[:, :, 0] if is_forward else block.points[0]).reshape(len(matrix), -1)
    return Side(points[rows], points[_draw_reserve_rows(matrix, rows, rng)]), rows, core


def _draw_reserve_rows(matrix: Array, pivot_rows: Array, rng: np.random.Generator) -> Array:
    """Return other rows in a random order that favours large ones, by the Gumbel-max trick."""
    squared_norms = compute_squared_column_norms(matrix.T)
    keys = RESERVE_POWER * np.log(squared_norms + np.finfo(squared_norms.dtype).tiny)
    keys[pivot_rows] = -math.inf
    count = min(len(keys) - len(pivot_rows), MAX_RESERVE_COUNT)
    return np.argsort(-keys - rng.gumbel(size=len(keys)))[:count]
