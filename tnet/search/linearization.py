"""Turning a network of any graph into a train, with no dense tensor."""

import math
from collections.abc import Container, Sequence

from tnet.backend.dtypes import get_precision
from tnet.graph.builder import NetworkBuilder
from tnet.graph.names import make_unique_name
from tnet.graph.network import Network, assemble_network, get_graph
from tnet.graph.node import Part
from tnet.graph.trees import build_spanning_forest
from tnet.linalg.factorizations import compute_qr
from tnet.linalg.truncated_svd import DENSE_COPY_COUNT
from tnet.memory.limits import require_memory
from tnet.rewrites.steps import Halves, merge_nodes, split_node
from tnet.search.conversion import standardize_tree

START_NODE_COUNT = 8
"""The nodes of least degree from which orders are tried. More rarely give a smaller cut."""


def find_absorption_order(net: Network) -> tuple[int, list[str]]:
    """Return the largest cut of a prefix, and an order of the nodes that keeps it small."""
    starts = sorted(net.nodes, key=lambda name: len(net.nodes[name].labels))[:START_NODE_COUNT]
    orders = [build(net, start) for start in starts for build in (_grow_order, _list_depth_first)]
    sizes = [_compute_max_cut(net, order) for order in orders]
    return min(sizes), orders[sizes.index(min(sizes))]


def _list_depth_first(net: Network, start: str) -> list[str]:
    """Visit a spanning forest, small subtrees first, which cuts O(log n) bonds of a tree."""
    order = []
    for tree in build_spanning_forest(get_graph(net), start):
        subtrees: dict[str, list[list[str]]] = {name: [] for name in tree.list_nodes()}
        for child, _, parent in reversed(tree.edges):
            subtrees[parent].append(_join_subtrees(child, subtrees.pop(child)))
        order += _join_subtrees(tree.root, subtrees[tree.root])
    return order


def _join_subtrees(root: str, subtrees: list[list[str]]) -> list[str]:
    return [root, *[name for subtree in sorted(subtrees, key=len) for name in subtree]]


def _grow_order(net: Network, start: str) -> list[str]:
    """Add the node that leaves the smallest cut. Among equals, stay near the latest ones."""
    remaining = dict.fromkeys(net.nodes)
    order = []
    cut: list[str] = []
    candidates = [start]
    while remaining:
        cuts = {name: _advance_cut(net, cut, name, remaining) for name in candidates}
        name = min(cuts, key=lambda name: _compute_cut_size(net, cuts[name]))
        cut = cuts[name]
        order.append(name)
        del remaining[name]
        adjacent = [x for label in reversed(cut) for x in net.edges[label].nodes if x in remaining]
        candidates = adjacent or list(remaining)[:1]
    return order


def _compute_max_cut(net: Network, order: list[str]) -> int:
    remaining = set(order)
    cut: list[str] = []
    max_size = 1
    for name in order:
        cut = _advance_cut(net, cut, name, remaining)
        remaining.remove(name)
        max_size = max(max_size, _compute_cut_size(net, cut))
    return max_size


def _advance_cut(net: Network, cut: list[str], name: str, remaining: Container[str]) -> list[str]:
    """Return the labels that lead to `remaining` nodes, once `name` has left them."""
    labels = dict.fromkeys([*cut, *net.nodes[name].labels])
    return [k for k in labels if any(x != name and x in remaining for x in net.edges[k].nodes)]


def _compute_cut_size(net: Network, cut: list[str]) -> int:
    return math.prod([net.edges[label].size for label in cut])


def convert_to_train(net: Network, order: Sequence[str]) -> Network:
    """Return `net` as a train, with no truncation. Its ranks are at most the cuts along `order`.

    One node absorbs the others in `order`, and each mode is split off by QR once it is complete.
    """
    builder = NetworkBuilder(net)
    absorber = order[0]
    last_bond: list[str] = []
    for name in order:
        names = list(dict.fromkeys([absorber, name]))
        entry_count = math.prod(map(builder.get_size, builder.list_outer_labels(names)))
        require_memory(
            DENSE_COPY_COUNT * entry_count * get_precision(builder.dtype).itemsize,
            "A node of this network as a train",
            "Lower its ranks with tnet.truncate() first.",
        )
        labels = merge_nodes(builder, names, absorber).labels
        for mode in [k for k in labels if k in builder.outputs and len(builder.incidence[k]) == 1]:
            bond = make_unique_name(f"~{len(builder.incidence)}", builder.incidence)
            rows = [*last_bond, mode]
            columns = [label for label in builder.nodes[absorber].labels if label not in rows]
            core = Part(make_unique_name(f"~{mode}", builder.nodes), (*rows, bond), None)
            halves = Halves(core, Part(absorber, (bond, *columns), None), bond)
            split_node(builder, absorber, halves, compute_qr)
            last_bond = [bond]
    return standardize_tree(assemble_network(builder.nodes, net.outputs, builder.exponent))[1]
