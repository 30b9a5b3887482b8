"""An order for the modes of a train, from the correlations of all pairs."""

from collections.abc import Generator

import numpy as np

from tnet.backend.namespaces import Array
from tnet.linalg.factorizations import compute_eigh, compute_r_factor
from tnet.linalg.gram import compute_gram
from tnet.linalg.truncated_svd import DENSE_COPY_COUNT
from tnet.memory.limits import require_memory
from tnet.rounding.reconnection import TreeEditor

MAX_MODE_DIRECTIONS = 4
"""A correlation is taken between this many dominant directions of each mode, since its cost grows
with their fourth power."""

SMOOTHING_RADIUS = 4
"""The affinities of random trains misplace a mode by up to about this many indices."""

SMOOTHING_PASSES = 3
"""Each pass makes the windows of the next more accurate."""


def compute_affinities(cores: list[Array]) -> Generator[float, None, Array]:
    """Return ‖ρᵢⱼ − ρᵢ ⊗ ρⱼ‖ for all pairs of modes, where ρ is a reduced density matrix.

    `cores` have the axes (left, mode, right), and all but the first are right-orthogonal. The cost
    of each step is yielded.
    """
    message_bytes = MAX_MODE_DIRECTIONS**2 * max(map(len, cores)) ** 2 * cores[0].itemsize
    require_memory(DENSE_COPY_COUNT * len(cores) * message_bytes, "Correlating all pairs of modes")
    left_factor = np.ones((1, 1)) / (np.linalg.norm(cores[0]) or 1.0)
    densities = []
    affinities = np.zeros((len(cores), len(cores)))
    # Axes: earlier mode, its row and column as one, ket bond, bond of the conjugate.
    messages: Array = np.zeros((0, MAX_MODE_DIRECTIONS**2, 1, 1))
    for k, core in enumerate(cores):
        center = np.tensordot(left_factor, core, 1)
        directions = _find_directions(center)
        projected = directions @ core
        closing = np.einsum("asc,btc->abst", projected, projected.conj(), optimize=True)
        pair_densities = np.tensordot(messages, closing, 2).reshape(k, *[messages.shape[1]] * 2)
        projected_center = directions @ center
        message = np.einsum(
            "asb,atc->stbc", projected_center, projected_center.conj(), optimize=True
        )
        message = message.reshape(-1, *message.shape[2:])
        densities.append(np.trace(message, axis1=1, axis2=2))
        products = np.multiply.outer(np.array(densities)[:k], densities[k])
        affinities[k, :k] = np.linalg.norm(pair_densities - products, axis=(1, 2))
        messages = sum(x.T @ messages @ x.conj() for x in core.transpose(1, 0, 2))
        messages = np.concatenate([messages, message[None]])
        left_factor = compute_r_factor(center.reshape(-1, center.shape[-1]))
        yield messages.size * core.shape[0] * core.shape[1]
    return affinities + affinities.T


def _find_directions(center: Array) -> Array:
    """Return the dominant directions of a mode as conjugated rows, padded with zeros."""
    size = center.shape[1]
    vectors = compute_eigh(compute_gram(center.transpose(1, 0, 2).reshape(size, -1)))[1]
    directions = vectors[:, -MAX_MODE_DIRECTIONS:].T.conj()
    return np.pad(directions, [(0, MAX_MODE_DIRECTIONS - len(directions)), (0, 0)])


def list_cores(editor: TreeEditor, names: list[str]) -> list[Array]:
    """Move the centre of a train to the first of `names`, and return the cores in their order."""
    editor.move_center(names[0])
    outputs = editor.builder.outputs
    cores = []
    for name in names:
        node = editor.builder.nodes[name]
        roles = [0 if k == node.isometry else 1 if k in outputs else 2 for k in node.labels]
        shape = [node.array.shape[roles.index(role)] if role in roles else 1 for role in range(3)]
        cores.append(node.array.transpose(np.argsort(roles)).reshape(shape))
    return cores


def order_by_affinity(affinities: Array) -> list[int]:
    """Return an order in which modes of high affinity are near each other.

    The shortest segment joins the one of the highest total affinity, in the directions that
    minimise the sum of affinity times distance.
    """
    segments = [[mode] for mode in range(len(affinities))]
    while len(segments) > 1:
        first = min(segments, key=len)
        segments.remove(first)
        totals = affinities[first].sum(axis=0)
        second = max(segments, key=lambda segment: totals[segment].sum())
        segments.remove(second)
        block = affinities[np.ix_(first, second)]
        if _is_nearer_to_start(block.sum(axis=1)):
            first.reverse()
        if not _is_nearer_to_start(block.sum(axis=0)):
            second.reverse()
        segments.append(first + second)
    return segments[0]


def smooth_order(order: list[int]) -> list[int]:
    """Return `order` with its local detail taken from the present order, 0, 1, 2, ….

    Affinities are reliable only on a coarse scale, whereas a train that is folded or rotated has
    the right local order. So each mode's new index is regressed on the present one in a window.
    """
    for _ in range(SMOOTHING_PASSES):
        keys = {}
        for index, mode in enumerate(order):
            indices = np.arange(len(order))[max(index - SMOOTHING_RADIUS, 0) :]
            indices = indices[indices <= index + SMOOTHING_RADIUS]
            offsets = np.array(order)[indices] - mode
            keys[mode] = np.polyfit(offsets, indices, 1)[1]
        order = sorted(order, key=keys.__getitem__)
    return order


def _is_nearer_to_start(weights: Array) -> bool:
    return bool(weights @ np.linspace(-1, 1, len(weights)) < 0)
