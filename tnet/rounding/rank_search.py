"""The search for the ranks of a tree: predict from the spectra, measure by a sweep, and repeat.

The bonds discard overlapping parts, so the sum of their tails overestimates the error. Each sweep
measures the error and the spectra that remain, from which the next prediction starts. Lowering
one bond also devalues the ranks of its neighbours, so such exchanges stay in a trust region.
"""

import itertools
import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.graph.network import Approximation
from tnet.graph.trees import RootedTree
from tnet.rounding.rank_model import Limits, ParameterCounter, RankModel
from tnet.rounding.two_site_fit import TwoSiteFit

MAX_SWEEPS = 24
"""Most searches take two to six sweeps. This bounds those with many allocations of equal merit."""

MIN_RELATIVE_GAIN = 0.01
"""A sweep is run only if it is predicted to lower the count or the weight by this share."""

MIN_OPTIMISTIC_GAIN = 0.04
"""Where one rank holds this share of the parameters, other ranks are tried even if they are
predicted to fail: the other bonds adapt their subspaces to what one bond discards."""

OVERLAP_ALLOWANCE = 1.5
"""That adaptation recovers at most about this many times the weight divided by the mean rank."""

OPTIMISTIC_RADIUS = 2
"""Such a trial changes a rank by up to this much, so that it can trade two ranks for one."""

MAX_OPTIMISTIC_SWEEPS = 3
"""The number of such trials in one search."""

MAX_ADDITIVE_WEIGHT = 0.05
"""Above this squared error the tails are far from additive, and the model favours a few bonds of
rank 1. The search under `max_parameters` then also starts from equal ranks."""


class Candidate(NamedTuple):
    """A measured fit, and the model around it."""

    fit: TwoSiteFit
    model: RankModel
    parameter_count: float

    @property
    def weight(self) -> float:
        """The predicted squared error against the input."""
        return self.model.weight


