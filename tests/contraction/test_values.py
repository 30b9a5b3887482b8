"""The value of a contraction, against einsum, closed forms and published results."""

import csv
import math

import networkx as nx
import numpy as np
import pytest
from graphical_model import load_uai
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    build_hypergraph,
    build_train,
    compute_relative_error,
    contract_with_einsum,
    draw_gaussian,
    dtypes,
    seeds,
)

import tnet


@given(seeds, dtypes, st.sampled_from(["auto", "greedy", "optimal", "sweep", "elimination", "dp"]))
def test_contract_equals_einsum_on_any_hypergraph(rng, dtype, optimize):
    net = build_hypergraph(rng, dtype, 6)
    assert compute_relative_error(tnet.contract(net, optimize), net) < 1e-11


def build_large_node_with_partners(rng, dtype):
    """Return a large node and small ones that sum, keep and add labels at any of its axes."""
    sizes = {f"l{k}": int(rng.choice([2, 2, 3, 4])) for k in range(14)}
    large_labels = list(sizes)[:9]
    shape = [sizes[label] for label in large_labels]
    nodes = {"large": (draw_gaussian(rng, shape, dtype), large_labels)}
    for k in range(4):
        start = rng.integers(0, 9)
        labels = large_labels[start : start + rng.integers(1, 4) : rng.integers(1, 3)]
        labels += [label for label in list(sizes)[9:] if rng.random() < 0.25]
        labels = [str(label) for label in rng.permutation(labels)]
        nodes[f"s{k}"] = (draw_gaussian(rng, [sizes[label] for label in labels], dtype), labels)
    net = tnet.Network(nodes)
    outputs = [label for label in net.edges if label in net.outputs or rng.random() < 0.3]
    return net.with_outputs(outputs)


@given(seeds, dtypes)
def test_a_large_operand_equals_einsum_in_every_layout(rng, dtype):
    net = build_large_node_with_partners(rng, dtype)
    assert compute_relative_error(tnet.contract(net), net) < 1e-12


@given(seeds, dtypes, st.booleans())
def test_extreme_diagonal_gauges_preserve_the_value(rng, dtype, is_large):
    net = build_large_node_with_partners(rng, dtype) if is_large else build_hypergraph(rng, dtype)
    nodes = {name: (node.array, node.labels) for name, node in net.nodes.items()}
    for label, edge in list(net.edges.items())[-5:]:
        for k in range(2):
            scales = 10.0 ** rng.integers(-290, 290, edge.size)
            nodes |= {f"{label}+{k}": (scales, [label]), f"{label}-{k}": (1 / scales, [label])}
    names = list(nodes)
    shuffled = {names[k]: nodes[names[k]] for k in rng.permutation(len(names))}
    assert compute_relative_error(tnet.contract(tnet.Network(shuffled, net.outputs)), net) < 1e-10


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 3, 0, 1), (0, 2, 1, 3)])
def test_huge_and_tiny_scalars_cancel(order):
    values = [1e200, 1e200, 1e-300, 1e-100]
    net = tnet.Network({f"s{k}": (values[k], []) for k in order})
    assert tnet.contract(net) == pytest.approx(1, rel=1e-14)


@pytest.mark.parametrize(("entry", "expected_log10"), [(10.0, 400.30103), (0.1, -399.69897)])
def test_a_value_out_of_range_is_scaled_or_raises(entry, expected_log10):
    net = tnet.Network({f"n{k}": ([entry, entry], "i") for k in range(400)})
    assert tnet.contract_scaled(net).log10() == pytest.approx(expected_log10, abs=1e-5)
    with pytest.raises(OverflowError, match="contract_scaled"):
        tnet.contract(net)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128])
@pytest.mark.parametrize("optimize", ["auto", "sweep", "elimination"])
def test_intermediates_wider_than_the_exponent_range_do_not_underflow(dtype, optimize):
    vectors = np.array([[1, 0.1]] * 400 + [[0.1, 1]] * 400, dtype)
    for sequence in (vectors, np.random.default_rng(0).permutation(vectors)):
        net = tnet.Network({f"n{k}": (vector, "i") for k, vector in enumerate(sequence)})
        assert tnet.contract_scaled(net, optimize).log10() == pytest.approx(-399.69897, abs=1e-4)


def test_integers_do_not_overflow():
    assert tnet.contract(tnet.from_einsum("i,i", [2**40], [2**40])) == 2.0**80


