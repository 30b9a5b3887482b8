"""Tensors with one slice for each sample: each is a `ScaledTensor` whose last label is `SAMPLE`."""

import math
from collections.abc import Sequence

import numpy as np

from tnet.backend.arrays import build_zeros, permute_axes, set_slice
from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array
from tnet.contraction.operands import contract_arrays
from tnet.contraction.tensors import ScaledTensor
from tnet.graph.node import Node
from tnet.linalg.scaled import Rescaling, extract_exponent

SAMPLE = sentinel("SAMPLE")
"""The label of the sample axis. It comes last, so that entrywise products run over long rows."""

MAX_CHUNK_ENTRIES = 1 << 18
"""Samples are processed in chunks whose temporaries have this size, and so stay in the cache."""

MIN_CHUNK_SAMPLES = 256
"""With fewer samples in a chunk, the overhead of each call would exceed the gain from the cache."""

type SampleIndices = slice | Array


def build_ones(reference_array: Array) -> ScaledTensor:
    """Return the empty product: a 1 for each index of the last axis of `reference_array`."""
    ones = convert_like(np.ones(reference_array.shape[-1]), reference_array)
    return ScaledTensor(ones, (SAMPLE,))


def count_sample_entries(tensor: ScaledTensor) -> int:
    """Return the number of entries that `tensor` has for one sample."""
    return math.prod(tensor.array.shape[:-1])


def take_samples(array: Array, indices: SampleIndices) -> Array:
    """Return `array[..., indices]`, with the sample axis still contiguous."""
    if isinstance(indices, slice) or type(array) is not np.ndarray:
        return array[..., indices]
    return array.take(indices, -1)


def select_samples(factors: Sequence[ScaledTensor], indices: SampleIndices) -> list[ScaledTensor]:
    """Return each of `factors`, restricted to the samples at `indices`."""
    return [
        ScaledTensor(take_samples(factor.array, indices), factor.labels, factor.exponent)
        for factor in factors
    ]


def list_chunks(sample_count: int, entries_per_sample: int) -> list[slice]:
    """Return slices that cover the samples, each with about `MAX_CHUNK_ENTRIES` entries."""
    chunk_size = max(MIN_CHUNK_SAMPLES, MAX_CHUNK_ENTRIES // entries_per_sample)
    return [slice(start, start + chunk_size) for start in range(0, sample_count, chunk_size)]


def unfold_samplewise(tensor: ScaledTensor, labels: Sequence[str]) -> Array:
    """Return the array of `tensor` with three axes: all other labels, `labels`, and the samples."""
    shape = tensor.array.shape
    sample_axis = len(shape) - 1
    axes = [tensor.labels.index(label) for label in labels]
    other_axes = [axis for axis in range(sample_axis) if axis not in axes]
    array = permute_axes(tensor.array, [*other_axes, *axes, sample_axis])
    return array.reshape(-1, math.prod([shape[axis] for axis in axes]), shape[-1])


def multiply_samplewise(factors: Sequence[ScaledTensor]) -> ScaledTensor:
    """Return the product of `factors` for each sample. A label that two of them hold is summed."""
    product = factors[0]
    for factor in factors[1:]:
        left = product.labels
        right = factor.labels
        labels = (*[k for k in left + right if (k in left) != (k in right)], SAMPLE)
        is_outer_product = len(labels) == len(left) + len(right) - 1
        if is_outer_product:
            shape = (*product.array.shape[:-1], *[1] * (len(right) - 1), -1)
            array = product.array.reshape(shape) * factor.array
        else:
            array = contract_arrays([(product.array, left), (factor.array, right)], labels)
        product = ScaledTensor(array, labels, product.exponent + factor.exponent)
    return product


def merge_connected_factors(factors: Sequence[ScaledTensor]) -> list[ScaledTensor]:
    """Return `factors`, with those that share a label other than `SAMPLE` multiplied."""
    merged: list[ScaledTensor] = []
    for factor in factors:
        labels = set(factor.labels[:-1])
        connected = [other for other in merged if not labels.isdisjoint(other.labels)]
        merged = [other for other in merged if labels.isdisjoint(other.labels)]
        merged.append(multiply_samplewise([*connected, factor]))
    return merged


def contract_node(name: str, node: Node, factors: Sequence[ScaledTensor]) -> ScaledTensor:
    """Contract a node with the product of `factors`, sample by sample.

    The result has the labels that only one factor holds, then those that only the node holds.
    """
    factor_labels = [label for factor in factors for label in factor.labels[:-1]]
    summed_labels = [label for label in factor_labels if label in node.labels]
    node_labels = [label for label in node.labels if label not in summed_labels]
    open_labels = [k for k in factor_labels if k not in node.labels and factor_labels.count(k) == 1]
    sizes = {k: size for factor in factors for k, size in zip(factor.labels, factor.array.shape)}
    open_shape = [sizes[label] for label in open_labels]

    axes = [node.labels.index(label) for label in node_labels + summed_labels]
    array, node_exponent = extract_exponent(
        permute_axes(node.array, axes), f"Node {name!r}", Rescaling.EAGER
    )
    node_shape = array.shape[: len(node_labels)]
    matrix = array.reshape(math.prod(node_shape), -1)
    chunks = list_chunks(sizes[SAMPLE], math.prod(map(count_sample_entries, factors)))
    if len(chunks) == 1:
        result = matrix @ unfold_samplewise(multiply_samplewise(factors), summed_labels)
    else:
        result = build_zeros([math.prod(open_shape), len(matrix), sizes[SAMPLE]], matrix)
        for chunk in chunks:
            product = multiply_samplewise(select_samples(factors, chunk))
            block = matrix @ unfold_samplewise(product, summed_labels)
            result = set_slice(result, (..., chunk), block)

    message = ScaledTensor(
        result.reshape([*open_shape, *node_shape, sizes[SAMPLE]]),
        (*open_labels, *node_labels, SAMPLE),
        node_exponent + sum([factor.exponent for factor in factors]),
    )
    return message.rescale_mantissa(Rescaling.LAZY, f"The output of node {name!r}")
