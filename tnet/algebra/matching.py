"""Aligning the operands of a sum or product: their outputs, dtypes, labels and exponents."""

from collections.abc import Sequence

from tnet.backend.arrays import build_zeros, permute_axes
from tnet.backend.conversion import unify_arrays
from tnet.backend.dtypes import have_same_type
from tnet.backend.namespaces import is_tracked
from tnet.errors import StructureError
from tnet.graph.isomorphism import match_graphs, require_same_outputs
from tnet.graph.network import (
    Network,
    assemble_network,
    get_graph,
    get_reference_array,
    require_network,
)
from tnet.graph.node import Node
from tnet.graph.topology import find_permutation
from tnet.linalg.scaled import scale_by_power_of_two
from tnet.linalg.spans import distribute_exponent


def unify_networks(networks: Sequence[Network]) -> Sequence[Network]:
    """Return the networks in one array library and one dtype."""
    arrays = [get_reference_array(require_network(net)) for net in networks]
    if have_same_type(arrays):
        return networks
    reference_array = unify_arrays([build_zeros((), array) for array in arrays])[0]
    return [net.promoted(reference_array) for net in networks]


def align_networks(networks: Sequence[Network]) -> list[dict[str, Node]] | None:
    """Return each network's nodes under the names, labels and axis order of the first network.

    The result is None if the graphs differ.
    """
    reference = require_network(networks[0])
    aligned = [reference.nodes.copy()]
    for net in networks[1:]:
        require_same_outputs(reference, net)
        if (nodes := _align_nodes(net, reference)) is None:
            return None
        aligned.append(nodes)
    return aligned


def require_aligned(networks: Sequence[Network]) -> list[dict[str, Node]]:
    """Return `align_networks(networks)`, or raise `StructureError` if the graphs differ."""
    if (aligned := align_networks(networks)) is None:
        raise StructureError(
            "The networks are different graphs, or hold their outputs on different nodes. Bring "
            "one to the other's shape with fit()."
        )
    return aligned


def align_to_reference(net: Network, reference: Network) -> Network:
    """Return `net` with the names, labels and axis order of `reference`, or raise an error."""
    if _have_same_labels(net, reference):
        require_same_outputs(reference, net)
        return net
    _, nodes = require_aligned([reference, net])
    return assemble_network(nodes, reference.outputs, net.exponent)


def align_terms(networks: Sequence[Network]) -> tuple[list[dict[str, Node]], int]:
    """Return the aligned nodes of the terms of a sum, and the exponent that they then share."""
    networks = unify_networks(networks)
    aligned = require_aligned(networks)
    if len({net.exponent for net in networks}) == 1:
        return aligned, networks[0].exponent
    terms = [(net, nodes) for net, nodes in zip(networks, aligned) if not _is_constant_zero(net)]
    max_exponent = max((net.exponent for net, _ in terms), default=0)
    for net, nodes in terms:
        if net.exponent != max_exponent:
            _scale_nodes(nodes, net.exponent - max_exponent)
    return aligned, max_exponent


def _have_same_labels(net: Network, reference: Network) -> bool:
    if net.outputs != reference.outputs:
        return False
    labels = {name: node.labels for name, node in net.nodes.items()}
    return labels == {name: node.labels for name, node in reference.nodes.items()}


def _align_nodes(net: Network, reference: Network) -> dict[str, Node] | None:
    if _have_same_labels(net, reference):
        return reference.nodes.copy() | net.nodes.copy()  # In the order of `reference`.
    if (matching := match_graphs(get_graph(net), get_graph(reference))) is None:
        return None
    new_names, new_labels = matching
    aligned = reference.nodes.copy()
    for name, node in net.nodes.items():
        target = aligned[new_names[name]]
        node = node.rename_labels(new_labels)
        array = permute_axes(node.array, find_permutation(node.labels, target.labels))
        aligned[new_names[name]] = Node(array, target.labels, target.pos, node.isometry)
    return aligned


def _is_constant_zero(net: Network) -> bool:
    """Return whether a node of zeros makes `net.exponent` irrelevant, to its gradient too."""
    return not all(node.array.any() or is_tracked(node.array) for node in net.nodes.values())


def _scale_nodes(nodes: dict[str, Node], exponent: int) -> None:
    """Multiply a term by `2**exponent` in place. It underflows if its arrays cannot hold that."""
    arrays = [node.array for node in nodes.values()]
    scaled_arrays = distribute_exponent(arrays, exponent)
    if scaled_arrays is None:
        scaled_arrays = [scale_by_power_of_two(arrays[0], exponent), *arrays[1:]]
    for (name, node), array in zip(nodes.items(), scaled_arrays):
        nodes[name] = Node(array, node.labels, node.pos)
