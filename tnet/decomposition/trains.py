"""Tensor trains from arrays."""

import numpy as np

from tnet.backend.conversion import read_array, unify_arrays
from tnet.backend.dtypes import get_working_dtype
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import Array, use_full_precision
from tnet.decomposition.sparse import compute_sparse_tt_svd
from tnet.decomposition.streaming import compute_streamed_tt_svd, should_stream
from tnet.decomposition.tree_svd import compute_tree_svd
from tnet.errors import ArgumentError, ArgumentTypeError
from tnet.graph.network import Approximation, Network
from tnet.graph.pattern_structures import build_line_structure
from tnet.graph.trees import RootedTree, TreeEdge
from tnet.linalg.products import is_sparse
from tnet.linalg.truncation import MaxRank, TruncationOptions
from tnet.validation import check_option


@refuse_gradients
@use_full_precision
def tt_svd(
    x: Array,
    max_rank: MaxRank = None,
    rtol: float | None = None,
    method: str = "auto",
    max_parameters: int | None = None,
) -> Approximation:
    """Decompose an array into a tensor train, and return it with its true relative error.

    All cores but the last are left-orthogonal. With p modes, the error is at most √(p − 1) times
    that of the best train of the same ranks. A dense array of N entries takes O(N·r·n) operations
    for rank r and mode size n, most of them in the first steps that truncate.

    Under `rtol` the ranks are chosen for the fewest parameters, and under `max_parameters` for the
    least error. Unless the spectra have a gap, that takes a few times as long as one TT-SVD.

    Parameters
    ----------
    x : array
        A dense array, a SciPy sparse array of any order, or a `numpy.memmap`. A large `memmap` is
        read in blocks, and may be larger than memory, unless `method` is `"svd"`.
    max_rank : int, sequence of int or mapping of str to int, optional
        The largest rank of every bond, or of each. It takes precedence over `rtol`.
    rtol : float, optional
        The bound on ‖x − train‖ / ‖x‖. Without it and `max_rank`, only rounding error is discarded.
    method : {"auto", "svd", "randomized"}, default "auto"
        `"auto"` selects the fastest kernel that keeps the accuracy. `"svd"` always uses LAPACK's
        SVD. `"randomized"` uses subspace iteration on each unfolding, unless that is tiny or
        evidently has full rank, and falls back to a direct kernel if it does not converge.
    max_parameters : int, optional
        The largest parameter count of the train, which then has the least error found within that
        count. It takes precedence over `rtol`.

    Returns
    -------
    Approximation
        The train, with nodes `G0`, `G1`, … and bonds `r0`, `r1`, …, and ‖x − train‖ / ‖x‖.

    Raises
    ------
    ArgumentError
        If `x` is not a numeric array with an axis and an entry, `max_parameters` is below the
        parameter count at rank 1, or another option is invalid.
    UnknownNameError
        If a key of `max_rank` is not a bond.
    NonFiniteError
        If `x` holds NaN or infinity.
    AccuracyError
        If no limit on the size is given and `rtol` is below the precision of the dtype.
    TooLargeError
        If an unfolding of a sparse array, or the sketch of a `memmap`, exceeds the memory limit.
    GradientError
        If `x` tracks gradients.

    References
    ----------
    I. V. Oseledets, "Tensor-Train Decomposition", SIAM Journal on Scientific Computing, 2011.

    B. Huber, R. Schneider and S. Wolf, "A Randomized Tensor Train Singular Value Decomposition",
    in Compressed Sensing and its Applications, Springer, 2017.

    Examples
    --------
    >>> train, error = tt_svd(np.sin(np.linspace(0, 9, 256)).reshape(4, 4, 4, 4), rtol=1e-10)
    >>> train.bonds, error < 1e-10
    ({'r0': 2, 'r1': 2, 'r2': 2}, True)
    """
    check_option(method, "method", ("auto", "svd", "randomized"))
    is_sparse_input = is_sparse(x)
    is_mapped = isinstance(x, np.memmap)
    x = x.tocoo() if is_sparse_input else read_tensor(x)
    structure = build_line_structure(x.ndim)
    tree = _build_train_tree(x.ndim)
    dtype = get_working_dtype([x.data if is_sparse_input else x])
    options = TruncationOptions.read_arguments(
        max_rank, rtol, structure.bonds, dtype, max_parameters
    )
    if is_sparse_input:
        return compute_sparse_tt_svd(x, structure, tree, options, method)
    if is_mapped and method != "svd" and should_stream(x):
        return compute_streamed_tt_svd(x, structure, tree, options, method)
    return compute_tree_svd(unify_arrays([x])[0], structure, tree, options, method)


def read_tensor(x: Array) -> Array:
    """Return a user's `x` as a dense array with at least one axis and one entry."""
    if isinstance(x, Network):
        raise ArgumentTypeError("x must be an array. To lower a network's ranks, use truncate().")
    x = read_array(x, "The array")
    if x.ndim == 0 or 0 in x.shape:
        raise ArgumentError(
            f"The array needs an axis and an entry, but has shape {tuple(x.shape)}."
        )
    return x


def _build_train_tree(node_count: int) -> RootedTree:
    """Return the train of `build_line_structure`, rooted at its last core."""
    edges = [TreeEdge(f"G{k}", f"r{k}", f"G{k + 1}") for k in reversed(range(node_count - 1))]
    return RootedTree(f"G{node_count - 1}", edges)
