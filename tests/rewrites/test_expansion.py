"""Bond expansion keeps the value, or perturbs each node by the requested share."""

import numpy as np
import pytest
from oracle import contract_with_einsum

import tnet
from tnet.graph.builder import NetworkBuilder
from tnet.rewrites.expansion import expand_basis, expand_bonds, pad_bond_with_noise

PATTERNS = {"chain": tnet.patterns.chain(4), "ring": tnet.patterns.ring(4)}


def expand_network(net, sizes, **options):
    builder = NetworkBuilder(net)
    expand_bonds(builder, sizes, np.random.default_rng(0), **options)
    return builder.build_network()


def get_new_directions(node, bond, old_size):
    return np.moveaxis(node.array, node.labels.index(bond), 0)[old_size:]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_expansion_preserves_value_and_dtype(pattern, dtype):
    net = tnet.random(PATTERNS[pattern], 3, rank=2, rng=0, dtype=dtype)
    expanded = expand_network(net, {"r0": 3, "r1": 5, "r2": 1})
    assert expanded.bonds == net.bonds | {"r0": 3, "r1": 5}
    assert expanded.dtype == dtype
    atol = 100 * np.finfo(dtype).eps
    np.testing.assert_allclose(contract_with_einsum(expanded), contract_with_einsum(net), atol=atol)


def test_expansion_preserves_value_at_extreme_scales():
    net = tnet.Network(
        {"A": (np.full((3, 1), 1e200), "i r"), "B": (np.full((1, 3), 1e-200), "r j")}
    )
    np.testing.assert_allclose(contract_with_einsum(expand_network(net, {"r": 2})), np.ones((3, 3)))


@pytest.mark.parametrize("is_default_order", [True, False])
def test_first_end_in_order_gets_random_directions(is_default_order):
    net = tnet.random(PATTERNS["chain"], 3, rank=1, rng=0)
    names = list(net.nodes)
    order = None if is_default_order else names
    expanded = expand_network(net, dict.fromkeys(net.bonds, 2), order=order)
    for bond, parent, child in zip(net.bonds, names, names[1:]):
        random_end, zero_end = (child, parent) if is_default_order else (parent, child)
        assert get_new_directions(expanded.nodes[random_end], bond, 1).all()
        # The zero end gets random entries later, along the new direction of its other bond.
        assert not get_new_directions(expanded.nodes[zero_end], bond, 1).all()


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_noise_has_requested_size_on_the_new_entries_of_both_ends(dtype):
    net = tnet.random(PATTERNS["ring"], 200, rank=2, rng=0, dtype=dtype)
    builder = NetworkBuilder(net)
    pad_bond_with_noise(builder, "r0", 4, 0.03, np.random.default_rng(0))
    expanded = builder.build_network()
    assert expanded.dtype == dtype
    for name in net.edges["r0"].nodes:
        node = expanded.nodes[name]
        old, new = np.split(node.array, 2, axis=node.labels.index("r0"))
        np.testing.assert_array_equal(old, net.nodes[name].array)
        assert np.linalg.norm(new) / np.linalg.norm(old) == pytest.approx(0.03, rel=0.1)


@pytest.mark.parametrize(("max_rank", "expected_rank"), [(2, 2), (3, 3), (8, 4)])
def test_expanded_basis_is_orthonormal_and_preserves_product(max_rank, expected_rank):
    rng = np.random.default_rng(0)
    unitary, _ = np.linalg.qr(rng.standard_normal((8, 8)) + 1j * rng.standard_normal((8, 8)))
    basis = unitary[:, :2]
    coefficients = rng.standard_normal((2, 5)) + 0j
    candidates = (unitary[:, :4] * [1, 1, 1e-3, 1e-9]) @ rng.standard_normal((4, 6))
    left, right = expand_basis(basis, coefficients, [candidates, 0 * candidates], max_rank)
    np.testing.assert_allclose(left.conj().T @ left, np.eye(expected_rank), atol=1e-14)
    np.testing.assert_allclose(left @ right, basis @ coefficients, atol=1e-14)
    overlaps = abs(unitary[:, :expected_rank].conj().T @ left)
    np.testing.assert_allclose(overlaps, np.eye(expected_rank), atol=1e-4)
