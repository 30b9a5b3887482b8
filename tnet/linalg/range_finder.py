"""The randomized range finder: an orthonormal basis for a matrix times a test matrix.

The matrix may be dense, sparse, or any object with a NumPy `dtype` that supports `@` from both
sides. See Halko, Martinsson and Tropp, "Finding structure with randomness", SIAM Review, 2011.
"""

from typing import Any

import numpy as np

from tnet.backend.arrays import build_identity
from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array, is_foreign
from tnet.linalg.factorizations import compute_qr
from tnet.linalg.products import conjugate_transpose

type LinearMap = Any
"""A dense or sparse matrix, or an object that multiplies like one."""


def draw_test_matrix(rng: np.random.Generator, shape: tuple[int, int], matrix: LinearMap) -> Array:
    """Return a Gaussian matrix of `shape`, with the dtype and the device of `matrix`."""
    values = rng.standard_normal(shape)
    if is_foreign(matrix):
        return convert_like(values, matrix)
    return values.astype(matrix.dtype, copy=False)


def find_range(matrix: LinearMap, test_matrix: Array, power_iterations: int = 0) -> Array:
    """Return an orthonormal basis for `matrix @ test_matrix`.

    Each power iteration reads `matrix` twice more, and turns the basis toward the leading left
    singular vectors.
    """
    basis = orthonormalize_sketch(matrix @ test_matrix)
    for _ in range(power_iterations):
        basis = orthonormalize_sketch(matrix @ find_adjoint_range(matrix, basis))
    return basis


def find_adjoint_range(matrix: LinearMap, test_matrix: Array) -> Array:
    """Return an orthonormal basis for matrixᴴ·test_matrix, without forming matrixᴴ."""
    return orthonormalize_sketch(conjugate_transpose(conjugate_transpose(test_matrix) @ matrix))


def orthonormalize_sketch(sketch: Array) -> Array:
    """Return orthonormal columns that span those of `sketch`: the identity, unless it is tall."""
    rows, columns = sketch.shape
    return build_identity(rows, sketch) if rows <= columns else compute_qr(sketch)[0]
