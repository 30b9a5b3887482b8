"""A train from a black-box function, by interpolation on a few fibres."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tnet.backend.conversion import read_array
from tnet.backend.namespaces import Array, to_numpy
from tnet.decomposition.trains import tt_svd
from tnet.errors import AccuracyError, ArgumentError, ArgumentTypeError, OutOfBoundsError
from tnet.graph.constructors import tensor_train
from tnet.graph.network import Approximation, Network, assemble_network
from tnet.interpolation.black_box import BlackBox
from tnet.interpolation.evidence import SAMPLE_COUNT
from tnet.interpolation.exploration import IRREGULAR_EFFORT
from tnet.interpolation.probes import list_extreme_points
from tnet.interpolation.rule import CrossRule
from tnet.linalg.truncation import MaxRank, TruncationOptions
from tnet.sweeping.driver import run_sweeps
from tnet.validation import Seed, check_integer, check_integers, make_generator

MAX_ZERO_EVALUATIONS = 1 << 16
"""The points that are tried for a first value that is not zero, before `pivots` is asked for."""

MAX_PASSES = 80
"""Ranks grow by a constant factor in each pass, so these are ample."""


def cross(
    f: Callable[[Array], Array],
    shape: Sequence[int],
    max_rank: MaxRank = None,
    rtol: float | None = None,
    max_evaluations: int = 10**7,
    rng: Seed = 0,
    progress: bool | None = None,
    pivots: Array | None = None,
) -> Approximation:
    """Approximate a function of indices by a train, from its values on a few fibres.

    Each pass reads about d·R² values for a core of mode size d and ranks R. The error is estimated
    on fresh points: uniform ones, ones drawn from the train, and those of a search for large
    residuals. A feature that none of them meets needs a point in `pivots`. Where it costs no more,
    the whole tensor is evaluated and decomposed by `tt_svd`, whose error is the true one.

    Parameters
    ----------
    f : callable
        From a NumPy array of integers of shape (n, order) to n values.
    shape : sequence of int
        The size of each mode.
    max_rank : int, sequence or mapping, optional
        The largest size of every bond, or of each. It takes precedence over `rtol`.
    rtol : float, optional
        The bound on the relative error. With neither, the train is as near as rounding allows.
    max_evaluations : int, default 10**7
        No pass begins after this many values.
    rng : seed or numpy.random.Generator, default 0
        The source of the random points.
    progress : bool, optional
        Whether to show a bar. By default it appears if the call is slow.
    pivots : array_like of int, optional
        Rows of indices at which `f` is large or irregular, such as one on each peak.

    Returns
    -------
    Approximation
        The train and its estimated relative error.

    Raises
    ------
    AccuracyError
        If `max_rank` is None and the estimate exceeds `rtol`, or if `f` is zero at every point
        that was tried.
    ArgumentError
        If `f` does not return one value for each row, or `pivots` is not rows of indices.
    NonFiniteError
        If `f` returns NaN or infinity.
    TooLargeError
        If one batch of indices does not fit in memory.

    References
    ----------
    I. Oseledets and E. Tyrtyshnikov, "TT-cross approximation for multidimensional arrays", Linear
    Algebra and its Applications 432, 70 (2010).

    Examples
    --------
    >>> train, error = cross(lambda i: np.sin(i.sum(axis=1) / 10), [10] * 20, rtol=1e-8)
    >>> set(train.bonds.values()), error < 1e-8
    ({2}, True)
    """
    if not callable(f):
        raise ArgumentTypeError(
            f"f must be a function from rows of indices to values, not a {type(f).__name__}."
        )
    if not (shape := check_integers(shape, "shape")):
        raise ArgumentError("shape needs at least one mode.")
    box = BlackBox(f, shape, check_integer(max_evaluations, "max_evaluations"))
    box.require_batch_memory(sum(shape))
    bonds = [f"r{k}" for k in range(len(shape) - 1)]
    options = TruncationOptions.read_arguments(max_rank, rtol, bonds, np.dtype(float))
    generator = make_generator(rng)
    result = _interpolate_train(box, options, _read_pivots(pivots, shape), generator, progress)
    if result is None:
        return tt_svd(box.evaluate_all(), max_rank, rtol)
    if max_rank is None and result.error > (options.rtol or math.sqrt(box.rounding_error)):
        raise AccuracyError(
            f"The error is still about {result.error:.1e} after {box.evaluation_count:,} values. "
            "Pass max_rank to accept what it gives, or raise rtol or max_evaluations."
        )
    return result


def _interpolate_train(
    box: BlackBox,
    options: TruncationOptions,
    user_points: Array,
    rng: np.random.Generator,
    progress: bool | None,
) -> Approximation | None:
    """Return the best train and its estimated error, or None to evaluate the whole tensor."""
    if box.should_evaluate_all(0):
        return None
    first_points = _find_first_points(box, user_points, rng)
    if first_points is None:
        return None
    start = _build_start(box)
    rule = CrossRule(box, start, options, rng)
    result = run_sweeps(
        start,
        rule,
        n_sites=1,
        max_sweeps=MAX_PASSES,
        tolerance=None,
        state=rule.build_initial_state(first_points, user_points),
        progress=progress,
    )
    return rule.build_approximation(result)


def _build_start(box: BlackBox) -> Network:
    """Return a train of rank 1, marked as right-orthogonal so that the driver needs no QR."""
    unit_cores = [np.eye(size, 1, dtype=box.dtype)[None] for size in box.shape]
    train = tensor_train(unit_cores, copy=False)
    nodes = train.nodes.copy()
    for name, bond in zip(list(nodes)[1:], train.bonds):
        nodes[name] = nodes[name]._replace(isometry=bond)
    return assemble_network(nodes, train.outputs)


def _find_first_points(box: BlackBox, user_points: Array, rng: np.random.Generator) -> Array | None:
    """Return points in falling order of |f|, the first not a zero; None to evaluate all."""
    uniform_points = box.draw_points(SAMPLE_COUNT, rng)
    points = np.concatenate([user_points, list_extreme_points(box.shape), uniform_points])
    while not (values := box.evaluate_points(points)).any():
        if box.should_evaluate_all(IRREGULAR_EFFORT * MAX_ZERO_EVALUATIONS):
            return None
        if box.evaluation_count >= MAX_ZERO_EVALUATIONS or not box.has_budget():
            raise AccuracyError(
                f"f is zero at all {box.evaluation_count:,} points that were tried, which says "
                "nothing of the others. Pass pivots= with indices at which it is not zero."
            )
        box.require_batch_memory(box.evaluation_count)
        points = box.draw_points(box.evaluation_count, rng)
    return points[np.argsort(-abs(values), kind="stable")]


def _read_pivots(pivots: Array | None, shape: tuple[int, ...]) -> Array:
    rows = to_numpy(read_array([] if pivots is None else pivots, "pivots"))
    if not rows.size:
        return np.empty((0, len(shape)), np.intp)
    if rows.dtype.kind not in "iu" or rows.ndim > 2 or rows.shape[-1:] != (len(shape),):
        raise ArgumentError(
            f"pivots must be integers of shape (n, {len(shape)}), not {rows.dtype} of shape "
            f"{rows.shape}."
        )
    rows = np.atleast_2d(rows).astype(np.intp)
    sizes = np.array(shape)
    is_out_of_bounds = (rows >= sizes) | (rows < -sizes)
    if is_out_of_bounds.any():
        row, mode = np.argwhere(is_out_of_bounds)[0]
        raise OutOfBoundsError(
            f"Row {row} of pivots has index {rows[row, mode]} for mode {mode}, whose size is "
            f"{shape[mode]}."
        )
    return rows % sizes
