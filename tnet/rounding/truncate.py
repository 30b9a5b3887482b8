"""Lowering the ranks of a network, and of sums and products that are never built."""

from collections.abc import Collection, Iterable, Mapping

from tnet.algebra.lazy import LazyNetwork
from tnet.algebra.lazy_product import LazyProduct
from tnet.algebra.lazy_sum import LazySum
from tnet.backend.gradients import refuse_gradients, require_untracked
from tnet.backend.namespaces import Array, use_full_precision
from tnet.errors import ArgumentError, ArgumentTypeError
from tnet.graph.names import Labels, check_name, read_labels
from tnet.graph.network import Approximation, Network, get_reference_array, require_network
from tnet.graph.precision import convert_network_like
from tnet.linalg.truncation import MaxRank, TruncationOptions
from tnet.rewrites.steps import restore_local_labels
from tnet.rounding.cyclic import round_cyclic
from tnet.rounding.lazy_trees import round_lazy_tree
from tnet.rounding.trees import round_tree, select_root
from tnet.validation import check_option

METHODS = ("auto", "svd", "gram", "randomized")


@refuse_gradients
@use_full_precision
def truncate(
    net: Network,
    max_rank: MaxRank = None,
    rtol: float | None = None,
    method: str = "auto",
    edges: Labels | None = None,
    max_parameters: int | None = None,
) -> Approximation:
    """Lower the ranks of a network, and report the true relative error. This is called rounding.

    On a tree it costs O(d·R³) a node, and the result has an orthogonality centre. On a graph with
    loops, removing the loops that carry no mode costs the same. Lower ranks are then searched for
    with refits by ALS, at O(d·R⁵) a node on a ring. A hyperedge is left as it is.

    Under `rtol` the ranks are chosen for the fewest parameters, and under `max_parameters` for the
    least error. Unless the spectra have a gap, that takes a few times as long as `max_rank` alone.

    Parameters
    ----------
    net : Network
        A network of any graph.
    max_rank : int, sequence of int or mapping of str to int, optional
        The largest size of every bond, or of each. It takes precedence over `rtol`.
    rtol : float, optional
        The bound on the relative error. With neither limit, only rounding error is discarded.
    method : {"auto", "svd", "gram", "randomized"}, default "auto"
        For a tree, or for loops that are cut open. `"auto"` uses Gram matrices where they are well
        conditioned, and QR elsewhere. `"svd"` uses QR and SVD throughout, and `"randomized"`
        sketches first. `"gram"` never falls back to QR, so its error is an upper bound that stops
        near √eps.
    edges : labels, optional
        The bonds to round. By default, all.
    max_parameters : int, optional
        The largest parameter count of the result, which then has the least error found within that
        count. It takes precedence over `rtol`.

    Returns
    -------
    Approximation
        The network of lower ranks on the same graph, and its relative error.

    Raises
    ------
    ArgumentError
        If `max_parameters` is below the parameter count at rank 1, or another option is invalid.
    AccuracyError
        If so much cancels that rounding error alone exceeds `rtol`.
    StructureError
        If a hyperedge is larger than `max_rank`, or `edges` names a label that is not a bond.
    GradientError
        If `net` tracks gradients.

    References
    ----------
    I. V. Oseledets, "Tensor-train decomposition", SIAM Journal on Scientific Computing, 2011.

    H. Al Daas, G. Ballard and L. Manning, "Parallel tensor train rounding using Gram SVD", IEEE
    International Parallel and Distributed Processing Symposium, 2022.

    H. Al Daas et al., "Randomized algorithms for rounding in the tensor-train format", SIAM
    Journal on Scientific Computing, 2023.

    Examples
    --------
    >>> import tnet
    >>> a = tnet.random(tnet.patterns.chain(4), 4, rank=3, rng=0)
    >>> (a + a).bonds["r1"], truncate(a + a).network.bonds["r1"]
    (6, 3)
    """
    check_option(method, "method", METHODS)
    sizes = require_network(net).bonds
    options = TruncationOptions.read_arguments(max_rank, rtol, sizes, net.dtype, max_parameters)
    bonds = None
    if edges is not None:
        bonds = {check_name(label, sizes, "bond") for label in read_labels(edges)}
    reference_array = get_reference_array(net)
    return _round_network(net, options, method, bonds, reference_array, is_exact_input=True)


def truncate_in_one_pass(net: Network, max_ranks: Mapping[str, int], rtol: float) -> Approximation:
    """Return `truncate` without the allocation of ranks, for a step of an iterative algorithm."""
    options = TruncationOptions.read_arguments(max_ranks, rtol, max_ranks, net.dtype)
    options = options._replace(is_single_pass=True)
    return _round_network(net, options, "auto", None, get_reference_array(net), is_exact_input=True)


