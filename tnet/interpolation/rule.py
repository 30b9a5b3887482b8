"""Cross interpolation as a one-site update rule. Each sweep of the driver is one pass."""

import math
from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.convergence import Status
from tnet.graph.network import Approximation, Network
from tnet.interpolation.black_box import BlackBox
from tnet.interpolation.evidence import Estimate, Evidence, collect_evidence
from tnet.interpolation.exploration import IRREGULAR_EFFORT, Exploration
from tnet.interpolation.pivots import CoreBlock, PivotTable, evaluate_core, select_pivots
from tnet.interpolation.search import search_residuals
from tnet.linalg.scaled import Scaled
from tnet.linalg.truncation import TruncationOptions
from tnet.rounding.truncate import truncate_in_one_pass
from tnet.sweeping.rules import Factors, Split, SweepResult, SweepSettings, UpdateRule
from tnet.sweeping.schedules import Move
from tnet.sweeping.steps import Step

STEP_RTOL_SHARE = 1 / 4
"""The share of `rtol` for the steps' truncations, whose errors interpolation then amplifies."""

ROUNDING_RTOL_SHARE = 1 / 2
"""The share of `rtol` for rounding the interpolant. More gives lower ranks but more passes."""

ROUNDING_ERROR_SHARE = 1 / 4
"""Rounding drops at least this share of `BlackBox.rounding_error`, so that noise adds no rank."""

HIDDEN_FEATURE_RATIO = 10
"""A search has found what sampling missed if it raises the estimate by this factor."""

MAX_ERROR_RATIO = 0.7
"""A pass has progressed if its error is below this share of the best, beyond sampling noise."""

MAX_SIZE_RATIO = 0.9
"""It has also progressed if all earlier interpolants were below this share of its size."""

MAX_IDLE_PASSES = 3
"""A pass without progress is idle. Each tightens the steps, so this many in a row are a stall."""

IDLE_TOLERANCE_DIVISOR = 10
"""An idle pass divides the steps' tolerance by this, in case their truncations are the cause."""


class Candidate(NamedTuple):
    """A rounded interpolant, the error of that rounding, and the evidence on the interpolant."""

    train: Network
    rounding_error: float
    evidence: Evidence

    def estimate_error(self) -> Estimate:
        """Estimate the error of `train`, from that of the interpolant and that of rounding."""
        error, worst_points = self.evidence.estimate_error()
        return Estimate(math.hypot(error, self.rounding_error), worst_points)


class CrossState(NamedTuple):
    """The state of `CrossRule`.

    Attributes
    ----------
    pivots, exploration
        The current pivots, and where the steps look for new ones.
    tolerance
        The relative error of the truncation in one step.
    block
        The values of the current step, with all its candidate columns.
    step_evaluation_count
        The values that the steps, without the checks, have read.
    pass_count, idle_count
        The complete passes, and how many of the latest ones made no progress.
    max_parameter_count
        The size of the largest interpolant so far.
    best, best_error
        The candidate of the least estimated error.
    needs_dense
        Whether the run has stopped because evaluating the whole tensor costs no more.
    """

    pivots: PivotTable
    exploration: Exploration
    tolerance: float
    block: CoreBlock | None = None
    step_evaluation_count: int = 0
    pass_count: int = 0
    idle_count: int = 0
    max_parameter_count: int = 0
    best: Candidate | None = None
    best_error: float = math.inf
    needs_dense: bool = False


