"""Exact cancellation: merging the indices of a bond whose slices are parallel."""

import math
from collections.abc import Collection

import numpy as np

from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array, to_numpy
from tnet.contraction.execution import compute_node_spans
from tnet.graph.builder import NetworkBuilder
from tnet.linalg.products import refold_matrix, unfold_array
from tnet.linalg.scaled import scale_by_power_of_two


def merge_parallel_indices(builder: NetworkBuilder, bonds: Collection[str] | None = None) -> None:
    """Merge the indices of each of `bonds` whose slices differ by a factor ±2^k, and drop zeros.

    An index is merged only if the sum on the other node is exact, so the value keeps every bit.
    """

    def list_bond_ends(name: str) -> dict[tuple[str, str], None]:
        labels = [k for k in builder.nodes[name].labels if bonds is None or k in bonds]
        return {(name, label): None for label in labels if builder.is_bond(label)}

    compute_node_spans(builder.nodes.items())  # Raises NonFiniteError, with the node's name.
    pending = {end: None for name in builder.nodes for end in list_bond_ends(name)}
    while pending:
        (name, bond), _ = pending.popitem()
        if _shrink_bond(builder, name, bond):
            pending |= list_bond_ends(name) | list_bond_ends(builder.get_neighbor(bond, name))


def _shrink_bond(builder: NetworkBuilder, name: str, bond: str) -> bool:
    """Merge the parallel slices of node `name` along `bond`, and return whether any changed."""
    names = [name, builder.get_neighbor(bond, name)]
    arrays = [builder.nodes[end].array for end in names]
    axes = [builder.nodes[end].labels.index(bond) for end in names]
    slices, neighbor_slices = (unfold_array(to_numpy(x), axis).T for x, axis in zip(arrays, axes))
    sums = _sum_over_parallel_slices(slices, neighbor_slices)
    if len(sums) == len(slices):
        return False
    if sums:
        matrices = [slices[list(sums)], list(sums.values())]
    elif len(slices) > 1 or slices.any() or neighbor_slices.any():
        matrices = [0 * slices[:1], 0 * neighbor_slices[:1]]
    else:
        return False
    for end, array, axis, matrix in zip(names, arrays, axes, matrices):
        unfolding = convert_like(np.transpose(matrix), array)
        builder.set_array(end, refold_matrix(unfolding, array.shape, axis))
    return True


@np.errstate(over="ignore", invalid="ignore")  # A sum that overflows fails the exactness test.
def _sum_over_parallel_slices(slices: Array, neighbor_slices: Array) -> dict[int, Array]:
    """Return, for the first of each group of parallel `slices`, its new neighbour slice."""
    groups: dict[bytes, list[tuple[int, float]]] = {}
    sums: dict[int, Array] = {}
    for index in np.flatnonzero(slices.any(axis=1) & neighbor_slices.any(axis=1)).tolist():
        key, scale = _normalize_slice(slices[index])
        group = groups.setdefault(key, [])
        for first_index, first_scale in group:
            old_sum = sums[first_index]
            term = neighbor_slices[index] * (scale / first_scale)
            new_sum = old_sum + term
            if (new_sum - term == old_sum).all() and (new_sum - old_sum == term).all():
                sums[first_index] = new_sum
                break
        else:
            group.append((index, scale))
            sums[index] = neighbor_slices[index]
    return sums


def _normalize_slice(vector: Array) -> tuple[bytes, float]:
    """Return the bytes of `vector / scale`, and `scale`: ±2^k, next below the largest entry."""
    pivot = complex(vector[abs(vector).argmax()])
    exponent = math.frexp(abs(pivot))[1] - 1
    scale = math.copysign(2.0**exponent, pivot.real or pivot.imag)
    normalized = scale_by_power_of_two(vector, -exponent) * np.sign(scale)
    return (normalized + 0.0).tobytes(), scale  # The sum turns -0.0 into 0.0.
