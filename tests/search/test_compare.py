"""`compare`, and the table that it returns."""

from functools import partial
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from oracle import build_ring, compute_relative_error, contract_with_einsum

import tnet
from tnet import curves, patterns
from tnet.errors import ArgumentError, ArgumentTypeError, StructureError


@pytest.fixture(scope="module")
def image():
    return np.sin(np.indices((13, 10, 3)).sum(axis=0) / 4)


@pytest.fixture(scope="module")
def candidates():
    curve = curves.hilbert((13, 10))
    return {
        "pattern": patterns.star(3),
        "constructor": patterns.chain,
        "networkx constructor": nx.path_graph,
        "decomposer": tnet.tt_svd,
        "partial": (curves.snake, partial(tnet.decompose, pattern=patterns.star(5))),
        "curve": curve,
        "function": curves.snake,
        "<b>ring</b> $x": (curve, patterns.ring),
    }


@pytest.fixture(scope="module")
def comparison(image, candidates):
    return tnet.compare(image, candidates, rtol=0.05)


def test_each_kind_of_candidate_is_measured_on_the_original_image(image, candidates, comparison):
    assert set(comparison) == set(candidates)
    for trial in comparison.values():
        value = contract_with_einsum(trial.network)
        if trial.curve:
            value = trial.curve.restore(value)
        assert trial.error == pytest.approx(compute_relative_error(value, image))
        assert trial.error <= 0.05
        assert trial.parameters == trial.network.n_parameters


def test_the_text_table_is_aligned_and_the_html_table_is_escaped(comparison):
    assert len({len(line) for line in str(comparison).splitlines()}) == 1
    assert "&lt;b&gt;ring" in comparison._repr_html_()


def test_the_plot_has_a_legend_entry_for_each_candidate(comparison):
    ax = comparison.plot()
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(comparison)


def test_the_generating_pattern_has_the_fewest_parameters():
    x = contract_with_einsum(build_ring(5, 6, 2))
    candidates = {"train": patterns.chain, "ring": patterns.ring, "tree": patterns.binary_tree}
    assert next(iter(tnet.compare(x, candidates, rtol=1e-6))) == "ring"


def test_an_error_message_names_the_candidate():
    with pytest.raises(tnet.TnetError, match=r"'long'.*5 modes"):
        tnet.compare(np.ones((4, 4)), {"long": patterns.chain(5)})


def build_trial(pattern, rank):
    net = tnet.random(pattern, 2, rank, rng=0)
    return tnet.Trial("name", net.n_parameters, 0.0, 0.0, net, None)


def test_every_pattern_gets_exactly_the_result_of_decompose():
    x = contract_with_einsum(build_ring(4, 3, 2))
    candidates = {"ring": patterns.ring(4), "star": patterns.star(4)}
    for name, trial in tnet.compare(x, candidates, rtol=0.1).items():
        expected = tnet.decompose(x, candidates[name], rtol=0.1)
        assert trial.ranks == list(expected.network.bonds.values())
        assert trial.error == pytest.approx(expected.error)


@pytest.mark.parametrize(
    ("pattern", "rank", "topology", "is_collapsed"),
    [
        (patterns.chain(1), 1, "train", False),
        (patterns.chain(4), [2, 1, 2], "train", False),
        (patterns.star(3), 2, "tree", False),
        (patterns.ring(4), 2, "ring", False),
        (patterns.ring(4), [2, 1, 3, 2], "train", True),
        (patterns.ring(4), 1, "train", True),
        (patterns.ring(2), 2, "train", True),
        (patterns.complete(4), 2, "graph", False),
        (patterns.complete(4), [1, 2, 2, 2, 2, 2], "graph", False),
        (patterns.complete(4), [2, 2, 2, 1, 1, 1], "tree", True),
        (patterns.complete(4), [2, 2, 1, 2, 1, 1], "graph", False),
        (patterns.wheel(3), [2, 2, 1, 2, 1, 1], "ring", True),
        (patterns.wheel(3), [1, 1, 2, 1, 2, 2], "tree", True),
        (patterns.cp(3), 2, "hypergraph", False),
    ],
)
def test_a_collapsed_loop_is_reported(pattern, rank, topology, is_collapsed):
    trial = build_trial(pattern, rank)
    assert trial.topology == topology
    assert trial.collapsed_to == (topology if is_collapsed else None)
    table = tnet.Comparison([trial], 16)
    for text in (str(table), table._repr_html_()):
        assert (f"collapsed to a {topology}" in text) == is_collapsed
        assert ", ".join(map(str, trial.ranks)) in text


