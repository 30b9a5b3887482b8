"""The parameter count and the predicted error of a tree as functions of its ranks.

The count is exact. The error adds a term for each bond, from that bond's spectrum. This is an upper
bound on the error of lowering ranks, and is exact for a change to one bond.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.graph.trees import RootedTree

COST_ITERATIONS = 6
"""The cost of a rank depends on the neighbouring ranks. This many damped updates settle both."""

MAX_ENUMERATED_BONDS = 7
"""Ranks are enumerated on this many bonds. With more, one rank is a small part of the whole."""

MAX_ENUMERATED_CANDIDATES = 4096
"""This many combinations of ranks take about as long as one sweep over a small tree."""

PRICE_QUANTILE = 0.2
"""A parameter is priced at this quantile of the bonds. In a long tree the least is an outlier."""


class Limits(NamedTuple):
    """A `Goal` in squared errors: `max_parameters` holds, and weights below `max_weight` tie."""

    max_weight: float
    max_parameters: float = math.inf

    def build_sort_key(self, parameter_count: float, weight: float) -> tuple[float, ...]:
        """Return a key that is smaller for a better network."""
        excess = max(parameter_count - self.max_parameters, 0.0)
        return excess, max(weight, self.max_weight), parameter_count, weight


class ParameterCounter:
    """The parameter count of a tree, from the product of each node's other sizes and the ranks.

    `ends[k]` holds the indices of the two nodes of bond k.
    """

    def __init__(self, base_sizes: Sequence[int], ends: Sequence[tuple[int, int]]) -> None:
        self.base_sizes = np.array(base_sizes, float)
        self.ends = np.array(ends, int).reshape(-1, 2)

    @classmethod
    def from_tree(cls, tree: RootedTree, base_sizes: Mapping[str, int]) -> ParameterCounter:
        """Return the counter whose bond k is `tree.edges[k]`."""
        indices = {name: index for index, name in enumerate(base_sizes)}
        ends = [(indices[child], indices[parent]) for child, _, parent in tree.edges]
        return cls(list(base_sizes.values()), ends)

    def compute_node_sizes(self, ranks: Array) -> Array:
        """Return the entry count of each node."""
        sizes = self.base_sizes.copy()
        np.multiply.at(sizes, self.ends.ravel(), ranks.repeat(2).astype(float))
        return sizes

    def count_parameters(self, ranks: Array) -> float:
        """Return the entry count of all nodes."""
        return float(self.compute_node_sizes(ranks).sum())

    def compute_unit_costs(self, ranks: Array) -> Array:
        """Return the parameters that one more rank adds, for each bond."""
        return self.compute_node_sizes(ranks)[self.ends].sum(1) / ranks

    def find_uniform_ranks(self, lower: Array, upper: Array, max_parameters: float) -> Array:
        """Return the largest common rank within `max_parameters`, clipped to each bond's range."""

        def count_parameters(rank: int) -> float:
            return self.count_parameters(np.clip(rank, lower, upper))

        ranks = range(1, upper.max(initial=1) + 1)
        return np.clip(bisect_right(ranks, max_parameters, key=count_parameters), lower, upper)

    def count_on_grid(self, ranks: Array, grid: dict[int, Array]) -> Array:
        """Return the counts for `ranks` with some bonds replaced by the arrays of an open grid."""
        other_ranks = ranks.copy()
        other_ranks[list(grid)] = 1
        sizes = self.compute_node_sizes(other_ranks)
        variable_sizes: dict[int, Array] = {}
        for bond, values in grid.items():
            for node in self.ends[bond].tolist():
                variable_sizes[node] = variable_sizes.get(node, sizes[node]) * values
        sizes[list(variable_sizes)] = 0
        return sum(variable_sizes.values(), sizes.sum())


