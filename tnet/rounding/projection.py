"""Rounding a tree: project each subtree onto its dominant subspace, from the leaves to the root.

At an edge, the node's unfolding M times the factor F of its environment, which is all that lies
beyond the edge, has the singular values of the whole tensor's unfolding there. The projections are
nested, so their squared errors add up.

```
    --M--bond--F--    ->    --U--bond--(UᴴM)--F--        U: dominant left vectors of M Fᵀ
      |                       |
```

The Gram factors follow Al Daas, Ballard and Manning; see `truncate` for the reference.
"""

import math
from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from tnet.algebra.factors import build_factor_message
from tnet.algebra.lazy import LazyNetwork, NodeSource, collect_sizes
from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.environments.cache import MessageCache
from tnet.graph.network import Approximation, Network
from tnet.graph.node import Node
from tnet.graph.trees import RootedTree, TreeEdge
from tnet.linalg.gram_factor import GramFactor, check_squared_norm
from tnet.linalg.products import (
    conjugate_transpose,
    refold_matrix,
    unfold_array,
)
from tnet.linalg.projections import Projection, compute_squared_residual
from tnet.linalg.scaled import Rescaling, extract_exponent
from tnet.linalg.truncated_svd import compute_truncated_svd
from tnet.linalg.truncation import ErrorBudget, TruncationCriterion, TruncationOptions
from tnet.rewrites.balancing import MAX_HARMLESS_CANCELLATION, compute_squared_term_norm
from tnet.rounding.allocation import TreeProblem, allocate_ranks
from tnet.rounding.two_site_fit import Bases

MAX_ROUNDING_SHARE = 0.01
"""Rounding error of this share of the truncation error changes the total in its fifth digit."""

EDGES_PER_NOISE_UNIT = 8
"""Squared rounding error grows with the edge count. The usual allowance covers this many edges."""

type BasisFinder = Callable[[TreeEdge, Array, Array | None], tuple[Array, Array]]
"""From an edge, its child's unfolding and the factor of its environment (None for the identity),
to an orthonormal basis and the unfolding's coefficients in that basis."""


class CancellationError(Exception):
    """Rounding error would be a notable part of the error. The caller retries in a stable form."""


@np.errstate(over="ignore", invalid="ignore")
def project_tree(
    source: NodeSource,
    tree: RootedTree,
    options: TruncationOptions,
    method: str,
    bonds: Collection[str] | None = None,
    is_centered: bool = False,
) -> Approximation:
    """Round `bonds`, by default all, and return the result with its true error.

    Unless the tree `is_centered`, this may raise `CancellationError` or `DynamicRangeError`.
    """
    compute_factor = build_factor_message(source, method, is_centered)

    def run_pass(budget: ErrorBudget, bases: Bases | None) -> Approximation:
        environments = MessageCache.from_forest([tree], compute_factor)
        truncator = _EdgeTruncator(source, tree, budget, method, bonds, is_centered, bases)
        net = project_subtrees(source, tree, environments, truncator.find_basis)
        if not (is_centered or tree.edges or net.nodes[tree.root].array.any()):
            raise CancellationError  # A lone node of zeros may have underflowed.
        truncator.check_cancellation()
        return Approximation(net, budget.error)

    fixed_bonds = set() if bonds is None else {edge.label for edge in tree.edges} - set(bonds)
    size_reader = partial(read_sizes, source, tree)
    problem = TreeProblem(tree, source.dtype, run_pass, size_reader, fixed_bonds)
    return allocate_ranks(problem, options)


def read_sizes(source: NodeSource, tree: RootedTree) -> tuple[dict[str, int], dict[str, int]]:
    """Return the product of each node's output sizes, and the size of each bond."""
    sizes = source.sizes if isinstance(source, LazyNetwork) else collect_sizes(source.nodes)
    bond_sizes = {edge.label: sizes[edge.label] for edge in tree.edges}
    base_sizes = {
        name: math.prod([sizes[label] for label in spec.labels if label not in bond_sizes])
        for name, spec in source.nodes.items()
    }
    return base_sizes, bond_sizes


