"""The colours that depend on whether the background is light or dark."""

from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb, to_rgba
from matplotlib.figure import SubFigure

from tnet.diagram import palette

LUMA_WEIGHTS = (0.3, 0.59, 0.11)
"""The weights of red, green and blue in perceived brightness (ITU-R BT.601)."""

MAX_DARK_LUMA = 0.5
"""Below mid-grey, a light foreground has more contrast than a dark one."""


class Theme(NamedTuple):
    """The colours of the elements that are drawn directly on the background."""

    ink: str
    muted: str
    grid: str
    colormap_range: tuple[float, float]
    """The interval of a dark-to-light colormap that contrasts with the background."""


LIGHT = Theme(palette.INK, palette.MUTED, "#E4E4E4", (0.0, 1.0))
DARK = Theme("#F5F5F5", "#CCCCCC", "#444444", (0.4, 1.0))


def is_dark(color: Any) -> bool:
    """Return whether a matplotlib colour needs a light foreground."""
    return bool(np.dot(to_rgb(color), LUMA_WEIGHTS) < MAX_DARK_LUMA)


def select_theme(background: str) -> Theme:
    """Return the theme that contrasts with the colour `background`."""
    return DARK if is_dark(background) else LIGHT


def compute_background(ax: Axes | None = None, includes_axes: bool = False) -> str:
    """Return the opaque colour of the figure of `ax`, or of a new figure.

    With `includes_axes`, the face of `ax` is the top layer. The colour behind a transparent figure
    is unknown, and is assumed to contrast with `rcParams["text.color"]`.
    """
    layers: list[Any] = [matplotlib.rcParams["figure.facecolor"]]
    if ax is not None:
        figure: Any = ax.figure
        patches = [figure.patch, ax.patch] if includes_axes else [figure.patch]
        while isinstance(figure, SubFigure):
            figure = figure.get_figure(root=False)
            patches.insert(0, figure.patch)
        layers = [patch.get_facecolor() for patch in patches if patch.get_visible()]
    color = np.ones(3) if is_dark(matplotlib.rcParams["text.color"]) else np.zeros(3)
    for *rgb, alpha in map(to_rgba, layers):
        color += alpha * (np.array(rgb) - color)
    return to_hex(tuple(color.clip(0, 1)))
