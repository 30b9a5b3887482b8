"""`ground_state` against exact results, also on Hamiltonians and starts at which DMRG stalls."""

from unittest.mock import Mock

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.linalg
from hamiltonians import (
    NUMBER,
    X,
    Y,
    Z,
    build_basis_state,
    build_heisenberg,
    build_hop,
    build_sparse_matrix,
    compute_ground_energy,
    draw_problem,
)
from oracle import contract_with_einsum, list_seeds

import tnet
from tnet import patterns
from tnet.errors import ConvergenceWarning
from tnet.solvers import exact, ground_states

pytestmark = pytest.mark.filterwarnings("error::tnet.errors.ConvergenceWarning")


@pytest.fixture
def forced_sweeps(monkeypatch):
    """Disable exact diagonalization, so that a small problem takes the path of a large one."""
    stub = Mock(return_value=None)
    monkeypatch.setattr(ground_states, "find_exact_ground_state", stub)
    yield
    stub.assert_called()


@pytest.fixture(params=["default", "sweeps"])
def solver_path(request):
    if request.param == "sweeps":
        request.getfixturevalue("forced_sweeps")


def build_spin_half_heisenberg(pairs):
    pairs = list(pairs)
    return build_heisenberg(pairs, [0.25] * len(pairs))


def build_gauge_terms():
    terms = []
    for i in (1, 3, 5, 7):
        terms += [(100, {}), (-100, {i - 1: X, i: np.eye(2) - NUMBER, i + 1: X})]
    for i in (1, 3, 5):
        terms += [*build_hop(i, i + 2), (-0.5, {i + 1: X})]
    return terms


@pytest.mark.usefixtures("solver_path")
@pytest.mark.parametrize(
    "pattern",
    [patterns.chain(1), patterns.chain(14), nx.balanced_tree(2, 2), patterns.binary_tree(10)],
    ids=["single node", "chain", "tree", "inner nodes"],
)
@pytest.mark.parametrize("field", [X, Y], ids=["real", "complex"])
def test_ground_state_is_lowest_normalized_eigenpair(pattern, field):
    site_count = len(tnet.random(pattern, 2, 1).outputs)
    rng = np.random.default_rng(0)
    pairs = [(k, k + distance) for distance in (1, 3) for k in range(site_count - distance)]
    fields = [(rng.normal(), {k: pauli}) for k in range(site_count) for pauli in (field, Z, X)]
    terms = build_spin_half_heisenberg(pairs) + fields
    matrix = build_sparse_matrix(terms, [2] * site_count)
    if site_count < 3:
        expected = np.linalg.eigvalsh(matrix.toarray())[0]
    else:
        expected = scipy.sparse.linalg.eigsh(matrix, 1, which="SA")[0][0]
    energy, state = tnet.ground_state(tnet.local_operator(terms, pattern))
    vector = contract_with_einsum(state).ravel()
    assert energy == pytest.approx(expected, rel=1e-11)
    assert np.linalg.norm(matrix @ vector - energy * vector) < 1e-5
    assert np.linalg.norm(vector) == pytest.approx(1)


@pytest.mark.parametrize("site_count, scale", [(100, 1), (12, 1e200), (12, 1e-200)])
def test_critical_ising_chain_has_free_fermion_energy(site_count, scale):
    terms = [(-1, {k: Z, k + 1: Z}) for k in range(site_count - 1)]
    terms += [(-1, {k: X}) for k in range(site_count)]
    expected = -np.linalg.svdvals(np.eye(site_count) + np.eye(site_count, k=1)).sum()
    energy, _ = tnet.ground_state(scale * tnet.local_operator(terms, site_count))
    assert energy / scale == pytest.approx(expected, rel=1e-9)


STALLING_PROBLEMS = {
    "distant pairs": (build_heisenberg((i, i + 6) for i in range(6)), 12, None, -18),
    "polarized start": (build_heisenberg(nx.path_graph(10).edges), 10, [0] * 10, -17.032141),
    "single hop": (build_hop(0, 3), 4, [1, 0, 0, 0], -1),
    "gauge theory": (build_gauge_terms(), 9, None, -1.5),
}


@pytest.mark.usefixtures("solver_path")
@pytest.mark.parametrize(
    "terms, site_count, bits, expected", STALLING_PROBLEMS.values(), ids=STALLING_PROBLEMS
)
def test_local_minimum_of_plain_dmrg_is_escaped(terms, site_count, bits, expected):
    start = None if bits is None else build_basis_state(patterns.chain(site_count), bits)
    energy, state = tnet.ground_state(tnet.local_operator(terms, site_count), start=start)
    vector = contract_with_einsum(state).ravel()
    matrix = build_sparse_matrix(terms, [2] * site_count)
    assert energy == pytest.approx(expected, abs=1e-6)
    assert np.linalg.norm(matrix @ vector - energy * vector) < 1e-4


def test_spin_glass_chain_has_no_frustrated_bond():
    couplings = np.random.default_rng(4).normal(size=29)
    terms = [(coupling, {i: Z, i + 1: Z}) for i, coupling in enumerate(couplings)]
    energy, _ = tnet.ground_state(tnet.local_operator(terms, 30))
    assert energy == pytest.approx(-abs(couplings).sum())


