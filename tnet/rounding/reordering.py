"""Changing the order of a train's nodes by swaps of neighbours."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tnet.backend.arrays import permute_axes
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import use_full_precision
from tnet.errors import ArgumentError, ArgumentTypeError, OutOfBoundsError, StructureError
from tnet.formatting import format_list
from tnet.graph.names import check_name
from tnet.graph.network import (
    Approximation,
    Network,
    assemble_network,
    get_graph,
    get_reference_array,
    require_network,
)
from tnet.graph.node import Node
from tnet.graph.paths import Walk, find_path_or_cycle
from tnet.graph.precision import convert_network_like
from tnet.graph.topology import find_permutation
from tnet.linalg.truncation import UNLIMITED, MaxRank, TruncationOptions
from tnet.rounding.reconnected import round_reconnected
from tnet.rounding.reconnection import (
    MAX_EXACT_RANK,
    SplitLimits,
    TreeEditor,
    select_rounding_error,
)
from tnet.rounding.trees import oversample_rank
from tnet.validation import is_integer

MAX_SORT_STAGES = 64
"""The intermediate orders between the present one and the target. Each costs a pass of QR
decompositions, and with fewer, nodes overtake many others at once."""

SWAP_RTOL_SHARE = 0.5
"""The share of `rtol` that all swaps together may use. The last rounding has the rest."""


@refuse_gradients
@use_full_precision
def reorder_nodes(
    train: Network,
    order: Iterable[str | int],
    max_rank: MaxRank = None,
    rtol: float | None = None,
) -> Approximation:
    """Return the same tensor as a train with its nodes in another order.

    Neighbours are swapped at the orthogonality centre, at O(d³·R³) for each pair of nodes that
    changes its order, and the result is rounded once. The dense tensor is never built. A swap
    discards only rounding error, unless its rank exceeds 128 and there is a limit.

    Parameters
    ----------
    train : Network
        A chain of nodes, each with any number of outputs.
    order : sequence of str or int
        Each node once, by name or by its index along `train`.
    max_rank : int, sequence of int or mapping of str to int, optional
        The largest size of every bond of the result, or of each. It takes precedence over `rtol`.
    rtol : float, optional
        The bound on the relative error. With neither limit, only rounding error is discarded.

    Returns
    -------
    Approximation
        The train and its relative error. The nodes keep their names and outputs, and `outputs`
        keeps its order. The k-th bond and the k-th position are those of `train`. If swaps
        truncate, the error is measured by an inner product with `train`; where that is too costly,
        or the error is below about 1e-5, it is the upper bound from the triangle inequality.

    Raises
    ------
    StructureError
        If `train` is not a train, or `order` names an unknown node.
    ArgumentError
        If `order` does not list each node once, or a limit is invalid.
    TooLargeError
        If the intermediate ranks do not fit in memory.
    AccuracyError
        If rounding error alone exceeds `rtol`.
    GradientError
        If `train` tracks gradients.

    Examples
    --------
    >>> import tnet
    >>> train = tnet.random(tnet.patterns.chain(4), 3, rank=2, rng=0)
    >>> shuffled, _ = reorder_nodes(train, [0, 2, 1, 3])
    >>> list(shuffled.nodes), shuffled.bonds
    (['G0', 'G2', 'G1', 'G3'], {'r0': 2, 'r1': 6, 'r2': 2})
    >>> reorder_nodes(shuffled, ["G0", "G1", "G2", "G3"]).network.bonds
    {'r0': 2, 'r1': 2, 'r2': 2}
    """
    if (walk := find_train(require_network(train))) is None:
        raise StructureError(
            "train must be an open chain of nodes, with one bond between neighbours and no other "
            f"summed label, but the network of {format_list(train.nodes)} is not."
        )
    names = _read_order(order, walk.names)
    options = TruncationOptions.read_arguments(max_rank, rtol, walk.bonds, train.dtype)
    swap_count = count_swaps(walk.names, names)
    editor = TreeEditor(train, _select_limits(train, options, swap_count))
    for _ in iterate_swaps(editor, walk.names, names):
        pass
    reordered = _build_train(editor, train, walk, names)
    rounded, error = round_reconnected(reordered, editor, train, options)
    options.require_met(error)
    return Approximation(convert_network_like(rounded, get_reference_array(train)), error)


def find_train(net: Network) -> Walk | None:
    """Return the nodes and bonds along `net`, from the end that it lists first, or None."""
    walk = find_path_or_cycle(get_graph(net))
    if walk is None or walk.is_closed:
        return None
    names = list(net.nodes)
    is_reversed = names.index(walk.names[0]) > names.index(walk.names[-1])
    return walk.reverse_direction() if is_reversed else walk


def count_swaps(current: Sequence[str], target: Sequence[str]) -> int:
    """Return the number of swaps that `iterate_swaps` makes."""
    return min(_count_inversions(current, target), _count_inversions(current, target[::-1]))


def iterate_swaps(
    editor: TreeEditor, current: Sequence[str], target: Sequence[str]
) -> Iterator[None]:
    """Sort the train of `editor` from `current` to `target`, and yield after each swap.

    A train is the same graph in both directions, so the nearer one is taken. All nodes travel at
    once, each at a constant speed, so that neighbours in both orders stay near each other. Moving
    one node at a time would cut more bonds on the way, and each cut bond multiplies a rank.
    """
    if _count_inversions(current, target) > _count_inversions(current, target[::-1]):
        target = target[::-1]
    starts = {name: index for index, name in enumerate(current)}
    ends = {name: index for index, name in enumerate(target)}
    stage_count = min(max(abs(ends[name] - starts[name]) for name in current), MAX_SORT_STAGES)
    names = list(current)
    direction = 1
    for stage in range(1, stage_count + 1):
        keys = {k: (stage_count - stage) * starts[k] + stage * ends[k] for k in names}
        while any(keys[first] > keys[second] for first, second in itertools.pairwise(names)):
            yield from _run_bubble_pass(editor, names, keys, direction)
            direction = -direction


def _run_bubble_pass(
    editor: TreeEditor, names: list[str], keys: dict[str, int], direction: int
) -> Iterator[None]:
    """Swap the neighbours in `names` whose `keys` descend, in one pass in `direction`, ±1."""
    for k in range(len(names) - 1)[::direction]:
        if keys[names[k]] > keys[names[k + 1]]:
            moving, neighbor = names[k : k + 2][::direction]
            editor.move_center(moving)
            editor.swap_nodes(neighbor)
            names[k], names[k + 1] = names[k + 1], names[k]
            yield None


def _count_inversions(current: Sequence[str], target: Sequence[str]) -> int:
    indices = {name: index for index, name in enumerate(target)}
    earlier: list[int] = []
    count = 0
    for name in current:
        index = bisect.bisect(earlier, indices[name])
        count += len(earlier) - index
        earlier.insert(index, indices[name])
    return count


def _read_order(order: Any, names: list[str]) -> list[str]:
    if isinstance(order, str):
        order = order.split()
    is_scalar = getattr(order, "ndim", 1) == 0
    if is_scalar or isinstance(order, (set, frozenset)) or not isinstance(order, Iterable):
        raise ArgumentTypeError(
            f"order must be a sequence of node names or indices, not {order!r}."
        )
    known_names = dict.fromkeys(names)
    result = []
    for item in order:
        if isinstance(item, (str, tuple)):
            result.append(check_name(item, known_names, "node"))
        elif not is_integer(item):
            raise ArgumentTypeError(f"order must hold node names or indices, not {item!r}.")
        elif -len(names) <= item < len(names):
            result.append(names[item])
        else:
            raise OutOfBoundsError(f"order has the index {item}, but train has {len(names)} nodes.")
    counts = Counter(result)
    for name in names:
        if counts[name] != 1:
            raise ArgumentError(
                f"order must list each of the {len(names)} nodes once, but lists {name!r} "
                f"{counts[name]} times."
            )
    return result


def _select_limits(train: Network, options: TruncationOptions, swap_count: int) -> SplitLimits:
    sizes = train.bonds
    rounding_error = select_rounding_error(options.eps, options.rtol, swap_count + len(sizes))
    max_rank = max(map(options.get_max_rank, sizes), default=UNLIMITED)
    if max_rank < UNLIMITED:
        max_rank = max(oversample_rank(max_rank), MAX_EXACT_RANK, *sizes.values())
    step_error = SWAP_RTOL_SHARE * options.rtol / max(swap_count, 1)
    return SplitLimits(rounding_error, step_error, MAX_EXACT_RANK, max_rank)


def _build_train(editor: TreeEditor, train: Network, walk: Walk, names: list[str]) -> Network:
    """Return the sorted train, with the bond labels and positions along `walk`."""
    builder = editor.builder
    nodes = {}
    for k, name in enumerate(names):
        renaming = {
            builder.list_shared_bonds(name, names[index])[0]: walk.bonds[min(k, index)]
            for index in (k - 1, k + 1)
            if 0 <= index < len(names)
        }
        node = builder.nodes[name].rename_labels(renaming)
        outputs = [label for label in train.nodes[name].labels if label in builder.outputs]
        labels = (*walk.bonds[max(k - 1, 0) : k], *outputs, *walk.bonds[k : k + 1])
        array = permute_axes(node.array, find_permutation(node.labels, labels))
        nodes[name] = Node(array, labels, train.nodes[walk.names[k]].pos, node.isometry)
    return assemble_network(nodes, train.outputs, builder.exponent)
