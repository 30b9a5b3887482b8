"""Trains and rings from lists of cores, and back."""

from collections.abc import Iterable, Mapping

from tnet.backend.arrays import copy_array, permute_axes
from tnet.backend.conversion import read_array
from tnet.backend.namespaces import Array
from tnet.errors import ArgumentTypeError, RangeError, StructureError
from tnet.graph.network import Network, get_graph, require_network
from tnet.graph.node import Node
from tnet.graph.paths import find_path_or_cycle
from tnet.graph.pattern_structures import build_line_structure
from tnet.linalg.spans import distribute_exponent


def tensor_train(cores: Iterable[Array], *, copy: bool = True) -> Network:
    """Build a tensor train from its cores.

    Parameters
    ----------
    cores : iterable of array_like
        Arrays of shape (left, mode, right). The outer ranks must be 1 and are dropped; the end
        cores may also come without them.
    copy : bool, default True
        With False, the arrays are shared with the caller, who must not modify them afterwards.

    Returns
    -------
    Network
        Nodes `G0`, `G1`, …, with outputs `i0`, `i1`, … and bonds `r0`, `r1`, ….

    Raises
    ------
    StructureError
        If a core has the wrong number of axes, two ranks differ, or an outer rank is not 1.

    References
    ----------
    I. V. Oseledets, "Tensor-train decomposition", SIAM Journal on Scientific Computing, 2011.

    Examples
    --------
    >>> import numpy as np
    >>> tensor_train([np.ones((1, 2, 3)), np.ones((3, 4, 1))])
    Network of 2 nodes, 18 float64 parameters
      outputs  i0:2, i1:4
      G0       i0:2, r0:3
      G1       r0:3, i1:4
    """
    return build_train(cores, ["i"], copy)


def tensor_ring(cores: Iterable[Array], *, copy: bool = True) -> Network:
    """Build a tensor ring from its cores.

    Parameters
    ----------
    cores : iterable of array_like
        Arrays of shape (left, mode, right). The last right rank equals the first left rank.
    copy : bool, default True
        With False, the arrays are shared with the caller, who must not modify them afterwards.

    Returns
    -------
    Network
        Nodes `G0`, `G1`, …, with outputs `i0`, `i1`, … and bonds `r0`, `r1`, …, of which the last
        closes the ring.

    Raises
    ------
    StructureError
        If a core does not have three axes, or two ranks differ.

    References
    ----------
    Q. Zhao, G. Zhou, S. Xie, L. Zhang and A. Cichocki, "Tensor ring decomposition",
    arXiv:1606.05535, 2016.

    Examples
    --------
    >>> import numpy as np
    >>> tensor_ring([np.ones((2, 5, 3)), np.ones((3, 5, 4)), np.ones((4, 5, 2))]).bonds
    {'r0': 3, 'r1': 4, 'r2': 2}
    """
    arrays = _read_cores(cores)
    for index, array in enumerate(arrays):
        _require_axis_count(index, array, 3)
    ring = build_line_structure(len(arrays), closed=True)
    nodes = {
        name: (array, spec.labels, spec.pos)
        for (name, spec), array in zip(ring.nodes.items(), arrays)
    }
    return Network(nodes, ring.outputs, copy=copy)


def cores(net: Network) -> list[Array]:
    """Return the cores of a train or a ring, with the network's exponent multiplied in.

    Parameters
    ----------
    net : Network
        A train or a ring. Its outputs must be listed core by core or, as an operator's are, all
        rows before all columns. `tt_matrix` reads a list of cores in the second way.

    Returns
    -------
    list of array
        New arrays of shape (left, mode, right), in the order of `net.outputs`. A node with several
        outputs has them all between left and right.

    Raises
    ------
    StructureError
        If `net` is neither a train nor a ring, or its outputs are in another order.
    RangeError
        If the exponent does not fit in the arrays.

    Examples
    --------
    >>> import numpy as np
    >>> [core.shape for core in cores(tensor_train([np.ones((2, 3)), np.ones((3, 4))]))]
    [(1, 2, 3), (3, 4, 1)]
    """
    path = find_path_or_cycle(get_graph(require_network(net)))
    if path is None:
        raise StructureError("Only a train or a ring has cores. Read other arrays from net.nodes.")
    names, bonds = path
    right_bonds: list[str | None] = [*bonds] if len(bonds) == len(names) else [*bonds, None]
    output_indices = {label: index for index, label in enumerate(net.outputs)}
    arrays = []
    node_outputs = []
    for index, name in enumerate(names):
        node = net.nodes[name]
        outputs = _list_node_outputs(node, output_indices)
        arrays.append(_export_core(node, right_bonds[index - 1], outputs, right_bonds[index]))
        node_outputs.append(outputs)
    _require_core_order(net.outputs, node_outputs)
    return scale_for_export(arrays, net.exponent)


