"""The error that each lossy call reports, against the true one from a dense contraction.

A new public call fails `test_every_public_call_is_classified` until it is in a table here.
"""

from functools import partial

import networkx as nx
import numpy as np
import pytest
from gauges import apply_dense_gauge, apply_diagonal_gauge
from oracle import compute_relative_error, contract_with_einsum, list_public_calls

import tnet
from tnet import patterns
from tnet.decomposition import loops
from tnet.search import portfolio

PATTERNS = {
    "train": patterns.chain(5),
    "star": patterns.star(3),
    "ring": patterns.ring(4),
    "grid": patterns.grid((2, 3)),
}
DTYPES = [np.float32, np.float64, np.complex64, np.complex128]
GAUGES = ["plain", "diagonal", "dense", "cancelling", "cancelling inexactly"]
CONDITION_NUMBERS = {np.float32: 20, np.complex64: 20, np.float64: 200, np.complex128: 200}
ORACLE_ERROR = 1e-9  # Extended precision after a cancellation of nine digits.
LIMITS = [{}, {"rtol": 0.1}, {"rtol": 1e-4}, {"max_rank": 2}]


@pytest.fixture(autouse=True)
def limit_search_budget(monkeypatch):
    monkeypatch.setattr(portfolio, "REFERENCE_SECONDS", 0.5)
    monkeypatch.setattr(loops, "MAX_SECONDS", 0.2)


def contract_in_long_double(net):
    """Return the value in a precision that resolves the rounding error of double precision."""
    return contract_with_einsum(net, np.longdouble)


def build_input(pattern, dtype, gauge, rng):
    """Return a network with a decaying spectrum, in the form that `gauge` names."""
    large, small, other = (tnet.random(pattern, 3, rank, rng, dtype) for rank in (2, 1, 2))
    net = large + 0.03 * small
    is_single = np.finfo(dtype).eps > 1e-10
    if gauge == "diagonal":
        return apply_diagonal_gauge(net, 12 if is_single else 40)
    if gauge == "dense":
        return apply_dense_gauge(net, CONDITION_NUMBERS[dtype], rng)
    if gauge == "cancelling":
        return (other + (1e-4 if is_single else 1e-9) * net) - other
    if gauge == "cancelling inexactly":
        rotated = apply_dense_gauge(other, 1, rng)
        return (other + (1e-3 if is_single else 1e-8) * net) - rotated
    return net


def build_operator(net, rng):
    """Return a well-conditioned operator of rank 1 on the graph of `net`."""
    nodes = {}
    for name, node in net.nodes.items():
        legs = [label for label in node.labels if label in net.outputs]
        bonds = [label for label in node.labels if label not in legs]
        matrix = np.eye(3) + 0.1 * rng.normal(size=(3, 3)) if legs else np.ones(())
        array = matrix.reshape(matrix.shape + (1,) * len(bonds)).astype(net.dtype)
        nodes[name] = (array, [*legs, *[f"{leg}'" for leg in legs], *bonds])
    return tnet.Network(nodes, [*net.outputs, *[f"{leg}'" for leg in net.outputs]])


def multiply_dense(operator, state):
    return np.tensordot(
        contract_in_long_double(operator), contract_in_long_double(state), len(state.shape)
    )


def run_split(net, pattern, limit, rng):
    first, second = net.edges[next(iter(net.bonds))].nodes
    merged = tnet.merge(net, first, second, "pair")
    return tnet.split(merged, "pair", **limit), contract_in_long_double(merged)


def run_rounded_sum(net, pattern, limit, rng):
    return tnet.rounded_sum([net, net * 0.5], **limit), contract_in_long_double(net) * 1.5


def run_rounded_product(net, pattern, limit, rng):
    other = apply_diagonal_gauge(tnet.random(pattern, 3, 2, rng, net.dtype), 10)
    return tnet.rounded_product(net, other, **limit), contract_in_long_double(
        net
    ) * contract_in_long_double(other)


def run_apply(net, pattern, limit, rng):
    operator = build_operator(net, rng)
    return tnet.apply(operator, net, **limit), multiply_dense(operator, net)


def run_fit_to_network(net, pattern, limit, rng):
    start = tnet.random(pattern, 3, limit.get("max_rank", 3), rng, net.dtype)
    return tnet.fit(start, net, n_sweeps=2), contract_in_long_double(net)


def run_fit_to_array(net, pattern, limit, rng):
    target = contract_in_long_double(tnet.random(pattern, 3, 2, rng)).astype(net.dtype)
    return tnet.fit(net, target, n_sweeps=1), target


def build_array_runner(decompose_array):
    def run_on_array(net, pattern, limit, rng):
        array = contract_in_long_double(net).astype(net.dtype)
        return decompose_array(array, pattern, limit), array

    return run_on_array


