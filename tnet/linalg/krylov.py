"""Eigenvectors and solutions from products with an operator alone.

SciPy's solvers would run on a second BLAS thread pool, and only on NumPy arrays.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tnet.backend.arrays import build_zeros, copy_array, set_slice
from tnet.backend.conversion import convert_like, read_array, unify_arrays
from tnet.backend.dtypes import get_precision, have_same_type
from tnet.backend.gradients import refuse_gradients, require_untracked
from tnet.backend.namespaces import Array, to_numpy, use_full_precision
from tnet.errors import ArgumentError, ArgumentTypeError, ConvergenceWarning
from tnet.linalg.factorizations import compute_eigh
from tnet.linalg.products import compute_squared_norm, conjugate_transpose
from tnet.linalg.scaled import Rescaling, Scaled, extract_exponent, require_finite
from tnet.validation import check_integer, check_nonnegative

type LinearMap = Callable[[Array], Array]

ROUNDING_UNITS = 8
"""A vector of this many eps, relative to the operator, is the rounding error of one product."""

MAX_BASIS_SIZE = 64
"""`find_lowest_eigenpair` restarts at this many vectors. More would take more memory and more
time for orthogonalization, and fewer would need more products where the spectral gap is small."""

DEFAULT_MAX_ITERATIONS = 4096
"""Its default limit on products, which bounds the time spent on a nearly degenerate level."""

MAX_ASYMMETRY_POWER = 0.25
"""An operator is not Hermitian if its relative asymmetry exceeds eps to this power. That admits
an operator in double precision that computes in single precision."""

EIGENVALUE_CHECK_SCALE = 16
"""The interval between convergence tests grows by one for this many Lanczos steps, since in a
long run the eigenvalues cost more than a step."""

GMRES_BASIS_SIZE = 40
"""GMRES restarts at this many vectors, which bounds the cost of orthogonalization."""

MAX_GMRES_CYCLES = 8
"""A sweep returns to each local system, so more cycles are better spent after the next update."""

GMRES_STALL_RATIO = 0.7
"""A cycle that leaves this share of the residual's norm has stagnated, and so would the next."""

GMRES_CHECK_INTERVAL = 4
"""The steps between convergence tests, each of which solves a least-squares problem."""


class RitzPair(NamedTuple):
    """The lowest Ritz pair of a Krylov subspace, and the operator on that subspace."""

    value: float
    vector: Array
    residual_norm: float
    is_converged: bool
    hessenberg: Array


@refuse_gradients
@use_full_precision
def find_lowest_eigenpair(
    apply_operator: LinearMap,
    start: Array,
    max_iterations: int | None = None,
    tolerance: float | None = None,
    reduction: float = 0.0,
) -> tuple[float, Array]:
    """Find the lowest eigenvalue of a Hermitian operator, and its eigenvector, by Lanczos.

    An iteration costs one product and an orthogonalization against all stored vectors. The method
    restarts from its best vector after 64 iterations, so it stores at most 64 arrays like `start`.

    Parameters
    ----------
    apply_operator : callable
        From an array of the shape of `start` to its image, of the same shape.
    start : array_like
        The first guess, of any shape and scale. The search stays in its Krylov subspace, so a
        guess that is orthogonal to the lowest eigenvector can give a higher one.
    max_iterations : int, optional
        The limit on products, at which the best pair so far is returned. A few suffice in a sweep,
        whose next step continues from the result. By default the limit is 4096, and reaching it
        emits a `ConvergenceWarning`.
    tolerance : float, optional
        Stop once the norm of the residual, ‖Av − λv‖, is below this share of the width of the
        spectrum, as far as the iteration has resolved it. By default 8 eps.
    reduction : float, default 0
        Also stop once that norm is below this share of its value for the normalized `start`.

    Returns
    -------
    eigenvalue : float
        The Rayleigh quotient of `vector`, which is an upper bound on the lowest eigenvalue.
    vector : array
        Of norm 1 and of the shape of `start`, in the common dtype of `start` and its image.

    Raises
    ------
    ArgumentError
        If `start` is zero, an image has another shape, or the products show that the operator is
        not Hermitian.
    NonFiniteError
        If `start` or an image holds NaN or infinity.
    GradientError
        If `start` or an image tracks gradients.

    References
    ----------
    C. Lanczos, "An iteration method for the solution of the eigenvalue problem of linear
    differential and integral operators", Journal of Research of the National Bureau of Standards
    45, 255 (1950).

    Examples
    --------
    >>> matrix = 2 * np.eye(3) - np.eye(3, k=1) - np.eye(3, k=-1)
    >>> eigenvalue, vector = find_lowest_eigenpair(lambda x: matrix @ x, [1, 0, 0])
    >>> round(eigenvalue, 6), abs(vector).round(4).tolist()
    (0.585786, [0.5, 0.7071, 0.5])
    """
    if not callable(apply_operator):
        raise ArgumentTypeError(
            "apply_operator must be a function from an array to its image, not a "
            f"{type(apply_operator).__name__}. For a matrix, pass lambda x: matrix @ x."
        )
    iteration_limit = DEFAULT_MAX_ITERATIONS
    if max_iterations is not None:
        iteration_limit = check_integer(max_iterations, "max_iterations")
    if tolerance is not None:
        tolerance = check_nonnegative(tolerance, "tolerance")
    reduction = check_nonnegative(reduction, "reduction")

    start = _read_start(start)
    start, image = unify_arrays([start, _compute_image(apply_operator, start)])
    image, exponent = extract_exponent(image)
    if tolerance is None:
        tolerance = ROUNDING_UNITS * get_precision(start.dtype).eps

    def apply_mantissa(vector: Array) -> Array:
        return Scaled(_compute_image(apply_operator, vector, True), 0).align_mantissa(exponent)

    pair = _run_restarted_lanczos(
        apply_mantissa, start, image, iteration_limit, tolerance, reduction
    )
    if max_iterations is None and not pair.is_converged:
        warnings.warn(
            f"The residual's norm is {float(Scaled(pair.residual_norm, exponent)):.1e} after "
            f"{iteration_limit} iterations. Raise max_iterations or tolerance.",
            ConvergenceWarning,
            stacklevel=4,  # The caller is beyond the two decorators.
        )
    return Scaled(pair.value, exponent).align_mantissa(0), pair.vector


