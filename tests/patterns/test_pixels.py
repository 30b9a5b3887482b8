import itertools

import networkx as nx
import pytest

import tnet
from tnet.patterns import along, convolution


def list_windows(graph):
    return [modes for _, modes in graph.nodes(data="modes") if modes]


@pytest.mark.parametrize("closed", [False, True])
def test_nodes_along_a_curve_have_the_positions_of_their_pixels(closed):
    graph = along(tnet.curves.moore((4, 6)), closed)
    assert graph.number_of_edges() == (24 if closed else 23)
    for _, attributes in graph.nodes(data=True):
        row, column = divmod(attributes["modes"][0], 6)
        assert attributes["pos"] == (column, -row)


@pytest.mark.parametrize("shape", [(1,), (9,), (8, 8), (7, 5), (3, 4, 5)])
def test_a_convolution_is_a_binary_tree_that_covers_every_pixel(shape):
    for kernel, stride, padding in itertools.product(range(1, 5), range(1, 5), range(3)):
        if stride > kernel or padding >= kernel:
            continue
        graph = convolution(shape, kernel, stride, padding)
        modes = [mode for window in list_windows(graph) for mode in window]
        assert nx.is_tree(graph)
        assert max(degree for _, degree in graph.degree) <= 3
        assert sorted(set(modes)) == list(range(len(graph.graph["pixels"])))
        if stride == kernel:
            assert len(modes) == len(set(modes))


def test_windows_equal_those_of_a_convolution_layer():
    windows = list_windows(convolution((3, 3), kernel=2, stride=1))
    assert windows == [[0, 1, 3, 4], [1, 2, 4, 5], [3, 4, 6, 7], [4, 5, 7, 8]]
    windows = list_windows(convolution(4, kernel=3, stride=1, padding=1))
    assert windows == [[0, 1], [0, 1, 2], [1, 2, 3], [2, 3]]


def test_pooling_alternates_between_the_axes():
    graph = convolution((8, 8))
    assert set(graph["P0"]) >= {"W0", "W1"}
    assert set(graph["P8"]) >= {"P0", "P2"}


def test_a_stride_that_skips_pixels_raises():
    with pytest.raises(tnet.TnetError, match="stride=3 skips pixels"):
        convolution((8, 8), kernel=2, stride=3)
