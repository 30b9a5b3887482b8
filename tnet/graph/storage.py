"""What a `Network` stores, and the values that are computed from it once."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from tnet.backend.arrays import freeze_array
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.graph.consistency import find_output_changes, require_nodes, validate_nodes
from tnet.graph.layered import LayeredDict, LayeredNodes, NodeOrder
from tnet.graph.names import NameMapping
from tnet.graph.node import Node
from tnet.graph.paths import order_bonds
from tnet.graph.structure import NodeSpec, Structure, assemble_structure
from tnet.graph.topology import Incidence, LabelledGraph, build_incidence_map, update_incidence
from tnet.graph.trees import find_center, find_plain_tree
from tnet.linalg.spans import distribute_exponent

MAX_RETAINED_ENTRIES = 1 << 12
"""A replaced array up to this size may stay alive for some edits. Freeing it costs a dict copy."""

MAX_TRACKED_NAMES = 64
"""Edits update `unmarked_names` up to this size. A larger set is recomputed if it is needed."""

MAX_SHIFT_RANGES = 3
"""No finite nonzero number stays so if it is scaled by this many times the largest exponent."""


class EditIndex(NamedTuple):
    """The nodes, incidence and node order, in forms that a local edit copies cheaply."""

    nodes: LayeredDict[Node]
    incidence: LayeredDict[tuple[str, ...]]
    order: NodeOrder


class Changes(NamedTuple):
    """The effect of a local edit, which leaves the network consistent.

    Attributes
    ----------
    nodes, incidence
        The entries that change, with None for those that are removed.
    order, outputs, exponent
        The new values.
    keeps_tree
        Whether `Storage.is_oriented_tree` still holds if it did before.
    """

    nodes: dict[str, Node | None]
    incidence: Mapping[str, tuple[str, ...] | None]
    order: NodeOrder
    outputs: dict[str, None]
    exponent: int
    keeps_tree: bool


class Storage:
    """Consistent nodes with read-only arrays of one dtype, their outputs and their exponent.

    Only `tnet.graph` reads this. A local edit presets the cached properties that it knows, so its
    cost in Python does not grow with the number of nodes.

    Attributes
    ----------
    reference_array
        One node's array, which has the dtype, library and device of all.
    origin
        The structure before the first merge or split, so that drawings keep the other nodes fixed.
    cache
        The results of the functions that `cache_per_network` decorates.
    """

    def __init__(
        self,
        nodes: NameMapping[Node],
        outputs: tuple[str, ...] | dict[str, None],
        exponent: int,
        reference_array: Array,
        origin: Structure | None = None,
    ) -> None:
        self.nodes = nodes
        # Each form of the outputs is computed from the other if it is needed.
        if isinstance(outputs, tuple):
            self.outputs = outputs
        else:
            self.output_set = outputs
        self.exponent = exponent
        self.reference_array = reference_array
        self.origin = origin
        self.cache: dict[Callable[..., Any], Any] = {}

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        """The labels of the value's axes."""
        return tuple(self.output_set)

    @cached_property
    def output_set(self) -> dict[str, None]:
        """The outputs as an ordered set."""
        return dict.fromkeys(self.outputs)

    @cached_property
    def graph(self) -> LabelledGraph:
        """The connectivity, with labels and their nodes in order of appearance."""
        nodes = self.nodes.copy()
        return LabelledGraph(nodes, self.output_set, build_incidence_map(nodes))

    @cached_property
    def edit_index(self) -> EditIndex:
        """The form that local edits read. The order of a label's nodes depends on earlier edits."""
        nodes = self.nodes.copy()
        incidence = LayeredDict(self.graph.incidence, {})
        return EditIndex(LayeredDict(nodes, {}), incidence, NodeOrder.from_names(nodes))

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The size of each label."""
        return {
            label: size
            for node in self.nodes.values()
            for label, size in zip(node.labels, node.array.shape)
        }

    @cached_property
    def bond_order(self) -> list[str]:
        """The summed labels, in the order of `Network.bonds`."""
        return order_bonds(self.graph)

    @cached_property
    def unmarked_names(self) -> set[str]:
        """The nodes that are not marked as isometries. Callers must not modify the set."""
        return {name for name, node in self.nodes.items() if node.isometry is None}

    @cached_property
    def is_oriented_tree(self) -> bool:
        """Whether this is a plain tree whose isometry marks are on distinct bonds.

        The marks then lead from every node to one of `unmarked_names`.
        """
        marks = [node.isometry for node in self.nodes.values() if node.isometry is not None]
        if len(set(marks)) < len(marks) or not self.output_set.keys().isdisjoint(marks):
            return False
        return find_plain_tree(self.graph, next(iter(self.nodes))) is not None

    @cached_property
    def center(self) -> str | None:
        """The orthogonality centre of a tree, or None."""
        if not self.unmarked_names:  # The centre may be an isometry toward an output.
            return find_center(self.graph, self.nodes)
        if len(self.unmarked_names) == 1 and self.is_oriented_tree:
            return next(iter(self.unmarked_names))
        return None

    @cached_property
    def structure(self) -> Structure:
        """The network without its arrays."""
        specs = {name: NodeSpec(node.labels, node.pos) for name, node in self.nodes.items()}
        incidence = self.graph.incidence
        return assemble_structure(specs, self.outputs, self.sizes, None, incidence, self.origin)

    def replace_node(self, name: str, node: Node | None) -> Storage:
        """Add, replace or, for None, remove a node, and validate only its labels."""
        index = self.edit_index
        old_node = index.nodes.get(name)
        if node is not None and old_node is not None and _have_same_layout(node, old_node):
            changes = Changes({name: node}, {}, index.order, self.output_set, self.exponent, True)
            return self.apply_changes(changes)
        if node is None and len(self.nodes) == 1:
            require_nodes({})
        changes = self._plan_replacement(name, old_node, node)
        if node is None or self._is_compatible(name, node):
            return self.apply_changes(changes)
        # The full validation promotes the dtype, or raises the error for the size that differs.
        nodes = self.nodes.copy() | {name: node}
        return store_nodes(*validate_nodes(nodes, changes.outputs, self.exponent), self.origin)

    def apply_changes(self, changes: Changes) -> Storage:
        """Return the result of a local edit, with its exponent in the arrays if it fits."""
        storage = self._derive_storage(changes)
        if not changes.exponent:
            return storage
        # A new exponent came from the changed nodes, so it returns to their neighbourhood first.
        nearby_names = [] if self.exponent else storage._list_unmarked_near(changes.nodes)
        nodes = storage._scale_nodes(nearby_names) or storage._scale_unmarked_nodes()
        if not nodes:
            return storage
        return storage._derive_storage(Changes(nodes, {}, changes.order, changes.outputs, 0, True))

    def _plan_replacement(self, name: str, old_node: Node | None, node: Node | None) -> Changes:
        index = self.edit_index
        old_labels = () if old_node is None else old_node.labels
        new_labels = () if node is None else node.labels
        labels = (*new_labels, *old_labels)
        old_incidence = {label: names for label in labels if (names := index.incidence.get(label))}
        incidence: Incidence = old_incidence.copy()
        update_incidence(incidence, name, old_labels, new_labels)
        order = index.order
        if old_node is None:
            order = order.replace_names([], [name])
        elif node is None:
            order = order.replace_names([name], [])
        closed, opened = find_output_changes(labels, old_incidence, incidence)
        if len(opened) > 1:  # They become outputs in order of appearance.
            owners = order.sort_names({incidence[label][0] for label in opened})
            axes = [new_labels if x == name else index.nodes[x].labels for x in owners]
            opened = [label for labels in axes for label in labels if label in opened]
        outputs = self.output_set
        if closed or opened:
            outputs = outputs | dict.fromkeys(opened)
            for label in closed:
                outputs.pop(label, None)
        incidence_changes = dict.fromkeys(old_incidence) | incidence
        return Changes({name: node}, incidence_changes, order, outputs, self.exponent, False)

    def _is_compatible(self, name: str, node: Node) -> bool:
        """Return whether `node` has the dtype of the other nodes, and their sizes."""
        index = self.edit_index
        for label, size in zip(node.labels, node.array.shape):
            others = [other for other in index.incidence.get(label) or () if other != name]
            if (index.nodes[others[0]] if others else node).get_size(label) != size:
                return False
        return _have_same_type(node.array, self.reference_array)

    def _derive_storage(self, changes: Changes) -> Storage:
        """Return the storage with `changes`, and with the cached properties that follow cheaply."""
        nodes, incidence, _ = self.edit_index
        reference_array = self.reference_array
        releases_array = False
        for name, node in changes.nodes.items():
            if (old_node := nodes.get(name)) is not None:
                releases_array |= math.prod(old_node.array.shape) > MAX_RETAINED_ENTRIES
                if old_node.array is reference_array:
                    reference_array = None
            if node is not None:
                changes.nodes[name] = node = _freeze_node(node)
                reference_array = node.array
        nodes = nodes.apply_changes(changes.nodes, releases_array)
        if reference_array is None:
            reference_array = nodes.to_dict().popitem()[1].array
        if changes.incidence:
            incidence = incidence.apply_changes(changes.incidence)
        mapping = LayeredNodes(nodes, changes.order)
        storage = Storage(mapping, changes.outputs, changes.exponent, reference_array, self.origin)
        storage.edit_index = EditIndex(nodes, incidence, changes.order)
        self._pass_on_marks(storage, changes)
        return storage

    def _pass_on_marks(self, storage: Storage, changes: Changes) -> None:
        cached = vars(self)
        if changes.keeps_tree and cached.get("is_oriented_tree"):
            storage.is_oriented_tree = True
        # Every edit tries to move a persistent exponent into these nodes, so it needs the set.
        is_required = self.exponent != 0 and changes.exponent != 0
        names = self.unmarked_names if is_required else cached.get("unmarked_names")
        if names is not None and (len(names) <= MAX_TRACKED_NAMES or changes.exponent):
            storage.unmarked_names = names = names.copy()
            for name, node in changes.nodes.items():
                if node is not None and node.isometry is None:
                    names.add(name)
                else:
                    names.discard(name)

    def _list_unmarked_near(self, changed_nodes: Mapping[str, Node | None]) -> list[str]:
        """Return the nodes without a mark among `changed_nodes`, and then across their edges."""
        nodes, incidence, _ = self.edit_index
        names = [name for name, node in changed_nodes.items() if node is not None]
        edges = [incidence[label] for name in names for label in nodes[name].labels]
        names += [name for ends in edges if len(ends) == 2 for name in ends]
        return [name for name in dict.fromkeys(names) if nodes[name].isometry is None]

    def _scale_unmarked_nodes(self) -> dict[str, Node | None]:
        """Return `_scale_nodes` for the nodes that `store_nodes` would give the exponent."""
        max_shift = MAX_SHIFT_RANGES * get_precision(self.reference_array.dtype).max_exponent
        if abs(self.exponent) > max_shift * max(len(self.unmarked_names), 1):
            return {}
        names = self.edit_index.order.sort_names(self.unmarked_names)
        return self._scale_nodes(names or [next(iter(self.nodes))])

    def _scale_nodes(self, names: list[str]) -> dict[str, Node | None]:
        nodes = self.edit_index.nodes
        return {**_absorb_exponent({name: nodes[name] for name in names}, self.exponent)}


def store_nodes(
    nodes: dict[str, Node], outputs: Iterable[str], exponent: int, origin: Structure | None = None
) -> Storage:
    """Take over consistent `nodes` of one dtype, with no validation or copy."""
    if exponent:
        unmarked = {name: node for name, node in nodes.items() if node.isometry is None}
        candidates = unmarked or dict(itertools.islice(nodes.items(), 1))
        if scaled_nodes := _absorb_exponent(candidates, exponent):
            nodes.update(scaled_nodes)
            exponent = 0
    for name, node in nodes.items():
        if freeze_array(node.array) is not node.array:
            nodes[name] = _freeze_node(node)
    reference_array = next(iter(nodes.values())).array
    return Storage(NameMapping(nodes, "node"), tuple(outputs), exponent, reference_array, origin)


def _freeze_node(node: Node) -> Node:
    """Make the array of `node` read-only. A NumPy scalar becomes an array, in a new node."""
    array = freeze_array(node.array)
    return node if array is node.array else node._replace(array=array)


def _absorb_exponent(nodes: dict[str, Node], exponent: int) -> dict[str, Node]:
    """Return the nodes that change when `2**exponent` is shared, or none if it does not fit."""
    if not nodes:
        return {}
    arrays = distribute_exponent([node.array for node in nodes.values()], exponent)
    return {
        name: Node(array, node.labels, node.pos, None, node.parts)
        for (name, node), array in zip(nodes.items(), arrays or ())
        if array is not node.array
    }


def _have_same_type(first: Array, second: Array) -> bool:
    return type(first) is type(second) and first.dtype == second.dtype


def _have_same_layout(first: Node, second: Node) -> bool:
    if first.labels != second.labels or first.array.shape != second.array.shape:
        return False
    return _have_same_type(first.array, second.array)