class RankModel:
    """Predicts the squared error near `ranks`, where it is `weight`, and selects better ranks.

    `spectra` holds each bond's squared singular values, descending.
    """

    def __init__(
        self, counter: ParameterCounter, spectra: Sequence[Array], ranks: Array, weight: float
    ) -> None:
        self.counter = counter
        self.ranks = ranks
        self.weight = weight
        self.lengths = np.array([len(squares) for squares in spectra])
        self._starts = np.cumsum(self.lengths) - self.lengths
        self._squares = np.concatenate(spectra)
        self._bonds = np.arange(len(spectra)).repeat(self.lengths)
        self._indices = np.arange(len(self._squares)) - self._starts[self._bonds]
        tails = np.concatenate([squares[::-1].cumsum()[::-1] for squares in spectra])
        self._tails = np.append(tails[1:], 0.0)  # The weight after each singular value.
        self._tails[self._starts + self.lengths - 1] = 0.0
        self._offset = weight - self._get_tails(ranks).sum()

    def predict_weight(self, ranks: Array) -> float:
        """Return the squared error at `ranks`."""
        return float(self._offset + self._get_tails(ranks).sum())

    def compute_lower_bounds(self, max_weight: float) -> Array:
        """Return the least rank of each bond whose own tail is within `max_weight`."""
        return 1 + np.bincount(self._bonds[self._tails > max_weight], minlength=len(self.lengths))

    def compute_price(self) -> float:
        """Return the weight per parameter that lowering one of the cheaper of `ranks` adds."""
        squares = self._squares[self._starts + self.ranks - 1]
        prices = np.sort((squares / self.counter.compute_unit_costs(self.ranks))[self.ranks > 1])
        return float(prices[int(PRICE_QUANTILE * len(prices))]) if len(prices) else math.inf

    def select_ranks(
        self, limits: Limits, lower: Array, upper: Array, excluded: Collection[bytes] = ()
    ) -> Array:
        """Return the best ranks from `lower` to `upper`, other than those whose bytes are given."""
        upper = np.minimum(upper, self.lengths)
        lower = np.minimum(lower, upper)
        ranks = self._equalize_prices(limits, lower, upper)
        return self._enumerate_neighbors(ranks, limits, lower, upper, excluded)

    def select_best(self, candidates: Iterable[Array], limits: Limits) -> Array:
        """Return the best of `candidates`, by their predicted errors."""
        count_parameters = self.counter.count_parameters
        return min(
            candidates,
            key=lambda ranks: limits.build_sort_key(
                count_parameters(ranks), self.predict_weight(ranks)
            ),
        )

    def _get_tails(self, ranks: Array) -> Array:
        return self._tails[self._starts + ranks - 1]

    def _equalize_prices(self, limits: Limits, lower: Array, upper: Array) -> Array:
        """Return ranks at which every bond discards the same weight per parameter that it saves."""
        is_free = (self._indices >= lower[self._bonds]) & (self._indices < upper[self._bonds])
        bonds = self._bonds[is_free]
        squares = self._squares[is_free]
        costs = self.counter.compute_unit_costs(np.clip(self.ranks, lower, upper))
        slack = limits.max_weight - self.predict_weight(upper)
        candidates: list[Array] = []
        for _ in range(COST_ITERATIONS):
            order = np.argsort(squares / costs[bonds], kind="stable")
            min_count = int(squares[order].cumsum().searchsorted(slack, "right"))
            ranks = self._discard_cheapest(upper, bonds[order], min_count, limits.max_parameters)
            if candidates and np.array_equal(ranks, candidates[-1]):
                break
            new_costs = self.counter.compute_unit_costs(ranks)
            costs = np.sqrt(costs * new_costs) if candidates else new_costs
            candidates.append(ranks)
        return self.select_best(candidates, limits)

    def _discard_cheapest(
        self, upper: Array, bonds: Array, min_count: int, max_parameters: float
    ) -> Array:
        """Lower `upper` by the first `min_count` of `bonds`, and more to meet `max_parameters`."""

        def lower_ranks(count: int) -> Array:
            return upper - np.bincount(bonds[:count], minlength=len(upper))

        def is_small_enough(count: int) -> bool:
            return self.counter.count_parameters(lower_ranks(count)) <= max_parameters

        if max_parameters == math.inf:
            return lower_ranks(min_count)
        return lower_ranks(bisect_left(range(len(bonds)), True, min_count, key=is_small_enough))

    def _enumerate_neighbors(
        self, ranks: Array, limits: Limits, lower: Array, upper: Array, excluded: Collection[bytes]
    ) -> Array:
        """Return the best of all ranks near `ranks` on the bonds where one rank costs most."""
        costs = self.counter.compute_unit_costs(ranks) * (lower < upper)
        bond_count = min(int(np.count_nonzero(costs)), MAX_ENUMERATED_BONDS)
        if not bond_count:
            return ranks
        bonds = np.argsort(-costs, kind="stable")[:bond_count].tolist()
        width = int(MAX_ENUMERATED_CANDIDATES ** (1 / bond_count))
        starts = np.maximum(np.minimum(ranks - width // 2, upper + 1 - width), lower)
        values = [np.arange(starts[k], min(starts[k] + width, upper[k] + 1)) for k in bonds]
        grid = dict(zip(bonds, np.ix_(*values)))
        counts = self.counter.count_on_grid(ranks, grid)
        other_weight = self.predict_weight(ranks) - self._get_tails(ranks)[bonds].sum()
        weights = sum([self._tails[self._starts[k] + grid[k] - 1] for k in bonds], other_weight)
        excess = np.maximum(counts - limits.max_parameters, 0)
        keys = [weights, counts, np.maximum(weights, limits.max_weight), excess]
        for index in np.lexsort([key.ravel() for key in keys]):
            candidate = ranks.copy()
            candidate[bonds] = starts[bonds] + np.unravel_index(index, counts.shape)
            if candidate.tobytes() not in excluded:
                return candidate
        return ranks