def test_the_value_is_independent_of_the_memory_layout(tmp_path):
    x = draw_gaussian(np.random.default_rng(0), (4, 5, 6))
    np.save(tmp_path / "x.npy", x)
    memory_map = np.load(tmp_path / "x.npy", mmap_mode="r")
    for array in (np.asfortranarray(x), x[::-1].copy()[::-1], memory_map, x.tolist()):
        for copy in (True, False):
            net = tnet.from_einsum("abc,dbc", array, array, copy=copy)
            assert compute_relative_error(tnet.contract(net), np.einsum("abc,dbc", x, x)) < 1e-14
        assert compute_relative_error(tnet.tt_svd(array).network, x) < 1e-14


@pytest.mark.parametrize("entry", [np.nan, np.inf])
def test_a_non_finite_node_raises_with_its_name(entry):
    with pytest.raises(ValueError, match="'T1' holds NaN or infinity"):
        tnet.contract(tnet.from_einsum("i,i", [1, 2], [1, entry]))


def test_a_chain_of_ten_thousand_rotations_sums_their_angles():
    rotation = [[math.cos(0.001), -math.sin(0.001)], [math.sin(0.001), math.cos(0.001)]]
    net = tnet.Network({f"n{k}": (rotation, [f"l{k}", f"l{k + 1}"]) for k in range(10_000)})
    assert tnet.contract(net)[0, 0] == pytest.approx(math.cos(10))


def test_a_hyperedge_may_join_five_thousand_nodes():
    net = tnet.Network({f"n{k}": (np.ones((2, 3)), ["i", f"j{k}"]) for k in range(5000)}, [])
    assert tnet.contract_scaled(net).log10() == pytest.approx(math.log10(2 * 3**5000))


def test_a_step_may_have_more_labels_of_size_one_than_numpy_has_axes():
    nodes = {
        "A": (np.full([1] * 35, 2), [f"a{k}" for k in range(35)]),
        "B": (np.full([1] * 35, 3), [f"b{k}" for k in range(35)]),
    }
    assert tnet.contract(tnet.Network(nodes, [])) == 6


def test_a_batch_label_on_every_leaf_needs_little_memory():
    weights = build_train(196, 2, 10)
    x = draw_gaussian(np.random.default_rng(1), (196, 500, 2))
    leaves = tnet.Network(
        {f"x{k}": (x[k], ["n", f"i{k}"]) for k in range(196)}, ["n", *weights.outputs]
    )
    net = tnet.join(weights, leaves)
    expected = np.ones((500, 1))
    for core, features in zip(tnet.cores(weights), x):
        expected = np.einsum("na,aib,ni->nb", expected, core, features)
    assert tnet.plan(net).peak_bytes < 10 * 500 * 10 * 8
    assert compute_relative_error(tnet.contract(net), expected[:, 0]) < 1e-11


def test_ising_model_on_a_torus_matches_its_transfer_matrix():
    n = 6
    coupling = 0.4
    bond = np.exp(coupling * np.array([[1, -1], [-1, 1]]))
    edges = nx.grid_2d_graph(n, n, periodic=True).edges
    net = tnet.Network({f"{u}{v}": (bond, [u, v]) for u, v in edges})
    spins = 1 - 2 * (np.arange(2**n)[:, None] >> np.arange(n) & 1)
    transfer = np.exp(coupling * (spins @ spins.T + (spins * np.roll(spins, 1, 1)).sum(1)))
    assert tnet.contract(net) == pytest.approx(np.trace(np.linalg.matrix_power(transfer, n)))


def test_a_fused_sweep_over_a_grid_equals_the_unfused_value():
    net = tnet.random(tnet.patterns.grid((12, 12)), 1, 2, rng=0).with_outputs([])
    assert compute_relative_error(tnet.contract(net), tnet.contract(net, "greedy")) < 1e-9
    small = tnet.random(tnet.patterns.grid((4, 4)), 2, 2, rng=0)
    assert compute_relative_error(tnet.contract(small), contract_with_einsum(small)) < 1e-12


def test_partition_functions_equal_their_published_values(data):
    rows = list(csv.DictReader((data / "uai2014" / "log10z.csv").read_text().splitlines()))
    assert len(rows) == 15
    for row in rows:
        net = load_uai(data / "uai2014" / f"{row['model']}.uai")
        assert tnet.contract_scaled(net).log10() == pytest.approx(float(row["log10_z"]), abs=1e-6)
