"""Fitting a network to a target by alternating least squares (ALS), on any graph."""

from typing import Any, NamedTuple

import numpy as np

from tnet.algebra.matching import unify_networks
from tnet.backend.conversion import read_array, unify_arrays
from tnet.backend.dtypes import get_precision
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import Array, get_namespace, use_full_precision
from tnet.contraction.execution import contract_scaled
from tnet.errors import ArgumentError, StructureError
from tnet.fitting.annealing import (
    COLD_SCHEDULE,
    AnnealedFit,
    compute_error_resolution,
    run_annealed_als,
)
from tnet.fitting.rule import ALSRule, ALSState, StoppingCriterion
from tnet.fitting.targets import DenseTarget, MaskedTarget, NetworkTarget, Target
from tnet.graph.builder import NetworkBuilder
from tnet.graph.isomorphism import require_same_outputs
from tnet.graph.network import (
    Approximation,
    Network,
    get_graph,
    get_reference_array,
    require_network,
)
from tnet.linalg.scaled import Rescaling, Scaled, rescale_mantissa, unify_with_exponents
from tnet.rewrites.balancing import balance_if_graded
from tnet.rewrites.steps import restore_local_labels, sum_local_labels
from tnet.sweeping.driver import run_sweeps
from tnet.sweeping.schedules import build_schedule
from tnet.validation import check_integer, check_nonnegative

MAX_SWEEPS = 200
"""ALS converges only linearly, so this bounds the time of a fit that keeps gaining a little."""

MIN_RELATIVE_GAIN = 1e-3
"""By default a fit has stalled once a sweep lowers its error by less than this share."""

GOAL_ROUNDING_UNITS = 4
"""By default a fit has converged at an error of this many eps, which no sweep could lower."""

PRUNING_RIDGE = 1e-3
"""Below this error the annealed ridge is too weak to remove the terms of surplus ranks, which
cancel only slowly. A fixed ridge of this size removes them."""

MIN_EXACT_ESTIMATE_POWER = 1 / 3
"""A squared estimate above eps to this power keeps two thirds of its digits after cancelling."""


class ALSResult(NamedTuple):
    """A fitted network, its relative error, and whether that is exact or only good to √eps."""

    network: Network
    error: float
    is_error_exact: bool

    def to_approximation(self, target: Target) -> Approximation:
        """Return the network with its true error, which is measured unless it is known."""
        error = self.error if self.is_error_exact else target.measure_error(self.network)
        return Approximation(self.network, error)


@refuse_gradients
@use_full_precision
def fit(
    net: Network,
    target: Network | Array,
    n_sweeps: int | None = None,
    mask: Array | None = None,
    ridge: float = 0.0,
    progress: bool | None = None,
) -> Approximation:
    """Fit a network to a target by alternating least squares, keeping its graph and ranks.

    Each node in turn is set to its least-squares optimum. On loops without a mask, a fit of 50 or
    more sweeps starts with a decaying ridge and extrapolation, which avoid most local minima and
    plateaus. The result is never worse than `net`.
    On a tree a step needs no linear solve. With loops or a mask, it
    costs the cube of the product of the node's bond sizes.

    Parameters
    ----------
    net : Network
        The starting point, such as one from `random`.
    target : array_like or Network
        An array, or a network on any graph, of the shape of `net`.
    n_sweeps : int, optional
        The number of sweeps. By default they run until one gains under 0.1%, or 200 plain ones
        are done.
    mask : array_like of bool, optional
        True where `target` is known. Other entries are ignored, and may be NaN. A NumPy masked
        array brings its own mask.
    ridge : float, default 0
        A penalty on each node's squared norm, relative to the mean of its Gram matrix's diagonal.
        With a mask and noisy data, about 0.01 keeps the unknown entries bounded.
    progress : bool, optional
        Whether to show a bar. By default it appears if the call is slow.

    Returns
    -------
    Approximation
        The fitted network and its true relative error; with a mask, that on the known entries.

    Raises
    ------
    StructureError
        If `target` has another shape than `net`.
    ArgumentError
        If `mask` is not booleans of that shape with at least one True.
    NonFiniteError
        If `net` or a known entry of `target` is NaN or infinite.
    TooLargeError
        If the normal equations of a node do not fit in memory.
    GradientError
        If an input tracks gradients.

    References
    ----------
    S. Holtz, T. Rohwedder and R. Schneider, "The alternating linear scheme for tensor optimization
    in the tensor train format", SIAM Journal on Scientific Computing 34, A683 (2012).

    Examples
    --------
    >>> import tnet
    >>> ring = tnet.patterns.ring(4)
    >>> x = tnet.contract(tnet.random(ring, 5, rank=2, rng=0))
    >>> fit(tnet.random(ring, 5, rank=3, rng=1), x).error < 1e-6
    True
    """
    max_sweeps = MAX_SWEEPS if n_sweeps is None else check_integer(n_sweeps, "n_sweeps", 0)
    start, fit_target = _read_problem(require_network(net), target, mask)
    ridge = check_nonnegative(ridge, "ridge")
    criterion = None
    if n_sweeps is None:
        goal = GOAL_ROUNDING_UNITS * get_precision(start.dtype).eps
        criterion = StoppingCriterion(goal, MIN_RELATIVE_GAIN)
    if max_sweeps >= COLD_SCHEDULE.sweep_count and not isinstance(fit_target, MaskedTarget):
        start, sweep_count = _anneal_loops(start, fit_target, ridge, n_sweeps, progress)
        max_sweeps -= 0 if n_sweeps is None else sweep_count
    result = run_als(start, fit_target, criterion, max_sweeps, ridge, progress)
    fitted, error = result.to_approximation(fit_target)
    return Approximation(restore_local_labels(fitted, net), error)


