"""Several diagrams at one scale, as the panels of a figure or as a GIF file."""

import base64
import io
import math
import os
from pathlib import Path
from typing import NamedTuple

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from tnet.diagram.compose import MAX_FIGURE_INCHES, Style, build_scene, fit_viewport
from tnet.diagram.geometry import Box, Positions, compute_bounding_box, merge_boxes
from tnet.diagram.graph import DiagramGraph
from tnet.diagram.layout import compute_crowding, compute_spacing
from tnet.diagram.painting import (
    make_offscreen_figure,
    make_pyplot_figure,
    measure_box,
    paint_scene,
)
from tnet.diagram.scene import Scene
from tnet.diagram.text import LITERAL_TEXT_OPTIONS, make_font, replace_control_characters
from tnet.diagram.theme import compute_background, select_theme
from tnet.errors import ArgumentError
from tnet.formatting import format_bytes
from tnet.validation import check_integer, check_nonnegative

TITLE_FONT_SIZE = 10.5
TITLE_PADDING = 3
"""In points."""

TITLE_HEIGHT = 0.34
TITLE_CHARACTER_WIDTH = 0.09
"""The inches that are reserved for a title's line, and for each of its characters."""

PANEL_EXTRA_WIDTH = 0.25
PANEL_EXTRA_HEIGHT = 0.1
"""The inches that separate neighbouring panels."""

MIN_PANEL_SPACING_INCHES = 0.9
"""By default, a row has as many panels as leave this distance between neighbouring nodes."""

MAX_ANIMATION_INCHES = (8, 6)
"""The largest width and height of the diagram in an animation."""

GIF_COLOR_COUNT = 64
"""Enough for the palette and its antialiasing. More colours make a larger file."""


class Frame(NamedTuple):
    """One diagram of a sequence."""

    diagram: DiagramGraph
    positions: Positions
    title: str
    style: Style


class Animation:
    """A GIF image, which a notebook displays. `data` holds its bytes."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def __repr__(self) -> str:
        return f"Animation of {format_bytes(len(self.data))}"

    def _repr_html_(self) -> str:
        return f'<img src="data:image/gif;base64,{base64.b64encode(self.data).decode()}">'


class _Panels(NamedTuple):
    """The scene of each frame, the box that contains them all, and the inches of one panel."""

    scenes: list[Scene]
    bounds: Box
    width: float
    height: float


def draw_frames(frames: list[Frame], columns: int | None) -> Figure:
    """Return a figure with a panel for each frame, in a user's number of `columns`."""
    if columns is None:
        columns = _select_column_count(frames)
    column_count = min(check_integer(columns, "columns"), len(frames))
    row_count = math.ceil(len(frames) / column_count)
    max_width, max_height = MAX_FIGURE_INCHES
    panels = _build_panels(frames, (max_width / column_count, max_height / 2))
    figure = make_pyplot_figure((column_count * panels.width, row_count * panels.height))
    for k, (frame, scene) in enumerate(zip(frames, panels.scenes)):
        row, column = divmod(k, column_count)
        cell = (column / column_count, 1 - (row + 1) / row_count, 1 / column_count, 1 / row_count)
        _paint_panel(figure, cell, scene, panels.bounds, frame.title)
    return figure


def write_gif(frames: list[Frame], path: str | os.PathLike[str], seconds: float) -> Animation:
    """Write a looping GIF file that shows each frame for `seconds`, and return its contents."""
    if not os.fspath(path).lower().endswith(".gif"):
        raise ArgumentError(
            f"An animation is a GIF file, so path must end in .gif, not {os.fspath(path)!r}."
        )
    animation = render_gif(frames, seconds)
    Path(path).write_bytes(animation.data)
    return animation


def render_gif(frames: list[Frame], seconds: float) -> Animation:
    """Return a looping GIF image that shows each frame for `seconds`."""
    milliseconds = round(1000 * check_nonnegative(seconds, "seconds"))
    panels = _build_panels(frames, MAX_ANIMATION_INCHES)
    images = []
    for frame, scene in zip(frames, panels.scenes):
        figure = make_offscreen_figure((panels.width, panels.height), compute_background())
        _paint_panel(figure, (0, 0, 1, 1), scene, panels.bounds, frame.title)
        pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
        image = Image.frombytes("RGBA", size, pixels).convert("RGB")
        images.append(image.quantize(GIF_COLOR_COUNT, Image.Quantize.FASTOCTREE))
    buffer = io.BytesIO()
    images[0].save(
        buffer, "GIF", save_all=True, append_images=images[1:], duration=milliseconds, loop=0
    )
    return Animation(buffer.getvalue())


def _select_column_count(frames: list[Frame]) -> int:
    """Return the fewest columns that give the fewest rows within the width of a figure."""
    box = compute_bounding_box(_list_points(frames))
    panel_width = MIN_PANEL_SPACING_INCHES * (box.width / compute_spacing(frames[0].positions) + 2)
    max_width, _ = MAX_FIGURE_INCHES
    row_count = math.ceil(len(frames) / max(1, int(max_width / panel_width)))
    return math.ceil(len(frames) / row_count)


def _list_points(frames: list[Frame]) -> list[complex]:
    return [point for frame in frames for point in frame.positions.values()]


def _build_panels(frames: list[Frame], max_inches: tuple[float, float]) -> _Panels:
    spacing = min(compute_spacing(frame.positions) for frame in frames)
    crowding = max(compute_crowding(frame.diagram, frame.positions) for frame in frames)
    viewport = fit_viewport(_list_points(frames), spacing, crowding, max_inches)
    theme = select_theme(compute_background())
    scenes = [
        build_scene(frame.diagram, frame.style, frame.positions, viewport, theme)
        for frame in frames
    ]
    bounds = merge_boxes([scene.compute_bounds() for scene in scenes])
    width, height = measure_box(bounds, viewport.scale)
    title_width = TITLE_CHARACTER_WIDTH * max(len(frame.title) for frame in frames)
    return _Panels(
        scenes,
        bounds,
        width=max(width, title_width) + PANEL_EXTRA_WIDTH,
        height=height + TITLE_HEIGHT + PANEL_EXTRA_HEIGHT,
    )


def _paint_panel(
    figure: Figure, cell: tuple[float, float, float, float], scene: Scene, bounds: Box, title: str
) -> None:
    """Add axes for `scene`, under `title`, within `cell`, which is in fractions of the figure."""
    left, bottom, width, height = cell
    ax = figure.add_axes((left, bottom, width, height - TITLE_HEIGHT / figure.get_figheight()))
    paint_scene(scene, ax, bounds)
    ax.set_title(
        "\n".join(map(replace_control_characters, title.split("\n"))),
        loc="center",
        y=1,
        pad=TITLE_PADDING,
        fontproperties=make_font(TITLE_FONT_SIZE),
        color=select_theme(compute_background(ax)).ink,
        **LITERAL_TEXT_OPTIONS,
    )
