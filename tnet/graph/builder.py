"""The mutable form of a network, in which an edit costs only the nodes that it touches."""

import copy
from collections.abc import Collection, Iterable

from tnet.backend.namespaces import Array
from tnet.graph.names import check_name, make_unique_name
from tnet.graph.network import Network, assemble_network, require_network
from tnet.graph.node import Node
from tnet.graph.storage import Storage
from tnet.graph.topology import Incidence, LabelledGraph


class NetworkBuilder(LabelledGraph):
    """A network under edit. The caller keeps it consistent, and `build_network` freezes a copy.

    Attributes
    ----------
    exponent
        The value is the contraction of `nodes` times `2**exponent`.
    dummy_bonds
        Bonds of size 1 that join disconnected components until the network is built.
    """

    nodes: dict[str, Node]
    outputs: dict[str, None]

    def __init__(self, net: Network) -> None:
        storage = require_network(net)._storage
        self._initialize_fields(storage, storage.nodes.copy(), storage.graph.incidence.copy())

    def _initialize_fields(
        self, storage: Storage, nodes: dict[str, Node], incidence: Incidence
    ) -> None:
        self.nodes = nodes
        self.outputs = storage.output_set
        self.incidence = incidence
        self.exponent = storage.exponent
        self.dtype = storage.reference_array.dtype
        self.origin = storage.origin
        self.dummy_bonds: list[str] = []

    def check_node(self, name: str) -> str:
        """Return a user's node name, or raise `UnknownNameError`."""
        return check_name(name, self.nodes, "node")

    def check_label(self, label: str) -> str:
        """Return a user's label, or raise `UnknownNameError`."""
        return check_name(label, self.incidence, "label")

    def get_size(self, label: str) -> int:
        """Return the size of `label`."""
        return self.nodes[self.incidence[label][0]].get_size(label)

    def set_array(self, name: str, array: Array, isometry: str | None = None) -> None:
        """Give a node a new array with the same labels."""
        node = self.nodes[name]
        self.nodes[name] = Node(array, node.labels, node.pos, isometry)

    def set_node(self, name: str, node: Node) -> None:
        """Add a node, or replace one and keep its index."""
        self.replace_nodes([name] if name in self.nodes else [], {name: node})

    def replace_nodes(self, old_names: Collection[str], new_nodes: dict[str, Node]) -> None:
        """Remove some nodes and add others. One that takes over an old name keeps its index."""
        nodes = self.nodes
        incidence = self.incidence
        for name in old_names:
            old_node = nodes[name] if name in new_nodes else nodes.pop(name)
            for label in old_node.labels:
                ends = incidence[label]
                if len(ends) == 1:
                    del incidence[label]
                else:
                    index = ends.index(name)
                    incidence[label] = ends[:index] + ends[index + 1 :]
        for name, node in new_nodes.items():
            nodes[name] = node
            for label in node.labels:
                incidence[label] = (*incidence.get(label, ()), name)

    def add_dummy_bond(self, first: str, second: str) -> None:
        """Join two nodes by a bond of size 1, which `export_nodes` removes again."""
        label = make_unique_name(f"~{len(self.dummy_bonds)}", self.incidence)
        self.dummy_bonds.append(label)
        for name in (first, second):
            node = self.nodes[name]
            labels = (*node.labels, label)
            self.set_node(name, node._replace(array=node.array[..., None], labels=labels))

    def export_nodes(self) -> dict[str, Node]:
        """Return a copy of the nodes without the dummy bonds."""
        nodes = self.nodes.copy()
        for bond in self.dummy_bonds:
            for name in self.incidence.get(bond, ()):
                node = nodes[name]
                key = (*[0 if label == bond else slice(None) for label in node.labels], ...)
                labels = tuple([label for label in node.labels if label != bond])
                isometry = None if node.isometry == bond else node.isometry
                nodes[name] = Node(node.array[key], labels, node.pos, isometry)
        return nodes

    def build_network(self, order: Iterable[str] | None = None) -> Network:
        """Return the current network, with its nodes in `order`. The builder stays usable."""
        nodes = self.export_nodes()
        if order is not None:
            nodes = {name: nodes[name] for name in order}
        return assemble_network(nodes, self.outputs, self.exponent, self.origin)

    def build_network_from(self, nodes: dict[str, Node], exponent: int) -> Network:
        """Return the network with `nodes` instead of the builder's, times `2**exponent`."""
        builder = copy.copy(self)
        builder.nodes = nodes
        builder.exponent += exponent
        return builder.build_network()
