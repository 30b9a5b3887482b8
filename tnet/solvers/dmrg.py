"""Two-site DMRG, with each bond expanded toward the residual."""

import math
from typing import NamedTuple

import numpy as np

from tnet.backend.dtypes import get_precision
from tnet.graph.network import Network
from tnet.linalg.krylov import run_lanczos
from tnet.linalg.scaled import Rescaling, Scaled, rescale_mantissa
from tnet.linalg.truncation import TruncationOptions
from tnet.rounding.truncate import truncate
from tnet.solvers.diagonalization import find_dense_eigenpair
from tnet.solvers.enrichment import compute_affordable_rank, expand_factors, sketch_image
from tnet.solvers.passes import count_passes_per_sweep, select_pass
from tnet.solvers.tree_operators import compute_energy
from tnet.sweeping import Factors, Split, Status, SweepSettings
from tnet.sweeping.driver import run_sweeps
from tnet.sweeping.rules import SweepResult, UpdateRule
from tnet.sweeping.steps import Step

MAX_DENSE_SIZE = 64
"""A local problem of up to this size is diagonalized, in about the time of a Lanczos run."""

LANCZOS_ITERATIONS = 12
"""The next step continues from this one's vector, so a short run suffices."""

LANCZOS_REDUCTION = 1 / 30
"""For the same reason, the residual need only fall by this factor."""

LANCZOS_TOLERANCE_SHARE = 0.1
"""A residual below this share of the truncation error would be lost in the next split."""

MIN_EXPANDED_RANK = 16
"""A bond may be expanded to this size, at which a step still costs mostly Python's overhead."""

EXPANSION_FACTOR = 1.125
"""A larger bond is expanded by this factor, whose cube is the factor on the cost of a step."""

INITIAL_RTOL = 1e-4
"""The tolerance of the first pass, whose finer detail would be that of a wrong state."""

ERROR_TO_RTOL_RATIO = 300
"""Later passes truncate this far below the error of the state, the square root of the relative
change in energy. Finer detail would only be noise, at a high rank."""

RANK_LIMITED_RATIO = 10
"""A split that discards this many times `rtol**2` is limited by `max_rank`, not by `rtol`."""

ENERGY_ROUNDING_UNITS = 1000
"""A relative change in energy below this many eps is the rounding error of a pass."""


class DmrgState(NamedTuple):
    """What changes during DMRG.

    Attributes
    ----------
    rng
        The source of the sketches.
    rtol
        The tolerance of the splits in this pass.
    energy
        The eigenvalue of the last step.
    energies
        The energy at the start, and after each complete pass.
    max_discarded_weight
        The largest share of the squared norm that a split of this pass has discarded.
    """

    rng: np.random.Generator
    rtol: float
    energy: float
    energies: tuple[float, ...]
    max_discarded_weight: float = 0.0


class DmrgRule(UpdateRule[DmrgState]):
    """Each pair becomes the lowest eigenvector of its effective operator.

    `operator` has eigenvalues of order 1, and the node names and bond labels of the state.
    """

    def __init__(self, operator: Network, start: Network, rtol: float) -> None:
        self.operator = operator
        self.final_rtol = rtol
        self.rounding_error = ENERGY_ROUNDING_UNITS * get_precision(operator.dtype).eps
        self.passes_per_sweep = count_passes_per_sweep(start)
        self.min_expanded_rank = min(MIN_EXPANDED_RANK, compute_affordable_rank(start))

    def plan_sweep(
        self, settings: SweepSettings, state: DmrgState
    ) -> tuple[SweepSettings, DmrgState]:
        """Run one pass, at the current tolerance."""
        moves = select_pass(settings.moves, len(state.energies) - 1, self.passes_per_sweep)
        settings = settings._replace(moves=moves, rtol=state.rtol, expand_bonds=True)
        return settings, state._replace(max_discarded_weight=0.0)

    def update_tensor(self, step: Step, state: DmrgState) -> tuple[Scaled, DmrgState]:
        """Solve the local eigenproblem, from the current pair."""
        operator = step.get_effective_operator(self.operator)
        start = rescale_mantissa(step.scaled, Rescaling.ALWAYS).mantissa
        if math.prod(start.shape) <= MAX_DENSE_SIZE:
            eigenvalue, vector = find_dense_eigenpair(operator.build_matrix(), start)
        else:
            truncation_error = max(state.rtol, math.sqrt(state.max_discarded_weight))
            tolerance = LANCZOS_TOLERANCE_SHARE * truncation_error
            eigenvalue, vector, *_ = run_lanczos(
                operator.apply_mantissa, start, LANCZOS_ITERATIONS, tolerance, LANCZOS_REDUCTION
            )
        energy = Scaled(eigenvalue, operator.exponent).align_mantissa(0)
        return Scaled(vector, 0), state._replace(energy=energy)

    def factor_matrix(
        self, step: Step, split: Split, state: DmrgState
    ) -> tuple[Factors, DmrgState]:
        """Truncate by the SVD, and expand the bond by a sketch of the operator times the state."""
        factors = split.truncate_by_svd()
        row_count, rank = factors.left.shape
        expanded_rank = max(self.min_expanded_rank, math.ceil(EXPANSION_FACTOR * rank))
        max_rank = min(expanded_rank, split.max_rank, row_count)
        if max_rank > rank:
            sketch = sketch_image(step, split, self.operator, factors, max_rank - rank, state.rng)
            factors = expand_factors(factors, [sketch], max_rank)
        max_discarded_weight = max(state.max_discarded_weight, factors.discarded_weight)
        return factors, state._replace(max_discarded_weight=max_discarded_weight)

    def finish_sweep(self, result: SweepResult, state: DmrgState) -> tuple[Status, DmrgState]:
        """Converge once a pass at the final accuracy gains less than truncation can resolve."""
        change = abs(state.energy - state.energies[-1]) / max(abs(state.energy), 1)
        state = state._replace(energies=(*state.energies, state.energy))
        is_rank_limited = state.max_discarded_weight > RANK_LIMITED_RATIO * state.rtol**2
        has_final_accuracy = state.rtol == self.final_rtol or is_rank_limited
        if has_final_accuracy and change <= max(self.rounding_error, state.max_discarded_weight):
            return Status.CONVERGED, state
        rtol = min(math.sqrt(change) / ERROR_TO_RTOL_RATIO, INITIAL_RTOL)
        return Status.CONTINUE, state._replace(rtol=max(rtol, self.final_rtol))


class DmrgResult(NamedTuple):
    """A state and its energy, with the last pass's change in energy if it has not converged."""

    energy: float
    network: Network
    unconverged_change: float = 0.0


def run_dmrg(
    operator: Network,
    start: Network,
    options: TruncationOptions,
    max_sweeps: int,
    progress: bool | None,
) -> DmrgResult:
    """Run `DmrgRule` from `start`, and remove the directions that are left without weight."""
    rule = DmrgRule(operator, start, options.rtol)
    energy = compute_energy(operator, start)
    rng = np.random.default_rng(0)
    result = run_sweeps(
        start,
        rule,
        max_sweeps=max_sweeps * rule.passes_per_sweep,
        max_rank=options.max_ranks,
        tolerance=None,
        state=DmrgState(rng, max(options.rtol, INITIAL_RTOL), energy, (energy,)),
        rng=rng,
        progress=progress,
    )
    net = truncate(result.network, dict(options.max_ranks) or None).network
    energies = result.state.energies
    change = 0.0 if result.converged else abs(energies[-1] - energies[-2])
    return DmrgResult(compute_energy(operator, net), net, change)
