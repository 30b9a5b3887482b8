"""Arrays with one exponent per entry, for magnitudes too far apart to share one.

This is the slow path of contraction. Exponents are floats, with `-inf` for a zero.
"""

import math
from typing import NamedTuple

import numpy as np

from tnet.backend.dtypes import get_dtype, get_precision
from tnet.backend.namespaces import Array, detach_array, get_namespace, to_numpy
from tnet.linalg.scaled import Scaled

SCALING_STEPS = 3
"""This many normal factors take the smallest subnormal number to infinity, and the largest to 0."""

OVERFLOW_MARGIN_BITS = 4
"""A shared exponent leaves the largest entry this far below overflow, which allows for sums."""

BAND_MARGIN_BITS = 8
"""A band is this much narrower than half the range, so that products of two are normal numbers."""


class ExtendedRangeArray(NamedTuple):
    """The array `mantissa * 2**exponent`, entry by entry."""

    mantissa: Array
    exponent: Array


def scale_by_exponents(array: Array, exponents: Array) -> Array:
    """Return `array * 2**exponents` with broadcasting, for integral exponents of any size."""
    xp = get_namespace(array)
    limit = SCALING_STEPS * get_precision(array.dtype).max_exponent
    if xp is np and array.dtype.kind == "f":
        return np.ldexp(array, np.minimum(np.maximum(exponents, -limit), limit).astype(np.intc))
    real_dtype = xp.real(array).dtype
    exponents = xp.clip(exponents, -limit, limit)
    for remaining_steps in range(SCALING_STEPS, 0, -1):
        step = xp.round(exponents / remaining_steps)
        array = array * xp.astype(2.0**step, real_dtype)
        exponents = exponents - step
    return array


def replace_infinite_exponents(exponents: Array) -> Array:
    """Return the exponents with 0 instead of `-inf`."""
    return get_namespace(exponents).where(exponents > -math.inf, exponents, 0.0)


def extract_exponents(array: Array) -> Array:
    """Return the binary logarithm of each magnitude, rounded up, with `-inf` for a zero."""
    xp = get_namespace(array)
    with np.errstate(divide="ignore"):
        return xp.ceil(xp.log2(xp.astype(xp.abs(detach_array(array)), get_dtype("float64", array))))


def extend_range(array: Array, exponent: Array = 0.0) -> ExtendedRangeArray:
    """Return `array * 2**exponent` with every mantissa near 1."""
    entry_exponents = extract_exponents(array)
    mantissa = scale_by_exponents(array, -replace_infinite_exponents(entry_exponents))
    return ExtendedRangeArray(mantissa, entry_exponents + exponent)


def share_exponent(value: ExtendedRangeArray | Scaled, peak_exponent: int = 0) -> Scaled:
    """Return `value` with one exponent, and its largest mantissa near `2**peak_exponent`.

    The smallest entries may underflow to 0.
    """
    if isinstance(value, Scaled):
        return value
    max_exponent = get_namespace(value.exponent).max(value.exponent)
    exponent = int(replace_infinite_exponents(max_exponent)) - peak_exponent
    return Scaled(_align_mantissa(value, exponent), exponent)


def share_centered_exponent(value: ExtendedRangeArray | Scaled) -> Scaled:
    """Return `value` with the one exponent that keeps as many small entries as the dtype can."""
    if isinstance(value, Scaled):
        return value
    limit = get_precision(value.mantissa.dtype).max_exponent - OVERFLOW_MARGIN_BITS
    return share_exponent(value, int(min(compute_exponent_span(value) / 2, limit)))


def compute_exponent_span(value: ExtendedRangeArray) -> float:
    """Return the number of bits between the largest entry and the smallest nonzero one."""
    xp = get_namespace(value.exponent)
    high = replace_infinite_exponents(xp.max(value.exponent))
    return float(high - xp.min(xp.where(value.exponent > -math.inf, value.exponent, high)))


def add_extended(left: ExtendedRangeArray, right: ExtendedRangeArray) -> ExtendedRangeArray:
    """Return `left + right`."""
    xp = get_namespace(left.exponent)
    exponent = replace_infinite_exponents(xp.maximum(left.exponent, right.exponent))
    total = _align_mantissa(left, exponent) + _align_mantissa(right, exponent)
    return extend_range(total, exponent)


def multiply_extended(left: ExtendedRangeArray, right: ExtendedRangeArray) -> ExtendedRangeArray:
    """Return `left @ right`, by plain products of bands of entries of similar magnitude."""
    total: ExtendedRangeArray | None = None
    right_bands = _split_into_bands(right, axis=-2)
    for left_band, left_exponent in _split_into_bands(left, axis=-1):
        for right_band, right_exponent in right_bands:
            term = extend_range(left_band @ right_band, left_exponent + right_exponent)
            total = term if total is None else add_extended(total, term)
    assert total is not None
    return total


def _align_mantissa(value: ExtendedRangeArray, exponent: Array) -> Array:
    return scale_by_exponents(value.mantissa, replace_infinite_exponents(value.exponent) - exponent)


def _split_into_bands(value: ExtendedRangeArray, axis: int) -> list[ExtendedRangeArray]:
    """Return terms that sum to `value`, and whose exponents are constant along `axis`."""
    xp = get_namespace(value.exponent)
    band_bits = get_precision(value.mantissa.dtype).max_exponent // 2 - BAND_MARGIN_BITS
    max_exponents = replace_infinite_exponents(xp.max(value.exponent, axis=axis, keepdims=True))
    offsets = replace_infinite_exponents(value.exponent - max_exponents)
    bands = xp.floor(-offsets / band_bits)
    mantissa = scale_by_exponents(value.mantissa, offsets + bands * band_bits)
    return [
        ExtendedRangeArray(xp.where(bands == band, mantissa, 0), max_exponents - band * band_bits)
        for band in np.unique(to_numpy(bands)).tolist()
    ]
