"""Joining several networks into one."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tnet.errors import StructureError
from tnet.graph.consistency import validate_nodes
from tnet.graph.names import Labels, check_name, read_labels
from tnet.graph.network import Network, assemble_network, require_network
from tnet.graph.node import Node


def join(*networks: Network, keep: Labels = ()) -> Network:
    """Combine networks into one, and sum over the outputs that they share.

    No array is copied or contracted. A node name or a summed label that an earlier network uses
    gets a suffix. Positions are kept unless two nodes have the same one.

    Parameters
    ----------
    *networks : Network
        One or more networks.
    keep : labels, optional
        Shared outputs that remain outputs, so that the networks are multiplied entry by entry.

    Returns
    -------
    Network
        Its outputs are those that are not summed, in the order of the arguments.

    Raises
    ------
    StructureError
        If there is no network, a shared output has two sizes, or a label in `keep` is no output.

    Examples
    --------
    >>> import numpy as np
    >>> a = Network({"A": (np.ones((2, 3)), "i j")})
    >>> join(a, a.rename(labels={"i": "k"}))
    Network of 2 nodes, 12 float64 parameters
      outputs  i:2, k:2
      A        i:2, j:3
      A_2      k:2, j:3
    """
    output_counts = Counter(label for net in networks for label in require_network(net).outputs)
    kept_labels = {check_name(label, output_counts, "output") for label in read_labels(keep)}
    if not networks:
        raise StructureError("join() needs at least one network.")
    nodes = _collect_nodes(networks, output_counts)
    positions = [node.pos for node in nodes.values() if node.pos is not None]
    if len(set(positions)) < len(positions):
        nodes = {name: Node(x.array, x.labels, None, x.isometry) for name, x in nodes.items()}
    outputs = [k for k, count in output_counts.items() if count == 1 or k in kept_labels]
    return assemble_network(*validate_nodes(nodes, outputs, sum(net.exponent for net in networks)))


def _collect_nodes(networks: Sequence[Network], all_outputs: Iterable[str]) -> dict[str, Node]:
    """Return the nodes of all `networks`, renamed so that they share only outputs."""
    label_lists = [[k for node in net.nodes.values() for k in node.labels] for net in networks]
    node_names = _NameAllocator((), [name for net in networks for name in net.nodes])
    label_names = _NameAllocator(all_outputs, [k for labels in label_lists for k in labels])
    nodes = {}
    for net, labels in zip(networks, label_lists):
        outputs = set(net.outputs)
        renaming = {}
        for label in dict.fromkeys(labels):
            if label not in outputs and (new_label := label_names.allocate_name(label)) != label:
                renaming[label] = new_label
        for name, node in net.nodes.items():
            nodes[node_names.allocate_name(name)] = (
                node.rename_labels(renaming) if renaming else node
            )
    return nodes


class _NameAllocator:
    """Returns each name once, and for a repeat a suffixed name that is not in `reserved_names`."""

    def __init__(self, allocated_names: Iterable[str], reserved_names: Iterable[str]) -> None:
        self._last_suffixes = dict.fromkeys(allocated_names, 1)
        self._reserved_names = set(reserved_names)

    def allocate_name(self, name: str) -> str:
        """Return `name`, or if that is allocated, the next free one of `name_2`, `name_3`, …."""
        if name not in self._last_suffixes:
            self._last_suffixes[name] = 1
            return name
        new_name = name
        while new_name in self._reserved_names:
            self._last_suffixes[name] += 1
            new_name = f"{name}_{self._last_suffixes[name]}"
        self._reserved_names.add(new_name)
        return new_name
