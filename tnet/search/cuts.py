"""A tree with at most one mode on each node, written as the set of its cuts.

A cut is the bit mask of the modes on one side of a bond: the side without the last mode. The cuts
determine the tree, so equal trees are equal sets.
"""

from collections.abc import Iterable, Sequence

from tnet.graph.structure import NodeSpec, Structure, assemble_structure
from tnet.graph.topology import LabelledGraph
from tnet.graph.trees import RootedTree, build_spanning_tree

type Cuts = frozenset[int]


def normalize_cuts(subsets: Iterable[int], mode_count: int) -> Cuts:
    """Return the cuts between each of `subsets` and its complement, where neither is empty."""
    full_subset = (1 << mode_count) - 1
    return frozenset({min(subset, full_subset ^ subset) for subset in subsets} - {0})


def build_chain_cuts(order: Sequence[int]) -> Cuts:
    """Return the cuts of the chain with its modes in `order`."""
    prefixes = [0]
    for mode in order:
        prefixes.append(prefixes[-1] | 1 << mode)
    return normalize_cuts(prefixes, len(order))


def compute_bond_subsets(graph: LabelledGraph, tree: RootedTree) -> dict[str, int]:
    """Return for each bond of `tree` the bit mask of the outputs on the side away from the root."""
    subsets = {label: 1 << mode for mode, label in enumerate(graph.outputs)}
    for child, bond, _ in reversed(tree.edges):
        subsets[bond] = sum([subsets[k] for k in graph.nodes[child].labels if k != bond])
    return {edge.label: subsets[edge.label] for edge in tree.edges}


def build_tree_structure(cuts: Cuts, outputs: Sequence[str]) -> Structure:
    """Return the tree of `cuts`, with the nodes `G{mode}` and `B0`, … and the bonds `r0`, ….

    A child precedes its parent, and the root is last. A chain is in order, along a line.
    """
    neighbors = _list_neighbors(cuts, len(outputs))
    is_chain = len(neighbors) == len(outputs) and max(map(len, neighbors.values())) <= 2
    root = len(outputs) - 1
    if is_chain:
        root = max(node for node, others in neighbors.items() if len(others) <= 1)
    order = _list_postorder(neighbors, root)
    indices = {node: index for index, node in enumerate(order)}
    prefix = "r"
    while any(f"{prefix}{index}" in outputs for index in range(len(cuts))):
        prefix += "_"
    nodes = {}
    inner_count = 0
    for index, node in enumerate(order):
        child_indices = sorted(indices[k] for k in neighbors[node] if indices[k] < index)
        labels = [f"{prefix}{k}" for k in child_indices]
        if node < len(outputs):
            name = f"G{node}"
            labels.append(outputs[node])
        else:
            name = f"B{inner_count}"
            inner_count += 1
        if node != root:
            labels.append(f"{prefix}{index}")
        nodes[name] = NodeSpec(tuple(labels), (float(index), 0.0) if is_chain else None)
    return assemble_structure(nodes, outputs)


def build_rooted_tree(structure: Structure) -> RootedTree:
    """Return a structure from `build_tree_structure` as a tree rooted at its last node."""
    return build_spanning_tree(structure, list(structure.nodes)[-1])


def _list_neighbors(cuts: Cuts, mode_count: int) -> dict[int, list[int]]:
    """Return the adjacency lists. A node is numbered by its mode, or else from `mode_count`."""
    neighbors: dict[int, list[int]] = {}
    subtree_roots: dict[int, int] = {}
    for subset in [*sorted(cuts), (1 << mode_count) - 1]:  # A subset sorts before its supersets.
        children = [other for other in subtree_roots if other & subset]
        mode_bit = subset - sum(children)
        node = mode_bit.bit_length() - 1 if mode_bit else mode_count + len(neighbors)
        neighbors[node] = [subtree_roots.pop(child) for child in children]
        for child in neighbors[node]:
            neighbors[child].append(node)
        subtree_roots[subset] = node
    return neighbors


def _list_postorder(neighbors: dict[int, list[int]], root: int) -> list[int]:
    order = []
    stack = [(root, root)]
    while stack:
        node, parent = stack.pop()
        order.append(node)
        stack += [(other, node) for other in neighbors[node] if other != parent]
    return order[::-1]
