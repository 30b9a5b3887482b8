"""Sums, scalar multiples and pointwise products, with the norms and inner products of each."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from oracle import (
    build_hypergraph,
    build_ring,
    build_shuffled_network,
    build_train,
    build_tree_pattern,
    compute_relative_error,
    contract_with_einsum,
    draw_gaussian,
    dtypes,
    seeds,
)

import tnet
from tnet.algebra import lazy_product


def rename_and_shuffle_nodes(rng, net):
    """Return the same graph and value under other names, labels and node order."""
    new_names = {name: f"x{name}" for name in net.nodes}
    new_labels = {label: f"y{label}" for label in net.edges}
    net = net.rename(new_names, new_labels)
    nodes = list(net.nodes.items())
    return tnet.Network(dict(nodes[k] for k in rng.permutation(len(nodes))), net.outputs)


def draw_on_same_graph(rng, net):
    """Return a real network with the graph and shape of `net`, and other bond sizes."""
    sizes = {
        label: edge.size if label in net.outputs else rng.integers(1, 4)
        for label, edge in net.edges.items()
    }
    nodes = {
        name: (draw_gaussian(rng, [sizes[label] for label in node.labels]), node.labels)
        for name, node in net.nodes.items()
    }
    return tnet.Network(nodes, net.outputs)


def assert_algebra_matches_dense(a, b):
    dense_a = contract_with_einsum(a)
    dense_b = contract_with_einsum(b)
    for result, expected in (
        (a + b, dense_a + dense_b),
        (a - b, dense_a - dense_b),
        (a * b, dense_a * dense_b),
        (2.5j * a / 3, 2.5j * dense_a / 3),
    ):
        assert compute_relative_error(result, expected) < 1e-11
        assert result.exponent == 0
    assert tnet.inner(a, b) == pytest.approx(np.vdot(dense_a, dense_b))
    assert tnet.inner(a, a).imag == 0
    assert tnet.inner(a, a) > 0
    assert tnet.norm(a) == pytest.approx(np.linalg.norm(dense_a))
    assert np.exp(tnet.log_norm(a)) == pytest.approx(np.linalg.norm(dense_a))
    assert tnet.distance(a, b) == pytest.approx(np.linalg.norm(dense_a - dense_b))


@given(seeds, dtypes, dtypes)
def test_algebra_on_trees_is_independent_of_labels(rng, first_dtype, second_dtype):
    pattern, shape = build_tree_pattern(rng)
    a = build_shuffled_network(rng, pattern, shape, first_dtype)
    b = build_shuffled_network(rng, pattern, shape, second_dtype)
    assert_algebra_matches_dense(a, rename_and_shuffle_nodes(rng, b))


@given(seeds, dtypes)
def test_algebra_on_any_hypergraph_matches_dense(rng, dtype):
    a = build_hypergraph(rng, dtype)
    assert_algebra_matches_dense(a, draw_on_same_graph(rng, a))


@pytest.mark.parametrize("build_network", [build_train, build_ring])
def test_algebra_at_higher_ranks_matches_dense(build_network):
    a = build_network(4, 7, 9)
    assert_algebra_matches_dense(a, build_network(4, 7, 6, seed=1, dtype=complex))


@given(seeds, dtypes)
def test_product_by_contraction_matches_dense_on_any_hypergraph(rng, dtype):
    a = build_hypergraph(rng, dtype)
    b = draw_on_same_graph(rng, a)
    contract_signature = Mock(wraps=lazy_product.contract_signature)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(lazy_product, "contract_signature", contract_signature)
        a * b
        assert contract_signature.call_count == 0
        monkeypatch.setattr(lazy_product, "MAX_BROADCAST_RANGE_SHARE", -1)
        product = a * b
    assert contract_signature.call_count == len(a.nodes)
    expected = contract_with_einsum(a) * contract_with_einsum(b)
    assert compute_relative_error(product, expected) < 1e-11


def test_sum_of_rings_shares_closing_bond():
    total = build_ring(4, 2, 3) + build_ring(4, 2, 2)
    assert total.bonds == {"r0": 5, "r1": 5, "r2": 5, "r3": 3}


def test_python_and_numpy_scalars_multiply():
    a = build_train(3, 2, 2, dtype=np.float32)
    assert isinstance(np.float64(2) * a, tnet.Network)
    assert (2.0 * a).dtype == np.float32
    assert compute_relative_error(sum([a, np.int8(3) * a, -a]), 3 * contract_with_einsum(a)) < 1e-6
    assert tnet.log_norm(10**400 * a) - tnet.log_norm(a) == pytest.approx(400 * np.log(10))
    assert tnet.norm(0 * a) == 0


def test_invalid_scalars_are_rejected():
    a = build_train(3, 2, 2, dtype=np.float32)
    for operation in (lambda: a + 1, lambda: np.ones(2) * a, lambda: a * "2"):
        with pytest.raises(TypeError):
            operation()
    for operation in (lambda: a / 0, lambda: a * np.nan):
        with pytest.raises(tnet.TnetError):
            operation()


def test_mismatched_operands_are_rejected():
    a = build_train(3, 2, 2)
    for other, message in (
        (build_train(3, 3, 2), "shapes"),
        (a.with_outputs("i2 i1 i0"), "by position"),
        (build_ring(3, 2, 2), "different graphs"),
    ):
        with pytest.raises(tnet.TnetError, match=message):
            a + other
        with pytest.raises(tnet.TnetError, match=message):
            a * other


def test_zero_term_does_not_set_exponent_of_sum():
    a = build_train(3, 2, 2)
    tiny = a.times_two_to(-9000)
    assert tnet.log_norm(0 * a + tiny) == pytest.approx(tnet.log_norm(a) - 9000 * np.log(2))
