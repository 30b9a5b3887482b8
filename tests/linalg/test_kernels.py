"""The matrix kernels against LAPACK's SVD, at the sizes where their fast paths run."""

from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from oracle import build_matrix_with_spectrum, compute_relative_error, draw_gaussian, seeds

from tnet.linalg import gram
from tnet.linalg.conditioning import has_bounded_inverse, has_full_rank, has_full_row_rank
from tnet.linalg.gram_factor import compute_gram_factor
from tnet.linalg.range_finder import draw_test_matrix, find_adjoint_range, find_range
from tnet.linalg.rank_revealing import reveal_rank_by_cholesky
from tnet.linalg.truncated_svd import compute_truncated_svd
from tnet.linalg.truncation import ROUNDING_UNITS, UNLIMITED, TruncationCriterion

DTYPES = st.sampled_from([np.float64, np.complex128, np.float32, np.complex64])
SHAPES = st.sampled_from([(16, 16), (40, 40), (100, 100), (12, 900), (700, 60), (130, 260)])


def draw_gapped_matrix(rng, shape, dtype):
    """Return a matrix of norm 1 with two flat or decaying runs of singular values, and the size
    of the first run."""
    head_size = int(rng.integers(1, min(shape)))
    head = np.geomspace(1, 10.0 ** -rng.choice([0, 2, 6]), head_size)
    tail = np.geomspace(1, 10.0 ** -rng.choice([0, 2, 6]), min(shape) - head_size)
    gap = 10.0 ** -rng.choice([0, 3, 8, 20])
    values = np.concatenate([head, tail * head[-1] * gap])
    values /= np.linalg.norm(values)
    return build_matrix_with_spectrum(rng, *shape, values, dtype), head_size


def find_optimal_truncation(matrix, max_rank, max_discarded_weight):
    """Return the least rank within the limits and its squared error, by Eckart and Young."""
    squares = np.linalg.svdvals(matrix) ** 2
    rank = 1
    while rank < max_rank and squares[rank:].sum() > max_discarded_weight:
        rank += 1
    return rank, squares[rank:].sum()


@given(seeds, SHAPES, DTYPES, st.booleans(), st.sampled_from([0, 1e-12, 1e-5, 1e-2]))
def test_a_projection_is_nearly_optimal_and_reports_its_error(rng, shape, dtype, is_limited, rtol):
    matrix, head_size = draw_gapped_matrix(rng, shape, dtype)
    exact = matrix.astype(complex)
    noise = ROUNDING_UNITS * float(np.finfo(dtype).eps)
    prior_weight = rng.choice([0, 1e-20, 1e-13, 1e-6])
    max_rank = head_size if is_limited else UNLIMITED
    max_weight = max(rtol, noise) ** 2
    basis, coefficients, discarded_weight = compute_truncated_svd(
        matrix, TruncationCriterion(max_rank, max_weight, prior_weight), np.linalg.norm(exact) ** 2
    )
    rank = len(coefficients)
    assert basis.dtype == coefficients.dtype == dtype and rank <= max_rank
    assert abs(basis.conj().T @ basis - np.eye(rank)).max() < 64 * noise  # By a Gram matrix.

    residual = basis @ coefficients.astype(complex) - exact
    error = np.sqrt(prior_weight + np.linalg.norm(residual) ** 2)
    assert error == pytest.approx(np.sqrt(prior_weight + discarded_weight), 0.01, 4 * noise)
    optimal_rank, optimal_weight = find_optimal_truncation(exact, max_rank, max_weight)
    assert error <= 1.02 * np.sqrt(prior_weight + max(optimal_weight, max_weight)) + 4 * noise
    assert rank <= optimal_rank + 1 or rtol < noise


@pytest.mark.parametrize("dtype", [np.float64, np.complex128, np.float32])
@pytest.mark.parametrize("shape", [(300, 80), (80, 300)])
def test_a_spectral_gap_reveals_the_rank_and_a_smooth_decay_does_not(shape, dtype):
    rng = np.random.default_rng(0)
    criterion = TruncationCriterion(max_discarded_weight=1e-8)

    def reveal_rank(values):
        matrix = build_matrix_with_spectrum(rng, *shape, values, dtype)
        projection = reveal_rank_by_cholesky(matrix, criterion, np.linalg.norm(matrix) ** 2)
        return projection and len(projection.coefficients)

    # An ill-conditioned sketch may give None, but never another rank.
    ranks = [reveal_rank(np.linspace(1, 0.5, 23)) for _ in range(8)]
    assert set(ranks) <= {23, None} and ranks.count(23) > 4
    assert reveal_rank(0.9 ** np.arange(80)) is None


