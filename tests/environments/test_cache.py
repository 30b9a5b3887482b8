"""The message cache, with the sum-product algorithm as its message function."""

import functools
import itertools

import numpy as np
import pytest
from hypothesis import given
from oracle import contract_with_einsum, seeds

import tnet
from tnet.graph.trees import build_spanning_tree
from tnet.sweeping import MessageCache


def multiply_messages(messages):
    return functools.reduce(np.multiply, messages)


def build_sum_product_cache(nodes, calls=None):
    incidence = {label: edge.nodes for label, edge in tnet.Network(nodes, []).edges.items()}

    def compute_message(name, label, incoming):
        if calls is not None:
            calls.append((name, label))
        array, labels = nodes[name]
        operands = [array, list(range(array.ndim))]
        for other, message in incoming.items():
            operands += [message, [labels.index(other)]]
        message = np.einsum(*operands, [labels.index(label)])
        return message / message.sum()

    return MessageCache(incidence, compute_message, multiply_messages)


def compute_belief(cache, nodes, label):
    names = [name for name, (_, labels) in nodes.items() if label in labels]
    belief = multiply_messages([cache.get_message(name, label) for name in names])
    return belief / belief.sum()


def compute_marginal(nodes, label):
    weights = contract_with_einsum(tnet.Network(nodes, [label]))
    return weights / weights.sum()


def draw_hypertree(rng):
    """Each new factor joins one old variable, so x0 and others become hyperedges."""
    scopes = [["x0"], ["x0"], ["x0", "x1"]]
    for k in range(2, 8):
        scopes.append([f"x{rng.integers(k)}", f"x{k}"])
    scopes += [[f"x{k}"] for k in range(1, 8)]
    return {f"f{k}": (rng.random([3] * len(scope)), scope) for k, scope in enumerate(scopes)}


def build_loop(coupling, field):
    pair = np.exp(coupling * np.array([[1, -1], [-1, 1]]))
    nodes = {f"f{k}": (pair, [f"x{k}", f"x{(k + 1) % 4}"]) for k in range(4)}
    return nodes | {f"h{k}": (np.exp([field, -field]), [f"x{k}"]) for k in range(4)}


def iterate_cache(cache, max_iterations, size=2):
    return cache.iterate_messages(
        lambda name, label: np.ones(size) / size,
        lambda old, new: abs(old - new).max(),
        max_iterations,
        1e-14,
    )


@given(seeds)
def test_messages_on_a_hypertree_give_the_exact_marginals_after_any_change(rng):
    nodes = draw_hypertree(rng)
    calls = []
    cache = build_sum_product_cache(nodes, calls)
    for name in rng.choice(list(nodes), 3):
        calls.clear()
        for k in range(8):
            expected = compute_marginal(nodes, f"x{k}")
            np.testing.assert_allclose(compute_belief(cache, nodes, f"x{k}"), expected)
        assert len(calls) == len(set(calls))
        nodes[name] = (rng.random(nodes[name][0].shape), nodes[name][1])
        cache.invalidate_nodes([name])


@given(seeds)
def test_iteration_on_a_hypertree_is_exact(rng):
    nodes = draw_hypertree(rng)
    cache = build_sum_product_cache(nodes)
    assert iterate_cache(cache, 20, size=3)
    np.testing.assert_allclose(compute_belief(cache, nodes, "x0"), compute_marginal(nodes, "x0"))


def test_iteration_on_one_loop_gives_the_marginal_of_the_infinite_chain():
    nodes = build_loop(0.6, 0.2)
    cache = build_sum_product_cache(nodes)
    assert not iterate_cache(cache, 2)
    assert iterate_cache(cache, 200)
    magnetization = np.sinh(0.2) / np.sqrt(np.sinh(0.2) ** 2 + np.exp(-4 * 0.6))
    assert compute_belief(cache, nodes, "x0") @ [1, -1] == pytest.approx(magnetization)


def test_a_message_on_a_loop_is_refused_before_iteration_and_after_invalidation():
    cache = build_sum_product_cache(build_loop(0.6, 0.2))
    for _ in range(2):
        with pytest.raises(tnet.errors.StructureError, match="iterate_messages"):
            cache.get_message("f0", "x1")
        assert iterate_cache(cache, 200)
        cache.invalidate_nodes(["h2"])


def test_a_hyperedge_needs_a_way_to_combine_messages():
    with pytest.raises(tnet.errors.StructureError, match="'h' is a hyperedge"):
        MessageCache({"h": ("A", "B", "C")}, lambda *_: 1)


@pytest.mark.parametrize("stride", [1, 10])
def test_a_sweep_over_a_long_path_computes_each_message_at_most_twice(stride):
    structure = tnet.random(tnet.patterns.chain(3000), 1, 1, rng=0).structure
    counter = itertools.count()

    def count_nodes(name, label, incoming):
        next(counter)
        return 1 + sum(incoming.values())

    cache = MessageCache.from_forest([build_spanning_tree(structure, "G0")], count_nodes, stride)
    for name in list(structure.nodes)[:300]:
        assert sum(cache.get_incoming_messages([name]).values()) == 2999
        cache.invalidate_nodes([name])
    assert next(counter) <= 3000 + 300 * (1 if stride == 1 else 3)
