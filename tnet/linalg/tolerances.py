"""Tolerances that follow from the precision of a dtype and that several kernels share.

A Gram matrix squares the singular values, so its rounding error of eps·‖A‖² hides those below
√eps·‖A‖, and its entries need twice the exponent range.
"""

from functools import cache

from tnet.backend.dtypes import DType, get_precision
from tnet.backend.namespaces import Array

GRAM_ROUNDING_UNITS = 16
"""The rounding error of a Gram matrix and its Cholesky factor, in eps times its scale."""

NEGLIGIBLE_WEIGHT_SHARE = 1e-3
"""A discarded weight of this share of the earlier ones raises the total error by 0.05%, so it
does not matter whether it is the least possible."""


def get_gram_floor(gram: Array, matrix: Array) -> float:
    """Return the least share of ‖matrix‖² that the eigenvalues of its `gram` resolve.

    It is 0 if `gram` has twice the precision of `matrix`, because squaring then loses no digit.
    """
    return get_precision(gram.dtype).gram_floor if gram.dtype == matrix.dtype else 0.0


@cache
def get_max_safe_square(dtype: DType) -> float:
    """Return the bound on a squared norm, and on its inverse, that allows a product of two."""
    return 2.0 ** (get_precision(dtype).max_exponent // 2)
