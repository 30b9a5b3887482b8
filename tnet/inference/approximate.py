"""Approximate contraction with an estimate of its error, or the exact one where that is cheap."""

import math

import numpy as np

from tnet.algebra.norms import compute_scaled_norm, measure_relative_error
from tnet.backend.arrays import MAX_AXES
from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision, is_complex
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import use_full_precision
from tnet.contraction.execution import contract_scaled, get_node_spans, run_compiled_plan
from tnet.contraction.planning import find_cheap_plan, get_signature
from tnet.contraction.probing import perturb_entries
from tnet.graph.builder import NetworkBuilder
from tnet.graph.combine import join
from tnet.graph.network import (
    Approximation,
    Network,
    assemble_network,
    get_reference_array,
    require_network,
)
from tnet.graph.node import Node
from tnet.graph.precision import convert_network_like, promote_to_double
from tnet.inference.boundary import contract_boundary
from tnet.inference.ordering import find_sweep_order
from tnet.linalg.extended_range import share_exponent
from tnet.rewrites.balancing import balance_if_graded
from tnet.rewrites.steps import sum_local_labels
from tnet.validation import check_integer

SECONDS_PER_NODE = 4e-4
"""The predicted time of both sweeps for each node at a low rank, which is Python's overhead."""

SECONDS_PER_CUBED_RANK = 4e-9
"""The predicted time of their factorizations for each node, as a factor on `max_rank**3`."""

MAX_JOIN_SECONDS = 0.5
"""The time allowed for joining two half boundaries. With their labels in one order they take far
less, and otherwise the cost can be exponential."""

MAX_FALLBACK_SECONDS = 5.0
"""The longest predicted time of an exact contraction, as when it replaces an unknown error."""

SAFETY_FACTOR = 2.0
"""Two sweeps can err in the same direction, so their difference is multiplied by this."""

MAX_KNOWN_ERROR = 1.0
"""Sweeps whose estimate is larger may both be wrong by any factor."""


@refuse_gradients
@use_full_precision
def contract_approximately(
    net: Network, max_rank: int, progress: bool | None = None
) -> Approximation:
    """Contract a network by sweeping a boundary train across it, and estimate the error.

    It is meant for grids and other planar networks that are too wide for `contract`. There it takes
    time linear in the node count and cubic in `max_rank`. Other graphs work too, but lose more.

    The error is estimated by a second sweep, in the opposite direction and at half the rank. It is
    `inf` if the two differ by half or more. The exact contraction is used instead where it is
    cheaper, or where the estimate is `inf` and the exact one takes only seconds.

    Parameters
    ----------
    net : Network
        The network, on any graph.
    max_rank : int
        The largest size of a bond of the boundary, and of the result.
    progress : bool, optional
        Whether to show a bar. By default it appears if the call is slow.

    Returns
    -------
    Approximation
        As `network`, a train over the outputs, or one scalar node if there are none. As `error`,
        the estimate of its relative error.

    Raises
    ------
    ArgumentError
        If `max_rank` is not a positive integer.
    NonFiniteError
        If a node holds NaN or infinity.
    GradientError
        If a node tracks gradients.

    References
    ----------
    C. T. Chubb, "General tensor network decoding of 2D Pauli codes", arXiv:2101.04125 (2021).

    Examples
    --------
    >>> import tnet
    >>> net = tnet.random(tnet.patterns.grid((4, 4)), 1, rank=2, rng=0)
    >>> result, error = contract_approximately(net, max_rank=16)
    >>> np.allclose(tnet.contract(result), tnet.contract(net)), error < 1e-10
    (True, True)
    """
    max_rank = check_integer(max_rank, "max_rank")
    net = balance_if_graded(require_network(net))
    sweep_seconds = len(net.nodes) * (SECONDS_PER_NODE + SECONDS_PER_CUBED_RANK * max_rank**3)
    if exact := _contract_exactly(net, max_rank, min(sweep_seconds, MAX_FALLBACK_SECONDS)):
        return exact
    result = _run_both_sweeps(net, max_rank, progress)
    if result.error == math.inf and sweep_seconds < MAX_FALLBACK_SECONDS:
        return _contract_exactly(net, max_rank, MAX_FALLBACK_SECONDS) or result
    return result


