"""The cheapest way to lower each bond of a fitted network, from its normal equations.

A bond loses a direction v if one of its nodes W satisfies vᴴW = 0. From the inverse of that node's
Gram matrix, the nearest such node and its added error have closed forms, as for the weights of a
neural network in Hassibi and Stork's "optimal brain surgeon" (NIPS 1992).
"""

import math
from typing import NamedTuple

import numpy as np
lazy import scipy.linalg

from tnet.backend.arrays import add_to_diagonal
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.fitting.annealing import AnnealedFit
from tnet.fitting.equations import NormalEquations
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Network, get_graph
from tnet.graph.node import Node
from tnet.graph.topology import find_permutation
from tnet.linalg.factorizations import compute_cholesky, compute_qr, invert_upper_triangle
from tnet.linalg.products import conjugate_transpose
from tnet.linalg.scaled import Rescaling, Scaled, extract_exponent
from tnet.rewrites.steps import absorb_matrix

STEP_DIVISOR = 8
"""A bond changes by its size over this, or by 1, so large ranks take logarithmically many steps."""

RIDGE_PER_SQUARED_ERROR = 0.05
"""The Gram matrix is shifted as in the last sweep of a fit, which would undo a larger change."""

MIN_SHIFT_UNITS = 16
"""The least shift, in eps of the mean diagonal, which outweighs the matrix's rounding error."""


class Removal(NamedTuple):
    """Some directions of `bond` that node `name` gives up.

    Attributes
    ----------
    loss
        The squared relative error that this adds before a refit, for each parameter that it saves.
    node
        That node, with no component along those directions.
    basis
        Orthonormal columns that span the remaining directions.
    """

    loss: float
    bond: str
    name: str
    node: Node
    basis: Array


