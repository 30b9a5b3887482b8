"""`fit` on loops, where a decaying ridge and extrapolation precede the plain sweeps."""

import numpy as np
import pytest
from oracle import build_ring, compute_relative_error, contract_with_einsum, draw_gaussian

import tnet
from tnet import patterns
from tnet.fitting import als
from tnet.fitting.targets import DenseTarget
from tnet.linalg.scaled import Scaled


def test_fit_recovers_planted_rings_on_which_plain_sweeps_stall():
    plain_count = 0
    annealed_count = 0
    for seed in range(6):
        x = contract_with_einsum(build_ring(5, 5, 3, seed))
        start = build_ring(5, 5, 3, seed + 100)
        plain = als.run_als(start, DenseTarget(Scaled(x, 0)), None, max_sweeps=80).network
        plain_count += compute_relative_error(plain, x) < 1e-6
        annealed_count += compute_relative_error(tnet.fit(start, x).network, x) < 1e-6
    assert annealed_count >= 5
    assert annealed_count > plain_count


def test_the_ridge_keeps_the_weak_terms_of_a_hyperedge():
    x = contract_with_einsum(tnet.random(patterns.cp(5), 6, 8, rng=5))
    fitted, _ = tnet.fit(tnet.random(patterns.cp(5), 6, 8, rng=0), x)
    assert compute_relative_error(fitted, x) < 1e-8


@pytest.mark.parametrize("dtype", [np.float32, complex])
@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize("pattern", [patterns.ring(4), patterns.cp(4)], ids=["ring", "cp"])
def test_fit_is_never_worse_than_its_start(pattern, is_dense, dtype):
    exact = tnet.random(pattern, 4, 2, 0, dtype)
    for noise in (0, 1e-4, 0.3):
        target = exact + noise * tnet.random(pattern, 4, 1, 1, dtype)
        x = contract_with_einsum(target)
        fitted, error = tnet.fit(exact, x.astype(dtype) if is_dense else target)
        tolerance = 30 * float(np.finfo(dtype).eps)
        assert fitted.dtype == dtype
        assert error == pytest.approx(compute_relative_error(fitted, x), rel=1e-3, abs=tolerance)
        assert error <= compute_relative_error(exact, x) + tolerance


@pytest.mark.parametrize("n_sweeps", [0, 3, 49, 50, 51, 70])
def test_fit_runs_exactly_n_sweeps(n_sweeps, monkeypatch):
    sweep_counts = []
    run_sweeps = tnet.run_sweeps

    def count_sweeps(*arguments, **options):
        result = run_sweeps(*arguments, **options)
        sweep_counts.append(len(result.history))
        return result

    monkeypatch.setattr("tnet.fitting.als.run_sweeps", count_sweeps)
    monkeypatch.setattr("tnet.fitting.annealing.run_sweeps", count_sweeps)
    x = draw_gaussian(np.random.default_rng(0), (4, 4, 4))
    fitted, error = tnet.fit(build_ring(3, 4, 2), x, n_sweeps)
    assert sum(sweep_counts) == n_sweeps
    assert len(sweep_counts) == (2 if n_sweeps >= 50 else 1)
    assert error == pytest.approx(compute_relative_error(fitted, x))


@pytest.mark.parametrize("scale", [0, 1e-200, 1e200])
def test_annealing_is_independent_of_the_scale(scale):
    x = contract_with_einsum(build_ring(4, 5, 2))
    fitted, error = tnet.fit(build_ring(4, 5, 2, seed=1), x * scale)
    assert error < 1e-10
    assert compute_relative_error(tnet.contract(fitted) / (scale or 1), x * bool(scale)) < 1e-10


def test_fit_from_a_zero_start_returns_a_finite_network():
    x = contract_with_einsum(build_ring(4, 3, 2))
    fitted, error = tnet.fit(build_ring(4, 3, 2, seed=1) * 0, x)
    assert error == pytest.approx(compute_relative_error(fitted, x), abs=1e-12)
    assert error <= 1
