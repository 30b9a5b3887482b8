"""Giving a tree the form of a search's result: at most one mode on a node, and standard names."""

from tnet.backend.arrays import build_identity, permute_axes
from tnet.graph.builder import NetworkBuilder
from tnet.graph.names import make_unique_name
from tnet.graph.network import Network, assemble_network
from tnet.graph.node import Node
from tnet.graph.topology import LabelledGraph, find_permutation
from tnet.graph.trees import build_spanning_tree
from tnet.rewrites.gauge import reduce_to_tree
from tnet.rewrites.steps import merge_nodes
from tnet.search.cuts import Cuts, build_tree_structure, compute_bond_subsets


def find_single_mode_tree(net: Network) -> Network | None:
    """Return a tree or forest as one tree, with surplus modes on new leaves. Else return None."""
    builder = NetworkBuilder(net)
    if reduce_to_tree(builder, next(iter(net.nodes))) is None:
        return None
    for name, node in list(builder.nodes.items()):
        for mode in [label for label in node.labels if label in builder.outputs][1:]:
            bond = make_unique_name("~leaf", builder.incidence)
            leaf = Node(build_identity(node.get_size(mode), node.array), (mode, bond))
            holder = builder.nodes[name].rename_labels({mode: bond})
            builder.replace_nodes(
                [name], {name: holder, make_unique_name(name, builder.nodes): leaf}
            )
    return assemble_network(builder.nodes, net.outputs, builder.exponent)


def standardize_tree(net: Network) -> tuple[Cuts, Network]:
    """Return the cuts of a tree with at most one mode on a node, and it with standard names.

    A node with no mode and under three bonds is merged across its largest bond, which never adds
    parameters.
    """
    builder = NetworkBuilder(net)
    while name := _find_redundant_node(builder):
        neighbor = builder.get_neighbor(max(builder.nodes[name].labels, key=builder.get_size), name)
        merge_nodes(builder, [neighbor, name], neighbor)
    old_bonds = _index_bonds_by_cut(builder)
    cuts = frozenset(old_bonds)
    structure = build_tree_structure(cuts, net.outputs)
    renaming = {old_bonds[cut]: bond for cut, bond in _index_bonds_by_cut(structure).items()}
    renamed = [node.rename_labels(renaming) for node in builder.nodes.values()]
    by_labels = {frozenset(node.labels): node for node in renamed}
    nodes = {}
    for name, spec in structure.nodes.items():
        node = by_labels[frozenset(spec.labels)]
        array = permute_axes(node.array, find_permutation(node.labels, spec.labels))
        nodes[name] = Node(array, spec.labels, spec.pos, node.isometry)
    return cuts, assemble_network(nodes, net.outputs, builder.exponent)


def _find_redundant_node(builder: NetworkBuilder) -> str | None:
    for name, node in builder.nodes.items():
        if 0 < len(node.labels) < 3 and builder.outputs.keys().isdisjoint(node.labels):
            return name
    return None


def _index_bonds_by_cut(graph: LabelledGraph) -> dict[int, str]:
    last_node = graph.incidence[list(graph.outputs)[-1]][0]
    subsets = compute_bond_subsets(graph, build_spanning_tree(graph, last_node))
    return {subset: bond for bond, subset in subsets.items()}
