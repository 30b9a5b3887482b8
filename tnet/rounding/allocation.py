"""The smallest tree within `rtol`, or the most accurate one within `max_parameters`.

The input is compressed once with extra ranks, to a reference tree. Ranks are searched on that small
tree, and the input is projected onto the subspaces of the best fit, which measures the true error.
"""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from tnet.backend.dtypes import DType
from tnet.graph.network import Approximation, Network
from tnet.graph.trees import RootedTree
from tnet.linalg.oversampling import EXTRA_RANK, LOWER_BOUND_FACTOR, OversamplingBudget
from tnet.linalg.truncation import ErrorBudget, TruncationOptions
from tnet.rounding.rank_model import Limits, ParameterCounter
from tnet.rounding.rank_search import RankSearch
from tnet.rounding.two_site_fit import Bases

EFFORTS = (1, 2, 4, 16)
"""The factors on the ranks of the reference. The next is tried if the best fit needs more."""

MAX_EVIDENT_SHARE = 0.1
"""If at most this share of the budget is spent, a rank that the remainder cannot lower is taken as
the least one."""

MAX_UNRECOVERED_SHARE = 0.03
"""The reference is enlarged if higher ranks than it has may lower the weight by this share."""

MAX_MEASUREMENTS = 4
"""The true error may exceed the predicted one. Each further fit allows for the excess."""

EXCESS_SAFETY_FACTOR = 1.5
"""The multiple of that excess that the next fit reserves, as the excess changes with the fit."""


class TreeProblem(NamedTuple):
    """An input that is to be approximated on `tree`.

    Attributes
    ----------
    tree : RootedTree
        The results have isometries toward its root.
    dtype : dtype
        That of the input.
    run_pass : callable
        Projects the input from the leaves to the root, and records the error in the given budget:
        onto the given bases or, without those, by truncated SVDs.
    read_sizes : callable
        Returns the product of each node's output sizes, and the largest size of each bond.
    fixed_bonds : collection of str
        The bonds that are not truncated.
    """

    tree: RootedTree
    dtype: DType
    run_pass: Callable[[ErrorBudget, Bases | None], Approximation]
    read_sizes: Callable[[], tuple[dict[str, int], dict[str, int]]]
    fixed_bonds: Collection[str] = ()


def allocate_ranks(problem: TreeProblem, options: TruncationOptions) -> Approximation:
    """Return the best approximation under `options`. With only `max_rank`, that is one pass."""
    if options.max_parameters is None and (options.is_single_pass or not options.rtol):
        return problem.run_pass(ErrorBudget(options, problem.dtype), None)
    max_parameters = options.max_parameters or math.inf
    uniform_rank = _find_uniform_rank(problem, options)
    for effort in EFFORTS:
        reference_options = _limit_ranks(problem, options, effort, uniform_rank)
        budget = OversamplingBudget(
            reference_options, problem.dtype, effort, len(problem.tree.edges)
        )
        reference = problem.run_pass(budget, None)
        if _is_evidently_best(reference, budget, options):
            return reference
        limits = Limits(budget.max_discarded_weight, max_parameters)
        search = RankSearch(reference, problem.tree, problem.fixed_bonds, limits)
        search.improve_ranks(limits)
        if not _needs_larger_reference(search, budget, options):
            break
    return _measure_best_fit(problem, options, reference, search, limits)


def _find_uniform_rank(problem: TreeProblem, options: TruncationOptions) -> int | None:
    """Return the largest common limit on the ranks that meets `max_parameters`, if that is set."""
    if options.max_parameters is None:
        return None
    bonds = [edge.label for edge in problem.tree.edges]
    base_sizes, sizes = problem.read_sizes()
    counter = ParameterCounter.from_tree(problem.tree, base_sizes)
    is_free = np.array([bond not in problem.fixed_bonds for bond in bonds], bool)
    lower = np.where(is_free, 1, np.array([sizes[bond] for bond in bonds], int))
    upper = np.array([min(sizes[bond], options.get_max_rank(bond)) for bond in bonds], int)
    options.require_feasible(int(counter.count_parameters(lower)))
    ranks = counter.find_uniform_ranks(lower, np.maximum(upper, lower), options.max_parameters)
    return int(ranks[is_free].max(initial=1))


