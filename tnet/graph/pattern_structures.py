"""The structure of a pattern. Mode k has the label `ik`, and bond k has `rk`."""

from collections.abc import Hashable, Iterable

lazy import networkx as nx

from tnet.errors import ArgumentTypeError, StructureError
from tnet.formatting import format_list
from tnet.graph.node import read_position
from tnet.graph.structure import NodeSpec, Structure, assemble_structure
from tnet.patterns.basic import list_ring_positions
from tnet.validation import check_integers


def build_line_structure(node_count: int, closed: bool = False) -> Structure:
    """Return the structure of a train or ring, without building a networkx graph."""
    bonds = [f"r{k}" for k in range(node_count if closed else node_count - 1)]
    outputs = [f"i{k}" for k in range(node_count)]
    positions = list_ring_positions(node_count) if closed else None
    nodes = {}
    for k, output in enumerate(outputs):
        left = [bonds[k - 1]] if k or closed else []
        pos = positions[k] if positions else (float(k), 0.0)
        nodes[f"G{k}"] = NodeSpec((*left, output, *bonds[k : k + 1]), pos)
    return assemble_structure(nodes, outputs, bond_order=bonds)


def read_pattern(pattern: nx.Graph) -> Structure:
    """Label a pattern. A node's axes are its bonds to earlier nodes, its modes, then the rest.

    A vertex with `hyperedge=True` becomes a summed label on each of its neighbours. Those labels
    are numbered after the plain bonds, and are the last axes of their nodes.

    >>> from tnet.patterns import ring
    >>> [node.labels for node in read_pattern(ring(3)).nodes.values()]
    [('r2', 'i0', 'r0'), ('r0', 'i1', 'r1'), ('r1', 'i2', 'r2')]
    """
    if not isinstance(pattern, nx.Graph):
        raise ArgumentTypeError(
            "A pattern is a networkx graph, such as tnet.patterns.chain(5), "
            f"not a {type(pattern).__name__}."
        )
    hyperedges = _read_hyperedges(pattern)
    index = {node: k for k, node in enumerate(v for v in pattern if v not in hyperedges)}
    names = [str(node) for node in index]
    if not names or len(set(names)) < len(names):
        raise StructureError("A pattern needs at least one node, and names that differ as text.")
    modes = _read_modes(pattern, index)
    incoming: list[list[str]] = [[] for _ in names]
    outgoing: list[list[str]] = [[] for _ in names]
    bonds = []
    for k, (tail, head) in enumerate(_list_edges(pattern, index)):
        bonds.append(f"r{k}")
        outgoing[tail].append(bonds[k])
        incoming[head].append(bonds[k])
    for members in hyperedges.values():
        bonds.append(f"r{len(bonds)}")
        for node in members:
            outgoing[index[node]].append(bonds[-1])
    nodes = {}
    for k, (name, node) in enumerate(zip(names, index)):
        labels = (*incoming[k], *[f"i{mode}" for mode in modes[k]], *outgoing[k])
        nodes[name] = NodeSpec(labels, read_position(name, pattern.nodes[node].get("pos")))
    outputs = [f"i{mode}" for mode in sorted(set().union(*modes))]
    return assemble_structure(nodes, outputs, bond_order=bonds)


def require_plain_bonds(structure: Structure, caller_name: str) -> None:
    """Raise `StructureError` if a pattern has a summed label that does not have two ends."""
    for label in structure.bonds:
        if len(names := structure.incidence[label]) != 2:
            raise StructureError(
                f"{caller_name} cannot use a pattern with a hyperedge, but pattern has {label!r} "
                f"on {format_list(names)}. Use a core node in its place, as patterns.star has."
            )


def _read_hyperedges(pattern: nx.Graph) -> dict[Hashable, list[Hashable]]:
    """Return the neighbours of each vertex that has `hyperedge=True`, once for each edge."""
    hyperedges = {
        vertex: [u if v == vertex else v for u, v in pattern.edges() if vertex in (u, v)]
        for vertex, is_hyperedge in pattern.nodes(data="hyperedge")
        if is_hyperedge
    }
    for vertex, members in hyperedges.items():
        prefix = f"Vertex {vertex!r} of the pattern has hyperedge=True, so"
        modes = pattern.nodes[vertex].get("modes")
        if modes is not None and check_integers(modes, f"the modes of {vertex!r}", minimum=0):
            raise StructureError(f"{prefix} it cannot hold modes, but it has modes={modes!r}.")
        if not members or not hyperedges.keys().isdisjoint(members):
            raise StructureError(
                f"{prefix} it needs one or more neighbours, none of which is a hyperedge, but its "
                f"neighbours are [{format_list(members)}]."
            )
    return hyperedges


def _list_edges(pattern: nx.Graph, index: dict[Hashable, int]) -> list[tuple[int, int]]:
    """Return the edges as sorted pairs of node indices. The closing edge of a ring comes last."""
    pairs = [(index[u], index[v]) for u, v in pattern.edges() if u in index and v in index]
    edges = sorted((min(pair), max(pair)) for pair in pairs)
    last = len(index) - 1
    path = [(k, k + 1) for k in range(last)]
    return [*path, (last, 0)] if edges == sorted([*path, (0, last)]) else edges


def _read_modes(pattern: nx.Graph, nodes: Iterable[Hashable]) -> list[tuple[int, ...]]:
    attributes = {node: pattern.nodes[node].get("modes") for node in nodes}
    if all(value is None for value in attributes.values()):
        return [(k,) for k in range(len(attributes))]
    modes = [
        () if value is None else check_integers(value, f"the modes of node {node!r}", minimum=0)
        for node, value in attributes.items()
    ]
    used = set[int]().union(*modes)
    if missing := set(range(len(used))) - used:
        raise StructureError(
            f"No node of the pattern holds mode {min(missing)}. Number modes from 0."
        )
    return modes
