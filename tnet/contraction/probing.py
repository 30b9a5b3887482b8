"""Comparing two networks by their contractions with the same random vectors."""

import math

import numpy as np

from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision
from tnet.contraction.execution import get_node_spans, run_compiled_plan
from tnet.contraction.planning import find_cheap_plan
from tnet.contraction.signature import Signature
from tnet.graph.network import Network, assemble_network, get_reference_array
from tnet.graph.node import Node
from tnet.linalg.extended_range import share_exponent
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.scaled import Rescaling, Scaled, rescale_mantissa
from tnet.linalg.spans import compute_spans

PROBE_COUNT = 8
"""Enough to estimate a norm within a factor of two, which suffices for a rounding error."""

MAX_PROBE_SECONDS = 2.0
"""The predicted time above which a network is not contracted only to check it."""

PROBE = sentinel("PROBE")
"""The label that runs over the probes."""


def estimate_relative_error(approximation: Network, exact: Network) -> float:
    """Estimate ‖approximation − exact‖ / ‖exact‖ for two networks of one dtype, in any gauge.

    Only a single layer of each network is contracted, so no digits are lost to squaring. The result
    is 0 if that would take longer than `MAX_PROBE_SECONDS`.
    """
    actual = _contract_probes(approximation)
    expected = _contract_probes(exact)
    if actual is None or expected is None:
        return 0.0
    expected_squared_norm = compute_squared_norm(expected.mantissa)
    if not expected_squared_norm:
        return math.inf if compute_squared_norm(actual.mantissa) else 0.0
    difference = actual.align_mantissa(expected.exponent) - expected.mantissa
    return math.sqrt(compute_squared_norm(difference) / expected_squared_norm)


def estimate_rounding_error(net: Network) -> float:
    """Estimate the relative change of the value if each entry changes in its last bit."""
    return estimate_relative_error(perturb_entries(net), net)


def perturb_entries(net: Network) -> Network:
    """Return `net` with each entry multiplied by 1 ± eps, with repeatable random signs."""
    rng = np.random.default_rng(0)
    eps = get_precision(net.dtype).eps
    nodes = {}
    for name, node in net.nodes.items():
        factors = 1 + eps * rng.choice([-1.0, 1.0], node.array.shape)
        nodes[name] = Node(node.array * convert_like(factors, node.array), node.labels, node.pos)
    return assemble_network(nodes, net.outputs, net.exponent)


def _contract_probes(net: Network) -> Scaled | None:
    """Return the contraction with each of `PROBE_COUNT` random rank-1 tensors, if that is cheap."""
    rng = np.random.default_rng(0)
    factors = [rng.standard_normal((size, PROBE_COUNT)) for size in net.shape]
    factors.append(np.ones(PROBE_COUNT))  # It supplies the label if `net` has no outputs.
    reference_array = get_reference_array(net)
    probes = [convert_like(factor, reference_array) for factor in factors]
    probe_labels = [*[(label, PROBE) for label in net.outputs], (PROBE,)]
    nodes = net.nodes.values()
    arrays = [node.array for node in nodes] + probes
    labels = [*[node.labels for node in nodes], *probe_labels]
    signature = Signature.from_labels(labels, [array.shape for array in arrays], [PROBE])
    compiled_plan = find_cheap_plan(signature, net.dtype, MAX_PROBE_SECONDS)
    if compiled_plan is None:
        return None
    value = run_compiled_plan(compiled_plan, arrays, get_node_spans(net) + compute_spans(probes))
    mantissa, exponent = rescale_mantissa(share_exponent(value), Rescaling.EAGER)
    return Scaled(mantissa, exponent + net.exponent)
