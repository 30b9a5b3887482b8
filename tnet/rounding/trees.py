"""Rounding a stored tree: directly, after a sketch, or in double precision where much cancels."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from tnet.algebra.lazy import NodeSource, StoredNetwork
from tnet.algebra.norms import compute_scaled_norm, measure_relative_error
from tnet.backend.arrays import build_zeros
from tnet.backend.dtypes import get_precision
from tnet.contraction.execution import get_node_spans
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Approximation, Network, get_reference_array
from tnet.graph.node import Node
from tnet.graph.precision import convert_network_like, promote_to_double
from tnet.graph.trees import RootedTree
from tnet.linalg.scaled import DynamicRangeError, Scaled, compute_ratio
from tnet.linalg.truncation import UNLIMITED, TruncationOptions
from tnet.rewrites.cancellation import center_tree_in_double
from tnet.rewrites.gauge import reduce_to_tree
from tnet.rounding.projection import CancellationError, project_tree
from tnet.rounding.sketching import sketch_tree

MAX_ROUNDING_ERROR = 0.25
"""A value with more estimated rounding error may be all noise. Zero, of error 1, replaces it."""

EXTRA_SKETCH_RANK = 8
"""A sketch has twice the target rank and this many more, to be accurate at low ranks too."""

INITIAL_RANK_GUESS = 8
"""The target rank of the first sketch where `max_rank` does not limit every bond."""

RANK_GROWTH_FACTOR = 3
"""A failed sketch multiplies the target rank by this, so that the last one dominates the cost."""

MAX_SKETCH_ROUNDING_UNITS = 1e3
"""With no `rtol`, a sketch counts as exact if its error is at most this many `eps`."""

MAX_SKETCH_ERROR_SHARE = 0.05
"""A sketch is kept if it adds at most this share to the squared error of rounding it."""

SKETCH_WEIGHT_FACTOR = 2
"""The errors of sketching and of rounding are nearly orthogonal. Reserving this multiple of the
sketch's weight covers their overlap almost always, and the callers measure the total."""


class RoundedSketch(NamedTuple):
    """A rounded sketch, and the share of the input's squared norm that the sketch itself lacks.

    `approximation.error` is relative to the sketch.
    """

    approximation: Approximation
    discarded_weight: float


def round_tree(
    net: Network, options: TruncationOptions, method: str, bonds: Collection[str] | None = None
) -> Approximation | None:
    """Round `bonds` of a tree or forest, by default all. Return None for any other graph."""
    builder = NetworkBuilder(net)
    if (tree := reduce_to_tree(builder, select_root(net))) is None:
        return None
    with suppress(CancellationError, DynamicRangeError):
        return _apply_method(builder, tree, options, method, bonds, is_centered=False)
    get_node_spans(net)  # It raises an error that names a node with NaN.
    if not all(node.array.any() for node in builder.nodes.values()):
        return Approximation(_build_zero(builder), 0.0)
    centered, tree, rounding_error = center_tree_in_double(net, tree.root, bonds)
    if not centered.nodes[tree.root].array.any() or rounding_error > MAX_ROUNDING_ERROR:
        return Approximation(_build_zero(builder), float(rounding_error > 0))
    options = options.deduct_error(rounding_error)
    rounded, error = _apply_method(centered, tree, options, method, bonds, is_centered=True)
    rounded = convert_network_like(rounded, get_reference_array(net))
    return Approximation(rounded, math.hypot(error, rounding_error))


def select_root(net: Network) -> str:
    """Return the last node, or the first if the last is the centre.

    The sweep ends at the root, and needs no Gram factors if it starts at the centre.
    """
    names = list(net.nodes)
    is_centered_at_end = net.nodes[names[0]].isometry is not None and net.center == names[-1]
    return names[0] if is_centered_at_end else names[-1]


def _apply_method(
    builder: NetworkBuilder,
    tree: RootedTree,
    options: TruncationOptions,
    method: str,
    bonds: Collection[str] | None,
    is_centered: bool,
) -> Approximation:
    source = StoredNetwork(builder)
    result = None
    if method == "randomized":
        result = round_by_growing_sketches(source, tree, options, builder.build_network(), bonds)
    return result or project_tree(source, tree, options, method, bonds, is_centered)


