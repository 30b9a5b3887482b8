"""The hierarchical SVD of a dense array on a tree, from the leaves to the root.

Each node is the dominant subspace of one unfolding, and the array is projected onto it. The
projections are nested, so their squared errors add up to exactly that of the result.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tnet.backend.arrays import build_identity, copy_array, permute_axes
from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import is_single
from tnet.backend.namespaces import Array
from tnet.contraction.tensors import ScaledTensor
from tnet.fitting.targets import compute_dense_error
from tnet.graph.network import Approximation, assemble_network
from tnet.graph.node import Node
from tnet.graph.precision import convert_network_like, promote_to_double
from tnet.graph.structure import Structure
from tnet.graph.trees import RootedTree
from tnet.linalg.conditioning import has_full_rank, has_full_row_rank
from tnet.linalg.factorizations import compute_eigh
from tnet.linalg.gram import compute_gram, compute_square_factor, factor_gram_matrix
from tnet.linalg.products import compute_squared_norm, conjugate_transpose, is_sparse, unfold_array
from tnet.linalg.projections import Projection, project_onto_basis
from tnet.linalg.scaled import Scaled, extract_exponent
from tnet.linalg.tolerances import get_gram_floor
from tnet.linalg.truncated_svd import compute_truncated_svd
from tnet.linalg.truncation import (
    ROUNDING_UNITS,
    UNLIMITED,
    ErrorBudget,
    TruncationCriterion,
    TruncationOptions,
)
from tnet.rounding.allocation import TreeProblem, allocate_ranks
from tnet.rounding.two_site_fit import Bases

COMPRESSED_LABEL = ("compressed",)
"""The label of an axis that stands for all columns of an unfolding. No network has this label."""

MIN_FUSED_ENTRIES = 1 << 16
"""A smaller array stays in the processor's cache, so fusing steps would save no memory traffic."""

BASE_FUSED_ROWS = 64
"""Up to this many rows, a Gram matrix costs little more than reading the unfolding."""

FUSED_ROWS_PER_RANK = 4
"""Under a rank limit, enough rows are fused that the projection shrinks the array this much."""

MAX_FUSED_ROWS = 256
"""With more rows, the Gram matrix costs more than the passes that it saves."""

MIN_FUSED_ASPECT = 16
"""With this many columns per row, the steps on the square factor cost little next to one pass."""


class TruncationStep(NamedTuple):
    """The truncated SVD that gives node `name`, which maps `row_labels` to `bond`.

    `row_labels` are the node's modes and its children's bonds. `full_rank` is the size of `bond` in
    a tensor of full rank.
    """

    name: str
    row_labels: tuple[str, ...]
    bond: str
    full_rank: int


def compute_tree_svd(
    x: Array, structure: Structure, tree: RootedTree, options: TruncationOptions, method: str
) -> Approximation:
    """Decompose `x`, which has a floating dtype, on `tree`. The root becomes the centre.

    Under `rtol` or `max_parameters` the ranks are allocated.
    """
    mantissa, exponent = extract_exponent(x, "The array")
    is_near_precision = 0 < options.rtol < ROUNDING_UNITS * options.eps and is_single(x.dtype)
    if is_near_precision and isinstance(x, np.ndarray):
        # Rounding in single precision would take an unknown share of such a tolerance.
        double = mantissa.astype(np.result_type(mantissa, float))
        net = compute_tree_svd(double, structure, tree, options, method).network
        net = convert_network_like(net, x)
        error = compute_dense_error(promote_to_double(net), Scaled(double, 0))
        return Approximation(net.times_two_to(exponent), error)
    steps = list_truncation_steps(structure, tree, x.shape)
    squared_norm = compute_squared_norm(mantissa)

    def run_pass(budget: ErrorBudget, bases: Bases | None) -> Approximation:
        decomposer = TreeDecomposer(steps, budget, squared_norm, method, bases)
        root = decomposer.run_steps(ScaledTensor(mantissa, structure.outputs, exponent))
        return decomposer.build_approximation(structure, root)

    size_reader = partial(read_sizes, structure, steps, dict(zip(structure.outputs, x.shape)))
    return allocate_ranks(TreeProblem(tree, x.dtype, run_pass, size_reader), options)


def read_sizes(
    structure: Structure, steps: list[TruncationStep], fixed_sizes: Mapping[str, int]
) -> tuple[dict[str, int], dict[str, int]]:
    """Return the product of each node's `fixed_sizes`, and the full rank of each step's bond."""
    base_sizes = {
        name: math.prod([fixed_sizes.get(label, 1) for label in spec.labels])
        for name, spec in structure.nodes.items()
    }
    return base_sizes, {step.bond: step.full_rank for step in steps}


