"""Running a plan, to compute the value of a network."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tnet.backend.conversion import build_non_finite_error
from tnet.backend.dtypes import get_precision
from tnet.backend.gradients import attach_backward
from tnet.backend.namespaces import Array, detach_array, is_tracked, use_full_precision
from tnet.contraction.compiled import CompiledPlan
from tnet.contraction.limits import plan_within_limits
from tnet.contraction.planning import get_signature
from tnet.contraction.signature import Signature
from tnet.graph.network import Network, cache_per_network, require_network
from tnet.graph.node import Node
from tnet.linalg.extended_range import ExtendedRangeArray, extend_range, share_centered_exponent
from tnet.linalg.scaled import DynamicRangeError, Scaled
from tnet.linalg.spans import Span, compute_spans
from tnet.validation import check_executor

# `differentiation` imports `tensors`, which imports this module. `workers` is slow to import.
lazy from tnet.contraction.differentiation import compute_cotangents
lazy from tnet.contraction.workers import run_batches

TRACKED_EXPONENT_DIVISOR = 3
"""A library's backward pass multiplies the caller's cotangent by `2**exponent`. It is used only if
that takes less than 1 / this of the exponent range, of which the intermediates may take half."""


def contract(
    net: Network, optimize: Any = "auto", memory_limit: float | None = None, executor: Any = None
) -> Array:
    """Return the array that a network represents.

    Intermediates never overflow or underflow. The first call for a structure searches for an order,
    which is cached. `plan` gives the cost and the memory in advance.

    Parameters
    ----------
    net : Network
        The network.
    optimize : str, callable or Plan, default "auto"
        A planner's name or an opt_einsum path optimizer, as for `plan`, or a `Plan`.
    memory_limit : float, optional
        The bytes that the call may hold at once; by default half of the machine's or container's
        memory. A larger contraction is sliced. Each worker process may hold this much.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        The workers on which to run the slices.

    Returns
    -------
    array
        A new array with one axis for each output, in the library and dtype of `net`.

    Raises
    ------
    TooLargeError
        Before anything is allocated, if the contraction does not fit in `memory_limit`, or would
        take over a day and `optimize` is not a `Plan`.
    RangeError
        If the value overflows or underflows the dtype. `contract_scaled` returns such a value.
    NonFiniteError
        If a node holds NaN or infinity.
    ArgumentError
        If `optimize` is unknown, or is a plan for another structure.

    Examples
    --------
    >>> import numpy as np, tnet
    >>> contract(tnet.from_einsum("ab,b", np.eye(2), np.array([3, 4])))
    array([3., 4.])
    """
    scaled = contract_scaled(net, optimize, memory_limit, executor)
    return scaled.value("The network's value", "Use contract_scaled().")


@use_full_precision
def contract_scaled(
    net: Network, optimize: Any = "auto", memory_limit: float | None = None, executor: Any = None
) -> Scaled:
    """Return the value of a network with a separate exponent, so that any magnitude fits.

    The cost is that of `contract`.

    Parameters
    ----------
    net : Network
        The network.
    optimize : str, callable or Plan, default "auto"
        A planner's name or an opt_einsum path optimizer, as for `plan`, or a `Plan`.
    memory_limit : float, optional
        The bytes that the call may hold at once, as for `contract`.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        The workers on which to run the slices.

    Returns
    -------
    Scaled
        The value as `mantissa * 2**exponent`. The mantissa has one axis for each output.

    Raises
    ------
    TooLargeError
        Before anything is allocated, if the contraction does not fit in `memory_limit`, or would
        take over a day and `optimize` is not a `Plan`.
    NonFiniteError
        If a node holds NaN or infinity.
    ArgumentError
        If `optimize` is unknown, or is a plan for another structure.

    Examples
    --------
    >>> import tnet
    >>> net = tnet.Network({f"n{k}": ([10.0, 10.0], "i") for k in range(400)})
    >>> float(contract_scaled(net).log10().round(5))
    400.30103
    """
    signature = get_signature(require_network(net))
    check_executor(executor)
    compiled_plan = plan_within_limits(signature, net.dtype, optimize, memory_limit, executor)
    arrays = [node.array for node in net.nodes.values()]
    value = run_compiled_plan(compiled_plan, arrays, get_node_spans(net), memory_limit, executor)
    mantissa, exponent = share_centered_exponent(value)
    return Scaled(mantissa, exponent + net.exponent)


@cache_per_network
def get_node_spans(net: Network) -> list[Span]:
    """Return `compute_node_spans` of all nodes of `net`."""
    return compute_node_spans(net.nodes.items())


def compute_node_spans(nodes: Iterable[tuple[str, Node]]) -> list[Span]:
    """Return the span of each named node, or raise `NonFiniteError` for NaN or infinity."""
    nodes = list(nodes)
    spans = compute_spans([node.array for _, node in nodes])
    for (name, _), (_, high) in zip(nodes, spans):
        if not high < math.inf:
            raise build_non_finite_error(f"Node {name!r}")
    return spans


def contract_signature(
    signature: Signature, arrays: Sequence[Array], spans: Sequence[Span]
) -> Scaled | ExtendedRangeArray:
    """Return the contraction of `arrays`, which have these `spans`, by the default plan."""
    return run_compiled_plan(plan_within_limits(signature, arrays[0].dtype), arrays, spans)


def run_compiled_plan(
    compiled_plan: CompiledPlan,
    arrays: Sequence[Array],
    spans: Sequence[Span],
    memory_limit: float | None = None,
    executor: Any = None,
) -> Scaled | ExtendedRangeArray:
    """Return the contraction of `arrays`, which have these `spans`. It is differentiable."""
    if type(arrays[0]) is not np.ndarray and any(map(is_tracked, arrays)):
        return _run_tracked_plan(compiled_plan, arrays, spans, memory_limit, executor)
    if (slicing := compiled_plan.slicing) is None:
        return compiled_plan.program.contract_arrays(arrays, spans, memory_limit)
    # A worker does not inherit the caller's torch.no_grad().
    arrays = [detach_array(array) for array in arrays]
    job = slicing.prepare_job(arrays, spans, memory_limit)
    if executor is None:
        batch_sums = ((batch, job.sum_batch(batch)) for batch in slicing.generate_batches())
        return slicing.assemble_result(batch_sums, arrays[0])
    itemsize = get_precision(arrays[0].dtype).itemsize
    return slicing.assemble_result(run_batches(job, executor, itemsize), arrays[0])


def _run_tracked_plan(
    compiled_plan: CompiledPlan,
    arrays: Sequence[Array],
    spans: Sequence[Span],
    memory_limit: float | None,
    executor: Any,
) -> Scaled:
    """Return the value with the library's backward pass where that is correct, or else tnet's."""
    if compiled_plan.slicing is None:
        with suppress(DynamicRangeError):
            value = share_centered_exponent(
                compiled_plan.program.contract_arrays(arrays, spans, memory_limit, is_tracked=True)
            )
            max_exponent = get_precision(value.mantissa.dtype).max_exponent
            if abs(value.exponent) < max_exponent // TRACKED_EXPONENT_DIVISOR:
                return value
    detached = [detach_array(array) for array in arrays]
    result = run_compiled_plan(compiled_plan, detached, spans, memory_limit, executor)
    if isinstance(result, Scaled):
        result = extend_range(result.mantissa, result.exponent)
    mantissa, exponent = share_centered_exponent(result)

    def run_backward(mantissa_cotangent: Array) -> list[Array]:
        cotangent = Scaled(mantissa_cotangent, -exponent)
        return compute_cotangents(compiled_plan, detached, cotangent, memory_limit)

    return Scaled(attach_backward(mantissa, arrays, run_backward), exponent)
