"""The size and the error of one array on several patterns, curves and searches."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, overload

from tnet.backend.conversion import unify_arrays
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import Array, use_full_precision
from tnet.contraction.execution import contract_scaled
from tnet.curves import Curve
from tnet.decomposition.trains import read_tensor
from tnet.errors import ArgumentError, ArgumentTypeError, TnetError
from tnet.graph.network import Network
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.scaled import Scaled, extract_exponent
from tnet.linalg.truncation import MaxRank
from tnet.progress import track_progress
from tnet.search.candidates import read_candidate
from tnet.search.trials import Comparison, ComparisonSeries, Trial
from tnet.validation import check_integer, check_nonnegative


@overload
def compare(
    x: Array,
    candidates: Mapping[str, Any],
    max_rank: MaxRank = None,
    rtol: float | None = None,
    mode_size: int = 4,
    progress: bool | None = None,
    max_parameters: int | None = None,
) -> Comparison: ...


@overload
def compare(
    x: Array,
    candidates: Mapping[str, Any],
    max_rank: MaxRank = None,
    rtol: float | Sequence[float] | None = None,
    mode_size: int = 4,
    progress: bool | None = None,
    max_parameters: int | Sequence[int] | None = None,
) -> Comparison | ComparisonSeries: ...


@refuse_gradients
@use_full_precision
def compare(
    x: Array,
    candidates: Mapping[str, Any],
    max_rank: MaxRank = None,
    rtol: float | Sequence[float] | None = None,
    mode_size: int = 4,
    progress: bool | None = None,
    max_parameters: int | Sequence[int] | None = None,
) -> Comparison | ComparisonSeries:
    """Approximate an array by each candidate, and measure the size, the true error and the time.

    Every pattern gets the same effort: one `decompose` for each limit, and one contraction.

    A callable with a parameter named `rtol`, `max_rank` or `max_parameters` is a function that
    decomposes, such as `search_topology`, `tr_svd` or a `functools.partial` of one. It gets the
    array and, by keyword, the limits that are not None. It returns a network, or a result with a
    `.network`. Any other callable is a constructor, and gets the number of modes.

    Parameters
    ----------
    x : array_like
        An array, or for curves an image, with any colour axis last.
    candidates : mapping
        By name: a pattern or its constructor; a function that decomposes; a curve or its
        constructor, for a train along it; or a pair of a curve and one of the first three, such as
        `(curves.hilbert(shape), patterns.ring)`.
    max_rank : int, sequence or mapping, optional
        The largest size of every bond, or of each. It takes precedence over `rtol`.
    rtol : float or sequence of float, optional
        The bound on the relative error, or several to run in turn.
    mode_size : int, default 4
        The size of the modes into which a curve folds the pixels.
    progress : bool, optional
        Whether to show a bar. By default it appears if the call is slow.
    max_parameters : int or sequence of int, optional
        The bound on the parameter count, or several to run in turn. It takes precedence over
        `rtol`.

    Returns
    -------
    Comparison or ComparisonSeries
        A mapping from each name to its `Trial`, best first. If `rtol` or `max_parameters` is a
        sequence, a mapping from each name to a trial for each of its values.

    Raises
    ------
    ArgumentTypeError
        If `candidates` is empty or not a mapping.
    ArgumentError
        If both `rtol` and `max_parameters` are sequences, one is empty, two names are the same as
        text, or a function lacks a parameter for a limit that is given.
    TnetError
        Any error of a candidate, with its name in the message.

    Examples
    --------
    >>> import numpy as np, tnet
    >>> image = np.add.outer(np.arange(16), np.arange(16)) ** 2
    >>> candidates = {"rows": tnet.curves.raster((16, 16)), "spiral": tnet.curves.spiral((16, 16))}
    >>> list(compare(image, candidates, rtol=1e-3))
    ['rows', 'spiral']
    >>> len(compare(image, candidates, rtol=[0.1, 0.01, 0.001])["rows"])
    3
    """
    _check_names(candidates)
    series_name, settings = _read_settings(rtol, max_parameters)
    fixed_limits: dict[str, Any] = {} if max_rank is None else {"max_rank": max_rank}
    x = unify_arrays([read_tensor(x)])[0]
    scaled = extract_exponent(x, "The array")
    parsed = {}
    for name, candidate in candidates.items():
        with _name_errors(name):
            parsed[name] = read_candidate(candidate, x, fixed_limits | settings[0])
    trials: list[list[Trial]] = [[] for _ in settings]
    runs = list(itertools.product(enumerate(settings), parsed.items()))
    for (k, setting), (name, candidate) in track_progress(runs, len(runs), "comparing", progress):
        curve = candidate.curve
        with _name_errors(name):
            start_time = time.perf_counter()
            tensor = x if curve is None else curve.tensorize(x, mode_size)
            net = candidate.approximate_tensor(tensor, fixed_limits | setting, progress)
            seconds = time.perf_counter() - start_time
            error = _measure_error(net, curve, scaled)
        trials[k].append(Trial(str(name), net.n_parameters, error, seconds, net, curve))
    entries = math.prod(x.shape)
    comparisons = [Comparison(row, entries, **setting) for row, setting in zip(trials, settings)]
    return comparisons[0] if series_name is None else ComparisonSeries(comparisons, series_name)


def _check_names(candidates: Any) -> None:
    if not isinstance(candidates, Mapping) or not candidates:
        raise ArgumentTypeError("candidates must be a mapping from names to patterns or curves.")
    if len(set(map(str, candidates))) < len(candidates):
        raise ArgumentError(f"candidates needs names that differ as text, not {list(candidates)}.")


def _read_settings(rtol: Any, max_parameters: Any) -> tuple[str | None, list[dict[str, Any]]]:
    """Return the name of the limit that is a sequence, if any, and the keywords of each run."""
    limits = {"rtol": (rtol, check_nonnegative), "max_parameters": (max_parameters, check_integer)}
    series_names = [name for name, (value, _) in limits.items() if _is_sequence(value)]
    if len(series_names) > 1:
        raise ArgumentError(
            f"Only one of rtol={rtol!r} and max_parameters={max_parameters!r} may be a sequence."
        )
    values: dict[str, list[float]] = {}
    for name, (value, check_value) in limits.items():
        if name in series_names:
            values[name] = [check_value(item, f"Each entry of {name}") for item in value]
            if not values[name]:
                raise ArgumentError(f"{name} must have at least one entry, but it is {value!r}.")
        elif value is not None:
            values[name] = [check_value(value, name)]
    settings = [dict(zip(values, row)) for row in itertools.product(*values.values())]
    return next(iter(series_names), None), settings


def _is_sequence(value: Any) -> bool:
    is_scalar = isinstance(value, str) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not is_scalar


@contextmanager
def _name_errors(name: object) -> Iterator[None]:
    """Put a candidate's name in the message of a `TnetError`."""
    try:
        yield
    except TnetError as exception:
        raise type(exception)(f"Candidate {name!r}: {exception}") from exception


def _measure_error(net: Network, curve: Curve | None, x: Scaled) -> float:
    """Return the relative error on `x` itself, without any padding that `curve` has added."""
    value = contract_scaled(net).align_mantissa(x.exponent)
    if curve is not None:
        value = curve.restore(value)
    squared_error = compute_squared_norm(value - x.mantissa)
    return math.sqrt(squared_error / (compute_squared_norm(x.mantissa) or 1))
