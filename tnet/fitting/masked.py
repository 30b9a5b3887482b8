"""The normal equations of one node when only some entries of the target are known.

Each index of the node's outputs has other known entries, and so a Gram matrix of its own.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

from tnet.backend.arrays import build_identity, permute_axes
from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array, get_namespace
from tnet.contraction.tensors import ScaledTensor, contract_tensors
from tnet.fitting.equations import LabelGroups, NormalEquations, count_indices, require_gram_memory
from tnet.graph.topology import find_permutation
from tnet.linalg.products import conjugate_transpose
from tnet.linalg.scaled import Scaled
from tnet.sweeping.context import SweepContext
from tnet.sweeping.steps import Step

MAX_DESIGN_ENTRIES = 1 << 22
"""A larger design matrix is built in blocks, which saves memory but repeats contractions."""


class MaskedProblem:
    """The known entries of an array, and the live nodes of the sweep that fits them."""

    def __init__(self, x: Scaled, mask: Array, context: SweepContext) -> None:
        self._x = x
        self._mask = mask
        self._nodes = context.nodes
        self._output_sizes = dict(zip(context.structure.outputs, mask.shape))

    def invalidate_nodes(self, names: Iterable[str]) -> None:
        """Do nothing: a design matrix depends on all other nodes, so none can be reused."""

    def build_equations(self, step: Step, groups: LabelGroups) -> NormalEquations:
        """Return one system for each index of the node's outputs."""
        shared, bonds, legs = groups
        shared_count, row_count, leg_count = (count_indices(step, labels) for labels in groups)
        require_gram_memory(step.move.source, shared_count * leg_count, row_count)
        sliced, unsliced = self._select_sliced_outputs(shared + legs, shared_count * row_count)
        axes = find_permutation(list(self._output_sizes), sliced + shared + legs + unsliced)
        x = permute_axes(self._x.mantissa, axes)
        mask = permute_axes(self._mask, axes)
        gram: Array = 0
        rhs: Array = 0
        exponent = None
        for index in itertools.product(*[range(self._output_sizes[label]) for label in sliced]):
            block = self._build_design(step, dict(zip(sliced, index)), shared + unsliced + bonds)
            if exponent is None:
                exponent = block.exponent
            design = block.align_mantissa(exponent).reshape(shared_count, -1, row_count)
            is_known = mask[index].reshape(shared_count, leg_count, -1)
            gram = gram + _stack_gram_matrices(design, is_known)
            rhs = rhs + (x[index].reshape(is_known.shape) @ design.conj()).reshape(-1, row_count, 1)
        assert exponent is not None
        return NormalEquations(
            Scaled(gram, 2 * exponent),
            Scaled(rhs, exponent + self._x.exponent),
            (*shared, *legs, *bonds),
        )

    def _select_sliced_outputs(
        self, node_outputs: Sequence[str], column_count: int
    ) -> tuple[list[str], list[str]]:
        """Divide the other nodes' outputs into those that index the blocks, and the rest."""
        sizes = self._output_sizes
        sliced: list[str] = []
        unsliced = [label for label in sizes if label not in node_outputs]
        while (
            unsliced and column_count * math.prod(sizes[k] for k in unsliced) > MAX_DESIGN_ENTRIES
        ):
            sliced.append(unsliced.pop(0))
        return sliced, unsliced

    def _build_design(self, step: Step, indices: Mapping[str, int], output: list[str]) -> Scaled:
        """Contract the nodes outside `step`, with some outputs fixed at `indices`."""
        reference_array = self._x.mantissa
        tensors = [
            ScaledTensor.from_node(name, node)
            for name, node in self._nodes.items()
            if name not in step.nodes
        ]
        for label, index in indices.items():
            unit_vector = build_identity(self._output_sizes[label], reference_array)[index]
            tensors.append(ScaledTensor(unit_vector, (label,)))
        if not tensors:
            return Scaled(convert_like(1, reference_array), 0)
        return contract_tensors(tensors, output).to_scaled()


def _stack_gram_matrices(design: Array, is_known: Array) -> Array:
    """Return the Gram matrix of the rows `is_known[k, j]` of `design[k]`, for each k and j."""
    matrices = (design[k][rows] for k in range(len(design)) for rows in is_known[k])
    return get_namespace(design).stack([conjugate_transpose(x) @ x for x in matrices])
