"""Bounds on the magnitudes of the nonzero entries of arrays."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tnet.backend.dtypes import Precision, get_precision
from tnet.backend.namespaces import Array, detach_array, get_namespace
from tnet.linalg.scaled import MAX_TEMPORARY_ENTRIES, scale_by_power_of_two

type Span = tuple[float, float]
"""`(low, high)`: every nonzero magnitude lies between `2**low` and `2**high`."""

UNCHECKED_SPAN: Span = (0, -math.inf)
"""A span under which no product is ever rescaled, for a caller who knows that none overflows."""

MAX_BATCHED_ENTRIES = 4096
"""Up to this size, the calls that measure an array cost more than copying it into a batch."""

BATCH_SIZE = 256
"""The number of arrays in a batch, which bounds the size of their concatenation."""

MAX_ABSORBED_RANGE_SHARE = 0.25
"""One array absorbs an exponent if it stays within this share of the exponent range, so that a
product of two such arrays can still be squared."""

NEGLIGIBLE_PRECISION_POWER = 4
"""An entry below eps to this power of the largest in its array is negligible."""


def compute_span(array: Array) -> Span:
    """Return the span of one array. `high` is NaN or infinite if an entry is."""
    xp = get_namespace(array)
    flat = array.ravel("K") if xp is np else detach_array(array).reshape(-1)
    step = MAX_TEMPORARY_ENTRIES if xp is np else flat.shape[0]
    minimum = math.inf
    maximum = 0.0
    for start in range(0, flat.shape[0], step):
        magnitudes = xp.abs(flat[start : start + step])
        block_maximum = float(magnitudes.max())
        if not math.isfinite(block_maximum):
            return 0.0, block_maximum
        block_minimum = float(magnitudes.min())
        if block_minimum == 0:
            block_minimum = float(xp.where(magnitudes > 0, magnitudes, math.inf).min())
        minimum = min(minimum, block_minimum)
        maximum = max(maximum, block_maximum)
    return (math.log2(minimum), math.log2(maximum)) if maximum else (0.0, 0.0)


def compute_spans(arrays: Sequence[Array]) -> list[Span]:
    """Return the span of each array. Small NumPy arrays are measured in batches."""
    if not all(type(array) is np.ndarray and array.size <= MAX_BATCHED_ENTRIES for array in arrays):
        return [compute_span(array) for array in arrays]
    spans: list[Span] = []
    for start in range(0, len(arrays), BATCH_SIZE):
        batch = arrays[start : start + BATCH_SIZE]
        offsets = [0, *itertools.accumulate([array.size for array in batch[:-1]])]
        magnitudes = np.abs(np.concatenate(batch, axis=None))
        maxima = np.maximum.reduceat(magnitudes, offsets).tolist()
        minima = np.minimum.reduceat(magnitudes, offsets).tolist()
        if 0 in minima:
            magnitudes[magnitudes == 0] = np.inf
            minima = np.minimum.reduceat(magnitudes, offsets).tolist()
        spans += [
            (math.log2(minimum), math.log2(maximum)) if maximum else (0.0, 0.0)
            for minimum, maximum in zip(minima, maxima)
        ]
    return spans


def distribute_exponent(arrays: Sequence[Array], exponent: int) -> list[Array] | None:
    """Return the arrays with a factor `2**exponent` shared among them, or None if it does not fit.

    The first array takes all of it if its entries stay far from overflow and underflow.
    """
    precision = get_precision(arrays[0].dtype)
    span = compute_span(arrays[0])
    is_moderate = abs(span[1] + exponent) < int(MAX_ABSORBED_RANGE_SHARE * precision.max_exponent)
    if is_moderate and _can_shift(span, exponent, precision):
        return [scale_by_power_of_two(arrays[0], exponent), *arrays[1:]]
    spans = compute_spans(arrays)
    if not all(math.isfinite(high) for _, high in spans):
        return None
    level, remainder = divmod(exponent + sum(int(high) for _, high in spans), len(arrays))
    shifts = [level + (index < remainder) - int(high) for index, (_, high) in enumerate(spans)]
    if not all(_can_shift(span, shift, precision) for span, shift in zip(spans, shifts)):
        return None
    return [scale_by_power_of_two(array, shift) for array, shift in zip(arrays, shifts)]


def _can_shift(span: Span, shift: int, precision: Precision) -> bool:
    """Return whether an array of this span can be multiplied by `2**shift` without loss."""
    low, high = span
    max_exponent = precision.max_exponent
    if not high + shift < max_exponent:
        return False
    if shift >= 0 or low + shift > -max_exponent:
        return True
    # An entry may underflow only if it is already negligible, and at the edge of the range.
    mantissa_bits = -math.log2(precision.eps)
    is_at_edge = low < mantissa_bits - max_exponent
    is_negligible = low < high - NEGLIGIBLE_PRECISION_POWER * mantissa_bits
    return is_at_edge and is_negligible and high + shift > -max_exponent / 2
