"""The inner product of two networks of any graphs, as one planned contraction."""

from tnet.algebra.matching import unify_networks
from tnet.contraction.execution import contract_signature, get_node_spans
from tnet.contraction.planning import cache_with_plans, get_signature
from tnet.contraction.signature import Signature
from tnet.graph.isomorphism import require_same_outputs
from tnet.graph.network import Network
from tnet.linalg.extended_range import share_centered_exponent
from tnet.linalg.scaled import Scaled

MAX_CACHED_SIGNATURES = 8
"""The joined signatures that are cached. A distance needs three, and each can be large."""


def compute_inner_product(a: Network, b: Network) -> Scaled:
    """Return the sum of conj(a)·b over all entries. Gradients flow through it."""
    require_same_outputs(a, b)
    a, b = unify_networks([a, b])
    arrays = [node.array for net in (a.conj(), b) for node in net.nodes.values()]
    signature = _get_joined_signature(get_signature(a), get_signature(b))
    spans = get_node_spans(a) + get_node_spans(b)
    value = share_centered_exponent(contract_signature(signature, arrays, spans))
    return Scaled(value.mantissa, value.exponent + a.exponent + b.exponent)


def _join_signatures(bra: Signature, ket: Signature) -> Signature:
    """Return two signatures that are summed over their outputs, and share no other label."""
    shared = dict(zip(ket.output, bra.output))
    ket_inputs = [[shared.get(label, ~label) for label in labels] for labels in ket.inputs]
    shapes = [[side.sizes[x] for x in labels] for side in (bra, ket) for labels in side.inputs]
    return Signature.from_labels([*bra.inputs, *ket_inputs], shapes, ())


_get_joined_signature = cache_with_plans(_join_signatures, MAX_CACHED_SIGNATURES)
