"""The singular values and vectors of a network that is cut at a bond."""

from typing import Any

lazy import networkx as nx

from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import use_full_precision
from tnet.errors import StructureError
from tnet.formatting import format_list
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Network, assemble_network, require_network
from tnet.graph.trees import build_spanning_tree, find_loop
from tnet.linalg.factorizations import compute_r_factor, compute_svd
from tnet.linalg.products import apply_mode_product, refold_matrix, unfold_array
from tnet.linalg.scaled import Scaled
from tnet.rewrites.cancellation import center_tree
from tnet.rewrites.gauge import move_center, reduce_to_tree, require_bond, require_tree
from tnet.rewrites.steps import merge_nodes


@refuse_gradients
@use_full_precision
def svd(net: Network, label: str, scaled: bool = False) -> tuple[Network, Any, Network]:
    """Compute the SVD of the matrix that a network becomes when one bond is cut.

    QR propagates to the bond from both sides, and only a small matrix there is factored, so a
    train of p cores with mode size d and rank R costs O(p·d·R³).

    Parameters
    ----------
    net : Network
        The network. Loops that do not pass through `label` are contracted first.
    label : str
        The bond to cut.
    scaled : bool, default False
        Return the singular values as a `Scaled`, which has no limit on its magnitude.

    Returns
    -------
    u : Network
        The side with the first output of `net`. Its last output is `label`.
    s : array or Scaled
        The singular values, in descending order.
    vh : Network
        The other side. Its first output is `label`.

    Raises
    ------
    StructureError
        If `label` is not a bond, or lies on a loop.
    RangeError
        If the singular values do not fit in the dtype, and `scaled` is False.
    GradientError
        If an array tracks gradients.

    Examples
    --------
    >>> import tnet
    >>> u, s, vh = svd(tnet.random(tnet.patterns.chain(4), 2, rank=3, rng=0), "r1")
    >>> u.outputs, s.shape, vh.outputs
    (('i0', 'i1', 'r1'), (3,), ('r1', 'i2', 'i3'))
    """
    builder = NetworkBuilder(net)
    label = builder.check_label(label)
    require_bond(builder, label)
    if loop := find_loop(builder, label):
        raise StructureError(
            f"Edge {label!r} lies on a loop ({format_list(loop)}), so cutting it does not "
            "separate the network. Use truncate()."
        )
    tree = reduce_to_tree(builder, builder.incidence[label][0])
    if tree is None:
        _contract_loops(builder)
        tree = require_tree(builder, builder.incidence[label][0], "it has no SVD")
    move_center(builder, tree)
    values = _diagonalize_bond(builder, tree.root, label)
    left, right = _cut_bond(builder, tree.root, label)
    return left, _export_values(values, scaled), right


@refuse_gradients
@use_full_precision
def spectra(net: Network, scaled: bool = False) -> dict[str, Any]:
    """Compute the singular values at every bond of a tree.

    It costs one QR sweep to the centre, and then one small SVD for each bond.

    Parameters
    ----------
    net : Network
        A tree or a forest.
    scaled : bool, default False
        Return each spectrum as a `Scaled`, which has no limit on its magnitude.

    Returns
    -------
    dict of str to array or Scaled
        The singular values in descending order, by bond, in the order of `net.bonds`.

    Raises
    ------
    StructureError
        If `net` has a loop or a hyperedge.
    RangeError
        If the singular values do not fit in the dtype, and `scaled` is False.
    GradientError
        If an array tracks gradients.

    Examples
    --------
    >>> import numpy as np, tnet
    >>> spectra(tnet.tt_svd(np.diag([3.0, 4.0])).network)
    {'r0': array([4., 3.])}
    """
    root = require_network(net).center or next(iter(net.nodes))
    builder, tree, _ = center_tree(net, root, "its bonds have no singular values")
    nodes = builder.nodes
    # For each node from the root to the current one, the array that it would have as the centre.
    center_arrays = [nodes[root].array]
    values = {}
    for (child, label, parent), is_downward in tree.iterate_tour():
        if not is_downward:
            center_arrays.pop()
            continue
        matrix = unfold_array(center_arrays[-1], nodes[parent].labels.index(label))
        _, s, vh = compute_svd(compute_r_factor(matrix))
        axis = nodes[child].labels.index(label)
        center_arrays.append(apply_mode_product(nodes[child].array, axis, s[:, None] * vh))
        values[label] = _export_values(Scaled(s, builder.exponent), scaled)
    return {label: values[label] for label in net.bonds if label in values}


def _export_values(values: Scaled, scaled: bool) -> Any:
    return values if scaled else values.value("The largest singular value", "Pass scaled=True.")


def _diagonalize_bond(builder: NetworkBuilder, center: str, bond: str) -> Scaled:
    """Make both ends of `bond` isometries toward it, and return its singular values."""
    node = builder.nodes[center]
    axis = node.labels.index(bond)
    u, s, vh = compute_svd(unfold_array(node.array, axis))
    builder.set_array(center, refold_matrix(u, node.array.shape, axis), isometry=bond)
    neighbor_name = builder.get_neighbor(bond, center)
    neighbor = builder.nodes[neighbor_name]
    array = apply_mode_product(neighbor.array, neighbor.labels.index(bond), vh)
    builder.set_array(neighbor_name, array, isometry=bond)
    return Scaled(s, builder.exponent)


def _cut_bond(builder: NetworkBuilder, root: str, bond: str) -> tuple[Network, Network]:
    """Return both sides of a bond of `root`: first that of the first output, or else of `root`."""
    subtree = set(
        build_spanning_tree(builder, builder.get_neighbor(bond, root), [bond]).list_nodes()
    )
    output_nodes = {label: builder.incidence[label][0] for label in builder.outputs}
    is_subtree_left = next(iter(output_nodes.values()), root) in subtree
    nodes = builder.export_nodes()
    left = {name: node for name, node in nodes.items() if (name in subtree) == is_subtree_left}
    right = {name: node for name, node in nodes.items() if name not in left}
    left_outputs = [label for label, name in output_nodes.items() if name in left]
    right_outputs = [label for label, name in output_nodes.items() if name in right]
    return (
        assemble_network(left, [*left_outputs, bond]),
        assemble_network(right, [bond, *right_outputs]),
    )


def _contract_loops(builder: NetworkBuilder) -> None:
    """Merge each group of nodes that no single bond separates, which leaves a forest."""
    graph = nx.Graph()
    graph.add_nodes_from(builder.nodes)
    for label, names in builder.incidence.items():
        # A label's vertex is a tuple, so that it differs from a node of the same name.
        graph.add_edges_from((name, (label,)) for name in names)
    bridge_vertices = [end for edge in nx.bridges(graph) for end in edge if isinstance(end, tuple)]
    graph.remove_nodes_from([vertex for vertex in bridge_vertices if builder.is_bond(vertex[0])])
    for component in list(nx.connected_components(graph)):
        members = [name for name in builder.nodes if name in component]
        if len(members) > 1:
            merge_nodes(builder, members, members[0])
