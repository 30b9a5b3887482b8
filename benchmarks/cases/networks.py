"""Building, editing, contracting and rewriting networks."""

import cotengra
import numpy as np
import opt_einsum
import quimb.tensor as qtn
import teneva
import tensorly
import torchtt
from peers import build_train, promote_to_double, to_quimb_train, to_tntorch, to_torchtt

import tnet
from cases import Workload, register_case

GRID = "{} × {} grid, bonds of {}"


def build_grid(rows, columns, rank, dtype):
    """A closed grid of positive entries, whose value is near 1."""
    net = tnet.random(tnet.patterns.grid((rows, columns)), 1, rank, rng=0, dtype=dtype)
    net = net.select(dict.fromkeys(net.outputs, 0))
    nodes = {
        name: ((1 + node.array / node.array.std()) / node.array.size**0.5, node.labels)
        for name, node in net.nodes.items()
    }
    return tnet.Network(nodes)


@register_case("Network, tensor_train")
def prepare_construction(n, size, rank, dtype):
    net = build_train(n, size, rank, 0, dtype)
    nodes = {name: (node.array.copy(), node.labels) for name, node in net.nodes.items()}
    peers = {"quimb": lambda: qtn.TensorNetwork([qtn.Tensor(*node) for node in nodes.values()])}
    return Workload(lambda: tnet.Network(nodes), peers)


@register_case("random")
def prepare_random(n, size, rank, dtype):
    chain = tnet.patterns.chain(n)
    peers = {"quimb": lambda: qtn.MPS_rand_state(n, rank, size, dtype=dtype)}
    return Workload(lambda: tnet.random(chain, size, rank, 0, dtype), peers)


@register_case("select, rename, conj")
def prepare_edits(n, size, rank, dtype):
    peer_input = tnet.to_quimb(net := build_train(n, size, rank, 0, dtype))
    peers = {"quimb": lambda: peer_input.isel({"i1": 0}).reindex({"i2": "x"}).conj()}
    return Workload(lambda: net.select({"i1": 0}).rename(labels={"i2": "x"}).conj(), peers)


@register_case("join")
def prepare_join(n, size, rank, dtype):
    a, b = (build_train(n, size, rank, seed, dtype) for seed in (0, 1))
    x = tnet.to_quimb(a)
    y = tnet.to_quimb(b)
    return Workload(lambda: tnet.join(a, b), {"quimb": lambda: x & y})


@register_case("contract, a train", (3, 4, 3), (7, 7, 21), "modes of {} × {}^6, rank {}")
def prepare_dense_contraction(first, size, rank, dtype):
    shape = [first, *[size] * (6 if size > 4 else 3)]
    net = tnet.random(tnet.patterns.chain(len(shape)), shape, rank, 0, dtype)
    cores = tnet.cores(net)
    peer_input = to_torchtt(net)
    other = to_tntorch(net)
    peers = {
        "TensorLy": lambda: tensorly.tt_to_tensor(cores),
        "teneva": lambda: teneva.full(cores),
        "torchTT": peer_input.full,
        "tntorch": other.torch,
    }
    return Workload(
        lambda: tnet.contract(net), peers, tensorly.tt_to_tensor(tnet.cores(promote_to_double(net)))
    )


@register_case("contract, a grid", (3, 3, 3), (11, 7, 4), GRID)
def prepare_grid_contraction(rows, columns, rank, dtype):
    equation, arrays = tnet.to_einsum(net := build_grid(rows, columns, rank, dtype))
    shapes = [array.shape for array in arrays]
    peer_input = tnet.to_quimb(net)
    first = opt_einsum.contract_expression(equation, *shapes)
    peers = {
        "opt_einsum": lambda: first(*arrays),
        "cotengra": lambda: cotengra.einsum(equation, *arrays),
        "quimb": lambda: peer_input.contract(all),
    }
    return Workload(lambda: tnet.contract(net), peers, tnet.contract(promote_to_double(net)))


@register_case("contract_scaled", (3, 3, 3), (23, 9, 2), GRID)
def prepare_contract_scaled(rows, columns, rank, dtype):
    peer_input = tnet.to_quimb(net := build_grid(rows, columns, rank, dtype))

    def run_quimb():
        mantissa, exponent = peer_input.contract(all, strip_exponent=True)
        return mantissa * 10.0**exponent

    exact = tnet.contract(promote_to_double(net))
    return Workload(lambda: tnet.contract_scaled(net).value(), {"quimb": run_quimb}, exact)


@register_case("plan", (3, 3, 3), (23, 9, 2), GRID, "d")
def prepare_plan(rows, columns, rank, dtype):
    equation, arrays = tnet.to_einsum(net := build_grid(rows, columns, rank, dtype))
    peers = {"opt_einsum": lambda: opt_einsum.contract_path(equation, *arrays)}
    return Workload(lambda: (tnet.clear_plan_cache(), tnet.plan(net)), peers)


