"""Ranks under `rtol` and `max_parameters`, against brute force over sequential SVDs."""

import itertools
import math

import numpy as np
import pytest
import scipy.sparse

import tnet
from tnet.decomposition import streaming
from tnet.errors import ArgumentError
from tnet.rounding import allocation
from tnet.rounding.two_site_fit import TwoSiteFit

MAX_SIZE_RATIO = 1.05


def iterate_truncations(matrix, shape, max_weight, max_count, weight=0.0, count=0):
    """Yield the parameter count and squared error of each TT-SVD within both limits."""
    rank = len(matrix)
    if len(shape) == 1:
        yield count + rank * shape[0], weight
        return
    _, values, vh = np.linalg.svd(matrix.reshape(rank * shape[0], -1), full_matrices=False)
    for new_rank in range(1, len(values) + 1):
        new_count = count + rank * shape[0] * new_rank
        new_weight = weight + (values[new_rank:] ** 2).sum()
        if new_weight <= max_weight and new_count + new_rank * shape[1] <= max_count:
            remainder = values[:new_rank, None] * vh[:new_rank]
            yield from iterate_truncations(
                remainder, shape[1:], max_weight, max_count, new_weight, new_count
            )


def list_trains(x, rtol=1.0, max_count=math.inf):
    normalized = x.reshape(1, -1) / np.linalg.norm(x)
    return list(iterate_truncations(normalized, x.shape, rtol**2, max_count))


def find_smallest_tucker(x, rtol):
    """Return the least parameter count of a sequentially truncated HOSVD within `rtol`."""

    def iterate_counts(core, axis):
        if axis == x.ndim:
            yield core.size + int(np.dot(core.shape, x.shape))
            return
        moved = np.moveaxis(core, axis, 0)
        u = np.linalg.svd(moved.reshape(len(moved), -1), full_matrices=False)[0]
        for rank in range(1, u.shape[1] + 1):
            projected = np.moveaxis(np.tensordot(u[:, :rank].conj().T, moved, 1), 0, axis)
            if np.linalg.norm(projected) ** 2 >= (1 - rtol**2) * np.linalg.norm(x) ** 2:
                yield from iterate_counts(projected, axis + 1)

    return min(iterate_counts(x, 0))


def build_tensor(kind, shape=(5, 7, 6, 4), seed=0):
    rng = np.random.default_rng(seed)
    noise = rng.standard_normal(shape)
    grids = np.meshgrid(*[np.linspace(0, 1, size) for size in shape], indexing="ij")
    radius = sum(rng.uniform(0.3, 2) * grid**2 for grid in grids)
    low_rank = tnet.contract(tnet.random(tnet.patterns.chain(len(shape)), shape, 2, seed))
    return {
        "noise": noise,
        "kinks": np.abs(np.sin(5 * radius)),
        "smooth": 1 / (0.1 + radius),
        "complex": np.exp(4j * np.sqrt(radius)) * np.abs(np.cos(3 * radius)),
        "noisy_low_rank": low_rank / low_rank.std() + 0.1 * noise,
        "sparse": noise * (rng.random(shape) < 0.1),
    }[kind]


CASES = [
    ("noise", 0.4),
    ("kinks", 0.05),
    ("kinks", 0.2),
    ("smooth", 1e-3),
    ("smooth", 1e-7),
    ("complex", 0.1),
    ("noisy_low_rank", 0.08),
    ("noisy_low_rank", 0.11),
    ("sparse", 0.3),
]

TRAIN_CALLS = {
    "tt_svd": tnet.tt_svd,
    "svd": lambda x, **limits: tnet.tt_svd(x, method="svd", **limits),
    "sparse": lambda x, **limits: tnet.tt_svd(scipy.sparse.coo_array(x), **limits),
    "truncate": lambda x, **limits: tnet.truncate(tnet.tt_svd(x).network, **limits),
    "sketch": lambda x, **limits: tnet.truncate(
        tnet.tt_svd(x).network, method="randomized", **limits
    ),
    "tr_svd": tnet.tr_svd,
}


