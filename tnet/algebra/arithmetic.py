"""Exact sums, scalar multiples and pointwise products: the arithmetic operators of `Network`."""

import cmath
import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from tnet.algebra.lazy_product import LazyProduct
from tnet.algebra.matching import align_terms
from tnet.backend.arrays import build_zeros, pad_array, set_slice
from tnet.backend.conversion import unify_arrays
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import detach_array, is_foreign, is_tracked
from tnet.errors import ArgumentError
from tnet.graph.consistency import validate_nodes
from tnet.graph.names import make_unique_name
from tnet.graph.network import (
    Network,
    assemble_network,
    cache_per_network,
    get_graph,
    get_reference_array,
)
from tnet.graph.node import Node
from tnet.graph.topology import select_spanning_labels
from tnet.graph.trees import TreeEdge
from tnet.linalg.scaled import Scaled, scale_by_power_of_two
from tnet.memory.limits import require_memory

MAX_INTEGER_BITS = 60
"""An integer factor is shifted down to this many bits, which is more than a float keeps."""

MAX_CACHED_LAYOUTS = 256
"""The block layouts that are cached. Most nodes of a long network share a few shapes."""


class _BlockLayout(NamedTuple):
    """The shape of a node of a sum, and the slices that each term occupies in it."""

    shape: list[int]
    blocks: list[tuple[slice, ...]]


def is_scalar(value: Any) -> bool:
    """Return whether `value` is a number, or an array of any library with no axes."""
    is_array = type(value) is np.ndarray or is_foreign(value)
    return isinstance(value, Number | np.bool_) or (is_array and not value.ndim)


def scale_network(net: Network, factor: Any, power: int = 1) -> Network:
    """Return `net * factor**power` for a `power` of 1 or −1. Gradients flow to `factor` too."""
    mantissa, exponent = _read_factor(factor, power)
    is_constant_zero = not mantissa and not is_tracked(factor)
    if is_foreign(factor):
        net = net.promoted(factor)
        factor, _ = unify_arrays([factor, get_reference_array(net)])
        mantissa = scale_by_power_of_two(factor, -exponent)
    elif not np.iscomplexobj(factor):
        mantissa = mantissa.real
    if isinstance(factor, np.inexact):
        mantissa = type(factor)(mantissa)  # A NumPy scalar takes part in promotion.
    nodes = net.nodes.copy()
    name = next((name for name, node in nodes.items() if node.isometry is None), next(iter(nodes)))
    node = nodes[name]
    # Halving keeps the multiplier at or below 1, so that no entry overflows.
    nodes[name] = Node(node.array * (mantissa**power / 2), node.labels, node.pos)
    total_exponent = 0 if is_constant_zero else net.exponent + power * exponent + 1
    if nodes[name].array.dtype != net.dtype:
        return assemble_network(*validate_nodes(nodes, net.outputs, total_exponent))
    return assemble_network(nodes, net.outputs, total_exponent)


def _read_factor(factor: Any, power: int) -> Scaled:
    """Return a scalar with a complex mantissa that is 0 or has a magnitude in [1, 2)."""
    shift = max(factor.bit_length() - MAX_INTEGER_BITS, 0) if isinstance(factor, int) else 0
    value = complex(factor >> shift if shift else detach_array(factor))
    if not cmath.isfinite(value) or (value == 0 and power < 0):
        verb = "multiply" if power > 0 else "divide"
        raise ArgumentError(f"Cannot {verb} a network by {factor}.")
    exponent = math.frexp(abs(value))[1] - 1
    return Scaled(scale_by_power_of_two(value, -exponent), exponent + shift)


def multiply_networks(a: Network, b: Network) -> Network:
    """Return the pointwise product, in which the sizes of the bonds multiply."""
    return LazyProduct(a, b).build_network()


def add_networks(networks: Sequence[Network]) -> Network:
    """Return the sum. Terms lie in blocks along a spanning tree's bonds, and share the others."""
    terms, exponent = align_terms(networks)
    stacked_labels, new_edges = _select_stacked_labels(networks[0])
    for edge, term in itertools.product(new_edges, terms):
        for name in (edge.parent, edge.child):
            node = term[name]
            term[name] = Node(node.array[..., None], (*node.labels, edge.label), node.pos)
    layouts = {
        name: _compute_block_layout(
            tuple([label in stacked_labels for label in node.labels]),
            *[term[name].array.shape for term in terms],
        )
        for name, node in terms[0].items()
    }
    itemsize = get_precision(next(iter(terms[0].values())).array.dtype).itemsize
    entry_count = sum([math.prod(layout.shape) for layout in layouts.values()])
    require_memory(itemsize * entry_count, "The sum", "Use rounded_sum().")
    nodes = {}
    for name, node in terms[0].items():
        shape, blocks = layouts[name]
        if len(layouts) == 1:  # With no bond to stack along, the blocks overlap.
            array = sum(pad_array(term[name].array, shape) for term in terms)
        else:
            array = build_zeros(shape, node.array)
            for term, block in zip(terms, blocks):
                array = set_slice(array, block, term[name].array)
        nodes[name] = Node(array, node.labels, node.pos)
    return assemble_network(nodes, networks[0].outputs, exponent)


@lru_cache(maxsize=MAX_CACHED_LAYOUTS)
def _compute_block_layout(is_stacked: tuple[bool, ...], *shapes: Sequence[int]) -> _BlockLayout:
    """Return the layout of blocks that are disjoint along the stacked axes, and else start at 0."""
    starts = [0] * len(is_stacked)
    blocks = []
    for shape in shapes:
        block = tuple([slice(start, start + size) for start, size in zip(starts, shape)])
        blocks.append(block)
        starts = [part.stop if stacked else 0 for part, stacked in zip(block, is_stacked)]
    return _BlockLayout([max(part.stop for part in parts) for parts in zip(*blocks)], blocks)


@cache_per_network
def _select_stacked_labels(net: Network) -> tuple[set[str], list[TreeEdge]]:
    """Return the labels of a spanning tree, and its edges that `net` lacks for being disconnected.

    The earliest bonds are preferred, so a ring's closing bond is shared.
    """
    graph = get_graph(net)
    labels, roots = select_spanning_labels(graph, net.bonds)
    new_edges = [
        TreeEdge(child, make_unique_name(f"sum{index}", graph.incidence), parent)
        for index, (parent, child) in enumerate(itertools.pairwise(roots))
    ]
    return labels | {edge.label for edge in new_edges}, new_edges
