"""Orthogonal projections of a matrix, with their errors to every digit."""

from typing import NamedTuple

from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.linalg.factorizations import compute_svd
from tnet.linalg.products import compute_squared_norm, conjugate_transpose, list_column_blocks


class Projection(NamedTuple):
    """The approximation `basis @ coefficients` of a matrix, where `basis` is an isometry.

    `discarded_weight` is the squared norm of the difference.
    """

    basis: Array
    coefficients: Array
    discarded_weight: float

    def sort_basis(self) -> Projection:
        """Return the same projection in the basis of its singular vectors, the largest first."""
        rotation = compute_svd(self.coefficients @ conjugate_transpose(self.coefficients))[0]
        coefficients = conjugate_transpose(rotation) @ self.coefficients
        return Projection(self.basis @ rotation, coefficients, self.discarded_weight)


def project_onto_basis(
    basis: Array, matrix: Array, squared_norm: float, prior_weight: float
) -> Projection:
    """Project a matrix of this squared norm onto the orthonormal columns of `basis`.

    The discarded weight is a difference of squared norms, unless the rounding error of that would
    be notable in its sum with `prior_weight`, which earlier truncations discarded.
    """
    coefficients = conjugate_transpose(basis) @ matrix
    discarded_weight = max(squared_norm - compute_squared_norm(coefficients), 0.0)
    if discarded_weight + prior_weight < get_precision(matrix.dtype).gram_floor * squared_norm:
        discarded_weight = compute_squared_residual(matrix, basis, coefficients)
    return Projection(basis, coefficients, discarded_weight)


def compute_squared_residual(matrix: Array, basis: Array, coefficients: Array) -> float:
    """Return ‖matrix − basis·coefficients‖², with no cancellation and no large temporary."""
    return sum(
        compute_squared_norm(basis @ coefficients[:, columns] - matrix[:, columns])
        for columns in list_column_blocks(matrix)
    )
