"""Plans without names or a dtype, and the cache that holds them."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from functools import cached_property

from tnet.contraction.hypergraph import Hypergraph
from tnet.contraction.orders import ContractionOrder
from tnet.contraction.program import Program
from tnet.contraction.refinement import MAX_REFINABLE_COST, generate_slicings
from tnet.contraction.signature import Signature
from tnet.contraction.slicing import Slicing

MAX_COMPILED_ENTRIES = 1 << 56
"""No machine holds a larger operand, so its plan's memory is estimated without compiling it."""

MAX_SLICED_VARIANTS = 5
"""A plan keeps its sliced forms for this many limits. Each takes as much memory as the plan."""

MAX_PARALLEL_SLOWDOWN = 1.25
"""Slicing further than memory requires, for an executor, may multiply the work by up to this."""

MIN_CONCURRENT_SLICES = 4
"""Threads share the memory limit, so slicing for an executor aims to fit this many slices in it."""

MAX_CACHE_SIZE = 200_000
"""The cache evicts its least recently used plans above this total size, in units of one node."""

PLAN_BASE_SIZE = 20
"""The fixed part of a plan's size, which bounds the number of small plans in the cache."""

LABELS_PER_SIZE_UNIT = 16
"""An operand's size counts once more for each this many labels, whose sets the plan stores."""


class CompiledPlan:
    """An order with its program or its slicing, which all networks of one signature share.

    Attributes
    ----------
    slicing : Slicing or None
        The sliced form of `order`, if there are `sliced_labels`.
    cost, seconds : int, float
        The multiplications and the predicted time, of all slices if there are any.
    """

    def __init__(
        self,
        signature: Signature,
        hypergraph: Hypergraph,
        order: ContractionOrder,
        sliced_labels: Sequence[int] = (),
    ) -> None:
        self.signature = signature
        self.hypergraph = hypergraph
        self.order = order
        self.sliced_labels = sliced_labels
        self.slicing = Slicing(signature, order, sliced_labels) if sliced_labels else None
        self.cost = int((self.slicing or order).cost)
        self.seconds = (self.slicing or order).seconds
        self._sliced_variants: dict[tuple[float, int], CompiledPlan] = {}

    @cached_property
    def program(self) -> Program:
        """The kernels of the order without slicing."""
        return Program(self.signature, self.hypergraph, self.order)

    @cached_property
    def peak_entries(self) -> int:
        """The most entries that a run allocates at once."""
        if self.slicing:
            return self.slicing.peak_entries
        max_entries = max(self.order.entries)
        return 2 * max_entries if max_entries > MAX_COMPILED_ENTRIES else self.program.peak_entries

    def slice_to_fit(self, max_entries: float, target_slice_count: int = 1) -> CompiledPlan:
        """Return a plan that fits in `max_entries`, or this one if slicing cannot achieve that.

        The plan is sliced further, toward `target_slice_count`, while that adds little work.
        """
        has_enough_slices = self.slicing is not None or target_slice_count == 1
        is_suitable = self.peak_entries <= max_entries and has_enough_slices
        if is_suitable or self.cost > MAX_REFINABLE_COST:
            return self
        key = (max_entries, target_slice_count)
        if (variant := self._sliced_variants.get(key)) is None:
            if len(self._sliced_variants) >= MAX_SLICED_VARIANTS:
                self._sliced_variants.clear()
            variant = self._search_slicings(max_entries, target_slice_count)
            self._sliced_variants[key] = variant
        return variant

    def _search_slicings(self, max_entries: float, target_slice_count: int) -> CompiledPlan:
        hypergraph = self.hypergraph
        if hypergraph.count_entries(hypergraph.output) >= max_entries:
            return self
        feasible = self if self.peak_entries <= max_entries else None
        concurrency = 1 if target_slice_count == 1 else MIN_CONCURRENT_SLICES
        for labels, order in generate_slicings(hypergraph, self.order):
            candidate = CompiledPlan(self.signature, hypergraph, order, labels)
            if feasible and candidate.seconds > MAX_PARALLEL_SLOWDOWN * feasible.seconds:
                break
            if candidate.peak_entries <= max_entries:
                feasible = candidate
                has_enough_slices = hypergraph.count_entries(labels) >= target_slice_count
                if has_enough_slices and concurrency * candidate.peak_entries <= max_entries:
                    break
        return feasible or self


class PlanCache:
    """A thread-safe LRU cache of compiled plans, whose total size is at most `MAX_CACHE_SIZE`."""

    def __init__(self) -> None:
        self._plans: OrderedDict[Hashable, CompiledPlan] = OrderedDict()
        self._total_size = 0
        self._lock = threading.Lock()

    def get_plan(self, key: Hashable) -> CompiledPlan | None:
        """Return the plan for `key`, which becomes the most recently used, or None."""
        with self._lock:
            if (compiled_plan := self._plans.get(key)) is not None:
                self._plans.move_to_end(key)
            return compiled_plan

    def add_plan(self, key: Hashable, compiled_plan: CompiledPlan) -> None:
        """Store a plan unless another thread has. The last plan is kept whatever its size."""
        with self._lock:
            if self._plans.setdefault(key, compiled_plan) is compiled_plan:
                self._total_size += _estimate_plan_size(compiled_plan)
            while self._total_size > MAX_CACHE_SIZE and len(self._plans) > 1:
                _, evicted = self._plans.popitem(last=False)
                self._total_size -= _estimate_plan_size(evicted)

    def clear_plans(self) -> None:
        """Remove all plans."""
        with self._lock:
            self._plans.clear()
            self._total_size = 0


def _estimate_plan_size(compiled_plan: CompiledPlan) -> int:
    sizes = [1 + len(term) // LABELS_PER_SIZE_UNIT for term in compiled_plan.order.terms]
    return PLAN_BASE_SIZE + sum(sizes) // 2  # There are two operands for each node.
