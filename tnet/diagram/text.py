"""The font of diagrams, and the size of text in it."""

from functools import lru_cache
from typing import Any

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from tnet.diagram.formulas import TEXT_CACHE_SIZE, convert_to_mathtext
from tnet.diagram.scene import POINTS_PER_INCH, Scene, Text

LITERAL_TEXT_OPTIONS: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The options under which matplotlib shows a user's string as typed."""

WIDTH_PADDING = 0.15
LINE_HEIGHT = 1.1
MATH_LINE_HEIGHT = 1.3
"""The box of a text, in units of the font size. Math is taller, for its sub- and superscripts."""


def make_font(size: float) -> FontProperties:
    """Return the font of diagrams. Layouts depend on its metrics, so it ignores `rcParams`."""
    return FontProperties(
        family=["DejaVu Sans"],
        style="normal",
        variant="normal",
        weight="normal",
        stretch="normal",
        size=size,
        math_fontfamily="dejavusans",
    )


def replace_control_characters(text: str) -> str:
    """Return `text` with a space for each unprintable character, which XML and TeX may reject."""
    return "".join(character if character.isprintable() else " " for character in text)


def build_text(scene: Scene, content: str, font_size: float, color: str, is_math: bool) -> Text:
    """Return one line of text at the origin, measured in the coordinates of `scene`."""
    content = replace_control_characters(content)
    width = _measure_width(content, is_math, scene.allows_macros) + WIDTH_PADDING
    height = MATH_LINE_HEIGHT if is_math else LINE_HEIGHT
    half_extent = complex(width, height) * font_size / (2 * POINTS_PER_INCH) / scene.scale
    return Text(content, 0j, half_extent, font_size, color, is_math)


@lru_cache(maxsize=TEXT_CACHE_SIZE)
def _measure_width(content: str, is_math: bool, allows_macros: bool) -> float:
    """Return the width in units of the font size."""
    if is_math:
        content = convert_to_mathtext(content, allows_macros)
    font = make_font(text_to_path.FONT_SCALE)
    width, _, _ = text_to_path.get_text_width_height_descent(content, font, ismath=is_math)
    return float(width) / font.get_size()
