"""Plots of the numbers in a network, a plan, a comparison, a search or a training history."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from tnet.backend.namespaces import to_numpy
from tnet.contraction import planning
from tnet.contraction.planning import Plan
from tnet.diagram.painting import make_pyplot_figure
from tnet.diagram.palette import HIGHLIGHT, SERIES
from tnet.diagram.text import LITERAL_TEXT_OPTIONS, replace_control_characters
from tnet.diagram.theme import Theme, compute_background, select_theme
from tnet.errors import ArgumentTypeError
from tnet.graph.names import Labels, check_name, read_labels
from tnet.graph.network import Network, require_network
from tnet.graph.precision import detach_network
from tnet.graph.structure import Structure
from tnet.rewrites.bond_svd import spectra

PLOT_INCHES = (5.6, 3.5)

MARKERS = "osD^vPX*"
"""Series differ in marker as well as colour, so they can be told apart in greyscale."""

POINT_MARKER_SIZE = 8
CURVE_MARKER_SIZE = 4
END_MARKER_SIZES = {"o": 8, "*": 14}
ANNOTATION_OFFSET = 9
"""In points."""

MAX_DISCRETE_VALUES = 60
"""From about this many values, markers and bars would touch, so a plain line or area is drawn."""

MAX_BOND_TICKS = 12
"""More labels would overlap along the axis."""

MAX_LEGEND_CURVES = len(SERIES) + 1
"""The distinct colours, of which the last is the theme's ink. More curves get a colour bar."""

MAX_LINEAR_RATIO = 30
"""Values that differ by a larger factor get a logarithmic axis, or the small ones would merge."""

ERROR_MARGIN = 0.14
"""The margin of an axis of errors, as a fraction of their range. An annotation fits in it."""

AXIS_LIMIT_RATIO = 1.1
"""An axis extends to this multiple of its largest value."""


def plot_points(points: Mapping[str, tuple[float, float]], x: str, y: str, ax: Axes | None) -> Axes:
    """Plot one marker for each name, on axes that start at 0 and have the titles `x` and `y`."""
    ax = _prepare_axes(ax, x, y)
    marker_style: dict[str, Any] = {
        "linestyle": "",
        "markersize": POINT_MARKER_SIZE,
        "markeredgecolor": compute_background(ax, includes_axes=True),
        "clip_on": False,
    }
    lines = []
    for k, point in enumerate(points.values()):
        lines += ax.plot(*point, **_select_series_style(ax, k), **marker_style)
    right, top = AXIS_LIMIT_RATIO * np.max(list(points.values()), axis=0)
    ax.set(xlim=(0, right), ylim=(0, top or 1))
    ax.xaxis.set(
        major_formatter=FuncFormatter(lambda value, _: f"{value:,.0f}"),
        major_locator=MaxNLocator(nbins=5, integer=True),
    )
    _add_legend(ax, lines, list(points))
    return ax


def plot_size_curves(curves: Mapping[str, Sequence[tuple[int, float]]], ax: Axes | None) -> Axes:
    """Plot a line through the (parameters, error) points of each name."""
    ax = _prepare_axes(ax, "parameters", "relative error")
    lines = []
    for k, points in enumerate(curves.values()):
        style = _select_series_style(ax, k)
        lines += ax.plot(*zip(*points), **style, markersize=CURVE_MARKER_SIZE, clip_on=False)
    _scale_size_axes(ax, [point for points in curves.values() for point in points])
    _add_legend(ax, lines, list(curves))
    return ax


def plot_path(points: Sequence[tuple[int, float]], texts: Sequence[str], ax: Axes | None) -> Axes:
    """Plot a line through (parameters, error) points. `texts` annotate the first and the last."""
    ax = _prepare_axes(ax, "parameters", "relative error")
    marker_size = CURVE_MARKER_SIZE if len(points) < MAX_DISCRETE_VALUES else 0
    ax.plot(*zip(*points), **_select_series_style(ax, 0), markersize=marker_size, clip_on=False)
    _scale_size_axes(ax, points)
    theme = _select_axes_theme(ax)
    ends = [(points[0], "o", theme.muted), (points[-1], "*", HIGHLIGHT)][-len(texts) :]
    upper_marker = "o" if points[0][1] > points[-1][1] else "*"
    for (point, marker, color), text in zip(ends, texts):
        ax.plot(*point, marker, color=color, markersize=END_MARKER_SIZES[marker], clip_on=False)
        _annotate_end(ax, text, point, is_above=marker == upper_marker)
    return ax


