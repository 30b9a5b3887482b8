"""Linear systems: sweeps until the true residual is small, stalls, or is rounding error."""

import warnings
from collections.abc import Iterator

from tnet.algebra.matching import align_to_reference, unify_networks
from tnet.algebra.norms import compute_scaled_norm
from tnet.backend.dtypes import get_precision
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import use_full_precision
from tnet.errors import AccuracyError, ConvergenceWarning, StructureError
from tnet.graph.network import (
    Approximation,
    Network,
    get_reference_array,
    require_network,
)
from tnet.linalg.truncation import MaxRank, TruncationOptions
from tnet.operators.alignment import align_operator
from tnet.operators.products import adjoint, multiply_exactly
from tnet.rewrites.cancellation import center_tree
from tnet.solvers.galerkin import run_galerkin_sweeps
from tnet.solvers.residuals import Iterate, LinearSystem, select_better
from tnet.solvers.tree_operators import require_tree_operator
from tnet.validation import check_integer


@refuse_gradients
@use_full_precision
def solve(
    operator: Network,
    right: Network,
    max_rank: MaxRank = None,
    rtol: float | None = None,
    n_sweeps: int = 30,
    progress: bool | None = None,
    start: Network | None = None,
) -> Approximation:
    """Solve `operator · x = right` for a network x, and measure its true residual.

    Two-site sweeps solve projections of the system, and enrich each bond with the residual. If that
    fails, as it can far from positive definite, they run on the normal equations, whose operator
    has the squared ranks. A sweep takes time linear in the number of nodes.

    Parameters
    ----------
    operator : Network
        A square operator on a chain or any other tree, with each row and its column on one node.
    right : Network
        The right-hand side, on the same graph.
    max_rank : int, sequence or mapping, optional
        The largest size of every bond, or of each. It takes precedence over `rtol`.
    rtol : float, optional
        The bound on the relative residual. By default eps^⅔, or as near as rounding allows.
    n_sweeps : int, default 30
        The limit on the sweeps for each of the two forms of the system.
    progress : bool, optional
        Whether to show a bar. By default it appears if the call is slow.
    start : Network, optional
        A first guess on the same graph; by default `right`.

    Returns
    -------
    Approximation
        The solution as `network`, and ‖A·x − b‖ / ‖b‖ as `error`.

    Raises
    ------
    StructureError
        If `operator` is not a square operator on a tree, or `right` or `start` is not a state on
        its graph.
    AccuracyError
        If `max_rank` is None and the final residual exceeds `rtol`.
    GradientError
        If an input tracks gradients.

    Warns
    -----
    ConvergenceWarning
        If neither `max_rank` nor `rtol` is given, and the residual stays far above rounding error.

    References
    ----------
    S. V. Dolgov and D. V. Savostyanov, "Alternating minimal energy methods for linear systems in
    higher dimensions", SIAM Journal on Scientific Computing 36, A2248 (2014).

    Examples
    --------
    >>> import numpy as np, tnet
    >>> a = tnet.tt_matrix_svd(np.diag([1, 2, 4, 8]), (2, 2)).network
    >>> tnet.contract(solve(a, tnet.tt_svd(np.ones((2, 2))).network).network).round(9)
    array([[1.   , 0.5  ],
           [0.25 , 0.125]])
    """
    require_tree_operator(operator)
    operator, _ = align_operator(operator, right)
    rhs = right.promoted(get_reference_array(operator))
    if len(rhs.outputs) == len(operator.outputs):
        raise StructureError("right must be a state, not a second operator.")
    if start is not None:
        rhs, start = unify_networks([rhs, require_network(start)])
        start = align_to_reference(start, rhs)
    options = TruncationOptions.read_arguments(
        max_rank, rtol or get_precision(rhs.dtype).gram_floor, rhs.bonds, rhs.dtype
    )
    n_sweeps = check_integer(n_sweeps, "n_sweeps")

    system = LinearSystem(operator, rhs, options)
    best = _find_solution(system, start, n_sweeps, progress)
    if max_rank is None:
        message = f"The residual stays at {best.residual:.1e}. The operator may be near singular."
        if rtol and best.residual > rtol:
            raise AccuracyError(f"rtol={rtol:g} was not reached. {message}")
        if not rtol and not system.is_accurate(best):
            # The caller is beyond the two decorators.
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return Approximation(best.network, best.residual)


def _find_solution(
    system: LinearSystem, start: Network | None, max_sweeps: int, progress: bool | None
) -> Iterate:
    """Return the iterate of least residual, from as many forms of `system` as are needed."""
    best = system.build_zero_iterate()
    guess = None
    if start is not None and compute_scaled_norm(start).mantissa:
        iterate = system.evaluate_iterate(start)
        best = select_better(best, iterate)
        guess = iterate.network
    if best.residual <= system.options.rtol:
        return best
    for operator, rhs in _iterate_forms(system):
        best = run_galerkin_sweeps(system, operator, rhs, guess or rhs, best, max_sweeps, progress)
        if system.is_accurate(best):
            break
    return best


def _iterate_forms(system: LinearSystem) -> Iterator[tuple[Network, Network]]:
    """Yield the operator and the right-hand side of `system`, then of its normal equations."""
    builder, _, _ = center_tree(system.rhs, next(iter(system.rhs.nodes)), "it is no state")
    rhs = builder.build_network()
    yield system.operator, rhs
    operator_adjoint = adjoint(system.operator)
    normal_operator = multiply_exactly(operator_adjoint, system.operator)
    yield normal_operator, multiply_exactly(operator_adjoint, rhs)
