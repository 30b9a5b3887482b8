"""What an update rule sees at one step of a sweep."""

import math
from collections.abc import Callable, Container, Hashable
from functools import cached_property
from typing import Any, NamedTuple

from tnet.backend.arrays import freeze_array
from tnet.backend.conversion import read_array, unify_arrays
from tnet.backend.dtypes import get_precision, have_same_type
from tnet.backend.namespaces import Array
from tnet.contraction.operands import contract_arrays, tag_bra
from tnet.contraction.tensors import ScaledTensor, complete_output, contract_tensors
from tnet.errors import ArgumentError, StructureError
from tnet.graph.network import Network, require_network
from tnet.graph.node import Node
from tnet.linalg.scaled import (
    Scaled,
    compute_max_magnitude,
    extract_exponent,
)
from tnet.sweeping.context import Cache, Checkpoint, SweepContext
from tnet.sweeping.schedules import Move

MAX_RANGE_SHARE = 0.9
"""`Step.array` has the true scale while that takes less than this share of the exponent range."""


class _Contraction(NamedTuple):
    """The tensors and output labels that apply an operator, and an array of their common type."""

    factors: list[ScaledTensor]
    output: list[Hashable]
    reference_array: Array


class EffectiveOperator:
    """An operator, or the identity, in the basis that the nodes outside a step span.

    Attributes
    ----------
    tensors : list of ScaledTensor
        Its factors. They are open at `labels` and, toward the bra, at `tag_bra` of each.
    labels : tuple of str
        The labels of the arrays that it acts on.
    exponent : int
        The operator is `2**exponent` times what `apply_mantissa` and `build_matrix` give.
    """

    def __init__(
        self, tensors: list[ScaledTensor], step: Step, shared_labels: Container[str]
    ) -> None:
        self.tensors = tensors
        self.labels = step.labels
        self.exponent = sum([tensor.exponent for tensor in tensors])
        self._step_array = step.scaled.mantissa
        self._shared_labels = shared_labels

    @cached_property
    def _contraction(self) -> _Contraction:
        array = self._step_array
        if self.tensors and not have_same_type([array, self.tensors[-1].array]):
            array = unify_arrays([array, self.tensors[-1].array])[0]
        output = [k if k in self._shared_labels else tag_bra(k) for k in self.labels]
        tensors = [ScaledTensor(array, self.labels), *self.tensors]
        tensors, output = complete_output(tensors, output, array, array.shape)
        return _Contraction(tensors[1:], output, array)

    def apply_mantissa(self, array: Array) -> Array:
        """Apply the operator, without its exponent.

        Parameters
        ----------
        array : array
            Of the shape of `step.array`.

        Returns
        -------
        array
            The image, of the same shape.
        """
        factors, output, reference_array = self._contraction
        operands: list[tuple[Any, ...]] = [(array, self.labels), *factors]
        if type(array) is not type(reference_array) or array.dtype != reference_array.dtype:
            arrays = unify_arrays([operand[0] for operand in operands])
            operands = [(x, operand[1]) for x, operand in zip(arrays, operands)]
        return contract_arrays(operands, output)

    def build_matrix(self) -> Array:
        """Build the dense operator, without its exponent.

        Returns
        -------
        array
            The square matrix that acts on `step.array.reshape(-1)`.
        """
        factors, output, reference_array = self._contraction
        shape = tuple(reference_array.shape)
        tensors, labels = complete_output(
            factors, [*output, *self.labels], reference_array, 2 * shape
        )
        matrix = contract_tensors(tensors, labels, None).to_scaled().align_mantissa(self.exponent)
        return matrix.reshape(math.prod(shape), -1)


