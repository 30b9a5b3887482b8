"""Every kind of call on PyTorch, JAX and CuPy arrays, against the same call on NumPy's."""

import functools

import numpy as np
import pytest
from array_api_compat import device
from oracle import (
    build_hypergraph,
    build_matrix_with_spectrum,
    build_ring,
    build_train,
    compute_relative_error,
    contract_with_einsum,
)

import tnet
from tnet import patterns
from tnet.backend.namespaces import to_numpy
from tnet.contraction import pairwise
from tnet.decomposition.tree_svd import TreeDecomposer
from tnet.graph.network import get_reference_array
from tnet.linalg import truncated_svd


@pytest.fixture(params=["torch", "cuda", "jax", "cupy"])
def convert(request):
    """The conversion from NumPy to each library. `cuda` is PyTorch on a GPU."""
    module = pytest.importorskip(request.param.replace("cuda", "torch"))
    if request.param == "jax":
        module.config.update("jax_enable_x64", True)
        return module.numpy.asarray
    if request.param == "cuda":
        if not module.cuda.is_available():
            pytest.skip("There is no GPU")
        return functools.partial(module.asarray, device="cuda")
    return module.asarray


def convert_network(net, convert):
    nodes = {name: (convert(np.array(node.array)), node.labels) for name, node in net.nodes.items()}
    return tnet.Network(nodes, net.outputs)


def drop_error(result):
    return result.network if isinstance(result, tnet.Approximation) else result


def read_result(result, convert):
    """Return a result in NumPy, and assert that it had the library and the device of the input."""
    result = drop_error(result)
    array = tnet.contract(result) if isinstance(result, tnet.Network) else result
    reference_array = convert(np.ones(1))
    assert isinstance(array, type(reference_array)) and device(array) == device(reference_array)
    return to_numpy(array)


def measure_error(result, expected, convert):
    return compute_relative_error(read_result(result, convert), expected)


def build_operator(a):
    return tnet.tt_matrix([x[:, :, None] * x[:, None].conj() for x in tnet.cores(a)])


def build_hermitian(a):
    return build_operator(a) + tnet.adjoint(build_operator(a))


def build_identity(a):
    return tnet.tt_matrix([np.eye(n).reshape(1, n, n, 1) for n in a.shape])


CURVE = tnet.curves.hilbert((16, 16))

CALLS = {
    "orthogonalize": lambda train, ring: tnet.orthogonalize(train, "G2"),
    "split": lambda train, ring: tnet.split(tnet.merge(train, "G1", "G2"), "G1+G2", max_rank=2),
    "lossless split": lambda train, ring: tnet.split(tnet.merge(ring, "G1", "G2"), "G1+G2"),
    "ring split": lambda train, ring: tnet.split(tnet.merge(ring, "G1", "G2"), "G1+G2", rtol=1e-6),
    "svd": lambda train, ring: tnet.svd(train, "r1")[1],
    "spectra": lambda train, ring: tnet.spectra(train)["r2"],
    "arithmetic": lambda train, ring: train * train - 2 * train,
    "inner": lambda train, ring: (
        tnet.inner(train, ring) / tnet.norm(ring) * tnet.distance(train, ring)
    ),
    "entries": lambda train, ring: tnet.entries(train, [[0, 1, 2, 0], [1, 1, 1, -1]]),
    "truncate": lambda train, ring: tnet.truncate(train + train, max_rank=2),
    "exact truncate": lambda train, ring: tnet.truncate(train + train),
    "sketch": lambda train, ring: tnet.truncate(train + train, max_rank=2, method="randomized"),
    "ring truncate": lambda train, ring: tnet.truncate(ring + ring, rtol=1e-6),
    "rounded sum": lambda train, ring: tnet.rounded_sum([train, train, train], max_rank=2),
    "rounded product": lambda train, ring: tnet.rounded_product(train, train, max_rank=3),
    "tt_svd": lambda train, ring: tnet.tt_svd(tnet.contract(ring), rtol=0.3),
    "tr_svd": lambda train, ring: tnet.tr_svd(tnet.contract(ring), rtol=1e-9),
    "decompose": lambda train, ring: tnet.decompose(
        tnet.contract(ring), patterns.star(4), max_rank=2
    ),
    "fit": lambda train, ring: tnet.fit(ring, tnet.contract(train), n_sweeps=2),
    "sweep": lambda train, ring: tnet.sweep(train, lambda step: 2 * step.array, max_rank=2),
    "apply": lambda train, ring: tnet.apply(build_operator(train), train, max_rank=3),
    "boundary": lambda train, ring: tnet.contract_approximately(ring, 30),
    "edits": lambda train, ring: tnet.join(
        train.select({"i0": 1}), ring.conj(), keep="i1"
    ).without_node("G0"),
    "ring cores": lambda train, ring: tnet.tensor_ring(tnet.cores(ring)),
    "environment": lambda train, ring: tnet.environment(ring, "G1"),
    "slices": lambda train, ring: tnet.contract(
        tnet.join(train, ring), memory_limit=80 * ring.dtype.itemsize
    ),
    "fit to a network": lambda train, ring: tnet.fit(ring, train, n_sweeps=2),
    "masked fit": lambda train, ring: tnet.fit(
        ring, x := tnet.contract(train), 1, mask=abs(x) > 0.1
    ),
    "loopy decompose": lambda train, ring: tnet.decompose(
        tnet.contract(train), patterns.ring(4), rtol=1e-9
    ),
    "search": lambda train, ring: tnet.search_topology(tnet.contract(train), family="tree").network,
    "network search": lambda train, ring: tnet.search_topology(ring, rtol=1e-9).network,
    "expectation": lambda train, ring: tnet.expectation(build_operator(train), ring),
    "marginal": lambda train, ring: tnet.marginal(ring, "i1 i2"),
    "ground state": lambda train, ring: abs(
        tnet.contract(tnet.ground_state(build_hermitian(train)).state)
    ),
    "solve": lambda train, ring: tnet.solve(
        build_hermitian(train) + 300 * build_identity(train), train
    ),
    "curve": lambda train, ring: CURVE.restore(
        2 * CURVE.tensorize(tnet.contract(train).reshape(16, 16))
    ),
}


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_calls_stay_in_their_library(convert, call, dtype):
    train = build_train(4, 4, 3, dtype=dtype)
    ring = build_ring(4, 4, 2, dtype=dtype)
    result = call(convert_network(train, convert), convert_network(ring, convert))
    assert measure_error(result, drop_error(call(train, ring)), convert) < 1e-6


