"""Rounding and products in ill-conditioned gauges, and of sums that nearly cancel."""

import numpy as np
import pytest
from gauges import apply_dense_gauge, apply_diagonal_gauge, apply_gauges
from oracle import build_ring, build_train, compute_relative_error, contract_with_einsum

import tnet
from tnet import patterns


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dtype, powers", [(np.float32, (10, 20)), (np.float64, (27, 40))])
def test_ring_in_diagonal_gauge_keeps_its_value(dtype, powers, seed):
    ring = build_ring(4, 3, 2, seed, dtype)
    dense = contract_with_einsum(ring)
    tolerance = 100 * np.finfo(dtype).eps
    for power in powers:
        net = apply_diagonal_gauge(ring, power)
        doubled = tnet.truncate(net + net)
        for (rounded, error), expected in [
            (tnet.rounded_product(net, net), dense**2),
            (tnet.truncate(net), dense),
            (doubled, 2 * dense),
        ]:
            assert compute_relative_error(rounded, expected) < tolerance
            assert error < tolerance
        assert doubled.network.bonds == ring.bonds


def test_long_ring_in_dense_gauge_loses_redundant_ranks():
    ring = build_ring(40, 3, 3)
    net = apply_dense_gauge(ring + ring, 100, np.random.default_rng(0))
    rounded, error = tnet.truncate(net, rtol=1e-6)
    assert rounded.bonds == ring.bonds
    assert error < 1e-6
    assert tnet.distance(rounded, 2 * ring) < 1e-6 * tnet.norm(ring)


def test_ring_with_large_traceless_block_keeps_its_value():
    """With the loop open, the block above the diagonal has 1e15 times the norm of the ring."""
    cores = tnet.cores(build_ring(5, 3, 4))
    for core in cores:
        core[2:, :, :2] = 0
        core[:2, :, 2:] *= 1e15
    net = tnet.tensor_ring(cores)
    rounded, error = tnet.truncate(net + net)
    assert compute_relative_error(rounded, 2 * contract_with_einsum(net)) < 1e-12
    assert error < 1e-12


@pytest.mark.parametrize("build_network", [build_train, build_ring])
@pytest.mark.parametrize("dtype, scale", [(np.float32, 1e-6), (np.float64, 1e-30)])
def test_small_term_is_preserved_under_cancellation(build_network, dtype, scale):
    a = build_network(12, 2, 2, 0, dtype)
    b = build_network(12, 2, 2, 1, dtype)
    expected = scale * contract_with_einsum(b)
    for rounded, error in (
        tnet.truncate((a + scale * b) - a, rtol=0.01),
        tnet.rounded_sum([a, scale * b, -a], rtol=0.01),
    ):
        assert compute_relative_error(rounded, expected) == pytest.approx(error, abs=1e-5)
        assert error <= 0.01


def test_pure_rounding_error_raises_or_has_unit_error():
    a = build_train(8, 3, 3)
    noise = a - tnet.orthogonalize(a)
    with pytest.raises(tnet.errors.AccuracyError, match=r"rtol=0\.01"):
        tnet.truncate(noise, rtol=0.01)
    rounded, error = tnet.truncate(noise)
    assert error == 1
    assert not contract_with_einsum(rounded).any()


@pytest.mark.parametrize("order", [3, 4, 5])
def test_square_of_tucker_network_in_diagonal_gauge_is_accurate(order):
    tucker = tnet.random(patterns.star(order), 3, 2, 0, np.float32)
    net = apply_gauges(tucker, lambda _: (np.diag([1e-3, 1e3]), np.diag([1e3, 1e-3])))
    for square in (net * net, tnet.rounded_product(net, net).network):
        assert compute_relative_error(square, contract_with_einsum(tucker) ** 2) < 1e-5


def test_product_of_two_small_entries_does_not_underflow():
    a = tnet.from_einsum("a", np.float32([1, 1e-30, 0]))
    b = tnet.from_einsum("a", np.float32([0, 1e-30, 1]))
    for product in (a * b, tnet.rounded_product(a, b).network):
        assert tnet.log_norm(product) == pytest.approx(np.log(1e-60))


@pytest.mark.parametrize("method", ["auto", "svd", "randomized"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_square_of_narrow_peak_is_rounded_accurately(method, dtype):
    values = np.exp(-2000 * np.linspace(-1, 1, 2**12) ** 2).reshape([2] * 12)
    a = tnet.tt_svd(values.astype(dtype)).network
    tolerance = 1e3 * np.finfo(dtype).eps
    for rounded, error in (
        tnet.truncate(a * a, method=method),
        tnet.rounded_product(a, a, method=method),
    ):
        assert compute_relative_error(rounded, contract_with_einsum(a) ** 2) < tolerance
        assert error < tolerance


@pytest.mark.parametrize("order", [33, 60])
def test_node_of_high_order_supports_products_and_distances(order):
    ranks = [2, 2, *[1] * (order - 2)]
    a = tnet.random(patterns.star(order), 2, ranks, rng=0)
    indices = np.random.default_rng(0).integers(2, size=(50, order))
    values = tnet.entries(a, indices)
    for square in (a * a, tnet.rounded_product(a, a).network):
        assert tnet.entries(square, indices) == pytest.approx(values**2, rel=1e-8, abs=0)
    b = tnet.random(patterns.star(order), 2, ranks, rng=1)
    expected = np.sqrt(tnet.inner(a, a) + tnet.inner(b, b) - 2 * tnet.inner(a, b))
    assert tnet.distance(a, b) == pytest.approx(expected)
    with pytest.raises(tnet.errors.TooLargeError):
        tnet.rounded_sum([a, b])
