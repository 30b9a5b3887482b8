r"""The normal equations of each node against a dense array, from messages on a binary tree.

Each subtree sends its contraction up. It receives the array contracted with the conjugates of all
other nodes, and their Gram matrix. So a sweep reads the array twice, and not once for each node.

```
              x
           /     \
         AB       CD
        /  \     /  \
       A    B   C    ?
```
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

from tnet.backend.arrays import permute_axes
from tnet.contraction.operands import tag_bra
from tnet.contraction.tensors import ScaledTensor, contract_tensors
from tnet.environments.cache import MessageCache
from tnet.fitting.dimension_plans import Branch, iterate_leaves, plan_dimension_tree
from tnet.graph.network import assemble_network
from tnet.graph.topology import find_permutation
from tnet.linalg.scaled import Rescaling, Scaled
from tnet.sweeping.context import SweepContext


class DimensionTree:
    """The sweep cache of a dense target.

    `policy` rescales each message. None suits a tree whose other nodes are isometries.
    """

    def __init__(self, x: Scaled, policy: Rescaling | None, context: SweepContext) -> None:
        self._vertices = _Vertices(x, policy, context)
        self._messages = MessageCache(self._vertices.incidence, self._vertices.compute_message)

    def project_array(self, name: str) -> Scaled:
        """Return the array contracted with the conjugates of the nodes other than `name`."""
        labels = self._vertices.nodes[name].labels
        if len(self._vertices.names) == 1:
            return _permute_to_labels(self._vertices.target, labels)
        return _permute_to_labels(self._get_outside(name).projection, labels)

    def compute_gram(self, name: str, labels: Sequence[Hashable]) -> Scaled:
        """Return the Gram matrix of the nodes other than `name`, with the axes `labels`."""
        return _permute_to_labels(self._get_outside(name).gram, labels)

    def invalidate_nodes(self, names: Iterable[str]) -> None:
        """Remove the messages that depend on these nodes."""
        self._messages.invalidate_nodes(names)

    def _get_outside(self, name: str) -> _Outside:
        outside: _Outside = self._messages.get_message(*self._vertices.incidence[name])
        return outside


class _Outside:
    """The nodes outside a subtree: those outside its parent, and the contraction `sibling`.

    `labels` are the outer labels of the subtree. Each form is computed only if it is needed.
    """

    def __init__(
        self,
        parent: _Outside | ScaledTensor,
        sibling: ScaledTensor,
        labels: set[str],
        outputs: set[str],
        has_parent_gram: bool,
        policy: Rescaling | None,
    ) -> None:
        self._parent = parent
        self._sibling = sibling
        self._labels = labels
        self._outputs = outputs
        self._has_parent_gram = has_parent_gram
        source = parent.projection if isinstance(parent, _Outside) else parent
        conjugate = ScaledTensor(sibling.array.conj(), sibling.labels, sibling.exponent)
        self.projection: ScaledTensor = _contract_keeping([source, conjugate], labels, policy)

    @cached_property
    def factor(self) -> ScaledTensor:
        """The contraction of the outside nodes."""
        if not isinstance(self._parent, _Outside):
            return self._sibling
        return _contract_keeping([self._parent.factor, self._sibling], self._labels | self._outputs)

    @cached_property
    def gram(self) -> ScaledTensor:
        """The contraction of `factor` with its conjugate over the outputs that only it has."""
        if isinstance(self._parent, _Outside) and self._has_parent_gram:
            tensors = [self._parent.gram, self._sibling]
        else:
            tensors = [self.factor]
        tensors.append(tensors[-1].build_bra(self._outputs))
        return _contract_keeping(tensors, {*self._labels, *map(tag_bra, self._labels)})


class _Vertices:
    """The tree. It is apart from the cache so that the two form no reference cycle.

    A leaf has its node's name, and the edge above a vertex has the name of that vertex.
    """

    def __init__(self, x: Scaled, policy: Rescaling | None, context: SweepContext) -> None:
        self.policy = policy
        self.nodes = context.nodes
        self.structure = context.structure
        self.outputs = set(self.structure.outputs)
        self.target = ScaledTensor(x.mantissa, self.structure.outputs, x.exponent)
        self.names = list(self.nodes)
        self.incidence: dict[Any, tuple[Any, Any]] = {}
        self.outer_labels: dict[Any, set[str]] = {}
        plan = plan_dimension_tree(assemble_network(dict(self.nodes), self.structure.outputs))
        self.uses_gram: dict[Any, bool] = {}
        self._add_subtree(plan.root)

    def _add_subtree(self, tree: Branch | int) -> Any:
        names = [self.names[index] for index in iterate_leaves(tree)]
        vertex: Any = names[0]
        if isinstance(tree, Branch):
            vertex = len(self.uses_gram)
            self.uses_gram[vertex] = tree.uses_gram
            for child in map(self._add_subtree, (tree.first, tree.second)):
                self.incidence[child] = vertex, child
        self.outer_labels[vertex] = set(self.structure.list_outer_labels(names))
        return vertex

    def compute_message(self, vertex: Any, edge: Any, incoming: dict[Any, Any]) -> Any:
        """Return a `ScaledTensor` toward the root, or an `_Outside` away from it."""
        if not isinstance(vertex, int):
            return ScaledTensor.from_node(vertex, self.nodes[vertex], Rescaling.LAZY)
        labels = self.outer_labels[edge]
        if edge == vertex:
            return _contract_keeping(list(incoming.values()), labels, self.policy)
        parent = incoming.pop(vertex, self.target)
        (sibling,) = incoming.values()
        return _Outside(parent, sibling, labels, self.outputs, self.uses_gram[vertex], self.policy)


def _contract_keeping(
    tensors: list[ScaledTensor], kept_labels: set[Any], policy: Rescaling | None = Rescaling.LAZY
) -> ScaledTensor:
    labels = {label: None for tensor in tensors for label in tensor.labels if label in kept_labels}
    return contract_tensors(tensors, tuple(labels), policy)


def _permute_to_labels(tensor: ScaledTensor, labels: Sequence[Hashable]) -> Scaled:
    axes = find_permutation(tensor.labels, labels)
    return Scaled(permute_axes(tensor.array, axes), tensor.exponent)
