"""The smallest ring of the same value, from the invariant subspaces of a ring of NumPy cores.

A trace depends only on the diagonal blocks of matrices that are block triangular in a common basis.
A ring with a redundant loop, whose cores are `kron(A, M)` in some gauge, has one such block for
each eigenvalue of the product of the M, and every block is a multiple of the ring of the A. So the
blocks are split off one by one, and only linearly independent ones are kept.

A block is found as in Parker's MeatAxe: an eigenvector of one random product around the ring lies
in an invariant subspace, which the cores generate from it. All steps are orthogonal projections of
the cores, with no Gram matrix, so no digits are lost. The cost is O(d·R³) a core.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.linalg.factorizations import compute_r_factor, compute_svd

type Cores = list[Array]
"""Arrays with the axes (left bond, all other labels, right bond)."""

PROBE_COUNT = 32
"""The random products on which rings are compared. It is well above `MAX_BLOCK_COUNT`, so a small
residual of the blocks' coefficients is evidence."""

MAX_BLOCK_COUNT = 12
"""A ring with more independent blocks than this is left as it is."""

MAX_PASSES = 64
"""The passes around the ring for one subspace. Each multiplies its dimension or its accuracy."""

MIN_LEAK_RATIO = 0.7
"""A subspace has converged once a pass leaves this share of the norm that leaks out of it."""


class ProbedProducts(NamedTuple):
    """Products around a ring, one for each probe: matrices of norm 1 or 0, and their log norms."""

    matrices: Array
    log_norms: Array

    def compute_traces(self, log_scales: Array) -> Array:
        """Return the values of the ring on the probes, divided by `exp(log_scales)`."""
        return np.trace(self.matrices, 0, 1, 2) * np.exp(self.log_norms - log_scales)


def reduce_ring(cores: Cores, tolerances: Sequence[float], max_error: float) -> Cores | None:
    """Return a smaller ring within `max_error` on random probes, or None if none is found.

    A singular value below a tolerance, relative to the largest, counts as zero. The `tolerances`
    descend, and are tried while they show a subspace that is not invariant enough.
    """
    rng = np.random.default_rng(0)
    for tolerance in tolerances:
        if (bases := _find_invariant_bases(cores, tolerance, rng)) is None:
            return None
        blocks = select_blocks(cores, _iterate_blocks(cores, bases, tolerance, rng), max_error)
        if blocks is not None:
            reduced = _add_blocks(blocks)
            return reduced if _count_entries(reduced) < _count_entries(cores) else None
    return None


def _count_entries(cores: Cores) -> int:
    return sum([core.size for core in cores])


def _multiply_around(cores: Cores, probe_count: int, rng: np.random.Generator) -> ProbedProducts:
    """Contract the middle axis of each core with random vectors, and multiply the matrices."""
    matrices = np.eye(len(cores[0]))
    log_norms = np.zeros(probe_count)
    for core in cores:
        probes = rng.standard_normal((probe_count, core.shape[1]))
        matrices = matrices @ (probes @ core).transpose(1, 0, 2)
        norms = np.linalg.norm(matrices, axis=(1, 2)) + np.finfo(float).tiny
        matrices = matrices / norms[:, None, None]
        log_norms += np.log(norms)
    return ProbedProducts(matrices, log_norms)


def _find_invariant_bases(cores: Cores, tolerance: float, rng: np.random.Generator) -> Cores | None:
    """Return the bases of a proper invariant subspace, which are real for real `cores`."""
    vector = _find_dominant_row(cores, rng)
    if np.iscomplexobj(cores[0]):
        return generate_subspace(cores, vector, tolerance)
    # A real ring may be a pair of conjugate blocks, which only a complex vector separates.
    bases = generate_subspace(cores, np.vstack([vector.real, vector.imag]), tolerance)
    if bases is None and vector.imag.any() and generate_subspace(cores, vector, tolerance):
        return [np.eye(len(core)) for core in cores]
    return bases


def _find_dominant_row(cores: Cores, rng: np.random.Generator) -> Array:
    """Return the dominant left eigenvector of a random product, as a matrix of one row."""
    values, vectors = np.linalg.eig(_multiply_around(cores, 1, rng).matrices[0].T)
    return vectors[None, :, abs(values).argmax()]


def generate_subspace(cores: Cores, rows: Array, tolerance: float) -> Cores | None:
    """Return orthonormal rows on each left bond that span the images of `rows`; None if all do.

    The rows keep their singular values as weights, so that noise is not normalized into a signal.
    """
    bases: Cores = [rows] * len(cores)
    previous_ranks: list[int] = []
    previous_leak = math.inf
    for _ in range(MAX_PASSES):
        leak = 0.0
        for index, core in enumerate(cores):
            images = (rows @ core.reshape(len(core), -1)).reshape(-1, core.shape[2])
            _, values, basis = compute_svd(compute_r_factor(images))
            rank = int((values > tolerance * values[0]).sum())
            if rank in (0, core.shape[2]):
                return None
            leak = max(leak, values[rank:].sum() / values[0])
            bases[(index + 1) % len(cores)] = basis[:rank]
            rows = basis[:rank] * (values[:rank, None] / values[0])
        ranks = [len(basis) for basis in bases]
        if ranks == previous_ranks and leak >= MIN_LEAK_RATIO * previous_leak:
            break
        previous_leak = leak if ranks == previous_ranks else math.inf
        previous_ranks = ranks
    return bases


