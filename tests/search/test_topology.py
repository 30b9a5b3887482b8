"""`search_topology`, against dense NumPy."""

import itertools
import math
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import threadpoolctl
from oracle import (
    build_ring,
    build_train,
    compute_relative_error,
    contract_with_einsum,
    draw_gaussian,
)

import tnet
from tnet import patterns
from tnet.backend.threads import has_one_blas_thread
from tnet.decomposition import budgets, candidates
from tnet.errors import AccuracyError, ArgumentError, NonFiniteError, TnetError
from tnet.search import portfolio, topology

FAMILIES = ["chain", "ring", "tree", "any"]


@pytest.fixture(autouse=True)
def limit_search_budget(monkeypatch):
    monkeypatch.setattr(portfolio, "REFERENCE_SECONDS", 2.0)


@pytest.fixture
def clock(monkeypatch):
    """A clock that advances by 10 ms each time that the search reads it."""
    clock = SimpleNamespace(seconds=0.0)

    def read_clock():
        clock.seconds += 0.01
        return clock.seconds

    for module in (topology, portfolio, budgets):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=read_clock))
    return clock


def build_noisy_ring(dtype=float, shape=(6, 4, 5, 5)):
    x = contract_with_einsum(build_ring(len(shape), shape, 2, dtype=dtype))
    noise = draw_gaussian(np.random.default_rng(0), x.shape, dtype)
    x = x / np.linalg.norm(x) + 0.05 * noise / np.linalg.norm(noise)
    return x.transpose(np.random.default_rng(1).permutation(x.ndim)).astype(dtype)


def assert_in_family(net, family):
    for mode, label in enumerate(net.outputs):
        assert net.edges[label].nodes == (f"G{mode}",)
    graph = nx.MultiGraph([net.edges[bond].nodes for bond in net.bonds])
    graph.add_nodes_from(net.nodes)
    assert nx.is_connected(graph)
    if family in ("chain", "ring"):
        assert len(graph) == len(net.outputs)
        assert max(degree for _, degree in graph.degree) <= 2
    if family == "ring" and len(graph) > 2:
        assert len(net.bonds) == len(graph)
    elif family != "any":
        assert nx.is_tree(graph)


def assert_result_is_true(result, x, family, scale=1):
    """Check the graph and the error of each record against `x`, and that the records improve."""
    last = result.history[-1]
    assert last.network is result.network
    assert last.error == result.error
    for record in result.history:
        net = record.network
        assert_in_family(net, family)
        assert record.parameters == net.n_parameters
        true_error = compute_relative_error(net / scale, x)
        noise = 30 * float(np.finfo(np.asarray(net.nodes["G0"].array).dtype).eps)
        assert record.error == pytest.approx(true_error, rel=1e-3, abs=noise)
    for earlier, later in itertools.pairwise(result.history):
        assert earlier.seconds <= later.seconds
        assert later.parameters < earlier.parameters or later.error < earlier.error


def summarize_result(result):
    return [(record.parameters, record.error, record.network.bonds) for record in result.history]


@pytest.mark.parametrize(
    "dtype, limits",
    [
        (np.float32, {"rtol": 0.1}),
        (complex, {"rtol": 0.1}),
        (np.complex64, {"max_parameters": 70}),
    ],
    ids=str,
)
@pytest.mark.parametrize("family", FAMILIES)
def test_each_record_is_in_the_family_and_has_its_true_error(family, dtype, limits):
    x = build_noisy_ring(dtype)
    result = tnet.search_topology(x, family=family, **limits)
    assert_result_is_true(result, x, family)
    assert not result.interrupted
    assert result.network.dtype == dtype
    assert result.network.outputs == ("i0", "i1", "i2", "i3")
    assert result.error <= limits.get("rtol", 1)
    assert result.network.n_parameters <= limits.get("max_parameters", math.inf)
    chain = tnet.search_topology(x, family="chain", **limits)
    if "rtol" in limits:
        assert result.network.n_parameters <= chain.network.n_parameters
    else:
        assert result.error <= chain.error


