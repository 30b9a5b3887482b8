"""An order compiled into kernels, and running it without overflow or underflow.

Each array has a span: bounds on the exponents of its nonzero entries. The span of a product follows
from those of its operands, so arrays are measured and rescaled only when a span nears the edge of
the dtype's range. If even the measured spans do not fit, the step runs with an exponent per entry.
"""

import math
from collections.abc import Sequence
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from tnet.backend.arrays import copy_array
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, get_namespace
from tnet.contraction.hypergraph import Hypergraph
from tnet.contraction.kernels import Kernel, apply_extended_kernel, apply_kernel, build_view
from tnet.contraction.orders import ContractionOrder
from tnet.contraction.pairwise import MIN_LARGE_ENTRIES, design_kernel
from tnet.contraction.signature import Signature
from tnet.errors import TooLargeError
from tnet.formatting import format_bytes
from tnet.linalg.extended_range import ExtendedRangeArray, compute_exponent_span, share_exponent
from tnet.linalg.scaled import DynamicRangeError, Scaled, scale_by_power_of_two
from tnet.linalg.spans import Span, compute_span
from tnet.memory.limits import get_default_memory_limit

UNBOUNDED_SPAN: Span = (-math.inf, math.inf)
"""The span of an `ExtendedRangeArray`. It makes the next step measure its operands."""

GUARD_BITS = 4
"""The margin at each end of the exponent range, for complex products and for rounded shifts."""

ROUNDING_BITS = 0.01
"""The margin for rounding error in the bound on a sum."""

EXTENDED_BYTES_PER_ENTRY = 100
"""The memory per entry of a step with one exponent per entry, temporaries included."""

REUSED_BUFFER_ENTRIES = range(1 << 13, 1 << 22)
"""Sizes at which a new array's page faults cost as much as the product that fills it."""

MAX_LOOKAHEAD_STEPS = 6
"""A layout is chosen for this many following steps. Looking further ahead slows compilation."""

type Instruction = tuple[int, int, Kernel, float, int]
"""A step: two operands, their kernel, the bits by which its sums can grow, and the result's number
of entries if that is in `REUSED_BUFFER_ENTRIES`, or else 0. A plain tuple is fastest to unpack."""


class Reduction(NamedTuple):
    """The diagonals and sums within one input, as an einsum on its axes of size above 1."""

    node: int
    shape: tuple[int, ...]
    subscripts: str
    growth_bits: float


