"""The contraction of all nodes but some, as a plain array."""

from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array
from tnet.contraction.execution import contract
from tnet.errors import StructureError
from tnet.graph.builder import NetworkBuilder
from tnet.graph.names import Labels, read_labels
from tnet.graph.network import Network, assemble_network, get_reference_array


def environment(net: Network, nodes: Labels) -> Array:
    """Contract all nodes but some: the gradient of the value with respect to those, merged.

    Each call costs a contraction of the network. In a sweep, `Step.get_environment` reuses cached
    messages instead.

    Parameters
    ----------
    net : Network
        The network.
    nodes : str or sequence of str
        The nodes to leave out. A string that is not a node's name is split on spaces.

    Returns
    -------
    array
        Its axes are the outputs that only the other nodes hold, then the labels that join the two
        groups, in the merged node's order. For a network with no outputs, these are the axes of
        the merged node.

    Raises
    ------
    StructureError
        If `nodes` is empty, or has an unknown name.
    TooLargeError
        If the contraction does not fit in memory.
    RangeError
        If the result does not fit in the dtype.

    Examples
    --------
    >>> import tnet
    >>> environment(tnet.from_einsum("a,ab,b", [1, 2], [[1, 0], [0, 1]], [3, 4]), ["T1"])
    array([[3., 4.],
           [6., 8.]])
    """
    builder = NetworkBuilder(net)
    if isinstance(nodes, str) and nodes in builder.nodes:
        nodes = [nodes]
    names = dict.fromkeys(map(builder.check_node, read_labels(nodes)))
    if not names:
        raise StructureError("nodes is empty, but an environment is that of at least one node.")
    merged_labels = builder.list_outer_labels(names)
    builder.replace_nodes(names, {})
    if not builder.nodes:
        one = convert_like(1, get_reference_array(net))
        return contract(Network({"one": (one, [])}, exponent=net.exponent))
    outputs = [label for label in net.outputs if label not in merged_labels]
    outputs += [label for label in merged_labels if label in builder.incidence]
    return contract(assemble_network(builder.nodes, outputs, net.exponent))
