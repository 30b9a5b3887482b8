"""Recognising trains and rings, and the order of their cores and bonds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tnet.graph.topology import LabelledGraph


class Walk(NamedTuple):
    """A train or ring. `bonds[k]` joins `names[k]` to the next node; a closing bond is last."""

    names: list[str]
    bonds: list[str]

    @property
    def is_closed(self) -> bool:
        """Whether the walk is a ring."""
        return len(self.names) == len(self.bonds)

    def rotate_to(self, index: int) -> Walk:
        """Return the ring that starts at node number `index`."""
        return Walk(*[items[index:] + items[:index] for items in self])

    def reverse_direction(self) -> Walk:
        """Return the walk in the opposite direction. A ring keeps its first node."""
        names = self.names[::-1]
        return Walk([names[-1], *names[:-1]] if self.is_closed else names, self.bonds[::-1])


def find_path_or_cycle(graph: LabelledGraph) -> Walk | None:
    """Return the nodes and bonds of a train or a ring in order, or None for any other graph.

    The walk has the direction of `order_bonds`, unless only another direction or start visits the
    outputs in their order.
    """
    incidence = graph.incidence
    outputs = list(graph.outputs)
    if {label for label, names in incidence.items() if len(names) == 1} != set(outputs):
        return None
    if (walk := _find_walk(graph)) is None:
        return None
    first_output = {incidence[label][0]: k for k, label in reversed(list(enumerate(outputs)))}
    candidates = [walk, walk.reverse_direction()]
    if outputs and walk.is_closed:
        rotated = walk.rotate_to(walk.names.index(incidence[outputs[0]][0]))
        candidates = [walk, rotated, rotated.reverse_direction()]
    for candidate in candidates:
        if _is_sorted([first_output[name] for name in candidate.names if name in first_output]):
            return candidate
    return walk


def order_bonds(graph: LabelledGraph) -> list[str]:
    """Return the summed labels: in order along a train or ring, elsewhere by their nodes.

    The order does not depend on the outputs, so selecting, summing or transposing them keeps it.
    """
    incidence = graph.incidence
    if walk := _find_walk(graph):
        labels = []
        for k, name in enumerate(walk.names):
            labels += [label for label in graph.nodes[name].labels if len(incidence[label]) == 1]
            labels += walk.bonds[k : k + 1]
    else:
        index = {name: k for k, name in enumerate(graph.nodes)}
        labels = sorted(incidence, key=lambda label: [index[name] for name in incidence[label][:2]])
    outputs = set(graph.outputs)
    return [label for label in labels if label not in outputs]


def _find_walk(graph: LabelledGraph) -> Walk | None:
    """Return the path or cycle of the shared labels, or None. A cycle starts at the first node."""
    incidence = graph.incidence
    if any(len(names) > 2 for names in incidence.values()):
        return None
    bonds = {
        name: [label for label in node.labels if len(incidence[label]) == 2]
        for name, node in graph.nodes.items()
    }
    if any(len(labels) > 2 for labels in bonds.values()):
        return None
    ends = [name for name, labels in bonds.items() if len(labels) < 2] or list(bonds)
    names = ends[:1]
    path: list[str] = []
    while unvisited := [label for label in bonds[names[-1]] if label not in path[-1:]]:
        path.append(unvisited[-1])
        neighbor = graph.get_neighbor(path[-1], names[-1])
        if neighbor == names[0]:
            break
        names.append(neighbor)
    return _orient_walk(Walk(names, path), bonds) if len(names) == len(bonds) else None


def _orient_walk(walk: Walk, bonds: Mapping[str, list[str]]) -> Walk:
    """Return `walk` or its reverse, whichever agrees with the node and axis order of `bonds`.

    One edit can disturb either order: a node that is added again is listed last, and a merge can
    list the right bond first. The labels, ordered so that r9 precedes r10, break a tie; after
    that, the direction that reaches the earlier node first is taken.
    """
    index = {name: k for k, name in enumerate(bonds)}

    def compute_sort_key(candidate: Walk) -> tuple[int, bool, list[int]]:
        indices = [index[name] for name in candidate.names]
        steps = zip(candidate.names, candidate.bonds)
        follows_axes = all(bonds[name][-1] == bond for name, bond in steps)
        follows_labels = _is_sorted([(len(bond), bond) for bond in candidate.bonds])
        return -(_is_sorted(indices) + follows_axes), not follows_labels, indices

    return min(walk, walk.reverse_direction(), key=compute_sort_key)


def _is_sorted(items: list[Any]) -> bool:
    return items == sorted(items)
