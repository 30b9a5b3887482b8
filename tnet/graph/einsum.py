"""Networks from einsum strings."""

from collections import Counter
from typing import NamedTuple

from tnet.backend.conversion import read_array
from tnet.backend.namespaces import Array
from tnet.errors import ArgumentError, ArgumentTypeError
from tnet.graph.network import Network

MAX_QUOTED_LENGTH = 80
"""An error message quotes this many characters of a term, which is about one line."""


class _Term(NamedTuple):
    """The letters before an ellipsis, the ellipsis or an empty string, and the letters after."""

    prefix: str
    ellipsis: str
    suffix: str


def from_einsum(subscripts: str, *operands: Array, copy: bool = True) -> Network:
    """Build the network of an einsum string.

    Parameters
    ----------
    subscripts : str
        A string such as `"ab,bc->ac"`. Implicit outputs and ellipses mean what they mean in NumPy.
        The axes under an ellipsis broadcast, but a letter must have the same size everywhere.
    *operands : array_like
        One array for each input term.
    copy : bool, default True
        With False, the arrays are shared with the caller, who must not modify them afterwards.

    Returns
    -------
    Network
        Nodes `T0`, `T1`, …, with one label for each letter, and `e0`, `e1`, … for the axes under
        an ellipsis.

    Raises
    ------
    ArgumentError
        If `subscripts` is malformed, or does not match the number of operands or of their axes.
    StructureError
        If a letter has two sizes, or an output is unknown or repeated.

    Examples
    --------
    >>> import numpy as np
    >>> from_einsum("...ab,bc", np.ones((5, 2, 3)), np.ones((3, 4))).outputs
    ('e0', 'a', 'c')
    """
    if not isinstance(subscripts, str):
        raise ArgumentTypeError(
            f"subscripts must be a string like 'ab,bc->ac', not {subscripts!r}."
        )
    inputs, arrow, output = "".join(subscripts.split()).partition("->")
    texts = inputs.split(",")
    if len(texts) != len(operands):
        raise ArgumentError(f"subscripts has {len(texts)} terms, for {len(operands)} operands.")
    arrays = [read_array(operand, f"Operand {index}") for index, operand in enumerate(operands)]
    terms = [_parse_term(text) for text in texts]
    counts = [_count_ellipsis_axes(index, arrays[index], term) for index, term in enumerate(terms)]
    broadcast_labels = [f"e{axis}" for axis in range(max(counts))]
    label_lists = [
        [*term.prefix, *broadcast_labels[len(broadcast_labels) - count :], *term.suffix]
        for term, count in zip(terms, counts)
    ]
    nodes = _build_nodes(arrays, label_lists, broadcast_labels)
    if arrow:
        return Network(nodes, _read_output_term(output, broadcast_labels), copy=copy)
    letter_counts = Counter(inputs.replace(".", "").replace(",", ""))
    letters = sorted(letter for letter, count in letter_counts.items() if count == 1)
    return Network(nodes, broadcast_labels + letters, copy=copy)


def _parse_term(text: str) -> _Term:
    term = _Term(*text.partition("..."))
    for symbol in term.prefix + term.suffix:
        if symbol.isascii() and not symbol.isalpha():
            raise ArgumentError(
                f"{symbol!r} in the term {text[:MAX_QUOTED_LENGTH]!r} is not a letter."
            )
    return term


def _count_ellipsis_axes(index: int, array: Array, term: _Term) -> int:
    count: int = array.ndim - len(term.prefix) - len(term.suffix)
    if count < 0 or (count and not term.ellipsis):
        raise ArgumentError(
            f"Operand {index} has {array.ndim} axes, but its term is {''.join(term)!r}."
        )
    return count


def _build_nodes(
    arrays: list[Array], label_lists: list[list[str]], broadcast_labels: list[str]
) -> dict[str, tuple[Array, list[str]]]:
    """Return the nodes, without the axes of size 1 that broadcast against a larger size."""
    axis_lists = [list(zip(labels, array.shape)) for array, labels in zip(arrays, label_lists)]
    long_labels = {label for axes in axis_lists for label, size in axes if size > 1}
    stretched_labels = long_labels.intersection(broadcast_labels)
    nodes = {}
    for index, (array, axes) in enumerate(zip(arrays, axis_lists)):
        axes = [(label, size) for label, size in axes if size != 1 or label not in stretched_labels]
        shape = [size for _, size in axes]
        nodes[f"T{index}"] = (array.reshape(shape), [label for label, _ in axes])
    return nodes


def _read_output_term(text: str, broadcast_labels: list[str]) -> list[str]:
    term = _parse_term(text)
    if broadcast_labels and not term.ellipsis:
        raise ArgumentError("The operands have axes under '...', so the output needs '...' too.")
    return [*term.prefix, *broadcast_labels, *term.suffix]
