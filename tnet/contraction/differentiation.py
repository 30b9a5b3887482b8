"""The backward pass of a contraction, for the cases that an array library would get wrong.

A library differentiates the rescaled mantissas, whose cotangents can overflow or underflow, and it
keeps the intermediates of every slice. Here each cotangent has a separate exponent, and the slices
are recomputed one at a time. The array of an intermediate `ScaledTensor` in this module may be an
`ExtendedRangeArray`.
"""

import itertools
from collections.abc import Hashable, Mapping, Sequence

from tnet.backend.arrays import build_zeros, set_slice
from tnet.backend.namespaces import Array, use_full_precision
from tnet.contraction.compiled import CompiledPlan
from tnet.contraction.orders import ContractionOrder
from tnet.contraction.planning import get_compiled_plan
from tnet.contraction.program import UNBOUNDED_SPAN
from tnet.contraction.signature import Signature
from tnet.contraction.slicing import build_slice_key
from tnet.contraction.tensors import ScaledTensor, complete_output
from tnet.linalg.extended_range import (
    ExtendedRangeArray,
    replace_infinite_exponents,
    scale_by_exponents,
)
from tnet.linalg.scaled import Scaled
from tnet.linalg.spans import compute_span


@use_full_precision
def compute_cotangents(
    compiled_plan: CompiledPlan,
    arrays: Sequence[Array],
    cotangent: Scaled,
    memory_limit: float | None,
) -> list[Array]:
    """Return the cotangent of each of the untracked `arrays`, given that of their contraction."""
    signature = compiled_plan.signature
    sliced_labels = compiled_plan.sliced_labels
    inputs = [ScaledTensor(array, labels) for array, labels in zip(arrays, signature.inputs)]
    output = ScaledTensor(cotangent.mantissa, signature.output, cotangent.exponent)
    totals = [build_zeros(array.shape, array) for array in arrays]
    for values in itertools.product(*[range(signature.sizes[label]) for label in sliced_labels]):
        indices = dict(zip(sliced_labels, values))
        blocks = _backpropagate_slice(
            compiled_plan.order,
            [_slice_tensor(tensor, indices) for tensor in inputs],
            _slice_tensor(output, indices),
            memory_limit,
        )
        for node, labels in enumerate(signature.inputs):
            key = build_slice_key(labels, indices)
            totals[node] = set_slice(totals[node], key, totals[node][key] + blocks[node])
        del blocks  # The next slice needs their memory.
    return totals


def _slice_tensor(tensor: ScaledTensor, indices: Mapping[int, int]) -> ScaledTensor:
    array = tensor.array[build_slice_key(tensor.labels, indices)]
    labels = tuple([label for label in tensor.labels if label not in indices])
    return ScaledTensor(array, labels, tensor.exponent)


def _backpropagate_slice(
    order: ContractionOrder,
    inputs: list[ScaledTensor],
    output_cotangent: ScaledTensor,
    memory_limit: float | None,
) -> list[Array]:
    """Return the cotangents of `inputs`, by one forward and one reverse pass over `order`."""

    def contract_pair(first: ScaledTensor, second: ScaledTensor, operand: int) -> ScaledTensor:
        """Contract two tensors to the unsliced labels of `operand`."""
        labels = sorted(order.terms[operand] & {*first.labels, *second.labels})
        return _contract_extended([first, second], labels, memory_limit)

    values = list(inputs)
    for result, (a, b) in enumerate(order.path[:-1], len(inputs)):
        values.append(contract_pair(values[a], values[b], result))
    cotangents = {len(order.terms) - 1: output_cotangent}
    for result, (a, b) in reversed(list(enumerate(order.path, len(inputs)))):
        cotangent = cotangents.pop(result)
        cotangents[a] = contract_pair(cotangent, values[b], a)
        cotangents[b] = contract_pair(cotangent, values[a], b)
    return [
        _expand_cotangent(cotangents[node], tensor, memory_limit)
        for node, tensor in enumerate(inputs)
    ]


def _contract_extended(
    tensors: Sequence[ScaledTensor], output: Sequence[Hashable], memory_limit: float | None
) -> ScaledTensor:
    """Contract tensors of any range. Unlike `contract_tensors`, this lets no entry underflow."""
    arrays = [tensor.array for tensor in tensors]
    shapes = []
    spans = []
    for array in arrays:
        is_extended = isinstance(array, ExtendedRangeArray)
        shapes.append(array.mantissa.shape if is_extended else array.shape)
        spans.append(UNBOUNDED_SPAN if is_extended else compute_span(array))
    signature = Signature.from_labels([tensor.labels for tensor in tensors], shapes, output)
    result = get_compiled_plan(signature).program.contract_arrays(arrays, spans, memory_limit)
    exponent = sum([tensor.exponent for tensor in tensors])
    if isinstance(result, ExtendedRangeArray):
        return ScaledTensor(result, tuple(output), exponent)
    return ScaledTensor(result.mantissa, tuple(output), exponent + result.exponent)


def _expand_cotangent(
    cotangent: ScaledTensor, source: ScaledTensor, memory_limit: float | None
) -> Array:
    """Return an array with the axes of `source`, constant along sums and diagonal in traces."""
    tensor = ScaledTensor(_to_plain_array(cotangent), cotangent.labels)
    tensors, output = complete_output([tensor], source.labels, source.array, source.array.shape)
    return _to_plain_array(_contract_extended(tensors, output, memory_limit))


def _to_plain_array(tensor: ScaledTensor) -> Array:
    if isinstance(tensor.array, ExtendedRangeArray):
        exponents = replace_infinite_exponents(tensor.array.exponent + tensor.exponent)
        return scale_by_exponents(tensor.array.mantissa, exponents)
    return tensor.to_scaled().align_mantissa(0)
