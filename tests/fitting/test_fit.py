"""`fit` and `run_als`, against dense NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    build_hypergraph,
    build_ring,
    build_train,
    build_tree,
    compute_relative_error,
    contract_with_einsum,
    dtypes,
    seeds,
)

import tnet
from tnet import patterns
from tnet.fitting import masked, targets
from tnet.fitting.als import run_als
from tnet.fitting.rule import ALSRule, ALSState, StoppingCriterion
from tnet.fitting.targets import DenseTarget, NetworkTarget
from tnet.linalg.scaled import Scaled


@given(seeds, dtypes, st.sampled_from(["array", "network", "mask"]), st.booleans())
def test_fit_reports_the_true_error_which_never_increases(rng, dtype, kind, is_hypergraph):
    net = build_hypergraph(rng) if is_hypergraph else build_tree(rng)
    ring = tnet.random(patterns.ring(len(net.shape) or 1), net.shape or 1, 2, rng, dtype)
    if not net.shape:
        ring = ring.with_outputs([])
    x = contract_with_einsum(ring)
    target = x
    mask = None
    if kind == "network":
        target = ring.rename(labels={label: f"t{label}" for label in ring.edges})
    elif kind == "mask":
        mask = (rng.random(x.shape) < 0.7) | (abs(x) == abs(x).max())
        target = np.where(mask, x, np.nan)

    def measure_error(network):
        weights = 1 if mask is None else mask
        return compute_relative_error(contract_with_einsum(network) * weights, x * weights)

    previous_error = measure_error(net)
    for n_sweeps in (1, 2):
        fitted, error = tnet.fit(net, target, n_sweeps, mask)
        assert error == pytest.approx(measure_error(fitted), rel=1e-6, abs=1e-7)
        assert error <= previous_error + 1e-6
        previous_error = error


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_fit_is_stable_with_singular_gram_matrices(scale):
    x = contract_with_einsum(build_ring(4, 3, 1))
    fitted, error = tnet.fit(build_ring(4, 3, 6, seed=1), x * scale)
    assert error < 1e-12
    assert compute_relative_error(contract_with_einsum(fitted) / scale, x) < 1e-12


def test_fit_converges_on_a_long_train_beyond_the_float_range():
    target = build_train(1500, 2, 2) * 1e300
    start = target + 1e300 * 0.1 * build_train(1500, 2, 1, seed=1)
    assert tnet.fit(start, target, n_sweeps=1).error < 1e-9


def test_fit_on_a_tree_builds_no_gram_matrix(monkeypatch):
    monkeypatch.setattr(targets, "build_gram_matrix", None)
    monkeypatch.setattr(targets.DimensionTree, "compute_gram", None)
    pattern = patterns.star(3)
    x = contract_with_einsum(tnet.random(pattern, 64, 50, rng=0))
    fitted, error = tnet.fit(tnet.random(pattern, 64, 50, rng=1), x)
    assert max(compute_relative_error(fitted, x), error) < 1e-10


def test_masked_fit_recovers_missing_entries_from_design_blocks(monkeypatch):
    monkeypatch.setattr(masked, "MAX_DESIGN_ENTRIES", 1000)
    x = contract_with_einsum(build_ring(4, 8, 2))
    is_missing = np.random.default_rng(0).random(x.shape) < 0.6
    fitted, _ = tnet.fit(build_ring(4, 8, 3, seed=1), np.ma.masked_array(x, is_missing))
    assert compute_relative_error(fitted, x) < 1e-5


@pytest.mark.parametrize("is_dense", [False, True])
def test_run_als_reports_the_true_error(is_dense):
    ring = build_ring(4, 5, 3)
    x = contract_with_einsum(ring)
    start = build_ring(4, 5, 2, seed=1)
    target = DenseTarget(Scaled(x * 2.0**-3, 3)) if is_dense else NetworkTarget(ring)
    result = run_als(start, target, StoppingCriterion(0.0, 0.02), max_sweeps=4)
    fitted, error = result.to_approximation(target)
    assert error == pytest.approx(compute_relative_error(fitted, x), rel=1e-10)
    assert error < compute_relative_error(start, x)


@pytest.mark.parametrize("rank, is_converged", [(3, True), (1, False)])
def test_a_stalled_fit_stops_without_converging(rank, is_converged):
    target = DenseTarget(Scaled(contract_with_einsum(build_train(4, 5, 3)), 0))
    start = build_train(4, 5, rank, seed=1)
    rule = ALSRule(start.structure, target, True, StoppingCriterion(1e-12, 0.01), ridge=0.0)
    result = tnet.run_sweeps(start, rule, 1, max_sweeps=100, tolerance=None, state=ALSState())
    assert result.converged == is_converged
    assert len(result.history) < 100
