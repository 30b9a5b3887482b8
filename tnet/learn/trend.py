"""The linear term that the network cannot hold, because it reads bounded, warped values.

    prediction = network(features(x)) + trend(x)

The trend is zero for a row that the network reads unchanged. It extends the model beyond the
bounds of the columns, and holds the linear effect of heavy-tailed and of rarely set columns.
"""

from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.learn.columns import standardize_columns
from tnet.learn.features import Features, list_row_blocks
from tnet.learn.rows import Rows
from tnet.learn.slopes import build_curves, fit_outer_slopes, fit_ridge_regression, select_slopes
from tnet.learn.subsampling import compute_leverages, select_rows

RARE_VARIANCE = 0.01
"""A column is rarely set if its variance is below this fraction of its squared range."""

MAX_FIT_ENTRIES = 2_000_000
MIN_ROWS_PER_COLUMN = 10
"""The linear model reads a subsample of this many entries, which bounds the cost of its SVD, or of
this many rows per column, which keeps it overdetermined."""


class Trend(NamedTuple):
    """Slopes for each column and output, in units of the width of the column's bounds.

    Attributes
    ----------
    slopes
        Of shape (3, columns, outputs): below, within and above the bounds.
    is_direct
        For each column, whether its whole unwarped value counts within the bounds. Any other
        column contributes the part of its warped value that the scaling removes from a long row.
    """

    slopes: Array
    is_direct: Array

    def evaluate_rows(self, scaling: Features, x: Array) -> Array:
        """Return the term of each row of `x`, of shape (samples, outputs)."""
        blocks = list_row_blocks(len(x))
        return np.concatenate([self._evaluate_block(scaling, x[block]) for block in blocks])

    def _evaluate_block(self, scaling: Features, x: Array) -> Array:
        below, within, above = _split_coordinates(scaling, x, self.is_direct)
        within *= np.where(self.is_direct, 1, 1 - scaling.compute_shrinkage(x)[:, None])
        return below @ self.slopes[0] + within @ self.slopes[1] + above @ self.slopes[2]


def fit_trend(scaling: Features, rows: Rows, allow_direct: bool) -> Trend:
    """Return the trend of the targets. With `allow_direct`, the network must fit the remainder."""
    column_count = rows.x.shape[1]
    is_warped = (scaling.warp.width > 0) & allow_direct
    is_direct = (is_warped | _find_rare_columns(scaling, rows)) if allow_direct else is_warped
    row_count = max(MAX_FIT_ENTRIES // column_count, MIN_ROWS_PER_COLUMN * column_count)
    rows = subsample_rows(scaling, rows, row_count)
    below, within, above = _split_coordinates(scaling, rows.x, is_direct)
    overshoots = np.hstack([below, above])
    # A row beyond the bounds informs only the outer slopes, unless most rows are such.
    is_inside = ~overshoots.any(axis=1)
    if 2 * is_inside.sum() < len(is_inside):
        is_inside[:] = True
    weights = rows.weights / rows.weights.mean()
    target_scales = abs(rows.targets[is_inside]).max(axis=0).clip(np.finfo(float).tiny)

    inside_overshoots = overshoots[:, overshoots[is_inside].any(axis=0)]
    warped = scaling.warp.transform_columns(rows.x).clip(*scaling.limits)[:, is_warped]
    curves = build_curves(warped)
    design = np.hstack([within, *curves, inside_overshoots])
    coefficients, residuals = fit_ridge_regression(
        design, rows.targets / target_scales, weights * is_inside
    )
    block_ends = [column_count, len(coefficients) - inside_overshoots.shape[1]]
    slopes, curve_terms, overshoot_slopes = np.split(coefficients, block_ends)
    curve_terms = curve_terms.reshape(len(curves), curves.shape[2], len(target_scales))
    for index, column_curves, terms in zip(np.flatnonzero(is_warped), curves, curve_terms):
        column = within[:, [index]]
        partial_residuals = residuals + column * slopes[index] + column_curves @ terms
        arrays = (column, column_curves, partial_residuals, weights)
        slopes[index] = select_slopes(*[array[is_inside] for array in arrays])

    residuals += inside_overshoots @ overshoot_slopes
    outer_slopes = fit_outer_slopes(overshoots, residuals, weights, np.vstack([slopes, slopes]))
    lower_slopes, upper_slopes = np.split(outer_slopes, 2)
    # A network that was trained without the trend has fitted the long rows by itself.
    inner_slopes = slopes if allow_direct else np.zeros_like(slopes)
    return Trend(np.stack([lower_slopes, inner_slopes, upper_slopes]) * target_scales, is_direct)


def subsample_rows(scaling: Features, rows: Rows, row_count: int) -> Rows:
    """Return at most `row_count` rows, with preference for rare values and outliers."""
    if len(rows.x) <= row_count:
        return rows
    leverages = compute_leverages(scaling.iterate_columns(rows.x), rows.weights)
    warped = scaling.warp.transform_columns(rows.x)
    lower_limits, upper_limits = scaling.limits
    leverages[((warped < lower_limits) | (warped > upper_limits)).any(axis=1)] = 1
    indices, _ = select_rows(leverages, row_count)
    return rows.select_rows(indices)


def _split_coordinates(scaling: Features, x: Array, is_direct: Array) -> tuple[Array, Array, Array]:
    """Return each centred value as a sum of its parts below, within and above the bounds."""
    reference_points = np.vstack([scaling.limits, scaling.mean])
    values = scaling.warp.transform_columns(x)
    if (is_unwarped := is_direct & (scaling.warp.width > 0)).any():
        center = scaling.warp.center[is_unwarped]
        width = scaling.warp.width[is_unwarped]
        reference_points[:, is_unwarped] = center + width * np.sinh(
            reference_points[:, is_unwarped]
        )
        values[:, is_unwarped] = x[:, is_unwarped]
    low, high, mean = reference_points
    ranges = np.where(scaling.factor > 0, high - low, np.inf)
    values = standardize_columns(values, mean, ranges)
    within = values.clip((low - mean) / ranges, (high - mean) / ranges)
    values -= within
    return np.minimum(values, 0), within, np.maximum(values, 0)


def _find_rare_columns(scaling: Features, rows: Rows) -> Array:
    values = scaling.scale_columns(rows.x)
    variances = np.einsum("n,nc,nc->c", rows.weights, values, values) / rows.weights.sum()
    return variances < RARE_VARIANCE * np.ptp(values, axis=0) ** 2
