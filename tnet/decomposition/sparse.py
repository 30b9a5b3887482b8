"""The TT-SVD of a sparse array, whose dense form need not fit in memory.

Each unfolding keeps only its nonzero columns, which are no more than the stored entries. See
Huber, Schneider and Wolf, "A Randomized Tensor Train Singular Value Decomposition", 2017.
"""

from functools import partial
from typing import Any

import numpy as np
lazy import scipy.sparse

from tnet.backend.conversion import read_array, unify_arrays
from tnet.backend.namespaces import Array
from tnet.contraction.tensors import ScaledTensor
from tnet.decomposition.tree_svd import TreeDecomposer, list_truncation_steps, read_sizes
from tnet.graph.network import Approximation
from tnet.graph.structure import Structure
from tnet.graph.trees import RootedTree
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.scaled import Scaled, extract_exponent
from tnet.linalg.truncation import ErrorBudget, TruncationOptions
from tnet.rounding.allocation import TreeProblem, allocate_ranks
from tnet.rounding.two_site_fit import Bases


def compute_sparse_tt_svd(
    x: Any, structure: Structure, tree: RootedTree, options: TruncationOptions, method: str
) -> Approximation:
    """Decompose the SciPy COO array `x` on the train `tree`."""
    coordinates, values = _read_entries(x)
    steps = list_truncation_steps(structure, tree, x.shape)
    squared_norm = compute_squared_norm(values.mantissa)

    def run_pass(budget: ErrorBudget, bases: Bases | None) -> Approximation:
        decomposer = TreeDecomposer(steps, budget, squared_norm, method, bases)
        core = _run_sparse_steps(decomposer, x.shape, coordinates, values.mantissa)
        labels = structure.nodes[tree.root].labels
        root = ScaledTensor(core if steps else core[0], labels, values.exponent)
        return decomposer.build_approximation(structure, root)

    size_reader = partial(read_sizes, structure, steps, dict(zip(structure.outputs, x.shape)))
    return allocate_ranks(TreeProblem(tree, values.mantissa.dtype, run_pass, size_reader), options)


def _run_sparse_steps(
    decomposer: TreeDecomposer, shape: tuple[int, ...], coordinates: Array, values: Array
) -> Array:
    """Run the steps of `decomposer`, and return the last core as a matrix."""
    # Column j holds the vector on the last bond at `coordinates[:, j]` of the remaining modes.
    coefficients = values[None, :]
    for index, mode_size in enumerate(shape[:-1]):
        is_first = _mark_distinct_columns(coordinates[1:])
        matrix = _build_unfolding(coefficients, coordinates[0], mode_size, np.cumsum(is_first) - 1)
        row_shape = [len(coefficients), mode_size] if index else [mode_size]
        coefficients = decomposer.truncate_unfolding(
            index, matrix, row_shape, compute_squared_norm(coefficients), decomposer.method
        )
        coordinates = coordinates[1:, is_first]
    core = np.zeros((len(coefficients), shape[-1]), coefficients.dtype)
    core[:, coordinates[0]] = coefficients
    return core


def _read_entries(x: Any) -> tuple[Array, Scaled]:
    """Return the distinct coordinates as columns, sorted by the last axis first, and the values."""
    # An explicit zero at the origin gives an array without entries one column.
    values = read_array(np.append(x.data, x.dtype.type(0)), "The array")
    values, exponent = extract_exponent(unify_arrays([values])[0], "The array")
    coordinates = np.array([np.append(axis, 0) for axis in x.coords])
    order = np.lexsort(coordinates)
    coordinates = coordinates[:, order]
    starts = np.flatnonzero(_mark_distinct_columns(coordinates))
    return coordinates[:, starts], Scaled(np.add.reduceat(values[order], starts), exponent)


def _mark_distinct_columns(coordinates: Array) -> Array:
    """Return whether each column differs from the preceding one."""
    return np.append(True, (coordinates[:, 1:] != coordinates[:, :-1]).any(axis=0))


def _build_unfolding(
    coefficients: Array, mode_indices: Array, mode_size: int, columns: Array
) -> Any:
    """Return the matrix with `coefficients[r, j]` at row `(r, mode_indices[j])`, `columns[j]`."""
    rank = len(coefficients)
    rows = np.arange(rank)[:, None] * mode_size + mode_indices
    indices = rows.ravel(), np.tile(columns, rank)
    shape = rank * mode_size, int(columns[-1]) + 1
    return scipy.sparse.csc_array((coefficients.ravel(), indices), shape)