class Program:
    """The kernels that contract arrays of one signature in one order.

    Attributes
    ----------
    reductions : list of Reduction
        The einsums on single inputs, which run first.
    instructions : list of Instruction
        The pairwise steps.
    output_view : View
        The transformation of the last result to the axes of the output.
    entries : list of int
        The number of entries of each operand: the reduced inputs, then the results.
    peak_entries : int
        The most entries that a run allocates at once.
    is_small : bool
        Whether it has no reduction, and no step that is large enough to reuse a buffer.
    """

    def __init__(
        self, signature: Signature, hypergraph: Hypergraph, order: ContractionOrder
    ) -> None:
        sizes = signature.sizes
        input_count = len(signature.inputs)
        layouts, self.reductions = _compile_inputs(signature, hypergraph)
        self.instructions: list[Instruction] = []
        self.entries = entries = order.entries
        consumers = {operand: step for step, pair in enumerate(order.path) for operand in pair}
        live = peak = sum([entries[reduction.node] for reduction in self.reductions])
        max_buffer_entries = 0
        for result, (a, b) in enumerate(order.path, input_count):
            get_next_use = None
            if entries[a] >= MIN_LARGE_ENTRIES or entries[b] >= MIN_LARGE_ENTRIES:
                get_next_use = _find_next_uses(order, consumers, result).__getitem__
            kernel, layout = design_kernel(
                layouts[a], layouts[b], order.terms[result], sizes, get_next_use
            )
            layouts.append(layout)
            buffer_entries = 0
            if entries[result] in REUSED_BUFFER_ENTRIES:
                buffer_entries = entries[result]
                max_buffer_entries = max(max_buffer_entries, buffer_entries)
            growth_bits = math.log2(kernel.inner_size) + ROUNDING_BITS
            self.instructions.append((a, b, kernel, growth_bits, buffer_entries))
            # Rescaling copies one operand at a time; the product may copy both.
            product_entries = kernel.copied_entries + entries[result]
            peak = max(peak, live + max(entries[a], entries[b], product_entries))
            live += entries[result]
            live -= entries[a] * (a >= input_count) + entries[b] * (b >= input_count)
        self.peak_entries = max(peak, 2 * entries[-1]) + max_buffer_entries
        max_entries = max(entries[input_count:], default=0)
        self.is_small = not self.reductions and max_entries < REUSED_BUFFER_ENTRIES.start
        shape = tuple([sizes[label] for label in signature.output])
        output_layout = [label for label in signature.output if sizes[label] > 1]
        self.output_view = build_view(layouts[-1], output_layout, shape, sizes)

    def contract_arrays(
        self,
        arrays: Sequence[Array | ExtendedRangeArray],
        spans: Sequence[Span],
        memory_limit: float | None = None,
        is_tracked: bool = False,
    ) -> Scaled | ExtendedRangeArray:
        """Return the contraction of `arrays`, which have these `spans`, in new memory.

        With `is_tracked`, intermediates take half of the exponent range, which leaves the other
        half to their cotangents. `DynamicRangeError` is raised if that is not enough.
        """
        first = arrays[0].mantissa if isinstance(arrays[0], ExtendedRangeArray) else arrays[0]
        max_bits = get_precision(first.dtype).max_exponent // (2 if is_tracked else 1) - GUARD_BITS
        values: list[Any] = list(arrays)
        spans = list(spans)
        exponent = 0
        if self.reductions:
            exponent = self._reduce_inputs(values, spans, max_bits, is_tracked)
        input_count = len(arrays)
        buffer: Any = None
        for a, b, kernel, growth_bits, buffer_entries in self.instructions:
            low_a, high_a = spans[a]
            low_b, high_b = spans[b]
            low = low_a + low_b
            high = high_a + high_b + growth_bits
            if not (low > -max_bits and high < max_bits):
                exponent += _center_operands(values, spans, (a, b), max_bits - growth_bits)
                low = spans[a][0] + spans[b][0]
                high = spans[a][1] + spans[b][1] + growth_bits
            if low > -max_bits and high < max_bits:
                out = None
                if buffer_entries:
                    if type(buffer) is np.ndarray and buffer.size == buffer_entries:
                        out = buffer if buffer.flags.carray else None
                    # An intermediate is dead after this step, so a later step may overwrite it.
                    newest = max(a, b)
                    is_reusable = newest >= input_count and self.entries[newest] == buffer_entries
                    buffer = values[newest] if is_reusable else None
                values.append(apply_kernel(kernel, values[a], values[b], out))
                spans.append((low, high))
            elif is_tracked:
                raise DynamicRangeError
            else:
                self._require_extended_memory((a, b, len(values)), memory_limit)
                values.append(apply_extended_kernel(kernel, values[a], values[b]))
                spans.append(UNBOUNDED_SPAN)
            values[a] = values[b] = None
        value = values.pop()
        view = self.output_view
        if isinstance(value, ExtendedRangeArray):
            mantissa = view.transform_array(value.mantissa)
            return ExtendedRangeArray(mantissa, view.transform_array(value.exponent) + exponent)
        array = view.transform_array(value if self.instructions else copy_array(value))
        return Scaled(array, exponent)

    def multiply_arrays(self, arrays: list[Array]) -> Array:
        """Return the contraction with no rescaling, if `is_small`. `arrays` is consumed."""
        for a, b, kernel, _, _ in self.instructions:
            arrays.append(apply_kernel(kernel, arrays[a], arrays[b]))
            arrays[a] = arrays[b] = None
        value = arrays[-1] if self.instructions else copy_array(arrays[-1])
        return self.output_view.transform_array(value)

    def _reduce_inputs(
        self, values: list[Any], spans: list[Span], max_bits: int, is_tracked: bool
    ) -> int:
        """Apply the reductions to `values` and `spans`, and return the extracted exponent."""
        exponent = 0
        for node, shape, subscripts, growth_bits in self.reductions:
            low, high = spans[node]
            shift = math.floor(min(0, max_bits - high - growth_bits))
            if is_tracked and shift:
                raise DynamicRangeError
            array = scale_by_power_of_two(values[node], shift).reshape(shape)
            values[node] = get_namespace(array).einsum(subscripts, array)
            spans[node] = (low + shift, high + shift + growth_bits)
            exponent -= shift
        return exponent

    def _require_extended_memory(self, operands: Sequence[int], memory_limit: float | None) -> None:
        n_bytes = EXTENDED_BYTES_PER_ENTRY * sum([self.entries[operand] for operand in operands])
        if memory_limit is None:
            memory_limit = get_default_memory_limit()
        if n_bytes > memory_limit:
            raise TooLargeError(
                "The entries of one intermediate span more than the dtype's range, and an exponent "
                f"for each needs {format_bytes(n_bytes)}; the limit is "
                f"{format_bytes(memory_limit)}. Use float64, or raise memory_limit."
            )


