"""The time and memory that training will take once the ranks have grown, estimated beforehand."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from tnet.errors import TooLargeError
from tnet.formatting import format_bytes, format_count
from tnet.graph.structure import Structure
from tnet.graph.trees import RootedTree, build_spanning_tree, has_tree_counts
from tnet.learn.options import TrainingOptions

MAX_FLOPS_PER_SAMPLE = 1 << 26
"""The most multiplications for one sample at one node. A costlier pattern is refused at once,
because one sweep over a modest table would take hours."""

ASSUMED_RANK = 64
"""The size that a bond without a `max_rank` is assumed to reach."""

LOOP_STEP_COPIES = 4
TREE_STEP_COPIES = 8
"""The temporaries of a step, for each sample. With loops each is as large as the pair. On a tree
each is as large as one side of it, or as the outputs."""

MAX_CACHED_BYTES = 1e9
"""Above this size most messages are recomputed, which costs about one more pass for each sweep."""

MIN_BATCH_SIZE = 256
"""If `memory_limit` holds fewer samples, a sweep would overfit them, so training is refused."""


class SampleCosts(NamedTuple):
    """The array entries that training holds for each sample.

    Attributes
    ----------
    branch_entries
        In the messages from nodes with more than two bonds, which are always cached.
    path_entries
        In the other messages, of which a stride caches only a share.
    message_count
        The number of messages.
    step_entries
        In the temporaries of one step.
    """

    branch_entries: int
    path_entries: int
    message_count: int
    step_entries: int

    def count_entries(self, stride: int) -> float:
        """Return the total, if `MessageCache` has this `stride`."""
        cached_share = min(1, 1 / stride + 2 * stride / max(self.message_count, 1))
        return self.branch_entries + self.path_entries * cached_share + self.step_entries


class MemoryPlan(NamedTuple):
    """The `stride` of the message cache, and the number of samples that a sweep reads."""

    stride: int
    batch_size: int


def estimate_final_sizes(
    structure: Structure, sizes: Mapping[str, int], output: str | None, max_ranks: Mapping[str, int]
) -> dict[str, int]:
    """Return each label's size, with each bond at its limit or, on a tree, at most at full rank."""
    final_sizes = {
        label: sizes[label] if label in structure.outputs else max_ranks.get(label, ASSUMED_RANK)
        for label in structure.incidence
    }
    if not has_tree_counts(structure):
        return final_sizes
    output_size = 1 if output is None else sizes[output]
    tree = build_model_tree(structure)
    upward = [(edge.child, edge.label) for edge in reversed(tree.edges)]
    downward = [(edge.parent, edge.label) for edge in tree.edges]
    for name, bond in upward + downward:
        # The output edge moves with the centre, so it can be on either side of each bond.
        labels = [label for label in structure.nodes[name].labels if label not in (bond, output)]
        full_rank = output_size * math.prod([final_sizes[label] for label in labels])
        final_sizes[bond] = min(final_sizes[bond], full_rank)
    return final_sizes


def build_model_tree(structure: Structure) -> RootedTree:
    """Return the spanning tree of the bonds that is rooted at the first node."""
    return build_spanning_tree(structure, next(iter(structure.nodes)), structure.outputs)


def estimate_costs(
    structure: Structure, sizes: Mapping[str, int], output: str | None, options: TrainingOptions
) -> SampleCosts:
    """Return the memory for each sample, or raise `TooLargeError` if a step is too costly."""
    has_pairs = options.n_sites == 2
    if has_pairs:
        sizes = estimate_final_sizes(structure, sizes, output, options.truncation.max_ranks)
    output_size = 1 if output is None else sizes[output]
    tree = build_model_tree(structure)
    has_loops = len(tree.edges) + len(structure.outputs) < len(structure.incidence)

    def count_entries(labels: set[str]) -> int:
        return math.prod([sizes[label] for label in labels if label != output])

    node_labels = {name: set(node.labels) for name, node in structure.nodes.items()}
    bonds = {name: labels.difference(structure.outputs) for name, labels in node_labels.items()}
    message_labels = bonds.copy()
    contraction_labels = node_labels.copy()
    for child, _, parent in reversed(tree.edges):
        contraction_labels[parent] = contraction_labels[parent] | message_labels[child]
        message_labels[parent] = message_labels[parent] ^ message_labels[child]
    pair_entries = max(
        count_entries(node_labels[ends[0]] ^ node_labels[ends[-1]])
        for ends in structure.incidence.values()
    )
    flops = output_size * max(map(count_entries, contraction_labels.values()))
    if has_pairs and (has_loops or output is None):
        flops = max(flops, output_size * pair_entries)
    _require_affordable(flops)

    message_width = 1 if has_pairs else output_size
    entries = {x.child: message_width * count_entries(message_labels[x.child]) for x in tree.edges}
    path_entries = sum([count for name, count in entries.items() if len(bonds[name]) <= 2])
    if has_loops:
        step_entries = LOOP_STEP_COPIES * pair_entries
    else:
        step_entries = TREE_STEP_COPIES * (math.isqrt(flops) + output_size)
    return SampleCosts(
        sum(entries.values()) - path_entries, path_entries, len(entries), step_entries
    )


def plan_memory(
    costs: SampleCosts, itemsize: int, sample_count: int, memory_limit: float
) -> MemoryPlan:
    """Cache all messages if they fit; otherwise recompute most, and if necessary subsample."""
    if itemsize * costs.count_entries(1) * sample_count <= min(memory_limit, MAX_CACHED_BYTES):
        return MemoryPlan(1, sample_count)
    stride = math.isqrt(costs.message_count) + 1
    sample_bytes = itemsize * costs.count_entries(stride)
    if sample_bytes * sample_count <= memory_limit:
        return MemoryPlan(stride, sample_count)
    if memory_limit < sample_bytes * min(sample_count, MIN_BATCH_SIZE):
        raise TooLargeError(
            f"Each sample needs {format_bytes(sample_bytes)}, so "
            f"memory_limit={format_bytes(memory_limit)} holds too few to train on. Raise it, or "
            "lower max_rank."
        )
    return MemoryPlan(stride, int(memory_limit / sample_bytes))


def _require_affordable(flops: int) -> None:
    if flops > MAX_FLOPS_PER_SAMPLE:
        raise TooLargeError(
            f"At these ranks one step on this pattern costs {format_count(flops)} multiplications "
            f"for each sample, and the limit is {format_count(MAX_FLOPS_PER_SAMPLE)}. Lower "
            "max_rank, or use a pattern with fewer loops and fewer bonds on a node."
        )
