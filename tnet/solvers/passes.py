"""Passes: the shortest parts of a sweep that update every pair of neighbours."""

from collections.abc import Sequence

from tnet.graph.network import Network, get_graph
from tnet.graph.paths import find_path_or_cycle
from tnet.sweeping import Move


def count_passes_per_sweep(net: Network) -> int:
    """Return 2 for a chain with an output on each node, and 1 for any other tree."""
    graph = get_graph(net)
    if len(graph.nodes) == 1 or find_path_or_cycle(graph) is None:
        return 1
    outer_nodes = {graph.incidence[label][0] for label in net.outputs}
    return 2 if len(outer_nodes) == len(graph.nodes) else 1


def select_pass(moves: Sequence[Move], pass_index: int, passes_per_sweep: int) -> Sequence[Move]:
    """Return the part of the sweep `moves` that the pass with this index runs."""
    if passes_per_sweep == 1:
        return moves
    length = len(moves) // passes_per_sweep
    start = pass_index % passes_per_sweep * length
    return moves[start : start + length]