def assert_true_error(result, x, rel=1e-4):
    dense = np.asarray(tnet.contract(result.network))
    expected = np.linalg.norm(dense - x) / np.linalg.norm(x)
    assert result.error == pytest.approx(expected, rel=rel, abs=1e-13)


def spy_on(monkeypatch, owner, name):
    """Return a list that gains the arguments of each call."""
    calls = []
    function = getattr(owner, name)

    def record_call(*args):
        calls.append(args)
        return function(*args)

    monkeypatch.setattr(owner, name, record_call)
    return calls


@pytest.mark.parametrize("call", TRAIN_CALLS)
@pytest.mark.parametrize(("kind", "rtol"), CASES)
def test_rtol_gives_nearly_the_smallest_train(call, kind, rtol):
    x = build_tensor(kind)
    result = TRAIN_CALLS[call](x, rtol=rtol)
    assert result.error <= rtol
    assert_true_error(result, x)
    assert result.network.n_parameters <= MAX_SIZE_RATIO * min(list_trains(x, rtol))[0]


@pytest.mark.parametrize("call", TRAIN_CALLS)
@pytest.mark.parametrize("kind", ["noise", "kinks", "smooth", "complex"])
@pytest.mark.parametrize("max_parameters", [22, 100, 400])
def test_max_parameters_gives_nearly_the_least_error(call, kind, max_parameters):
    x = build_tensor(kind)
    result = TRAIN_CALLS[call](x, max_parameters=max_parameters)
    assert result.network.n_parameters <= max_parameters
    assert_true_error(result, x)
    min_weight = min(weight for _, weight in list_trains(x, max_count=max_parameters))
    assert result.error <= 1.02 * math.sqrt(min_weight)


@pytest.mark.parametrize(("kind", "rtol"), CASES)
def test_tucker_is_nearly_the_smallest(kind, rtol):
    x = build_tensor(kind, (9, 12, 7))
    max_count = MAX_SIZE_RATIO * find_smallest_tucker(x, rtol)
    exact = tnet.decompose(x, tnet.patterns.star(3)).network
    for result in (
        tnet.decompose(x, tnet.patterns.star(3), rtol=rtol),
        tnet.truncate(exact, rtol=rtol),
    ):
        assert result.error <= rtol
        assert result.network.n_parameters <= max_count
        assert_true_error(result, x)


def test_sums_and_products_are_allocated():
    a = tnet.tt_svd(build_tensor("kinks"), max_rank=4).network
    b = tnet.tt_svd(build_tensor("smooth"), max_rank=4).network
    for result, exact in [
        (tnet.rounded_sum([a, b], rtol=0.02), tnet.contract(a + b)),
        (tnet.rounded_product(a, b, rtol=0.02), tnet.contract(a * b)),
    ]:
        assert result.error <= 0.02
        assert result.network.n_parameters <= MAX_SIZE_RATIO * min(list_trains(exact, 0.02))[0]
        assert_true_error(result, exact)


def test_streamed_array_is_allocated(tmp_path, monkeypatch):
    x = build_tensor("kinks")
    mapped = np.memmap(tmp_path / "x.bin", float, "w+", shape=x.shape)
    mapped[:] = x
    monkeypatch.setattr(streaming, "BLOCK_ENTRIES", 64)
    sketches = spy_on(monkeypatch, streaming, "_compress_columns")
    result = tnet.tt_svd(mapped, rtol=0.1)
    assert sketches
    assert_true_error(result, x)
    assert result.network.n_parameters <= MAX_SIZE_RATIO * min(list_trains(x, 0.1))[0]
    result = tnet.tt_svd(mapped, max_parameters=200)
    assert result.network.n_parameters <= 200
    assert_true_error(result, x)


