"""QR propagation: moving the orthogonality centre of a tree."""

import itertools
import math

from tnet.backend.dtypes import get_precision
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import Array, get_namespace, to_numpy, use_full_precision
from tnet.contraction.execution import compute_node_spans
from tnet.environments.cache import gather_messages
from tnet.errors import StructureError
from tnet.formatting import format_list
from tnet.graph.builder import NetworkBuilder
from tnet.graph.local_edit import LocalEdit
from tnet.graph.network import Network
from tnet.graph.node import Node
from tnet.graph.topology import LabelledGraph
from tnet.graph.trees import (
    RootedTree,
    TreeEdge,
    build_spanning_forest,
    build_spanning_tree,
    find_loop,
    find_plain_tree,
)
from tnet.linalg.extended_range import (
    ExtendedRangeArray,
    extend_range,
    extract_exponents,
    replace_infinite_exponents,
    scale_by_exponents,
)
from tnet.linalg.factorizations import compute_qr
from tnet.linalg.products import (
    apply_mode_product,
    compute_squared_norm,
    refold_matrix,
    unfold_array,
)
from tnet.linalg.scaled import extract_exponent
from tnet.rewrites.balancing import compute_squared_term_norm
from tnet.rewrites.steps import orthogonalize_node, rescale_node, sum_local_labels

MIN_RELATIVE_PIVOT = 0.1
"""Little can cancel in a product with an R whose pivots exceed this fraction of their columns."""

MAX_PLAIN_SPAN_FRACTION = 1 / 3
"""A QR step multiplies the spans of a factor and a node, and the scale of either takes a third."""


@refuse_gradients
@use_full_precision
def qr(net: Network, label: str, toward: str) -> Network:
    """Factor the node at one end of a bond as Q·R, and move R across the bond.

    This works on any graph. It costs one QR factorization and one matrix product.

    Parameters
    ----------
    net : Network
        The network.
    label : str
        The bond. It keeps its label, and shrinks if it is larger than the number of rows of Q.
    toward : str
        The node at the other end, which absorbs R.

    Returns
    -------
    Network
        The same value, with the factored node marked as an isometry toward `label`.

    Raises
    ------
    StructureError
        If `label` is a hyperedge, a trace or an output, or `toward` is not one of its nodes.
    NonFiniteError
        If either node holds NaN or infinity.
    GradientError
        If an array tracks gradients.

    Examples
    --------
    >>> import tnet
    >>> net = tnet.random(tnet.patterns.chain(2), 4, rank=3, rng=0)
    >>> qr(net, "r0", toward="G1").center
    'G1'
    """
    edit = LocalEdit(net)
    label = edit.load_label(label)
    require_bond(edit, label)
    toward = edit.load_node(toward)
    if toward not in edit.incidence[label]:
        raise StructureError(
            f"Edge {label!r} joins {format_list(edit.incidence[label])}, not {toward}."
        )
    source = edit.load_node(edit.get_neighbor(label, toward))
    move_center(edit, RootedTree(toward, [TreeEdge(source, label, toward)]))
    return edit.finish_array_edit()


@refuse_gradients
@use_full_precision
def orthogonalize(net: Network, center: str | None = None) -> Network:
    """Make every node of a tree an isometry toward one node, which then carries the whole norm.

    It costs one QR factorization for each node that is not yet an isometry toward `center`.

    Parameters
    ----------
    net : Network
        A tree or a forest. The components that do not hold `center` are given norm 1.
    center : str, optional
        The orthogonality centre. By default, the first node.

    Returns
    -------
    Network
        The same value in canonical form.

    Raises
    ------
    StructureError
        If `net` has a loop or a hyperedge, and so no centre.
    NonFiniteError
        If a node that is factored holds NaN or infinity.
    GradientError
        If an array tracks gradients.

    Examples
    --------
    >>> import tnet
    >>> orthogonalize(tnet.random(tnet.patterns.star(3), 4, rank=2, rng=0), "C").center
    'C'
    """
    builder = NetworkBuilder(net)
    center = next(iter(builder.nodes)) if center is None else builder.check_node(center)
    move_center(builder, require_tree(builder, center, "it has no orthogonality centre"))
    return builder.build_network()


