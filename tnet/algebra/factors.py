"""Square-root environments: for the part of a tree beyond a bond, a small F with FᴴF its Gram.

F comes from the Gram matrix itself, by Cholesky, whenever that is well conditioned: then every
norm ‖Fx‖ is accurate, however much cancels in it. Otherwise F is the R of a QR factorization.
"""

from tnet.algebra.lazy import LazyNetwork, NodeSource
from tnet.environments.cache import MessageFunction
from tnet.linalg.gram_factor import GramFactor, compute_gram_factor, factor_if_well_conditioned
from tnet.linalg.products import unfold_array


def build_factor_message(
    source: NodeSource, method: str, is_centered: bool = False
) -> MessageFunction[GramFactor]:
    """Return the function that computes the Gram factor that a node sends on a bond.

    `method` is `"auto"`, `"svd"` for QR throughout, or `"gram"` for Gram matrices throughout.
    A column too small to be squared raises `DynamicRangeError`, since a later node could magnify
    it. In a tree that `is_centered` none can, so such a column is negligible.
    """
    if isinstance(source, LazyNetwork):
        lazy_source = source
        isometries = {}
    else:
        lazy_source = None
        isometries = {name: node.isometry for name, node in source.nodes.items()}
    keep_gram = lazy_source is not None

    def compute_factor(name: str, bond: str, incoming: dict[str, GramFactor]) -> GramFactor:
        matrices = {}
        grams = {}
        exponent = 0
        for label, message in incoming.items():
            if message.matrix is not None:
                matrices[label] = message.matrix
                exponent += message.exponent
            if message.gram is not None:
                grams[label] = message.gram
        if not matrices and isometries.get(name) == bond:
            return GramFactor(None)
        factor = None
        # A lazy network applies Gram matrices to its operands, which is cheaper than its factors.
        if lazy_source is not None and grams and len(grams) == len(incoming):
            gram = lazy_source.compute_gram(name, grams, bond)
            factor = factor_if_well_conditioned(gram, keep_gram)
        if factor is None:
            array = source.apply_matrices(name, matrices, bond)
            matrix = unfold_array(array, source.nodes[name].labels.index(bond))
            factor = compute_gram_factor(matrix, method, keep_gram, is_centered)
        return GramFactor(factor.matrix, exponent + factor.exponent, factor.gram)

    return compute_factor
