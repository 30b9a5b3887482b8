"""Random sequences of public calls on random hypergraphs, each compared with the dense tensor."""

import contextlib
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from oracle import (
    assert_marks_are_true,
    build_hypergraph,
    build_ring,
    build_tree,
    compute_relative_error,
    contract_with_einsum,
    draw_gaussian,
    dtypes,
    seeds,
)

import tnet

ignore_structure_error = contextlib.suppress(tnet.errors.StructureError)
require_small_network = precondition(
    lambda self: self.net.n_parameters < 1500 and len(self.net.edges) < 18
)


def choose_item(rng, items):
    return list(items)[rng.integers(len(items))]


def choose_items(rng, items, max_count):
    items = list(items)
    return [items[index] for index in rng.permutation(len(items))[:max_count]]


class NetworkStateMachine(RuleBasedStateMachine):
    """A network, and the dense tensor `expected` that it must equal after every rule."""

    @initialize(
        rng=seeds, dtype=dtypes, build_network=st.sampled_from([build_hypergraph, build_tree])
    )
    def create_network(self, rng, dtype, build_network):
        self.set_network(build_network(rng, dtype))

    def set_network(self, net):
        self.net = net
        self.expected = contract_with_einsum(net)

    @invariant()
    def check_value(self):
        expected_norm = np.linalg.norm(np.ravel(self.expected))
        assert compute_relative_error(tnet.contract(self.net), self.expected) < 1e-9
        assert tnet.norm(self.net) == pytest.approx(expected_norm, rel=1e-9)
        assert_marks_are_true(self.net)

    def check_approximation(self, approximation, rtol, max_rank):
        net, error = approximation
        assert compute_relative_error(net, self.expected) == pytest.approx(error, abs=1e-7)
        if max_rank is None:
            assert error <= (rtol or 1e-12)
        if error < 0.99:
            self.set_network(net)

    @require_small_network
    @rule(rng=seeds)
    def merge_nodes(self, rng):
        if len(self.net.nodes) > 1:
            self.net = tnet.merge(self.net, *choose_items(rng, self.net.nodes, 2))

    @require_small_network
    @rule(rng=seeds, rtol=st.sampled_from([None, 0.3]), max_rank=st.sampled_from([None, 2]))
    def split_node(self, rng, rtol, max_rank):
        name = choose_item(rng, self.net.nodes)
        left = [label for label in self.net.nodes[name].labels if rng.random() < 0.5]
        absorb = choose_item(rng, ["left", "right", "both"])
        approximation = tnet.split(self.net, name, left, max_rank, rtol, absorb=absorb)
        self.check_approximation(approximation, rtol, max_rank)

    @rule(rng=seeds)
    def change_gauge(self, rng):
        with ignore_structure_error:
            for edge in choose_items(rng, self.net.edges.values(), 1):
                self.net = tnet.qr(self.net, edge.label, choose_item(rng, edge.nodes))
        with ignore_structure_error:
            self.net = tnet.orthogonalize(self.net, choose_item(rng, self.net.nodes))

    @require_small_network
    @rule(rtol=st.sampled_from([None, 1e-10, 0.3]), max_rank=st.sampled_from([None, 2]))
    def truncate_bonds(self, rtol, max_rank):
        with ignore_structure_error:
            self.check_approximation(tnet.truncate(self.net, max_rank, rtol), rtol, max_rank)

    @precondition(lambda self: self.net.n_parameters < 150)
    @rule(rng=seeds, is_product=st.booleans())
    def combine_networks(self, rng, is_product):
        nodes = {
            name: (draw_gaussian(rng, node.array.shape), node.labels)
            for name, node in self.net.nodes.items()
        }
        other = tnet.Network(nodes, self.net.outputs)
        if is_product:
            self.net = self.net * other
            self.expected = self.expected * contract_with_einsum(other)
        else:
            self.net = self.net - 2 * other
            self.expected = self.expected - 2 * contract_with_einsum(other)

    @rule(rng=seeds)
    def replace_node(self, rng):
        name = choose_item(rng, self.net.nodes)
        array = draw_gaussian(rng, self.net.nodes[name].array.shape, complex)
        self.set_network(self.net.with_node(name, array))

    @rule(rng=seeds)
    def transpose_and_select_outputs(self, rng):
        axes = rng.permutation(len(self.net.outputs))
        self.net = self.net.with_outputs([self.net.outputs[axis] for axis in axes]).conj()
        self.expected = np.transpose(self.expected, axes).conj()
        # A much smaller slice would not meet the relative tolerance of `check_value`.
        if len(axes) > 2 and abs(self.expected[0]).max() > 1e-3 * abs(self.expected).max():
            self.net = self.net.select({self.net.outputs[0]: 0})
            self.expected = self.expected[0]

    @require_small_network
    @rule(n_sites=st.sampled_from([1, 2]))
    def run_identity_sweep(self, n_sites):
        self.net = tnet.sweep(self.net, lambda step: step.array, n_sites)

    @rule()
    def save_and_load_network(self):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "net")
            tnet.save(path, self.net)
            self.net = pickle.loads(pickle.dumps(tnet.load(path)))


TestAnySequence = NetworkStateMachine.TestCase
TestAnySequence.settings = settings(stateful_step_count=12)


def test_a_hypergraph_with_the_edge_counts_of_a_tree_is_not_treated_as_one():
    arrays = [draw_gaussian(np.random.default_rng(0), [2] * ndim) for ndim in (2, 2, 1, 3, 2)]
    net = tnet.from_einsum("ah,bg,g,gjh,ih->ij", *arrays)
    assert tnet.norm(net) == pytest.approx(np.linalg.norm(contract_with_einsum(net)))
    assert compute_relative_error(tnet.truncate(net).network, net) < 1e-13


def test_networks_and_the_plan_cache_are_thread_safe():
    networks = [build_ring(5, 3, rank) for rank in (2, 3, 4)]

    def measure_error(task_index):
        net = networks[task_index % 3]
        if task_index % 7 == 0:
            tnet.clear_plan_cache()
        return max(
            compute_relative_error(tnet.contract(net), net),
            compute_relative_error(tnet.truncate(net + net).network / 2, net),
        )

    with ThreadPoolExecutor(8) as executor:
        assert max(executor.map(measure_error, range(120))) < 1e-12
