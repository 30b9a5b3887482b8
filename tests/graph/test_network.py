import copy
import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from oracle import (
    build_hypergraph,
    build_ring,
    build_train,
    compute_relative_error,
    contract_with_einsum,
    draw_gaussian,
    dtypes,
    seeds,
)

import tnet

A = np.arange(6.0).reshape(2, 3)
B = np.arange(12.0).reshape(3, 4)


@pytest.fixture
def net():
    return tnet.Network({"A": (A, "i j", (0, 1)), "B": (B, ["j", "k"])})


def test_properties_describe_the_nodes(net):
    assert net.outputs == ("i", "k")
    assert net.shape == (2, 4)
    assert net.bonds == {"j": 3}
    assert net.n_parameters == 18
    assert net.exponent == 0
    assert net.center is None
    assert net.dtype == np.float64
    assert net.edges["j"] == ("j", 3, ("A", "B"))
    assert net.nodes["A"].pos == (0, 1)


@pytest.mark.parametrize(
    "copy_network", [lambda net: net, copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))]
)
def test_a_network_is_immutable(copy_network):
    array = A.copy()
    net = copy_network(tnet.Network({"A": (array, "i j")}))
    array[:] = 0
    tnet.contract(net)[:] = 0
    tnet.cores(net)[0][:] = 0
    with pytest.raises(ValueError, match="read-only"):
        net.nodes["A"].array[0, 0] = 1
    with pytest.raises(TypeError):
        net.nodes["B"] = net.nodes["A"]
    assert np.array_equal(net.nodes["A"].array, A)


def test_copy_false_shares_the_array_and_leaves_it_writable():
    array = A.copy()
    net = tnet.Network({"A": (array, "i j")}, copy=False)
    assert np.shares_memory(net.nodes["A"].array, array)
    assert array.flags.writeable


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("float32", "float32", "float32"),
        ("float32", "float64", "float64"),
        ("float32", "complex64", "complex64"),
        ("float64", "complex64", "complex128"),
        ("uint8", "bool", "float64"),
        ("float16", "float16", "float32"),
        (">f8", ">f4", "float64"),
        (">f4", "float32", "float32"),
    ],
)
def test_dtypes_are_promoted(first, second, expected):
    value = tnet.contract(tnet.from_einsum("i,i", np.ones(300, first), np.ones(300, second)))
    assert value == 300
    assert value.dtype == expected


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ({"A": (np.ones((2, 1)), "i j"), "B": (np.ones(3), "j")}, "'j' has size 1 on node 'A'.*3"),
        ({"A": (A, "i i")}, "size 2 .*axis 0.* size 3 .*axis 1"),
        ({"A": (A, "ij")}, "2 axes but 1 labels.*split on spaces"),
        ({"A": (np.ma.masked_less(A, 2), "i j")}, "masked"),
        ({"A": (["a"], "i")}, "strings"),
        ({"A": ([None], "i")}, "objects"),
        ({"A": ([[1], [1, 2]], "i j")}, "differ in length"),
        ({"A": (np.ones((0, 2)), "i j")}, "size 0"),
        ({"A": (A, {"i", "j"})}, "ordered"),
        ({"A": (A, "i j", "invalid")}, "position"),
        ({"A": A}, r"\(array, labels\)"),
        ({}, "at least one node"),
    ],
)
def test_invalid_nodes_raise_a_specific_value_error(nodes, message):
    with pytest.raises(tnet.TnetError, match=message) as caught:
        tnet.Network(nodes)
    assert isinstance(caught.value, ValueError)


def test_an_unknown_name_raises_a_key_error_with_the_nearest_match():
    with pytest.raises(KeyError, match="Did you mean 'G1'"):
        build_train(2, 2, 2).nodes["G11"]


def test_edits_equal_the_dense_operations(net):
    assert compute_relative_error(net.with_node("v", [1, 2, 3, 4], "k"), A @ B @ [1, 2, 3, 4]) == 0
    assert compute_relative_error(net.with_node("C", B.T, "k l"), A @ B @ B.T) == 0
    assert compute_relative_error(net.with_node("B", 2 * B), 2 * A @ B) == 0
    assert compute_relative_error(net.without_node("B"), A) == 0
    assert compute_relative_error(net.with_outputs("k j"), np.einsum("ij,jk->kj", A, B)) == 0
    assert compute_relative_error(net.select({"i": -1, "j": 1}), A[1, 1] * B[1]) == 0
    assert net.rename({"A": "B", "B": "A"}, {"i": "k", "k": "i"}).nodes["B"].labels == ("k", "j")
    with pytest.raises(tnet.TnetError, match="two labels"):
        net.rename(labels={"i": "j"})
    with pytest.raises(IndexError, match="size 2"):
        net.select({"i": 2})


@pytest.mark.parametrize("outputs", ["j i", "", "k"])
def test_replacing_a_node_preserves_shared_outputs_and_sums(net, outputs):
    source = net.with_outputs(outputs)
    expected = 2 * contract_with_einsum(source)
    assert compute_relative_error(source.with_node("A", 2 * A), expected) == 0


