"""Square roots of Gram matrices with a separate exponent: the messages of rounding and norms."""

import math
from typing import NamedTuple

import numpy as np

from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, to_numpy
from tnet.linalg.factorizations import compute_cholesky, compute_r_factor
from tnet.linalg.gram import compute_square_factor, factor_gram_matrix
from tnet.linalg.products import compute_squared_norm, conjugate_transpose
from tnet.linalg.rank_revealing import MIN_REVEALED_SIDE, reveal_rank_by_cholesky
from tnet.linalg.scaled import DynamicRangeError, scale_by_power_of_two
from tnet.linalg.tolerances import get_max_safe_square
from tnet.linalg.truncation import ROUNDING_UNITS, TruncationCriterion

MIN_PIVOT_UNITS = 30
"""A Cholesky factor is accepted if each squared pivot is above this many √eps of its diagonal
entry. The Gram matrix's rounding error then changes a norm ‖Fx‖ by about √eps / 30 of itself."""

REUSABLE_PIVOT_POWER = 0.25
"""The Gram matrix itself is passed on only if those pivots are above eps to this power. Its
condition number and that of the next node then multiply to no more than 1 / √eps."""

MAX_UNSCALED_SQUARE = 2.0**16
"""A factor is rescaled, which costs a copy, only if its largest squared column norm is farther
from 1 than this ratio."""

MAX_QR_ENTRIES = 2048
"""Up to this many entries, Householder QR is faster than a search for the numerical rank."""

MAX_COMPRESSED_ASPECT = 1.5
"""A matrix with more columns per row than this is its own factor: it has few rows to remove."""


class GramFactor(NamedTuple):
    """The factor `matrix * 2**exponent`. A `matrix` of None is the identity.

    `gram` is matrixᴴ·matrix where that is kept for reuse, which needs it to be well conditioned.
    """

    matrix: Array | None
    exponent: int = 0
    gram: Array | None = None


def compute_gram_factor(
    matrix: Array, method: str, keep_gram: bool = False, is_centered: bool = False
) -> GramFactor:
    """Return F with Fᴴ·F = matrixᴴ·matrix, with no more rows and with a mantissa near 1.

    With `method="auto"`, F is the Cholesky factor if the Gram matrix is well conditioned, and else
    is accurate to every digit. `"svd"` always uses QR, and `"gram"` always the Gram matrix.

    A nonzero column that cannot be squared raises `DynamicRangeError`, unless `is_centered` says
    that no later product can magnify it.
    """
    rows, columns = matrix.shape
    gram = None
    if rows > columns and method != "svd":
        gram = conjugate_transpose(matrix) @ matrix
        if cholesky_factor := factor_if_well_conditioned(gram, keep_gram):
            return cholesky_factor
    diagonal = to_numpy((abs(matrix) ** 2).sum(0) if gram is None else gram.diagonal()).real
    squared_norms = diagonal.tolist()
    max_square = get_max_safe_square(matrix.dtype)
    if not (is_centered or _are_in_range(squared_norms, max_square)):
        extreme = [k for k, x in enumerate(squared_norms) if not 1 / max_square < x < max_square]
        if to_numpy(matrix[:, extreme]).any():
            raise DynamicRangeError
    if gram is not None and method == "gram":
        factor = conjugate_transpose(factor_gram_matrix(gram))
    elif (
        method == "svd"
        or rows * columns <= MAX_QR_ENTRIES
        or columns > MAX_COMPRESSED_ASPECT * rows
    ):
        factor = compute_r_factor(matrix)
    else:
        norms = convert_like(np.sqrt(np.where(diagonal > 1 / max_square, diagonal, 1)), matrix)
        factor = _factor_unit_columns(matrix / norms) * norms
    exponent = _select_exponent(max(squared_norms))
    return GramFactor(scale_by_power_of_two(factor, -exponent), exponent)


def factor_if_well_conditioned(gram: Array, keep_gram: bool) -> GramFactor | None:
    """Return the Cholesky factor of `gram`, or None if that is ill conditioned or out of range."""
    squared_norms = to_numpy(gram.diagonal()).real.tolist()
    if not _are_in_range(squared_norms, get_max_safe_square(gram.dtype)):
        return None
    if (lower := compute_cholesky(gram)) is None:
        return None
    pivots = to_numpy(lower.diagonal()).real.tolist()
    min_pivot = min([pivot * pivot / square for pivot, square in zip(pivots, squared_norms)])
    eps = get_precision(gram.dtype).eps
    if min_pivot <= MIN_PIVOT_UNITS * math.sqrt(eps):
        return None
    exponent = _select_exponent(max(squared_norms))
    factor = scale_by_power_of_two(conjugate_transpose(lower), -exponent)
    if keep_gram and min_pivot > eps**REUSABLE_PIVOT_POWER:
        return GramFactor(factor, exponent, scale_by_power_of_two(gram, -2 * exponent))
    return GramFactor(factor, exponent)


def check_squared_norm(matrix: Array) -> float:
    """Return ‖matrix‖² if it is safely in range or exactly 0, or raise `DynamicRangeError`."""
    squared_norm = compute_squared_norm(matrix)
    max_square = get_max_safe_square(matrix.dtype)
    if not 1 / max_square < squared_norm < max_square and to_numpy(matrix).any():
        raise DynamicRangeError
    return squared_norm


def _factor_unit_columns(matrix: Array) -> Array:
    """Return a factor with only as many rows as the rank, if that is evident, as in `a + a`."""
    columns = matrix.shape[1]
    if columns >= MIN_REVEALED_SIDE:
        # This is half of the error that counts as rounding, for each column.
        column_error = ROUNDING_UNITS * get_precision(matrix.dtype).eps / 2
        criterion = TruncationCriterion(max_discarded_weight=columns * column_error**2)
        if projection := reveal_rank_by_cholesky(matrix, criterion, compute_squared_norm(matrix)):
            return projection.coefficients
    return compute_square_factor(matrix.T).T


def _are_in_range(squared_norms: list[float], max_square: float) -> bool:
    return 1 / max_square < min(squared_norms) and sum(squared_norms) < max_square


def _select_exponent(squared_norm: float) -> int:
    """Return the exponent of the norm, which is known here without a pass over the factor."""
    if 1 / MAX_UNSCALED_SQUARE < squared_norm < MAX_UNSCALED_SQUARE:
        return 0
    return math.frexp(squared_norm)[1] // 2