def _build_zero(builder: NetworkBuilder) -> Network:
    """Return the zero tensor on the graph of `builder`, with bonds of size 1."""
    sizes = {label: builder.get_size(label) for label in builder.outputs}
    nodes = {}
    for name, node in builder.nodes.items():
        shape = [sizes.get(label, 1) for label in node.labels]
        nodes[name] = Node(build_zeros(shape, node.array), node.labels, node.pos)
    return builder.build_network_from(nodes, -builder.exponent)


def round_by_growing_sketches(
    source: NodeSource,
    tree: RootedTree,
    options: TruncationOptions,
    exact: Network,
    bonds: Collection[str] | None = None,
) -> Approximation | None:
    """Sketch at growing ranks until the error against `exact`, the value of `source`, is allowed.

    The result is None if the value is zero, or if even a sketch of the full ranks fails.
    """
    exact = promote_to_double(exact)
    exact_norm = compute_scaled_norm(exact)
    if not exact_norm.mantissa:
        return None
    sizes = {edge.label: source.get_bond_size(edge) for edge in tree.edges}
    fixed_ranks = {} if bonds is None else {k: size for k, size in sizes.items() if k not in bonds}
    tolerance = options.rtol or MAX_SKETCH_ROUNDING_UNITS * get_precision(source.dtype).eps
    gram_floor = get_precision(source.dtype).gram_floor
    is_allocated = options.rtol or options.max_parameters is not None
    rank_guess = INITIAL_RANK_GUESS
    while True:
        ranks = select_sketch_ranks(tree, options, rank_guess) | fixed_ranks
        sketch = round_sketch(source, tree, options, ranks, exact_norm.squared(), bonds)
        rounded = sketch.approximation.network
        error = measure_relative_error(rounded, exact, exact_norm)
        is_accurate = sketch.discarded_weight <= max(MAX_SKETCH_ERROR_SHARE * error**2, gram_floor)
        is_size_limited = options.max_parameters is not None and error**2 > gram_floor
        if (error <= tolerance or is_size_limited) and (is_accurate or not is_allocated):
            return Approximation(rounded, error)
        if error < 1 and _is_rank_limited(rounded, tree, options):
            return Approximation(rounded, error)
        if all(ranks[bond] >= min(sizes[bond], options.get_max_rank(bond)) for bond in sizes):
            return None
        rank_guess *= RANK_GROWTH_FACTOR


def round_sketch(
    source: NodeSource,
    tree: RootedTree,
    options: TruncationOptions,
    ranks: Mapping[str, int],
    squared_norm: Scaled,
    bonds: Collection[str] | None = None,
) -> RoundedSketch:
    """Sketch `source`, of this `squared_norm`, at `ranks`, and spend the rest of `rtol` on that."""
    gram_floor = get_precision(source.dtype).gram_floor
    sketch = sketch_tree(source, tree, ranks)
    discarded_weight = 1 - compute_ratio(compute_scaled_norm(sketch).squared(), squared_norm)
    rtol = options.rtol
    if discarded_weight > gram_floor:
        rtol = math.sqrt(max(rtol**2 - SKETCH_WEIGHT_FACTOR * discarded_weight, 0.0))
    options = options._replace(rtol=rtol if rtol > gram_floor else 0.0)
    result = round_tree(sketch, options, "auto", bonds)
    assert result is not None
    return RoundedSketch(result, discarded_weight)


def select_sketch_ranks(
    tree: RootedTree, options: TruncationOptions, rank_guess: int = INITIAL_RANK_GUESS
) -> dict[str, int]:
    """Return the ranks of a sketch. `rank_guess` applies unless `max_rank` limits every bond."""
    limit = UNLIMITED if _limits_every_bond(tree, options) else rank_guess
    return {
        edge.label: oversample_rank(min(options.get_max_rank(edge.label), limit))
        for edge in tree.edges
    }


def oversample_rank(rank: int) -> int:
    """Return the rank of a sketch that is to be rounded to `rank`."""
    return 2 * rank + EXTRA_SKETCH_RANK


def _limits_every_bond(tree: RootedTree, options: TruncationOptions) -> bool:
    return all(options.get_max_rank(edge.label) < UNLIMITED for edge in tree.edges)


def _is_rank_limited(rounded: Network, tree: RootedTree, options: TruncationOptions) -> bool:
    """Return whether `max_rank` sets the size of every sketch, and `rounded` has reached it."""
    return _limits_every_bond(tree, options) and any(
        size >= options.get_max_rank(bond) for bond, size in rounded.bonds.items()
    )
