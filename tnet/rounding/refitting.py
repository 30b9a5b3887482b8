"""Measuring and refitting approximations of one network with loops."""

import math
from functools import cached_property

from tnet.backend.dtypes import get_precision
from tnet.contraction.execution import contract_scaled
from tnet.fitting.als import run_als
from tnet.fitting.rule import StoppingCriterion
from tnet.fitting.targets import DenseTarget, NetworkTarget, Target
from tnet.graph.network import Approximation, Network
from tnet.linalg.scaled import Rescaling, rescale_mantissa
from tnet.memory.limits import require_memory
from tnet.rounding.overlap_target import OverlapTarget

MAX_CHEAP_DENSE_ENTRIES = 1 << 16
"""Up to this size the dense tensor is the cheaper target whatever the ranks."""

MAX_DENSE_ENTRIES = 1 << 26
"""Above this size it is never built."""

DENSE_ENTRIES_PER_GRAM_ENTRY = 4
"""In between, it is used up to this many times the size of the largest Gram matrix."""

MAX_STABLE_DISTANCE_ROWS = 256
"""The stable distance between networks with loops costs many times the cube of the rows. Above
this many rows, it is the last resort."""

SWEEP_COUNTS = (2, 4, 12, 36)
"""The lengths of successive runs of ALS. After each, the rate so far decides on the next."""

EXTRAPOLATED_RUN_COUNT = 6
"""ALS goes on if this many repeats of its last gain would reach the goal. That covers the next two
runs at a rate that halves."""

MAX_OPTIONAL_WORK = 1600
"""The updates of small nodes, about half a second of them, after which only necessary refits run.
Without a limit, the slow convergence of a network with surplus parameters would take minutes."""

UNIT_WORK_ROWS = 64
"""An update with this many rows takes about twice the fixed time. The rest grows quadratically."""

NECESSARY_RUN_COUNT = 2
"""The runs of `SWEEP_COUNTS` that are made at any cost. Most of the gain is in them."""

MIN_SWEEP_GAIN = 0.003
"""A run stops once a sweep lowers the error by less than this share."""

MAX_POLISHING_SWEEPS = 24
"""The sweeps on the final ranks, where the error and not the size is to be minimized."""


class Refitter:
    """A target in double precision, in the form that is cheapest to compare with `rtol`, or 0."""

    def __init__(self, target: Network, rtol: float) -> None:
        self.target = target
        self.rtol = rtol
        self._work = 0.0
        self._row_count = max(list_row_counts(target))
        max_entries = min(DENSE_ENTRIES_PER_GRAM_ENTRY * self._row_count**2, MAX_DENSE_ENTRIES)
        self._is_dense = math.prod(target.shape) <= max(max_entries, MAX_CHEAP_DENSE_ENTRIES)

    @cached_property
    def _fit_target(self) -> Target:
        if self._is_dense:
            return DenseTarget(rescale_mantissa(contract_scaled(self.target), Rescaling.EAGER))
        if self._row_count > MAX_STABLE_DISTANCE_ROWS:
            return OverlapTarget(self.target, self.rtol)
        return NetworkTarget(self.target)

    @property
    def has_work_left(self) -> bool:
        """Whether the refits so far leave room for optional ones."""
        return self._work < MAX_OPTIONAL_WORK

    def measure_network(self, net: Network) -> Approximation:
        """Return `net` with its true error."""
        if not self._is_dense:
            self._require_environment_memory(net)
        return Approximation(net, self._fit_target.measure_error(net))

    def refit_toward(self, start: Approximation, goal: float) -> Approximation:
        """Run a little ALS, and more while an error of `goal` is not met but is within reach."""
        for sweep_count in SWEEP_COUNTS[: None if self.has_work_left else NECESSARY_RUN_COUNT]:
            result = self.refit_network(start, sweep_count)
            if result.error <= goal:
                break
            if result.error * (result.error / start.error) ** EXTRAPOLATED_RUN_COUNT > goal:
                break
            start = result
        return result

    def refit_network(
        self, start: Approximation, max_sweeps: int = MAX_POLISHING_SWEEPS
    ) -> Approximation:
        """Return `start` refined by ALS, unless that is no better or changes a rank."""
        if not start.error > get_precision(self.target.dtype).eps:
            return start
        row_counts = list_row_counts(start.network)
        self._work += max_sweeps * sum([1 + (rows / UNIT_WORK_ROWS) ** 2 for rows in row_counts])
        criterion = StoppingCriterion(0.0, MIN_SWEEP_GAIN)
        result = run_als(start.network, self._fit_target, criterion, max_sweeps)
        refined = result.to_approximation(self._fit_target)
        has_same_ranks = refined.network.bonds == start.network.bonds
        return refined if has_same_ranks and refined.error < start.error else start

    def _require_environment_memory(self, net: Network) -> None:
        """Raise `TooLargeError` unless the messages of a sweep over `net` fit in memory."""
        row_counts = zip(list_row_counts(net), list_row_counts(self.target))
        entry_count = sum([rows * (rows + target_rows) for rows, target_rows in row_counts])
        require_memory(
            entry_count * get_precision(net.dtype).itemsize,
            "Rounding this network with its loops closed",
            "Pass a lower max_rank or a higher rtol.",
        )


def list_row_counts(net: Network) -> list[int]:
    """Return the product of the bond sizes of each node: the rows of its normal equations."""
    sizes = net.bonds
    return [math.prod([sizes.get(k, 1) for k in node.labels]) for node in net.nodes.values()]
