"""Two-site sweeps for a linear system, with each bond enriched by the residual.

The enrichment follows AMEn. The residual of the pair gives most of the new directions, and a
random sketch adds those of the terms that end beyond the pair.
"""

import math
from typing import NamedTuple

import numpy as np

from tnet.convergence import has_stalled
from tnet.graph.network import Network
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.scaled import Scaled
from tnet.linalg.truncation import UNLIMITED
from tnet.solvers.enrichment import expand_factors, sketch_image, sketch_state
from tnet.solvers.local_systems import LocalSystem
from tnet.solvers.residuals import Iterate, LinearSystem, select_better
from tnet.sweeping import Factors, Split, Status, SweepSettings
from tnet.sweeping.driver import run_sweeps
from tnet.sweeping.rules import SweepResult, UpdateRule
from tnet.sweeping.steps import Step

ENRICHMENT_RANK = 4
"""The directions that a split adds after the first sweep, as in the AMEn paper."""

MAX_ENRICHMENT_RANK = 16
"""A slow sweep doubles them up to this count, which bounds the size of the local systems."""

SKETCH_SHARE = 0.25
"""The share of them that is reserved for the sketch, since the pair's residual would fill all."""

SLOW_RATIO = 0.5
"""A sweep is slow if it leaves more than this share of the residual."""

TOLERANCE_REDUCTION = 10
"""A slow sweep divides the tolerance of the steps by this, in case their errors limit it."""

STALL_WINDOW = 3
"""The sweeps over which a stall is detected. The directions that one adds pay off only later."""

STALL_RATIO = 0.8
"""A run has stalled if that many sweeps have not lowered the residual to this share."""

MAX_ITERATIVE_CONDITION = 1e5
"""GMRES gains little beyond this condition number, so ranks are then limited."""

DIRECT_RANK = 15
"""That limit starts at a rank at which the local systems of binary modes are solved directly. A
slow sweep raises it by half."""


class SingularProjectionError(Exception):
    """A local system has no solution, though the whole one may. `best` is the iterate to keep."""

    def __init__(self, best: Iterate) -> None:
        super().__init__("A local system is singular.")
        self.best = best


class GalerkinState(NamedTuple):
    """What changes during the sweeps.

    Attributes
    ----------
    rng
        The source of the sketches.
    best
        The iterate of least true residual so far.
    tolerance
        The relative residual that each step may leave.
    enrichment_rank
        The number of directions that each split adds to its bond.
    max_kept_rank
        A limit on the ranks before enrichment, beside `max_rank`.
    residuals
        The true residual after each sweep.
    local_system
        The system of the current step.
    """

    rng: np.random.Generator
    best: Iterate
    tolerance: float
    enrichment_rank: int = 1
    max_kept_rank: int = UNLIMITED
    residuals: tuple[float, ...] = ()
    local_system: LocalSystem | None = None