@given(seeds, st.sampled_from([(60, 50), (200, 70), (900, 40)]), DTYPES)
def test_a_gram_factor_preserves_the_norm_of_every_product(rng, shape, dtype):
    matrix, _ = draw_gapped_matrix(rng, shape, dtype)
    factor = compute_gram_factor(matrix, "auto")
    _, values, vh = np.linalg.svd(matrix.astype(complex), full_matrices=False)
    norms = np.linalg.norm(factor.matrix @ vh.conj().T, axis=0) * 2.0**factor.exponent
    eps = float(np.finfo(dtype).eps)
    assert norms == pytest.approx(values, rel=np.sqrt(eps) * 30, abs=4 * ROUNDING_UNITS * eps)


@pytest.mark.parametrize(
    ("columns", "dtype", "expected_calls"),
    [
        (40, np.complex128, []),
        (100, np.complex128, ["compute_r_factor"]),
        (900, np.complex128, ["compute_eigh", "factor_gram_matrix"]),
        (900, np.complex64, ["factor_gram_matrix"]),
    ],
)
def test_each_square_factor_keeps_tiny_singular_values(columns, dtype, expected_calls, monkeypatch):
    names = ["compute_r_factor", "compute_eigh", "factor_gram_matrix"]
    for name in names:
        monkeypatch.setattr(gram, name, Mock(wraps=getattr(gram, name)))
    eps = float(np.finfo(dtype).eps)
    values = np.geomspace(1, 100 * eps, 40)
    wide = build_matrix_with_spectrum(np.random.default_rng(0), 40, columns, values, dtype)
    factor = gram.compute_square_factor(wide)
    assert [name for name in names if getattr(gram, name).called] == expected_calls
    assert factor.shape == (40, 40) and factor.dtype == dtype
    assert compute_relative_error(factor @ factor.conj().T, wide @ wide.conj().T) < 30 * eps
    assert np.linalg.svdvals(factor.astype(complex)) == pytest.approx(values, rel=0, abs=30 * eps)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csc_array])
def test_the_range_finder_spans_both_sides_of_a_low_rank_matrix(convert):
    rng = np.random.default_rng(0)
    dense = draw_gaussian(rng, (60, 5), complex) @ draw_gaussian(rng, (5, 90), complex)
    matrix = convert(dense)
    left = find_range(matrix, draw_test_matrix(rng, (90, 7), matrix))
    right = find_adjoint_range(matrix, left)
    assert compute_relative_error(left @ left.conj().T @ dense, dense) < 1e-13
    assert compute_relative_error(dense @ right @ right.conj().T, dense) < 1e-13


def test_power_iterations_converge_to_the_optimal_error():
    rng = np.random.default_rng(0)
    values = np.array([1.0] * 5 + [0.3] * 55)
    matrix = build_matrix_with_spectrum(rng, 60, 90, values, complex)
    test_matrix = draw_test_matrix(rng, (90, 5), matrix)
    bases = [find_range(matrix, test_matrix, count) for count in (0, 1, 8)]
    errors = [np.linalg.norm(matrix - basis @ basis.conj().T @ matrix) for basis in bases]
    assert errors[0] > errors[1] > errors[2] == pytest.approx(np.linalg.norm(values[5:]))


@pytest.mark.parametrize(
    ("criterion", "expected"),
    [
        (TruncationCriterion(max_discarded_weight=1e-8), True),
        (TruncationCriterion(max_discarded_weight=1.01e-4), False),
        (TruncationCriterion(max_rank=9), False),
    ],
)
def test_full_rank_is_reported_only_if_the_criterion_discards_nothing(criterion, expected):
    rng = np.random.default_rng(0)
    values = np.geomspace(1, 1e-2, 10)
    square = build_matrix_with_spectrum(rng, 10, 10, values)
    wide = build_matrix_with_spectrum(rng, 10, 2000, values)
    assert has_full_rank(square @ square.T, criterion, np.sum(values**2)) == expected
    assert has_bounded_inverse(square, criterion) == expected
    assert has_full_row_rank(wide, criterion) == expected
