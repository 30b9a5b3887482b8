"""The TT-SVD of a memory-mapped array, which is read in blocks and never copied whole."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from tnet.backend.dtypes import get_working_dtype
from tnet.backend.namespaces import Array
from tnet.contraction.tensors import ScaledTensor
from tnet.decomposition.tree_svd import (
    COMPRESSED_LABEL,
    TreeDecomposer,
    list_truncation_steps,
    read_sizes,
)
from tnet.graph.network import Approximation
from tnet.graph.structure import Structure
from tnet.graph.trees import RootedTree
from tnet.linalg.products import compute_squared_norm, conjugate_transpose
from tnet.linalg.projections import compute_squared_residual
from tnet.linalg.range_finder import draw_test_matrix, find_adjoint_range, find_range
from tnet.linalg.scaled import (
    Rescaling,
    compute_max_magnitude,
    extract_exponent,
    scale_by_power_of_two,
)
from tnet.linalg.truncation import ErrorBudget, TruncationOptions
from tnet.memory.limits import require_memory
from tnet.rounding.allocation import TreeProblem, allocate_ranks
from tnet.rounding.two_site_fit import Bases

BLOCK_ENTRIES = 1 << 21
"""The entries that are read at a time: enough for efficient products, in little memory."""

MIN_STREAMED_BLOCKS = 8
"""A smaller array is loaded whole, because streaming reads it several times."""

MAX_UNSCALED_PEAK = 2.0**10
"""Blocks are rescaled, which costs a copy of each, only if the largest entry is farther from 1
than this ratio. Products of four such arrays stay in the range of single precision."""

SKETCH_OVERSAMPLING = 16
"""Under a rank limit, the sketch has twice that rank and this many more columns."""

MIN_GUESSED_RANK = 256
"""A rank limit from here up is likely far above the rank, so the sketch starts small and grows."""

INITIAL_SKETCH_SIZE = 48
"""The first size of a sketch that grows. A smaller one would read the array hardly faster."""

SKETCH_GROWTH = 3
"""The factor between sizes. Each size costs five passes over the array."""

SKETCH_BUDGET_SHARE = 0.25
"""The share of the error budget that the sketch may use. The cores get the remainder."""

SKETCH_COPY_COUNT = 4
"""The peak memory of the range finder, in copies of its two bases."""


class StreamedUnfolding:
    """The matrix of `array / 2**exponent` whose rows run over the first `row_axis_count` axes.

    Each product with it is one pass over `array`. `project_rows` sets `squared_norm`.
    """

    __array_ufunc__ = None  # So that NumPy leaves `array @ unfolding` to `__rmatmul__`.

    def __init__(self, array: Array, row_axis_count: int) -> None:
        self.array = array
        self.dtype = get_working_dtype([array])
        self.row_shape = array.shape[:row_axis_count]
        self.shape = math.prod(self.row_shape), math.prod(array.shape[row_axis_count:])
        self.exponent = 0
        self.squared_norm = math.nan
        peak = np.max([compute_max_magnitude(block) for _, block in self.iterate_blocks()])
        if not 1 / MAX_UNSCALED_PEAK < peak < MAX_UNSCALED_PEAK:
            self.exponent = extract_exponent(np.array(peak), "The array", Rescaling.ALWAYS).exponent

    def iterate_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield each slice of rows with its entries."""
        row_count, column_count = self.shape
        step = max(1, BLOCK_ENTRIES // column_count)
        for start in range(0, row_count, step):
            rows = slice(start, min(start + step, row_count))
            if self.array.flags.c_contiguous:
                block = self.array.reshape(self.shape)[rows]
            else:
                block = self.array[np.unravel_index(np.arange(start, rows.stop), self.row_shape)]
            block = np.asarray(block, self.dtype).reshape(-1, column_count)
            block = scale_by_power_of_two(block, -self.exponent)
            yield rows, block

    def __matmul__(self, matrix: Array) -> Array:
        return np.concatenate([block @ matrix for _, block in self.iterate_blocks()])

    def __rmatmul__(self, matrix: Array) -> Array:
        return sum(matrix[:, rows] @ block for rows, block in self.iterate_blocks())

    def project_rows(self, basis: Array) -> tuple[Array, float]:
        """Return `self @ basis` and ‖self − self·basis·basisᴴ‖², in one pass."""
        adjoint = conjugate_transpose(basis)
        products = []
        self.squared_norm = 0.0
        residual_weight = 0.0
        for _, block in self.iterate_blocks():
            products.append(block @ basis)
            self.squared_norm += compute_squared_norm(block)
            residual_weight += compute_squared_residual(block, products[-1], adjoint)
        return np.concatenate(products), residual_weight

    def compute_residual_weight(self, basis: Array, coefficients: Array) -> float:
        """Return ‖self − basis·coefficients‖², in one pass."""
        return sum(
            compute_squared_residual(block, basis[rows], coefficients)
            for rows, block in self.iterate_blocks()
        )


def should_stream(x: Array) -> bool:
    """Return whether a memory-mapped array has an unfolding and is too large to be loaded whole."""
    return bool(x.ndim > 1 and x.size >= MIN_STREAMED_BLOCKS * BLOCK_ENTRIES)


def compute_streamed_tt_svd(
    x: Array, structure: Structure, tree: RootedTree, options: TruncationOptions, method: str
) -> Approximation:
    """Decompose `x` on the train `tree`, through a sketch of its most nearly square unfolding.

    The sketch stands for the columns while the leading cores are found. Projecting `x` onto those
    cores gives the true error, and an array that fits in memory for the trailing cores.
    """
    shape = x.shape
    split = min(range(1, x.ndim), key=lambda k: math.prod(shape[:k]) + math.prod(shape[k:]))
    unfolding = StreamedUnfolding(x, split)
    steps = list_truncation_steps(structure, tree, shape)
    bond = steps[split - 1].bond

    def run_pass(budget: ErrorBudget, bases: Bases | None) -> Approximation:
        decomposer = TreeDecomposer(steps, budget, unfolding.squared_norm, method, bases)
        if bases is None:
            sketch = _compress_columns(unfolding, budget, budget.options.get_max_rank(bond))
            decomposer.squared_norm = unfolding.squared_norm
            labels = (*structure.outputs[:split], COMPRESSED_LABEL)
            compressed = ScaledTensor(sketch.reshape([*shape[:split], -1]), labels)
            decomposer.run_steps(compressed, stop=split)
        else:
            for index, step in enumerate(steps[:split]):
                row_shape = [-1, shape[index]] if index else [shape[index]]
                decomposer.store_node(step, bases[step.bond].astype(unfolding.dtype), row_shape)
        projected = ScaledTensor(
            _project_onto_leading_cores(unfolding, decomposer).reshape([-1, *shape[split:]]),
            (bond, *structure.outputs[split:]),
            unfolding.exponent,
        )
        root = decomposer.run_steps(projected, start=split)
        return decomposer.build_approximation(structure, root)

    size_reader = partial(read_sizes, structure, steps, dict(zip(structure.outputs, shape)))
    return allocate_ranks(TreeProblem(tree, unfolding.dtype, run_pass, size_reader), options)


def _project_onto_leading_cores(unfolding: StreamedUnfolding, decomposer: TreeDecomposer) -> Array:
    """Return the coefficients of `unfolding` in the stored cores, and record the measured error."""
    basis = np.ones((1, 1), unfolding.dtype)
    for step in decomposer.steps[: len(unfolding.row_shape)]:
        core = decomposer.nodes[step.name].array
        basis = (basis @ core.reshape(basis.shape[1], -1)).reshape(-1, core.shape[-1])
    coefficients = conjugate_transpose(basis) @ unfolding
    budget = decomposer.budget
    budget.discarded_weight = 0.0  # The measured error replaces that of the sketch's truncations.
    residual_weight = unfolding.compute_residual_weight(basis, coefficients)
    budget.record_truncation(residual_weight, unfolding.squared_norm)
    return coefficients


def _compress_columns(unfolding: StreamedUnfolding, budget: ErrorBudget, max_rank: int) -> Array:
    """Return `unfolding` in a basis of its dominant row space.

    The basis grows until its error fits a share of `budget`, in which that error is recorded.
    """
    row_count, column_count = unfolding.shape
    rng = np.random.default_rng(0)
    oversampled_rank = 2 * max_rank + SKETCH_OVERSAMPLING
    size = oversampled_rank if max_rank < MIN_GUESSED_RANK else INITIAL_SKETCH_SIZE
    while True:
        size = min(size, row_count, column_count)
        n_bytes = SKETCH_COPY_COUNT * size * (row_count + column_count) * unfolding.dtype.itemsize
        require_memory(n_bytes, "The sketch", "Lower max_rank.")
        sketch, residual_weight = unfolding.project_rows(_find_row_basis(unfolding, size, rng))
        squared_norm = unfolding.squared_norm
        criterion = budget.build_criterion(None, SKETCH_BUDGET_SHARE, squared_norm)
        max_weight = criterion.max_discarded_weight
        if residual_weight <= max_weight or size >= min(oversampled_rank, row_count, column_count):
            budget.record_truncation(min(residual_weight, max_weight), squared_norm)
            return sketch
        size *= SKETCH_GROWTH


def _find_row_basis(unfolding: StreamedUnfolding, size: int, rng: np.random.Generator) -> Array:
    shape = unfolding.shape[1], size
    basis = find_range(unfolding, draw_test_matrix(rng, shape, unfolding), power_iterations=1)
    return find_adjoint_range(unfolding, basis)
