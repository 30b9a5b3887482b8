"""The search for a chain or a tree that suits a dense array."""

import itertools
import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from tnet.backend.dtypes import get_precision
from tnet.decomposition.tree_svd import compute_tree_svd
from tnet.graph.network import Approximation
from tnet.linalg.goals import Goal
from tnet.search.cuts import Cuts, build_chain_cuts, build_rooted_tree, build_tree_structure
from tnet.search.incumbent import MAX_REPEAT_WEIGHT_RATIO, MAX_ROUNDS, PRICE_FACTORS, Incumbent
from tnet.search.sampled_spectra import SampledSpectra
from tnet.search.spectra import UnfoldingSpectra
from tnet.search.subset_program import SubsetProgram
from tnet.search.subsets import (
    compute_entropy,
    find_chain_cuts,
    find_tree_cuts,
    list_neighboring_cuts,
    list_region_cuts,
)

MAX_EXHAUSTIVE_MODES = 9
"""Up to here every subset is a possible cut. The program for trees takes 3ⁿ steps."""

MAX_EXACT_COST = 2e10
"""The operations, a few seconds' worth, up to which spectra are computed and not sampled."""

MAX_GIVEN_ORDER_COST = 1e10
"""If the given order costs more at full rank, a short search precedes the first candidate."""

SAMPLE_ROW_COUNTS = (64, 256)
"""The rows of sampled unfoldings. The second costs 20 times the first, and is used only if the
ranks exceed half of the first."""

SAMPLING_MARGIN = 1.5
"""A sampled tail may exceed the true one by this factor, and must not raise a rank for that."""

MAX_EXPANSIONS = 10
"""The rounds in which the neighbours of the best tree join the possible cuts."""

MAX_SOLVED_CUTS = 4000
"""The possible cuts times the programs that are solved for variations: about a second of work."""

MAX_SOLVE_COUNT = 100
"""With few modes, more variations mostly repeat earlier ones."""

EXCLUSION_PRICE_FACTORS = (0.15, 0.0, 0.5)
"""The prices at which the best tree is varied. How much the errors of its bonds overlap is unknown,
and the more they do, the lower the right price."""

MAX_EVALUATED_ENTRIES = 2e7
"""The entries that all decompositions together may read: some seconds of work."""

EVALUATION_COUNT_RANGE = (6, 40)
"""The least and the most decompositions. Later proposals rarely gain as much as 1%."""

COST_PER_YIELD = 2e8
"""The operations for spectra, about a tenth of a second, between two yields."""


class _Trial(NamedTuple):
    """How good an evaluated tree is, and the cuts without which it was the program's optimum."""

    sort_key: tuple[int, float, int]
    excluded_cuts: Cuts