def require_bond(graph: LabelledGraph, label: str) -> None:
    """Raise `StructureError` unless `label` is summed between exactly two nodes."""
    if not graph.is_bond(label):
        role = "is an output" if label in graph.outputs else "is summed"
        raise StructureError(
            f"Edge {label!r} {role} on {format_list(graph.incidence[label])}. This needs a bond: "
            "an edge that is summed between exactly two nodes."
        )


def reduce_to_tree(builder: NetworkBuilder, root: str) -> RootedTree | None:
    """Return `builder` as a tree, or None if it has a loop or a hyperedge.

    Traces and sums within a node are taken, and dummy bonds join disconnected components.
    """
    if (tree := find_plain_tree(builder, root)) is not None:
        return tree
    if _find_hyperedge(builder) is not None:
        return None
    roots = [tree.root for tree in build_spanning_forest(builder, root, builder.outputs)]
    bond_count = sum(len(set(names)) == 2 for names in builder.incidence.values())
    if bond_count != len(builder.nodes) - len(roots):
        return None
    sum_local_labels(builder)
    for first, second in itertools.pairwise(roots):
        builder.add_dummy_bond(first, second)
    return build_spanning_tree(builder, root, builder.outputs)


def require_tree(builder: NetworkBuilder, root: str, consequence: str) -> RootedTree:
    """Return `reduce_to_tree(builder, root)`, or raise an error that ends with `consequence`."""
    if (tree := reduce_to_tree(builder, root)) is None:
        raise StructureError(
            f"{_describe_loop(builder)}, so the network is no tree and {consequence}."
        )
    return tree


def _find_hyperedge(graph: LabelledGraph) -> str | None:
    """Return a label that is summed on three or more nodes, or is an output of two or more."""
    for label, names in graph.incidence.items():
        if len(set(names)) > (1 if label in graph.outputs else 2):
            return label
    return None


def _describe_loop(graph: LabelledGraph) -> str:
    """Return a clause that names a hyperedge or a loop of a graph that is no forest."""
    if (label := _find_hyperedge(graph)) is not None:
        names = dict.fromkeys(graph.incidence[label])
        return f"Edge {label!r} is a hyperedge on {format_list(names)}"
    forest = build_spanning_forest(graph, next(iter(graph.nodes)))
    tree_labels = {edge.label for tree in forest for edge in tree.edges}
    label = next(
        label
        for label, names in graph.incidence.items()
        if len(set(names)) == 2 and label not in tree_labels
    )
    return f"Edge {label!r} lies on a loop ({format_list(find_loop(graph, label))})"


def move_center(builder: NetworkBuilder, tree: RootedTree) -> float:
    """Make each child an isometry toward its parent, from the leaves to the root.

    Return about the largest factor by which the terms of a sum exceeded its value in the sweep, or
    infinity if the magnitudes were too far apart to tell.
    """
    nodes = builder.nodes
    stale_tree = _select_stale_subtree(builder, tree)
    max_bits = MAX_PLAIN_SPAN_FRACTION * get_precision(builder.dtype).max_exponent
    spans = compute_node_spans([(name, nodes[name]) for name in stale_tree.list_nodes()])
    is_graded = any(high - low > max_bits for low, high in spans)
    cancellations: dict[str, float] = {}
    while stale_tree.edges and not is_graded:
        child, label, parent = stale_tree.edges.pop()
        old_parent = nodes[parent]
        r = orthogonalize_node(builder, child, label)
        magnitudes = abs(to_numpy(r))
        peaks = magnitudes.max(axis=0).tolist()
        is_graded = 0 < min(filter(None, peaks), default=0) < 2.0**-max_bits * max(peaks)
        if _has_small_pivot(magnitudes.diagonal().tolist(), peaks):
            ratio = _measure_cancellation(r, old_parent, label, nodes[parent].array)
            ratio *= cancellations.get(child, 1.0)
            cancellations[parent] = max(1.0, ratio * cancellations.get(parent, 1.0))
    if stale_tree.edges:
        _propagate_graded(builder, stale_tree)
    rescale_node(builder, tree.root)
    if nodes[tree.root].isometry is not None:
        nodes[tree.root] = nodes[tree.root]._replace(isometry=None)
    return math.inf if stale_tree.edges else max(cancellations.values(), default=1.0)


