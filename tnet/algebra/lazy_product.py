"""The product of two layers on one graph: pointwise, or of an operator and a state.

```
    upper   --A--         bonds are fused, with the upper index varying more slowly
              |    ->   ==AB==
    lower   --B--
```
"""

import itertools
import math
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tnet.algebra.inner_products import compute_inner_product
from tnet.algebra.lazy import LazyNetwork, collect_sizes
from tnet.algebra.matching import align_to_reference, unify_networks
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, get_namespace
from tnet.contraction.execution import contract_signature, get_node_spans
from tnet.contraction.operands import Operand, contract_arrays
from tnet.contraction.signature import Signature
from tnet.graph.combine import join
from tnet.graph.network import Network, get_reference_array
from tnet.graph.node import Node
from tnet.graph.precision import promote_to_double
from tnet.linalg.extended_range import share_centered_exponent
from tnet.linalg.scaled import Scaled, extract_exponent
from tnet.linalg.spans import compute_spans
from tnet.memory.limits import require_memory
from tnet.rewrites.balancing import balance_if_graded

UPPER = 0
LOWER = 1

MAX_BROADCAST_RANGE_SHARE = 0.5
"""Two layers whose entries span more of the exponent range could underflow in a plain product."""

MAX_UNEXPANDED_RANK = 16
"""Above this size of the first fused bond, copying the operands costs less than the short inner
loops of broadcasting."""

MAX_CACHED_SHAPES = 256
"""The broadcast shapes that are cached. Most nodes of a long network share a few."""


class Layers(NamedTuple):
    """Two networks of one dtype, with the node names and bond labels of `template`.

    An output of either that is not an output of `template` is summed between the two.
    """

    upper: Network
    lower: Network
    template: Network


def align_pointwise_layers(a: Network, b: Network) -> Layers:
    """Return the layers of `a * b`, which has the names and labels of `a`."""
    a, b = map(balance_if_graded, unify_networks([a, b]))
    return Layers(a, align_to_reference(b, a), a)


