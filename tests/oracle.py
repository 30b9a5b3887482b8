"""Dense NumPy as the oracle, and seeded random inputs."""

import inspect
import operator
import os

import networkx as nx
import numpy as np
from hypothesis import strategies as st

import tnet

seeds = st.integers(0, 2**32).map(np.random.default_rng)
dtypes = st.sampled_from([float, complex])


def contract_with_einsum(net, precision=float):
    """The value by `numpy.einsum` alone, in at least this precision."""
    index = {label: k for k, label in enumerate(net.edges)}
    operands = []
    for node in net.nodes.values():
        array = np.asarray(node.array)
        operands += [
            array.astype(np.result_type(array, precision)),
            [index[k] for k in node.labels],
        ]
    value = np.einsum(*operands, [index[k] for k in net.outputs], optimize=("greedy", 10**8))
    return value * 2.0**net.exponent


def compute_relative_error(approximation, exact):
    """The relative error in the Frobenius norm."""
    a, b = (
        contract_with_einsum(x) if isinstance(x, tnet.Network) else x
        for x in (approximation, exact)
    )
    assert np.shape(a) == np.shape(b)
    return np.linalg.norm(np.ravel(a - b)) / (np.linalg.norm(np.ravel(b)) or 1)


def draw_gaussian(rng, shape, dtype=float):
    array = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        array = array + 1j * rng.standard_normal(shape)
    return np.asarray(array, dtype)


def build_hypergraph(rng, dtype=float, max_nodes=7):
    """Any graph: traces, hyperedges, scalars, parallel edges, size-1 and shared outputs."""
    sizes = {f"l{k}": int(rng.integers(1, 4)) for k in range(rng.integers(1, 10))}
    nodes = {}
    for k in range(rng.integers(1, max_nodes + 1)):
        labels = [str(label) for label in rng.choice(list(sizes), rng.integers(0, 5))]
        nodes[f"n{k}"] = (draw_gaussian(rng, [sizes[label] for label in labels], dtype), labels)
    used = sorted({label for _, labels in nodes.values() for label in labels})
    return tnet.Network(nodes, [used[k] for k in rng.permutation(len(used)) if rng.random() < 0.4])


def build_tree_pattern(rng, max_nodes=7):
    """A random tree whose nodes hold zero, one or two modes, in shuffled order."""
    n = int(rng.integers(1, max_nodes + 1))
    graph = nx.random_labeled_tree(n, seed=int(rng.integers(2**31)))
    owners = rng.permutation([*rng.integers(0, n, 2), *(k for k in graph if graph.degree[k] < 2)])
    for node in graph:
        graph.nodes[node]["modes"] = np.flatnonzero(owners == node).tolist()
    return graph, [int(size) for size in rng.integers(2, 5, len(owners))]


def build_shuffled_network(rng, pattern, shape, dtype=float, max_rank=5):
    """Random ranks, and every node's axes in a random order."""
    ranks = rng.integers(1, max_rank + 1, pattern.number_of_edges())
    net = tnet.random(pattern, shape, ranks, rng, dtype)
    nodes = {}
    for name, node in net.nodes.items():
        axes = rng.permutation(len(node.labels))
        nodes[name] = (node.array.transpose(axes), [node.labels[k] for k in axes])
    return tnet.Network(nodes, net.outputs)


def build_tree(rng, dtype=float):
    return build_shuffled_network(rng, *build_tree_pattern(rng), dtype)


def build_train(n, size, rank, seed=0, dtype=float):
    return tnet.random(tnet.patterns.chain(n), size, rank, seed, dtype)


def build_ring(n, size, rank, seed=0, dtype=float):
    return tnet.random(tnet.patterns.ring(n), size, rank, seed, dtype)


def build_matrix_with_spectrum(rng, rows, columns, values, dtype=float):
    u = np.linalg.qr(draw_gaussian(rng, (rows, len(values)), dtype))[0]
    v = np.linalg.qr(draw_gaussian(rng, (columns, len(values)), dtype))[0]
    return ((u * values) @ v.conj().T).astype(dtype)


def assert_marks_are_true(net):
    for node in net.nodes.values():
        if node.isometry is not None:
            array = np.moveaxis(np.asarray(node.array), node.labels.index(node.isometry), -1)
            matrix = array.reshape(-1, array.shape[-1])
            gram = matrix.conj().T @ matrix
            np.testing.assert_allclose(gram, np.eye(len(gram)), atol=3e3 * np.finfo(gram.dtype).eps)


def compute_textbook_tt_error(x, rank):
    """The error of the plain algorithm with LAPACK's SVD."""
    rest = x.reshape(1, -1).astype(np.result_type(x, float))
    discarded_weight = 0.0
    for size in x.shape[:-1]:
        _, s, vh = np.linalg.svd(rest.reshape(len(rest) * size, -1), full_matrices=False)
        discarded_weight += np.sum(s[rank:] ** 2)
        rest = s[:rank, None] * vh[:rank]
    return np.sqrt(discarded_weight) / np.linalg.norm(x)


def list_public_calls():
    """The names of the public functions, sorted."""
    names = [*tnet.__all__, *[f"learn.{name}" for name in tnet.learn.__all__]]
    return sorted(name for name in names if inspect.isfunction(operator.attrgetter(name)(tnet)))


def list_seeds(quick_count, long_count):
    """The seeds of a calibration, of which there are more under `HYPOTHESIS_PROFILE=long`."""
    return range(long_count if os.environ.get("HYPOTHESIS_PROFILE") == "long" else quick_count)


def count_misjudged(pairs):
    """How many estimates are over ten times too low. None may call a large error small."""
    assert not [(estimate, true) for estimate, true in pairs if estimate < 1e-3 and true > 0.1]
    # Below 1e-13 the oracle's own rounding error decides.
    return sum(true > max(10 * estimate, 1e-13) for estimate, true in pairs)
