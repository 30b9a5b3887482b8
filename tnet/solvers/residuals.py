"""The true residual of an approximate solution, and the part of it that rounding explains."""

from typing import NamedTuple

from tnet.algebra.norms import compute_scaled_norm, measure_relative_error
from tnet.backend.dtypes import get_precision
from tnet.graph.network import Network
from tnet.graph.precision import promote_to_double
from tnet.linalg.scaled import compute_ratio
from tnet.linalg.truncation import TruncationOptions
from tnet.operators.products import multiply_exactly
from tnet.rounding.truncate import truncate
from tnet.solvers.tree_operators import compute_rms_singular_value

RESIDUAL_ROUNDING_UNITS = 100
"""A residual below this many eps of ‖A‖·‖x‖ is rounding error."""

MAX_ROUNDING_ERROR_POWER = 0.25
"""No residual above eps to this power passes as rounding error, although the iterates of a
singular system are so large that any residual would."""

ACCURATE_RESIDUAL_POWER = 0.4
"""Below eps to this power, the normal equations could gain no more than a few digits, since they
square the condition number."""


class Iterate(NamedTuple):
    """An approximate solution, its relative residual, and a lower bound on the condition number."""

    network: Network
    residual: float
    condition: float


class LinearSystem:
    """The user's system `operator · x = rhs`, aligned on one graph. It judges every iterate."""

    def __init__(self, operator: Network, rhs: Network, options: TruncationOptions) -> None:
        self.operator = operator
        self.rhs = rhs
        self.options = options
        self._eps = get_precision(rhs.dtype).eps
        self._rhs_norm = compute_scaled_norm(promote_to_double(rhs))
        self._operator_scale = compute_rms_singular_value(operator, compute_scaled_norm(operator))

    def build_zero_iterate(self) -> Iterate:
        """Return the iterate 0, which solves the system only if `rhs` is zero."""
        return Iterate(truncate(0 * self.rhs).network, float(self._rhs_norm.mantissa > 0), 0.0)

    def evaluate_iterate(self, net: Network) -> Iterate:
        """Remove the unused directions of `net`, and measure its residual in double precision."""
        net = truncate(net, dict(self.options.max_ranks) or None).network
        image = multiply_exactly(promote_to_double(self.operator), promote_to_double(net))
        residual = measure_relative_error(image, self.rhs, self._rhs_norm)
        condition = compute_ratio(self._operator_scale * compute_scaled_norm(net), self._rhs_norm)
        return Iterate(net, residual, condition)

    def estimate_rounding_error(self, iterate: Iterate, units: float = 1) -> float:
        """Return the relative residual that an error of `units` eps in `iterate` causes."""
        return min(units * self._eps * iterate.condition, self._eps**MAX_ROUNDING_ERROR_POWER)

    def is_rounding_limited(self, iterate: Iterate) -> bool:
        """Return whether rounding error alone explains the residual of `iterate`."""
        return iterate.residual <= self.estimate_rounding_error(iterate, RESIDUAL_ROUNDING_UNITS)

    def is_accurate(self, iterate: Iterate) -> bool:
        """Return whether `iterate` meets `rtol`, or the normal equations could gain little."""
        max_residual = max(self.options.rtol, self._eps**ACCURATE_RESIDUAL_POWER)
        return iterate.residual <= max_residual or self.is_rounding_limited(iterate)


def select_better(best: Iterate, candidate: Iterate) -> Iterate:
    """Return `candidate` if its residual is lower, and otherwise `best`."""
    return candidate if candidate.residual < best.residual else best
