"""An order of the cells of a grid, and folding an image along it."""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from tnet.backend.arrays import MAX_AXES, freeze_array, pad_array
from tnet.backend.conversion import read_array
from tnet.backend.namespaces import Array, to_numpy
from tnet.errors import ArgumentError
from tnet.memory.limits import require_memory
from tnet.validation import check_integers, is_integer

type Shape = int | Sequence[int]
"""The size of each axis of a grid. An integer stands for a grid with one axis."""

MAX_COORDINATE = 2**62
"""Coordinates stay below this, so that they and the grid's sides fit in 64-bit integers."""

BYTES_PER_COORDINATE = 40
"""Building a curve holds about five arrays of 64-bit integers with the shape of its points."""

BYTES_PER_PIXEL = 8
"""The memory check of `tensorize` assumes double precision."""


class Curve:
    """An order that visits every cell of a grid once.

    Parameters
    ----------
    points : array_like of int
        One row of indices for each cell, in visiting order.
    name : str, default "custom"
        The name in the `repr`.

    Attributes
    ----------
    points : ndarray of int
        The read-only indices, of shape (pixels, ndim).
    shape : tuple of int
        The sides of the grid.
    order : ndarray of int
        The row-major index of each point.
    name : str
        The name.

    Raises
    ------
    ArgumentError
        If `points` are not the cells of a grid, with indices from 0, once each.

    Examples
    --------
    >>> curve = Curve([(0, 0), (1, 0), (1, 1), (0, 1)])
    >>> curve.tensorize([[1, 2], [3, 4]], mode_size=2)
    array([[1, 3],
           [4, 2]])
    """

    def __init__(self, points: Array, name: str = "custom") -> None:
        self.points = freeze_array(_read_points(points))
        self.shape = tuple([int(column.max()) + 1 for column in self.points.T])
        self.name = name
        point_count = len(self.points)
        if math.prod(self.shape) != point_count:
            raise ArgumentError(
                f"points span a grid of shape {self.shape}, but there are {point_count} of "
                "them. A curve visits every cell once, with indices from 0."
            )
        self.order = freeze_array(np.ravel_multi_index(tuple(self.points.T), self.shape))
        self._inverse_order = np.full(point_count, -1)
        self._inverse_order[self.order] = np.arange(point_count)
        if self._inverse_order.min() < 0:
            is_repeated = self._inverse_order[self.order] != np.arange(point_count)
            cell = tuple(self.points[np.argmax(is_repeated)].tolist())
            raise ArgumentError(f"The cell {cell} is visited more than once.")

    def __len__(self) -> int:
        return len(self.order)

    def __repr__(self) -> str:
        return f"Curve({self.name}, {'×'.join(map(str, self.shape))})"

    def tensorize(self, image: Array, mode_size: Shape = 4) -> Array:
        """Read the pixels along the curve, pad them with zeros, and fold them into modes.

        The norm is kept, so an error relative to the tensor bounds the one on the image.

        Parameters
        ----------
        image : array_like
            An array of shape `self.shape`, with an optional trailing colour axis.
        mode_size : int or sequence of int, default 4
            One size for all modes, or a size for each. All but the last mode must be too few for
            the pixels, and all of them enough.

        Returns
        -------
        array
            A new tensor, with the coarsest mode first. A colour axis stays last.

        Raises
        ------
        ArgumentError
            If `image` has another shape, or `mode_size` does not fit the number of pixels.
        TooLargeError
            If the padded tensor does not fit in memory.

        Examples
        --------
        >>> Curve([2, 1, 0]).tensorize([1, 2, 3], mode_size=2)
        array([[3, 2],
               [1, 0]])
        """
        image = read_array(image, "The image")
        ndim = len(self.shape)
        if tuple(image.shape[:ndim]) != self.shape or image.ndim > ndim + 1:
            raise ArgumentError(
                f"The image has shape {tuple(image.shape)}, but the curve covers {self.shape}. "
                "Only one more axis, for colour, may follow."
            )
        mode_sizes = check_integers(mode_size, "mode_size", minimum=2)
        if is_integer(mode_size):
            mode_sizes *= self._count_modes(mode_sizes * MAX_AXES)
        if not mode_sizes or self._count_modes(mode_sizes) != len(mode_sizes):
            raise ArgumentError(
                f"Modes of sizes {mode_sizes} must just hold the {len(self)} pixels."
            )
        color_shape = tuple(image.shape[ndim:])
        shape = mode_sizes + color_shape
        require_memory(BYTES_PER_PIXEL * math.prod(shape), "The padded tensor", "Lower mode_size.")
        # PyTorch warns about an index array that is read-only.
        pixels = image.reshape((-1, *color_shape))[self.order.copy()]
        return pad_array(pixels, (math.prod(mode_sizes), *color_shape)).reshape(shape)

    def restore(self, tensor: Array) -> Array:
        """Invert `tensorize`.

        Parameters
        ----------
        tensor : array_like
            An array with the shape of a result of `tensorize`. Contract a network first.

        Returns
        -------
        array
            A new image of shape `self.shape`, followed by the colour axis if there is one.

        Raises
        ------
        ArgumentError
            If no call of `tensorize` gives that shape.

        Examples
        --------
        >>> Curve([2, 1, 0]).restore([[3, 2], [1, 0]])
        array([1, 2, 3])
        """
        tensor = read_array(tensor, "The tensor (use tnet.contract on a network)")
        mode_count = self._count_modes(tensor.shape)
        if not mode_count <= tensor.ndim <= mode_count + 1:
            raise ArgumentError(
                f"A tensor of shape {tuple(tensor.shape)} does not come from {self}."
            )
        color_shape = tuple(tensor.shape[mode_count:])
        pixels = tensor.reshape((-1, *color_shape))[self._inverse_order]
        return pixels.reshape(self.shape + color_shape)

    def _count_modes(self, sizes: Sequence[int]) -> int:
        """Return how many of the leading `sizes` are needed to hold every pixel."""
        capacities = itertools.accumulate(sizes, operator.mul)
        return 1 + sum(capacity < len(self) for capacity in capacities)


def read_shape(shape: Shape, description: str, max_ndim: int = MAX_AXES) -> tuple[int, ...]:
    """Return a user's `shape` as a tuple, if the grid has few enough axes and fits in memory."""
    sides = check_integers(shape, "shape")
    if not 1 <= len(sides) <= max_ndim:
        raise ArgumentError(
            f"A {description} has 1 to {max_ndim} axes, not {len(sides)}. "
            "Leave the colour axis out of shape."
        )
    byte_count = BYTES_PER_COORDINATE * len(sides) * math.prod(sides)
    require_memory(byte_count, f"A {description} of shape {sides}")
    return sides


def _read_points(points: Array) -> Array:
    """Return a user's `points` as a new matrix of integers."""
    if isinstance(points, Iterator):
        points = list(points)
    array = to_numpy(read_array(points, "points"))
    if array.ndim == 1:
        array = array[:, None]
    kind = array.dtype.kind
    is_integral = kind in "iu" or (kind == "f" and (np.modf(array)[0] == 0).all())
    is_matrix = array.ndim == 2 and array.size > 0
    if not (is_integral and is_matrix and 0 <= array.min() <= array.max() < MAX_COORDINATE):
        raise ArgumentError("points must be rows of whole numbers from 0, one row for each cell.")
    return array.astype(np.intp)
