"""Algebra on trains, and decompositions."""

import functools
import operator

import numpy as np
import quimb.tensor as qtn
import teneva
import tntorch
import torchtt
from peers import (
    build_noisy_array,
    build_train,
    promote_to_double,
    to_quimb_train,
    to_tntorch,
    to_torchtt,
)
from tensorly import decomposition
from tt_svd import build_peer_jobs as build_tt_svd_peers

import tnet
from cases import Workload, register_case

DENSE = "{} × 9^{}, rank {}"


def build_similar_trains(n, size, rank, dtype):
    """Two trains with a large overlap."""
    a, b = (build_train(n, size, rank, seed, dtype) for seed in (0, 1))
    return a, tnet.tensor_train([x + y / n for x, y in zip(tnet.cores(a), tnet.cores(b))])


def convert_to_peers(*nets):
    """The networks as teneva, torchTT, tntorch and quimb have them."""
    return (
        [form(net) for net in nets] for form in (tnet.cores, to_torchtt, to_tntorch, to_quimb_train)
    )


def compute_overlap(a, b):
    """⟨a, b⟩ by plain NumPy, in double precision."""
    environment = np.ones((1, 1))
    for x, y in zip(tnet.cores(promote_to_double(a)), tnet.cores(promote_to_double(b))):
        environment = np.tensordot(x.conj(), np.tensordot(environment, y, 1), [(0, 1), (0, 1)])
    return environment[0, 0]


def build_binary_workload(operation, teneva_function, a, b):
    lists, torch_tts, torch_tns, _ = convert_to_peers(a, b)
    peers = {
        "teneva": lambda: teneva_function(*lists),
        "torchTT": lambda: operation(*torch_tts),
        "tntorch": lambda: operation(*torch_tns),
    }
    return Workload(
        lambda: operation(a, b), peers, operation(promote_to_double(a), promote_to_double(b))
    )


@register_case("a + b")
def prepare_sum(n, size, rank, dtype):
    return build_binary_workload(
        operator.add, teneva.add, *build_similar_trains(n, size, rank, dtype)
    )


@register_case("a * b", large=(37, 6, 11))
def prepare_product(n, size, rank, dtype):
    return build_binary_workload(
        operator.mul, teneva.mul, *build_similar_trains(n, size, rank, dtype)
    )


@register_case("2.5 * a")
def prepare_scalar_product(n, size, rank, dtype):
    return build_binary_workload(
        lambda a, _: 2.5 * a,
        lambda a, _: teneva.mul(2.5, a),
        *build_similar_trains(n, size, rank, dtype),
    )


@register_case("inner")
def prepare_inner(n, size, rank, dtype):
    _, (s, t), (u, v), (x, y) = convert_to_peers(
        *(nets := build_similar_trains(n, size, rank, dtype))
    )
    peers = {
        "torchTT": lambda: torchtt.dot(t, s),
        "tntorch": lambda: tntorch.dot(u, v),
        "quimb": lambda: x.H @ y,
    }
    return Workload(lambda: tnet.inner(*nets), peers, compute_overlap(*nets))


@register_case("norm, log_norm")
def prepare_norm(n, size, rank, dtype):
    _, [s], [u], [x] = convert_to_peers(a := build_train(n, size, rank, 0, dtype))
    peers = {"torchTT": s.norm, "tntorch": u.norm, "quimb": x.norm}
    return Workload(lambda: tnet.norm(a), peers, abs(compute_overlap(a, a)) ** 0.5)


@register_case("distance")
def prepare_distance(n, size, rank, dtype):
    _, (s, t), (u, v), (x, y) = convert_to_peers(
        *(nets := build_similar_trains(n, size, rank, dtype))
    )
    peers = {
        "torchTT": lambda: (s - t).norm(),
        "tntorch": lambda: tntorch.dist(u, v),
        "quimb": lambda: x.distance(y),
    }
    difference = promote_to_double(nets[0]) - promote_to_double(nets[1])
    return Workload(
        lambda: tnet.distance(*nets), peers, abs(compute_overlap(*[difference] * 2)) ** 0.5
    )


@register_case("entries", (5, 3, 4), (3000, 6, 44), "{} entries of 17 cores of {}, rank {}")
def prepare_entries(n, size, rank, dtype):
    [cores], [s], [u], _ = convert_to_peers(a := build_train(17, size, rank, 0, dtype))
    indices = np.random.default_rng(0).integers(size, size=(n, 17))
    peers = {
        "teneva": lambda: teneva.get_many(cores, indices),
        "torchTT": lambda: s.apply_mask(indices),
        "tntorch": lambda: u[indices].torch(),
    }
    return Workload(
        lambda: tnet.entries(a, indices), peers, tnet.entries(promote_to_double(a), indices)
    )


def build_rounding_peers(build, rank, *nets):
    """`build(module, operands)` makes what is then rounded, with that module's `add` or `mul`."""
    lists, torch_tts, _, _ = convert_to_peers(*nets)
    return {
        "teneva": lambda: teneva.truncate(build(teneva, lists), 1e-16, rank),
        "torchTT": lambda: build(operator, torch_tts).round(1e-16, rank),
    }


