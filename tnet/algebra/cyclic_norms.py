"""Norms on graphs with loops or hyperedges, where ⟨net, net⟩ may be all rounding error."""

import math

from tnet.algebra.inner_products import compute_inner_product
from tnet.algebra.tree_norms import compute_tree_norm
from tnet.backend.arrays import build_identity, permute_axes
from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.contraction.execution import contract_scaled
from tnet.errors import AccuracyError, TooLargeError
from tnet.graph.constructors import tensor_train
from tnet.graph.network import Network, assemble_network, get_graph
from tnet.graph.node import Node
from tnet.graph.paths import find_path_or_cycle
from tnet.graph.precision import promote_to_double
from tnet.linalg.scaled import Scaled, compute_norm, convert_to_real
from tnet.memory.limits import require_memory

MAX_DENSE_ENTRIES = 1 << 12
"""A value this small is contracted densely, which is stable and cheaper than two inner products."""

PERTURBATION_FACTOR = 0.95
"""Scaling each node by this changes every rounding error, since it is no power of two."""

AGREEMENT_EPS_POWER = 0.6
"""Two inner products must agree to `eps` to this power, which is over half of their digits."""


def compute_cyclic_norm(net: Network) -> Scaled:
    """Return the norm of any network, or raise `AccuracyError` if no stable method fits."""
    if math.prod(net.shape) > MAX_DENSE_ENTRIES:
        if (squared_norm := _compute_verified_squared_norm(net)) is not None:
            return squared_norm.sqrt()
        train = unroll_ring(promote_to_double(net))
        if train is not None and (value := compute_tree_norm(train)) is not None:
            return value
    return compute_norm(contract_in_double(net))


def _compute_verified_squared_norm(net: Network) -> Scaled | None:
    """Return ⟨net, net⟩ if a second contraction with other rounding errors agrees, or else None."""
    nodes = {
        name: Node(node.array * PERTURBATION_FACTOR, node.labels)
        for name, node in net.nodes.items()
    }
    plain = compute_inner_product(net, net)
    perturbed = compute_inner_product(net, assemble_network(nodes, net.outputs, net.exponent))
    if not (float(plain.mantissa.real) > 0 and float(perturbed.mantissa.real) > 0):
        return None
    rounded_factor = float(convert_like(PERTURBATION_FACTOR, plain.mantissa).real)
    log_ratio = float(perturbed.log10() - plain.log10()) - len(nodes) * math.log10(rounded_factor)
    tolerance = get_precision(net.dtype).eps ** AGREEMENT_EPS_POWER
    return convert_to_real(plain) if abs(log_ratio) < tolerance else None


def contract_in_double(net: Network) -> Scaled:
    """Return the dense value that resolves a cancellation, or raise `AccuracyError`."""
    try:
        return contract_scaled(promote_to_double(net))
    except TooLargeError as error:
        raise AccuracyError(
            "So much cancels that the result would be rounding error. On this graph only the dense "
            "tensor could resolve it, and that does not fit in memory."
        ) from error


def unroll_ring(net: Network) -> Network | None:
    """Return a ring as a train whose bonds also carry its smallest bond; None for other graphs."""
    walk = find_path_or_cycle(get_graph(net))
    if walk is None or not walk.is_closed or len(walk.names) < 2:
        return None
    sizes = net.bonds
    start = min(range(len(walk.names)), key=lambda index: sizes[walk.bonds[index - 1]])
    names, bonds = walk.rotate_to(start)
    closing_size = sizes[bonds[-1]]
    itemsize = get_precision(net.dtype).itemsize
    require_memory(itemsize * net.n_parameters * closing_size**2, "The norm of this ring")
    first, *middle, last = [
        _reshape_to_core(net.nodes[name], bonds[index - 1], bonds[index])
        for index, name in enumerate(names)
    ]
    cores = [permute_axes(first, (1, 0, 2)).reshape(1, first.shape[1], -1)]
    identity = build_identity(closing_size, first)[:, None, None, :, None]
    for core in middle:
        expanded = identity * core[None, :, :, None, :]
        cores.append(expanded.reshape(closing_size * core.shape[0], core.shape[1], -1))
    cores.append(permute_axes(last, (2, 0, 1)).reshape(-1, last.shape[1], 1))
    return tensor_train(cores, copy=False).times_two_to(net.exponent)


def _reshape_to_core(node: Node, left_bond: str, right_bond: str) -> Array:
    """Return the array of `node` with the axes (`left_bond`, all its outputs, `right_bond`)."""
    left_axis = node.labels.index(left_bond)
    right_axis = node.labels.index(right_bond)
    leg_axes = [axis for axis in range(len(node.labels)) if axis not in (left_axis, right_axis)]
    array = permute_axes(node.array, [left_axis, *leg_axes, right_axis])
    return array.reshape(array.shape[0], -1, array.shape[-1])