@pytest.mark.parametrize(("dtype", "rtol"), [(float, 1e-3), (float, 1e-11), (np.float32, 1e-4)])
def test_fused_steps_measure_the_true_error(dtype, rtol, monkeypatch):
    x = (1 / np.linspace(0.001, 1, 2**17)).reshape([2] * 17).astype(dtype)
    sweeps = spy_on(monkeypatch, TwoSiteFit, "run_sweep")
    result = tnet.tt_svd(x, rtol=rtol)
    assert sweeps
    assert result.error <= rtol
    assert result.network.dtype == dtype
    assert_true_error(result, x, rel=1e-2)


def test_evident_ranks_take_one_pass(monkeypatch):
    a = tnet.random(tnet.patterns.chain(4), 8, rank=3, rng=0)
    x = tnet.contract(a)
    noisy = x / x.std() + 1e-4 * np.random.default_rng(0).standard_normal(x.shape)
    searches = spy_on(monkeypatch, allocation, "RankSearch")
    for net, _ in [
        tnet.truncate(a + a, rtol=1e-12),
        tnet.truncate(a + a, max_parameters=10**6),
        tnet.tt_svd(noisy, rtol=1e-3),
        tnet.tt_svd(noisy, max_rank=3),
    ]:
        assert net.bonds == a.bonds
    assert not searches


def test_noise_just_below_rtol_is_discarded_by_the_first_pass(monkeypatch):
    x = tnet.contract(tnet.random(tnet.patterns.chain(5), 6, rank=3, rng=0))
    x = x / np.sqrt(np.mean(x**2)) + 1e-3 * np.random.default_rng(0).standard_normal(x.shape)
    searches = spy_on(monkeypatch, allocation, "RankSearch")
    assert set(tnet.tt_svd(x, rtol=1.05e-3).network.bonds.values()) == {3}
    [(reference, *_)] = searches
    assert max(reference.network.bonds.values()) <= 6


def test_reference_grows_where_one_bond_needs_most_parameters(monkeypatch):
    rng = np.random.default_rng(0)
    x = np.einsum("ij,k,l->ijkl", rng.standard_normal((60, 60)), *rng.standard_normal((2, 40)))
    budgets = spy_on(monkeypatch, allocation, "OversamplingBudget")
    net, _ = tnet.tt_svd(x, max_parameters=40 * 120 + 80)
    assert list(net.bonds.values()) == [40, 1, 1]
    assert len(budgets) > 1


def test_long_train_spends_the_budget_in_few_sweeps(monkeypatch):
    rng = np.random.default_rng(0)
    ranks = [1, *[8] * 299, 1]
    cores = [
        rng.standard_normal((left, 2, right)) * 0.5 ** np.arange(right)
        for left, right in itertools.pairwise(ranks)
    ]
    net = tnet.tensor_train(cores)
    sweeps = spy_on(monkeypatch, TwoSiteFit, "run_sweep")
    rounded, error = tnet.truncate(net, rtol=0.05)
    assert 0.048 < error <= 0.05
    assert error == pytest.approx(tnet.distance(rounded, net) / tnet.norm(net), rel=1e-6)
    assert 1 <= len(sweeps) <= 4


def test_small_first_mode_with_a_flat_spectrum_stays_whole():
    rng = np.random.default_rng(0)
    decay = np.arange(1, 257) ** -0.7
    x = (rng.standard_normal((256, 256)) * decay) @ rng.standard_normal((256, 256))
    x = x.reshape(16, 16, 256)
    net, _ = tnet.tt_svd(x, rtol=0.2)
    assert net.n_parameters <= 1.01 * min(list_trains(x, 0.2))[0]