@use_full_precision
def rounded_sum(
    networks: Iterable[Network],
    max_rank: MaxRank = None,
    rtol: float | None = None,
    method: str = "auto",
) -> Approximation:
    """Return `truncate` of the sum of many networks of one graph.

    On a tree the sum is not built, unless so much cancels that it needs double precision or
    `method` is `"randomized"`. A sum of very high rank is sketched first, if that adds under 5% to
    the error.

    Parameters
    ----------
    networks : iterable of Network
        The terms: one graph, under any names and labels.
    max_rank, rtol, method
        As for `truncate`.

    Returns
    -------
    Approximation
        A network with the names and labels of the first term, and its error relative to the sum.

    Raises
    ------
    StructureError
        If the graphs or shapes differ.
    AccuracyError
        If so much cancels that rounding error alone exceeds `rtol`.
    TooLargeError
        If the work does not fit in memory.
    GradientError
        If a term tracks gradients.

    References
    ----------
    H. Al Daas et al., "Randomized algorithms for rounding in the tensor-train format", SIAM
    Journal on Scientific Computing, 2023.

    Examples
    --------
    >>> import tnet
    >>> a = tnet.random(tnet.patterns.chain(4), 4, rank=3, rng=0)
    >>> rounded_sum([a, 2 * a, -a]).network.bonds["r1"]
    3
    """
    if not isinstance(networks, Iterable):
        raise ArgumentTypeError(
            f"networks must be a list of networks, not a {type(networks).__name__}."
        )
    if not (terms := list(networks)):
        raise ArgumentError("A sum needs at least one network, but networks is empty.")
    require_untracked(terms, "rounded_sum()")
    total = LazySum(terms)
    return round_lazy_network(total, select_root(total.template), max_rank, rtol, method)


@refuse_gradients
@use_full_precision
def rounded_product(
    a: Network,
    b: Network,
    max_rank: MaxRank = None,
    rtol: float | None = None,
    method: str = "auto",
) -> Approximation:
    """Return `truncate` of the pointwise product `a * b`.

    On a tree the product is not built, unless so much cancels that it needs double precision or
    `method` is `"randomized"`. A product of very high rank is sketched first, if that adds under
    5% to the error.

    Parameters
    ----------
    a, b : Network
        The factors: one graph, under any names and labels.
    max_rank, rtol, method
        As for `truncate`.

    Returns
    -------
    Approximation
        A network with the names and labels of `a`, and its error relative to the product.

    Raises
    ------
    StructureError
        If the graphs or shapes differ.
    AccuracyError
        If so much cancels that rounding error alone exceeds `rtol`.
    TooLargeError
        If the work does not fit in memory.
    GradientError
        If a factor tracks gradients.

    Examples
    --------
    >>> import tnet
    >>> a = tnet.random(tnet.patterns.chain(6), 4, rank=3, rng=0)
    >>> (a * a).bonds["r2"], rounded_product(a, a).network.bonds["r2"]
    (9, 6)
    """
    product = LazyProduct(a, b)
    return round_lazy_network(product, select_root(product.template), max_rank, rtol, method)


def round_lazy_network(
    lazy_net: LazyNetwork, root: str, max_rank: MaxRank, rtol: float | None, method: str
) -> Approximation:
    """Return `truncate` of a sum or product, which on a tree is rounded toward `root`."""
    check_option(method, "method", METHODS)
    bonds = lazy_net.structure.bonds
    options = TruncationOptions.read_arguments(max_rank, rtol, bonds, lazy_net.dtype)
    if (result := round_lazy_tree(lazy_net, root, options, method)) is not None:
        return result
    net = lazy_net.build_in_double()
    reference_array = lazy_net.reference_array
    return _round_network(net, options, method, None, reference_array, is_exact_input=False)


def _round_network(
    net: Network,
    options: TruncationOptions,
    method: str,
    bonds: Collection[str] | None,
    reference_array: Array,
    *,
    is_exact_input: bool,
) -> Approximation:
    """Round any graph. The arguments are those of `round_cyclic`."""
    rounded, error = round_tree(net, options, method, bonds) or round_cyclic(
        net, options, method, bonds, reference_array, is_exact_input=is_exact_input
    )
    options.require_met(error)
    rounded = convert_network_like(rounded, reference_array)
    return Approximation(restore_local_labels(rounded, net), error)
