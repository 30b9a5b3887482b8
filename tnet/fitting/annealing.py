"""Alternating least squares for graphs with loops, with a decaying ridge and extrapolation.

On loops, plain ALS drifts toward nodes of large norm whose terms cancel, and then barely moves. A
ridge prevents that and balances the gauge. It is proportional to the squared error, so it vanishes
on a tensor that the network can hold exactly. Each update is also extrapolated along its last
change, until the error rises (Ang and Gillis, Neural Computation 31, 417, 2019).
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.convergence import Status
from tnet.fitting.dimension_plans import iterate_leaves, plan_dimension_tree
from tnet.fitting.equations import NormalEquations
from tnet.fitting.rule import ALSRule, ALSState
from tnet.fitting.targets import DenseTarget, Target
from tnet.graph.network import Network, get_graph
from tnet.linalg.scaled import Scaled
from tnet.sweeping.driver import run_sweeps
from tnet.sweeping.rules import SweepResult, UpdateRule
from tnet.sweeping.schedules import Move, build_schedule
from tnet.sweeping.steps import Step

MAX_MOMENTUM = 0.9
"""The share of its last change that is added to a node. More overshoots, and restarts often."""

RELAXATION = 1.3
"""Each update moves this many times as far as to the node's optimum."""

MOMENTUM_DELAY = 2
"""After k sweeps without a restart, the share is k / (k + this), as in Nesterov's method."""

RESTART_RATIO = 1.002
"""An error that rises by more than this factor restarts the extrapolation."""

FAST_RATIO = 0.7
"""An error that falls below this share in one sweep would only be slowed by extrapolation."""

MAX_EXPONENT_CHANGE = 8
"""A solution whose scale has changed by more bits than this has no direction to extrapolate."""

PROGRESS_WINDOW = 4
"""The sweeps over which a gain is averaged, since an extrapolated error is not monotonic."""

MIN_EXTENSION_GAIN = 0.015
"""A fit continues past its schedule while it gains this share per sweep, as exact fits do."""

MAX_EXTENSION_SWEEPS = 300
"""At the least gain, this many sweeps lower the error only a hundredfold."""

MIN_STALL_GAIN = 1e-4
"""A fit that changes its error by less than this share per sweep ends before its schedule does."""

HYPEREDGE_RIDGE_SHARE = 0.003
"""The share of the ridge that a graph with a hyperedge gets. There a term is a product of three or
more factors, for which zero is a local minimum of any ridge, so a large one removes weak terms."""

NOISE_SHARE = 0.05
"""Estimates of the squared error scatter by this share of its resolution, which is no progress."""

RESOLUTION_UNITS = 64
"""The squared error comes from a difference, so it is resolved only to this many eps."""


class RidgeSchedule(NamedTuple):
    """The ridge, in units of the squared error, decays geometrically over `sweep_count` sweeps."""

    first: float
    last: float
    sweep_count: int

    def compute_ridge(self, sweep: int, error: float) -> float:
        """Return the ridge of a sweep, relative to the mean diagonal of each Gram matrix."""
        fraction = min(sweep / max(self.sweep_count - 1, 1), 1.0)
        return float(self.first * (self.last / self.first) ** fraction * min(error, 1.0) ** 2)


COLD_SCHEDULE = RidgeSchedule(1.0, 0.02, 50)
"""For random starts, from nearly all of which it recovers a ring of up to eight nodes."""


class AnnealedFit(NamedTuple):
    """A network, its error to `√eps`, the last equations of each node, and the sweeps taken."""

    network: Network
    error: float
    equations: Mapping[str, NormalEquations]
    sweep_count: int


class _State(NamedTuple):
    """The state of `_AnnealingRule`.

    Attributes
    ----------
    errors
        The error of the start, and after each sweep.
    ridge, is_last_sweep
        The settings of this sweep.
    streak
        The sweeps since the extrapolation restarted.
    step_index
        The index of the next step in this sweep.
    previous
        The nodes as they were one sweep before the last.
    equations, latest
        The last equations of each node, and the last solution.
    """

    errors: tuple[float, ...]
    ridge: float
    is_last_sweep: bool
    streak: int = 0
    step_index: int = 0
    previous: Mapping[str, Array] = {}
    equations: Mapping[str, NormalEquations] = {}
    latest: ALSState = ALSState()


