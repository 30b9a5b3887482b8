"""Lanczos and GMRES against dense NumPy."""

import tracemalloc

import numpy as np
import pytest

from tnet.errors import ArgumentError, ConvergenceWarning, GradientError, NonFiniteError
from tnet.linalg import krylov
from tnet.linalg.krylov import find_lowest_eigenpair, solve_by_gmres


class CountingOperator:
    """A matrix as a function on arrays of any shape, which counts its calls."""

    def __init__(self, matrix):
        self.matrix = matrix
        self.call_count = 0

    def __call__(self, array):
        self.call_count += 1
        return (self.matrix @ array.reshape(-1)).reshape(array.shape)


def draw_hermitian_matrix(size, dtype=np.float64):
    real, imaginary = np.random.default_rng(0).standard_normal((2, size, size))
    matrix = real + 1j * imaginary if np.dtype(dtype).kind == "c" else real
    return (matrix + matrix.conj().T).astype(dtype)


def build_laplacian(size):
    return 2 * np.eye(size) - np.eye(size, k=1) - np.eye(size, k=-1)


def compute_residual_norm(matrix, vector):
    vector = vector.reshape(-1) / np.linalg.norm(vector)
    return np.linalg.norm(matrix @ vector - np.vdot(vector, matrix @ vector) * vector)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("shape", [(), (2,), (4, 2, 8), (10, 20)])
def test_defaults_converge_to_rounding_error(shape, dtype):
    start = np.ones(shape, np.finfo(dtype).dtype)
    matrix = draw_hermitian_matrix(start.size, dtype)
    eigenvalue, vector = find_lowest_eigenpair(CountingOperator(matrix), start)
    eps = float(np.finfo(dtype).eps)
    atol = 50 * eps * float(np.linalg.norm(matrix, 2))
    assert type(eigenvalue) is float
    assert (vector.shape, vector.dtype) == (shape, dtype)
    assert eigenvalue == pytest.approx(np.linalg.eigvalsh(matrix)[0], abs=atol)
    assert np.linalg.norm(vector) == pytest.approx(1, abs=20 * eps)
    assert compute_residual_norm(matrix, vector) < atol


@pytest.mark.parametrize("start_scale", [1e-310, 1, 1e300])
@pytest.mark.parametrize("operator_scale", [1e-250, 1, 1e250])
def test_result_is_independent_of_scale(start_scale, operator_scale):
    matrix = draw_hermitian_matrix(20)
    operator = CountingOperator(operator_scale * matrix)
    eigenvalue, vector = find_lowest_eigenpair(operator, np.full(20, start_scale))
    assert eigenvalue / operator_scale == pytest.approx(np.linalg.eigvalsh(matrix)[0], rel=1e-13)
    assert compute_residual_norm(matrix, vector) < 1e-12


def test_restarts_resolve_small_gap():
    operator = CountingOperator(build_laplacian(300))
    eigenvalue, _ = find_lowest_eigenpair(operator, np.eye(300)[0])
    assert operator.call_count > 2 * krylov.MAX_BASIS_SIZE
    assert eigenvalue == pytest.approx(2 - 2 * np.cos(np.pi / 301), abs=1e-14)


def test_memory_is_independent_of_iteration_count():
    diagonal = np.linspace(0, 1, 5000)
    tracemalloc.start()
    find_lowest_eigenpair(lambda x: diagonal * x, np.ones(5000), max_iterations=300)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 80 * diagonal.nbytes


@pytest.mark.parametrize("max_iterations", [1, 5, 64, 65, 150])
def test_max_iterations_limits_products(max_iterations):
    operator = CountingOperator(build_laplacian(300))
    eigenvalue, vector = find_lowest_eigenpair(operator, np.eye(300)[0], max_iterations)
    assert operator.call_count == max_iterations
    assert eigenvalue == pytest.approx(vector @ operator.matrix @ vector, abs=1e-13)


