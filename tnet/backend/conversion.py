"""Reading a user's arrays, and converting between libraries and dtypes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tnet.backend.dtypes import get_working_dtype
from tnet.backend.namespaces import (
    Array,
    find_foreign_array,
    get_device,
    get_namespace,
    is_foreign,
    is_tracked,
    to_numpy,
)
from tnet.errors import ArgumentTypeError, GradientError, NonFiniteError

NON_NUMERIC_KINDS = {"S": "strings", "U": "strings", "T": "strings", "O": "Python objects"}
"""How an error message names the entries of an array, by NumPy's `dtype.kind`."""


def read_array(data: Any, description: str) -> Array:
    """Return `data` as a numeric array, with no copy or conversion if it is one already.

    `description` is the subject of the `ArgumentTypeError` that any other input raises.
    """
    if type(data) is not np.ndarray:
        if isinstance(data, np.ma.MaskedArray):
            raise ArgumentTypeError(
                f"{description} is a masked array, and its mask would be lost. Fill it with "
                ".filled(0)."
            )
        if hasattr(data, "tocoo"):
            raise ArgumentTypeError(
                f"{description} is a sparse array. Make it dense with .toarray()."
            )
        if is_foreign(data):
            return data
        try:
            data = np.asarray(data)
        except ValueError as error:
            raise ArgumentTypeError(
                f"{description} is not an array: its rows differ in length."
            ) from error
    dtype = data.dtype
    if dtype.kind not in "biufc":
        raise ArgumentTypeError(
            f"{description} holds {NON_NUMERIC_KINDS.get(dtype.kind, dtype)}, not numbers. "
            "Convert it to a float array."
        )
    # On some platforms a long double is a double.
    if dtype.char in "gG" and dtype.itemsize > (16 if dtype.kind == "c" else 8):
        raise ArgumentTypeError(
            f"{description} is {dtype}, which LAPACK does not support. Convert it to double "
            "precision."
        )
    return data


def unify_arrays(arrays: Sequence[Array]) -> list[Array]:
    """Return `arrays` in one library and one floating dtype, copying only those that differ."""
    dtype = get_working_dtype(arrays)
    reference_array = find_foreign_array(arrays)
    if reference_array is None:
        return [array if array.dtype == dtype else array.astype(dtype) for array in arrays]
    xp = get_namespace(reference_array)
    arrays = [
        array if get_namespace(array) is xp else move_array(array, reference_array)
        for array in arrays
    ]
    return [array if array.dtype == dtype else xp.astype(array, dtype) for array in arrays]


def move_array(array: Array, reference_array: Array) -> Array:
    """Return `array`, with its dtype, in the library and on the device of `reference_array`."""
    if is_tracked(array):
        raise GradientError("An array that tracks gradients cannot move to another array library.")
    xp = get_namespace(reference_array)
    return xp.asarray(np.array(to_numpy(array)), device=get_device(reference_array))


def convert_like(values: Any, reference_array: Array) -> Array:
    """Return `values` with the library, dtype and device of `reference_array`.

    `values` is an array of that library, or anything that NumPy converts.
    """
    if isinstance(reference_array, np.ndarray):
        return np.asarray(values, dtype=reference_array.dtype)
    values = values if is_foreign(values) else np.array(values)
    xp = get_namespace(reference_array)
    return xp.asarray(values, dtype=reference_array.dtype, device=get_device(reference_array))


def build_non_finite_error(description: str) -> NonFiniteError:
    """Return the error for an array that holds NaN or infinity, with `description` as subject."""
    return NonFiniteError(f"{description} holds NaN or infinity. Replace or remove those entries.")
