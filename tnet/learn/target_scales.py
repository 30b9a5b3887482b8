"""The power of two by which a regressor divides each target, so that training sees one scale.

`Scaled` has one exponent for all its entries, and these are one for each column.
"""

import numpy as np

from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array
from tnet.errors import ArgumentError
from tnet.graph.network import Network
from tnet.learn.rows import compute_variances
from tnet.linalg.scaled import extract_exponent

MAX_EXPONENT_RANGE = 1000
"""A network has one exponent, so the ratio of the targets' scales must be a normal float64."""


def select_target_exponents(y: Array, weights: Array, equalize: bool) -> Array:
    """Return the exponent of each target, which keeps its squares within the range of floats.

    With `equalize`, each target also gets the standard deviation of the one that varies most,
    within a factor of two.
    """
    y = y.reshape(len(y), -1)
    if not equalize or y.shape[1] == 1:
        return np.full(y.shape[1], extract_exponent(y).exponent)
    _, peak_exponents = np.frexp(abs(y).max(axis=0))
    variances = compute_variances(np.ldexp(y, -peak_exponents), weights)
    exponents = peak_exponents + np.frexp(np.sqrt(variances))[1]
    if np.ptp(exponents) > MAX_EXPONENT_RANGE:
        raise ArgumentError(
            f"The columns of y differ in scale by a factor of 2**{np.ptp(exponents)}, and one "
            f"network holds at most 2**{MAX_EXPONENT_RANGE}. Fit them separately."
        )
    return exponents - exponents.max() + extract_exponent(y[:, exponents.argmax()]).exponent


def scale_outputs(net: Network, exponents: Array) -> Network:
    """Return `net` with index k of its output edge multiplied by `2**exponents[k]`."""
    shared_exponent = int(exponents.min() + exponents.max()) // 2
    if exponents.min() < exponents.max():
        output = net.outputs[-1]
        name = net.edges[output].nodes[0]
        node = net.nodes[name]
        shape = [-1 if label == output else 1 for label in node.labels]
        factors = np.ldexp(1.0, exponents - shared_exponent).reshape(shape)
        net = net.with_node(name, node.array * convert_like(factors, node.array))
    return net.times_two_to(shared_exponent)
