"""TikZ output, compiled by pdflatex and read back as text or pixels."""

import shutil
import subprocess

import numpy as np
import pytest
from matplotlib import pyplot as plt
from PIL import Image, ImageOps

import tnet

HAS_TEX = all(map(shutil.which, ["pdflatex", "pdftoppm"])) and bool(
    subprocess.run(["kpsewhich", "standalone.cls"], capture_output=True).stdout
)
needs_tex = pytest.mark.skipif(not HAS_TEX, reason="pdflatex, standalone.cls or Poppler is missing")
ENCODINGS = ["", r"\usepackage[T1]{fontenc}"]


def make_named_nodes(*names):
    return tnet.Network({name: (np.ones(()), [], (k, 0)) for k, name in enumerate(names)})


def compile_page(document, directory):
    """Return the page's text, without the whitespace that pdftotext infers, and its pixels."""
    (directory / "page.tex").write_text(document, "utf-8")
    for command in (
        "pdflatex -halt-on-error -no-shell-escape page",
        "pdftoppm -r 100 -singlefile -png page.pdf page",
        "pdftotext -raw -enc UTF-8 page.pdf",
    ):
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    text = "".join((directory / "page.txt").read_text("utf-8").split())
    with Image.open(directory / "page.png") as image:
        return text, image.convert("L")


def compute_ink_thumbnail(image):
    """Return the darkness of 40×40 cells of the image's bounding box."""
    inverted = ImageOps.invert(image.convert("L"))
    return np.ravel(inverted.crop(inverted.getbbox()).resize((40, 40)))


@needs_tex
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "names",
    [
        ["A'", "B''", "`c`", "!`", '"d"', "e,,f", "g--h", "<<i>>"],
        ["a_b", "50%", "$x", "$x$", "<b>&", r"\input{x}", "α", "#~^|"],
    ],
)
def test_names_print_as_typed_in_any_font_encoding(names, encoding, tmp_path):
    net = make_named_nodes(*names)
    pos = {name: (0, k) for k, name in enumerate(names)}
    text, _ = compile_page(tnet.to_tikz(net, pos, standalone=True, preamble=encoding), tmp_path)
    assert [name for name in names if name not in text] == []


@needs_tex
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (r"\mathbb{R}", "R"),
        (r"\text{in α}", "inα"),
        (r"\bm{x}", "x"),
        (r"\boldsymbol{y}", "y"),
        (r"\operatorname{tr}", "tr"),
        (r"\ket{0}", "|0⟩"),
        (r"\site", "Q"),
        (r"5\%", "5%"),
    ],
)
def test_math_may_use_packages_and_macros(formula, expected, encoding, tmp_path):
    preamble = encoding + r"\newcommand{\ket}[1]{|#1\rangle} \newcommand{\site}{Q}"
    document = tnet.to_tikz(
        make_named_nodes(formula), standalone=True, preamble=preamble, math=True
    )
    assert compile_page(document, tmp_path)[0] == expected


@needs_tex
def test_a_picture_uses_the_macros_of_the_surrounding_document(tmp_path):
    net = tnet.Network({r"\W_1": (np.ones(2), [r"\idx"])})
    preamble = r"\documentclass{article}\usepackage{tikz}\def\W{Q}\def\idx{z}\begin{document}"
    document = preamble + tnet.to_tikz(net, math=True) + r"\end{document}"
    text, _ = compile_page(document, tmp_path)
    assert "Q1" in text and "z:2" in text


@needs_tex
@pytest.mark.parametrize("name", ["Жук", "é$x$"])
def test_letters_without_a_tex_font_are_outlines_under_any_setting(name, tmp_path):
    document = tnet.to_tikz(make_named_nodes(name), standalone=True)
    with plt.rc_context({"text.parse_math": False, "font.weight": "bold"}):
        assert tnet.to_tikz(make_named_nodes(name), standalone=True) == document
    text, image = compile_page(document, tmp_path)
    unnamed_document = tnet.to_tikz(make_named_nodes(name), standalone=True, names=False)
    _, unnamed_image = compile_page(unnamed_document, tmp_path)
    assert not text
    assert image.tobytes() != unnamed_image.tobytes()


@needs_tex
def test_the_compiled_page_correlates_with_the_png(tmp_path):
    net = tnet.orthogonalize(tnet.random(tnet.patterns.binary_tree(4), 2, 3, 0), "B0")
    tnet.draw(net).figure.savefig(tmp_path / "figure.png", dpi=100)
    _, page = compile_page(tnet.to_tikz(net, standalone=True), tmp_path)
    with Image.open(tmp_path / "figure.png") as image:
        assert np.corrcoef(compute_ink_thumbnail(page), compute_ink_thumbnail(image))[0, 1] > 0.9


@needs_tex
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_symbols_print_as_typed_in_any_font_encoding(encoding, tmp_path):
    symbols = ["n_1", "50%", "$x$", r"\input{x}", "χ", "#~^|", "}{", "a--b"]
    nodes = {f"N{k}": [f"i{k}"] for k in range(len(symbols))}
    structure = tnet.Structure(nodes, {f"i{k}": symbol for k, symbol in enumerate(symbols)})
    document = tnet.to_tikz(structure, standalone=True, preamble=encoding, labels=False)
    text, _ = compile_page(document, tmp_path)
    assert [symbol for symbol in symbols if symbol not in text] == []


@needs_tex
def test_a_math_symbol_may_use_a_macro(tmp_path):
    structure = tnet.Structure({"A": "i"}, {"i": r"\rank"})
    document = tnet.to_tikz(structure, standalone=True, preamble=r"\def\rank{Q}", math=True)
    assert "i:Q" in compile_page(document, tmp_path)[0]


@pytest.mark.parametrize(
    "formula",
    [r"\input{x}", r"a$ \input{x} $b", "a%", r"a\\%", "^^5cinput", r"\W}", "{a", "a\\", r"\W_a_b"],
)
def test_math_that_would_end_its_formula_raises(formula):
    for subject in (make_named_nodes(formula), tnet.Structure({"A": "i"}, {"i": formula})):
        with pytest.raises(tnet.TnetError, match="not valid math"):
            tnet.to_tikz(subject, math=True)


def test_a_macro_raises_unless_tex_typesets_it():
    with pytest.raises(tnet.TnetError, match="Only to_tikz"):
        tnet.draw(make_named_nodes(r"\W"), math=True)
    with pytest.raises(tnet.TnetError, match="Only to_tikz"):
        tnet.to_tikz(make_named_nodes(r"\W_Ж"), math=True)


def test_a_preamble_requires_standalone():
    with pytest.raises(tnet.TnetError, match="standalone=True"):
        tnet.to_tikz(make_named_nodes("A"), preamble=r"\usepackage{bm}")
