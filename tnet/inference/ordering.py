"""The order in which a boundary absorbs the nodes of a network."""

from collections import deque
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

lazy import networkx as nx

from tnet.graph.network import Network, get_graph


class LabelVertex(NamedTuple):
    """A label as a vertex of the incidence graph, whose other vertices are the names of nodes."""

    label: str


class Visit(NamedTuple):
    """A node, and its labels in counterclockwise order if the network is planar."""

    name: str
    labels: list[str]


def find_sweep_order(net: Network) -> list[Visit]:
    """Return the nodes by distance from a corner, one connected component after another."""
    graph = nx.Graph()
    graph.add_nodes_from(net.nodes)
    for label, names in get_graph(net).incidence.items():
        graph.add_edges_from((name, LabelVertex(label)) for name in names)
    _, embedding = nx.check_planarity(graph)
    corners = [] if embedding is None else _list_corners(graph, embedding, net.nodes)
    visited: set[str] = set()
    order: list[Visit] = []
    for name, vertex in [*corners, *[(name, None) for name in net.nodes]]:
        if name not in visited:
            order += _search_breadth_first(graph, embedding, name, vertex, visited)
    return order


def _list_corners(
    graph: nx.Graph, embedding: nx.PlanarEmbedding, names: Container[str]
) -> list[tuple[str, LabelVertex]]:
    """Return each face's node of least degree, with the next label on that face.

    The longest face comes first, since it is taken as the outside of the drawing.
    """
    faces = []
    traversed: set[tuple[Any, Any]] = set()
    for half_edge in embedding.edges:
        if half_edge not in traversed:
            faces.append(embedding.traverse_face(*half_edge, traversed))
    corners = []
    for face in sorted(faces, key=len, reverse=True):
        half_edges = [pair for pair in zip(face, [*face[1:], face[0]]) if pair[0] in names]
        corners.append(min(half_edges, key=lambda pair: graph.degree[pair[0]]))
    return corners


def _search_breadth_first(
    graph: nx.Graph,
    embedding: nx.PlanarEmbedding | None,
    start: str,
    start_vertex: LabelVertex | None,
    visited: set[str],
) -> Iterator[Visit]:
    """Yield the component of `start`, each node's labels from the one that it is reached by."""
    visited.add(start)
    queue = deque([(start, start_vertex)])
    while queue:
        name, entry_vertex = queue.popleft()
        if embedding is None:
            vertices = list(graph[name])
        else:
            vertices = list(embedding.neighbors_cw_order(name))[::-1]
        offset = 0 if entry_vertex is None else vertices.index(entry_vertex)
        vertices = vertices[offset:] + vertices[:offset]
        yield Visit(name, [vertex.label for vertex in vertices])
        for vertex in vertices:
            for neighbor in graph[vertex]:
                if neighbor not in visited:
                    visited.add(neighbor)
                    queue.append((neighbor, vertex))
