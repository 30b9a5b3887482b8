"""The search for a small network that a tensor is exactly, up to noise within the tolerance."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from tnet.decomposition.budgets import Budget, BudgetExhaustedError
from tnet.decomposition.candidates import Candidate, Fitter, Problem
from tnet.decomposition.rank_search import RankSearch, SearchSpace
from tnet.errors import TooLargeError
from tnet.fitting.annealing import RidgeSchedule
from tnet.graph.random_networks import build_random_network
from tnet.search.exact_graphs import (
    ExactGraph,
    RankBounds,
    Ranks,
    find_exact_graphs,
    is_consistent,
)
from tnet.search.starts import build_structure, read_ranks

SCREENING_SCHEDULE = RidgeSchedule(1.0, 0.05, 25)
"""Enough for an exact fit to start converging, which then extends it."""

SCREENING_STARTS = 2
"""The random starts at a graph's estimated ranks. On a wheel, one in three finds the exact fit."""

SCREENING_SLOPE = 1.5
"""Screened graphs are ordered by their size times their error to this power."""

GRAPH_SHARE = 0.2
"""The share of the stage's budget for the rank search on one graph."""

EXPECTED_SIZE_FACTOR = 1.4
"""Estimated sizes are rather too low, so only a graph this much smaller may beat an exact one."""

MAX_SIZE_FACTOR = 4
"""A graph that is not exact at this multiple of its estimated size is taken to be wrong."""

PASS_COUNT = 2
"""A second pass from other random starts finds most of the fits that the first one missed."""


class ExactStage:
    """Fits the graphs that `bounds` suggest. `on_sweep` is called after every sweep."""

    def __init__(
        self,
        problem: Problem,
        bounds: RankBounds,
        budget: Budget,
        rng: np.random.Generator,
        on_sweep: Callable[[], None],
    ) -> None:
        self.problem = problem
        self.bounds = bounds
        self.budget = budget
        self.rng = rng
        self.on_sweep = on_sweep
        self.has_exact_fit = False
        self._has_many_exact_ranks = bounds.is_tight.sum() >= len(bounds.shape)

    def search_graphs(self, family: str, ring: Ranks | None) -> bool:
        """Try `ring`, and then other graphs. Return whether the best network explains the ranks."""
        with suppress(BudgetExhaustedError):
            if ring is not None:
                self._screen_graph(ring)
            # A tree with a large node explains any ranks, so only a fitted ring can end this early.
            if self.has_exact_fit and self._has_many_exact_ranks and self._is_explained():
                return True
            graphs = find_exact_graphs(self.bounds, family, self.budget, self.rng)
            for _ in range(PASS_COUNT):
                self._run_pass(graphs)
                if self._is_explained():
                    return True
        return self._is_explained()

    def _is_explained(self) -> bool:
        """Return whether the best network is within `rtol`, and has no cut above an exact rank."""
        net, error = self.problem.best
        is_within_rtol = error <= self.problem.goal.rtol
        has_evidence = self.has_exact_fit or self._has_many_exact_ranks
        return bool(is_within_rtol and has_evidence and is_consistent(self.bounds, read_ranks(net)))

    def _run_pass(self, graphs: Sequence[ExactGraph]) -> None:
        """Screen each graph, and search the ranks of those that could still be the smallest."""
        screened = []
        for graph in graphs:
            if graph.size < self.problem.size_limit and (fit := self._screen_graph(graph.ranks)):
                screened.append(fit)
        by_error = sorted(screened, key=lambda fit: fit.size * fit.error**SCREENING_SLOPE)
        for fit in sorted(screened, key=lambda fit: screened.index(fit) + by_error.index(fit)):
            factor = EXPECTED_SIZE_FACTOR if self._is_explained() else 1
            if factor * fit.size < self.problem.size_limit:
                self._search_ranks(fit)

    def _screen_graph(self, ranks: Ranks) -> Candidate | None:
        """Return the best of a few short fits, or None if one was exact or none could run."""
        structure = build_structure(ranks, self.problem.best.network.outputs, self.bounds.shape)
        fitter = Fitter(self.problem, self.budget, self.on_sweep)
        fits = []
        with suppress(TooLargeError):
            for _ in range(SCREENING_STARTS):
                start = build_random_network(structure, {}, self.rng, np.zeros(()))
                fits.append(fitter.fit_network(start, SCREENING_SCHEDULE))
                if fitter.is_within_rtol(fits[-1]):
                    search = RankSearch(fitter, SearchSpace(), self.rng)
                    search.trim_network(fits[-1])
                    self.has_exact_fit |= search.is_exact
                    return None
        return min(fits, key=lambda fit: fit.error, default=None)

    def _search_ranks(self, fit: Candidate) -> None:
        self.budget.require_remaining()
        remaining_seconds = self.budget.seconds - self.budget.spent_seconds
        budget = Budget(
            min(GRAPH_SHARE * self.budget.seconds, remaining_seconds), self.budget.deadline
        )
        search = RankSearch(Fitter(self.problem, budget, self.on_sweep), SearchSpace(), self.rng)
        search.find_exact_network(fit, MAX_SIZE_FACTOR * fit.size)
        self.has_exact_fit |= search.is_exact
        self.budget.add_work(budget.spent_seconds)