@register_case("environment", (3, 3, 3), (11, 5, 4), GRID)
def prepare_environment(rows, columns, rank, dtype):
    peer_input = tnet.to_quimb(net := build_grid(rows, columns, rank, dtype))
    labels = net.nodes["G1_1"].labels
    exact = tnet.environment(promote_to_double(net), "G1_1")
    peers = {
        "quimb": lambda: peer_input.select("G1_1", "!any").contract(all, output_inds=labels).data
    }
    return Workload(lambda: tnet.environment(net, "G1_1"), peers, exact)


@register_case("contract_approximately", (4, 4, 2), (13, 11, 3), GRID + ", at rank 18")
def prepare_approximate_contraction(rows, columns, rank, dtype):
    """quimb is as accurate at rank 9, since its bonds triple before it truncates them."""
    peer_input = tnet.to_quimb(net := build_grid(rows, columns, rank, dtype))
    for name in net.nodes:
        row, column = name[1:].split("_")
        peer_input[name].modify(tags=[f"I{row},{column}", f"X{row}", f"Y{column}"])
    ids = {"site_tag_id": "I{},{}", "x_tag_id": "X{}", "y_tag_id": "Y{}"}
    peer_input.view_as_(qtn.TensorNetwork2D, Lx=rows, Ly=columns, **ids)
    peers = {"quimb": lambda: peer_input.contract_boundary(9)}
    exact = tnet.contract(promote_to_double(net))
    return Workload(lambda: tnet.contract(tnet.contract_approximately(net, 18)[0]), peers, exact)


@register_case("merge")
def prepare_merge(n, size, rank, dtype):
    peer_input = tnet.to_quimb(net := build_train(n, size, rank, 0, dtype))
    peers = {"quimb": lambda: peer_input.contract_tags(["G1", "G2"])}
    return Workload(lambda: tnet.merge(net, "G1", "G2"), peers)


@register_case("split")
def prepare_split(n, size, rank, dtype):
    """At the orthogonality centre, where the peer's split is as good."""
    k = n // 2
    name = f"G{n // 2}"
    net = tnet.orthogonalize(build_train(n, size, rank, 0, dtype, decay=0.8), name)
    net = tnet.merge(net, name, f"G{k + 1}", name)
    left = [f"r{k - 1}", f"i{k}"]
    peer_input = tnet.to_quimb(net)

    def run_quimb():
        (other := peer_input.copy()).split_tensor(name, left, max_bond=rank // 2, cutoff=0.0)
        return other

    def compute_error(result):
        other = result[0] if isinstance(result, tuple) else tnet.from_quimb(result, net.outputs)
        return tnet.distance(promote_to_double(other), promote_to_double(net)) / tnet.norm(net)

    return Workload(
        lambda: tnet.split(net, name, left, rank // 2), {"quimb": run_quimb}, compute_error
    )


@register_case("qr")
def prepare_qr(n, size, rank, dtype):
    net = build_train(n, size, rank, 0, dtype)
    cores = tnet.cores(net)
    peer_input = to_quimb_train(net)

    def run_quimb():
        (other := peer_input.copy()).left_canonize_site(2)
        return other

    peers = {"quimb": run_quimb, "teneva": lambda: teneva.orthogonalize_left(cores, 2)}
    return Workload(lambda: tnet.qr(net, "r2", "G3"), peers, net)


@register_case("orthogonalize")
def prepare_orthogonalize(n, size, rank, dtype):
    net = build_train(n, size, rank, 0, dtype)
    cores = tnet.cores(net)
    peer_input = to_quimb_train(net)
    other = to_torchtt(net)
    peers = {
        "quimb": peer_input.left_canonicalize,
        "teneva": lambda: teneva.orthogonalize(cores),
        "torchTT": lambda: torchtt._decomposition.lr_orthogonal(other.cores, other.R, False)[0],
    }
    return Workload(lambda: tnet.orthogonalize(net, f"G{n - 1}"), peers, net)


@register_case("svd")
def prepare_svd(n, size, rank, dtype):
    peer_input = to_quimb_train(net := build_train(n, size, rank, 0, dtype))
    bond = f"r{n // 2}"
    peers = {"quimb": lambda: peer_input.copy().singular_values(n // 2 + 1)}
    return Workload(
        lambda: tnet.svd(net, bond)[1], peers, tnet.svd(promote_to_double(net), bond)[1]
    )


@register_case("spectra")
def prepare_spectra(n, size, rank, dtype):
    peer_input = to_quimb_train(net := build_train(n, size, rank, 0, dtype))

    def run_quimb():
        other = peer_input.copy()
        info = {}
        return [other.singular_values(k, info=info) for k in range(1, n)][n // 2]

    exact = tnet.svd(promote_to_double(net), f"r{n // 2}")[1]
    return Workload(lambda: tnet.spectra(net)[f"r{n // 2}"], {"quimb": run_quimb}, exact)


@register_case("sweep")
def prepare_sweep(n, size, rank, dtype):
    net = build_train(n, size, rank, 0, dtype)
    return Workload(lambda: tnet.sweep(net, lambda step: np.conj(step.array), max_rank=rank), {})
