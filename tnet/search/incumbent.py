"""The best tree that a search has found, and the tolerances that follow from it."""

import math
from collections.abc import Sequence

from tnet.graph.network import Approximation, Network
from tnet.linalg.goals import Goal
from tnet.linalg.truncation import ROUNDING_UNITS, TruncationOptions

PRICE_FACTORS = (0.4, 0.15, 1.0, 0.04, 3.0, 30.0)
"""Prices of discarded weight, in parameters of the best tree per allowed weight, the likeliest
first. If the size varies as the error to the power −p, the marginal price is p/2; it is lower
where the bonds discard the same components."""

MAX_ROUNDS = 4
"""Under `max_parameters`, a lower error changes which ranks count, so a search starts again."""

MAX_REPEAT_WEIGHT_RATIO = 0.25
"""It does so only if the squared error fell by this ratio, or it would repeat itself."""


class Incumbent:
    """The best candidate so far under `goal`, for an input of relative precision `eps`.

    Attributes
    ----------
    options
        The options with which a tree is truncated to meet `goal`.
    min_weight
        The least weight that matters to `goal`, and to which spectra must be accurate.
    """

    def __init__(self, goal: Goal, eps: float) -> None:
        self.goal = goal
        self.best: Approximation | None = None
        self.options = TruncationOptions({}, min(goal.rtol, 1.0), eps, goal.max_parameters)
        self.min_weight = max(goal.rtol, ROUNDING_UNITS * eps) ** 2

    @property
    def max_weight(self) -> float:
        """The squared error that a better candidate can have."""
        return max(self.min_weight, 0.0 if self.best is None else self.best.error**2)

    def get_network(self) -> Network:
        """Return the best network, which must exist."""
        assert self.best is not None
        return self.best.network

    def accept_candidate(self, candidate: Approximation) -> bool:
        """Keep `candidate` if it is the first or the best so far, and return whether it is."""
        if self.best is not None and self.build_sort_key(self.best) <= self.build_sort_key(
            candidate
        ):
            return False
        self.best = candidate
        return True

    def compute_price(self, price_factor: float) -> float:
        """Return the parameters that one unit of discarded weight is worth."""
        return price_factor * self.get_network().n_parameters / self.max_weight

    def is_optimal(self, min_parameters: float) -> bool:
        """Return whether the best is within `rtol` at `min_parameters`, a lower bound."""
        if self.best is None or self.best.error**2 > self.min_weight:
            return False
        return self.best.network.n_parameters <= min_parameters

    def is_feasible(self, shape: Sequence[int], node_count: int) -> bool:
        """Return whether a tree with at most one mode on a node fits `max_parameters` at rank 1."""
        return sum(shape) + node_count - len(shape) <= (self.goal.max_parameters or math.inf)

    def build_sort_key(self, candidate: Approximation) -> tuple[int, float, int]:
        """Return a key that is smaller for a better candidate. Errors within `rtol` are equal."""
        return self.goal.build_sort_key(candidate.network.n_parameters, candidate.error)[:3]