def run_tt_matrix_svd(net, pattern, limit, rng):
    matrix = contract_in_long_double(net).astype(net.dtype).reshape(9, -1)
    columns = (3, matrix.shape[1] // 3)
    return tnet.tt_matrix_svd(matrix, (3, 3), columns, **limit), matrix.reshape(3, 3, *columns)


def run_compare(array, pattern, limit):
    trial = tnet.compare(array, {"train": patterns.chain}, **limit)["train"]
    return trial.network, trial.error


def run_cross(array, pattern, limit):
    return tnet.cross(lambda indices: array[tuple(indices.T)], array.shape, **limit)


def run_search(x, pattern, limit):
    limit = {"max_parameters": 30} if "max_rank" in limit else limit
    return tnet.search_topology(x, **limit)[:2]


def run_truncate(net, pattern, limit, rng, method="auto"):
    return tnet.truncate(net, method=method, **limit), contract_in_long_double(net)


NETWORK_CALLS = {
    "truncate": run_truncate,
    "truncate by svd": partial(run_truncate, method="svd"),
    "truncate by sketch": partial(run_truncate, method="randomized"),
    "split": run_split,
    "rounded_sum": run_rounded_sum,
    "rounded_product": run_rounded_product,
    "apply": run_apply,
    "fit to a network": run_fit_to_network,
    "fit from a network": run_fit_to_array,
}
ARRAY_CALLS = {
    "tt_svd": build_array_runner(lambda x, pattern, limit: tnet.tt_svd(x, **limit)),
    "tr_svd": build_array_runner(lambda x, pattern, limit: tnet.tr_svd(x, **limit)),
    "decompose": build_array_runner(lambda x, pattern, limit: tnet.decompose(x, pattern, **limit)),
    "compare": build_array_runner(run_compare),
    "search_topology": build_array_runner(run_search),
    "tt_matrix_svd": run_tt_matrix_svd,
    "cross": build_array_runner(run_cross),
}
SEPARATELY_TESTED_CALLS = {"solve", "reorder_nodes", "contract_approximately"}
CALLS_WITHOUT_ERROR = """
    adjoint animate animate_plan animate_sweep clear_plan_cache contract contract_scaled cores
    distance draw draw_steps entries environment expectation from_einsum from_networkx from_quimb
    from_tensorly ground_state inner join learn.predict learn.train load local_operator log_norm
    marginal merge norm orthogonalize plan plot_bonds plot_plan plot_spectra qr random run_sweeps
    sample save spectra svd sweep tensor_ring tensor_train to_einsum to_networkx to_quimb
    to_tensorly to_tikz tt_matrix find_lowest_eigenpair
"""


def test_every_public_call_is_classified():
    tested = {name.split()[0] for name in NETWORK_CALLS | ARRAY_CALLS} | SEPARATELY_TESTED_CALLS
    assert sorted([*tested, *CALLS_WITHOUT_ERROR.split()]) == list_public_calls()


def assert_errors_agree(reported_error, true_error, dtype, gauge):
    """The two agree, unless a gauge magnifies the rounding error, which is then estimated."""
    noise = 100 * float(np.finfo(dtype).eps)
    is_estimate = gauge != "plain" and reported_error < 1e-2
    if is_estimate and abs(reported_error - true_error) > max(0.01 * true_error, noise):
        margin = ORACLE_ERROR if "cancelling" in gauge else 10 * noise
        assert true_error <= 10 * reported_error + margin
        assert reported_error <= max(10 * true_error, 1e-5)
    else:
        assert reported_error == pytest.approx(true_error, rel=0.01, abs=noise)


def assert_call_reports_true_error(name, run_call, pattern, dtype, gauge, limits):
    rng = np.random.default_rng(0)
    net = build_input(pattern, dtype, gauge, rng)
    for limit in limits:
        try:
            (result, reported_error), exact = run_call(net, pattern, limit, rng)
        except tnet.errors.AccuracyError:
            assert "cancelling" in gauge
            assert not nx.is_tree(pattern)
            assert "truncate" not in name
            continue
        assert result.dtype == dtype
        true_error = float(compute_relative_error(contract_in_long_double(result), exact))
        assert_errors_agree(reported_error, true_error, dtype, gauge)
        if "max_rank" not in limit and not name.startswith("fit"):
            assert reported_error <= limit.get("rtol", 1e-4)


@pytest.mark.parametrize("gauge", GAUGES)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
@pytest.mark.parametrize("name", NETWORK_CALLS)
def test_call_on_network_reports_true_error(name, pattern, dtype, gauge):
    limits = LIMITS[-1:] if name.startswith("fit") else LIMITS
    if name == "split" and "cancelling" in gauge:
        limits = LIMITS[1:]  # A split that drops nothing rounds its own node, as a merge does.
    assert_call_reports_true_error(name, NETWORK_CALLS[name], pattern, dtype, gauge, limits)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("pattern", ["star", "ring"])
@pytest.mark.parametrize("name", ARRAY_CALLS)
def test_call_on_array_reports_true_error(name, pattern, dtype):
    assert_call_reports_true_error(
        name, ARRAY_CALLS[name], PATTERNS[pattern], dtype, "plain", LIMITS
    )


@pytest.mark.parametrize("gauge", GAUGES)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("pattern", ["train", "star"])
def test_solve_reports_true_residual(pattern, dtype, gauge):
    rng = np.random.default_rng(0)
    right_side = build_input(PATTERNS[pattern], dtype, gauge, rng)
    operator = build_operator(right_side, rng)
    for limit in LIMITS[1:]:
        solution, reported_error = tnet.solve(operator, right_side, **limit)
        image = multiply_dense(operator, solution)
        true_error = float(compute_relative_error(image, contract_in_long_double(right_side)))
        assert_errors_agree(reported_error, true_error, dtype, gauge)
        assert reported_error <= limit.get("rtol", 1)


@pytest.mark.parametrize("gauge", GAUGES)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_contract_approximately_estimates_at_least_a_tenth_of_its_error(pattern, dtype, gauge):
    net = build_input(pattern, dtype, gauge, np.random.default_rng(0))
    exact = contract_in_long_double(net)
    for max_rank in (2, 30):
        result, reported_error = tnet.contract_approximately(net, max_rank)
        true_error = compute_relative_error(contract_in_long_double(result), exact)
        assert true_error <= 10 * reported_error + 100 * np.finfo(dtype).eps
