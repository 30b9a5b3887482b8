"""From columns of data to the vectors that a model's legs read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tnet.backend.dtypes import DType
from tnet.backend.namespaces import Array
from tnet.errors import ArgumentError
from tnet.learn.columns import NO_WARP, Warp, fit_columns
from tnet.learn.feature_maps import (
    apply_feature_map,
    encode_categories,
    find_categories,
    read_feature_map,
    select_degree,
)
from tnet.validation import check_integer

BLOCK_ROWS = 512
"""Rows are scaled in blocks of this size, which stay in the processor's cache."""

BLOCK_COLUMNS = 16
"""Whole columns are scaled in blocks of this size, which fill a cache line of each row."""

MIN_RELATIVE_RANGE = 1e-13
"""A column whose range is below this fraction of its magnitude is constant up to rounding."""

MIN_RANGE = 1e-303
"""A column of smaller range can have a factor that overflows."""

SQUARED_LENGTH_MARGIN = 4
"""A row is shrunk if its squared length exceeds twice the mean by this much. The kernel of a row
with itself is the exponential of that length, so one long row would dominate the others."""


@dataclass
class Features:
    """A fitted scaling and a feature map. Calling it maps rows to features.

    Attributes
    ----------
    kind : str or callable
        The feature map; see `feature_map` in `TensorNetworkModel`.
    degree : int
        The degree of a polynomial or Fourier map.
    limits, mean, factor : array
        A warped column is clipped to `limits`, less `mean`, times `factor`. For one-hot features,
        `limits` holds each column's categories instead, padded with NaN.
    cap : float
        A scaled row of greater squared length is shrunk to it, since a product of many features
        would magnify it.
    warp : Warp
        The inverse hyperbolic sine that shortens the tails of heavy-tailed columns.
    spread : float or None
        The sum of the variances of the scaled columns, or None if they are not scaled.
    impute_unseen : bool
        Whether a one-hot value that is no category becomes its float32 counterpart, or else the
        mean of the categories. If False, its features are zero.
    """

    kind: Any
    degree: int
    limits: Array
    mean: Array
    factor: Array
    cap: float
    warp: Warp = NO_WARP
    spread: float | None = None
    impute_unseen: bool = True

    @classmethod
    def fit(
        cls, x: Array, weights: Array, kind: Any, degree: int | None, spread: float | None
    ) -> Features:
        """Fit the scaling under which the variances of the columns sum to `spread`.

        Parameters
        ----------
        x : array of shape (samples, columns)
            The training rows.
        weights : array of shape (samples,)
            The weight of each row.
        kind : str or callable
            The feature map.
        degree : int or None
            Its degree. None selects one.
        spread : float or None
            The sum of the variances. None leaves the columns unscaled.

        Returns
        -------
        Features
            The scaling, with the feature map.

        Raises
        ------
        ArgumentError
            If `kind` is unknown, or a column has too small a range or too many categories.

        Examples
        --------
        >>> x = np.array([[10.0], [30.0]])
        >>> features = Features.fit(x, np.ones(2), "affine", None, 1.0)
        >>> features(x, float).round(9).tolist()
        [[[-1.0, 1.0], [1.0, 1.0]]]
        """
        scaling = fit_scaling(x, weights).with_map(x, kind, degree, spread is not None)
        return scaling.with_spread(spread or 0.0)

    def with_map(self, x: Array, kind: Any, degree: int | None, is_scaled: bool) -> Features:
        """Return a copy with another feature map.

        Parameters
        ----------
        x : array of shape (samples, columns)
            The training rows, which determine the categories and the default degree.
        kind : str or callable
            The feature map.
        degree : int or None
            Its degree. None selects one.
        is_scaled : bool
            Whether to keep the scaling. One-hot features never do.

        Returns
        -------
        Features
            The copy.

        Raises
        ------
        ArgumentError
            If `kind` is unknown, or a one-hot column has too many categories.
        """
        kind = read_feature_map(kind)
        degree = select_degree(kind, x) if degree is None else check_integer(degree, "degree")
        if is_scaled and kind != "one_hot":
            return replace(self, kind=kind, degree=degree)
        column_count = x.shape[1]
        return Features(
            kind=kind,
            degree=degree,
            limits=find_categories(x) if kind == "one_hot" else np.array([[-np.inf], [np.inf]]),
            mean=np.zeros(column_count),
            factor=np.ones(column_count),
            cap=math.inf,
            warp=Warp.make_identity(column_count),
        )

    def with_spread(self, spread: float) -> Features:
        """Return the same scaling with another spread.

        Parameters
        ----------
        spread : float
            The sum of the variances of the scaled columns.

        Returns
        -------
        Features
            A copy, or this object if it does not scale the columns.
        """
        if self.spread is None:
            return self
        factor = self.factor * math.sqrt(spread / (self.spread or 1))
        return replace(self, factor=factor, spread=spread, cap=2 * spread + SQUARED_LENGTH_MARGIN)

    def scale_columns(self, x: Array) -> Array:
        """Warp, clip, centre and scale each column.

        Parameters
        ----------
        x : array of shape (samples, columns)
            The rows.

        Returns
        -------
        array of shape (samples, columns)
            The values, before long rows are shrunk.
        """
        values = self.warp.transform_columns(x).clip(*self.limits)
        values -= self.mean
        values *= self.factor
        return values

    def iterate_columns(self, x: Array) -> Iterator[Array]:
        """Yield the scaled columns, or their indicators, a few at a time.

        Parameters
        ----------
        x : array of shape (samples, columns)
            The rows.

        Yields
        ------
        array of shape (features, samples)
            Some scaled columns, or the one-hot features of one column.
        """
        for start in range(0, x.shape[1], BLOCK_COLUMNS):
            block = slice(start, start + BLOCK_COLUMNS)
            limits = self.limits[:, block]
            if self.kind == "one_hot":
                yield from encode_categories(x[:, block], limits, self.impute_unseen)
            else:
                warp = Warp(self.warp.center[block], self.warp.width[block])
                values = warp.transform_columns(x[:, block]).clip(*limits) - self.mean[block]
                yield (values * self.factor[block]).T

    def compute_shrinkage(self, x: Array) -> Array:
        """Compute the factor by which each scaled row is shrunk.

        Parameters
        ----------
        x : array of shape (samples, columns)
            The rows.

        Returns
        -------
        array of shape (samples,)
            1 for a row whose squared length is within `cap`, and less for a longer one.
        """
        values = self.scale_columns(x)
        return np.sqrt(self.cap / np.maximum(np.einsum("nc,nc->n", values, values), self.cap))

    def __call__(self, x: Array, dtype: DType) -> Array:
        """Map rows to features.

        Parameters
        ----------
        x : array of shape (samples, columns)
            The rows.
        dtype : dtype
            The floating dtype of the result.

        Returns
        -------
        array of shape (columns, size, samples)
            The features of each column.

        Raises
        ------
        ArgumentError, ArgumentTypeError
            If a user's feature map returns values that are not finite, or the wrong shape.
        """
        if self.kind == "one_hot":
            return encode_categories(x, self.limits, self.impute_unseen).astype(dtype)
        values = np.ascontiguousarray(self.scale_columns(x).T, dtype)
        squared_lengths = np.einsum("cn,cn->n", values, values)
        if (is_long := squared_lengths > self.cap).any():
            values[:, is_long] *= np.sqrt(self.cap / squared_lengths[is_long])
        return apply_feature_map(self.kind, self.degree, values)


