import networkx as nx
import pytest

import tnet
from tnet import patterns


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (patterns.chain(5), nx.path_graph(5)),
        (patterns.ring(5), nx.cycle_graph(5)),
        (patterns.star(4), nx.star_graph(4)),
        (patterns.binary_tree(8), nx.balanced_tree(2, 3)),
        (patterns.grid((3, 4)), nx.grid_2d_graph(3, 4)),
        (patterns.grid((3, 4), periodic=True), nx.grid_2d_graph(3, 4, periodic=True)),
        (patterns.grid((2, 2, 2)), nx.hypercube_graph(3)),
    ],
)
def test_patterns_are_isomorphic_to_the_networkx_graphs(pattern, expected):
    assert nx.is_isomorphic(pattern, expected)


@pytest.mark.parametrize(
    "build_pattern", [patterns.chain, patterns.ring, patterns.star, patterns.binary_tree]
)
def test_n_is_the_number_of_modes(build_pattern):
    for mode_count in (1, 2, 3, 7):
        shape = range(2, mode_count + 2)
        assert tnet.random(build_pattern(mode_count), shape, 2).shape == tuple(shape)
    for invalid_count in (0, 2.5, True):
        with pytest.raises(tnet.TnetError, match="integer of at least 1"):
            build_pattern(invalid_count)
