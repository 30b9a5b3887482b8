"""QR, SVD, Cholesky and Hermitian factorizations of plain matrices.

SciPy's LAPACK wrappers cost less per call than `numpy.linalg`, but SciPy has a second BLAS thread
pool that competes with NumPy's. So they serve only at sizes at which it starts no threads.
"""

from functools import cache
from typing import Any

import numpy as np
lazy import scipy.linalg
lazy from jax import lax
lazy from scipy.linalg.lapack import get_lapack_funcs

from tnet.backend.dtypes import DType
from tnet.backend.namespaces import Array, get_device, get_namespace, to_numpy
from tnet.backend.threads import has_one_blas_thread
from tnet.linalg.products import compute_squared_norm, conjugate_transpose

MAX_DIRECT_ENTRIES = 1024
"""Up to this many entries, the checks of `numpy.linalg` cost as much as the factorization."""

MAX_DIRECT_SIDE = 24
"""A real matrix with a short side up to this is factored on one thread."""

MAX_DIRECT_TRIANGLE_SIDE = 63
"""A triangle with a side up to this is computed or inverted on one thread."""

MIN_CHOLESKY_QR_ENTRIES = 1 << 12
"""Below this, one Householder QR is faster than the several calls of Cholesky QR."""

MIN_CHOLESKY_QR_ASPECT = 2
"""With fewer rows per column, the triangular factors cost what the matrix products save."""

MAX_CHOLESKY_QR_CONDITION = 1e3
"""The limit on the mean of 1/σ² over the singular values σ of the matrix with unit columns.
Multiplying by R⁻¹ magnifies rounding error by its root, which a second pass cannot undo."""

MAX_SINGLE_PASS_CONDITION = 4
"""Q departs from orthogonality by eps times that mean, so a larger one takes a second pass."""


def compute_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """Return the thin SVD. If LAPACK's gesdd does not converge, the slower gesvd takes over."""
    if _is_small(matrix):
        u, s, vh, status = _get_lapack_routine("gesdd", matrix.dtype)(matrix, 1, 0)
        if not status:
            return u, s, vh
    try:
        u, s, vh = _compute_library_svd(matrix)
    except np.linalg.LinAlgError:
        u, s, vh = scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")
    return u, s, vh


def _compute_library_svd(matrix: Array) -> Any:
    """Return the SVD by the matrix's library, avoiding defaults that lose two or three digits.

    These are Jacobi's method on a GPU, in PyTorch and JAX, and PyTorch's single precision on a CPU.
    """
    xp = get_namespace(matrix)
    if getattr(get_device(matrix), "platform", "") == "gpu":
        return lax.linalg.svd(matrix, full_matrices=False, algorithm=lax.linalg.SvdAlgorithm.QR)
    if getattr(matrix, "is_cpu", False):
        promoted = matrix.to(xp.result_type(matrix.dtype, xp.float64))
        u, s, vh = xp.linalg.svd(promoted, full_matrices=False)
        return u.to(matrix.dtype), s.to(matrix.real.dtype), vh.to(matrix.dtype)
    options = {"driver": "gesvd"} if getattr(matrix, "is_cuda", False) else {}
    return xp.linalg.svd(matrix, full_matrices=False, **options)


def compute_eigh(gram: Array) -> tuple[Array, Array]:
    """Return the ascending eigenvalues, in NumPy, and eigenvectors of a semidefinite matrix."""
    if _is_small(gram):
        values, vectors, status = _get_lapack_routine("syevd", gram.dtype)(gram, 1, 1)
        if not status:
            return values, vectors
    try:
        values, vectors = get_namespace(gram).linalg.eigh(gram)
    except np.linalg.LinAlgError:
        vectors, values, _ = compute_svd(gram)
        return values[::-1], vectors[:, ::-1]
    return to_numpy(values), vectors


def compute_cholesky(gram: Array) -> Array | None:
    """Return the lower Cholesky factor, or None if `gram` is not positive definite."""
    if type(gram) is np.ndarray and len(gram) <= MAX_DIRECT_TRIANGLE_SIDE:
        lower, status = _get_lapack_routine("potrf", gram.dtype)(gram, 1)
        return None if status else lower
    xp = get_namespace(gram)
    try:
        lower = xp.linalg.cholesky(gram)
    except np.linalg.LinAlgError, RuntimeError:  # PyTorch's LinAlgError is a RuntimeError.
        return None
    return lower if xp is np or xp.all(xp.isfinite(lower)) else None  # JAX returns NaN.


def solve_positive_systems(matrices: Array, right_sides: Array) -> Array:
    """Return the solution for a Hermitian positive definite matrix, or for each of a stack."""
    size = matrices.shape[-1]
    if (
        type(matrices) is np.ndarray
        and matrices.shape[:-2] == (1,)
        and right_sides.dtype == matrices.dtype
        and (size <= MAX_DIRECT_SIDE or has_one_blas_thread())
    ):
        # The transpose is in LAPACK's order, and is the conjugate.
        solve = _get_lapack_routine("posv", matrices.dtype)
        _, solution, status = solve(matrices[0].T, right_sides[0].conj(), 1)
        if not status:
            return solution.conj()[None]
    linalg = get_namespace(matrices).linalg
    try:
        return linalg.solve(matrices, right_sides)
    except np.linalg.LinAlgError:  # Rounding has outweighed the damping of a singular matrix.
        return linalg.pinv(matrices) @ right_sides


