"""The stages of a topology search: trees, exact graphs, several starts with loops, and the best."""

import math
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from tnet.decomposition.budgets import Budget, estimate_sweep_seconds
from tnet.decomposition.candidates import Problem
from tnet.decomposition.loops import (
    MAX_EXACT_RTOL,
    START_SIZE_SHARE,
    build_uniform_network,
    compute_expected_size,
)
from tnet.graph.network import Approximation
from tnet.graph.structure import Structure
from tnet.progress import ProgressMeter
from tnet.search.exact_graphs import Ranks, measure_rank_bounds
from tnet.search.exact_stage import ExactStage
from tnet.search.spectra import UnfoldingSpectra
from tnet.search.standard_form import close_chain
from tnet.search.starts import (
    bound_ring_rank,
    build_ring_ranks,
    build_structure,
    find_ring_order,
    list_tree_modes,
)
from tnet.search.tasks import Task, TaskResult

REFERENCE_SECONDS = 48.0
"""The default budget for the stages with loops, in modelled seconds, at `REFERENCE_ENTRIES`."""

REFERENCE_ENTRIES = 1e5
"""The default budget grows with the square root of the number of entries over this."""

BUDGET_FACTOR_RANGE = (1.0, 2.5)
"""The limits on that growth."""

MAX_SPECTRAL_MODES = 9
"""With more modes, there are too many unfoldings and cyclic orders to visit them all."""

SPECTRUM_COST_PER_SECOND = 4e8
"""All spectra are computed if their cost is at most this for each second of the budget."""

EXACT_STAGE_SHARE = 0.7
"""The share of the budget that the fits of exact graphs may take."""

COLD_STAGE_SHARE = 0.65
"""The share of the remaining budget for searches from new starts. The best gets the rest."""

RING_START_SHARE = 0.8
"""A ring starts at this share of the expected size. On real data, smaller ones end worse."""

MAX_RESTART_FRACTION = 0.7
"""After this share of the budget, a new start could no longer catch up with the best."""

MAX_STALL_RATIO = 0.995
"""The search ends after a round that lowers neither the size nor the error below this ratio."""

MIN_GAP_RTOL = 1e-6
"""Gaps are sought in the weights that Gram matrices resolve, also under a tighter tolerance."""

MIN_SWEEPS_PER_START = 2000
"""With fewer sweeps for each, one start does better than several."""

PARALLEL_TASK_COUNT = 8
"""Under a deadline, an executor gets this many tasks in a stage, and runs those that it can."""


