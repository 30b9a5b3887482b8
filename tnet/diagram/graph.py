"""The graph that a diagram shows, read from a network, a structure or a pattern."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import networkx as nx

from tnet.diagram.geometry import Positions
from tnet.errors import ArgumentTypeError
from tnet.graph.names import check_name
from tnet.graph.network import Network, require_network
from tnet.graph.node import read_position
from tnet.graph.pattern_structures import read_pattern
from tnet.graph.structure import Structure, get_structure_origin

type Drawable = Network | Structure | nx.Graph
"""A network, a structure or a pattern."""

MAX_ROW_NODES = 100
"""A train with more nodes is folded into rows, because one row would be illegible on a page."""


class Hub(NamedTuple):
    """The vertex at which the branches of a hyperedge meet."""

    label: str


class DiagramGraph(NamedTuple):
    """A structure as vertices and edges, with its annotations. A vertex is a name or a `Hub`."""

    structure: Structure
    multigraph: nx.MultiGraph
    """Each edge has a `label` attribute. A trace is a self-loop."""
    legs: dict[Hashable, list[str]]
    """The labels of the dangling edges of each vertex."""
    fixed_positions: Positions
    leg_endpoints: dict[str, complex]
    """The point at which a leg must end, such as its pixel."""
    isometries: dict[str, str]
    """For each node that is an isometry, the label toward which it is one."""
    center: str | None = None
    is_pattern: bool = False
    """Whether the labels were generated, so that they are hidden by default."""
    origin: DiagramGraph | None = None
    """The graph before some rewrites. The vertices that remain keep their positions in it."""


def read_diagram_graph(subject: Drawable, pos: Mapping[str, Any] | None = None) -> DiagramGraph:
    """Return the graph of a user's `subject`. `pos` overrides the positions of its nodes."""
    if not isinstance(pos, Mapping | None):
        raise ArgumentTypeError(
            f"pos must be a mapping from node names to (x, y), not a {type(pos).__name__}."
        )
    pos = pos or {}
    if isinstance(subject, nx.Graph):
        structure = read_pattern(subject)
        pixels = subject.graph.get("pixels", ())
        leg_endpoints = {f"i{mode}": complex(*pixel) for mode, pixel in enumerate(pixels)}
        return _build_graph(structure, pos, leg_endpoints)._replace(is_pattern=True)
    if isinstance(subject, Structure):
        graph = _build_graph(subject, pos, {})
        origin = None if pos else get_structure_origin(subject)
        return graph if origin is None else graph._replace(origin=_build_graph(origin, {}, {}))
    nodes = require_network(subject).nodes
    return read_diagram_graph(subject.structure, pos)._replace(
        isometries={k: node.isometry for k, node in nodes.items() if node.isometry is not None},
        center=subject.center if len(nodes) > 1 else None,
    )


def _build_graph(
    structure: Structure, pos: Mapping[str, Any], leg_endpoints: dict[str, complex]
) -> DiagramGraph:
    multigraph = nx.MultiGraph()
    multigraph.add_nodes_from(structure.nodes)
    legs: dict[Hashable, list[str]] = {}
    outputs = dict.fromkeys(structure.outputs)
    # The outputs come first, so that the legs of a node are in the order of the value's axes.
    for label in outputs | structure.incidence:
        names = structure.incidence[label]
        if len(names) == 1 or label in leg_endpoints:
            for name in names:
                legs.setdefault(name, []).append(label)
        elif len(names) == 2 and label not in outputs:
            multigraph.add_edge(*names, label=label)
        else:
            multigraph.add_edges_from([(name, Hub(label)) for name in names], label=label)
            legs[Hub(label)] = [label] if label in outputs else []
    fixed_positions = _read_fixed_positions(structure, pos)
    return DiagramGraph(structure, multigraph, legs, fixed_positions, leg_endpoints, isometries={})


def _read_fixed_positions(structure: Structure, pos: Mapping[str, Any]) -> Positions:
    positions = {name: node.pos for name, node in structure.nodes.items()}
    if len(positions) > MAX_ROW_NODES and not pos:
        is_default_row = all(position == (k, 0) for k, position in enumerate(positions.values()))
        if is_default_row:  # The constructors of trains set these, so the user did not.
            return {}
    for key, position in pos.items():
        name = check_name(key, structure.nodes, "node")
        positions[name] = read_position(name, position)
    return {name: complex(*xy) for name, xy in positions.items() if xy is not None}