@pytest.mark.parametrize("option", ["tolerance", "reduction"])
@pytest.mark.parametrize("share", [1e-2, 1e-6])
def test_stopping_criteria_bound_residual(option, share):
    matrix = build_laplacian(200)
    start = np.eye(200)[0]
    _, vector = find_lowest_eigenpair(CountingOperator(matrix), start, **{option: share})
    bound = share * (4 if option == "tolerance" else compute_residual_norm(matrix, start))
    assert bound / 10 < compute_residual_norm(matrix, vector) < bound


def test_default_iteration_limit_warns_at_caller(monkeypatch):
    monkeypatch.setattr(krylov, "DEFAULT_MAX_ITERATIONS", 10)
    with pytest.warns(ConvergenceWarning, match="after 10 iterations") as records:
        find_lowest_eigenpair(CountingOperator(build_laplacian(50)), np.eye(50)[0])
    assert records[0].filename == __file__


@pytest.mark.parametrize("eigenvalue", [0, 3])
def test_invariant_start_takes_one_product(eigenvalue):
    operator = CountingOperator(eigenvalue * np.eye(100))
    assert find_lowest_eigenpair(operator, [2] * 100)[0] == pytest.approx(eigenvalue)
    assert operator.call_count == 1


def test_operator_may_overwrite_its_argument():
    diagonal = np.arange(1.0, 9.0)
    start = np.ones(8)
    eigenvalue, _ = find_lowest_eigenpair(lambda x: np.multiply(diagonal, x, out=x), start)
    assert eigenvalue == pytest.approx(1)
    assert (start == 1).all()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"start": np.zeros(3)}, ArgumentError, "start is zero"),
        ({"start": []}, ArgumentError, "start is zero"),
        ({"start": [1, np.nan, 0]}, NonFiniteError, "start"),
        ({"start": "abc"}, TypeError, "start"),
        ({"apply_operator": np.eye(3)}, TypeError, "apply_operator must be a function"),
        ({"apply_operator": lambda x: None}, TypeError, "apply_operator"),
        ({"apply_operator": lambda x: x[:2]}, ArgumentError, r"shape \(2,\)"),
        ({"apply_operator": lambda x: x + np.inf}, NonFiniteError, "apply_operator"),
        ({"apply_operator": np.cumsum}, ArgumentError, "not Hermitian"),
        (
            {"apply_operator": lambda x: np.real_if_close([-1j * x[1], 1j * x[0] + x[2], x[1]])}
            | {"start": [0, 0, 1]},
            ArgumentError,
            "Convert start to complex128",
        ),
        ({"max_iterations": 0}, ArgumentError, "max_iterations"),
        ({"tolerance": -1}, ArgumentError, "tolerance"),
        ({"reduction": np.nan}, ArgumentError, "reduction"),
    ],
)
def test_invalid_arguments_raise(arguments, error, message):
    with pytest.raises(error, match=message):
        find_lowest_eigenpair(**{"apply_operator": np.flip, "start": [1, 2, 4]} | arguments)


def test_torch_arrays_are_supported_unless_tracked():
    torch = pytest.importorskip("torch")
    matrix = torch.asarray(draw_hermitian_matrix(12, complex))
    start = torch.ones(12, dtype=torch.complex128)
    eigenvalue, vector = find_lowest_eigenpair(CountingOperator(matrix), start)
    assert isinstance(vector, torch.Tensor)
    assert eigenvalue == pytest.approx(np.linalg.eigvalsh(matrix.numpy())[0])
    with pytest.raises(GradientError):
        find_lowest_eigenpair(CountingOperator(matrix), start.clone().requires_grad_())
    with pytest.raises(GradientError):
        find_lowest_eigenpair(CountingOperator(matrix.requires_grad_()), start)


def test_gmres_solves_nonsymmetric_system_across_restarts():
    rng = np.random.default_rng(0)
    operator = CountingOperator(14 * np.eye(100) + rng.standard_normal((100, 100)))
    rhs = rng.standard_normal((10, 10))
    solution = solve_by_gmres(operator, rhs, np.zeros((10, 10)), 1e-11)
    assert operator.call_count > krylov.GMRES_BASIS_SIZE
    expected = np.linalg.solve(operator.matrix, rhs.reshape(-1))
    np.testing.assert_allclose(solution.reshape(-1), expected, atol=1e-11)
