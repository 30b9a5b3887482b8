"""A network from a networkx graph whose nodes have arrays."""

import itertools
from collections.abc import Hashable
from typing import Any

lazy import networkx as nx

from tnet.backend.arrays import permute_axes
from tnet.backend.conversion import read_array
from tnet.errors import ArgumentTypeError, StructureError
from tnet.formatting import format_list
from tnet.graph.names import read_labels
from tnet.graph.network import Network
from tnet.graph.topology import find_permutation


def from_networkx(graph: nx.Graph) -> Network:
    """Build a network from a graph whose nodes have arrays. This inverts `to_networkx`.

    Parameters
    ----------
    graph : networkx.Graph or networkx.MultiGraph
        Each node has an `array` attribute, and optionally `labels` and `pos`. Without `labels`, its
        axes are its edges, in the order of `graph.edges(node)`, and any further axes are outputs. A
        vertex `("hyperedge", label)` joins its neighbours. The graph's `outputs` attribute, if any,
        gives the outputs.

    Returns
    -------
    Network
        A network with copies of the arrays.

    Raises
    ------
    ArgumentTypeError
        If `graph` is not an undirected networkx graph.
    StructureError
        If a node has no array, or the axis order is ambiguous. networkx reorders a node's edges
        when it copies a graph, so a graph whose copy would be another tensor needs `labels`.

    Examples
    --------
    >>> import networkx as nx, numpy as np
    >>> graph = nx.path_graph(2)
    >>> nx.set_node_attributes(graph, {0: np.ones((3, 2)), 1: np.ones(3)}, "array")
    >>> from_networkx(graph).shape
    (2,)
    """
    if not hasattr(graph, "is_multigraph") or graph.is_directed():
        raise ArgumentTypeError(
            f"graph must be an undirected networkx graph, not a {type(graph).__name__}."
        )
    edge_labels: dict[Hashable, str] = {}
    net = Network(_read_nodes(graph, edge_labels), graph.graph.get("outputs"))
    if edge_labels:
        _check_axis_order(net, _read_nodes(graph.copy(), edge_labels))
    return net


def _is_hyperedge(vertex: Hashable) -> bool:
    return isinstance(vertex, tuple) and vertex[:1] == ("hyperedge",)


def _read_nodes(graph: nx.Graph, edge_labels: dict[Hashable, str]) -> dict[Any, Any]:
    """Return `(array, labels, pos)` by node, and add the generated labels to `edge_labels`."""
    explicit_labels = {
        name: read_labels(labels)
        for name, labels in graph.nodes(data="labels")
        if labels is not None
    }
    used_labels = {label for labels in explicit_labels.values() for label in labels}
    output_labels = (label for k in itertools.count() if (label := f"i{k}") not in used_labels)
    nodes = {}
    for name, attributes in graph.nodes.items():
        if _is_hyperedge(name):
            continue
        if "array" not in attributes:
            raise StructureError(f"Node {name!r} has no 'array' attribute.")
        array = read_array(attributes["array"], f"Node {name!r}")
        labels = explicit_labels.get(name)
        if labels is None:
            labels = _label_edges(graph, name, edge_labels, explicit_labels)
            labels += tuple(itertools.islice(output_labels, max(array.ndim - len(labels), 0)))
        nodes[name] = (array, labels, attributes.get("pos"))
    return nodes


def _label_edges(
    graph: nx.Graph,
    name: Hashable,
    edge_labels: dict[Hashable, str],
    explicit_labels: dict[Hashable, tuple[str, ...]],
) -> tuple[str, ...]:
    """Return the label of each edge of node `name`. A self-loop has two axes."""
    labels = []
    edges = graph.edges(name, keys=True) if graph.is_multigraph() else graph.edges(name)
    for _, neighbor, *key in edges:
        if _is_hyperedge(neighbor):
            edge = neighbor
            endpoints = list(graph[neighbor])
        else:
            edge = (frozenset((name, neighbor)), *key)
            endpoints = [neighbor]
        label = edge_labels.setdefault(edge, f"r{len(edge_labels)}")
        for endpoint in endpoints:
            if endpoint in explicit_labels and label not in explicit_labels[endpoint]:
                raise StructureError(
                    f"Node {endpoint!r} has a 'labels' attribute but its neighbor {name!r} has "
                    f"none, so their edge has no axis on {endpoint!r}. Set 'labels' on both nodes "
                    "or on neither."
                )
        labels += [label, label] if neighbor == name else [label]
    return tuple(labels)


def _check_axis_order(net: Network, copied_nodes: dict[Any, Any]) -> None:
    """Raise if the nodes read from a copy of the graph form a different tensor than `net`."""
    try:
        copied = Network(copied_nodes, net.outputs, copy=False)
    except StructureError:
        return  # The bond sizes exclude the copy's axis order.
    for name, node in net.nodes.items():
        labels = copied.nodes[name].labels
        if labels == node.labels:
            continue
        transposed = permute_axes(node.array, find_permutation(node.labels, labels))
        if transposed.shape != node.array.shape or not (transposed == node.array).all():
            raise StructureError(
                f"The axis order of node {name!r} is ambiguous: its edges give "
                f"({format_list(node.labels)}) in `graph` but ({format_list(labels)}) in "
                "`graph.copy()`. Give every node a 'labels' attribute with one label for each axis."
            )
