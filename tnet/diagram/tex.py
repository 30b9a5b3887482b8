"""Text as TeX source that pdflatex compiles, and the packages that it needs."""

from collections.abc import Iterable

from tnet.diagram.formulas import TOKEN_PATTERN
from tnet.diagram.scene import Text

_GREEK_COMMAND_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
GREEK_ESCAPES = {
    letter: rf"{{\ensuremath{{\{name}}}}}"
    for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_COMMAND_NAMES.split())
}

TYPEWRITER_SLOTS = {**{character: ord(character) for character in '\\<>|~^"_$'}, "'": 13, "`": 18}
"""Slots in OT1 Computer Modern Typewriter, the one font of every TeX system that has all of ASCII.
The document's encoding may have other glyphs in these slots, so the font is named in full."""

TEXT_ESCAPES = {
    **{character: "\\" + character for character in "#%&{} "},
    **{
        character: rf"{{\usefont{{OT1}}{{cmtt}}{{m}}{{n}}\char{slot}}}"
        for character, slot in TYPEWRITER_SLOTS.items()
    },
    **GREEK_ESCAPES,
    # These form ligatures when doubled.
    "-": "-{}",
    ",": ",{}",
}

MATH_PACKAGES = ("amsmath", "amssymb")
"""The packages that a standalone document loads if it has any math."""

COMMAND_PACKAGES = {r"\bm": "bm", r"\mathscr": "mathrsfs"}
"""The further packages that it loads if its math has these commands."""

_MATH_TRANSLATION = str.maketrans(GREEK_ESCAPES)
_TEXT_TRANSLATION = str.maketrans(TEXT_ESCAPES)


def convert_to_tex(text: Text) -> str | None:
    """Return the source that typesets `text`, or None if pdflatex has no font for a character."""
    if not all(character.isascii() or character in TEXT_ESCAPES for character in text.content):
        return None
    if text.is_math:
        return f"${text.content.translate(_MATH_TRANSLATION)}$"
    return text.content.translate(_TEXT_TRANSLATION)


def list_required_packages(texts: Iterable[Text]) -> list[str]:
    """Return the LaTeX packages that define the common math commands in `texts`."""
    formulas = [text.content for text in texts if text.is_math]
    tokens = {token for formula in formulas for token in TOKEN_PATTERN.findall(formula)}
    packages = [package for command, package in COMMAND_PACKAGES.items() if command in tokens]
    return [*MATH_PACKAGES, *packages] if tokens else []
