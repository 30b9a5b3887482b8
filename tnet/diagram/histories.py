"""The frames of a search: unrelated networks of one tensor, with their mode nodes at rest."""

import math
from collections.abc import Hashable, Sequence

import networkx as nx

from tnet.diagram import palette
from tnet.diagram.circular import (
    add_inner_vertices,
    build_weighted_graph,
    lay_out_circle,
    list_mode_nodes,
)
from tnet.diagram.compose import MIN_WIDEST_SIZE, MIN_WIRE_WIDTH, Style
from tnet.diagram.frames import Frame
from tnet.diagram.geometry import Positions
from tnet.diagram.graph import read_diagram_graph
from tnet.graph.network import Network

BOND_WIDTH_RANGE = 3.6
"""In points. It is twice that of a still diagram, so that a change of rank is seen in passing."""

FINAL_FRAME_COUNT = 5
"""The result is shown for this many frames before the animation repeats."""


def build_history_frames(networks: Sequence[Network], titles: Sequence[str]) -> list[Frame]:
    """Return the frames of `networks`, in which a bond's width depends only on its size."""
    layouts = _lay_out_networks(networks)
    sizes = [edge.size for net in networks for edge in net.edges.values()]
    widest_size = max([MIN_WIDEST_SIZE, *sizes])
    frames = []
    for net, previous, positions, title in zip(networks, [networks[0], *networks], layouts, titles):
        diagram = read_diagram_graph(net)._replace(isometries={}, center=None)
        frames.append(Frame(diagram, positions, title, _build_style(net, previous, widest_size)))
    final_style = _build_style(networks[-1], networks[-1], widest_size)
    return frames[:-1] + FINAL_FRAME_COUNT * [frames[-1]._replace(style=final_style)]


def _lay_out_networks(networks: Sequence[Network]) -> list[Positions]:
    """Return layouts on one circle, which suits the last network.

    An inner node keeps its position for as long as it keeps its neighbours.
    """
    graphs = list(map(build_weighted_graph, networks))
    mode_nodes = list_mode_nodes(networks[-1])
    circle = lay_out_circle(graphs[-1], mode_nodes, max(map(len, graphs)) - len(mode_nodes))
    layouts = [add_inner_vertices(graphs[-1], circle)]
    for graph, following in zip(graphs[-2::-1], graphs[::-1]):
        kept = {v: layouts[-1][v] for v in _list_unchanged_vertices(graph, following)}
        layouts.append(add_inner_vertices(graph, circle | kept))
    return layouts[::-1]


def _list_unchanged_vertices(graph: nx.Graph, other: nx.Graph) -> list[Hashable]:
    return [v for v in graph if v in other and set(graph[v]) == set(other[v])]


def _build_style(net: Network, previous: Network, widest_size: int) -> Style:
    """Return the width of each bond, and a colour for those that `previous` lacks at that size."""
    old_bonds = {(frozenset(edge.nodes), edge.size) for edge in previous.edges.values()}
    edge_styles: dict[str, dict[str, object]] = {}
    for label, size in net.bonds.items():
        width = MIN_WIRE_WIDTH + BOND_WIDTH_RANGE * math.log(size, widest_size)
        edge_styles[label] = {"width": width}
        if (frozenset(net.edges[label].nodes), size) not in old_bonds:
            edge_styles[label]["color"] = palette.HIGHLIGHT
    return {"labels": False, "edge_style": edge_styles}
