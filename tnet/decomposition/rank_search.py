"""The search for ranks on graphs with loops: grow from a small network, trade ranks, then trim.

A trial changes one bond or the graph, restores the size by the opposite change of other bonds, and
refits. Its score is log(size) + slope · log(error), where `slope` is the rate at which the two
trade near the current network. The search is local, so its result is not proved to be the smallest.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tnet.backend.threads import use_one_blas_thread
from tnet.decomposition.bond_removal import apply_removal, find_removals
from tnet.decomposition.budgets import BudgetExhaustedError, estimate_sweep_cost
from tnet.decomposition.candidates import Candidate, Fitter
from tnet.decomposition.resizing import Resizer
from tnet.errors import TooLargeError
from tnet.fitting.annealing import RidgeSchedule
from tnet.graph.network import Network

START_SCHEDULE = RidgeSchedule(1.0, 0.05, 25)
"""For the first network, which is small."""

EDIT_SCHEDULE = RidgeSchedule(0.3, 0.3, 5)
"""After an edit: enough to tell which other bonds it has made cheap to lower."""

TRIAL_SCHEDULE = RidgeSchedule(1.0, 0.1, 8)
"""Before a trial is scored. The first ridge is large enough to leave a shallow local minimum."""

CONTINUATION_SCHEDULE = RidgeSchedule(0.5, 0.03, 16)
"""For a trial that may still gain, since a fit recovers only slowly from a change of the graph."""

MAX_RECOVERABLE_LOSS = 0.07
"""A trial whose score is higher by more than this rarely gains after the continuation."""

BOUNDARY_PENALTY = 0.7
"""Toward the end of the budget, the slope is this share steeper above `rtol` and flatter below it,
so that the network ends just within the tolerance."""

POLISH_SCHEDULE = RidgeSchedule(0.5, 0.005, 100)
"""For the last network, whose error this lowers by 1 to 3%."""

TRIM_SCHEDULE = RidgeSchedule(0.05, 0.005, 15)
"""After a removal from a network that meets the goal."""

GROWTH_END = 0.4
"""The share of the budget at which growth reaches the expected size."""

TRADING_END = 0.85
"""The share of the budget at which polishing begins."""

GROWTH_FACTOR = 1.2
"""The step in size after trials at one size have stalled."""

SIZE_TOLERANCE = 0.1
"""A network that is this share below its intended size is grown without a trial."""

ERROR_MARGIN = 1.005
"""Trials aim at this multiple of `rtol`, which polishing then makes up for."""

SIZE_MARGIN = 1.01
"""A trial may exceed its intended size by this factor, which spares it a last, coarse removal."""

SLOPE_RANGE = (0.1, 8.0)
"""The slope is near the lower end for smooth functions, and near the upper end for noise."""

SIZE_PENALTY = 2.0
"""The weight in the score of the squared logarithm of the size over the intended size."""

INITIAL_TEMPERATURE = 0.005
"""The mean rise in score that is accepted at first. It falls to 0 with the budget."""

MIN_SCORE_GAIN = 0.003
"""A trial that gains less than this, as refitting alone does, counts toward a stall."""

EXPLORATION_NOISE = 1.0
"""The noise on the logarithmic losses when a trial selects its bond."""

EXACT_ERROR_RATIO = 2.0
"""If each removal multiplies the error beyond this multiple of `rtol`, no trade can succeed."""

MAX_TRIM_FAILURES = 3
"""Near a smooth optimum, removals that are costlier than this many failed ones fail too."""

COST_PER_ENTRY = 1000
"""The multiplications of a moderate sweep, for each entry of a dense source."""

MIN_MODERATE_COST = 1e8
"""A sweep of this many multiplications takes about as long as its fixed cost in Python."""

COST_PENALTY = 0.03
"""The weight in the score of the logarithmic cost, since slow sweeps leave time for few trials."""

MAX_COST_FACTOR = 3
"""An edit of the graph may raise the cost to this multiple of the moderate one."""

type GraphEdit = Callable[[Network, np.random.Generator], Network | None]
"""A random change of the graph, which keeps the value roughly, or None if there is none."""


class SearchSpace(NamedTuple):
    """What a search may change beside the ranks, and how long it persists.

    Attributes
    ----------
    max_ranks
        The limit on each bond.
    edits
        Changes of the graph. Each is tried as often as growing a bond, and as shrinking one.
    simplify
        Removes what a lowered rank has made redundant.
    stall_trials
        The search ends after this many trials for each bond that gain nothing.
    """

    max_ranks: Mapping[str, int] = {}
    edits: Sequence[GraphEdit] = ()
    simplify: Callable[[Network], Network] = lambda net: net
    stall_trials: int = 3


class RankSearch:
    """One local search. Its results go to `fitter.problem`."""

    def __init__(self, fitter: Fitter, space: SearchSpace, rng: np.random.Generator) -> None:
        self.fitter = fitter
        self.problem = fitter.problem
        self.space = space
        self.rng = rng
        self.resizer = Resizer(fitter, space.max_ranks, space.simplify, rng)
        self.max_size = self.problem.goal.max_parameters or math.inf
        self.slope = 2.0
        self.is_exact = False
        self.is_trading = False

    def search_from(self, start: Network, expected_size: float, error: float = 1.0) -> None:
        """Search until a stall or the end of the budget. `error` is about that of `start`."""
        with use_one_blas_thread(), suppress(BudgetExhaustedError, TooLargeError):
            current = self.fitter.fit_network(start, START_SCHEDULE, error)
            current = self._grow_network(current, expected_size)
            if self.fitter.is_within_rtol(current):
                current = self.trim_network(current)
            if not self.is_exact and current.size < GROWTH_FACTOR**2 * self.problem.size_limit:
                self._polish_network(self._trade_ranks(current))

    def find_exact_network(self, start: Candidate, max_size: float) -> None:
        """Grow `start` to at most `max_size`, and trim it if it then meets `rtol`."""
        self.max_size = min(self.max_size, max_size)
        with use_one_blas_thread(), suppress(BudgetExhaustedError, TooLargeError):
            current = self._grow_network(start, max_size / 2)
            if self.fitter.is_within_rtol(current):
                self.trim_network(current)

    def _grow_network(self, current: Candidate, expected_size: float) -> Candidate:
        """Grow at a pace that leaves time for trials, which are cheapest on small networks."""
        budget = self.fitter.budget
        first_size = current.size
        rate = math.log(max(expected_size / first_size, GROWTH_FACTOR)) / GROWTH_END
        trail = [(current.size, current.error)]
        size = float(first_size)
        failure_count = 0
        while current.error > ERROR_MARGIN * self.fitter.get_error_goal(current):
            size_limit = min(GROWTH_FACTOR * self.problem.size_limit, self.max_size)
            if size >= size_limit:
                break
            if failure_count >= self.space.stall_trials:
                size *= GROWTH_FACTOR
                failure_count = 0
            size = min(max(size, first_size * math.exp(rate * budget.fraction)), size_limit)
            if current.size < (1 - SIZE_TOLERANCE) * size:
                predicted_size = GROWTH_FACTOR**0.5 * self._predict_size(current)
                grown = self._grow_to_size(current, min(size, predicted_size))
                if grown is not current:
                    current = grown
                    continue
            current, has_gained = self._run_trial(current, size)
            failure_count = 0 if has_gained else failure_count + 1
            trail.append((current.size, current.error))
            self._estimate_slope(trail)
        return current

    def _estimate_slope(self, trail: list[tuple[int, float]]) -> None:
        """Set `slope` from the last network, and the last one of at most two thirds of its size."""
        size, error = trail[-1]
        for earlier_size, earlier_error in reversed(trail):
            if 3 * earlier_size <= 2 * size and earlier_error > error:
                self._set_slope(math.log(size / earlier_size) / math.log(earlier_error / error))
                return

    def _set_slope(self, slope: float) -> None:
        self.slope = min(max(slope, SLOPE_RANGE[0]), SLOPE_RANGE[1])

    def _predict_size(self, candidate: Candidate) -> float:
        """Return the size at which the graph of `candidate` would just meet `rtol`."""
        ratio = candidate.error / (ERROR_MARGIN * self.fitter.get_error_goal(candidate))
        return float(candidate.size * max(ratio, 1 - SIZE_TOLERANCE) ** self.slope)

    def _grow_to_size(self, current: Candidate, size: float) -> Candidate:
        """Return `current` grown by at most a half, and by one bond at least if any can grow."""
        bonds = self.resizer.sort_bonds(current)
        size = min(size, GROWTH_FACTOR**2 * current.size)
        net = self.resizer.grow_to_size(current.network, bonds, size, self.max_size)
        if net is current.network:
            options = (self.resizer.grow_bond(net, bond) for bond in reversed(bonds))
            net = next((x for x in options if x and x.n_parameters <= self.max_size), net)
        if net is current.network:
            return current
        return self.fitter.fit_network(net, TRIAL_SCHEDULE, current.error)

    def _trade_ranks(self, current: Candidate) -> Candidate:
        """Run trials at the size that just meets the goal, until they stall."""
        self.is_trading = True
        size = float(current.size)
        failure_count = 0
        while (
            failure_count < self.space.stall_trials * len(current.network.bonds)
            and self.fitter.budget.fraction < TRADING_END
        ):
            predicted_size = min(self._predict_size(current), GROWTH_FACTOR * current.size)
            size = min(math.sqrt(size * predicted_size), self.max_size)
            # A network that stays below its intended size needs a higher price on its error.
            self._set_slope(self.slope * (size / current.size) ** 0.5)
            previous = current
            current, has_gained = self._run_trial(current, size)
            failure_count = 0 if has_gained else failure_count + 1
            if current.error < previous.error / EXACT_ERROR_RATIO:
                current = self.trim_network(current)
                if self.is_exact:
                    break
        return current

    def _run_trial(self, current: Candidate, size: float) -> tuple[Candidate, bool]:
        """Return the network after one trial near `size`, and whether that was a clear gain."""
        trial = self._propose_candidate(current, size)
        if trial is None or trial.size > self.max_size:
            return current, False
        score = self._compute_score(current, size)
        if self._compute_score(trial, size) > score + MAX_RECOVERABLE_LOSS:
            return current, False
        trial = self.fitter.fit_network(trial.network, CONTINUATION_SCHEDULE, trial.error)
        gain = score - self._compute_score(trial, size)
        temperature = INITIAL_TEMPERATURE * (1 - self.fitter.budget.fraction)
        if gain < -temperature * self.rng.exponential():
            return current, False
        return trial, gain > MIN_SCORE_GAIN

    def _compute_score(self, candidate: Candidate, size: float) -> float:
        error = max(candidate.error, self.problem.goal.rtol / EXACT_ERROR_RATIO)
        excess = math.log(candidate.size / size)
        score = excess + SIZE_PENALTY * excess**2 + self.slope * math.log(error)
        distance = abs(math.log(error / (ERROR_MARGIN * self.problem.goal.rtol)))
        if self.problem.size_limit != self.max_size and self.is_trading:
            score += BOUNDARY_PENALTY * self.fitter.budget.fraction * self.slope * distance
        if self.space.edits:
            score += COST_PENALTY * math.log1p(self._compute_cost_ratio(candidate.network))
        return score

    def _compute_cost_ratio(self, net: Network) -> float:
        """Return the cost of a sweep over a moderate one. It is exponential in the width."""
        entry_count = 0 if isinstance(self.problem.source, Network) else math.prod(net.shape)
        moderate_cost = max(COST_PER_ENTRY * entry_count, MIN_MODERATE_COST)
        return estimate_sweep_cost(net, self.fitter.target) / moderate_cost

    def _propose_candidate(self, current: Candidate, size: float) -> Candidate | None:
        resizer = self.resizer
        kind = int(self.rng.integers(-2, len(self.space.edits)))
        bonds = resizer.sort_bonds(current, EXPLORATION_NOISE)
        if kind == -2:
            bond = next((bond for bond in bonds if bond in current.removals), None)
            if bond is None:
                return None
            net = self.space.simplify(apply_removal(current.network, current.removals[bond]))
            others = [other for other in resizer.sort_bonds(current) if other != bond]
            net = resizer.grow_to_size(net, others, size, self.max_size)
        else:
            if kind == -1:
                edited = next(
                    filter(None, (resizer.grow_bond(current.network, k) for k in bonds[::-1])), None
                )
            else:
                edited = self.space.edits[kind](current.network, self.rng)
            if edited is None or not self._is_affordable(edited, current, 2 * GROWTH_FACTOR):
                return None
            net = self._restore_size(edited, current, size)
        if not self._is_affordable(net, current, 1.0):
            return None
        return self.fitter.fit_network(net, TRIAL_SCHEDULE, current.error)

    def _restore_size(self, edited: Network, current: Candidate, size: float) -> Network:
        """Refit an edited network, and bring it to `size` without undoing the edit."""
        old_sizes = current.network.bonds
        grown_bonds = [k for k, rank in edited.bonds.items() if rank > old_sizes.get(k, 1)]
        candidate = self.fitter.fit_network(edited, EDIT_SCHEDULE, current.error)
        if candidate.size > size:
            max_size = min(SIZE_MARGIN * size, self.max_size)
            return self.resizer.shrink_to_size(candidate, max_size, grown_bonds)
        bonds = self.resizer.sort_bonds(candidate)
        return self.resizer.grow_to_size(candidate.network, bonds, size, self.max_size)

    def _is_affordable(self, net: Network, current: Candidate, factor: float) -> bool:
        """Return whether the sweeps of a changed graph cost at most `factor` times the limit."""
        if not self.space.edits:
            return True
        limit = max(MAX_COST_FACTOR, self._compute_cost_ratio(current.network))
        return self._compute_cost_ratio(net) <= factor * limit

    def _polish_network(self, current: Candidate) -> None:
        """Fit at length, and then move to the smallest size that meets the goal."""
        if self.is_exact:
            return
        fitter = self.fitter
        current = fitter.fit_network(current.network, POLISH_SCHEDULE, current.error)
        while not fitter.is_within_rtol(current) and current.size < self.problem.size_limit:
            grown = self._grow_to_size(current, self._predict_size(current))
            if grown is current:
                return
            current = fitter.fit_network(grown.network, TRIM_SCHEDULE, grown.error)
        if fitter.is_within_rtol(current):
            self.trim_network(current)

    def trim_network(self, current: Candidate) -> Candidate:
        """Lower the bonds of a network within `rtol` while it stays so, and set `is_exact`."""
        failed_errors: dict[str, float] = {}
        removals = current.removals
        use_unit_steps = False
        while self.fitter.is_within_rtol(current):
            untried = [removal for bond, removal in removals.items() if bond not in failed_errors]
            max_error = EXACT_ERROR_RATIO * self.fitter.get_error_goal(current)
            is_sharp = all(error > max_error for error in failed_errors.values())
            if not untried or (len(failed_errors) >= MAX_TRIM_FAILURES and not is_sharp):
                sizes = current.network.bonds
                if use_unit_steps or all(
                    len(x.basis.T) + 1 == sizes[k] for k, x in removals.items()
                ):
                    self.is_exact = is_sharp
                    break
                use_unit_steps = True
                failed_errors = {}
                removals = find_removals(current.fit, use_unit_steps)
                continue
            removal = min(untried, key=lambda removal: removal.loss)
            net = self.space.simplify(apply_removal(current.network, removal))
            trial = self.fitter.fit_network(net, TRIM_SCHEDULE, current.error)
            if self.fitter.is_within_rtol(trial):
                current = trial
                removals = find_removals(current.fit, use_unit_steps)
            else:
                failed_errors[removal.bond] = trial.error
        return current
