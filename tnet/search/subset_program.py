"""The best chain or tree whose cuts lie in a given family, by dynamic programming over subsets.

It minimises the parameter count plus `price` times the sum of the weights that the bonds discard.
Each bond must discard at most the weight that the whole tree may, so at a `price` of 0 the minimum
is a lower bound on the size of every such tree. The sum of the weights is an upper bound on the
squared error, so higher prices approach the sizes that truncation reaches.
"""

import math
from collections.abc import Generator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.search.cuts import Cuts, normalize_cuts

RANK_OPTION_COUNT = 12
"""The ranks that a bond may take. They only rank the trees; truncation chooses the final ones."""

MIN_TAIL_SHARE = 1e-3
"""No rank is considered beyond the one that leaves this share of the allowed weight."""

MULTIPLIERS = np.geomspace(1, 4096, 16)
"""Products of the sizes of a node's remaining axes. An option is kept if it is best for one."""

SPLITS_PER_YIELD = 1000
"""About a tenth of a second of work."""


class Solution(NamedTuple):
    """A tree, and its parameter count plus the price of its discarded weights."""

    cuts: Cuts
    cost: float


class _Options(NamedTuple):
    """Ways to attach a subset of modes to a node.

    Each has the product of the sizes of the axes that it adds to the node, the cost of the subtrees
    behind them, and their cuts.
    """

    sizes: Array
    costs: Array
    cuts: list[Cuts]


class _Products:
    """All ways to attach two disjoint subsets to one node, for each pair of subsets in `pairs`."""

    def __init__(self, pairs: list[tuple[_Options, _Options]]) -> None:
        self._pairs = pairs
        sizes = [np.multiply.outer(a.sizes, b.sizes).ravel() for a, b in pairs]
        self._starts = np.cumsum([0, *map(len, sizes)])
        self._sizes = np.concatenate(sizes)
        self._costs = np.concatenate([np.add.outer(a.costs, b.costs).ravel() for a, b in pairs])

    def select_options(self, multipliers: Array, keeps_duplicates: bool = False) -> _Options:
        """Return the cheapest option for each product of the sizes of the node's other axes."""
        indices = (np.multiply.outer(multipliers, self._sizes) + self._costs).argmin(axis=1)
        if not keeps_duplicates:
            indices = np.array(sorted(set(indices.tolist())))
        pair_indices = self._starts.searchsorted(indices, "right") - 1
        offsets = indices - self._starts[pair_indices]
        cuts = []
        for pair_index, offset in zip(pair_indices.tolist(), offsets.tolist()):
            first, second = self._pairs[pair_index]
            row, column = divmod(offset, len(second.cuts))
            cuts.append(first.cuts[row] | second.cuts[column])
        return _Options(self._sizes[indices], self._costs[indices], cuts)


def _build_axis(size: int) -> _Options:
    return _Options(np.array([float(size)]), np.zeros(1), [frozenset()])


NO_AXES = _build_axis(1)
"""The one way to attach no mode."""


