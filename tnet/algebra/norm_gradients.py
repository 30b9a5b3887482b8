"""The derivatives of norms and distances.

Their values come from factorizations, which are stable but not differentiable. Their squares are
polynomials, whose derivatives stay accurate even where the value cancels.
"""

from typing import Any

import numpy as np

from tnet.algebra.inner_products import compute_inner_product
from tnet.backend.conversion import convert_like
from tnet.backend.gradients import holds_tracked_array
from tnet.backend.namespaces import detach_array
from tnet.graph.network import Network, get_reference_array
from tnet.linalg.scaled import Scaled


def build_gradient_factor(value: Scaled, a: Network, b: Network | None = None) -> Any:
    """Return the number 1, with the derivatives of `‖a − b‖² / value²`, or of `‖a‖² / value²`.

    It is a float for NumPy arrays, and otherwise a real scalar array. If `value` is zero, so is
    the gradient.
    """
    if type(get_reference_array(a)) is np.ndarray:
        return 1.0
    factor = convert_like(1, get_reference_array(a).real)
    if not holds_tracked_array([a, b]):
        return factor
    terms = [(1, a, a)] if b is None else [(1, a, a), (1, b, b), (-2, a, b)]
    for coefficient, bra, ket in terms:
        product = compute_inner_product(bra, ket)
        differential = (product.mantissa - detach_array(product.mantissa)).real
        if value.mantissa:
            ratio = Scaled(differential, product.exponent) / value.squared()
            factor = factor + coefficient * ratio.align_mantissa(0)
        else:
            factor = factor + 0.0 * differential
    return factor