class Step:
    """One step of a sweep. It is valid only during the call that receives it.

    The environment methods use cached messages, so a whole sweep is linear in the node count on
    trees, rings and other narrow graphs. Pass the same `Network` object at each step.

    Attributes
    ----------
    nodes : tuple of str
        The one or two nodes under update.
    labels : tuple of str
        The labels of `array`.
    move : Move
        The node that the sweep leaves, the bond that it crosses, and the node that it goes to.
    scaled : Scaled
        Those nodes merged, with the scale of the whole network.
    """

    def __init__(
        self, checkpoint: Checkpoint, move: Move, nodes: tuple[str, ...], node: Node, exponent: int
    ) -> None:
        self.nodes = nodes
        self.labels = node.labels
        self.move = move
        self.scaled = Scaled(freeze_array(node.array), exponent)
        self._checkpoint = checkpoint
        self._operators: dict[Network | None, EffectiveOperator] = {}

    @cached_property
    def exponent(self) -> int:
        """The power of two that `array` lacks. It is 0 unless the scale is beyond the dtype."""
        mantissa, exponent = self.scaled
        if not exponent:
            return 0
        power = math.frexp(compute_max_magnitude(mantissa))[1] + exponent
        fits = abs(power) < MAX_RANGE_SHARE * get_precision(mantissa.dtype).max_exponent
        return 0 if fits else exponent

    @cached_property
    def array(self) -> Array:
        """The nodes under update, merged and read-only: on a tree, the orthogonality centre."""
        return freeze_array(self.scaled.align_mantissa(self.exponent))

    @property
    def before(self) -> dict[str, Node]:
        """The nodes under update, before the merge."""
        return {name: self._checkpoint.nodes[name] for name in self.nodes}

    @cached_property
    def network(self) -> Network:
        """The whole network before the merge. Reading it takes time linear in the node count."""
        return self._checkpoint.build_network()

    def get_environment(self, other: Network, scaled: bool = False) -> Any:
        """Return the gradient of `inner(other, network)` with respect to `array`.

        Parameters
        ----------
        other : Network
            A network of the same shape, on any graph.
        scaled : bool, default False
            Whether to return a `Scaled`, which has no limit on its magnitude.

        Returns
        -------
        array or Scaled
            E, with axes as `labels`, such that `inner(other, network) == (E * array).sum()`.

        Raises
        ------
        StructureError
            If the shapes differ.
        RangeError
            If E is beyond the range of the dtype and `scaled` is False.
        """
        mantissa, exponent = self.project_network(other)
        result = Scaled(mantissa.conj(), exponent + self.exponent)
        return result if scaled else result.value("The environment", "Pass scaled=True.")

    def project_network(self, other: Network) -> Scaled:
        """Contract a network with the conjugates of all nodes outside this step.

        Parameters
        ----------
        other : Network
            A network of the same shape, on any graph.

        Returns
        -------
        Scaled
            With axes as `labels`. On a tree it is the update that comes nearest to `other`.

        Raises
        ------
        StructureError
            If the shapes differ.
        """
        self._require_order(other, 1, "other")
        tensors = self._checkpoint.get_braket(other).list_tensors(self.nodes)
        output = list(map(tag_bra, self.labels))
        shape = self.scaled.mantissa.shape
        return contract_tensors(
            *complete_output(tensors, output, tensors[0].array, shape)
        ).to_scaled()

    def apply_operator(self, operator: Network | None, array: Array) -> Array:
        """Apply the effective operator of this step to an array.

        On a connected tree, its eigenvalues are those of `operator` in the span of the others.

        Parameters
        ----------
        operator : Network or None
            A square operator on any graph. None is the identity, whose effective operator is the
            Gram matrix of the other nodes: on a tree, the identity again.
        array : array_like
            Of the shape of `step.array`, or that flattened.

        Returns
        -------
        array
            The image, of the shape of `array`.

        Raises
        ------
        StructureError
            If `operator` does not act on the network's shape.
        ArgumentError
            If `array` has another shape.
        """
        effective = self.get_effective_operator(operator)
        array = read_array(array, "array")
        shape = tuple(self.scaled.mantissa.shape)
        if array.shape != shape and array.shape not in [(n := math.prod(shape),), (n, 1)]:
            raise ArgumentError(
                f"array has shape {tuple(array.shape)}, but the step's labels {self.labels} have "
                f"shape {shape}."
            )
        if not have_same_type([array, self.scaled.mantissa]):
            array = unify_arrays([array, self.scaled.mantissa])[0]
        mantissa, exponent = extract_exponent(array, "array")
        image = effective.apply_mantissa(mantissa.reshape(shape)).reshape(array.shape)
        advice = "Rescale `operator`, or use get_effective_operator()."
        return Scaled(image, exponent + effective.exponent).value("The image", advice)

    def get_effective_operator(self, operator: Network | None) -> EffectiveOperator:
        """Return the operator that `apply_operator` applies, with its exponent apart.

        Parameters
        ----------
        operator : Network or None
            A square operator on any graph, or None for the identity.

        Returns
        -------
        EffectiveOperator
            Its factors, a product with an array, and its dense matrix.

        Raises
        ------
        StructureError
            If `operator` does not act on the network's shape.
        """
        if not isinstance(operator, Hashable) or operator not in self._operators:
            if operator is not None:
                self._require_order(operator, 2, "operator")
            tensors = self._checkpoint.get_braket(operator).list_tensors(self.nodes)
            shared_labels = self._checkpoint.graph.outputs if operator is None else ()
            self._operators[operator] = EffectiveOperator(tensors, self, shared_labels)
        return self._operators[operator]

    def list_source_tensors(self, other: Network) -> list[ScaledTensor]:
        """Return the part of an environment that lies on the source's side of the move's bond.

        Bond expansion draws its new directions from this part. The network must be a tree.

        Parameters
        ----------
        other : Network
            A network of the same shape, or an operator on it.

        Returns
        -------
        list of ScaledTensor
            The messages to the source, then the nodes of `other` that are grouped with it. The
            summed labels of `other` are tagged by `tag_middle`.

        Raises
        ------
        StructureError
            If the shapes differ.
        """
        braket = self._checkpoint.get_braket(other)
        return braket.list_side_tensors(self.move.source, self.move.bond)

    def get_cache[C: Cache](self, factory: Callable[[SweepContext], C]) -> C:
        """Return a rule's own cache, which the sweep invalidates whenever nodes change.

        Parameters
        ----------
        factory : callable
            From a `SweepContext` to an object with `invalidate_nodes(names)`, such as a
            `MessageCache`. It is called once. The cache is freed with `factory`, so keep that
            object in the rule or its state.

        Returns
        -------
        object
            What `factory` returned.
        """
        return self._checkpoint.get_cache(factory)

    def _require_order(self, other: Network, copy_count: int, parameter_name: str) -> None:
        expected = copy_count * len(self._checkpoint.graph.outputs)
        if len(require_network(other).outputs) != expected:
            raise StructureError(
                f"{parameter_name} must have {expected} outputs, not {len(other.outputs)}."
            )
