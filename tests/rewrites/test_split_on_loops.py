import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    build_hypergraph,
    build_ring,
    build_shuffled_network,
    compute_relative_error,
    dtypes,
    seeds,
)

import tnet
from tnet import patterns

CYCLIC_PATTERNS = [patterns.ring(3), patterns.ring(5), patterns.grid((2, 3)), nx.complete_graph(4)]


def build_cyclic_network(rng, dtype):
    pattern = CYCLIC_PATTERNS[rng.integers(len(CYCLIC_PATTERNS))]
    return build_shuffled_network(rng, pattern, 3, dtype)


@given(
    seeds,
    dtypes,
    st.sampled_from(["left", "right", "both"]),
    st.sampled_from([build_cyclic_network, build_hypergraph]),
)
def test_split_on_loops_reports_the_error_of_the_whole_network(rng, dtype, absorb, build_network):
    net = build_network(rng, dtype)
    name = str(rng.choice(list(net.nodes)))
    left = [label for label in dict.fromkeys(net.nodes[name].labels) if rng.random() < 0.5]
    for options in ({"max_rank": 1}, {"rtol": 0.3}):
        result, error = tnet.split(net, name, left, absorb=absorb, **options)
        assert error == pytest.approx(compute_relative_error(result, net), abs=1e-7)
        assert error <= options.get("rtol", 1 + 1e-9)


def test_split_on_a_ring_is_more_accurate_than_the_local_svd():
    merged = tnet.merge(build_ring(5, 3, 4), "G0", "G1")
    in_metric = tnet.split(merged, "G0+G1", max_rank=2).network
    local = tnet.split(merged, "G0+G1", max_rank=2, local=True).network
    assert compute_relative_error(in_metric, merged) < compute_relative_error(local, merged)
