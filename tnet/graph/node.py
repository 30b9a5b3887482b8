"""Nodes and edges."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tnet.backend.arrays import copy_array
from tnet.backend.conversion import read_array
from tnet.backend.namespaces import Array
from tnet.errors import ArgumentTypeError, StructureError
from tnet.formatting import format_list
from tnet.graph.names import read_labels

Position = tuple[float, float]


class Part(NamedTuple):
    """The name, labels and position of a node before a merge, or after a split."""

    name: str
    labels: tuple[str, ...]
    pos: Position | None


class Node(NamedTuple):
    """A read-only array with one label for each axis.

    Attributes
    ----------
    array : array
        The values.
    labels : tuple of str
        The label of each axis.
    pos : tuple of float or None
        The position in a drawing, if that is fixed.
    isometry : str or None
        The label toward which the node is known to be an isometry: as a matrix from its other
        axes to that one, it has orthonormal columns.
    parts : tuple or None
        The two nodes that it was merged from, so that a split can restore them.
    """

    array: Array
    labels: tuple[str, ...]
    pos: Position | None = None
    isometry: str | None = None
    parts: tuple[Part, Part] | None = None

    def get_size(self, label: str) -> int:
        """Return the size of one axis.

        Parameters
        ----------
        label : str
            One of `labels`.

        Returns
        -------
        int
            The size of the first axis with that label.
        """
        return int(self.array.shape[self.labels.index(label)])

    def rename_labels(self, renaming: Mapping[str, str]) -> Node:
        """Return the node with other labels.

        Parameters
        ----------
        renaming : mapping of str to str
            The new label for each old one that changes.

        Returns
        -------
        Node
            A node that shares the array.
        """
        labels = tuple([renaming.get(label, label) for label in self.labels])
        isometry = None if self.isometry is None else renaming.get(self.isometry, self.isometry)
        return Node(self.array, labels, self.pos, isometry)

    def __repr__(self) -> str:
        axes = format_list(f"{label}:{size}" for label, size in zip(self.labels, self.array.shape))
        return f"Node({axes})"


class Edge(NamedTuple):
    """A label of a network.

    Attributes
    ----------
    label : str
        The label.
    size : int
        The size of each axis that has it.
    nodes : tuple of str
        The names of the nodes that hold it, once for each axis.
    """

    label: str
    size: int
    nodes: tuple[str, ...]


def read_node(name: str, argument: Any, copy: bool) -> Node:
    """Return the node for a user's `(array, labels)`, `(array, labels, pos)` or `Node`.

    An isometry mark is dropped, since it cannot be trusted.
    """
    is_sequence = isinstance(argument, (tuple, list))
    if not is_sequence or not (2 <= len(argument) <= 3 or type(argument) is Node):
        raise ArgumentTypeError(
            f"Node {name!r} must be (array, labels) or (array, labels, pos), "
            f"such as (a, 'i j'), not a {type(argument).__name__}."
        )
    array = argument[0]
    labels = read_labels(argument[1])
    if type(array) is not np.ndarray or array.dtype.char not in "dfDF":
        array = read_array(array, f"Node {name!r}")
    if len(labels) != array.ndim:
        hint = " A string of labels is split on spaces." if isinstance(argument[1], str) else ""
        raise StructureError(
            f"Node {name!r} has {array.ndim} axes but {len(labels)} labels "
            f"({format_list(labels)}).{hint}"
        )
    if 0 in array.shape:
        empty = labels[array.shape.index(0)]
        raise StructureError(f"Label {empty!r} has size 0 on node {name!r}. Sizes start at 1.")
    if copy:
        array = copy_array(array)
    elif isinstance(array, np.ndarray):
        array = array.view()  # The view becomes read-only; the caller's array stays writable.
    return Node(array, labels, read_position(name, argument[2]) if len(argument) > 2 else None)


def read_position(name: str, pos: Any) -> Position | None:
    """Return a user's position for node `name` as two finite floats, or None."""
    if pos is None:
        return None
    try:
        x, y = map(float, pos)
    except TypeError, ValueError:
        x = y = math.nan
    if not math.isfinite(x + y):
        raise ArgumentTypeError(f"The position of {name!r} must be two numbers, not {pos!r}.")
    return x, y
