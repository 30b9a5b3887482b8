"""`decompose` under `rtol` and `max_parameters`, on graphs with loops and hyperedges."""

import networkx as nx
import numpy as np
import pytest
from oracle import build_ring, compute_relative_error, contract_with_einsum, draw_gaussian

import tnet
from tnet import patterns
from tnet.decomposition import loops
from tnet.errors import AccuracyError, ArgumentError

PATTERNS = {
    "ring": patterns.ring(4),
    "cp": patterns.cp(4),
    "wheel": patterns.wheel(4),
    "complete": patterns.complete(4),
    "mera": patterns.mera(4),
    "convolution": patterns.convolution(4, 2, 1),
    "multigraph": nx.MultiGraph([(0, 1), (0, 1), (1, 2), (2, 3), (2, 3)]),
    "self-loop": nx.Graph([(0, 1), (1, 1), (1, 2), (2, 3), (3, 0)]),
    "tree with a self-loop": nx.Graph([(0, 1), (1, 1), (1, 2), (2, 3)]),
}


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(loops, "MAX_SECONDS", 0.3)


def build_noisy_array(dtype=float):
    x = contract_with_einsum(tnet.random(patterns.cp(4), [4, 3, 5, 4], 3, 0, dtype))
    noise = draw_gaussian(np.random.default_rng(0), x.shape, dtype)
    return (x / np.linalg.norm(x) + 0.02 * noise / np.linalg.norm(noise)).astype(dtype)


def test_a_ring_of_unequal_ranks_has_the_size_of_its_generator():
    ring = build_ring(4, 12, [2, 8, 2, 5])
    x = contract_with_einsum(ring)
    net, error = tnet.decompose(x, patterns.ring(4), rtol=1e-6)
    assert net.n_parameters == ring.n_parameters == 624
    assert error == pytest.approx(compute_relative_error(net, x), abs=1e-12)
    assert error <= 1e-6


@pytest.mark.parametrize("dtype", [float, np.complex64])
def test_cp_finds_the_rank_of_its_generator(dtype):
    x = contract_with_einsum(tnet.random(patterns.cp(3), 7, 4, 0, dtype)).astype(dtype)
    net, _ = tnet.decompose(x, patterns.cp(3), rtol=1e-4)
    assert list(net.bonds.values()) == [4]
    assert compute_relative_error(net, x) <= 1e-4


@pytest.mark.parametrize(
    "dtype, limits",
    [
        (float, {"rtol": 0.1}),
        (complex, {"max_parameters": 70}),
        (np.float32, {"max_parameters": 200, "rtol": 0.1}),
        (np.complex64, {"max_rank": 3, "rtol": 0.3}),
        (float, {"max_rank": 2, "max_parameters": 90}),
    ],
    ids=str,
)
@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_the_limits_hold_and_the_error_is_true(pattern, dtype, limits, small_budget):
    x = build_noisy_array(dtype)
    net, error = tnet.decompose(x, pattern, **limits)
    expected = tnet.random(pattern, x.shape, 1)
    assert net.dtype == dtype
    assert [(name, node.labels) for name, node in net.nodes.items()] == [
        (name, node.labels) for name, node in expected.nodes.items()
    ]
    assert error == pytest.approx(compute_relative_error(net, x), rel=1e-4)
    assert error <= limits.get("rtol", 1)
    assert net.n_parameters <= limits.get("max_parameters", np.inf)
    assert max(net.bonds.values()) <= limits.get("max_rank", np.inf)


@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_max_parameters_is_at_least_the_count_at_rank_one(pattern, small_budget):
    x = build_noisy_array()
    minimum = tnet.random(pattern, x.shape, 1).n_parameters
    net, error = tnet.decompose(x, pattern, max_parameters=minimum)
    assert net.n_parameters == minimum
    assert error == pytest.approx(compute_relative_error(net, x))
    for max_parameters in (1, minimum - 1):
        with pytest.raises(ArgumentError, match=f"max_parameters must be at least {minimum},"):
            tnet.decompose(x, pattern, max_parameters=max_parameters)


@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_a_tolerance_of_one_gives_rank_one(pattern):
    x = build_noisy_array()
    net, error = tnet.decompose(x, pattern, rtol=1)
    assert set(net.bonds.values()) == {1}
    assert error == pytest.approx(compute_relative_error(net, x))


def test_rtol_lowers_the_ranks_below_max_rank(small_budget):
    x = contract_with_einsum(build_ring(4, 6, 2))
    net, error = tnet.decompose(x, patterns.ring(4), max_rank=3, rtol=1e-6)
    assert set(net.bonds.values()) == {2}
    assert error <= 1e-6


def test_a_ring_is_never_worse_than_tr_svd_and_is_repeatable(small_budget):
    x = draw_gaussian(np.random.default_rng(0), (4,) * 4)
    first, second = (tnet.decompose(x, patterns.ring(4), rtol=0.5) for _ in range(2))
    assert first.network.n_parameters <= tnet.tr_svd(x, rtol=0.5).network.n_parameters
    assert first.error == second.error


@pytest.mark.parametrize("shape, rtol", [((3, 4, 3), None), ((6, 6, 6), 0.1)])
def test_cp_meets_rtol_on_noise(shape, rtol):
    x = draw_gaussian(np.random.default_rng(0), shape)
    net, _ = tnet.decompose(x, patterns.cp(3), rtol=rtol)
    assert compute_relative_error(net, x) <= (rtol or 1e-13)
    assert net.n_parameters < 2 * x.size


def test_an_exact_fit_at_max_rank_is_trimmed_without_a_search(monkeypatch):
    monkeypatch.setattr(loops, "_search_ranks", None)
    cp = tnet.random(patterns.cp(3), 8, 3, rng=0)
    net, error = tnet.decompose(contract_with_einsum(cp), patterns.cp(3), max_rank=4)
    assert net.n_parameters == cp.n_parameters
    assert error < 1e-13


def test_an_unmet_tolerance_on_a_hyperedge_raises(monkeypatch):
    monkeypatch.setattr(loops, "MAX_SECONDS", 1e-3)
    with pytest.raises(AccuracyError, match=r"rtol=1e-06"):
        tnet.decompose(build_noisy_array(), patterns.cp(4), rtol=1e-6)
