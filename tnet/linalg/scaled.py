"""Numbers with a separate binary exponent. Scaling by a power of two never rounds."""

import math
import sys
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from tnet.backend.conversion import build_non_finite_error, unify_arrays
from tnet.backend.dtypes import (
    get_dtype,
    get_dtype_name,
    get_precision,
    get_working_dtype,
    is_single,
)
from tnet.backend.namespaces import Array, detach_array, find_foreign_array, get_namespace
from tnet.errors import RangeError
from tnet.linalg.products import compute_squared_norm

MAX_TEMPORARY_ENTRIES = 1 << 16
"""A temporary of up to this many entries stays in the processor's cache."""

MAX_DIRECT_EXPONENT = 100
"""Below this, a power of two is a normal number even in single precision."""

MAX_RATIO_EXPONENT = 1000
"""`compute_ratio` saturates here, short of the overflow of a float."""


class DynamicRangeError(Exception):
    """Magnitudes are too far apart for plain products. The caller takes a slower path."""


class Rescaling(IntEnum):
    """When `extract_exponent` rescales an array, which costs a copy.

    An array is passed through if its squared norm uses less than 1 / value of the exponent range.
    """

    LAZY = 3
    """For an array that is factored, squared, or multiplied by one or two others."""

    EAGER = 16
    """For an operand of a contraction of many arrays, such as a message."""

    ALWAYS = 1000
    """For an array whose magnitude is compared with constants: its norm or peak is near 1."""