class RankSearch:
    """Fits of lower ranks to `reference`, whose error adds to theirs. `best` is the best so far."""

    def __init__(
        self,
        reference: Approximation,
        tree: RootedTree,
        fixed_bonds: Collection[str],
        limits: Limits,
    ) -> None:
        self._reference_weight = reference.error**2
        is_fixed = np.array([edge.label in fixed_bonds for edge in tree.edges])
        min_weight = max(limits.max_weight, self._reference_weight) / len(tree.edges)
        fit = TwoSiteFit(reference.network, tree, is_fixed, min_weight)
        bonds = {edge.label for edge in tree.edges}
        base_sizes = {
            name: math.prod([node.get_size(k) for k in node.labels if k not in bonds])
            for name, node in fit.nodes.items()
        }
        self.counter = ParameterCounter.from_tree(tree, base_sizes)
        self.reference = self.best = self._build_candidate(fit)
        self._candidates = [self.reference]
        self._visited = {fit.ranks.tobytes()}
        self._limits = limits
        self._upper = fit.ranks
        self._lower = np.ones_like(fit.ranks)
        if limits.max_parameters == math.inf:
            self._lower = self.reference.model.compute_lower_bounds(limits.max_weight)
        self._lower[is_fixed] = fit.ranks[is_fixed]
        self._radius = int(fit.ranks.max())

    def improve_ranks(self, limits: Limits) -> None:
        """Sweep at the predicted best ranks until no notable gain is predicted."""
        self._limits = limits
        previous_best = self.best
        self.best = min(self._candidates, key=self._build_sort_key)
        trials = self._iterate_trials(previous_best)
        for start, ranks in itertools.islice(trials, MAX_SWEEPS):
            fit = start.fit.run_sweep(ranks)
            self._candidates.append(self._build_candidate(fit))
            self._visited |= {ranks.tobytes(), fit.ranks.tobytes()}
            self.best = min(self.best, self._candidates[-1], key=self._build_sort_key)

    def _iterate_trials(self, previous_best: Candidate) -> Iterator[tuple[Candidate, Array]]:
        """Yield a fit and the ranks to try from it. Each is measured before the next is chosen."""
        if previous_best is not self.best:
            yield from self._iterate_repair(previous_best)
        yield from self._iterate_local_steps()
        if self.best.weight > max(MAX_ADDITIVE_WEIGHT, self._limits.max_weight):
            yield from self._iterate_restart()

    def _iterate_restart(self) -> Iterator[tuple[Candidate, Array]]:
        """Yield the largest equal ranks within `max_parameters`, and the steps that follow."""
        ranks = self.counter.find_uniform_ranks(
            self._lower, self._upper, self._limits.max_parameters
        )
        if ranks.tobytes() not in self._visited:
            yield self.reference, ranks
            yield from self._iterate_local_steps()

    def _iterate_local_steps(self) -> Iterator[tuple[Candidate, Array]]:
        optimistic_count = 0
        while True:
            start = self.best
            ranks = self._propose_exchange()
            if ranks is None and optimistic_count < MAX_OPTIMISTIC_SWEEPS:
                optimistic_count += 1
                ranks = self._propose_optimistic_step()
            if ranks is None:
                return
            yield start, ranks
            if self.best is start:
                self._radius = max(int(abs(ranks - start.fit.ranks).max()) // 2, 1)
                yield from self._iterate_repair(self._candidates[-1])

    def _iterate_repair(self, start: Candidate) -> Iterator[tuple[Candidate, Array]]:
        """Yield the step that raises ranks until `start` is accurate enough, if that is a gain."""
        ranks = start.model.select_ranks(self._limits, start.fit.ranks, self._upper)
        if self._is_promising(start, ranks):
            yield start, ranks

    def _propose_exchange(self) -> Array | None:
        """Return the best ranks in the trust region of `best`, if they promise a gain."""
        ranks = self._select_nearby_ranks(self._radius, self._limits)
        return ranks if self._is_promising(self.best, ranks) else None

    def _propose_optimistic_step(self) -> Array | None:
        """Return new ranks that beat `best` if the bonds overlap more than the model predicts."""
        fit, model, parameter_count = self.best
        max_weight, max_parameters = self._limits
        min_gain = MIN_OPTIMISTIC_GAIN * parameter_count
        if self.counter.compute_unit_costs(fit.ranks).max() < min_gain:
            return None
        if model.weight <= max_weight:
            max_parameters = min(max_parameters, parameter_count - min_gain)
        ranks = self._select_nearby_ranks(OPTIMISTIC_RADIUS, Limits(0.0, max_parameters))
        if (
            ranks.tobytes() in self._visited
            or self.counter.count_parameters(ranks) > max_parameters
        ):
            return None
        allowed_weight = max(max_weight, model.weight) * (1 + OVERLAP_ALLOWANCE / fit.ranks.mean())
        return ranks if model.predict_weight(ranks) <= allowed_weight else None

    def _select_nearby_ranks(self, radius: int, limits: Limits) -> Array:
        ranks = self.best.fit.ranks
        lower = self._lower
        if self.best is not self.reference:
            lower = np.maximum(ranks - radius, lower)
        upper = np.minimum(ranks + radius, self._upper)
        return self.best.model.select_ranks(limits, lower, upper, self._visited)

    def _is_promising(self, start: Candidate, ranks: Array) -> bool:
        """Return whether `ranks` are new, and the model of `start` predicts a notable gain."""
        if ranks.tobytes() in self._visited:
            return False
        count = self.counter.count_parameters(ranks)
        weight = start.model.predict_weight(ranks)
        best = self.best
        limits = self._limits
        factor = 1 - MIN_RELATIVE_GAIN
        if max(count, best.parameter_count) > limits.max_parameters:
            return count <= limits.max_parameters
        if best.weight > limits.max_weight:
            return weight <= max(limits.max_weight, factor * best.weight)
        return weight <= limits.max_weight and count <= factor * best.parameter_count

    def _build_sort_key(self, candidate: Candidate) -> tuple[float, ...]:
        return self._limits.build_sort_key(candidate.parameter_count, candidate.weight)

    def _build_candidate(self, fit: TwoSiteFit) -> Candidate:
        scale = 1 - self._reference_weight
        spectra = [scale * squares for squares in fit.spectra]
        weight = self._reference_weight + scale * max(fit.weight, 0.0)
        model = RankModel(self.counter, spectra, fit.ranks, weight)
        return Candidate(fit, model, self.counter.count_parameters(fit.ranks))
