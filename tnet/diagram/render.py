"""One diagram on matplotlib axes, or as SVG."""

import io
from collections.abc import Mapping
from typing import Any, Unpack

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG

from tnet.backend.namespaces import Array
from tnet.diagram.compose import MAX_FIGURE_INCHES, Style, compose_scene
from tnet.diagram.geometry import Box, merge_boxes
from tnet.diagram.graph import read_diagram_graph
from tnet.diagram.painting import (
    make_offscreen_figure,
    make_pyplot_figure,
    measure_axes,
    measure_box,
    paint_scene,
)
from tnet.diagram.theme import compute_background, select_theme
from tnet.graph.network import Network
from tnet.graph.structure import Structure

IMAGE_OPACITY = 0.55
"""A background image is faded, so that wires are visible on its darkest pixels."""


def draw(
    net: Network | Structure | nx.Graph,
    ax: Axes | None = None,
    pos: Mapping[str, Any] | None = None,
    image: Array | None = None,
    **style: Unpack[Style],
) -> Axes:
    """Draw a network, a structure or a pattern.

    Trains, rings, trees and grids get their conventional layout. Any other graph gets a seeded
    force-directed one, which can take seconds for tens of nodes. No array is read.

    Parameters
    ----------
    net : Network, Structure or networkx.Graph
        What to draw. A symbolic size is shown like an integer, and an unknown size is omitted.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure that fits the diagram.
    pos : mapping of str to (float, float), optional
        Positions by node name, which are used as given. Other nodes are placed around them.
    image : array_like, optional
        An image to show beneath a pattern whose nodes are on its pixels.
    **style
        The options of `Style`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes. Save the diagram with `ax.figure.savefig(path)`.

    Raises
    ------
    ArgumentError
        If an option is unknown or invalid, or a text is not valid math under `math=True`.
    UnknownNameError
        If `pos` or an option refers to a node or label that `net` lacks.

    Examples
    --------
    >>> import tnet
    >>> ax = draw(tnet.random(tnet.patterns.ring(3), 2, rank=3), labels=False, sizes=False)
    >>> [text.get_text() for text in ax.texts]
    ['G0', 'G1', 'G2']
    >>> ax = draw(tnet.Structure({"U": "i r", "V": "r j"}, sizes={"i": 4, "r": "R"}))
    >>> [text.get_text() for text in ax.texts]
    ['U', 'V', 'i:4', 'j', 'r:R']
    """
    max_inches = MAX_FIGURE_INCHES if ax is None else measure_axes(ax)
    theme = select_theme(compute_background(ax))
    scene = compose_scene(read_diagram_graph(net, pos), style, max_inches, theme)
    bounds = scene.compute_bounds()
    if image is not None:
        bounds = merge_boxes([bounds, _compute_image_box(image)])
    if ax is None:
        ax = make_pyplot_figure(measure_box(bounds, scene.scale)).add_axes((0, 0, 1, 1))
    if image is not None:
        _paint_image(image, ax)
    paint_scene(scene, ax, bounds)
    return ax


def to_svg(net: Network | Structure) -> str:
    """Return the default diagram as an SVG document, without using pyplot.

    Its background is opaque, so it is legible in a notebook of any theme.
    """
    background = compute_background()
    scene = compose_scene(read_diagram_graph(net), {}, theme=select_theme(background))
    bounds = scene.compute_bounds()
    figure = make_offscreen_figure(measure_box(bounds, scene.scale), background)
    paint_scene(scene, figure.add_axes((0, 0, 1, 1)), bounds)
    buffer = io.StringIO()
    FigureCanvasSVG(figure).print_svg(buffer, metadata={"Date": None})  # type: ignore[no-untyped-call]
    return buffer.getvalue()


def _compute_image_box(image: Array) -> Box:
    """Return the box in which the pixel `image[row, column]` is centred at (column, -row)."""
    row_count, column_count = np.shape(image)[:2]
    return Box(-0.5, 0.5 - row_count, column_count - 0.5, 0.5)


def _paint_image(image: Array, ax: Axes) -> None:
    box = _compute_image_box(image)
    extent = (box.left, box.right, box.bottom, box.top)
    ax.imshow(
        image, "gray", origin="upper", extent=extent, alpha=IMAGE_OPACITY, interpolation="auto"
    )
