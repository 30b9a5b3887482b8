"""An array on a given graph with loops or hyperedges: at fixed ranks, or at searched ones."""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, to_numpy
from tnet.backend.threads import use_one_blas_thread
from tnet.decomposition.budgets import Budget, BudgetExhaustedError, estimate_sweep_seconds
from tnet.decomposition.candidates import Fitter, Problem
from tnet.decomposition.rank_search import TRIM_SCHEDULE, RankSearch, SearchSpace
from tnet.errors import TooLargeError
from tnet.fitting.als import MAX_SWEEPS, MIN_RELATIVE_GAIN, run_als
from tnet.fitting.annealing import COLD_SCHEDULE, run_annealed_als
from tnet.fitting.rule import StoppingCriterion
from tnet.fitting.targets import DenseTarget
from tnet.graph.network import Approximation, Network
from tnet.graph.precision import convert_network_like
from tnet.graph.random_networks import build_random_network
from tnet.graph.structure import Structure, compute_node_shapes
from tnet.linalg.goals import Goal
from tnet.linalg.scaled import Rescaling, Scaled, extract_exponent
from tnet.linalg.truncation import ROUNDING_UNITS, UNLIMITED, TruncationOptions
from tnet.progress import ProgressMeter

GOAL_ROUNDING_UNITS = 8 * ROUNDING_UNITS
"""Without `rtol` the goal is this many eps, since normal equations round more than an SVD."""

MAX_START_COUNT = 4
"""The random starts at fixed ranks. On a wheel, about one in three finds an exact fit."""

SAME_MINIMUM_RATIO = 1.02
"""Two fits whose errors are within this ratio suggest that further starts would find no better."""

EXPECTED_SIZE_SHARE = 0.45
"""On real data, loops need about this share of the parameters of a tree that is not searched."""

START_SIZE_SHARE = 0.15
"""A search starts at this share of the expected size, where its trials are cheap."""

SWEEPS_PER_BOND = 600
"""The budget of a search, in sweeps at the expected size."""

MAX_SECONDS = 15.0
"""The limit on that budget, in modelled seconds, for each 10⁶ entries or part of them."""

MIN_SWEEPS = 300
"""A budget of fewer sweeps would end before the network has grown."""

MAX_EXACT_RTOL = 1e-3
"""A tighter tolerance suggests an exact network, which a second start may find if one misses it."""

FALLBACK_GROWTH_FACTOR = 1.5
"""The step in size after a search has missed `rtol`. Trimming removes the excess."""

FALLBACK_BUDGET_FACTOR = 4
"""Those steps may take this multiple of `MAX_SECONDS`, since the alternative is an exception."""


def read_goal(options: TruncationOptions, reference_array: Array) -> Goal:
    """Return the goal of a search within `options`."""
    rtol = options.rtol or GOAL_ROUNDING_UNITS * get_precision(reference_array.dtype).eps
    return Goal(rtol, options.max_parameters)


def decompose_with_loops(
    x: Array,
    baseline: Approximation,
    options: TruncationOptions,
    rng: np.random.Generator,
    progress: bool | None,
) -> Approximation:
    """Return the best network on the graph of `baseline`, which is itself a candidate."""
    goal = read_goal(options, x)
    scaled = extract_exponent(x, policy=Rescaling.EAGER)
    is_limited = UNLIMITED not in map(options.get_max_rank, baseline.network.bonds)
    has_fixed_ranks = is_limited and goal.max_parameters is None and baseline.error > goal.rtol
    if has_fixed_ranks:
        structure = baseline.network.structure
        fitted = _fit_fixed_ranks(
            DenseTarget(scaled), structure, options.max_ranks, goal, rng, progress
        )
        baseline = min(baseline, fitted, key=lambda result: result.error)
        if baseline.error > goal.rtol:
            return baseline
    source = Scaled(to_numpy(scaled.mantissa), scaled.exponent)
    start = Approximation(convert_network_like(baseline.network, source.mantissa), baseline.error)
    problem = Problem(source, goal, start)
    space = SearchSpace(options.max_ranks)
    if has_fixed_ranks and not options.rtol:
        _trim_best(problem, space, rng)
    else:
        _search_ranks(problem, space, rng, progress)
    if not options.max_ranks and goal.max_parameters is None:
        _grow_until_met(problem, space, rng)
    return Approximation(convert_network_like(problem.best.network, x), problem.best.error)


