"""Improving the order of a compressed train by moving one node at a time."""

import itertools
from collections.abc import Generator, Sequence

from tnet.rounding.reconnection import TreeEditor
from tnet.rounding.reordering import iterate_swaps
from tnet.search.soft_ranks import (
    MAX_PASSES,
    MAX_REGION_ENTRIES,
    MIN_RELATIVE_GAIN,
    compute_soft_rank,
    count_merged_entries,
    estimate_step_cost,
)

WINDOW_SIZE = 5
"""The adjacent nodes of which all 120 orders are compared."""

MAX_UPHILL_STEPS = 3
"""A mode stops travelling after this many swaps that each add `UPHILL_SHARE` of a node."""

UPHILL_SHARE = 0.1
"""A smaller growth is a plateau, such as a reversed segment, which a mode has to cross."""


class ChainSifter:
    """Moves each node of a train to its best index in turn, as in Rudell's sifting of BDDs.

    `editor` and `names` are the best train so far and its nodes in order.
    """

    def __init__(self, editor: TreeEditor, names: list[str], min_weight: float) -> None:
        self.editor = editor
        self.names = names
        self._min_weight = min_weight
        builder = editor.builder
        self._modes = {builder.incidence[label][0]: label for label in builder.outputs}
        self._mode_sizes = {name: builder.get_size(label) for name, label in self._modes.items()}
        self._ranks = [1.0]
        for name, neighbor in itertools.pairwise(names):
            editor.move_center(name)
            self._ranks.append(self._measure_bond(editor, neighbor))
        self._ranks.append(1.0)

    def estimate_size(self) -> float:
        """Return the parameter count at the soft ranks."""
        return sum(self._list_node_sizes(self.names, self._ranks))

    def iterate_moves(self) -> Generator[float]:
        """Sift, and permute short windows where that stalls, until nothing moves. Yield costs."""
        unsifted = set(self.names)
        unpermuted = set(self.names)
        for _ in range(MAX_PASSES):
            pending = unsifted or unpermuted
            for name in [name for name in self.names if name in pending]:
                pending.remove(name)
                old_names = self.names
                if pending is unsifted:
                    yield from self._sift_node(name, 1)
                    yield from self._sift_node(name, -1)
                else:
                    yield from self._permute_window(self.names.index(name))
                if moved := [k for k, old in enumerate(old_names) if old != self.names[k]]:
                    nearby = self.names[max(moved[0] - WINDOW_SIZE, 0) : moved[-1] + WINDOW_SIZE]
                    unsifted.update(nearby)
                    unpermuted.update(nearby)

    def _permute_window(self, start: int) -> Generator[float]:
        """Give the nodes from index `start` their best order, which no single move may approach."""
        window = self.names[start : start + WINDOW_SIZE]
        while count_merged_entries(self.editor, window) > MAX_REGION_ENTRIES:
            window.pop()
        if len(window) < 3:
            return
        self.editor.move_center(window[0])
        cut_ranks = yield from self._measure_window(start, window)

        def list_ranks(order: Sequence[str]) -> list[float]:
            return [cut_ranks[frozenset(order[:k])] for k in range(len(order) + 1)]

        def estimate_size(order: Sequence[str]) -> float:
            return sum(self._list_node_sizes(order, list_ranks(order)))

        best = min(itertools.permutations(window), key=estimate_size)
        if estimate_size(best) < (1 - MIN_RELATIVE_GAIN) * estimate_size(window):
            editor = self.editor.copy_state()
            names = [*self.names[:start], *best, *self.names[start + len(best) :]]
            for _ in iterate_swaps(editor, self.names, names):
                yield estimate_step_cost(editor)
            self.editor = editor
            self.names = names
            self._ranks[start : start + len(best) + 1] = list_ranks(best)

    def _measure_window(
        self, start: int, window: list[str]
    ) -> Generator[float, None, dict[frozenset[str], float]]:
        """Return the soft rank of the bond that would follow each subset of `window`."""
        merged = self.editor.copy_state()
        left_bonds = [merged.get_center_bond(self.names[start - 1])] if start else []
        for name in window[1:]:
            merged.merge_neighbor(name)
        ranks = {}
        for count in range(len(window) + 1):
            for subset in itertools.combinations(window, count):
                labels = [*left_bonds, *[self._modes[name] for name in subset]]
                ranks[frozenset(subset)] = compute_soft_rank(merged, labels, self._min_weight)
            yield estimate_step_cost(merged)
        return ranks

    def _sift_node(self, name: str, direction: int) -> Generator[float]:
        self.editor.move_center(name)
        editor = self.editor.copy_state()
        names = self.names.copy()
        ranks = self._ranks.copy()
        index = names.index(name)
        node_sizes = self._list_node_sizes(names, ranks)
        size = best_size = sum(node_sizes)
        uphill_count = 0
        while 0 <= (other := index + direction) < len(names) and uphill_count < MAX_UPHILL_STEPS:
            editor.swap_nodes(names[other])
            ranks[max(index, other)] = self._measure_bond(editor, names[other])
            names[index], names[other] = names[other], name
            new_size = sum(self._list_node_sizes(names, ranks))
            uphill_count += new_size > size + UPHILL_SHARE * node_sizes[other]
            index, size = other, new_size
            if size < best_size - MIN_RELATIVE_GAIN * node_sizes[other]:
                best_size = size
                uphill_count = 0
                self.editor, self.names, self._ranks = editor.copy_state(), names[:], ranks[:]
            yield estimate_step_cost(editor)

    def _measure_bond(self, editor: TreeEditor, neighbor: str) -> float:
        return compute_soft_rank(editor, [editor.get_center_bond(neighbor)], self._min_weight)

    def _list_node_sizes(self, names: Sequence[str], ranks: list[float]) -> list[float]:
        return [a * self._mode_sizes[name] * b for a, name, b in zip(ranks, names, ranks[1:])]
