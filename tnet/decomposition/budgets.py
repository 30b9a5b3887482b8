"""The time that a search may take: by the clock, or by a model that makes it repeatable."""

import math
import time

from tnet.backend.dtypes import get_precision, is_complex
from tnet.fitting.dimension_plans import plan_dimension_tree
from tnet.fitting.targets import DenseTarget, Target
from tnet.graph.network import Network

SECONDS_PER_NODE = 3e-4
"""The fixed cost in Python of one node's update, on one core of a 2025 server."""

SECONDS_PER_BYTE_PRODUCT = 1e-11
"""The time of a multiplication on that core, for each byte of a real entry."""

NETWORK_COST_FACTOR = 3
"""Against a network, a node's messages take about this many times as long as its solve."""


class BudgetExhaustedError(Exception):
    """Ends a search from inside a fit. It never reaches a user."""


class Budget:
    """An allowance of `seconds`, which are modelled unless there is a `deadline`.

    `deadline` is a value of `time.time()`, which processes share.
    """

    def __init__(self, seconds: float, deadline: float | None = None) -> None:
        self.seconds = seconds
        self.deadline = deadline
        self._modelled_seconds = 0.0
        self._start_time = time.time()

    def start_clock(self) -> None:
        """Count from now, for a budget that has waited in a queue."""
        self._start_time = time.time()
        if self.deadline is not None:
            self.seconds = min(self.seconds, self.deadline - self._start_time)

    @property
    def spent_seconds(self) -> float:
        """The time since the start, or its model."""
        return self._modelled_seconds if self.deadline is None else time.time() - self._start_time

    @property
    def fraction(self) -> float:
        """The share that is spent."""
        return self.spent_seconds / self.seconds if self.seconds > 0 else math.inf

    def add_work(self, seconds: float) -> None:
        """Record work of this modelled duration."""
        self._modelled_seconds += seconds

    def require_remaining(self) -> None:
        """Raise `BudgetExhaustedError` if nothing remains."""
        if self.fraction >= 1:
            raise BudgetExhaustedError


def estimate_sweep_cost(net: Network, target: Target) -> float:
    """Return the number of multiplications in one sweep of a fit."""
    if isinstance(target, DenseTarget):
        return plan_dimension_tree(net).cost
    sizes = net.bonds
    rows = [math.prod([sizes.get(k, 1) for k in node.labels]) for node in net.nodes.values()]
    return NETWORK_COST_FACTOR * sum([float(count) ** 3 for count in rows])


def estimate_sweep_seconds(net: Network, target: Target) -> float:
    """Return the modelled time of one sweep of a fit."""
    byte_count = get_precision(net.dtype).itemsize * (1 + is_complex(net.dtype))
    product_seconds = SECONDS_PER_BYTE_PRODUCT * byte_count * estimate_sweep_cost(net, target)
    return SECONDS_PER_NODE * len(net.nodes) + product_seconds