class _EdgeTruncator:
    """The truncated SVD at each edge in turn, and the error budget that the edges share.

    Each edge may spend a share of the remaining budget in proportion to its size. With `bases`,
    each edge is projected onto its basis instead.
    """

    def __init__(
        self,
        source: NodeSource,
        tree: RootedTree,
        budget: ErrorBudget,
        method: str,
        bonds: Collection[str] | None,
        is_centered: bool,
        bases: Bases | None,
    ) -> None:
        self.budget = budget
        self._bases = bases
        self._svd_method = "svd" if method == "svd" else "auto"
        self._is_centered = is_centered
        self._eps = get_precision(source.dtype).eps
        self._noise = max(1.0, len(tree.edges) / EDGES_PER_NOISE_UNIT)
        self._cancellations = [1.0]
        self._bond_sizes = {
            edge.label: source.get_bond_size(edge)
            for edge in tree.edges
            if bonds is None or edge.label in bonds
        }
        self._remaining_size = sum(self._bond_sizes.values())

    def find_basis(
        self, edge: TreeEdge, matrix: Array, environment: Array | None
    ) -> tuple[Array, Array]:
        """Return the dominant subspace of `matrix` in its environment; see `BasisFinder`."""
        budget = self.budget
        unfolding = matrix if environment is None else matrix @ environment.T
        if not (squared_norm := check_squared_norm(unfolding)):
            raise CancellationError
        noise = self._noise
        if environment is not None and not self._is_centered:
            # Rounding error scales with the terms of the product, which may exceed their sum.
            cancellation = compute_squared_term_norm(matrix, environment) / squared_norm
            self._cancellations.append(cancellation)
            noise *= max(1.0, cancellation * (self._eps / budget.eps) ** 2)
        input_squared_norm = squared_norm / max(1 - budget.discarded_weight, self._eps)
        if self._bases is None:
            criterion = self._build_criterion(edge.label, input_squared_norm, noise)
            projection = compute_truncated_svd(unfolding, criterion, squared_norm, self._svd_method)
        else:
            basis = convert_like(self._bases[edge.label], unfolding)
            coefficients = conjugate_transpose(basis) @ unfolding
            weight = compute_squared_residual(unfolding, basis, coefficients)
            projection = Projection(basis, coefficients, weight)
        budget.record_truncation(projection.discarded_weight, input_squared_norm)
        if environment is None:
            return projection.basis, projection.coefficients
        return projection.basis, conjugate_transpose(projection.basis) @ matrix

    def _build_criterion(self, bond: str, squared_norm: float, noise: float) -> TruncationCriterion:
        if bond not in self._bond_sizes:
            return TruncationCriterion()
        share = self._bond_sizes[bond] / self._remaining_size
        self._remaining_size -= self._bond_sizes[bond]
        return self.budget.build_criterion(bond, share, squared_norm, noise)

    def check_cancellation(self) -> None:
        """Raise `CancellationError` if rounding error may be a notable part of `budget.error`."""
        # The ratio of squares stands for two bonds of one node, whose cancellations multiply.
        limit = max(
            MAX_HARMLESS_CANCELLATION**2, MAX_ROUNDING_SHARE * self.budget.error / self._eps
        )
        if not max(self._cancellations) <= limit:
            raise CancellationError


def project_subtrees(
    source: NodeSource,
    tree: RootedTree,
    environments: MessageCache[GramFactor],
    find_basis: BasisFinder,
) -> Network:
    """Replace each child by a basis, and pass its coefficients to its parent, children first.

    The coefficients of a finished subtree become its message in `environments`.
    """
    nodes = {}
    pending: dict[str, dict[str, Array]] = {}
    exponent = 0  # Each matrix of coefficients is a factor of the whole network.
    for edge in reversed(tree.edges):
        name, bond, parent = edge
        spec = source.nodes[name]
        axis = spec.labels.index(bond)
        array = source.apply_matrices(name, pending.pop(name, {}), bond)
        environment = environments.get_message(parent, bond).matrix
        basis, coefficients = find_basis(edge, unfold_array(array, axis), environment)
        nodes[name] = Node(refold_matrix(basis, array.shape, axis), spec.labels, spec.pos, bond)
        scaled = extract_exponent(coefficients, f"Node {name!r}", Rescaling.EAGER)
        exponent += scaled.exponent
        pending.setdefault(parent, {})[bond] = scaled.mantissa
        environments.set_message(parent, bond, None)
        environments.set_message(name, bond, GramFactor(scaled.mantissa))
    spec = source.nodes[tree.root]
    array = source.apply_matrices(tree.root, pending.pop(tree.root, {}), None)
    check_squared_norm(array)
    nodes[tree.root] = Node(array, spec.labels, spec.pos)
    return source.build_network_from({name: nodes[name] for name in source.nodes}, exponent)
