"""Conversions to and from TensorLy's decompositions."""

import itertools
from typing import Any

lazy import tensorly

from tnet.backend.arrays import build_identity, copy_array, permute_axes
from tnet.backend.namespaces import Array
from tnet.errors import ArgumentTypeError, StructureError
from tnet.formatting import format_list
from tnet.graph.builder import NetworkBuilder
from tnet.graph.constructors import build_train, cores, scale_for_export, tensor_ring, tensor_train
from tnet.graph.network import Network, get_graph
from tnet.graph.node import Node
from tnet.graph.paths import Walk, find_path_or_cycle
from tnet.graph.topology import find_permutation
from tnet.rewrites.steps import merge_nodes, sum_local_labels


def to_tensorly(net: Network) -> Any:
    """Convert a train, a ring, an operator or a star to TensorLy.

    A train or ring is rewritten, exactly, to have one output on each core, unless it is an
    operator: a train whose outputs are its rows and then its columns.

    Parameters
    ----------
    net : Network
        A network of one of those shapes, with at least one output.

    Returns
    -------
    TTTensor, TRTensor, TTMatrix or TuckerTensor
        A decomposition whose `to_tensor()` has the axes of `net.outputs`, scale included.

    Raises
    ------
    StructureError
        If TensorLy has no format for the graph, or for the order of the outputs.
    RangeError
        If the exponent does not fit into the arrays.
    ImportError
        If TensorLy is not installed.

    Examples
    --------
    >>> import tnet
    >>> to_tensorly(tnet.random(tnet.patterns.chain(3), 4, rank=2)).rank  # doctest: +SKIP
    (1, 2, 2, 1)
    """
    builder = NetworkBuilder(net)
    sum_local_labels(builder)
    net = builder.build_network()
    if (tucker := _convert_star(net)) is not None:
        return tucker
    net = _merge_nodes_without_outputs(net, _require_walk(net).names)
    walk = _require_walk(net)
    factors = cores(net)
    output_nodes = _list_output_nodes(net)
    if output_nodes == 2 * walk.names and not walk.is_closed:
        return tensorly.tt_matrix.TTMatrix(factors)
    run_count = len(list(itertools.groupby(output_nodes)))
    if run_count > len(walk.names):
        raise StructureError(
            f"TensorLy has no format for the outputs ({format_list(net.outputs)}) of this network. "
            "List them core by core with net.with_outputs()."
        )
    factors = [factor for core in factors for factor in _split_core(core)]
    if walk.is_closed:
        return tensorly.tr_tensor.TRTensor(factors)
    return tensorly.tt_tensor.TTTensor(factors)


def from_tensorly(other: Any) -> Network:
    """Convert a TensorLy decomposition.

    Parameters
    ----------
    other : TTTensor, TRTensor, TTMatrix, TuckerTensor or CPTensor
        The decomposition.

    Returns
    -------
    Network
        A network with copies of the factors, whose value is `other.to_tensor()`. The rank of a CP
        decomposition is a hyperedge.

    Raises
    ------
    ArgumentTypeError
        If `other` has another type.

    Examples
    --------
    >>> from tensorly.random import random_cp  # doctest: +SKIP
    >>> from_tensorly(random_cp((2, 3, 4), rank=5)).bonds  # doctest: +SKIP
    {'r': 5}
    """
    match type_name := type(other).__name__:
        case "TTTensor":
            return tensor_train(other.factors)
        case "TRTensor":
            return tensor_ring(other.factors)
        case "TTMatrix":
            return build_train(other.factors, ["i", "j"], copy=True)
        case "TuckerTensor":
            core, factors = other
            return _build_star(core, factors, [f"r{k}" for k in range(len(factors))])
        case "CPTensor":
            weights, factors = other
            matrices = [
                factor.reshape(len(factor), -1) for factor in factors
            ]  # Rank 1 is a vector.
            return _build_star(weights, matrices, ["r"] * len(matrices))
    raise ArgumentTypeError(f"other must be a TensorLy decomposition, not a {type_name}.")


def _build_star(center: Array | None, factors: list[Array], bonds: list[str]) -> Network:
    """Return the factors joined by `bonds`. The `center` of a CP decomposition may be None."""
    outputs = [f"i{k}" for k in range(len(factors))]
    nodes = {f"G{k}": (factor, [outputs[k], bonds[k]]) for k, factor in enumerate(factors)}
    if center is not None:
        nodes["C"] = (center, list(dict.fromkeys(bonds)))
    return Network(nodes, outputs)


def _list_output_nodes(net: Network) -> list[str]:
    """Return, for each output, the first node that has it."""
    incidence = get_graph(net).incidence
    return [incidence[label][0] for label in net.outputs]


def _require_walk(net: Network) -> Walk:
    walk = find_path_or_cycle(get_graph(net))
    if walk is None or not net.outputs:
        raise StructureError(
            "TensorLy holds only trains, rings, operators and stars that have outputs. "
            "Export other networks with to_einsum()."
        )
    return walk


def _merge_nodes_without_outputs(net: Network, names: list[str]) -> Network:
    """Return the train or ring along `names`, with each such node merged into a neighbour."""
    output_nodes = set(_list_output_nodes(net))
    target = next(name for name in names if name in output_nodes)
    groups: dict[str, list[str]] = {}
    for name in names:
        if name in output_nodes:
            target = name
        groups.setdefault(target, []).append(name)
    builder = NetworkBuilder(net)
    for target, group in groups.items():
        if len(group) > 1:
            merge_nodes(builder, group, target)
    return builder.build_network()


def _convert_star(net: Network) -> Any:
    """Return a `TuckerTensor` if `net` is a core with a matrix for each of two or more outputs."""
    leaf_names = _list_output_nodes(net)
    leaves = [net.nodes[name] for name in leaf_names]
    inner_names = net.nodes.keys() - leaf_names
    if len(inner_names) != 1 or len(leaves) < 2 or any(len(leaf.labels) != 2 for leaf in leaves):
        return None
    center = net.nodes[inner_names.pop()]
    bonds = [label for leaf in leaves for label in leaf.labels if label not in net.outputs]
    if len(bonds) != len(leaves) or sorted(bonds) != sorted(center.labels):
        return None
    arrays = [_copy_with_axes(center, bonds)]
    for leaf, output, bond in zip(leaves, net.outputs, bonds):
        arrays.append(_copy_with_axes(leaf, [output, bond]))
    core, *factors = scale_for_export(arrays, net.exponent)
    return tensorly.tucker_tensor.TuckerTensor((core, factors))


def _copy_with_axes(node: Node, labels: list[str]) -> Array:
    return copy_array(permute_axes(node.array, find_permutation(node.labels, labels)))


def _split_core(core: Array) -> list[Array]:
    """Return cores of shape (left, mode, right) whose product is `core`, of one or more modes.

    All but one are reshaped identities, so nothing is rounded. Each identity takes the smaller side
    of its unfolding, so none is larger than `core`.
    """
    if core.ndim == 3:
        return [core]
    shape = tuple(core.shape)
    left_rank, first_size, *_, last_size, right_rank = shape
    if left_rank * first_size <= last_size * right_rank:
        head = build_identity(left_rank * first_size, core).reshape(left_rank, first_size, -1)
        return [copy_array(head), *_split_core(core.reshape(-1, *shape[2:]))]
    tail = build_identity(last_size * right_rank, core).reshape(-1, last_size, right_rank)
    return [*_split_core(core.reshape(*shape[:-2], -1)), copy_array(tail)]
