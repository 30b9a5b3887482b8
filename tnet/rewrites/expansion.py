"""Bond expansion: new directions on a bond, to which a later update can give weight."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tnet.backend.arrays import build_zeros
from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, get_namespace, to_numpy
from tnet.graph.builder import NetworkBuilder
from tnet.graph.trees import build_spanning_forest
from tnet.linalg.factorizations import compute_qr, compute_svd
from tnet.linalg.products import (
    compute_squared_norm,
    conjugate_transpose,
    refold_matrix,
    unfold_array,
)
from tnet.rewrites.steps import rescale_node

MIN_DIRECTION_POWER = 0.75
"""A candidate direction needs a singular value of eps to this power, so that a quarter of its
digits lie above the rounding error of the projection that isolates it."""


def append_directions(left: Array, right: Array, directions: Array) -> tuple[Array, Array]:
    """Return factors of the same product `left @ right`, with `directions` as new left columns.

    ```
        L R    ->    [L  D] [R]
                            [0]
    ```
    """
    xp = get_namespace(left)
    zeros = build_zeros((directions.shape[1], right.shape[1]), right)
    return xp.concat([left, directions], axis=1), xp.concat([right, zeros])


def expand_basis(
    basis: Array, coefficients: Array, candidates: Sequence[Array], max_rank: int
) -> tuple[Array, Array]:
    """Add the dominant new directions of some matrices to a basis, with zero coefficients.

    Parameters
    ----------
    basis, coefficients : array
        The factors of a split. `basis` has orthonormal columns.
    candidates : sequence of array
        Matrices with the rows of `basis`. Each counts equally, whatever its norm.
    max_rank : int
        The most columns of the new basis.

    Returns
    -------
    basis, coefficients : array
        Factors of the same product, of which the first has orthonormal columns.

    References
    ----------
    C. Hubig, I. P. McCulloch, U. Schollwöck and F. A. Wolf, "Strictly single-site DMRG algorithm
    with subspace expansion", Physical Review B 91, 155115 (2015).
    """
    blocks = [block / math.sqrt(compute_squared_norm(block) or 1) for block in candidates]
    matrix = get_namespace(basis).concat(blocks, axis=1)
    vectors, singular_values, _ = compute_svd(_project_out(basis, matrix))
    threshold = get_precision(basis.dtype).eps ** MIN_DIRECTION_POWER
    count = min(int((to_numpy(singular_values) > threshold).sum()), max_rank - basis.shape[1])
    if count < 1:
        return basis, coefficients
    # Normalizing a small component magnifies its error along `basis`, so project once more.
    directions, _ = compute_qr(_project_out(basis, vectors[:, :count]))
    return append_directions(basis, coefficients, directions)


def expand_bond(
    builder: NetworkBuilder, name: str, bond: str, size: int, rng: np.random.Generator
) -> None:
    """Grow `bond` to `size`, with random directions on node `name` and zeros on the other end."""
    neighbor = builder.get_neighbor(bond, name)
    left = _unfold_node(builder, name, bond)
    right = _unfold_node(builder, neighbor, bond)
    count = size - left.shape[1]
    rms_entry = math.sqrt(compute_squared_norm(left) / math.prod(left.shape))
    # Seeded results depend on the stream's position: one row is drawn for each row of both ends.
    gaussian = rng.standard_normal((len(left) + len(right), count))[: len(left)]
    left, right = append_directions(left, right.T, convert_like(rms_entry * gaussian, left))
    for end, matrix in ((name, left), (neighbor, right.T)):
        node = builder.nodes[end]
        builder.set_array(end, refold_matrix(matrix, node.array.shape, node.labels.index(bond)))


def expand_bonds(
    builder: NetworkBuilder,
    sizes: Mapping[str, int],
    rng: np.random.Generator,
    order: Iterable[str] | None = None,
) -> None:
    """Grow each bond in `sizes` to that size. A bond that is already as large keeps its size.

    The value is unchanged: a bond gets random directions on one end, and zeros on the other.

    Parameters
    ----------
    builder : NetworkBuilder
        The network, which is edited.
    sizes : mapping of str to int
        The new sizes, by label.
    rng : numpy.random.Generator
        The source of the directions.
    order : iterable of str, optional
        The nodes that get random directions, each on those of its bonds that are still
        too small. By default children come first, in a spanning tree from the first node,
        so that the directions of a parent involve those of its children.
    """
    if order is None:
        forest = build_spanning_forest(builder, next(iter(builder.nodes)), builder.outputs)
        order = [name for tree in forest for name, _ in tree.list_postorder()]
    for name in order:
        for label in builder.nodes[name].labels:
            if builder.is_bond(label) and builder.get_size(label) < sizes.get(label, 0):
                expand_bond(builder, name, label, sizes[label], rng)


def pad_bond_with_noise(
    builder: NetworkBuilder, bond: str, size: int, noise: float, rng: np.random.Generator
) -> None:
    """Grow a bond or hyperedge to `size`, with `noise` times the typical entry on every end."""
    for name in builder.incidence[bond]:
        matrix = _unfold_node(builder, name, bond)
        rms_entry = math.sqrt(compute_squared_norm(matrix) / math.prod(matrix.shape))
        gaussian = rng.standard_normal((len(matrix), size - matrix.shape[1]))
        columns = convert_like(noise * rms_entry * gaussian, matrix)
        padded = get_namespace(matrix).concat([matrix, columns], axis=1)
        node = builder.nodes[name]
        builder.set_array(name, refold_matrix(padded, node.array.shape, node.labels.index(bond)))


def _unfold_node(builder: NetworkBuilder, name: str, bond: str) -> Array:
    return unfold_array(rescale_node(builder, name), builder.nodes[name].labels.index(bond))


def _project_out(basis: Array, matrix: Array) -> Array:
    return matrix - basis @ (conjugate_transpose(basis) @ matrix)
