"""The search for the ranks of a graph with loops: the fewest parameters, or the least error.

Estimates only choose what to try. Every network that is accepted has been measured against the
input. The search descends from the input, by many steps at once while the budget is large and then
by single steps, and on a small network it ends by exchanging ranks between bonds.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from tnet.backend.dtypes import get_precision
from tnet.graph.network import Approximation, Network
from tnet.linalg.goals import Goal
from tnet.linalg.truncation import TruncationOptions
from tnet.rounding.bond_spectra import BondSpectrum, compute_bond_spectra, lower_ranks
from tnet.rounding.cyclic_steps import list_ring_trains, round_as_tree, round_spanning_trees
from tnet.rounding.rank_steps import RankStep, StepModel
from tnet.rounding.redundant_loops import remove_redundant_loops
from tnet.rounding.refitting import Refitter, list_row_counts

MAX_CHEAP_SOLVE_COST = 2e7
"""Up to this sum of the cubed row counts of the nodes, a sweep takes milliseconds, so every
candidate is refitted and several are compared. At larger ranks one step is a small share of the
parameters, so the choice among steps matters little."""

MAX_CHEAP_NODE_COUNT = 32
"""The same holds for more nodes than this, whatever their ranks."""

BATCH_SHARE = 0.7
"""A batch of steps aims at this share of the budget that is left, or of the excess parameters. The
estimates are then renewed, since the errors of different bonds are not independent."""

MAX_BATCH_GROWTH = 3
"""If a batch cost less than estimated, the next may be this many times as long."""

COMPARED_STEP_COUNT = 3
"""The single steps that are refitted before the best of them is taken."""

MAX_FAILED_STEP_COUNT = 8
"""The descent ends once this many bonds have failed in a row, in the order of their estimates."""

MIN_FAILED_STEP_COUNT = 2
"""The same where a refit is not cheap."""

MAX_REFIT_GAIN = 3
"""A refit of all nodes rarely lowers the error of one bond's truncation by more than this factor,
unless the network has more parameters than its tensor needs at any rank."""

NOISE_TOLERANCE_FACTORS = (30, 3, 0.3)
"""Under `rtol`, a loop may be redundant up to noise. Its subspace is sought at these multiples of
`rtol`, since an eigenvector amplifies the noise by an unknown factor."""

MAX_NOISE_TOLERANCE = 0.1
"""A larger tolerance would discard directions of the ring itself."""

MAX_EXCHANGE_COUNT = 12
"""The most exchanges that are refitted, which bounds their time by about that of the descent."""

MAX_EXCHANGE_WEIGHT_RATIO = 4
"""An exchange is tried if its estimated squared error is within this factor of what is needed."""


def search_ranks(
    net: Network, options: TruncationOptions, method: str, bonds: list[str]
) -> Approximation:
    """Return the best approximation found of a `net` with no redundant rank, and its true error."""
    search = _RankSearch(net, options, method, bonds)
    search.apply_max_ranks()
    search.try_structured_starts()
    search.descend_greedily()
    if search.best.network is not net:
        search.try_trains()
        search.exchange_ranks()
        search.polish_best()
    return search.best


class _RankSearch:
    """The best approximation so far, and the moves that may improve it."""

    def __init__(
        self, net: Network, options: TruncationOptions, method: str, bonds: list[str]
    ) -> None:
        self.target = net
        self.options = options
        self.method = method
        self.bonds = bonds
        sizes = net.bonds
        self.max_ranks = {bond: min(sizes[bond], options.get_max_rank(bond)) for bond in bonds}
        self.goal = Goal(options.rtol, options.max_parameters)
        self.refitter = Refitter(net, options.rtol)
        self.best = Approximation(net, 0.0)

    def apply_max_ranks(self) -> None:
        """Start from the input at its highest allowed ranks."""
        if not self._is_within_max_ranks(self.target):
            self.best = self._evaluate_network(lower_ranks(self.target, self.max_ranks))

    def try_structured_starts(self) -> None:
        """Try what no single bond shows: loops redundant up to `rtol`, and a very small `rtol`."""
        if not (rtol := self.goal.rtol):
            return
        tolerances = [min(k * rtol, MAX_NOISE_TOLERANCE) for k in NOISE_TOLERANCE_FACTORS]
        max_error = min(MAX_REFIT_GAIN * rtol, MAX_NOISE_TOLERANCE)
        net = remove_redundant_loops(self.target, self.bonds, tolerances, max_error)
        starts = [net]
        if rtol**2 < get_precision(net.dtype).gram_floor:  # A metric cannot resolve it.
            options = TruncationOptions({}, rtol)
            starts.append(round_spanning_trees(net, options, self.method, self.bonds))
        for start in starts:
            if start.n_parameters < self.target.n_parameters:
                self._keep_if_better(self._evaluate_network(lower_ranks(start, self.max_ranks)))

    def descend_greedily(self) -> None:
        """Lower the bonds that add the least error per parameter saved, while the goal allows."""
        min_step_count = 0
        while self._count_excess() or self._compute_remaining_weight() > 0:
            previous = self.best
            spectra = compute_bond_spectra(previous.network, self.bonds)
            model = StepModel(previous.network, spectra)
            steps = self._plan_batch(model, min_step_count)
            while len(steps) > 1 and not self._keep_if_better(self._take_steps(steps, spectra)):
                steps = steps[: len(steps) // 2]
            if len(steps) <= 1 and not self._take_best_step(model, spectra):
                return
            spent_weight = self.best.error**2 - previous.error**2
            affordable_weight = BATCH_SHARE * max(self._compute_remaining_weight(), 0.0)
            is_far_from_goal = affordable_weight > MAX_BATCH_GROWTH**2 * max(spent_weight, 0.0)
            min_step_count = MAX_BATCH_GROWTH * max(len(steps), 1) if is_far_from_goal else 0

    def try_trains(self) -> None:
        """Try a ring as a train, whose rounding is nearly optimal and needs no refit."""
        options = self.options._replace(max_ranks=self.max_ranks)
        trains = list_ring_trains(self.target) if self.bonds == list(self.target.bonds) else []
        for train in trains:
            result = round_as_tree(train, options, self.method, self.bonds)
            if result is not None and self._is_better(result):
                self._keep_if_better(self.refitter.measure_network(result.network))

    def exchange_ranks(self) -> None:
        """Try nearby ranks, each from the input, since a greedy step is never undone otherwise."""
        is_rank_limited = self.goal.max_parameters is None and self.best.error > self.goal.rtol
        if is_rank_limited or not self._is_refit_cheap(self.best.network):
            return
        spectra = compute_bond_spectra(self.target, self.bonds)
        model = StepModel(self.target, spectra)
        tried: list[Mapping[str, int]] = []
        while len(tried) < MAX_EXCHANGE_COUNT and self.refitter.has_work_left:
            if not (untried := [x for x in self._list_exchanges(model) if x not in tried]):
                return
            tried.append(untried[0])
            lowered = lower_ranks(self.target, untried[0], spectra)
            goal_error = max(self.goal.rtol, self.best.error)
            self._keep_if_better(self._evaluate_network(lowered, goal_error))

    def polish_best(self) -> None:
        """Minimize the error at the final ranks, unless it is within `rtol`."""
        if self.best.error > self.goal.rtol:
            self.best = self.refitter.refit_network(self.best)

    def _is_refit_cheap(self, net: Network) -> bool:
        solve_cost = sum([row_count**3 for row_count in list_row_counts(net)])
        is_small = solve_cost <= MAX_CHEAP_SOLVE_COST and len(net.nodes) <= MAX_CHEAP_NODE_COUNT
        return is_small and self.refitter.has_work_left

    def _is_within_max_ranks(self, net: Network) -> bool:
        sizes = net.bonds
        return all(sizes[bond] <= rank for bond, rank in self.max_ranks.items())

    def _count_excess(self) -> int:
        parameter_count = self.best.network.n_parameters
        return max(parameter_count - (self.goal.max_parameters or parameter_count), 0)

    def _compute_remaining_weight(self) -> float:
        return self.goal.rtol**2 - self.best.error**2

    def _is_better(self, candidate: Approximation) -> bool:
        new, old = (
            self.goal.build_sort_key(net.n_parameters, error)
            for net, error in (candidate, self.best)
        )
        return new < old

    def _keep_if_better(self, candidate: Approximation) -> bool:
        if is_better := self._is_better(candidate):
            self.best = candidate
        return is_better

    def _evaluate_network(self, net: Network, goal_error: float | None = None) -> Approximation:
        """Return `net` without the ranks that became redundant, refitted where that may decide."""
        net = round_spanning_trees(net, TruncationOptions({}, 0.0), self.method, self.bonds)
        result = self.refitter.measure_network(net)
        goal_error = goal_error or self.goal.rtol
        is_undecided = 0 < goal_error < result.error and not self._count_excess()
        if is_undecided or self._is_refit_cheap(net):
            return self.refitter.refit_toward(result, goal_error)
        return result

    def _plan_batch(self, model: StepModel, min_step_count: int) -> list[RankStep]:
        """Return the first greedy steps, up to `BATCH_SHARE` of the budget or of the excess."""
        weight = BATCH_SHARE * self._compute_remaining_weight()
        saving = BATCH_SHARE * self._count_excess()
        steps: list[RankStep] = []
        for step in model.iterate_greedy_steps():
            weight -= step.weight
            saving -= step.saving
            if weight < 0 and saving < 0 and (len(steps) >= min_step_count or self._count_excess()):
                break
            steps.append(step)
        return steps

    def _take_steps(
        self, steps: Iterable[RankStep], spectra: Mapping[str, BondSpectrum]
    ) -> Approximation:
        sizes = self.best.network.bonds
        counts = Counter([step.bond for step in steps])
        ranks = {bond: sizes[bond] - count for bond, count in counts.items()}
        return self._evaluate_network(lower_ranks(self.best.network, ranks, spectra))

    def _take_best_step(self, model: StepModel, spectra: Mapping[str, BondSpectrum]) -> bool:
        """Lower one bond by 1, and return whether any could be."""
        net, error = self.best
        is_cheap = self._is_refit_cheap(net)
        candidates: list[Approximation] = []
        steps = self._select_plausible_steps(model.list_steps(net.bonds))
        for step in steps[: MAX_FAILED_STEP_COUNT if is_cheap else MIN_FAILED_STEP_COUNT]:
            if self._is_better(candidate := self._take_steps([step], spectra)):
                candidates.append(candidate)
            if len(candidates) == (COMPARED_STEP_COUNT if is_cheap else 1):
                break

        def compute_cost(candidate: Approximation) -> float:
            saving = net.n_parameters - candidate.network.n_parameters
            return (candidate.error**2 - error**2) / saving if saving else math.inf

        return bool(candidates) and self._keep_if_better(min(candidates, key=compute_cost))

    def _select_plausible_steps(self, steps: Sequence[RankStep]) -> Sequence[RankStep]:
        """Return the `steps` that a refit may bring within the goal."""
        net = self.best.network
        gauge_count = sum([size**2 for size in net.bonds.values()])
        if self._count_excess() or net.n_parameters - gauge_count >= math.prod(net.shape):
            return steps
        max_weight = MAX_REFIT_GAIN**2 * self.goal.rtol**2 - self.best.error**2
        return [step for step in steps if step.weight <= max_weight]

    def _list_exchanges(self, model: StepModel) -> list[dict[str, int]]:
        """Return the nearby ranks that could be better than the best, by their estimated error."""
        net, error = self.best
        sizes = net.bonds
        ranks = {bond: sizes[bond] for bond in self.bonds}
        max_weight = MAX_EXCHANGE_WEIGHT_RATIO * model.estimate_weight(ranks)
        max_parameters = self.goal.max_parameters or 0
        if error <= self.goal.rtol:
            max_parameters = net.n_parameters - 1
            max_weight *= (self.goal.rtol / error) ** 2 if error else 1
        exchanges = [
            other
            for other in model.iterate_exchanges(ranks, self.max_ranks)
            if model.estimate_weight(other) <= max_weight
            and model.count_parameters(other) <= max_parameters
        ]
        return sorted(exchanges, key=model.estimate_weight)
