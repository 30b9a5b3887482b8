"""Contraction orders, and the model that predicts their run time.

The model only ranks orders and sets the search effort, so its constants are orders of magnitude.
They are fixed rather than measured, which makes plans the same on every machine.
"""

import math
from collections.abc import Sequence

from tnet.contraction.hypergraph import Hypergraph

type Path = list[tuple[int, int]]
"""The operands of each step. Inputs count from 0, and each result takes the next number."""

SECONDS_PER_STEP = 2e-6
"""The interpreter's overhead for one pairwise product."""

SECONDS_PER_MULTIPLICATION = 3e-11
"""The time for one multiplication and addition in a matrix product."""

SECONDS_PER_ENTRY = 4e-10
"""The time to read or write one entry in main memory."""

MAX_TIMED_COUNT = 10**300
"""A larger count is clipped to this, since it would overflow a float."""


class ContractionOrder:
    """A path with the labels, size and cost of each of its steps.

    Counting stops at a step that costs more than `max_step_cost`. The lists are then incomplete,
    and `cost` and `seconds` are infinite.

    Attributes
    ----------
    path : Path
        The operands of each step.
    terms, entries : list
        The labels and the number of entries of each operand: the inputs, then the results.
    step_costs : list of int
        The number of multiplications of each step.
    cost, seconds : float
        The sum of `step_costs`, and the predicted run time.
    """

    def __init__(self, hypergraph: Hypergraph, path: Path, max_step_cost: float = math.inf) -> None:
        self.path = path
        self.cost: float = math.inf
        self.seconds = math.inf
        self.terms = terms = list(hypergraph.terms)
        self.entries = entries = [hypergraph.count_entries(term) for term in terms]
        self.step_costs: list[int] = []
        degrees = list(hypergraph.degrees)
        sizes = hypergraph.sizes
        for a, b in path:
            shared_size = summed_size = 1
            summed_labels = []
            for label in terms[a] & terms[b]:
                shared_size *= sizes[label]
                degrees[label] -= 1
                if degrees[label] == 1:
                    summed_size *= sizes[label]
                    summed_labels.append(label)
            cost = entries[a] * entries[b] // shared_size
            if cost > max_step_cost:
                return
            terms.append((terms[a] | terms[b]).difference(summed_labels))
            entries.append(cost // summed_size)
            self.step_costs.append(cost)
        self.cost = sum(self.step_costs)
        # Each operand is written once and read once.
        self.seconds = estimate_seconds(self.cost, 2 * sum(entries)) + SECONDS_PER_STEP * len(path)


def estimate_seconds(cost: float, entries: int) -> float:
    """Return the time for `cost` multiplications that read or write `entries` numbers."""
    return (
        min(cost, MAX_TIMED_COUNT) * SECONDS_PER_MULTIPLICATION
        + min(entries, MAX_TIMED_COUNT) * SECONDS_PER_ENTRY
    )


def extend_path(path: Path, input_count: int, operands: Sequence[int]) -> int:
    """Append steps that contract `operands` from left to right, and return the result's number."""
    result = operands[0]
    for operand in operands[1:]:
        path.append((result, operand))
        result = input_count + len(path) - 1
    return result


def list_subtree(path: Path, root: int) -> tuple[list[int], list[int]]:
    """Return the inputs and the results that operand `root` consists of, each in order."""
    input_count = len(path) + 1
    inputs = []
    results = []
    stack = [root]
    while stack:
        operand = stack.pop()
        if operand < input_count:
            inputs.append(operand)
        else:
            results.append(operand)
            stack += path[operand - input_count]
    return sorted(inputs), sorted(results)
