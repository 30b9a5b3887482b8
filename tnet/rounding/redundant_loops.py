"""Removing loops that carry no mode from any graph.

Each cycle of the graph is a ring whose modes are all the other labels of its nodes. A smaller ring
of the same value can replace it, whatever lies outside.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress

lazy import networkx as nx

from tnet.backend.arrays import permute_axes
from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import to_numpy
from tnet.contraction.probing import estimate_relative_error
from tnet.errors import AccuracyError, TooLargeError
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Approximation, Network, get_graph
from tnet.graph.node import Node
from tnet.graph.paths import Walk
from tnet.graph.topology import find_permutation
from tnet.linalg.scaled import Rescaling
from tnet.rewrites.steps import rescale_node
from tnet.rounding.refitting import Refitter
from tnet.rounding.ring_blocks import Cores, reduce_ring
from tnet.rounding.ring_segments import merge_equal_terms

BASE_CYCLE_COUNT = 64
"""The number of cycles can be exponential, so only the shortest are examined: this many, which
covers the complete graph on five nodes, and two for each bond, which covers all plaquettes."""

LOCAL_ERROR_FACTOR = 4
"""A cycle's own error, on a few probes, only has to be within this factor of the allowed one. The
error of the whole network then decides."""

MAX_POLISHING_SWEEPS = 6
"""Near an exact solution, each sweep of ALS gains a digit or more."""


def remove_redundant_loops(
    net: Network,
    bonds: Sequence[str],
    tolerances: Sequence[float],
    max_error: float,
    max_start_error: float = 0.0,
) -> Network:
    """Return `net` with smaller cycles of `bonds`, within an estimated `max_error`, or else `net`.

    `tolerances` are those of `reduce_ring`. An eigenvector amplifies noise, so a cycle that is only
    within `max_start_error` is polished by ALS.
    """
    cycle_errors = [LOCAL_ERROR_FACTOR * max_error]
    if max_start_error > cycle_errors[0]:
        cycle_errors.insert(0, max_start_error)
    refitter = Refitter(net, max_error)
    result = net
    for walk in list_cycles(net, bonds):
        for cycle_error in cycle_errors:
            if (candidate := _reduce_cycle(result, walk, tolerances, cycle_error)) is None:
                break
            error = estimate_relative_error(candidate, net)
            if max_error < error <= max_start_error:
                with suppress(AccuracyError, TooLargeError):
                    start = Approximation(candidate, error)
                    candidate, error = refitter.refit_network(start, MAX_POLISHING_SWEEPS)
            # A network too wide for probes has an estimate of 0, so its cycle's error must decide.
            if error <= max_error and (error or cycle_error == cycle_errors[-1]):
                result = candidate
                break
    return result


def _reduce_cycle(
    net: Network, walk: Walk, tolerances: Sequence[float], max_error: float
) -> Network | None:
    builder = NetworkBuilder(net)
    if (cores := _reduce_cores(_read_cores(builder, walk), tolerances, max_error)) is None:
        return None
    _write_cores(builder, walk, cores)
    return builder.build_network()


def _reduce_cores(cores: Cores, tolerances: Sequence[float], max_error: float) -> Cores | None:
    reduced = reduce_ring(cores, tolerances, max_error)
    merged = merge_equal_terms(reduced or cores, tolerances[0], max_error)
    if merged is None:
        return reduced
    return reduce_ring(merged, tolerances, max_error) or merged


def list_cycles(net: Network, bonds: Sequence[str]) -> list[Walk]:
    """Return the shortest cycles of those `bonds` whose size is above 1, shortest first."""
    incidence = get_graph(net).incidence
    sizes = net.bonds
    # Bonds are vertices too, so parallel bonds form a cycle. Integers make the order repeatable.
    names = [*net.nodes, *[bond for bond in bonds if sizes[bond] > 1]]
    node_count = len(net.nodes)
    indices = {name: index for index, name in enumerate(net.nodes)}
    graph = nx.Graph()
    for index in range(node_count, len(names)):
        graph.add_edges_from([(index, indices[name]) for name in incidence[names[index]]])
    walks = []
    for cycle in _find_short_cycles(graph, BASE_CYCLE_COUNT + 2 * len(bonds)):
        start = cycle.index(min(cycle))
        members = [names[index] for index in cycle[start:] + cycle[:start]]
        walks.append(Walk(members[::2], members[1::2]))
    return walks


def _find_short_cycles(graph: nx.Graph, max_count: int) -> list[list[int]]:
    """Return at most `max_count` simple cycles of a bipartite graph."""

    def iterate_by_length() -> Iterator[list[int]]:
        for length in range(4, len(graph) + 1, 2):
            yield from (x for x in nx.simple_cycles(graph, length) if len(x) == length)

    cycle_rank = graph.number_of_edges() - len(graph) + nx.number_connected_components(graph)
    if cycle_rank <= 1:
        return list(nx.cycle_basis(graph))
    if 2**cycle_rank <= max_count:
        return sorted(nx.simple_cycles(graph), key=len)
    return list(itertools.islice(iterate_by_length(), max_count))


def _order_labels(node: Node, walk: Walk, index: int) -> list[str]:
    """Return the labels of a node of `walk`, with its two bonds on the cycle first and last."""
    left = walk.bonds[index - 1]
    right = walk.bonds[index]
    return [left, *[label for label in node.labels if label not in (left, right)], right]


def _read_cores(builder: NetworkBuilder, walk: Walk) -> Cores:
    cores = []
    for index, name in enumerate(walk.names):
        array = to_numpy(rescale_node(builder, name, Rescaling.EAGER))
        node = builder.nodes[name]
        array = array.transpose(find_permutation(node.labels, _order_labels(node, walk, index)))
        cores.append(array.reshape(len(array), -1, array.shape[-1]))
    return cores


def _write_cores(builder: NetworkBuilder, walk: Walk, cores: Cores) -> None:
    for index, (name, core) in enumerate(zip(walk.names, cores)):
        node = builder.nodes[name]
        labels = _order_labels(node, walk, index)
        array = core.reshape(len(core), *map(node.get_size, labels[1:-1]), core.shape[-1])
        array = permute_axes(array, find_permutation(labels, node.labels))
        builder.set_array(name, convert_like(array, node.array))
