"""Ground states, operator products, cross approximation and drawing, beside the peers."""

import functools
import io

import numpy as np
import quimb.tensor as qtn
import teneva
from cases.solvers import build_heisenberg
from harness import print_header, print_row
from matplotlib import pyplot
from peers import compute_relative_error, to_quimb_train

import tnet


def time_ground_state():
    print_header("Ground states; the error is the energy minus the converged one")
    operator = build_heisenberg(64, float)
    peer_input = qtn.MPO_ham_heis(64)

    def run_quimb():
        dmrg = qtn.DMRG2(peer_input, bond_dims=[16, 32, 64], cutoffs=1e-12)
        dmrg.solve(tol=1e-6)
        return dmrg.energy.real

    print_row(
        "Heisenberg chain of 64, rank 64",
        lambda: tnet.ground_state(operator, 64).energy,
        {"quimb": run_quimb},
        lambda energy: energy + 28.1754248,
    )


def time_products():
    print_header("An operator times a train, rounded")
    rng = np.random.default_rng(0)
    for name, decay in [("random", 1.0), ("decaying spectra", 0.7)]:
        ranks = [[1, *[r] * 29, 1] for r in (10, 50)]
        cores = [
            [
                rng.normal(size=(r[k], *legs, r[k + 1])) * decay ** np.arange(r[k + 1])
                for k in range(30)
            ]
            for r, legs in zip(ranks, ([2, 2], [2]))
        ]
        operator = tnet.tt_matrix(cores[0])
        state = tnet.tensor_train(cores[1])
        a = to_quimb_train(operator)
        x = to_quimb_train(state)
        compute_error = functools.partial(
            compute_relative_error, exact=tnet.apply(operator, state).network
        )

        def run_tnet(operator=operator, state=state):
            return tnet.apply(operator, state, 50).network

        peers = {
            f"quimb {method}": lambda m=method, a=a, x=x: x.gate_with_mpo(
                a, method=m, max_bond=50, cutoff=0.0
            )
            for method in ("direct", "dm", "zipup", "zipup-first", "src", "src-first", "fit")
        }
        accurate_peers = {
            k: job
            for k, job in peers.items()
            if compute_error(job()) <= 1.05 * compute_error(run_tnet())
        }
        print_row(
            f"50 × 10 → 50, {name}, at equal accuracy", run_tnet, accurate_peers, compute_error
        )
        print_row(f"50 × 10 → 50, {name}, at any accuracy", run_tnet, peers, compute_error)


def time_cross():
    print_header("Cross approximation to 1e-8")
    functions = {
        "sin(Σx), 10^50": ([10] * 50, lambda i: np.sin(i.sum(axis=1) / 9)),
        "1/(1 + Σx), 32^10": ([32] * 10, lambda i: 1 / (1 + i.sum(axis=1) / 31)),
        "√(1 + Σx²), 8^20": ([8] * 20, lambda i: np.sqrt(1 + ((i / 7) ** 2).sum(axis=1))),
    }
    for name, (shape, function) in functions.items():
        points = np.random.default_rng(1).integers(shape, size=(2000, len(shape)))
        calls = []

        def count_evaluations(indices, function=function, calls=calls):
            calls.append(len(indices))
            return function(indices)

        def run_tnet(shape=shape, count_evaluations=count_evaluations):
            return tnet.cross(count_evaluations, shape, rtol=1e-8).network

        def run_teneva(
            shape=shape,
            count_evaluations=count_evaluations,
            validation_points=points[:256],
            function=function,
        ):
            start = teneva.rand(shape, 1, seed=0)
            cores = teneva.cross(
                count_evaluations,
                start,
                nswp=50,
                I_vld=validation_points,
                y_vld=function(validation_points),
                e_vld=1e-8,
            )
            return tnet.tensor_train(cores)

        def compute_error(net, points=points, function=function):
            return np.linalg.norm(tnet.entries(net, points) - function(points)) / np.linalg.norm(
                function(points)
            )

        counts = [(calls.clear(), job(), sum(calls))[2] for job in (run_tnet, run_teneva)]
        print_row(
            f"{name}: {counts[0]:,} values against {counts[1]:,}",
            run_tnet,
            {"teneva": run_teneva},
            compute_error,
        )


def time_drawing():
    print_header("Drawing and saving")
    net = tnet.random(tnet.patterns.grid((28, 28)), 2, 2)
    peer_input = qtn.PEPS.rand(28, 28, 2)

    def save_figure(figure):
        figure.savefig(io.BytesIO())
        pyplot.close("all")

    peers = {"quimb": lambda: save_figure(peer_input.draw(return_fig=True))}
    print_row("a 28×28 grid", lambda: save_figure(tnet.draw(net).figure), peers)


def main():
    time_ground_state()
    time_products()
    time_cross()
    time_drawing()


if __name__ == "__main__":
    main()
