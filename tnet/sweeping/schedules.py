"""The order in which a sweep visits a network, as data."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tnet.errors import ArgumentTypeError, StructureError
from tnet.graph.names import Labels, check_name, read_labels
from tnet.graph.network import Network, get_graph, require_network
from tnet.graph.paths import find_path_or_cycle
from tnet.graph.structure import Structure
from tnet.graph.topology import LabelledGraph
from tnet.graph.trees import RootedTree, TreeEdge, build_spanning_forest
from tnet.validation import check_option


class Move(NamedTuple):
    """One step of a sweep.

    Attributes
    ----------
    source : str
        The node that the sweep leaves.
    bond : str or None
        The bond that it crosses. With None, only `source` is updated, and the sweep stays there.
    target : str
        The node that it goes to.
    """

    source: str
    bond: str | None
    target: str


class Schedule(NamedTuple):
    """How sweeps traverse a network. `schedule._replace(moves=...)` gives any other order.

    Attributes
    ----------
    moves : sequence of Move
        The steps of one sweep. On a tree they need not be adjacent: the centre is moved in between.
    forest : list of RootedTree
        The spanning forest along which environments are cached. Its roots are the first centres.
    is_tree : bool
        Whether the forest has every summed label, and each output is on one node.
    orthogonalize : bool
        Whether the network is centred first, and one-site steps factor their node.
    carried_labels : tuple of str
        Outputs that move with the centre from node to node.
    """

    moves: Sequence[Move]
    forest: list[RootedTree]
    is_tree: bool
    orthogonalize: bool = True
    carried_labels: tuple[str, ...] = ()


def build_schedule(
    net: Network | Structure,
    n_sites: int = 2,
    start: str | None = None,
    orthogonalize: bool = True,
    carried_labels: Labels = (),
) -> Schedule:
    """Plan a sweep: there and back over a tree, once around a ring, or over a spanning tree.

    Parameters
    ----------
    net : Network or Structure
        The graph to traverse.
    n_sites : {1, 2}, default 2
        With 2, each bond outside the spanning tree is crossed and crossed back too.
    start : str, optional
        The first node. By default the one with `carried_labels`, or else the first core of a train
        or ring, or else the first node.
    orthogonalize : bool, default True
        With False, the gauge is left as it is, and a one-site step changes only its own node.
    carried_labels : labels, optional
        Outputs of the first node that move with the centre.

    Returns
    -------
    Schedule
        For the `schedule` parameter of `run_sweeps`.

    Raises
    ------
    StructureError
        If `start` is unknown, or a carried label is not an output of that node alone.

    Examples
    --------
    >>> import tnet
    >>> net = tnet.random(tnet.patterns.chain(3), 2, rank=2)
    >>> [move.source for move in build_schedule(net).moves]
    ['G0', 'G1', 'G2', 'G1']
    """
    graph = net if isinstance(net, Structure) else get_graph(require_network(net))
    check_option(n_sites, "n_sites", (1, 2))
    carried = tuple([check_name(k, graph.outputs, "output") for k in read_labels(carried_labels)])
    walk = find_path_or_cycle(graph)
    if start is None:
        first = walk.names[0] if walk else next(iter(graph.nodes))
        start = graph.incidence[carried[0]][0] if carried else first
    start = check_name(start, graph.nodes, "node")
    if any(graph.incidence[label] != (start,) for label in carried):
        raise StructureError(f"carried_labels {carried} must be on node {start!r} alone.")
    if walk and walk.is_closed and len(walk.names) > 1:
        names, bonds = walk.rotate_to(walk.names.index(start))
        moves = list(map(Move, names, bonds, [*names[1:], start]))
        edges = list(map(TreeEdge, names[1:], bonds, names))
        return Schedule(moves, [RootedTree(start, edges)], False, orthogonalize, carried)
    other_labels = {label for label in graph.incidence if not graph.is_bond(label)}
    forest = build_spanning_forest(graph, start, other_labels)
    moves = [move for tree in forest for move in _iterate_moves(tree)]
    tree_bonds = {edge.label for tree in forest for edge in tree.edges}
    loop_bonds = graph.incidence.keys() - other_labels - tree_bonds
    is_tree = not loop_bonds and len(other_labels) == len(graph.outputs)
    is_tree = is_tree and all(len(graph.incidence[label]) == 1 for label in other_labels)
    if n_sites == 2 and loop_bonds:
        moves = list(_insert_loop_moves(graph, moves, loop_bonds))
    return Schedule(moves, forest, is_tree, orthogonalize, carried)


def check_moves(graph: LabelledGraph, moves: Sequence[Move]) -> list[Move]:
    """Return `moves` if each stays on a node or crosses a bond of `graph`, or raise an error."""
    result = []
    for move in moves:
        if not isinstance(move, (tuple, list)) or len(move) != len(Move._fields):
            raise ArgumentTypeError(f"A move must be (source, bond, target), not {move!r}.")
        source, bond, target = move
        check_name(source, graph.nodes, "node")
        if bond is None:
            is_valid = source == target
        else:
            is_bond = graph.is_bond(check_name(bond, graph.incidence, "label"))
            is_valid = is_bond and {source, target} == set(graph.incidence[bond])
        if not is_valid:
            raise StructureError(f"The move from {source!r} to {target!r} cannot cross {bond!r}.")
        result.append(Move(source, bond, target))
    return result


def _iterate_moves(tree: RootedTree) -> Iterator[Move]:
    if not tree.edges:
        yield Move(tree.root, None, tree.root)
    for (child, bond, parent), is_downward in tree.iterate_tour():
        yield Move(parent, bond, child) if is_downward else Move(child, bond, parent)


def _insert_loop_moves(
    graph: LabelledGraph, moves: list[Move], loop_bonds: set[str]
) -> Iterator[Move]:
    for move in moves:
        for label in graph.nodes[move.source].labels:
            if label in loop_bonds:
                loop_bonds.remove(label)
                neighbor = graph.get_neighbor(label, move.source)
                yield Move(move.source, label, neighbor)
                yield Move(neighbor, label, move.source)
        yield move