def list_row_blocks(row_count: int) -> list[slice]:
    """Return slices that cover the rows, `BLOCK_ROWS` at a time."""
    return [slice(start, start + BLOCK_ROWS) for start in range(0, row_count, BLOCK_ROWS)]


def fit_scaling(x: Array, weights: Array, allow_warp: bool = True) -> Features:
    """Return the scaling of spread 1 that gives the columns equal ranges.

    Equal variances would magnify a column that is rarely away from its mean.
    """
    warp, limits = fit_columns(x, allow_warp)
    # Moments about one of the rows do not cancel, whatever the offset of a column.
    origin = warp.transform_columns(x[[weights.argmax()]]).clip(*limits)[0]
    ranges = np.ptp(limits, axis=0)
    widths = np.where(ranges > MIN_RELATIVE_RANGE * abs(origin), ranges, np.inf)
    if widths.min() < MIN_RANGE:
        raise ArgumentError(
            f"Column {widths.argmin()} has a range of {widths.min():.3g}, whose reciprocal is too "
            "near the limit of float64. Rescale it."
        )
    shares = weights / weights.sum()
    means = np.zeros(x.shape[1])
    mean_squares = np.zeros(x.shape[1])
    for block in list_row_blocks(len(x)):
        values = (warp.transform_columns(x[block]).clip(*limits) - origin) / widths
        means += shares[block] @ values
        mean_squares += shares[block] @ values**2
    factor = 1 / widths / math.sqrt(np.sum(mean_squares - means**2) or 1)
    scaling = Features("affine", 1, limits, origin + means * ranges, factor, math.inf, warp, 1.0)
    return scaling.with_spread(1.0)
