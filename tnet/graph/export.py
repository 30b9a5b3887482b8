"""A network as a networkx graph."""

lazy import networkx as nx

from tnet.graph.constructors import scale_for_export
from tnet.graph.network import Network, require_network


def to_networkx(net: Network) -> nx.MultiGraph:
    """Convert a network to a multigraph, which also serves as its pattern.

    Parameters
    ----------
    net : Network
        The network.

    Returns
    -------
    networkx.MultiGraph
        A node has the attributes `array` (with the exponent multiplied in), `labels`, `modes` (the
        indices of its outputs) and, if it has a position, `pos`. A bond or a trace is an edge keyed
        by its label, with `label` and `size`. A hyperedge is an extra vertex `("hyperedge", label)`
        that is joined to its nodes. The graph has the attribute `outputs`.

    Raises
    ------
    RangeError
        If the exponent does not fit in the arrays.

    Examples
    --------
    >>> import numpy as np, tnet
    >>> graph = to_networkx(tnet.from_einsum("ab,bc", np.ones((2, 3)), np.ones((3, 4))))
    >>> list(graph.edges(keys=True, data="size"))
    [('T0', 'T1', 'b', 3)]
    """
    nodes = require_network(net).nodes
    graph = nx.MultiGraph(outputs=net.outputs)
    output_indices = {label: index for index, label in enumerate(net.outputs)}
    arrays = scale_for_export([node.array for node in nodes.values()], net.exponent)
    for (name, node), array in zip(nodes.items(), arrays):
        modes = [output_indices[label] for label in node.labels if label in output_indices]
        graph.add_node(name, array=array, labels=node.labels, modes=modes)
        if node.pos is not None:
            graph.nodes[name]["pos"] = node.pos
    for label, size, names in net.edges.values():
        if len(names) == 2 and label not in output_indices:
            graph.add_edge(*names, key=label, label=label, size=size)
        elif len(names) > 1:
            graph.add_node(("hyperedge", label), label=label, size=size, modes=[])
            graph.nodes["hyperedge", label]["hyperedge"] = label not in output_indices
            for name in names:
                graph.add_edge(name, ("hyperedge", label), label=label, size=size)
    return graph
