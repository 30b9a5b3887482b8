"""Curves that cross a box by crossing smaller boxes. Each size of box is computed only once.

A Hilbert block of sides (width, height, depth) starts at the origin and ends at (width − 1, 0, 0).
By the colours of a chessboard, steps between neighbours can do that only if the width is even or
all sides are odd, so every subdivision is chosen to keep one of the two true.
"""

from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.curves.curve import Curve, Shape, read_shape
from tnet.errors import ArgumentError

X, Y, Z = np.eye(3, dtype=np.intp)
"""The unit vectors along a block's width, height and depth."""

MAX_ASPECT_RATIO = 1.5
"""Halving a side that is longer than this, relative to another, brings their ratio nearer to 1."""

type Box = tuple[int, int, int]
"""The width, height and depth of a block."""


class _SubBlock(NamedTuple):
    """A Hilbert block within a larger one: its sides, their directions, and its first cell."""

    box: Box
    directions: tuple[Array, Array, Array]
    start: Array | int


def hilbert(shape: Shape) -> Curve:
    """Return the Hilbert curve, on any rectangle or box. Consecutive cells are always neighbours.

    Parameters
    ----------
    shape : int or sequence of int
        One to three sides, which need not be powers of two.

    Returns
    -------
    Curve
        The order of the cells.

    Raises
    ------
    ArgumentError
        If a side is not a positive integer, or there are more than three.
    TooLargeError
        If the points do not fit in memory.

    References
    ----------
    D. Hilbert, "Über die stetige Abbildung einer Linie auf ein Flächenstück", Mathematische
    Annalen, 1891.

    Examples
    --------
    >>> hilbert((4, 4)).order
    array([ 0,  4,  5,  1,  2,  3,  7,  6, 10, 11, 15, 14, 13,  9,  8, 12])
    """
    sides = read_shape(shape, "Hilbert curve", max_ndim=3)
    padded_sides = (*sides, 1, 1)[:3]
    axes = _sort_axes(padded_sides)
    width, height, depth = (padded_sides[axis] for axis in axes)
    points = _build_hilbert_block((width, height, depth), {})
    return Curve(points[:, np.argsort(axes)[: len(sides)]], "hilbert")


def moore(shape: Shape) -> Curve:
    """Return a closed Hilbert curve, for rings: the last cell is a neighbour of the first.

    If both sides are odd, one step has to be diagonal.

    Parameters
    ----------
    shape : int or sequence of int
        The two sides of a rectangle.

    Returns
    -------
    Curve
        The order of the cells.

    Raises
    ------
    ArgumentError
        If there are not two sides, or one is below 2.
    TooLargeError
        If the points do not fit in memory.

    References
    ----------
    E. H. Moore, "On certain crinkly curves", Transactions of the American Mathematical Society,
    1900.

    Examples
    --------
    >>> moore((2, 4)).order
    array([0, 1, 2, 3, 7, 6, 5, 4])
    """
    sides = read_shape(shape, "Moore curve", max_ndim=2)
    if len(sides) < 2 or min(sides) < 2:
        raise ArgumentError(f"A closed curve needs two sides of at least 2, not {sides}.")
    axes = _sort_axes(sides)
    width, height = (sides[axis] for axis in axes)
    half = height // 2
    cache: dict[Box, Array] = {}
    forward = _build_hilbert_block((width, half, 1), cache) * (1, -1, 1) + (half - 1) * Y
    backward = _build_hilbert_block((width, height - half, 1), cache)[::-1] + half * Y
    return Curve(np.concatenate([forward, backward])[:, axes], "moore")


