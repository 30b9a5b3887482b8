"""How much a step or a sweep has changed a network, up to a global phase."""

import math

from tnet.backend.conversion import unify_arrays
from tnet.backend.dtypes import get_precision
from tnet.contraction.tensors import ScaledTensor, contract_tensors
from tnet.environments.braket import BraKetEnvironment
from tnet.graph.network import Network
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.scaled import Scaled, compute_norm, compute_ratio, rescale_mantissa
from tnet.sweeping.schedules import Schedule


def measure_array_change(old: Scaled, new: Scaled) -> float:
    """Return the least ‖old − phase · new‖ over the larger of the two norms."""
    old = rescale_mantissa(old)
    new = rescale_mantissa(new)
    exponent = max(old.exponent, new.exponent)
    before, after = unify_arrays([old.align_mantissa(exponent), new.align_mantissa(exponent)])
    overlap = (after.conj() * before).sum()
    difference = before - (after * (overlap / abs(overlap)) if overlap else after)
    squared_norm = max(compute_squared_norm(before), compute_squared_norm(after))
    return math.sqrt(compute_squared_norm(difference) / (squared_norm or 1))


def measure_network_change(old: Network, new: Network, schedule: Schedule) -> float:
    """Return the same for two trees with orthogonality centres, and infinity for other networks.

    It is read off their inner product, so it is never reported below the rounding error of that.
    """
    if old.center is None or new.center is None or schedule.carried_labels:
        return math.inf
    centers = [(old, old.center), (new, new.center)]
    norms = [compute_norm(Scaled(net.nodes[name].array, net.exponent)) for net, name in centers]
    environment = BraKetEnvironment(new.nodes, new.structure, schedule.forest, old)
    bra = ScaledTensor.from_node(new.center, new.nodes[new.center]).build_bra()
    overlap = contract_tensors([*environment.list_tensors([new.center]), bra], ()).to_scaled()
    overlap = Scaled(float(abs(overlap.mantissa)), overlap.exponent + new.exponent)
    squared_distance = norms[0].squared() + norms[1].squared() - 2 * overlap
    rounding_error = get_precision(new.dtype).eps * math.sqrt(len(new.nodes))
    return math.sqrt(max(compute_ratio(squared_distance, max(norms).squared()), rounding_error))
