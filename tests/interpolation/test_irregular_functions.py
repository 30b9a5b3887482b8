"""`cross` on functions whose errors uniform samples miss, and the calibration of its estimate."""

import numpy as np
import pytest
from black_boxes import draw_problem, to_fraction, to_index_function
from oracle import compute_relative_error, contract_with_einsum, count_misjudged, list_seeds

import tnet
from tnet.interpolation import black_box
from tnet.interpolation.black_box import BlackBox

IRREGULAR_FUNCTIONS = {
    "step": (lambda i: to_fraction(i) > 0.3137, [2] * 16),
    "window": (lambda i: abs(to_fraction(i) - 0.3137) < 0.05, [2] * 16),
    "maximum": (lambda i: i.max(axis=1), [8] * 6),
    "hinge": (lambda i: np.maximum(i.sum(axis=1) - 40, 0), [10] * 5),
}


def measure_relative_error(train, exact):
    return tnet.distance(train, exact) / tnet.norm(exact)


@pytest.mark.parametrize("allows_dense", [True, False])
@pytest.mark.parametrize("function, shape", IRREGULAR_FUNCTIONS.values(), ids=IRREGULAR_FUNCTIONS)
def test_an_irregular_function_meets_its_tolerance(function, shape, allows_dense, monkeypatch):
    if not allows_dense:
        monkeypatch.setattr(black_box, "MAX_DENSE_SIZE", 0)
        monkeypatch.setattr(BlackBox, "evaluate_all", None)
    exact = function(np.argwhere(np.ones(shape))).reshape(shape)
    train, error = tnet.cross(function, shape, rtol=1e-6)
    assert max(compute_relative_error(train, 1.0 * exact), error) <= 1e-6


def test_a_jump_among_a_trillion_points_is_located_exactly():
    train, _ = tnet.cross(lambda i: to_fraction(i) > 0.3137, [2] * 40, rtol=1e-9)
    assert tnet.norm(train) ** 2 == pytest.approx(2**40 - 1 - int(0.3137 * 2**40), abs=0.3)


def test_the_maximum_of_twenty_indices_matches_its_exact_train():
    core = np.eye(8)[np.maximum.outer(range(8), range(8))]
    exact = tnet.tensor_train([core[:1], *[core] * 18, core @ np.arange(8.0)[:, None]])
    train, _ = tnet.cross(lambda i: i.max(axis=1), [8] * 20, rtol=1e-8)
    assert measure_relative_error(train, exact) < 1e-8


def test_both_modes_of_a_double_well_are_found_in_thirty_dimensions():
    grid = np.linspace(-2, 2, 32)

    def compute_density(indices):
        x = grid[indices]
        return np.exp(-50 * (((x**2 - 1) ** 2).sum(axis=1) + 0.1 * (np.diff(x) ** 2).sum(axis=1)))

    site_factors = np.exp(-50 * (grid**2 - 1) ** 2)
    coupling = np.exp(-5 * (grid - grid[:, None]) ** 2)
    core = (coupling * site_factors)[:, :, None] * np.eye(32)
    exact = tnet.tensor_train(
        [np.diag(site_factors)[None], *[core] * 28, core.sum(axis=2, keepdims=True)]
    )
    train, _ = tnet.cross(compute_density, [32] * 30, rtol=1e-6)
    assert measure_relative_error(train, exact) < 1e-6


def test_a_peak_that_no_sample_hits_needs_a_pivot():
    center = np.random.default_rng(7).integers(32, size=30)

    def compute_peak(indices):
        return np.exp(-2.0 * ((indices - center) ** 2).sum(axis=1))

    with pytest.raises(tnet.errors.AccuracyError, match="pivots="):
        tnet.cross(compute_peak, [32] * 30)
    factors = [np.exp(-2.0 * (np.arange(32) - index) ** 2) for index in center]
    exact = tnet.tensor_train([factor[None, :, None] for factor in factors])
    train, _ = tnet.cross(compute_peak, [32] * 30, pivots=[center + (center < 31)])
    assert measure_relative_error(train, exact) < 1e-10


@pytest.mark.parametrize("center", [0.5, 0.3137])
def test_the_estimate_covers_the_tails_of_a_narrow_gaussian(center):
    def compute_gaussian(x):
        return np.exp(-((x - center) ** 2) / 2e-4)

    def compute_product(indices):
        return np.prod([compute_gaussian(to_fraction(x)) for x in np.hsplit(indices, 2)], axis=0)

    factor, _ = tnet.tt_svd(compute_gaussian(np.arange(2**15) / 2**15).reshape([2] * 15))
    exact = tnet.tensor_train(tnet.cores(factor) * 2)
    train, error = tnet.cross(compute_product, [2] * 30, rtol=1e-8)
    assert measure_relative_error(train, exact) < 3 * error <= 3e-8


def test_the_estimate_is_calibrated():
    pairs = []
    for seed in list_seeds(quick_count=30, long_count=300):
        tensor, options = draw_problem(2000 + seed)
        train, error = tnet.cross(to_index_function(tensor), tensor.shape, **options)
        pairs.append((error, compute_relative_error(contract_with_einsum(train), tensor)))
    assert count_misjudged(pairs) <= len(pairs) // 100
