"""Operators and solvers."""

import itertools

import numpy as np
import quimb.tensor as qtn
import teneva
import torchtt
from peers import (
    build_train,
    compute_relative_error,
    promote_to_double,
    to_network,
    to_quimb_train,
    to_torchtt,
)
from tensorly import decomposition

import tnet
from cases import Workload, register_case

PAULI = [np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])]
SPINS = "{} spins, rank {}"


def list_heisenberg_terms(n):
    return [(0.25, {k: s, k + 1: s}) for k in range(n - 1) for s in PAULI]


def build_heisenberg(n, dtype):
    cores = tnet.cores(tnet.local_operator(list_heisenberg_terms(n), n))
    return tnet.tt_matrix([core.astype(dtype) for core in cores])


@register_case("local_operator", (5,), (83,), "{} spins", "d")
def prepare_local_operator(n, dtype):
    """Each pair of neighbours has a coupling of its own."""
    terms = [(weight * (1 + min(sites)), sites) for weight, sites in list_heisenberg_terms(n)]
    peer_input = qtn.SpinHam1D()
    for k, axis in itertools.product(range(n - 1), "XYZ"):
        peer_input[k, k + 1] += 1 + k, axis, axis
    peers = {"quimb": lambda: peer_input.build_mpo(n)}
    return Workload(
        lambda: tnet.local_operator(terms, n),
        peers,
        lambda x: compute_relative_error(x, to_network(peer_input.build_mpo(n))),
    )


@register_case("tt_matrix_svd", (2, 2, 3), (3, 5, 7), "rows of {} × 3^{}, rank {}")
def prepare_tt_matrix_svd(first, order, rank, dtype):
    rows = [first, *[3] * order]
    columns = [3] * (order + 1)
    x = 1 / (1 + abs(np.subtract.outer(*[np.linspace(0, 9, np.prod(k)) for k in (rows, columns)])))
    x = x.astype(dtype)
    peers = {"TensorLy": lambda: decomposition.tensor_train_matrix(x.reshape(rows + columns), rank)}
    return Workload(lambda: tnet.tt_matrix_svd(x, rows, columns, rank), peers, x)


@register_case("apply", (5, 3), (37, 44), SPINS)
def prepare_apply(n, rank, dtype):
    operator = build_heisenberg(n, dtype)
    state = build_train(n, 2, rank, 0, dtype, decay=0.8)
    a = to_quimb_train(operator)
    x = to_quimb_train(state)
    b = to_torchtt(operator)
    y = to_torchtt(state)
    peers = {
        f"quimb {m}": lambda m=m: x.gate_with_mpo(a, method=m, max_bond=rank, cutoff=0.0)
        for m in ("direct", "dm", "zipup", "src", "fit")
    }
    peers["torchTT"] = lambda: (b @ y).round(1e-16, rank)
    exact = tnet.apply(promote_to_double(operator), state).network
    return Workload(lambda: tnet.apply(operator, state, rank), peers, exact)


@register_case("expectation, adjoint", (5, 3), (37, 44), SPINS)
def prepare_expectation(n, rank, dtype):
    operator = build_heisenberg(n, dtype)
    state = build_train(n, 2, rank, 0, dtype)
    a = to_quimb_train(operator)
    x = to_quimb_train(state)
    peers = {"quimb": lambda: qtn.expec_TN_1D(x.H, a.H, x) / (x.H @ x)}
    exact = tnet.expectation(promote_to_double(operator), state)
    return Workload(lambda: tnet.expectation(tnet.adjoint(operator), state), peers, exact)


@register_case("ground_state", (6, 8), (22, 24), SPINS)
def prepare_ground_state(n, rank, dtype):
    peer_input = to_quimb_train(operator := build_heisenberg(n, dtype))

    def run_quimb():
        dmrg = qtn.DMRG2(peer_input, bond_dims=[rank // 2, rank], cutoffs=1e-12)
        dmrg.solve(tol=1e-5)
        return dmrg.energy.real

    exact = tnet.ground_state(promote_to_double(operator), 2 * rank).energy if n < 100 else None
    return Workload(lambda: tnet.ground_state(operator, rank).energy, {"quimb": run_quimb}, exact)


@register_case("solve", (5, 2), (13, 3), "{} spins, a right side of rank {}")
def prepare_solve(n, rank, dtype):
    unit = tnet.tt_matrix([np.eye(2, dtype=dtype).reshape(1, 2, 2, 1)] * n)
    operator = build_heisenberg(n, dtype) + 2.0 * n * unit
    right = build_train(n, 2, rank, 0, dtype)
    a = to_torchtt(operator)
    b = to_torchtt(right)
    peers = {"torchTT": lambda: torchtt.solvers.amen_solve(a, b, eps=1e-4, verbose=False)}

    def compute_residual(result):
        """What is below the tolerance counts as the tolerance."""
        return max(
            compute_relative_error(
                tnet.apply(promote_to_double(operator), to_network(result)), right
            ),
            1e-4,
        )

    return Workload(lambda: tnet.solve(operator, right, rtol=1e-4), peers, compute_residual)


@register_case("cross", (4, 5), (13, 17), "{} modes of {}, to 1e-6", "d")
def prepare_cross(n, size, dtype):
    def evaluate_function(indices):
        return np.log(2 + indices @ np.linspace(0.1, 1, n) / size)

    points = np.random.default_rng(0).integers(size, size=(500, n))
    check = {"I_vld": points[:256], "y_vld": evaluate_function(points[:256]), "e_vld": 1e-6}
    peers = {
        "teneva": lambda: teneva.cross(
            evaluate_function, teneva.rand([size] * n, 1, seed=0), nswp=50, **check
        )
    }

    def compute_error(result):
        return max(
            compute_relative_error(
                tnet.entries(to_network(result), points), evaluate_function(points)
            ),
            1e-6,
        )

    return Workload(
        lambda: tnet.cross(evaluate_function, [size] * n, rtol=1e-6), peers, compute_error
    )


@register_case("sample", (5, 3, 4), (300, 6, 22), "{} samples of 17 cores of {}, rank {}")
def prepare_sample(n, size, rank, dtype):
    peer_input = to_quimb_train(net := build_train(17, size, rank, 0, dtype))
    peers = {"quimb": lambda: list(peer_input.sample(n, seed=0))}
    if np.dtype(dtype).kind == "f":
        cores = tnet.cores(net)
        peers["teneva"] = lambda: teneva.sample_square(cores, n, unique=False, seed=0)
    return Workload(lambda: tnet.sample(net, n, 0), peers)


@register_case("marginal")
def prepare_marginal(n, size, rank, dtype):
    peer_input = to_quimb_train(net := build_train(n, size, rank, 0, dtype))

    def run_quimb():
        weights = (peer_input.H & peer_input).contract(all, output_inds=["k1", "k3"]).data.real
        return weights / weights.sum()

    exact = tnet.marginal(promote_to_double(net), "i1 i3")
    return Workload(lambda: tnet.marginal(net, "i1 i3"), {"quimb": run_quimb}, exact)
