"""Plans: a contraction order with its cost and memory, cached by signature."""

import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tnet.backend.dtypes import DType, get_precision, read_working_dtype
from tnet.contraction.compiled import CompiledPlan, PlanCache
from tnet.contraction.hypergraph import Hypergraph
from tnet.contraction.optimizers import run_optimizer
from tnet.contraction.orders import list_subtree
from tnet.contraction.refinement import refine_order
from tnet.contraction.search import search_order
from tnet.contraction.signature import Signature
from tnet.errors import ArgumentError
from tnet.formatting import format_bytes, format_count, format_list
from tnet.graph.network import Network, cache_per_network, require_network
from tnet.graph.structure import Structure, compute_node_shapes
from tnet.memory.limits import resolve_memory_limit
from tnet.validation import check_nonnegative

MAX_PRINTED_STEPS = 3
"""The `repr` of a plan lists this many of its costliest steps, which usually dominate the cost."""

_plan_cache = PlanCache()
_clear_callbacks: list[Callable[[], None]] = [_plan_cache.clear_plans]


class Plan:
    """An order in which to contract any network of one structure, as `plan` returns it.

    Pass it to `contract` as `optimize`, or print it to see its costliest steps. It can be pickled.

    Attributes
    ----------
    cost : int
        The sum, over the steps of all slices, of the product of their labels' sizes.
    peak_bytes : int
        The most memory that the contraction holds at once, beyond its inputs.
    n_slices : int
        The number of independent parts into which the contraction is sliced.

    Examples
    --------
    >>> plan(Structure({"A": "i j", "B": "j k"}, {"i": 10, "j": 20, "k": 30}))
    Plan of 1 step: cost 6,000, peak memory 8.8 kB
      100%  (A) × (B) -> [i, k], 300 entries
    """

    def __init__(self, net: Network | Structure, compiled_plan: CompiledPlan, dtype: DType) -> None:
        self.compiled_plan = compiled_plan
        self.cost = compiled_plan.cost
        self.peak_bytes = compiled_plan.peak_entries * get_precision(dtype).itemsize
        self.n_slices = compiled_plan.hypergraph.count_entries(compiled_plan.sliced_labels)
        self._names = list(net.nodes)
        # A signature numbers the labels in this order.
        labels = [label for node in net.nodes.values() for label in node.labels]
        self._labels = list(dict.fromkeys(labels))

    @property
    def path(self) -> list[tuple[int, int]]:
        """The operands of each step. Nodes count from 0, and each result takes the next number."""
        return list(self.compiled_plan.order.path)

    @property
    def step_costs(self) -> list[int]:
        """The cost of each step, in order, before any slicing."""
        return list(self.compiled_plan.order.step_costs)

    @property
    def step_entries(self) -> list[int]:
        """The number of entries of each step's result, before any slicing."""
        return self.compiled_plan.order.entries[len(self._names) :]

    def group(self, number: int) -> list[str]:
        """Return the nodes that an operand of `path` consists of.

        Parameters
        ----------
        number : int
            The operand: a node's index, or the number of nodes plus a step's index.

        Returns
        -------
        list of str
            Their names, in the order of the network.

        Examples
        --------
        >>> structure = Structure({"A": "i j", "B": "j k", "x": "k"}, dict.fromkeys("ijk", 9))
        >>> plan(structure).group(3)
        ['B', 'x']
        """
        nodes, _ = list_subtree(self.compiled_plan.order.path, number)
        return [self._names[node] for node in nodes]

    def __repr__(self) -> str:
        costs = self.step_costs
        lines = [
            f"Plan of {len(costs):,} step{'s' * (len(costs) != 1)}: "
            f"cost {format_count(self.cost)}, peak memory {format_bytes(self.peak_bytes)}"
        ]
        if sliced_labels := self.compiled_plan.sliced_labels:
            names = format_list(self._labels[label] for label in sliced_labels)
            lines.append(f"  in {format_count(self.n_slices)} slices over {names}; before slicing:")
        steps = sorted(range(len(costs)), key=costs.__getitem__, reverse=True)
        lines += map(self._format_step, steps[:MAX_PRINTED_STEPS])
        return "\n".join(lines)

    def _format_step(self, step: int) -> str:
        order = self.compiled_plan.order
        result = len(self._names) + step
        a, b = [format_list(self.group(operand), max_items=3) for operand in order.path[step]]
        labels = [self._labels[label] for label in sorted(order.terms[result])]
        return (
            f"  {order.step_costs[step] / order.cost:4.0%}  ({a}) × ({b}) -> "
            f"[{format_list(labels, max_items=5)}], {format_count(order.entries[result])} entries"
        )