class GalerkinRule(UpdateRule[GalerkinState]):
    """Each pair solves `operator · x = rhs`, projected onto what the other nodes span.

    Those two are a form of `system`, with the node names and the bond labels of the solution.
    """

    def __init__(self, system: LinearSystem, operator: Network, rhs: Network) -> None:
        self.system = system
        self.operator = operator
        self.rhs = rhs

    def plan_sweep(
        self, settings: SweepSettings, state: GalerkinState
    ) -> tuple[SweepSettings, GalerkinState]:
        """Expand the bonds of inner nodes only once a sweep has missed the tolerance."""
        return settings._replace(expand_bonds=bool(state.residuals)), state

    def update_tensor(self, step: Step, state: GalerkinState) -> tuple[Scaled, GalerkinState]:
        """Solve the local system."""
        rhs = step.project_network(self.rhs)
        atol = state.tolerance * math.sqrt(compute_squared_norm(rhs.mantissa))
        local_system = LocalSystem(step.get_effective_operator(self.operator), rhs, atol)
        solution = local_system.find_solution(step.scaled.mantissa)
        if solution is None:
            raise SingularProjectionError(state.best)
        return solution, state._replace(local_system=local_system)

    def factor_matrix(
        self, step: Step, split: Split, state: GalerkinState
    ) -> tuple[Factors, GalerkinState]:
        """Truncate within the local residual, and enrich the bond."""
        local_system = state.local_system
        assert local_system is not None
        max_kept_rank = min(split.max_rank, state.max_kept_rank)
        factors, residual = local_system.truncate_solution(split, max_kept_rank)
        row_count, rank = factors.left.shape
        count = state.enrichment_rank
        max_rank = min(rank + count, split.max_rank, row_count)
        if max_rank == rank:
            return factors, state
        sketches = [
            sketch_image(step, split, self.operator, factors, count, state.rng),
            sketch_state(step, split, self.rhs, count, state.rng),
        ]
        if compute_squared_norm(residual) > local_system.atol**2:
            factors = expand_factors(factors, [residual], max_rank - int(SKETCH_SHARE * count))
        return expand_factors(factors, sketches, max_rank), state

    def finish_sweep(
        self, result: SweepResult, state: GalerkinState
    ) -> tuple[Status, GalerkinState]:
        """Measure the true residual, and stop or adapt the next sweep to it."""
        iterate = self.system.evaluate_iterate(result.network)
        residuals = (*state.residuals, iterate.residual)
        state = state._replace(best=select_better(state.best, iterate), residuals=residuals)
        if iterate.residual <= self.system.options.rtol:
            return Status.CONVERGED, state
        if has_stalled(residuals, STALL_WINDOW, STALL_RATIO):
            return Status.STOPPED, state
        return Status.CONTINUE, self._adapt_state(state, iterate)

    def _adapt_state(self, state: GalerkinState, iterate: Iterate) -> GalerkinState:
        is_slow = len(state.residuals) > 1 and iterate.residual > SLOW_RATIO * state.residuals[-2]
        tolerance = state.tolerance / TOLERANCE_REDUCTION if is_slow else state.tolerance
        tolerance = max(tolerance, self.system.estimate_rounding_error(iterate))
        if self.system.is_rounding_limited(state.best):
            # A further direction would add only rounding error.
            return state._replace(tolerance=tolerance, enrichment_rank=0, max_kept_rank=UNLIMITED)
        count = 2 * state.enrichment_rank if is_slow else state.enrichment_rank
        count = min(max(count, ENRICHMENT_RANK), MAX_ENRICHMENT_RANK)
        kept_rank = UNLIMITED
        if iterate.condition > MAX_ITERATIVE_CONDITION:
            kept_rank = DIRECT_RANK if state.max_kept_rank == UNLIMITED else state.max_kept_rank
            if is_slow:
                kept_rank += kept_rank // 2
        return state._replace(tolerance=tolerance, enrichment_rank=count, max_kept_rank=kept_rank)


def run_galerkin_sweeps(
    system: LinearSystem,
    operator: Network,
    rhs: Network,
    start: Network,
    best: Iterate,
    max_sweeps: int,
    progress: bool | None,
) -> Iterate:
    """Sweep on `operator · x = rhs`, a form of `system`. Return `best` or a better iterate."""
    # The residuals of the steps add in quadrature, and may take half of `rtol`.
    tolerance = system.options.rtol / (2 * math.sqrt(len(rhs.nodes)))
    rng = np.random.default_rng(0)
    try:
        result = run_sweeps(
            start,
            GalerkinRule(system, operator, rhs),
            max_sweeps=max_sweeps,
            max_rank=system.options.max_ranks,
            tolerance=None,
            state=GalerkinState(rng, best, tolerance),
            rng=rng,
            progress=progress,
        )
    except SingularProjectionError as error:
        return error.best
    state: GalerkinState = result.state
    return state.best