def run_lanczos(
    apply_operator: LinearMap,
    start: Array,
    max_iterations: int,
    tolerance: float = 0.0,
    reduction: float = 0.0,
    start_image: Array | None = None,
) -> RitzPair:
    """Run one cycle of `find_lowest_eigenpair`, unvalidated, on arrays of moderate scale."""
    is_checked = tolerance > 0 or reduction > 0
    for basis, hessenberg in iterate_arnoldi(
        apply_operator, start, max_iterations, True, start_image
    ):
        size = len(basis)
        if is_checked and size > 1 and size % (1 + size // EIGENVALUE_CHECK_SCALE) == 0:
            values, vectors = compute_eigh(hessenberg[:-1])
            residual_norm = abs(hessenberg[-1, -1] * vectors[-1, 0])
            threshold = max(reduction * abs(hessenberg[1, 0]), tolerance * (values[-1] - values[0]))
            if is_converged := residual_norm < threshold:
                break
    else:
        values, vectors = compute_eigh(hessenberg[:-1])
        residual_norm = abs(hessenberg[-1, -1] * vectors[-1, 0])
        is_converged = size < max_iterations  # The subspace is invariant.
    vector = (convert_like(vectors[:, 0], basis) @ basis).reshape(start.shape)
    return RitzPair(float(values[0]), vector, float(residual_norm), is_converged, hessenberg)


def solve_by_gmres(apply_operator: LinearMap, rhs: Array, start: Array, atol: float) -> Array:
    """Run restarted GMRES until the norm of the residual is below `atol`, or stagnates."""
    solution = start
    previous_norm = math.inf
    for _ in range(MAX_GMRES_CYCLES):
        residual = rhs - apply_operator(solution)
        norm = math.sqrt(compute_squared_norm(residual))
        if not atol < norm < GMRES_STALL_RATIO * previous_norm:
            break
        for basis, hessenberg in iterate_arnoldi(apply_operator, residual, GMRES_BASIS_SIZE):
            is_checked = len(basis) % GMRES_CHECK_INTERVAL == 0
            if is_checked and _minimize_residual(hessenberg, norm)[1] < atol:
                break
        coefficients, _ = _minimize_residual(hessenberg, norm)
        solution = solution + (convert_like(coefficients, basis) @ basis).reshape(start.shape)
        previous_norm = norm
    return solution


def solve_by_conjugate_gradients(
    apply_operator: LinearMap,
    apply_preconditioner: LinearMap,
    rhs: Array,
    reduction: float,
    max_iterations: int,
) -> Array:
    """Solve a positive definite system from zero, until the residual has shrunk by `reduction`.

    The residual is measured in the norm of the preconditioner, which approximates the inverse.
    """
    residual, exponent = extract_exponent(rhs, policy=Rescaling.ALWAYS)
    solution = build_zeros(rhs.shape, rhs)
    direction = apply_preconditioner(residual)
    squared_norm = _compute_real_inner(residual, direction)
    threshold = reduction**2 * squared_norm
    for _ in range(max_iterations):
        image = apply_operator(direction)
        if not (curvature := _compute_real_inner(direction, image)) > 0:
            break
        solution = solution + (squared_norm / curvature) * direction
        residual = residual - (squared_norm / curvature) * image
        preconditioned = apply_preconditioner(residual)
        previous_squared_norm = squared_norm
        if (squared_norm := _compute_real_inner(residual, preconditioned)) <= threshold:
            break
        direction = preconditioned + (squared_norm / previous_squared_norm) * direction
    return Scaled(solution, exponent).align_mantissa(0)


def _compute_real_inner(first: Array, second: Array) -> float:
    return float((first.reshape(-1).conj() @ second.reshape(-1)).real)


def iterate_arnoldi(
    apply_operator: LinearMap,
    start: Array,
    max_iterations: int,
    is_hermitian: bool = False,
    start_image: Array | None = None,
) -> Iterator[tuple[Array, Array]]:
    """Yield k orthonormal rows after k products, and the (k + 1, k) Hessenberg matrix on them.

    The iteration ends early on an invariant subspace. `start_image` saves the first product.
    """
    dimension = math.prod(start.shape)
    max_size = min(max_iterations, dimension)
    basis = build_zeros((max_size, dimension), start)
    hessenberg = np.zeros((max_size + 1, max_size), to_numpy(basis[:1, :1]).dtype)
    breakdown_ratio = ROUNDING_UNITS * get_precision(start.dtype).eps
    vector = start.reshape(-1)
    norm = math.sqrt(compute_squared_norm(start))
    for k in range(max_size):
        basis = set_slice(basis, k, vector / norm)
        rows = basis[: k + 1]
        if k == 0 and start_image is not None:
            vector = start_image.reshape(-1) / norm
        else:
            vector = apply_operator(basis[k].reshape(start.shape)).reshape(-1)
        # Gram-Schmidt runs twice. A Hermitian image is large only along the last two rows.
        for first in (max(k - 1, 0) if is_hermitian else 0, 0):
            overlaps = (rows[first:] @ vector.conj()).conj()
            vector = vector - overlaps @ rows[first:]
            hessenberg[first : k + 1, k] += to_numpy(overlaps)
        norm = math.sqrt(compute_squared_norm(vector))
        hessenberg[k + 1, k] = norm
        yield rows, hessenberg[: k + 2, : k + 1]
        if norm <= breakdown_ratio * abs(hessenberg[:, k]).max():
            return


def _run_restarted_lanczos(
    apply_operator: LinearMap,
    start: Array,
    start_image: Array | None,
    max_iterations: int,
    tolerance: float,
    reduction: float,
) -> RitzPair:
    while True:
        cycle_length = min(max_iterations, MAX_BASIS_SIZE)
        pair = run_lanczos(apply_operator, start, cycle_length, tolerance, reduction, start_image)
        _require_hermitian(pair.hessenberg)
        max_iterations -= cycle_length
        if pair.is_converged or not pair.residual_norm or cycle_length >= math.prod(start.shape):
            return pair._replace(is_converged=True)
        if not max_iterations:
            return pair
        # The next cycle measures its reduction from the residual that this one ends with.
        reduction *= float(abs(pair.hessenberg[1, 0])) / pair.residual_norm
        start = pair.vector
        start_image = None


def _read_start(start: Any) -> Array:
    array = unify_arrays([read_array(start, "start")])[0]
    mantissa = extract_exponent(array, "start", Rescaling.ALWAYS).mantissa
    if not (squared_norm := compute_squared_norm(mantissa)):
        raise ArgumentError("start is zero, so it spans no Krylov subspace. Pass a random array.")
    return mantissa / math.sqrt(squared_norm)


def _compute_image(apply_operator: LinearMap, vector: Array, keeps_type: bool = False) -> Array:
    """Call a user's operator, on a copy that it may overwrite, and validate the image."""
    description = "The result of apply_operator"
    image = read_array(apply_operator(copy_array(vector)), description)
    require_untracked(image, "find_lowest_eigenpair()")
    if tuple(image.shape) != tuple(vector.shape):
        raise ArgumentError(
            f"{description} has shape {tuple(image.shape)}, but start has shape "
            f"{tuple(vector.shape)}."
        )
    if not have_same_type([image, vector]):
        image = unify_arrays([image, vector])[0]
        if keeps_type and image.dtype != vector.dtype:
            raise ArgumentError(
                f"{description} changed from {vector.dtype} to {image.dtype} between two calls. "
                f"Convert start to {image.dtype}."
            )
    require_finite(image, description)
    return image


def _require_hermitian(hessenberg: Array) -> None:
    matrix = hessenberg[:-1]
    max_asymmetry = get_precision(matrix.dtype).eps ** MAX_ASYMMETRY_POWER
    asymmetry = abs(matrix - conjugate_transpose(matrix)).max()
    # A single image may be all rounding error, if `start` is in the null space.
    if len(matrix) > 1 and asymmetry > max_asymmetry * abs(matrix).max():
        raise ArgumentError(
            "apply_operator is not Hermitian: on the Krylov subspace of start, its relative "
            f"asymmetry is {asymmetry / abs(matrix).max():.1e}."
        )


def _minimize_residual(hessenberg: Array, initial_norm: float) -> tuple[Array, float]:
    """Return the GMRES coefficients, and the norm of the residual that they leave."""
    rhs = initial_norm * np.eye(len(hessenberg))[0]
    coefficients = np.linalg.lstsq(hessenberg, rhs)[0]
    return coefficients, float(np.linalg.norm(hessenberg @ coefficients - rhs))
