"""`solve` against dense solvers, also where projections are singular or ill-conditioned."""

from unittest.mock import Mock

import numpy as np
import pytest
from hamiltonians import LOWER, X, build_basis_state, build_sparse_matrix
from oracle import (
    build_shuffled_network,
    build_train,
    build_tree_pattern,
    compute_relative_error,
    contract_with_einsum,
    draw_gaussian,
)
from poisson import build_laplacian, solve_banded_system

import tnet
from tnet import patterns
from tnet.errors import ConvergenceWarning
from tnet.solvers import linear, local_systems

pytestmark = pytest.mark.filterwarnings("error::tnet.errors.ConvergenceWarning")


def to_vector(net):
    return contract_with_einsum(net).ravel()


def to_matrix(operator):
    array = contract_with_einsum(operator)
    return array.reshape(np.prod(array.shape[: array.ndim // 2]), -1)


def draw_terms(rng, sizes, dtype):
    """Draw eight products of up to three matrices, two of which repeat earlier ones."""
    supports = [rng.permutation(len(sizes))[: rng.integers(4)] for _ in range(6)]
    products = [
        {site: draw_gaussian(rng, (sizes[site],) * 2, dtype) for site in support}
        for support in supports
    ]
    return [(rng.normal(), product) for product in products + products[:2]]


def build_system():
    """Return a well-conditioned operator, a right-hand side and the dense solution."""
    operator = tnet.local_operator([(5, {}), *[(1, {k: X, k + 2: X}) for k in range(4)]], 6)
    rhs = build_train(6, 2, 2)
    return operator, rhs, np.linalg.solve(to_matrix(operator), to_vector(rhs))


def build_singular_system():
    return tnet.local_operator([(1, {0: np.diag([1, 0])})], 4), build_train(4, 2, 2)


def interleave_bits(values, axis):
    """Return a function of one coordinate as a train over the interleaved bits of two."""
    cores = []
    for core in tnet.cores(tnet.tt_svd(values).network):
        constant = np.eye(core.shape[0 if axis else 2])[:, None].repeat(2, 1)
        cores += [constant, core] if axis else [core, constant]
    return tnet.tensor_train(cores)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("shift", [0, 30], ids=["indefinite", "dominant"])
def test_reported_residual_is_true_on_any_tree(seed, shift):
    rng = np.random.default_rng(seed)
    dtype = complex if seed % 2 else float
    pattern, shape = build_tree_pattern(rng, 4)
    shape = [min(size, 3) for size in shape]
    operator = tnet.local_operator([(shift, {}), *draw_terms(rng, shape, dtype)], pattern, shape)
    rhs = build_shuffled_network(rng, pattern, shape)
    for options, bound in (({"rtol": 1e-8}, 1e-8), ({"max_rank": 1}, 1)):
        solution, residual = tnet.solve(operator, rhs, **options)
        expected = compute_relative_error(to_matrix(operator) @ to_vector(solution), to_vector(rhs))
        assert residual == pytest.approx(expected, abs=1e-11)
        assert residual <= bound


@pytest.mark.parametrize("scale", [1, 1e-200])
@pytest.mark.parametrize("function", [np.ones_like, np.sqrt, lambda t: np.sin(40 * t) + (t > 0.37)])
def test_poisson_matches_banded_solver(function, scale):
    source = function(np.linspace(0, 1, 2**12))
    rhs = tnet.tt_svd(scale * source.reshape([2] * 12)).network
    solution, residual = tnet.solve(build_laplacian(12), rhs)
    assert compute_relative_error(to_vector(solution / scale), solve_banded_system(source)) < 1e-6
    assert residual < 1e-7


def test_poisson_on_billion_points_with_interleaved_bits():
    bit_count = 15
    terms = [(4, {})]
    for site in range(2 * bit_count):
        carry = {site: LOWER} | dict.fromkeys(range(site + 2, 2 * bit_count, 2), LOWER.T)
        terms += [(-1, carry), (-1, {k: matrix.T for k, matrix in carry.items()})]
    spacing = 1 / (2**bit_count + 1)
    points = spacing * np.arange(1, 2**bit_count + 1).reshape([2] * bit_count)
    x_factor = interleave_bits(points * (1 - points), 0)
    y_factor = interleave_bits(points * (1 - points), 1)
    rhs = tnet.truncate(2 * spacing**2 * (x_factor + y_factor)).network
    solution, residual = tnet.solve(tnet.local_operator(terms, 2 * bit_count), rhs)
    expected = x_factor * y_factor
    assert tnet.distance(solution, expected) < 1e-6 * tnet.norm(expected)
    assert residual < 1e-5


@pytest.mark.parametrize("shift", [1, 5])
@pytest.mark.parametrize("kind", ["basis", "random", "smooth"])
def test_cyclic_shift_is_inverted(shift, kind):
    operator = tnet.tt_matrix_svd(np.roll(np.eye(64), shift, 0), [2] * 6).network
    vectors = {
        "basis": np.eye(64)[0],
        "random": to_vector(build_train(6, 2, 2)),
        "smooth": np.arange(64),
    }
    solution, residual = tnet.solve(operator, tnet.tt_svd(vectors[kind].reshape([2] * 6)).network)
    assert compute_relative_error(to_vector(solution), np.roll(vectors[kind], -shift)) < 1e-10
    assert residual < 1e-10


def test_long_range_terms_are_solved_from_product_state():
    terms = [(1, {}), (0.3, {0: X, 9: X}), (0.2, {2: X, 7: X}), (0.4, {1: X, 4: X, 8: X})]
    rhs = build_basis_state(patterns.chain(10), [0] * 10)
    expected = np.linalg.solve(build_sparse_matrix(terms, [2] * 10).toarray(), to_vector(rhs))
    solution, _ = tnet.solve(tnet.local_operator(terms, 10), rhs)
    assert compute_relative_error(to_vector(solution), expected) < 1e-9


def test_large_local_systems_are_solved_iteratively(monkeypatch):
    spy = Mock(wraps=local_systems.solve_by_gmres)
    monkeypatch.setattr(local_systems, "solve_by_gmres", spy)
    stencil = 2 * np.eye(16) - np.eye(16, k=1) - 0.8 * np.eye(16, k=-1)
    operator = tnet.local_operator([(1, {k: stencil}) for k in range(5)], 5, 16)
    rhs = tnet.tensor_train([np.ones((1, 16, 1))] * 5)
    solution, residual = tnet.solve(operator, rhs, rtol=1e-6)
    array = contract_with_einsum(solution)
    image = sum(np.moveaxis(np.tensordot(stencil, array, (1, k)), 0, k) for k in range(5))
    dense_residual = compute_relative_error(image, np.ones(array.shape))
    assert max(dense_residual, residual) <= 1e-6
    assert residual == pytest.approx(dense_residual, rel=1e-3)
    spy.assert_called()


@pytest.mark.parametrize("shift", [0, 1], ids=["diagonal", "shifted"])
def test_rhs_may_have_other_names(shift):
    matrix = np.roll(np.diag(np.arange(1.0, 65.0)), shift, 0)
    rhs = build_basis_state(patterns.chain(6), [0] * 6)
    rhs = rhs.rename({"G0": "G1", "G1": "G0"}, {"r2": "r3", "r3": "r2"})
    solution, _ = tnet.solve(tnet.tt_matrix_svd(matrix, [2] * 6).network, rhs)
    expected = np.linalg.solve(matrix, to_vector(rhs))
    assert compute_relative_error(to_vector(solution), expected) < 1e-9


def test_exact_start_needs_no_sweep(monkeypatch):
    operator, rhs, expected = build_system()
    start = tnet.tt_svd(expected.reshape([2] * 6)).network.rename(labels={"r0": "other"})
    stub = Mock()
    monkeypatch.setattr(linear, "run_galerkin_sweeps", stub)
    solution, residual = tnet.solve(operator, rhs, start=start)
    assert compute_relative_error(to_vector(solution), expected) < 1e-12
    assert residual < 1e-12
    stub.assert_not_called()


@pytest.mark.parametrize("scale", [0, 1, 1e200, 1j])
def test_solution_is_independent_of_start(scale):
    operator, rhs, expected = build_system()
    solution, _ = tnet.solve(operator, rhs, start=scale * build_train(6, 2, 1, seed=3))
    assert compute_relative_error(to_vector(solution), expected) < 1e-9


def test_start_is_promoted_to_dtype_of_system():
    operator, rhs, expected = build_system()
    solution, _ = tnet.solve(operator, 1j * rhs, start=build_train(6, 2, 1, 3, np.float32))
    assert compute_relative_error(to_vector(solution), 1j * expected) < 1e-9


def test_start_on_another_graph_raises():
    operator, rhs, _ = build_system()
    with pytest.raises(tnet.TnetError, match="different graphs"):
        tnet.solve(operator, rhs, start=tnet.random(patterns.ring(6), 2, 2))


def test_singular_system_raises_with_rtol():
    with pytest.raises(tnet.TnetError, match="singular"):
        tnet.solve(*build_singular_system(), rtol=1e-6)


def test_singular_system_warns_at_caller_without_rtol():
    with pytest.warns(ConvergenceWarning, match="singular") as records:
        tnet.solve(*build_singular_system())
    assert [record.filename for record in records] == [__file__]