def plan(
    net: Network | Structure,
    optimize: Any = "auto",
    memory_limit: float | None = None,
    max_time: float | None = None,
    *,
    dtype: DType = None,
) -> Plan:
    """Plan a contraction from labels, sizes and a dtype alone, however large it is.

    No array is read or allocated. A structure and all networks of that structure get the same plan
    and share one entry of the plan cache, which is used if `optimize` is a name and `max_time` is
    None.

    Parameters
    ----------
    net : Network or Structure
        The network, or a structure whose sizes are all integers.
    optimize : str or callable, default "auto"
        `"auto"`, `"sweep"`, `"elimination"`, the name of an opt_einsum planner, or any opt_einsum
        path optimizer.
    memory_limit : float, optional
        The bytes to fit in, by slicing; by default half of the machine's or container's memory. If
        slicing cannot achieve that, `peak_bytes` of the result exceeds it.
    max_time : float, optional
        The seconds for which `"auto"` searches for the least cost. Without it the search is
        repeatable, and takes a fraction of the time that it can save.
    dtype : dtype, optional
        The dtype of the arrays, for `peak_bytes` and slicing. By default, that of the network, or
        float64 for a structure. As in a network, integers count as float64 and half precision as
        float32.

    Returns
    -------
    Plan
        A plan that `contract` accepts for any network with the same connectivity, sizes and order
        of nodes.

    Raises
    ------
    StructureError
        If a size of the structure is symbolic or unknown.
    ArgumentError
        If `optimize` is unknown or returns an invalid path, `memory_limit` or `max_time` is
        negative, or `dtype` is not numeric.

    References
    ----------
    J. Gray and S. Kourtis, "Hyper-optimized tensor network contraction", Quantum 5, 410, 2021.

    Examples
    --------
    >>> import numpy as np, tnet
    >>> plan(tnet.from_einsum("ab,bc,c", np.ones((9, 9)), np.ones((9, 9)), np.ones(9))).cost
    162
    >>> structure = tnet.Structure({"A": "i j", "x": "j"}, {"i": 10**6, "j": 10**6})
    >>> plan(structure, dtype=np.float32).cost
    1000000000000
    """
    if memory_limit is not None:
        check_nonnegative(memory_limit, "memory_limit")
    deadline = None
    if max_time is not None:
        deadline = time.monotonic() + check_nonnegative(max_time, "max_time")
    if isinstance(net, Structure):
        labels = [node.labels for node in net.nodes.values()]
        shapes = compute_node_shapes(net, "plan()").values()
        signature = Signature.from_labels(labels, shapes, net.outputs)
        default_dtype = "float64"
    else:
        signature = get_signature(require_network(net))
        default_dtype = net.dtype
    dtype = default_dtype if dtype is None else read_working_dtype(dtype)
    compiled_plan = get_compiled_plan(signature, optimize, deadline)
    itemsize = get_precision(dtype).itemsize
    max_bytes = resolve_memory_limit(compiled_plan.peak_entries * itemsize, memory_limit)
    return Plan(net, compiled_plan.slice_to_fit(max_bytes / itemsize), dtype)


def clear_plan_cache() -> None:
    """Remove all cached plans, so that the next contraction of each structure is planned again.

    Existing `Plan` objects stay valid. The cache has a bounded size, so this is mainly for timing
    a first call.

    Examples
    --------
    >>> clear_plan_cache()
    """
    for clear_cache in _clear_callbacks:
        clear_cache()


def cache_with_plans[T](function: Callable[..., T], max_size: int) -> Callable[..., T]:
    """Return `function` with an LRU cache that `clear_plan_cache` clears too."""
    cached_function = lru_cache(max_size)(function)
    _clear_callbacks.append(cached_function.cache_clear)
    return cached_function


@cache_per_network
def get_signature(net: Network) -> Signature:
    """Return the key of `net` in the plan cache."""
    nodes = net.nodes.values()
    shapes = [node.array.shape for node in nodes]
    return Signature.from_labels([node.labels for node in nodes], shapes, net.outputs)


def get_compiled_plan(
    signature: Signature, optimize: Any = "auto", deadline: float | None = None
) -> CompiledPlan:
    """Return the plan that `optimize` holds or selects, from the cache if it is repeatable."""
    if isinstance(optimize, Plan):
        if optimize.compiled_plan.signature != signature:
            raise ArgumentError(
                "optimize is a plan for a network with different connectivity, sizes or order of "
                "nodes. Make a new one with tnet.plan(net)."
            )
        return optimize.compiled_plan
    key = (signature, optimize) if isinstance(optimize, str) and deadline is None else None
    if key is not None and (compiled_plan := _plan_cache.get_plan(key)) is not None:
        return compiled_plan
    hypergraph = Hypergraph(signature)
    if isinstance(optimize, str) and optimize == "auto":
        order = refine_order(hypergraph, search_order(hypergraph, deadline), deadline)
    else:
        order = run_optimizer(hypergraph, optimize)
    compiled_plan = CompiledPlan(signature, hypergraph, order)
    if key is not None:
        _plan_cache.add_plan(key, compiled_plan)
    return compiled_plan


def find_cheap_plan(signature: Signature, dtype: DType, max_seconds: float) -> CompiledPlan | None:
    """Return a plan that fits in memory unsliced and is predicted to take at most `max_seconds`.

    The search takes a fraction of that time. The result is None if it finds no such plan.
    """
    hypergraph = Hypergraph(signature)
    order = search_order(hypergraph, max_seconds=max_seconds)
    if order.seconds > max_seconds:
        return None
    compiled_plan = CompiledPlan(signature, hypergraph, order)
    n_bytes = compiled_plan.peak_entries * get_precision(dtype).itemsize
    return compiled_plan if n_bytes <= resolve_memory_limit(n_bytes, None) else None
