"""The outputs of a network for given features, and their mean loss."""

from functools import partial

from tnet.backend.namespaces import Array, get_namespace
from tnet.environments.cache import gather_messages
from tnet.errors import StructureError
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Network
from tnet.graph.topology import require_connected
from tnet.graph.trees import build_spanning_tree
from tnet.learn.datasets import Dataset
from tnet.learn.losses import Loss
from tnet.learn.messages import LegFeatures, compute_message
from tnet.linalg.scaled import Scaled
from tnet.rewrites.steps import sum_local_labels

PREDICTION_BATCH_SIZE = 4096
"""The samples that are evaluated at a time. It trades the size of messages for call overhead."""


def get_output_label(net: Network, leg_count: int) -> str | None:
    """Return the output that follows the `leg_count` feature legs, or None for a scalar model."""
    return net.outputs[-1] if leg_count < len(net.outputs) else None


def prepare_model(net: Network) -> NetworkBuilder:
    """Return `net` with its traces taken. It must be connected, and have no hyperedge."""
    builder = NetworkBuilder(net)
    sum_local_labels(builder)
    for label, names in builder.incidence.items():
        if len(names) > (1 if label in builder.outputs else 2):
            raise StructureError(f"Edge {label!r} is a hyperedge, which a model cannot have.")
    require_connected(builder, builder.incidence)
    return builder


def compute_outputs(net: Network, features: LegFeatures) -> Array:
    """Return the values of the model, of shape (outputs, samples)."""
    builder = prepare_model(net)
    output = get_output_label(net, len(features))
    root = next(iter(builder.nodes)) if output is None else builder.incidence[output][0]
    tree = build_spanning_tree(builder, root, builder.outputs)
    blocks = []
    for start in range(0, next(iter(features.values())).shape[1], PREDICTION_BATCH_SIZE):
        batch = {leg: x[:, start : start + PREDICTION_BATCH_SIZE] for leg, x in features.items()}
        send_message = partial(compute_message, builder.nodes, batch)
        message = send_message(root, None, gather_messages(tree, send_message))
        mantissa = message.array.reshape(-1, message.array.shape[-1])
        blocks.append(Scaled(mantissa, message.exponent + builder.exponent).value("A prediction"))
    return get_namespace(blocks[0]).concat(blocks, axis=1)


def compute_mean_loss(outputs: Array, dataset: Dataset, loss: Loss) -> float:
    """Return the weighted mean loss of `outputs`, which has a column for each sample."""
    values, _ = loss.evaluate(outputs, dataset.targets)
    return float((values * dataset.weights).sum() / dataset.weights.sum())
