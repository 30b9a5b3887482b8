"""Candidate directions for the bond of a split, and their addition to its factors.

A two-site step sees only what the neighbouring bonds span, which hides terms of long range. A
sketch replaces everything beyond the bond by a random array, so those terms contribute too. Each
network here has the node names and the bond labels of the swept one.
"""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array
from tnet.graph.network import Network
from tnet.linalg.products import compute_squared_column_norms
from tnet.rewrites.expansion import expand_basis
from tnet.sweeping import Factors, ScaledTensor, Split, contract_tensors, tag_bra, tag_middle
from tnet.sweeping.steps import Step

SKETCH_LABEL = sentinel("SKETCH_LABEL")

MAX_EXPANDED_ENTRIES = 1 << 14
"""Expansion alone keeps the product of a node's bond sizes below this, since on a node with many
bonds the cost of a step grows with that product."""


def compute_affordable_rank(net: Network) -> int:
    """Return the size to which all bonds of any node can be expanded at once."""
    bonds = net.bonds
    degree = max(sum(label in bonds for label in node.labels) for node in net.nodes.values())
    return max(2, int(MAX_EXPANDED_ENTRIES ** (1 / max(degree, 1))))


def expand_factors(factors: Factors, candidates: Sequence[Array], max_rank: int) -> Factors:
    """Return the same product, with new directions from `candidates` up to `max_rank`."""
    left, right = expand_basis(factors.left, factors.right, candidates, max_rank)
    return Factors(left, right, factors.discarded_weight)


def sketch_image(
    step: Step,
    split: Split,
    operator: Network,
    factors: Factors,
    count: int,
    rng: np.random.Generator,
) -> Array:
    """Return `count` random vectors that span the source's side of `operator` times the state.

    ```
        .---ket-----.
        L----W----random---
        |    |
    ```
    """
    singular_values = compute_squared_column_norms(factors.right.T) ** 0.5
    row_shape = [split.sizes[label] for label in split.rows]
    array = (factors.left * singular_values).reshape([*row_shape, -1])
    ket = ScaledTensor(array, (*split.rows, split.bond))
    sizes = {SKETCH_LABEL: count, split.bond: len(singular_values)}
    return _sketch_tensors(step.list_source_tensors(operator), [ket], split, sizes, rng)


def sketch_state(
    step: Step, split: Split, net: Network, count: int, rng: np.random.Generator
) -> Array:
    """Return `count` random vectors that span the source's side of the state `net`."""
    return _sketch_tensors(step.list_source_tensors(net), [], split, {SKETCH_LABEL: count}, rng)


def _sketch_tensors(
    source_tensors: list[ScaledTensor],
    ket: list[ScaledTensor],
    split: Split,
    sizes: Mapping[Hashable, int],
    rng: np.random.Generator,
) -> Array:
    """Contract the tensors with a Gaussian array on the middle layer's bond and on `sizes`."""
    bond = tag_middle(split.bond)
    shape = [*source_tensors[-1].get_sizes([bond]), *sizes.values()]
    gaussian = ScaledTensor(convert_like(rng.standard_normal(shape), split.matrix), (bond, *sizes))
    output = [*map(tag_bra, split.rows), SKETCH_LABEL]
    sketch = contract_tensors([*source_tensors, *ket, gaussian], output, policy=None)
    return sketch.array.reshape(len(split.matrix), -1)
