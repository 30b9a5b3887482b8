"""The shape of each column: a warp that shortens heavy tails, and bounds that exclude outliers.

Both come from the distinct values of a column, so neither repeats nor weights change them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from tnet.backend.namespaces import Array

TRIM_FRACTION = 0.005
"""The fraction of the distinct values at each end that may be outliers."""

OUTLIER_DISTANCE = 2.0
"""A value is an outlier if it lies this many trimmed ranges beyond the trimmed range."""

RANGE_MARGIN = 0.05
"""The bounds exceed a column's range by this fraction. Polynomials diverge further out."""

OUTLIER_MARGIN = 0.5
"""The margin on a side that has outliers. They are clipped to it, apart from all other values."""

HEAVY_TAIL_RATIO = 3.5
"""A tail is heavy if its trimmed end is this many interquartile ranges from the median.

The ratio is 1.9 for a normal distribution, 4.2 for an exponential and 8.4 for a lognormal.
"""

MIN_WARP_VALUES = 20
"""The fewest distinct values from which the quartiles are estimated."""

WARP_WIDTHS = 2.0 ** np.arange(2, -13, -1)
"""The candidate widths of a warp, in interquartile ranges: from nearly linear to a logarithm."""

QUANTILE_COUNT = 101
"""The number of quantiles on which a warp is compared with the normal distribution."""

MAX_COORDINATE = 1e150
"""Scaled values are clipped to this magnitude, so that their squares are finite."""


class Warp(NamedTuple):
    """`asinh((x - center) / width)` for each column of positive width, and `x` for the others."""

    center: Array
    width: Array

    @classmethod
    def make_identity(cls, column_count: int) -> Warp:
        """Return the warp that changes no column."""
        return cls(np.zeros(column_count), np.zeros(column_count))

    def transform_columns(self, x: Array) -> Array:
        """Return the warped values of `x`, which has shape (samples, columns)."""
        if not (is_warped := self.width > 0).any():
            return x
        x = x.astype(float)
        x[:, is_warped] = np.arcsinh(
            standardize_columns(x[:, is_warped], self.center[is_warped], self.width[is_warped])
        )
        return x


NO_WARP = Warp.make_identity(0)
"""A warp that changes nothing, whatever the number of columns."""


def standardize_columns(x: Array, center: Array, width: Array) -> Array:
    """Return `(x - center) / width`, clipped to `MAX_COORDINATE`."""
    with np.errstate(over="ignore"):
        return ((x - center) / width).clip(-MAX_COORDINATE, MAX_COORDINATE)


def round_to_float32(values: Array) -> Array:
    """Return the nearest float32 values, which are infinite beyond the range of that dtype."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def drop_float32_counterparts(values: Array) -> Array:
    """Return `values` without each fraction that is another of them rounded to float32."""
    rounded = round_to_float32(values)
    return values[~np.isin(values, rounded[rounded != values]) | (values % 1 == 0)]


def fit_columns(x: Array, allow_warp: bool) -> tuple[Warp, Array]:
    """Return the warp of the rows `x`, and the bounds (2, columns) of the warped values."""
    warp = Warp.make_identity(x.shape[1])
    bounds = np.empty((2, x.shape[1]))
    for index, column in enumerate(x.T):
        values = np.unique(column).astype(float)
        if len(values) == 2:  # A constant and its float32 counterpart are not a flag.
            values = drop_float32_counterparts(values)
        center, width = _select_warp(values) if allow_warp else (0.0, 0.0)
        if width:
            warp.center[index] = center
            warp.width[index] = width
            values = np.arcsinh(standardize_columns(values, center, width))
        bounds[:, index] = _compute_bounds(values)
    return warp, bounds


def _trim_ends(values: Array) -> Array:
    """Return the sorted `values` without those at each end that may be outliers."""
    count = min(max(1, int(TRIM_FRACTION * len(values))), (len(values) - 1) // 4)
    return values[count : len(values) - count]


def _select_warp(values: Array) -> tuple[Array, Array]:
    """Return the centre and width that make heavy-tailed sorted `values` most normal, or zeros."""
    if len(values) < MIN_WARP_VALUES:
        return 0.0, 0.0
    trimmed = _trim_ends(values)
    lower, median, upper = (values[quarter * (len(values) - 1) // 4] for quarter in (1, 2, 3))
    if max(trimmed[-1] - median, median - trimmed[0]) / HEAVY_TAIL_RATIO <= upper - lower:
        return 0.0, 0.0
    ranks = np.linspace(0, len(trimmed) - 1, QUANTILE_COUNT).round().astype(int)
    normal_quantiles = ndtri((ranks + (len(values) - len(trimmed) + 1) / 2) / len(values))
    # A centre at one end gives a logarithm, which suits a column with a single tail.
    centers, widths = np.meshgrid([median, values[0], values[-1]], (upper - lower) * WARP_WIDTHS)
    warped = np.arcsinh(
        standardize_columns(trimmed[ranks], centers.reshape(-1, 1), widths.reshape(-1, 1))
    )
    warped -= warped.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(warped, axis=1) + np.finfo(float).tiny
    best_index = np.argmax(warped @ normal_quantiles / norms)
    return centers.flat[best_index], widths.flat[best_index]


def _compute_bounds(values: Array) -> tuple[float, float]:
    """Return the range of the sorted `values` without outliers, plus a margin."""
    low, high = _trim_ends(values)[[0, -1]]
    distances = np.maximum(low - values, values - high)
    low, high = values[distances / OUTLIER_DISTANCE <= high - low][[0, -1]]
    low_margin = OUTLIER_MARGIN if values[0] < low else RANGE_MARGIN
    high_margin = OUTLIER_MARGIN if values[-1] > high else RANGE_MARGIN
    return low - low_margin * (high - low), high + high_margin * (high - low)