@pytest.mark.parametrize("call", ["tt_svd", "truncate", "tr_svd"])
def test_limits_combine(call):
    x = build_tensor("kinks")
    run = TRAIN_CALLS[call]
    count = run(x, rtol=0.1).network.n_parameters
    net, error = run(x, rtol=0.1, max_parameters=2 * count)
    assert error <= 0.1
    assert net.n_parameters <= MAX_SIZE_RATIO * count
    net, error = run(x, rtol=0.1, max_parameters=count // 2)
    assert error > 0.1
    assert net.n_parameters <= count // 2
    net, _ = run(x, max_rank={"r1": 2}, max_parameters=100)
    assert net.bonds["r1"] <= 2
    assert net.n_parameters <= 100


@pytest.mark.parametrize("call", TRAIN_CALLS)
def test_max_parameters_is_validated(call):
    x = build_tensor("noise")
    with pytest.raises(ArgumentError, match=r"max_parameters must be at least 22\b.* not 21"):
        TRAIN_CALLS[call](x, max_parameters=21)
    with pytest.raises(tnet.TnetError, match=r"max_parameters .* not 2\.5"):
        TRAIN_CALLS[call](x, max_parameters=2.5)


def test_max_parameters_counts_the_first_ranks_of_a_ring():
    x = build_tensor("kinks")
    result = tnet.tr_svd(x, start=0, first_ranks=(2, 2), max_parameters=150)
    assert result.network.n_parameters <= 150
    assert_true_error(result, x)
    with pytest.raises(ArgumentError, match="at least 48 with first_ranks"):
        tnet.tr_svd(x, start=0, first_ranks=(2, 2), max_parameters=47)


@pytest.mark.parametrize("call", ["tt_svd", "truncate", "tr_svd"])
@pytest.mark.parametrize("shape", [(5,), (6, 7), (1, 5, 1, 6, 1), (1, 1)])
@pytest.mark.parametrize("scale", [0.0, 1e-200, 1e200])
def test_degenerate_inputs(call, shape, scale):
    x = np.random.default_rng(0).standard_normal(shape)
    for limits in [{"rtol": 0.5}, {"max_parameters": sum(shape)}]:
        net, error = TRAIN_CALLS[call](scale * x, **limits)
        assert net.n_parameters <= limits.get("max_parameters", math.inf)
        assert error <= limits.get("rtol", 1)
        if scale:
            assert_true_error(tnet.Approximation(net / scale, error), x)
        else:
            assert error == 0


def test_unselected_bonds_are_not_truncated():
    x = build_tensor("kinks")
    net = tnet.tt_svd(x).network
    for limits in [{"rtol": 0.1}, {"max_parameters": 400}]:
        result = tnet.truncate(net, edges=["r1"], **limits)
        assert result.network.bonds["r0"] == net.bonds["r0"]
        assert result.network.bonds["r1"] < net.bonds["r1"]
        assert result.network.n_parameters <= limits.get("max_parameters", math.inf)
        assert_true_error(result, x)


def test_forest_shares_one_budget():
    rng = np.random.default_rng(0)
    decay = 0.7 ** np.arange(8)
    labels = {"A": "i r", "B": "j r", "C": "k s", "D": "l s"}
    net = tnet.Network({k: (rng.standard_normal((9, 8)) * decay, v) for k, v in labels.items()})
    result = tnet.truncate(net, max_parameters=100)
    assert result.network.n_parameters == 90
    assert_true_error(result, tnet.contract(net))


@pytest.mark.parametrize("call", ["tt_svd", "truncate", "tr_svd"])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.complex128])
def test_pytorch_arrays_keep_their_library_and_dtype(call, dtype):
    torch = pytest.importorskip("torch")
    x = build_tensor("kinks" if dtype == np.float32 else "complex").astype(dtype)
    tensor = torch.from_numpy(x)
    result = TRAIN_CALLS[call](tensor, rtol=0.1)
    assert result.network.dtype == tensor.dtype
    assert result.error <= 0.1
    assert result.network.n_parameters <= MAX_SIZE_RATIO * min(list_trains(x, 0.1))[0]
    assert_true_error(result, x, rel=1e-3)
