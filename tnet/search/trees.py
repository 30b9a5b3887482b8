"""The search for the best chain or tree: the mode order, the inner nodes and the ranks."""

import copy
from collections.abc import Iterator

import numpy as np

from tnet.graph.network import Approximation, Network
from tnet.linalg.goals import Goal
from tnet.search.dense_trees import DenseTreeSearch
from tnet.search.network_trees import NetworkTreeSearch
from tnet.search.spectra import UnfoldingSpectra


def iterate_tree_candidates(
    source: UnfoldingSpectra | Network, goal: Goal, family: str, rng: np.random.Generator
) -> Iterator[Approximation | None]:
    """Yield ever better networks of `family`, "chain" or "tree", with None between units of work.

    The first item is a network. `source` has at least one mode, and `goal.max_parameters` is at
    least the sum of the mode sizes. The node of mode k is `G{k}`, the nodes without a mode are
    `B0`, …, and a chain lists its nodes in order.
    """
    if isinstance(source, Network):
        return NetworkTreeSearch(source, goal, family).iterate_candidates()
    return _iterate_dense_candidates(source, goal, family, rng)


def _iterate_dense_candidates(
    spectra: UnfoldingSpectra, goal: Goal, family: str, rng: np.random.Generator
) -> Iterator[Approximation | None]:
    """Follow a search for trees by one for chains, which are trees that it may have missed."""
    chain_rng = copy.deepcopy(rng)
    search = DenseTreeSearch(spectra, goal, family, rng)
    yield from search.iterate_candidates()
    if family == "tree" and not search.is_finished:
        chain_search = DenseTreeSearch(spectra, goal, "chain", chain_rng, search.incumbent)
        for candidate in chain_search.iterate_candidates():
            yield candidate if candidate and search.incumbent.accept_candidate(candidate) else None
