"""From a diagram's graph to a scene: its scale, and the notation for nodes and edges."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypedDict

from tnet.diagram import palette
from tnet.diagram.annotation import Annotator
from tnet.diagram.geometry import Positions, compute_bounding_box
from tnet.diagram.graph import DiagramGraph, Hub
from tnet.diagram.layout import compute_crowding, compute_layout, compute_spacing
from tnet.diagram.overrides import Overrides, read_overrides
from tnet.diagram.routing import Route, route_edges
from tnet.diagram.scene import Glyph, Scene, Wire
from tnet.diagram.theme import LIGHT, Theme
from tnet.validation import check_option

MAX_FIGURE_INCHES = (13.0, 9.0)
"""The largest width and height of a diagram that gets its own figure."""

FULL_SPACING_INCHES = 0.95
"""The distance between neighbouring nodes at zoom 1. A diagram that would not fit is smaller."""

MIN_CROWDED_ZOOM = 0.7
"""Glyphs and text shrink to make space between crossing edges, but not below this zoom."""

NODE_RADIUS = 0.2
DOT_RADIUS = 0.055
"""In spacings."""

MIN_LINE_SCALE = 0.35
"""Line widths are multiplied by this plus the zoom, up to 1, so that they remain visible."""

MIN_WIRE_WIDTH = 0.8
WIRE_WIDTH_RANGE = 1.9
"""In points. The width of a wire is linear in the logarithm of its size."""

MIN_WIDEST_SIZE = 16
"""The size that gets the full width is at least this, so that small sizes are thin everywhere."""

DEFAULT_WIRE_SIZE = 2
"""A symbolic or unknown size gets the width of this one."""

HIGHLIGHT_EXTRA_WIDTH = 0.6
OUTLINE_WIDTH = 1.0
CENTER_OUTLINE_WIDTH = 1.8
HIGHLIGHT_OUTLINE_WIDTH = 2.4
"""In points. Emphasis changes the width as well as the colour, so it shows in greyscale."""


class Style(TypedDict, total=False):
    """The keyword options that `draw`, `draw_steps`, `animate` and `to_tikz` share.

    Attributes
    ----------
    names : bool
        Whether to show the names of the nodes. By default, if they would be legible.
    labels : bool
        Whether to show the labels of the edges. By default, in small networks and structures.
    sizes : bool
        Whether to show the sizes of the edges: integers and symbols, and nothing for an unknown
        size. By default, if they would be legible.
    highlight : str or iterable of str
        The nodes and labels to emphasise.
    node_style : mapping
        By node name, a mapping with any of `color`, `text` and `size` (a factor).
    edge_style : mapping
        By label, a mapping with any of `color`, `text`, `width` (in points) and `dashed`.
    math : bool
        Whether to typeset names, labels and symbols as TeX math. By default they are shown as
        typed.
    """

    names: bool
    labels: bool
    sizes: bool
    highlight: str | Iterable[str]
    node_style: Mapping[str, Mapping[str, Any]]
    edge_style: Mapping[str, Mapping[str, Any]]
    math: bool


class Viewport(NamedTuple):
    """The scale of a diagram. Scenes with the same viewport have glyphs of the same size."""

    spacing: float
    """The typical distance between neighbouring vertices, in the coordinates of the layout."""
    scale: float
    """The inches per unit of those coordinates."""

    @property
    def zoom(self) -> float:
        """The size relative to a diagram with unlimited space, which is at most 1."""
        return self.spacing * self.scale / FULL_SPACING_INCHES


def fit_viewport(
    points: list[complex], spacing: float, crowding: float, max_inches: tuple[float, float]
) -> Viewport:
    """Return the viewport that fits `points`, and a margin of one spacing, in `max_inches`.

    Its spacing is `spacing / crowding`, or nearer to `spacing` where text would be too small.
    """
    viewport = _fit_spacing(points, spacing / crowding, max_inches)
    legible_spacing = viewport.spacing * max(1.0, MIN_CROWDED_ZOOM / viewport.zoom)
    return _fit_spacing(points, min(spacing, legible_spacing), max_inches)


def _fit_spacing(
    points: list[complex], spacing: float, max_inches: tuple[float, float]
) -> Viewport:
    box = compute_bounding_box(points)
    max_width, max_height = max_inches
    scale = min(
        FULL_SPACING_INCHES / spacing,
        max_width / (box.width + 2 * spacing),
        max_height / (box.height + 2 * spacing),
    )
    return Viewport(spacing, scale)


def compose_scene(
    diagram: DiagramGraph,
    style: Style,
    max_inches: tuple[float, float] = MAX_FIGURE_INCHES,
    theme: Theme = LIGHT,
    allows_macros: bool = False,
) -> Scene:
    """Lay out `diagram`, and return its scene at the scale that fits in `max_inches`."""
    positions = compute_layout(diagram)
    points = [*positions.values(), *diagram.leg_endpoints.values()]
    crowding = compute_crowding(diagram, positions)
    viewport = fit_viewport(points, compute_spacing(positions), crowding, max_inches)
    return build_scene(diagram, style, positions, viewport, theme, allows_macros)


def build_scene(
    diagram: DiagramGraph,
    style: Style,
    positions: Positions,
    viewport: Viewport,
    theme: Theme,
    allows_macros: bool = False,
) -> Scene:
    """Validate a user's `style`, and return the scene of `diagram` for a given layout and scale."""
    for option in style:
        check_option(option, "A drawing option", Style.__annotations__)
    overrides = read_overrides(style, diagram.structure.nodes, diagram.structure.sizes)
    routes = route_edges(diagram, positions, viewport.spacing)
    notation = _Notation(diagram, overrides, viewport, theme)
    wires = list(map(notation.build_wire, routes))
    glyphs = notation.build_leg_dots(routes) + notation.build_vertex_glyphs(positions, routes)
    scene = Scene(viewport.scale, allows_macros, glyphs, wires)
    is_crowded = compute_crowding(diagram, positions) > 1
    Annotator(scene, style, overrides, theme, is_crowded).add_texts(diagram, routes, viewport.zoom)
    return scene


