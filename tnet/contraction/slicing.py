"""A sliced contraction: one smaller contraction for each joint index of some labels."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tnet.backend.arrays import build_zeros, set_slice
from tnet.backend.namespaces import Array, use_full_precision
from tnet.contraction.hypergraph import Hypergraph
from tnet.contraction.orders import ContractionOrder, Path, list_subtree
from tnet.contraction.program import UNBOUNDED_SPAN, Program
from tnet.contraction.signature import Signature
from tnet.linalg.extended_range import ExtendedRangeArray, share_exponent
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.scaled import Rescaling, Scaled, rescale_mantissa
from tnet.linalg.spans import Span, compute_span

BATCH_COUNT = 64
"""Slices are summed in about this many batches under any executor, so the rounding is the same."""

MAX_TIMED_SLICES = 10**200
"""A larger number of slices is clipped to this in a time estimate, since it could overflow."""


class Subtree(NamedTuple):
    """An operand of the sliced steps: one input, or a subtree that no sliced label enters.

    Attributes
    ----------
    nodes : list of int
        The inputs that it consists of.
    labels : sequence of int
        The labels of its axes.
    program : Program or None
        The contraction of `nodes`, which runs once for all slices; None for a single node.
    """

    nodes: list[int]
    labels: Sequence[int]
    program: Program | None


class Batch(NamedTuple):
    """The indices of the sliced outputs, and a range of the slices that sum to that block."""

    output_indices: tuple[int, ...]
    slice_numbers: range


class Slicing:
    """The programs for the subtrees that all slices share, and the one that each slice runs.

    Attributes
    ----------
    sliced_outputs, sliced_bonds : list of int
        The sliced labels that index blocks of the result, and those that are summed.
    sliced_inputs : list of (int, sequence of int)
        The index in `subtrees` and the labels of each input that has a sliced label.
    cost, seconds : int, float
        The multiplications and the predicted time of the subtrees and all slices.
    slice_entries : int
        The entries that each running slice allocates, with the sum of its batch.
    fixed_entries : int
        The entries that are allocated throughout: the subtrees and the result.
    peak_entries : int
        The most entries that are allocated at once if one slice runs at a time.
    """

    def __init__(
        self, signature: Signature, order: ContractionOrder, sliced_labels: Sequence[int]
    ) -> None:
        self.sizes = signature.sizes
        self.output = signature.output
        self.sliced_outputs = [label for label in sliced_labels if label in self.output]
        self.sliced_bonds = [label for label in sliced_labels if label not in self.output]
        self.cost = 0
        self.seconds = 0.0
        sliced = set(sliced_labels)
        roots, results = _partition_order(signature, order, sliced)
        self.subtrees = [self._compile_subtree(signature, order, root) for root in roots]
        self.sliced_inputs = [
            (number, subtree.labels)
            for number, subtree in enumerate(self.subtrees)
            if not sliced.isdisjoint(subtree.labels)
        ]
        inputs = [
            [label for label in subtree.labels if label not in sliced] for subtree in self.subtrees
        ]
        output = [label for label in self.output if label not in sliced]
        path = _extract_path(order.path, roots, results)
        slice_count = self._count_entries(sliced_labels)
        self.program = self._compile_program(inputs, output, path, slice_count)

        stored_entries = subtree_peak = 0
        for subtree, labels in zip(self.subtrees, inputs):
            if subtree.program is not None:
                subtree_peak = max(subtree_peak, stored_entries + subtree.program.peak_entries)
            # A slice of an input may be copied when it is reshaped.
            if subtree.program is not None or len(labels) < len(subtree.labels):
                stored_entries += self._count_entries(labels)
        # A batch's sum has two aligned terms and a result. Aligning a result of blocks copies it.
        self.slice_entries = self.program.peak_entries + 3 * self._count_entries(output)
        result_entries = self._count_entries(self.output) * (2 if self.sliced_outputs else 1)
        self.fixed_entries = stored_entries + result_entries
        self.peak_entries = max(subtree_peak, self.fixed_entries + self.slice_entries)

    def _count_entries(self, labels: Iterable[int]) -> int:
        return math.prod([self.sizes[label] for label in labels])

    def _compile_subtree(self, signature: Signature, order: ContractionOrder, root: int) -> Subtree:
        if root < len(signature.inputs):
            return Subtree([root], signature.inputs[root], None)
        nodes, results = list_subtree(order.path, root)
        inputs = [signature.inputs[node] for node in nodes]
        labels = sorted(order.terms[root])
        path = _extract_path(order.path, nodes, results)
        return Subtree(nodes, labels, self._compile_program(inputs, labels, path, run_count=1))

    def _compile_program(
        self, inputs: Sequence[Sequence[int]], output: Sequence[int], path: Path, run_count: int
    ) -> Program:
        """Return the program for `path`, and add `run_count` runs of it to `cost` and `seconds`."""
        # No intermediate has an output of size 1, so the first input is given those labels.
        unit_labels = [label for label in output if self.sizes[label] == 1]
        inputs = [(*inputs[0], *unit_labels), *inputs[1:]]
        shapes = [[self.sizes[label] for label in labels] for labels in inputs]
        signature = Signature.from_labels(inputs, shapes, output)
        hypergraph = Hypergraph(signature)
        order = ContractionOrder(hypergraph, path)
        self.cost += run_count * int(order.cost)
        self.seconds += min(run_count, MAX_TIMED_SLICES) * order.seconds
        return Program(signature, hypergraph, order)

    def generate_batches(self) -> Iterator[Batch]:
        """Yield the batches, which together cover each slice once."""
        slices_per_block = self._count_entries(self.sliced_bonds)
        batches_per_block = max(1, BATCH_COUNT // self._count_entries(self.sliced_outputs))
        batch_size = -(-slices_per_block // batches_per_block)
        index_ranges = [range(self.sizes[label]) for label in self.sliced_outputs]
        for output_indices in itertools.product(*index_ranges):
            for start in range(0, slices_per_block, batch_size):
                yield Batch(output_indices, range(start, min(start + batch_size, slices_per_block)))

    def prepare_job(
        self, arrays: Sequence[Array], spans: Sequence[Span], memory_limit: float | None
    ) -> Job:
        """Contract the subtrees of `arrays`, and return the job that runs slices on them."""
        operands = []
        operand_spans = []
        exponent = 0
        for nodes, _, program in self.subtrees:
            if program is None:
                operands.append(arrays[nodes[0]])
                operand_spans.append(spans[nodes[0]])
                continue
            value = program.contract_arrays(
                [arrays[node] for node in nodes], [spans[node] for node in nodes], memory_limit
            )
            if isinstance(value, ExtendedRangeArray):
                operands.append(value)
                operand_spans.append(UNBOUNDED_SPAN)
            else:
                operands.append(value.mantissa)
                operand_spans.append(compute_span(value.mantissa))
                exponent += value.exponent
        return Job(self, operands, operand_spans, exponent, memory_limit)

    def assemble_result(
        self, batch_sums: Iterable[tuple[Batch, Scaled | None]], reference_array: Array
    ) -> Scaled:
        """Return the whole result, given each batch with its `Job.sum_batch`."""
        shape = [self.sizes[label] for label in self.output]
        total = None
        for batch, batch_sum in batch_sums:
            if batch_sum is None:
                continue
            if total is None:
                total = Scaled(build_zeros(shape, reference_array), batch_sum.exponent)
            indices = dict(zip(self.sliced_outputs, batch.output_indices))
            total = _add_block(total, batch_sum, build_slice_key(self.output, indices))
        return Scaled(build_zeros(shape, reference_array), 0) if total is None else total


class Job(NamedTuple):
    """The data that a worker needs to compute any batch.

    Attributes
    ----------
    operands, spans : list
        The array, or `ExtendedRangeArray`, and the span of each subtree of `slicing`.
    exponent : int
        The power of two that was extracted from the operands.
    """

    slicing: Slicing
    operands: list[Array]
    spans: list[Span]
    exponent: int
    memory_limit: float | None

    @use_full_precision
    def sum_batch(self, batch: Batch) -> Scaled | None:
        """Return the sum of the slices of `batch`, or None if each of them is zero."""
        slicing = self.slicing
        indices = dict(zip(slicing.sliced_outputs, batch.output_indices))
        arrays = list(self.operands)
        total = None
        for slice_number in batch.slice_numbers:
            for label in slicing.sliced_bonds:
                slice_number, indices[label] = divmod(slice_number, slicing.sizes[label])
            for number, labels in slicing.sliced_inputs:
                arrays[number] = self.operands[number][build_slice_key(labels, indices)]
            value = slicing.program.contract_arrays(arrays, self.spans, self.memory_limit)
            value = rescale_mantissa(share_exponent(value), Rescaling.EAGER)
            # The exponent of a zero is arbitrary, and aligning to it could flush the other terms.
            if compute_squared_norm(value.mantissa):
                total = value if total is None else _add_block(total, value)
        return None if total is None else Scaled(total.mantissa, total.exponent + self.exponent)


def build_slice_key(labels: Iterable[int], indices: Mapping[int, int]) -> tuple[Any, ...]:
    """Return the key that fixes each of an array's `labels` that has an index in `indices`."""
    return (*[indices.get(label, slice(None)) for label in labels], ...)


