"""Alternating least squares (ALS) as an update rule of the sweep."""

import math
from typing import NamedTuple

from tnet.backend.arrays import permute_axes
from tnet.backend.dtypes import get_precision
from tnet.convergence import Status, has_stalled
from tnet.fitting.equations import NormalEquations, group_labels
from tnet.fitting.targets import Target
from tnet.graph.topology import LabelledGraph, find_permutation
from tnet.linalg.scaled import Scaled, compute_ratio
from tnet.sweeping.rules import SweepResult, UpdateRule
from tnet.sweeping.steps import Step

ESTIMATE_FLOOR_FACTOR = 1 / 16
"""Below this share of √gram_floor, the estimate is mostly rounding error, so the error is measured.

A larger share would pay for a measurement in more sweeps.
"""


class StoppingCriterion(NamedTuple):
    """ALS has converged at an error of `goal`, and stalled once a sweep gains less than a share."""

    goal: float
    min_relative_gain: float


class ALSState(NamedTuple):
    """The state of `ALSRule`.

    Attributes
    ----------
    equations, solution
        Those of the latest update.
    errors
        The relative error after each sweep.
    is_error_measured
        Whether the last of `errors` is the true one, and not an estimate.
    """

    equations: NormalEquations | None = None
    solution: Scaled | None = None
    errors: tuple[float, ...] = ()
    is_error_measured: bool = False


class ALSRule(UpdateRule[ALSState]):
    """A one-site rule that sets each node to its least-squares optimum.

    Parameters
    ----------
    graph
        The graph of the swept network, which has no trace and no sum within one node.
    target
        What the network is fitted to.
    is_centered
        Whether the node under update is always the orthogonality centre of one tree.
    criterion
        When to stop. With None, every sweep runs.
    ridge
        The penalty on a node's squared norm, relative to the mean diagonal of its Gram matrix.
    """

    def __init__(
        self,
        graph: LabelledGraph,
        target: Target,
        is_centered: bool,
        criterion: StoppingCriterion | None,
        ridge: float,
    ) -> None:
        self.label_groups = {name: group_labels(graph, name) for name in graph.nodes}
        self.target = target
        self.is_centered = is_centered
        self.criterion = criterion
        self.ridge = ridge

    def update_tensor(self, step: Step, state: ALSState) -> tuple[Scaled, ALSState]:
        """Solve the normal equations of the node."""
        update, latest = self.solve_node(step, self.ridge)
        return update, ALSState(latest.equations, latest.solution, state.errors)

    def solve_node(self, step: Step, ridge: float) -> tuple[Scaled, ALSState]:
        """Return the optimum of the node under `ridge`, and its equations and their solution."""
        groups = self.label_groups[step.move.source]
        equations = self.target.build_equations(step, groups, self.is_centered)
        start = permute_axes(step.scaled.mantissa, find_permutation(step.labels, equations.labels))
        solution = equations.solve_from(start, ridge)
        axes = find_permutation(equations.labels, step.labels)
        array = permute_axes(solution.mantissa.reshape(start.shape), axes)
        return Scaled(array, solution.exponent), ALSState(equations, solution)

    def finish_sweep(self, result: SweepResult, state: ALSState) -> tuple[Status, ALSState]:
        """Record the error, and test it against `criterion`."""
        if self.criterion is None:
            return Status.CONTINUE, state
        error = self.estimate_error(state)
        gram_floor = get_precision(result.network.dtype).gram_floor
        is_measured = error < ESTIMATE_FLOOR_FACTOR * math.sqrt(gram_floor)
        if is_measured:
            error = self.target.measure_error(result.network)
        state = ALSState(errors=(*state.errors, error), is_error_measured=is_measured)
        if error <= self.criterion.goal:
            return Status.CONVERGED, state
        if has_stalled(state.errors, window=1, ratio=1 - self.criterion.min_relative_gain):
            return Status.STOPPED, state
        return Status.CONTINUE, state

    def estimate_error(self, state: ALSState) -> float:
        """Return the error after the latest update. It comes from squares, so is good to √eps."""
        assert state.equations is not None and state.solution is not None
        reduction = state.equations.compute_reduction(state.solution)
        return math.sqrt(max(1 - compute_ratio(reduction, self.target.squared_norm), 0.0))
