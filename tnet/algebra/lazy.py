"""Networks whose nodes are only multiplied by matrices, and so need not be stored.

Norms and rounding on a tree read a `NodeSource`: either a stored network, or a sum or product that
applies the matrices to its operands, whose ranks are far lower than its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

from tnet.backend.dtypes import DType
from tnet.backend.namespaces import Array
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Network, assemble_network, get_graph
from tnet.graph.node import Node
from tnet.graph.structure import NodeSpec, Structure, assemble_structure
from tnet.graph.trees import TreeEdge
from tnet.linalg.products import apply_mode_product
from tnet.linalg.scaled import Scaled

type NodeSource = StoredNetwork | LazyNetwork


class StoredNetwork:
    """The nodes of a builder, behind the interface of `LazyNetwork`."""

    def __init__(self, builder: NetworkBuilder) -> None:
        self.nodes = builder.nodes
        self.exponent = builder.exponent
        self.dtype = builder.dtype
        self.build_network_from = builder.build_network_from

    def get_bond_size(self, edge: TreeEdge) -> int:
        """Return the size of a bond."""
        return self.nodes[edge.child].get_size(edge.label)

    def apply_matrices(self, name: str, matrices: Mapping[str, Array], bond: str | None) -> Array:
        """Return a node's array with a matrix (new, old) applied to each bond in `matrices`."""
        return apply_bond_matrices(self.nodes[name], matrices)


class LazyNetwork(ABC):
    """A sum or product of networks, whose nodes are not built.

    Attributes
    ----------
    operands : sequence of Network
        The terms or factors, as they were given.
    template : Network
        The operand whose names, labels, positions and outputs the result has.
    sizes : dict of str to int
        The size of each label in the result.
    exponent : int
        The value is the contraction of the nodes times `2**exponent`.
    reference_array : array
        An array with the dtype, library and device of the result.
    """

    operands: Sequence[Network]
    template: Network
    sizes: dict[str, int]
    exponent: int
    reference_array: Array

    @property
    def dtype(self) -> DType:
        """The dtype of the nodes."""
        return self.reference_array.dtype

    @cached_property
    def nodes(self) -> dict[str, NodeSpec]:
        """The labels and position of each node."""
        return {name: NodeSpec(node.labels, node.pos) for name, node in self.template.nodes.items()}

    @cached_property
    def structure(self) -> Structure:
        """The graph and sizes of the result."""
        template = self.template
        incidence = get_graph(template).incidence
        return assemble_structure(
            self.nodes, template.outputs, self.sizes, template.bonds, incidence
        )

    def get_bond_size(self, edge: TreeEdge) -> int:
        """Return the size of a bond."""
        return self.sizes[edge.label]

    def build_network_from(self, nodes: dict[str, Node], exponent: int) -> Network:
        """Return the network with `nodes` instead of the lazy ones, times `2**exponent`."""
        return assemble_network(nodes, self.template.outputs, self.exponent + exponent)

    @abstractmethod
    def apply_matrices(self, name: str, matrices: Mapping[str, Array], bond: str | None) -> Array:
        """Return a node's array with a matrix (new, old) applied to each bond except `bond`."""

    @abstractmethod
    def compute_gram(self, name: str, grams: Mapping[str, Array], bond: str) -> Array:
        """Return the Gram matrix across `bond` of a node with `grams` on its other bonds."""

    @abstractmethod
    def compute_squared_norm(self) -> Scaled:
        """Return the squared norm of the value, from contractions of the operands."""

    @abstractmethod
    def build_in_double(self) -> Network:
        """Return the network itself, without the rounding error of single precision."""


def collect_sizes(nodes: Mapping[str, Node]) -> dict[str, int]:
    """Return the size of each label of `nodes`, in order of appearance."""
    return {
        label: size for node in nodes.values() for label, size in zip(node.labels, node.array.shape)
    }


def apply_bond_matrices(node: Node, matrices: Mapping[str, Array]) -> Array:
    """Return the array of `node` with a matrix (new, old) applied to each label in `matrices`."""
    array = node.array
    for label, matrix in matrices.items():
        array = apply_mode_product(array, node.labels.index(label), matrix)
    return array
