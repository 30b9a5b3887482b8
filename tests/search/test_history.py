"""A search's history: its table, its plot and its animation."""

import io
import pickle

import numpy as np
import pytest
from matplotlib import pyplot as plt
from PIL import Image

import tnet
from tnet import patterns
from tnet.diagram.histories import build_history_frames
from tnet.errors import ArgumentError


@pytest.fixture(autouse=True)
def figure_cleanup():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def networks():
    return [
        tnet.random(patterns.chain(5), 3, [3, 9, 9, 3], rng=0),
        tnet.random(patterns.binary_tree(5), 3, 3, rng=0),
        tnet.random(patterns.binary_tree(5), 3, 2, rng=0),
        tnet.random(patterns.ring(5), 3, [3, 2, 2, 2, 2], rng=0),
    ]


@pytest.fixture(scope="module")
def history(networks):
    return tnet.SearchHistory(
        tnet.SearchRecord(k / 10, 2000 - k, 0.1 - k * 1e-4, networks[k // 100]) for k in range(400)
    )


def test_a_history_is_an_immutable_sequence(history):
    assert len(history) == 400
    assert history[-1].parameters == 1601
    assert isinstance(history[::2], tnet.SearchHistory)
    assert pickle.loads(pickle.dumps(history))[3][:3] == history[3][:3]
    with pytest.raises(TypeError):
        history[0] = history[1]


def test_a_long_history_prints_a_short_table_with_both_ends(history):
    title, *lines = repr(history).splitlines()
    assert title == "SearchHistory of 400 records"
    assert len(lines) == 11
    assert len(set(map(len, lines))) == 1
    assert "2,000" in lines[1]
    assert "1,601" in lines[-1]


def test_the_plot_has_every_record_and_annotates_both_ends(history):
    ax = history.plot()
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), [record[1:3] for record in history])
    assert [text.xy for text in ax.texts] == [history[0][1:3], history[-1][1:3]]


@pytest.mark.parametrize("errors", [[0.0], [0.0, 0.0], [0.0, 1e-5], [1e-16, 1e-5]])
def test_the_plot_shows_exact_networks(networks, errors):
    ax = tnet.SearchHistory(tnet.SearchRecord(0, 9, error, networks[0]) for error in errors).plot()
    ax.figure.canvas.draw()
    bottom, top = ax.get_ylim()
    assert bottom <= min(errors) <= max(errors) < top


def test_the_animation_is_thinned_and_pauses_on_the_result(history, tmp_path):
    animation = history.animate(tmp_path / "search.gif", seconds=0.1, max_frames=4)
    assert (tmp_path / "search.gif").read_bytes() == animation.data
    assert "data:image/gif" in animation._repr_html_()
    image = Image.open(io.BytesIO(animation.data))
    assert image.n_frames == 4
    image.seek(3)
    assert image.info["duration"] > 100


def test_nodes_stay_still_between_frames(networks):
    frames = build_history_frames(networks, [""] * 4)
    for name in networks[-1].nodes:
        assert len({frame.positions[name] for frame in frames}) == 1
    assert frames[1].positions == frames[2].positions
    radius = abs(frames[0].positions["G0"])
    assert all(abs(frames[1].positions[f"B{k}"]) < radius for k in range(4))


def test_a_width_depends_only_on_the_rank_and_grows_with_it(networks):
    pairs = {
        (size, frame.style["edge_style"][label]["width"])
        for net, frame in zip(networks, build_history_frames(networks, [""] * 4))
        for label, size in net.bonds.items()
    }
    sizes, widths = zip(*sorted(pairs))
    assert sizes == (2, 3, 9)
    assert widths[0] < widths[1] < widths[2]


@pytest.mark.parametrize("node_count", [1, 2, 3])
def test_a_network_without_bonds_is_animated(node_count):
    net = tnet.Network({f"G{k}": (np.ones(2), f"i{k}") for k in range(node_count)})
    assert tnet.SearchHistory([tnet.SearchRecord(0, 2, 0, net)]).animate().data[:3] == b"GIF"


def test_bad_arguments_are_refused(history, tmp_path):
    for call in (tnet.SearchHistory().plot, tnet.SearchHistory().animate):
        with pytest.raises(ArgumentError, match="0 records"):
            call()
    with pytest.raises(ArgumentError, match="max_frames"):
        history.animate(max_frames=1)
    with pytest.raises(ArgumentError, match="gif"):
        history[:1].animate(tmp_path / "search.mp4")
