"""Matplotlib figures, and the artists that show a scene on their axes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
lazy from matplotlib import pyplot

from tnet.backend.namespaces import Array
from tnet.diagram.formulas import convert_to_mathtext
from tnet.diagram.geometry import Box, sample_curve
from tnet.diagram.scene import Glyph, Scene, Text, Wire
from tnet.diagram.text import make_font
from tnet.diagram.theme import compute_background

OFFSCREEN_DPI = 100
"""The resolution of an animation, at which the smallest font is still legible."""

CURVE_SAMPLE_COUNT = 32
"""A polyline with this many vertices looks smooth at the size of an arc or a loop."""

WIRE_ZORDER = 2
GLYPH_ZORDER = 3
TEXT_ZORDER = 4
"""Glyphs cover the ends of their wires, and everything covers a background image."""

TEXT_BOX_STYLE = "round,pad=0.08"
"""The gap that a text leaves in its wire. The padding is in units of the font size."""


def make_pyplot_figure(inches: tuple[float, float], layout: str = "none") -> Figure:
    """Return a figure that pyplot manages, so that a notebook or `pyplot.show` displays it."""
    return pyplot.figure(figsize=inches, layout=layout)


def make_offscreen_figure(inches: tuple[float, float], background: str) -> Figure:
    """Return a figure to print through its canvas, which ignores the `savefig.*` settings."""
    figure = Figure(inches, OFFSCREEN_DPI, facecolor=background, frameon=True)
    figure.set_layout_engine("none")
    return figure


def measure_box(box: Box, scale: float) -> tuple[float, float]:
    """Return the width and height of `box` in inches, at `scale` inches per unit."""
    return box.width * scale, box.height * scale


def measure_axes(ax: Axes) -> tuple[float, float]:
    """Return the width and height of `ax` in inches, before any change of its aspect ratio."""
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    return box.width / ax.figure.dpi, box.height / ax.figure.dpi


def paint_scene(scene: Scene, ax: Axes, bounds: Box) -> None:
    """Add `scene` to `ax` as two collections and its texts, with the view centred on `bounds`."""
    ax.add_collection(_build_wire_collection(scene.wires), autolim=False)
    ax.add_collection(_build_glyph_collection(scene.glyphs), autolim=False)
    # The view has the scale of the scene, or a smaller one with the fonts reduced to match.
    axes_width, axes_height = measure_axes(ax)
    scene_width, scene_height = measure_box(bounds, scene.scale)
    reduction = min(1.0, axes_width / scene_width, axes_height / scene_height)
    for text in scene.texts:
        _paint_text(text, ax, text.font_size * reduction)
    x = (bounds.left + bounds.right) / 2
    y = (bounds.bottom + bounds.top) / 2
    half_width = axes_width / (2 * scene.scale * reduction)
    half_height = axes_height / (2 * scene.scale * reduction)
    ax.set(
        xlim=(x - half_width, x + half_width),
        ylim=(y - half_height, y + half_height),
        aspect="equal",
    )
    ax.set_axis_off()


def _build_wire_collection(wires: list[Wire]) -> LineCollection:
    line_styles = ["--" if wire.is_dashed else "-" for wire in wires]
    return LineCollection(
        [_to_coordinates(sample_curve(wire.points, CURVE_SAMPLE_COUNT)) for wire in wires],
        colors=[wire.color for wire in wires],
        linewidths=[wire.line_width for wire in wires],
        linestyles=line_styles if "--" in line_styles else "-",
        capstyle="round",
        zorder=WIRE_ZORDER,
    )


def _build_glyph_collection(glyphs: list[Glyph]) -> PolyCollection:
    return PolyCollection(
        [_to_coordinates(glyph.compute_outline()) for glyph in glyphs],
        facecolors=[glyph.fill_color for glyph in glyphs],
        edgecolors=[glyph.outline_color for glyph in glyphs],
        linewidths=[glyph.line_width for glyph in glyphs],
        joinstyle="round",
        zorder=GLYPH_ZORDER,
    )


def _paint_text(text: Text, ax: Axes, font_size: float) -> None:
    box = None
    if text.is_on_wire:
        box = {"boxstyle": TEXT_BOX_STYLE, "facecolor": compute_background(ax), "linewidth": 0}
    ax.text(
        text.center.real,
        text.center.imag,
        convert_to_mathtext(text.content) if text.is_math else text.content,
        fontproperties=make_font(font_size),
        color=text.color,
        ha="center",
        va="center_baseline",
        zorder=TEXT_ZORDER,
        parse_math=text.is_math,
        usetex=False,
        bbox=box,
    )


def _to_coordinates(points: Any) -> Array:
    return np.asarray(points, complex).view(float).reshape(-1, 2)
