"""Improving the graph of a compressed tree, a few adjacent nodes at a time."""

import itertools
import math
from collections.abc import Generator, Sequence

from tnet.backend.namespaces import Array
from tnet.graph.trees import build_spanning_tree
from tnet.rounding.reconnection import TreeEditor
from tnet.search.cuts import compute_bond_subsets
from tnet.search.rebuilding import split_off_node
from tnet.search.soft_ranks import (
    MAX_PASSES,
    MAX_REGION_ENTRIES,
    MIN_RELATIVE_GAIN,
    compute_center_weights,
    compute_soft_rank,
    count_merged_entries,
    count_soft_rank,
    estimate_step_cost,
)
from tnet.search.spectra import UnfoldingSpectra

MAX_REGION_NODES = 6
"""These nodes have 8 outer axes, and so 127 cuts. Fewer cannot undo a wrong choice around a node of
high degree, where no pair of axes has a low rank."""

GRAM_SPEEDUP = 8
"""The eigenvalues of a Gram matrix take this many times less than an SVD, the unit of cost."""

SPECTRUM_OVERHEAD = 1e5
"""The interpreter's time for one spectrum, in floating-point operations."""


def iterate_rearrangements(editor: TreeEditor, min_weight: float) -> Generator[float]:
    """Give each node three axes, and rearrange a few adjacent nodes while that lowers their size.

    For two nodes, this is the nearest-neighbour interchange of phylogenetics. Costs are yielded.
    """
    builder = editor.builder
    yield from _make_binary(editor, min_weight)
    pending = set(builder.nodes)
    for _ in range(MAX_PASSES):
        for name in build_spanning_tree(builder, editor.center).list_nodes():
            if name in pending:
                editor.move_center(name)
                pending.update((yield from _rearrange_region(editor, min_weight)))
                pending.remove(name)


def _make_binary(editor: TreeEditor, min_weight: float) -> Generator[float]:
    builder = editor.builder
    for name in list(builder.nodes):
        if name in builder.nodes and len(builder.nodes[name].labels) < 3:
            editor.move_center(name)
            bond = next(filter(builder.is_bond, builder.nodes[name].labels))
            editor.merge_neighbor(builder.get_neighbor(bond, name))
    for name in list(builder.nodes):
        while len(labels := builder.nodes[name].labels) > 3:
            editor.move_center(name)
            ranks = {k: compute_soft_rank(editor, [k], min_weight) for k in labels}
            ratios = {
                (a, b): compute_soft_rank(editor, [a, b], min_weight) / (ranks[a] * ranks[b])
                for a, b in itertools.combinations(labels, 2)
            }
            yield len(ratios) * estimate_step_cost(editor)
            split_off_node(editor, min(ratios, key=ratios.__getitem__))


def _select_region(editor: TreeEditor) -> list[str]:
    """Return the centre and the nearest nodes, as many as a region may have."""
    builder = editor.builder
    region = [editor.center]
    for name in region:  # The list grows, which makes the search breadth-first.
        for bond in filter(builder.is_bond, builder.nodes[name].labels):
            neighbor = builder.get_neighbor(bond, name)
            if neighbor not in region and len(region) < MAX_REGION_NODES:
                is_small = count_merged_entries(editor, [*region, neighbor]) <= MAX_REGION_ENTRIES
                if is_small or len(region) == 1:
                    region.append(neighbor)
    return region


def _rearrange_region(editor: TreeEditor, min_weight: float) -> Generator[float, None, list[str]]:
    """Give the nodes around the centre their smallest binary tree. Return them if it is new."""
    region = _select_region(editor)
    merged = editor.copy_state()
    for name in region[1:]:
        merged.merge_neighbor(name)
    node = merged.builder.nodes[merged.center]
    spectra = UnfoldingSpectra(node.array)
    ranks = {}
    for subset in range(1, 1 << (len(node.labels) - 1)):
        ranks[subset] = count_soft_rank(spectra.get_weights(subset, min_weight), min_weight)
        yield SPECTRUM_OVERHEAD + spectra.estimate_cost(subset) / GRAM_SPEEDUP
    size, joins = _find_binary_tree(ranks)
    if size >= (1 - MIN_RELATIVE_GAIN) * _measure_region(editor, region, node.labels, ranks):
        return []
    labels = {1 << axis: label for axis, label in enumerate(node.labels)}
    for name, (first, second) in zip(region[1:], joins):
        bond = editor.builder.nodes[name].isometry
        assert bond is not None
        merged.split_center([labels[first], labels[second]], name, bond)
        labels[first | second] = bond
    editor.restore_state(merged)
    return region


def _find_binary_tree(ranks: dict[int, float]) -> tuple[float, list[tuple[int, int]]]:
    """Return the least size of a binary tree, and the pairs of subsets that it joins, in order.

    `ranks` has every subset without the last axis, in ascending order.
    """
    best: dict[int, tuple[float, list[tuple[int, int]]]] = {}
    for subset, rank in ranks.items():
        options = [
            (best[a][0] + best[b][0] + rank * ranks[a] * ranks[b], a, b)
            for a in range(1, subset)
            if a | subset == subset and a < (b := subset ^ a)
        ]
        if options:
            size, first, second = min(options)
            best[subset] = size, [*best[first][1], *best[second][1], (first, second)]
        else:
            best[subset] = 0.0, []
    return best[max(ranks)]


def _measure_region(
    editor: TreeEditor, region: list[str], labels: Sequence[str], ranks: dict[int, float]
) -> float:
    """Return the size of the present nodes of `region`, whose outer axes are `labels`."""
    full_subset = (1 << len(labels)) - 1
    subsets = {label: 1 << axis for axis, label in enumerate(labels)}
    size = 0.0
    for name in reversed(region):
        node = editor.builder.nodes[name]
        if node.isometry is not None:
            subsets[node.isometry] = sum([subsets[k] for k in node.labels if k != node.isometry])
        size += math.prod([ranks[min(subsets[k], full_subset ^ subsets[k])] for k in node.labels])
    return size


def collect_spectra(
    editor: TreeEditor, resolution: float
) -> Generator[float, None, dict[int, Array]]:
    """Return the weights of each cut of the tree and of each single mode. Yield the costs."""
    builder = editor.builder
    full_subset = (1 << len(builder.outputs)) - 1
    tree = build_spanning_tree(builder, editor.center)
    subsets = {label: 1 << mode for mode, label in enumerate(builder.outputs)}
    subsets |= compute_bond_subsets(builder, tree)
    spectra = {}
    for name in tree.list_nodes():
        editor.move_center(name)
        for label in builder.nodes[name].labels:
            if (cut := min(subsets[label], full_subset ^ subsets[label])) not in spectra:
                spectra[cut] = compute_center_weights(editor, [label], resolution)
        yield estimate_step_cost(editor)
    return spectra
