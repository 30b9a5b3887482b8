"""Merging two nodes, and splitting one."""

import math
from collections.abc import Sequence

from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import Array, get_namespace, to_numpy, use_full_precision
from tnet.errors import StructureError
from tnet.graph.builder import NetworkBuilder
from tnet.graph.local_edit import LocalEdit
from tnet.graph.names import Labels, make_unique_name, read_name
from tnet.graph.network import Approximation, Network, get_origin, get_reference_array
from tnet.graph.node import Node
from tnet.linalg.extended_range import (
    extract_exponents,
    replace_infinite_exponents,
    scale_by_exponents,
)
from tnet.linalg.factorizations import compute_householder_qr, compute_pivoted_qr, compute_svd
from tnet.linalg.truncation import ErrorBudget, MaxRank, TruncationOptions
from tnet.rewrites.balancing import MAX_HARMLESS_CANCELLATION, has_bad_gauge
from tnet.rewrites.cancellation import center_tree, condition_loops, convert_with_error
from tnet.rewrites.gauge import move_center, reduce_to_tree
from tnet.rewrites.halves import adapt_halves, plan_halves
from tnet.rewrites.metric_truncation import build_environment_factorizer
from tnet.rewrites.steps import Factorizer, Halves, build_svd_factorizer, merge_nodes, split_node
from tnet.validation import check_option


@use_full_precision
def merge(net: Network, a: str, b: str, name: str | None = None) -> Network:
    """Contract two nodes into one, and keep the value.

    Labels that no other node holds are summed, unless they are outputs. It costs one contraction
    of two arrays. The other nodes are shared, and only the first edit of a network visits them.

    Parameters
    ----------
    net : Network
        The network.
    a, b : str
        Two different nodes, which need not be neighbours.
    name : str, optional
        The name of the new node. By default, `"a+b"` with the two names.

    Returns
    -------
    Network
        The same value. The new node has the index of the earlier of the two in `nodes`.

    Raises
    ------
    StructureError
        If `a` or `b` is unknown, they are equal, or another node is called `name`.
    NonFiniteError
        If either node holds NaN or infinity.

    Examples
    --------
    >>> import tnet
    >>> merge(tnet.random(tnet.patterns.chain(3), 2, rank=3, rng=0), "G0", "G1").nodes["G0+G1"]
    Node(i0:2, i1:2, r1:3)
    """
    edit = LocalEdit(net)
    a = edit.load_node(a)
    b = edit.load_node(b)
    if a == b:
        raise StructureError(f"Merging takes two different nodes, not {a!r} twice.")
    if name is None:
        name = make_unique_name(f"{a}+{b}", edit.used_names)
    elif (name := read_name(name)) in edit.used_names and name not in (a, b):
        raise StructureError(f"There is a node {name!r} already.")
    are_neighbors = not set(edit.nodes[a].labels).isdisjoint(edit.nodes[b].labels)
    merge_nodes(edit, [a, b], name)
    return edit.finish_replacement([a, b], [name], keeps_tree=are_neighbors)


@refuse_gradients
@use_full_precision
def split(
    net: Network,
    node: str,
    left: Labels | None = None,
    max_rank: MaxRank = None,
    rtol: float | None = None,
    names: Sequence[str] | None = None,
    label: str | None = None,
    absorb: str = "right",
    local: bool = False,
) -> Approximation:
    """Factor a node into two by a truncated SVD, and report the error of the whole network.

    A lossless or `local` split costs one SVD. To truncate on a tree, the orthogonality centre
    first moves to the node, at one QR for each node on the way. Where there are loops, the node's
    environment is contracted, and the halves are fitted in its metric.

    Parameters
    ----------
    net : Network
        The network.
    node : str
        The node to split.
    left : labels, optional
        The labels of the first new node. By default, a merged node is split as it was before.
    max_rank : int, optional
        The largest size of the new bond. It takes precedence over `rtol`.
    rtol : float, optional
        The bound on the relative error. Without it and `max_rank`, only rounding error is dropped.
    names : sequence of two str, optional
        The names of the new nodes. By default, a merged node gets its old names back, and any
        other gets its name with the suffixes `_L` and `_R`.
    label : str, optional
        The label of the new bond. By default, a merged node gets its old label back.
    absorb : {"right", "left", "both"}, default "right"
        The half that takes the singular values. With `"both"`, each takes their square roots.
    local : bool, default False
        Measure `rtol` and the error on the node alone, and ignore the rest of the network.

    Returns
    -------
    Approximation
        The new network, and its relative error in the Frobenius norm.

    Raises
    ------
    StructureError
        If `node` or a label in `left` is unknown, or `names` or `label` is in use.
    ArgumentError
        If `left` is missing for a node that no merge made.
    AccuracyError
        If `max_rank` is None and rounding error exceeds `rtol`.
    GradientError
        If an array tracks gradients.

    Examples
    --------
    >>> import tnet
    >>> net = tnet.random(tnet.patterns.chain(3), 4, rank=3, rng=0)
    >>> split(merge(net, "G0", "G1"), "G0+G1", left=["i0"], max_rank=2).network.bonds
    {'r0': 2, 'r1': 3}
    """
    edit = LocalEdit(net)
    node = edit.load_node(node)
    check_option(absorb, "absorb", ("left", "right", "both"))
    halves = plan_halves(edit, node, left, names, label)
    options = TruncationOptions.read_arguments(max_rank, rtol, [halves.bond], edit.dtype)
    is_lossless = _is_lossless(edit.nodes[node], halves, options)
    is_local_edit = local or (is_lossless and not has_bad_gauge(edit, net.nodes, node))
    if is_local_edit or _move_center_locally(edit, node):
        budget = ErrorBudget(options, edit.dtype)
        factorizer = _build_factorizer(budget, halves.bond, is_lossless and not local)
        _split_and_absorb(edit, node, halves, factorizer, absorb)
        new_names = [halves.left.name, halves.right.name]
        network = edit.finish_replacement([node], new_names, keeps_tree=True)
        result = Approximation(network, budget.error)
    else:
        result = _split_globally(net, node, halves, options, is_lossless, absorb)
    options.require_met(result.error)
    return result


