"""The linear regressions from which the slopes of a trend come."""

import math

import numpy as np

from tnet.backend.namespaces import Array

LINEAR_RIDGES = np.geomspace(1e2, 1e-14, 33)
"""The candidate ridges of the linear model, for columns of unit norm."""

MIN_RESIDUAL_SHARE = 1e-12
"""One minus a leverage, or a relative squared residual, is rounding error below this value."""

MAX_MIXED_ERROR = 0.5
"""A slope beside curves must multiply the error by less than this. The two may nearly cancel on
the training rows, and they do not cancel beyond them."""


def build_curves(warped: Array) -> Array:
    """Return four sublinear functions of each column, as (columns, samples, functions)."""
    scores = (warped - warped.mean(axis=0)) / warped.std(axis=0).clip(np.finfo(float).tiny)
    return np.stack([scores.T, np.tanh(scores.T), scores.T**2, scores.T**3], axis=2)


def fit_ridge_regression(design: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
    """Return coefficients and residuals, with each ridge from generalized cross-validation."""
    # Subtracting a row first makes a constant column exactly zero.
    design = design - design[weights.argmax()]
    design -= np.average(design, 0, weights)
    targets = targets - np.average(targets, 0, weights)
    root_weights = np.sqrt(weights)[:, None]
    norms = np.linalg.norm(design * root_weights, axis=0)
    norms[norms == 0] = np.inf
    left, values, right = np.linalg.svd(design * root_weights / norms, full_matrices=False)
    coordinates = left.T @ (targets * root_weights)
    unexplained = ((targets * root_weights - left @ coordinates) ** 2).sum(axis=0)
    shrinkage = LINEAR_RIDGES[:, None] / (values**2 + LINEAR_RIDGES[:, None])
    degrees_of_freedom = np.count_nonzero(weights) - 1 - (1 - shrinkage).sum(axis=1, keepdims=True)
    errors = (unexplained + shrinkage**2 @ coordinates**2) / np.maximum(degrees_of_freedom, 1) ** 2
    ridges = LINEAR_RIDGES[np.where(degrees_of_freedom >= 1, errors, np.inf).argmin(axis=0)]
    gains = values[:, None] / (values[:, None] ** 2 + ridges)
    coefficients = right.T @ (gains * coordinates) / norms[:, None]
    return coefficients, targets - design @ coefficients


def select_slopes(column: Array, curves: Array, targets: Array, weights: Array) -> Array:
    """Return each target's slope on a heavy-tailed `column`, or 0 where `curves` explain the data.

    New values can lie far beyond the training range, where a spurious slope causes a large error.
    So the models are compared by their leave-one-out errors, with the Bayesian information penalty.
    """
    root_weights = np.sqrt(weights)[:, None]
    targets = (targets - np.average(targets, 0, weights)) * root_weights
    min_errors = MIN_RESIDUAL_SHARE * (targets**2).sum(axis=0) + np.finfo(float).tiny
    all_curves = curves.shape[1]
    candidates = [(False, 0), (False, 1), (True, 0), (False, all_curves), (True, all_curves)]
    scores = []
    slopes = []
    for has_slope, curve_count in candidates:
        regressors = [np.ones_like(root_weights), curves[:, :curve_count]]
        if has_slope:
            regressors.append(column)
        design = root_weights * np.hstack(regressors)
        inverse = np.linalg.pinv(design)
        coefficients = inverse @ targets
        divisors = np.maximum(1 - np.einsum("nc,cn->n", design, inverse), MIN_RESIDUAL_SHARE)
        errors = (((targets - design @ coefficients) / divisors[:, None]) ** 2).sum(axis=0)
        parameter_count = design.shape[1] + has_slope  # A slope counts twice.
        penalty = parameter_count * math.log(len(design)) / len(design)
        if has_slope and curve_count:
            penalty -= math.log(MAX_MIXED_ERROR)
        scores.append(np.log(errors + min_errors) + penalty)
        slopes.append(coefficients[-1] if has_slope else np.zeros(targets.shape[1]))
    return np.choose(np.argmin(scores, axis=0), slopes)


def fit_outer_slopes(overshoots: Array, residuals: Array, weights: Array, slopes: Array) -> Array:
    """Return the slopes beyond the bounds: `slopes`, corrected in place by the rows outside."""
    is_outside = overshoots.any(axis=1)
    is_observed = overshoots.any(axis=0)
    if not is_observed.any():
        return slopes
    root_weights = np.sqrt(weights[is_outside])[:, None]
    design = overshoots[is_outside][:, is_observed] * root_weights
    residuals = residuals[is_outside] * root_weights
    # Where the outliers contradict the inner slope, as a code for a missing value does, start at 0.
    support = (design != 0).T
    errors_with_slopes = support @ abs(residuals - design @ slopes[is_observed])
    priors = slopes[is_observed] * (errors_with_slopes < support @ abs(residuals))
    # The prior weighs as much as one row at one width beyond the bounds.
    norms = np.maximum(abs(design).max(axis=0), 1)
    system = np.vstack([design / norms, np.diag(1 / norms)])
    right_side = np.vstack([residuals - design @ priors, 0 * priors])
    slopes[is_observed] = priors + np.linalg.lstsq(system, right_side)[0] / norms[:, None]
    return slopes
