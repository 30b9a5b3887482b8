"""Detection and removal of a bad gauge: a matrix on one end of a bond, its inverse on the other.

A gauge leaves the value unchanged, but it scales the rounding error of every later step, and it
changes the norm of the network with a bond cut open.
"""

import math
from collections.abc import Mapping

import numpy as np

from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, to_numpy
from tnet.contraction.execution import get_node_spans
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Network
from tnet.graph.node import Node
from tnet.graph.topology import LabelledGraph
from tnet.linalg.extended_range import (
    extract_exponents,
    replace_infinite_exponents,
    scale_by_exponents,
)
from tnet.linalg.factorizations import compute_qr, compute_svd
from tnet.linalg.products import (
    compute_squared_column_norms,
    compute_squared_norm,
    conjugate_transpose,
    refold_matrix,
    unfold_array,
)
from tnet.linalg.scaled import extract_exponent
from tnet.rewrites.steps import rescale_node

MAX_PASSES = 20
"""A pass keeps the value, so stopping early loses only balance. Dense nodes need two or three."""

MAX_IGNORED_BITS = 3
"""The slices of a Gaussian array differ by this many bits, which is not worth a copy."""

MAX_SPAN_FRACTION = 1 / 4
"""Two layers and their conjugates multiply four entries, so each gets this much of the range."""

MIN_NORM_RATIO = 4.0
"""A bond gets a new gauge if the product of its two nodes' norms then falls by this factor."""

MAX_UNSCALED_SQUARED_NORM = 2.0**40
"""The product of two such squared norms, or their inverses, is normal even in single precision."""

MAX_EXPLICIT_PRODUCT_ENTRIES = 1024
"""A product of up to this many entries costs less than the extra calls for two Gram matrices."""

MAX_HARMLESS_CANCELLATION = 16.0
"""A sum may be this many times smaller than its terms before its rounding error is examined."""


def compute_squared_term_norm(left: Array, right: Array) -> float:
    """Return the sum of the squared norms of the rank-one terms of `left @ right.T`.

    The product's rounding error is relative to this, not to the norm of the product.
    """
    return float(compute_squared_column_norms(left) @ compute_squared_column_norms(right))


def has_bad_gauge(graph: LabelledGraph, nodes: Mapping[str, Node], name: str) -> bool:
    """Return whether a neighbour of node `name` would amplify rounding error in that node."""
    node = nodes[name]
    array, squared_norm = _measure_mantissa(name, node)
    for axis, bond in enumerate(node.labels):
        if not graph.is_bond(bond):
            continue
        neighbor_name = graph.get_neighbor(bond, name)
        neighbor = nodes[neighbor_name]
        if neighbor.isometry == bond:
            continue
        neighbor_array, neighbor_squared_norm = _measure_mantissa(neighbor_name, neighbor)
        left = unfold_array(array, axis)
        right = unfold_array(neighbor_array, neighbor.labels.index(bond))
        # The expected squared norm of the product if `left` were white noise of the same norm.
        noise = squared_norm * neighbor_squared_norm / left.shape[1]
        if noise > MAX_HARMLESS_CANCELLATION**2 * _compute_squared_product_norm(left, right):
            return True
    return False


def _measure_mantissa(name: str, node: Node) -> tuple[Array, float]:
    """Return a multiple of a node's array that is of moderate size, and its squared norm."""
    squared_norm = compute_squared_norm(node.array)
    if 1 / MAX_UNSCALED_SQUARED_NORM < squared_norm < MAX_UNSCALED_SQUARED_NORM:
        return node.array, squared_norm
    mantissa = extract_exponent(node.array, f"Node {name!r}").mantissa
    return mantissa, compute_squared_norm(mantissa)


def _compute_squared_product_norm(left: Array, right: Array) -> float:
    """Return the squared norm of `left @ right.T`."""
    if len(left) * len(right) <= MAX_EXPLICIT_PRODUCT_ENTRIES:
        return compute_squared_norm(left @ right.T)
    left_gram = conjugate_transpose(left) @ left
    right_gram = conjugate_transpose(right) @ right
    return float(abs(left_gram.reshape(-1) @ right_gram.reshape(-1)))


