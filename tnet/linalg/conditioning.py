"""Tests that a matrix has full numerical rank, which cost less than its singular values.

Each test is one-sided: False means only that the rank has to be computed.
"""

import numpy as np

from tnet.backend.arrays import build_identity, copy_array
from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, get_namespace
from tnet.linalg.factorizations import compute_cholesky
from tnet.linalg.gram import compute_gram
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.tolerances import GRAM_ROUNDING_UNITS
from tnet.linalg.truncation import TruncationCriterion

SAMPLE_COLUMNS_PER_ROW = 4
"""A sample with this many columns per row is well conditioned if the columns are incoherent."""

EXTRA_SAMPLE_COLUMNS = 64
"""These make the sample of a matrix with few rows representative, at almost no cost."""

PROBE_COUNT = 16
"""The number of Gaussian right-hand sides that measure the norm of an inverse."""

MIN_PROBE_ENERGY = 2
"""The probes' squared norm along a direction is χ², and below this with probability 1e-5."""


def has_full_rank(gram: Array, criterion: TruncationCriterion, trace: float) -> bool:
    """Return whether `criterion` certainly keeps all eigenvalues of a `gram` of this trace."""
    size = len(gram)
    if size > criterion.max_rank:
        return False
    rounding_error = GRAM_ROUNDING_UNITS * get_precision(gram.dtype).eps * trace
    shift = criterion.max_discarded_weight + rounding_error
    return compute_cholesky(gram - shift * build_identity(size, gram)) is not None


def has_full_row_rank(matrix: Array, criterion: TruncationCriterion) -> bool:
    """Return whether a sample of columns proves that `criterion` keeps all rows of `matrix`.

    Removing columns never raises a singular value, so the proof is exact.
    """
    rows, columns = matrix.shape
    if rows > criterion.max_rank or columns < SAMPLE_COLUMNS_PER_ROW * rows:
        return False
    # An odd stride does not resonate with modes whose sizes are powers of two.
    stride = (columns // (SAMPLE_COLUMNS_PER_ROW * rows + EXTRA_SAMPLE_COLUMNS)) | 1
    sample = copy_array(matrix[:, ::stride])
    return has_full_rank(compute_gram(sample), criterion, compute_squared_norm(sample))


def has_bounded_inverse(square: Array, criterion: TruncationCriterion) -> bool:
    """Return whether `criterion` almost surely keeps all singular values of a square matrix.

    Nothing is squared, so this also decides for singular values that a Gram matrix loses.
    """
    size = len(square)
    if size > criterion.max_rank:
        return False
    probes = convert_like(np.random.default_rng(0).standard_normal((size, PROBE_COUNT)), square)
    try:
        squared_norm = compute_squared_norm(get_namespace(square).linalg.solve(square, probes))
    except np.linalg.LinAlgError, RuntimeError:  # PyTorch's LinAlgError is a RuntimeError.
        return False
    return squared_norm > 0 and MIN_PROBE_ENERGY / squared_norm > criterion.max_discarded_weight
