"""Fast planners for the orders that opt_einsum's greedy search misses: sweeps and eliminations."""

import math
from collections.abc import Iterable
from heapq import heapify, heappop, heappush
from random import Random

from tnet.contraction.hypergraph import Hypergraph
from tnet.contraction.orders import Path, extend_path

LOG_SIZE_RESOLUTION = 1024
"""Units per bit of a logarithmic size. As integers, equal sizes tie in any order of summation."""

MAX_FILL_NEIGHBORS = 100
"""Counting fill-in is quadratic in a label's neighbours, so from this many on, size is used."""

MAX_FILL_NOISE = 1.3
"""A randomised elimination multiplies each fill-in by up to this, which reorders only near-ties."""


def find_breadth_first_path(hypergraph: Hypergraph) -> Path:
    """Absorb the nodes in order of their distance from one end, which suits chains and ladders."""
    node_count = len(hypergraph.terms)
    is_visited = [False] * node_count
    visited_labels = set(hypergraph.output)
    nodes: list[int] = []
    for start in [_find_peripheral_node(hypergraph), *range(node_count)]:
        if not is_visited[start]:
            nodes += _visit_component(hypergraph, start, is_visited, visited_labels)
    path: Path = []
    extend_path(path, node_count, nodes)
    return path


def find_sweep_path(
    hypergraph: Hypergraph, start: int | None = None, is_transposed: bool = False
) -> Path:
    """Grow one tensor from `start`, always absorbing the neighbour that enlarges it least.

    Ties go to the newest neighbour, so a lattice is crossed by rows or, if `is_transposed`, by
    columns. The default `start` is a corner or an end.
    """
    terms = hypergraph.terms
    incidence = hypergraph.incidence
    log_sizes = _compute_log_sizes(hypergraph.sizes)
    growth = [sum([log_sizes[label] for label in term]) for term in terms]
    remaining_counts = [len(nodes) for nodes in incidence]
    is_absorbed = [False] * len(terms)
    tie_breaker = 0
    path: Path = []
    components = []
    if start is None:
        start = _find_peripheral_node(hypergraph)
    for first in [start, *range(len(terms))]:
        if is_absorbed[first]:
            continue
        heap = [(0, 0, first)]
        result = first
        while heap:
            node = heappop(heap)[2]
            if is_absorbed[node]:
                continue
            is_absorbed[node] = True
            if node != first:
                path.append((result, node))
                result = len(terms) + len(path) - 1
            for label in [*terms[node]][::-1] if is_transposed and node == first else terms[node]:
                is_new = remaining_counts[label] == len(incidence[label])
                is_summed = label not in hypergraph.output
                remaining_counts[label] -= 1
                # The label's other nodes no longer add it, and the last of them removes it.
                if reduction := is_new + (is_summed and remaining_counts[label] == 1):
                    for neighbor in incidence[label]:
                        if not is_absorbed[neighbor]:
                            growth[neighbor] -= reduction * log_sizes[label]
                            if is_summed:
                                tie_breaker -= 1
                                heappush(heap, (growth[neighbor], tie_breaker, neighbor))
        components.append(result)
    extend_path(path, len(terms), components)
    return path


