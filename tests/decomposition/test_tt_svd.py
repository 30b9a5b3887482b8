"""The TT-SVD of dense arrays, against theorems and the textbook algorithm."""

from unittest.mock import Mock

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    assert_marks_are_true,
    build_matrix_with_spectrum,
    build_train,
    compute_relative_error,
    compute_textbook_tt_error,
    contract_with_einsum,
    draw_gaussian,
    dtypes,
    seeds,
)

import tnet
from tnet.decomposition import tree_svd

shapes = st.lists(st.integers(1, 6), min_size=1, max_size=5)
methods = st.sampled_from(["auto", "svd", "randomized"])


def list_unfoldings(x):
    return [x.reshape(np.prod(x.shape[:k]), -1) for k in range(1, x.ndim)]


@given(seeds, dtypes, shapes, methods)
def test_the_train_rank_is_the_rank_of_the_unfoldings(rng, dtype, shape, method):
    x = contract_with_einsum(
        build_train(len(shape), shape, rng.integers(1, 5, len(shape) - 1), rng, dtype)
    )
    net, error = tnet.tt_svd(x, method=method)
    expected = [np.linalg.matrix_rank(matrix, rtol=1e-12) for matrix in list_unfoldings(x)]
    assert list(net.bonds.values()) == expected
    assert max(error, compute_relative_error(net, x)) < 3e-14


@given(seeds, dtypes, shapes, st.integers(1, 4))
def test_the_error_is_bounded_by_the_tails_of_the_unfoldings(rng, dtype, shape, rank):
    x = draw_gaussian(rng, shape, dtype)
    net, error = tnet.tt_svd(x, rank)
    spectra = [np.linalg.svdvals(matrix) / np.linalg.norm(x) for matrix in list_unfoldings(x)]
    tails = [np.sum(values[rank:] ** 2) for values in spectra]
    assert max(tails, default=0) - 1e-12 <= error**2 <= sum(tails) + 1e-12
    assert error == pytest.approx(compute_relative_error(net, x), abs=1e-12)


@given(seeds, dtypes, st.floats(1e-6, 1))
def test_the_error_is_within_root_p_minus_one_of_any_train_of_those_ranks(rng, dtype, noise):
    low_rank = contract_with_einsum(build_train(5, 4, 2, rng, dtype))
    x = low_rank + noise * draw_gaussian(rng, low_rank.shape, dtype)
    assert tnet.tt_svd(x, 2).error <= np.sqrt(4) * compute_relative_error(low_rank, x)


@given(seeds, dtypes, shapes, st.floats(1e-3, 2), methods)
def test_rtol_holds_and_all_cores_but_the_last_are_left_orthogonal(rng, dtype, shape, rtol, method):
    x = draw_gaussian(rng, shape, dtype)
    net, error = tnet.tt_svd(x, rtol=rtol, method=method)
    assert error == pytest.approx(compute_relative_error(net, x), abs=1e-12) and error <= rtol
    assert net.center == f"G{len(shape) - 1}"
    interface = np.ones((1, 1))
    for core in tnet.cores(net)[:-1]:
        # Contracting left-orthogonal cores gives a left-orthogonal core.
        interface = np.tensordot(interface, core, 1).reshape(-1, core.shape[-1])
        gram = interface.conj().T @ interface
        assert compute_relative_error(gram, np.eye(len(gram))) < 1e-12


@pytest.mark.parametrize("dtype", [np.float64, np.complex128, np.float32])
@pytest.mark.parametrize("shape", [(2,) * 17, (30, 30, 30, 24), (5000, 40), (7, 3, 9000)])
@pytest.mark.parametrize("noise", [0, 1e-10, 1e-5, 1])
def test_every_fast_kernel_is_as_accurate_as_the_svd(dtype, shape, noise):
    rng = np.random.default_rng(0)
    eps = float(np.finfo(dtype).eps)
    x = contract_with_einsum(build_train(len(shape), shape, 6, rng, dtype))
    x = (x / x.std() + noise * draw_gaussian(rng, shape, dtype)).astype(dtype)
    net, error = tnet.tt_svd(x, 6)
    assert net.dtype == dtype
    assert error == pytest.approx(compute_relative_error(net, x), rel=1e-3, abs=40 * eps)
    assert error <= 1.02 * compute_textbook_tt_error(x, 6) + 40 * eps
    assert_marks_are_true(net)
    rtol = min(max(3 * noise, 1e3 * eps), 0.9)
    net, error = tnet.tt_svd(x, rtol=rtol)
    assert compute_relative_error(net, x) <= rtol and (noise == 1 or max(net.bonds.values()) <= 8)


@pytest.mark.parametrize("shape", [(60, 60), (60, 4000), (4000, 60), (900, 1000), (4, 4, 4, 4096)])
@pytest.mark.parametrize("rtol", [1e-4, 1e-8, 1e-12])
def test_tiny_singular_values_are_resolved(shape, rtol):
    values = np.logspace(0, -14, 57)
    x = build_matrix_with_spectrum(np.random.default_rng(0), np.prod(shape[:-1]), shape[-1], values)
    net, error = tnet.tt_svd(x.reshape(shape), rtol=rtol)
    assert rtol / 3 < compute_relative_error(net, x.reshape(shape)) <= rtol
    assert error == pytest.approx(compute_relative_error(net, x.reshape(shape)), rel=1e-2)


def test_a_block_that_a_sample_of_columns_misses_is_found():
    x = np.zeros((400, 6000))
    x[:200] = build_matrix_with_spectrum(
        np.random.default_rng(0), 200, 6000, np.linspace(1, 0.5, 30)
    )
    x[300, 4321] = 2
    assert tnet.tt_svd(x, 10).error <= 1.01 * compute_textbook_tt_error(x, 10)


