"""The outputs of a model as a linear function of the array under update."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tnet.backend.arrays import permute_axes
from tnet.backend.namespaces import Array, get_namespace
from tnet.contraction.tensors import ScaledTensor
from tnet.learn.samples import (
    build_ones,
    count_sample_entries,
    list_chunks,
    multiply_samplewise,
    select_samples,
    unfold_samplewise,
)


class _Block(NamedTuple):
    """P, of shape (a, samples), and Q, of shape (c or 1, b, samples), for one chunk of samples."""

    samples: slice
    first: Array
    second: Array


class DesignOperator:
    """The design matrix of one step, without the exponents of its factors. It is never formed.

    The outputs for an array B are `Σ B[c, b, a] · P[a, sample] · Q[b, sample]`, where P and Q are
    products of the factors. The product with P runs on BLAS, so Q takes only as many factors as
    keep P small. If the output edge c is on another node, it is an axis of Q and not of B.

    Parameters
    ----------
    factors
        The messages and features around the array. No two share a label but `SAMPLE`.
    sizes
        The size of each label of the array, in the order of its axes.
    output
        The label of the output edge, if the model has one.
    """

    def __init__(
        self, factors: Sequence[ScaledTensor], sizes: Mapping[str, int], output: str | None
    ) -> None:
        self._output_size = 1 if output is None else sizes.get(output, 1)
        indices = _select_second_factors(factors, sizes, output, self._output_size)
        first_factors = [factor for k, factor in enumerate(factors) if k not in indices]
        second_factors = [factors[k] for k in indices]
        first_factors = first_factors or [build_ones(factors[0].array)]
        second = multiply_samplewise(second_factors or [build_ones(factors[0].array)])

        first_labels = [label for factor in first_factors for label in factor.labels[:-1]]
        second_labels = [label for label in second.labels[:-1] if label != output]
        labels = [*[label for label in sizes if label == output], *second_labels, *first_labels]
        self._axes = [list(sizes).index(label) for label in labels]
        self._inverse_axes = np.argsort(self._axes).tolist()
        self._shape = [sizes[label] for label in labels]

        second_array = unfold_samplewise(second, second_labels)
        output_size, second_size, sample_count = second_array.shape
        self._xp = get_namespace(second_array)
        self._blocks = []
        for chunk in list_chunks(sample_count, second_size * max(self._output_size, output_size)):
            first = multiply_samplewise(select_samples(first_factors, chunk))
            first_array = unfold_samplewise(first, first_labels)[0]
            self._blocks.append(_Block(chunk, first_array, second_array[..., chunk]))

    def compute_outputs(self, array: Array) -> Array:
        """Return the outputs of the model with this array, of shape (outputs, samples)."""
        matrix = permute_axes(array, self._axes).reshape(-1, len(self._blocks[0].first))
        outputs = []
        for _, first, second in self._blocks:
            product = (matrix @ first).reshape(self._output_size, *second.shape[1:])
            outputs.append(self._xp.einsum("...bn,...bn->...n", product, second))
        return outputs[0] if len(outputs) == 1 else self._xp.concat(outputs, axis=1)

    def apply_transpose(self, output_gradient: Array) -> Array:
        """Return the gradient with respect to the array, from that with respect to the outputs."""
        gradient: Array = 0
        for samples, first, second in self._blocks:
            product = output_gradient[:, None, samples] * second
            if len(second) > 1:
                product = product.sum(0)
            gradient = gradient + product.reshape(-1, first.shape[1]) @ first.T
        return permute_axes(gradient.reshape(self._shape), self._inverse_axes)


def _select_second_factors(
    factors: Sequence[ScaledTensor], sizes: Mapping[str, int], output: str | None, output_size: int
) -> tuple[int, ...]:
    """Return the indices of the factors of Q: that with the output edge, or the cheapest 0 to 2."""
    for index, factor in enumerate(factors):
        if output not in sizes and output in factor.labels:
            return (index,)
    entry_counts = [count_sample_entries(factor) for factor in factors]
    total_entries = math.prod(entry_counts)

    def count_temporary_entries(indices: tuple[int, ...]) -> float:
        second_entries = math.prod([entry_counts[index] for index in indices])
        return total_entries / second_entries + second_entries * output_size

    all_indices = range(len(factors))
    candidates = [x for count in (0, 1, 2) for x in itertools.combinations(all_indices, count)]
    return min(candidates, key=count_temporary_entries)
