"""The iterative solver of large normal equations, against the direct one and dense NumPy."""

import numpy as np
import pytest
from oracle import compute_relative_error

import tnet
from tnet import patterns
from tnet.fitting import equations, gram_operator
from tnet.linalg.krylov import solve_by_conjugate_gradients


@pytest.fixture
def factor_counts(monkeypatch):
    """Lower the crossover, and record the number of factors in each iterative solve."""
    counts = []
    solve_step = gram_operator.GramOperator.solve_step

    def record_solve(self, residual, shift):
        counts.append(len(self.tensors))
        return solve_step(self, residual, shift)

    monkeypatch.setattr(gram_operator.GramOperator, "solve_step", record_solve)
    monkeypatch.setattr(equations, "MIN_ITERATIVE_ROWS", 1)
    monkeypatch.setattr(equations, "MIN_ROWS_PER_COLUMN", 1)
    return counts


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128])
@pytest.mark.parametrize("is_matrix_free", [False, True])
@pytest.mark.parametrize(
    ("pattern", "rank", "ridge", "scale"),
    [
        (patterns.ring(4), 6, 0.0, 1.0),
        (patterns.ring(6), 4, 0.1, 1e30),
        (patterns.grid((2, 3)), 4, 0.0, 1e-30),
    ],
)
def test_iterative_fit_matches_direct_fit(
    monkeypatch, factor_counts, dtype, is_matrix_free, pattern, rank, ridge, scale
):
    monkeypatch.setattr(gram_operator, "EXPECTED_PRODUCT_COUNT", 0 if is_matrix_free else np.inf)
    monkeypatch.setattr(gram_operator, "RESIDUAL_REDUCTION", 1e-4)
    target = tnet.random(pattern, 5, rank + 2, 0, dtype) * scale
    start = tnet.random(pattern, 5, rank, 1, dtype)
    fitted, error = tnet.fit(start, target, n_sweeps=2, ridge=ridge)
    assert (max(factor_counts) > 1) == is_matrix_free
    assert error == pytest.approx(compute_relative_error(fitted, target), rel=1e-4)
    monkeypatch.setattr(equations, "MIN_ITERATIVE_ROWS", np.inf)
    assert error == pytest.approx(tnet.fit(start, target, n_sweeps=2, ridge=ridge).error, rel=0.02)


@pytest.mark.parametrize(("dtype", "max_error"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_singular_equations_converge_to_rounding_error(factor_counts, dtype, max_error):
    x = np.random.default_rng(0).standard_normal((3, 3, 3, 3)).astype(dtype)
    fitted, _ = tnet.fit(tnet.random(patterns.ring(4), 3, 8, 0, dtype), x)
    assert factor_counts
    assert compute_relative_error(fitted, x) < max_error


def test_zero_target_gives_zero_network(factor_counts):
    fitted, error = tnet.fit(tnet.random(patterns.ring(4), 3, 4, 0), np.zeros((3, 3, 3, 3)))
    assert factor_counts
    assert error == 0
    assert not tnet.contract(fitted).any()


def test_iterative_fit_accepts_pytorch(factor_counts):
    torch = pytest.importorskip("torch")
    x = tnet.contract(tnet.random(patterns.ring(4), 6, 5, 0))
    start = tnet.random(patterns.ring(4), 6, 4, 1)
    error = tnet.fit(start, torch.tensor(x), n_sweeps=2).error
    assert factor_counts
    assert error == pytest.approx(tnet.fit(start, x, n_sweeps=2).error)


def test_conjugate_gradients_match_dense_solution():
    rng = np.random.default_rng(0)
    factor = rng.standard_normal((30, 12)) + 1j * rng.standard_normal((30, 12))
    matrix = factor.conj().T @ factor
    rhs = 1e-200 * (factor[0] + 1)
    solution = solve_by_conjugate_gradients(matrix.__matmul__, lambda x: x, rhs, 1e-13, 40)
    np.testing.assert_allclose(solution, np.linalg.solve(matrix, rhs), rtol=1e-10)
