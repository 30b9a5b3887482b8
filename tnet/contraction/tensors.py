"""Arrays with labels and an exponent, and their contraction."""

import math
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tnet.backend.arrays import build_identity, permute_axes
from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array
from tnet.contraction.operands import (
    MAX_CACHED_OPERANDS,
    contract_arrays,
    contract_operands,
    tag_bra,
)
from tnet.graph.node import Node
from tnet.graph.topology import find_permutation
from tnet.linalg.scaled import Rescaling, Scaled, extract_exponent


class ScaledTensor(NamedTuple):
    """The value `array * 2**exponent`, with a hashable label for each axis.

    Attributes
    ----------
    array : array
        The mantissa.
    labels : tuple of hashable
        The label of each axis.
    exponent : int
        The power of two that all entries share.
    """

    array: Array
    labels: tuple[Any, ...]
    exponent: int = 0

    @classmethod
    def from_node(cls, name: str, node: Node, policy: Rescaling = Rescaling.EAGER) -> ScaledTensor:
        """Convert a node to an operand of `contract_tensors`.

        Parameters
        ----------
        name : str
            The node's name, for the error message.
        node : Node
            The node.
        policy : Rescaling, default EAGER
            When to move the array's scale to the exponent.

        Returns
        -------
        ScaledTensor
            A tensor with the node's value and labels.

        Raises
        ------
        NonFiniteError
            If the array holds NaN or infinity.
        """
        if node.isometry is not None and policy != Rescaling.ALWAYS:
            return cls(node.array, node.labels)  # Its spectral norm is 1.
        mantissa, exponent = extract_exponent(node.array, f"Node {name!r}", policy)
        return cls(mantissa, node.labels, exponent)

    def get_sizes(self, labels: Iterable[Hashable]) -> list[int]:
        """Return the sizes of some axes.

        Parameters
        ----------
        labels : iterable of hashable
            Their labels.

        Returns
        -------
        list of int
            The size of each.
        """
        return [self.array.shape[self.labels.index(label)] for label in labels]

    def to_scaled(self) -> Scaled:
        """Drop the labels.

        Returns
        -------
        Scaled
            The same value.
        """
        return Scaled(self.array, self.exponent)

    def rescale_mantissa(self, policy: Rescaling, description: str = "An array") -> ScaledTensor:
        """Move the scale of `array` to the exponent, if it is too large or too small.

        Parameters
        ----------
        policy : Rescaling
            When to do so.
        description : str, optional
            The subject of the error message.

        Returns
        -------
        ScaledTensor
            The same value.

        Raises
        ------
        NonFiniteError
            If the array holds NaN or infinity.
        """
        mantissa, exponent = extract_exponent(self.array, description, policy)
        return ScaledTensor(mantissa, self.labels, self.exponent + exponent)

    def rename_labels(self, renaming: Mapping[Any, Hashable]) -> ScaledTensor:
        """Replace some labels.

        Parameters
        ----------
        renaming : mapping
            The new label for each old one that changes.

        Returns
        -------
        ScaledTensor
            The same value.
        """
        labels = tuple([renaming.get(label, label) for label in self.labels])
        return ScaledTensor(self.array, labels, self.exponent)

    def build_bra(self, shared_labels: Container[Hashable] = ()) -> ScaledTensor:
        """Return the tensor's copy in the conjugate layer.

        Parameters
        ----------
        shared_labels : container, optional
            The labels that the two layers share.

        Returns
        -------
        ScaledTensor
            The conjugate, with `tag_bra` on all other labels.
        """
        labels = tuple([k if k in shared_labels else tag_bra(k) for k in self.labels])
        return ScaledTensor(self.array.conj(), labels, self.exponent)

    def unfold_rows(self, rows: Sequence[Hashable]) -> Array:
        """Unfold `array` into a matrix.

        Parameters
        ----------
        rows : sequence of hashable
            The labels that the rows run over.

        Returns
        -------
        array
            A matrix whose columns run over the other labels, in their order.
        """
        columns = [label for label in self.labels if label not in rows]
        array = permute_axes(self.array, find_permutation(self.labels, [*rows, *columns]))
        return array.reshape(math.prod(array.shape[: len(rows)]), -1)


def contract_tensors(
    tensors: Sequence[ScaledTensor],
    output: Sequence[Hashable],
    policy: Rescaling | None = Rescaling.EAGER,
) -> ScaledTensor:
    """Contract tensors by their labels, and add their exponents.

    Parameters
    ----------
    tensors : sequence of ScaledTensor
        Of moderate scale, as messages, `ScaledTensor.from_node` and this function give them. A
        product of a few such arrays cannot leave the range of floats, so only many are checked.
    output : sequence of hashable
        The labels of the result. All others are summed.
    policy : Rescaling or None, default EAGER
        When to rescale the result. None spares a pass over it.

    Returns
    -------
    ScaledTensor
        The contraction.

    Raises
    ------
    TooLargeError
        If it does not fit in memory.
    """
    exponent = sum([tensor.exponent for tensor in tensors])
    if len(tensors) > MAX_CACHED_OPERANDS:
        array, excess = contract_operands([tensor[:2] for tensor in tensors], output)
    elif policy is None:
        return ScaledTensor(contract_arrays(tensors, output), tuple(output), exponent)
    else:
        array, excess = extract_exponent(contract_arrays(tensors, output), "An array", policy)
    return ScaledTensor(array, tuple(output), exponent + excess)


def complete_output(
    tensors: Sequence[ScaledTensor],
    output: Sequence[Hashable],
    reference_array: Array,
    shape: Sequence[int],
) -> tuple[list[ScaledTensor], list[Hashable]]:
    """Return `tensors` and `output`, extended so that a contraction can give each output axis.

    The result has this `shape` and the type of `reference_array`. It is constant along a label that
    no tensor holds, and diagonal in one that `output` repeats.
    """
    present = {label for tensor in tensors for label in tensor.labels}
    tensors = list(tensors)
    labels = list(output)
    if tensors and len(present.intersection(labels)) == len(labels):
        return tensors, labels
    for axis, (label, size) in enumerate(zip(output, shape)):
        if label in labels[:axis]:
            labels[axis] = ("copy", axis)
            identity = build_identity(size, reference_array)
            tensors.append(ScaledTensor(identity, (label, labels[axis])))
        elif label not in present:
            tensors.append(ScaledTensor(convert_like([1] * size, reference_array), (label,)))
    return tensors or [ScaledTensor(convert_like(1, reference_array), ())], labels
