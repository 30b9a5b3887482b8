"""Selecting a plan that can be run, or refusing the contraction before anything is allocated."""

import math
from typing import Any

from tnet.backend.arrays import MAX_AXES
from tnet.backend.dtypes import DType, get_precision
from tnet.contraction.compiled import CompiledPlan
from tnet.contraction.planning import Plan, get_compiled_plan
from tnet.contraction.signature import Signature
from tnet.errors import TooLargeError
from tnet.formatting import format_bytes, format_count
from tnet.memory.limits import resolve_memory_limit

SECONDS_PER_DAY = 86_400
"""Also the longest predicted run without an explicit `Plan`. A longer one is likely a mistake."""

MIN_PARALLEL_SECONDS = 0.1
"""A faster contraction gains less from an executor than slicing and scheduling cost."""

TARGET_TASK_COUNT = 32
"""The slices to aim at for an executor. More would balance the load but repeat more work."""


def plan_within_limits(
    signature: Signature,
    dtype: DType,
    optimize: Any = "auto",
    memory_limit: float | None = None,
    executor: Any = None,
) -> CompiledPlan:
    """Return a plan that fits in `memory_limit` and ends within a day, or raise `TooLargeError`.

    There is no time limit if `optimize` is a `Plan`.
    """
    itemsize = get_precision(dtype).itemsize
    result_entries = math.prod([signature.sizes[label] for label in signature.output])
    result_bytes = result_entries * itemsize
    axis_count = len(signature.output)
    if result_bytes > resolve_memory_limit(result_bytes, memory_limit) or axis_count > MAX_AXES:
        raise TooLargeError(
            f"The result would have {axis_count} axes and {format_count(result_entries)} entries "
            f"({format_bytes(result_bytes)}), which is over the limit of {MAX_AXES} axes or of "
            "memory. Read parts of it with tnet.entries() or net.select()."
        )
    compiled_plan = get_compiled_plan(signature, optimize)
    peak_entries = compiled_plan.peak_entries
    max_entries = resolve_memory_limit(peak_entries * itemsize, memory_limit) / itemsize
    if peak_entries <= max_entries and compiled_plan.seconds < MIN_PARALLEL_SECONDS:
        return compiled_plan
    is_explicit = isinstance(optimize, Plan)
    if is_explicit or compiled_plan.seconds < SECONDS_PER_DAY:
        slice_count = 1 if is_explicit or executor is None else TARGET_TASK_COUNT
        compiled_plan = compiled_plan.slice_to_fit(max_entries, slice_count)
    is_fast_enough = is_explicit or compiled_plan.seconds < SECONDS_PER_DAY
    if is_fast_enough and compiled_plan.peak_entries <= max_entries:
        return compiled_plan
    raise _build_limit_error(compiled_plan, itemsize, memory_limit)


def _build_limit_error(
    compiled_plan: CompiledPlan, itemsize: int, memory_limit: float | None
) -> TooLargeError:
    advice = "Slicing cannot bring that within the limit."
    if compiled_plan.seconds >= SECONDS_PER_DAY:
        advice = (
            f"That is about {format_count(compiled_plan.seconds / SECONDS_PER_DAY)} days of work. "
            "To run it anyway, pass optimize=tnet.plan(net); or see tnet.contract_approximately()."
        )
    return TooLargeError(
        f"The best order found has cost {format_count(compiled_plan.cost)} and needs "
        f"{format_bytes(compiled_plan.peak_entries * itemsize)} of memory; the limit is "
        f"{format_bytes(resolve_memory_limit(math.inf, memory_limit))}. {advice}"
    )