class Scaled(NamedTuple):
    """The value `mantissa * 2**exponent`, which may be far beyond the range of floats.

    Scaled values, numbers and arrays combine entry by entry with `+`, `-`, `*` and `/`, without
    overflow. Real ones can be ordered, and `float()` converts a scalar.

    Attributes
    ----------
    mantissa : array or float
        The digits.
    exponent : int
        The power of two that all entries share.

    Examples
    --------
    >>> huge = Scaled(np.array(5.0), 2000)
    >>> float(huge.log10().round(3)), float((huge * huge + huge) / huge / huge)
    (602.759, 1.0)
    """

    mantissa: Array
    exponent: int

    def value(self, what: str = "The value", advice: str = "") -> Array:
        """Return the plain array.

        Parameters
        ----------
        what, advice : str, optional
            The subject and the last sentence of the error message.

        Returns
        -------
        array
            `mantissa * 2**exponent`.

        Raises
        ------
        RangeError
            If the largest entry would overflow or underflow the dtype.
        """
        if self.exponent and (peak := compute_max_magnitude(self.mantissa)):
            power = math.frexp(peak)[1] + self.exponent
            max_exponent = _get_max_exponent(self.mantissa)
            if not -max_exponent < power <= max_exponent + 2:
                dtype_name = get_dtype_name(getattr(self.mantissa, "dtype", "float64"))
                raise RangeError(
                    f"{what} is about 1e{math.log10(peak) + self.exponent * math.log10(2):+.0f}, "
                    f"which {'overflows' if power > 0 else 'underflows'} {dtype_name}. "
                    f"{advice}".strip()
                )
        return self.align_mantissa(0)  # Even for zero, whose gradient has the scale.

    def align_mantissa(self, exponent: int) -> Array:
        """Return the mantissa that the same value has under another exponent.

        Parameters
        ----------
        exponent : int
            The other exponent.

        Returns
        -------
        array
            The value divided by `2**exponent`. Overflow and underflow are not checked.
        """
        return scale_by_power_of_two(self.mantissa, self.exponent - exponent)

    def log10(self) -> Array:
        """Return the decimal logarithm of each magnitude.

        Returns
        -------
        array
            Logarithms in double precision, with `-inf` for a zero.
        """
        mantissa = np.asarray(self.mantissa) if _is_number(self.mantissa) else self.mantissa
        xp = get_namespace(mantissa)
        magnitudes = xp.astype(xp.abs(mantissa), get_dtype("float64", mantissa))
        with np.errstate(divide="ignore"):
            return xp.log10(magnitudes) + self.exponent * math.log10(2)

    def sqrt(self) -> Scaled:
        """Return the square root of a value that is not negative.

        Returns
        -------
        Scaled
            The root of each entry.
        """
        half, is_odd = divmod(self.exponent, 2)
        return Scaled((self.mantissa / 2 if is_odd else self.mantissa) ** 0.5, half + is_odd)

    def squared(self) -> Scaled:
        """Return the square.

        Returns
        -------
        Scaled
            The value times itself.
        """
        return self * self

    def __add__(self, other: Any) -> Scaled:
        terms = self, _convert_to_scaled(other)
        peaks = [(compute_max_magnitude(term.mantissa), term.exponent) for term in terms]
        exponent = max([math.frexp(peak)[1] + shift for peak, shift in peaks if peak], default=0)
        return Scaled(self.align_mantissa(exponent) + terms[1].align_mantissa(exponent), exponent)

    def __radd__(self, other: Any) -> Scaled:
        return _convert_to_scaled(other) + self

    def __sub__(self, other: Any) -> Scaled:
        return self.__add__(-_convert_to_scaled(other))

    def __rsub__(self, other: Any) -> Scaled:
        return _convert_to_scaled(other) - self

    def __neg__(self) -> Scaled:
        return Scaled(-self.mantissa, self.exponent)

    def __abs__(self) -> Scaled:
        return Scaled(abs(self.mantissa), self.exponent)

    def __mul__(self, other: Any) -> Scaled:
        left = _normalize_peak(self)
        right = _normalize_peak(_convert_to_scaled(other))
        return Scaled(left.mantissa * right.mantissa, left.exponent + right.exponent)

    def __rmul__(self, other: Any) -> Scaled:
        return _convert_to_scaled(other) * self

    def __truediv__(self, other: Any) -> Scaled:
        left = _normalize_peak(self)
        right = _normalize_peak(_convert_to_scaled(other))
        return Scaled(left.mantissa / right.mantissa, left.exponent - right.exponent)

    def __rtruediv__(self, other: Any) -> Scaled:
        return _convert_to_scaled(other) / self

    # A tuple would be ordered by its mantissa.
    def __lt__(self, other: Any) -> Any:
        return (self - other).mantissa < 0

    def __le__(self, other: Any) -> Any:
        return (self - other).mantissa <= 0

    def __gt__(self, other: Any) -> Any:
        return (self - other).mantissa > 0

    def __ge__(self, other: Any) -> Any:
        return (self - other).mantissa >= 0

    def __float__(self) -> float:
        return float(Scaled(float(self.mantissa), self.exponent).value())


# So that NumPy leaves `array * scaled` to `__rmul__`. In the class it would be read as a field.
Scaled.__array_ufunc__ = None  # type: ignore[attr-defined]


def rescale_mantissa(
    value: Scaled, policy: Rescaling = Rescaling.LAZY, description: str = "An array"
) -> Scaled:
    """Return the same value with a mantissa that `policy` admits; see `extract_exponent`."""
    mantissa, exponent = extract_exponent(value.mantissa, description, policy)
    return Scaled(mantissa, value.exponent + exponent)


