"""The names and labels of the networks in a search, and their conversion to those of its input."""

import itertools
from collections.abc import Sequence

from tnet.graph.builder import NetworkBuilder
from tnet.graph.names import make_unique_name
from tnet.graph.network import Network, assemble_network, get_graph
from tnet.graph.node import Node
from tnet.graph.paths import find_path_or_cycle


def relabel_network(net: Network, outputs: Sequence[str]) -> Network:
    """Return `net` with these outputs, and with its other labels numbered as `r0`, `r1`, …."""
    unused_labels = (f"r{k}" for k in itertools.count() if f"r{k}" not in outputs)
    renaming = dict(zip(net.bonds, unused_labels)) | dict(zip(net.outputs, outputs))
    nodes = {name: node.rename_labels(renaming) for name, node in net.nodes.items()}
    return assemble_network(nodes, outputs, net.exponent)


def rename_nodes_by_mode(net: Network) -> Network | None:
    """Return `net` with nodes `G{mode}` and `B0`, `B1`, …, or None if a search cannot edit it."""
    graph = get_graph(net)
    owners = [graph.incidence[label] for label in net.outputs]
    names = {ends[0]: f"G{mode}" for mode, ends in enumerate(owners) if len(ends) == 1}
    if len(names) < len(owners) or not all(map(graph.is_bond, net.bonds)):
        return None
    inner_names = (f"B{k}" for k in itertools.count())
    nodes = {names.get(name) or next(inner_names): node for name, node in net.nodes.items()}
    return assemble_network(nodes, net.outputs, net.exponent)


def close_chain(net: Network) -> Network:
    """Return a chain of three or more nodes, or a ring, as a ring with its nodes in order."""
    walk = find_path_or_cycle(get_graph(net))
    assert walk is not None
    builder = NetworkBuilder(net)
    if not walk.is_closed and len(walk.names) > 2:
        bond = make_unique_name("r", builder.incidence)
        first = builder.nodes[walk.names[0]]
        last = builder.nodes[walk.names[-1]]
        builder.set_node(walk.names[0], Node(first.array[None], (bond, *first.labels)))
        builder.set_node(walk.names[-1], Node(last.array[..., None], (*last.labels, bond)))
    return builder.build_network(walk.names)
