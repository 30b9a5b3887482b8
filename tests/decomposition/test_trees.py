"""The SVD on any tree, and the TT-SVD of sparse and memory-mapped arrays."""

from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    assert_marks_are_true,
    build_train,
    build_tree_pattern,
    compute_relative_error,
    compute_textbook_tt_error,
    contract_with_einsum,
    draw_gaussian,
    dtypes,
    seeds,
)

import tnet
from tnet.decomposition import streaming, trains
from tnet.errors import NonFiniteError

truncation_options = st.one_of(
    st.fixed_dictionaries({"rtol": st.floats(1e-9, 0.9)}),
    st.fixed_dictionaries({"max_rank": st.integers(1, 4)}),
)


def assert_valid_approximation(result, exact, rtol=None, max_rank=None):
    net, error = result
    assert error == pytest.approx(compute_relative_error(net, exact), rel=1e-5, abs=1e-12)
    assert error <= (rtol or 1) and max(net.bonds.values(), default=1) <= (max_rank or 1e9)
    assert net.exponent == 0
    assert_marks_are_true(net)


@given(seeds, dtypes, truncation_options)
def test_decompose_reports_the_true_error_on_any_tree(rng, dtype, options):
    pattern, shape = build_tree_pattern(rng)
    x = draw_gaussian(rng, shape, dtype)
    assert_valid_approximation(tnet.decompose(x, pattern, **options), x, **options)


@pytest.mark.parametrize("pattern", [tnet.patterns.star(6), tnet.patterns.binary_tree(6)])
@pytest.mark.parametrize("size", [3, 8])
def test_decompose_finds_the_ranks_of_a_large_tree(pattern, size):
    net = tnet.random(pattern, [size] * 5 + [500 // size**2], 2, rng=0)
    result = tnet.decompose(contract_with_einsum(net), pattern)
    assert_valid_approximation(result, net)
    assert result.network.bonds == net.bonds


@pytest.mark.parametrize("shape", [(30,), (40, 50), (6, 7, 8, 9), (3000, 20, 100)])
@pytest.mark.parametrize("options", [{"max_rank": 5}, {"rtol": 0.5}])
def test_sparse_arrays_of_any_order(shape, options):
    rng = np.random.default_rng(0)
    values = draw_gaussian(rng, 900, complex) / np.arange(1, 901)
    x = scipy.sparse.coo_array((values, [rng.integers(0, n, 900) for n in shape]), shape)
    result = tnet.tt_svd(x, method="randomized", **options)
    assert_valid_approximation(result, x.toarray(), **options)
    assert "rtol" in options or result.error <= 1.05 * tnet.tt_svd(x.toarray(), 5).error + 1e-12


def test_a_sparse_array_with_a_trillion_entries():
    index = np.random.default_rng(0).integers(0, 10, (12, 20))
    net, error = tnet.tt_svd(scipy.sparse.coo_array((np.arange(1, 21), index), (10,) * 12))
    assert tnet.entries(net, index.T) == pytest.approx(np.arange(1, 21)) and error < 1e-13


@pytest.mark.parametrize("method", ["auto", "svd", "randomized"])
def test_a_large_sparse_array_of_explicit_zeros_has_rank_one(method):
    diagonal = np.arange(1200)
    x = scipy.sparse.coo_array((np.zeros(1200), (diagonal, diagonal)))
    net, error = tnet.tt_svd(x, 5, method=method)
    assert net.bonds == {"r0": 1} and error == 0
    assert not contract_with_einsum(net).any()


@pytest.fixture
def stream_tt_svd(tmp_path, monkeypatch):
    """`tt_svd` of an array through a memory-mapped file, which asserts that it is streamed."""
    monkeypatch.setattr(streaming, "BLOCK_ENTRIES", 1000)
    spy = Mock(wraps=trains.compute_streamed_tt_svd)
    monkeypatch.setattr(trains, "compute_streamed_tt_svd", spy)

    def decompose_file(x, **options):
        np.save(tmp_path / "x.npy", x)
        return tnet.tt_svd(np.load(tmp_path / "x.npy", mmap_mode="r"), **options)

    yield decompose_file
    assert spy.called


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("options", [{"max_rank": 4}, {"rtol": 0.05}, {"rtol": 1e-3}])
def test_a_memory_mapped_array_is_streamed(stream_tt_svd, order, options):
    x = (100 * contract_with_einsum(build_train(5, 9, 4))).astype(np.int16, order=order)
    result = stream_tt_svd(x, method="randomized", **options)
    assert_valid_approximation(result, x, **options)
    assert "rtol" in options or result.error <= 1.05 * compute_textbook_tt_error(x, 4)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_a_streamed_complex_array_may_have_any_scale(stream_tt_svd, scale):
    train = build_train(5, 9, 4, dtype=complex)
    x = contract_with_einsum(train)
    net, error = stream_tt_svd(scale * x, rtol=1e-10)
    assert net.bonds == train.bonds
    assert max(error, compute_relative_error(tnet.contract(net) / scale, x)) < 1e-13


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_streamed_array_must_be_finite(stream_tt_svd, value):
    x = np.ones((100, 100))
    x[-1, -1] = value
    with pytest.raises(NonFiniteError):
        stream_tt_svd(x)
