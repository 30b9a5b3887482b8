"""Selecting the warp, the spread and the ridge of an estimator from its training data."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.learn.features import Features, fit_scaling
from tnet.learn.leave_one_out import Hyperparameters, LeaveOneOut
from tnet.learn.preparation import PreparedRows
from tnet.learn.rows import Rows
from tnet.learn.trend import Trend, fit_trend
from tnet.validation import check_nonnegative

REGRESSOR_SPREADS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0)
CLASSIFIER_SPREADS = (1.0, 2.0)
"""The candidate spreads, in increasing order. Each costs one eigendecomposition."""

NEARLY_LINEAR_SPREAD = 1 / 128
MAX_NEARLY_LINEAR_ERROR = 0.9
"""This spread replaces the least of a regressor's if it multiplies the error by less than this. A
subsample favours it in a near-tie, where all the rows would support more curvature."""

MAX_TUNED_ROWS = 4096
"""With more independent rows, a classifier's subsample would select too smooth a function."""

LOGIT_RIDGE_FACTOR = 0.1
"""Logits are larger than probabilities, so their ridge is smaller by this factor."""

MIN_PROBABILITY_RIDGE = 0.03
"""The least ridge on probabilities. Without one, the logits of separable classes diverge."""

ROWS_AT_UNIT_SPREAD = 625
COLUMNS_AT_UNIT_SPREAD = 8
MAX_SPREAD = 10.0
RIDGE_POWER = 1.4
"""The empirical rule for the spread and the ridge of a classifier that is too large to tune. More
rows support a rougher function, but with few columns its high powers would diverge."""


class Tuning(NamedTuple):
    """The scaling with its feature map, the direct trend, the spread, and each target's ridge."""

    scaling: Features
    trend: Trend | None
    spread: float
    ridges: Array


def tune_model(
    data: PreparedRows,
    feature_map: Any,
    degree: int | None,
    spread: float | str | None,
    is_classification: bool,
    is_least_squares: bool,
) -> Tuning:
    """Select the warp, the ridges, and the degree and spread unless the parameters fix them."""
    x = data.rows.x
    is_scaled = spread is not None
    scaling = data.scaling.with_map(x, feature_map, degree, is_scaled)
    trend = fit_direct_trend(scaling, data.independent_rows, is_least_squares)
    fixed_spread = None if spread in ("auto", None) else check_nonnegative(spread, "spread")
    # The kernel of unscaled columns would overflow.
    kernel_scaling = scaling if is_scaled or scaling.kind == "one_hot" else data.scaling
    search = LeaveOneOut(data.independent_rows, kernel_scaling, trend, data.keep_repeats)
    if is_classification:
        best = _tune_classifier(search, fixed_spread)
    else:
        spreads = [fixed_spread] if fixed_spread else REGRESSOR_SPREADS
        best = _search_spreads(search, spreads, is_shared=not is_least_squares)

    if trend is not None and scaling.warp.width.any():
        # A warp distorts the polynomial relations between columns, so it must lower the error.
        unwarped = fit_scaling(x, data.rows.weights, allow_warp=False)
        unwarped_trend = fit_trend(unwarped, data.independent_rows, allow_direct=True)
        search = LeaveOneOut(data.independent_rows, unwarped, unwarped_trend, data.keep_repeats)
        spreads = [REGRESSOR_SPREADS[0], max(best.spread, REGRESSOR_SPREADS[1])]
        candidate = _search_spreads(search, [fixed_spread] if fixed_spread else spreads, False)
        if candidate.log_error < best.log_error:
            scaling = unwarped.with_map(x, feature_map, degree, is_scaled)
            trend = unwarped_trend
            best = candidate
    return Tuning(scaling.with_spread(best.spread), trend, best.spread, best.ridges)


def fit_direct_trend(scaling: Features, rows: Rows, is_least_squares: bool) -> Trend | None:
    """Return the trend of the targets, or None if the network cannot be fitted to the remainder."""
    if is_least_squares and scaling.spread:
        return fit_trend(scaling, rows, allow_direct=True)
    return None


def _tune_classifier(search: LeaveOneOut, fixed_spread: float | None) -> Hyperparameters:
    if search.row_count <= MAX_TUNED_ROWS:
        spreads = [fixed_spread] if fixed_spread else CLASSIFIER_SPREADS
        best = _search_spreads(search, spreads, is_shared=True)
        ridges = np.maximum(best.ridges, MIN_PROBABILITY_RIDGE * search.unit_weight)
        return best._replace(ridges=LOGIT_RIDGE_FACTOR * ridges)
    row_limit = math.sqrt(search.row_count / ROWS_AT_UNIT_SPREAD)
    column_limit = search.column_count / COLUMNS_AT_UNIT_SPREAD
    spread = fixed_spread or max(1.0, min(row_limit, column_limit, MAX_SPREAD))
    ridge = LOGIT_RIDGE_FACTOR * spread**RIDGE_POWER * search.unit_weight
    return Hyperparameters(spread, np.array([ridge]), math.nan)


def _search_spreads(
    search: LeaveOneOut, spreads: Sequence[float], is_shared: bool
) -> Hyperparameters:
    """Return the best of the increasing `spreads`. Near-ties go to the smoother model."""
    best = search.select_ridges(spreads[0], is_shared)
    for spread in spreads[1:]:
        candidate = search.select_ridges(spread, is_shared)
        if candidate.is_better(best):
            best = candidate
    if best.spread == REGRESSOR_SPREADS[0] and len(spreads) > 1:
        candidate = search.select_ridges(NEARLY_LINEAR_SPREAD, is_shared)
        if candidate.is_better(best, MAX_NEARLY_LINEAR_ERROR):
            return candidate
    return best