def build_train(cores: Iterable[Array], prefixes: list[str], copy: bool) -> Network:
    """Return a train whose core k has an output for each of `prefixes`, with k appended."""
    arrays = _read_cores(cores)
    last = len(arrays) - 1
    nodes = {}
    for index, array in enumerate(arrays):
        labels = [f"{prefix}{index}" for prefix in prefixes]
        if index > 0:
            labels.insert(0, f"r{index - 1}")
        if index < last:
            labels.append(f"r{index}")
        if array.ndim != len(labels):
            _require_axis_count(index, array, len(prefixes) + 2)
            array = _drop_outer_ranks(index, array, is_last=index == last)
        nodes[f"G{index}"] = (array, labels, (index, 0))
    outputs = [f"{prefix}{index}" for prefix in prefixes for index in range(len(arrays))]
    return Network(nodes, outputs, copy=copy)


def scale_for_export(arrays: list[Array], exponent: int) -> list[Array]:
    """Return a network's `arrays` with `2**exponent` shared among them, or raise `RangeError`."""
    scaled_arrays = distribute_exponent(arrays, exponent) if exponent else arrays
    if scaled_arrays is None:
        raise RangeError(f"The scale 2**{exponent} does not fit in {len(arrays)} plain arrays.")
    return scaled_arrays


def _read_cores(cores: Iterable[Array]) -> list[Array]:
    if not isinstance(cores, Iterable):
        raise ArgumentTypeError(f"cores must be a list of arrays, not {type(cores).__name__}.")
    return [read_array(core, f"Core {index}") for index, core in enumerate(cores)]


def _require_axis_count(index: int, array: Array, axis_count: int) -> None:
    if array.ndim != axis_count:
        axes = "(left, mode, right)" if axis_count == 3 else "(left, row, column, right)"
        raise StructureError(f"Core {index} has shape {tuple(array.shape)}, but must be {axes}.")


def _drop_outer_ranks(index: int, array: Array, is_last: bool) -> Array:
    shape = tuple(array.shape)
    if (index == 0 and shape[0] != 1) or (is_last and shape[-1] != 1):
        raise StructureError(
            f"Core {index} has shape {shape}, but a train's outer ranks are 1. "
            "Use tensor_ring() to close the loop."
        )
    start = 1 if index == 0 else 0
    stop = -1 if is_last else None
    return array.reshape(shape[start:stop])


def _list_node_outputs(node: Node, output_indices: Mapping[str, int]) -> list[str]:
    outputs = [label for label in node.labels if label in output_indices]
    return sorted(outputs, key=output_indices.__getitem__)


def _export_core(node: Node, left: str | None, outputs: list[str], right: str | None) -> Array:
    """Return a copy with axes (left, *outputs, right), of size 1 for a bond that is None."""
    labels = node.labels
    axes = [labels.index(label) for label in outputs]
    if left is not None:
        axes.insert(0, labels.index(left))
    if right is not None:  # In a ring of one core, the left bond has the same label.
        axes.append(len(labels) - 1 - labels[::-1].index(right))
    array = copy_array(permute_axes(node.array, axes))
    shape = list(array.shape)
    if left is None:
        shape.insert(0, 1)
    if right is None:
        shape.append(1)
    return array.reshape(shape)


def _require_core_order(outputs: tuple[str, ...], node_outputs: list[list[str]]) -> None:
    by_node = [label for labels in node_outputs for label in labels]
    by_axis = [label for labels in zip(*node_outputs) for label in labels]
    if list(outputs) not in (by_node, by_axis):
        raise StructureError(
            "The outputs are not in the order of the cores, so the list would stand for a "
            f"transposed tensor. Reorder them first: net.with_outputs({by_node[:4]} + ...)."
        )