class DenseTreeSearch:
    """Proposes trees from the spectra of their cuts, and evaluates them on the array.

    It ends early, and sets `is_finished`, once no tree can be smaller than its `incumbent` or than
    `rival`, the incumbent of another search.
    """

    def __init__(
        self,
        spectra: UnfoldingSpectra,
        goal: Goal,
        family: str,
        rng: np.random.Generator,
        rival: Incumbent | None = None,
    ) -> None:
        self._x = spectra.x
        self._exact_spectra = spectra
        self._spectra: UnfoldingSpectra | SampledSpectra = spectra
        self._family = family
        self._rng = rng
        self._rival = rival
        self.is_finished = False
        self.incumbent = Incumbent(goal, get_precision(self._x.dtype).eps)
        self._given_cuts = build_chain_cuts(range(self._x.ndim))
        self._best_cuts = self._given_cuts
        self._possible_cuts = set(self._given_cuts)
        self._trials: dict[Cuts, _Trial] = {}
        min_count, max_count = EVALUATION_COUNT_RANGE
        self._max_evaluations = min(max(MAX_EVALUATED_ENTRIES / self._x.size, min_count), max_count)

    def iterate_candidates(self) -> Iterator[Approximation | None]:
        """Yield a first network, and then better ones or None."""
        given_cost = sum(map(self._exact_spectra.estimate_cost, self._given_cuts))
        is_given_order_cheap = (
            given_cost <= MAX_GIVEN_ORDER_COST
            or self.incumbent.goal.max_parameters is not None
            or self._x.ndim <= 2
        )
        if is_given_order_cheap:
            yield self._evaluate_tree(self._given_cuts)
        if self._x.ndim > 2:
            for candidate in self._search_trees():
                if self.incumbent.best or self._rival:
                    yield candidate
        if not (is_given_order_cheap or self._rival):
            yield from self._evaluate_given_order()

    def _evaluate_given_order(self) -> Iterator[Approximation | None]:
        """Evaluate the given order at last, unless its ranks show that it cannot be the best."""
        resolution = self.incumbent.min_weight
        spectra = {cut: self._spectra.get_weights(cut, resolution) for cut in self._given_cuts}
        program = SubsetProgram(self._x.shape, spectra, self.incumbent.max_weight)
        given = yield from program.find_optimum("chain", 0.0)
        assert given is not None
        if not self.incumbent.is_optimal(given.cost):
            yield self._evaluate_tree(self._given_cuts)

    def _search_trees(self) -> Iterator[Approximation | None]:
        mode_count = self._x.ndim
        is_exhaustive = mode_count <= MAX_EXHAUSTIVE_MODES
        if is_exhaustive:
            self._possible_cuts.update(range(1, 1 << (mode_count - 1)))
            if sum(map(self._exact_spectra.estimate_cost, self._possible_cuts)) <= MAX_EXACT_COST:
                yield from self._run_rounds()
                return
        for max_rows in SAMPLE_ROW_COUNTS:
            self._spectra = SampledSpectra(self._x, max_rows, self._rng)
            if not is_exhaustive:
                yield from self._collect_cuts(is_first_pass=max_rows == SAMPLE_ROW_COUNTS[0])
            yield from self._run_rounds()
            best = self.incumbent if self.incumbent.best or self._rival is None else self._rival
            if 2 * max(best.get_network().bonds.values()) <= max_rows:
                return
            self.is_finished = False
            self._max_evaluations += EVALUATION_COUNT_RANGE[0]

    def _collect_cuts(self, is_first_pass: bool) -> Iterator[None]:
        """Choose the possible cuts: from greedy constructions, and around the best of them."""
        mode_count = self._x.ndim
        if not is_first_pass:
            cuts = list_neighboring_cuts(self._best_cuts, mode_count, "chain")
            self._possible_cuts = set(cuts | self._given_cuts)
            return
        self._possible_cuts |= yield from find_chain_cuts(mode_count, self._get_entropy)
        if self._family == "tree":
            self._possible_cuts |= yield from find_tree_cuts(mode_count, self._get_entropy)
        for _ in range(MAX_EXPANSIONS):
            program = yield from self._build_program()
            solution = yield from program.find_optimum(self._family, 0.0)
            assert solution is not None
            neighbors = list_neighboring_cuts(solution.cuts, mode_count, self._family)
            if neighbors <= self._possible_cuts:
                neighbors = list_region_cuts(solution.cuts, mode_count)
            if neighbors <= self._possible_cuts:
                return
            self._possible_cuts |= neighbors

    def _get_entropy(self, subset: int) -> float:
        return compute_entropy(self._spectra.get_weights(subset, self.incumbent.min_weight))

    def _build_program(self) -> Generator[None, None, SubsetProgram]:
        max_weight = self.incumbent.max_weight
        max_cost = math.inf
        if isinstance(self._spectra, SampledSpectra):
            max_weight *= SAMPLING_MARGIN
            max_cost = self._spectra.estimate_cost()
        spectra = {}
        cost = 0.0
        for cut in sorted(self._possible_cuts):
            spectra[cut] = self._spectra.get_weights(cut, self.incumbent.min_weight)
            cost += min(self._exact_spectra.estimate_cost(cut), max_cost)
            if cost >= COST_PER_YIELD:
                cost = 0.0
                yield None
        return SubsetProgram(self._x.shape, spectra, max_weight)

    def _run_rounds(self) -> Iterator[Approximation | None]:
        """Evaluate the optimum at each price, and then variations of the best trees."""
        incumbent = self.incumbent
        for _ in range(MAX_ROUNDS):
            max_weight = incumbent.max_weight
            program = yield from self._build_program()
            smallest = yield from program.find_optimum(self._family, 0.0)
            assert smallest is not None
            if self._rival is not None and self._rival.is_optimal(smallest.cost):
                self.is_finished = True
                return
            yield self._evaluate_tree(smallest.cuts)
            if incumbent.is_optimal(smallest.cost):
                self.is_finished = True
                return
            for price_factor in PRICE_FACTORS:
                yield from self._evaluate_optimum(program, price_factor, frozenset())
            if incumbent.max_weight > MAX_REPEAT_WEIGHT_RATIO * max_weight:
                break
        yield from self._vary_trees(program)

    def _vary_trees(self, program: SubsetProgram) -> Iterator[Approximation | None]:
        """Take the best tree that was not yet varied, and exclude each of its cuts in turn."""
        varied: set[Cuts] = set()
        solve_count = min(MAX_SOLVED_CUTS // len(self._possible_cuts), MAX_SOLVE_COUNT)
        while pending := [cuts for cuts in self._trials if cuts not in varied]:
            cuts = min(pending, key=lambda cuts: self._trials[cuts].sort_key)
            varied.add(cuts)
            for price_factor, cut in itertools.product(EXCLUSION_PRICE_FACTORS, sorted(cuts)):
                if (solve_count := solve_count - 1) < 0:
                    return
                excluded_cuts = self._trials[cuts].excluded_cuts | {cut}
                yield from self._evaluate_optimum(program, price_factor, excluded_cuts)

    def _evaluate_optimum(
        self, program: SubsetProgram, price_factor: float, excluded_cuts: Cuts
    ) -> Iterator[Approximation | None]:
        if len(self._trials) < self._max_evaluations:
            price = self.incumbent.compute_price(price_factor)
            solution = yield from program.find_optimum(self._family, price, excluded_cuts)
            yield solution and self._evaluate_tree(solution.cuts, excluded_cuts)

    def _evaluate_tree(self, cuts: Cuts, excluded_cuts: Cuts = frozenset()) -> Approximation | None:
        """Decompose the array on a new tree, and return the result if it is the best so far."""
        incumbent = self.incumbent
        structure = build_tree_structure(cuts, [f"i{mode}" for mode in range(self._x.ndim)])
        if cuts in self._trials or not incumbent.is_feasible(self._x.shape, len(structure.nodes)):
            return None
        tree = build_rooted_tree(structure)
        candidate = compute_tree_svd(self._x, structure, tree, incumbent.options, "auto")
        self._trials[cuts] = _Trial(incumbent.build_sort_key(candidate), excluded_cuts)
        if not incumbent.accept_candidate(candidate):
            return None
        self._best_cuts = cuts
        return candidate
