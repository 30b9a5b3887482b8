"""One local search from one start, as a value that another process can run."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tnet.decomposition.budgets import Budget
from tnet.decomposition.candidates import Fitter, Problem
from tnet.decomposition.loops import compute_expected_size
from tnet.decomposition.rank_search import RankSearch, SearchSpace
from tnet.graph.network import Approximation, Network
from tnet.search.graph_edits import (
    add_random_bond,
    exchange_random_labels,
    simplify_graph,
    split_random_node,
    swap_random_modes,
)

STALL_TRIALS = 10
"""A change of the graph succeeds in about one trial of this many."""

SEARCH_SPACES = {
    "ring": SearchSpace(edits=[swap_random_modes], stall_trials=STALL_TRIALS // 2),
    "any": SearchSpace(
        edits=[add_random_bond, add_random_bond, split_random_node, exchange_random_labels],
        simplify=simplify_graph,
        stall_trials=STALL_TRIALS,
    ),
}
"""The moves of each family with loops. New bonds gain the most, so they are listed twice."""


class TaskResult(NamedTuple):
    """The improvements of a search, whether its network is exact, and the budget it spent."""

    improvements: list[Approximation]
    is_exact: bool
    seconds: float


class Task:
    """A search in `family` from `start`, whose error is about `error`.

    It is no tuple, which Dask would traverse.
    """

    def __init__(
        self, problem: Problem, family: str, start: Network, error: float, budget: Budget, seed: int
    ) -> None:
        self.problem = problem
        self.baseline = problem.best
        self.family = family
        self.start = start
        self.error = error
        self.budget = budget
        self.seed = seed

    def run_search(
        self,
        on_improvement: Callable[[Approximation], object] | None = None,
        on_sweep: Callable[[], None] | None = None,
    ) -> TaskResult:
        """Search, independently of what other tasks have found since this one was made."""
        improvements = []

        def record_improvement(result: Approximation) -> None:
            improvements.append(result)
            if on_improvement is not None:
                on_improvement(result)

        problem = Problem(self.problem.source, self.problem.goal, self.baseline, record_improvement)
        self.budget.start_clock()
        fitter = Fitter(problem, self.budget, on_sweep)
        search = RankSearch(fitter, SEARCH_SPACES[self.family], np.random.default_rng(self.seed))
        search.search_from(self.start, compute_expected_size(problem), self.error)
        return TaskResult(improvements, search.is_exact, self.budget.spent_seconds)
