"""Training the network of an estimator: its precision, its basis and its device."""

import math
from typing import Any, NamedTuple

import numpy as np

from tnet.backend.conversion import convert_like, move_array
from tnet.backend.dtypes import DType
from tnet.backend.namespaces import Array, is_foreign, to_numpy
from tnet.graph.network import Network, assemble_network
from tnet.graph.node import Node
from tnet.graph.structure import Structure
from tnet.learn.bases import absorb_bases, compute_bases
from tnet.learn.datasets import Dataset
from tnet.learn.initialization import build_initial_network
from tnet.learn.options import TrainingOptions
from tnet.learn.rows import Rows, compute_variances
from tnet.learn.training import Trained, run_training
from tnet.linalg.truncation import TruncationOptions

MAX_FLOAT64_ENTRIES = 1e6
"""A classifier works in float32 if `X` has more entries than this, which halves its time."""

MIN_RTOL = 1e-14
"""A split with a smaller tolerance keeps rounding error, so its rank grows without bound."""


class TrainingTable(NamedTuple):
    """NumPy arrays of features (legs, size, samples), targets (samples, outputs) and weights.

    The first `validation_count` samples are withheld for early stopping.
    """

    features: Array
    targets: Array
    weights: Array
    validation_count: int


def select_dtype(x: Array, is_classification: bool) -> DType:
    """Return the dtype in which an estimator is trained on the rows `x`."""
    is_single = is_classification and (x.dtype == np.float32 or x.size > MAX_FLOAT64_ENTRIES)
    return np.dtype(np.float32 if is_single else np.float64)


def convert_rtol(truncation: TruncationOptions, rows: Rows, outputs: Array) -> TruncationOptions:
    """Make `rtol`, which is relative to each target's standard deviation, relative to `outputs`."""
    variances = compute_variances(rows.targets, rows.weights)
    min_variance = variances[variances > 0].min(initial=math.inf)
    mean_square = np.average(outputs**2, 0, rows.weights).sum()
    if mean_square <= min_variance:
        return truncation
    rtol = truncation.rtol * math.sqrt(min_variance / mean_square)
    return truncation._replace(rtol=max(rtol, min(truncation.rtol, MIN_RTOL)))


def fit_network(
    start: Network | Structure,
    table: TrainingTable,
    spread: float,
    options: TrainingOptions,
    user_input: Any,
    rng: np.random.Generator,
) -> Trained:
    """Train a network, or a new one of a structure, in the library and device of `user_input`.

    `table.features` is overwritten, because a copy would double the memory.
    """
    features = table.features
    targets = np.array(table.targets.T, features.dtype, order="C")
    weights = table.weights.astype(features.dtype)
    training = slice(table.validation_count, None)
    bases = compute_bases(features[..., training], table.weights[training], spread)
    for leg, matrix in enumerate(bases.astype(features.dtype)):
        features[leg] = matrix @ features[leg]
    if isinstance(start, Network):
        net = absorb_bases(start, np.linalg.inv(bases))
    else:
        net = build_initial_network(
            start, features[..., training], targets[:, training], weights[training], options, rng
        )

    reference_array = move_array(weights[:1], user_input) if is_foreign(user_input) else weights
    dataset = Dataset(
        dict(zip(net.outputs, convert_like(features, reference_array))),
        convert_like(targets, reference_array),
        convert_like(weights, reference_array),
    )
    validation = None
    if table.validation_count:
        validation = dataset.select_samples(slice(table.validation_count))
    net = _convert_network(net, reference_array)
    net, history = run_training(net, dataset.select_samples(training), options, rng, validation)
    return Trained(absorb_bases(net, bases), history)


def _convert_network(net: Network, reference_array: Array) -> Network:
    """Return `net` in the library, dtype and device of `reference_array`, even if that narrows."""
    nodes = {
        name: Node(convert_like(to_numpy(node.array), reference_array), node.labels, node.pos)
        for name, node in net.nodes.items()
    }
    return assemble_network(nodes, net.outputs, net.exponent)
