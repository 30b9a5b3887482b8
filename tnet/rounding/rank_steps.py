"""Which ranks of a graph with loops to try next, from the estimated cost of each."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tnet.graph.network import Network, get_graph
from tnet.rounding.bond_spectra import BondSpectrum

EXCHANGE_BOND_COUNT = 5
"""Ranks are exchanged among this many of the best bonds to raise, and as many to lower."""


class RankStep(NamedTuple):
    """Lowering `bond` by 1: the squared relative error that it adds, and the parameters saved."""

    bond: str
    weight: float
    saving: int

    @property
    def cost(self) -> float:
        """The weight added per parameter saved."""
        return self.weight / self.saving


class StepModel:
    """The parameter count and the estimated error of a network at lower ranks."""

    def __init__(self, net: Network, spectra: Mapping[str, BondSpectrum]) -> None:
        self._graph = get_graph(net)
        self._spectra = spectra
        nodes = net.nodes.values()
        self._sizes = {k: size for node in nodes for k, size in zip(node.labels, node.array.shape)}

    def count_parameters(self, ranks: Mapping[str, int]) -> int:
        """Return the parameter count with the bonds in `ranks` at those sizes."""
        return sum([self._count_entries(name, ranks) for name in self._graph.nodes])

    def estimate_weight(self, ranks: Mapping[str, int]) -> float:
        """Return the squared relative error, as if the errors of the bonds were orthogonal."""
        return float(sum([x.tail_weights[ranks[bond]] for bond, x in self._spectra.items()]))

    def list_steps(self, ranks: Mapping[str, int]) -> list[RankStep]:
        """Return the step of each bond that can be lowered from `ranks`, cheapest first."""
        steps = [self._build_step(bond, ranks) for bond in self._spectra if ranks[bond] > 1]
        return sorted(steps, key=lambda step: step.cost)

    def iterate_greedy_steps(self) -> Iterator[RankStep]:
        """Yield the cheapest step again and again, from the network's own ranks down to 1."""
        ranks = self._sizes.copy()
        steps = {step.bond: step for step in self.list_steps(ranks)}
        while steps:
            yield (step := min(steps.values(), key=lambda step: step.cost))
            ranks[step.bond] -= 1
            if ranks[step.bond] == 1:
                del steps[step.bond]
            for name in self._graph.incidence[step.bond]:
                for bond in steps.keys() & self._graph.nodes[name].labels:
                    steps[bond] = self._build_step(bond, ranks)

    def iterate_exchanges(
        self, ranks: Mapping[str, int], max_ranks: Mapping[str, int]
    ) -> Iterator[dict[str, int]]:
        """Yield `ranks` with up to two steps undone, within `max_ranks`, and up to two taken."""
        undone_steps = [
            self._build_step(bond, {**ranks, bond: ranks[bond] + 1})
            for bond in self._spectra
            if ranks[bond] < max_ranks[bond]
        ]
        undone_steps.sort(key=lambda step: -step.cost)
        raised_bonds = [step.bond for step in undone_steps[:EXCHANGE_BOND_COUNT]]
        lowered_bonds = [step.bond for step in self.list_steps(ranks)[:EXCHANGE_BOND_COUNT]]
        for raised, lowered in itertools.product(
            *map(_list_subsets, [raised_bonds, lowered_bonds])
        ):
            changes = {k: ranks[k] + raised.count(k) - lowered.count(k) for k in raised + lowered}
            is_valid = all(1 <= rank <= max_ranks[bond] for bond, rank in changes.items())
            if is_valid and set(raised).isdisjoint(lowered):
                yield {**ranks, **changes}

    def _build_step(self, bond: str, ranks: Mapping[str, int]) -> RankStep:
        rank = ranks[bond]
        tail_weights = self._spectra[bond].tail_weights
        entry_count = sum([self._count_entries(x, ranks) for x in self._graph.incidence[bond]])
        return RankStep(bond, tail_weights[rank - 1] - tail_weights[rank], entry_count // rank)

    def _count_entries(self, name: str, ranks: Mapping[str, int]) -> int:
        return math.prod([ranks.get(k, self._sizes[k]) for k in self._graph.nodes[name].labels])


def _list_subsets(bonds: list[str]) -> list[tuple[str, ...]]:
    """Return the multisets of at most two of `bonds`."""
    return [x for k in range(3) for x in itertools.combinations_with_replacement(bonds, k)]