BINARY_CALLS = {
    "sum": lambda a, b: a + b,
    "product": lambda a, b: a * b,
    "inner": tnet.inner,
    "join": lambda a, b: tnet.join(a, b, keep="i0"),
    "rounded sum": lambda a, b: tnet.rounded_sum([a, b], 2),
    "rounded product": lambda a, b: tnet.rounded_product(a, b, 2),
    "fit": lambda a, b: tnet.fit(a, b, n_sweeps=1),
    "apply": lambda a, b: tnet.apply(build_operator(a), b, 2),
    "expectation": lambda a, b: tnet.expectation(build_operator(a), b),
    "solve": lambda a, b: tnet.solve(build_hermitian(a) + 300 * build_identity(a), b),
}


@pytest.mark.parametrize("call", BINARY_CALLS.values(), ids=BINARY_CALLS)
def test_a_numpy_operand_moves_to_the_other_library(convert, call):
    a = build_train(4, 4, 3)
    b = build_train(4, 4, 2, seed=1)
    expected = drop_error(call(a, b))
    for pair in (convert_network(a, convert), b), (a, convert_network(b, convert)):
        assert measure_error(call(*pair), expected, convert) < 1e-6
        assert tnet.distance(*pair) == pytest.approx(tnet.distance(a, b))


def test_jax_multiplies_at_full_precision_and_keeps_its_setting(monkeypatch):
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    to_cpu = functools.partial(jax.device_put, device=jax.devices("cpu")[0])  # It compiles faster.
    train = convert_network(build_train(4, 4, 3), to_cpu)
    ring = convert_network(build_ring(4, 4, 2), to_cpu)
    array_type = type(get_reference_array(train))
    multiply_matrices = array_type.__matmul__
    precisions = set()

    def record_precision(left, right):
        precisions.add(jax.config.jax_default_matmul_precision)
        return multiply_matrices(left, right)

    monkeypatch.setattr(array_type, "__matmul__", record_precision)
    for call in CALLS.values():
        call(train, ring)
    x = to_cpu(np.random.default_rng(0).random((20, 3)))
    tnet.learn.TensorNetworkRegressor(n_sweeps=1).fit(x, x[:, 0]).predict(x)
    assert precisions == {"highest"} and jax.config.jax_default_matmul_precision is None


def test_contraction_handles_hypergraphs_and_extreme_scales(convert):
    for seed in range(12):
        net = build_hypergraph(np.random.default_rng(seed))
        assert measure_error(convert_network(net, convert), net, convert) < 1e-12
    net = tnet.Network({k: ([1, 1e-30] if k < 40 else [1e-30, 1], "i") for k in range(80)})
    assert float(tnet.contract_scaled(convert_network(net, convert)).log10()) == pytest.approx(
        -1199.69897
    )


def record_results(monkeypatch, owner, name):
    """Return a list that receives the result of each call of the function `name` of `owner`."""
    results = []
    original = getattr(owner, name)

    def record_result(*args, **kwargs):
        results.append(original(*args, **kwargs))
        return results[-1]

    monkeypatch.setattr(owner, name, record_result)
    return results