def invert_upper_triangle(upper: Array) -> Array:
    """Return the inverse of an upper triangular matrix with no zero on its diagonal."""
    if type(upper) is not np.ndarray:
        return get_namespace(upper).linalg.inv(upper)
    if len(upper) <= MAX_DIRECT_TRIANGLE_SIDE:
        return _get_lapack_routine("trtri", upper.dtype)(upper)[0]
    half = len(upper) // 2
    inverse = np.zeros_like(upper)
    inverse[:half, :half] = invert_upper_triangle(upper[:half, :half])
    inverse[half:, half:] = invert_upper_triangle(upper[half:, half:])
    inverse[:half, half:] = -inverse[:half, :half] @ upper[:half, half:] @ inverse[half:, half:]
    return inverse


def compute_qr(matrix: Array) -> tuple[Array, Array]:
    """Return the thin QR factorization.

    A tall, well-conditioned matrix goes through its Gram matrix, which is several times faster
    than Householder's method and, repeated once, as accurate (CholeskyQR2).
    """
    rows, columns = matrix.shape
    is_tall = rows >= MIN_CHOLESKY_QR_ASPECT * columns and rows * columns >= MIN_CHOLESKY_QR_ENTRIES
    if is_tall and (factors := compute_cholesky_qr(matrix)):
        return factors
    return compute_householder_qr(matrix)


def compute_householder_qr(matrix: Array) -> tuple[Array, Array]:
    """Return the thin QR factorization by Householder reflections."""
    if _is_small(matrix):
        rows, columns = matrix.shape
        packed, scales = _get_lapack_routine("geqrf", matrix.dtype)(matrix)[:2]
        r = packed[:columns] * _get_upper_mask(min(rows, columns), columns)
        return _get_lapack_routine("orgqr", matrix.dtype)(packed[:, :rows], scales)[0], r
    q, r = get_namespace(matrix).linalg.qr(matrix)
    return q, r


def compute_cholesky_qr(matrix: Array, gram: Array | None = None) -> tuple[Array, Array] | None:
    """Return Q and R from `gram` = matrixᴴ·matrix, or None if applying R⁻¹ would lose digits."""
    if gram is None:
        gram = conjugate_transpose(matrix) @ matrix
    if (lower := compute_cholesky(gram)) is None:
        return None
    r = conjugate_transpose(lower)
    with np.errstate(over="ignore", invalid="ignore"):
        inverse = invert_upper_triangle(r)
        column_norms = abs(gram.diagonal()) ** 0.5
        condition = compute_squared_norm(column_norms[:, None] * inverse) / len(r)
    if not condition < MAX_CHOLESKY_QR_CONDITION:
        return None
    q = matrix @ inverse
    if condition > MAX_SINGLE_PASS_CONDITION and (second_pass := compute_cholesky_qr(q)):
        q, correction = second_pass
        r = correction @ r
    return q, r


def compute_r_factor(matrix: Array) -> Array:
    """Return the R of a QR factorization, or `matrix` itself if that is no larger."""
    rows, columns = matrix.shape
    if rows <= columns:
        return matrix
    if _is_small(matrix):
        packed = _get_lapack_routine("geqrf", matrix.dtype)(matrix)[0]
        return packed[:columns] * _get_upper_mask(columns, columns)
    if isinstance(matrix, np.ndarray):
        return np.linalg.qr(matrix, mode="r")
    return get_namespace(matrix).linalg.qr(matrix)[1]


def compute_pivoted_qr(matrix: Array) -> tuple[Array, Array]:
    """Return R and the column order of the column-pivoted QR factorization of a NumPy matrix."""
    packed, pivots = _get_lapack_routine("geqp3", matrix.dtype)(matrix)[:2]
    rank = min(matrix.shape)
    return packed[:rank] * _get_upper_mask(rank, matrix.shape[1]), pivots - 1


def find_pivot_rows(tall: Array) -> Array:
    """Return the rows of a NumPy matrix that Gaussian elimination selects as its pivots."""
    rows = np.arange(len(tall))
    swaps = _get_lapack_routine("getrf", tall.dtype)(tall)[1]
    for index, other in enumerate(swaps.tolist()):
        rows[index], rows[other] = rows[other], rows[index]
    return rows[: tall.shape[1]]


def _is_small(matrix: Array) -> bool:
    if type(matrix) is not np.ndarray or matrix.dtype.kind != "f":
        return False
    return matrix.size <= MAX_DIRECT_ENTRIES and min(matrix.shape) <= MAX_DIRECT_SIDE


@cache
def _get_lapack_routine(name: str, dtype: DType) -> Any:
    return get_lapack_funcs(name, dtype=dtype)


@cache
def _get_upper_mask(rows: int, columns: int) -> Array:
    return np.triu(np.ones((rows, columns), bool))