def _compile_inputs(
    signature: Signature, hypergraph: Hypergraph
) -> tuple[list[list[int]], list[Reduction]]:
    """Return the layout of each input's term, and the reductions that some need to reach it."""
    sizes = signature.sizes
    layouts = []
    reductions = []
    for node, (labels, term) in enumerate(zip(signature.inputs, hypergraph.terms)):
        if len(labels) == len(term):
            layouts.append(list(labels))
            continue
        source = [label for label in labels if sizes[label] > 1]
        layout = [label for label in dict.fromkeys(source) if label in term]
        layouts.append(layout)
        if source != layout:
            reductions.append(_compile_reduction(node, source, layout, sizes))
    return layouts, reductions


def _compile_reduction(
    node: int, source: list[int], target: list[int], sizes: Sequence[int]
) -> Reduction:
    labels = dict.fromkeys(source)
    # A node with more labels than letters can be planned as a structure, but never allocated.
    letters = dict(zip(labels, ascii_letters))
    sides = ["".join([letters.get(label, "?") for label in side]) for side in (source, target)]
    growth_bits = sum([math.log2(sizes[label]) for label in labels if label not in target])
    shape = tuple([sizes[label] for label in source])
    return Reduction(node, shape, "->".join(sides), growth_bits + ROUNDING_BITS)


def _find_next_uses(
    order: ContractionOrder, consumers: dict[int, int], operand: int
) -> dict[int, int]:
    """Return, by label of `operand`, the steps until a partner has it, up to the lookahead."""
    input_count = len(order.path) + 1
    next_uses = dict.fromkeys(order.terms[operand], MAX_LOOKAHEAD_STEPS)
    for delay in range(MAX_LOOKAHEAD_STEPS):
        if operand not in consumers:
            break
        a, b = order.path[consumers[operand]]
        for label in order.terms[b if a == operand else a]:
            if next_uses.get(label) == MAX_LOOKAHEAD_STEPS:
                next_uses[label] = delay
        operand = consumers[operand] + input_count
    return next_uses


def _center_operands(
    values: list[Any], spans: list[Span], operands: tuple[int, int], max_bits: float
) -> int:
    """Measure two operands, and centre their spans on 0 if their product then fits `max_bits`.

    Update `values` and `spans`, and return the exponent that is extracted.
    """
    exponent = 0
    total_width = 0.0
    for operand in operands:
        if not isinstance(values[operand], ExtendedRangeArray):
            spans[operand] = compute_span(values[operand])
        elif (width := compute_exponent_span(values[operand])) < max_bits:
            values[operand], shared_exponent = share_exponent(values[operand], int(width) // 2)
            spans[operand] = compute_span(values[operand])
            exponent += shared_exponent
        total_width += spans[operand][1] - spans[operand][0]
    if total_width < 2 * (max_bits - GUARD_BITS):
        for operand in operands:
            low, high = spans[operand]
            center = round((low + high) / 2)
            values[operand] = scale_by_power_of_two(values[operand], -center)
            spans[operand] = (low - center, high - center)
            exponent += center
    return exponent
