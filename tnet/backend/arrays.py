"""Creating and editing arrays, where the interfaces of array libraries differ."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tnet.backend.namespaces import NUMPY_TYPES, Array, get_device, get_namespace

MAX_AXES = 64
"""NumPy's limit on the number of axes of an array."""


def build_identity(size: int, reference_array: Array) -> Array:
    """Return an identity matrix with the library, dtype and device of `reference_array`."""
    xp = get_namespace(reference_array)
    return xp.eye(size, dtype=reference_array.dtype, device=get_device(reference_array))


def add_to_diagonal(matrices: Array, values: Array) -> Array:
    """Return a square matrix, or a stack, with `values` of the diagonal's shape added to that."""
    size = matrices.shape[-1]
    if type(matrices) is not np.ndarray:
        return matrices + values[..., None] * build_identity(size, matrices)
    result = matrices.copy()
    result.reshape(*matrices.shape[:-2], -1)[..., :: size + 1] += values
    return result


def build_zeros(shape: Sequence[int], reference_array: Array) -> Array:
    """Return zeros with the library, dtype and device of `reference_array`."""
    if type(reference_array) is np.ndarray:
        return np.zeros(shape, reference_array.dtype)
    xp = get_namespace(reference_array)
    return xp.zeros(tuple(shape), dtype=reference_array.dtype, device=get_device(reference_array))


def set_slice(array: Array, key: Any, block: Array) -> Array:
    """Return `array` after `array[key] = block`: in place, or a copy if JAX makes it immutable."""
    if hasattr(array, "at"):
        return array.at[key].set(block)
    array[key] = block
    return array


def pad_array(array: Array, shape: Sequence[int]) -> Array:
    """Return `array` padded to `shape` with zeros at the end of each axis."""
    key = tuple([slice(size) for size in array.shape])
    return set_slice(build_zeros(shape, array), key, array)


def copy_array(array: Array) -> Array:
    """Return a differentiable copy, which for NumPy is in C order."""
    if isinstance(array, NUMPY_TYPES):
        return np.array(array, order="C")
    return array.clone() if hasattr(array, "clone") else array.copy()


def freeze_array(array: Array) -> Array:
    """Make a NumPy array read-only in place, and return it. A NumPy scalar becomes an array."""
    if isinstance(array, np.ndarray):
        array.setflags(write=False)
        return array
    return freeze_array(np.asarray(array)) if isinstance(array, np.generic) else array


def permute_axes(array: Array, axes: Sequence[int]) -> Array:
    """Return the transpose whose axis `k` is axis `axes[k]` of `array`."""
    if type(array) is np.ndarray:
        return array.transpose(axes)
    return get_namespace(array).permute_dims(array, tuple(axes))
