"""Fitting a tree of given ranks to a reference tree, by two-site SVDs that also give the spectra.

At a bond, the reference is projected onto the fit's subspaces on all other bonds. The SVD of that
pair of nodes is the best choice for this bond, and its singular values are what each rank is worth.

```
    --m--A--bond--B--m--    ->    --U--(UᴴA)--bond--B--m--        UᴴA: the next message m
         |        |                 |               |
```
"""

import copy
from collections.abc import Mapping

import numpy as np

from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, to_numpy
from tnet.graph.network import Network
from tnet.graph.node import Node
from tnet.graph.trees import RootedTree
from tnet.linalg.factorizations import (
    compute_cholesky,
    compute_eigh,
    compute_qr,
    compute_r_factor,
    compute_svd,
)
from tnet.linalg.products import (
    apply_mode_product,
    compute_squared_norm,
    conjugate_transpose,
    unfold_array,
)
from tnet.linalg.scaled import Rescaling, extract_exponent
from tnet.linalg.tolerances import GRAM_ROUNDING_UNITS

type Bases = Mapping[str, Array]
"""For each bond, the unfolding of its child: a matrix with orthonormal columns."""

DOUBLE_PRECISION = get_precision(np.dtype(float))
"""The fit is in NumPy's double precision: it is many small factorizations of changing shapes."""