@pytest.mark.parametrize("family", ["ring", "any"])
def test_a_shuffled_ring_is_recovered(family, monkeypatch):
    monkeypatch.setattr(portfolio, "REFERENCE_SECONDS", 100.0)
    ring = build_ring(5, 5, 2)
    x = contract_with_einsum(ring).transpose(3, 0, 4, 1, 2)
    result = tnet.search_topology(x, rtol=1e-6, family=family)
    assert_result_is_true(result, x, family)
    assert result.network.n_parameters == ring.n_parameters


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("is_network", [False, True])
def test_the_errors_are_true_at_any_scale(scale, is_network):
    x = build_noisy_ring()
    source = tnet.tt_svd(x).network if is_network else x
    result = tnet.search_topology(source * scale, rtol=0.1)
    assert_result_is_true(result, x, "any", scale)
    assert result.error <= 0.1


def test_an_integer_array_gives_a_network_of_floats():
    x = (1000 * build_noisy_ring()).astype(np.int16)
    result = tnet.search_topology(x, rtol=0.1)
    assert result.network.dtype == float
    assert_result_is_true(result, x.astype(float), "any")


def test_a_pytorch_array_gives_pytorch_networks():
    torch = pytest.importorskip("torch")
    x = build_noisy_ring(np.float32)
    result = tnet.search_topology(torch.from_numpy(x), rtol=0.1)
    assert_result_is_true(result, x, "any")
    for record in result.history:
        assert {node.array.dtype for node in record.network.nodes.values()} == {torch.float32}


