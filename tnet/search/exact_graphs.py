"""Graphs that explain the spectra of a tensor's unfoldings, if it is exactly a small network.

Two facts tie a spectrum to the product of the bonds that an unfolding cuts.

- Its rank is at most that product, and equals it where no cheaper cut is near. A gap in the
  spectrum shows such a rank, even under noise.
- For random nodes, the expected sum of its squared weights (its purity) is a sum over all cuts of
  the inverse of that product (Hayden et al., "Holographic duality from random tensor networks",
  JHEP 2016). That is informative even at full rank.

The sizes on a complete graph are fitted to both: as real numbers, and then by simulated annealing.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
lazy import networkx as nx
lazy import scipy.optimize

from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.decomposition.budgets import Budget
from tnet.search.spectra import UnfoldingSpectra

type Ranks = dict[tuple[int, int], int]
"""The size of each bond by its two nodes. Node k holds mode k, or none if there is no such mode."""

MIN_GAP_RATIO = 100
"""Squared singular values that fall by this ratio are a gap, and not a steady decay."""

MAX_GAP_FACTOR = 2
"""A gap beyond this multiple of the rank that the tolerance needs says nothing about the goal."""

CHAIN_COUNT = 32
"""The independent annealing runs, which are vectorized."""

STEPS_PER_PAIR = 20
"""The length of a run, for each pair of nodes."""

GRAPHS_PER_RUN = 2
"""The best graphs that are kept from each kind of annealing."""

PATTERN_TEMPERATURES = (2.0, 0.02)
"""These start high enough to lose the initial order of the modes."""

FREE_TEMPERATURES = (0.5, 0.01)
"""From the misfit that one wrong bond causes, to below the differences in size that matter."""

SIZE_PENALTY = 1.0
"""The weight of the logarithmic size, which decides among graphs that fit alike."""

BOND_PENALTY = 0.2
"""Where the spectra leave a choice, a graph with fewer bonds is more likely to be the true one."""

REAL_RANK_PENALTY = 0.05
"""The weight of each logarithmic bond size in the fit in real numbers, which makes that unique."""

PURITY_NOISE = 0.15
"""Inverse cuts below this are compared by their difference, and larger ones by their ratio."""

RANK_WEIGHT = 2.0
"""The weight of a violated rank against a purity, which fluctuates between random networks."""

MAX_RANK_MISFIT = 0.5
"""The limit on one rank's squared misfit, since a few cuts of small networks are not generic."""

INITIAL_LOG_RANK = 0.3
"""The fit in real numbers starts from a complete graph of bonds this small."""

MAX_NONGENERIC_SHARE = 0.15
"""In a network of small modes, this share of the exact ranks may lie below their cuts."""


class RankBounds(NamedTuple):
    """What the spectra say of each subset of the modes without the last.

    That is its rank, whether its cut equals the rank, and the purities' estimate of 1 / cut.
    """

    shape: tuple[int, ...]
    ranks: Array
    is_tight: Array
    inverse_cuts: Array


class ExactGraph(NamedTuple):
    """A graph, its number of parameters, and its misfit."""

    ranks: Ranks
    size: int
    energy: float


def measure_rank_bounds(spectra: UnfoldingSpectra, rtol: float) -> RankBounds:
    """Return the ranks of all unfoldings: at a gap below `rtol`, or else those that it requires."""
    shape = spectra.x.shape
    count = 1 << len(shape) - 1
    ranks = np.ones(2 * count)
    has_gap = np.zeros(count, bool)
    noise_weight = max(get_precision(spectra.x.dtype).eps, rtol**2 / MIN_GAP_RATIO) ** 2
    for subset in range(1, count):
        rank = spectra.get_rank(subset, rtol**2)
        weights = spectra.get_weights(subset, rtol**2)
        weights = np.maximum(weights, max(noise_weight, rtol**2 / MIN_GAP_RATIO**2))
        # The last singular value of a random square matrix is often far below the others.
        is_square = len(weights) ** 2 == spectra.x.size
        ratios = (weights[:-1] / weights[1:])[
            rank - 1 : min(len(weights) - 1 - is_square, MAX_GAP_FACTOR * rank)
        ]
        if len(ratios) and ratios.max() > MIN_GAP_RATIO:
            has_gap[subset] = True
            rank += int(ratios.argmax())
        ranks[subset] = ranks[~subset] = rank
    subsets = np.arange(count)
    for mode, size in enumerate(shape):
        has_gap &= ranks[:count] < size * ranks[subsets ^ 1 << mode]
    return RankBounds(shape, ranks[:count], has_gap, _estimate_inverse_cuts(spectra))


