"""The one data type."""

import math
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import cached_property, wraps
from typing import Any, Literal, NamedTuple

import numpy as np

from tnet.backend.dtypes import DType, get_dtype_name, is_complex
from tnet.backend.namespaces import Array
from tnet.errors import ArgumentTypeError, OutOfBoundsError, StructureError
from tnet.formatting import format_count
from tnet.graph.consistency import validate_nodes
from tnet.graph.names import (
    Labels,
    NameMapping,
    check_name,
    read_name,
    read_outputs,
    read_renaming,
)
from tnet.graph.node import Edge, Node, Position, read_node, read_position
from tnet.graph.storage import Storage, store_nodes
from tnet.graph.structure import MAX_DISPLAYED_NODES, Structure, format_node_table
from tnet.graph.topology import LabelledGraph
from tnet.linalg.scaled import unify_with_exponents
from tnet.validation import is_integer
lazy from tnet.algebra.arithmetic import add_networks, is_scalar, multiply_networks, scale_network
lazy from tnet.diagram.render import to_svg


class Network:
    """Named nodes joined by labelled edges. A network is immutable; edits return a new one.

    Labels mean what they mean in einsum: on two nodes a bond, on three a hyperedge, twice on one
    node a trace. Those in `outputs` are kept and all others are summed. Networks of one graph
    support `+`, `-` and the pointwise `*`, and any network can be multiplied by a scalar.

    Parameters
    ----------
    nodes : mapping
        `(array, labels)` or `(array, labels, pos)` by name. A string of labels is split on spaces.
        All arrays are converted to one floating dtype.
    outputs : labels, optional
        The axes of the value. By default, the labels that occur once, in order.
    exponent : int, default 0
        The value is the contraction times `2**exponent`.
    copy : bool, default True
        With False, the arrays are shared with the caller, who must not modify them afterwards.

    Raises
    ------
    StructureError
        If a label has two sizes, the labels do not match an array's axes, or an output is unknown.
    ArgumentTypeError
        If a node is not an array of numbers with labels.

    Examples
    --------
    >>> import numpy as np
    >>> Network({"A": (np.ones((2, 3)), "i j"), "B": (np.ones((3, 4)), "j k")})
    Network of 2 nodes, 18 float64 parameters
      outputs  i:2, k:4
      A        i:2, j:3
      B        j:3, k:4
    """

    def __init__(
        self,
        nodes: Mapping[str, Any],
        outputs: Labels | None = None,
        *,
        exponent: int = 0,
        copy: bool = True,
    ) -> None:
        if not isinstance(nodes, Mapping):
            raise ArgumentTypeError("nodes must be a mapping such as {'A': (array, 'i j')}.")
        if not is_integer(exponent):
            raise ArgumentTypeError(f"exponent must be an integer, not {exponent!r}.")
        parsed = {read_name(name): read_node(name, node, copy) for name, node in nodes.items()}
        if len(parsed) < len(nodes):
            raise StructureError("Two nodes have names that are the same as text.")
        self._storage = store_nodes(*validate_nodes(parsed, outputs, int(exponent)))

    @property
    def nodes(self) -> NameMapping[Node]:
        """The nodes by name, as a read-only mapping."""
        return self._storage.nodes

    @cached_property
    def edges(self) -> Mapping[str, Edge]:
        """The edges by label, outputs included."""
        incidence = self._storage.graph.incidence
        edges = {k: Edge(k, size, incidence[k]) for k, size in self._storage.sizes.items()}
        return NameMapping(edges, "label")

    @property
    def structure(self) -> Structure:
        """The network without its arrays."""
        return self._storage.structure

    @property
    def outputs(self) -> tuple[str, ...]:
        """The labels of the value's axes."""
        return self._storage.outputs

    @property
    def exponent(self) -> int:
        """The value is the contraction times `2**exponent`. It is 0 where the scale fits."""
        return self._storage.exponent

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the value."""
        return tuple(map(self._storage.sizes.__getitem__, self.outputs))

    @property
    def dtype(self) -> DType:
        """The dtype of every array."""
        return self._storage.reference_array.dtype

    @property
    def n_parameters(self) -> int:
        """The number of entries stored."""
        return sum(math.prod(node.array.shape) for node in self.nodes.values())

    @property
    def bonds(self) -> dict[str, int]:
        """The size of each summed label. Along a train or a ring they come in order."""
        sizes = self._storage.sizes
        return {label: sizes[label] for label in self._storage.bond_order}

    @property
    def center(self) -> str | None:
        """The node toward which all others of a tree are isometries, or None."""
        return self._storage.center

    def with_node(
        self,
        name: str,
        array: Array,
        labels: Labels | None = None,
        pos: Position | None = None,
        *,
        copy: bool = True,
    ) -> Network:
        """Add or replace a node. Only its own labels are validated.

        An open leg that the node joins is summed, and its own open legs become the last outputs.

        Parameters
        ----------
        name : str
            The name of a new node, or of the one to replace.
        array : array_like
            Its values. A wider dtype promotes the whole network.
        labels : labels, optional
            The label of each axis. By default, those of the replaced node.
        pos : (float, float), optional
            Its position in a drawing. By default, that of the replaced node.
        copy : bool, default True
            With False, `array` is shared with the caller.

        Returns
        -------
        Network
            A network that shares the other arrays.

        Raises
        ------
        StructureError
            If a size differs from that of the same label on another node.
        """
        name = read_name(name)
        if labels is not None and name not in self.nodes:
            node = read_node(name, (array, labels, pos), copy)
        else:
            old = self.nodes[name]
            argument = (
                array,
                old.labels if labels is None else labels,
                old.pos if pos is None else pos,
            )
            node = read_node(name, argument, copy)._replace(parts=old.parts)
        return wrap_storage(self._storage.replace_node(name, node))

    def without_node(self, name: str) -> Network:
        """Remove a node. The bonds that this opens become the last outputs.

        Parameters
        ----------
        name : str
            The node to remove.

        Returns
        -------
        Network
            A network that shares the other arrays.

        Raises
        ------
        StructureError
            If there is no such node, or no other one.
        """
        return wrap_storage(self._storage.replace_node(check_name(name, self.nodes, "node"), None))

    def with_outputs(self, labels: Labels) -> Network:
        """Choose other outputs: a transpose, a sum over legs, or a bond that is kept open.

        Parameters
        ----------
        labels : labels
            The new outputs, in order. All other labels are summed.

        Returns
        -------
        Network
            A network with the same nodes.

        Raises
        ------
        StructureError
            If a label is unknown or repeated.
        """
        outputs = read_outputs(labels, self._storage.sizes)
        return assemble_network(self.nodes.copy(), outputs, self.exponent, self._storage.origin)

    def with_positions(self, pos: Mapping[str, Position | None]) -> Network:
        """Set the positions of nodes in drawings.

        Parameters
        ----------
        pos : mapping of str to (float, float) or None
            Positions by node. None leaves a node to the automatic layout.

        Returns
        -------
        Network
            A network with the same value.

        Raises
        ------
        UnknownNameError
            If a key is not a node.
        """
        nodes = self.nodes.copy()
        for key, position in pos.items():
            name = check_name(key, nodes, "node")
            nodes[name] = nodes[name]._replace(pos=read_position(name, position))
        return assemble_network(nodes, self.outputs, self.exponent)

    def rename(
        self, nodes: Mapping[str, str] | None = None, labels: Mapping[str, str] | None = None
    ) -> Network:
        """Rename nodes and labels.

        Parameters
        ----------
        nodes, labels : mapping of str to str, optional
            The new name for each old one that changes.

        Returns
        -------
        Network
            A network with the same value.

        Raises
        ------
        StructureError
            If an old name is unknown, or two nodes or two labels would have one name.
        """
        new_names = read_renaming(nodes or {}, self.nodes, "node")
        new_labels = read_renaming(labels or {}, self._storage.sizes, "label")
        renamed = {
            new_names.get(name, name): node.rename_labels(new_labels)
            for name, node in self.nodes.items()
        }
        outputs = [new_labels.get(label, label) for label in self.outputs]
        return assemble_network(renamed, outputs, self.exponent)

    def select(self, indices: Mapping[str, int]) -> Network:
        """Fix labels, outputs or not, at one index each.

        Parameters
        ----------
        indices : mapping of str to int
            The index of each label. A negative one counts from the end.

        Returns
        -------
        Network
            A network without those labels.

        Raises
        ------
        OutOfBoundsError
            If an index is not an integer within the size of its label.
        """
        sizes = self._storage.sizes
        fixed = {check_name(label, sizes, "label"): index for label, index in indices.items()}
        for label, index in fixed.items():
            if not is_integer(index) or not -sizes[label] <= index < sizes[label]:
                raise OutOfBoundsError(
                    f"Label {label!r} has size {sizes[label]}, so it has no index {index!r}."
                )
        nodes = self.nodes.copy()
        for name, node in nodes.items():
            if not fixed.keys().isdisjoint(node.labels):
                key = (*[fixed.get(label, slice(None)) for label in node.labels], ...)
                labels = tuple([label for label in node.labels if label not in fixed])
                nodes[name] = Node(node.array[key], labels, node.pos)
        outputs = [label for label in self.outputs if label not in fixed]
        return assemble_network(nodes, outputs, self.exponent)

    def conj(self) -> Network:
        """Return the complex conjugate.

        Returns
        -------
        Network
            The network with every array conjugated; itself if it is real.
        """
        if not is_complex(self.dtype):
            return self
        nodes = {
            name: Node(node.array.conj(), node.labels, node.pos, node.isometry, node.parts)
            for name, node in self.nodes.items()
        }
        return assemble_network(nodes, self.outputs, self.exponent)

    def times_two_to(self, exponent: int) -> Network:
        """Multiply by a power of two, which may be far beyond the range of floats.

        Parameters
        ----------
        exponent : int
            The power.

        Returns
        -------
        Network
            The network times `2**exponent`, with no rounding.
        """
        return assemble_network(self.nodes.copy(), self.outputs, self.exponent + exponent)

    def promoted(self, model: Array) -> Network:
        """Convert to the dtype, library and device that a combination with an array would have.

        Parameters
        ----------
        model : array
            The other array, of which only the type is read.

        Returns
        -------
        Network
            A network with the same value.
        """
        arrays, exponents = unify_with_exponents([*[x.array for x in self.nodes.values()], model])
        nodes = {
            name: node if array is node.array else Node(array, node.labels, node.pos)
            for (name, node), array in zip(self.nodes.items(), arrays)
        }
        return assemble_network(nodes, self.outputs, self.exponent + sum(exponents[:-1]))

    __array_ufunc__ = None  # So that a NumPy scalar times a network is a network.

    def __add__(self, other: Network | Literal[0]) -> Network:
        if type(other) is int and other == 0:  # The start value of the built-in sum().
            return self
        return add_networks([self, other]) if isinstance(other, Network) else NotImplemented

    __radd__ = __add__

    def __sub__(self, other: Network) -> Network:
        return self + -other if isinstance(other, Network) else NotImplemented

    def __neg__(self) -> Network:
        return self * -1

    def __mul__(self, other: Network | complex) -> Network:
        if isinstance(other, Network):
            return multiply_networks(self, other)
        return scale_network(self, other) if is_scalar(other) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, other: complex) -> Network:
        return scale_network(self, other, power=-1) if is_scalar(other) else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return assemble_network, (self.nodes.copy(), self.outputs, self.exponent, get_origin(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Network:
        # PyTorch copies only the leaves of its graph. A clone of any other tensor stays attached.
        for node in self.nodes.values():
            if not getattr(node.array, "is_leaf", True) and id(node.array) not in memo:
                memo[id(node.array)] = node.array.clone()
        nodes = deepcopy(self.nodes.copy(), memo)
        return assemble_network(nodes, self.outputs, self.exponent, get_origin(self))

    def _list_foreign_arrays_(self) -> list[Array]:
        """Return the arrays that could track gradients, for `holds_tracked_array`."""
        is_numpy = type(self._storage.reference_array) is np.ndarray
        return [] if is_numpy else [node.array for node in self.nodes.values()]

    def _repr_svg_(self) -> str | None:
        return to_svg(self) if len(self.nodes) <= MAX_DISPLAYED_NODES else None

    def __repr__(self) -> str:
        count = len(self.nodes)
        title = f"Network of {count:,} node{'s' * (count > 1)}, {format_count(self.n_parameters)} "
        title += f"{get_dtype_name(self.dtype)} parameters"
        title += f", times 2**{self.exponent}" if self.exponent else ""
        title += f", centre {self.center}" if count > 1 and self.center else ""
        return f"{title}\n{format_node_table(self.structure)}"


class Approximation(NamedTuple):
    """The result of a lossy call.

    Attributes
    ----------
    network : Network
        The approximation T̂.
    error : float
        ‖T − T̂‖ / ‖T‖ in the Frobenius norm, where T is the whole input.
    """

    network: Network
    error: float


def assemble_network(
    nodes: dict[str, Node],
    outputs: Iterable[str],
    exponent: int = 0,
    origin: Structure | None = None,
) -> Network:
    """Return a network that takes over consistent `nodes` of one dtype, with no check or copy."""
    return wrap_storage(store_nodes(nodes, outputs, exponent, origin))


def wrap_storage(storage: Storage) -> Network:
    """Return the network that `storage` holds."""
    net = Network.__new__(Network)
    net._storage = storage
    return net


def require_network(net: Any) -> Network:
    """Return `net`, or raise an error that says how to get a network from it."""
    if isinstance(net, Network):
        return net
    hint = ""
    if isinstance(net, Structure):
        hint = " A structure has no arrays; tnet.random(structure) gives it some."
    elif isinstance(getattr(net, "network", None), Network):
        hint = " Pass its .network."
    raise ArgumentTypeError(f"Expected a Network, not {type(net).__name__}.{hint}")


def get_reference_array(net: Network) -> Array:
    """Return one node's array, which has the dtype, library and device of all."""
    return net._storage.reference_array


def get_graph(net: Network) -> LabelledGraph:
    """Return the connectivity of `net`, which is cheaper to build than `net.structure`."""
    return net._storage.graph


def get_origin(net: Network) -> Structure | None:
    """Return the structure before the first merge or split that led to `net`, or None."""
    return net._storage.origin


def cache_per_network[T](function: Callable[[Network], T]) -> Callable[[Network], T]:
    """Decorate a function of a network so that it runs once for each network."""

    @wraps(function)
    def get_cached_result(net: Network) -> T:
        cache = net._storage.cache
        if function not in cache:
            cache[function] = function(net)
        result: T = cache[function]
        return result

    return get_cached_result