def _select_stale_subtree(builder: NetworkBuilder, tree: RootedTree) -> RootedTree:
    """Return the nodes that are not isometries toward their parent, and their ancestors."""
    stale_names: set[str] = set()
    for child, label, parent in reversed(tree.edges):
        if child in stale_names or builder.nodes[child].isometry != label:
            stale_names.update((child, parent))
    return RootedTree(tree.root, [edge for edge in tree.edges if edge.child in stale_names])


def _has_small_pivot(pivots: list[float], column_peaks: list[float]) -> bool:
    if len(pivots) < len(column_peaks):
        return True
    return any(pivot < MIN_RELATIVE_PIVOT * peak for pivot, peak in zip(pivots, column_peaks))


def _measure_cancellation(r: Array, node: Node, label: str, product: Array) -> float:
    """Return the norm of the terms of `product`, which is `r` applied to `node`, over its norm."""
    matrix = unfold_array(extract_exponent(node.array).mantissa, node.labels.index(label))
    squared_term_norm = compute_squared_term_norm(r, matrix)
    if squared_norm := compute_squared_norm(product):
        return math.sqrt(squared_term_norm / squared_norm)
    return math.inf if squared_term_norm else 1.0


def _propagate_graded(builder: NetworkBuilder, tree: RootedTree) -> None:
    """Run the QR sweep with R factors that have one exponent for each column.

    In a sum of long trains, the terms' partial norms can differ by more than the range of floats
    in the middle, and be equal again at the end.
    """

    def factor_node(
        name: str, bond: str, incoming: dict[str, ExtendedRangeArray]
    ) -> ExtendedRangeArray:
        node = builder.nodes[name]
        array, slice_exponents = _absorb_graded_factors(node, bond, incoming)
        axis = node.labels.index(bond)
        q, r = compute_qr(unfold_array(array, axis))
        builder.set_array(name, refold_matrix(q, array.shape, axis), isometry=bond)
        column_exponents = get_namespace(r).max(extract_exponents(r), axis=0)
        mantissa = scale_by_exponents(r, -replace_infinite_exponents(column_exponents))
        return ExtendedRangeArray(mantissa, column_exponents + slice_exponents.reshape(-1))

    factors = gather_messages(tree, factor_node)
    array, exponent = _absorb_graded_factors(builder.nodes[tree.root], None, factors)
    builder.set_array(tree.root, array)
    builder.exponent += int(replace_infinite_exponents(exponent).reshape(()))


def _absorb_graded_factors(
    node: Node, bond: str | None, factors: dict[str, ExtendedRangeArray]
) -> ExtendedRangeArray:
    """Return `node` times `factors`, with an exponent for each index of `bond`, or one for all."""
    mantissa, exponents = extend_range(node.array)
    for label, factor in factors.items():
        shape = [-1 if other == label else 1 for other in node.labels]
        exponents = exponents + factor.exponent.reshape(shape)
    other_axes = tuple([axis for axis, label in enumerate(node.labels) if label != bond])
    slice_exponents = get_namespace(mantissa).max(exponents, axis=other_axes, keepdims=True)
    array = scale_by_exponents(mantissa, exponents - replace_infinite_exponents(slice_exponents))
    for label, factor in factors.items():
        array = apply_mode_product(array, node.labels.index(label), factor.mantissa)
    return ExtendedRangeArray(array, slice_exponents)
