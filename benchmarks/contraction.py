"""Contraction beside opt_einsum, cotengra and quimb, each with its own default order."""

import functools
import itertools
from typing import Any

import cotengra
import numpy as np
import opt_einsum
import quimb.tensor as qtn
from harness import Job, print_header, print_row

import tnet

Nodes = dict[str, tuple[np.ndarray, list[str]]]


def copy_nodes(net: tnet.Network) -> Nodes:
    return {name: (node.array.copy(), list(node.labels)) for name, node in net.nodes.items()}


def build_ladder(n: int, rank: int) -> Nodes:
    """The inner product of two trains, scaled so that the peers do not underflow."""
    a = tnet.random(tnet.patterns.chain(n), 2, rank, rng=0)
    return {k: (x / 2**0.25, labels) for k, (x, labels) in copy_nodes(tnet.join(a, a)).items()}


def build_ising(rows: int, columns: int) -> Nodes:
    weights = np.exp(0.44 * np.array([[1.0, -1.0], [-1.0, 1.0]]))
    nodes = {}
    for i, j in itertools.product(range(rows), range(columns)):
        if j + 1 < columns:
            nodes[f"h{i},{j}"] = (weights, [f"s{i},{j}", f"s{i},{j + 1}"])
        if i + 1 < rows:
            nodes[f"v{i},{j}"] = (weights, [f"s{i},{j}", f"s{i + 1},{j}"])
    return nodes


def build_closed_network(pattern: Any, rank: int, dtype: Any = float) -> Nodes:
    net = tnet.random(pattern, 1, rank, rng=0, dtype=dtype)
    return copy_nodes(net.select(dict.fromkeys(net.outputs, 0)))


def clear_plan_caches() -> None:
    tnet.clear_plan_cache()
    cotengra.presets.get_auto_optimizer()._hyperoptimizers_by_thread.clear()
    cotengra.interface._PATH_CACHE.clear()
    cotengra.interface._CONTRACT_EXPR_CACHE.clear()


def time_contraction(name: str, nodes: Nodes) -> None:
    arrays, inputs = zip(*nodes.values())
    symbols = {
        k: opt_einsum.get_symbol(i) for i, k in enumerate(dict.fromkeys(itertools.chain(*inputs)))
    }
    equation = ",".join("".join(symbols[k] for k in labels) for labels in inputs) + "->"

    def build_quimb_network() -> Any:
        return qtn.TensorNetwork([qtn.Tensor(*node) for node in nodes.values()])

    def make_cold_job(job: Job) -> Job:
        return lambda: (clear_plan_caches(), job())[1]

    cold_peers = {
        "opt_einsum": lambda: opt_einsum.contract(equation, *arrays),
        "cotengra": make_cold_job(lambda: cotengra.einsum(equation, *arrays)),
        "quimb": make_cold_job(lambda: build_quimb_network().contract(all, output_inds=())),
    }
    expression = opt_einsum.contract_expression(equation, *[array.shape for array in arrays])
    reference = expression(*arrays)

    def compute_error(value: Any) -> float:
        return float(abs(value / reference - 1))

    print_row(
        f"{name}, first call",
        make_cold_job(lambda: tnet.contract(tnet.Network(nodes, []))),
        cold_peers,
        compute_error,
    )
    net = tnet.Network(nodes, [])
    peer_input = build_quimb_network()
    shapes = [array.shape for array in arrays]
    compiled = functools.cache(lambda: cotengra.einsum_expression(equation, *shapes))
    warm_peers = {
        "opt_einsum": lambda: expression(*arrays),
        "cotengra": lambda: compiled()(*arrays),
        "quimb": lambda: peer_input.contract(all, output_inds=()),
    }
    print_row(f"{name}, warm", lambda: tnet.contract(net), warm_peers, compute_error)


def main() -> None:
    # In one process, so that the timeout can stop it.
    cotengra.presets.get_auto_optimizer().kwargs.update(parallel=False)
    print_header("Contraction")
    time_contraction("⟨a,b⟩ of 1000 cores, rank 8", build_ladder(1000, 8))
    time_contraction("16×16 Ising", build_ising(16, 16))
    time_contraction(
        "16×16 grid, bonds of 2", build_closed_network(tnet.patterns.grid((16, 16)), 2)
    )
    time_contraction("8×8 grid, bonds of 5", build_closed_network(tnet.patterns.grid((8, 8)), 5))
    time_contraction("13×21 Ising", build_ising(13, 21))
    time_contraction(
        "9×12 grid, bonds of 3, complex",
        build_closed_network(tnet.patterns.grid((9, 12)), 3, complex),
    )
    time_contraction("ring of 5, bonds of 4", build_closed_network(tnet.patterns.ring(5), 4))


if __name__ == "__main__":
    main()
