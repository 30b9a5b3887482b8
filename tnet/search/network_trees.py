"""The search for a chain or a tree that suits a network, with no dense tensor.

Local moves on a compressed working copy choose a graph. The input is then reconnected to that graph
with negligible loss and rounded once, so the errors of the many trial moves do not accumulate.
"""

import math
from collections.abc import Generator, Iterator
from contextlib import suppress

import numpy as np

from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import to_numpy
from tnet.errors import TooLargeError
from tnet.graph.network import Approximation, Network, assemble_network, get_reference_array
from tnet.graph.precision import convert_network_like, promote_to_double
from tnet.linalg.goals import Goal
from tnet.linalg.truncation import TruncationOptions
from tnet.rewrites.cancellation import condition_loops
from tnet.rounding.reconnected import MAX_UNMEASURED_SHARE, round_reconnected
from tnet.rounding.reconnection import (
    MAX_EXACT_RANK,
    SplitLimits,
    TreeEditor,
    select_rounding_error,
)
from tnet.rounding.reordering import find_train, iterate_swaps
from tnet.rounding.trees import round_tree
from tnet.search.affinities import compute_affinities, list_cores, order_by_affinity, smooth_order
from tnet.search.conversion import find_single_mode_tree, standardize_tree
from tnet.search.cuts import Cuts, build_tree_structure
from tnet.search.incumbent import MAX_REPEAT_WEIGHT_RATIO, MAX_ROUNDS, PRICE_FACTORS, Incumbent
from tnet.search.linearization import convert_to_train, find_absorption_order
from tnet.search.rearrangement import collect_spectra, iterate_rearrangements
from tnet.search.rebuilding import iterate_rebuild
from tnet.search.sifting import ChainSifter
from tnet.search.soft_ranks import estimate_step_cost
from tnet.search.subset_program import SubsetProgram

type Steps[T] = Generator[Approximation | None, None, T]

WORKING_ERROR_SHARE = 0.5
"""The working copy may have this share of `rtol` as its error, and so lacks most noise."""

WORKING_ERROR_SHARE_AT_FIXED_SIZE = 0.05
"""Under `max_parameters`, a better graph may have a far lower error than the best so far."""

MAX_FREE_RANK = 32
"""Up to this rank a split costs little more than its overhead, so it is exact."""

COST_PER_YIELD = 5e7
"""The operations of SVDs, at most about a tenth of a second, between two yields."""

MAX_STAGE_COST = 5e9
"""The operations, some ten seconds' worth, after which one reconnection or local search stops."""

MAX_TOTAL_COST = 1.5e10
"""No round starts after this many operations."""

MAX_SORTED_SIZE_RATIO = 4
"""Sifting removes the local disorder of a sorted train, which costs it about this factor."""


