"""Environments in ⟨net|net⟩, ⟨net|other⟩ and ⟨net|operator|net⟩, on any graph.

```
    bra     .--o--   --o--.        open: `tag_bra(label)` for each label of the missing nodes
            |  |       |  |
    middle  o--o---o---o--o
            |  |       |  |
    ket     '--o--   --o--'        open: each label itself
```
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

from tnet.backend.conversion import unify_arrays
from tnet.backend.dtypes import have_same_type
from tnet.backend.namespaces import Array
from tnet.contraction.operands import tag_bra
from tnet.contraction.tensors import ScaledTensor, contract_tensors
from tnet.environments.cache import MessageCache
from tnet.graph.isomorphism import assign_nodes
from tnet.graph.network import Network, get_reference_array
from tnet.graph.node import Node
from tnet.graph.structure import Structure
from tnet.graph.trees import RootedTree
from tnet.linalg.scaled import Rescaling

MAX_MESSAGE_LABELS = 6
"""With more labels on a message, the planner finds a better order than that of the tree."""


class BraKetEnvironment:
    """A closed network whose tensors are grouped by the nodes of its bra.

    Messages follow `forest`, and carry the labels of the other edges with them. `nodes` is read
    whenever a message is computed, so its owner may replace arrays and call `invalidate_nodes`.

    Parameters
    ----------
    nodes, structure
        The nodes of the bra and the ket, and their graph.
    forest
        A spanning forest of that graph.
    other
        A network with the outputs of `structure`, or an operator with them as its rows and then as
        its columns. Without it, the bra and the ket share their outputs.
    """

    def __init__(
        self,
        nodes: Mapping[str, Node],
        structure: Structure,
        forest: Sequence[RootedTree],
        other: Network | None = None,
    ) -> None:
        self._layers = _Layers(nodes, structure, other)
        self._is_cached = len(forest) == 1 and self._layers.has_narrow_messages(forest[0])
        self._messages = MessageCache.from_forest(forest, self._layers.compute_message)

    def list_tensors(self, names: Sequence[str]) -> list[ScaledTensor]:
        """Return tensors that stand for everything but the bra and ket of `names`."""
        layers = self._layers
        if self._is_cached and self._messages.are_adjacent(names[0], names[-1]):
            outside = list(self._messages.get_incoming_messages(names).values())
        else:
            others = [
                x for name in layers.nodes if name not in names for x in layers.list_group(name)
            ]
            labels = layers.select_open_labels(_count_labels(others))
            outside = [contract_tensors(others, list(labels))] if others else []
        return outside + [tensor for name in names for tensor in layers.middle[name]]

    def list_side_tensors(self, name: str, bond: str | None) -> list[ScaledTensor]:
        """Return those tensors for node `name` of a tree, without all that lies beyond `bond`."""
        incoming = self._messages.get_incoming_messages([name], skipped_label=bond)
        return [*incoming.values(), *self._layers.middle[name]]

    def invalidate_nodes(self, names: Iterable[str]) -> None:
        """Remove the messages that depend on these nodes."""
        self._messages.invalidate_nodes(names)


class _Layers:
    """The tensors by node. It is apart from the cache so that the two form no reference cycle."""

    def __init__(
        self, nodes: Mapping[str, Node], structure: Structure, other: Network | None
    ) -> None:
        self.nodes = nodes
        self.structure = structure
        self.has_ket = other is None or len(other.outputs) > len(structure.outputs)
        self.shared_labels = set(structure.outputs if other is None else ())
        self.middle: dict[str, list[ScaledTensor]] = {name: [] for name in nodes}
        self.wider_array: Array | None = None
        """An array of the middle layer, if the nodes have to be promoted to its type."""
        if other is not None:
            self._add_middle_layer(other)
        self.group_counts = {name: _count_labels(self.list_group(name)) for name in nodes}
        self.total_counts: Counter[Hashable] = Counter()
        for counts in self.group_counts.values():
            self.total_counts.update(counts)
        self.message_counts: dict[tuple[str, str], dict[Hashable, int]] = {}
        """For each message, its labels and the number of axes with each that lie behind it."""

    def _add_middle_layer(self, other: Network) -> None:
        node_array = next(iter(self.nodes.values())).array
        outputs = self.structure.outputs
        owners = assign_nodes(other.structure, self.structure)
        if not have_same_type([get_reference_array(other), node_array]):
            other = other.promoted(node_array)
            self.wider_array = get_reference_array(other)
        legs = dict(zip(other.outputs, [*map(tag_bra, outputs), *outputs]))
        # An effective operator is compared with constants, so its scale has to be near 1.
        policy = Rescaling.ALWAYS if self.has_ket else Rescaling.EAGER
        exponent = other.exponent
        for name, node in other.nodes.items():
            array, _, excess = ScaledTensor.from_node(name, node, policy)
            labels = tuple([legs.get(label, tag_middle(label)) for label in node.labels])
            self.middle[owners[name]].append(ScaledTensor(array, labels, exponent + excess))
            exponent = 0

    def list_group(self, name: str) -> list[ScaledTensor]:
        """Return the ket, middle and bra tensors of one node."""
        ket = ScaledTensor.from_node(name, self.nodes[name])
        if self.wider_array is not None:
            ket = ket._replace(array=unify_arrays([ket.array, self.wider_array])[0])
        return [*[ket] * self.has_ket, *self.middle[name], ket.build_bra(self.shared_labels)]

    def select_open_labels(self, counts: Mapping[Hashable, int]) -> dict[Hashable, int]:
        """Return the entries of `counts` for the labels that other tensors hold too."""
        return {label: count for label, count in counts.items() if count < self.total_counts[label]}

    def has_narrow_messages(self, tree: RootedTree) -> bool:
        """Return whether no message along `tree` has more than `MAX_MESSAGE_LABELS` labels."""
        counts = {name: own.copy() for name, own in self.group_counts.items()}
        for child, _, parent in reversed(tree.edges):
            open_counts = self.select_open_labels(counts[child])
            if len(open_counts) > MAX_MESSAGE_LABELS:
                return False
            counts[parent].update(open_counts)
        return True

    def compute_message(
        self, name: str, bond: str, incoming: dict[str, ScaledTensor]
    ) -> ScaledTensor:
        """Contract the group of node `name` with the messages on its other bonds."""
        if (name, bond) not in self.message_counts:
            counts: Counter[Hashable] = Counter()
            for label in incoming:
                counts.update(self.message_counts[self.structure.get_neighbor(label, name), label])
            counts.update(self.group_counts[name])
            self.message_counts[name, bond] = self.select_open_labels(counts)
        tensors = [*incoming.values(), *self.list_group(name)]
        return contract_tensors(tensors, list(self.message_counts[name, bond]))


def tag_middle(label: str) -> Hashable:
    """Return the label that an environment gives to a summed label of its operator or target.

    Parameters
    ----------
    label : str
        A summed label of that network.

    Returns
    -------
    hashable
        A label that differs from those of the bra and the ket.
    """
    return ("middle", label)


def _count_labels(tensors: Iterable[ScaledTensor]) -> Counter[Hashable]:
    return Counter([label for tensor in tensors for label in tensor.labels])