class SubsetProgram:
    """The dynamic program for a tensor of `shape`, over the cuts that are keys of `spectra`.

    `spectra` has the descending weights of each cut. A node of high degree is found only if the
    cuts can also split it into a binary tree. `max_weight` is the squared relative error that a
    tree may have.
    """

    def __init__(
        self, shape: Sequence[int], spectra: Mapping[int, Array], max_weight: float
    ) -> None:
        self._shape = shape
        self._full_subset: int = (1 << len(shape)) - 1
        self._rank_options = {
            cut: _list_rank_options(weights, max_weight) for cut, weights in spectra.items()
        }

    def find_optimum(
        self, family: str, price: float, excluded_cuts: Cuts = frozenset()
    ) -> Generator[None, None, Solution | None]:
        """Return the best "chain" or "tree" without `excluded_cuts`, or None if there is none."""
        solve = self._solve_chain if family == "chain" else self._solve_tree
        root_pairs = yield from solve(price, excluded_cuts)
        if not root_pairs:
            return None
        root = _Products(root_pairs).select_options(np.ones(1))
        cuts = normalize_cuts(root.cuts[0], len(self._shape))
        return Solution(cuts, float(root.sizes[0] + root.costs[0]))

    def _solve_chain(
        self, price: float, excluded_cuts: Cuts
    ) -> Generator[None, None, list[tuple[_Options, _Options]]]:
        """Extend each prefix by one mode. Return the options for the last node."""
        cuts = self._rank_options.keys() - excluded_cuts
        modes = [(1 << mode, _build_axis(size)) for mode, size in enumerate(self._shape)]
        prefixes = {0: NO_AXES}

        def list_pairs(subset: int) -> list[tuple[_Options, _Options]]:
            return [
                (prefixes[subset ^ bit], axis)
                for bit, axis in modes
                if subset & bit and subset ^ bit in prefixes
            ]

        for index, subset in enumerate(sorted(cuts | {self._full_subset ^ cut for cut in cuts})):
            if pairs := list_pairs(subset):
                prefixes[subset] = self._close_node(subset, _Products(pairs), price)
            if not (index + 1) % SPLITS_PER_YIELD:
                yield None
        return list_pairs(self._full_subset)

    def _solve_tree(
        self, price: float, excluded_cuts: Cuts
    ) -> Generator[None, None, list[tuple[_Options, _Options]]]:
        """Join subsets in pairs. Return the options for the root, which has the last mode.

        `bonds_only` attaches a subset by bonds, and `any_axes` also by at most one mode, so a node
        may have any degree.
        """
        bonds_only: dict[int, _Options] = {}
        any_axes: dict[int, _Options] = {}
        split_count = 0
        subsets = np.array(
            sorted(self._rank_options), np.int64 if len(self._shape) < 64 else object
        )
        for index, subset in enumerate(subsets.tolist()):
            parts = subsets[:index][subsets[:index] | subset == subset].tolist()
            splits = [(k, subset ^ k) for k in parts if k in any_axes and subset ^ k in bonds_only]
            node_pairs = [(any_axes[first], bonds_only[second]) for first, second in splits]
            bond_pairs = [
                (bonds_only[a], bonds_only[b]) for a, b in splits if a < b and a in bonds_only
            ]
            if subset.bit_count() == 1:
                node_pairs = [(_build_axis(self._shape[subset.bit_length() - 1]), NO_AXES)]
            if not node_pairs:
                continue
            if subset not in excluded_cuts:
                subtree = (self._close_node(subset, _Products(node_pairs), price), NO_AXES)
                node_pairs.append(subtree)
                bond_pairs.append(subtree)
            any_axes[subset] = _Products(node_pairs).select_options(MULTIPLIERS)
            if bond_pairs:
                bonds_only[subset] = _Products(bond_pairs).select_options(MULTIPLIERS)
            if (split_count := split_count + len(splits) + 1) >= SPLITS_PER_YIELD:
                split_count = 0
                yield None
        others = bonds_only.get(self._full_subset >> 1)
        return [] if others is None else [(others, _build_axis(self._shape[-1]))]

    def _close_node(self, subset: int, axes: _Products, price: float) -> _Options:
        """Return the best subtree of `subset` for each rank of the bond to its parent."""
        ranks, tails = self._rank_options[min(subset, self._full_subset ^ subset)]
        best = axes.select_options(ranks, keeps_duplicates=True)
        costs = best.sizes * ranks + best.costs + price * tails
        return _Options(ranks, costs, [cuts | {subset} for cuts in best.cuts])


def _list_rank_options(weights: Array, max_weight: float) -> tuple[Array, Array]:
    """Return ranks from the least that discards at most `max_weight`, and what each discards."""
    tails = np.append(weights[::-1].cumsum()[::-1], 0.0)
    min_rank = max(int((tails > max_weight).sum()), 1)
    max_rank = max(int((tails > MIN_TAIL_SHARE * max_weight).sum()), min_rank)
    ratio = math.pow(max_rank / min_rank, 1 / (RANK_OPTION_COUNT - 1))
    ranks = sorted({round(min_rank * ratio**k) for k in range(RANK_OPTION_COUNT)})
    return np.array(ranks, float), tails[ranks]
