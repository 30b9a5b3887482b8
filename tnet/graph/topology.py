"""The connectivity of nodes and labels, which structures and network builders share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol

from tnet.errors import StructureError

type Incidence = dict[str, tuple[str, ...]]
"""For each label, the nodes that hold it, once for each axis."""


class HasLabels(Protocol):
    """A node, with or without an array."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The label of each axis."""


class LabelledGraph:
    """Nodes that are joined by their labels. Each query costs only the nodes that it names."""

    nodes: Mapping[str, HasLabels]
    outputs: Collection[str]
    incidence: Incidence

    def __init__(
        self, nodes: Mapping[str, HasLabels], outputs: Collection[str], incidence: Incidence
    ) -> None:
        self.nodes = nodes
        self.outputs = outputs
        self.incidence = incidence

    def is_bond(self, label: str) -> bool:
        """Test whether a label is a bond.

        Parameters
        ----------
        label : str
            A label of the graph.

        Returns
        -------
        bool
            True if it is summed between exactly two different nodes.
        """
        ends = self.incidence[label]
        return len(ends) == 2 and ends[0] != ends[1] and label not in self.outputs

    def get_neighbor(self, bond: str, name: str) -> str:
        """Return the node at the other end of a bond.

        Parameters
        ----------
        bond, name : str
            A bond, and one of its two nodes.

        Returns
        -------
        str
            The other node.
        """
        ends = self.incidence[bond]
        return ends[ends[0] == name]

    def list_shared_bonds(self, first: str, second: str) -> list[str]:
        """Return the bonds between two nodes.

        Parameters
        ----------
        first, second : str
            The nodes.

        Returns
        -------
        list of str
            The bonds, in the axis order of `first`.
        """
        others = self.nodes[second].labels
        return [k for k in self.nodes[first].labels if k in others and self.is_bond(k)]

    def list_outer_labels(self, names: Iterable[str]) -> list[str]:
        """Return the labels that remain when some nodes are contracted.

        Parameters
        ----------
        names : iterable of str
            The nodes.

        Returns
        -------
        list of str
            Their outputs and the labels that other nodes hold too, in order of appearance.
        """
        inside = dict.fromkeys(names)
        labels = dict.fromkeys([label for name in inside for label in self.nodes[name].labels])
        return [
            label
            for label in labels
            if label in self.outputs or not all(map(inside.__contains__, self.incidence[label]))
        ]


def build_incidence_map(nodes: Mapping[str, HasLabels]) -> Incidence:
    """Return the nodes that hold each label, with both in order of appearance."""
    incidence: dict[str, list[str]] = {}
    for name, node in nodes.items():
        for label in node.labels:
            if label in incidence:
                incidence[label].append(name)
            else:
                incidence[label] = [name]
    return dict(zip(incidence, map(tuple, incidence.values())))


def update_incidence(
    incidence: Incidence, name: str, old_labels: Iterable[str], new_labels: Iterable[str]
) -> None:
    """Record in place that node `name` holds `new_labels` instead of `old_labels`."""
    for label in set(old_labels):
        if others := tuple([other for other in incidence[label] if other != name]):
            incidence[label] = others
        else:
            del incidence[label]
    for label in new_labels:
        incidence[label] = (*incidence.get(label, ()), name)


def find_permutation(source: Sequence[object], target: Sequence[object]) -> list[int]:
    """Return the axes that take the labels `source` to `target`. A trace may repeat a label."""
    unused = list(source)
    axes = []
    for label in target:
        axes.append(unused.index(label))
        unused[axes[-1]] = None
    return axes


def select_spanning_labels(
    graph: LabelledGraph, candidates: Iterable[str]
) -> tuple[set[str], list[str]]:
    """Return the earliest `candidates` that form a spanning forest, and one node of each tree."""
    parents = {name: name for name in graph.nodes}

    def find_root(name: str) -> str:
        while parents[name] != name:
            parents[name] = parents[parents[name]]
            name = parents[name]
        return name

    selected = set()
    for label in candidates:
        first, *others = dict.fromkeys(map(find_root, graph.incidence[label]))
        if others:
            selected.add(label)
            parents.update(dict.fromkeys(others, first))
    return selected, list(dict.fromkeys(map(find_root, graph.nodes)))


def require_connected(graph: LabelledGraph, bonds: Iterable[str]) -> set[str]:
    """Return the earliest `bonds` that connect all nodes, or raise `StructureError`."""
    selected, roots = select_spanning_labels(graph, bonds)
    if len(roots) > 1:
        raise StructureError(f"No path joins {roots[0]!r} to {roots[1]!r}.")
    return selected
