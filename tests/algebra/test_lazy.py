"""Lazy sums and products against the networks that they stand for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    build_shuffled_network,
    build_tree_pattern,
    compute_relative_error,
    contract_with_einsum,
    draw_gaussian,
    dtypes,
    seeds,
)

from tnet.algebra.lazy_product import LazyProduct
from tnet.algebra.lazy_sum import LazySum

operations = st.sampled_from(["sum", "product"])


def build_lazy_network(rng, dtype, operation):
    """Return a lazy network on a random tree, and its dense value."""
    pattern, shape = build_tree_pattern(rng, max_nodes=5)
    a = build_shuffled_network(rng, pattern, shape, dtype, max_rank=3)
    b = build_shuffled_network(rng, pattern, shape, float, max_rank=2)
    if operation == "sum":
        return LazySum([a, b]), contract_with_einsum(a) + contract_with_einsum(b)
    return LazyProduct(a, b), contract_with_einsum(a) * contract_with_einsum(b)


@given(seeds, dtypes, operations)
def test_lazy_network_knows_structure_and_norm(rng, dtype, operation):
    lazy_net, expected = build_lazy_network(rng, dtype, operation)
    net = lazy_net.build_in_double()
    assert compute_relative_error(net, expected) < 1e-12
    assert lazy_net.structure == net.structure
    squared_norm = lazy_net.compute_squared_norm().value()
    assert squared_norm == pytest.approx(np.linalg.norm(expected) ** 2)


@given(seeds, dtypes, operations)
def test_lazy_nodes_apply_matrices_and_grams_like_stored_nodes(rng, dtype, operation):
    lazy_net, _ = build_lazy_network(rng, dtype, operation)
    net = lazy_net.build_in_double()
    for bond, size in net.bonds.items():
        name = net.edges[bond].nodes[0]
        node = net.nodes[name]
        expected = node.array
        matrices = {}
        for axis, label in enumerate(node.labels):
            if label in net.bonds and label != bond:
                matrices[label] = draw_gaussian(rng, (2, net.bonds[label]), dtype)
                expected = np.moveaxis(np.tensordot(matrices[label], expected, (1, axis)), 0, axis)
        result = lazy_net.apply_matrices(name, matrices, bond)
        assert compute_relative_error(result, expected) < 1e-12
        grams = {label: matrix.conj().T @ matrix for label, matrix in matrices.items()}
        unfolding = np.moveaxis(expected, node.labels.index(bond), -1).reshape(-1, size)
        gram = lazy_net.compute_gram(name, grams, bond)
        assert compute_relative_error(gram, unfolding.conj().T @ unfolding) < 1e-12
