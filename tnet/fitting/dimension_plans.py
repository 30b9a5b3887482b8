"""The binary tree over a network's nodes on which a sweep against a dense array costs least.

For a set of nodes, `modes` is the product of the sizes of its outputs, and `cut` that of the bonds
that leave it. Costs are in multiplications.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.graph.network import Network, cache_per_network

MAX_EXACT_GROUPS = 8
"""The exact program visits 3^n splits, which beyond this costs more than a few sweeps."""

ENTRY_COST = 12
"""Writing and permuting one entry takes as long as this many multiplications in BLAS."""

TRANSPOSITION_COST = 2 * ENTRY_COST
"""A root that does not split the array's axes into two ranges copies the array twice in a sweep.

This cost for each entry selects the root, and is not part of a plan's cost.
"""

MAX_CACHED_PLANS = 256
"""A rank search returns to recent structures, and rarely to older ones."""


class Branch(NamedTuple):
    """Two subtrees, of which a leaf is a node's index.

    With `uses_gram`, the nodes outside the branch are held as their Gram matrix, and otherwise as
    their contraction, which is smaller where the cut is wide.
    """

    first: Branch | int
    second: Branch | int
    uses_gram: bool


class DimensionPlan(NamedTuple):
    """A tree, and the cost of one sweep on it."""

    root: Branch | int
    cost: float


class _Group(NamedTuple):
    """A subtree that is already fixed, with its nodes as a bit mask."""

    tree: Branch | int
    mask: int
    cost: float


class _Label(NamedTuple):
    mask: int
    size: int
    is_output: bool


@cache_per_network
def plan_dimension_tree(net: Network) -> DimensionPlan:
    """Return the plan for the graph and sizes of `net`."""
    masks: dict[str, int] = {}
    sizes = {}
    for index, node in enumerate(net.nodes.values()):
        for label, size in zip(node.labels, node.array.shape):
            masks[label] = masks.get(label, 0) | 1 << index
            sizes[label] = size
    outputs = [_Label(masks[k], sizes[k], True) for k in net.outputs]
    bonds = sorted([_Label(masks[k], sizes[k], False) for k in masks if k not in net.outputs])
    return _plan_labels((*outputs, *bonds), len(net.nodes))


def iterate_leaves(tree: Branch | int) -> Iterator[int]:
    """Yield the nodes in the order in which a sweep reuses most of its contractions."""
    if isinstance(tree, int):
        yield tree
    else:
        yield from iterate_leaves(tree.first)
        yield from iterate_leaves(tree.second)


@lru_cache(maxsize=MAX_CACHED_PLANS)
def _plan_labels(labels: tuple[_Label, ...], node_count: int) -> DimensionPlan:
    groups = []
    for index in range(node_count):
        modes, cut = _measure_subset(labels, 1 << index)
        groups.append(_Group(index, 1 << index, cut**3 / 3 + (ENTRY_COST + 3 * modes) * cut**2))
    while len(groups) > MAX_EXACT_GROUPS:
        _merge_cheapest_pair(labels, groups)
    return _plan_groups(labels, groups)


def _measure_subset(labels: tuple[_Label, ...], subset: int) -> tuple[float, float]:
    """Return `modes` and `cut`."""
    inside = [label for label in labels if label.mask & subset]
    modes = math.prod([label.size for label in inside if label.is_output])
    cut = math.prod([x.size for x in inside if not x.is_output and x.mask & ~subset])
    return float(modes), float(cut)


def _merge_cheapest_pair(labels: tuple[_Label, ...], groups: list[_Group]) -> None:
    """Merge the two neighbouring groups whose messages are smallest."""

    def count_entries(pair: tuple[_Group, ...]) -> float:
        modes, cut = _measure_subset(labels, pair[0].mask | pair[1].mask)
        return (modes + cut) * cut

    ends = ([group for group in groups if group.mask & label.mask] for label in labels)
    pairs = [pair for members in ends for pair in itertools.pairwise(members)]
    first, second = min(pairs or itertools.pairwise(groups), key=count_entries)
    mask = first.mask | second.mask
    modes, cut = zip(*[_measure_subset(labels, x) for x in (mask, first.mask, second.mask)])
    cost = _estimate_split(np.array(modes), np.array(cut), 0, 1, 2, 1.0)[0]
    branch = Branch(first.tree, second.tree, True)
    groups[groups.index(first)] = _Group(branch, mask, first.cost + second.cost + float(cost))
    groups.remove(second)


def _estimate_split(
    modes: Array, cut: Array, subset: Array, first: Array, second: Array, outer_modes: Array
) -> tuple[Array, Array]:
    """Return the cost of the messages of one branch, with `uses_gram` and without."""
    outer_cut = cut[subset]
    inner_cut = np.sqrt(cut[first] * cut[second] / outer_cut)
    shared_cost = 3 * modes[subset] * outer_cut * (inner_cut + ENTRY_COST)
    gram_cost = shared_cost + 2 * ENTRY_COST * outer_cut**2
    factor_cost = shared_cost
    for child, sibling in ((first, second), (second, first)):
        size = modes[sibling]
        by_pair = (size + ENTRY_COST) * cut[sibling] ** 2 + (outer_cut * inner_cut) ** 2
        by_layer = outer_cut * size * (outer_cut * inner_cut + 2 * ENTRY_COST * cut[child])
        by_layer = by_layer + cut[child] ** 2 * size * cut[sibling] / inner_cut
        gram_cost = gram_cost + np.minimum(by_pair, by_layer)
        entry_cost = outer_cut * inner_cut + ENTRY_COST * cut[child]
        factor_cost = factor_cost + outer_modes * size * entry_cost
    return gram_cost, factor_cost


def _plan_groups(labels: tuple[_Label, ...], groups: list[_Group]) -> DimensionPlan:
    """Return the best tree over `groups`, by dynamic programming over their subsets."""
    modes, cut = _measure_all_subsets(labels, groups)
    outer_modes = modes[::-1]
    conversion_costs = outer_modes * cut * (cut / 2 + ENTRY_COST)
    # Row 0 is for a subset that is given a Gram matrix, and row 1 for one that is given a factor.
    costs = np.zeros((2, len(cut)))
    costs[:, 1 << np.arange(len(groups))] = [group.cost for group in groups]
    costs[1] += conversion_costs
    best_parts = np.zeros(costs.shape, int)
    converts = np.zeros(len(cut), bool)
    for subsets, parts in _list_splits(len(groups)):
        others = subsets[:, None] ^ parts
        totals = costs[:, parts] + costs[:, others]
        totals += _estimate_split(
            modes, cut, subsets[:, None], parts, others, outer_modes[subsets, None]
        )
        if len(subsets) == 1:
            penalties = TRANSPOSITION_COST * modes[-1] * _need_transposition(labels, groups, parts)
            totals[1, 0, np.arange(parts.size) != (totals[1] + penalties).argmin()] = np.inf
        best_parts[:, subsets] = parts[np.arange(len(subsets)), totals.argmin(axis=2)]
        gram_costs, factor_costs = totals.min(axis=2)
        converts[subsets] = gram_costs + conversion_costs[subsets] < factor_costs
        converts[-1] = False
        costs[0, subsets] = gram_costs
        converted_costs = gram_costs + conversion_costs[subsets]
        costs[1, subsets] = np.where(converts[subsets], converted_costs, factor_costs)

    def build_tree(subset: int, uses_gram: bool) -> Branch | int:
        if subset.bit_count() == 1:
            return groups[subset.bit_length() - 1].tree
        uses_gram = uses_gram or bool(converts[subset])
        part = int(best_parts[0 if uses_gram else 1, subset])
        return Branch(build_tree(subset ^ part, uses_gram), build_tree(part, uses_gram), uses_gram)

    return DimensionPlan(build_tree(len(cut) - 1, False), float(costs[1, -1]))


def _need_transposition(labels: tuple[_Label, ...], groups: list[_Group], parts: Array) -> Array:
    """Return whether each subset of `groups` holds other than the first or the last outputs."""
    masks = _list_group_masks([label for label in labels if label.is_output], groups)
    is_inside = parts[..., None] & masks > 0
    return (is_inside[..., 1:] != is_inside[..., :-1]).sum(axis=-1) > 1


def _list_group_masks(labels: Sequence[_Label], groups: list[_Group]) -> Array:
    """Return, for each label, the bit mask of the groups that have it."""
    masks = [sum(1 << k for k, x in enumerate(groups) if x.mask & label.mask) for label in labels]
    return np.array(masks, int)


def _measure_all_subsets(labels: tuple[_Label, ...], groups: list[_Group]) -> tuple[Array, Array]:
    """Return `modes` and `cut` for each subset of `groups`, indexed by its bit mask."""
    is_inside = np.arange(1 << len(groups))[:, None] & _list_group_masks(labels, groups) > 0
    log_modes = [math.log(label.size) * label.is_output for label in labels]
    log_bonds = [math.log(label.size) * (not label.is_output) for label in labels]
    return np.exp(is_inside @ log_modes), np.exp((is_inside & is_inside[::-1]) @ log_bonds)


@cache
def _list_splits(count: int) -> list[tuple[Array, Array]]:
    """For each size from 2, return the subsets, and for each its parts without its first member."""
    levels = []
    for size in range(2, count + 1):
        subsets = [subset for subset in range(1 << count) if subset.bit_count() == size]
        remainders = [subset & (subset - 1) for subset in subsets]
        parts = [[k for k in range(1, rest + 1) if k & rest == k] for rest in remainders]
        levels.append((np.array(subsets), np.array(parts)))
    return levels