def plot_curves(curves: Mapping[str, Sequence[float]], x: str, y: str, ax: Axes | None) -> Axes:
    """Plot one line for each name over 1, 2, 3, …, on axes that have the titles `x` and `y`."""
    ax = _prepare_axes(ax, x, y)
    lines = []
    for k, values in enumerate(curves.values()):
        marker_size = CURVE_MARKER_SIZE if len(values) < MAX_DISCRETE_VALUES else 0
        indices = range(1, len(values) + 1)
        lines += ax.plot(indices, values, **_select_series_style(ax, k), markersize=marker_size)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if len(curves) > 1:
        _add_legend(ax, lines, list(curves))
    return ax


def plot_bonds(net: Network, ax: Axes | None = None) -> Axes:
    """Plot the size of each bond, in the order of `net.bonds`.

    Parameters
    ----------
    net : Network
        Any network.
    ax : matplotlib.axes.Axes, optional
        The axes to plot on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Raises
    ------
    ArgumentTypeError
        If `net` is not a network.

    Examples
    --------
    >>> import tnet
    >>> ax = plot_bonds(tnet.random(tnet.patterns.chain(3), 4, rank=[2, 3]))
    >>> [int(bar.get_height()) for bar in ax.patches]
    [2, 3]
    """
    bonds = require_network(net).bonds
    sizes = list(bonds.values())
    ax = _prepare_axes(ax, "bond", "size")
    if len(sizes) <= MAX_DISCRETE_VALUES:
        ax.bar(range(len(sizes)), sizes, color=SERIES[0])
    else:
        ax.stairs(sizes, np.arange(len(sizes) + 1) - 0.5, fill=True, color=SERIES[0])
    stride = 1 + len(sizes) // MAX_BOND_TICKS
    labels = [replace_control_characters(label) for label in list(bonds)[::stride]]
    ax.set_xticks(range(0, len(sizes), stride), labels, **LITERAL_TEXT_OPTIONS)
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def plot_spectra(net: Network, bonds: Labels | None = None, ax: Axes | None = None) -> Axes:
    """Plot the singular values at the bonds of a tree, divided by its norm, on a logarithmic axis.

    The cost is that of `spectra`: one orthogonalization, and an SVD for each bond.

    Parameters
    ----------
    net : Network
        A train or another tree.
    bonds : labels, optional
        The bonds to show. By default, all.
    ax : matplotlib.axes.Axes, optional
        The axes to plot on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes, with one line for each bond. A singular value of zero is omitted.

    Raises
    ------
    StructureError
        If `net` is not a tree, or a label in `bonds` is not one of its bonds.

    Examples
    --------
    >>> import numpy as np, tnet
    >>> ax = plot_spectra(tnet.tt_svd(np.diag([3.0, 4.0])).network)
    >>> ax.lines[0].get_ydata().round(3)
    array([0.8, 0.6])
    """
    bond_spectra = spectra(detach_network(net), scaled=True)
    labels = list(bond_spectra)
    if bonds is not None:
        labels = [check_name(label, bond_spectra, "bond") for label in read_labels(bonds)]
    curves = {}
    for label in labels:
        values = to_numpy(bond_spectra[label].mantissa)
        relative_values = values / (np.linalg.norm(values) or 1)
        curves[label] = np.where(values > 0, relative_values, np.nan).tolist()
    has_legend = len(curves) <= MAX_LEGEND_CURVES
    ax = plot_curves(curves if has_legend else {}, "index", "singular value / norm", ax)
    if not has_legend:
        _plot_with_colorbar(ax, list(curves.values()), "bond")
    ax.set_yscale("log")
    return ax