class _Notation:
    """The shapes, colours and widths that stand for the parts of one diagram."""

    def __init__(
        self, diagram: DiagramGraph, overrides: Overrides, viewport: Viewport, theme: Theme
    ) -> None:
        self._diagram = diagram
        self._overrides = overrides
        self._spacing = viewport.spacing
        self._theme = theme
        self._line_scale = min(1.0, MIN_LINE_SCALE + viewport.zoom)
        sizes = diagram.structure.sizes
        self._integer_sizes = {k: size for k, size in sizes.items() if isinstance(size, int)}
        self._log_widest_size = math.log(max([MIN_WIDEST_SIZE, *self._integer_sizes.values()]))

    def build_wire(self, route: Route) -> Wire:
        """Return the wire along `route`, which is wider for a larger size."""
        label = route.label
        size = self._integer_sizes.get(label, DEFAULT_WIRE_SIZE)
        width = MIN_WIRE_WIDTH + WIRE_WIDTH_RANGE * (math.log(size) / self._log_widest_size)
        if label in self._overrides.highlighted:
            width += HIGHLIGHT_EXTRA_WIDTH
        edge_style = self._overrides.edge_styles.get(label, {})
        width = edge_style.get("width", self._line_scale * width)
        is_dashed = edge_style.get("dashed", False)
        return Wire(label, route.points, self._select_wire_color(label), width, is_dashed)

    def build_leg_dots(self, routes: list[Route]) -> list[Glyph]:
        """Return a dot at the endpoint of each leg that is summed or that ends on a pixel."""
        outputs = set(self._diagram.structure.outputs)
        return [
            self._build_dot(route.points[-1], self._select_wire_color(route.label))
            for route in routes
            if route.end is None and (route.label not in outputs or self._diagram.leg_endpoints)
        ]

    def build_vertex_glyphs(self, positions: Positions, routes: list[Route]) -> list[Glyph]:
        """Return a dot for each hub, a triangle for each isometry and a circle for other nodes."""
        isometries: Mapping[Any, str] = self._diagram.isometries
        angles: dict[Hashable, float] = {
            vertex: route.compute_angle(vertex)
            for route in routes
            for vertex in (route.start, route.end)
            if isometries.get(vertex) == route.label
        }
        glyphs = []
        for vertex, center in positions.items():
            if isinstance(vertex, Hub):
                glyphs.append(self._build_dot(center, self._select_line_color(vertex.label)))
            else:
                glyphs.append(self._build_node_glyph(str(vertex), center, angles.get(vertex)))
        return glyphs

    def _build_node_glyph(self, name: str, center: complex, angle: float | None) -> Glyph:
        fill_color = palette.NODE if angle is None else palette.ISOMETRY
        width = OUTLINE_WIDTH
        if name == self._diagram.center:
            fill_color = palette.CENTER
            width = CENTER_OUTLINE_WIDTH
        if name in self._overrides.highlighted:
            width = HIGHLIGHT_OUTLINE_WIDTH
        node_style = self._overrides.node_styles.get(name, {})
        return Glyph(
            name,
            center,
            radius=NODE_RADIUS * self._spacing * node_style.get("size", 1),
            fill_color=node_style.get("color", fill_color),
            outline_color=self._select_line_color(name),
            line_width=self._line_scale * width,
            angle=angle,
        )

    def _build_dot(self, center: complex, color: str) -> Glyph:
        return Glyph(None, center, DOT_RADIUS * self._spacing, color, color, line_width=0)

    def _select_wire_color(self, label: str) -> str:
        edge_style = self._overrides.edge_styles.get(label, {})
        return str(edge_style.get("color", self._select_line_color(label)))

    def _select_line_color(self, name: str) -> str:
        return palette.HIGHLIGHT if name in self._overrides.highlighted else self._theme.ink