def extract_exponent(
    array: Array, description: str = "An array", policy: Rescaling = Rescaling.LAZY
) -> Scaled:
    """Return `array` with a mantissa that `policy` admits, or raise `NonFiniteError`."""
    limit = 2.0 ** (get_precision(array.dtype).max_exponent // policy)
    if 1 / limit < compute_squared_norm(array) < limit:
        return Scaled(array, 0)
    peak = compute_max_magnitude(array)
    if not math.isfinite(peak):
        raise build_non_finite_error(description)
    exponent = math.frexp(peak)[1]
    return Scaled(scale_by_power_of_two(array, -exponent), exponent)


def require_finite(array: Array, description: str) -> None:
    """Raise `NonFiniteError` if `array` holds NaN or infinity."""
    if not math.isfinite(compute_squared_norm(array)):
        extract_exponent(array, description)


def compute_norm(value: Scaled) -> Scaled:
    """Return the Frobenius norm of a scaled array, with a float as its mantissa."""
    mantissa, exponent = rescale_mantissa(value)
    return Scaled(math.sqrt(compute_squared_norm(mantissa)), exponent)


def convert_to_real(value: Scaled) -> Scaled:
    """Return the real part of a scaled scalar, with a float as its mantissa."""
    return Scaled(float(value.mantissa.real), value.exponent)


def compute_ratio(numerator: Scaled, denominator: Scaled) -> float:
    """Return the ratio of the real parts of two scalars, or 0 if `denominator` is 0."""
    bottom, bottom_exponent = math.frexp(float(denominator.mantissa.real))
    if not bottom:
        return 0.0
    top, top_exponent = math.frexp(float(numerator.mantissa.real))
    exponent = numerator.exponent + top_exponent - denominator.exponent - bottom_exponent
    return math.ldexp(top / bottom, min(exponent, MAX_RATIO_EXPONENT))


def scale_by_power_of_two(array: Array, exponent: int) -> Array:
    """Return `array * 2**exponent`, for an exponent of any size."""
    if -MAX_DIRECT_EXPONENT < exponent < MAX_DIRECT_EXPONENT:
        return array * 2.0**exponent if exponent else array
    max_step = _get_max_exponent(array)
    # Three steps take the smallest subnormal number to infinity, and the largest number to zero.
    exponent = max(-3 * max_step, min(3 * max_step, exponent))
    while exponent:
        step = max(-max_step, min(max_step, exponent))
        array = array * 2.0**step
        exponent -= step
    return array


def compute_max_magnitude(array: Array) -> float:
    """Return the largest magnitude in `array`, or NaN if it holds one."""
    if _is_number(array):
        return float(abs(array))
    xp = get_namespace(array)
    if xp is not np:
        return float(xp.max(xp.abs(detach_array(array))))
    if array.size > MAX_TEMPORARY_ENTRIES and array.dtype.kind == "f":
        return float(np.maximum(array.max(), -array.min()))
    return float(np.abs(array).max(initial=0))


def unify_with_exponents(arrays: Sequence[Array]) -> tuple[list[Array], list[int]]:
    """Return `unify_arrays(arrays)`, and the exponent taken from each to fit a narrower dtype.

    A dtype narrows only where a NumPy array moves to JAX without 64-bit dtypes.
    """
    if not is_single(get_working_dtype(arrays)) or find_foreign_array(arrays) is None:
        return unify_arrays(arrays), [0] * len(arrays)
    exponents = [extract_double_exponent(array) for array in arrays]
    mantissas = [scale_by_power_of_two(x, -exponent) for x, exponent in zip(arrays, exponents)]
    return unify_arrays(mantissas), exponents


def extract_double_exponent(array: Array) -> int:
    """Return the exponent to take from a double-precision array before it is narrowed."""
    if get_dtype_name(array.dtype) not in ("float64", "complex128"):
        return 0
    return math.frexp(compute_max_magnitude(array))[1]


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, complex))


def _get_max_exponent(array: Array) -> int:
    return (
        1 - sys.float_info.min_exp if _is_number(array) else get_precision(array.dtype).max_exponent
    )


def _convert_to_scaled(value: Any) -> Scaled:
    if isinstance(value, int):  # It may be beyond the range of floats.
        return Scaled(value / (1 << value.bit_length()), value.bit_length())
    return value if isinstance(value, Scaled) else Scaled(value, 0)


def _normalize_peak(value: Scaled) -> Scaled:
    exponent = value.exponent + math.frexp(compute_max_magnitude(value.mantissa))[1]
    return Scaled(value.align_mantissa(exponent), exponent)