def _estimate_inverse_cuts(spectra: UnfoldingSpectra) -> Array:
    """Invert the linear map from inverse cuts to purities, which is a product over the modes."""
    shape = spectra.x.shape
    purities = [(spectra.get_weights(k) ** 2).sum() for k in range(1, spectra.full_subset)]
    values = np.array([1.0, *purities, 1.0])
    subsets = np.arange(len(values))
    for mode, size in enumerate(shape):
        values = values - values[subsets ^ 1 << mode] / max(size, 2)
    return values[: len(values) // 2] / max(values[0], math.ulp(1))


def find_exact_graphs(
    bounds: RankBounds, family: str, budget: Budget, rng: np.random.Generator
) -> list[ExactGraph]:
    """Return the graphs that best explain `bounds`, by ascending energy.

    Some have any bonds and at most one inner node. The others are standard patterns, whose few
    unknowns the spectra determine more reliably. The family `"ring"` gives only rings.
    """
    mode_count = len(bounds.shape)
    models = [_CutModel(bounds, inner_count) for inner_count in (0, 1)]
    graphs = []
    for pattern in _list_patterns(mode_count, family):
        budget.require_remaining()
        model = models[len(pattern) - mode_count]
        graphs += model.list_best_graphs(model.anneal_pattern(pattern, rng))
    if family == "any":
        for model in models:
            budget.require_remaining()
            graphs += model.list_best_graphs(model.anneal_any_graph(rng))
    distinct = {tuple(graph.ranks.items()): graph for graph in graphs}
    return sorted(distinct.values(), key=lambda graph: graph.energy)


def is_consistent(bounds: RankBounds, ranks: Ranks) -> bool:
    """Return whether no cut exceeds an exact rank, apart from a few non-generic ones."""
    mode_count = len(bounds.shape)
    inner_count = max([mode_count - 1, *map(max, ranks)]) + 1 - mode_count
    subsets = np.flatnonzero(bounds.is_tight)[:, None] | np.arange(1 << inner_count) << mode_count
    cuts = np.ones(subsets.shape)
    for (first, second), rank in ranks.items():
        cuts *= np.where((subsets >> first ^ subsets >> second) & 1, rank, 1)
    is_wasteful = cuts.min(axis=1) > bounds.ranks[bounds.is_tight]
    return bool(is_wasteful.sum() <= MAX_NONGENERIC_SHARE * len(subsets))


def _list_patterns(mode_count: int, family: str) -> list[nx.Graph]:
    """Return a ring and, for any graph, the grids and wheels. Their nodes are 0, 1, …."""
    patterns = [nx.cycle_graph(mode_count)]
    if family == "any" and mode_count > 3:
        tensor_wheel = nx.relabel_nodes(
            nx.wheel_graph(mode_count + 1), {0: mode_count, mode_count: 0}
        )
        patterns += [nx.wheel_graph(mode_count), tensor_wheel]
        for rows in range(2, math.isqrt(mode_count) + 1):
            if mode_count % rows == 0 and mode_count > 4:
                grid = nx.grid_2d_graph(rows, mode_count // rows)
                patterns.append(nx.convert_node_labels_to_integers(grid))
    return patterns


class _CutModel:
    """The cuts and the size of a complete graph, as functions of rows of bond sizes."""

    def __init__(self, bounds: RankBounds, inner_count: int) -> None:
        self.purity_levels = np.arcsinh(bounds.inverse_cuts / PURITY_NOISE)
        self.mode_count = mode_count = len(bounds.shape)
        self.pairs = list(itertools.combinations(range(mode_count + inner_count), 2))
        first, second = np.array(self.pairs).T
        subsets = np.arange(len(bounds.ranks))
        # The inner node may lie on either side of a cut.
        sides = [subsets | side << mode_count for side in range(1 + inner_count)]
        self.crossings = np.array(
            [(x >> first[:, None] ^ x >> second[:, None]) & 1 for x in sides], float
        )
        nodes = np.arange(mode_count + inner_count)
        self.ends = ((first[:, None] == nodes) | (second[:, None] == nodes)).astype(float)
        self.mode_sizes = np.array([*bounds.shape, *[1] * inner_count], float)
        self.log_ranks = np.log(bounds.ranks)
        self.max_excess = np.where(bounds.is_tight, np.inf, 0.0)

    def _compute_residuals(self, logs: Array) -> tuple[Array, Array]:
        """Return the weighted misfit of each rank and each purity, for logarithmic bond sizes."""
        cuts = logs @ self.crossings
        excess = np.minimum(cuts.min(axis=0) - self.log_ranks, self.max_excess)
        inverse_cuts = np.exp(-cuts).sum(axis=0)
        levels = np.arcsinh(inverse_cuts / (PURITY_NOISE * inverse_cuts[..., :1]))
        return RANK_WEIGHT * excess, levels - self.purity_levels

    def fit_real_ranks(self) -> Array:
        """Return the bond sizes of least misfit, with a weak preference for small ones."""
        result = scipy.optimize.least_squares(
            lambda logs: np.concatenate([*self._compute_residuals(logs), REAL_RANK_PENALTY * logs]),
            np.full(len(self.pairs), INITIAL_LOG_RANK),
            bounds=(0, self.log_ranks.max() + 1),
        )
        return np.exp(result.x)

    def evaluate_states(self, states: Array) -> tuple[Array, Array]:
        """Return each row's size and energy."""
        logs = np.log(states)
        rank_residuals, purity_residuals = self._compute_residuals(logs)
        violations = np.minimum(rank_residuals**2, MAX_RANK_MISFIT).sum(axis=1)
        sizes = np.exp(logs @ self.ends) @ self.mode_sizes
        penalties = SIZE_PENALTY * np.log(sizes) + BOND_PENALTY * (states > 1).sum(axis=1)
        return sizes, violations + (purity_residuals**2).sum(axis=1) + penalties

    def list_best_graphs(self, states: Array) -> list[ExactGraph]:
        """Return the states of least energy that differ in which bonds they have."""
        sizes, energies = self.evaluate_states(states)
        graphs: dict[bytes, ExactGraph] = {}
        for index in energies.argsort():
            ranks = {pair: int(rank) for pair, rank in zip(self.pairs, states[index]) if rank > 1}
            inner_degree = sum(self.mode_count in pair for pair in ranks)
            if inner_degree > 2 or len(self.mode_sizes) == self.mode_count:
                graph = ExactGraph(ranks, round(sizes[index]), energies[index])
                graphs.setdefault((states[index] > 1).tobytes(), graph)
        return list(graphs.values())[:GRAPHS_PER_RUN]

    def anneal_any_graph(self, rng: np.random.Generator) -> Array:
        """Return the results of annealing from random roundings of `fit_real_ranks`."""
        states = np.floor(self.fit_real_ranks() + rng.random((CHAIN_COUNT, len(self.pairs))))
        return self._anneal_states(states, 1, FREE_TEMPERATURES, rng)

    def anneal_pattern(self, pattern: nx.Graph, rng: np.random.Generator) -> Array:
        """Return the results of annealing the ranks of `pattern` and the order of its modes."""
        state = [1.0 + pattern.has_edge(*pair) for pair in self.pairs]
        return self._anneal_states(np.tile(state, (CHAIN_COUNT, 1)), 2, PATTERN_TEMPERATURES, rng)

    def _list_transpositions(self) -> Array:
        """Return, for each exchange of two modes, the permutation that it makes of the pairs."""
        indices = {pair: index for index, pair in enumerate(self.pairs)}
        permutations = []
        for a, b in itertools.combinations(range(self.mode_count), 2):
            images = (sorted({a: b, b: a}.get(node, node) for node in pair) for pair in self.pairs)
            permutations.append([indices[first, second] for first, second in images])
        return np.array(permutations)

    def _anneal_states(
        self,
        states: Array,
        min_rank: int,
        temperatures: tuple[float, float],
        rng: np.random.Generator,
    ) -> Array:
        """Return the last state of each run. Only bonds of at least `min_rank` change their size.

        A step changes one bond, or two in opposite directions, exchanges two, or exchanges modes.
        """
        chains = np.arange(CHAIN_COUNT)
        transpositions = self._list_transpositions()
        energies = self.evaluate_states(states)[1]
        for temperature in np.geomspace(*temperatures, STEPS_PER_PAIR * len(self.pairs)):
            priorities = rng.random((2, *states.shape)) * (states >= min_rank)
            first, second = priorities.argmax(axis=2)
            kinds, signs, swaps = rng.integers(
                [[4], [2], [len(transpositions)]], size=(3, CHAIN_COUNT)
            )
            signs = 2 * signs - 1
            a = states[chains, first]
            b = states[chains, second]
            trials = states.copy()
            trials[chains, second] = np.maximum(np.choose(kinds, (b, b - signs, a, b)), min_rank)
            trials[chains, first] = np.maximum(
                np.choose(kinds, (a + signs, a + signs, b, a)), min_rank
            )
            trials = np.where(
                kinds[:, None] == 3, states[chains[:, None], transpositions[swaps]], trials
            )
            trial_energies = self.evaluate_states(trials)[1]
            is_accepted = trial_energies < energies + temperature * rng.exponential(
                size=CHAIN_COUNT
            )
            states[is_accepted] = trials[is_accepted]
            energies[is_accepted] = trial_energies[is_accepted]
        return states
