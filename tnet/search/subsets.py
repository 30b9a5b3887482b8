"""Promising cuts of a tensor with too many modes to try every subset."""

import itertools
from collections.abc import Callable, Generator

import numpy as np

from tnet.backend.namespaces import Array
from tnet.search.cuts import Cuts, normalize_cuts

type EntropyFunction = Callable[[int], float]

BEAM_WIDTH = 12
"""The prefixes that are kept of each length. Unions of loosely bound modes compete with the true
prefixes, so a greedy search fails where the ranks are uneven."""

MAX_REGION_AXES = 8
"""Adjacent nodes with up to this many outer axes are rearranged together, over 128 cuts. Modes of
size 2 hide a rank of 8 until four of them are in the right order."""

MAX_NODE_AXES = 11
"""A single node with up to this many axes has all of its 1,024 cuts tried."""


def compute_entropy(weights: Array) -> float:
    """Return the Rényi entropy of order 1/2: the logarithm of a rank that varies continuously."""
    return 2 * float(np.log(max(np.sqrt(weights).sum(), 1.0)))


def find_chain_cuts(mode_count: int, get_entropy: EntropyFunction) -> Generator[None, None, Cuts]:
    """Return the prefixes that a beam search for a chain of low entropies visits."""
    beam = {0: 0.0}
    visited: list[int] = []
    for length in range(1, mode_count):
        totals: dict[int, float] = {}
        for prefix, total in beam.items():  # The best prefix is first, so it sets each total.
            for subset in [prefix | 1 << k for k in range(mode_count) if not prefix >> k & 1]:
                totals.setdefault(subset, total + get_entropy(subset))
            yield None
        width = mode_count if length == 1 else BEAM_WIDTH
        beam = dict(sorted(totals.items(), key=lambda item: item[1])[:width])
        visited += beam
    return normalize_cuts(visited, mode_count)


def find_tree_cuts(mode_count: int, get_entropy: EntropyFunction) -> Generator[None, None, Cuts]:
    """Return the cuts of a binary tree that joins the clusters of most mutual information first."""
    clusters = [1 << mode for mode in range(mode_count)]
    visited = clusters.copy()
    while len(clusters) > 2:
        informations = {}
        for index, first in enumerate(clusters):
            for second in clusters[:index]:
                separate_entropy = get_entropy(first) + get_entropy(second)
                informations[first | second] = separate_entropy - get_entropy(first | second)
            yield None
        union = max(informations, key=informations.__getitem__)
        clusters = [*[cluster for cluster in clusters if not cluster & union], union]
        visited.append(union)
    return normalize_cuts(visited, mode_count)


def list_neighboring_cuts(cuts: Cuts, mode_count: int, family: str) -> Cuts:
    """Return the cuts of all that results from moving one mode of a chain, or one subtree."""
    modes = [1 << mode for mode in range(mode_count)]
    moved_subsets = modes if family == "chain" else [*modes, *cuts]
    pairs = itertools.product([0, *cuts, *moved_subsets], moved_subsets)
    return cuts | normalize_cuts([first ^ second for first, second in pairs], mode_count)


def list_region_cuts(cuts: Cuts, mode_count: int) -> Cuts:
    """Return the cuts of all that results from rearranging the axes of a few adjacent nodes."""
    full_subset = (1 << mode_count) - 1
    sides = {*cuts, *[full_subset ^ cut for cut in cuts], *[1 << k for k in range(mode_count)]}
    sides_by_size = sorted(sides, key=lambda side: (-side.bit_count(), side))

    def list_axes(subtree: int) -> list[int]:
        """Return the subsets behind the other axes of the node at the top of `subtree`."""
        axes = []
        remaining = subtree
        for side in sides_by_size:
            if side != subtree and side | remaining == remaining:
                axes.append(side)
                remaining ^= side
        return axes or [subtree]

    subsets = []
    for side in sides_by_size:
        axes = [full_subset ^ side, *list_axes(side)]
        for _ in range(2 * MAX_REGION_AXES):  # Breadth first; a single mode just rotates.
            children = list_axes(axes[0])
            fits = len(axes) - 1 + len(children) <= MAX_REGION_AXES
            axes = axes[1:] + (children if fits else axes[:1])
        if len(axes) <= MAX_NODE_AXES:
            unions = [0]
            for axis in axes[1:]:
                unions += [union | axis for union in unions]
            subsets += unions
    return normalize_cuts(subsets, mode_count)
