"""Rounding rings, grids and hypergraphs."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    build_hypergraph,
    build_ring,
    build_shuffled_network,
    compute_relative_error,
    contract_with_einsum,
    dtypes,
    seeds,
)

import tnet
from tnet import patterns

cyclic_patterns = st.sampled_from(
    [
        patterns.ring(2),
        patterns.ring(3),
        patterns.ring(5),
        patterns.grid((2, 3)),
        nx.complete_graph(4),
    ]
)
tolerances = st.sampled_from([None, 1e-9, 0.05, 0.4])
max_ranks = st.sampled_from([None, 1, 2])


@given(seeds, dtypes, cyclic_patterns, tolerances, max_ranks)
def test_truncating_loops_reports_true_error(rng, dtype, pattern, rtol, max_rank):
    net = build_shuffled_network(rng, pattern, 3, dtype, max_rank=3)
    scale = float(rng.choice([0.02, 1e-11]))
    net = net + scale * build_shuffled_network(rng, pattern, 3, dtype, max_rank=2)
    rounded, error = tnet.truncate(net, max_rank, rtol)
    assert error == pytest.approx(compute_relative_error(rounded, net), rel=1e-5, abs=1e-13)
    if max_rank is None:
        assert error <= (rtol or 1e-13)
    else:
        assert max(rounded.bonds.values()) <= max_rank


@given(seeds, dtypes)
def test_truncating_any_hypergraph_meets_rtol(rng, dtype):
    net = build_hypergraph(rng, dtype)
    rounded, error = tnet.truncate(net, rtol=0.3)
    assert error == pytest.approx(compute_relative_error(rounded, net), abs=1e-9)
    assert error <= 0.3


@pytest.mark.parametrize("node_count", [1, 2, 3, 8, 300])
@pytest.mark.parametrize("scale", [1.0, 1e200, 1e-200])
def test_doubled_ring_rounds_to_original_ranks(node_count, scale):
    ring = build_ring(node_count, 5, 3 if node_count > 2 else 1) * scale
    rounded, error = tnet.truncate(ring + ring, rtol=1e-10)
    assert rounded.bonds == ring.bonds
    assert error <= 1e-10
    assert tnet.log_norm(rounded - 2 * ring) - tnet.log_norm(ring) < np.log(1e-10)


def test_internal_correlation_loop_is_removed():
    """The loop of identities touches no output, so no spanning tree shows it to be redundant."""
    cores = [
        np.einsum("aib,cd->acibd", core, np.eye(2)).reshape(6, 4, 6)
        for core in tnet.cores(build_ring(6, 4, 3))
    ]
    ring = tnet.tensor_ring(cores)
    rounded, error = tnet.truncate(ring, rtol=1e-4)
    assert min(rounded.bonds.values()) <= 3
    assert error == pytest.approx(compute_relative_error(rounded, ring), abs=1e-9)
    assert error <= 1e-4


def test_ring_of_minimal_ranks_is_returned_unchanged():
    ring = build_ring(5, 4, 2, dtype=np.float32)
    rounded, error = tnet.truncate(ring, rtol=1e-3)
    assert error == 0
    assert all(rounded.nodes[name].array is node.array for name, node in ring.nodes.items())


def test_product_of_rings_reports_its_rounding_error():
    a = build_ring(5, 5, 2, dtype=np.float32)
    b = build_ring(5, 5, 2, seed=1, dtype=np.float32)
    rounded, error = tnet.rounded_product(a, b)
    true_error = compute_relative_error(rounded, contract_with_einsum(a) * contract_with_einsum(b))
    assert rounded.dtype == np.float32
    assert true_error / 10 < error < 10 * true_error


def test_ring_minus_itself_rounds_to_zero():
    rounded, _ = tnet.truncate(build_ring(5, 3, 3) - build_ring(5, 3, 3))
    assert set(rounded.bonds.values()) == {1}
    assert not contract_with_einsum(rounded).any()


def test_hyperedge_above_max_rank_is_rejected():
    net = tnet.from_einsum("ar,br,cr->abc", *[np.ones((3, 4))] * 3)
    with pytest.raises(tnet.TnetError, match="hyperedge on T0, T1, T2"):
        tnet.truncate(net, max_rank=2)
