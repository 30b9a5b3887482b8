"""Merging equal terms of a ring of NumPy cores that share one bond in different gauges.

In the sum of two rings that differ by a gauge, all cores but the two at the shared bond are
`kron(A, identity)` in some gauge, but no subspace is invariant all the way around. The identity is
a line without modes between those two cores, so it can run along the shared bond instead, where an
SVD removes it.

```
    --L==A==A==A==F--    ->    ==L--A--A--A--F==    ->    --L--A--A--A--F--
```
"""

import math

import numpy as np

from tnet.backend.namespaces import Array
from tnet.linalg.factorizations import compute_qr, compute_svd
from tnet.rounding.ring_blocks import Cores, generate_subspace, select_blocks

MAX_SHARED_BOND_COUNT = 4
"""This many of the smallest bonds are tried as the shared one, which a sum does not enlarge."""

SLICE_COUNT = 8
"""The random products that stand for a segment. Balancing gains about a bit a step with so many."""

MAX_SEGMENT_LENGTH = 3
"""The cores in those products. One core with a mode of size 2 has too few independent slices."""

MAX_BALANCING_STEPS = 200
"""Balancing reaches rounding error well within this, unless the slices share an invariant part."""

MAX_SPLITTING_FACTOR = 8
"""An imbalance splits a multiple eigenvalue by about its own size. A gap of this many times the
imbalance therefore shows a simple eigenvalue."""


def merge_equal_terms(cores: Cores, tolerance: float, max_error: float) -> Cores | None:
    """Return a smaller ring within `max_error` on random probes, or None if none is found."""
    sizes = [len(core) for core in cores]
    if len(cores) < 3 or min(sizes) == max(sizes):
        return None
    for start in np.argsort(sizes, kind="stable")[:MAX_SHARED_BOND_COUNT]:
        if math.gcd(*sizes[:start], *sizes[start + 1 :]) == 1:
            continue
        rotated = cores[start:] + cores[:start]
        if (copies := _find_copies(rotated[1:-1], tolerance)) is None:
            continue
        merged = _reroute_copies(rotated, copies, tolerance, max_error)
        if merged is not None and (blocks := select_blocks(rotated, iter([merged]), max_error)):
            return blocks[0][-start:] + blocks[0][:-start]
    return None


def _find_copies(segment: Cores, tolerance: float) -> Array | None:
    """Return a basis (index, copy, left bond) in which `segment` is several copies of one."""
    rng = np.random.default_rng(0)
    slices = np.eye(len(segment[0]))
    for core in segment[:MAX_SEGMENT_LENGTH]:
        probes = rng.standard_normal((SLICE_COUNT, core.shape[1]))
        slices = slices @ (probes @ core).transpose(1, 0, 2)
    if (balanced := _balance_slices(slices, tolerance)) is None:
        return None
    slices, gauge = balanced
    # Between balanced slices and their adjoints, the copies are orthogonal invariant subspaces.
    values, vectors = _diagonalize_first_slice(slices)
    rows = vectors[:, values >= (1 - tolerance) * values[-1]].conj().T
    core = np.kron(np.eye(len(rows))[:, None], slices.transpose(1, 0, 2))
    bases = generate_subspace([core, core.conj().T], rows.reshape(1, -1), tolerance)
    if bases is None or len(rows) == 1 or len(bases[0]) * len(rows) != len(gauge):
        return None
    return np.asarray(bases[0].reshape(len(bases[0]), len(rows), -1) @ gauge)


def _diagonalize_first_slice(slices: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(slices[0] @ slices[0].conj().T)
    return values, vectors


def _balance_slices(slices: Array, tolerance: float) -> tuple[Array, Array] | None:
    """Return matrices whose stacks are isometries in both directions, and their left gauge.

    This is operator scaling. It returns None as soon as it shows that there is only one copy.
    """
    gauge = np.eye(slices.shape[1])
    previous_imbalance = math.inf
    for _ in range(MAX_BALANCING_STEPS):
        columns = slices.reshape(-1, slices.shape[2])
        rows = compute_qr(columns)[0].reshape(*slices.shape[:2], -1).transpose(1, 0, 2)
        u, values, vh = compute_svd(rows.reshape(len(rows), -1))
        if len(values) < len(rows) or not values[-1] > tolerance * values[0]:
            return None
        gauge = (u * (values[0] / values)).conj().T @ gauge
        slices = vh.reshape(rows.shape).transpose(1, 0, 2)
        imbalance = 1 - values[-1] / values[0]
        second, first = _diagonalize_first_slice(slices)[0][-2:]
        if 1 - second / first > tolerance + MAX_SPLITTING_FACTOR * imbalance:
            return None
        if tolerance > imbalance >= previous_imbalance:
            break
        previous_imbalance = imbalance
    return slices, gauge


def _reroute_copies(
    cores: Cores, copies: Array, tolerance: float, max_error: float
) -> Cores | None:
    """Keep one copy of the inner cores, and sum over the copies on the first bond instead."""
    first, *inner, last = cores
    rank, copy_count, size = copies.shape
    first = first @ np.linalg.pinv(copies.reshape(size, size))
    first = first.reshape(len(first), -1, rank, copy_count).transpose(3, 0, 1, 2)
    kept = []
    for core in inner:
        images = np.tensordot(copies, core, 1).transpose(0, 2, 1, 3)
        u, values, vh = compute_svd(images.reshape(len(copies) * core.shape[1], -1))
        rank = int((values > tolerance * values[0]).sum())
        if rank * copy_count != core.shape[2]:
            return None
        kept.append((u[:, :rank] * (values[:rank] / values[0])).reshape(len(copies), -1, rank))
        copies = vh[:rank].reshape(rank, copy_count, -1)
    last = np.tensordot(copies, last, 1).transpose(0, 2, 1, 3)
    left_q, left_r = compute_qr(last.reshape(rank * last.shape[1], -1))
    right_q, right_r = compute_qr(first.reshape(left_r.shape[1], -1).T)
    u, values, vh = compute_svd(left_r @ right_r.T)
    shared_size = int(np.clip((values > max_error * values[0]).sum(), 1, len(cores[0])))
    last = (left_q @ (u * values)[:, :shared_size]).reshape(rank, -1, shared_size)
    first = (vh[:shared_size] @ right_q.T).reshape(shared_size, cores[0].shape[1], -1)
    return [first, *kept, last]
