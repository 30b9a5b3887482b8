"""The truncated SVD as an orthogonal projection, by the fastest kernel that is accurate enough.

The long singular vectors are never computed. In order of preference:

- If nothing can be discarded, or only a negligible tail, a Cholesky factorization shows it.
- A small rank of a large matrix comes from subspace iteration.
- The Gram matrix serves while the error is well above the digits that squaring loses.
- Otherwise a second Gram matrix, or LAPACK's SVD, gives every digit.
"""

from typing import Any

import numpy as np

from tnet.backend.arrays import build_identity
from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array, to_numpy
from tnet.linalg.conditioning import has_bounded_inverse, has_full_rank, has_full_row_rank
from tnet.linalg.factorizations import compute_cholesky_qr, compute_eigh, compute_qr, compute_svd
from tnet.linalg.gram import compute_gram, compute_square_factor
from tnet.linalg.products import conjugate_transpose, is_sparse
from tnet.linalg.projections import Projection
from tnet.linalg.range_finder import find_range
from tnet.linalg.rank_revealing import MIN_REVEALED_SIDE, reveal_rank_by_cholesky
from tnet.linalg.subspace_iteration import OVERSAMPLING, run_subspace_iteration
from tnet.linalg.tolerances import get_gram_floor
from tnet.linalg.truncation import TruncationCriterion
from tnet.memory.limits import require_memory

MAX_SVD_ENTRIES = 128
"""Up to this many entries, LAPACK's SVD is faster than any test for a cheaper kernel."""

MIN_MULTIPASS_ENTRIES = 1 << 13
"""Below this many entries, LAPACK alone is faster than a kernel of several passes."""

MIN_SAMPLED_ASPECT = 16
"""With more columns per row, testing a sample for full rank costs little next to one pass."""

KNOWN_RANK_DIVISOR = 4
"""Iteration beats the Gram matrix while the block is at most the short side divided by this."""

MIN_KNOWN_RANK_SIDE = 96
"""With a shorter side, the Gram matrix is faster than iteration at any rank."""

UNKNOWN_RANK_DIVISOR = 6
"""As `KNOWN_RANK_DIVISOR`, where the blocks that prove too small have to be paid for too."""

MIN_UNKNOWN_RANK_SIDE = 128
"""As `MIN_KNOWN_RANK_SIDE`, for an unknown rank."""

MIN_UNKNOWN_RANK_ENTRIES = 1 << 19
"""In a smaller matrix, a search for the rank that fails costs more than one that succeeds saves."""

MAX_UNPROBED_SIDE = 32
"""Up to this side, the SVD of a square matrix costs about as much as `has_bounded_inverse`."""

MAX_DIVIDED_CONDITION = 64
"""A·V / σ departs from orthogonality by eps·(σ_max / σ_min)². Above this ratio, QR is used."""

MAX_DENSIFIED_ENTRIES = 1 << 20
"""Up to this many entries, the dense kernels are faster than sparse products."""

MIN_SPARSITY = 8
"""With fewer entries per stored one, the dense form is hardly larger, and is faster."""

DENSE_COPY_COUNT = 3
"""The peak memory of the dense kernels, in copies of the matrix."""


def compute_truncated_svd(
    matrix: Array, criterion: TruncationCriterion, squared_norm: float, method: str = "auto"
) -> Projection:
    """Return the best projection that `criterion` allows of a dense or SciPy sparse matrix.

    `squared_norm` is that of `matrix`. `method="svd"` always uses LAPACK's SVD. `"randomized"` uses
    subspace iteration, unless the matrix is tiny, has full rank, or makes the iteration fail.
    """
    rows, columns = matrix.shape
    if squared_norm == 0:
        basis = convert_like(np.eye(rows, 1), matrix.data if is_sparse(matrix) else matrix)
        return Projection(basis, conjugate_transpose(basis) @ matrix, 0.0)
    if type(matrix) is not np.ndarray and is_sparse(matrix):
        return _truncate_sparse(matrix, criterion, squared_norm, method)
    if method == "svd" or rows * columns <= MAX_SVD_ENTRIES:
        return truncate_by_svd(matrix, criterion)
    if columns > MIN_SAMPLED_ASPECT * rows and has_full_row_rank(matrix, criterion):
        return Projection(build_identity(rows, matrix), matrix, 0.0)
    short_side = min(rows, columns)
    projection = None
    if method == "randomized":
        projection = run_subspace_iteration(matrix, criterion, squared_norm, short_side)
    elif rows * columns >= MIN_MULTIPASS_ENTRIES and short_side >= MIN_REVEALED_SIDE:
        projection = reveal_rank_by_cholesky(matrix, criterion, squared_norm)
        if projection is None and (max_block_size := _select_max_block_size(matrix, criterion)):
            projection = run_subspace_iteration(matrix, criterion, squared_norm, max_block_size)
    return projection or truncate_by_gram(matrix, criterion, squared_norm)


