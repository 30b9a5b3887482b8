"""The messages of a network whose legs are contracted with the features of many samples.

```
    --G--G--G--j        ->        M--j
      |  |  |                     |
      φ  φ  φ                   sample
```
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from tnet.backend.namespaces import Array
from tnet.graph.node import Node
from tnet.learn.samples import SAMPLE, build_ones, contract_node, multiply_samplewise
from tnet.linalg.scaled import Rescaling
from tnet.sweeping import MessageCache, ScaledTensor, SweepContext

MAX_LAZY_MESSAGES = 2
"""Messages are cached under `Rescaling.LAZY`, which saves a copy at most nodes of a chain. The
squared product of more than this many could leave the range of float32."""

type LegFeatures = Mapping[str, Array]
"""For each feature leg, an array of shape (size, samples)."""


def compute_message(
    nodes: Mapping[str, Node],
    features: LegFeatures,
    name: str,
    bond: str | None,
    incoming: Mapping[str, ScaledTensor],
) -> ScaledTensor:
    """Contract node `name` with its features and with the messages on all bonds but `bond`."""
    node = nodes[name]
    return contract_node(name, node, _list_factors(incoming, node.labels, features))


class SampleEnvironment:
    """The cached messages of a sweep for one set of samples; see `MessageCache` for `stride`.

    The messages can take gigabytes. Nothing here refers back to this object or to `context`, so
    they are freed with the sweep, and need no garbage collection.
    """

    def __init__(self, context: SweepContext, features: LegFeatures, stride: int = 1) -> None:
        self._features = features
        self._forest = context.schedule.forest
        self._node_count = len(context.nodes)
        self._compute_message = partial(compute_message, context.nodes, features)
        self._messages = MessageCache.from_forest(self._forest, self._compute_message, stride)

    def list_factors(self, names: Sequence[str], labels: Sequence[str]) -> list[ScaledTensor]:
        """Return all that is contracted with one node, or a merged pair, which has `labels`."""
        if self._messages.are_adjacent(names[0], names[-1]):
            incoming = self._messages.get_incoming_messages(names)
        else:
            incoming = self._compute_loop_messages(*names)
        return _list_factors(incoming, labels, self._features)

    def invalidate_nodes(self, names: Iterable[str]) -> None:
        """Remove the messages that depend on these nodes."""
        self._messages.invalidate_nodes(names)

    def _compute_loop_messages(self, source: str, target: str) -> dict[str, ScaledTensor]:
        """Return the messages to `source` without `target`, which no tree edge joins to it."""

        def skip_target(name: str, bond: str, incoming: dict[str, ScaledTensor]) -> ScaledTensor:
            if name == target:
                return multiply_samplewise(_list_factors(incoming, (), self._features))
            return self._compute_message(name, bond, incoming)

        # Each message is read once, so the stride is the one that keeps the fewest.
        messages = MessageCache.from_forest(self._forest, skip_target, self._node_count - 1)
        return messages.get_incoming_messages([source])


def _list_factors(
    incoming: Mapping[str, ScaledTensor], labels: Sequence[str], features: LegFeatures
) -> list[ScaledTensor]:
    """Return the messages, then the features of the legs among `labels`, or else the factor 1."""
    messages = list(incoming.values())
    if len(messages) > MAX_LAZY_MESSAGES:
        messages = [message.rescale_mantissa(Rescaling.EAGER) for message in messages]
    legs = [ScaledTensor(features[k], (k, SAMPLE)) for k in labels if k in features]
    return messages + legs or [build_ones(next(iter(features.values())))]
