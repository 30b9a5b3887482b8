"""Unfoldings, mode products and norms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tnet.backend.arrays import build_identity, permute_axes
from tnet.backend.dtypes import is_complex, is_single
from tnet.backend.namespaces import Array, detach_array, get_namespace

COLUMN_BLOCK_ENTRIES = 1 << 19
"""The size of a block of columns, which bounds the temporaries of a blocked product."""

MIN_BLOCK_COLUMNS = 256
"""A product with fewer columns would be limited by reading its other operand."""

SINGLE_SUM_ENTRIES = 1 << 15
"""A longer sum in single precision loses too many digits, so it is split into parts."""

DEVICE_SUM_ENTRIES = 1 << 22
"""Outside NumPy, squares need a temporary. Parts of this size bound it with few kernel launches."""


def is_sparse(matrix: Any) -> bool:
    """Return whether `matrix` is a SciPy sparse array or matrix, without importing SciPy."""
    return hasattr(matrix, "tocoo")


def conjugate_transpose(matrix: Array) -> Array:
    """Return matrixᴴ. It is a view of a real matrix, so that BLAS forms a Gram matrix by syrk."""
    return matrix.T.conj() if is_complex(matrix.dtype) else matrix.T


def unfold_array(array: Array, axis: int) -> Array:
    """Return the matrix whose columns run over `axis` and whose rows run over the other axes."""
    if axis != array.ndim - 1:
        array = permute_axes(array, [*range(axis), *range(axis + 1, array.ndim), axis])
    return array.reshape(-1, array.shape[-1])


def refold_matrix(matrix: Array, shape: Sequence[int], axis: int) -> Array:
    """Invert `unfold_array` for an array of `shape`, whose `axis` may have changed size."""
    array = matrix.reshape((*shape[:axis], *shape[axis + 1 :], matrix.shape[1]))
    last = len(shape) - 1
    return array if axis == last else permute_axes(array, [*range(axis), last, *range(axis, last)])


def apply_mode_product(array: Array, axis: int, matrix: Array) -> Array:
    """Return `array` with `matrix`, of shape (new size, old size), applied to `axis`."""
    shape = array.shape
    if axis == len(shape) - 1:
        return (array.reshape(-1, shape[-1]) @ matrix.T).reshape((*shape[:-1], matrix.shape[0]))
    if axis == 0:
        return (matrix @ array.reshape(shape[0], -1)).reshape((matrix.shape[0], *shape[1:]))
    return refold_matrix(unfold_array(array, axis) @ matrix.T, shape, axis)


def list_column_blocks(matrix: Array) -> list[slice]:
    """Return slices of columns, so that work on a large matrix needs no large temporary."""
    step = max(MIN_BLOCK_COLUMNS, COLUMN_BLOCK_ENTRIES // matrix.shape[0])
    return [slice(start, start + step) for start in range(0, matrix.shape[1], step)]


def compute_squared_norm(array: Array) -> float:
    """Return the sum of squared magnitudes, which may overflow or underflow."""
    if type(array) is np.ndarray:
        flat = array.ravel("K")
        if flat.size < 2 * SINGLE_SUM_ENTRIES or not is_single(flat.dtype):
            return float(np.vdot(flat, flat).real)
        part_count = flat.size // SINGLE_SUM_ENTRIES
        return sum(compute_squared_norm(part) for part in np.array_split(flat, part_count))
    xp = get_namespace(array)
    flat = detach_array(array).reshape(-1)
    step = DEVICE_SUM_ENTRIES
    parts = [flat] if len(flat) <= step else [flat[k : k + step] for k in range(0, len(flat), step)]
    return sum(float(xp.sum(xp.abs(part) ** 2)) for part in parts)


def compute_squared_column_norms(matrix: Array) -> Array:
    """Return the squared norm of each column."""
    return get_namespace(matrix).linalg.vecdot(matrix.T, matrix.T).real


def build_column_norm_matrix(matrix: Array) -> Array:
    """Return the diagonal matrix of column norms. No terms cancel in a product with it."""
    return build_identity(matrix.shape[1], matrix) * compute_squared_column_norms(matrix) ** 0.5
