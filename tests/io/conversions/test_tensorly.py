"""Conversions to and from TensorLy's decompositions."""

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from oracle import (
    build_hypergraph,
    build_ring,
    build_shuffled_network,
    build_train,
    build_tree,
    compute_relative_error,
    contract_with_einsum,
    dtypes,
    seeds,
)

import tnet

random_cp = pytest.importorskip("tensorly.random").random_cp


@pytest.mark.parametrize(
    "net",
    [
        build_train(3, [2, 3, 4], 2),
        build_ring(3, [2, 3, 4], 2),
        tnet.random(tnet.patterns.star(3), [2, 3, 4], [1, 2, 3], 0),
        tnet.random(tnet.patterns.star(2), [2, 3], [1, 2], 0),
        tnet.tt_matrix_svd(np.arange(24).reshape(4, 6), (2, 2), (2, 3)).network,
    ],
)
def test_a_round_trip_preserves_the_value(net):
    converted = tnet.to_tensorly(net)
    assert compute_relative_error(converted.to_tensor(), net) < 1e-13
    assert compute_relative_error(tnet.from_tensorly(converted), net) < 1e-13


def test_from_tensorly_preserves_a_cp_decomposition():
    cp = random_cp((2, 3, 4), 2, random_state=0)
    assert compute_relative_error(tnet.from_tensorly(cp), cp.to_tensor()) < 1e-13


def test_a_cp_decomposition_needs_no_weights():
    cp = random_cp((2, 3, 4), 2, random_state=0)
    cp.weights = None
    expected = np.einsum("ar,br,cr", *cp.factors)
    assert compute_relative_error(tnet.from_tensorly(cp), expected) < 1e-14


def test_a_graph_without_a_tensorly_format_raises():
    with pytest.raises(tnet.TnetError, match="holds only"):
        tnet.to_tensorly(tnet.random(tnet.patterns.binary_tree(4), 2, 2))


@pytest.mark.parametrize("outputs", ["a b c d", "b a d c", "c d a b", "a c b d", "d a c b"])
def test_the_axes_have_the_order_of_the_outputs(outputs):
    first, second = np.random.default_rng(0).normal(size=(2, 2, 2, 2))
    net = tnet.Network({"A": (first, "a b r"), "B": (second, "r c d")}, outputs)
    expected = np.einsum("abr,rcd->" + outputs.replace(" ", ""), first, second)
    assert compute_relative_error(tnet.to_tensorly(net).to_tensor(), expected) < 1e-14


@given(seeds, dtypes, st.sampled_from([tnet.patterns.chain, tnet.patterns.ring]))
def test_a_core_may_have_any_number_of_outputs(rng, dtype, build_pattern):
    pattern = build_pattern(int(rng.integers(1, 5)))
    node_indices = np.sort(rng.integers(len(pattern), size=rng.integers(1, 7)))
    for k, node in enumerate(pattern):
        pattern.nodes[node]["modes"] = np.flatnonzero(node_indices == k).tolist()
    net = build_shuffled_network(rng, pattern, rng.integers(1, 4, len(node_indices)), dtype)
    for oriented in (net, net.with_outputs(net.outputs[::-1])):
        converted = tnet.to_tensorly(oriented)
        expected = contract_with_einsum(oriented)
        assert compute_relative_error(converted.to_tensor(), expected) < 1e-12
        assert compute_relative_error(tnet.from_tensorly(converted), expected) < 1e-12


@given(seeds, st.sampled_from([build_hypergraph, build_tree]))
def test_to_tensorly_preserves_the_value_or_raises(rng, build_network):
    net = build_network(rng)
    try:
        converted = tnet.to_tensorly(net)
    except tnet.errors.StructureError:
        reject()
    assert compute_relative_error(converted.to_tensor(), contract_with_einsum(net)) < 1e-12