@pytest.mark.parametrize(
    "options, owner, name",
    [
        ({"max_rank": 5}, TreeDecomposer, "_run_fused_steps"),
        ({"rtol": 1e-3}, TreeDecomposer, "_run_fused_steps"),
        ({"max_rank": 5, "method": "randomized"}, truncated_svd, "run_subspace_iteration"),
    ],
)
def test_a_large_array_takes_the_fast_path(convert, options, owner, name, monkeypatch):
    noise = 1e-4 * np.random.default_rng(0).normal(size=[8] * 6)
    x = contract_with_einsum(build_train(6, 8, 5)) + noise
    path_results = record_results(monkeypatch, owner, name)
    result = tnet.tt_svd(convert(x), **options)
    assert measure_error(result, x, convert) == pytest.approx(result.error, rel=1e-4)
    assert any(path_results)


def test_a_large_contraction_reads_its_operands_in_place(convert, monkeypatch):
    grid = tnet.random(patterns.grid((4, 4)), 1, 8, rng=0)
    tnet.clear_plan_cache()
    kernels = record_results(monkeypatch, pairwise, "_design_copy_free_kernel")
    assert measure_error(convert_network(grid, convert), grid, convert) < 1e-11
    assert any(kernel is not None for kernel in kernels)


def test_learning_stays_in_its_library(convert):
    x = np.random.default_rng(0).uniform(-1, 1, (60, 3))
    for estimator, y in (
        (tnet.learn.TensorNetworkClassifier(n_sweeps=1, degree=2), x[:, 0] * x[:, 1] > 0),
        (tnet.learn.TensorNetworkRegressor(n_sweeps=1, degree=2), x[:, 0] * x[:, 1]),
    ):
        assert estimator.fit(convert(x), convert(y)).score(convert(x), y) > 0.9
        assert read_result(estimator.network_, convert).shape == estimator.network_.shape


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_single_precision_keeps_its_digits(convert, dtype):
    """GPUs have faster products and factorizations with fewer digits, which would show here."""
    train = build_train(3, 40, 40, dtype=dtype)
    converted = convert_network(train, convert)
    assert measure_error(converted, train, convert) < 3e-6
    assert measure_error(tnet.orthogonalize(converted), train, convert) < 5e-6
    expected_norm = np.linalg.norm(contract_with_einsum(train))
    assert tnet.norm(converted) == pytest.approx(expected_norm, rel=3e-6)
    spectrum = np.geomspace(1, 1e-7, 200)
    x = build_matrix_with_spectrum(np.random.default_rng(0), 300, 400, spectrum, dtype)
    for options in ({"rtol": 1e-2}, {"rtol": 2e-5}, {"rtol": 2e-5, "method": "svd"}):
        result = tnet.tt_svd(convert(x), **options)
        true_error = measure_error(result, x, convert)
        assert true_error <= options["rtol"]
        assert true_error == pytest.approx(result.error, rel=0.05)


@pytest.mark.parametrize("method", ["auto", "svd"])
def test_double_precision_keeps_its_digits(convert, method):
    x = build_matrix_with_spectrum(np.random.default_rng(0), 300, 400, np.geomspace(1, 1e-15, 200))
    assert measure_error(tnet.tt_svd(convert(x), rtol=1e-13, method=method), x, convert) <= 1e-13


def test_singular_inputs_give_no_nan(convert):
    """A failed Cholesky factorization raises in some libraries and gives NaN in others."""
    a = build_train(5, 12, 40)
    result = tnet.truncate(convert_network(a + a + a, convert))
    assert result.network.bonds == tnet.truncate(a).network.bonds
    assert measure_error(result, 3 * contract_with_einsum(a), convert) < 1e-12
    assert tnet.distance(
        convert_network(a, convert), convert_network(a, convert)
    ) < 1e-12 * tnet.norm(a)
    assert not read_result(tnet.tt_svd(convert(np.zeros((30, 30, 30)))), convert).any()


def test_sampling_saving_and_plotting_accept_any_library(convert, tmp_path):
    train = build_train(4, 3, 2)
    converted = convert_network(train, convert)
    assert (tnet.sample(converted, 50, rng=0) == tnet.sample(train, 50, rng=0)).all()
    tnet.save(tmp_path / "a.tnet", converted)
    assert compute_relative_error(tnet.load(tmp_path / "a.tnet"), train) == 0
    assert len(tnet.plot_spectra(converted).lines) == 3


@pytest.mark.parametrize("is_sliced", [False, True])
def test_gradients_flow_through_contract(is_sliced):
    torch = pytest.importorskip("torch")
    net = tnet.random(patterns.grid((4, 4)), 1, 6, rng=0) * 1e300
    net = net.select(dict.fromkeys(net.outputs, 0))
    arrays = {k: torch.tensor(node.array, requires_grad=True) for k, node in net.nodes.items()}
    tracked = tnet.Network({k: (arrays[k], node.labels) for k, node in net.nodes.items()})
    tnet.contract(tracked, memory_limit=2e4 if is_sliced else None).backward()
    gradient = arrays["G1_1"].grad.numpy()
    assert compute_relative_error(gradient / 1e300, tnet.environment(net, "G1_1") / 1e300) < 1e-10
