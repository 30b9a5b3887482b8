"""Rounding trees: stored ones, and sums and products that are not built."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    assert_marks_are_true,
    build_matrix_with_spectrum,
    build_ring,
    build_shuffled_network,
    build_train,
    build_tree,
    build_tree_pattern,
    compute_relative_error,
    compute_textbook_tt_error,
    contract_with_einsum,
    dtypes,
    seeds,
)

import tnet
from tnet.algebra.lazy import StoredNetwork
from tnet.algebra.lazy_product import LazyProduct
from tnet.algebra.lazy_sum import LazySum
from tnet.rounding import lazy_trees, trees

methods = st.sampled_from(["auto", "svd", "randomized"])
limits = st.one_of(
    st.fixed_dictionaries({"rtol": st.floats(1e-9, 0.9)}),
    st.fixed_dictionaries({"max_rank": st.integers(1, 4)}),
)


@pytest.fixture
def sketch_spy(monkeypatch):
    """The calls of `sketch_tree`."""
    spy = Mock(wraps=trees.sketch_tree)
    monkeypatch.setattr(trees, "sketch_tree", spy)
    return spy


@pytest.fixture
def projection_spy(monkeypatch):
    """The calls of `project_tree`, on stored and on lazy networks."""
    spy = Mock(wraps=trees.project_tree)
    for module in (trees, lazy_trees):
        monkeypatch.setattr(module, "project_tree", spy)
    return spy


@pytest.fixture
def build_spy(monkeypatch):
    """The calls that would build a lazy sum or product. They return no network."""
    spy = Mock()
    monkeypatch.setattr(LazySum, "build_in_double", spy)
    monkeypatch.setattr(LazyProduct, "build_network", spy)
    return spy


def list_source_types(spy):
    return [type(call.args[0]) for call in spy.call_args_list]


def assert_valid_rounding(result, exact, rtol=None, max_rank=None):
    net, error = result
    assert error == pytest.approx(compute_relative_error(net, exact), rel=1e-5, abs=1e-12)
    assert error <= (rtol or 1)
    assert max(net.bonds.values(), default=1) <= (max_rank or np.inf)
    assert net.exponent == 0
    assert_marks_are_true(net)


@given(seeds, dtypes, limits, methods)
def test_rounding_reports_true_error_on_any_tree(rng, dtype, limit, method):
    net = build_tree(rng, dtype)
    for start in (net, tnet.orthogonalize(net, list(net.nodes)[-1])):
        assert_valid_rounding(tnet.truncate(start, method=method, **limit), net, **limit)


@given(seeds, dtypes, limits, methods)
def test_rounded_sums_and_products_report_true_error(rng, dtype, limit, method):
    pattern, shape = build_tree_pattern(rng)
    terms = [
        build_shuffled_network(rng, pattern, shape, x, max_rank=3) for x in (float, dtype, dtype)
    ]
    values = [contract_with_einsum(term) for term in terms]
    total = tnet.rounded_sum(terms, method=method, **limit)
    assert_valid_rounding(total, sum(values), **limit)
    product = tnet.rounded_product(*terms[:2], method=method, **limit)
    assert_valid_rounding(product, values[0] * values[1], **limit)


def test_small_sum_and_product_are_projected_lazily(sketch_spy, projection_spy, build_spy):
    a = build_train(5, 4, 3)
    b = build_train(5, 4, 3, seed=1)
    tnet.rounded_sum([a, b], 2)
    tnet.rounded_product(a, b, 2)
    assert list_source_types(projection_spy) == [LazySum, LazyProduct]
    sketch_spy.assert_not_called()
    build_spy.assert_not_called()


def test_large_product_is_sketched_within_five_percent_of_svd(
    sketch_spy, projection_spy, build_spy
):
    a, b = (build_train(7, 6, 2, k) + 1e-3 * build_train(7, 6, 21, k + 2) for k in range(2))
    exact = contract_with_einsum(a) * contract_with_einsum(b)
    result = tnet.rounded_product(a, b, 3)
    # The product is sketched once, and only that sketch is projected.
    assert list_source_types(sketch_spy) == [LazyProduct]
    assert list_source_types(projection_spy) == [StoredNetwork]
    build_spy.assert_not_called()
    assert_valid_rounding(result, exact)
    assert result.error <= 1.05 * compute_textbook_tt_error(exact, 3)


@pytest.mark.parametrize(
    "noise, projected_types", [(1e-4, [StoredNetwork]), (1.0, [StoredNetwork, LazySum])]
)
def test_sketch_of_sum_is_kept_only_if_accurate(
    noise, projected_types, monkeypatch, sketch_spy, projection_spy, build_spy
):
    monkeypatch.setattr(lazy_trees, "MIN_SKETCHED_ENTRIES", 0)
    monkeypatch.setattr(lazy_trees, "MAX_UNSKETCHED_ENTRIES", 0)
    terms = [noise * build_train(6, 6, 6, seed, complex) for seed in range(1, 21)]
    terms.append(build_train(6, 6, 4, dtype=complex))
    result = tnet.rounded_sum(terms, 2)
    assert list_source_types(sketch_spy) == [LazySum]
    assert list_source_types(projection_spy) == projected_types
    build_spy.assert_not_called()
    assert_valid_rounding(result, sum(map(contract_with_einsum, terms)), max_rank=2)


@pytest.mark.parametrize(
    "build_network, edges, expected_ranks",
    [(build_train, "r1", [4, 2, 4, 4]), (build_ring, None, [2] * 5)],
    ids=["selected edges", "ring"],
)
def test_randomized_method_sketches(build_network, edges, expected_ranks, sketch_spy):
    net = build_network(5, 4, 4)
    rounded, error = tnet.truncate(net, 2, method="randomized", edges=edges)
    sketch_spy.assert_called()
    assert error == pytest.approx(compute_relative_error(rounded, net))
    assert list(rounded.bonds.values()) == expected_ranks


@given(seeds, dtypes)
def test_doubled_tree_rounds_to_original_ranks(rng, dtype):
    a = tnet.truncate(build_tree(rng, dtype)).network
    assert tnet.truncate(a + a).network.bonds == a.bonds


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128])
@pytest.mark.parametrize("node_count, size, rank", [(300, 4, 4), (6, 40, 32)])
def test_doubled_train_rounds_to_original_ranks(dtype, node_count, size, rank):
    a = build_train(node_count, size, rank, dtype=dtype)
    rounded = tnet.truncate(a + tnet.orthogonalize(a, "G3")).network
    assert rounded.bonds == a.bonds
    assert rounded.dtype == dtype
    inverse_norm = float(np.exp(-tnet.log_norm(a)))
    assert tnet.distance(inverse_norm * rounded, 2 * inverse_norm * a) < 3e3 * np.finfo(dtype).eps


def test_only_selected_edges_are_rounded():
    net = build_train(5, 4, 4)
    for result in (tnet.truncate(net, 2, edges="r1"), tnet.truncate(net, {"r1": 2})):
        assert_valid_rounding(result, net)
        assert result.network.bonds == {"r0": 4, "r1": 2, "r2": 4, "r3": 4}


def test_forest_with_traces_is_rounded():
    net = tnet.join(build_train(3, 4, 4), build_ring(1, 3, 2).rename(labels={"i0": "x"}))
    assert_valid_rounding(tnet.truncate(net, 2), net, max_rank=2)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scale_changes_neither_ranks_nor_error(scale):
    net = build_train(5, 4, 3) + 1e-9 * build_train(5, 4, 3, seed=1)
    expected = tnet.truncate(net, rtol=1e-8)
    for index in range(5):
        cores = tnet.cores(net)
        cores[index] *= scale
        result = tnet.truncate(tnet.tensor_train(cores), rtol=1e-8)
        assert result.network.bonds == expected.network.bonds
        assert result.error == pytest.approx(expected.error, rel=1e-3)


def test_tiny_singular_values_are_resolved():
    matrix = build_matrix_with_spectrum(np.random.default_rng(0), 64, 64, np.logspace(0, -14, 57))
    train = tnet.tt_svd(matrix.reshape(8, 8, 8, 8), method="svd").network
    net = tnet.tensor_train(tnet.cores(train))  # Without the isometry marks.
    assert 1e-13 < compute_relative_error(tnet.truncate(net, rtol=1e-12).network, net) <= 1e-12


def test_ill_conditioned_gauge_meets_rtol():
    rng = np.random.default_rng(0)
    net = build_train(6, 4, 3) + 1e-3 * build_train(6, 4, 3, seed=1)
    cores = tnet.cores(net)
    for index in range(5):
        gauge = build_matrix_with_spectrum(rng, 6, 6, np.logspace(0, -6, 6))
        cores[index] = cores[index] @ gauge
        cores[index + 1] = np.tensordot(np.linalg.inv(gauge), cores[index + 1], 1)
    rounded, error = tnet.truncate(tnet.tensor_train(cores), rtol=1e-3)
    true_error = compute_relative_error(rounded, net)
    assert true_error <= 1e-3
    assert error == pytest.approx(true_error, rel=0.05)


@pytest.mark.parametrize("method", ["auto", "svd", "gram", "randomized"])
def test_zero_value_rounds_without_nan(method):
    a = build_train(6, 3, 3)
    for zero in (a - a, 0 * a):
        rounded, error = tnet.truncate(zero, rtol=1e-6, method=method)
        assert tnet.norm(rounded) < 1e-13 * tnet.norm(a)
        assert error < 1e-6
        assert method == "gram" or set(rounded.bonds.values()) == {1}


@pytest.mark.parametrize("name", ["G0", "G1", "G2"])
def test_error_names_non_finite_node(name):
    net = build_train(3, 2, 2)
    net = net.with_node(name, net.nodes[name].array * np.inf)
    for function in (tnet.truncate, tnet.norm, lambda x: tnet.rounded_sum([x, x])):
        with pytest.raises(tnet.TnetError, match=f"'{name}' holds NaN"):
            function(net)