@pytest.mark.parametrize("limits", [{}, {"rtol": 0.1}, {"max_parameters": 40}], ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_zero_array_gives_rank_one(family, limits):
    x = np.zeros((3, 4, 2, 3))
    result = tnet.search_topology(x, family=family, **limits)
    assert_result_is_true(result, x, family)
    assert (result.network.n_parameters, result.error) == (sum(x.shape), 0)


@pytest.mark.parametrize(
    "shape", [(5,), (1,), (4, 6), (3, 4, 5), (1, 1, 1), (1, 7, 1), (4, 1, 3, 1, 4)], ids=str
)
@pytest.mark.parametrize("family", FAMILIES)
def test_few_modes_and_modes_of_size_one(family, shape, monkeypatch):
    monkeypatch.setattr(portfolio, "REFERENCE_SECONDS", 0.5)
    x = draw_gaussian(np.random.default_rng(0), shape)
    for limits in ({}, {"rtol": 0.5}, {"max_parameters": sum(shape)}):
        result = tnet.search_topology(x, family=family, **limits)
        assert_result_is_true(result, x, family)
        if "max_parameters" in limits:
            assert result.network.n_parameters == sum(shape)
        else:
            assert result.error <= limits.get("rtol", 1e-13)


def test_the_result_depends_only_on_the_seed():
    search = partial(tnet.search_topology, build_noisy_ring(), rtol=0.045)
    assert summarize_result(search()) == summarize_result(search(rng=np.random.default_rng(0)))


@pytest.mark.parametrize("kind", ["threads", "processes", "dask"])
def test_an_executor_does_not_change_the_result(kind, monkeypatch):
    monkeypatch.setattr(portfolio, "MIN_SWEEPS_PER_START", 20)
    search = partial(tnet.search_topology, build_noisy_ring(), rtol=0.045)
    if kind == "dask":
        distributed = pytest.importorskip("distributed")
        executor = distributed.Client(processes=False, n_workers=1, dashboard_address=None)
    elif kind == "threads":
        executor = ThreadPoolExecutor(2)
    else:
        executor = ProcessPoolExecutor(1, get_context("spawn"))
    futures = []

    def submit_task(*arguments, **options):
        futures.append(type(executor).submit(executor, *arguments, **options))
        return futures[-1]

    with executor:
        monkeypatch.setattr(executor, "submit", submit_task)
        result = search(executor=executor)
    assert len(futures) > 2
    assert summarize_result(result) == summarize_result(search())


@pytest.mark.parametrize("max_time", [0, 0.05, 3])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_search_ends_at_max_time(family, max_time, clock):
    x = build_noisy_ring()
    result = tnet.search_topology(x, rtol=0.03, family=family, max_time=max_time)
    assert_result_is_true(result, x, family)
    assert result.error <= 0.03
    assert clock.seconds <= max_time + 0.3
    if not max_time:
        assert len(result.history) == 1
    elif max_time == 3 and family in ("ring", "any"):
        assert clock.seconds > 1


def test_tasks_on_an_executor_end_at_max_time(clock):
    x = build_noisy_ring()
    with ThreadPoolExecutor(2) as executor:
        result = tnet.search_topology(x, rtol=0.03, max_time=5, executor=executor)
    assert_result_is_true(result, x, "any")
    assert clock.seconds <= 6


def test_an_infinite_max_time_leaves_the_default_budget():
    x = contract_with_einsum(build_ring(3, 3, 2)) + 0.1
    result = tnet.search_topology(x, rtol=0.3, max_time=math.inf)
    assert_result_is_true(result, x, "any")


@pytest.mark.parametrize("sweep_count", [1, 60])
def test_an_interrupt_inside_a_fit_returns_the_best_network(sweep_count, monkeypatch):
    counter = itertools.count()
    run_annealed_als = candidates.run_annealed_als

    def raise_interrupt(_):
        if next(counter) == sweep_count:
            raise KeyboardInterrupt

    def run_until_interrupt(*arguments, **options):
        return run_annealed_als(*arguments, **options | {"callback": raise_interrupt})

    monkeypatch.setattr(candidates, "run_annealed_als", run_until_interrupt)
    x = build_noisy_ring()
    result = tnet.search_topology(x, rtol=0.03)
    assert result.interrupted
    assert result.error <= 0.03
    assert_result_is_true(result, x, "any")
    assert not has_one_blas_thread()


def test_an_interrupt_before_the_first_network_is_raised(monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(topology, "iterate_tree_candidates", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        tnet.search_topology(build_noisy_ring(), rtol=0.1)


def test_the_blas_thread_limit_is_one_and_is_restored(monkeypatch):
    def get_thread_counts():
        libraries = threadpoolctl.ThreadpoolController().select(user_api="blas")
        return {library["num_threads"] for library in libraries.info()}

    observed_counts = []
    monkeypatch.setattr(
        portfolio.LoopSearch, "run_stages", lambda _: observed_counts.append(get_thread_counts())
    )
    tnet.search_topology(build_noisy_ring(), rtol=0.1)
    with threadpoolctl.threadpool_limits(2, "blas"):
        expected = get_thread_counts()
        tnet.search_topology(build_noisy_ring(), rtol=0.1)
        assert get_thread_counts() == expected
    assert all(1 in counts for counts in observed_counts)
    assert len(observed_counts) == 2


@pytest.mark.parametrize("family", FAMILIES)
def test_a_network_keeps_its_outputs_even_if_they_look_like_bonds(family):
    ring = build_ring(4, [3, 4, 5, 2], 2, dtype=complex)
    renaming = {f"r{k}": f"b{k}" for k in range(4)} | {"i0": "r0", "i1": "i3", "i3": "r2"}
    net = ring.rename(labels=renaming).with_outputs(["r2", "i2", "r0", "i3"])
    result = tnet.search_topology(net, rtol=1e-6, family=family)
    assert {record.network.outputs for record in result.history} == {net.outputs}
    assert_result_is_true(result, contract_with_einsum(net), family)


@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize("family", ["ring", "any"])
@pytest.mark.parametrize(
    "pattern",
    [patterns.cp(4), patterns.wheel(4), patterns.convolution(4, 2, 1), nx.empty_graph(4)],
    ids=["cp", "wheel", "shared outputs", "disconnected"],
)
def test_a_network_on_any_graph_is_searched(pattern, family, is_dense, monkeypatch):
    monkeypatch.setattr(portfolio, "REFERENCE_SECONDS", 0.5)
    monkeypatch.setattr(topology, "MAX_DENSE_ENTRIES", 1000 * is_dense)
    net = tnet.random(pattern, 3, 2, rng=0)
    for limits in ({"rtol": 0.05}, {"max_parameters": 30}):
        result = tnet.search_topology(net, family=family, **limits)
        assert_result_is_true(result, contract_with_einsum(net), family)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["shuffled train", "ring"])
def test_a_network_too_large_to_be_dense_is_searched(kind, family, monkeypatch):
    monkeypatch.setattr(portfolio, "REFERENCE_SECONDS", 0.1)
    if kind == "ring":
        generator = net = build_ring(24, 2, 2)
    else:
        generator = build_train(24, 2, 2)
        order = [k ^ 1 if k % 8 < 2 else k for k in range(24)]
        net = tnet.reorder_nodes(generator, order).network
        assert net.n_parameters > generator.n_parameters
    result = tnet.search_topology(net, rtol=1e-6, family=family)
    assert result.network.outputs == net.outputs
    assert_in_family(result.network, family)
    indices = np.random.default_rng(0).integers(2, size=(200, 24))
    entries = [tnet.entries(x, indices) for x in (result.network, net)]
    assert compute_relative_error(*entries) <= 10 * result.error + 1e-10
    assert result.error <= 1e-6
    if kind != "ring" or family in ("ring", "any"):
        assert result.network.n_parameters <= generator.n_parameters


@pytest.mark.parametrize(
    "options, error_type, message",
    [
        ({"family": "grid"}, ArgumentError, "family must be"),
        ({"rtol": -1}, ArgumentError, "rtol must be"),
        ({"rtol": 1e-20}, AccuracyError, "rtol=1e-20"),
        ({"max_parameters": 8}, ArgumentError, "max_parameters must be at least 9"),
        ({"max_parameters": 20.5}, TnetError, "max_parameters must be"),
        ({"max_time": -1}, ArgumentError, "max_time must be"),
        ({"max_time": math.nan}, ArgumentError, "max_time must be"),
        ({"executor": 4}, TnetError, "executor must be"),
        ({"rng": "seed"}, TnetError, "rng must be"),
        ({"x": np.ones(())}, ArgumentError, "needs an axis"),
        ({"x": np.ones((3, 0))}, ArgumentError, "needs an axis and an entry"),
        ({"x": np.full((2, 2), np.inf)}, NonFiniteError, "array"),
        ({"x": tnet.Network({"a": (np.ones(()), [])})}, ArgumentError, "scalar network"),
    ],
)
def test_bad_arguments_are_refused(options, error_type, message):
    with pytest.raises(error_type, match=message):
        tnet.search_topology(**{"x": np.ones((2, 3, 4))} | options)


def test_progress_shows_a_bar(capsys):
    tnet.search_topology(build_noisy_ring(), rtol=0.1, progress=True)
    assert "searching topologies" in capsys.readouterr().err


def test_a_search_is_a_candidate_of_compare(monkeypatch):
    monkeypatch.setattr("tnet.decomposition.loops.MAX_SECONDS", 0.3)
    x = build_noisy_ring()
    methods = {
        "train": patterns.chain,
        "cp": patterns.cp,
        "tree": partial(tnet.search_topology, family="tree"),
        "search": tnet.search_topology,
    }
    comparison = tnet.compare(x, methods, max_parameters=70)
    for trial in comparison.values():
        assert trial.parameters <= 70
        assert trial.error == pytest.approx(compute_relative_error(trial.network, x))
    assert comparison["search"].error <= comparison["tree"].error + 1e-12
    assert comparison["tree"].error <= comparison["train"].error + 1e-12


def test_a_tree_that_explains_many_exact_ranks_does_not_end_the_search(monkeypatch):
    monkeypatch.setattr(portfolio, "REFERENCE_SECONDS", 10.0)
    graph = nx.Graph([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2), (3, 4)])
    generator = tnet.random(graph, 7, 2, rng=0)
    x = contract_with_einsum(generator)
    tree = tnet.search_topology(x, rtol=1e-6, family="tree")
    result = tnet.search_topology(x, rtol=1e-6)
    assert result.network.n_parameters == generator.n_parameters < tree.network.n_parameters
    assert compute_relative_error(contract_with_einsum(result.network), x) <= 1e-6