def test_a_ring_does_not_beat_the_train_that_generated_the_array():
    x = contract_with_einsum(tnet.random(patterns.chain(4), 4, [2, 3, 2], rng=0))
    result = tnet.compare(x, {"train": patterns.chain, "ring": patterns.ring}, rtol=1e-8)
    assert result["ring"].collapsed_to == "train"
    assert result["ring"].parameters == result["train"].parameters
    assert list(result) == ["train", "ring"]


def test_a_sequence_of_tolerances_gives_a_curve_for_each_candidate():
    x = 1 / (1 + np.indices([5] * 4).sum(axis=0))
    candidates = {"_train": patterns.chain, "<b>$star": patterns.star}
    tolerances = np.array([1e-2, 1e-4, 1e-3])
    series = tnet.compare(x, candidates, rtol=tolerances)
    for k, rtol in enumerate(tolerances):
        for name, expected in tnet.compare(x, candidates, rtol=rtol).items():
            assert series[name][k][:3] == series.comparisons[k][name][:3] == expected[:3]
    assert len(str(series).splitlines()) == 7
    assert "&lt;b&gt;$star" in series._repr_html_()
    ax = series.plot()
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(series)
    for line, trials in zip(ax.lines, series.values(), strict=True):
        np.testing.assert_array_equal(line.get_xydata(), sorted(trial[1:3] for trial in trials))


def test_under_max_parameters_the_least_error_comes_first():
    x = np.random.default_rng(0).random((4, 4, 4))
    received = []

    def decompose_at_rank(x, rank, max_parameters):
        received.append(max_parameters)
        return tnet.tt_svd(x, rank).network

    candidates = {rank: partial(decompose_at_rank, rank=rank) for rank in (1, 2)}
    series = tnet.compare(x, candidates, max_parameters=[20, 40])
    assert received == [20, 20, 40, 40]
    assert [list(comparison) for comparison in series.comparisons] == [["1", "2"], ["2", "1"]]


def test_the_error_of_a_function_is_measured_and_not_trusted():
    x = np.random.default_rng(0).random((4, 4))
    net, expected = tnet.tt_svd(x, 1)
    result = tnet.compare(x, {"f": lambda x, rtol: tnet.Approximation(net, 0.0)}, rtol=0.1)
    assert result["f"].error == pytest.approx(expected)


def test_an_interrupted_search_ends_the_comparison():
    def search(x, rtol=None):
        return SimpleNamespace(network=tnet.tt_svd(x).network, interrupted=True)

    with pytest.raises(KeyboardInterrupt):
        tnet.compare(np.ones((2, 2)), {"search": search})


@pytest.mark.parametrize(
    ("candidate", "limits", "error_type", "message"),
    [
        (patterns.chain, {"rtol": []}, ArgumentError, "at least one entry"),
        (patterns.chain, {"rtol": [0.1, -1]}, ArgumentError, "Each entry of rtol.*-1"),
        (patterns.chain, {"rtol": "0.1"}, ArgumentTypeError, "rtol.*'0.1'"),
        (patterns.chain, {"max_parameters": [2.5]}, ArgumentTypeError, "max_parameters.*2.5"),
        (patterns.chain, {"rtol": [0.1], "max_parameters": [9]}, ArgumentError, "Only one"),
        ("ring", {}, ArgumentTypeError, "'bad'.*not a str"),
        (lambda x, rtol: x, {"rtol": 0.1}, ArgumentTypeError, "'bad'.*not a ndarray"),
        (lambda x, rtol: x, {"max_rank": 2}, ArgumentError, "'bad'.*max_rank is given"),
        (lambda x, rtol=0: tnet.tt_svd(x.T), {}, StructureError, r"shape \(3, 2\)"),
        (lambda x: x.T, {}, AttributeError, "called as a pattern constructor"),
    ],
)
def test_bad_arguments_are_refused(candidate, limits, error_type, message):
    with pytest.raises(error_type, match=message):
        tnet.compare(np.ones((2, 3)), {"bad": candidate}, **limits)
