"""`sample` and `marginal` against the squared entries of the dense tensor."""

import numpy as np
import pytest
from oracle import build_tree, compute_relative_error, contract_with_einsum

import tnet

SAMPLE_COUNT = 40_000


def draw_distribution(seed):
    """Return a complex tree, and the probability of each of its entries."""
    net = build_tree(np.random.default_rng(seed), complex)
    weights = abs(contract_with_einsum(net)) ** 2
    return net, weights / weights.sum()


@pytest.mark.parametrize("seed", range(12))
def test_sample_counts_are_within_five_standard_deviations(seed):
    net, probabilities = draw_distribution(seed)
    counts = np.zeros(net.shape)
    np.add.at(counts, tuple(tnet.sample(net * 1e200, SAMPLE_COUNT, rng=seed).T), 1)
    expected = SAMPLE_COUNT * probabilities
    assert (abs(counts - expected) <= 5 * np.sqrt(expected) + 4).all()


@pytest.mark.parametrize("seed", range(12))
def test_marginal_sums_other_outputs(seed):
    net, probabilities = draw_distribution(seed)
    expected = probabilities.sum(tuple(range(2, probabilities.ndim))).T
    marginal = tnet.marginal(net, [net.outputs[1], net.outputs[0]])
    assert compute_relative_error(marginal, expected) < 1e-12
