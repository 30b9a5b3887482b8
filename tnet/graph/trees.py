"""Rooted trees, and their traversals. Nothing here recurses, so depth is unlimited."""

from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from tnet.graph.node import Node
from tnet.graph.topology import LabelledGraph


class TreeEdge(NamedTuple):
    """The edge `label` between a node and its parent."""

    child: str
    label: str
    parent: str


class RootedTree(NamedTuple):
    """A root, and the edges beneath it in depth-first order: parents before children."""

    root: str
    edges: list[TreeEdge]

    def list_nodes(self) -> list[str]:
        """Return the names of the nodes, parents before children."""
        return [self.root, *[edge.child for edge in self.edges]]

    def list_postorder(self) -> list[tuple[str, str | None]]:
        """Return each node with the label toward its parent, children first. The root has None."""
        return [*[(child, label) for child, label, _ in reversed(self.edges)], (self.root, None)]

    def iterate_tour(self) -> Iterator[tuple[TreeEdge, bool]]:
        """Yield each edge of the Euler tour from the root, and whether it is crossed downward."""
        ancestors: list[TreeEdge] = []
        for edge in self.edges:
            while ancestors and ancestors[-1].child != edge.parent:
                yield ancestors.pop(), False
            ancestors.append(edge)
            yield edge, True
        for edge in reversed(ancestors):
            yield edge, False

    def find_path(self, name: str) -> list[str]:
        """Return the nodes from the root to `name`; none if `name` is not in the tree."""
        path = [name]
        for child, _, parent in reversed(self.edges):
            if child == path[-1]:
                path.append(parent)
        return path[::-1] if path[-1] == self.root else []


def build_spanning_tree(
    graph: LabelledGraph, root: str, skipped_labels: Container[str] = ()
) -> RootedTree:
    """Return a depth-first tree of the nodes that `root` reaches without `skipped_labels`.

    A node's last axis is followed first, so a ring is traversed in the order of its cores.
    """
    nodes = graph.nodes
    incidence = graph.incidence
    edges: list[TreeEdge] = []
    visited: set[str] = set()
    expanded_hyperedges: set[str] = set()
    stack = [(root, root, root)]
    while stack:
        name, label, parent = stack.pop()
        if name in visited:
            continue
        visited.add(name)
        edges.append(TreeEdge(name, label, parent))
        for label in nodes[name].labels:
            ends = incidence[label]
            if len(ends) > 1 and label not in skipped_labels and label not in expanded_hyperedges:
                if len(ends) > 2:
                    expanded_hyperedges.add(label)
                for other in ends:
                    if other not in visited:
                        stack.append((other, label, name))
    return RootedTree(root, edges[1:])


def build_spanning_forest(
    graph: LabelledGraph, first_root: str, skipped_labels: Container[str] = ()
) -> list[RootedTree]:
    """Return a spanning tree of each connected component, starting with that of `first_root`."""
    forest = [build_spanning_tree(graph, first_root, skipped_labels)]
    if len(forest[0].edges) + 1 == len(graph.nodes):
        return forest
    visited = set(forest[0].list_nodes())
    for root in graph.nodes:
        if root not in visited:
            forest.append(build_spanning_tree(graph, root, skipped_labels))
            visited.update(forest[-1].list_nodes())
    return forest


def find_plain_tree(graph: LabelledGraph, root: str) -> RootedTree | None:
    """Return `graph` rooted at `root` if it is connected and has only outputs and tree bonds."""
    if not has_tree_counts(graph):
        return None
    tree = build_spanning_tree(graph, root, graph.outputs)
    return tree if len(tree.edges) + 1 == len(graph.nodes) else None


def has_tree_counts(graph: LabelledGraph) -> bool:
    """Return whether there is one bond fewer than nodes, and each other label is an open leg."""
    degrees = list(map(len, graph.incidence.values()))
    bond_count = degrees.count(2)
    if bond_count != len(graph.nodes) - 1:
        return False
    if not len(degrees) - bond_count == degrees.count(1) == len(graph.outputs):
        return False
    return all(len(graph.incidence[label]) == 1 for label in graph.outputs)


def find_center(graph: LabelledGraph, nodes: Mapping[str, Node]) -> str | None:
    """Return the node of a tree toward which all other `nodes` are isometries, or None."""
    candidates = [
        name
        for name, node in nodes.items()
        if node.isometry is None or len(graph.incidence[node.isometry]) == 1
    ]
    if len(candidates) != 1 or (tree := find_plain_tree(graph, candidates[0])) is None:
        return None
    is_centered = all(nodes[child].isometry == label for child, label, _ in tree.edges)
    return tree.root if is_centered else None


def find_loop(graph: LabelledGraph, bond: str) -> list[str]:
    """Return the nodes of a loop through `bond`, or an empty list if `bond` is a bridge."""
    start, *others = dict.fromkeys(graph.incidence[bond])
    return build_spanning_tree(graph, start, [bond]).find_path(others[0]) if others else [start]
