"""`local_operator` keeps each term, whatever its share of the Frobenius norm."""

import numpy as np
import pytest
from hamiltonians import X, Y, Z, build_basis_state

import tnet
from tnet import patterns


@pytest.mark.parametrize(
    "projector, expected",
    [(np.diag([1, 0]), -822), (np.full((2, 2), 0.5), -1000)],
    ids=["up", "plus"],
)
def test_projector_is_preserved_beside_pauli_strings(projector, expected):
    site_count = 120
    terms = [(1, {i: Z, i + 1: Z}) for i in range(site_count - 1)]
    terms += [(0.5, {i: Z, i + 2: Z}) for i in range(site_count - 2)]
    terms.append((-1000, dict.fromkeys(range(site_count), projector)))
    operator = tnet.local_operator(terms, site_count)
    eigenvector = projector[0] / np.linalg.norm(projector[0])
    state = tnet.tensor_train([eigenvector.reshape(1, 2, 1)] * site_count)
    assert tnet.expectation(operator, state) == pytest.approx(expected)


def test_tiny_term_keeps_relative_precision():
    terms = [(0.9 ** (j - i), {i: Z, j: Z}) for j in range(12) for i in range(j)]
    operator = tnet.local_operator([*terms, (3e-30, {2: X, 9: X})], 12)
    rows = np.isin(range(12), [2, 9]).astype(int)
    assert tnet.entries(operator, [*rows, *[0] * 12]) == pytest.approx(3e-30, rel=1e-12, abs=0)
    assert max(operator.bonds.values()) <= 6


@pytest.mark.parametrize("scale", [1, 1e-25, 1e25])
def test_couplings_inside_matrices_are_compressed_at_any_scale(scale):
    terms = [(scale, {i: 0.7 ** (j - i) * Y, j: Y}) for j in range(30) for i in range(j)]
    operator = tnet.local_operator(terms, 30)
    assert max(operator.bonds.values()) == 3
    assert operator.dtype == float
    bra = build_basis_state(patterns.chain(30), [1, 0, 1] + [0] * 27)
    ket = build_basis_state(patterns.chain(30), [0] * 30)
    assert tnet.inner(bra, tnet.apply(operator, ket).network) / scale == pytest.approx(-0.49)


@pytest.mark.parametrize("pattern, shape", [(3, 100_000), (10**10, 2)])
def test_operator_beyond_memory_limit_is_rejected(pattern, shape):
    with pytest.raises(tnet.errors.TooLargeError):
        tnet.local_operator([(1, {})], pattern, shape)