def _run_both_sweeps(net: Network, max_rank: int, progress: bool | None) -> Approximation:
    """Return a sweep, with an error from a second one that truncates other partial sums."""
    builder = NetworkBuilder(net)
    sum_local_labels(builder)
    net = builder.build_network()
    order = find_sweep_order(net)
    forward = contract_boundary(net, max_rank, order, progress=progress)
    check_rank = max_rank
    if forward.peak_rank == max_rank:
        check_rank = max_rank // 2 if max_rank > 1 else 2
    backward = contract_boundary(
        perturb_entries(net), check_rank, order, is_reversed=True, progress=progress
    )
    checks = [backward.train]
    if math.prod(net.shape) == 1:
        if _is_nonnegative(net) and contract_scaled(forward.train.with_outputs([])).mantissa < 0:
            return Approximation(-forward.train, math.inf)
        checks += _join_halves(net, forward.half, backward.half)
    difference = max(measure_relative_error(check, forward.train) for check in checks)
    error = max(SAFETY_FACTOR * difference, _estimate_rounding_error(net))
    # A sweep that has discarded a rare term gives zero, which has no relative error.
    is_known = error < MAX_KNOWN_ERROR and compute_scaled_norm(forward.train).mantissa > 0
    return Approximation(forward.train, error if is_known else math.inf)


def _join_halves(net: Network, first: Network | None, second: Network | None) -> list[Network]:
    """Return the scalar value from the first half of each sweep, or nothing if that is costly.

    On a symmetric network the two sweeps discard mirror images and agree. Their halves do not.
    """
    if first is None or second is None:
        return []
    # Each half includes the exponent of `net`.
    joined = join(first, second).with_outputs([]).times_two_to(-net.exponent)
    values = _contract_if_cheap([joined], MAX_JOIN_SECONDS)
    return [_restore_outputs(value, net.outputs) for value in values]


def _contract_exactly(net: Network, max_rank: int, max_seconds: float) -> Approximation | None:
    """Return the dense value as a train, or None if that is predicted to exceed `max_seconds`."""
    outputs = [label for label, size in zip(net.outputs, net.shape) if size > 1]
    if len(outputs) > MAX_AXES:
        return None
    copies = [promote_to_double(net.with_outputs(outputs))]
    if not _is_nonnegative(net):
        # Where terms can cancel, a second run with other rounding errors measures the first one's.
        copies.append(perturb_entries(copies[0]))
    if not (values := _contract_if_cheap(copies, max_seconds)):
        return None
    cancellation_error = SAFETY_FACTOR * measure_relative_error(values[-1], values[0])
    dense = convert_network_like(_restore_outputs(values[0], net.outputs), get_reference_array(net))
    result = contract_boundary(dense, max_rank, find_sweep_order(dense))
    truncation_error = math.sqrt(result.discarded_weight)
    error = math.hypot(truncation_error, cancellation_error, _estimate_rounding_error(net))
    return Approximation(result.train, error if cancellation_error < MAX_KNOWN_ERROR else math.inf)


def _contract_if_cheap(networks: list[Network], max_seconds: float) -> list[Network]:
    """Contract networks of one structure to one node each, or none if it exceeds `max_seconds`."""
    signature = get_signature(networks[0])
    plan = find_cheap_plan(signature, networks[0].dtype, max_seconds / len(networks))
    if plan is None:
        return []
    values = []
    for net in networks:
        arrays = [node.array for node in net.nodes.values()]
        value = share_exponent(run_compiled_plan(plan, arrays, get_node_spans(net)))
        nodes = {"value": Node(value.mantissa, net.outputs)}
        values.append(assemble_network(nodes, net.outputs, value.exponent + net.exponent))
    return values


def _restore_outputs(net: Network, outputs: tuple[str, ...]) -> Network:
    """Return `net` with a node for each of the `outputs` that it lacks, which have size 1."""
    one = convert_like(np.ones(1), get_reference_array(net))
    present = set(net.outputs)
    added = {f"output {label}": Node(one, (label,)) for label in outputs if label not in present}
    return assemble_network(net.nodes.copy() | added, outputs, net.exponent)


def _estimate_rounding_error(net: Network) -> float:
    return get_precision(net.dtype).eps * len(net.nodes)


def _is_nonnegative(net: Network) -> bool:
    return not is_complex(net.dtype) and all((node.array >= 0).all() for node in net.nodes.values())
