"""Diagrams of structures, whose sizes are integers, symbols or unknown."""

import networkx as nx
import numpy as np
import pytest
from matplotlib import pyplot as plt
from oracle import build_hypergraph, build_ring, build_train
from PIL import Image

import tnet

PRODUCT = tnet.Structure({"U": "i r", "V": "r j"}, sizes={"i": 4, "r": "R"})


def collect_texts(ax):
    return {text.get_text() for text in ax.texts}


def list_wire_widths(ax):
    return list(ax.collections[0].get_linewidths())


def list_outline_widths(ax):
    return list(ax.collections[1].get_linewidths())


def list_coordinates(subject):
    """Return the TikZ definition of each node's position."""
    return [line for line in tnet.to_tikz(subject).splitlines() if r"\coordinate" in line]


@pytest.mark.parametrize(
    "style, expected",
    [
        ({}, {"i:4", "r:R", "j"}),
        ({"labels": False}, {"4", "R"}),
        ({"sizes": False}, {"i", "r", "j"}),
        ({"math": True}, {r"$i\!:\!4$", r"$r\!:\!R$", "$j$"}),
        ({"edge_style": {"j": {"text": "n"}}}, {"i:4", "r:R", "n"}),
    ],
)
def test_a_symbol_is_shown_like_an_integer_and_an_unknown_size_is_omitted(style, expected):
    assert collect_texts(tnet.draw(PRODUCT, names=False, **style)) == expected


def test_a_structure_without_sizes_shows_its_labels_but_a_pattern_does_not():
    assert collect_texts(tnet.draw(tnet.Structure({"A": "i j"}))) == {"A", "i", "j"}
    assert collect_texts(tnet.draw(tnet.patterns.chain(2))) == {"G0", "G1"}


def test_a_hyperedge_and_a_trace_show_their_symbols_once():
    structure = tnet.Structure({"A": "h t t", "B": "h", "C": "h"}, {"h": "R", "t": "T"})
    ax = tnet.draw(structure, names=False)
    assert sorted(text.get_text() for text in ax.texts) == ["h:R", "t:T"]


def test_a_symbolic_or_unknown_size_has_the_wire_width_of_size_2():
    sizes = {"a": 1, "b": 2, "c": "R", "d": None, "e": 100, "f": 10**400}
    widths = list_wire_widths(tnet.draw(tnet.Structure({"A": list(sizes)}, sizes)))
    assert widths[0] < widths[1] == widths[2] == widths[3] < widths[4] < widths[5]


@pytest.mark.parametrize(
    "net",
    [
        build_train(4, 2, [2, 30, 4]),
        build_train(120, 2, 2),
        build_ring(5, 2, 3),
        tnet.merge(build_ring(5, 2, 3), "G0", "G1"),
        tnet.random(nx.petersen_graph(), 2, 2, 0),
        *[build_hypergraph(np.random.default_rng(seed)) for seed in range(10)],
    ],
)
def test_a_network_and_its_structure_have_the_same_diagram(net):
    assert tnet.to_tikz(net.structure) == tnet.to_tikz(net)


def test_an_orthogonal_network_and_its_structure_have_the_same_layout():
    net = tnet.orthogonalize(tnet.random(nx.balanced_tree(2, 2), 2, 2, 0), "0")
    assert list_coordinates(net.structure) == list_coordinates(net)


def test_a_rewritten_network_without_positions_and_its_structure_have_the_same_layout():
    net = tnet.merge(tnet.random(nx.cycle_graph(5), 2, 2, 0), "0", "1")
    assert list_coordinates(net.structure) == list_coordinates(net)


def test_a_network_and_its_structure_have_the_same_notebook_picture():
    net = build_ring(3, 2, 4)
    with plt.rc_context({"svg.hashsalt": "fixed"}):
        assert net.structure._repr_svg_() == net._repr_svg_()


def test_pos_overrides_the_positions_of_a_structure():
    structure = tnet.Structure({"A": "i", "B": "i"}, positions={"A": (0, 5), "B": (1, 5)})
    ax = tnet.draw(structure, pos={"B": (2, 7)}, labels=False)
    assert {text.get_text(): text.get_position() for text in ax.texts} == {"A": (0, 5), "B": (2, 7)}


def test_draw_steps_highlights_changed_sizes_and_relabelled_nodes():
    resized = PRODUCT.with_sizes({"R": "S"})
    relabelled = tnet.Structure({"U": "i r", "V": "r k"}, sizes={"i": 4, "r": "S"})
    first, second, third = tnet.draw_steps([PRODUCT, resized, relabelled]).axes
    # The wires are the bond and then the legs of U and V.
    assert list(np.greater(list_wire_widths(second), list_wire_widths(first))) == [1, 0, 0]
    assert list_outline_widths(second) == list_outline_widths(first)
    assert list(np.greater(list_wire_widths(third), list_wire_widths(first))) == [0, 0, 1]
    assert list(np.greater(list_outline_widths(third), list_outline_widths(first))) == [0, 1]


def test_an_animation_mixes_structures_and_networks(tmp_path):
    net = tnet.random(PRODUCT.with_sizes({"R": 2, "j": 3}), rng=0)
    tnet.animate([PRODUCT, net, tnet.merge(net, "U", "V").structure], tmp_path / "steps.gif")
    with Image.open(tmp_path / "steps.gif") as image:
        assert image.n_frames == 3


def test_a_network_and_its_structure_have_the_same_plan_animation(tmp_path):
    net = build_ring(3, 2, 4)
    tnet.animate_plan(net, tmp_path / "network.gif")
    tnet.animate_plan(net.structure, tmp_path / "structure.gif")
    assert (tmp_path / "structure.gif").read_bytes() == (tmp_path / "network.gif").read_bytes()


def test_plot_plan_shows_the_cost_of_a_structure():
    structure = PRODUCT.with_sizes({"R": 5, "j": 7})
    for subject in (structure, tnet.plan(structure)):
        assert 10 ** tnet.plot_plan(subject).lines[0].get_ydata()[-1] == pytest.approx(4 * 5 * 7)


def test_plan_pictures_require_integer_sizes(tmp_path):
    with pytest.raises(tnet.errors.StructureError, match="integer sizes"):
        tnet.animate_plan(PRODUCT, tmp_path / "plan.gif")
    with pytest.raises(tnet.errors.StructureError, match="integer sizes"):
        tnet.plot_plan(PRODUCT)
