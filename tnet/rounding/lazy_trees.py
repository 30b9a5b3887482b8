"""Rounding a sum or product of trees without building it."""

import math
from contextlib import suppress

from tnet.algebra.lazy import LazyNetwork
from tnet.algebra.lazy_sum import LazySum
from tnet.algebra.norms import compute_scaled_norm
from tnet.backend.dtypes import get_precision
from tnet.environments.cache import gather_messages
from tnet.graph.network import Approximation, Network, get_graph
from tnet.graph.trees import RootedTree, find_plain_tree
from tnet.linalg.products import conjugate_transpose, unfold_array
from tnet.linalg.scaled import (
    DynamicRangeError,
    Scaled,
    compute_ratio,
    convert_to_real,
    rescale_mantissa,
)
from tnet.linalg.truncation import TruncationOptions
from tnet.memory.limits import require_memory
from tnet.rewrites.bond_svd import svd
from tnet.rounding.projection import CancellationError, project_tree
from tnet.rounding.trees import (
    MAX_SKETCH_ERROR_SHARE,
    oversample_rank,
    round_by_growing_sketches,
    round_sketch,
    select_sketch_ranks,
)

MIN_SKETCHED_ENTRIES = 1 << 20
"""Gram matrices with fewer entries in all cost less than checking a sketch."""

MAX_UNSKETCHED_ENTRIES = 1 << 25
"""With more entries in the Gram matrices, a sketch is worth trying whatever the spectrum."""

MIN_PRODUCT_SKETCH_GAIN = 8
"""A product is sketched only if its Gram matrices have this many times the sketch's entries."""

MIN_SUM_SKETCH_GAIN = 64
"""The same for a sum, whose Gram matrices cost little more than the norm that checks a sketch."""

MAX_DECAY_RATIO = 1e-3
"""A sketch is likely to be accurate if an operand's singular values fall to this share."""


def round_lazy_tree(
    lazy_net: LazyNetwork, root: str, options: TruncationOptions, method: str
) -> Approximation | None:
    """Round a sum or product toward `root`, or return None if it has to be built.

    That is so on any graph but a tree, where much cancels, and where magnitudes are far apart.
    """
    if (tree := find_plain_tree(get_graph(lazy_net.template), root)) is None:
        return None
    gram_entries = sum([lazy_net.sizes[edge.label] ** 2 for edge in tree.edges])
    with suppress(CancellationError, DynamicRangeError):
        result = None
        if method == "randomized":
            result = round_by_growing_sketches(lazy_net, tree, options, lazy_net.build_in_double())
        elif method == "auto" and _is_worth_sketching(lazy_net, tree, options, gram_entries):
            result = _round_by_checked_sketch(lazy_net, tree, options)
        if result is not None:
            return result
        # Each bond caches a Gram matrix and its factor.
        n_bytes = 2 * gram_entries * get_precision(lazy_net.dtype).itemsize
        require_memory(n_bytes, "Rounding at these ranks", 'Pass method="randomized".')
        return project_tree(lazy_net, tree, options, method)
    return None


def _is_worth_sketching(
    lazy_net: LazyNetwork, tree: RootedTree, options: TruncationOptions, gram_entries: int
) -> bool:
    if gram_entries <= MIN_SKETCHED_ENTRIES:
        return False
    ranks = [oversample_rank(options.get_max_rank(edge.label)) for edge in tree.edges]
    min_gain = MIN_SUM_SKETCH_GAIN if isinstance(lazy_net, LazySum) else MIN_PRODUCT_SKETCH_GAIN
    if gram_entries <= min_gain * sum([rank**2 for rank in ranks]):
        return False
    return gram_entries > MAX_UNSKETCHED_ENTRIES or _has_decaying_spectrum(lazy_net.operands[-1])


def _has_decaying_spectrum(net: Network) -> bool:
    """Return whether the singular values fall steeply at the middle one of the largest bonds."""
    sizes = net.bonds
    max_size = max(sizes.values())
    largest_bonds = [label for label, size in sizes.items() if size == max_size]
    values = svd(net, largest_bonds[len(largest_bonds) // 2], scaled=True)[1].mantissa
    return bool(values[-1] < MAX_DECAY_RATIO * values[0])


def _round_by_checked_sketch(
    lazy_net: LazyNetwork, tree: RootedTree, options: TruncationOptions
) -> Approximation | None:
    """Round one sketch. Return None if it is inaccurate, or norms cannot resolve its error."""
    gram_floor = get_precision(lazy_net.dtype).gram_floor
    squared_norm = convert_to_real(lazy_net.compute_squared_norm())
    ranks = select_sketch_ranks(tree, options)
    (rounded, error), discarded_weight = round_sketch(lazy_net, tree, options, ranks, squared_norm)
    is_accurate = -gram_floor < discarded_weight <= MAX_SKETCH_ERROR_SHARE * error**2
    if not (is_accurate and error**2 > gram_floor):
        return None
    overlap = convert_to_real(_compute_overlap(rounded, lazy_net, tree))
    squared_distance = squared_norm + compute_scaled_norm(rounded).squared() - 2 * overlap
    total_error = math.sqrt(max(compute_ratio(squared_distance, squared_norm), 0))
    return None if error <= options.rtol < total_error else Approximation(rounded, total_error)


def _compute_overlap(net: Network, lazy_net: LazyNetwork, tree: RootedTree) -> Scaled:
    """Return ⟨net, lazy_net⟩ for a network with the same names, labels and axis order."""

    def compute_message(name: str, bond: str | None, incoming: dict[str, Scaled]) -> Scaled:
        matrices = {label: message.mantissa for label, message in incoming.items()}
        ket = lazy_net.apply_matrices(name, matrices, bond)
        node = net.nodes[name]
        if bond is None:
            overlap = node.array.conj().reshape(-1) @ ket.reshape(-1)
        else:
            axis = node.labels.index(bond)
            overlap = conjugate_transpose(unfold_array(node.array, axis)) @ unfold_array(ket, axis)
        return rescale_mantissa(Scaled(overlap, sum([x.exponent for x in incoming.values()])))

    overlap, exponent = compute_message(tree.root, None, gather_messages(tree, compute_message))
    return Scaled(overlap, exponent + lazy_net.exponent + net.exponent)