class CrossRule(UpdateRule[CrossState]):
    """Each core is evaluated between the pivots on its two sides, and chooses the next pivots.

    `train` is the swept network, with its nodes in the order of the modes. The rule draws from
    `rng` and evaluates `box`, which counts the values; all else that changes is in the state.
    """

    def __init__(
        self, box: BlackBox, train: Network, options: TruncationOptions, rng: np.random.Generator
    ) -> None:
        self.box = box
        self.options = options
        self.rng = rng
        names = list(train.nodes)
        self.modes = {name: mode for mode, name in enumerate(names)}
        bonds = list(train.bonds)
        self.passes = (_list_moves(names, bonds), _list_moves(names[::-1], bonds[::-1]))

    def build_initial_state(self, first_points: Array, user_points: Array) -> CrossState:
        """Return the state of rank 1 through `first_points[0]`, at which f is not zero."""
        exploration = Exploration(user_points, first_points[:0], worst_points=first_points[1:])
        tolerance = STEP_RTOL_SHARE * self.options.rtol / math.sqrt(len(self.modes))
        return CrossState(PivotTable.from_point(first_points[0]), exploration, tolerance)

    def plan_sweep(
        self, settings: SweepSettings, state: CrossState
    ) -> tuple[SweepSettings, CrossState]:
        """Plan one pass, to the right and to the left in turn."""
        return settings._replace(moves=self.passes[state.pass_count % 2]), state

    def update_tensor(self, step: Step, state: CrossState) -> tuple[Scaled, CrossState]:
        """Evaluate the core between the pivots, and on further candidates toward the next core."""
        mode = self.modes[step.move.source]
        next_mode = self.modes[step.move.target]
        if step.move.bond is None and self._is_warming_up(state):
            return step.scaled, state
        pivots = state.pivots
        left = pivots.left[mode].pivots
        right = pivots.right[mode + 1].pivots
        current = np.s_[: len(left), :, : len(right)]
        if next_mode > mode:
            right = state.exploration.list_columns(
                pivots.right[mode + 1], pivots.right[mode + 2], next_mode, self.box.shape, self.rng
            )
        elif next_mode < mode:
            left = state.exploration.list_columns(
                pivots.left[mode], pivots.left[mode - 1], next_mode, self.box.shape, self.rng
            )
        block = evaluate_core(self.box, mode, left, right)
        values = block.values[current].astype(self.box.dtype, copy=False)
        count = state.step_evaluation_count + block.values.size
        state = state._replace(block=block, step_evaluation_count=count)
        return Scaled(values.reshape(step.scaled.mantissa.shape), 0), state

    def factor_matrix(
        self, step: Step, split: Split, state: CrossState
    ) -> tuple[Factors, CrossState]:
        """Choose the bond's pivots from all columns, and interpolate the core from their rows."""
        assert state.block is not None
        mode = self.modes[step.move.source]
        is_forward = self.modes[step.move.target] > mode
        max_rank = self.options.get_max_rank(split.bond)
        side, rows, core = select_pivots(
            state.block, is_forward, max_rank, state.tolerance, self.rng
        )
        pivots = state.pivots.replace_side(mode + 1 if is_forward else mode, is_forward, side)
        core = core.astype(split.matrix.dtype, copy=False)
        factors = Factors(core, split.matrix[rows], is_isometry=False)
        return factors, state._replace(pivots=pivots, block=None)

    def finish_sweep(self, result: SweepResult, state: CrossState) -> tuple[Status, CrossState]:
        """Estimate the error of the interpolant. Only an estimate after a search can converge."""
        is_warming_up = self._is_warming_up(state)
        state = state._replace(block=None, pass_count=state.pass_count + 1)
        if is_warming_up:
            return Status.CONTINUE, state
        candidate = self._round_interpolant(result.network)
        goal = self.options.rtol or self.box.rounding_error
        sampled_error, worst_points = candidate.estimate_error()
        state = state._replace(exploration=state.exploration._replace(worst_points=worst_points))
        error = sampled_error
        if sampled_error <= goal:
            candidate, error, state = self._search_candidate(candidate, state)
        if self._should_evaluate_all(state):
            return Status.STOPPED, state._replace(needs_dense=True)
        if error <= goal:
            return Status.CONVERGED, state._replace(best=candidate, best_error=error)
        state = _record_progress(state, result.network, candidate, sampled_error, error)
        if state.idle_count == MAX_IDLE_PASSES or not self.box.has_budget():
            return Status.STOPPED, state
        if state.idle_count:
            state = _escalate_steps(state, is_rank_limited=candidate.rounding_error > goal)
        return Status.CONTINUE, state

    def build_approximation(self, result: SweepResult) -> Approximation | None:
        """Return the best train and its error after a search; None to evaluate the whole tensor."""
        state: CrossState = result.state
        if state.needs_dense:
            return None
        assert state.best is not None
        if result.converged:
            return Approximation(state.best.train, state.best_error)
        candidate, error, state = self._search_candidate(state.best, state)
        return None if self._should_evaluate_all(state) else Approximation(candidate.train, error)

    def _is_warming_up(self, state: CrossState) -> bool:
        """Return whether this is the first of several passes, which sees only random fibres."""
        return state.pass_count == 0 and self.box.has_budget()

    def _should_evaluate_all(self, state: CrossState) -> bool:
        return self.box.should_evaluate_all(state.exploration.effort * state.step_evaluation_count)

    def _round_interpolant(self, interpolant: Network) -> Candidate:
        rtol = max(
            ROUNDING_RTOL_SHARE * self.options.rtol, ROUNDING_ERROR_SHARE * self.box.rounding_error
        )
        # A limit on every bond also keeps an unstable interpolant from raising AccuracyError.
        max_ranks = {
            bond: min(size, self.options.get_max_rank(bond))
            for bond, size in interpolant.bonds.items()
        }
        train, rounding_error = truncate_in_one_pass(interpolant, max_ranks, rtol)
        return Candidate(train, rounding_error, collect_evidence(self.box, interpolant, self.rng))

    def _search_candidate(
        self, candidate: Candidate, state: CrossState
    ) -> tuple[Candidate, float, CrossState]:
        """Search for large residuals. Return the new evidence and estimate, and the next state."""
        evidence = candidate.evidence
        exploration = state.exploration
        sampled_error = max(evidence.estimate_error().error, self.box.rounding_error)
        if evidence.has_plateau():
            exploration = exploration._replace(effort=IRREGULAR_EFFORT)
        latest_sides = state.pivots.left if state.pass_count % 2 else state.pivots.right
        pivot_count = sum(len(side.pivots) for side in latest_sides)
        evidence = search_residuals(evidence, state.pivots, pivot_count, exploration, self.rng)
        error, worst_points = evidence.estimate_error()
        if error > HIDDEN_FEATURE_RATIO * sampled_error:
            exploration = exploration.mark_irregular()
        return (
            candidate._replace(evidence=evidence),
            math.hypot(error, candidate.rounding_error),
            state._replace(exploration=exploration.add_search_points(worst_points)),
        )


