"""The order of `bonds`, in which a `max_rank` list applies."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import build_ring, build_train, compute_relative_error, contract_with_einsum, seeds

import tnet


def build_operator(node_count, size, rank):
    ranks = [1, *[rank] * (node_count - 1), 1]
    return tnet.tt_matrix([np.ones((left, size, size, right)) for left, right in pairwise(ranks)])


def list_rank_bonds(net):
    """Return the bonds between cores, without the outputs that an edit has summed."""
    return [label for label in net.bonds if label.startswith("r")]


@given(
    seeds,
    st.sampled_from([build_train, build_ring, build_operator]),
    st.sampled_from([2, 3, 4, 5, 12]),
)
def test_edits_of_the_outputs_preserve_the_bond_order(rng, build_network, node_count):
    net = build_network(node_count, 2, 2)
    expected = [f"r{k}" for k in range(len(net.bonds))]
    outputs = rng.permutation(net.outputs)[: rng.integers(len(net.outputs) + 1)].tolist()
    assert list(net.select(dict.fromkeys(outputs, 1)).bonds) == expected
    assert list(net.with_outputs(net.outputs[::-1]).bonds) == expected
    assert list_rank_bonds(net.with_outputs(outputs)) == expected
    opened_bond = expected.pop(rng.integers(len(expected)))
    assert list(net.with_outputs([opened_bond, *net.outputs]).bonds) == expected


@pytest.mark.parametrize("node_count", [3, 4, 5, 12])
def test_edits_of_the_nodes_preserve_the_direction(node_count):
    net = build_train(node_count, 2, 2)
    expected = [f"r{k}" for k in range(node_count - 1)]
    assert list(net.without_node("G0").bonds) == expected[1:]
    assert list(net.without_node(f"G{node_count - 1}").bonds) == expected[:-1]
    assert list(tnet.Network(dict(reversed(net.nodes.items()))).bonds) == expected
    for index, (name, node) in enumerate(net.nodes.items()):
        reinserted = net.without_node(name).with_node(name, node.array, node.labels)
        assert list(reinserted.bonds) == expected
        assert list_rank_bonds(net.with_node("vector", np.ones(2), f"i{index}")) == expected
        if index > 0:
            merged = tnet.merge(net, name, f"G{index - 1}")
            assert list(merged.bonds) == expected[: index - 1] + expected[index:]


@pytest.mark.parametrize("node_count", [4, 5, 12])
def test_opening_a_ring_preserves_its_direction(node_count):
    net = build_ring(node_count, 2, 2)
    for index in range(node_count):
        expected = [f"r{(index + offset) % node_count}" for offset in range(1, node_count)]
        assert list(net.select({f"r{index}": 0}).bonds) == expected
        assert list(net.without_node(f"G{index}").bonds) == expected[:-1]


def test_a_max_rank_list_applies_in_bond_order_after_select():
    net = build_train(5, 4, 4).select({"i0": 1})
    assert tnet.truncate(net, [1, 2, 3, 4]).network.bonds == {"r0": 1, "r1": 2, "r2": 3, "r3": 4}


@pytest.mark.parametrize("build_network", [build_train, build_ring])
@pytest.mark.parametrize("label", ["i0", "i1", "i3"])
def test_the_cores_of_a_selection_multiply_to_its_value(build_network, label):
    selection = build_network(4, [2, 3, 4, 5], 2).select({label: 1})
    for net in (selection, selection.with_outputs(selection.outputs[::-1])):
        product, *cores = tnet.cores(net)
        for core in cores:
            product = np.tensordot(product, core, 1)
        value = np.trace(product, axis1=0, axis2=-1)
        assert compute_relative_error(value, contract_with_einsum(net)) < 1e-14


def test_a_ring_of_unordered_nodes_runs_toward_the_earlier_neighbor():
    net = tnet.random(tnet.patterns.grid((2, 2)), 2, 2)
    first, second, third, fourth = net.nodes
    expected = [(first, second), (second, fourth), (third, fourth), (first, third)]
    assert [net.edges[label].nodes for label in net.bonds] == expected