class NetworkTreeSearch:
    """Improves the graph of `source` by affinities, sifting and rearrangements of nodes."""

    def __init__(self, source: Network, goal: Goal, family: str) -> None:
        self._reference_array = get_reference_array(source)
        self._family = family
        self._incumbent = Incumbent(goal, get_precision(source.dtype).eps)
        self._source = source
        self._original = promote_to_double(_convert_to_numpy(source))
        self._mode_count = len(source.outputs)
        self._evaluated: set[Cuts] = set()
        self._cost = 0.0

    def iterate_candidates(self) -> Iterator[Approximation | None]:
        """Yield a first network, and then better ones or None."""
        incumbent = self._incumbent
        tree = find_single_mode_tree(self._source)
        if tree is not None and not self._is_allowed(tree):
            tree = None
        if tree is not None:
            rounded = round_tree(tree, incumbent.options, "auto")
            assert rounded is not None
            yield self._offer_candidate(standardize_tree(rounded.network)[1], rounded.error)
            self._exact = self._create_exact_editor(_convert_to_numpy(tree), 0.0)
        else:
            self._exact = self._create_exact_editor(*self._convert_to_train())
            yield self._round_editor(self._exact)
        for _ in range(MAX_ROUNDS if self._mode_count > 2 else 0):
            max_weight = incumbent.max_weight
            yield from self._run_round()
            is_stable = incumbent.max_weight > MAX_REPEAT_WEIGHT_RATIO * max_weight
            if is_stable or self._cost > MAX_TOTAL_COST:
                return

    def _run_round(self) -> Steps[None]:
        """Search trees, then chains, whose moves reach further, then trees from a better chain."""
        start = self._exact.builder.build_network()
        if self._family == "tree":
            with suppress(TooLargeError):
                yield from self._search_trees()
        previous = self._incumbent.best
        with suppress(TooLargeError):
            yield from self._search_chains(start)
            if self._family == "tree" and self._incumbent.best is not previous:
                yield from self._search_trees()

    def _is_allowed(self, tree: Network) -> bool:
        if not self._incumbent.is_feasible(tree.shape, len(tree.nodes)):
            return False
        return self._family == "tree" or find_train(tree) is not None

    def _convert_to_train(self) -> Approximation:
        conditioned, error = condition_loops(self._original, ())
        order = find_absorption_order(conditioned)[1]
        return Approximation(convert_to_train(conditioned, order), error)

    def _create_exact_editor(self, tree: Network, error: float) -> TreeEditor:
        """Return an editor whose splits all together lose a negligible share of `rtol`."""
        options = self._incumbent.options
        split_count = self._mode_count**2
        rounding_error = select_rounding_error(options.eps, options.rtol, split_count)
        step_error = MAX_UNMEASURED_SHARE * options.rtol / split_count
        max_rank = max(MAX_EXACT_RANK, 2 * max(tree.bonds.values(), default=1))
        editor = TreeEditor(tree, SplitLimits(rounding_error, step_error, MAX_FREE_RANK, max_rank))
        editor.rounding_error = math.hypot(editor.rounding_error, error)
        return editor

    def _create_working_editor(self, tree: Network) -> tuple[TreeEditor, float]:
        """Return a compressed copy of `tree`, and the least weight that counts toward a rank."""
        incumbent = self._incumbent
        is_size_fixed = incumbent.max_weight > incumbent.min_weight
        share = WORKING_ERROR_SHARE_AT_FIXED_SIZE if is_size_fixed else WORKING_ERROR_SHARE
        error = share * math.sqrt(incumbent.max_weight)
        rounded = round_tree(tree, TruncationOptions({}, error), "auto")
        assert rounded is not None
        limits = self._exact.limits
        min_weight = max(error**2 / self._mode_count, limits.rounding_error**2)
        limits = limits._replace(step_error=math.sqrt(min_weight) / 2, max_exact_rank=0)
        editor = TreeEditor(standardize_tree(rounded.network)[1], limits)
        editor.rounding_error = math.hypot(editor.rounding_error, self._exact.rounding_error)
        editor.truncation_error = self._exact.truncation_error + rounded.error
        return editor, min_weight

    def _search_chains(self, train: Network) -> Steps[None]:
        """Sift the better of the present order and the one that the affinities suggest."""
        if find_train(train) is None:
            max_rank, order = find_absorption_order(train)
            if max_rank > MAX_EXACT_RANK:
                return
            train = convert_to_train(train, order)
        editor, min_weight = self._create_working_editor(train)
        names = list(editor.builder.nodes)
        sifter = ChainSifter(editor.copy_state(), names, min_weight)
        affinities = yield from self._run_stage(compute_affinities(list_cores(editor, names)))
        if affinities is not None:
            target = [names[index] for index in smooth_order(order_by_affinity(affinities))]
            if (yield from self._reconnect_editor(editor, iterate_swaps(editor, names, target))):
                sorted_sifter = ChainSifter(editor, target, min_weight)
                if sorted_sifter.estimate_size() < MAX_SORTED_SIZE_RATIO * sifter.estimate_size():
                    yield from self._run_stage(sorted_sifter.iterate_moves())
                if sorted_sifter.estimate_size() < sifter.estimate_size():
                    yield from self._evaluate_editor(sorted_sifter.editor)
        yield from self._run_stage(sifter.iterate_moves())
        yield from self._evaluate_editor(sifter.editor)

    def _search_trees(self) -> Steps[None]:
        """Repeat `_improve_tree` while it gains, since each result is made binary in a new way."""
        previous = None
        while self._incumbent.best is not previous and self._cost <= MAX_TOTAL_COST:
            previous = self._incumbent.best
            yield from self._improve_tree()

    def _improve_tree(self) -> Steps[None]:
        """Improve a binary tree, and evaluate the best ways to contract some of its bonds."""
        incumbent = self._incumbent
        editor, min_weight = self._create_working_editor(self._exact.builder.build_network())
        yield from self._run_stage(iterate_rearrangements(editor, min_weight))
        spectra = yield from self._run_stage(collect_spectra(editor, min_weight))
        if spectra is None:
            return
        program = SubsetProgram(self._source.shape, spectra, incumbent.max_weight)
        for price_factor in (0.0, *PRICE_FACTORS):
            price = incumbent.compute_price(price_factor)
            solution = yield from program.find_optimum("tree", price)
            if solution is None:  # A node was too large to be split into a binary tree.
                return
            if not price_factor and incumbent.is_optimal(solution.cost):
                return
            if solution.cuts not in self._evaluated:
                contracted = editor.copy_state()
                structure = build_tree_structure(solution.cuts, self._source.outputs)
                steps = iterate_rebuild(contracted, structure)
                if (yield from self._reconnect_editor(contracted, steps)):
                    yield from self._evaluate_editor(contracted)

    def _evaluate_editor(self, working: TreeEditor) -> Steps[None]:
        """Round the input on the graph of `working`, and yield the result if it is the best."""
        cuts, tree = standardize_tree(working.builder.build_network())
        if cuts in self._evaluated or not self._is_allowed(tree):
            return
        self._evaluated.add(cuts)
        editor = working
        if working.truncation_error > self._exact.truncation_error + working.limits.rounding_error:
            exact = self._exact.copy_state()
            if (yield from self._reconnect_editor(exact, _iterate_reconnection(exact, tree))):
                editor = exact
        candidate = self._round_editor(editor)
        negligible_error = MAX_UNMEASURED_SHARE * math.sqrt(self._incumbent.min_weight)
        if candidate is not None and editor.truncation_error <= negligible_error:
            editor = editor.copy_state()
            editor.limits = self._exact.limits
            self._exact = editor
        yield candidate

    def _round_editor(self, editor: TreeEditor) -> Approximation | None:
        cuts, tree = standardize_tree(editor.builder.build_network())
        self._evaluated.add(cuts)
        rounded, error = round_reconnected(tree, editor, self._original, self._incumbent.options)
        return self._offer_candidate(convert_network_like(rounded, self._reference_array), error)

    def _offer_candidate(self, net: Network, error: float) -> Approximation | None:
        candidate = Approximation(net, error)
        if self._incumbent.best is None:
            self._incumbent.options.require_met(error)
        return candidate if self._incumbent.accept_candidate(candidate) else None

    def _reconnect_editor(self, editor: TreeEditor, steps: Iterator[None]) -> Steps[bool]:
        """Run `steps`, which edit `editor`, and return whether they all ran.

        They stop where they cost too much, or where the rank limit discards more than `rtol`.
        """
        max_step_error = math.sqrt(self._incumbent.max_weight)

        def iterate_costs() -> Generator[float, None, bool]:
            error = editor.truncation_error
            for _ in steps:
                if editor.truncation_error > error + max_step_error:
                    return False
                error = editor.truncation_error
                yield estimate_step_cost(editor)
            return True

        return bool((yield from self._run_stage(iterate_costs())))

    def _run_stage[T](self, costs: Generator[float, None, T]) -> Steps[T | None]:
        """Return the result of a generator that yields its costs, or None if they are too high."""
        start = last_yield = self._cost
        while self._cost - start <= MAX_STAGE_COST:
            try:
                self._cost += next(costs)
            except StopIteration as stop:
                result: T = stop.value
                yield None
                return result
            if self._cost - last_yield >= COST_PER_YIELD:
                last_yield = self._cost
                yield None
        return None


def _iterate_reconnection(editor: TreeEditor, target: Network) -> Iterator[None]:
    """Give `editor` the graph of the standard tree `target`: by swaps if both are trains."""
    builder = editor.builder
    current = find_train(builder.build_network())
    walk = find_train(target)
    if current is None or walk is None or len(current.names) != len(walk.names):
        return iterate_rebuild(editor, target.structure)
    holders = {target.edges[k].nodes[0]: builder.incidence[k][0] for k in target.outputs}
    return iterate_swaps(editor, current.names, [holders[name] for name in walk.names])


def _convert_to_numpy(net: Network) -> Network:
    if type(get_reference_array(net)) is np.ndarray:
        return net
    nodes = {name: node._replace(array=to_numpy(node.array)) for name, node in net.nodes.items()}
    return assemble_network(nodes, net.outputs, net.exponent)