def balance_if_graded(net: Network) -> Network:
    """Return `net` with its exponents balanced, if products of its entries could overflow."""
    max_bits = MAX_SPAN_FRACTION * get_precision(net.dtype).max_exponent
    if all(high - low < max_bits for low, high in get_node_spans(net)):
        return net
    builder = NetworkBuilder(net)
    balance_exponents(builder)
    return builder.build_network()


def balance_exponents(builder: NetworkBuilder) -> None:
    """Scale each index of a shared label so that its slices are equally large on all its nodes.

    The factors are powers of two, so no entry is rounded. Gradients flow through them.
    """
    nodes = builder.nodes
    shared_labels = [
        label for label, names in builder.incidence.items() if 1 < len(names) == len(set(names))
    ]
    exponents = {name: to_numpy(extract_exponents(node.array)) for name, node in nodes.items()}
    shifts: dict[str, Array] = {}
    for _ in range(MAX_PASSES):
        is_balanced = True
        for label in shared_labels:
            names = builder.incidence[label]
            slice_exponents = [
                unfold_array(exponents[name], nodes[name].labels.index(label)).max(axis=0)
                for name in names
            ]
            corrections = _compute_corrections(np.array(slice_exponents))
            if abs(corrections).max() <= MAX_IGNORED_BITS:
                continue
            is_balanced = False
            for name, correction in zip(names, corrections):
                shift = correction.reshape([-1 if k == label else 1 for k in nodes[name].labels])
                exponents[name] = exponents[name] + shift
                shifts[name] = shifts.get(name, 0) + shift
        if is_balanced:
            break
    for name, shift in shifts.items():
        array = nodes[name].array
        max_exponent = int(replace_infinite_exponents(exponents[name].max()))
        shift = convert_like(shift - max_exponent, array.real)
        builder.set_array(name, scale_by_exponents(array, shift))
        builder.exponent += max_exponent


def _compute_corrections(exponents: Array) -> Array:
    """Return integer shifts that equalize the rows of `exponents`, and sum to 0 in each column."""
    is_nonzero = np.isfinite(exponents).all(axis=0)
    if not is_nonzero.any():
        return np.zeros_like(exponents)
    row_maxima = exponents[:, is_nonzero].max(axis=1, keepdims=True)
    relative_exponents = np.where(is_nonzero, exponents - row_maxima, 0)
    corrections = np.round(relative_exponents.mean(axis=0) - relative_exponents)
    corrections[0] -= corrections.sum(axis=0)
    return corrections


def condition_bonds(builder: NetworkBuilder) -> bool:
    """Give each badly gauged bond the gauge that minimises the norms of its two nodes.

    Return whether any bond changed, since that rounds the entries.

    ```
        --A--B--    ->    --(Qa U √S)--(√S V Qb)--    where Ra Rb = U S V
    ```
    """
    bonds = [label for label in builder.incidence if builder.is_bond(label)]
    for pass_index in range(MAX_PASSES):
        changes = [_condition_bond(builder, bond) for bond in bonds]
        if not any(changes):
            return pass_index > 0
    return True


def _condition_bond(builder: NetworkBuilder, bond: str) -> bool:
    names = builder.incidence[bond]
    axes = [builder.nodes[name].labels.index(bond) for name in names]
    left_q, left_r = compute_qr(unfold_array(rescale_node(builder, names[0]), axes[0]))
    right_q, right_r = compute_qr(unfold_array(rescale_node(builder, names[1]), axes[1]))
    u, s, vh = compute_svd(left_r @ right_r.T)
    norm_product = math.sqrt(compute_squared_norm(left_r) * compute_squared_norm(right_r))
    if not 0 < MIN_NORM_RATIO * float(s.sum()) < norm_product:
        return False
    matrices = [left_q @ (u * s**0.5), right_q @ (vh.T * s**0.5)]
    for name, axis, matrix in zip(names, axes, matrices):
        builder.set_array(name, refold_matrix(matrix, builder.nodes[name].array.shape, axis))
    return True
