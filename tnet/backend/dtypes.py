"""Floating dtypes of any array library: their precision, and how they combine."""

import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tnet.backend.namespaces import Array, find_foreign_array, get_namespace
from tnet.errors import ArgumentTypeError

type DType = Any
"""A dtype of any array library."""

GRAM_FLOOR_FACTOR = 1e3
"""A Gram matrix has rounding errors of eps times the squared norm, so a squared error that is this
many times larger has three correct digits. This sets `gram_floor` in single precision."""

GRAM_FLOOR_POWER = 2 / 3
"""A squared error above `eps**GRAM_FLOOR_POWER` times the squared norm has a third of the dtype's
digits. This sets `gram_floor` in double precision."""

SINGLE_DTYPE_NAMES = frozenset({"float16", "bfloat16", "float32", "complex64"})
"""Arrays that all have one of these dtypes are combined in single precision."""

DOUBLE_DTYPE_NAMES = frozenset(
    {"float64", "complex128", "bool"}
    | {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
)
"""The other dtypes from which a network can be built. They are combined in double precision."""


class Precision(NamedTuple):
    """The limits of a floating dtype.

    Attributes
    ----------
    eps : float
        The machine epsilon.
    max_exponent : int
        All magnitudes between `2**-max_exponent` and `2**max_exponent` are normal numbers.
    itemsize : int
        The bytes per entry.
    gram_floor : float
        A squared error that is computed from a Gram matrix is reliable above this multiple of the
        squared norm.
    """

    eps: float
    max_exponent: int
    itemsize: int
    gram_floor: float


@lru_cache
def get_precision(dtype: DType) -> Precision:
    """Return the precision of a real or complex floating dtype of any library."""
    numpy_dtype = np.dtype(get_dtype_name(dtype))
    info = np.finfo(numpy_dtype)
    eps = float(info.eps)
    gram_floor = max(GRAM_FLOOR_FACTOR * eps, eps**GRAM_FLOOR_POWER)
    return Precision(eps, -info.minexp, numpy_dtype.itemsize, gram_floor)


def get_dtype_name(dtype: DType) -> str:
    """Return the name, such as `"float64"`, of a dtype of any library."""
    return str(dtype).rpartition(".")[2].rstrip("'>")  # JAX's dtypes may also be classes.


@lru_cache
def is_complex(dtype: DType) -> bool:
    """Return whether a dtype of any library is complex."""
    return "complex" in str(dtype)


def is_single(dtype: DType) -> bool:
    """Return whether a floating dtype, real or complex, has single precision."""
    return get_precision(dtype).eps > sys.float_info.epsilon


def get_working_dtype(arrays: Iterable[Array]) -> DType:
    """Return the floating dtype in which `arrays` are combined.

    Integers and booleans count as float64, and half precision as float32.
    """
    arrays = list(arrays)
    name = _get_working_name(frozenset({array.dtype for array in arrays}))
    reference_array = find_foreign_array(arrays)
    return np.dtype(name) if reference_array is None else get_dtype(name, reference_array)


def read_working_dtype(dtype: Any) -> DType:
    """Return the NumPy dtype of a network that is built from arrays of a user's `dtype`."""
    try:
        name = np.dtype(dtype).name
    except TypeError, ValueError:
        name = get_dtype_name(dtype)  # NumPy does not read PyTorch's dtypes.
    if name not in SINGLE_DTYPE_NAMES | DOUBLE_DTYPE_NAMES:
        raise ArgumentTypeError(
            f"dtype must be a numeric dtype of at most double precision, not {dtype!r}."
        )
    return np.dtype(_get_working_name(frozenset({name})))


@lru_cache
def _get_working_name(dtypes: frozenset[DType]) -> str:
    names = {get_dtype_name(getattr(dtype, "name", dtype)) for dtype in dtypes}
    are_single = names <= SINGLE_DTYPE_NAMES
    if any("complex" in name for name in names):
        return "complex64" if are_single else "complex128"
    return "float32" if are_single and names else "float64"


def get_dtype(name: str, reference_array: Array) -> DType:
    """Return the dtype for `name` in the library of `reference_array`.

    JAX substitutes a 32-bit dtype if its 64-bit ones are disabled.
    """
    xp = get_namespace(reference_array)
    return xp.result_type(getattr(xp, name))


def have_same_type(arrays: Iterable[Array]) -> bool:
    """Return whether all `arrays` are of one library and one dtype."""
    return len({(type(array), array.dtype) for array in arrays}) == 1