def run_als(
    net: Network,
    target: Target,
    criterion: StoppingCriterion | None,
    max_sweeps: int,
    ridge: float = 0.0,
    progress: bool | None = False,
) -> ALSResult:
    """Sweep with `ALSRule`. The traces and sums within each node of `net` are taken first."""
    start = _prepare_start(net)
    schedule = build_schedule(start, n_sites=1)
    is_centered = schedule.is_tree and len(schedule.forest) == 1
    rule = ALSRule(get_graph(start), target, is_centered, criterion, ridge)
    result = run_sweeps(
        start,
        rule,
        n_sites=1,
        max_sweeps=max_sweeps,
        tolerance=None,
        state=ALSState(),
        schedule=schedule,
        progress=progress,
    )
    state: ALSState = result.state
    error = state.errors[-1] if state.errors else 1.0
    if state.solution is not None:
        error = rule.estimate_error(state)
    # With an identity as the Gram matrix and a dense target, only the last subtraction can cancel.
    is_estimate_exact = (
        is_centered
        and isinstance(target, DenseTarget)
        and get_precision(start.dtype).eps ** MIN_EXACT_ESTIMATE_POWER < error**2 < 1
    )
    return ALSResult(result.network, error, state.is_error_measured or is_estimate_exact)


def _anneal_loops(
    net: Network, target: Target, ridge: float, max_sweeps: int | None, progress: bool | None
) -> tuple[Network, int]:
    """Return the better of `net` and, if it has loops, its annealed fit, and the sweeps taken."""
    start = _prepare_start(net)
    if build_schedule(start, n_sites=1).is_tree:
        return net, 0
    error = target.measure_error(start)
    if error <= compute_error_resolution(start):
        return net, 0
    # One sweep is left for the plain fit that follows, which removes the bias of the ridge.
    limit = None if max_sweeps is None else max_sweeps - 1
    fitted = run_annealed_als(
        start, target, COLD_SCHEDULE, error=error, ridge=ridge, max_sweeps=limit, progress=progress
    )
    if max_sweeps is None and compute_error_resolution(start) < fitted.error < PRUNING_RIDGE:
        fitted = _prune_surplus_terms(fitted, target, ridge)
    return fitted.network if fitted.error < error else net, fitted.sweep_count


def _prune_surplus_terms(fitted: AnnealedFit, target: Target, ridge: float) -> AnnealedFit:
    """Return the better of `fitted` and a fit that a fixed ridge has first freed of weak terms."""
    pruned = run_annealed_als(
        fitted.network, target, COLD_SCHEDULE, error=fitted.error, ridge=ridge + PRUNING_RIDGE
    )
    refitted = run_annealed_als(
        pruned.network, target, COLD_SCHEDULE, error=pruned.error, ridge=ridge
    )
    return min(fitted, refitted, key=lambda result: result.error)


def _prepare_start(net: Network) -> Network:
    """Return `net` in a moderate gauge, with the traces and sums within each node taken."""
    builder = NetworkBuilder(balance_if_graded(net))
    sum_local_labels(builder)
    return builder.build_network()


def _read_problem(net: Network, target: Any, mask: Array | None) -> tuple[Network, Target]:
    """Return the starting point and the target in one dtype."""
    if isinstance(target, Network | Approximation):
        require_same_outputs(net, other := require_network(target))
        if mask is None:
            net, other = unify_networks([net, other])
            return net, NetworkTarget(other)
        x, exponent = contract_scaled(other)
    else:
        if isinstance(target, np.ma.MaskedArray) and mask is None:
            mask = ~np.ma.getmaskarray(target)
            target = target.data
        x = read_array(target, "The target")
        exponent = 0
    if tuple(x.shape) != net.shape:
        raise StructureError(f"The network has shape {net.shape}, but the target {tuple(x.shape)}.")
    net = net.promoted(x)
    (x, _), (narrowing_exponent, _) = unify_with_exponents([x, get_reference_array(net)])
    if mask is not None:
        mask = _read_mask(mask, x)
        x = get_namespace(x).where(mask, x, 0)
    scaled = rescale_mantissa(
        Scaled(x, exponent + narrowing_exponent), Rescaling.EAGER, "The target, outside any mask,"
    )
    return net, DenseTarget(scaled) if mask is None else MaskedTarget(scaled, mask)


def _read_mask(mask: Any, x: Array) -> Array:
    mask = unify_arrays([read_array(mask, "mask"), x])[0]
    is_boolean = ((mask == 0) | (mask == 1)).all()
    if tuple(mask.shape) != tuple(x.shape) or not is_boolean or not mask.any():
        raise ArgumentError(f"mask must be booleans of shape {tuple(x.shape)}, True where known.")
    return mask == 1
