"""Einsums on labels of any hashable type, for use inside the algorithms."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

from tnet.backend.dtypes import DType, get_precision
from tnet.backend.namespaces import Array
from tnet.contraction.compiled import CompiledPlan
from tnet.contraction.execution import compute_node_spans, run_compiled_plan
from tnet.contraction.limits import plan_within_limits
from tnet.contraction.planning import cache_with_plans
from tnet.contraction.program import GUARD_BITS
from tnet.contraction.signature import Signature
from tnet.errors import RangeError
from tnet.graph.node import Node
from tnet.linalg.extended_range import (
    ExtendedRangeArray,
    compute_exponent_span,
    share_centered_exponent,
    share_exponent,
)
from tnet.linalg.scaled import Rescaling, Scaled, rescale_mantissa
from tnet.linalg.spans import UNCHECKED_SPAN, compute_spans

type Operand = tuple[Array, Sequence[Hashable]]
"""An array and the label of each axis."""

MAX_CACHED_OPERANDS = 8
"""A sweep repeats a few small einsums, so the plans of up to this many operands are also cached by
their labels and shapes, which saves building a signature."""

MAX_CACHED_EINSUMS = 1024
"""The size of that cache, which bounds the memory of the plans that only it retains."""


def tag_bra(label: Hashable) -> Hashable:
    """Return the conjugate layer's copy of a label.

    Parameters
    ----------
    label : hashable
        A label of the ket.

    Returns
    -------
    hashable
        A label that differs from every string.
    """
    return ("bra", label)


def conjugate_node(node: Node, outputs: Collection[str]) -> Operand:
    """Return `node` in the conjugate layer, which shares only the `outputs`."""
    labels = [label if label in outputs else tag_bra(label) for label in node.labels]
    return node.array.conj(), labels


def contract_nodes(nodes: Iterable[tuple[str, Node]], output: Sequence[str]) -> Scaled:
    """Return the contraction of named nodes, or raise `RangeError` if an entry would underflow.

    The result is for use as a node, where another node may scale up its smallest entries.
    """
    nodes = list(nodes)
    arrays = [node.array for _, node in nodes]
    compiled_plan = _get_einsum_plan([(node.array, node.labels) for _, node in nodes], output)
    value = run_compiled_plan(compiled_plan, arrays, compute_node_spans(nodes))
    if isinstance(value, ExtendedRangeArray):
        span_bits = compute_exponent_span(value)
        if span_bits > 2 * (get_precision(arrays[0].dtype).max_exponent - GUARD_BITS):
            raise RangeError(
                f"The entries of {nodes[0][0]!r} and its partners, merged, would span "
                f"{span_bits:.0f} binary orders of magnitude, which one array cannot hold."
            )
    return share_centered_exponent(value)


def contract_operands(operands: Sequence[Operand], output: Sequence[Hashable]) -> Scaled:
    """Contract finite arrays of any scale, to a mantissa that `Rescaling.EAGER` admits."""
    arrays = [array for array, _ in operands]
    value = run_compiled_plan(_get_einsum_plan(operands, output), arrays, compute_spans(arrays))
    return rescale_mantissa(share_exponent(value), Rescaling.EAGER)


def contract_arrays(
    operands: Sequence[Operand | tuple[Any, ...]], output: Sequence[Hashable]
) -> Array:
    """Contract arrays with no range check. The caller ensures that no product overflows."""
    arrays = [operand[0] for operand in operands]
    compiled_plan = _get_einsum_plan(operands, output)
    if compiled_plan.slicing is None and (program := compiled_plan.program).is_small:
        return program.multiply_arrays(arrays)
    return run_compiled_plan(compiled_plan, arrays, [UNCHECKED_SPAN] * len(arrays)).mantissa


def _get_einsum_plan(
    operands: Sequence[tuple[Any, ...]], output: Sequence[Hashable]
) -> CompiledPlan:
    inputs = tuple([(tuple(operand[1]), operand[0].shape) for operand in operands])
    get_plan = _plan_cached_einsum if len(inputs) <= MAX_CACHED_OPERANDS else _plan_einsum
    return get_plan(inputs, tuple(output), operands[0][0].dtype)


def _plan_einsum(
    inputs: tuple[Any, ...], output: tuple[Hashable, ...], dtype: DType
) -> CompiledPlan:
    labels, shapes = zip(*inputs)
    return plan_within_limits(Signature.from_labels(labels, shapes, output), dtype)


_plan_cached_einsum = cache_with_plans(_plan_einsum, MAX_CACHED_EINSUMS)
