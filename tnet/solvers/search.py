"""A search at low rank for the basin of the ground state.

Plain DMRG cannot reach a lower state that differs from the current one on many sites. Here the
current state takes at most half of each bond, and competing states of low energy fill the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from tnet.backend.arrays import permute_axes
from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array, get_namespace
from tnet.graph.network import Network, get_graph
from tnet.graph.paths import find_path_or_cycle
from tnet.linalg.krylov import run_lanczos
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.scaled import Rescaling, Scaled, rescale_mantissa
from tnet.rewrites.bond_svd import svd
from tnet.solvers.diagonalization import find_dense_eigenpair
from tnet.solvers.enrichment import compute_affordable_rank, expand_factors, sketch_image
from tnet.solvers.passes import count_passes_per_sweep, select_pass
from tnet.solvers.tree_operators import compute_energy, draw_random_state
from tnet.sweeping import (
    EffectiveOperator,
    Factors,
    Split,
    Status,
    SweepSettings,
    contract_tensors,
    tag_bra,
)
from tnet.sweeping.driver import run_sweeps
from tnet.sweeping.rules import SweepResult, UpdateRule
from tnet.sweeping.steps import Step

SEARCH_RANKS = (6, 12, 16, 16)
"""The size of the bonds in each search. A larger one keeps more competing states, at more cost."""

SEARCH_RTOL = 0.03
"""Schmidt values below this are replaced by competing states."""

MAX_PASSES = 8
"""Each pass carries competing states through the whole network, so few are needed."""

MIN_RELATIVE_GAIN = 1e-3
"""A search ends with a pass that gains less than this share of the energy. DMRG does the rest."""

AGREEMENT_RTOL = 1e-5
"""Searches whose energies differ by less than this share have found the same minimum."""

MIN_ENTANGLED_WEIGHT = 1e-3
"""A state that loses this weight at a bond of the search is far from any classical minimum."""

MAX_DENSE_SIZE = 150
"""A local problem of up to this size is diagonalized, in about the time of a Lanczos run."""

LANCZOS_ITERATIONS = 30
"""A run is longer than in DMRG, since it has to find a lower state from noise."""

START_NOISE = 0.1
"""The relative norm of that noise. A start that is an eigenvector would end the run at once."""

MAX_CONDITIONAL_SIZE = 128
"""The largest matrices that are diagonalized for each basis state of the other side of a bond."""

LEVEL_WEIGHTS = (1.0, 0.1, 0.01, 0.001)
"""The priority of their lowest levels: excited states fill only what the ground states leave."""


class SearchState(NamedTuple):
    """The source of randomness, the eigenvalue of the last step, and that after each pass."""

    rng: np.random.Generator
    energy: float = math.inf
    energies: tuple[float, ...] = ()


class SearchRule(UpdateRule[SearchState]):
    """DMRG that fills each bond to `rank` with competing states.

    `operator` has eigenvalues of order 1, and the node names and bond labels of the state.
    """

    def __init__(self, operator: Network, start: Network, rank: int) -> None:
        self.operator = operator
        self.rank = rank
        self.passes_per_sweep = count_passes_per_sweep(start)

    def plan_sweep(
        self, settings: SweepSettings, state: SearchState
    ) -> tuple[SweepSettings, SearchState]:
        """Run one pass. The splits keep the bonds full, so none is expanded beforehand."""
        moves = select_pass(settings.moves, len(state.energies), self.passes_per_sweep)
        return settings._replace(moves=moves, expand_bonds=False), state

    def update_tensor(self, step: Step, state: SearchState) -> tuple[Scaled, SearchState]:
        """Solve the local eigenproblem, from the current pair with noise."""
        operator = step.get_effective_operator(self.operator)
        start = rescale_mantissa(step.scaled, Rescaling.ALWAYS).mantissa
        size = math.prod(start.shape)
        if size <= MAX_DENSE_SIZE:
            eigenvalue, vector = find_dense_eigenpair(operator.build_matrix(), start)
        else:
            deviation = START_NOISE * math.sqrt(compute_squared_norm(start) / size)
            noise = convert_like(deviation * state.rng.standard_normal(start.shape), start)
            eigenvalue, vector, *_ = run_lanczos(
                operator.apply_mantissa, start + noise, LANCZOS_ITERATIONS
            )
        energy = Scaled(eigenvalue, operator.exponent).align_mantissa(0)
        return Scaled(vector, 0), state._replace(energy=energy)

    def factor_matrix(
        self, step: Step, split: Split, state: SearchState
    ) -> tuple[Factors, SearchState]:
        """Truncate by the SVD, and fill the bond with competing states."""
        factors = split.truncate_by_svd()
        row_count, rank = factors.left.shape
        max_rank = min(self.rank, row_count)
        if max_rank <= rank:
            return factors, state
        if row_count <= MAX_CONDITIONAL_SIZE:
            operator = step.get_effective_operator(self.operator)
            candidates = _compute_conditional_states(operator, split)
        else:
            count = max_rank - rank
            candidates = sketch_image(step, split, self.operator, factors, count, state.rng)
        return expand_factors(factors, [candidates], max_rank), state

    def finish_sweep(self, result: SweepResult, state: SearchState) -> tuple[Status, SearchState]:
        """Stop once a pass gains little on the best earlier one."""
        # The first pass sees a random environment, and the second is the first to see alternatives.
        if len(state.energies) > 1:
            gain = min(state.energies) - state.energy
            if gain < MIN_RELATIVE_GAIN * abs(state.energy):
                return Status.STOPPED, state
        return Status.CONTINUE, state._replace(energies=(*state.energies, state.energy))


def search_lowest_state(operator: Network) -> Network:
    """Return the lowest state of searches at growing ranks, once two agree or it is entangled."""
    operator_rank = max(operator.bonds.values(), default=1)
    affordable_rank = compute_affordable_rank(operator)
    networks = []
    energies = []
    for seed, rank in enumerate(SEARCH_RANKS):
        result = _run_search(operator, min(rank, affordable_rank), seed)
        networks.append(result.network)
        energies.append(compute_energy(operator, result.network))
        lowest = min(energies)
        agreeing_count = sum(energy - lowest <= AGREEMENT_RTOL * abs(lowest) for energy in energies)
        exceeds_rank = seed > 0 and result.history[-1].max_discarded_weight > MIN_ENTANGLED_WEIGHT
        if rank >= operator_rank and (exceeds_rank or agreeing_count > 1):
            break
    return networks[energies.index(lowest)]


def is_short_range_chain(operator: Network) -> bool:
    """Return whether `operator` is a coupled chain of a lower rank than the first search."""
    is_chain = find_path_or_cycle(get_graph(operator)) is not None
    return is_chain and 1 < max(operator.bonds.values(), default=1) < SEARCH_RANKS[0]


def is_entangled(chain: Network) -> bool:
    """Return whether the middle bond has more Schmidt values than the first search keeps."""
    bonds = list(chain.bonds)
    values = svd(chain, bonds[len(bonds) // 2], scaled=True)[1].mantissa
    tail = values[SEARCH_RANKS[0] // 2 :]
    return compute_squared_norm(tail) > MIN_ENTANGLED_WEIGHT * compute_squared_norm(values)


def _run_search(operator: Network, rank: int, seed: int) -> SweepResult:
    start = draw_random_state(operator, rank, seed)
    return run_sweeps(
        start,
        SearchRule(operator, start, rank),
        max_sweeps=MAX_PASSES,
        max_rank=rank // 2,
        rtol=SEARCH_RTOL,
        tolerance=None,
        state=SearchState(np.random.default_rng(0)),
        progress=False,
    )


def _compute_conditional_states(operator: EffectiveOperator, split: Split) -> Array:
    """Return the lowest states of the source's side for each basis state of the target's side.

    For a classical chain these are the partial optima of dynamic programming.
    """
    row_count = len(split.matrix)
    diagonal = {tag_bra(label): label for label in split.columns}
    tensors = [tensor.rename_labels(diagonal) for tensor in operator.tensors]
    output = [*split.columns, *map(tag_bra, split.rows), *split.rows]
    blocks = contract_tensors(tensors, output, policy=None).array.reshape(-1, row_count, row_count)
    _, vectors = get_namespace(blocks).linalg.eigh(blocks)
    weights = convert_like(LEVEL_WEIGHTS[:row_count], vectors)
    weighted = vectors[:, :, : len(weights)] * weights
    return permute_axes(weighted, (1, 0, 2)).reshape(row_count, -1)
