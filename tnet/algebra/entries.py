"""Selected entries of a network's value."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnet.backend.arrays import build_identity, build_zeros, permute_axes
from tnet.backend.conversion import convert_like, read_array
from tnet.backend.namespaces import Array, get_namespace, is_tracked, to_numpy, use_full_precision
from tnet.contraction.execution import contract_signature, get_node_spans
from tnet.contraction.signature import Signature
from tnet.errors import ArgumentError, OutOfBoundsError
from tnet.graph.network import Network, get_reference_array, require_network
from tnet.graph.topology import find_permutation
from tnet.linalg.extended_range import ExtendedRangeArray, extend_range, share_centered_exponent
from tnet.linalg.scaled import Scaled
from tnet.linalg.spans import Span

MAX_GATHERED_ENTRIES = 1 << 22
"""The entries of the slices that one batch gathers, which bounds its memory."""

MIN_BATCH_SIZE = 256
"""In a smaller batch, the overhead of each contraction step would dominate."""

MAX_BATCH_SIZE = 4096
"""In a larger batch, the intermediate results would leave the processor's cache."""

MAX_ONE_HOT_SIZE = 48
"""A mode up to this size is read by a product with one-hot rows. That does this many times the
arithmetic, but runs on BLAS and gathers no slice for each index."""

MIN_INDICES_PER_SLICE = 8
"""With fewer indices for each slice of a mode, gathering is cheaper than one-hot rows."""

BATCH = sentinel("BATCH")
"""The label of the axis that runs over the requested entries."""

UNIT_SPAN: Span = (0.0, 0.0)
"""The span of an array of zeros and ones."""

type _Operand = tuple[Array, Sequence[Hashable], Span]


class _IndexedOperand(NamedTuple):
    """An array whose leading axes are the outputs `output_axes`, and whose others are `labels`."""

    array: Array
    output_axes: list[int]
    labels: Sequence[Hashable]
    span: Span


@use_full_precision
def entries(net: Network, indices: Array, scaled: bool = False) -> Any:
    """Return the values at some indices, in time linear in their number.

    Parameters
    ----------
    net : Network
        A network of any graph.
    indices : array_like of int
        Of shape (n, order), or with any other leading axes. Negative indices count from the end.
    scaled : bool, default False
        With True, return a `Scaled`, which has no limit on its magnitude.

    Returns
    -------
    array or Scaled
        The values, in the shape of the leading axes of `indices`. They carry any gradient.

    Raises
    ------
    ArgumentError
        If `indices` are not integers with one column for each output.
    OutOfBoundsError
        If an index is beyond the size of its output.
    RangeError
        If `scaled` is False and the largest value is beyond the range of the dtype.

    Examples
    --------
    >>> import tnet
    >>> entries(tnet.from_einsum("a,b", [1, 2], [3, 4]), [[0, 0], [1, -1]])
    array([3., 8.])
    """
    table, batch_shape = _read_indices(require_network(net), indices)
    mantissa, exponent = gather_entries(net, table, get_node_spans(net))
    result = Scaled(mantissa.reshape(batch_shape), exponent)
    return result if scaled else result.value("The largest entry", "Pass scaled=True.")