def truncate_by_svd(matrix: Array, criterion: TruncationCriterion) -> Projection:
    """Return the best projection that `criterion` allows, by LAPACK's SVD."""
    u, s, vh = compute_svd(matrix)
    rank, discarded_weight = criterion.select_rank(to_numpy(s)[::-1] ** 2)
    return Projection(u[:, :rank], s[:rank, None] * vh[:rank], discarded_weight)


def truncate_by_gram(
    matrix: Array, criterion: TruncationCriterion, squared_norm: float
) -> Projection:
    """Return the best projection that `criterion` allows, from the short side's Gram matrix."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    wide = conjugate_transpose(matrix) if is_tall else matrix
    short_side, long_side = wide.shape
    gram = compute_gram(wide)
    if has_full_rank(gram, criterion, squared_norm):
        return _factor_full_rank(matrix, gram)

    floor = get_gram_floor(gram, matrix) * squared_norm
    is_square = short_side == long_side
    is_small = short_side * long_side < MIN_MULTIPASS_ENTRIES
    expects_tiny_tail = criterion.max_discarded_weight < floor and (
        short_side <= criterion.max_rank or 0 < criterion.discarded_weight < floor
    )
    if expects_tiny_tail and (is_square or is_small):
        if is_square and short_side > MAX_UNPROBED_SIDE and has_bounded_inverse(matrix, criterion):
            return _factor_full_rank(matrix, gram)
        return truncate_by_svd(matrix, criterion)

    squares, vectors = compute_eigh(gram)
    rank, discarded_weight = criterion.select_rank(np.maximum(squares, 0))
    # Where `max_rank` decides the rank, the tail is needed only relative to the total error.
    is_rank_limited = rank == criterion.max_rank and squares[-rank] > floor
    if discarded_weight + (criterion.discarded_weight if is_rank_limited else 0.0) >= floor:
        vectors = convert_like(vectors[:, -rank:], matrix)
        if is_tall and squares[-rank] * MAX_DIVIDED_CONDITION > squares[-1]:
            values = convert_like(np.sqrt(squares[-rank:]), matrix)
            coefficients = conjugate_transpose(vectors * values)
            return Projection(matrix @ (vectors / values), coefficients, discarded_weight)
    elif is_small:
        return truncate_by_svd(matrix, criterion)
    else:
        factor = compute_square_factor(wide, vectors)
        if not is_square and has_bounded_inverse(factor, criterion):
            return _factor_full_rank(matrix, gram)
        vectors, _, discarded_weight = truncate_by_svd(factor, criterion)
    basis = find_range(matrix, vectors) if is_tall else vectors
    return Projection(basis, conjugate_transpose(basis) @ matrix, discarded_weight)


def _truncate_sparse(
    matrix: Any, criterion: TruncationCriterion, squared_norm: float, method: str
) -> Projection:
    rows, columns = matrix.shape
    if method != "svd" and rows * columns > max(MAX_DENSIFIED_ENTRIES, MIN_SPARSITY * matrix.nnz):
        max_block_size = min(rows, columns) // KNOWN_RANK_DIVISOR
        if projection := run_subspace_iteration(matrix, criterion, squared_norm, max_block_size):
            return projection
    n_bytes = DENSE_COPY_COUNT * rows * columns * matrix.dtype.itemsize
    advice = 'Pass method="auto".' if method == "svd" else "Lower max_rank."
    require_memory(n_bytes, "This unfolding", advice)
    return compute_truncated_svd(matrix.toarray(), criterion, squared_norm, method)


def _select_max_block_size(matrix: Array, criterion: TruncationCriterion) -> int:
    """Return the largest block on which iteration beats the Gram matrix, or 0 if none fits."""
    rows, columns = matrix.shape
    short_side: int = min(rows, columns)
    block_size = short_side // KNOWN_RANK_DIVISOR
    if short_side >= MIN_KNOWN_RANK_SIDE and criterion.max_rank + OVERSAMPLING <= block_size:
        return block_size
    if short_side < MIN_UNKNOWN_RANK_SIDE or rows * columns < MIN_UNKNOWN_RANK_ENTRIES:
        return 0
    block_size = short_side // UNKNOWN_RANK_DIVISOR
    sample = matrix[:: rows // block_size][:block_size]
    return 0 if has_full_row_rank(sample, criterion) else block_size


def _factor_full_rank(matrix: Array, gram: Array) -> Projection:
    """Return the projection that discards nothing. `gram` is that of the short side."""
    rows, columns = matrix.shape
    if rows <= columns:
        return Projection(build_identity(rows, matrix), matrix, 0.0)
    if rows * columns < MIN_MULTIPASS_ENTRIES:
        return Projection(*compute_qr(matrix), 0.0)
    if factors := compute_cholesky_qr(matrix, convert_like(gram, matrix)):
        return Projection(*factors, 0.0)
    # In the eigenbasis the columns are nearly orthogonal, so that Cholesky QR applies.
    vectors = convert_like(compute_eigh(gram)[1], matrix)
    basis, r = compute_qr(matrix @ vectors)
    return Projection(basis, r @ conjugate_transpose(vectors), 0.0)