def plot_plan(plan: Plan | Network | Structure, ax: Axes | None = None) -> Axes:
    """Plot the cost of each step of a plan, the cumulative cost, and the size of each result.

    Parameters
    ----------
    plan : Plan, Network or Structure
        The plan. A network or a structure stands for its default plan, `tnet.plan(net)`.
    ax : matplotlib.axes.Axes, optional
        The axes to plot on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes, with three lines of decimal logarithms, since a cost may overflow a float.

    Raises
    ------
    ArgumentTypeError
        If `plan` has another type.
    StructureError
        If a size of a structure is symbolic or unknown.

    Examples
    --------
    >>> import tnet
    >>> ax = plot_plan(tnet.plan(tnet.random(tnet.patterns.chain(3), 2, rank=2)))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['cost so far', 'cost of step', 'entries of result']
    """
    if isinstance(plan, Network | Structure):
        plan = planning.plan(plan)
    if not isinstance(plan, Plan):
        raise ArgumentTypeError(
            f"plan must be a Plan, a Network or a Structure, not a {type(plan).__name__}."
        )
    counts = {
        "cost so far": list(itertools.accumulate(plan.step_costs)),
        "cost of step": plan.step_costs,
        "entries of result": plan.step_entries,
    }
    curves = {name: list(map(math.log10, values)) for name, values in counts.items()}
    ax = plot_curves(curves, "step", "count", ax)
    ax.yaxis.set(
        major_locator=MaxNLocator(integer=True),
        major_formatter=FuncFormatter(lambda exponent, _: f"$10^{{{exponent:g}}}$"),
    )
    return ax


def _prepare_axes(ax: Axes | None, x_title: str, y_title: str) -> Axes:
    if ax is None:
        ax = make_pyplot_figure(PLOT_INCHES, layout="constrained").add_subplot()
    ax.set(xlabel=x_title, ylabel=y_title)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color=_select_axes_theme(ax).grid)
    ax.set_axisbelow(True)
    return ax


def _scale_size_axes(ax: Axes, points: Sequence[tuple[float, float]]) -> None:
    """Scale the axes for (parameters, error) points: from 0, or logarithmic over a wide range."""
    sizes, errors = np.transpose(points)
    if sizes.max() > MAX_LINEAR_RATIO * sizes.min():
        ax.set_xscale("log")
    else:
        ax.set_xlim(0, AXIS_LIMIT_RATIO * sizes.max())
        ax.xaxis.set_major_locator(MaxNLocator(nbins=5, integer=True))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    if errors.max() > MAX_LINEAR_RATIO * errors.min() > 0:
        ax.set(yscale="log", ymargin=ERROR_MARGIN)
    else:
        ax.set_ylim(0, (1 + ERROR_MARGIN) * errors.max() or 1)


def _annotate_end(ax: Axes, text: str, point: tuple[float, float], is_above: bool) -> None:
    """Add `text` above or below `point`, on the side toward the middle of the axes."""
    ax.autoscale_view()
    x, _ = (ax.transScale + ax.transLimits).transform(point)
    is_above = is_above or point[1] == 0
    background = compute_background(ax, includes_axes=True)
    ax.annotate(
        text,
        point,
        xytext=(0, ANNOTATION_OFFSET if is_above else -ANNOTATION_OFFSET),
        textcoords="offset points",
        ha=("left", "center", "right")[min(int(3 * x), 2)],
        va="bottom" if is_above else "top",
        fontsize="small",
        bbox={"facecolor": background, "alpha": 0.8, "linewidth": 0, "pad": 1},
        color=_select_axes_theme(ax).ink,
    )


def _select_axes_theme(ax: Axes) -> Theme:
    return select_theme(compute_background(ax, includes_axes=True))


def _select_series_style(ax: Axes, index: int) -> dict[str, Any]:
    colors = (*SERIES, _select_axes_theme(ax).ink)
    return {"color": colors[index % len(colors)], "marker": MARKERS[index % len(MARKERS)]}


def _add_legend(ax: Axes, lines: list[Line2D], names: list[str]) -> None:
    # The names are set afterwards, since matplotlib omits one that starts with an underscore.
    placeholders = ["name"] * len(names)
    legend = ax.legend(lines, placeholders, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    for text, name in zip(legend.get_texts(), names):
        text.set(text=replace_control_characters(str(name)), **LITERAL_TEXT_OPTIONS)


def _plot_with_colorbar(ax: Axes, curves: list[list[float]], title: str) -> None:
    """Plot two or more lines over 1, 2, 3, …, each in the colour of its index."""
    viridis = colormaps["viridis"]
    start, stop = _select_axes_theme(ax).colormap_range
    colormap = ListedColormap(viridis(np.linspace(start, stop, viridis.N)))
    last_index = len(curves) - 1
    for k, values in enumerate(curves):
        ax.plot(range(1, len(values) + 1), values, color=colormap(k / last_index), linewidth=1)
    mappable = ScalarMappable(Normalize(0, last_index), colormap)
    ax.figure.colorbar(mappable, ax=ax, label=title, ticks=MaxNLocator(integer=True))
