"""The leave-one-out error of a model of full rank, as a function of its spread and its ridge.

At full rank the model is kernel ridge regression with the kernel exp(a · a′), whose leave-one-out
error has a closed form. It is evaluated on a subsample of the rows.
"""

import math
from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.learn.bases import compute_bases
from tnet.learn.features import Features
from tnet.learn.rows import Rows
from tnet.learn.subsampling import compute_leverages, select_rows
from tnet.learn.trend import Trend

MAX_KERNEL_ROWS = 600
"""The size of the subsample. Each candidate spread costs one eigendecomposition of this size."""

KERNEL_RIDGES = np.geomspace(1e3, 1e-6, 19)
"""The candidate ridges, for rows of weight 1."""

MIN_RELATIVE_RIDGE = 1e-13
"""Relative to the kernel's largest eigenvalue, a smaller ridge is lost in rounding error."""

MIN_RELATIVE_ERROR = 1e-5
"""Spreads tie below this fraction of the variance. The default sweeps do not reach a smaller
error, and they come nearer to it at a small spread."""

TIE_RATIO = 0.995
"""A rougher model must multiply the error by less than this to be preferred."""

MAX_SIGNAL_ERROR = 0.85
"""On a few dozen rows, chance alone can lower the error to about this share of the variance."""

MIN_SCORED_ROWS = 20
"""Weights in the error are capped at this rank, so that a few rows cannot decide the choice."""


class Hyperparameters(NamedTuple):
    """A spread, the ridge of each target, and the mean logarithm of their errors."""

    spread: float
    ridges: Array
    log_error: float

    def is_better(self, other: Hyperparameters, ratio: float = TIE_RATIO) -> bool:
        """Return whether the error is below `ratio` times that of `other`."""
        return self.log_error < other.log_error + math.log(ratio)


class LeaveOneOut:
    """Leave-one-out errors on a subsample of rows, of which no two repeat one observation.

    With `keep_repeats`, one unit of a row's weight is left out, and otherwise all of it.

    Attributes
    ----------
    row_count, column_count
        The shape of the whole table.
    unit_weight
        The weight of one observation. Ridges are proportional to it.
    """

    def __init__(
        self, rows: Rows, scaling: Features, trend: Trend | None, keep_repeats: bool
    ) -> None:
        self.row_count, self.column_count = rows.x.shape
        self.unit_weight = 1.0 if keep_repeats else float(rows.weights.mean())
        self._scaling = scaling
        self._trend = trend
        leverages = np.zeros(self.row_count)
        if self.row_count > MAX_KERNEL_ROWS:
            leverages = compute_leverages(scaling.iterate_columns(rows.x), rows.weights)
        indices, probabilities = select_rows(leverages, MAX_KERNEL_ROWS)
        self._rows = rows.select_rows(indices)
        weights = self._rows.weights / self.unit_weight
        self._root_weights = np.sqrt(weights)[:, None]
        if keep_repeats:
            self._left_out_shares = 1 / np.maximum(weights, 1)
        else:
            self._left_out_shares = np.ones(len(weights))
            rank = min(MIN_SCORED_ROWS, len(weights) // 4)
            weights = np.minimum(weights, np.sort(weights)[-1 - rank])
        self._error_weights = weights / probabilities

    def select_ridges(self, spread: float, is_shared: bool) -> Hyperparameters:
        """Return the best ridge at `spread` for each target, or with `is_shared` for their sum."""
        scaling = self._scaling.with_spread(spread)
        root_weights = self._root_weights
        targets = self._rows.targets
        if self._trend is not None:
            targets = targets - self._trend.evaluate_rows(scaling, self._rows.x)
        targets = targets - np.average(targets, 0, self._rows.weights)
        kernel = root_weights * self._compute_kernel(scaling, spread) * root_weights.T
        values, vectors = np.linalg.eigh(kernel)
        coordinates = vectors.T @ (targets * root_weights)
        squared_vectors = vectors**2

        # Large weights raise the ridge that rounding error requires.
        ridges = np.maximum(KERNEL_RIDGES, MIN_RELATIVE_RIDGE * values[-1])
        best_errors = np.full(1 if is_shared else targets.shape[1], np.inf)
        best_ridges = np.full(len(best_errors), ridges[0])
        for ridge in np.unique(ridges)[::-1]:
            shrinkage = ridge / (np.maximum(values, 0) + ridge)
            residuals = vectors @ (shrinkage[:, None] * coordinates)
            # One minus the leverage of the part of each row that is left out.
            divisors = 1 - self._left_out_shares
            divisors += self._left_out_shares * (squared_vectors @ shrinkage)
            errors = self._sum_squares(residuals / (divisors[:, None] * root_weights), is_shared)
            is_better = errors < TIE_RATIO * best_errors
            best_errors[is_better] = errors[is_better]
            best_ridges[is_better] = ridge
        min_errors = MIN_RELATIVE_ERROR * self._sum_squares(targets, is_shared)
        log_error = np.log(np.maximum(best_errors, min_errors + np.finfo(float).tiny)).mean()
        return Hyperparameters(spread, best_ridges * self.unit_weight, float(log_error))

    def has_signal(self) -> bool:
        """Return whether a smooth model predicts left-out rows clearly better than their mean."""
        targets = self._rows.targets
        deviations = targets - np.average(targets, 0, self._rows.weights)
        [baseline_error] = self._sum_squares(deviations, is_shared=True)
        best = self.select_ridges(1.0, is_shared=True)
        return bool(math.exp(best.log_error) < MAX_SIGNAL_ERROR * baseline_error)

    def _sum_squares(self, residuals: Array, is_shared: bool) -> Array:
        """Return the weighted squared error of each target, or with `is_shared` only their sum."""
        errors = self._error_weights @ residuals**2
        return errors.sum(keepdims=True) if is_shared else errors

    def _compute_kernel(self, scaling: Features, spread: float) -> Array:
        x = self._rows.x
        if scaling.kind != "one_hot":
            values = scaling.scale_columns(x) * scaling.compute_shrinkage(x)[:, None]
            return np.exp(values @ values.T)
        features = scaling(x, float)
        kernel = np.ones((len(x), len(x)))
        for column_features in compute_bases(features, self._error_weights, spread) @ features:
            kernel *= column_features.T @ column_features
        return kernel
