"""Loops that carry no mode are removed completely, in any gauge."""

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
from gauges import apply_dense_gauge
from oracle import build_ring, build_train, compute_relative_error, draw_gaussian

import tnet
from tnet import patterns


def draw_loop_matrix(rng, kind, size, dtype):
    if kind == "identity":
        return np.eye(size, dtype=dtype)
    if kind == "triangular":
        return (np.eye(size) + np.eye(size, k=1)).astype(dtype)
    matrix = draw_gaussian(rng, (size, size), dtype)
    return scipy.linalg.expm(matrix - matrix.conj().T) if kind == "unitary" else matrix


def add_block_diagonally(rings):
    cores = []
    for terms in zip(*map(tnet.cores, rings)):
        slices = zip(*[term.transpose(1, 0, 2) for term in terms])
        cores.append(np.stack([scipy.linalg.block_diag(*blocks) for blocks in slices], axis=1))
    return tnet.tensor_ring(cores)


def add_loop(net, names, rng, kind="gaussian", size=2):
    """Return `net` with the Kronecker product of a loop of matrices along the cycle `names`."""
    nodes = {name: (node.array, node.labels) for name, node in net.nodes.items()}
    bonds = [
        next(label for label in nodes[first][1] if label in nodes[second][1])
        for first, second in zip(names, [*names[1:], names[0]])
    ]
    for index, name in enumerate(names):
        array, labels = nodes[name]
        matrix = draw_loop_matrix(rng, kind, size, net.dtype)
        if labels.index(bonds[index - 1]) > labels.index(bonds[index]):
            matrix = matrix.T
        shape = [size if label in (bonds[index - 1], bonds[index]) else 1 for label in labels]
        nodes[name] = (np.kron(array, matrix.reshape(shape)), labels)
    return tnet.Network(nodes, net.outputs)


def assert_rounds_to(net, expected_bonds, rtol, max_error=1e-11):
    rounded, error = tnet.truncate(net, rtol=rtol)
    assert rounded.bonds == expected_bonds
    assert rounded.dtype == net.dtype
    assert compute_relative_error(rounded, net) <= max_error
    assert error <= max_error


@pytest.mark.parametrize("rtol", [None, 1e-8])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("kind", ["identity", "gaussian", "unitary", "triangular"])
@pytest.mark.parametrize(("ranks", "size"), [(3, 2), (2, 3), ([2, 4, 3, 2, 3], 4), (1, 2)])
def test_ring_loses_its_loop_in_any_gauge(rtol, dtype, kind, ranks, size):
    rng = np.random.default_rng(size)
    ring = build_ring(5, 4, ranks, dtype=dtype)
    net = add_loop(ring, list(ring.nodes), rng, kind, size)
    assert_rounds_to(net, ring.bonds, rtol)
    assert_rounds_to(apply_dense_gauge(net, 30, rng), ring.bonds, rtol)


@pytest.mark.parametrize("seed", range(4))
def test_loop_is_removed_in_single_precision(seed):
    rng = np.random.default_rng(seed)
    ring = build_ring(5, 4, 3, seed, np.float32)
    net = apply_dense_gauge(add_loop(ring, list(ring.nodes), rng, "unitary"), 5, rng)
    assert_rounds_to(net, ring.bonds, None, 1e-4)


@pytest.mark.parametrize("rtol", [None, 1e-6])
def test_grid_loses_the_loop_of_every_plaquette(rtol):
    rng = np.random.default_rng(0)
    grid = tnet.random(patterns.grid((3, 3)), 2, 2, rng=0)
    names = np.array(list(grid.nodes)).reshape(3, 3).tolist()
    net = grid
    for row, column in np.ndindex(2, 2):
        top = names[row][column : column + 2]
        bottom = names[row + 1][column : column + 2]
        net = add_loop(net, top + bottom[::-1], rng)
    assert_rounds_to(apply_dense_gauge(net, 10, rng), grid.bonds, rtol)


@pytest.mark.parametrize("cycle", [(0, 1, 2), (1, 2, 3), (0, 2, 1, 3)])
def test_complete_graph_loses_a_loop_along_any_cycle(cycle):
    rng = np.random.default_rng(0)
    plain = tnet.random(nx.complete_graph(4), 5, 2, rng=0)
    net = add_loop(plain, [list(plain.nodes)[index] for index in cycle], rng)
    assert_rounds_to(apply_dense_gauge(net, 10, rng), plain.bonds, None)


@pytest.mark.parametrize("rtol", [None, 1e-6])
def test_sum_of_one_ring_in_two_gauges_has_its_ranks(rtol):
    rng = np.random.default_rng(0)
    ring = build_ring(5, 4, 3)
    net = apply_dense_gauge(ring + 0.3 * apply_dense_gauge(ring, 10, rng), 10, rng)
    assert_rounds_to(net, ring.bonds, rtol)


def test_sum_of_different_rings_keeps_each_once_and_shares_one_bond():
    rng = np.random.default_rng(0)
    a = build_ring(5, 6, 3)
    b = build_ring(5, 6, 2, seed=1)
    net = apply_dense_gauge(add_block_diagonally([a, b, a]), 10, rng)
    rounded, _ = tnet.truncate(net)
    assert sorted(rounded.bonds.values()) == [3, 5, 5, 5, 5]
    assert compute_relative_error(rounded, net) < 1e-11


@pytest.mark.parametrize("rtol", [None, 1e-6])
def test_train_written_as_ring_returns_to_its_ranks(rtol):
    rng = np.random.default_rng(0)
    ring = tnet.tensor_ring(tnet.cores(build_train(5, 4, 3)))
    for net in (ring + ring, add_loop(ring, list(ring.nodes), rng, size=3)):
        assert_rounds_to(apply_dense_gauge(net, 10, rng), ring.bonds, rtol)


@pytest.mark.parametrize("kind", ["identity", "gaussian", "unitary"])
def test_loop_under_noise_is_removed_within_rtol(kind):
    rng = np.random.default_rng(0)
    ring = build_ring(5, 5, 3)
    cores = tnet.cores(add_loop(ring, list(ring.nodes), rng, kind))
    net = tnet.tensor_ring([x + 1e-5 * x.std() * rng.standard_normal(x.shape) for x in cores])
    assert tnet.truncate(net).network.bonds == net.bonds
    assert_rounds_to(net, ring.bonds, 1e-3, 1e-3)


@pytest.mark.parametrize(("node_count", "rank", "size"), [(100, 2, 2), (4, 25, 4)])
def test_long_ring_and_large_ring_lose_their_loop(node_count, rank, size):
    rng = np.random.default_rng(0)
    ring = build_ring(node_count, 6, rank)
    net = add_loop(ring, list(ring.nodes), rng, "unitary", size)
    rounded, error = tnet.truncate(apply_dense_gauge(net, 3, rng) * 1e200)
    assert rounded.bonds == ring.bonds
    assert error < 1e-11
    indices = rng.integers(6, size=(20, node_count))
    assert tnet.entries(rounded, indices) / 1e200 == pytest.approx(tnet.entries(net, indices))
