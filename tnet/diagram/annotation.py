"""The names, labels and sizes that a diagram shows, which depend on its scale."""

from collections.abc import Mapping
from typing import Any

from tnet.diagram import palette
from tnet.diagram.graph import DiagramGraph
from tnet.diagram.overrides import Overrides
from tnet.diagram.routing import Route
from tnet.diagram.scene import Scene, Text
from tnet.diagram.text import build_text
from tnet.diagram.text_placement import TextPlacer, list_glyph_anchors, list_route_anchors
from tnet.diagram.theme import Theme, is_dark

FULL_FONT_SIZE = 11
FONT_ZOOM_EXPONENT = 0.8
"""The size of node names at zoom 1. Text shrinks more slowly than glyphs, to stay legible."""

OUTSIDE_FONT_RATIO = 0.9
EDGE_FONT_RATIO = 0.8
TYPICAL_FONT_RATIO = 0.85
"""The sizes of a name outside its glyph, of an edge's text, and their mean, relative to that."""

MIN_FONT_SIZE = 5.0
"""By default, a diagram whose typical text would be smaller has none."""

MAX_ANNOTATED_VERTICES = 150
MAX_SIZED_ROUTES = 70
MAX_LABELLED_ROUTES = 24
"""Above these counts, all text, the sizes and the labels are hidden by default, as clutter."""

CIRCLE_TEXT_RADIUS = 0.95
TRIANGLE_TEXT_RADIUS = 0.9
"""The distance from a glyph's centre to a corner of the text inside it, in radii."""

MIN_INSIDE_FONT_RATIO = 0.62
"""A name that would have to shrink more to fit inside its glyph goes outside it."""


class Annotator:
    """Adds the texts to a scene whose glyphs and wires are complete.

    In a crowded scene, the text of a bond is on its wire instead of beside it.
    """

    def __init__(
        self,
        scene: Scene,
        style: Mapping[str, Any],
        overrides: Overrides,
        theme: Theme,
        is_crowded: bool,
    ) -> None:
        self._scene = scene
        self._style = style
        self._overrides = overrides
        self._theme = theme
        self._is_crowded = is_crowded
        self._is_math = style.get("math", False)

    def add_texts(self, diagram: DiagramGraph, routes: list[Route], zoom: float) -> None:
        """Add the texts that the style requests, or else those that are legible at `zoom`."""
        font_size = FULL_FONT_SIZE * zoom**FONT_ZOOM_EXPONENT
        is_legible = (
            font_size * TYPICAL_FONT_RATIO >= MIN_FONT_SIZE
            and len(diagram.multigraph) <= MAX_ANNOTATED_VERTICES
        )
        is_edge_text_useful = is_legible and not diagram.is_pattern
        style = self._style
        show_names = style.get("names", is_legible and not diagram.leg_endpoints)
        show_labels = style.get(
            "labels", is_edge_text_useful and len(routes) <= MAX_LABELLED_ROUTES
        )
        show_sizes = style.get("sizes", is_edge_text_useful and len(routes) <= MAX_SIZED_ROUTES)
        has_styles = self._overrides.node_styles or self._overrides.edge_styles
        if not (show_names or show_labels or show_sizes or has_styles):
            return
        placer = TextPlacer(self._scene)
        self._add_node_texts(placer, font_size, show_names)
        contents = self._format_edges(diagram, show_labels, show_sizes)
        self._add_edge_texts(placer, EDGE_FONT_RATIO * font_size, routes, contents)

    def _add_node_texts(self, placer: TextPlacer, font_size: float, show_names: bool) -> None:
        """Add each text inside its glyph if it fits, and afterwards the others beside theirs."""
        outside_texts = []
        for glyph in self._scene.glyphs:
            if glyph.name is None:
                continue
            node_style = self._overrides.node_styles.get(glyph.name, {})
            content = node_style.get("text", glyph.name if show_names else None)
            if not content:
                continue
            relative_radius = CIRCLE_TEXT_RADIUS if glyph.angle is None else TRIANGLE_TEXT_RADIUS
            color = palette.WHITE if is_dark(glyph.fill_color) else palette.INK
            half_diagonal = abs(self._build_text(content, font_size, color).half_extent)
            ratio = min(1.0, glyph.radius * relative_radius / half_diagonal)
            if ratio >= MIN_INSIDE_FONT_RATIO:
                text = self._build_text(content, font_size * ratio, color)
                text = text._replace(center=glyph.center, enclosing_node=glyph.name)
                self._scene.texts.append(text)
            else:
                text = self._build_text(content, OUTSIDE_FONT_RATIO * font_size, self._theme.ink)
                outside_texts.append((text, glyph))
        for text, glyph in outside_texts:
            placer.place_text(text, list_glyph_anchors(glyph))

    def _format_edges(
        self, diagram: DiagramGraph, show_labels: bool, show_sizes: bool
    ) -> dict[str, Any]:
        """Return the text of each label. A symbol is user text, like a label."""
        separator = r"\!:\!" if self._is_math else ":"
        contents = {}
        for label, size in diagram.structure.sizes.items():
            parts = [label] if show_labels else []
            if show_sizes and size is not None:
                parts.append(str(size))
            edge_style = self._overrides.edge_styles.get(label, {})
            contents[label] = edge_style.get("text", separator.join(parts))
        return contents

    def _add_edge_texts(
        self, placer: TextPlacer, font_size: float, routes: list[Route], contents: dict[str, Any]
    ) -> None:
        """Add each label's text once, at its first route with a free anchor. Legs go first."""
        placed_labels = set()
        for route in sorted(routes, key=lambda route: route.end is not None):
            label = route.label
            if label in placed_labels or not contents[label]:
                continue
            color = palette.HIGHLIGHT if label in self._overrides.highlighted else self._theme.muted
            text = self._build_text(contents[label], font_size, color)
            is_on_wire = self._is_crowded and route.end is not None
            is_placed = is_on_wire and placer.place_text_on_wire(text, route)
            if is_placed or placer.place_text(text, list_route_anchors(route)):
                placed_labels.add(label)

    def _build_text(self, content: object, font_size: float, color: str) -> Text:
        return build_text(self._scene, str(content), font_size, color, self._is_math)
