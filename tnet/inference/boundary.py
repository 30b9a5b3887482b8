r"""Boundary contraction: a train of low rank sweeps across the network and absorbs its nodes.

Each core of the train holds one of the edges that lead to nodes not yet absorbed. A node is merged
with the cores of its edges, and split into a core for each of its other edges. In a plane drawing
those cores are neighbours; otherwise they are swapped together first. A hyperedge keeps its core
until the last of its nodes is absorbed.

```
    --o---o---o--          --o---o---o---o--
      |   |   |      ->      |   |   |   |
      |   N   |
      |  / \  |
```
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from tnet.graph.builder import NetworkBuilder
from tnet.graph.names import make_unique_name
from tnet.graph.network import Network, assemble_network
from tnet.graph.node import Part
from tnet.inference.ordering import Visit
from tnet.linalg.truncation import ErrorBudget, TruncationOptions
from tnet.progress import track_progress
from tnet.rewrites.steps import (
    Halves,
    build_svd_factorizer,
    merge_nodes,
    orthogonalize_node,
    split_node,
)

BOND_KEY = "boundary"
"""The key under which all bonds of the train share one rank limit."""


class BoundaryResult(NamedTuple):
    """The result of one sweep.

    Attributes
    ----------
    train
        The value, as a train over the outputs.
    discarded_weight
        The sum of the shares of the squared norm that the splits discarded.
    peak_rank
        The largest rank during the sweep.
    half
        The boundary after half of the nodes, over the labels that it cuts, or None if that half is
        empty. The halves of the two directions cover each node once.
    """

    train: Network
    discarded_weight: float
    peak_rank: int
    half: Network | None


def contract_boundary(
    net: Network,
    max_rank: int,
    order: Sequence[Visit],
    is_reversed: bool = False,
    progress: bool | None = False,
) -> BoundaryResult:
    """Absorb the nodes of `net`, which has no traces, in `order` or in its reverse."""
    half_count = len(order) // 2
    if is_reversed:
        order = order[::-1]
        half_count = len(order) - half_count
    boundary = _Boundary(net, max_rank)
    half = None
    for count, visit in enumerate(track_progress(order, len(order), "contracting", progress), 1):
        boundary.absorb_node(visit)
        if count == half_count:
            half = boundary.build_partial_train()
    train = boundary.build_final_train()
    return BoundaryResult(train, boundary.budget.discarded_weight, boundary.peak_rank, half)


class _Boundary:
    """A train inside the builder that it consumes.

    `cores[k]` holds the label `open_labels[k]`. Without open labels, one scalar core may remain.
    """

    def __init__(self, net: Network, max_rank: int) -> None:
        self.builder = NetworkBuilder(net)
        self.budget = ErrorBudget(TruncationOptions({BOND_KEY: max_rank}, 0.0), net.dtype)
        self.cores: list[str] = []
        self.open_labels: list[str] = []
        self.center_index = 0
        self.peak_rank = 1
        self._names = (f"~{k}" for k in itertools.count())

    def absorb_node(self, visit: Visit) -> None:
        """Replace the cores of a node's edges, and that node, by the cores of its other edges."""
        name, labels = visit
        indices = [k for k, label in enumerate(self.open_labels) if label in labels]
        start = indices[0] if indices else len(self.open_labels)
        stop = start + len(indices)
        for target, source in enumerate(indices, start):
            self._move_core(source, target)
        offset = labels.index(self.open_labels[start]) if indices else 0
        outer_labels = self.builder.list_outer_labels([name, *self.cores[start:stop]])
        new_labels = [label for label in labels[offset:] + labels[:offset] if label in outer_labels]
        if not indices or not new_labels:  # A neighbour takes part, so the train stays connected.
            if start:
                start -= 1
                new_labels.insert(0, self.open_labels[start])
            else:
                new_labels = self.open_labels[stop : stop + 1] + new_labels
                stop += 1
        self._replace_cores(start, stop, new_labels, [name])

    def build_partial_train(self) -> Network:
        """Return the contraction of the absorbed nodes, open at the labels that it cuts."""
        nodes = {name: self.builder.nodes[name] for name in self.cores}
        return assemble_network(nodes, self.open_labels, self.builder.exponent)

    def build_final_train(self) -> Network:
        """Sort the cores by their outputs, and return them under the usual names of a train."""
        for index, label in enumerate(self.builder.outputs):
            self._move_core(self.open_labels.index(label), index)
        net = self.builder.build_network(self.cores)
        names = {name: f"G{k}" for k, name in enumerate(self.cores)}
        bonds = {label: make_unique_name(f"r{k}", net.outputs) for k, label in enumerate(net.bonds)}
        return net.rename(names, bonds)

    def _move_core(self, source: int, target: int) -> None:
        """Move the core at index `source` down to `target`, by swaps of neighbours."""
        for k in reversed(range(target, source)):
            self._replace_cores(k, k + 2, [self.open_labels[k + 1], self.open_labels[k]])

    def _move_center(self, start: int, stop: int) -> None:
        while not start <= self.center_index < stop:
            name = self.cores[self.center_index]
            self.center_index += 1 if self.center_index < start else -1
            bond = self.builder.list_shared_bonds(name, self.cores[self.center_index])[0]
            orthogonalize_node(self.builder, name, bond)

    def _replace_cores(
        self, start: int, stop: int, labels: list[str], absorbed_nodes: Sequence[str] = ()
    ) -> None:
        """Merge some cores and `absorbed_nodes`, and split them into a core for each label."""
        builder = self.builder
        self._move_center(start, stop)
        name = self._make_name()
        merge_nodes(builder, [*self.cores[start:stop], *absorbed_nodes], name)
        left_bonds = builder.list_shared_bonds(name, self.cores[start - 1]) if start else []
        new_cores = [name]
        for label in labels[:-1]:
            bond = self._make_name()  # It also names the core to its right.
            left_labels = (*left_bonds, label)
            right_labels = [k for k in builder.nodes[name].labels if k not in left_labels]
            left = Part(name, (*left_labels, bond), None)
            right = Part(bond, (bond, *right_labels), None)
            factorizer = build_svd_factorizer(self.budget, BOND_KEY)
            split_node(builder, name, Halves(left, right, bond), factorizer)
            self.peak_rank = max(self.peak_rank, builder.get_size(bond))
            name = right.name
            left_bonds = [bond]
            new_cores.append(name)
        self.cores[start:stop] = new_cores
        self.open_labels[start:stop] = labels
        self.center_index = start + len(new_cores) - 1

    def _make_name(self) -> str:
        """Return a name that no node and no label has."""
        builder = self.builder
        return next(k for k in self._names if k not in builder.nodes and k not in builder.incidence)
