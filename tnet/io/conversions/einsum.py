"""A network as the arguments of `einsum`."""

from collections.abc import Iterable

lazy from opt_einsum import get_symbol

from tnet.backend.namespaces import Array
from tnet.graph.constructors import scale_for_export
from tnet.graph.network import Network, require_network


def to_einsum(net: Network) -> tuple[str, list[Array]]:
    """Return the subscripts and operands with which `einsum` contracts a network.

    Parameters
    ----------
    net : Network
        Any network.

    Returns
    -------
    subscripts : str
        One symbol for each label. Beyond 52 labels, only opt_einsum reads the string.
    operands : list of array
        The array of each node. Together they include the network's exponent.

    Raises
    ------
    RangeError
        If the exponent does not fit into the arrays.

    Examples
    --------
    >>> import tnet
    >>> to_einsum(tnet.random(tnet.patterns.ring(2), 2, 2))[0]
    'abc,cda->bd'
    """
    symbols = {label: get_symbol(k) for k, label in enumerate(require_network(net).edges)}

    def format_term(labels: Iterable[str]) -> str:
        return "".join(map(symbols.__getitem__, labels))

    nodes = net.nodes.values()
    inputs = ",".join([format_term(node.labels) for node in nodes])
    operands = scale_for_export([node.array for node in nodes], net.exponent)
    return f"{inputs}->{format_term(net.outputs)}", operands
