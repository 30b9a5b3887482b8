"""The features and the outputs of a fitted estimator, from rows of a table."""

import math
from typing import Any

import numpy as np

from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import DType, get_dtype_name
from tnet.backend.gradients import require_untracked
from tnet.backend.namespaces import Array, is_foreign, to_numpy, use_full_precision
from tnet.graph.network import Network, get_reference_array
from tnet.learn.evaluation import PREDICTION_BATCH_SIZE, compute_outputs
from tnet.learn.features import Features, list_row_blocks
from tnet.learn.trend import Trend
from tnet.memory.limits import require_memory

MAX_FLOAT32_SCORE = 1e37
"""The largest trend of a float32 classifier. The difference of two such scores is finite."""


def move_to_host(data: Any) -> Any:
    """Return a tensor of another library as a NumPy array, and anything else unchanged."""
    require_untracked(data, "An estimator")
    return to_numpy(data) if is_foreign(data) else data


def compute_leg_features(scaling: Features, columns: Array, x: Array, dtype: DType) -> Array:
    """Return the features of the rows `x`, (legs, size, samples). Leg k reads `columns[k]`."""
    shape = (len(columns), scaling(x[:1], dtype).shape[1], len(x))
    require_memory(math.prod(shape) * np.dtype(dtype).itemsize, "The array of features")
    features = np.empty(shape, dtype)
    for block in list_row_blocks(len(x)):
        features[..., block] = scaling(x[block], dtype)[columns]
    return features


@use_full_precision
def evaluate_network(net: Network, scaling: Features, columns: Array, x: Array) -> Array:
    """Return the outputs of `net` for the rows `x`, as a NumPy array (samples, outputs)."""
    require_untracked(net, "An estimator")
    blocks = []
    for start in range(0, len(x), PREDICTION_BATCH_SIZE):
        batch = x[start : start + PREDICTION_BATCH_SIZE]
        features = compute_leg_features(scaling, columns, batch, get_dtype_name(net.dtype))
        features = convert_like(features, get_reference_array(net))
        blocks.append(to_numpy(compute_outputs(net, dict(zip(net.outputs, features)))).T)
    return np.concatenate(blocks)


def evaluate_trend(trend: Trend | None, scaling: Features, x: Array) -> Array:
    """Return the trend of the rows `x`, (samples, outputs), or without one a column of zeros."""
    return np.zeros((len(x), 1)) if trend is None else trend.evaluate_rows(scaling, x)


def add_trend(outputs: Array, trend_values: Array) -> Array:
    """Return the sum, which is finite, in the dtype of the network's `outputs`."""
    if outputs.dtype == np.float32:
        trend_values = trend_values.clip(-MAX_FLOAT32_SCORE, MAX_FLOAT32_SCORE).astype(np.float32)
    return outputs + trend_values
