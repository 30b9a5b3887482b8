"""`cross` on smooth functions, its evaluation counts and its argument checks."""

import numpy as np
import pytest
from black_boxes import to_fraction, to_index_function
from oracle import build_train, compute_relative_error, contract_with_einsum

import tnet


def test_the_sine_of_a_sum_has_rank_two():
    def compute_sine(indices):
        return np.sin(indices.sum(axis=1) / 9)

    train, error = tnet.cross(compute_sine, [10] * 50, rtol=1e-8)
    points = np.random.default_rng(5).integers(10, size=(500, 50))
    assert set(train.bonds.values()) == {2}
    assert error < 1e-8
    assert compute_relative_error(tnet.entries(train, points), compute_sine(points)) < 1e-8


@pytest.mark.parametrize(
    "x",
    [
        contract_with_einsum(build_train(6, 5, 12, dtype=complex)),
        1e200 / (1 + np.indices([8] * 5).sum(0)),
        np.indices([4] * 6).max(0),
        np.zeros((3, 1, 3)),
        np.arange(5.0),
        np.float32(np.indices((9, 7)).prod(0)),
    ],
    ids=["complex", "huge", "integer", "zero", "vector", "single"],
)
def test_cross_meets_its_tolerance(x):
    train, _ = tnet.cross(to_index_function(x), x.shape, rtol=1e-5)
    scale = abs(x).max() or 1
    assert compute_relative_error(contract_with_einsum(train / scale), x / scale) < 1e-5


@pytest.mark.parametrize("max_evaluations", [10, 10**7], ids=["one pass", "default"])
def test_the_estimate_under_max_rank_is_near_the_true_error(max_evaluations):
    x = 1 / (1 + np.indices([8] * 5).sum(0))
    train, error = tnet.cross(to_index_function(x), x.shape, 3, max_evaluations=max_evaluations)
    assert max(train.bonds.values()) == 3
    assert 0.3 < error / compute_relative_error(train, x) < 3


def test_the_train_has_the_widest_dtype_of_any_batch():
    x = np.float32(np.indices([16] * 5).sum(0))
    call_count = 0

    def read_entries(indices):
        nonlocal call_count
        call_count += 1
        return x[tuple(indices.T)].astype(complex if call_count == 3 else np.float32)

    train, _ = tnet.cross(read_entries, x.shape, rtol=1e-4)
    assert {node.array.dtype for node in train.nodes.values()} == {np.dtype(complex)}
    assert compute_relative_error(train, x) < 1e-4


def test_a_smooth_function_needs_under_one_percent_of_its_values():
    batch_sizes = []

    def compute_sine(indices):
        batch_sizes.append(len(indices))
        return np.sin(9 * to_fraction(indices))

    tnet.cross(compute_sine, [2] * 20, rtol=1e-8)
    assert sum(batch_sizes) < 2**20 / 100


def test_noise_raises_an_accuracy_error():
    rng = np.random.default_rng(0)
    with pytest.raises(tnet.errors.AccuracyError, match="still about"):
        tnet.cross(lambda i: rng.normal(size=len(i)), [9] * 9, rtol=0.1, max_evaluations=10**4)


@pytest.mark.parametrize("pivots", [[[0, 0]], [[0.5] * 13], [[2] * 13], "text"])
def test_invalid_pivots_raise(pivots):
    with pytest.raises(tnet.TnetError, match="pivots"):
        tnet.cross(to_fraction, [2] * 13, pivots=pivots)


@pytest.mark.parametrize("shape", [[10**10], [2, 10**10]])
def test_a_mode_that_exceeds_the_memory_limit_raises(shape):
    with pytest.raises(tnet.errors.TooLargeError):
        tnet.cross(to_fraction, shape)
