"""Bringing a fitted network to a given number of parameters, one bond at a time."""

import math
from collections.abc import Callable, Container, Mapping

import numpy as np

from tnet.decomposition.bond_removal import apply_removal, count_slice_entries, get_rank_step
from tnet.decomposition.candidates import Candidate, Fitter
from tnet.fitting.annealing import RidgeSchedule
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Network, get_graph
from tnet.linalg.truncation import UNLIMITED
from tnet.rewrites.expansion import pad_bond_with_noise

GROWTH_NOISE = 0.1
"""New entries have this share of the size of the old ones: enough to grow within a few sweeps."""

SELECTION_NOISE = 0.3
"""The noise on the logarithm of a bond's loss, which varies the choice among similar bonds."""

REPAIR_SCHEDULE = RidgeSchedule(0.5, 0.5, 2)
"""Enough to renew the equations between two batches of removals."""


class Resizer:
    """Selects bonds to grow and shrink, within `max_ranks`. `simplify` tidies a shrunken graph.

    The loss of a bond's weakest direction stands for the gain of its next one, since neighbouring
    singular values are usually alike.
    """

    def __init__(
        self,
        fitter: Fitter,
        max_ranks: Mapping[str, int],
        simplify: Callable[[Network], Network],
        rng: np.random.Generator,
    ) -> None:
        self.fitter = fitter
        self.max_ranks = max_ranks
        self.simplify = simplify
        self.rng = rng

    def sort_bonds(self, candidate: Candidate, noise: float = SELECTION_NOISE) -> list[str]:
        """Return all bonds by ascending loss. One of size 1 has none, and gets a random index."""
        keys = {
            bond: math.log(removal.loss or math.ulp(0)) + noise * self.rng.gumbel()
            for bond, removal in candidate.removals.items()
        }
        bonds = sorted(keys, key=keys.__getitem__)
        for bond in candidate.network.bonds:
            if bond not in keys:
                bonds.insert(self.rng.integers(len(bonds) + 1), bond)
        return bonds

    def grow_bond(self, net: Network, bond: str, step: int | None = None) -> Network | None:
        """Return `net` with a larger bond, or None if that is forbidden or would be redundant."""
        graph = get_graph(net)
        if bond not in graph.incidence:
            return None
        nodes = [net.nodes[name] for name in graph.incidence[bond]]
        size = nodes[0].get_size(bond)
        limit = self.max_ranks.get(bond, UNLIMITED)
        for node in nodes if graph.is_bond(bond) else ():
            # The bonds of a node without outputs could otherwise each wait for the other.
            has_output = any(label in graph.outputs for label in node.labels)
            limit = min(limit, node.array.size // size + (not has_output))
        if size >= limit:
            return None
        builder = NetworkBuilder(net)
        new_size = min(size + (step or get_rank_step(size)), limit)
        # On a hyperedge, the product of many small factors would be too small to survive a ridge.
        noise = GROWTH_NOISE if graph.is_bond(bond) else 1.0
        pad_bond_with_noise(builder, bond, new_size, noise, self.rng)
        return builder.build_network()

    def grow_to_size(
        self, net: Network, bonds: list[str], size: float, max_size: float = math.inf
    ) -> Network:
        """Grow `bonds` in turn, from the last, while each step brings `net` nearer to `size`."""
        while True:
            previous = net
            for bond in reversed(bonds):
                if bond not in get_graph(net).incidence:
                    continue
                is_near = count_slice_entries(net, bond) >= 2 * (size - net.n_parameters)
                if not is_near and (grown := self.grow_bond(net, bond)) is not None:
                    overshoot = grown.n_parameters - size
                    if overshoot < size - net.n_parameters and grown.n_parameters <= max_size:
                        net = grown
            if net is previous:
                return net

    def shrink_to_size(
        self, candidate: Candidate, size: float, excluded: Container[str] = ()
    ) -> Network:
        """Apply the cheapest removals until `size` is reached, or no bond is left to lower."""
        while candidate.size > size:
            net = candidate.network
            removals = candidate.removals
            bonds = [k for k in self.sort_bonds(candidate) if k in removals and k not in excluded]
            if not bonds:
                break
            changed_names: set[str] = set()
            for bond in bonds[: max(len(bonds) // 2, 1)]:
                ends = get_graph(net).incidence[bond]
                if net.n_parameters > size and changed_names.isdisjoint(ends):
                    net = apply_removal(net, removals[bond])
                    changed_names.update(ends)
            net = self.simplify(net)
            if net.n_parameters <= size:
                return net
            candidate = self.fitter.fit_network(net, REPAIR_SCHEDULE, candidate.error)
        return candidate.network
