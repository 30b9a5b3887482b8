"""The lowest eigenpair of an effective operator that is small enough to be built."""

import math

from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.errors import ArgumentError
from tnet.linalg.factorizations import compute_eigh
from tnet.linalg.products import compute_squared_norm, conjugate_transpose

MIN_OVERLAP = 1e-3
"""A guess with a smaller relative overlap with the lowest level selects no vector in it, since
normalizing its projection would magnify the rounding error."""


def find_dense_eigenpair(matrix: Array, start: Array) -> tuple[float, Array]:
    """Return the lowest eigenpair. On a degenerate level, the vector is the nearest to `start`."""
    values, vectors = compute_eigh(matrix)
    eps = get_precision(matrix.dtype).eps
    _require_hermitian(matrix, eps)
    rounding_error = len(values) * eps * abs(values).max()
    degeneracy = int((values <= values[0] + rounding_error).sum())
    eigenspace = vectors[:, :degeneracy]
    projection = eigenspace @ (conjugate_transpose(eigenspace) @ start.reshape(-1))
    overlap = math.sqrt(compute_squared_norm(projection))
    if overlap > MIN_OVERLAP * math.sqrt(compute_squared_norm(start)):
        vector = projection / overlap
    else:
        vector = eigenspace[:, 0]
    return float(values[0]), vector.reshape(start.shape)


def _require_hermitian(matrix: Array, eps: float) -> None:
    """Detect a non-Hermitian term whose Frobenius norm is negligible in the whole operator."""
    max_squared_asymmetry = math.sqrt(eps) * compute_squared_norm(matrix)
    # A matrix that fails the second comparison may be nothing but rounding error.
    if compute_squared_norm(matrix - conjugate_transpose(matrix)) > max_squared_asymmetry > eps:
        raise ArgumentError("The operator is not Hermitian on its states of low energy.")
