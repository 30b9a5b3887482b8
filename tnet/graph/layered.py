"""Immutable mappings whose edited copies share most of their entries.

An edit of k entries among n costs about k·√n operations inside `dict`, amortized, where a plain
copy would cost n.
"""

from collections.abc import Iterable, Mapping, Sequence

from tnet.graph.names import NameMapping, check_name
from tnet.graph.node import Node

OVERLAY_FACTOR = 8
"""An overlay may have √(this·n) entries. That balances copying it against rebuilding the base."""

MIN_OVERLAY_LIMIT = 16
"""Up to this many entries, copying an overlay costs less than the calls that rebuild the base."""

type SortKey = tuple[int, ...]
"""A key in lexicographic order, so that there is always another one directly after it."""


class LayeredDict[V]:
    """An unordered mapping: a shared base, and a small overlay in which None marks a removal."""

    __slots__ = ("_base", "_overlay")

    def __init__(self, base: dict[str, V], overlay: dict[str, V | None]) -> None:
        self._base = base
        self._overlay = overlay

    def __contains__(self, key: object) -> bool:
        overlay = self._overlay
        return overlay[key] is not None if key in overlay else key in self._base

    def __getitem__(self, key: str) -> V:
        value = self._overlay[key] if key in self._overlay else self._base[key]
        if value is None:
            raise KeyError(key)
        return value

    def get(self, key: str) -> V | None:
        """Return the value of `key`, or None if there is none."""
        return self._overlay[key] if key in self._overlay else self._base.get(key)

    def apply_changes(
        self, changes: Mapping[str, V | None], release_values: bool = False
    ) -> LayeredDict[V]:
        """Return the mapping with `changes`, in which None removes a key.

        The result may keep the old values alive, unless `release_values` is set.
        """
        overlay = {**self._overlay, **changes}
        result = LayeredDict(self._base, overlay)
        if release_values or _is_too_long(len(overlay), len(self._base)):
            return LayeredDict(result.to_dict(), {})
        return result

    def to_dict(self) -> dict[str, V]:
        """Return the entries in a new dict, in no particular order."""
        entries = self._base.copy()
        for key, value in self._overlay.items():
            if value is None:
                entries.pop(key, None)
            else:
                entries[key] = value
        return entries


class NodeOrder:
    """The order of a network's nodes as sort keys, so that an insertion shifts no other node."""

    __slots__ = ("_next_serial", "node_count", "sort_keys")

    def __init__(self, sort_keys: LayeredDict[SortKey], node_count: int, next_serial: int) -> None:
        self.sort_keys = sort_keys
        self.node_count = node_count
        self._next_serial = next_serial

    @classmethod
    def from_names(cls, names: Iterable[str]) -> NodeOrder:
        """Return the order in which `names` are listed."""
        sort_keys: dict[str, SortKey] = {name: (index,) for index, name in enumerate(names)}
        return cls(LayeredDict(sort_keys, {}), len(sort_keys), len(sort_keys))

    def list_names(self) -> list[str]:
        """Return all names, in order."""
        sort_keys = self.sort_keys.to_dict()
        return sorted(sort_keys, key=sort_keys.__getitem__)

    def sort_names(self, names: Iterable[str]) -> list[str]:
        """Return some of the names, in order."""
        return sorted(names, key=self.sort_keys.__getitem__)

    def replace_names(self, old_names: Sequence[str], new_names: Sequence[str]) -> NodeOrder:
        """Return the order with `new_names` in place of the first of `old_names`, or else last."""
        serial = self._next_serial
        key = min(map(self.sort_keys.__getitem__, old_names)) if old_names else (serial,)
        changes: dict[str, SortKey | None] = dict.fromkeys(old_names)
        for name in new_names:
            changes[name] = key
            key = (*key, -serial)  # It precedes all earlier extensions of the same key.
        node_count = self.node_count - len(old_names) + len(new_names)
        order = NodeOrder(self.sort_keys.apply_changes(changes), node_count, serial + 1)
        if _is_too_long(len(key), node_count):  # Keys grow along a sweep of splits.
            return NodeOrder.from_names(order.list_names())
        return order


class LayeredNodes(NameMapping[Node]):
    """The nodes after a local edit. They are sorted only when they are first iterated."""

    def __init__(self, nodes: LayeredDict[Node], order: NodeOrder) -> None:
        self._nodes: LayeredDict[Node] | dict[str, Node] = nodes
        self._order = order

    def _get_ordered(self) -> dict[str, Node]:
        nodes = self._nodes
        if isinstance(nodes, LayeredDict):
            unordered = nodes.to_dict()
            nodes = self._nodes = {name: unordered[name] for name in self._order.list_names()}
        return nodes

    def __getitem__(self, name: str) -> Node:
        if type(name) is str and (node := self._nodes.get(name)) is not None:
            return node
        return self._nodes[check_name(name, self, "node")]

    def __contains__(self, name: object) -> bool:
        return str(name) in self._nodes

    def __len__(self) -> int:
        return self._order.node_count


def _is_too_long(length: int, entry_count: int) -> bool:
    return length > MIN_OVERLAY_LIMIT and length * length > OVERLAY_FACTOR * entry_count
