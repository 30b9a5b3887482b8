"""The structures from which searches with loops start."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
lazy import networkx as nx

from tnet.graph.network import Network, get_graph
from tnet.graph.structure import Structure
from tnet.graph.trees import build_spanning_tree
from tnet.search.exact_graphs import RankBounds, Ranks
from tnet.search.spectra import UnfoldingSpectra
from tnet.search.subsets import compute_entropy


def build_structure(ranks: Ranks, outputs: Sequence[str], shape: Sequence[int]) -> Structure:
    """Return the structure with these bonds, and with bonds of size 1 between its components."""
    node_count = max([len(shape), *[max(pair) + 1 for pair in ranks]])
    names = [f"G{k}" if k < len(shape) else f"B{k - len(shape)}" for k in range(node_count)]
    nodes = {name: list(outputs[k : k + 1]) for k, name in enumerate(names)}
    sizes = dict(zip(outputs, shape))
    graph = nx.Graph(list(ranks))
    graph.add_nodes_from(range(node_count))
    bridges = itertools.pairwise(map(min, nx.connected_components(graph)))
    for index, (pair, rank) in enumerate((ranks | dict.fromkeys(bridges, 1)).items()):
        sizes[f"r{index}"] = rank
        for node in pair:
            nodes[names[node]].append(f"r{index}")
    return Structure(nodes, sizes, outputs)


def read_ranks(net: Network) -> Ranks:
    """Return the bonds of a network that has at most one mode on each node."""
    graph = get_graph(net)
    names = dict.fromkeys([*[graph.incidence[label][0] for label in net.outputs], *net.nodes])
    indices = {name: index for index, name in enumerate(names)}
    ends = {bond: [indices[name] for name in graph.incidence[bond]] for bond in net.bonds}
    return {(ends[bond][0], ends[bond][1]): size for bond, size in net.bonds.items()}


def build_ring_ranks(order: Sequence[int], rank: int) -> Ranks:
    """Return a ring of one rank through the modes in `order`, of which there are three or more."""
    return dict.fromkeys(itertools.pairwise([*order, order[0]]), rank)


def find_ring_order(spectra: UnfoldingSpectra, rtol: float) -> list[int]:
    """Return the cyclic order, among all, whose arcs have the least rank and entropy."""
    mode_count = spectra.x.ndim
    costs = np.zeros(1 << mode_count)
    for subset in range(1, len(costs) - 1):
        entropy = compute_entropy(spectra.get_weights(subset, rtol**2))
        costs[subset] = entropy + math.log(spectra.get_rank(subset, rtol**2))
    orders = np.array([(0, *rest) for rest in itertools.permutations(range(1, mode_count))])
    order: list[int] = orders[costs[_list_arcs(orders)].sum(axis=1).argmin()].tolist()
    return order


def _list_arcs(orders: np.ndarray) -> np.ndarray:
    """Return, for each row, the bit mask of one side of each cut through two bonds of its ring."""
    prefixes = (1 << orders).cumsum(axis=1)
    first, second = np.triu_indices(orders.shape[1], 1)
    arcs: np.ndarray = prefixes[:, first] ^ prefixes[:, second]
    return arcs


def bound_ring_rank(order: Sequence[int], bounds: RankBounds) -> int | None:
    """Return a rank that suffices for an exact ring in `order`, or None if there is none."""
    arcs = _list_arcs(np.array([order]))[0]
    arcs = np.minimum(arcs, arcs ^ (1 << len(order)) - 1)
    if not set(np.flatnonzero(bounds.is_tight).tolist()) <= set(arcs.tolist()):
        return None
    return math.isqrt(int(bounds.ranks[arcs].max()) - 1) + 2


def list_tree_modes(net: Network) -> list[int]:
    """Return the modes of a tree in depth-first order, which for a chain is its own."""
    graph = get_graph(net)
    modes = {graph.incidence[label][0]: mode for mode, label in enumerate(net.outputs)}
    tree = build_spanning_tree(graph, next(iter(net.nodes)))
    return [modes[name] for name, _ in tree.list_postorder() if name in modes]
