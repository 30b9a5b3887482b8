"""Conversions to and from quimb, which stores the scale of a network as a decimal logarithm."""

import math
from collections import Counter
from typing import Any

lazy import quimb.tensor

from tnet.backend.arrays import copy_array
from tnet.errors import ArgumentTypeError, NonFiniteError
from tnet.graph.builder import NetworkBuilder
from tnet.graph.names import Labels, make_unique_name, read_name
from tnet.graph.network import Network
from tnet.rewrites.steps import sum_local_labels


def to_quimb(net: Network) -> Any:
    """Convert a network to quimb.

    Parameters
    ----------
    net : Network
        Any network. Its traces, and the labels that are summed on one node, are summed first.

    Returns
    -------
    quimb.tensor.TensorNetwork
        Copies of the arrays, with the node names as tags, and the scale. quimb stores no order of
        outputs, so contract it with `output_inds=net.outputs`.

    Raises
    ------
    ImportError
        If quimb is not installed.

    Examples
    --------
    >>> import tnet
    >>> net = tnet.random(tnet.patterns.chain(2), [2, 3], rank=2)
    >>> to_quimb(net).contract(output_inds=net.outputs).shape  # doctest: +SKIP
    (2, 3)
    """
    builder = NetworkBuilder(net)
    sum_local_labels(builder)
    tensors = [
        quimb.tensor.Tensor(copy_array(node.array), inds=node.labels, tags=[name])
        for name, node in builder.nodes.items()
    ]
    result = quimb.tensor.TensorNetwork(tensors)
    result.exponent = builder.exponent * math.log10(2)
    return result


def from_quimb(other: Any, outputs: Labels | None = None) -> Network:
    """Convert a quimb network, state or operator, with its scale.

    Parameters
    ----------
    other : quimb.tensor.TensorNetwork
        The network. Each tensor is named after its first tag that no other tensor has.
    outputs : labels, optional
        The axes of the value. For a state or an operator, the default is those of `to_dense()`: the
        sites that are present, in order, rows before columns. If other indices are open, it is the
        sites and the open indices in order of appearance.

    Returns
    -------
    Network
        A network with copies of the arrays.

    Raises
    ------
    ArgumentTypeError
        If `other` is not a quimb network.
    NonFiniteError
        If `other.exponent` is NaN or positive infinity.

    Examples
    --------
    >>> import quimb.tensor as qtn  # doctest: +SKIP
    >>> from_quimb(qtn.MPS_rand_state(3, bond_dim=2)).shape  # doctest: +SKIP
    (2, 2, 2)
    """
    if not hasattr(other, "tensor_map"):
        raise ArgumentTypeError(
            f"other must be a quimb TensorNetwork, not a {type(other).__name__}."
        )
    tag_counts = Counter(tag for tensor in other.tensors for tag in tensor.tags)
    nodes: dict[str, Any] = {}
    for k, tensor in enumerate(other.tensors):
        unique_tags = (read_name(tag) for tag in tensor.tags if tag_counts[tag] == 1)
        name = make_unique_name(next(unique_tags, f"tensor {k}"), nodes)
        nodes[name] = (tensor.data, tensor.inds)
    net = Network(nodes, _find_outputs(other) if outputs is None else outputs)
    return _scale_by_power_of_ten(net, float(other.exponent))


def _find_outputs(other: Any) -> list[str]:
    """Return the open indices and the sites, which several tensors share after a simplification."""
    label_counts = Counter(label for tensor in other.tensors for label in tensor.inds)
    sites = dict.fromkeys(
        label
        for attribute in ("site_inds", "upper_inds", "lower_inds")
        for label in getattr(other, attribute, ())
        if label in label_counts
    )
    outputs = [label for label, count in label_counts.items() if count == 1 or label in sites]
    return list(sites) if len(sites) == len(outputs) else outputs


def _scale_by_power_of_ten(net: Network, exponent: float) -> Network:
    """Return `net * 10**exponent`. quimb stores the scale of a zero as `-inf`."""
    if exponent == -math.inf:
        return net * 0
    if not math.isfinite(exponent):
        raise NonFiniteError(f"The quimb network has exponent={exponent}, which must be finite.")
    binary_exponent = exponent / math.log10(2)
    remainder = binary_exponent - round(binary_exponent)
    net = net.times_two_to(round(binary_exponent))
    return net * math.exp2(remainder) if remainder else net
