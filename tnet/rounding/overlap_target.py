"""A network of large ranks with loops, as a target whose errors come from inner products.

The stable distance between two rings costs R⁶, and ⟨target, target⟩ costs R⁵. Here the latter is
computed once, and each candidate of rank r then costs R³·r². Every squared norm is contracted twice
with different rounding errors, which shows how small an error their difference still resolves.
"""

import math

from tnet.algebra.cyclic_norms import PERTURBATION_FACTOR
from tnet.algebra.inner_products import compute_inner_product
from tnet.algebra.norms import measure_relative_error
from tnet.backend.dtypes import get_precision
from tnet.contraction.probing import estimate_relative_error
from tnet.fitting.targets import NetworkTarget
from tnet.graph.network import Network, assemble_network
from tnet.graph.node import Node
from tnet.linalg.scaled import Scaled, compute_ratio, convert_to_real

MIN_SIGNAL_TO_NOISE = 200
"""A squared error of this many times its rounding error gives the error to about 0.25%."""

MAX_ESTIMATED_ERROR = 1e-5
"""If inner products resolve less than this, too much cancels in them to bound the error."""


class OverlapTarget(NetworkTarget):
    """A target in double precision. `rtol`, or 0, is what its errors will be compared with."""

    def __init__(self, network: Network, rtol: float) -> None:
        self.network = network
        self.squared_norm, self._noise = _compute_checked_squared_norm(network)
        self._rtol = rtol

    def measure_error(self, net: Network) -> float:
        """Return the relative error. If it is shown to be tiny and within `rtol`, estimate it."""
        squared_norm, noise = _compute_checked_squared_norm(net)
        overlap = convert_to_real(compute_inner_product(net, self.network))
        weight = 1 + compute_ratio(squared_norm - 2 * overlap, self.squared_norm)
        min_weight = MIN_SIGNAL_TO_NOISE * (noise + self._noise)
        if weight >= min_weight:
            return math.sqrt(weight)
        max_error = math.sqrt(min_weight)
        if max_error > min(self._rtol or 1, MAX_ESTIMATED_ERROR):
            return measure_relative_error(net, self.network)
        return min(estimate_relative_error(net, self.network) or max_error, max_error)


def _compute_checked_squared_norm(net: Network) -> tuple[Scaled, float]:
    """Return ⟨net, net⟩ and its relative rounding error."""
    nodes = {k: Node(x.array * PERTURBATION_FACTOR, x.labels) for k, x in net.nodes.items()}
    perturbed = assemble_network(nodes, net.outputs, net.exponent)
    plain = abs(convert_to_real(compute_inner_product(net, net)))
    ratio = compute_ratio(convert_to_real(compute_inner_product(net, perturbed)), plain)
    min_noise = get_precision(net.dtype).eps * math.sqrt(len(nodes))
    return plain, min_noise + abs(ratio / PERTURBATION_FACTOR ** len(nodes) - 1)