def gather_entries(net: Network, table: Array, node_spans: Sequence[Span]) -> Scaled:
    """Return the values at the columns of `table`, which has a row of indices for each output."""
    reference_array = get_reference_array(net)
    index_count = table.shape[1]
    if not index_count:
        return Scaled(build_zeros([0], reference_array), 0)
    constant, indexed = _split_operands(net, node_spans, index_count)
    slice_entries = 1 + sum([math.prod(x.array.shape[len(x.output_axes) :]) for x in indexed])
    batch_size = min(max(MIN_BATCH_SIZE, MAX_GATHERED_ENTRIES // slice_entries), MAX_BATCH_SIZE)
    batches = []
    for start in range(0, index_count, batch_size):
        indices = table[:, start : start + batch_size]
        # The ones give the result its batch axis even if the network has no output.
        ones = convert_like(np.ones(indices.shape[1]), reference_array)
        operands = [*constant, (ones, [BATCH], UNIT_SPAN)]
        for array, output_axes, labels, span in indexed:
            slices = array[tuple([indices[axis] for axis in output_axes])]
            operands.append((slices, [BATCH, *labels], span))
        arrays, inputs, spans = zip(*operands)
        signature = Signature.from_labels(inputs, [array.shape for array in arrays], [BATCH])
        batches.append(contract_signature(signature, arrays, spans))
    values = _concatenate_batches(batches)
    return Scaled(values.mantissa, values.exponent + net.exponent)


def _split_operands(
    net: Network, node_spans: Sequence[Span], index_count: int
) -> tuple[list[_Operand], list[_IndexedOperand]]:
    """Return the operands that all entries share, and those that are sliced for each."""
    output_axes = {label: axis for axis, label in enumerate(net.outputs)}
    shape = net.shape
    max_one_hot_size = min(MAX_ONE_HOT_SIZE, index_count // MIN_INDICES_PER_SLICE)
    constant: list[_Operand] = []
    indexed: list[_IndexedOperand] = []
    for node, span in zip(net.nodes.values(), node_spans):
        legs = [label for label in node.labels if label in output_axes]
        bonds = [label for label in node.labels if label not in output_axes]
        axes = [output_axes[label] for label in legs]
        if not legs:
            constant.append((node.array, node.labels, span))
        elif len(legs) == 1 and len(bonds) > 1 and shape[axes[0]] <= max_one_hot_size:
            tag = (len(constant), legs[0])  # Other nodes may hold the same output.
            identity = build_identity(shape[axes[0]], node.array)
            indexed.append(_IndexedOperand(identity, axes, [tag], UNIT_SPAN))
            labels = [tag if label in output_axes else label for label in node.labels]
            constant.append((node.array, labels, span))
        else:
            array = permute_axes(node.array, find_permutation(node.labels, legs + bonds))
            indexed.append(_IndexedOperand(array, axes, bonds, span))
    return constant, indexed


def _concatenate_batches(batches: list[Scaled | ExtendedRangeArray]) -> Scaled:
    if len(batches) == 1:
        return share_centered_exponent(batches[0])
    concat = get_namespace(batches[0].mantissa).concat
    extended = [x if isinstance(x, ExtendedRangeArray) else extend_range(*x) for x in batches]
    values = share_centered_exponent(ExtendedRangeArray(*map(concat, zip(*extended))))
    if not is_tracked(values.mantissa):
        return values
    # An entry of zero has no exponent of its own, but its gradient has that of its batch.
    mantissas = [share_centered_exponent(x).align_mantissa(values.exponent) for x in batches]
    return Scaled(concat(mantissas), values.exponent)


def _read_indices(net: Network, indices: Array) -> tuple[Array, tuple[int, ...]]:
    """Return a user's indices with one row for each output, and the shape of their batch."""
    table = to_numpy(read_array(indices, "indices"))
    shape = np.array(net.shape, int)
    if table.shape == (0,) and len(shape):
        table = table.reshape(0, len(shape))
    if table.shape[-1:] != shape.shape or (table.size and table.dtype.kind not in "iu"):
        raise ArgumentError(
            f"indices must be integers of shape (n, {len(shape)}), not {table.dtype} of shape "
            f"{table.shape}."
        )
    rows = table.reshape(math.prod(table.shape[:-1]), len(shape))
    is_invalid = (rows >= shape) | (rows < -shape)
    if is_invalid.any():
        row, axis = np.argwhere(is_invalid)[0]
        raise OutOfBoundsError(
            f"Row {row} of indices has index {rows[row, axis]} for {net.outputs[axis]!r}, whose "
            f"size is {shape[axis]}."
        )
    return np.ascontiguousarray(rows.T, np.intp), table.shape[:-1]
