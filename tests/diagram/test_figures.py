"""Diagrams, animations and plots, read from their matplotlib artists and their files."""

import itertools
import runpy
import xml.etree.ElementTree as ET
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot as plt
from oracle import build_ring, build_train, contract_with_einsum
from PIL import Image

import tnet
from tnet.diagram import sequences

GALLERY = runpy.run_path(str(Path(__file__).parents[2] / "docs/gallery/make.py"))["PICTURES"]
MARKUP_NAMES = ["a_b", "50%", "$x", "<b>&", r"\input{x}", "α", "$x$", "é#~^", "Жук", "a--b"]


def count_frames(path):
    with Image.open(path) as image:
        return image.n_frames


def read_svg_texts(document):
    elements = ET.fromstring(document).iter()
    return {element.text for element in elements if element.tag.endswith("text")}


@pytest.mark.parametrize("draw_picture", GALLERY, ids=lambda function: function.__name__)
def test_rendered_text_in_the_gallery_neither_overlaps_nor_is_clipped(draw_picture):
    figure = draw_picture()
    figure.canvas.draw()
    texts = [text for ax in figure.axes for text in (*ax.texts, ax.title) if text.get_text()]
    boxes = [text.get_window_extent().padded(-1) for text in texts]
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_given_positions_are_not_transformed():
    net = build_train(2, 2, 2)
    ax = tnet.draw(net, pos={"G0": (100, 7), "G1": (350, -20)})
    assert {text.get_text(): text.get_position() for text in ax.texts}["G1"] == (350, -20)
    assert "(350, -20)" in tnet.to_tikz(net, {"G0": (300, 7), "G1": (350, -20)})


def test_names_are_literal_text_in_svg_and_in_a_notebook(tmp_path):
    pairs = itertools.pairwise([*MARKUP_NAMES, MARKUP_NAMES[0]])
    net = tnet.Network({name: (np.ones((2, 2)), [name, successor]) for name, successor in pairs})
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        tnet.draw_steps([net], titles=["<i>$"]).savefig(tmp_path / "steps.svg")
        documents = [(tmp_path / "steps.svg").read_text(), net._repr_svg_()]
    for document in documents:
        assert set(MARKUP_NAMES) <= read_svg_texts(document)
    ET.fromstring(net._repr_svg_())


def test_symbols_are_literal_text_in_svg_and_in_a_notebook(tmp_path):
    symbols = [*MARKUP_NAMES, "a\x01b"]
    sizes = {f"i{k}": symbol for k, symbol in enumerate(symbols)}
    structure = tnet.Structure({label.upper(): [label] for label in sizes}, sizes)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        tnet.draw(structure).figure.savefig(tmp_path / "structure.svg")
        documents = [(tmp_path / "structure.svg").read_text(), structure._repr_svg_()]
    expected = {f"{label}:{symbol}".replace("\x01", " ") for label, symbol in sizes.items()}
    for document in documents:
        assert expected <= read_svg_texts(document)


def test_drawing_uses_the_given_axes_and_changes_no_setting():
    _, ax = plt.subplots()
    settings = dict(matplotlib.rcParams)
    assert tnet.draw(build_ring(4, 2, 2), ax) is ax
    assert len(plt.get_fignums()) == 1
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize(
    "options",
    [{"colour": 1}, {"highlight": "G9"}, {"node_style": {"G0": {"color": "no"}}}, {"pos": [1]}],
)
def test_invalid_options_raise(options):
    with pytest.raises(tnet.TnetError):
        tnet.draw(build_train(2, 2, 2), **options)


def test_draw_steps_highlights_the_changed_nodes():
    net = build_train(4, 2, 2)
    axes = tnet.draw_steps([net, tnet.qr(net, "r0", "G1")]).axes
    before, after = [ax.collections[1].get_linewidths() for ax in axes]
    assert list(np.greater(after, before)) == [True, True, False, False]


@pytest.mark.parametrize("steps", [[], build_train(2, 2, 2), [np.ones(2)]])
def test_draw_steps_requires_a_sequence_of_networks_or_structures(steps):
    with pytest.raises(tnet.errors.ArgumentTypeError):
        tnet.draw_steps(steps)


def test_animations_have_a_frame_for_each_step(tmp_path):
    net = build_train(4, 2, 2)
    result = tnet.animate_sweep(net, tmp_path / "sweep.gif", max_rank=1)
    assert set(result.bonds.values()) == {1}
    assert count_frames(tmp_path / "sweep.gif") == 7
    tnet.animate_plan(net, tmp_path / "plan.gif")
    assert count_frames(tmp_path / "plan.gif") == 4
    tnet.animate([net, tnet.merge(net, "G0", "G1")], tmp_path / "steps.gif")
    assert count_frames(tmp_path / "steps.gif") == 2


def test_a_long_sweep_is_sampled_at_evenly_spaced_steps(monkeypatch):
    frames = []
    monkeypatch.setattr(sequences, "MAX_FRAMES", 4)
    monkeypatch.setattr(sequences, "write_gif", lambda written, *_: frames.extend(written))
    tnet.animate_sweep(build_train(8, 2, 2), "sweep.gif")  # It crosses 7 bonds twice.
    titles = [frame.title.partition(":")[0] for frame in frames]
    assert titles == ["step 1", "step 5", "step 9", "step 13", "done"]


def test_plot_bonds_shows_the_bond_sizes():
    ax = tnet.plot_bonds(build_train(4, 3, [2, 3, 2]))
    assert [bar.get_height() for bar in ax.patches] == [2, 3, 2]


def test_plot_spectra_shows_the_normalized_singular_values():
    net = build_train(4, 3, [2, 3, 2])
    matrix = contract_with_einsum(net).reshape(9, 9)
    expected = np.linalg.svdvals(matrix)[:3] / np.linalg.norm(matrix)
    np.testing.assert_allclose(tnet.plot_spectra(net, "r1").lines[0].get_ydata(), expected)


def test_plot_plan_shows_the_costs_and_sizes_of_the_steps():
    # The cheapest order is A @ (B @ x): 5·7 and 3·5 products, with results of 5 and 3 entries.
    net = tnet.from_einsum("ab,bc,c", np.ones((3, 5)), np.ones((5, 7)), np.ones(7))
    for subject in (tnet.plan(net), net):
        counts = [np.power(10, line.get_ydata()) for line in tnet.plot_plan(subject).lines]
        np.testing.assert_allclose(counts, [[35, 50], [35, 15], [5, 3]])
    with pytest.raises(tnet.errors.ArgumentTypeError, match="plan must be"):
        tnet.plot_plan([(0, 1)])
