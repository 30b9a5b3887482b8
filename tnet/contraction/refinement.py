"""Refining the order of a costly network, and choosing the labels to slice, with cotengra."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
lazy import cotengra

from tnet.contraction.hypergraph import Hypergraph
from tnet.contraction.orders import ContractionOrder

REFINEMENT_TIME_FRACTION = 0.3
"""Without a deadline, refinement may take this fraction of the best order's run time."""

MIN_REFINEMENT_SECONDS = 0.3
"""A smaller budget would go to importing cotengra and building its tree."""

MAX_REFINEMENT_SECONDS = 15.0
"""The largest budget without a deadline. It bounds the wait for a plan that may never be run."""

MIN_REFINABLE_NODES = 5
"""The search is exhaustive for fewer nodes."""

MAX_REFINABLE_COST = 10**40
"""No refinement or slicing makes an order of a higher cost feasible."""

MIN_ROUND_COUNT = 52
"""From this many rounds on, one without improvement ends the refinement before its budget."""

RANDOM_GREEDY_REPEATS = 8
"""The trials for each new starting order. More would take time from annealing."""

MAX_ANNEALING_SWEEPS = 12
"""The sweeps per temperature grow by round up to this, so that a small budget completes a round."""

HIGH_TEMPERATURE = 2.0
"""The initial temperature of most rounds, at which annealing can leave a local minimum."""

LOW_TEMPERATURE = 0.5
"""The initial temperature of every fourth round, which searches near the best order."""

FINAL_TEMPERATURE = 0.03
"""At this temperature annealing accepts almost only improvements."""

TEMPERATURE_COUNT = 24
"""The steps of the geometric cooling schedule. The budget is checked between them."""

SECONDS_PER_NODE = {"random greedy": 4e-3, "build": 1e-4, "sweep": 2.5e-5, "reconfigure": 4e-3}
"""The estimated time of each stage of a round. A budget counts these, so it is repeatable."""

SLICE_SEARCH_REPEATS = 4
"""The trials for each choice of labels. They are few, since the choice is made at each halving."""

MIN_RECONFIGURED_COST = 1e9
"""A cheaper sliced contraction takes less time than reconfiguring its order."""

MAX_RECONFIGURED_SUBTREES = 128
"""The subtrees to optimise after each halving, which bounds the time for a large network."""


def refine_order(
    hypergraph: Hypergraph, best: ContractionOrder, deadline: float | None
) -> ContractionOrder:
    """Return the order of least cost by `deadline` or, with None, the fastest within a budget."""
    if len(hypergraph.terms) < MIN_REFINABLE_NODES or best.cost > MAX_REFINABLE_COST:
        return best
    if deadline is None and REFINEMENT_TIME_FRACTION * best.seconds < MIN_REFINEMENT_SECONDS:
        return best
    total_seconds = 0.0
    for seed in itertools.count():
        previous_best = best
        for next_seconds, candidate in _run_round(hypergraph, best, seed):
            if candidate is not None and (
                candidate.seconds < best.seconds if deadline is None else candidate.cost < best.cost
            ):
                best = candidate
            total_seconds += next_seconds
            if deadline is None:
                budget = min(REFINEMENT_TIME_FRACTION * best.seconds, MAX_REFINEMENT_SECONDS)
                if total_seconds > budget:
                    return best
            elif time.monotonic() + next_seconds >= deadline:
                return best
        if best is previous_best and seed + 1 >= MIN_ROUND_COUNT:
            break
    return best


def _run_round(
    hypergraph: Hypergraph, best: ContractionOrder, seed: int
) -> Iterator[tuple[float, ContractionOrder | None]]:
    """Anneal and reconfigure `best` or, for an odd `seed`, a new random-greedy order.

    Before each stage, yield its estimated time and the order that the previous stage gave, if any.
    """
    node_count = len(hypergraph.terms)
    path: Any = best.path
    if seed % 2:
        yield node_count * SECONDS_PER_NODE["random greedy"], None
        optimizer = cotengra.RandomGreedyOptimizer(
            RANDOM_GREEDY_REPEATS, seed=seed, accel=False, parallel=False
        )
        path = optimizer.ssa_path(*_to_cotengra_arguments(hypergraph))
    yield node_count * SECONDS_PER_NODE["build"], None
    tree = _build_tree(hypergraph, path)
    sweep_count = min(2 + 2 * seed, MAX_ANNEALING_SWEEPS)
    initial_temperature = HIGH_TEMPERATURE if seed % 4 else LOW_TEMPERATURE
    temperatures = np.geomspace(initial_temperature, FINAL_TEMPERATURE, TEMPERATURE_COUNT)
    for step, temperature in enumerate(temperatures.tolist()):
        yield node_count * sweep_count * SECONDS_PER_NODE["sweep"], None
        tree.simulated_anneal_(
            temperature, temperature, 1, sweep_count, minimize="flops", seed=100 * seed + step
        )
    yield node_count * SECONDS_PER_NODE["reconfigure"], _to_order(hypergraph, tree)
    tree.subtree_reconfigure_(minimize="flops", maxiter=node_count // 2, seed=seed)
    yield 0.0, _to_order(hypergraph, tree)


def generate_slicings(
    hypergraph: Hypergraph, order: ContractionOrder
) -> Iterator[tuple[list[int], ContractionOrder]]:
    """Yield growing lists of labels to slice, each with an order that is adapted to it.

    Each list at least halves the largest intermediate of the previous one.
    """
    tree = _build_tree(hypergraph, order.path)
    subtree_count = min(len(hypergraph.terms), MAX_RECONFIGURED_SUBTREES)
    for seed in itertools.count():
        if (max_entries := tree.max_size()) <= 1:
            return
        tree.slice_(
            target_size=max_entries // 2,
            minimize="combo",
            max_repeats=SLICE_SEARCH_REPEATS,
            seed=seed,
        )
        if tree.total_flops() > MIN_RECONFIGURED_COST:
            tree.subtree_reconfigure_(minimize="combo", maxiter=subtree_count, seed=seed)
        yield sorted(tree.sliced_inds), _to_order(hypergraph, tree)
        if hypergraph.count_entries(tree.sliced_inds) > MAX_REFINABLE_COST:
            return


def _to_cotengra_arguments(
    hypergraph: Hypergraph,
) -> tuple[list[list[int]], list[int], dict[int, int]]:
    inputs = [sorted(term) for term in hypergraph.terms]
    return inputs, sorted(hypergraph.output), dict(enumerate(hypergraph.sizes))


def _build_tree(hypergraph: Hypergraph, path: Any) -> Any:
    return cotengra.ContractionTree.from_path(*_to_cotengra_arguments(hypergraph), ssa_path=path)


def _to_order(hypergraph: Hypergraph, tree: Any) -> ContractionOrder:
    return ContractionOrder(hypergraph, [(a, b) for a, b in tree.get_ssa_path()])
