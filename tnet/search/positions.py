"""Positions at which the result of a search is legible."""

lazy import networkx as nx

from tnet.graph.network import Network
lazy from tnet.diagram import circular
lazy from tnet.diagram.component_layouts import lay_out_grid


def assign_positions(net: Network) -> Network:
    """Return `net` with its mode nodes on a circle and its other nodes inside.

    The order on the circle has few crossings among the large bonds. Forests and grids get no
    positions, and lose any that they have, since the default layout suits them best.
    """
    graph = circular.build_weighted_graph(net)
    if nx.is_forest(graph) or _is_grid(graph):
        return net.with_positions(dict.fromkeys(net.nodes))
    mode_nodes = circular.list_mode_nodes(net)
    circle = circular.lay_out_circle(graph, mode_nodes, len(graph) - len(mode_nodes))
    positions = circular.add_inner_vertices(graph, circle)
    return net.with_positions({k: (positions[k].real, positions[k].imag) for k in net.nodes})


def _is_grid(graph: nx.Graph) -> bool:
    """Return whether `graph` is a ladder or a grid other than a ring of four."""
    has_several_loops = nx.is_connected(graph) and graph.number_of_edges() > len(graph)
    return has_several_loops and lay_out_grid(graph) is not None