@register_case("truncate")
def prepare_truncate(n, size, rank, dtype):
    net = build_train(n, size, rank, 0, dtype, decay=0.8)
    peers = build_rounding_peers(lambda _, nets: nets[0], rank // 2, net)
    return Workload(lambda: tnet.truncate(net, rank // 2), peers, net)


@register_case("truncate, a ring", (4, 3, 2), (13, 6, 5))
def prepare_ring_truncation(n, size, rank, dtype):
    ring = tnet.random(tnet.patterns.ring(n), size, rank, 0, dtype)
    twice = ring + ring
    return Workload(lambda: tnet.truncate(twice, rtol=1e-4), {}, twice)


@register_case("reorder_nodes", large=(37, 6, 11))
def prepare_reordering(n, size, rank, dtype):
    net = build_train(n, size, rank, 0, dtype)
    order = sorted(range(n), key=lambda k: k ^ 1)
    return Workload(lambda: tnet.reorder_nodes(net, order), {})


@register_case("search_topology, a tree", (3, 3, 2), (11, 4, 4), DENSE)
def prepare_tree_search(first_size, count, rank, dtype):
    shape = [first_size] + [9] * count
    x = build_noisy_array(tnet.patterns.binary_tree(count + 1), shape, rank, 1e-3, dtype)
    return Workload(lambda: tnet.search_topology(x, 1e-2, family="tree").network, {}, x)


@register_case("rounded_sum", (5, 3, 4), (17, 6, 22), "seven of {} cores of {}, rank {}")
def prepare_rounded_sum(n, size, rank, dtype):
    terms = [build_train(n, size, rank, seed, dtype, decay=0.7) * 0.3**seed for seed in range(7)]
    peers = build_rounding_peers(
        lambda module, nets: functools.reduce(module.add, nets), rank, *terms
    )
    return Workload(lambda: tnet.rounded_sum(terms, rank), peers, sum(terms))


@register_case("rounded_product", (5, 3, 3), (17, 6, 13))
def prepare_rounded_product(n, size, rank, dtype):
    a, b = (build_train(n, size, rank, seed, dtype, decay=0.6) * size ** (n / 4) for seed in (0, 1))
    peers = build_rounding_peers(lambda module, nets: module.mul(*nets), 2 * rank, a, b)
    return Workload(lambda: tnet.rounded_product(a, b, 2 * rank), peers, a * b)


def build_shape(first, order):
    return [first, *[9] * order]


@register_case("tt_svd", (4, 2, 3), (11, 5, 13), DENSE)
def prepare_tt_svd(first, order, rank, dtype):
    x = build_noisy_array(
        tnet.patterns.chain(order + 1), build_shape(first, order), rank, 1e-3, dtype
    )
    return Workload(lambda: tnet.tt_svd(x, rank), build_tt_svd_peers(x, rank, None), x)


@register_case("tr_svd", (4, 2, 2), (11, 5, 3), DENSE)
def prepare_tr_svd(first, order, rank, dtype):
    x = build_noisy_array(
        tnet.patterns.ring(order + 1), build_shape(first, order), rank, 1e-3, dtype
    )
    peers = {"TensorLy": lambda: decomposition.tensor_ring(x, rank)}
    return Workload(lambda: tnet.tr_svd(x, rank), peers, x)


@register_case("decompose, a star", (4, 2, 3), (11, 5, 4), DENSE)
def prepare_tucker(first, order, rank, dtype):
    x = build_noisy_array(
        star := tnet.patterns.star(order + 1), build_shape(first, order), rank, 1e-3, dtype
    )
    peers = {"TensorLy": lambda: decomposition.tucker(x, [rank] * x.ndim, n_iter_max=1)}
    return Workload(lambda: tnet.decompose(x, star, rank), peers, x)


@register_case("decompose, a ring", (4, 2, 2), (11, 5, 3), DENSE)
def prepare_ring_decomposition(first, order, rank, dtype):
    x = build_noisy_array(
        ring := tnet.patterns.ring(order + 1), build_shape(first, order), rank, 1e-2, dtype
    )
    peers = {
        "TensorLy": lambda: decomposition.tensor_ring_als(x, rank, "normal_eq", random_state=0)
    }
    return Workload(lambda: tnet.decompose(x, ring, rank), peers, x)


@register_case("fit, to an array", (4, 2, 2), (11, 5, 4), DENSE + ", 20 sweeps")
def prepare_fit(first, order, rank, dtype):
    x = build_noisy_array(
        ring := tnet.patterns.ring(order + 1), build_shape(first, order), rank, 0.3, dtype
    )
    start = tnet.random(ring, x.shape, rank, 2, dtype)
    options = {"tol": 0, "random_state": 0}
    peers = {"TensorLy": lambda: decomposition.tensor_ring_als(x, rank, "normal_eq", 20, **options)}
    return Workload(lambda: tnet.fit(start, x, n_sweeps=20), peers, x)


@register_case(
    "fit, to a network", (5, 3, 4), (17, 6, 22), "{} cores of {}, rank {} to half, 2 sweeps"
)
def prepare_fit_to_network(n, size, rank, dtype):
    target = build_train(n, size, rank, 0, dtype, decay=0.6)
    start = build_train(n, size, rank // 2, 1, dtype)
    peer_input = to_quimb_train(target)
    guess = to_quimb_train(start)
    options = {"method": "fit", "bsz": 1, "max_iterations": 4, "tn_fit": guess, "cutoff": 0.0}
    peers = {"quimb": lambda: qtn.tensor_network_1d_compress(peer_input, rank // 2, **options)}
    return Workload(lambda: tnet.fit(start, target, n_sweeps=2), peers, target)
