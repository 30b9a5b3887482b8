"""The truncated SVD by subspace iteration, on a block of vectors that grows to hold the rank."""

import math
import sys

import numpy as np

from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, to_numpy
from tnet.linalg.factorizations import compute_eigh, compute_svd
from tnet.linalg.gram import compute_gram, compute_square_factor
from tnet.linalg.products import compute_squared_norm, conjugate_transpose
from tnet.linalg.projections import Projection, project_onto_basis
from tnet.linalg.range_finder import LinearMap, draw_test_matrix, find_range, orthonormalize_sketch
from tnet.linalg.tolerances import NEGLIGIBLE_WEIGHT_SHARE, get_gram_floor
from tnet.linalg.truncation import TruncationCriterion

OVERSAMPLING = 8
"""Vectors beyond the rank. They cost time in each iteration, and speed up convergence."""

INITIAL_RANK = 24
"""The first guess of an unknown rank. A smaller block would read the matrix hardly faster."""

RANK_GROWTH = 3
"""The factor between guesses, so that all failed blocks are together half as wide as the last."""

SAMPLE_COLUMNS_PER_VECTOR = 8
"""The first block combines only this many columns per vector, which saves one pass."""

INITIAL_NOISE = 1e-3
"""The relative noise in the first block, so that it overlaps directions that the sample misses."""

MAX_ITERATIONS = 12
"""A block that has not converged by then is enlarged, or left to a direct method."""

CONVERGENCE_RTOL = 2e-3
"""Iteration ends once the squared error can fall by only this share, or the error by 0.1%."""

MAX_CONVERGENCE_RATE = 0.75
"""The cap on the estimated rate, which nears 1 on a flat spectrum, where any basis is as good."""

MIN_REMAINING_GAIN = 1e-5
"""The share of the last gain that is assumed to remain, however fast convergence appears."""

MAX_REMAINING_GAIN = 4
"""A block is too small if this many times its last gain would not meet the criterion."""

NEGLIGIBLE_RESIDUAL_SHARE = 1e-2
"""Iterating cannot lower the rank if the block misses only this share of the allowed weight."""

MIN_DIVISOR_SHARE = 1e-3
"""Rows are normalized by no less than this share of the least resolved squared singular value."""


def run_subspace_iteration(
    matrix: LinearMap, criterion: TruncationCriterion, squared_norm: float, max_block_size: int
) -> Projection | None:
    """Return the projection of a dense or sparse matrix, or None if it needs a larger block."""
    short_side = min(matrix.shape)
    rng = np.random.default_rng(0)
    rank = criterion.max_rank
    if rank + OVERSAMPLING > max_block_size:
        rank = min(rank, INITIAL_RANK)
    while (block_size := min(rank + OVERSAMPLING, short_side)) <= max_block_size:
        is_complete = block_size == short_side
        basis = _draw_initial_basis(matrix, block_size, rng)
        result = _iterate_block(
            matrix, basis, criterion, squared_norm, block_size if is_complete else rank
        )
        if isinstance(result, Projection):
            return result
        is_too_large = max_block_size < min(result, criterion.max_rank, short_side)
        if is_complete or rank == criterion.max_rank or is_too_large:
            return None
        rank = min(criterion.max_rank, RANK_GROWTH * rank)
    return None


def _draw_initial_basis(matrix: LinearMap, block_size: int, rng: np.random.Generator) -> Array:
    rows, columns = matrix.shape
    sample_size = min(columns, SAMPLE_COLUMNS_PER_VECTOR * block_size)
    sample = matrix[:, np.sort(rng.choice(columns, sample_size, replace=False))]
    sketch = sample @ draw_test_matrix(rng, (sample_size, block_size), matrix)
    noise = draw_test_matrix(rng, (rows, block_size), matrix)
    entry_scale = math.sqrt((compute_squared_norm(sketch) or 1) / (rows * block_size))
    return orthonormalize_sketch(sketch + noise * (INITIAL_NOISE * entry_scale))


def _iterate_block(
    matrix: LinearMap, basis: Array, criterion: TruncationCriterion, squared_norm: float, rank: int
) -> Projection | float:
    """Return a converged projection of up to `rank`, or about how many more vectors it needs."""
    gram_floor = get_precision(matrix.dtype).gram_floor
    refined_floor = gram_floor**2 * squared_norm  # What a second Gram matrix resolves.
    max_weight = criterion.max_discarded_weight
    prior_weight = criterion.discarded_weight if rank == criterion.max_rank else 0.0
    previous_error = math.inf
    for iteration in range(MAX_ITERATIONS):
        _, coefficients, residual = project_onto_basis(basis, matrix, squared_norm, prior_weight)
        squares, vectors = _compute_spectrum(coefficients, squared_norm)
        if prior_weight and squares[-rank] <= gram_floor * squared_norm:
            # The tail and not `max_rank` decides the rank, so it is needed to every digit.
            prior_weight = 0.0
            residual = project_onto_basis(basis, matrix, squared_norm, 0.0).discarded_weight
        required_rank, discarded_weight = criterion.select_rank(squares, residual)
        kept_rank = min(required_rank, rank)
        error = residual + float(squares[: len(squares) - kept_rank].sum())
        is_negligible = error < NEGLIGIBLE_WEIGHT_SHARE * prior_weight
        if iteration or is_negligible:
            gain = previous_error - error
            remaining_gain = gain * _estimate_remaining_share(squares, kept_rank)
            is_converged = is_negligible or remaining_gain <= CONVERGENCE_RTOL * error
            is_stalled = error - MAX_REMAINING_GAIN * gain > max_weight
            if (is_stalled and rank < criterion.max_rank) or (
                is_converged and required_rank > rank
            ):
                return (residual - max_weight) / max(float(squares[0]), sys.float_info.min)
            is_spanned = residual <= NEGLIGIBLE_RESIDUAL_SHARE * max_weight or error < refined_floor
            if required_rank <= rank and (is_converged or is_spanned):
                vectors = vectors[:, -required_rank:]
                coefficients = conjugate_transpose(vectors) @ coefficients
                return Projection(basis @ vectors, coefficients, discarded_weight)
        previous_error = error
        # The right singular vectors are orthonormal, so each keeps its digits in the product.
        divisors = np.sqrt(np.maximum(squares, MIN_DIVISOR_SHARE * refined_floor))
        rotation = conjugate_transpose(vectors / convert_like(divisors, vectors))
        basis = find_range(matrix, conjugate_transpose(rotation @ coefficients))
    return rank


def _estimate_remaining_share(squares: Array, rank: int) -> float:
    """Return what all further iterations gain, as a share of what the last one gained."""
    gap_ratio = float(squares[0]) / max(float(squares[-rank]), sys.float_info.min)
    rate = min(gap_ratio**2, MAX_CONVERGENCE_RATE)
    return max(rate / (1 - rate), MIN_REMAINING_GAIN)


def _compute_spectrum(wide: Array, squared_norm: float) -> tuple[Array, Array]:
    """Return the squared singular values, ascending and in NumPy, and the left singular vectors."""
    gram = compute_gram(wide)
    squares, vectors = compute_eigh(gram)
    squares = np.maximum(squares, 0)
    if squares[0] >= get_gram_floor(gram, wide) * squared_norm:
        return squares, convert_like(vectors, wide)
    vectors, values, _ = compute_svd(compute_square_factor(wide, vectors))
    # PyTorch has no negative strides.
    return to_numpy(values)[::-1] ** 2, vectors[:, list(reversed(range(len(values))))]
