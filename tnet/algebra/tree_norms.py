"""Norms on trees, from Gram factors, which keep their digits where the value cancels."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from tnet.algebra.factors import build_factor_message
from tnet.algebra.lazy import NodeSource, StoredNetwork
from tnet.algebra.lazy_sum import LazySum
from tnet.backend.dtypes import get_precision, is_single
from tnet.environments.cache import gather_messages
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Network, get_graph
from tnet.graph.precision import promote_to_double
from tnet.graph.trees import RootedTree, find_plain_tree
from tnet.linalg.gram_factor import check_squared_norm
from tnet.linalg.products import build_column_norm_matrix, compute_squared_norm
from tnet.linalg.scaled import DynamicRangeError, Scaled, compute_norm
from tnet.rewrites.gauge import move_center, reduce_to_tree, require_tree
from tnet.rewrites.parallel_indices import merge_parallel_indices


def compute_tree_norm(net: Network) -> Scaled | None:
    """Return the norm of a tree or forest, or None for any other graph.

    Where too much cancels, equal terms are merged and the tree is orthogonalized in double
    precision.
    """
    builder = NetworkBuilder(net)
    root = net.center or next(iter(builder.nodes))
    if (tree := reduce_to_tree(builder, root)) is None:
        return None
    with suppress(DynamicRangeError):
        value, is_accurate = _compute_norm_by_factors(StoredNetwork(builder), tree)
        if is_accurate:
            return value
    builder = NetworkBuilder(promote_to_double(builder.build_network()))
    merge_parallel_indices(builder)
    move_center(builder, require_tree(builder, root, "it has no centre"))
    return compute_norm(Scaled(builder.nodes[root].array, builder.exponent))


def compute_lazy_sum_norm(terms: Sequence[Network]) -> Scaled | None:
    """Return the norm of a sum of trees without building it, or None if it has to be built."""
    tree = find_plain_tree(get_graph(terms[0]), next(iter(terms[0].nodes)))
    if tree is None or not tree.edges:
        return None
    with suppress(DynamicRangeError):
        value, is_accurate = _compute_norm_by_factors(LazySum(terms), tree)
        if is_accurate or not is_single(terms[0].dtype):
            return value
    return None


@np.errstate(over="ignore", invalid="ignore")
def _compute_norm_by_factors(source: NodeSource, tree: RootedTree) -> tuple[Scaled, bool]:
    """Return the norm, and whether half of its digits survive the sum at the root."""
    factors = gather_messages(tree, build_factor_message(source, "auto"))
    matrices = {label: x.matrix for label, x in factors.items() if x.matrix is not None}
    squared_norm = check_squared_norm(source.apply_matrices(tree.root, matrices, None))
    exponent = source.exponent + sum([factor.exponent for factor in factors.values()])
    value = Scaled(math.sqrt(squared_norm), exponent)
    if not matrices:
        return value, True
    column_norms = {label: build_column_norm_matrix(x) for label, x in matrices.items()}
    squared_term_norm = compute_squared_norm(source.apply_matrices(tree.root, column_norms, None))
    return value, squared_norm >= get_precision(source.dtype).eps * squared_term_norm
