"""The choice of ranks on graphs with loops, against brute force and dense NumPy."""

import itertools

import networkx as nx
import numpy as np
import pytest
from gauges import apply_dense_gauge
from oracle import build_ring, build_train, compute_relative_error, contract_with_einsum

import tnet
from tnet import patterns
from tnet.memory import limits
from tnet.rounding import bond_spectra, overlap_target, refitting


def build_decaying_ring(shape, rank, seed=0, dtype=float):
    """Return a ring whose bond indices have weights that decay at another rate on each bond."""
    rng = np.random.default_rng(seed)
    cores = [rng.standard_normal((rank, size, rank)) for size in shape]
    weights = [np.geomspace(1, rng.uniform(0.01, 0.2), rank) for _ in shape]
    return tnet.tensor_ring([(core * x).astype(dtype) for core, x in zip(cores, weights)])


def build_padded_ring(shape, rank, padded_rank, noise):
    """Return a ring of `rank` plus noise of `padded_rank`, in a random gauge."""
    rng = np.random.default_rng(0)
    cores = [noise * rng.standard_normal((padded_rank, size, padded_rank)) for size in shape]
    for core in cores:
        core[:rank, :, :rank] += rng.standard_normal((rank, core.shape[1], rank))
    return apply_dense_gauge(tnet.tensor_ring(cores), 10, rng)


def fit_triangle(cores, x):
    """Return the error of three ring cores after ALS in NumPy."""
    a, b, c = cores
    for _ in range(60):
        design = np.einsum("bjc,cka->jkab", b, c).reshape(-1, a.shape[0] * a.shape[2])
        values = x.reshape(len(x), -1).T
        solution = np.linalg.lstsq(design, values)[0]
        a, b, c = b, c, solution.reshape(a.shape[0], a.shape[2], -1).transpose(0, 2, 1)
        x = x.transpose(1, 2, 0)
    return np.linalg.norm(design @ solution - values) / np.linalg.norm(x)


@pytest.fixture(scope="module")
def brute_force():
    """Return a ring, and the parameter count and error of every tuple of lower ranks."""
    ring = build_decaying_ring((5, 9, 7), 4)
    x = contract_with_einsum(ring)
    results = []
    for ranks in itertools.product(range(1, 5), repeat=3):
        cores = [core[: ranks[k - 1], :, : ranks[k]] for k, core in enumerate(tnet.cores(ring))]
        results.append((sum(core.size for core in cores), fit_triangle(cores, x)))
    return ring, results


@pytest.mark.parametrize("rtol", [0.02, 0.05, 0.1, 0.3])
def test_rtol_gives_the_size_of_brute_force(brute_force, rtol):
    ring, results = brute_force
    rounded, error = tnet.truncate(ring, rtol=rtol)
    assert error == pytest.approx(compute_relative_error(rounded, ring))
    assert error <= rtol
    assert rounded.n_parameters <= 1.05 * min(count for count, x in results if x <= rtol)


@pytest.mark.parametrize("max_parameters", [21, 60, 120, 200])
def test_max_parameters_gives_the_error_of_brute_force(brute_force, max_parameters):
    ring, results = brute_force
    rounded, error = tnet.truncate(ring, max_parameters=max_parameters)
    assert rounded.n_parameters <= max_parameters
    assert error == pytest.approx(compute_relative_error(rounded, ring))
    assert error <= 1.1 * min(x for count, x in results if count <= max_parameters)


def test_max_parameters_takes_precedence_over_rtol():
    ring = build_decaying_ring((4, 4, 4, 4), 3)
    assert tnet.truncate(ring, rtol=1e-9, max_parameters=70).network.n_parameters <= 70
    smallest = tnet.truncate(ring, rtol=0.3).network.n_parameters
    assert tnet.truncate(ring, rtol=0.3, max_parameters=140).network.n_parameters <= smallest
    assert tnet.truncate(ring, max_parameters=144).error == 0


def test_max_parameters_below_rank_one_is_rejected():
    ring = build_ring(4, 3, 2)
    with pytest.raises(tnet.errors.ArgumentError, match=r"at least 12, .* not 11"):
        tnet.truncate(ring, max_parameters=11)
    with pytest.raises(tnet.errors.ArgumentError, match=r"at least 36, .* not 35"):
        tnet.truncate(ring, edges=["r0"], max_parameters=35)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("pattern", [patterns.ring(2), patterns.grid((2, 3)), nx.complete_graph(4)])
