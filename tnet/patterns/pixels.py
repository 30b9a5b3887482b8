"""Patterns on the pixels of an image. Pixel k, in row-major order, is mode k."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
lazy import networkx as nx

from tnet.backend.namespaces import Array
from tnet.curves.curve import Curve, Shape, read_shape
from tnet.errors import ArgumentError
from tnet.memory.limits import require_memory
from tnet.patterns.basic import chain, compute_cell_position, ring
from tnet.validation import check_integers

MAX_PIXELS_PER_NODE = 4
"""A node's size is exponential in its pixels, so a larger window is halved into a subtree."""

BYTES_PER_WINDOW_PIXEL = 400
"""The memory that the graph's Python objects are assumed to take for each pixel of each window."""

LEVEL_HEIGHT = 0.7
"""Above a signal with one axis, a pooling node is drawn this much higher than its children."""


def along(curve: Curve | Array, closed: bool = False) -> nx.Graph:
    """Return a chain or a ring with one node on each pixel, in the order of a curve.

    Parameters
    ----------
    curve : Curve or array_like of int
        The curve, or its points.
    closed : bool, default False
        Join the last node to the first.

    Returns
    -------
    networkx.Graph
        Nodes `G0`, `G1`, …, each with the mode and position of its pixel. The graph's attribute
        `pixels` lists the positions of all pixels.

    Raises
    ------
    ArgumentError
        If the points are not the cells of a grid, once each.

    Examples
    --------
    >>> from tnet.curves import snake
    >>> [modes for _, modes in along(snake((2, 2))).nodes(data="modes")]
    [[0], [1], [3], [2]]
    """
    if not isinstance(curve, Curve):
        curve = Curve(curve)
    graph = ring(len(curve)) if closed else chain(len(curve))
    for name, mode, point in zip(graph, curve.order.tolist(), curve.points.tolist()):
        graph.nodes[name].update(modes=[mode], pos=compute_cell_position(point))
    graph.graph["pixels"] = _list_pixel_positions(curve.shape)
    return graph


def convolution(
    shape: Shape, kernel: Shape = 2, stride: Shape | None = None, padding: Shape = 0
) -> nx.Graph:
    """Return a binary tree that pools the windows of an image in pairs, along alternating axes.

    Windows at the border are clipped, so that every pixel is read. Where windows overlap, a mode
    is on several nodes. A window of more than four pixels is itself a subtree.

    Parameters
    ----------
    shape : int or sequence of int
        The one to three sides of the image.
    kernel : int or sequence of int, default 2
        The side of a window, for all axes or for each.
    stride : int or sequence of int, optional
        The distance between windows. By default, `kernel`.
    padding : int or sequence of int, default 0
        How far the first window starts before the border.

    Returns
    -------
    networkx.Graph
        Leaves `W0`, `W1`, … with the modes of their pixels, and pooling nodes `P0`, `P1`, …. The
        graph's attribute `pixels` lists the positions of all pixels.

    Raises
    ------
    ArgumentError
        If `stride` skips pixels, or `padding` is not less than `kernel`.
    TooLargeError
        If the graph does not fit in memory.

    Examples
    --------
    >>> [modes for _, modes in convolution(5, kernel=3, stride=2).nodes(data="modes")]
    [[0, 1, 2], [2, 3, 4], []]
    """
    sides = read_shape(shape, "convolution", max_ndim=3)
    kernels = check_integers(kernel, "kernel", len(sides))
    strides = kernels if stride is None else check_integers(stride, "stride", len(sides))
    paddings = check_integers(padding, "padding", len(sides), minimum=0)
    axis_windows = list(map(_list_windows, sides, kernels, strides, paddings))
    pixel_count = math.prod(sum(map(len, windows)) for windows in axis_windows)
    require_memory(BYTES_PER_WINDOW_PIXEL * pixel_count, "This pattern")
    tree = _PoolingTree(sides)
    names = [tree.add_window(box) for box in itertools.product(*axis_windows)]
    layer = np.array(names, object).reshape([len(windows) for windows in axis_windows])
    while layer.size > 1:
        layer = np.moveaxis(tree.pool_last_axis(layer), -1, 0)
    return tree.graph


class _PoolingTree:
    """The graph of `convolution` while it is built, from the windows to the root."""

    def __init__(self, sides: tuple[int, ...]) -> None:
        self.graph = nx.Graph(pixels=_list_pixel_positions(sides))
        self._modes = np.arange(math.prod(sides)).reshape(sides)
        self._is_one_dimensional = len(sides) == 1
        self._window_indices = itertools.count()
        self._pool_indices = itertools.count()

    def add_window(self, box: Sequence[range]) -> str:
        """Add a leaf or a subtree for the pixels in `box`, and return the name of its root."""
        lengths = list(map(len, box))
        if math.prod(lengths) > MAX_PIXELS_PER_NODE:
            axis = lengths.index(max(lengths))
            middle = (lengths[axis] + 1) // 2
            halves = [box[axis][:middle], box[axis][middle:]]
            children = [self.add_window([*box[:axis], half, *box[axis + 1 :]]) for half in halves]
            return self._add_parent(children)
        x, y = compute_cell_position([(indices[0] + indices[-1]) / 2 for indices in box])
        if self._is_one_dimensional:
            y += 1
        name = f"W{next(self._window_indices)}"
        self.graph.add_node(name, modes=self._modes[np.ix_(*box)].ravel().tolist(), pos=(x, y))
        return name

    def pool_last_axis(self, layer: Array) -> Array:
        """Pool an array of names in pairs along its last axis, and return the parents' names."""
        parents = [
            [self._add_parent(row[start : start + 2]) for start in range(0, len(row), 2)]
            for row in layer.reshape(-1, layer.shape[-1]).tolist()
        ]
        return np.array(parents, object).reshape(*layer.shape[:-1], -1)

    def _add_parent(self, children: Sequence[str]) -> str:
        """Add a node above two `children` and return its name. One child is returned itself."""
        if len(children) == 1:
            return children[0]
        xs, ys = zip(*(self.graph.nodes[child]["pos"] for child in children))
        y = max(ys) + LEVEL_HEIGHT if self._is_one_dimensional else sum(ys) / 2
        name = f"P{next(self._pool_indices)}"
        self.graph.add_node(name, modes=[], pos=(sum(xs) / 2, y))
        self.graph.add_edges_from((child, name) for child in children)
        return name


def _list_pixel_positions(sides: Sequence[int]) -> list[tuple[float, float]]:
    return [compute_cell_position(cell) for cell in itertools.product(*map(range, sides))]


def _list_windows(side: int, kernel: int, stride: int, padding: int) -> list[range]:
    """Return the indices of each window along one axis, clipped at the borders."""
    if padding >= kernel:
        raise ArgumentError(f"padding={padding} leaves a window of kernel={kernel} with no pixel.")
    if stride > kernel and kernel < side + padding:
        raise ArgumentError(f"stride={stride} skips pixels between windows of kernel={kernel}.")
    last_full_start = max(side + padding - kernel, -padding)
    starts = range(-padding, min(side, last_full_start + stride), stride)
    return [range(max(start, 0), min(start + kernel, side)) for start in starts]