def list_truncation_steps(
    structure: Structure, tree: RootedTree, shape: Sequence[int]
) -> list[TruncationStep]:
    """Return a step for each node but the root, children first, for an array of `shape`."""
    entry_count = math.prod(shape)
    subtree_sizes = dict(zip(structure.outputs, shape))
    steps = []
    for child, bond, _ in reversed(tree.edges):
        row_labels = tuple([label for label in structure.nodes[child].labels if label != bond])
        size = math.prod([subtree_sizes[label] for label in row_labels])
        subtree_sizes[bond] = size
        steps.append(TruncationStep(child, row_labels, bond, min(size, entry_count // size)))
    return steps


class TreeDecomposer:
    """Runs truncation steps under one error budget, and collects their isometries in `nodes`.

    `squared_norm` is that of the input's mantissa, and `method` goes to `compute_truncated_svd`.
    With `bases`, the steps project onto those and compute no SVD.
    """

    def __init__(
        self,
        steps: list[TruncationStep],
        budget: ErrorBudget,
        squared_norm: float,
        method: str,
        bases: Bases | None = None,
    ) -> None:
        self.steps = steps
        self.budget = budget
        self.squared_norm = squared_norm
        self.method = method
        self.bases = bases
        self.nodes: dict[str, Node] = {}

    def run_steps(
        self, tensor: ScaledTensor, start: int = 0, stop: int | None = None
    ) -> ScaledTensor:
        """Run `steps[start:stop]`, and return a copy of `tensor` projected onto their nodes."""
        if stop is None:
            stop = len(self.steps)
        while start < stop:
            fused_stop, row_labels = self._select_fused_steps(tensor, start, stop)
            if fused_stop > start + 1:
                tensor = self._run_fused_steps(tensor, range(start, fused_stop), row_labels)
                start = fused_stop
            else:
                tensor = self._run_step(tensor, start, self.method)
                start += 1
        return ScaledTensor(copy_array(tensor.array), tensor.labels, tensor.exponent)

    def truncate_unfolding(
        self, index: int, matrix: Array, row_shape: Sequence[int], squared_norm: float, method: str
    ) -> Array:
        """Store the node of step `index`, and return the coefficients of its unfolding `matrix`."""
        step = self.steps[index]
        if self.bases is None:
            criterion = self._build_criterion(index, matrix.shape[0])
            projection = compute_truncated_svd(matrix, criterion, squared_norm, method)
        else:
            basis = convert_like(
                self.bases[step.bond], matrix.data if is_sparse(matrix) else matrix
            )
            projection = self._project_matrix(basis, matrix, squared_norm)
        self.budget.record_truncation(projection.discarded_weight, self.squared_norm)
        self.store_node(step, projection.basis, row_shape)
        return projection.coefficients

    def store_node(self, step: TruncationStep, basis: Array, row_shape: Sequence[int]) -> None:
        """Store the node of `step` from its unfolding `basis`."""
        array = basis.reshape([*row_shape, basis.shape[1]])
        self.nodes[step.name] = Node(array, (*step.row_labels, step.bond), isometry=step.bond)

    def build_approximation(self, structure: Structure, root: ScaledTensor) -> Approximation:
        """Return the network of `nodes`, with `root` as the one node of `structure` not in them."""
        root_node = Node(root.array, root.labels)
        nodes = {}
        for name, spec in structure.nodes.items():
            node = self.nodes.get(name, root_node)
            array = permute_axes(node.array, [node.labels.index(label) for label in spec.labels])
            nodes[name] = Node(array, spec.labels, spec.pos, node.isometry)
        network = assemble_network(nodes, structure.outputs, root.exponent)
        return Approximation(network, self.budget.error)

    def _run_step(self, tensor: ScaledTensor, index: int, method: str) -> ScaledTensor:
        step = self.steps[index]
        matrix = tensor.unfold_rows(step.row_labels)
        squared_norm = self._compute_squared_norm(matrix)
        row_shape = tensor.get_sizes(step.row_labels)
        coefficients = self.truncate_unfolding(index, matrix, row_shape, squared_norm, method)
        new_sizes = {step.bond: coefficients.shape[0]}
        return _replace_rows(tensor, step.row_labels, new_sizes, coefficients)

    def _compute_squared_norm(self, matrix: Array) -> float:
        is_truncated = self.budget.discarded_weight > 0
        return compute_squared_norm(matrix) if is_truncated else self.squared_norm

    def _project_matrix(self, basis: Array, matrix: Array, squared_norm: float) -> Projection:
        if basis.shape[0] == basis.shape[1]:
            return Projection(basis, conjugate_transpose(basis) @ matrix, 0.0)
        total_weight = max(self.budget.discarded_weight, self.budget.expected_weight)
        return project_onto_basis(basis, matrix, squared_norm, total_weight * self.squared_norm)

    def _build_criterion(self, index: int, row_count: int) -> TruncationCriterion:
        """Share the budget in proportion to the possible ranks, so small bonds waste little."""
        ranks = [min(row_count, step.full_rank) for step in self.steps[index:]]
        share = ranks[0] / sum(ranks)
        return self.budget.build_criterion(self.steps[index].bond, share, self.squared_norm)

    def _select_fused_steps(
        self, tensor: ScaledTensor, start: int, stop: int
    ) -> tuple[int, list[str]]:
        """Return the end of the steps from `start` that can share a pass, and their row labels."""
        entry_count = math.prod(tensor.array.shape)
        if self.method != "auto" or entry_count < MIN_FUSED_ENTRIES:
            return start, []
        first = self.steps[start]
        if self.bases is None and tensor.labels[: len(first.row_labels)] == first.row_labels:
            # A step that discards nothing from an unfolding that is a view needs no pass at all.
            matrix = tensor.unfold_rows(first.row_labels)
            if has_full_row_rank(matrix, self._build_criterion(start, len(matrix))):
                return start, []
        max_rows = BASE_FUSED_ROWS
        if (max_rank := self.budget.options.get_max_rank(first.bond)) != UNLIMITED:
            max_rows = min(max(max_rows, FUSED_ROWS_PER_RANK * max_rank), MAX_FUSED_ROWS)
        row_labels: list[str] = []
        for index in range(start, stop):
            new_labels = [label for label in self.steps[index].row_labels if label in tensor.labels]
            row_count = math.prod(tensor.get_sizes(row_labels + new_labels))
            if row_count > max_rows or entry_count < MIN_FUSED_ASPECT * row_count**2:
                return index, row_labels
            row_labels += new_labels
        return stop, row_labels

    def _run_fused_steps(
        self, tensor: ScaledTensor, indices: range, row_labels: list[str]
    ) -> ScaledTensor:
        """Run the steps on a square factor of the unfolding, and then project `tensor` once."""
        matrix = tensor.unfold_rows(row_labels)
        shape = [*tensor.get_sizes(row_labels), len(matrix)]
        labels = (*row_labels, COMPRESSED_LABEL)
        if self.bases is None:
            self._run_steps_on_factor(matrix, shape, labels, indices)
        projector = ScaledTensor(build_identity(len(matrix), matrix).reshape(shape), labels)
        for index in indices:
            projector = self._project_onto_node(projector, self.steps[index])
        new_sizes = dict(zip(projector.labels[:-1], projector.array.shape))
        adjoint = projector.array.reshape(-1, len(matrix))
        if self.bases is None:
            return _replace_rows(tensor, row_labels, new_sizes, adjoint @ matrix)
        squared_norm = self._compute_squared_norm(matrix)
        projection = self._project_matrix(conjugate_transpose(adjoint), matrix, squared_norm)
        self.budget.record_truncation(projection.discarded_weight, self.squared_norm)
        return _replace_rows(tensor, row_labels, new_sizes, projection.coefficients)

    def _run_steps_on_factor(
        self, matrix: Array, shape: list[int], labels: tuple[Any, ...], indices: range
    ) -> None:
        gram = compute_gram(matrix)
        prior_weight = self.budget.discarded_weight

        def run_on_factor(factor: Array) -> None:
            self.budget.discarded_weight = prior_weight
            compressed = ScaledTensor(factor.reshape(shape), labels)
            for index in indices:
                compressed = self._run_step(compressed, index, "svd")

        run_on_factor(convert_like(factor_gram_matrix(gram), matrix))
        is_resolved = self.budget.discarded_weight - prior_weight >= get_gram_floor(gram, matrix)
        if not (is_resolved or has_full_rank(gram, TruncationCriterion(), self.squared_norm)):
            run_on_factor(compute_square_factor(matrix, compute_eigh(gram)[1]))

    def _project_onto_node(self, tensor: ScaledTensor, step: TruncationStep) -> ScaledTensor:
        if self.bases is not None:
            basis = convert_like(self.bases[step.bond], tensor.array)
            self.store_node(step, basis, tensor.get_sizes(step.row_labels))
        basis = unfold_array(self.nodes[step.name].array, len(step.row_labels))
        coefficients = conjugate_transpose(basis) @ tensor.unfold_rows(step.row_labels)
        return _replace_rows(tensor, step.row_labels, {step.bond: len(coefficients)}, coefficients)


def _replace_rows(
    tensor: ScaledTensor,
    row_labels: Sequence[str],
    new_sizes: Mapping[str, int],
    matrix: Array,
) -> ScaledTensor:
    """Return the tensor that unfolds to `matrix`, with the axes `new_sizes` for `row_labels`."""
    column_labels = [label for label in tensor.labels if label not in row_labels]
    array = matrix.reshape([*new_sizes.values(), *tensor.get_sizes(column_labels)])
    return ScaledTensor(array, (*new_sizes, *column_labels), tensor.exponent)