def _project_cores(cores: Cores, bases: Cores) -> Cores:
    """Return the diagonal block of each core on the rows of `bases`."""
    return [
        np.tensordot(left, core, 1) @ right.conj().T
        for left, core, right in zip(bases, cores, [*bases[1:], bases[0]])
    ]


def _iterate_blocks(
    cores: Cores, bases: Cores | None, tolerance: float, rng: np.random.Generator
) -> Iterator[Cores]:
    """Yield the diagonal blocks, from that of `bases` on. Each is known up to a factor."""
    while bases is not None and len(bases[0]) < len(cores[0]):
        yield _halve_conjugate_pair(_project_cores(cores, bases), tolerance, rng)
        complements = [np.linalg.svd(basis)[2][len(basis) :] for basis in bases]
        cores = _project_cores(cores, complements)
        bases = _find_invariant_bases(cores, tolerance, rng)
    yield _halve_conjugate_pair(cores, tolerance, rng)


def _halve_conjugate_pair(cores: Cores, tolerance: float, rng: np.random.Generator) -> Cores:
    """Return a real ring of half the ranks if `cores` are two multiples of it, or else `cores`."""
    if np.iscomplexobj(cores[0]):
        return cores
    if (bases := generate_subspace(cores, _find_dominant_row(cores, rng), tolerance)) is None:
        return cores
    half = _project_cores(cores, bases)
    return _find_real_form(half, tolerance, rng) or cores


def _find_real_form(cores: Cores, tolerance: float, rng: np.random.Generator) -> Cores | None:
    """Return a real ring of which `cores` are a complex multiple in a complex gauge, if any.

    Without its phase, such a ring maps an eigenvector of a real eigenvalue to vectors whose real
    span has half of the real dimension.
    """
    matrices = _multiply_around(cores, PROBE_COUNT, rng).matrices
    traces = np.trace(matrices, 0, 1, 2)
    phase = np.exp(1j * np.angle(traces[abs(traces).argmax()]))
    if abs((traces / phase).imag).max() > tolerance * abs(traces).max():
        return None
    values, vectors = np.linalg.eig(matrices.transpose(0, 2, 1) / phase)
    is_real = abs(values.imag) <= tolerance * abs(values)
    probe, column = np.unravel_index((abs(values) * is_real).argmax(), values.shape)
    vector = vectors[probe, :, column]
    real_cores = [_expand_complex_core(core) for core in [cores[0] / phase, *cores[1:]]]
    bases = generate_subspace(real_cores, np.r_[vector.real, vector.imag][None], tolerance)
    return None if bases is None else _project_cores(real_cores, bases)


def _expand_complex_core(core: Array) -> Array:
    """Return the real core that acts on rows of real parts followed by imaginary parts."""
    return np.concat([np.concat([core.real, core.imag], 2), np.concat([-core.imag, core.real], 2)])


def select_blocks(cores: Cores, blocks: Iterator[Cores], max_error: float) -> list[Cores] | None:
    """Return multiples of the first independent `blocks` whose sum has the value of `cores`."""

    def multiply_probes(ring: Cores) -> ProbedProducts:
        return _multiply_around(ring, PROBE_COUNT, np.random.default_rng(1))

    products = multiply_probes(cores)
    expected = products.compute_traces(products.log_norms)
    selected: list[Cores] = []
    columns = np.zeros((PROBE_COUNT, 0))
    for block in blocks:
        traces = multiply_probes(block).compute_traces(products.log_norms)
        if _fit_coefficients(columns, traces, max_error) is not None:
            continue
        if len(selected) == MAX_BLOCK_COUNT:
            return None
        selected.append(block)
        columns = np.column_stack([columns, traces])
        if (coefficients := _fit_coefficients(columns, expected, max_error)) is not None:
            return [[c * ring[0], *ring[1:]] for c, ring in zip(coefficients, selected)]
    return None


def _fit_coefficients(columns: Array, values: Array, max_error: float) -> Array | None:
    """Return the coefficients of `values` in `columns`, or None if the residual is too large."""
    scales = abs(columns).max(axis=0)
    coefficients = np.linalg.lstsq(columns / scales, values)[0] / scales
    residual_norm = np.linalg.norm(columns @ coefficients - values)
    return coefficients if residual_norm <= max_error * np.linalg.norm(values) else None


def _add_blocks(blocks: list[Cores]) -> Cores:
    """Return the sum of rings. They share one bond, whose size is the largest of theirs."""
    ranks = np.array([[len(core) for core in block] for block in blocks])
    sizes = ranks.sum(axis=0)
    leg_sizes = np.array([core.shape[1] for core in blocks[0]])
    slice_sizes = leg_sizes * np.roll(sizes, -1) + np.roll(leg_sizes * sizes, 1)
    shared = ((sizes - ranks.max(axis=0)) * slice_sizes).argmax()
    starts = ranks.cumsum(axis=0) - ranks
    starts[:, shared] = 0
    sizes[shared] = ranks[:, shared].max()
    cores = []
    for index, leg_size in enumerate(leg_sizes):
        following = (index + 1) % len(sizes)
        core = np.zeros((sizes[index], leg_size, sizes[following]), blocks[0][0].dtype)
        for block, start in zip(blocks, starts):
            left, _, right = block[index].shape
            core[start[index] :, :, start[following] :][:left, :, :right] = block[index]
        cores.append(core)
    return cores