def test_max_parameters_holds_on_any_graph(dtype, scale, pattern):
    net = tnet.random(pattern, 4, 2, 0, dtype) * scale
    rounded, error = tnet.truncate(net, max_parameters=net.n_parameters * 2 // 3)
    assert rounded.n_parameters <= net.n_parameters * 2 // 3
    assert rounded.dtype == dtype
    assert error == pytest.approx(compute_relative_error(rounded, net), rel=1e-5)


def test_other_bonds_keep_their_size():
    ring = build_decaying_ring((4, 4, 4, 4), 4)
    rounded, error = tnet.truncate(ring, rtol=0.2, edges=["r1", "r2"])
    assert rounded.bonds["r0"] == rounded.bonds["r3"] == 4
    assert rounded.n_parameters < ring.n_parameters
    assert error == pytest.approx(compute_relative_error(rounded, ring))


def test_train_written_as_ring_is_rounded_as_a_train():
    train = build_train(6, 4, 6)
    rounded, error = tnet.truncate(tnet.tensor_ring(tnet.cores(train)), rtol=0.5)
    assert rounded.n_parameters == tnet.truncate(train, rtol=0.5).network.n_parameters
    assert error == pytest.approx(compute_relative_error(rounded, train))


@pytest.mark.parametrize("padded_rank", [48, 100])
@pytest.mark.parametrize("options", [{"rtol": 1e-3}, {"max_rank": 4}, {"max_parameters": 576}])
def test_ring_of_large_rank_loses_its_noise(padded_rank, options):
    ring = build_padded_ring([6] * 6, 4, padded_rank, 1e-3)
    rounded, error = tnet.truncate(ring, **options)
    x = tnet.contract(ring)
    assert set(rounded.bonds.values()) == {4}
    assert error == pytest.approx(np.linalg.norm(tnet.contract(rounded) - x) / np.linalg.norm(x))
    assert error < 1e-4


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_kronecker_metric_is_as_good_as_the_explicit_one(monkeypatch, dtype):
    ring = build_decaying_ring([4] * 6, 8, dtype=dtype)
    if dtype == np.complex128:
        ring = tnet.tensor_ring([x + 1j * x[:, ::-1] ** 2 for x in tnet.cores(ring)])
    expected = tnet.truncate(ring, max_rank=4).error
    monkeypatch.setattr(bond_spectra, "MAX_EXPLICIT_METRIC_SIZE", 1)
    monkeypatch.setattr(bond_spectra, "_compute_bond_metric", None)
    lowered = bond_spectra.lower_ranks(ring, dict.fromkeys(ring.bonds, 4))
    assert compute_relative_error(lowered, ring) < 1.1 * expected
    assert tnet.truncate(ring, max_rank=4).error < 1.02 * expected


@pytest.mark.parametrize(
    ("noise", "rtol", "max_ratio"), [(1e-2, 1e-2, 1.01), (1e-5, 1e-2, 3), (1e-5, 1e-8, 1.01)]
)
def test_error_from_inner_products_is_calibrated(monkeypatch, noise, rtol, max_ratio):
    targets = []

    def build_target(*arguments):
        targets.append(overlap_target.OverlapTarget(*arguments))
        return targets[-1]

    monkeypatch.setattr(refitting, "OverlapTarget", build_target)
    monkeypatch.setattr(refitting, "MAX_CHEAP_DENSE_ENTRIES", 0)
    monkeypatch.setattr(refitting, "MAX_DENSE_ENTRIES", 0)
    monkeypatch.setattr(refitting, "MAX_STABLE_DISTANCE_ROWS", 0)
    ring = build_padded_ring([4] * 6, 3, 5, noise)
    rounded, error = tnet.truncate(ring, rtol=rtol)
    assert targets
    assert set(rounded.bonds.values()) == {3}
    assert 1 / max_ratio < error / compute_relative_error(rounded, ring) < max_ratio


def test_ring_past_the_memory_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "get_default_memory_limit", lambda: 1e9)
    with pytest.raises(tnet.errors.TooLargeError, match="loops closed"):
        tnet.truncate(build_ring(30, 2, 100), max_rank=90)


def test_pytorch_ring_has_the_ranks_of_numpy():
    torch = pytest.importorskip("torch")
    ring = build_decaying_ring([5] * 4, 18)
    cores = [np.kron(core, np.eye(2)[:, None]) for core in tnet.cores(ring)]
    rounded, error = tnet.truncate(tnet.tensor_ring(list(map(torch.tensor, cores))), max_rank=3)
    assert isinstance(tnet.contract(rounded), torch.Tensor)
    assert error == pytest.approx(tnet.truncate(ring, max_rank=3).error, rel=0.05)
