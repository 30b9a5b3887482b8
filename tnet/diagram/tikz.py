"""A scene as TikZ, which needs no library and compiles with pdflatex."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

import networkx as nx
import numpy as np
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from tnet.backend.namespaces import Array
from tnet.diagram import palette
from tnet.diagram.compose import Style, compose_scene
from tnet.diagram.formulas import convert_to_mathtext
from tnet.diagram.graph import read_diagram_graph
from tnet.diagram.scene import POINTS_PER_INCH, Glyph, Scene, Text, Wire
from tnet.diagram.tex import convert_to_tex, list_required_packages
from tnet.diagram.text import make_font
from tnet.errors import ArgumentError, ArgumentTypeError
from tnet.graph.names import make_unique_name
from tnet.graph.network import Network
from tnet.graph.structure import Structure

MAX_PICTURE_INCHES = (6.5, 8.0)
"""The largest width and height of a picture: the text block of a paper."""

CENTIMETERS_PER_INCH = 2.54

DECIMAL_DIGITS = 3
MAX_COORDINATE = 999
MIN_SCALE = 0.01
MAX_SCALE = 10
"""TeX's numbers have five digits on each side of the point. A scene whose coordinates or inches per
unit exceed these limits would overflow or be rounded visibly, so it is written in centimetres."""

BASE_FONT_SIZE = 10
BASE_LINE_SKIP = 12
"""Every text is scaled from this font, which every TeX system has."""

COLOR_NAMES = {
    palette.INK: "tnetInk",
    palette.MUTED: "tnetMuted",
    palette.NODE: "tnetNode",
    palette.ISOMETRY: "tnetIsometry",
    palette.CENTER: "tnetCenter",
    palette.HIGHLIGHT: "tnetHighlight",
}


def to_tikz(
    net: Network | Structure | nx.Graph,
    pos: Mapping[str, Any] | None = None,
    standalone: bool = False,
    *,
    preamble: str = "",
    **style: Unpack[Style],
) -> str:
    r"""Return the diagram that `draw` makes as TikZ source.

    Each node is a named coordinate, so moving one moves its bonds. Names, labels and symbols are
    escaped. With `math=True` they go to TeX as typed, and may use the macros of the document.

    Parameters
    ----------
    net : Network, Structure or networkx.Graph
        What to draw. A symbolic size is shown like an integer, and an unknown size is omitted.
    pos : mapping of str to (float, float), optional
        Positions by node name, which are used as given. Other nodes are placed around them.
    standalone : bool, default False
        Whether to return a whole document, which loads the packages of common math commands.
    preamble : str, optional
        Further lines for the preamble of that document, such as macro definitions.
    **style
        The options of `Style`.

    Returns
    -------
    str
        A `tikzpicture` environment, or the document.

    Raises
    ------
    ArgumentError
        If `preamble` is given without `standalone`, an option is unknown or invalid, or a text is
        not valid math under `math=True`.
    UnknownNameError
        If `pos` or an option refers to a node or label that `net` lacks.

    Examples
    --------
    >>> import tnet
    >>> "(G0) -- (G1);" in to_tikz(tnet.patterns.chain(2))
    True
    >>> structure = tnet.Structure({"A": "i", "B": "i"}, sizes={"i": r"\chi"})
    >>> r"{$\chi$};" in to_tikz(structure, labels=False, math=True)
    True
    """
    if not isinstance(preamble, str):
        raise ArgumentTypeError(f"preamble must be a string of TeX, got {preamble!r}.")
    if preamble and not standalone:
        raise ArgumentError(f"preamble={preamble!r} needs a document. Pass standalone=True.")
    diagram = read_diagram_graph(net, pos)
    scene = compose_scene(diagram, style, MAX_PICTURE_INCHES, allows_macros=True)
    lines = _PictureFormatter(scene).format_picture()
    if standalone:
        lines = [
            r"\documentclass[tikz,border=4pt]{standalone}",
            *[rf"\usepackage{{{package}}}" for package in list_required_packages(scene.texts)],
            *preamble.splitlines(),
            r"\begin{document}",
            *lines,
            r"\end{document}",
        ]
    return "\n".join(lines) + "\n"


class _PictureFormatter:
    """Formats one scene, and collects the colours that its elements use."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._color_names: dict[str, str] = {}
        self._coordinate_names = _name_coordinates(scene.glyphs)
        bounds = scene.compute_bounds()
        if max(map(abs, bounds)) < MAX_COORDINATE and MIN_SCALE < scene.scale < MAX_SCALE:
            self._origin = 0j
            self._factor = 1.0
        else:
            self._origin = complex(bounds.left, bounds.bottom)
            self._factor = CENTIMETERS_PER_INCH * scene.scale

    def format_picture(self) -> list[str]:
        """Return the lines of the `tikzpicture` environment."""
        scene = self._scene
        body = [
            rf"\coordinate ({name}) at {self._format_vector(point - self._origin)};"
            for point, name in self._coordinate_names.items()
        ]
        body += ["% edges", *map(self._format_wire, scene.wires)]
        body += ["% nodes", *map(self._format_glyph, scene.glyphs)]
        body += ["% text", *map(self._format_text, scene.texts)]
        definitions = [
            rf"\definecolor{{{name}}}{{HTML}}{{{_format_hex_digits(color)}}}"
            for color, name in self._color_names.items()
        ]
        unit = _format_number(CENTIMETERS_PER_INCH * scene.scale / self._factor)
        font = rf"\sffamily\fontsize{{{BASE_FONT_SIZE}}}{{{BASE_LINE_SKIP}}}\selectfont"
        return [
            rf"\begin{{tikzpicture}}[x={unit}cm, y={unit}cm, line cap=round, line join=round,",
            f"    every node/.style={{inner sep=0, font={font}}}]",
            *[f"  {line}" for line in definitions + body],
            r"\end{tikzpicture}",
        ]

    def _format_wire(self, wire: Wire) -> str:
        """Return a path whose unnamed points are relative, so that they move with its nodes."""
        start, *controls, end = wire.points
        operation = "--"
        if controls:
            first_control = self._format_vector(controls[0] - start)
            second_control = self._format_vector(controls[1] - end)
            operation = f".. controls +{first_control} and +{second_control} .."
        if end in self._coordinate_names:
            target = self._format_point(end)
        else:
            target = "+" + self._format_vector(end - start)
        options = f"{self._register_color(wire.color)}, line width={wire.line_width:.2f}pt"
        if wire.is_dashed:
            options += ", dashed"
        return rf"\draw[{options}] {self._format_point(start)} {operation} {target};"

    def _format_glyph(self, glyph: Glyph) -> str:
        radius = _format_number(glyph.circumradius * self._factor)
        if glyph.angle is None:
            shape = f"circle ({radius})"
        else:
            degrees = round(math.degrees(glyph.angle))
            corners = [f"+({degrees + offset}:{radius})" for offset in (0, 120, 240)]
            shape = " -- ".join([*corners, "cycle"])
        options = (
            f"draw={self._register_color(glyph.outline_color)}, "
            f"fill={self._register_color(glyph.fill_color)}, line width={glyph.line_width:.2f}pt"
        )
        return rf"\path[{options}] {self._format_point(glyph.center)} {shape};"

    def _format_text(self, text: Text) -> str:
        """Return a TikZ node, or filled outlines if pdflatex has no font for the text."""
        color = self._register_color(text.color)
        if (source := convert_to_tex(text)) is not None:
            options = f"text={color}, scale={text.font_size / BASE_FONT_SIZE:.2f}"
            if text.is_on_wire:
                options += ", fill=white, inner sep=1pt"
            return rf"\node[{options}] at {self._format_point(text.center)} {{{source}}};"
        paths = [
            " -- ".join([*map(self._format_vector, polygon - self._origin), "cycle"])
            for polygon in _iterate_outlines(text, self._scene.scale)
        ]
        return rf"\fill[{color}] {' '.join(paths)};"

    def _format_point(self, point: complex) -> str:
        if point in self._coordinate_names:
            return f"({self._coordinate_names[point]})"
        return self._format_vector(point - self._origin)

    def _format_vector(self, vector: complex) -> str:
        vector *= self._factor
        return f"({_format_number(vector.real)}, {_format_number(vector.imag)})"

    def _register_color(self, color: str) -> str:
        """Return the name of `color`, which the picture will then define."""
        name = COLOR_NAMES.get(color, f"tnet{_format_hex_digits(color)}")
        return self._color_names.setdefault(color, name)