class LoopSearch:
    """The stages with loops, after the best tree. `problem` receives every improvement.

    `spectra` are those of a dense source, and `deadline` is a value of `time.time()`.
    """

    def __init__(
        self,
        problem: Problem,
        spectra: UnfoldingSpectra | None,
        family: str,
        deadline: float | None,
        executor: Any,
        rng: np.random.Generator,
        meter: ProgressMeter,
    ) -> None:
        self.problem = problem
        self.tree = problem.best
        self.family = family
        self.executor = executor
        self.rng = rng
        self.meter = meter
        factor = np.clip(
            math.sqrt(min(math.prod(self.tree.network.shape), 1e300) / REFERENCE_ENTRIES),
            *BUDGET_FACTOR_RANGE,
        )
        seconds = REFERENCE_SECONDS * factor if deadline is None else deadline - time.time()
        self.budget = Budget(seconds, deadline)
        self.spectra = (
            spectra if spectra is not None and self._can_afford_spectra(spectra) else None
        )
        self.ring_orders = [list_tree_modes(self.tree.network), list(range(len(self._outputs)))]

    @property
    def _outputs(self) -> tuple[str, ...]:
        return self.tree.network.outputs

    def _can_afford_spectra(self, spectra: UnfoldingSpectra) -> bool:
        if spectra.x.ndim > MAX_SPECTRAL_MODES:
            return False
        cost = sum(map(spectra.estimate_cost, range(1, 1 << spectra.x.ndim - 1)))
        return cost <= SPECTRUM_COST_PER_SECOND * self.budget.seconds

    def run_stages(self) -> None:
        """Search until the budget ends, every start has stalled, or an exact network is found."""
        if self.spectra is not None:
            rtol = self.problem.goal.rtol
            if self.problem.goal.max_parameters is not None:
                rtol = max(rtol, self.tree.error / 2)
            self.ring_orders.insert(0, find_ring_order(self.spectra, rtol))
            if self._find_exact_network(self.spectra):
                return
        while self.budget.fraction < 1:
            previous = self.problem.best
            can_restart = self.budget.fraction < MAX_RESTART_FRACTION
            if can_restart and self._run_tasks(self._list_cold_starts(), COLD_STAGE_SHARE):
                return
            self._run_tasks([self._get_warm_start()], 1.0)
            if self._has_stalled(previous):
                return

    def _has_stalled(self, previous: Approximation) -> bool:
        """Return whether neither the size nor an error above `rtol` has clearly fallen."""
        net, error = self.problem.best
        if net.n_parameters <= MAX_STALL_RATIO * previous.network.n_parameters:
            return False
        return error >= MAX_STALL_RATIO * previous.error or error <= self.problem.goal.rtol

    def _build_structure(self, ranks: Ranks) -> Structure:
        return build_structure(ranks, self._outputs, self.tree.network.shape)

    def _find_exact_network(self, spectra: UnfoldingSpectra) -> bool:
        """Fit the graphs that the spectra suggest. Return whether the search can end."""
        rtol = self.problem.goal.rtol
        bounds = measure_rank_bounds(spectra, max(rtol, MIN_GAP_RTOL))
        if not (bounds.is_tight.any() or self.tree.error <= MAX_EXACT_RTOL):
            return False
        budget = Budget(EXACT_STAGE_SHARE * self.budget.seconds, self.budget.deadline)
        budget.start_clock()
        on_sweep = partial(self._show_progress, budget)
        rank = bound_ring_rank(self.ring_orders[0], bounds) if bounds.is_tight.any() else None
        ring = None if rank is None else build_ring_ranks(self.ring_orders[0], rank)
        stage = ExactStage(self.problem, bounds, budget, self.rng, on_sweep)
        is_explained = stage.search_graphs(self.family, ring)
        self.budget.add_work(budget.spent_seconds)
        return is_explained

    def _list_cold_starts(self) -> list[Approximation]:
        """Return as many starts as the budget allows, each with its rough error.

        The best tree is the best start on real data. An exact tree is far larger than an exact
        network with loops, and has no path toward it, so then small rings come first.
        """
        expected_size = compute_expected_size(self.problem)
        rings = [self._build_structure(build_ring_ranks(order, 1)) for order in self.ring_orders]
        typical = build_uniform_network(rings[0], expected_size, {}, self.rng)
        sweep_seconds = 2 * estimate_sweep_seconds(typical, self.problem.exact_target)
        stage_seconds = COLD_STAGE_SHARE * (self.budget.seconds - self.budget.spent_seconds)
        count = max(int(stage_seconds / (MIN_SWEEPS_PER_START * sweep_seconds)), 1)
        is_tree_exact = self.tree.error <= MAX_EXACT_RTOL
        size = expected_size * (START_SIZE_SHARE if is_tree_exact else RING_START_SHARE)
        starts = [Approximation(build_uniform_network(x, size, {}, self.rng), 1.0) for x in rings]
        is_tree_first = self.family == "any" and not is_tree_exact
        starts.insert(0 if is_tree_first else 2, self._enter_family(self.tree))
        return starts if self._is_parallel else starts[:count]

    def _get_warm_start(self) -> Approximation:
        return self._enter_family(self.problem.best)

    def _enter_family(self, result: Approximation) -> Approximation:
        net = close_chain(result.network) if self.family == "ring" else result.network
        return Approximation(net, max(result.error, self.tree.error))

    @property
    def _is_parallel(self) -> bool:
        """Whether tasks share the time of their stage, instead of dividing it."""
        return self.executor is not None and self.budget.deadline is not None

    def _run_tasks(self, starts: Sequence[Approximation], share: float) -> bool:
        """Search from each start in `share` of the time left. Return whether one ended exactly."""
        seconds = share * (self.budget.seconds - self.budget.spent_seconds)
        deadline = None if self.budget.deadline is None else time.time() + seconds
        if self._is_parallel:
            starts = [starts[k % len(starts)] for k in range(PARALLEL_TASK_COUNT)]
        else:
            seconds /= len(starts)
        tasks = [
            Task(
                self.problem,
                self.family,
                *start,
                Budget(seconds, deadline),
                int(self.rng.integers(1 << 62)),
            )
            for start in starts
        ]
        previous = self.problem.best
        with closing(self._iterate_results(tasks)) as results:
            for result in results:
                for improvement in result.improvements:
                    self.problem.record_result(improvement)
                self.budget.add_work(result.seconds)
                if result.is_exact and self.problem.best is not previous:
                    return True
        return False

    def _iterate_results(self, tasks: list[Task]) -> Generator[TaskResult]:
        if self.executor is None:
            for task in tasks:
                on_sweep = partial(self._show_progress, task.budget)
                yield task.run_search(self.problem.record_result, on_sweep)
            return
        futures = [self.executor.submit(Task.run_search, task) for task in tasks]
        try:
            for future in futures:
                yield future.result()
                self.meter.set_fraction(self.budget.fraction)
        finally:
            for future in futures:
                future.cancel()

    def _show_progress(self, stage: Budget) -> None:
        pending_seconds = stage.spent_seconds if stage.deadline is None else 0.0
        self.meter.set_fraction(self.budget.fraction + pending_seconds / self.budget.seconds)
