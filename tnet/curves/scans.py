"""Curves whose order has a closed form."""

import numpy as np

from tnet.backend.namespaces import Array
from tnet.curves.curve import Curve, Shape, read_shape


def raster(shape: Shape) -> Curve:
    """Return the row-major order: row by row, each from left to right.

    Parameters
    ----------
    shape : int or sequence of int
        The sides of a grid with any number of axes.

    Returns
    -------
    Curve
        The order of the cells.

    Raises
    ------
    ArgumentError
        If a side is not a positive integer.
    TooLargeError
        If the points do not fit in memory.

    Examples
    --------
    >>> raster((2, 3)).order
    array([0, 1, 2, 3, 4, 5])
    """
    return Curve(_build_coordinates(read_shape(shape, "raster curve")).T, "raster")


def snake(shape: Shape) -> Curve:
    """Return the order that reverses every other row, so that consecutive cells are neighbours.

    Parameters
    ----------
    shape : int or sequence of int
        The sides of a grid with any number of axes.

    Returns
    -------
    Curve
        The order of the cells.

    Raises
    ------
    ArgumentError
        If a side is not a positive integer.
    TooLargeError
        If the points do not fit in memory.

    Examples
    --------
    >>> snake((2, 3)).order
    array([0, 1, 2, 5, 4, 3])
    """
    sides = read_shape(shape, "snake curve")
    coordinates = _build_coordinates(sides)
    line_index = 0  # The row-major index over the earlier axes.
    for indices, side in zip(coordinates, sides):
        is_reversed = line_index % 2
        line_index = line_index * side + indices
        indices[:] = np.where(is_reversed, side - 1 - indices, indices)
    return Curve(coordinates.T, "snake")


def morton(shape: Shape) -> Curve:
    """Return the Z order, which interleaves the bits of the indices.

    Parameters
    ----------
    shape : int or sequence of int
        The sides of a grid with any number of axes.

    Returns
    -------
    Curve
        The order of the cells.

    Raises
    ------
    ArgumentError
        If a side is not a positive integer.
    TooLargeError
        If the points do not fit in memory.

    References
    ----------
    G. M. Morton, "A computer oriented geodetic data base and a new technique in file sequencing",
    IBM technical report, 1966.

    Examples
    --------
    >>> morton((2, 4)).order
    array([0, 1, 4, 5, 2, 3, 6, 7])
    """
    sides = read_shape(shape, "Morton curve")
    axis_codes = [np.zeros(side, np.int64) for side in sides]
    code_bit = 0
    for index_bit in range(max(sides).bit_length()):
        for codes in reversed(axis_codes):
            if len(codes) > 1 << index_bit:
                codes |= ((np.arange(len(codes)) >> index_bit) & 1) << code_bit
                code_bit += 1
    order = np.argsort(sum(np.ix_(*axis_codes)), axis=None)
    return Curve(_build_coordinates(sides).T[order], "morton")


def spiral(shape: Shape) -> Curve:
    """Return the order that runs clockwise and inward from the top left corner.

    Parameters
    ----------
    shape : int or sequence of int
        The sides of a rectangle, or the length of a line.

    Returns
    -------
    Curve
        The order of the cells.

    Raises
    ------
    ArgumentError
        If a side is not a positive integer, or there are more than two.
    TooLargeError
        If the points do not fit in memory.

    Examples
    --------
    >>> spiral((3, 3)).order
    array([0, 1, 2, 5, 8, 7, 6, 3, 4])
    """
    sides = read_shape(shape, "spiral curve", max_ndim=2)
    height, width = (1, *sides)[-2:]
    coordinates = _build_coordinates((height, width))
    rows, columns = coordinates
    depths = np.minimum.reduce([rows, columns, height - 1 - rows, width - 1 - columns])
    # At one depth, row + column rises along the top and right sides, and falls along the others.
    is_top_or_right = (rows == depths) | (columns == width - 1 - depths)
    keys = np.where(is_top_or_right, rows + columns, 2 * (height + width) - rows - columns)
    order = np.lexsort((keys, depths))
    return Curve(coordinates.T[order, -len(sides) :], "spiral")


def _build_coordinates(sides: tuple[int, ...]) -> Array:
    """Return the indices of all cells in row-major order, with one row for each axis."""
    return np.indices(sides).reshape(len(sides), -1)