def _list_moves(names: list[str], bonds: list[str]) -> list[Move]:
    """Return a pass along `names`. Its last move evaluates the core that holds the values."""
    return [*map(Move, names, bonds, names[1:]), Move(names[-1], None, names[-1])]


def _record_progress(
    state: CrossState,
    interpolant: Network,
    candidate: Candidate,
    sampled_error: float,
    error: float,
) -> CrossState:
    """Keep the best candidate, and count the pass as idle unless it has made some progress."""
    parameter_count = interpolant.n_parameters
    has_progressed = (
        sampled_error < MAX_ERROR_RATIO * state.best_error
        or MAX_SIZE_RATIO * parameter_count > state.max_parameter_count
        or error > HIDDEN_FEATURE_RATIO * sampled_error
    )
    if error <= state.best_error:
        state = state._replace(best=candidate, best_error=error)
    return state._replace(
        idle_count=0 if has_progressed else state.idle_count + 1,
        max_parameter_count=max(state.max_parameter_count, parameter_count),
    )


def _escalate_steps(state: CrossState, is_rank_limited: bool) -> CrossState:
    """Tighten the steps after an idle pass, and broaden them unless `max_rank` explains it."""
    exploration = state.exploration
    if not is_rank_limited:
        exploration = exploration.mark_irregular().add_search_points(exploration.worst_points)
    tolerance = state.tolerance / IDLE_TOLERANCE_DIVISOR
    return state._replace(exploration=exploration, tolerance=tolerance)
