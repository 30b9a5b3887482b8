"""The key of the plan cache."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple


class Signature(NamedTuple):
    """A structure with its labels numbered in order of appearance, as the key of the plan cache.

    It is not a second form of `Structure`: it has no names, positions or symbolic sizes, so that
    all einsums that differ only in those share one plan.

    Attributes
    ----------
    inputs : tuple of tuple of int
        The label of each axis of each operand.
    output : tuple of int
        The label of each axis of the result.
    sizes : tuple of int
        The size of each label.
    """

    inputs: tuple[tuple[int, ...], ...]
    output: tuple[int, ...]
    sizes: tuple[int, ...]

    @classmethod
    def from_labels(
        cls,
        labels: Iterable[Sequence[Hashable]],
        shapes: Iterable[Sequence[int]],
        output: Sequence[Hashable],
    ) -> Signature:
        """Return the signature of operands that have these `labels`, of any type, and `shapes`."""
        numbers: dict[Hashable, int] = {}
        inputs = []
        sizes = []
        for operand_labels, shape in zip(labels, shapes):
            for label, size in zip(operand_labels, shape):
                if label not in numbers:
                    numbers[label] = len(numbers)
                    sizes.append(size)
            inputs.append(tuple([numbers[label] for label in operand_labels]))
        return cls(tuple(inputs), tuple([numbers[label] for label in output]), tuple(sizes))