def _limit_ranks(
    problem: TreeProblem, options: TruncationOptions, effort: int, uniform_rank: int | None
) -> TruncationOptions:
    """Return the options of the reference, which needs no rank far above `uniform_rank`."""
    if uniform_rank is None:
        return options
    limit = effort * (LOWER_BOUND_FACTOR * uniform_rank + EXTRA_RANK)
    max_ranks = {bond: min(options.get_max_rank(bond), limit) for _, bond, _ in problem.tree.edges}
    return options._replace(max_ranks=max_ranks)


def _is_evidently_best(
    reference: Approximation, budget: OversamplingBudget, options: TruncationOptions
) -> bool:
    """Return whether no rank of `reference` can be lowered, or needs to be."""
    net = reference.network
    if options.max_parameters is not None and net.n_parameters > options.max_parameters:
        return False
    if budget.discarded_weight > budget.max_discarded_weight:
        return not _list_limited_bonds(net, budget, options)
    if not budget.discarded_tails:  # The input is zero, or has no bond to truncate.
        return True
    max_weight = MAX_EVIDENT_SHARE * budget.max_discarded_weight
    return (
        budget.effort == 1
        and not budget.oversampled_bonds
        and budget.discarded_weight <= max_weight
    )


def _list_limited_bonds(
    net: Network, budget: OversamplingBudget, options: TruncationOptions
) -> list[str]:
    """Return the bonds that have reached a limit of `budget` that is not the user's."""
    if options.max_parameters is None:
        return []
    get_limit = budget.options.get_max_rank
    return [k for k, size in net.bonds.items() if size == get_limit(k) < options.get_max_rank(k)]


def _needs_larger_reference(
    search: RankSearch, budget: OversamplingBudget, options: TruncationOptions
) -> bool:
    """Return whether ranks beyond the reference are worth more than some that the fit has."""
    best = search.best
    ranks = best.fit.ranks
    costs = search.counter.compute_unit_costs(ranks)
    min_squares = best.model.compute_price() * costs
    if options.max_parameters is not None and best.weight > budget.max_discarded_weight:
        min_squares[best.parameter_count + costs <= options.max_parameters] = 0.0
    unrecovered_weight = 0.0
    for index in np.flatnonzero(ranks == search.reference.fit.ranks).tolist():
        bond = best.fit.tree.edges[index].label
        weight, square = budget.discarded_tails.get(bond, (0.0, 0.0))
        if square > min_squares[index] and ranks[index] < options.get_max_rank(bond):
            unrecovered_weight += weight * (1 - min_squares[index] / square)
    return unrecovered_weight > MAX_UNRECOVERED_SHARE * max(
        best.weight, budget.max_discarded_weight
    )


def _measure_best_fit(
    problem: TreeProblem,
    options: TruncationOptions,
    reference: Approximation,
    search: RankSearch,
    limits: Limits,
) -> Approximation:
    """Project the input onto the best fit, and fit again while the true error is too large."""

    def build_sort_key(result: Approximation) -> tuple[float, ...]:
        return limits.build_sort_key(result.network.n_parameters, result.error**2)

    results = [reference]
    for _ in range(MAX_MEASUREMENTS):
        best = search.best
        if best is search.reference:
            break
        budget = ErrorBudget(options, problem.dtype, best.weight)
        results.append(problem.run_pass(budget, best.fit.bases))
        weight = results[-1].error ** 2
        if not best.weight <= limits.max_weight < weight:
            break
        max_weight = limits.max_weight - EXCESS_SAFETY_FACTOR * (weight - best.weight)
        search.improve_ranks(limits._replace(max_weight=max_weight))
    return min(results, key=build_sort_key)