@pytest.mark.parametrize("scale", [1e-200, 1e200, 1e-310, 1e306])
def test_scale_changes_neither_ranks_nor_error(scale):
    noise = 1e-9 * draw_gaussian(np.random.default_rng(0), (4,) * 5)
    x = contract_with_einsum(build_train(5, 4, 3)) + noise
    expected = tnet.tt_svd(x, rtol=1e-8)
    result = tnet.tt_svd(x * scale, rtol=1e-8)
    assert result.network.bonds == expected.network.bonds
    assert result.error == pytest.approx(expected.error, rel=1e-3)


def test_zeros_give_rank_one_and_no_error():
    for shape in ((3, 4, 5), (2,) * 17):
        net, error = tnet.tt_svd(np.zeros(shape), rtol=0.1)
        assert set(net.bonds.values()) == {1} and error == 0 and not contract_with_einsum(net).any()


def test_integer_and_boolean_arrays_are_converted_to_floats():
    image = np.random.default_rng(0).integers(0, 256, (6, 7, 8), dtype=np.uint8)
    for x in (image, image > 99):
        expected = tnet.tt_svd(x.astype(float), 3).network
        assert compute_relative_error(tnet.tt_svd(x, 3).network, expected) == 0


def test_ranks_are_capped_and_may_be_given_in_any_form():
    x = draw_gaussian(np.random.default_rng(0), (2, 3, 4))
    assert tnet.tt_svd(x, 1000).network.bonds == {"r0": 2, "r1": 4}
    for max_rank in ([2, 3], np.array([5, 3]), {"r1": 3}, np.int32(3)):
        assert tnet.tt_svd(x, max_rank, rtol=1e-9).network.bonds == {"r0": 2, "r1": 3}


def test_the_result_never_shares_the_callers_array():
    for shape in ((5,), (2, 5000), (1, 300)):
        x = draw_gaussian(np.random.default_rng(0), shape)
        net = tnet.tt_svd(x).network
        assert x.flags.writeable
        assert not any(np.shares_memory(node.array, x) for node in net.nodes.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[
            ({"max_rank": value}, "integer of at least 1")
            for value in (0, -1, 2.5, True, [1, 0], "2")
        ],
        *[({"max_rank": value}, "each of the 2 bonds") for value in ([1], [1, 2, 3])],
        ({"max_rank": {"r9": 1}}, "not one of the bonds"),
        *[({"rtol": value}, "number of at least 0") for value in (-1, np.nan, "0.1")],
        ({"rtol": 1e-20}, "below the precision"),
        ({"method": "eig"}, "one of 'auto'"),
    ],
)
def test_an_invalid_option_raises_with_its_constraint(options, message):
    with pytest.raises(tnet.TnetError, match=message):
        tnet.tt_svd(np.ones((2, 3, 4)), **options)


@pytest.mark.parametrize(
    "value", [[[1, np.nan]], [[np.inf, 1]], 3.0, [[]], [["a"]], np.ma.ones((2, 2))]
)
def test_an_invalid_array_raises(value):
    with pytest.raises(tnet.TnetError):
        tnet.tt_svd(value)


@pytest.mark.parametrize(("method", "failing_driver"), [("svd", "svd"), ("auto", "eigh")])
def test_gesvd_is_the_fallback_when_lapack_does_not_converge(method, failing_driver, monkeypatch):
    # Smaller unfoldings go to LAPACK directly, and not through numpy.linalg.
    x = draw_gaussian(np.random.default_rng(0), (40, 9, 40))
    expected = compute_textbook_tt_error(x, 3)
    for name in ("svd", "eigh"):
        monkeypatch.setattr(np.linalg, name, Mock(side_effect=np.linalg.LinAlgError))
    monkeypatch.setattr(scipy.linalg, "svd", fallback := Mock(wraps=scipy.linalg.svd))
    net, error = tnet.tt_svd(x, 3, method=method)
    assert getattr(np.linalg, failing_driver).called
    assert {call.kwargs["lapack_driver"] for call in fallback.call_args_list} == {"gesvd"}
    assert error == pytest.approx(expected)
    assert compute_relative_error(net, x) == pytest.approx(expected)


@pytest.mark.parametrize(("noise", "is_refined"), [(1e-2, False), (1e-11, True)])
def test_fused_steps_refine_their_factor_only_for_a_tiny_error(noise, is_refined, monkeypatch):
    x = contract_with_einsum(build_train(9, 4, 3))
    x = x / x.std() + noise * draw_gaussian(np.random.default_rng(0), x.shape)
    for name in ("factor_gram_matrix", "compute_square_factor"):
        monkeypatch.setattr(tree_svd, name, Mock(wraps=getattr(tree_svd, name)))
    error = tnet.tt_svd(x, 3).error
    assert tree_svd.factor_gram_matrix.called
    assert tree_svd.compute_square_factor.called == is_refined
    assert error == pytest.approx(compute_textbook_tt_error(x, 3), rel=1e-2, abs=0)


@pytest.mark.parametrize("rtol", [1.5e-7, 3e-7, 1e-6])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("scale", [1, 1e37])
def test_the_error_is_true_for_rtol_near_single_precision(rtol, dtype, scale):
    x = (scale / (1 + np.indices((7,) * 5).sum(axis=0))).astype(dtype)
    net, error = tnet.tt_svd(x, rtol=rtol)
    assert net.dtype == dtype
    assert error == pytest.approx(compute_relative_error(net, x.astype(complex)), rel=1e-3)
    assert error <= rtol
