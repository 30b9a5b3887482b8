import itertools

import networkx as nx
import numpy as np
import pytest
from oracle import (
    assert_marks_are_true,
    build_hypergraph,
    build_ring,
    build_train,
    build_tree,
    compute_relative_error,
    contract_with_einsum,
    draw_gaussian,
)

import tnet
from tnet.linalg.goals import Goal
from tnet.memory import limits
from tnet.search import dense_trees, network_trees
from tnet.search.cuts import build_chain_cuts
from tnet.search.linearization import convert_to_train, find_absorption_order
from tnet.search.sampled_spectra import SampledSpectra
from tnet.search.spectra import UnfoldingSpectra
from tnet.search.subset_program import SubsetProgram
from tnet.search.trees import iterate_tree_candidates


def list_candidates(x, family, rtol=1e-6, max_parameters=None):
    """Return all candidates, after checking what holds for every search."""
    goal = Goal(rtol, max_parameters)
    source = x if isinstance(x, tnet.Network) else UnfoldingSpectra(x)
    items = list(iterate_tree_candidates(source, goal, family, np.random.default_rng(0)))
    assert items[0] is not None
    candidates = [item for item in items if item is not None]
    keys = [goal.build_sort_key(net.n_parameters, error) for net, error in candidates]
    assert keys == sorted(keys, reverse=True)
    for net, error in candidates:
        assert goal.is_met(net.n_parameters, error)
        assert (net.shape, net.dtype) == (x.shape, x.dtype)
        assert nx.is_tree(nx.Graph([net.edges[bond].nodes for bond in net.bonds] or {0: []}))
        assert [net.edges[k].nodes for k in net.outputs] == [
            (f"G{k}",) for k in range(len(x.shape))
        ]
        if family == "chain":
            assert [node.pos for node in net.nodes.values()] == [
                (k, 0) for k in range(len(x.shape))
            ]
            neighbors = [net.edges[f"r{k}"].nodes for k in range(len(x.shape) - 1)]
            assert neighbors == list(itertools.pairwise(net.nodes))
    return candidates


def find_best(x, family, rtol=1e-6, max_parameters=None):
    """Return the last candidate, after checking the error of each against the dense tensor."""
    candidates = list_candidates(x, family, rtol, max_parameters)
    noise = 300 * float(np.finfo(x.dtype).eps)
    for net, error in candidates:
        assert error == pytest.approx(compute_relative_error(net, x), rel=0.01, abs=noise)
    return candidates[-1].network


def build_planted(kind, mode_count, rng, max_size=5, max_rank=4, dtype=float):
    """Return a random network with its modes in a random order, at its least ranks."""
    pattern = {
        "chain": nx.path_graph(mode_count),
        "tree": nx.random_labeled_tree(mode_count, seed=int(rng.integers(1000))),
        "binary": tnet.patterns.binary_tree(mode_count),
        "star": tnet.patterns.star(mode_count),
    }[kind]
    shape = rng.integers(min(3, max_size), max_size + 1, mode_count)
    ranks = rng.integers(2, max_rank + 1, len(pattern.edges))
    net = tnet.truncate(tnet.random(pattern, shape, ranks, rng, dtype)).network
    return net.with_outputs([net.outputs[k] for k in rng.permutation(mode_count)])


def add_noise(x, error, rng):
    noise = draw_gaussian(rng, x.shape, x.dtype)
    return x + noise * float(error * np.linalg.norm(x) / np.linalg.norm(noise))


@pytest.mark.parametrize("kind", ["chain", "tree", "binary", "star"])
@pytest.mark.parametrize(
    ("dtype", "noise"), [(float, 0), (complex, 7e-4), (np.float32, 7e-4), (np.complex64, 0)]
)
def test_a_planted_tree_returns_at_its_size(kind, dtype, noise):
    rng = np.random.default_rng(0)
    planted = build_planted(kind, 6, rng, dtype=dtype)
    x = add_noise(tnet.contract(planted), noise, rng)
    net = find_best(x, "chain" if kind == "chain" else "tree", 1e-3)
    assert net.n_parameters <= planted.n_parameters
    assert_marks_are_true(net)


@pytest.mark.parametrize("kind", ["chain", "tree"])
def test_many_modes_are_searched_on_samples(kind, monkeypatch):
    samplers = []
    monkeypatch.setattr(SampledSpectra, "estimate_cost", lambda self: samplers.append(self) or 1)
    monkeypatch.setattr(dense_trees, "MAX_GIVEN_ORDER_COST", 0)
    planted = build_planted(kind, 14, np.random.default_rng(1), max_size=2)
    assert find_best(tnet.contract(planted), kind).n_parameters <= planted.n_parameters
    assert samplers