def _fit_fixed_ranks(
    target: DenseTarget,
    structure: Structure,
    ranks: Mapping[str, int],
    goal: Goal,
    rng: np.random.Generator,
    progress: bool | None,
) -> Approximation:
    """Fit from random starts until one meets the goal or two agree, and converge the best."""
    fits = []
    for _ in range(MAX_START_COUNT):
        start = build_random_network(structure, ranks, rng, target.x.mantissa)
        fits.append(
            run_annealed_als(start, target, COLD_SCHEDULE, goal=goal.rtol, progress=progress)
        )
        fits.sort(key=lambda fit: fit.error)
        is_confirmed = len(fits) > 1 and fits[1].error <= SAME_MINIMUM_RATIO * fits[0].error
        if is_confirmed or fits[0].error <= goal.rtol:
            break
    criterion = StoppingCriterion(goal.rtol, MIN_RELATIVE_GAIN)
    result = run_als(fits[0].network, target, criterion, MAX_SWEEPS, progress=progress)
    return result.to_approximation(target)


def _search_ranks(
    problem: Problem, space: SearchSpace, rng: np.random.Generator, progress: bool | None
) -> None:
    """Grow from a small network. If that finds nothing better, trade the ranks of the best."""
    baseline = problem.best
    structure = baseline.network.structure
    expected_size = compute_expected_size(problem)
    entry_count = math.prod(baseline.network.shape)
    typical = build_uniform_network(structure, expected_size, space.max_ranks, rng)
    sweep_seconds = estimate_sweep_seconds(typical, problem.exact_target)
    seconds = min(SWEEPS_PER_BOND * len(structure.bonds) * sweep_seconds, MAX_SECONDS)
    seconds = max(seconds, min(MIN_SWEEPS * sweep_seconds, MAX_SECONDS * entry_count / 1e6))

    def run_search(start: Network, error: float) -> bool:
        budget = Budget(seconds)
        with ProgressMeter("searching ranks", progress) as meter:
            fitter = Fitter(problem, budget, lambda: meter.set_fraction(budget.fraction))
            search = RankSearch(fitter, space, rng)
            search.search_from(start, expected_size, error)
        return search.is_exact

    expects_exact_fit = problem.goal.rtol <= MAX_EXACT_RTOL and problem.goal.max_parameters is None
    start_size = START_SIZE_SHARE * expected_size
    for _ in range(2 if expects_exact_fit else 1):
        if run_search(build_uniform_network(structure, start_size, space.max_ranks, rng), 1.0):
            break
    if problem.best is baseline:
        run_search(baseline.network, baseline.error)


def _trim_best(problem: Problem, space: SearchSpace, rng: np.random.Generator) -> None:
    """Lower the ranks of the best network, which is within `rtol`, while it stays so."""
    search = RankSearch(Fitter(problem, Budget(MAX_SECONDS)), space, rng)
    with use_one_blas_thread(), suppress(BudgetExhaustedError, TooLargeError):
        net, error = problem.best
        search.trim_network(search.fitter.fit_network(net, TRIM_SCHEDULE, error))


def _grow_until_met(problem: Problem, space: SearchSpace, rng: np.random.Generator) -> None:
    """Fit ever larger networks, for a graph on which no spanning tree is within `rtol`."""
    if problem.best.error <= problem.goal.rtol:
        return
    structure = problem.best.network.structure
    fitter = Fitter(problem, Budget(FALLBACK_BUDGET_FACTOR * MAX_SECONDS))
    size = float(problem.best.network.n_parameters)
    with use_one_blas_thread(), suppress(BudgetExhaustedError, TooLargeError):
        while problem.best.error > problem.goal.rtol and size < problem.size_limit:
            size *= FALLBACK_GROWTH_FACTOR
            fitter.fit_network(build_uniform_network(structure, size, {}, rng), COLD_SCHEDULE)
    if problem.best.error <= problem.goal.rtol:
        _trim_best(problem, space, rng)


def compute_expected_size(problem: Problem) -> float:
    """Return the size that a search should reach early, so that it has time to improve there."""
    if problem.size_limit == problem.goal.max_parameters:
        return problem.size_limit
    return EXPECTED_SIZE_SHARE * min(problem.size_limit, math.prod(problem.best.network.shape))


def build_uniform_network(
    structure: Structure, size: float, max_ranks: Mapping[str, int], rng: np.random.Generator
) -> Network:
    """Return a random network on `structure` of at most `size` parameters, or else of rank 1.

    Its ranks differ by at most 1, apart from `max_ranks`.
    """
    ranks = dict.fromkeys(structure.bonds, 1)
    growing = list(ranks)
    while growing:
        for bond in growing.copy():
            larger = ranks | {bond: ranks[bond] + 1}
            shapes = compute_node_shapes(structure, "decompose", larger).values()
            if (
                larger[bond] <= max_ranks.get(bond, UNLIMITED)
                and sum(map(math.prod, shapes)) <= size
            ):
                ranks = larger
            else:
                growing.remove(bond)
    return build_random_network(structure, ranks, rng, np.zeros(()))