class LazyProduct(LazyNetwork):
    """The product of two networks, whose nodes are contracted pairwise and whose bonds are fused.

    Parameters
    ----------
    first, second : Network
        The factors.
    align_layers : callable, optional
        From the factors to their `Layers`. By default, the product is pointwise.
    """

    def __init__(
        self,
        first: Network,
        second: Network,
        align_layers: Callable[[Network, Network], Layers] = align_pointwise_layers,
    ) -> None:
        self.operands = (first, second)
        self._align_layers = align_layers
        self._upper, self._lower, self.template = align_layers(first, second)
        self._layers = (self._upper.nodes.copy(), self._lower.nodes.copy())
        self.exponent = self._upper.exponent + self._lower.exponent
        self.reference_array = get_reference_array(self._upper)
        upper_sizes, lower_sizes = map(collect_sizes, self._layers)
        self._fused_labels = upper_sizes.keys() - self._upper.outputs
        self.sizes = upper_sizes | lower_sizes
        for label in self._fused_labels:
            self.sizes[label] *= upper_sizes[label]

    def apply_matrices(self, name: str, matrices: Mapping[str, Array], bond: str | None) -> Array:
        """Contract `matrices` with the two layers of a node, and fuse only `bond`."""
        operands: list[Operand] = []
        for layer, nodes in enumerate(self._layers):
            node = nodes[name]
            tags = [(layer, x) if x in self._fused_labels else x for x in node.labels]
            operands.append((node.array, tags))
        for label, matrix in matrices.items():
            sizes = [nodes[name].get_size(label) for nodes in self._layers]
            operands.append((matrix.reshape(-1, *sizes), [label, (UPPER, label), (LOWER, label)]))
        labels = self.nodes[name].labels
        if bond is None:
            return contract_arrays(operands, labels)
        axis = labels.index(bond)
        output = [*labels[:axis], (UPPER, bond), (LOWER, bond), *labels[axis + 1 :]]
        array = contract_arrays(operands, output)
        return array.reshape((*array.shape[:axis], -1, *array.shape[axis + 2 :]))

    def compute_gram(self, name: str, grams: Mapping[str, Array], bond: str) -> Array:
        """Contract `grams` with the two layers of a node and with their conjugates."""
        labels = self.nodes[name].labels
        copies = list(itertools.product(("bra", "ket"), (UPPER, LOWER)))
        operands: list[Operand] = []
        for side, layer in copies:
            node = self._layers[layer][name]
            # A bond has an index in each copy, an output one in all, and a summed label one a side.
            tags = [
                (side, layer, x) if x in self._fused_labels else x if x in labels else (side, x)
                for x in node.labels
            ]
            operands.append((node.array.conj() if side == "bra" else node.array, tags))
        for label, gram in grams.items():
            sizes = [nodes[name].get_size(label) for nodes in self._layers]
            operands.append((gram.reshape(2 * sizes), [(*copy, label) for copy in copies]))
        gram = contract_arrays(operands, [(*copy, bond) for copy in copies])
        return gram.reshape(self.sizes[bond], -1)

    def compute_squared_norm(self) -> Scaled:
        """Return the contraction of the two layers with their conjugates."""
        product = join(self._upper, self._lower, keep=self.template.outputs)
        return compute_inner_product(product, product)

    def build_in_double(self) -> Network:
        """Return the product of the factors in double precision."""
        first, second = map(promote_to_double, self.operands)
        return LazyProduct(first, second, self._align_layers).build_network()

    def build_network(self) -> Network:
        """Return the exact product, or raise `TooLargeError`. Gradients flow through it."""
        is_pointwise = self._upper.outputs == self._lower.outputs
        nodes = self.template.nodes.copy()
        shapes = [[self.sizes[label] for label in node.labels] for node in nodes.values()]
        n_bytes = get_precision(self.dtype).itemsize * sum(map(math.prod, shapes))
        if is_pointwise:
            require_memory(n_bytes, "The product", "Use rounded_product().")
        else:
            require_memory(n_bytes, "The product of the operator and the state")
        can_broadcast = is_pointwise and not self._has_graded_entries()
        multiply_layers = self._broadcast_layers if can_broadcast else self._contract_layers
        exponent = 0
        for (name, node), shape in zip(nodes.items(), shapes):
            product = multiply_layers(name, node.labels)
            nodes[name] = Node(product.mantissa.reshape(shape), node.labels, node.pos)
            exponent += product.exponent
        return self.build_network_from(nodes, exponent)

    def _has_graded_entries(self) -> bool:
        bit_count = sum(
            max([high - low for low, high in get_node_spans(net)])
            for net in (self._upper, self._lower)
        )
        return bit_count > MAX_BROADCAST_RANGE_SHARE * get_precision(self.dtype).max_exponent

    def _broadcast_layers(self, name: str, labels: tuple[str, ...]) -> Scaled:
        """Return the entries of a node of a pointwise product, in any shape."""
        upper = extract_exponent(self._layers[UPPER][name].array)
        lower = extract_exponent(self._layers[LOWER][name].array)
        is_fused = tuple([label in self._fused_labels for label in labels])
        product = _broadcast_product(upper.mantissa, lower.mantissa, is_fused)
        return Scaled(product, upper.exponent + lower.exponent)

    def _contract_layers(self, name: str, labels: tuple[str, ...]) -> Scaled:
        """Return the entries of a node in any shape, by a contraction that cannot underflow."""
        nodes = [layer[name] for layer in self._layers]
        arrays = [node.array for node in nodes]
        inputs = [self._tag_axes(node.labels, [layer]) for layer, node in enumerate(nodes)]
        sizes = dict(zip(inputs[UPPER] + inputs[LOWER], arrays[UPPER].shape + arrays[LOWER].shape))
        # Axes of size 1 are left out, or doubling them could exceed NumPy's limit on the order.
        output = [tag for tag in self._tag_axes(labels, [UPPER, LOWER]) if sizes[tag] > 1]
        signature = Signature.from_labels(inputs, [array.shape for array in arrays], output)
        return share_centered_exponent(contract_signature(signature, arrays, compute_spans(arrays)))

    def _tag_axes(self, labels: tuple[str, ...], layers: list[int]) -> list[Hashable]:
        """Return a tag for each axis, and for a fused axis one in each of `layers`."""
        tags: list[Hashable] = []
        for axis, label in enumerate(labels):
            occurrence = labels[:axis].count(label)  # It keeps the two ends of a trace apart.
            if label in self._fused_labels:
                tags += [(label, occurrence, layer) for layer in layers]
            else:
                tags.append((label, occurrence))
        return tags


def _broadcast_product(upper: Array, lower: Array, is_fused: tuple[bool, ...]) -> Array:
    """Return the outer product along the fused axes, and the pointwise one along the others."""
    upper_shape, lower_shape, tail = _plan_broadcast(upper.shape, lower.shape, is_fused)
    arrays = [upper.reshape(upper_shape), lower.reshape(lower_shape)]
    if tail is not None:
        xp = get_namespace(upper)
        arrays = [xp.broadcast_to(x, (*x.shape[:2], *tail)) for x in arrays]
        arrays = [x.reshape(*x.shape[:2], -1) for x in arrays]
    return arrays[UPPER] * arrays[LOWER]


@lru_cache(maxsize=MAX_CACHED_SHAPES)
def _plan_broadcast(
    upper_sizes: tuple[int, ...], lower_sizes: tuple[int, ...], is_fused: tuple[bool, ...]
) -> tuple[list[int], list[int], tuple[int, ...] | None]:
    """Return the shapes in which two arrays broadcast to their product, and a shape to expand to.

    The last is that of all axes after the first two, or None if copying does not pay.
    """
    upper_shape: list[int] = []
    lower_shape: list[int] = []
    fused_count = 0
    for upper_size, lower_size, fused in zip(upper_sizes, lower_sizes, is_fused):
        # Axes of size 1 are left out, or doubling them could exceed NumPy's limit on the order.
        if upper_size * lower_size > 1:
            upper_shape += [upper_size, 1] if fused else [upper_size]
            lower_shape += [1, lower_size] if fused else [lower_size]
            fused_count += fused
    if fused_count > 1 and upper_shape[0] * lower_shape[1] > MAX_UNEXPANDED_RANK:
        return upper_shape, lower_shape, np.broadcast_shapes(upper_shape[2:], lower_shape[2:])
    return upper_shape, lower_shape, None
