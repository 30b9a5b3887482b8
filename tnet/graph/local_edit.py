"""A builder that holds only the nodes that one edit changes."""

from collections import deque
from collections.abc import Container, Sequence

from tnet.graph.builder import NetworkBuilder
from tnet.graph.names import check_name
from tnet.graph.network import Network, require_network, wrap_storage
from tnet.graph.node import Node
from tnet.graph.storage import Changes
from tnet.graph.trees import RootedTree, TreeEdge


class LocalEdit(NetworkBuilder):
    """A builder for one merge, split or QR, which spends no time in Python on the other nodes.

    `nodes` starts empty. Load each node before any is changed; `incidence` then lists all nodes of
    their labels, loaded or not. End with a `finish_` method instead of `build_network`.

    Attributes
    ----------
    used_names, used_labels
        The node names and labels of the whole network before the edit.
    """

    def __init__(self, net: Network) -> None:
        self._source = require_network(net)._storage
        self._initialize_fields(self._source, {}, {})
        self._index = self._source.edit_index
        self._loaded_labels: list[str] = []
        self.used_names: Container[str] = self._index.nodes
        self.used_labels: Container[str] = self._index.incidence

    def load_node(self, name: str) -> str:
        """Load a node and return its name, or raise `UnknownNameError`."""
        if type(name) is not str or (node := self._index.nodes.get(name)) is None:
            name = check_name(name, self._source.nodes, "node")
            node = self._index.nodes[name]
        self.nodes[name] = node
        for label in node.labels:
            if label not in self.incidence:
                self.incidence[label] = self._index.incidence[label]
                self._loaded_labels.append(label)
        return name

    def load_label(self, label: str) -> str:
        """Load the incidence of a label and return the label, or raise `UnknownNameError`."""
        if type(label) is not str or label not in self.used_labels:
            label = check_name(label, self._source.graph.incidence, "label")
        self.incidence[label] = tuple(self._index.order.sort_names(self._index.incidence[label]))
        self._loaded_labels.append(label)
        return label

    def load_unmarked_subtree(self, root: str) -> RootedTree | None:
        """Load a subtree outside of which every node is an isometry toward `root`.

        Return it with parents before children, or None if the network is no oriented tree.
        """
        if not self._source.is_oriented_tree:
            return None
        remaining_names = self._source.unmarked_names - {root}
        edges: list[TreeEdge] = []
        frontier: deque[TreeEdge] = deque()
        self._extend_frontier(frontier, root, None)
        while remaining_names:
            edge = frontier.popleft()
            edges.append(edge)
            remaining_names.discard(self.load_node(edge.child))
            self._extend_frontier(frontier, edge.child, edge.label)
        return RootedTree(root, edges)

    def _extend_frontier(self, frontier: deque[TreeEdge], name: str, bond: str | None) -> None:
        for label in self.nodes[name].labels:
            if label != bond and label not in self.outputs:
                edge = TreeEdge(self.get_neighbor(label, name), label, name)
                # The marks of a child that does not point back lead to an unmarked node.
                if self._index.nodes[edge.child].isometry != label:
                    frontier.appendleft(edge)
                else:
                    frontier.append(edge)

    def finish_array_edit(self) -> Network:
        """Return the network after an edit that has changed no names and no labels."""
        changes = Changes({**self.nodes}, {}, self._index.order, self.outputs, self.exponent, True)
        return wrap_storage(self._source.apply_changes(changes))

    def finish_replacement(
        self, old_names: Sequence[str], new_names: Sequence[str], keeps_tree: bool
    ) -> Network:
        """Return the network, with `new_names` at the first index of `old_names`.

        `keeps_tree` says that the network is still an oriented tree if it was one.
        """
        nodes: dict[str, Node | None] = dict.fromkeys(old_names) | self.nodes
        incidence = dict.fromkeys(self._loaded_labels) | self.incidence
        order = self._index.order.replace_names(old_names, new_names)
        changes = Changes(nodes, incidence, order, self.outputs, self.exponent, keeps_tree)
        storage = self._source.apply_changes(changes)
        storage.origin = self.origin or self._source.structure
        return wrap_storage(storage)
