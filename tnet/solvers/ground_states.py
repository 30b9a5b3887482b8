"""Ground states: the lowest result of exact diagonalization and of DMRG from several starts."""

import math
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np

from tnet.algebra.norms import compute_scaled_distance, compute_scaled_norm, norm
from tnet.backend.dtypes import get_precision
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import use_full_precision
from tnet.errors import ArgumentError, ConvergenceWarning
from tnet.graph.network import Network, get_reference_array
from tnet.linalg.scaled import Scaled, compute_ratio
from tnet.linalg.truncation import ROUNDING_UNITS, MaxRank, TruncationOptions
from tnet.operators.alignment import align_operator
from tnet.operators.products import adjoint, expectation
from tnet.solvers.dmrg import ENERGY_ROUNDING_UNITS, DmrgResult, run_dmrg
from tnet.solvers.exact import find_exact_ground_state
from tnet.solvers.search import is_entangled, is_short_range_chain, search_lowest_state
from tnet.solvers.tree_operators import (
    compute_energy,
    compute_rms_singular_value,
    draw_random_state,
    require_tree_operator,
)
from tnet.validation import check_integer

START_RANK = 4
"""The rank of a random start. It is small since DMRG grows the bonds as it needs them."""

MAX_ASYMMETRY_POWER = 0.7
"""An operator is not Hermitian if ‖H − Hᴴ‖ / ‖H‖ exceeds eps to this power, which leaves a
margin for the rounding error of its construction."""

MAX_TIE_POWER = 2 / 3
"""Energies count as equal only within eps to this power. In single precision, the rounding error
of a pass would otherwise hide real differences."""


class GroundState(NamedTuple):
    """The result of `ground_state`.

    Attributes
    ----------
    energy : float
        The expectation value in `state`, which is never below the true lowest eigenvalue.
    state : Network
        The state, of norm 1.
    """

    energy: float
    state: Network


@refuse_gradients
@use_full_precision
def ground_state(
    operator: Network,
    max_rank: MaxRank = None,
    rtol: float | None = None,
    start: Network | None = None,
    n_sweeps: int = 30,
    progress: bool | None = None,
) -> GroundState:
    """Find the lowest eigenvalue and its eigenvector, for a Hermitian operator on a tree.

    A space of up to 16,384 dimensions is solved whole, by Lanczos. A larger one is searched at low
    rank, with competing states kept in the bonds, unless it is a chain of short range whose state
    from a random start is entangled. Two-site DMRG runs until a pass with expanded bonds gains
    less than truncation can resolve. On a chain, a sweep takes time linear in the number of sites
    and cubic in the rank.

    Parameters
    ----------
    operator : Network
        The Hamiltonian, on a chain or any other tree, with each row and its column on one node.
    max_rank : int, sequence or mapping, optional
        The largest size of every bond, or of each.
    rtol : float, optional
        The relative error that each split may make. By default √eps, which changes the energy by
        no more than rounding does.
    start : Network, optional
        A guess on the same graph. DMRG runs from it as well, and that result is kept unless its
        energy is higher.
    n_sweeps : int, default 30
        The limit on the sweeps of each DMRG run.
    progress : bool, optional
        Whether to show a bar. By default it appears if the call is slow.

    Returns
    -------
    GroundState
        With `energy` and the normalized `state`.

    Raises
    ------
    StructureError
        If `operator` is not a square operator on a tree, or `start` is on another graph.
    ArgumentError
        If `operator` is not Hermitian, or `start` is zero.
    RangeError
        If the energy is beyond the range of floats.
    GradientError
        If an input tracks gradients.

    Warns
    -----
    ConvergenceWarning
        If the energy still changes after `n_sweeps` sweeps.

    References
    ----------
    S. R. White, "Density matrix formulation for quantum renormalization groups", Physical Review
    Letters 69, 2863 (1992).

    C. Hubig, I. P. McCulloch, U. Schollwöck and F. A. Wolf, "Strictly single-site DMRG algorithm
    with subspace expansion", Physical Review B 91, 155115 (2015).

    Examples
    --------
    >>> import numpy as np, tnet
    >>> x, z = np.array([[0, 1], [1, 0]]), np.diag([1, -1])
    >>> round(ground_state(tnet.local_operator([(3, {0: x, 1: x}), (4, {0: z})], 2)).energy, 9)
    -5.0
    """
    require_tree_operator(operator)
    eps = get_precision(operator.dtype).eps
    operator_norm = compute_scaled_norm(operator)
    asymmetry = compute_ratio(compute_scaled_distance(operator, adjoint(operator)), operator_norm)
    if asymmetry > eps**MAX_ASYMMETRY_POWER:
        raise ArgumentError(f"The operator is not Hermitian: ‖H − Hᴴ‖ / ‖H‖ is {asymmetry:.1e}.")
    if start is not None:
        expectation(operator, start)  # Raises if `start` is zero or has another shape.
        operator, _ = align_operator(operator, start)
        start = start.promoted(get_reference_array(operator))
    options = TruncationOptions.read_arguments(
        max_rank,
        math.sqrt(eps) if rtol is None else rtol,
        (operator if start is None else start).bonds,
        operator.dtype,
    )
    n_sweeps = check_integer(n_sweeps, "n_sweeps")

    # In this unit of energy, the eigenvalues have a mean square near 1.
    exponent = compute_rms_singular_value(operator, operator_norm).exponent
    results = _run_solvers(
        operator.times_two_to(-exponent), start, options, n_sweeps, progress, eps
    )
    best = _select_lowest(results, eps)
    if best.unconverged_change:
        change = Scaled(best.unconverged_change, exponent).align_mantissa(0)
        warnings.warn(
            f"The energy still changed by {change:.1e} in sweep {n_sweeps}. Raise n_sweeps, or "
            "pass the result as start.",
            ConvergenceWarning,
            stacklevel=4,  # The caller is beyond the two decorators.
        )
    energy = Scaled(np.float64(best.energy), exponent).value("The energy", "Rescale the operator.")
    return GroundState(float(energy), best.network / norm(best.network))


def _run_solvers(
    operator: Network,
    start: Network | None,
    options: TruncationOptions,
    max_sweeps: int,
    progress: bool | None,
    eps: float,
) -> list[DmrgResult]:
    """Return the result from `start`, and those of as many other methods as are needed."""
    run_from = partial(
        run_dmrg, operator, options=options, max_sweeps=max_sweeps, progress=progress
    )
    results = [] if start is None else [run_from(start)]
    if (exact := find_exact_ground_state(operator, options)) is not None:
        if exact.error <= 2 * options.rtol + ROUNDING_UNITS * eps:
            return [*results, DmrgResult(compute_energy(operator, exact.network), exact.network)]
        results.append(run_from(exact.network))
    if is_short_range_chain(operator):
        results.append(run_from(draw_random_state(operator, START_RANK)))
        if is_entangled(results[-1].network):  # Such a chain has no classical energy barriers.
            return results
    return [*results, run_from(search_lowest_state(operator))]


def _select_lowest(results: list[DmrgResult], eps: float) -> DmrgResult:
    """Return the first result whose energy is the lowest, up to rounding error."""
    lowest = min(result.energy for result in results)
    resolution = min(ENERGY_ROUNDING_UNITS * eps, eps**MAX_TIE_POWER) * max(abs(lowest), 1)
    return next(result for result in results if result.energy <= lowest + resolution)