def test_join_sums_shared_outputs_and_renames_shared_bonds():
    first = build_train(3, 2, 2, seed=0)
    second = build_train(3, 2, 3, seed=1)
    x = contract_with_einsum(first)
    y = contract_with_einsum(second)
    assert compute_relative_error(tnet.join(first, second), np.sum(x * y)) < 1e-13
    product = tnet.join(first, second, first, keep="i1")
    assert compute_relative_error(product, (x**2 * y).sum((0, 2))) < 1e-13
    renamed = second.rename(labels={"i0": "r0", "r0": "x", "i1": "r0_2"})
    expected = np.einsum("abc,dec->abde", x, y)
    assert compute_relative_error(tnet.join(first, renamed), expected) < 1e-13


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ba,cb", [(2, 3), (4, 2)]),
        ("aB,Bz,C", [(2, 3), (3, 4), (2,)]),
        ("ii", [(3, 3)]),
        ("ii->i", [(3, 3)]),
        ("...ab,...bc", [(5, 1, 2, 3), (4, 3, 2)]),
        ("a...b, b -> ...a", [(2, 3, 4, 5), (5,)]),
        (",a", [(), (2,)]),
    ],
)
def test_from_einsum_equals_numpy_einsum(subscripts, shapes):
    arrays = [draw_gaussian(np.random.default_rng(0), shape) for shape in shapes]
    value = tnet.contract(tnet.from_einsum(subscripts, *arrays))
    assert compute_relative_error(value, np.einsum(subscripts, *arrays)) < 1e-14


@pytest.mark.parametrize(
    "subscripts", ["a", "ab,b", "ab->c", "ab->aa", "a.b", "a1", "...->", "ab->a->b"]
)
def test_invalid_einsum_strings_raise(subscripts):
    with pytest.raises(tnet.TnetError):
        tnet.from_einsum(subscripts, A)


@pytest.mark.parametrize("core_count", [1, 2, 3, 5])
@pytest.mark.parametrize(
    ("build_network", "build_pattern", "outer_rank"),
    [(tnet.tensor_train, tnet.patterns.chain, 1), (tnet.tensor_ring, tnet.patterns.ring, 2)],
)
def test_trains_and_rings_round_trip_through_cores(
    core_count, build_network, build_pattern, outer_rank
):
    rng = np.random.default_rng(core_count)
    ranks = [outer_rank, *range(3, core_count + 2), outer_rank]
    cores = [draw_gaussian(rng, (ranks[k], 2, ranks[k + 1])) for k in range(core_count)]
    product = cores[0]
    for core in cores[1:]:
        product = np.tensordot(product, core, 1)
    net = build_network(cores)
    bond_count = core_count if build_network is tnet.tensor_ring else core_count - 1
    assert compute_relative_error(net, np.trace(product, axis1=0, axis2=-1)) < 1e-14
    assert list(net.bonds.items()) == [(f"r{k}", ranks[k + 1]) for k in range(bond_count)]
    assert all(map(np.array_equal, tnet.cores(net), cores, strict=True))
    random_net = tnet.random(build_pattern(core_count), 2, list(net.bonds.values()))
    expected_labels = [node.labels for node in net.nodes.values()]
    assert [node.labels for node in random_net.nodes.values()] == expected_labels


@pytest.mark.parametrize("net", [build_train(4, 2, 3), build_ring(4, 2, 3)])
def test_cores_follow_the_output_order_or_raise(net):
    reversed_net = net.with_outputs(net.outputs[::-1])
    assert compute_relative_error(tnet.tensor_ring(tnet.cores(reversed_net)), reversed_net) < 1e-14
    with pytest.raises(tnet.TnetError, match="transposed"):
        tnet.cores(net.with_outputs("i0 i2 i1 i3"))


@pytest.mark.parametrize(
    "pattern",
    [
        tnet.patterns.chain(6),
        tnet.patterns.ring(2),
        tnet.patterns.binary_tree(5),
        tnet.patterns.star(4),
        tnet.patterns.grid((2, 3), periodic=True),
        nx.petersen_graph(),
    ],
)
def test_random_entries_have_mean_square_one(pattern):
    values = [tnet.contract(tnet.random(pattern, np.int8(3), 3, seed)) for seed in range(40)]
    assert 0.6 < np.mean(np.square(values)) < 1.6


@given(seeds, dtypes)
def test_conj_conjugates_the_value(rng, dtype):
    net = build_hypergraph(rng, dtype)
    assert compute_relative_error(net.conj(), contract_with_einsum(net).conj()) == 0


@given(seeds, dtypes)
def test_to_networkx_preserves_the_value(rng, dtype):
    net = build_hypergraph(rng, dtype)
    graph = tnet.to_networkx(net)
    nodes = {
        name: (attributes["array"], attributes["labels"])
        for name, attributes in graph.nodes(data=True)
        if "array" in attributes
    }
    assert compute_relative_error(tnet.Network(nodes, graph.graph["outputs"]), net) == 0


def test_the_repr_of_a_large_network_is_elided():
    text = repr(build_train(5000, 2, 2))
    assert "5,000 nodes" in text
    assert "G4999" in text
    assert len(text) < 600


def test_a_long_random_train_has_mean_square_one():
    net = build_train(3000, 2, 2, dtype=complex)
    squared_norm = tnet.contract_scaled(tnet.join(net, net.conj()))
    assert squared_norm.log10() == pytest.approx(3000 * np.log10(2))
