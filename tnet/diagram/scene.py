"""A finished diagram as plain geometry. Line widths and font sizes are in typographic points."""

import cmath
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from tnet.diagram.geometry import Box, compute_bounding_box, sample_curve

POINTS_PER_INCH = 72

TRIANGLE_CIRCUMRADIUS = 1.5
"""The distance to a triangle's corners, in radii of the circle that it replaces."""

CIRCLE_VERTEX_COUNT = 40
"""A polygon with this many vertices looks like a circle at the size of a node."""

BOUNDS_SAMPLE_COUNT = 9
"""The samples of a curve within the bounds of a scene. The margin covers the arcs between them."""

MARGIN_INCHES = 0.08
"""The blank border of a scene, which also contains the widths of its lines."""


class Glyph(NamedTuple):
    """A circle, or a triangle that points along `angle`. A dot has no name."""

    name: str | None
    center: complex
    radius: float
    fill_color: str
    outline_color: str
    line_width: float
    angle: float | None = None

    @property
    def circumradius(self) -> float:
        """The distance from the centre to the farthest point of the outline."""
        return self.radius if self.angle is None else self.radius * TRIANGLE_CIRCUMRADIUS

    def compute_outline(self) -> list[complex]:
        """Return the vertices of the outline as a polygon."""
        count = CIRCLE_VERTEX_COUNT if self.angle is None else 3
        first_angle = self.angle or 0.0
        radius = self.circumradius
        return [
            self.center + cmath.rect(radius, first_angle + 2 * math.pi * k / count)
            for k in range(count)
        ]


class Wire(NamedTuple):
    """A segment through two points, or a cubic Bézier curve with four."""

    label: str
    points: tuple[complex, ...]
    color: str
    line_width: float
    is_dashed: bool = False


class Text(NamedTuple):
    """One centred line of text."""

    content: str
    center: complex
    half_extent: complex
    """The offset from the centre to the top right corner."""
    font_size: float
    color: str
    is_math: bool = False
    enclosing_node: str | None = None
    """The node whose glyph contains the text."""
    is_on_wire: bool = False
    """Whether the text interrupts its wire, so that it needs an opaque background."""


@dataclass
class Scene:
    """The elements of a diagram. One unit of its coordinates is `scale` inches."""

    scale: float
    allows_macros: bool = False
    """Whether TeX typesets the math, which may then use commands that matplotlib lacks."""
    glyphs: list[Glyph] = field(default_factory=list)
    wires: list[Wire] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)

    def compute_bounds(self) -> Box:
        """Return the bounding box of all elements, with a margin."""
        points: list[complex] = []
        for glyph in self.glyphs:
            diagonal = glyph.circumradius * (1 + 1j)
            points += [glyph.center - diagonal, glyph.center + diagonal]
        for text in self.texts:
            points += [text.center - text.half_extent, text.center + text.half_extent]
        for wire in self.wires:
            points.extend(sample_curve(wire.points, BOUNDS_SAMPLE_COUNT))
        box = compute_bounding_box(points)
        margin = MARGIN_INCHES / self.scale
        return Box(box.left - margin, box.bottom - margin, box.right + margin, box.top + margin)
