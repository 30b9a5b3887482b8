"""Rounding a tree whose graph was changed, with the error relative to the original network."""

import math

from tnet.algebra.inner_products import compute_inner_product
from tnet.algebra.norms import compute_scaled_norm
from tnet.backend.dtypes import get_precision
from tnet.contraction.planning import plan
from tnet.graph.combine import join
from tnet.graph.network import Approximation, Network
from tnet.graph.precision import promote_to_double
from tnet.linalg.scaled import compute_ratio, convert_to_real
from tnet.linalg.truncation import TruncationOptions
from tnet.rounding.reconnection import TreeEditor
from tnet.rounding.trees import round_tree

MAX_UNMEASURED_SHARE = 0.005
"""If the splits made at most this share of the final error, the sum of the two is within 1% of the
true error, and no measurement is needed."""

MAX_MEASUREMENT_COST = 1e11
"""The multiplications, some seconds' worth, that an inner product across two graphs may take."""


def round_reconnected(
    tree: Network, editor: TreeEditor, original: Network, options: TruncationOptions
) -> Approximation:
    """Round `tree`, the value of `editor`, within `options`. The error is relative to `original`.

    It is an upper bound only if the splits truncated and `measure_cross_error` cannot measure.
    """
    options = options.deduct_error(editor.rounding_error)
    split_error = editor.truncation_error
    if split_error > MAX_UNMEASURED_SHARE * options.rtol > 0:
        split_error = measure_cross_error(tree, original, split_error)
    rounded = round_tree(tree, options._replace(rtol=max(options.rtol - split_error, 0.0)), "auto")
    assert rounded is not None
    error = math.hypot(rounded.error, editor.rounding_error) + split_error
    if split_error > MAX_UNMEASURED_SHARE * error:
        error = measure_cross_error(rounded.network, original, error)
    return Approximation(rounded.network, error)


def measure_cross_error(tree: Network, original: Network, upper_bound: float) -> float:
    """Return ‖tree − original‖ / ‖original‖ from inner products, without the dense tensor.

    The result is `upper_bound` if the error is too small for squares to resolve, or if the two
    graphs together cost more than `MAX_MEASUREMENT_COST` to contract.
    """
    gram_floor = get_precision(tree.dtype).gram_floor
    if upper_bound**2 < gram_floor:
        return upper_bound
    original = promote_to_double(original)
    if plan(join(tree, original).structure).cost > MAX_MEASUREMENT_COST:
        return upper_bound
    squared_norm = compute_scaled_norm(original).squared()
    overlap = convert_to_real(compute_inner_product(tree, original))
    squared_distance = squared_norm + compute_scaled_norm(tree).squared() - 2 * overlap
    weight = compute_ratio(squared_distance, squared_norm)
    return math.sqrt(weight) if weight >= gram_floor else upper_bound
