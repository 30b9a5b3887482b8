"""The network between two steps of a sweep, and the caches that follow its changes."""

from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

from tnet.environments.braket import BraKetEnvironment
from tnet.errors import StructureError
from tnet.formatting import format_list
from tnet.graph.isomorphism import require_same_outputs
from tnet.graph.network import Network, assemble_network, get_graph, get_origin, require_network
from tnet.graph.node import Node
from tnet.graph.structure import Structure
from tnet.rewrites.balancing import balance_if_graded
from tnet.sweeping.schedules import Schedule


class Cache(Protocol):
    """Values that depend on the nodes of a sweep, such as a `MessageCache`."""

    def invalidate_nodes(self, names: Iterable[str]) -> None:
        """Remove what depends on these nodes, whose arrays have changed."""


class SweepContext(NamedTuple):
    """What the factory of a cache receives; see `Step.get_cache`.

    Attributes
    ----------
    nodes : mapping of str to Node
        A live, read-only view of the nodes after the last complete step, without their exponent.
    structure : Structure
        The graph. Its sizes, and the nodes of carried labels, are those at the start.
    schedule : Schedule
        The schedule, whose `forest` is the one to cache messages on.
    """

    nodes: Mapping[str, Node]
    structure: Structure
    schedule: Schedule


class Checkpoint:
    """The network after the last complete step, with the caches that are valid for it."""

    def __init__(self, start: Network, schedule: Schedule) -> None:
        self.start = start
        self.graph = get_graph(start)
        self.schedule = schedule
        self.nodes = start.nodes.copy()
        self.node_view = MappingProxyType(self.nodes)
        self.exponent = start.exponent
        # An entry is freed with its key, so a rule that builds a network at each step leaks none.
        self.caches: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    def commit_nodes(self, nodes: dict[str, Node], exponent: int) -> None:
        """Replace some nodes and the exponent, and invalidate what depends on those nodes."""
        self.nodes.update(nodes)
        self.exponent = exponent
        for cache in self.caches.values():
            cache.invalidate_nodes(nodes)

    def build_network(self) -> Network:
        """Return the network, with its nodes in their first order."""
        origin = get_origin(self.start)
        return assemble_network(self.nodes.copy(), self.start.outputs, self.exponent, origin)

    def get_cache[C: Cache](self, factory: Callable[[SweepContext], C]) -> C:
        """Return the cache that `factory` creates, calling it only the first time."""
        cache: C | None = self.caches.get(factory)
        if cache is None:
            cache = factory(SweepContext(self.node_view, self.start.structure, self.schedule))
            self.caches[factory] = cache
        return cache

    def get_braket(self, other: Network | None) -> BraKetEnvironment:
        """Return the environments with `other` as the middle layer, creating them once."""
        key = BraKetEnvironment if other is None else require_network(other)
        braket: BraKetEnvironment | None = self.caches.get(key)
        if braket is None:
            if other is not None:
                self._require_matching_outputs(other)
                other = balance_if_graded(other)
            structure = self.start.structure
            braket = BraKetEnvironment(self.node_view, structure, self.schedule.forest, other)
            self.caches[key] = braket
        return braket

    def _require_matching_outputs(self, other: Network) -> None:
        shape = self.start.shape
        if other.shape not in (shape, 2 * shape):
            raise StructureError(
                f"The swept network has shape ({format_list(shape)}), so the other one needs that "
                f"shape, or that twice as an operator; it has ({format_list(other.shape)})."
            )
        if self.schedule.carried_labels:
            raise StructureError(
                f"carried_labels {self.schedule.carried_labels} move between nodes, so they cannot "
                "be joined to another network. Use step.get_cache()."
            )
        if other.shape == shape:
            require_same_outputs(self.start, other)