def _name_coordinates(glyphs: list[Glyph]) -> dict[complex, str]:
    """Return a distinct TikZ name for each point that has a node."""
    names: dict[complex, str] = {}
    used_names: set[str] = set()
    for glyph in glyphs:
        if glyph.name is not None and glyph.center not in names:
            name = make_unique_name(re.sub(r"[^A-Za-z0-9]", "_", glyph.name) or "_", used_names)
            names[glyph.center] = name
            used_names.add(name)
    return names


def _iterate_outlines(text: Text, scene_scale: float) -> Iterator[Array]:
    """Yield the polygons of the characters of `text`, in the coordinates of its scene."""
    content = unicodedata.normalize("NFC", text.content)
    if text.is_math:
        content = convert_to_mathtext(content)
    font = make_font(text_to_path.FONT_SCALE)
    vertices, codes = text_to_path.get_text_path(font, content, ismath=text.is_math)
    path = Path(vertices, codes)
    box = path.get_extents()
    path_center = complex(box.x0 + box.x1, box.y0 + box.y1) / 2
    factor = text.font_size / (POINTS_PER_INCH * font.get_size()) / scene_scale
    for polygon in path.to_polygons():
        yield text.center + (np.asarray(polygon) @ [1, 1j] - path_center) * factor


def _format_number(value: float) -> str:
    return f"{round(value, DECIMAL_DIGITS):zg}"


def _format_hex_digits(color: str) -> str:
    return color.removeprefix("#").upper()
