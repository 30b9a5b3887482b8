"""Conversions of a network's arrays: to another precision or library, or out of autodiff."""

import numpy as np

from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_dtype, is_single
from tnet.backend.namespaces import Array, detach_array, get_namespace, to_numpy
from tnet.graph.network import (
    Network,
    assemble_network,
    get_origin,
    get_reference_array,
    require_network,
)
from tnet.graph.node import Node
from tnet.linalg.scaled import Scaled, extract_double_exponent


def detach_network(net: Network) -> Network:
    """Return `net` with arrays that track no gradients."""
    if type(get_reference_array(require_network(net))) is np.ndarray:
        return net
    nodes = {
        name: node._replace(array=detach_array(node.array)) for name, node in net.nodes.items()
    }
    return assemble_network(nodes, net.outputs, net.exponent)


def promote_to_double(net: Network) -> Network:
    """Return `net` in double precision: in its own library if that has it, or else in NumPy."""
    reference_array = get_reference_array(net)
    if not is_single(reference_array.dtype):
        return net
    dtype = get_dtype("float64", reference_array)
    if not is_single(dtype):
        zero = convert_like(0, reference_array).real
        return net.promoted(get_namespace(reference_array).astype(zero, dtype))
    nodes = {name: node._replace(array=to_numpy(node.array)) for name, node in net.nodes.items()}
    return assemble_network(nodes, net.outputs, net.exponent).promoted(np.zeros(()))


def convert_network_like(net: Network, reference_array: Array) -> Network:
    """Return `net` in the library, dtype and device of `reference_array`, of no more precision."""
    array = get_reference_array(net)
    if type(array) is type(reference_array) and array.dtype == reference_array.dtype:
        return net
    nodes = net.nodes.copy()
    exponent = convert_nodes_like(nodes, reference_array)
    return assemble_network(nodes, net.outputs, net.exponent + exponent, get_origin(net))


def convert_nodes_like(nodes: dict[str, Node], reference_array: Array) -> int:
    """Convert `nodes` in place, and return the exponent that was extracted to make them fit."""
    total_exponent = 0
    for name, node in nodes.items():
        exponent = 0 if node.isometry is not None else extract_double_exponent(node.array)
        mantissa = Scaled(node.array, 0).align_mantissa(exponent)
        nodes[name] = node._replace(array=convert_like(mantissa, reference_array))
        total_exponent += exponent
    return total_exponent
