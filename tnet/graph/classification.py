"""The kind of graph that a network has once its bonds of size 1 are ignored."""

from typing import Literal

lazy import networkx as nx

from tnet.graph.network import Network

type Topology = Literal["train", "tree", "ring", "graph", "hypergraph"]


def classify_topology(net: Network) -> Topology:
    """Return the narrowest kind of graph that holds the labels of `net` with a size above 1.

    Parallel bonds count as one. Disconnected trains are a train, since bonds of size 1 join them.
    """
    ends = {label: set(edge.nodes) for label, edge in net.edges.items() if edge.size > 1}
    if any(len(names) + (label in net.outputs) > 2 for label, names in ends.items()):
        return "hypergraph"
    mode_nodes = {name for label in net.outputs for name in net.edges[label].nodes}
    graph = nx.Graph([tuple(names) for names in ends.values() if len(names) == 2])
    is_line = mode_nodes >= set(graph) and all(degree <= 2 for _, degree in graph.degree)
    if not graph or nx.is_forest(graph):
        return "train" if is_line else "tree"
    return "ring" if is_line and set(graph) == mode_nodes and nx.is_connected(graph) else "graph"


def count_loops(net: Network) -> int:
    """Return the number of independent loops, with bonds of size 1 and without traces."""
    graph = nx.Graph()
    for label, edge in net.edges.items():
        graph.add_edges_from((name, (label,)) for name in edge.nodes)
    return int(graph.number_of_edges() - len(graph) + nx.number_connected_components(graph))
