"""Seeded closed networks on which a boundary sweep misjudges its own error."""

import networkx as nx
import numpy as np

import tnet


def build_spin_model(graph, couplings, beta, fields=()):
    """Return a label for each spin, and Boltzmann weights for each edge and each field."""
    signs = np.array([1, -1])
    nodes = {
        f"{a}-{b}": (np.exp(beta * coupling * np.outer(signs, signs)), [a, b])
        for (a, b), coupling in zip(graph.edges, couplings)
    }
    nodes |= {f"{a}": (np.exp(beta * field * signs), [a]) for a, field in zip(graph, fields)}
    return tnet.Network(nodes, outputs=[])


def draw_grid(rng):
    return nx.grid_2d_graph(*rng.integers(6, 11, 2).tolist())


def draw_cold_glass(rng):
    graph = draw_grid(rng)
    return build_spin_model(graph, rng.choice([-1, 1], graph.size()), rng.choice([3, 5, 10, 20]))


def draw_gaussian_glass(rng):
    graph = draw_grid(rng)
    beta = 10 ** rng.uniform(-0.5, 1)
    return build_spin_model(graph, rng.normal(size=graph.size()), beta, rng.normal(size=len(graph)))


def draw_warm_glass(rng):
    graph = draw_grid(rng)
    return build_spin_model(graph, rng.choice([-1, 1], graph.size()), rng.uniform(0.3, 1.5))


def draw_ferromagnet(rng):
    graph = draw_grid(rng)
    return build_spin_model(graph, np.ones(graph.size()), rng.uniform(0.2, 1))


def draw_antiferromagnet(rng):
    """Draw a frustrated model that is symmetric under reversal of the sweep."""
    graph = nx.triangular_lattice_graph(*rng.integers(5, 10, 2).tolist())
    return build_spin_model(graph, -np.ones(graph.size()), rng.choice([0.5, 3, 10]))


def draw_opposed_fields(rng):
    """Draw a cold ferromagnet whose two halves prefer opposite signs, almost equally."""
    graph = draw_grid(rng)
    fields = np.sign(np.arange(len(graph)) - len(graph) / 2 + 0.25) * rng.uniform(0.05, 0.3)
    return build_spin_model(graph, np.ones(graph.size()), rng.choice([2, 5, 10]), fields)


def draw_nonplanar_glass(rng):
    graphs = [nx.random_regular_graph(3, 40, seed=rng), nx.grid_graph((3, 3, 4))]
    graph = graphs[rng.integers(2)]
    return build_spin_model(graph, rng.choice([-1, 1], graph.size()), rng.choice([0.3, 1, 3]))


def draw_closed_network(pattern, rng, offset, dtype=float):
    """Draw a network of rank 3 without outputs, whose entries have mean `offset` and variance 1."""
    net = tnet.random(pattern, 1, 3, rng, dtype)
    net = net.select(dict.fromkeys(net.outputs, 0))
    nodes = {
        name: (node.array / node.array.std() + offset, node.labels)
        for name, node in net.nodes.items()
    }
    return tnet.Network(nodes)


def draw_random_grid(rng, offset, dtype=float):
    return draw_closed_network(tnet.patterns.grid(rng.integers(5, 8, 2)), rng, offset, dtype)


def draw_signed_grid(rng):
    return draw_random_grid(rng, rng.choice([0, 0.3, 1]), rng.choice([float, complex]))


def draw_constrained_grid(rng):
    """Draw entries of 0 and 1, such that the all-zero configuration has weight 1."""
    nodes = {}
    for name, node in draw_random_grid(rng, 0).nodes.items():
        array = 1.0 * (node.array > 0.6)
        array[(0,) * array.ndim] = 1
        nodes[name] = (array, node.labels)
    return tnet.Network(nodes)


FAMILIES = [
    draw_cold_glass,
    draw_gaussian_glass,
    draw_warm_glass,
    draw_ferromagnet,
    draw_cold_glass,
    draw_antiferromagnet,
    draw_opposed_fields,
    draw_nonplanar_glass,
    draw_signed_grid,
    draw_constrained_grid,
]


def draw_problem(seed):
    """Draw a network, and a rank for its boundary."""
    rng = np.random.default_rng(seed)
    return FAMILIES[seed % len(FAMILIES)](rng), int(rng.choice([1, 2, 4, 8, 16, 32, 64]))


def compute_partition_error(result, exact):
    """Return the relative error of a scalar network. It and the `Scaled` may exceed any float."""
    value = tnet.contract_scaled(result)
    ratio = value.mantissa / exact.mantissa * 2.0 ** min(value.exponent - exact.exponent, 900)
    return float(abs(ratio - 1).sum())
