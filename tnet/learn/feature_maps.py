"""The feature maps: from values (columns, samples) to features (columns, size, samples)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tnet.backend.conversion import read_array
from tnet.backend.namespaces import Array
from tnet.errors import ArgumentError, ArgumentTypeError
from tnet.learn.columns import drop_float32_counterparts, round_to_float32
from tnet.validation import check_option

DEFAULT_DEGREE = 2
"""The degree of a named map: the lowest at which a single column can have a curved effect."""

ONE_COLUMN_DEGREE = 24
DEGREE_DECAY_POWER = 0.8
MAX_AUTO_DEGREE = 10
"""The empirical rule for the degree of `"auto"`. With more columns each has less variance, so
its high powers matter less."""

MAX_QUADRATIC_ENTRIES = 1e6
MAX_QUADRATIC_COLUMNS = 50
"""Below both sizes of `X`, `"auto"` has at least `DEFAULT_DEGREE`. Above, that costs too much."""

MAX_CATEGORIES = 64
"""The most categories of a one-hot column. A step costs the square of this number."""


def _compute_affine(values: Array, degree: int) -> list[Array]:
    return [values, np.ones_like(values)]


def _compute_cosine_sine(values: Array, degree: int) -> list[Array]:
    return [np.cos(values), np.sin(values)]


def _compute_monomials(values: Array, degree: int) -> list[Array]:
    """Return aᵏ / √k!, whose products sum to the series of exp(a · a′)."""
    terms = [np.ones_like(values), values]
    for power in range(2, degree + 1):
        terms.append(terms[-1] * values / math.sqrt(power))
    return terms


def _compute_harmonics(values: Array, degree: int) -> list[Array]:
    """Return 1, then sin(k a) / k and cos(k a) / k for each frequency k."""
    harmonics = [wave(k * values) / k for k in range(1, degree + 1) for wave in (np.sin, np.cos)]
    return [np.ones_like(values), *harmonics]


CONTINUOUS_MAPS: dict[str, Callable[[Array, int], list[Array]]] = {
    "auto": _compute_monomials,
    "affine": _compute_affine,
    "cosine_sine": _compute_cosine_sine,
    "polynomial": _compute_monomials,
    "fourier": _compute_harmonics,
}


def read_feature_map(feature_map: Any) -> Any:
    """Return a user's function, or the validated name of a map, spelled with underscores."""
    if callable(feature_map):
        return feature_map
    name = feature_map.replace("-", "_") if isinstance(feature_map, str) else feature_map
    return check_option(
        name, "feature_map, unless it is a function,", [*CONTINUOUS_MAPS, "one_hot"]
    )


def select_degree(feature_map: Any, x: Array) -> int:
    """Return the default degree of `feature_map` for the training rows `x`."""
    if feature_map != "auto":
        return DEFAULT_DEGREE
    column_count = x.shape[1]
    is_small = x.size < MAX_QUADRATIC_ENTRIES and column_count < MAX_QUADRATIC_COLUMNS
    degree: int = round(ONE_COLUMN_DEGREE / column_count**DEGREE_DECAY_POWER)
    return max(DEFAULT_DEGREE if is_small else 1, min(degree, MAX_AUTO_DEGREE))


def apply_feature_map(feature_map: Any, degree: int, values: Array) -> Array:
    """Return the features of scaled `values`, in their dtype, by a continuous or a user's map."""
    if not callable(feature_map):
        return np.stack(CONTINUOUS_MAPS[feature_map](values, degree), axis=1)
    features = read_array(feature_map(values.T), "The result of feature_map")
    if features.shape[:-1] != values.T.shape or features.shape[-1] < 2 or np.iscomplexobj(features):
        raise ArgumentTypeError(
            "feature_map must turn an array (samples, columns) into a real one (samples, columns, "
            f"size) of size 2 or more, but gave shape {features.shape}."
        )
    if not np.isfinite(features).all():
        raise ArgumentError("feature_map gave NaN or infinity. Its input is centred on 0.")
    return np.ascontiguousarray(features.transpose(1, 2, 0), values.dtype)


def find_categories(x: Array) -> Array:
    """Return the distinct values of each column of `x`, as (size, columns), padded with NaN."""
    columns = [drop_float32_counterparts(np.unique(column)) for column in x.T]
    counts = [len(values) for values in columns]
    if max(counts) > MAX_CATEGORIES:
        raise ArgumentError(
            f"Column {np.argmax(counts)} has {max(counts)} different values, and one-hot features "
            f"take at most {MAX_CATEGORIES}. Bin it first."
        )
    size = max(*counts, 2)
    return np.array([[*values, *[np.nan] * (size - len(values))] for values in columns]).T


def encode_categories(x: Array, categories: Array, impute_unseen: bool) -> Array:
    """Return the one-hot features of the rows `x`; see `Features` for `impute_unseen`."""
    values = x.T[:, None, :]
    categories = categories.T[:, :, None]
    matches = values == categories
    if not impute_unseen or matches.any(axis=1).all():
        return matches
    counterparts = values == round_to_float32(categories)
    counterparts |= round_to_float32(values) == categories
    for candidates in (counterparts, ~np.isnan(categories)):
        matches = np.where(matches.any(axis=1, keepdims=True), matches, candidates)
    return matches / matches.sum(axis=1, keepdims=True)
