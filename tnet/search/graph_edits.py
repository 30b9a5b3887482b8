"""Random changes of a network's graph, after which a fit restores its value.

The networks have plain bonds, no two of them parallel, and at most one mode on a node. The node of
mode k is `G{k}`.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.contraction.tensors import ScaledTensor
from tnet.decomposition.resizing import GROWTH_NOISE
from tnet.graph.builder import NetworkBuilder
from tnet.graph.names import make_unique_name
from tnet.graph.network import Network, get_graph
from tnet.graph.node import Node, Part
from tnet.graph.topology import select_spanning_labels
from tnet.linalg.factorizations import compute_svd
from tnet.rewrites.expansion import pad_bond_with_noise
from tnet.rewrites.steps import Halves, merge_nodes, split_node

TYPICAL_NEIGHBOR_COUNT = 6
"""In a larger graph most distant pairs are unrelated, so a new bond joins a node to one of this
many nearest nodes that are not yet its neighbours."""

MAX_INNER_NODES = 4
"""Beyond those of a tree, more nodes without a mode slow the sweeps and rarely pay."""

PARTITION_COUNT = 4
"""A split draws this many partitions of the labels, and takes the one that loses least."""

MIN_SPLIT_SIZE_SHARE = 0.7
"""The halves of a split node have between this share of its parameters and all of them."""

MAX_MERGED_ENTRIES = 1 << 18
"""The SVD of a larger pair of nodes takes longer than the fit that follows it."""


class _Partition(NamedTuple):
    """The labels of the first half of a node, and the size of the bond between the halves."""

    rows: list[str]
    rank: int


def add_random_bond(net: Network, rng: np.random.Generator) -> Network | None:
    """Join two nodes that are not neighbours by a bond of size 2."""
    builder = NetworkBuilder(net)
    names = list(net.nodes)
    first = names[rng.integers(len(names))]
    nearest = [first]
    for name in nearest:
        neighbors = _list_neighbors(builder, name)
        nearest += [
            neighbors[k] for k in rng.permutation(len(neighbors)) if neighbors[k] not in nearest
        ]
    others = nearest[1 + len(_list_neighbors(builder, first)) :][:TYPICAL_NEIGHBOR_COUNT]
    if not others:
        return None
    bond = make_unique_name("r", builder.incidence)
    for name in (first, others[rng.integers(len(others))]):
        node = builder.nodes[name]
        builder.set_node(name, Node(node.array[..., None], (*node.labels, bond)))
    pad_bond_with_noise(builder, bond, 2, GROWTH_NOISE, rng)
    return builder.build_network()


def split_random_node(net: Network, rng: np.random.Generator) -> Network | None:
    """Split a node, most likely a large one, in two that together are no larger."""
    names = list(net.nodes)
    weights = np.array([node.array.size * (node.array.ndim > 2) for node in net.nodes.values()])
    if not weights.any() or len(names) >= len(net.outputs) + MAX_INNER_NODES:
        return None
    name = names[rng.choice(len(names), p=weights / weights.sum())]
    node = net.nodes[name]
    partitions = []
    for _ in range(PARTITION_COUNT):
        rows = [label for label in node.labels if label in net.outputs or rng.random() < 0.5]
        size = node.array.size * rng.uniform(MIN_SPLIT_SIZE_SHARE, 1)
        partitions.append(_build_partition(node, rows, size))
    builder = NetworkBuilder(net)
    bond = make_unique_name("r", builder.incidence)
    return _apply_best_partition(builder, name, [x for x in partitions if x.rank > 1], bond)


def exchange_random_labels(net: Network, rng: np.random.Generator) -> Network | None:
    """Merge two neighbours, and split them with one or two labels on the other side."""
    if (merged := _merge_random_pair(net, rng)) is None:
        return None
    builder, name, bond, size = merged
    node = builder.nodes[name]
    partitions = []
    for _ in range(PARTITION_COUNT):
        moved = {node.labels[k] for k in rng.integers(len(node.labels), size=2)}
        rows = [k for k in node.labels if (k in net.nodes[name].labels) != (k in moved)]
        mode_counts = [sum(k in net.outputs for k in labels) for labels in (rows, node.labels)]
        if mode_counts[1] < 2 or mode_counts[0] == 1:
            partitions.append(_build_partition(node, rows, size))
    return _apply_best_partition(builder, name, partitions, bond)


def swap_random_modes(net: Network, rng: np.random.Generator) -> Network | None:
    """Exchange the modes of two neighbours of a ring, which stays a ring."""
    if len(net.nodes) < 4 or (merged := _merge_random_pair(net, rng)) is None:
        return None
    builder, name, bond, size = merged
    node = builder.nodes[name]
    rows = [k for k in node.labels if (k in net.nodes[name].labels) != (k in net.outputs)]
    _split_by_svd(builder, name, _build_partition(node, rows, size), bond)
    return builder.build_network()


def simplify_graph(net: Network) -> Network:
    """Remove parallel bonds, bonds of size 1 on loops, and inner nodes that save nothing."""
    builder = NetworkBuilder(net)
    while True:
        _fuse_parallel_bonds(builder)
        bonds = [label for label in builder.incidence if label not in builder.outputs]
        bonds.sort(key=builder.get_size, reverse=True)
        tree_bonds, _ = select_spanning_labels(builder, bonds)
        for bond in bonds:
            if bond not in tree_bonds and builder.get_size(bond) == 1:
                _replace_labels(builder, [bond], ())
        if (pair := _find_redundant_pair(builder)) is None:
            return builder.build_network()
        merge_nodes(builder, pair, pair[0])


def _list_neighbors(builder: NetworkBuilder, name: str) -> list[str]:
    labels = builder.nodes[name].labels
    return [builder.get_neighbor(label, name) for label in labels if builder.is_bond(label)]


def _find_redundant_pair(builder: NetworkBuilder) -> tuple[str, str] | None:
    """Return a node and a neighbour without a mode that are no larger when merged."""
    for name, node in builder.nodes.items():
        if builder.outputs.keys().isdisjoint(node.labels):
            for neighbor in _list_neighbors(builder, name):
                size = math.prod(map(builder.get_size, builder.list_outer_labels([neighbor, name])))
                if size <= node.array.size + builder.nodes[neighbor].array.size:
                    return neighbor, name
    return None


def _fuse_parallel_bonds(builder: NetworkBuilder) -> None:
    bonds_by_ends: dict[frozenset[str], list[str]] = {}
    for label, names in builder.incidence.items():
        if label not in builder.outputs:
            bonds_by_ends.setdefault(frozenset(names), []).append(label)
    for bonds in bonds_by_ends.values():
        if len(bonds) > 1:
            _replace_labels(builder, bonds, (bonds[0],))


def _replace_labels(builder: NetworkBuilder, bonds: list[str], new_labels: tuple[str, ...]) -> None:
    """Fuse `bonds`, which have the same ends, into one label, or into none if their size is 1."""
    for name in builder.incidence[bonds[0]]:
        node = builder.nodes[name]
        others = [label for label in node.labels if label not in bonds]
        matrix = ScaledTensor(node.array, node.labels).unfold_rows(bonds)
        shape = [len(matrix)] * len(new_labels) + list(map(node.get_size, others))
        builder.set_node(name, Node(matrix.reshape(shape), (*new_labels, *others)))


def _merge_random_pair(
    net: Network, rng: np.random.Generator
) -> tuple[NetworkBuilder, str, str, int] | None:
    """Return a builder with one bond contracted, the new node, that bond, and the former size."""
    bonds = list(net.bonds)
    bond = bonds[rng.integers(len(bonds))]
    names = get_graph(net).incidence[bond]
    builder = NetworkBuilder(net)
    if math.prod(map(builder.get_size, builder.list_outer_labels(names))) > MAX_MERGED_ENTRIES:
        return None
    merge_nodes(builder, names, names[0])
    return builder, names[0], bond, sum([net.nodes[name].array.size for name in names])


def _build_partition(node: Node, rows: list[str], size: float) -> _Partition:
    """Return the partition whose halves have about `size` parameters together."""
    row_count = math.prod(map(node.get_size, rows))
    column_count = node.array.size // row_count
    rank = min(int(size / (row_count + column_count)), row_count, column_count)
    return _Partition(rows, max(rank, 1))


def _apply_best_partition(
    builder: NetworkBuilder, name: str, partitions: Sequence[_Partition], bond: str
) -> Network | None:
    node = builder.nodes[name]

    def measure_loss(partition: _Partition) -> float:
        matrix = ScaledTensor(node.array, node.labels).unfold_rows(partition.rows)
        return float(np.linalg.norm(np.linalg.svdvals(matrix)[partition.rank :]))

    proper = [x for x in partitions if 0 < len(x.rows) < len(node.labels)]
    if not proper:
        return None
    _split_by_svd(builder, name, min(proper, key=measure_loss), bond)
    return simplify_graph(builder.build_network())


def _split_by_svd(builder: NetworkBuilder, name: str, partition: _Partition, bond: str) -> None:
    """Split a node, with the singular values shared, and name each half after its mode."""
    rows, rank = partition
    columns = [label for label in builder.nodes[name].labels if label not in rows]
    inner_names = (f"B{k}" for k in itertools.count() if f"B{k}" not in builder.nodes)
    parts = []
    for labels in (rows, columns):
        modes = [f"G{k}" for k, label in enumerate(builder.outputs) if label in labels]
        parts.append(Part(modes[0] if modes else next(inner_names), (*labels, bond), None))

    def factor_matrix(matrix: Array) -> tuple[Array, Array]:
        u, s, vh = compute_svd(matrix)
        roots = s[:rank] ** 0.5
        return u[:, :rank] * roots, roots[:, None] * vh[:rank]

    split_node(builder, name, Halves(parts[0], parts[1], bond), factor_matrix, isometry=False)
