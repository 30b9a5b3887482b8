"""The dimension tree's equations against `numpy.einsum`, and its plan against brute force."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
from oracle import build_ring, build_shuffled_network, draw_gaussian

import tnet
from tnet import patterns
from tnet.contraction.operands import tag_bra
from tnet.fitting import dimension_plans, dimension_tree
from tnet.fitting.dimension_plans import ENTRY_COST, Branch, iterate_leaves, plan_dimension_tree
from tnet.fitting.dimension_tree import DimensionTree
from tnet.fitting.equations import group_labels
from tnet.graph.network import assemble_network
from tnet.graph.node import Node
from tnet.linalg.scaled import Rescaling, Scaled
from tnet.sweeping.context import SweepContext
from tnet.sweeping.schedules import build_schedule

PATTERNS = {
    "pair": patterns.ring(2),
    "ring": patterns.ring(5),
    "long ring": patterns.ring(11),
    "grid": patterns.grid((2, 3)),
    "large grid": patterns.grid((3, 3)),
    "inner node": patterns.wheel(4),
    "hyperedge": patterns.cp(4),
    "large hyperedge": patterns.cp(10),
    "shared outputs": patterns.convolution(5, 2, 1),
}


def build_network(pattern, dtype, rng):
    mode_count = len(tnet.random(pattern, 2, 1).outputs)
    shape = rng.integers(2, 4 if mode_count < 8 else 3, mode_count).tolist()
    ranks = rng.integers(2, 4, len(tnet.random(pattern, 2, 1).bonds)).tolist()
    return tnet.random(pattern, shape, ranks, rng, dtype)


def contract_operands(operands, output):
    labels = dict.fromkeys(label for _, labels in operands for label in labels)
    index = {label: k for k, label in enumerate(labels)}
    arguments = [x for array, labels in operands for x in (array, [index[k] for k in labels])]
    return np.einsum(*arguments, [index[k] for k in output], optimize=("greedy", 10**8))


def assert_equations_match_einsum(tree, nodes, name, structure, x):
    others = [node for key, node in nodes.items() if key != name]
    conjugates = [(node.array.conj(), node.labels) for node in others]
    expected = contract_operands([(x, structure.outputs), *conjugates], nodes[name].labels)
    np.testing.assert_allclose(tree.project_array(name).align_mantissa(0), expected, atol=1e-10)
    groups = group_labels(structure, name)
    bras = [
        (array, [k if k in structure.outputs else tag_bra(k) for k in labels])
        for array, labels in conjugates
    ]
    labels = [*groups.shared_outputs, *map(tag_bra, groups.bonds), *groups.bonds]
    factor_labels = [k for k in structure.outputs if k not in groups.legs]
    kets = [(node.array, node.labels) for node in others]
    factor = contract_operands(kets, [*factor_labels, *groups.bonds])
    bra_labels = [*factor_labels, *map(tag_bra, groups.bonds)]
    operands = [
        (factor, [*factor_labels, *groups.bonds]),
        (contract_operands(bras, bra_labels), bra_labels),
    ]
    expected = contract_operands(operands, labels)
    gram = tree.compute_gram(name, labels).align_mantissa(0)
    np.testing.assert_allclose(gram, expected, atol=1e-10 * abs(expected).max())


def set_form(tree, uses_gram):
    if isinstance(tree, int):
        return tree
    return Branch(set_form(tree.first, uses_gram), set_form(tree.second, uses_gram), uses_gram)


@pytest.mark.parametrize("form", ["planned", "gram", "factor"])
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_the_equations_match_einsum_while_nodes_change(pattern, dtype, form, monkeypatch):
    rng = np.random.default_rng(0)
    net = build_network(pattern, dtype, rng)
    if form != "planned":
        plan = plan_dimension_tree(net)
        plan = plan._replace(root=set_form(plan.root, form == "gram"))
        monkeypatch.setattr(dimension_tree, "plan_dimension_tree", lambda _: plan)
    x = draw_gaussian(rng, net.shape, dtype)
    nodes = dict(net.nodes)
    context = SweepContext(nodes, net.structure, build_schedule(net, n_sites=1))
    tree = DimensionTree(Scaled(x / 8, 3), Rescaling.LAZY, context)
    for name in rng.permutation(list(nodes)).tolist():
        assert_equations_match_einsum(tree, nodes, name, net.structure, x)
        array = nodes[name].array
        nodes[name] = Node(array * (1 + draw_gaussian(rng, array.shape, dtype)), nodes[name].labels)
        tree.invalidate_nodes([name])


def measure_subset(net, names):
    """Return the products of the sizes of the outputs of `names`, and of the bonds that leave."""
    edges = [(label, edge) for label, edge in net.edges.items() if names & set(edge.nodes)]
    modes = [edge.size for label, edge in edges if label in net.outputs]
    cut = [x.size for label, x in edges if label not in net.outputs and set(x.nodes) - names]
    return float(math.prod(modes)), float(math.prod(cut))


def list_tree_costs(net, names, has_gram):
    """Return the cost of every binary tree over `names`, in every sequence of the two forms."""
    modes, cut = measure_subset(net, names)
    outer_modes = measure_subset(net, set(net.nodes) - names)[0]
    conversion_cost = 0 if has_gram else outer_modes * cut * (cut / 2 + ENTRY_COST)
    if len(names) == 1:
        return [conversion_cost + cut**3 / 3 + (ENTRY_COST + 3 * modes) * cut**2]
    costs = []
    others = sorted(names)[1:]
    forms = [True] if has_gram else [False] if names == set(net.nodes) else [False, True]
    for count in range(1, len(names)):
        for part in map(set, itertools.combinations(others, count)):
            sizes = np.array([measure_subset(net, x) for x in (names, part, names - part)])
            gram_cost, factor_cost = dimension_plans._estimate_split(*sizes.T, 0, 1, 2, outer_modes)
            for uses_gram in forms:
                cost = conversion_cost + gram_cost if uses_gram else factor_cost
                halves = [list_tree_costs(net, x, uses_gram) for x in (part, names - part)]
                costs += [cost + first + second for first, second in itertools.product(*halves)]
    return costs


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("pattern", [patterns.ring(5), patterns.complete(4), patterns.wheel(4)])
def test_the_plan_has_the_least_cost_of_all_trees(pattern, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 30, len(tnet.random(pattern, 2, 1).outputs)).tolist()
    net = build_shuffled_network(rng, pattern, shape)
    expected = min(list_tree_costs(net, set(net.nodes), False))
    max_penalty = dimension_plans.TRANSPOSITION_COST * math.prod(shape)
    assert expected * (1 - 1e-9) <= plan_dimension_tree(net).cost <= expected + max_penalty
    monkeypatch.setattr(dimension_plans, "TRANSPOSITION_COST", 0)
    monkeypatch.setattr(dimension_plans, "_plan_labels", dimension_plans._plan_labels.__wrapped__)
    assert plan_dimension_tree(tnet.Network(net.nodes, net.outputs)).cost == pytest.approx(expected)


def test_among_equal_roots_the_plan_takes_one_that_needs_no_transposition():
    root = plan_dimension_tree(build_ring(6, 10, 4)).root
    assert sorted(iterate_leaves(root.first)) == [0, 1, 2]


@pytest.mark.parametrize("node_count", [1, 2, 8, 9, 40])
def test_the_plan_has_each_node_once(node_count):
    for net in build_ring(node_count, 2, 2), tnet.random(nx.empty_graph(node_count), 2, 1):
        plan = plan_dimension_tree(assemble_network(dict(net.nodes), net.outputs))
        assert sorted(iterate_leaves(plan.root)) == list(range(node_count))
        assert 0 < plan.cost < math.inf
