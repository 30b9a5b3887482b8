"""Plans, the optimizers that make them, and the plan cache."""

import math
import pickle
import random
import subprocess
import sys

import networkx as nx
import numpy as np
import opt_einsum
import pytest
from oracle import build_ring, build_train, compute_relative_error

import tnet
from tnet.contraction import compiled


def test_a_plan_prints_its_costliest_step_with_node_and_label_names():
    nodes = {"left": (np.ones((50, 60)), "a b"), "right": (np.ones((60, 70)), "b c")}
    plan = tnet.plan(tnet.Network(nodes))
    assert plan.cost == 50 * 60 * 70
    assert plan.n_slices == 1
    assert plan.peak_bytes >= 50 * 70 * 8
    assert "(left) × (right) -> [a, c]" in str(plan)
    assert "210,000" in str(plan)


def test_a_plan_is_valid_for_exactly_the_networks_of_its_signature():
    plan = pickle.loads(pickle.dumps(tnet.plan(build_ring(5, 2, 3))))
    other = build_ring(5, 2, 3, seed=1, dtype=complex).rename(labels={"r0": "x"})
    assert compute_relative_error(tnet.contract(other, plan), other) < 1e-13
    with pytest.raises(tnet.TnetError, match="different connectivity, sizes"):
        tnet.contract(build_ring(5, 2, 4), plan)


@pytest.mark.parametrize(
    "optimizer",
    [
        opt_einsum.DynamicProgramming(),
        opt_einsum.RandomGreedy(max_repeats=4),
        opt_einsum.paths.greedy,
        lambda inputs, output, sizes: [tuple(range(len(inputs)))],
        "random-greedy",
    ],
)
def test_an_opt_einsum_optimizer_is_accepted_and_preserves_the_global_random_state(optimizer):
    net = build_ring(6, 2, 3)
    random_state = random.getstate()
    assert compute_relative_error(tnet.contract(net, optimizer), net) < 1e-13
    assert random.getstate() == random_state


@pytest.mark.parametrize("optimize", ["best", 3, lambda *_: [(0, 1)], lambda *_: [(0, 9)]])
def test_an_invalid_optimizer_raises(optimize):
    with pytest.raises(tnet.TnetError, match="optimize"):
        tnet.contract(build_ring(4, 2, 2), optimize)


def test_networks_of_one_signature_share_a_cache_entry():
    first = tnet.plan(build_train(4, 2, 2, seed=0))
    assert tnet.plan(build_train(4, 2, 2, seed=1)).compiled_plan is first.compiled_plan


def test_the_cache_evicts_plans_above_its_size_limit(monkeypatch):
    monkeypatch.setattr(compiled, "MAX_CACHE_SIZE", 200)
    first = tnet.plan(build_train(3, 2, 17))
    for rank in range(18, 40):
        tnet.plan(build_train(3, 2, rank))
    assert tnet.plan(build_train(3, 2, 17)).compiled_plan is not first.compiled_plan


def test_the_search_is_repeatable_across_processes():
    code = (
        "import networkx as nx, tnet;"
        "net = tnet.random(nx.random_regular_graph(3, 90, 1), 1, 4, 0);"
        "plan = tnet.plan(net, memory_limit=1e8); print(plan.path, plan.n_slices)"
    )
    command = [sys.executable, "-c", code]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    outputs = [process.communicate()[0] for process in processes]
    assert outputs[0]
    assert outputs[0] == outputs[1]


def test_max_time_gives_a_cheaper_plan_than_greedy_search():
    net = tnet.random(nx.random_regular_graph(3, 100, 0), 1, 4, rng=0)
    net = net.select(dict.fromkeys(net.outputs, 0))
    greedy_cost = tnet.plan(net, "greedy", math.inf).cost
    assert tnet.plan(net, "auto", math.inf, max_time=2).cost < greedy_cost / 3


def test_an_intractable_grid_raises_with_its_cost_and_memory():
    net = tnet.random(tnet.patterns.grid((60, 60)), 1, 4, rng=0)
    net = net.select(dict.fromkeys(net.outputs, 0))
    with pytest.raises(MemoryError, match=r"cost \d.*e\d\d .*needs \d.*e\d\d bytes"):
        tnet.contract(net)
    assert tnet.plan(net).cost > 4**60


@pytest.mark.parametrize("node_count", [100, 10_000])
def test_an_oversized_result_raises_and_names_the_alternatives(node_count):
    with pytest.raises(tnet.TnetError, match=r"entries\(\).*select\(\)"):
        tnet.contract(build_train(node_count, 2, 2))