def find_elimination_path(
    hypergraph: Hypergraph, minimize_fill: bool = False, rng: Random | None = None
) -> Path:
    """Sum out one label at a time, by contracting the operands that have it (bucket elimination).

    The next label is the one that leaves the smallest tensor or, with `minimize_fill`, the one that
    adds the fewest edges to the interaction graph. `rng` perturbs that choice. A tree is contracted
    from its leaves to its root.
    """
    node_count = len(hypergraph.terms)
    output = hypergraph.output
    graph = _InteractionGraph(hypergraph, minimize_fill, rng)
    terms = dict(enumerate(hypergraph.terms))
    incidence = [set(nodes) for nodes in hypergraph.incidence]
    priorities = {
        label: graph.compute_priority(label)
        for label, operands in enumerate(incidence)
        if operands and label not in output
    }
    heap = list(priorities.values())
    heapify(heap)
    path: Path = []
    while heap:
        priority = heappop(heap)
        pivot = priority[2]
        if priorities.get(pivot) is not priority:
            continue  # The label was eliminated, or has a newer entry.
        bucket = set(incidence[pivot])
        labels = set(graph.neighbors[pivot])
        summed = {label for label in labels if label not in output and incidence[label] <= bucket}
        operands = sorted(bucket, key=lambda operand: (len(terms[operand]), operand))
        result = extend_path(path, node_count, operands)
        for operand in bucket:
            for label in terms.pop(operand):
                incidence[label].discard(operand)
        labels -= summed
        terms[result] = frozenset(labels)
        graph.eliminate_labels(summed, labels)
        for label in summed:
            del priorities[label]
        for label in labels:
            incidence[label].add(result)
        for label in labels - output:
            priorities[label] = graph.compute_priority(label)
            heappush(heap, priorities[label])
    operands = sorted(terms, key=lambda operand: hypergraph.count_entries(terms[operand]))
    extend_path(path, node_count, operands)
    return path


class _InteractionGraph:
    """The graph on labels in which two are neighbours if an operand has both.

    Each label is its own neighbour.
    """

    def __init__(self, hypergraph: Hypergraph, minimize_fill: bool, rng: Random | None) -> None:
        self.minimize_fill = minimize_fill
        self.rng = rng
        self.log_sizes = log_sizes = _compute_log_sizes(hypergraph.sizes)
        self.neighbors: list[set[int]] = [set() for _ in log_sizes]
        for term in hypergraph.terms:
            for label in term:
                self.neighbors[label] |= term
        self.neighborhood_log_sizes = [
            sum([log_sizes[label] for label in labels]) for labels in self.neighbors
        ]

    def compute_priority(self, label: int) -> tuple[float, float, int]:
        """Return the heap entry of `label`. The smallest is eliminated first."""
        rng = self.rng
        neighbors = self.neighbors
        result_log_size = self.neighborhood_log_sizes[label] - self.log_sizes[label]
        if self.minimize_fill and len(clique := neighbors[label]) < MAX_FILL_NEIGHBORS:
            fill = sum([len(clique - neighbors[other]) for other in clique])
            return fill * (rng.uniform(1, MAX_FILL_NOISE) if rng else 1), result_log_size, label
        return result_log_size, rng.random() if rng else 0, label

    def eliminate_labels(self, summed: set[int], clique: set[int]) -> None:
        """Remove the `summed` labels, and connect `clique`, their remaining neighbours."""
        log_sizes = self.log_sizes
        summed_log_size = sum([log_sizes[label] for label in summed])
        for label in clique:
            neighbors = self.neighbors[label]
            added_log_size = sum([log_sizes[other] for other in clique - neighbors])
            self.neighborhood_log_sizes[label] += added_log_size - summed_log_size
            neighbors |= clique
            neighbors -= summed


def _find_peripheral_node(hypergraph: Hypergraph) -> int:
    """Return a node that is farthest from the last one: a lattice's corner or a chain's end."""
    node_count = len(hypergraph.terms)
    is_visited = [False] * node_count
    return _visit_component(hypergraph, node_count - 1, is_visited, set(hypergraph.output))[-1]


def _visit_component(
    hypergraph: Hypergraph, start: int, is_visited: list[bool], visited_labels: set[int]
) -> list[int]:
    """Return the nodes that are connected to `start` in breadth-first order, and mark them."""
    terms = hypergraph.terms
    incidence = hypergraph.incidence
    queue = [start]
    is_visited[start] = True
    for node in queue:
        for label in terms[node]:
            if label not in visited_labels:
                visited_labels.add(label)
                for neighbor in incidence[label]:
                    if not is_visited[neighbor]:
                        is_visited[neighbor] = True
                        queue.append(neighbor)
    return queue


def _compute_log_sizes(sizes: Iterable[int]) -> list[int]:
    return [round(LOG_SIZE_RESOLUTION * math.log2(size)) for size in sizes]
