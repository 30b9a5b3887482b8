"""The normal equations of one node, and their solution."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from tnet.backend.arrays import permute_axes
from tnet.backend.namespaces import Array
from tnet.contraction.operands import tag_bra
from tnet.contraction.tensors import ScaledTensor, contract_tensors
from tnet.fitting.gram_operator import GramOperator, select_gram_factors
from tnet.graph.topology import LabelledGraph, find_permutation
from tnet.linalg.least_squares import solve_damped_normal_equations
from tnet.linalg.scaled import Rescaling, Scaled, extract_exponent
from tnet.memory.limits import require_memory
from tnet.sweeping.steps import Step

BYTES_PER_GRAM_ENTRY = 48
"""A Gram matrix, its damped copy and the solver's factors, at 16 bytes for a complex entry."""

MIN_ITERATIVE_ROWS = 400
"""From this many rows, conjugate gradients are faster than a direct solve, on rings and grids."""

MIN_ROWS_PER_COLUMN = 16
"""An iteration costs a product for each right-hand side, so with more of them a direct solve is
faster at any size."""

MIN_ROWS_PER_BOND_INDEX = 4
"""The preconditioner diagonalizes a matrix for each bond, which costs more than a direct solve if
one bond has most of the rows."""


class LabelGroups(NamedTuple):
    """The labels of a node by their role in its least-squares problem.

    Attributes
    ----------
    shared_outputs
        Outputs that other nodes have too. Each of their indices is an independent problem.
    bonds
        The summed labels, which the Gram matrix couples.
    legs
        The outputs of this node alone.
    """

    shared_outputs: list[str]
    bonds: list[str]
    legs: list[str]


class NormalEquations(NamedTuple):
    """The system `gram @ x = rhs`; x is the node with axes `labels`, in the shape of `rhs`.

    `rhs` has the axes (batch, row, column), or any shape if `gram` is None, the identity.
    """

    gram: Scaled | GramOperator | None
    rhs: Scaled
    labels: tuple[str, ...]

    def solve_from(self, start: Array, ridge: float) -> Scaled:
        """Return the solution nearest to a multiple of `start`, whose axes are `labels`."""
        rhs = self.rhs.mantissa
        if self.gram is None:
            return Scaled(rhs / (1 + ridge), self.rhs.exponent) if ridge else self.rhs
        start = extract_exponent(start, policy=Rescaling.EAGER).mantissa.reshape(rhs.shape)
        image = self.apply_gram(start)
        squared_norm = float(_compute_inner(start, image).real)
        # The scale of `start` is arbitrary, so it is set to its least-squares optimum.
        scale = _compute_inner(start, rhs) / squared_norm if squared_norm > 0 else 1.0
        start = start * scale
        exponent = self.rhs.exponent - self.gram.exponent
        if isinstance(self.gram, GramOperator):
            shift = ridge * self.gram.mean_diagonal
            residual = rhs - scale * image - shift * start
            return Scaled(start + self.gram.solve_step(residual, shift), exponent)
        solution = solve_damped_normal_equations(self.gram.mantissa, rhs, start, ridge)
        return Scaled(solution, exponent)

    def compute_reduction(self, solution: Scaled) -> Scaled:
        """Return ‖target‖² − ‖target − network‖², as a real part, for a result of `solve_from`."""
        x = solution.mantissa
        reduction = _compute_inner(x, 2 * self.rhs.mantissa - self.apply_gram(x))
        return Scaled(reduction, solution.exponent + self.rhs.exponent)

    def apply_gram(self, x: Array) -> Array:
        """Return the mantissa of `gram @ x`, for `x` of the shape of `rhs`."""
        if isinstance(self.gram, GramOperator):
            return self.gram.apply_mantissa(x)
        return x if self.gram is None else self.gram.mantissa @ x


def group_labels(graph: LabelledGraph, name: str) -> LabelGroups:
    """Return the labels of node `name` by role."""
    groups = LabelGroups([], [], [])
    for label in graph.nodes[name].labels:
        if label not in graph.outputs:
            groups.bonds.append(label)
        elif len(graph.incidence[label]) == 1:
            groups.legs.append(label)
        else:
            groups.shared_outputs.append(label)
    return groups


def count_indices(step: Step, labels: Iterable[str]) -> int:
    """Return the product of the sizes of some labels of `step`."""
    shape = step.scaled.mantissa.shape
    return math.prod([shape[step.labels.index(label)] for label in labels])


def require_gram_memory(name: str, batch_count: int, row_count: int) -> None:
    """Raise `TooLargeError` unless the normal equations of node `name` fit in memory."""
    byte_count = BYTES_PER_GRAM_ENTRY * batch_count * row_count**2
    require_memory(byte_count, f"The normal matrix of node {name!r}", "Lower the ranks.")


def build_gram_matrix(step: Step, groups: LabelGroups) -> Scaled | GramOperator:
    """Return the environment of the node in ⟨net|net⟩, with axes (batch, row, row).

    Where an iterative solve is faster, it is an operator, which may never be multiplied out.
    """
    batch_count = count_indices(step, groups.shared_outputs)
    row_count = count_indices(step, groups.bonds)
    if _is_iteration_faster(step, groups, row_count):
        factors = select_gram_factors(step, groups.bonds, count_indices(step, groups.legs))
        return GramOperator.from_tensors(factors, groups.bonds)
    require_gram_memory(step.move.source, batch_count, row_count)
    output = [*groups.shared_outputs, *map(tag_bra, groups.bonds), *groups.bonds]
    gram = contract_tensors(step.get_effective_operator(None).tensors, output, None)
    return Scaled(gram.array.reshape(batch_count, row_count, row_count), gram.exponent)


def assemble_equations(
    step: Step, groups: LabelGroups, gram: Scaled | GramOperator | None, projection: Scaled
) -> NormalEquations:
    """Return the equations with the right-hand side `projection`, whose axes are `step.labels`."""
    if gram is None:
        return NormalEquations(None, projection, step.labels)
    labels = (*groups.shared_outputs, *groups.bonds, *groups.legs)
    rhs = permute_axes(projection.mantissa, find_permutation(step.labels, labels))
    row_count = count_indices(step, groups.bonds)
    rhs = rhs.reshape(-1, row_count, count_indices(step, groups.legs))
    if isinstance(gram, Scaled) and _is_iteration_faster(step, groups, row_count):
        shape = [count_indices(step, [bond]) for bond in groups.bonds]
        gram_labels = (*map(tag_bra, groups.bonds), *groups.bonds)
        tensor = ScaledTensor(gram.mantissa.reshape(2 * shape), gram_labels, gram.exponent)
        gram = GramOperator.from_tensors([tensor], groups.bonds)
    return NormalEquations(gram, Scaled(rhs, projection.exponent), labels)


def _is_iteration_faster(step: Step, groups: LabelGroups, row_count: int) -> bool:
    if row_count < MIN_ITERATIVE_ROWS or groups.shared_outputs:
        return False
    max_bond_size = max(count_indices(step, [bond]) for bond in groups.bonds)
    column_count = count_indices(step, groups.legs)
    return row_count >= max(
        MIN_ROWS_PER_COLUMN * column_count, MIN_ROWS_PER_BOND_INDEX * max_bond_size
    )


def _compute_inner(first: Array, second: Array) -> Array:
    return first.reshape(-1).conj() @ second.reshape(-1)
