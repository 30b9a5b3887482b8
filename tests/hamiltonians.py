"""Seeded spin Hamiltonians on which a plain DMRG stalls, and their exact ground energies."""

import itertools
from functools import reduce

import networkx as nx
import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import tnet

X = np.array([[0, 1], [1, 0]])
Y = np.array([[0, -1j], [1j, 0]])
Z = np.diag([1, -1])
LOWER = np.array([[0, 1], [0, 0]])
NUMBER = np.diag([0, 1])


def build_heisenberg(pairs, couplings=None):
    couplings = itertools.repeat(1) if couplings is None else couplings
    return [
        (coupling, {a: pauli, b: pauli})
        for (a, b), coupling in zip(pairs, couplings)
        for pauli in (X, Y, Z)
    ]


def build_hop(a, b, amplitude=-1):
    """Return a fermion hop between sites a < b and its adjoint, with the Jordan-Wigner string."""
    string = dict.fromkeys(range(a + 1, b), Z)
    return [(amplitude, {a: ladder.T, **string, b: ladder}) for ladder in (LOWER, LOWER.T)]


def draw_pairs(rng, site_count, count):
    return [tuple(sorted(rng.choice(site_count, 2, replace=False).tolist())) for _ in range(count)]


def draw_diagonal(rng, site_count):
    pairs = [
        (i, i + step) for step in range(1, rng.integers(2, 5)) for i in range(site_count - step)
    ]
    fields = [(0.2 * rng.normal(), {i: Z}) for i in range(site_count)]
    return [(rng.normal(), {a: Z, b: Z}) for a, b in pairs] + fields


def draw_diagonal_long_range(rng, site_count):
    terms = [(rng.normal(), {a: Z, b: Z}) for a, b in draw_pairs(rng, site_count, 2 * site_count)]
    return [
        *terms,
        (rng.normal(), dict.fromkeys(rng.choice(site_count, 3, replace=False).tolist(), Z)),
    ]


def draw_ferromagnet(rng, site_count):
    longitudinal_field = 0.01 * rng.choice([-1, 1])
    transverse_field = rng.choice([0, 0.1, 0.4])
    terms = [(-1, {i: Z, i + 1: Z}) for i in range(site_count - 1)]
    for i in range(site_count):
        terms += [(longitudinal_field, {i: Z}), (transverse_field, {i: X})]
    return terms


def draw_weak_field_glass(rng, site_count):
    return draw_diagonal(rng, site_count) + [(0.1, {i: X}) for i in range(site_count)]


def draw_long_range(rng, site_count):
    pairs = draw_pairs(rng, site_count, site_count)
    return build_heisenberg(pairs, rng.normal(size=site_count))


def draw_disconnected(rng, site_count):
    sites = rng.permutation(site_count).tolist()
    return build_heisenberg(
        zip(sites[: site_count // 2], sites[site_count // 2 :]), rng.uniform(0.1, 1, site_count)
    )


def draw_fermions(rng, site_count):
    hops = [
        term
        for a, b in draw_pairs(rng, site_count, site_count)
        for term in build_hop(a, b, rng.normal())
    ]
    return hops + [(rng.normal(), {i: NUMBER}) for i in range(site_count)]


def draw_filled_chain(rng, site_count):
    """Draw free fermions, whose particle-number sectors have nearly equal ground energies."""
    hops = [term for i in range(site_count - 1) for term in build_hop(i, i + 1)]
    potential = rng.uniform(-1.5, 1.5)
    return hops + [(potential, {i: NUMBER}) for i in range(site_count)]


def draw_blockade(rng, site_count):
    """Draw a chain in which a penalty forbids neighbouring excitations."""
    terms = [(100, {i: NUMBER, i + 1: NUMBER}) for i in range(site_count - 1)]
    terms += [(-rng.uniform(0.5, 2), {i: NUMBER}) for i in range(site_count)]
    return terms + [(rng.choice([0, 0.1, 0.5]), {i: X}) for i in range(site_count)]


def draw_gauge_theory(rng, site_count):
    """Draw fermions on the odd sites, with Gauss's law as a penalty."""
    terms = []
    for i in range(1, site_count - 1, 2):
        terms += [(100, {}), (-100, {i - 1: X, i: Z, i + 1: X}), (rng.normal(), {i: NUMBER})]
    for i in range(1, site_count - 3, 2):
        terms += [*build_hop(i, i + 2), (-rng.uniform(0, 1), {i + 1: X})]
    return terms


FAMILIES = [
    draw_diagonal,
    draw_diagonal_long_range,
    draw_ferromagnet,
    draw_weak_field_glass,
    draw_long_range,
    draw_disconnected,
    draw_fermions,
    draw_filled_chain,
    draw_blockade,
    draw_gauge_theory,
]


def build_sparse_matrix(terms, sizes):
    def build_kronecker_product(matrices):
        factors = [
            scipy.sparse.csr_array(matrices.get(site, np.eye(size)))
            for site, size in enumerate(sizes)
        ]
        return reduce(lambda a, b: scipy.sparse.kron(a, b, "csr"), factors)

    return sum(coefficient * build_kronecker_product(matrices) for coefficient, matrices in terms)


def compute_ground_energy(terms, site_count):
    """Diagonalize each block of the matrix, densely or, if it is large, by ARPACK."""
    matrix = build_sparse_matrix(terms, [2] * site_count)
    matrix = matrix if matrix.imag.count_nonzero() else matrix.real
    matrix.eliminate_zeros()
    _, block_indices = scipy.sparse.csgraph.connected_components(abs(matrix))
    energy = matrix.diagonal().real.min()
    for index in np.flatnonzero(np.bincount(block_indices) > 1):
        rows = np.flatnonzero(block_indices == index)
        block = matrix[rows][:, rows]
        if len(rows) <= 512:
            values = np.linalg.eigvalsh(block.toarray())
        else:
            values = scipy.sparse.linalg.eigsh(block, 1, which="SA", ncv=60, tol=1e-11, rng=0)[0]
        energy = min(energy, values.min())
    return energy


def build_basis_state(pattern, bits):
    state = tnet.random(pattern, 2, 1)
    for label, bit in zip(state.outputs, bits):
        name = state.edges[label].nodes[0]
        state = state.with_node(name, np.eye(2)[bit].reshape(state.nodes[name].array.shape))
    return state


def draw_problem(seed, site_counts):
    """Draw terms, their operator on a chain or a tree, and a random basis state or no start."""
    rng = np.random.default_rng(seed)
    site_count = int(rng.choice(site_counts))
    terms = FAMILIES[seed % len(FAMILIES)](rng, site_count)
    trees = [tnet.patterns.binary_tree(site_count), nx.random_labeled_tree(site_count, seed=seed)]
    pattern = [tnet.patterns.chain(site_count), tnet.patterns.chain(site_count), *trees][
        rng.integers(4)
    ]
    start = (
        build_basis_state(pattern, rng.integers(2, size=site_count)) if rng.random() < 0.7 else None
    )
    return terms, tnet.local_operator(terms, pattern), start
