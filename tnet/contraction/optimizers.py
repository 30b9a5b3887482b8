"""The planners that `optimize=` selects, and the adapter to opt_einsum's interface."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

lazy import opt_einsum

from tnet.contraction.heuristics import find_elimination_path, find_sweep_path
from tnet.contraction.hypergraph import Hypergraph
from tnet.contraction.orders import ContractionOrder, Path, extend_path
from tnet.errors import ArgumentError

BUILTIN_PLANNERS: dict[str, Callable[[Hypergraph], Path]] = {
    "sweep": find_sweep_path,
    "elimination": partial(find_elimination_path, minimize_fill=True),
}
"""tnet's planners by name."""

OPT_EINSUM_PLANNERS = (
    "greedy", "optimal", "dp", "branch-all", "branch-2", "branch-1", "auto-hq", "random-greedy",
    "random-greedy-128",
)  # fmt: skip
"""The names of opt_einsum's planners, listed so that validation does not import it."""


def run_optimizer(hypergraph: Hypergraph, optimize: Any) -> ContractionOrder:
    """Return the order from one named planner, or from a user's opt_einsum path optimizer."""
    is_name = isinstance(optimize, str)
    if is_name and optimize in BUILTIN_PLANNERS:
        return ContractionOrder(hypergraph, BUILTIN_PLANNERS[optimize](hypergraph))
    if callable(optimize) or (is_name and optimize in OPT_EINSUM_PLANNERS):
        return ContractionOrder(hypergraph, find_opt_einsum_path(hypergraph, optimize))
    names = ", ".join(map(repr, ["auto", *BUILTIN_PLANNERS, *OPT_EINSUM_PLANNERS]))
    raise ArgumentError(
        f"optimize must be a Plan, an opt_einsum optimizer or one of {names}; not {optimize!r}."
    )


def find_opt_einsum_path(hypergraph: Hypergraph, optimizer: Any) -> Path:
    """Return the path from an opt_einsum path optimizer, or from the one of that name."""
    node_count = len(hypergraph.terms)
    if node_count <= 2:
        return [(0, 1)] * (node_count - 1)
    # Integers hash alike in every process, but a user's optimizer may need single characters.
    to_symbol: Callable[[int], Any] = int if isinstance(optimizer, str) else opt_einsum.get_symbol
    inputs = [{to_symbol(label) for label in term} for term in hypergraph.terms]
    output = {to_symbol(label) for label in hypergraph.output}
    sizes = {to_symbol(label): size for label, size in enumerate(hypergraph.sizes)}
    if isinstance(optimizer, str):
        optimizer = opt_einsum.paths.get_path_fn(optimizer)
    random_state = random.getstate()  # The random planners reseed the global generator.
    try:
        steps = optimizer(inputs, output, sizes)
    finally:
        random.setstate(random_state)
    return _read_linear_path(steps, node_count)


def _read_linear_path(steps: Any, input_count: int) -> Path:
    """Convert opt_einsum's steps, which index a shrinking list of operands, to a `Path`."""
    operands = list(range(input_count))
    path: Path = []
    for step in steps:
        if not step or len(set(step)) < len(step) or min(step) < 0 or max(step) >= len(operands):
            raise ArgumentError(
                f"optimize returned the step {step!r}, which is not a set of indices into "
                f"{len(operands)} operands."
            )
        selected = [operands.pop(index) for index in sorted(step, reverse=True)]
        operands.append(extend_path(path, input_count, selected))
    if len(operands) != 1:
        raise ArgumentError(
            f"optimize returned a path that leaves {len(operands)} operands instead of one."
        )
    return path