def peano(shape: Shape) -> Curve:
    """Return the Peano curve, which subdivides by thirds. Consecutive cells are always neighbours.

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

    References
    ----------
    G. Peano, "Sur une courbe, qui remplit toute une aire plane", Mathematische Annalen, 1890.

    Examples
    --------
    >>> peano((3, 3)).order
    array([0, 1, 2, 5, 4, 3, 6, 7, 8])
    """
    sides = read_shape(shape, "Peano curve", max_ndim=2)
    height, width = (*sides, 1)[:2]
    if height % 2 or width % 2:
        points = _build_peano_block(height, width, {})
    else:
        odd_half = (height // 2) | 1
        points = _stack_peano_blocks([odd_half, height - odd_half], width, {})
    return Curve(points[:, : len(sides)], "peano")


def _sort_axes(sides: tuple[int, ...]) -> list[int]:
    """Return the axes with even sides before odd ones, and otherwise the longest first."""
    return sorted(range(len(sides)), key=lambda axis: (sides[axis] % 2, -sides[axis]))


def _build_hilbert_block(box: Box, cache: dict[Box, Array]) -> Array:
    """Return the points of a block, with three coordinates each."""
    if box in cache:
        return cache[box]
    width, height, depth = box
    if height == depth == 1:
        points = np.arange(width)[:, None] * X
    elif box == (3, 2, 1):  # Only a closed curve on odd sides has this block.
        points = np.array([0 * X, Y, X + Y, 2 * X + Y, X, 2 * X])
    elif _should_swap_height_and_depth(box):
        points = _build_hilbert_block((width, depth, height), cache)[:, (0, 2, 1)]
    else:
        parts = [
            _build_hilbert_block(block.box, cache) @ np.array(block.directions) + block.start
            for block in _list_sub_blocks(box)
        ]
        points = np.concatenate(parts)
    cache[box] = points
    return points


def _allows_octants(box: Box) -> bool:
    """Return whether all three sides can be halved at once."""
    width, height, depth = box
    has_square_section = max(height, depth) <= MAX_ASPECT_RATIO * min(height, depth)
    return width % 2 == 0 and has_square_section and (height % 2 == 0 or depth % 2 == 0)


def _should_swap_height_and_depth(box: Box) -> bool:
    _, height, depth = box
    if _allows_octants(box):
        return (depth % 2, -depth) > (height % 2, -height)
    return depth > height


def _list_sub_blocks(box: Box) -> list[_SubBlock]:
    """Return the two, five or three blocks that a block is divided into, in visiting order."""
    width, height, depth = box
    x, y, z = map(_compute_even_half, box)  # The coordinates of the dividing planes.
    x = min(x, width - 1)
    if width > MAX_ASPECT_RATIO * max(height, depth):
        return [
            _SubBlock((x, height, depth), (X, Y, Z), 0),
            _SubBlock((width - x, height, depth), (X, Y, Z), x * X),
        ]
    end = (width - 1) * X
    if _allows_octants(box) and (height > 2 or width == depth == 2):
        back = (depth - 1) * Z
        return [
            _SubBlock((y, z, x), (Y, Z, X), 0),
            _SubBlock((depth, x, height - y), (Z, X, Y), y * Y),
            _SubBlock((width, y, depth - z), (X, -Y, -Z), (y - 1) * Y + back),
            _SubBlock((depth, width - x, height - y), (-Z, -X, Y), end + y * Y + back),
            _SubBlock((y, z, width - x), (-Y, Z, -X), end + (y - 1) * Y),
        ]
    return [
        _SubBlock((y, x, depth), (Y, X, Z), 0),
        _SubBlock((width, height - y, depth), (X, Y, Z), y * Y),
        _SubBlock((y, width - x, depth), (-Y, -X, Z), end + (y - 1) * Y),
    ]


def _compute_even_half(side: int) -> int:
    """Return `side // 2`, rounded up to an even number if `side` exceeds 2."""
    half = side // 2
    return half + half % 2 if side > 2 else half


def _build_peano_block(height: int, width: int, cache: dict[tuple[int, int], Array]) -> Array:
    """Return the points from one corner to the opposite one, which requires an odd side."""
    if height < width:
        return _build_peano_block(width, height, cache)[:, ::-1]
    if (height, width) not in cache:
        if width == 1:
            points = np.arange(height)[:, None] * np.array([1, 0])
        else:
            odd_third = ((height - 1) // 3) | 1
            heights = [odd_third, height - 2 * odd_third, odd_third]
            points = _stack_peano_blocks(heights, width, cache)
        cache[height, width] = points
    return cache[height, width]


def _stack_peano_blocks(
    heights: list[int], width: int, cache: dict[tuple[int, int], Array]
) -> Array:
    """Return the points of two or three blocks below each other, with the second mirrored."""
    blocks = [
        _build_peano_block(height, width, cache) + np.array([sum(heights[:index]), 0])
        for index, height in enumerate(heights)
    ]
    blocks[1][:, 1] = width - 1 - blocks[1][:, 1]
    return np.concatenate(blocks)