class TwoSiteFit:
    """A fit to `reference`, whose nodes are isometries toward the root of `tree`.

    Bond k is `tree.edges[k]`. Weights are relative to the reference, which is the initial fit.
    Where the weight that a bond discards may be as low as `min_weight`, no Gram matrix is used.

    Attributes
    ----------
    ranks : array of int
        The size of each bond.
    spectra : list of array
        The squared singular values, descending, from the latest SVD of each bond.
    weight : float
        The squared distance from the reference.
    bases : dict of str to array
        The unfolding of each child by its bond. It is empty for the reference itself.
    """

    def __init__(
        self, reference: Network, tree: RootedTree, is_fixed: Array, min_weight: float
    ) -> None:
        self.tree = tree
        self.nodes = _read_nodes(reference, tree)
        self.ranks = np.array([self.nodes[edge.child].get_size(edge.label) for edge in tree.edges])
        self.weight = 0.0
        self._is_fixed = is_fixed
        self._uses_gram = min_weight > DOUBLE_PRECISION.gram_floor
        self._indices = {edge.label: index for index, edge in enumerate(tree.edges)}
        self._parents = {edge.parent for edge in tree.edges}
        self._center = tree.root
        # The matrices (fit, reference) that reach each node by bond. The identity is left out.
        self._messages: dict[str, dict[str, Array]] = {name: {} for name in self.nodes}
        self.bases: dict[str, Array] = {}
        self.spectra = self._compute_reference_spectra()

    def run_sweep(self, ranks: Array) -> TwoSiteFit:
        """Return the fit after a tour of the tree at `ranks`, which neighbours may limit."""
        fit = copy.copy(self)
        fit.ranks = ranks.copy()
        fit.spectra = self.spectra.copy()
        fit.bases = self.bases.copy()
        fit._messages = {name: messages.copy() for name, messages in self._messages.items()}
        for (child, bond, parent), is_descending in self.tree.iterate_tour():
            rank = int(ranks[self._indices[bond]])
            if not is_descending:
                fit._update_bond(child, bond, parent, rank)
            elif child in self._parents:  # At a leaf, the way back repeats the same SVD.
                fit._update_bond(parent, bond, child, rank)
        return fit

    def _compute_reference_spectra(self) -> list[Array]:
        factors: dict[str, tuple[int, Array]] = {}
        spectra = []
        for child, bond, parent in self.tree.edges:
            array, labels = self.nodes[parent][:2]
            if parent in factors:
                array = apply_mode_product(array, *factors[parent])
            factor = self._compute_factor(unfold_array(array, labels.index(bond)))
            factors[child] = self.nodes[child].labels.index(bond), factor
            if self._uses_gram:
                squares = np.linalg.eigvalsh(factor @ conjugate_transpose(factor))[::-1]
            else:
                squares = np.linalg.svdvals(factor) ** 2
            padding = np.zeros(factor.shape[1] - len(squares))
            spectra.append(np.append(np.maximum(squares, 0), padding))
        return spectra

    def _update_bond(self, source: str, bond: str, target: str, rank: int) -> None:
        """Make `source` an isometry of at most `rank` columns, and `target` the centre."""
        index = self._indices[bond]
        near = self._project_node(source, bond)
        far = self._project_node(target, bond)
        factor = self._compute_factor(far)
        pair = near @ factor.T
        if self._uses_gram:
            self.weight = 1 - compute_squared_norm(pair)
        elif self._center == source:
            self.weight -= self._measure_gain(far, near, bond, source)
        else:
            self.weight -= self._measure_gain(near, far, bond, target)
        if self._is_fixed[index]:
            basis = compute_qr(near)[0]
            squares = np.zeros(basis.shape[1])
        else:
            basis, squares = self._compute_dominant_basis(pair, rank)
        self.weight += float(squares[basis.shape[1] :].sum())
        self.ranks[index] = basis.shape[1]
        self.spectra[index] = squares
        self.bases[bond] = basis
        self._messages[target][bond] = conjugate_transpose(basis) @ near
        self._center = target

    def _project_node(self, name: str, bond: str) -> Array:
        """Return the unfolding of a reference node, with the messages on its other bonds."""
        array, labels = self.nodes[name][:2]
        for label, message in self._messages[name].items():
            if label != bond:
                array = apply_mode_product(array, labels.index(label), message)
        return unfold_array(array, labels.index(bond))

    def _measure_gain(self, outer: Array, inner: Array, bond: str, center: str) -> float:
        """Return the weight that the basis of the node `outer` removes from the pair."""
        if bond not in self.bases:
            return 0.0
        residual = outer - self.bases[bond] @ self._messages[center][bond]
        return compute_squared_norm(residual @ compute_r_factor(inner).T)

    def _compute_factor(self, matrix: Array) -> Array:
        """Return F with FᴴF = matrixᴴ·matrix, and with no more rows than columns."""
        rows, columns = matrix.shape
        if self._uses_gram and rows > columns:
            gram = conjugate_transpose(matrix) @ matrix
            gram.flat[:: columns + 1] *= 1 + GRAM_ROUNDING_UNITS * DOUBLE_PRECISION.eps
            if (lower := compute_cholesky(gram)) is not None:
                return conjugate_transpose(lower)
        return compute_r_factor(matrix)

    def _compute_dominant_basis(self, pair: Array, rank: int) -> tuple[Array, Array]:
        """Return up to `rank` left singular vectors, and all squared singular values."""
        if not self._uses_gram:
            u, values, _ = compute_svd(pair)
            return u[:, :rank], values**2
        is_tall = pair.shape[0] > pair.shape[1]
        wide = conjugate_transpose(pair) if is_tall else pair
        squares, vectors = compute_eigh(wide @ conjugate_transpose(wide))
        vectors = np.ascontiguousarray(vectors[:, ::-1][:, :rank])
        basis = compute_qr(pair @ vectors)[0] if is_tall else vectors
        return basis, np.maximum(squares[::-1], 0)


def _read_nodes(reference: Network, tree: RootedTree) -> dict[str, Node]:
    """Return the nodes in NumPy's double precision, with a norm of 1, and with dummy bonds."""
    nodes = {}
    for name, node in reference.nodes.items():
        array = to_numpy(node.array)
        nodes[name] = Node(array.astype(np.result_type(array, float), copy=False), node.labels)
    for child, bond, parent in tree.edges:
        for name in (child, parent):
            array, labels = nodes[name][:2]
            if bond not in labels:
                nodes[name] = Node(array[..., None], (*labels, bond))
    root = nodes[tree.root]
    mantissa = extract_exponent(root.array, policy=Rescaling.EAGER).mantissa
    nodes[tree.root] = Node(mantissa / compute_squared_norm(mantissa) ** 0.5, root.labels)
    return nodes
