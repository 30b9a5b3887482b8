import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from oracle import build_hypergraph, build_tree, contract_with_einsum, seeds

import tnet
from tnet import Structure

SVD = {"U": "i r", "D": "r s", "V": "s j"}


@given(seeds)
def test_a_structure_agrees_with_its_network(rng):
    net = build_hypergraph(rng).with_positions({"n0": (1, 2)})
    labels = {name: node.labels for name, node in net.nodes.items()}
    sizes = {label: edge.size for label, edge in net.edges.items()}
    structure = Structure(labels, sizes, net.outputs, {"n0": (1, 2)})
    assert structure == net.structure
    assert hash(structure) == hash(net.structure)
    assert structure.shape == net.shape
    assert list(structure.bonds.items()) == list(net.bonds.items())
    assert structure.n_parameters == net.n_parameters
    assert structure.positions == {"n0": (1.0, 2.0)}
    assert tnet.random(structure, rng=0).structure == structure


def test_sizes_are_integers_symbols_or_unknown():
    structure = Structure(SVD, sizes={"i": np.int64(4), "r": "R", "s": "R"})
    assert dict(structure.sizes) == {"i": 4, "r": "R", "s": "R", "j": None}
    assert structure.outputs == ("i", "j")
    assert structure.shape == (4, None)
    assert structure.with_sizes({"R": 2, "j": "n"}).bonds == {"r": 2, "s": 2}
    assert structure.with_sizes({"R": 2, "s": 3}).bonds == {"r": 2, "s": 3}
    assert structure != structure.with_sizes({"i": None})


def test_a_structure_is_an_immutable_value():
    structure = Structure(SVD, sizes={"r": "R"}, positions={"U": (0, 1)})
    assert pickle.loads(pickle.dumps(structure)) == structure == copy.deepcopy(structure)
    with pytest.raises(AttributeError, match="immutable"):
        structure.outputs = ()
    for mapping in (structure.sizes, structure.nodes):
        with pytest.raises(TypeError):
            mapping["r"] = 3


def test_the_structure_of_a_network_does_not_keep_its_arrays():
    net = tnet.random(tnet.patterns.chain(3), 100, 100, rng=0)
    assert len(pickle.dumps(net.structure)) < 2000


def test_random_fills_in_the_sizes_that_a_structure_lacks():
    structure = Structure(SVD, sizes={"i": 4, "r": "R", "j": 2})
    with pytest.raises(tnet.errors.StructureError, match=r"r:R, s:\?.*with_sizes"):
        tnet.random(structure)
    net = tnet.random(structure, rank={"r": 2, "s": 3}, rng=0, dtype=complex)
    assert (net.shape, net.bonds, net.dtype) == ((4, 2), {"r": 2, "s": 3}, complex)
    assert tnet.random(structure, 5, 2).shape == (5, 5)


@given(seeds)
def test_a_random_tree_has_entries_of_mean_square_one(rng):
    net = tnet.random(build_tree(rng).structure, rng=rng)
    assert np.mean(contract_with_einsum(net) ** 2) == pytest.approx(1)


@pytest.mark.parametrize(
    "nodes",
    [
        {"A": "i h", "B": "j h", "C": "k h"},
        {"A": "i t t r", "B": "r j summed"},
        {"A": "i r", "B": "r i j"},
    ],
)
def test_entries_have_mean_square_one_on_average_with_hyperedges_and_traces(nodes):
    structure = Structure(nodes, outputs="i j")
    structure = structure.with_sizes(dict.fromkeys(structure.sizes, 6))
    squares = [contract_with_einsum(tnet.random(structure, rng=k)) ** 2 for k in range(200)]
    assert np.mean(squares) == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["ij,jk"], "must be a mapping"),
        ([{}], "at least one node"),
        ([{"A": (np.ones(2), "i")}], "must be a string"),
        ([SVD, {"k": 2}], "no label 'k'"),
        ([SVD, {"i": 0}], r"sizes\['i'\] must be .* not 0"),
        ([SVD, {"i": 2.5}], "not 2.5"),
        ([SVD, {"i": True}], "not True"),
        ([SVD, {"i": ""}], "not ''"),
        ([SVD, [2, 3]], "sizes must be a mapping"),
        ([SVD, None, "i i"], "listed twice"),
        ([SVD, None, "x"], "no label 'x'"),
        ([SVD, None, None, {"W": (0, 0)}], "no node 'W'"),
        ([SVD, None, None, {"U": "left"}], "two numbers"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(tnet.TnetError, match=message):
        Structure(*arguments)


def test_a_call_that_needs_arrays_says_so():
    with pytest.raises(tnet.TnetError, match=r"no arrays; tnet\.random"):
        tnet.contract(Structure(SVD))
