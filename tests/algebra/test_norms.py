"""Norms and distances beyond the range of floats, and where most of the value cancels."""

from unittest.mock import Mock

import numpy as np
import pytest
from gauges import apply_dense_gauge
from oracle import build_ring, build_train, contract_with_einsum

import tnet
from tnet.algebra import cyclic_norms


def test_norm_beyond_float_range_needs_log_norm():
    a = tnet.tensor_train([np.ones((1, 4, 1))] * 2000)
    assert tnet.log_norm(a) == pytest.approx(2000 * np.log(2))
    with pytest.raises(OverflowError, match="log_norm"):
        tnet.norm(a)
    with pytest.raises(OverflowError, match="scaled=True"):
        tnet.inner(a, a)
    doubled, error = tnet.truncate(a + a)
    assert set(doubled.bonds.values()) == {1}
    assert error < 1e-12
    assert tnet.entries(doubled, np.zeros((1, 2000), int)) == pytest.approx([2])
    assert tnet.log_norm(a + doubled) == pytest.approx(np.log(3) + 2000 * np.log(2))


def test_single_precision_norm_has_single_precision_range():
    a = tnet.tensor_train([np.ones((1, 4, 1), np.float32)] * 120)
    assert tnet.norm(a) == pytest.approx(2.0**120, rel=1e-5)
    with pytest.raises(OverflowError, match="overflows float32"):
        tnet.norm(a.times_two_to(10))


def test_terms_with_opposite_partial_scales_both_contribute():
    ones = np.ones((1, 2, 1))
    a = tnet.tensor_train([ones * 1e10] * 50 + [ones * 1e-10] * 50)
    b = tnet.tensor_train([ones * 1e-10] * 50 + [ones * 1e10] * 50)
    assert tnet.norm(a + b) == pytest.approx(2 * 2.0**50)
    for result in (tnet.truncate(a + b), tnet.rounded_sum([a, b])):
        assert tnet.entries(result.network, [[0] * 100]) == pytest.approx([2])


@pytest.mark.parametrize("dtype, scale", [(np.float32, 1e-6), (np.float64, 1e-30)])
def test_norm_is_accurate_under_cancellation(dtype, scale):
    a = build_train(12, 2, 2, 0, dtype)
    b = build_train(12, 2, 2, 1, dtype)
    expected = scale * np.linalg.norm(contract_with_einsum(b))
    assert tnet.norm((a + scale * b) - a) == pytest.approx(expected, rel=1e-4, abs=0)
    noise = 1e3 * np.finfo(float).eps * tnet.norm(a)
    assert tnet.distance(a + scale * b, a) == pytest.approx(expected, rel=1e-4, abs=noise)


def test_ring_is_unrolled_only_under_cancellation(monkeypatch):
    unroll_ring = Mock(wraps=cyclic_norms.unroll_ring)
    monkeypatch.setattr(cyclic_norms, "unroll_ring", unroll_ring)
    a = build_ring(9, 3, 2)
    b = build_ring(9, 3, 2, seed=1)
    expected = np.linalg.norm(contract_with_einsum(b))
    assert tnet.norm(b) == pytest.approx(expected)
    assert unroll_ring.call_count == 0
    rotated = apply_dense_gauge(a, 1, np.random.default_rng(0))
    assert tnet.norm((a + 1e-9 * b) - rotated) == pytest.approx(1e-9 * expected, rel=1e-5)
    assert unroll_ring.call_count == 1


@pytest.mark.parametrize("build_network", [build_train, build_ring])
@pytest.mark.parametrize("dtype", [float, complex])
def test_tiny_distance_has_three_correct_digits(build_network, dtype):
    a = build_network(30, 3, 4, 0, dtype)
    direction = build_network(30, 3, 2, 1, dtype)
    expected = 1e-12 * tnet.norm(a)
    perturbed = a + direction * (expected / tnet.norm(direction))
    assert tnet.distance(a, perturbed) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("rtol", [0.3, 1e-13])
def test_distance_across_graphs_matches_dense(rtol):
    ring = build_ring(6, 3, 2)
    train = tnet.tt_svd(contract_with_einsum(ring) + 1e-9, rtol=rtol).network
    expected = np.linalg.norm(contract_with_einsum(ring) - contract_with_einsum(train))
    assert tnet.distance(ring, train) == pytest.approx(expected, rel=1e-4)


def test_unresolvable_distance_across_graphs_raises():
    train = build_train(80, 2, 2)
    with pytest.raises(tnet.TnetError, match="cancels"):
        tnet.distance(train, tnet.merge(train, "G0", "G1"))
