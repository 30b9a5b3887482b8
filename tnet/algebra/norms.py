"""Inner products, norms and distances, on any graph."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from tnet.algebra.arithmetic import add_networks, scale_network
from tnet.algebra.cyclic_norms import compute_cyclic_norm, contract_in_double
from tnet.algebra.inner_products import compute_inner_product
from tnet.algebra.matching import align_networks, unify_networks
from tnet.algebra.norm_gradients import build_gradient_factor
from tnet.algebra.tree_norms import compute_lazy_sum_norm, compute_tree_norm
from tnet.backend.dtypes import DType, get_precision, is_single
from tnet.backend.namespaces import get_namespace, use_full_precision
from tnet.errors import TooLargeError
from tnet.graph.network import Network
from tnet.graph.precision import detach_network, promote_to_double
from tnet.linalg.scaled import (
    Scaled,
    compute_norm,
    compute_ratio,
    convert_to_real,
)


@use_full_precision
def inner(a: Network, b: Network, scaled: bool = False) -> Any:
    """Return the sum of conj(a)·b over all entries.

    It costs one contraction of the two networks: O(d·R³) a node for two trains.

    Parameters
    ----------
    a, b : Network
        Networks of one shape and of any two graphs. Their outputs are matched by position.
    scaled : bool, default False
        With True, return a `Scaled`, which has no limit on its magnitude.

    Returns
    -------
    scalar or Scaled
        The inner product, which carries any gradient. It is real if `a` is `b`.

    Raises
    ------
    StructureError
        If the shapes differ, or one label is a different output of each network.
    RangeError
        If `scaled` is False and the value is beyond the range of the dtype.

    Examples
    --------
    >>> import tnet
    >>> float(inner(tnet.from_einsum("a,b", [1, 2], [1, 0]), tnet.from_einsum("ab", np.eye(2))))
    1.0
    """
    value = compute_inner_product(a, b)
    if a is b:
        value = abs(value)
    return value if scaled else value.value("The inner product", "Pass scaled=True.")[()]


@use_full_precision
def norm(net: Network) -> Any:
    """Return the Frobenius norm, which is accurate even where most of the value cancels.

    It costs O(d·R³) a node on a train, and two contractions of ⟨net, net⟩ on a graph with loops.

    Parameters
    ----------
    net : Network
        A network of any graph.

    Returns
    -------
    float or array
        A float for NumPy arrays, and otherwise a scalar array that carries any gradient.

    Raises
    ------
    RangeError
        If the norm is beyond the range of the dtype. `log_norm` has no such limit.
    AccuracyError
        If only the dense tensor could resolve a cancellation, and it does not fit in memory.

    Examples
    --------
    >>> import tnet
    >>> norm(tnet.tensor_train([np.ones((1, 4, 1))] * 10))
    1024.0
    """
    value = compute_scaled_norm(detach_network(net))
    result = _to_float(value, net.dtype, "The norm", "Use log_norm().")
    return result * build_gradient_factor(value, net) ** 0.5


@use_full_precision
def log_norm(net: Network) -> Any:
    """Return the natural logarithm of the Frobenius norm, at the cost of `norm`.

    Parameters
    ----------
    net : Network
        A network of any graph and any magnitude.

    Returns
    -------
    float or array
        The logarithm, of the type that `norm` returns. It is `-inf` for zero.

    Raises
    ------
    AccuracyError
        If only the dense tensor could resolve a cancellation, and it does not fit in memory.

    Examples
    --------
    >>> import tnet
    >>> round(log_norm(tnet.tensor_train([np.ones((1, 4, 1))] * 2000)) / math.log(2))
    2000
    """
    value = compute_scaled_norm(detach_network(net))
    result = -math.inf
    if value.mantissa:
        result = math.log(value.mantissa) + value.exponent * math.log(2)
    factor = build_gradient_factor(value, net)
    return result if type(factor) is float else result + get_namespace(factor).log(factor) / 2


@use_full_precision
def distance(a: Network, b: Network) -> Any:
    """Return ‖a − b‖, which is accurate even for nearly equal networks.

    On one graph it costs the norm of `a - b`, and across different graphs three inner products.
    There, a distance below about 1e-5 of the norms needs the dense difference.

    Parameters
    ----------
    a, b : Network
        Networks of one shape and of any two graphs. Their outputs are matched by position.

    Returns
    -------
    float or array
        The Frobenius norm of the difference, of the type that `norm` returns.

    Raises
    ------
    StructureError
        If the shapes differ, or one label is a different output of each network.
    RangeError
        If the distance is beyond the range of the dtype.
    AccuracyError
        If the dense difference is needed and does not fit in memory.

    Examples
    --------
    >>> import tnet
    >>> a = tnet.tensor_train([np.ones((1, 4, 1))] * 10)
    >>> round(distance(a, 1.5 * a), 9)
    512.0
    """
    a, b = unify_networks([a, b])
    value = compute_scaled_distance(detach_network(a), detach_network(b))
    result = _to_float(value, a.dtype, "The distance", "Use log_norm(a - b).")
    return result * build_gradient_factor(value, a, b) ** 0.5


def compute_scaled_norm(net: Network) -> Scaled:
    """Return the norm of an untracked network, with a float as its mantissa."""
    return compute_tree_norm(net) or compute_cyclic_norm(net)


def compute_scaled_distance(a: Network, b: Network) -> Scaled:
    """Return ‖a − b‖ for untracked networks, with a float as its mantissa."""
    a, b = unify_networks([a, b])
    if align_networks([a, b]) is not None:
        with suppress(TooLargeError):
            terms = [a, scale_network(b, -1)]
            value = compute_lazy_sum_norm(terms)
            return value or compute_scaled_norm(promote_to_double(add_networks(terms)))
    square_a, square_b, overlap = [
        convert_to_real(compute_inner_product(bra, ket)) for bra, ket in [(a, a), (b, b), (a, b)]
    ]
    sum_of_squares = square_a + square_b
    squared_distance = sum_of_squares - 2 * overlap
    if compute_ratio(squared_distance, sum_of_squares) >= get_precision(a.dtype).gram_floor:
        return squared_distance.sqrt()
    exponent = sum_of_squares.sqrt().exponent
    dense_a, dense_b = [contract_in_double(net).align_mantissa(exponent) for net in (a, b)]
    return compute_norm(Scaled(dense_a - dense_b, exponent))


def measure_relative_error(
    approximation: Network, exact: Network, exact_norm: Scaled | None = None
) -> float:
    """Return ‖approximation − exact‖ / ‖exact‖, measured in double precision."""
    exact = promote_to_double(exact)
    absolute_error = compute_scaled_distance(promote_to_double(approximation), exact)
    return compute_ratio(absolute_error, exact_norm or compute_scaled_norm(exact))


def _to_float(value: Scaled, dtype: DType, description: str, advice: str) -> float:
    """Return `value` in the precision of `dtype`, or raise `RangeError` beyond its range."""
    if is_single(dtype):
        mantissa, exponent = math.frexp(value.mantissa)  # So that narrowing cannot overflow.
        value = Scaled(np.array(mantissa, np.float32), value.exponent + exponent)
    return float(value.value(description, advice))