def _add_block(total: Scaled, block: Scaled, key: tuple[Any, ...] | None = None) -> Scaled:
    """Return `total + block` or, with a `key`, add `block` to that part of `total` in place.

    The mantissas are of moderate size. So unlike `+`, this measures neither and copies at most one.
    """
    exponent = max(total.exponent, block.exponent)
    mantissa = total.align_mantissa(exponent)
    if key is None:
        return Scaled(mantissa + block.align_mantissa(exponent), exponent)
    block_sum = mantissa[key] + block.align_mantissa(exponent)
    return Scaled(set_slice(mantissa, key, block_sum), exponent)


def _partition_order(
    signature: Signature, order: ContractionOrder, sliced: set[int]
) -> tuple[list[int], list[int]]:
    """Return the operands that the steps which depend on `sliced` start from, and their results."""
    input_count = len(signature.inputs)
    is_dependent = [not sliced.isdisjoint(labels) for labels in signature.inputs]
    roots = []
    results = []
    for result, (a, b) in enumerate(order.path, input_count):
        is_dependent.append(is_dependent[a] or is_dependent[b])
        if is_dependent[result]:
            results.append(result)
            roots += [x for x in (a, b) if x < input_count or not is_dependent[x]]
    return roots or [0], results


def _extract_path(path: Path, operands: list[int], results: list[int]) -> Path:
    """Return the steps that compute `results`, renumbered so that `operands` are the inputs."""
    input_count = len(path) + 1
    new_numbers = {operand: number for number, operand in enumerate(operands + results)}
    steps = [path[result - input_count] for result in results]
    return [(new_numbers[a], new_numbers[b]) for a, b in steps]
