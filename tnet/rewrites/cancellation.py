"""Stable forms of networks whose value is far smaller than its terms, as in `(a + 1e-6 * b) - a`.

Rounding error is relative to the terms. So terms that are equal are cancelled exactly, the rest is
computed in double precision, and the error that remains is estimated.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

from tnet.backend.dtypes import get_precision, is_single
from tnet.backend.namespaces import Array
from tnet.contraction.probing import estimate_relative_error
from tnet.environments.cache import MessageCache
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Approximation, Network, get_reference_array
from tnet.graph.precision import convert_network_like, convert_nodes_like, promote_to_double
from tnet.graph.trees import RootedTree
from tnet.linalg.factorizations import compute_r_factor
from tnet.linalg.products import (
    apply_mode_product,
    build_column_norm_matrix,
    compute_squared_norm,
    unfold_array,
)
from tnet.linalg.scaled import Rescaling, extract_exponent
from tnet.rewrites.balancing import MAX_HARMLESS_CANCELLATION, balance_exponents, condition_bonds
from tnet.rewrites.gauge import move_center, require_tree
from tnet.rewrites.parallel_indices import merge_parallel_indices
from tnet.rewrites.steps import sum_local_labels


class CenteredTree(NamedTuple):
    """A builder with its orthogonality centre at `tree.root`, and the relative error of that."""

    builder: NetworkBuilder
    tree: RootedTree
    rounding_error: float


def center_tree(net: Network, root: str, consequence: str) -> CenteredTree:
    """Move the centre of a tree to `root`, by way of double precision if much cancels.

    The result has the dtype of `net`. `consequence` completes the error message if it is no tree.
    """
    builder = NetworkBuilder(net)
    tree = require_tree(builder, root, consequence)
    if move_center(builder, tree) <= MAX_HARMLESS_CANCELLATION:
        return CenteredTree(builder, tree, 0.0)
    centered = center_tree_in_double(net, root)
    if is_single(net.dtype):
        builder = centered.builder
        builder.exponent += convert_nodes_like(builder.nodes, get_reference_array(net))
        builder.dtype = net.dtype
    return centered


def center_tree_in_double(
    net: Network, root: str, merged_bonds: Collection[str] | None = None
) -> CenteredTree:
    """Move the centre of a tree to `root` in double precision, and estimate the rounding error.

    Terms that cancel exactly are removed from `merged_bonds`, by default from all.
    """
    builder = NetworkBuilder(promote_to_double(net))
    tree = require_tree(builder, root, "it has no orthogonality centre")
    merge_parallel_indices(builder, merged_bonds)
    balance_exponents(builder)
    rounding_error = get_precision(builder.dtype).eps * estimate_amplification(builder, tree)
    move_center(builder, tree)
    return CenteredTree(builder, tree, rounding_error)


def estimate_amplification(builder: NetworkBuilder, tree: RootedTree) -> float:
    """Return the relative change of a tree's value per unit of relative noise in its entries."""

    def apply_factors(name: str, factors: dict[str, Array]) -> Array:
        node = builder.nodes[name]
        array = extract_exponent(node.array, f"Node {name!r}").mantissa
        for label, factor in factors.items():
            array = apply_mode_product(array, node.labels.index(label), factor)
        return array

    def compute_factor(name: str, bond: str, incoming: dict[str, Array]) -> Array:
        matrix = unfold_array(apply_factors(name, incoming), builder.nodes[name].labels.index(bond))
        return extract_exponent(compute_r_factor(matrix), policy=Rescaling.ALWAYS).mantissa

    cache = MessageCache.from_forest([tree], compute_factor)
    squared_amplification = 0.0
    for name in tree.list_nodes():
        factors = cache.get_incoming_messages([name])
        column_norms = {label: build_column_norm_matrix(x) for label, x in factors.items()}
        if squared_term_norm := compute_squared_norm(apply_factors(name, column_norms)):
            squared_norm = compute_squared_norm(apply_factors(name, factors))
            squared_amplification += squared_term_norm / squared_norm if squared_norm else math.inf
    return math.sqrt(squared_amplification)


def condition_loops(net: Network, merged_bonds: Collection[str]) -> Approximation:
    """Return any network in double precision and a good gauge, with the estimated rounding error.

    Terms that cancel exactly are removed from `merged_bonds`.
    """
    builder = NetworkBuilder(promote_to_double(net))
    sum_local_labels(builder)
    merge_parallel_indices(builder, merged_bonds)
    balance_exponents(builder)
    exact = builder.build_network()
    if not condition_bonds(builder):
        return Approximation(exact, 0.0)
    conditioned = builder.build_network()
    return Approximation(conditioned, estimate_relative_error(conditioned, exact))


def convert_with_error(net: Network, reference_array: Array) -> Approximation:
    """Return `net` in the dtype of `reference_array`, with the estimated error of that rounding."""
    converted = convert_network_like(net, reference_array)
    if converted is net:
        return Approximation(net, 0.0)
    return Approximation(converted, estimate_relative_error(promote_to_double(converted), net))
