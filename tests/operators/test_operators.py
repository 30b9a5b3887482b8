"""Operators, their products and their expectation values against dense matrices."""

import networkx as nx
import numpy as np
import pytest
from hamiltonians import X, Y, Z, build_sparse_matrix
from hypothesis import given
from oracle import (
    build_ring,
    build_shuffled_network,
    build_train,
    build_tree_pattern,
    compute_relative_error,
    contract_with_einsum,
    draw_gaussian,
    dtypes,
    seeds,
)

import tnet
from tnet.operators.products import multiply_exactly


def to_matrix(operator):
    value = contract_with_einsum(operator)
    return value.reshape(np.prod(value.shape[: value.ndim // 2]), -1)


def to_vector(state):
    return contract_with_einsum(state).ravel()


def draw_terms(rng, sizes, dtype):
    """Return eight terms on up to three sites each, of which two repeat a monomial."""
    supports = [rng.permutation(len(sizes))[: rng.integers(4)] for _ in range(6)]
    monomials = [
        {site: draw_gaussian(rng, (sizes[site],) * 2, dtype) for site in support}
        for support in supports
    ]
    return [(rng.normal(), monomial) for monomial in monomials + monomials[:2]]


def build_small_tree_pattern(rng):
    pattern, shape = build_tree_pattern(rng, max_nodes=4)
    return pattern, [min(size, 3) for size in shape]


def list_heisenberg_terms(edges):
    return [(0.25, {a: pauli, b: pauli}) for a, b in edges for pauli in (X, Y, Z)]


def draw_ring_operator(rng, site_count, rank):
    nodes = {
        f"W{k}": (
            draw_gaussian(rng, (rank, 3, 3, rank), complex),
            f"b{k} row{k} column{k} b{(k + 1) % site_count}",
        )
        for k in range(site_count)
    }
    outputs = [f"{side}{k}" for side in ("row", "column") for k in range(site_count)]
    return tnet.Network(nodes, outputs)


@given(seeds, dtypes)
def test_local_operator_matches_kronecker_products_on_any_tree(rng, dtype):
    pattern, shape = build_small_tree_pattern(rng)
    terms = draw_terms(rng, shape, dtype)
    operator = tnet.local_operator(terms, pattern, shape)
    expected = build_sparse_matrix(terms, shape).toarray()
    assert compute_relative_error(to_matrix(operator), expected) < 1e-12


@pytest.mark.parametrize("build_graph", [nx.path_graph, nx.complete_graph])
def test_heisenberg_couplings_have_rank_five_and_real_dtype(build_graph):
    operator = tnet.local_operator(list_heisenberg_terms(build_graph(30).edges), 30)
    assert max(operator.bonds.values()) == 5
    assert operator.dtype == float


def test_tt_matrix_svd_reports_true_error_and_round_trips_through_cores():
    matrix = draw_gaussian(np.random.default_rng(0), (12, 20), complex)
    operator, error = tnet.tt_matrix_svd(matrix, (3, 4), (5, 4), max_rank=6)
    assert compute_relative_error(to_matrix(operator), matrix) == pytest.approx(error)
    rebuilt = tnet.tt_matrix(tnet.cores(operator))
    assert compute_relative_error(to_matrix(rebuilt), to_matrix(operator)) < 1e-14


@given(seeds, dtypes)
def test_apply_and_expectation_match_dense_products(rng, dtype):
    pattern, shape = build_small_tree_pattern(rng)
    a, b = (tnet.local_operator(draw_terms(rng, shape, dtype), pattern, shape) for _ in range(2))
    state = build_shuffled_network(rng, pattern, shape, dtype)
    vector = to_vector(state)
    image = to_matrix(a) @ vector
    for rtol in (None, 0.2):
        result, error = tnet.apply(a, state, rtol=rtol)
        assert compute_relative_error(to_vector(result), image) == pytest.approx(error, abs=1e-11)
        assert error <= (rtol or 1e-12)
    for product in (tnet.apply(a, b).network, multiply_exactly(a, b)):
        assert compute_relative_error(to_matrix(product), to_matrix(a) @ to_matrix(b)) < 1e-11
    expected = np.vdot(vector, image) / np.vdot(vector, vector)
    assert tnet.expectation(a, state * 1e300 * 1e300) == pytest.approx(expected)


@pytest.mark.parametrize("site_count", [1, 2, 4], ids=["trace", "parallel bonds", "ring"])
def test_product_on_loops_matches_dense(site_count):
    operator = draw_ring_operator(np.random.default_rng(0), site_count, rank=2)
    state = build_ring(site_count, 3, 3)
    expected = to_matrix(operator) @ to_vector(state)
    product = multiply_exactly(operator, state)
    assert product.bonds == dict.fromkeys(state.bonds, 6)
    for result in (product, tnet.apply(operator, state).network):
        assert compute_relative_error(to_vector(result), expected) < 1e-12


@pytest.mark.parametrize("method", ["auto", "randomized"])
def test_rectangular_operator_reports_true_error(method):
    rng = np.random.default_rng(0)
    cores = [draw_gaussian(rng, (left, 5, 3, right)) for left, right in [(1, 4), (4, 4), (4, 1)]]
    operator = tnet.tt_matrix(cores)
    state = build_train(3, 3, 3)
    result, error = tnet.apply(operator, state, max_rank=3, method=method)
    expected = to_matrix(operator) @ to_vector(state)
    assert compute_relative_error(to_vector(result), expected) == pytest.approx(error)


def test_column_on_two_nodes_is_rejected():
    operator = tnet.from_einsum("ijr,ijr->ij", np.ones((2, 2, 3)), np.ones((2, 2, 3)))
    state = tnet.from_einsum("ir,ir->i", np.ones((2, 3)), np.ones((2, 3)))
    with pytest.raises(tnet.errors.StructureError, match="on one node"):
        tnet.apply(operator, state)


def test_adjoint_is_conjugate_transpose():
    operator = draw_ring_operator(np.random.default_rng(0), 3, rank=2)
    expected = to_matrix(operator).conj().T
    assert compute_relative_error(to_matrix(tnet.adjoint(operator)), expected) < 1e-14
