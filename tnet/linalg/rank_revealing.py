"""The projection of a matrix that has a low rank but for a negligible tail, as `a + a` has.

In a sketch of such a matrix the Cholesky pivots drop at the rank, so no eigenvalue is needed.
The sketch only proposes a basis. Its error is then measured on the whole matrix.
"""

from functools import lru_cache

import numpy as np

from tnet.backend.arrays import build_identity, copy_array, freeze_array
from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, to_numpy
from tnet.linalg.conditioning import has_full_rank
from tnet.linalg.factorizations import compute_cholesky, invert_upper_triangle
from tnet.linalg.gram import compute_gram
from tnet.linalg.products import conjugate_transpose
from tnet.linalg.projections import Projection, project_onto_basis
from tnet.linalg.range_finder import find_range
from tnet.linalg.tolerances import GRAM_ROUNDING_UNITS, NEGLIGIBLE_WEIGHT_SHARE
from tnet.linalg.truncation import TruncationCriterion

MIN_REVEALED_SIDE = 8
"""A matrix with a shorter side is factored as fast as it is sketched."""

MAX_SKETCH_SHARE = 0.75
"""A rank above this share of the short side saves too little to be searched for."""

MAX_SKETCH_SIZE = 192
"""This bounds the time that is wasted on a matrix with no gap in its spectrum."""

EXTRA_SAMPLE_ROWS = 32
"""The sample has twice the rows of the sketch and this many more, so that it has the full rank."""

MAX_GAP_RATIO = 1e-3
"""The squared pivots must fall by this ratio at the rank, more than a smooth decay explains."""

MAX_TAIL_EXCESS = 1e3
"""Pivots estimate the tail only roughly, so a basis is measured unless they exceed the allowed
weight by this factor."""

PIVOT_NOISE_UNITS = 1e4
"""A squared pivot below this many eps may be the rounding error of the preceding ones."""

CACHED_TEST_MATRICES = 8
"""The unfoldings along a network repeat a few shapes, and drawing costs as much as sketching."""


def reveal_rank_by_cholesky(
    matrix: Array, criterion: TruncationCriterion, squared_norm: float
) -> Projection | None:
    """Return the projection of least rank that `criterion` allows, or None if no gap shows it."""
    is_tall = matrix.shape[0] >= matrix.shape[1]
    sketch = _sketch_rows(matrix if is_tall else matrix.T, criterion.max_rank)
    gram = compute_gram(sketch)
    eps = get_precision(gram.dtype).eps
    mean_square = float(gram.trace().real) / len(gram)
    shift = GRAM_ROUNDING_UNITS * eps * mean_square
    if (lower := compute_cholesky(gram + shift * build_identity(len(gram), gram))) is None:
        return None

    # Each squared pivot estimates the share of the weight that the preceding rows do not span.
    tails = to_numpy(lower.diagonal()).real ** 2 / mean_square
    rank = 1 + int((tails[:-1] / tails[1:]).argmax())
    max_weight = criterion.max_discarded_weight
    prior_weight = 0.0
    if (
        rank == criterion.max_rank
        and NEGLIGIBLE_WEIGHT_SHARE * criterion.discarded_weight > max_weight
    ):
        prior_weight = criterion.discarded_weight
        max_weight = NEGLIGIBLE_WEIGHT_SHARE * prior_weight
    max_tail = MAX_TAIL_EXCESS * max(max_weight / squared_norm, PIVOT_NOISE_UNITS * eps)
    if not tails[rank:].max() < min(MAX_GAP_RATIO * tails[rank - 1], max_tail):
        return None

    inverse = invert_upper_triangle(conjugate_transpose(lower[:rank, :rank]))
    row_basis = convert_like(conjugate_transpose(inverse), matrix) @ sketch[:rank]
    basis = find_range(
        matrix, conjugate_transpose(row_basis if is_tall else row_basis.conj() @ matrix)
    )
    projection = project_onto_basis(basis, matrix, squared_norm, prior_weight)
    if not projection.discarded_weight <= max_weight:
        return None
    is_minimal = has_full_rank(compute_gram(projection.coefficients), criterion, squared_norm)
    return projection if is_minimal else None


def _sketch_rows(tall: Array, max_rank: int) -> Array:
    """Return Gaussian combinations of a strided sample of rows, enough to show `max_rank`."""
    rows, columns = tall.shape
    size = min(max_rank + 1, int(MAX_SKETCH_SHARE * columns), MAX_SKETCH_SIZE)
    min_sample_rows = 2 * size + EXTRA_SAMPLE_ROWS
    # An odd stride does not resonate with modes whose sizes are powers of two.
    stride = max(rows // min_sample_rows - 1, 0) | 1
    sample = copy_array(tall[::stride][: 2 * min_sample_rows])
    return convert_like(_get_test_matrix(size, len(sample)), sample) @ sample


@lru_cache(maxsize=CACHED_TEST_MATRICES)
def _get_test_matrix(rows: int, columns: int) -> Array:
    return freeze_array(np.random.default_rng(0).standard_normal((rows, columns)))
