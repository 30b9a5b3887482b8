"""Sliced contractions, in series and on executors."""

import os
import pickle
import threading
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import psutil
import pytest
from hypothesis import given
from oracle import build_hypergraph, compute_relative_error, contract_with_einsum, dtypes, seeds

import tnet
from tnet.contraction.compiled import CompiledPlan


def build_closed_grid(shape, rank):
    net = tnet.random(tnet.patterns.grid(shape), 1, rank, rng=0)
    return net.select(dict.fromkeys(net.outputs, 0))


GRID = build_closed_grid((6, 6), 5)


def build_sliced_plan(net, is_sliced):
    """Return a plan that slices each label number for which `is_sliced` is true."""
    unsliced = tnet.plan(net).compiled_plan
    incidence = unsliced.hypergraph.incidence
    labels = [label for label, nodes in enumerate(incidence) if nodes and is_sliced(label)]
    sliced = CompiledPlan(unsliced.signature, unsliced.hypergraph, unsliced.order, labels)
    return tnet.Plan(net, sliced, net.dtype)


def slice_random_labels(net, rng):
    return build_sliced_plan(net, lambda _: rng.random() < 0.5)


@pytest.fixture
def dask_client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


@given(seeds, dtypes)
def test_slicing_any_labels_preserves_the_value(rng, dtype):
    net = build_hypergraph(rng, dtype)
    value = tnet.contract(net, slice_random_labels(net, rng))
    assert compute_relative_error(value, contract_with_einsum(net)) < 1e-12


@pytest.mark.parametrize("seed", range(5))
def test_slices_preserve_magnitudes_beyond_the_float_range(seed):
    nodes = {f"a{k}": ([1, 0.1], "i") for k in range(400)}
    nodes |= {f"b{k}": ([0.1, 1], "i") for k in range(400)}
    net = tnet.Network(nodes | {"c": ([0, 1e-200], "j"), "d": ([1, 1e-200], "j")}, [])
    value = tnet.contract_scaled(net, slice_random_labels(net, np.random.default_rng(seed)))
    assert value.log10() == pytest.approx(-799.69897)


@pytest.mark.parametrize("outputs", [[], ["i"]])
def test_slices_that_are_all_zero_sum_to_zero(outputs):
    net = tnet.Network({"A": (np.zeros((2, 3)), "i j"), "B": (np.full((2, 3), 1e300), "i j")})
    net = net.with_outputs(outputs)
    plan = build_sliced_plan(net, lambda _: True)
    assert plan.n_slices == 6
    np.testing.assert_array_equal(tnet.contract(net, plan), np.zeros(net.shape), strict=True)


@pytest.mark.parametrize("memory_limit", [2e6, 4e6])
@pytest.mark.parametrize("is_threaded", [False, True])
def test_the_measured_peak_is_within_the_memory_limit(memory_limit, is_threaded):
    net = build_closed_grid((6, 6), 6)
    assert tnet.plan(net).peak_bytes > memory_limit
    assert tnet.plan(net, memory_limit=memory_limit).peak_bytes <= memory_limit
    with ThreadPoolExecutor(2) as pool:
        options = {"memory_limit": memory_limit, "executor": pool if is_threaded else None}
        tnet.contract(net, **options)  # This caches the plan, whose memory the limit excludes.
        tracemalloc.start()
        value = tnet.contract(net, **options)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes <= memory_limit
    assert value == pytest.approx(tnet.contract(net), rel=1e-10)


def test_a_sliced_plan_pickles_prints_and_shares_its_unsliced_subtrees():
    plan = pickle.loads(pickle.dumps(tnet.plan(GRID, memory_limit=8e5)))
    assert plan.n_slices > 1
    assert "slices over" in str(plan)
    assert any(subtree.program for subtree in plan.compiled_plan.slicing.subtrees)
    assert tnet.contract(GRID, plan) == pytest.approx(tnet.contract(GRID), rel=1e-10)


def test_a_run_time_of_days_raises_with_its_cost():
    with pytest.raises(MemoryError, match=r"cost \d.* days .*optimize=tnet.plan"):
        tnet.contract(build_closed_grid((30, 30), 4), "sweep")


def test_thread_and_process_pools_reproduce_the_serial_sum_exactly():
    plan = tnet.plan(GRID, memory_limit=8e5)
    for pool in (ThreadPoolExecutor(3), ProcessPoolExecutor(2, get_context("spawn"))):
        with pool:
            assert tnet.contract(GRID, plan, executor=pool) == tnet.contract(GRID, plan)


def test_dask_reproduces_the_serial_sum_even_if_a_worker_is_killed(dask_client):
    net = build_closed_grid((7, 7), 6)
    plan = tnet.plan(net, memory_limit=1.2e7)
    serial_value = tnet.contract(net, plan)
    dask_value = tnet.contract(net, plan, executor=dask_client)
    # The workers' BLAS may have another thread count, which changes the rounding.
    assert dask_value == pytest.approx(serial_value, rel=1e-12)
    killed_workers = []

    def kill_worker_once_busy():
        while not any(dask_client.processing().values()):
            time.sleep(0.005)
        killed_workers.append(next(iter(dask_client.cluster.workers.values())).process.process)
        killed_workers[0]._process.kill()

    threading.Thread(target=kill_worker_once_busy, daemon=True).start()
    assert tnet.contract(net, plan, executor=dask_client) == dask_value
    assert killed_workers


def test_dask_recovers_from_the_loss_of_the_only_replica_of_the_job(dask_client, monkeypatch):
    distributed = pytest.importorskip("distributed")
    net = build_closed_grid((3, 4), 3)
    plan = slice_random_labels(net, np.random.default_rng(0))
    submit_task = dask_client.submit
    batch_futures = []
    killed_pids = []

    def kill_worker_before_third_batch(function, handle, *arguments, **keywords):
        if not isinstance(handle, distributed.Future):
            return submit_task(function, handle, *arguments, **keywords)
        if len(batch_futures) == 2:
            distributed.wait(batch_futures)
            while len(workers := dask_client.who_has([handle])[handle.key]) > 1:
                dask_client.amm.run_once()
            killed_pids.extend(dask_client.run(os.getpid, workers=list(workers)).values())
            psutil.Process(*killed_pids).kill()
        batch_futures.append(submit_task(function, handle, *arguments, **keywords))
        return batch_futures[-1]

    monkeypatch.setattr(dask_client, "submit", kill_worker_before_third_batch)
    value = tnet.contract(net, plan, executor=dask_client)
    assert value == pytest.approx(contract_with_einsum(net), rel=1e-10)
    assert len(killed_pids) == 1
