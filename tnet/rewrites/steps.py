"""Merge, split and QR as edits of a builder. The public rewrites and every sweep share them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tnet.backend.arrays import permute_axes
from tnet.backend.namespaces import Array
from tnet.contraction.operands import contract_nodes
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Network, assemble_network
from tnet.graph.node import Node, Part, Position
from tnet.graph.topology import find_permutation
from tnet.linalg.factorizations import compute_qr
from tnet.linalg.products import (
    apply_mode_product,
    compute_squared_norm,
    refold_matrix,
    unfold_array,
)
from tnet.linalg.scaled import Rescaling, extract_exponent
from tnet.linalg.truncated_svd import compute_truncated_svd
from tnet.linalg.truncation import ErrorBudget

type Factorizer = Callable[[Array], tuple[Array, Array]]
"""From a matrix to two factors whose product approximates it."""


class Halves(NamedTuple):
    """The two nodes that a split makes. Both list `bond` among their labels."""

    left: Part
    right: Part
    bond: str

    def list_row_labels(self) -> list[str]:
        """Return the labels of `left` other than `bond`."""
        return [label for label in self.left.labels if label != self.bond]

    def list_column_labels(self) -> list[str]:
        """Return the labels of `right` other than `bond`."""
        return [label for label in self.right.labels if label != self.bond]


def rescale_node(builder: NetworkBuilder, name: str, policy: Rescaling = Rescaling.LAZY) -> Array:
    """Move any scale that `policy` rejects to the builder's exponent, and return the new array."""
    node = builder.nodes[name]
    mantissa, exponent = extract_exponent(node.array, f"Node {name!r}", policy)
    if exponent:
        builder.nodes[name] = node._replace(array=mantissa, isometry=None)
        builder.exponent += exponent
    return mantissa


def merge_nodes(builder: NetworkBuilder, names: Sequence[str], name: str) -> Node:
    """Contract some nodes into one, called `name`. For one node this takes its traces and sums."""
    labels = tuple(builder.list_outer_labels(names))
    old_nodes = [(old_name, builder.nodes[old_name]) for old_name in names]
    mantissa, exponent = contract_nodes(old_nodes, labels)
    parts = [Part(old_name, node.labels, node.pos) for old_name, node in old_nodes]
    pair = (parts[0], parts[1]) if len(parts) == 2 else None
    merged = Node(mantissa, labels, _compute_centroid(parts), None, pair)
    builder.replace_nodes(names, {name: merged})
    builder.exponent += exponent
    return merged


def _compute_centroid(parts: list[Part]) -> Position | None:
    positions = [part.pos for part in parts if part.pos is not None]
    if not positions:
        return None
    xs, ys = zip(*positions)
    return sum(xs) / len(xs), sum(ys) / len(ys)


def sum_local_labels(builder: NetworkBuilder) -> None:
    """Take the traces and sums within each node."""
    for name, node in list(builder.nodes.items()):
        if len(builder.list_outer_labels([name])) < len(node.labels):
            merge_nodes(builder, [name], name)


def restore_local_labels(result: Network, original: Network) -> Network:
    """Return `result` with the labels that `sum_local_labels` took from `original`, at size 1."""
    restored = {}
    for name, original_node in original.nodes.items():
        labels = original_node.labels
        node = result.nodes[name]
        if len(node.labels) == len(labels):
            continue
        if tuple([label for label in labels if label in node.labels]) == node.labels:
            shape = [node.get_size(label) if label in node.labels else 1 for label in labels]
            restored[name] = Node(node.array.reshape(shape), labels, node.pos)
    if not restored:
        return result
    return assemble_network(result.nodes.copy() | restored, result.outputs, result.exponent)


def split_node(
    builder: NetworkBuilder, name: str, halves: Halves, factor: Factorizer, isometry: bool = True
) -> None:
    """Replace a node by two. With `isometry`, the left factor has orthonormal columns.

    ```
        --T--    ->    --L--bond--R--
         | |             |        |
    ```
    """
    left, right, bond = halves
    rows = halves.list_row_labels()
    axes = find_permutation(builder.nodes[name].labels, rows + halves.list_column_labels())
    array = permute_axes(rescale_node(builder, name), axes)
    row_sizes = array.shape[: len(rows)]
    column_sizes = array.shape[len(rows) :]
    left_factor, right_factor = factor(array.reshape(math.prod(row_sizes), -1))
    new_nodes = {
        left.name: _build_half(left, bond, left_factor, row_sizes, isometry),
        right.name: _build_half(right, bond, right_factor.T, column_sizes, False),
    }
    builder.replace_nodes([name], new_nodes)


def _build_half(
    part: Part, bond: str, matrix: Array, row_sizes: Sequence[int], is_isometry: bool
) -> Node:
    """Return the node whose unfolding toward `bond` is `matrix`."""
    axis = part.labels.index(bond)
    if axis == 0:
        array = matrix.T.reshape((matrix.shape[1], *row_sizes))
    else:
        array = refold_matrix(matrix, (*row_sizes[:axis], matrix.shape[1], *row_sizes[axis:]), axis)
    return Node(array, part.labels, part.pos, bond if is_isometry else None)


def build_svd_factorizer(budget: ErrorBudget, bond: str) -> Factorizer:
    """Return a truncated SVD that spends `budget`, for a matrix that carries the whole norm."""

    def factor_matrix(matrix: Array) -> tuple[Array, Array]:
        squared_norm = compute_squared_norm(matrix)
        criterion = budget.build_criterion(bond, 1.0, squared_norm)
        projection = compute_truncated_svd(matrix, criterion, squared_norm)
        budget.record_truncation(projection.discarded_weight, squared_norm)
        return projection.basis, projection.coefficients

    return factor_matrix


def orthogonalize_node(builder: NetworkBuilder, name: str, bond: str) -> Array:
    """Make a node an isometry toward `bond`, and move R, which is returned, across the bond.

    ```
        --A--j--B--    ->    --Q--j--(RB)--
          |     |              |      |
    ```
    """
    array = rescale_node(builder, name)
    axis = builder.nodes[name].labels.index(bond)
    q, r = compute_qr(unfold_array(array, axis))
    builder.set_array(name, refold_matrix(q, array.shape, axis), isometry=bond)
    absorb_matrix(builder, builder.get_neighbor(bond, name), bond, r)
    return r


def absorb_matrix(builder: NetworkBuilder, name: str, bond: str, matrix: Array) -> None:
    """Apply `matrix`, of shape (new size, old size), to one axis of a node."""
    axis = builder.nodes[name].labels.index(bond)
    builder.set_array(name, apply_mode_product(rescale_node(builder, name), axis, matrix))