@pytest.mark.parametrize("max_rank", [None, 1])
@pytest.mark.parametrize("sign", [1, -1])
def test_weak_field_polarizes_ferromagnet_from_any_start(sign, max_rank):
    terms = [(-1, {i: Z, i + 1: Z}) for i in range(19)] + [(0.01 * sign, {i: Z}) for i in range(20)]
    start = build_basis_state(patterns.chain(20), [0] * 20)
    energy, _ = tnet.ground_state(tnet.local_operator(terms, 20), max_rank, start=start)
    assert energy == pytest.approx(-19.2)


def test_expansion_is_bounded_at_node_of_high_degree():
    terms = [(1, {i: np.diag([1, 0, -1])}) for i in range(9)]
    energy, _ = tnet.ground_state(tnet.local_operator(terms, patterns.star(9), 3))
    assert energy == pytest.approx(-9)


def test_hop_between_chain_ends_is_found():
    start = build_basis_state(patterns.chain(40), [1] + [0] * 39)
    energy, _ = tnet.ground_state(tnet.local_operator(build_hop(0, 39), 40), start=start)
    assert energy == pytest.approx(-1)


@pytest.mark.parametrize("site_count", [8, 20])
def test_start_in_degenerate_ground_space_is_kept(site_count):
    terms = [(-1, {i: Z, i + 1: Z}) for i in range(site_count - 1)]
    start = build_basis_state(patterns.chain(site_count), [1] * site_count)
    _, state = tnet.ground_state(tnet.local_operator(terms, site_count), start=start)
    assert abs(tnet.inner(start, state)) == pytest.approx(1)


@pytest.mark.usefixtures("forced_sweeps")
@pytest.mark.parametrize("dtype", [np.float32, complex])
def test_start_may_have_other_names_and_dtype(dtype):
    terms = build_spin_half_heisenberg((i, i + 3) for i in range(5))
    start = tnet.random(patterns.chain(8), 2, 1, rng=0, dtype=dtype)
    start = start.rename({"G0": "G1", "G1": "G0"}, {"r2": "r3", "r3": "r2"})
    energy, state = tnet.ground_state(tnet.local_operator(terms, 8), start=start)
    assert energy == pytest.approx(compute_ground_energy(terms, 8), abs=1e-9)
    assert state.dtype == np.result_type(dtype, tnet.local_operator(terms, 8).dtype)


def test_unconverged_lanczos_falls_back_to_dense_diagonalization(monkeypatch):
    terms = [(1e6, {i: NUMBER, i + 1: NUMBER}) for i in range(7)] + [(1, {i: X}) for i in range(8)]
    expected = compute_ground_energy(terms, 8)
    spy = Mock(wraps=scipy.linalg.eigh)
    monkeypatch.setattr(exact, "MAX_LANCZOS_ITERATIONS", 20)
    monkeypatch.setattr(scipy.linalg, "eigh", spy)
    energy, _ = tnet.ground_state(tnet.local_operator(terms, 8))
    assert energy == pytest.approx(expected, rel=1e-8)
    assert (256, 256) in [call.args[0].shape for call in spy.call_args_list]


def test_non_hermitian_operator_raises():
    with pytest.raises(tnet.TnetError, match="not Hermitian"):
        tnet.ground_state(tnet.local_operator([(1, {0: X}), (1e-6j, {3: Z})], 5))


def test_non_hermitian_term_of_negligible_norm_raises():
    terms = [(-1, {i: Z}) for i in range(120)]
    terms.append((1, dict.fromkeys(range(119), np.diag([1, 0])) | {119: np.eye(2, k=1)}))
    with pytest.raises(tnet.TnetError, match="not Hermitian"):
        tnet.ground_state(tnet.local_operator(terms, 120))


def test_sweep_limit_warns_at_caller():
    operator = tnet.local_operator(build_spin_half_heisenberg(nx.path_graph(20).edges), 20)
    with pytest.warns(ConvergenceWarning, match="still changed") as records:
        tnet.ground_state(operator, n_sweeps=1)
    assert [record.filename for record in records] == [__file__]


@pytest.mark.parametrize("seed", list_seeds(quick_count=30, long_count=500))
def test_seeded_problem_matches_exact_diagonalization(seed):
    terms, operator, start = draw_problem(seed, range(4, 13))
    expected = compute_ground_energy(terms, len(operator.outputs) // 2)
    assert tnet.ground_state(operator, start=start).energy == pytest.approx(expected, abs=1e-8)


@pytest.mark.usefixtures("forced_sweeps")
@pytest.mark.parametrize("seed", range(10))
def test_sweeps_alone_solve_each_family(seed):
    terms, operator, start = draw_problem(1000 + seed, [10, 11])
    expected = compute_ground_energy(terms, len(operator.outputs) // 2)
    assert tnet.ground_state(operator, start=start).energy == pytest.approx(expected, abs=1e-7)