class _AnnealingRule(UpdateRule[_State]):
    def __init__(
        self, als: ALSRule, schedule: RidgeSchedule, goal: float, resolution: float
    ) -> None:
        self.als = als
        self.schedule = schedule
        self.goal = max(goal, resolution)
        self.resolution = resolution

    def update_tensor(self, step: Step, state: _State) -> tuple[Scaled, _State]:
        """Extrapolate each node in the first pass of a sweep, and solve for it in the second."""
        name = step.move.source
        array, exponent = step.scaled
        step_index = state.step_index + 1
        if step_index <= len(self.als.label_groups):
            previous: Mapping[str, Array] = {**state.previous, name: array}
            if state.streak and name in state.previous:
                momentum = min(state.streak / (state.streak + MOMENTUM_DELAY), MAX_MOMENTUM)
                array = array + momentum * (array - state.previous[name])
            return Scaled(array, exponent), _State(*state[:4], step_index, previous, *state[6:])
        update, latest = self.als.solve_node(step, self.als.ridge + state.ridge)
        assert latest.equations is not None
        previous = {}
        if abs(update.exponent - exponent) <= MAX_EXPONENT_CHANGE:
            previous = state.previous
            solution = update.align_mantissa(exponent)
            if state.streak and not state.is_last_sweep:
                solution = array + RELAXATION * (solution - array)
            update = Scaled(solution, exponent)
        equations = {**state.equations, name: latest.equations}
        return update, _State(*state[:4], step_index, previous, equations, latest)

    def finish_sweep(self, result: SweepResult, state: _State) -> tuple[Status, _State]:
        error = max(self.als.estimate_error(state.latest), self.resolution)
        errors = (*state.errors, error)
        next_state = state._replace(
            errors=errors,
            step_index=0,
            ridge=self.schedule.compute_ridge(len(errors) - 1, error),
            is_last_sweep=self._should_stop(errors),
            streak=state.streak + 1
            if FAST_RATIO * errors[-2] < error < RESTART_RATIO * errors[-2]
            else 0,
        )
        return Status.STOPPED if state.is_last_sweep else Status.CONTINUE, next_state

    def _should_stop(self, errors: tuple[float, ...]) -> bool:
        if errors[-1] <= self.goal:
            return True
        extension = len(errors) - self.schedule.sweep_count
        # Early sweeps may lie on a plateau, or recover from an edit of the network.
        if len(errors) <= 2 * PROGRESS_WINDOW:
            return extension >= 0
        gain = math.log(errors[-1 - PROGRESS_WINDOW] / errors[-1]) / PROGRESS_WINDOW
        if extension >= 0:
            return gain < MIN_EXTENSION_GAIN or extension >= MAX_EXTENSION_SWEEPS
        recent = errors[-1 - PROGRESS_WINDOW :]
        noise = NOISE_SHARE * (self.resolution / errors[-1]) ** 2
        return max(recent) < (1 + max(PROGRESS_WINDOW * MIN_STALL_GAIN, noise)) * min(recent)


def run_annealed_als(
    net: Network,
    target: Target,
    schedule: RidgeSchedule,
    *,
    error: float = 1.0,
    goal: float = 0.0,
    ridge: float = 0.0,
    max_sweeps: int | None = None,
    callback: Callable[[SweepResult], object] | None = None,
    progress: bool | None = False,
) -> AnnealedFit:
    """Fit `net`, whose error is about `error` and whose nodes have no traces or sums of their own.

    The fit ends early at an error of `goal`. `ridge` is added to that of `schedule`.
    """
    names = list(net.nodes)
    sweep_order = build_schedule(net, n_sites=1, orthogonalize=False)
    if isinstance(target, DenseTarget):
        names = [names[index] for index in iterate_leaves(plan_dimension_tree(net).root)]
    else:
        names = list(dict.fromkeys(move.source for move in sweep_order.moves))
    graph = get_graph(net)
    if any(len(graph.incidence[bond]) > 2 for bond in net.bonds):
        first, last = (HYPEREDGE_RIDGE_SHARE * value for value in schedule[:2])
        schedule = schedule._replace(first=first, last=last)
    als = ALSRule(graph, target, False, None, ridge)
    state = _State((error,), schedule.compute_ridge(0, error), schedule.sweep_count <= 1)
    result = run_sweeps(
        net,
        _AnnealingRule(als, schedule, goal, compute_error_resolution(net)),
        n_sites=1,
        max_sweeps=max_sweeps or schedule.sweep_count + MAX_EXTENSION_SWEEPS + 1,
        callback=callback,
        tolerance=None,
        state=state,
        schedule=sweep_order._replace(moves=[Move(name, None, name) for name in 2 * names]),
        progress=progress,
    )
    state = result.state
    return AnnealedFit(result.network, state.errors[-1], state.equations, len(result.history))


def compute_error_resolution(net: Network) -> float:
    """Return the least error that `run_annealed_als` can tell from zero in the dtype of `net`."""
    return math.sqrt(RESOLUTION_UNITS * get_precision(net.dtype).eps)
