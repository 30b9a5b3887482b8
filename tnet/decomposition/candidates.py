"""The fitted networks of a rank search, and the best of them whose error has been measured."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np

from tnet.decomposition.bond_removal import Removal, find_removals
from tnet.decomposition.budgets import Budget, estimate_sweep_seconds
from tnet.errors import AccuracyError
from tnet.fitting.als import MAX_SWEEPS, run_als
from tnet.fitting.annealing import (
    AnnealedFit,
    RidgeSchedule,
    compute_error_resolution,
    run_annealed_als,
)
from tnet.fitting.rule import StoppingCriterion
from tnet.fitting.targets import DenseTarget, NetworkTarget, Target
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Approximation, Network
from tnet.graph.precision import convert_network_like, promote_to_double
from tnet.linalg.goals import Goal
from tnet.linalg.scaled import Rescaling, Scaled, extract_exponent
from tnet.rewrites.steps import rescale_node

MIN_SINGLE_PRECISION_ERROR = 0.02
"""Single precision resolves a larger error to 0.1%, and is twice as fast."""

SWEEPS_PER_FIT_OVERHEAD = 3
"""Planning for new ranks, and finding their removals, take as long as this many sweeps."""

MIN_FINISHING_GAIN = 0.02
"""Sweeps toward an error that only a measurement resolves stop below this gain."""


class Candidate:
    """A fitted network. Its `error` is estimated to the resolution of its dtype."""

    def __init__(self, fit: AnnealedFit) -> None:
        self.fit = fit
        self.network = fit.network
        self.error = fit.error
        self.size = fit.network.n_parameters

    @cached_property
    def removals(self) -> dict[str, Removal]:
        """The cheapest step down for each bond."""
        return find_removals(self.fit)


class Problem:
    """A NumPy array or network to approximate, a goal, and the best result so far.

    Attributes
    ----------
    source, goal
        What is approximated, and by what measure.
    best
        The best network, which has the dtype of `source`, and its true error.
    on_improvement
        Called with each new `best`. A pickled copy does not have it.
    """

    def __init__(
        self,
        source: Scaled | Network,
        goal: Goal,
        best: Approximation,
        on_improvement: Callable[[Approximation], None] | None = None,
    ) -> None:
        self.on_improvement = on_improvement
        self.source = source
        self.goal = goal
        self.best = best

    def __reduce__(self) -> tuple[type[Problem], tuple[object, ...]]:
        return Problem, (self.source, self.goal, self.best)

    @cached_property
    def exact_target(self) -> Target:
        """The source in double precision."""
        if isinstance(self.source, Network):
            return NetworkTarget(promote_to_double(self.source))
        mantissa, exponent = self.source
        array = mantissa.astype(np.result_type(mantissa, float), copy=False)
        return DenseTarget(Scaled(array, exponent))

    @cached_property
    def single_target(self) -> Target | None:
        """A dense source in single precision, if the errors of interest are large enough."""
        error = self.goal.rtol
        if self.goal.max_parameters is not None:
            error = max(error, self.best.error / 2)
        if isinstance(self.source, Network) or error < MIN_SINGLE_PRECISION_ERROR:
            return None
        mantissa, exponent = extract_exponent(self.source.mantissa, policy=Rescaling.ALWAYS)
        array = mantissa.astype(np.complex64 if np.iscomplexobj(mantissa) else np.float32)
        return DenseTarget(Scaled(array, exponent + self.source.exponent))

    @property
    def size_limit(self) -> int:
        """The number of parameters that a better network cannot exceed."""
        net = self.best.network
        if self.best.error <= self.goal.rtol:
            return net.n_parameters
        return self.goal.max_parameters or math.prod(net.shape) * len(net.nodes)

    def is_improvement(self, size: int, error: float) -> bool:
        """Return whether a network of this size and error would replace `best`."""
        best_key = self.goal.build_sort_key(self.best.network.n_parameters, self.best.error)
        return self.goal.build_sort_key(size, error)[:3] < best_key[:3]

    def record_result(self, result: Approximation) -> bool:
        """Make `result`, whose error is true, the best one if it is. Return whether it is."""
        is_better = self.is_improvement(result.network.n_parameters, result.error)
        if is_better:
            self.best = result
            if self.on_improvement is not None:
                self.on_improvement(result)
        return is_better


class Fitter:
    """Fits networks to a problem, charges a budget for that, and reports each improvement."""

    def __init__(
        self, problem: Problem, budget: Budget, on_sweep: Callable[[], None] | None = None
    ) -> None:
        self.problem = problem
        self.budget = budget
        self.on_sweep = on_sweep
        self.target = problem.single_target or problem.exact_target
        source = problem.source
        dtype = source.dtype if isinstance(source, Network) else source.mantissa.dtype
        self._source_array = np.zeros((), dtype)
        self._double_array = np.zeros((), np.result_type(self._source_array, float))

    def fit_network(self, net: Network, schedule: RidgeSchedule, error: float = 1.0) -> Candidate:
        """Return `net`, whose error is about `error`, after a fit."""
        is_single = self.target is self.problem.single_target
        if is_single and error < MIN_SINGLE_PRECISION_ERROR / 2:
            self.target = self.problem.exact_target
        net = _normalize_nodes(convert_network_like(net, self._get_reference_array()))
        seconds = estimate_sweep_seconds(net, self.target)
        self._charge_time(SWEEPS_PER_FIT_OVERHEAD * seconds)
        fit = run_annealed_als(
            net,
            self.target,
            schedule,
            error=error,
            goal=self.problem.goal.rtol / 2,
            callback=lambda _: self._charge_time(seconds),
        )
        candidate = Candidate(fit)
        # Between two graphs that are too large to be dense, a tiny error cannot be measured.
        with suppress(AccuracyError):
            self._report_candidate(candidate)
        return candidate

    def is_within_rtol(self, candidate: Candidate) -> bool:
        """Return whether the error is within `rtol`, or too small to tell."""
        return candidate.error <= self.get_error_goal(candidate)

    def get_error_goal(self, candidate: Candidate) -> float:
        """Return `rtol`, or the least error that a fit resolves if that is larger."""
        return max(self.problem.goal.rtol, compute_error_resolution(candidate.network))

    def _get_reference_array(self) -> np.ndarray:
        return (
            self.target.x.mantissa if isinstance(self.target, DenseTarget) else self._double_array
        )

    def _charge_time(self, seconds: float) -> None:
        self.budget.add_work(seconds)
        if self.on_sweep is not None:
            self.on_sweep()
        self.budget.require_remaining()

    def _report_candidate(self, candidate: Candidate) -> None:
        """Measure a candidate that seems to be the best, in the dtype that a user would get."""
        problem = self.problem
        is_unresolved = candidate.error <= compute_error_resolution(candidate.network)
        if not problem.is_improvement(candidate.size, 0.0 if is_unresolved else candidate.error):
            return
        net = candidate.network
        if is_unresolved and candidate.error > problem.goal.rtol:
            criterion = StoppingCriterion(problem.goal.rtol / 2, MIN_FINISHING_GAIN)
            net = run_als(
                promote_to_double(net), problem.exact_target, criterion, MAX_SWEEPS
            ).network
        net = convert_network_like(net, self._source_array)
        error = problem.exact_target.measure_error(promote_to_double(net))
        problem.record_result(Approximation(net, error))


def _normalize_nodes(net: Network) -> Network:
    """Return `net` with nodes of norm near 1, since a fit lets their scales drift apart."""
    builder = NetworkBuilder(net)
    for name in net.nodes:
        rescale_node(builder, name, Rescaling.ALWAYS)
    return builder.build_network()
