"""A candidate of `compare`: an optional curve, then a pattern or a function that decomposes."""

import inspect
from annotationlib import Format
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

lazy import networkx as nx

from tnet.backend.namespaces import Array
from tnet.curves import Curve
from tnet.decomposition.decompose import decompose
from tnet.errors import ArgumentError, ArgumentTypeError, StructureError
from tnet.graph.network import Network
from tnet.patterns import chain

MAX_COLOR_CHANNELS = 4
"""A third axis of up to this size is taken for an image's colours, as in RGBA."""

LIMIT_NAMES = ("max_rank", "rtol", "max_parameters")
"""A callable with a parameter of one of these names decomposes. Any other builds a pattern. `**`
does not count, since the constructors of networkx have it."""


class Candidate(NamedTuple):
    """A curve or None, and a pattern, its constructor or a function that decomposes."""

    curve: Curve | None
    method: Any

    def approximate_tensor(
        self, tensor: Array, limits: Mapping[str, Any], progress: bool | None
    ) -> Network:
        """Return the network of `tensor`, which the curve has already folded."""
        if not _is_decomposer(self.method):
            pattern = _build_pattern(self.method, tensor.ndim)
            return decompose(tensor, pattern, **limits, progress=False).network
        is_silenced = progress is False and "progress" in _list_parameters(self.method)
        result = self.method(tensor, **limits, **({"progress": False} if is_silenced else {}))
        if getattr(result, "interrupted", False):
            # The search caught Ctrl-C. Its result had less effort than the others.
            raise KeyboardInterrupt
        return _read_network(result, tuple(tensor.shape))


def read_candidate(candidate: Any, x: Array, limit_names: Collection[str]) -> Candidate:
    """Return a user's candidate for the array `x`. A function must take each of `limit_names`."""
    is_pair = isinstance(candidate, tuple | list) and len(candidate) == 2
    curve, method = candidate if is_pair else (candidate, chain)
    if callable(curve) and getattr(curve, "__module__", "").startswith("tnet.curves"):
        has_colors = x.ndim == 3 and x.shape[2] <= MAX_COLOR_CHANNELS
        curve = curve(x.shape[:2] if has_colors else x.shape)
    if not isinstance(curve, Curve):
        curve, method = None, candidate
    if _is_decomposer(method):
        _require_parameters(method, limit_names)
    elif not callable(method) and not isinstance(method, nx.Graph):
        raise ArgumentTypeError(
            "A candidate is a pattern, a curve, a function that decomposes, or a pair that starts "
            f"with a curve, not a {type(method).__name__}."
        )
    return Candidate(curve, method)


def _list_parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function, annotation_format=Format.STRING).parameters
    except TypeError, ValueError:  # It is not callable, or it is a built-in without a signature.
        return {}


def _is_decomposer(method: Any) -> bool:
    return not _list_parameters(method).keys().isdisjoint(LIMIT_NAMES)


def _require_parameters(function: Any, names: Collection[str]) -> None:
    parameters = _list_parameters(function)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if not takes_any and (missing := [name for name in names if name not in parameters]):
        raise ArgumentError(
            f"{missing[0]} is given, but this function has no such parameter, so it would not run "
            "under the same limits as the other candidates."
        )


def _build_pattern(method: Any, mode_count: int) -> Any:
    """Return `method` if it is a pattern, or else the pattern that it builds."""
    if not callable(method):
        return method
    try:
        return method(mode_count)
    except Exception as error:
        error.add_note(
            f"The candidate was called as a pattern constructor, with n={mode_count}. A function "
            f"that decomposes must have a parameter named {' or '.join(LIMIT_NAMES)}."
        )
        raise


def _read_network(result: Any, shape: tuple[int, ...]) -> Network:
    net = getattr(result, "network", result)
    if not isinstance(net, Network):
        raise ArgumentTypeError(
            "The function must return a Network, or a result with a .network, "
            f"not a {type(result).__name__}."
        )
    if net.shape != shape:
        raise StructureError(f"The function returned a network of shape {net.shape}, not {shape}.")
    return net
