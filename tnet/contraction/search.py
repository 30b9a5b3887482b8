"""Finding a contraction order, with effort in proportion to the time that it can save.

Without a deadline, the search time is estimated and not measured, so the result is repeatable.
"""

import math
import random
import time
from collections.abc import Callable, Iterator
from functools import partial

from tnet.contraction.fusion import fuse_small_operands
from tnet.contraction.heuristics import (
    find_breadth_first_path,
    find_elimination_path,
    find_sweep_path,
)
from tnet.contraction.hypergraph import Hypergraph
from tnet.contraction.optimizers import find_opt_einsum_path
from tnet.contraction.orders import (
    SECONDS_PER_MULTIPLICATION,
    SECONDS_PER_STEP,
    ContractionOrder,
    Path,
)

SEARCH_TIME_FRACTION = 0.4
"""The search may take this fraction of the time that a better order could save."""

DEADLINE_FRACTION = 0.25
"""With a deadline, it may take this fraction of the remaining time. The rest is for refinement."""

MIN_SEARCH_SECONDS = 5e-5
"""This much search is always allowed, since it is small beside the other work of a first call."""

MAX_SEARCH_SECONDS = 2.0
"""Further time is better spent on refining the best order than on more random candidates."""

MAX_INITIAL_STEP_COST = 1e30
"""An order with a costlier step is slow even to count, so at first it is discarded."""

INITIAL_SECONDS_PER_NODE = 3e-5
"""After this much search, the fastest planners have run, and an order of any cost is accepted."""

MAX_STEP_TIME_RATIO = 4
"""Counting a candidate stops at a step that alone takes this multiple of the best order's time."""

MAX_FUSION_SPEEDUP = 5
"""A candidate that is this many times slower than the best is not expected to win by fusion."""

NARROW_SECONDS_PER_NODE = 1e-4
"""Up to this much search, estimates are not corrected for the number of labels per operand."""

NOMINAL_LABEL_COUNT = 5
"""The planners' estimated times hold up to this mean number of labels per operand."""

LABEL_COUNT_POWER = 1.3
"""Above it, they grow with this power: operations on label sets are linear, fill-in quadratic."""

MAX_EXHAUSTIVE_NODES = 4
"""Exhaustive search takes factorial time, so only up to this many nodes is it tried first."""

MAX_GREEDY_PAIRS_PER_NODE = 1000
"""Greedy search compares all pairs of nodes on each label, which rules out large hyperedges."""

EXHAUSTIVE_SECONDS_PER_PERMUTATION = 2e-6
"""The estimated time of exhaustive search, per permutation of the nodes."""

GREEDY_SECONDS_PER_PAIR = 1e-6
"""The estimated time of greedy search per pair of nodes on a label, besides its time per node."""

PLANNER_SECONDS_PER_NODE = {
    "sweep": 4e-6,
    "random sweep": 5e-6,
    "greedy": 2e-5,
    "min-size": 2e-5,
    "min-fill": 4e-5,
    "random min-fill": 5e-5,
}
"""The estimated time of each planner, which is charged to the search before the planner runs."""


def search_order(
    hypergraph: Hypergraph, deadline: float | None = None, max_seconds: float = math.inf
) -> ContractionOrder:
    """Return the fastest of as many candidate orders as the search budget allows.

    `deadline` is a value of `time.monotonic()`. `max_seconds` is the longest run time that the
    caller accepts; if it is finite, the result may be an order with infinite `seconds`.
    """
    node_count = len(hypergraph.terms)
    if node_count <= 2:
        return ContractionOrder(hypergraph, [(0, 1)] * (node_count - 1))
    path = find_breadth_first_path(hypergraph)
    best = initial = ContractionOrder(hypergraph, path, MAX_INITIAL_STEP_COST)
    search_seconds = 0.0
    for estimated_seconds, find_path in _generate_planners(hypergraph):
        if search_seconds > node_count * NARROW_SECONDS_PER_NODE:
            label_count = sum(map(len, best.terms)) / len(best.terms)
            estimated_seconds *= max(1, label_count / NOMINAL_LABEL_COUNT) ** LABEL_COUNT_POWER
        search_seconds += estimated_seconds
        run_seconds = min(best.seconds, max_seconds)
        if deadline is None:
            budget = SEARCH_TIME_FRACTION * (run_seconds - node_count * SECONDS_PER_STEP)
        else:
            budget = DEADLINE_FRACTION * (deadline - time.monotonic())
        budget = max(min(budget, MAX_SEARCH_SECONDS), MIN_SEARCH_SECONDS)
        if search_seconds > budget and run_seconds < math.inf:
            break
        max_step_cost = MAX_STEP_TIME_RATIO * best.seconds / SECONDS_PER_MULTIPLICATION
        if best.seconds == math.inf and search_seconds <= node_count * INITIAL_SECONDS_PER_NODE:
            max_step_cost = MAX_INITIAL_STEP_COST
        candidate = ContractionOrder(hypergraph, find_path(), max_step_cost)
        if candidate.seconds < MAX_FUSION_SPEEDUP * best.seconds:
            candidate = fuse_small_operands(hypergraph, candidate)
            if candidate.seconds < best.seconds:
                best = candidate
    if best is initial and best.seconds < math.inf:
        return fuse_small_operands(hypergraph, best)
    return best


def _generate_planners(hypergraph: Hypergraph) -> Iterator[tuple[float, Callable[[], Path]]]:
    """Yield planners without end, the fastest first, each after its estimated time in seconds."""
    node_count = len(hypergraph.terms)
    if node_count <= MAX_EXHAUSTIVE_NODES:
        seconds = EXHAUSTIVE_SECONDS_PER_PERMUTATION * math.factorial(node_count)
        yield seconds, partial(find_opt_einsum_path, hypergraph, "optimal")
    times = {name: node_count * seconds for name, seconds in PLANNER_SECONDS_PER_NODE.items()}
    yield times["sweep"], partial(find_sweep_path, hypergraph)
    yield times["sweep"], partial(find_sweep_path, hypergraph, is_transposed=True)
    yield times["min-size"], partial(find_elimination_path, hypergraph)
    pair_count = sum(len(nodes) ** 2 for nodes in hypergraph.incidence)
    if pair_count < MAX_GREEDY_PAIRS_PER_NODE * node_count:
        seconds = times["greedy"] + pair_count * GREEDY_SECONDS_PER_PAIR
        yield seconds, partial(find_opt_einsum_path, hypergraph, "greedy")
    find_min_fill_path = partial(find_elimination_path, hypergraph, minimize_fill=True)
    yield times["min-fill"], find_min_fill_path
    rng = random.Random(0)
    while True:
        yield times["random min-fill"], partial(find_min_fill_path, rng=rng)
        yield times["random sweep"], partial(find_sweep_path, hypergraph, rng.randrange(node_count))
        yield times["min-size"], partial(find_elimination_path, hypergraph, rng=rng)