def _is_lossless(node: Node, halves: Halves, options: TruncationOptions) -> bool:
    if options.rtol or not options.max_ranks:
        return not options.rtol
    row_count = math.prod(map(node.get_size, halves.list_row_labels()))
    column_count = math.prod(node.array.shape) // row_count
    return options.get_max_rank(halves.bond) >= min(row_count, column_count)


def _move_center_locally(edit: LocalEdit, name: str) -> bool:
    """Make node `name` the centre. Return False, with `edit` unusable, if a local edit cannot."""
    tree = edit.load_unmarked_subtree(name)
    if tree is None:
        return False
    is_center = not tree.edges
    return is_center or move_center(edit, tree) <= MAX_HARMLESS_CANCELLATION


def _split_globally(
    net: Network,
    name: str,
    halves: Halves,
    options: TruncationOptions,
    is_lossless: bool,
    absorb: str,
) -> Approximation:
    """Split a node after a change of gauge that may affect every other node."""
    has_loops = reduce_to_tree(NetworkBuilder(net), name) is None
    if has_loops:
        conditioned, rounding_error = condition_loops(net, ())
        builder = NetworkBuilder(conditioned)
    else:
        builder, _, rounding_error = center_tree(net, name, "it has no centre")
    order = list(net.nodes)
    index = order.index(name)
    order[index : index + 1] = halves.left.name, halves.right.name
    if absorb == "left":  # The dummy bonds must go to the half that is no isometry.
        halves = _swap_halves(halves)
    halves = adapt_halves(halves, builder.nodes[name].labels)
    budget = ErrorBudget(options.deduct_error(rounding_error), builder.dtype)
    if has_loops and not is_lossless:
        factorizer = build_environment_factorizer(builder, name, halves, budget)
    else:
        factorizer = _build_factorizer(budget, halves.bond, is_lossless)
    _split_and_absorb(builder, name, halves, factorizer, "both" if absorb == "both" else "right")
    builder.origin = get_origin(net) or net.structure
    result = convert_with_error(builder.build_network(order), get_reference_array(net))
    return Approximation(result.network, math.hypot(budget.error, rounding_error, result.error))


def _swap_halves(halves: Halves) -> Halves:
    return Halves(halves.right, halves.left, halves.bond)


def _split_and_absorb(
    builder: NetworkBuilder, name: str, halves: Halves, factorizer: Factorizer, absorb: str
) -> None:
    """Split a node by `factorizer`, with the singular values on the side that `absorb` names."""

    def factor_symmetrically(matrix: Array) -> tuple[Array, Array]:
        basis, coefficients = factorizer(matrix)
        u, s, vh = compute_svd(coefficients)
        return basis @ (u * s**0.5), s[:, None] ** 0.5 * vh

    if absorb == "both":
        split_node(builder, name, halves, factor_symmetrically, isometry=False)
    else:
        split_node(builder, name, _swap_halves(halves) if absorb == "left" else halves, factorizer)


def _build_factorizer(budget: ErrorBudget, bond: str, equilibrate: bool) -> Factorizer:
    """Return a truncated SVD that, with `equilibrate`, keeps the digits of each row and column.

    A lossless split needs that, since another node may amplify a small row or column.
    """
    factorizer = build_svd_factorizer(budget, bond)

    def factor_matrix(matrix: Array) -> tuple[Array, Array]:
        if _is_well_scaled(matrix):
            return factorizer(matrix)
        return _factor_equilibrated(matrix, factorizer)

    return factor_matrix if equilibrate else factorizer


def _is_well_scaled(matrix: Array) -> bool:
    """Return whether no row or column is so small that an error relative to the whole harms it."""
    magnitudes = abs(to_numpy(matrix))
    peaks = magnitudes.max(axis=0).tolist() + magnitudes.max(axis=1).tolist()
    return bool(max(peaks) <= MAX_HARMLESS_CANCELLATION * min(peaks))


def _factor_equilibrated(matrix: Array, factorizer: Factorizer) -> tuple[Array, Array]:
    """Apply `factorizer` with all rows and columns scaled to a peak near 1, then scale back."""
    xp = get_namespace(matrix)
    exponents = extract_exponents(matrix)
    row_exponents = replace_infinite_exponents(xp.max(exponents, axis=1, keepdims=True))
    column_exponents = replace_infinite_exponents(xp.max(exponents - row_exponents, axis=0))
    basis, coefficients = factorizer(scale_by_exponents(matrix, -row_exponents - column_exponents))
    # With sorted rows and pivoted columns, QR keeps the digits of each row (Cox and Higham, 1998).
    row_order = (-row_exponents[:, 0]).argsort()
    graded_basis = scale_by_exponents(basis, row_exponents)[row_order]
    pivots = xp.asarray(compute_pivoted_qr(to_numpy(graded_basis))[1].tolist())
    q, r = compute_householder_qr(graded_basis[:, pivots])
    return q[row_order.argsort()], scale_by_exponents(r @ coefficients[pivots], column_exponents)
