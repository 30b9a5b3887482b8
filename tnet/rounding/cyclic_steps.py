"""Rounding a graph with loops as a tree: with its loops cut open, or without any."""

from collections.abc import Container

from tnet.backend.arrays import build_identity
from tnet.contraction.operands import contract_arrays
from tnet.graph.builder import NetworkBuilder
from tnet.graph.names import make_unique_name
from tnet.graph.network import Approximation, Network, assemble_network, get_graph
from tnet.graph.paths import Walk, find_path_or_cycle
from tnet.graph.topology import select_spanning_labels
from tnet.linalg.truncation import TruncationOptions
from tnet.rounding.trees import round_tree

MAX_UNROLLED_RANK = 256
"""Rounding a ring as a train costs the cube of the product of two bond sizes. Above this product,
it costs more than the search on the ring."""

MAX_TRAIN_COUNT = 6
"""A ring is unrolled at this many of its smallest bonds, where a train is likeliest to be best."""


def round_spanning_trees(
    net: Network, options: TruncationOptions, method: str, bonds: list[str]
) -> Network:
    """Round spanning trees, with the loops cut open, until each of `bonds` has been on one."""
    # A ring takes two trees. Their errors only estimate that of the ring, so they do not allocate.
    tree_options = options._replace(rtol=options.rtol / 2, is_single_pass=True)
    pending = set(bonds)
    while pending:
        graph = get_graph(net)
        sizes = net.bonds
        candidates = [label for label in sizes if graph.is_bond(label)]
        candidates.sort(key=lambda label: (label not in pending, -sizes[label]))
        tree_bonds, _ = select_spanning_labels(graph, candidates)
        result = _round_opened(net, tree_bonds, tree_options, method, pending & tree_bonds)
        net = result.network
        pending -= tree_bonds
    return net


def round_as_tree(
    net: Network, options: TruncationOptions, method: str, bonds: list[str]
) -> Approximation | None:
    """Round `net` by `round_tree` if each loop has a bond of size 1, or else return None."""
    graph = get_graph(net)
    sizes = net.bonds
    if any(len(graph.incidence[label]) > 1 for label in net.outputs):
        return None
    candidates = sorted(filter(graph.is_bond, sizes), key=lambda label: -sizes[label])
    tree_bonds, _ = select_spanning_labels(graph, candidates)
    if any(size > 1 and label not in tree_bonds for label, size in sizes.items()):
        return None
    return _round_opened(net, tree_bonds, options, method, tree_bonds.intersection(bonds))


def _round_opened(
    net: Network, tree_bonds: set[str], options: TruncationOptions, method: str, bonds: set[str]
) -> Approximation:
    """Round `bonds` with all labels outside `tree_bonds` open. The error is the open tree's."""
    opened, original_labels = _open_loops(net, tree_bonds)
    result = round_tree(opened, options, method, bonds)
    assert result is not None
    rounded = result.network
    nodes = {name: node.rename_labels(original_labels) for name, node in rounded.nodes.items()}
    return Approximation(assemble_network(nodes, net.outputs, rounded.exponent), result.error)


def _open_loops(net: Network, tree_bonds: Container[str]) -> tuple[Network, dict[str, str]]:
    """Return `net` with each axis outside `tree_bonds` as a new output, and their old labels."""
    incidence = get_graph(net).incidence
    nodes = net.nodes.copy()
    original_labels = {}
    for label, names in incidence.items():
        if label not in tree_bonds:
            for name in names:
                output = make_unique_name(f"{label} of {name}", incidence)
                original_labels[output] = label
                nodes[name] = nodes[name].rename_labels({label: output})
    return assemble_network(nodes, original_labels, net.exponent), original_labels


def list_ring_trains(net: Network) -> list[Network]:
    """Return a small ring as trains on its own graph, each with another bond of size 1."""
    walk = find_path_or_cycle(get_graph(net))
    if walk is None or not walk.is_closed or len(walk.names) < 2:
        return []
    sizes = net.bonds
    starts = sorted(range(len(walk.names)), key=lambda index: sizes[walk.bonds[index - 1]])
    return [
        _unroll_walk(net, walk.rotate_to(start))
        for start in starts[:MAX_TRAIN_COUNT]
        if sizes[walk.bonds[start - 1]] * max(sizes.values()) <= MAX_UNROLLED_RANK
    ]


def _unroll_walk(net: Network, walk: Walk) -> Network:
    """Carry the last bond of a ring along all the others, which leaves it with size 1."""
    builder = NetworkBuilder(net)
    closing_bond = walk.bonds[-1]
    closing_size = builder.get_size(closing_bond)
    for index, name in enumerate(walk.names):
        node = builder.nodes[name]
        ends = (walk.bonds[index - 1], walk.bonds[index])
        identity_labels = [closing_bond if k == closing_bond else ("copy", k) for k in ends]
        operands = [
            (node.array, node.labels),
            (build_identity(closing_size, node.array), identity_labels),
        ]
        output = [
            axis
            for label in node.labels
            if label != closing_bond
            for axis in ([label, ("copy", label)] if label in ends else [label])
        ]
        shape = [
            1 if label == closing_bond else size * (closing_size if label in ends else 1)
            for label, size in zip(node.labels, node.array.shape)
        ]
        builder.set_array(name, contract_arrays(operands, output).reshape(shape))
    return builder.build_network()
