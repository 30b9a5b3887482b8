"""The ranks by which local moves on a compressed tree are judged, and what the moves cost."""

import math
from collections.abc import Sequence

from tnet.backend.namespaces import Array
from tnet.rounding.reconnection import TreeEditor
from tnet.search.spectra import UnfoldingSpectra
from tnet.search.subsets import compute_entropy

STEP_OVERHEAD = 5e5
"""The interpreter's time for one merge and split, in floating-point operations."""

ENTROPY_WEIGHT = 0.05
"""Among equal ranks, lower entropy shows the way to lower ranks. It must not outweigh one."""

MIN_RELATIVE_GAIN = 1e-3
"""A move must save this share of a node, so that rounding error cannot cause a cycle."""

MAX_REGION_ENTRIES = 1 << 16
"""The spectra of a larger product of nodes take over a tenth of a second together."""

MAX_PASSES = 16
"""Passes over all nodes. Most searches end after a few, when one changes nothing."""


def estimate_step_cost(editor: TreeEditor) -> float:
    """Return the operations of an SVD at the centre."""
    return STEP_OVERHEAD + math.pow(editor.builder.nodes[editor.center].array.size, 1.5)


def count_merged_entries(editor: TreeEditor, names: Sequence[str]) -> int:
    """Return the number of entries of the product of the nodes `names`."""
    return math.prod(map(editor.builder.get_size, editor.builder.list_outer_labels(names)))


def compute_center_weights(editor: TreeEditor, labels: Sequence[str], resolution: float) -> Array:
    """Return the relative squared singular values between `labels` and the centre's other axes."""
    node = editor.builder.nodes[editor.center]
    subset = sum([1 << node.labels.index(label) for label in labels])
    return UnfoldingSpectra(node.array).get_weights(subset, resolution)


def compute_soft_rank(editor: TreeEditor, labels: Sequence[str], min_weight: float) -> float:
    """Return the soft rank between `labels` and the centre's other axes."""
    return count_soft_rank(compute_center_weights(editor, labels, min_weight), min_weight)


def count_soft_rank(weights: Array, min_weight: float) -> float:
    """Return a continuous count of the `weights` above `min_weight`."""
    count = float((weights / (weights + min_weight)).sum())
    return max(count, 1.0) + ENTROPY_WEIGHT * compute_entropy(weights)