def get_rank_step(size: int) -> int:
    """Return by how much a bond of this size grows or shrinks in one step."""
    return max(size // STEP_DIVISOR, 1)


def find_removals(fit: AnnealedFit, use_unit_steps: bool = False) -> dict[str, Removal]:
    """Return the cheapest step down for each bond above size 1. The arrays are NumPy's."""
    net = fit.network
    graph = get_graph(net)
    sizes = net.bonds
    removals: dict[str, Removal] = {}
    for name, equations in fit.equations.items():
        metric = _NodeMetric(net.nodes[name], equations, fit.error)
        for bond in equations.labels:
            if (size := sizes.get(bond, 1)) == 1:
                continue
            count = 1 if use_unit_steps else get_rank_step(size)
            weight, node, basis = metric.remove_directions(bond, count, graph.is_bond(bond))
            loss = weight / (count * count_slice_entries(net, bond))
            if bond not in removals or loss < removals[bond].loss:
                removals[bond] = Removal(loss, bond, name, node, basis)
    return removals


def count_slice_entries(net: Network, bond: str) -> int:
    """Return the number of parameters that one index of `bond` accounts for."""
    nodes = [net.nodes[name] for name in get_graph(net).incidence[bond]]
    return sum([node.array.size // node.get_size(bond) for node in nodes])


def apply_removal(net: Network, removal: Removal) -> Network:
    """Return `net` with one bond lowered. Its nodes must be as they were for `find_removals`."""
    builder = NetworkBuilder(net)
    builder.nodes[removal.name] = removal.node
    basis = removal.basis.astype(net.dtype)
    for name in builder.incidence[removal.bond]:
        matrix = conjugate_transpose(basis) if name == removal.name else basis.T
        absorb_matrix(builder, name, removal.bond, matrix)
    return builder.build_network()


class _NodeMetric:
    """A node with its equations. A Gram matrix that is not one explicit matrix is not inverted."""

    def __init__(self, node: Node, equations: NormalEquations, error: float) -> None:
        self.node = node
        self.equations = equations
        array = node.array.transpose(find_permutation(node.labels, equations.labels))
        self.array, self.exponent = extract_exponent(array, policy=Rescaling.ALWAYS)
        self.total_weight = self._measure_weight(self.array) or 1.0
        self.inverse: Array | None = None
        gram = equations.gram
        if isinstance(gram, Scaled) and len(gram.mantissa) == 1:
            min_shift = MIN_SHIFT_UNITS * get_precision(array.dtype).eps
            shift = max(RIDGE_PER_SQUARED_ERROR * error**2, min_shift)
            self.inverse = _invert_shifted(gram.mantissa[0], shift)

    def _measure_weight(self, array: Array) -> float:
        matrix = array.reshape(self.equations.rhs.mantissa.shape).astype(self.array.dtype)
        return abs(float(np.vdot(matrix, self.equations.apply_gram(matrix)).real))

    def remove_directions(
        self, bond: str, count: int, can_rotate: bool
    ) -> tuple[float, Node, Array]:
        """Return the added squared error, the changed node and the remaining basis.

        Without `can_rotate`, as on a hyperedge, only whole indices are removed.
        """
        axis = self.equations.labels.index(bond)
        shape = self.array.shape
        size = shape[axis]
        moved = np.moveaxis(self.array, axis, 0)
        if self.inverse is None:
            slices = moved.reshape(size, -1)
            basis = _order_directions(slices @ slices.conj().T, np.eye(size), can_rotate)
            change = basis[:, :count] @ (basis[:, :count].conj().T @ slices)
        else:
            outer_count = math.prod(shape[:axis])
            inner_count = len(self.inverse) // (outer_count * size)
            blocks = self.inverse.reshape(2 * (outer_count, size, inner_count))
            inverse = blocks.transpose(1, 0, 2, 4, 3, 5)
            inverse = inverse.reshape(2 * (size, outer_count * inner_count))
            slices = moved.reshape(size, outer_count * inner_count, -1)
            basis, change = _find_constrained_change(slices, inverse, count, can_rotate)
        change = np.moveaxis(change.reshape(moved.shape), 0, axis)
        array = Scaled((self.array - change).astype(self.array.dtype), self.exponent)
        axes = find_permutation(self.equations.labels, self.node.labels)
        node = Node(array.align_mantissa(0).transpose(axes), self.node.labels, self.node.pos)
        return self._measure_weight(change) / self.total_weight, node, basis[:, count:]


def _invert_shifted(gram: Array, relative_shift: float) -> Array | None:
    """Return a multiple of the shifted inverse in double precision, or None if there is none."""
    gram = gram.astype(np.result_type(gram, float))
    gram = gram / (float(gram.trace().real) / len(gram) or 1.0)
    if (lower := compute_cholesky(add_to_diagonal(gram, relative_shift))) is None:
        return None
    root = invert_upper_triangle(conjugate_transpose(lower))
    return root @ conjugate_transpose(root)


def _find_constrained_change(
    slices: Array, inverse: Array, count: int, can_rotate: bool
) -> tuple[Array, Array]:
    """Return the ordered directions, and the least change that removes the first `count`.

    The axes are (bond, other bonds, legs) for `slices`, and twice the first two for `inverse`. The
    directions are optimal for the Kronecker product of the two partial traces of `inverse`.
    """
    size, other_count, _ = slices.shape
    weighted = np.linalg.inv(inverse.trace(axis1=0, axis2=2)) @ slices
    weights = weighted.reshape(size, -1) @ slices.reshape(size, -1).conj().T
    basis = _order_directions(weights, inverse.trace(axis1=1, axis2=3), can_rotate)
    constraint = basis[:, :count].conj().T
    row_count = count * other_count
    rows = (constraint @ inverse.reshape(size, -1)).reshape(row_count, size, other_count)
    system = (constraint.conj() @ rows).reshape(row_count, row_count)
    violation = (constraint @ slices.reshape(size, -1)).reshape(row_count, -1)
    return basis, rows.reshape(row_count, -1).conj().T @ np.linalg.solve(system, violation)


def _order_directions(weights: Array, metric: Array, can_rotate: bool) -> Array:
    """Return an orthonormal basis whose first columns minimize vᴴ·weights·v / vᴴ·metric·v."""
    if not can_rotate:
        return np.eye(len(weights))[:, (weights.diagonal() / metric.diagonal()).real.argsort()]
    return compute_qr(scipy.linalg.eigh(weights, metric, check_finite=False)[1])[0]
