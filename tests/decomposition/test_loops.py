"""`tr_svd`, and `decompose` on patterns with loops."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    build_ring,
    build_train,
    compute_relative_error,
    contract_with_einsum,
    draw_gaussian,
    dtypes,
    seeds,
)

import tnet
from tnet import patterns


def build_smooth_array(shape):
    noise = draw_gaussian(np.random.default_rng(0), shape)
    return 1 / (1 + np.indices(shape).sum(axis=0) ** 0.5) + 0.01 * noise


@given(seeds, dtypes, st.sampled_from([None, 1e-9, 0.05, 0.4]), st.sampled_from([None, 1, 2, 3]))
def test_tr_svd_reports_its_true_error_and_keeps_its_bounds(rng, dtype, rtol, max_rank):
    shape = rng.integers(1, 6, rng.integers(1, 6))
    x = build_smooth_array(shape) + 0.05 * draw_gaussian(rng, shape, dtype)
    net, error = tnet.tr_svd(x, max_rank, rtol)
    assert error == pytest.approx(compute_relative_error(net, x), abs=1e-12)
    assert list(net.bonds) == [f"r{k}" for k in range(x.ndim)]
    if max_rank:
        assert max(net.bonds.values()) <= max_rank
    else:
        assert error <= (rtol or 1e-13)


def test_tr_svd_finds_the_open_bond_of_a_rotated_train():
    x = np.moveaxis(contract_with_einsum(build_train(6, 4, 3)), (0, 1), (4, 5))
    net, _ = tnet.tr_svd(x, rtol=1e-10)
    assert sorted(net.bonds.values()) == [1, 3, 3, 3, 3, 3]
    assert net.n_parameters < tnet.tt_svd(x, rtol=1e-10).network.n_parameters / 2


def test_tr_svd_honors_start_and_first_ranks():
    x = build_smooth_array((5, 6, 7, 4))
    net, error = tnet.tr_svd(x, rtol=1e-3, start=1, first_ranks=(2, 3))
    assert (net.bonds["r0"], net.bonds["r1"]) == (2, 3)
    assert compute_relative_error(net, x) == pytest.approx(error, abs=1e-12)
    assert error <= 1e-3


def test_tr_svd_under_max_rank_represents_a_train_of_that_rank():
    noise = draw_gaussian(np.random.default_rng(0), (16,) * 4)
    x = contract_with_einsum(build_train(4, 16, 4)) + 1e-6 * noise
    assert tnet.tr_svd(x, max_rank=4).error < 2e-6


@pytest.mark.parametrize("options", [{"max_rank": 3}, {"rtol": 1e-6}])
def test_decompose_recovers_exact_rings(options):
    recovered_count = 0
    for seed in range(10):
        x = contract_with_einsum(build_ring(6, 8, 3, seed))
        net, _ = tnet.decompose(x, patterns.ring(6), **options)
        recovered_count += compute_relative_error(net, x) <= 1e-6 and max(net.bonds.values()) <= 3
    assert recovered_count >= 9


@pytest.mark.parametrize(
    "pattern",
    [patterns.ring(6), patterns.grid((2, 3)), patterns.convolution(6, 2, 1), nx.complete_graph(6)],
)
def test_rtol_bounds_the_true_error_on_every_pattern(pattern, monkeypatch):
    monkeypatch.setattr("tnet.decomposition.loops.MAX_SECONDS", 0.5)
    x = build_smooth_array((3,) * 6)
    for net, error in (tnet.decompose(x, pattern, rtol=0.05), tnet.tr_svd(x, rtol=0.05)):
        assert error == pytest.approx(compute_relative_error(net, x))
        assert error <= 0.05


@pytest.mark.parametrize("order", [1, 2, 4])
def test_max_rank_takes_precedence_over_rtol_on_rings(order):
    x = draw_gaussian(np.random.default_rng(0), (4,) * order)
    net, error = tnet.decompose(x, patterns.ring(order), max_rank=2, rtol=1e-3)
    assert max(net.bonds.values()) <= 2
    assert error == pytest.approx(compute_relative_error(net, x), abs=1e-9)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_a_zero_array_gives_a_zero_ring_of_rank_one(order):
    net, error = tnet.decompose(np.zeros((4,) * order), patterns.ring(order))
    assert error == 0
    assert set(net.bonds.values()) == {1}
    assert not contract_with_einsum(net).any()
