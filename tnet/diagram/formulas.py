"""Validation of math text, and its conversion to matplotlib's mathtext."""

import re
from functools import lru_cache

from matplotlib.mathtext import MathTextParser

from tnet.errors import ArgumentError

TOKEN_PATTERN = re.compile(r"\\[A-Za-z]+|\\.|\^\^|.", re.DOTALL)
"""One command or one character. TeX reads `^^` as the code of another character."""

_FORBIDDEN_TOKEN_TEXT = r"""
$ % # & ^^ \ \\ \( \) \[ \] \par \begin \end \endinput \stop \bgroup \egroup \begingroup \endgroup
\input \include \InputIfFileExists \includegraphics \openin \openout \read \readline \write
\immediate \special \directlua \csname \UseName \ExpandArgs \catcode \makeatletter \ExplSyntaxOn
\scantokens \lowercase \uppercase \def \edef \gdef \xdef \let \global
"""
FORBIDDEN_TOKENS = frozenset(_FORBIDDEN_TOKEN_TEXT.split())
"""These would end the formula, access a file, or change how TeX parses the rest of the document."""

MATHTEXT_SYNONYMS = {r"\bm": r"\boldsymbol"}

TEXT_CACHE_SIZE = 4096
"""The strings whose parse or width is cached: those of many diagrams, in little memory."""


def convert_to_mathtext(formula: str, allows_macros: bool = False) -> str:
    """Return `formula` as matplotlib's mathtext, in dollar signs, or raise `ArgumentError`.

    With `allows_macros`, a formula with commands that only TeX defines gives a substitute of
    similar width, in which each command is one letter.
    """
    tokens = TOKEN_PATTERN.findall(formula)
    for token in tokens:
        if token in FORBIDDEN_TOKENS:
            raise ArgumentError(
                f"{formula!r} is not valid math text, because it contains {token!r}. Remove that, "
                "or pass math=False to show the text as typed."
            )
    tokens = [MATHTEXT_SYNONYMS.get(token, token) for token in tokens]
    candidates = ["".join(tokens)]
    if allows_macros:
        candidates.append("".join("x" if token.startswith("\\") else token for token in tokens))
    for candidate in candidates:
        if _is_mathtext(mathtext := f"${candidate}$"):
            return mathtext
    raise ArgumentError(
        f"{formula!r} is not valid math text. Correct it, or pass math=False to show the text as "
        "typed. Only to_tikz() takes commands that matplotlib lacks, among ASCII and Greek letters."
    )


@lru_cache(maxsize=TEXT_CACHE_SIZE)
def _is_mathtext(text: str) -> bool:
    try:
        MathTextParser("path").parse(text)
    except ValueError:
        return False
    return True