def test_sampled_spectra_show_the_rank_and_the_noise():
    rng = np.random.default_rng(0)
    x = add_noise(tnet.contract(build_train(8, 4, 5)), 1e-3, rng)
    weights = SampledSpectra(x, 64, rng).get_weights(0b1111, 1.0)
    expected = UnfoldingSpectra(x).get_weights(0b1111)
    assert len(weights) == 64
    np.testing.assert_allclose(weights[:5], expected[:5], rtol=0.6)
    assert weights[5:].sum() == pytest.approx(expected[5:].sum(), rel=0.5)


def run_to_end(generator):
    try:
        while True:
            next(generator)
    except StopIteration as stop:
        return stop.value


@pytest.mark.parametrize("seed", range(3))
def test_the_program_matches_brute_force(seed):
    """The ranks are arbitrary. A tree is a set of cuts that do not cross."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 9, 5).tolist()
    ranks = {cut: int(rng.integers(1, 7)) for cut in range(1, 16)}
    program = SubsetProgram(shape, {cut: np.ones(r) / r for cut, r in ranks.items()}, 1e-9)

    def count_parameters(cuts):
        total = 0
        for subset in [*cuts, 31]:
            inner = [k for k in cuts if k != subset and k | subset == subset]
            children = [k for k in inner if not any(k != x and k | x == x for x in inner)]
            sizes = [shape[k] for k in range(5) if (subset - sum(children)) >> k & 1]
            if len(sizes) > 1:
                return np.inf
            total += np.prod([*sizes, ranks.get(subset, 1), *[ranks[k] for k in children]])
        return total

    trees = [
        cuts
        for count in range(4, 8)
        for cuts in itertools.combinations(ranks, count)
        if all(a & b in (0, a, b) for a, b in itertools.combinations(cuts, 2))
    ]
    chains = [build_chain_cuts(order) for order in itertools.permutations(range(5))]
    for family, options in [("tree", trees), ("chain", chains)]:
        cuts, cost = run_to_end(program.find_optimum(family, 0.0))
        assert cost == count_parameters(cuts) == min(map(count_parameters, options))


def test_the_chain_of_a_smooth_function_is_near_the_best_of_all_orders():
    a, b, c, d, e = np.meshgrid(*[np.linspace(0, 1, n) for n in (7, 5, 8, 6, 4)], indexing="ij")
    x = np.sin(9 * a * d + 5 * b * e) / (0.2 + (c - a) ** 2 + b * d)
    orders = [order for order in itertools.permutations(range(5)) if order[0] < order[-1]]
    sizes = [tnet.tt_svd(x.transpose(order), rtol=0.02).network.n_parameters for order in orders]
    chain = find_best(x, "chain", 0.02)
    assert chain.n_parameters <= 1.03 * min(sizes)
    assert find_best(x, "tree", 0.02).n_parameters <= chain.n_parameters


@pytest.mark.parametrize("family", ["chain", "tree"])
@pytest.mark.parametrize("is_dense", [True, False])
def test_max_parameters_holds_and_finds_a_planted_order(family, is_dense):
    planted = tnet.truncate(build_train(7, 3, 3)).network
    source = tnet.reorder_nodes(planted, [3, 0, 5, 1, 6, 2, 4]).network
    source = source.with_outputs([f"i{k}" for k in (3, 0, 5, 1, 6, 2, 4)])
    x = tnet.contract(source) if is_dense else source
    assert compute_relative_error(find_best(x, family, 1e-12, planted.n_parameters), x) < 1e-12
    assert find_best(x, family, 1e-12, 21).n_parameters == 21


@pytest.mark.parametrize("family", ["chain", "tree"])
@pytest.mark.parametrize("shape", [(5,), (1,), (4, 5), (1, 1, 1), (3, 1, 4, 1), (2, 1) * 6])
@pytest.mark.parametrize("scale", [0, 1])
@pytest.mark.parametrize("is_dense", [True, False])
def test_degenerate_tensors_are_reproduced(family, shape, scale, is_dense):
    x = scale * draw_gaussian(np.random.default_rng(0), shape)
    source = x if is_dense else tnet.Network({"x": (x, [f"a{k}" for k in range(x.ndim)])})
    net, error = list_candidates(source, family)[-1]
    np.testing.assert_allclose(tnet.contract(net), x, atol=1e-12)
    assert error < 1e-12


def test_a_search_is_repeatable():
    x = tnet.contract(build_planted("chain", 10, np.random.default_rng(0), max_size=2))
    first, second = (list_candidates(x, "chain") for _ in range(2))
    assert [(a.structure, e) for a, e in first] == [(b.structure, e) for b, e in second]


@pytest.mark.parametrize("disorder", ["shuffled", "folded", "rotated"])
def test_a_long_train_in_a_bad_order_returns_at_its_size(disorder):
    rng = np.random.default_rng(0)
    planted = tnet.truncate(build_train(40, 3, rng.integers(2, 4, 39))).network.times_two_to(5000)
    order = {
        "shuffled": np.argsort(np.arange(40) + rng.uniform(0, 5, 40)),
        "folded": [k for pair in zip(range(20), range(39, 19, -1)) for k in pair],
        "rotated": np.roll(np.arange(40), 13),
    }[disorder]
    net, error = list_candidates(tnet.reorder_nodes(planted, order).network, "chain")[-1]
    assert net.n_parameters == planted.n_parameters
    indices = rng.integers(3, size=(50, 40))
    actual, expected = (tnet.entries(x.times_two_to(-5000), indices) for x in (net, planted))
    assert max(error, compute_relative_error(actual, expected)) < 1e-10


@pytest.mark.parametrize("kind", ["tree", "binary"])
def test_a_large_tree_that_is_given_as_a_train_returns_at_its_size(kind):
    planted = build_planted(kind, 20, np.random.default_rng(0), max_size=3, max_rank=3)
    train = convert_to_train(planted, find_absorption_order(planted)[1])
    net, _ = list_candidates(train, "tree")[-1]
    assert net.n_parameters <= planted.n_parameters < tnet.truncate(train).network.n_parameters
    assert tnet.inner(net, planted) == pytest.approx(tnet.norm(net) * tnet.norm(planted))


@pytest.mark.parametrize("family", ["chain", "tree"])
@pytest.mark.parametrize("dtype", [float, np.complex64])
@pytest.mark.parametrize("rtol", [1e-4, 0.2])
def test_a_network_with_loops_or_noise_has_true_errors(family, dtype, rtol):
    noisy = build_train(7, 3, 2, dtype=dtype) + 0.05 * build_train(7, 3, 3, seed=1, dtype=dtype)
    find_best(tnet.reorder_nodes(noisy, [2, 0, 5, 3, 1, 6, 4]).network, family, rtol)
    find_best(build_ring(7, 3, 2, dtype=dtype), family, rtol)
    find_best(tnet.random(tnet.patterns.grid((2, 3)), 3, 2, 0, dtype), family, rtol)


@pytest.mark.parametrize("seed", range(10))
def test_any_graph_is_a_source(seed):
    rng = np.random.default_rng(seed)
    for net in (build_hypergraph(rng, complex), build_tree(rng)):
        if net.outputs:
            best, _ = list_candidates(net, "tree", 1e-9)[-1]
            assert best.outputs == net.outputs
            assert compute_relative_error(best, contract_with_einsum(net)) < 1e-9


@pytest.mark.parametrize("kind", ["chain", "tree", "binary", "star"])
def test_a_tree_is_never_larger_than_its_rounding(kind):
    net = build_planted(kind, 6, np.random.default_rng(2))
    first, _ = list_candidates(net, "chain" if kind == "chain" else "tree", 0.3)[0]
    assert first.n_parameters <= tnet.truncate(net, rtol=0.3).network.n_parameters


@pytest.mark.parametrize("max_cost", [0, 3e6, 2e7])
def test_a_search_that_runs_out_of_work_still_has_true_errors(max_cost, monkeypatch):
    monkeypatch.setattr(network_trees, "MAX_STAGE_COST", max_cost)
    find_best(build_planted("star", 7, np.random.default_rng(0), max_size=3), "tree", 0.1)
    find_best(tnet.reorder_nodes(build_train(7, 3, 3), [3, 0, 5, 1, 6, 2, 4]).network, "tree", 0.1)


def test_a_deep_tree_becomes_a_train_across_few_bonds():
    tree = tnet.random(tnet.patterns.binary_tree(64), 2, 2, 0)
    assert find_absorption_order(tree)[0] <= 2**6


def test_a_network_whose_train_does_not_fit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNCHECKED_BYTES", 0)
    monkeypatch.setattr(limits, "get_default_memory_limit", lambda: 1e6)
    with pytest.raises(tnet.errors.TooLargeError, match="as a train"):
        list_candidates(tnet.random(tnet.patterns.grid((7, 7)), 2, 3, 0), "tree")
