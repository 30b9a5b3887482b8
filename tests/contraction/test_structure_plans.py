"""Planning from a `Structure`, and the `dtype` of a plan."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import build_hypergraph, compute_relative_error, dtypes, seeds

import tnet
from tnet.errors import ArgumentTypeError, StructureError

GRID = tnet.random(tnet.patterns.grid((6, 6)), 1, 5, rng=0).with_outputs([])


def build_matrix_product(size):
    return tnet.Structure({"A": "i j", "B": "j k"}, dict.fromkeys("ijk", size))


@given(seeds, dtypes, st.sampled_from(["auto", "greedy", "sweep", "elimination"]))
def test_a_structure_has_the_plan_of_its_network_on_any_hypergraph(rng, dtype, optimize):
    net = build_hypergraph(rng, dtype)
    tnet.clear_plan_cache()
    expected = tnet.plan(net, optimize)
    tnet.clear_plan_cache()
    plan = tnet.plan(net.structure, optimize, dtype=dtype)
    assert plan.cost == expected.cost
    assert plan.path == expected.path
    assert plan.peak_bytes == expected.peak_bytes
    assert str(plan) == str(expected)
    assert tnet.plan(net, optimize).compiled_plan is plan.compiled_plan
    assert compute_relative_error(tnet.contract(net, optimize=plan), net) < 1e-11


def test_a_pickled_plan_of_a_structure_contracts_a_hyperedge_and_a_trace():
    nodes = {"A": "h t t i", "B": "h j", "C": "j h"}
    structure = tnet.Structure(nodes, {"i": 2, "j": 3, "h": 4, "t": 5})
    plan = pickle.loads(pickle.dumps(tnet.plan(structure)))
    net = tnet.random(structure, rng=0)
    expected = np.einsum("htti,hj,jh->i", *[node.array for node in net.nodes.values()])
    assert plan.cost == 4 * 3 + 4 * 2
    assert plan.group(3) == ["B", "C"]
    assert compute_relative_error(tnet.contract(net, optimize=plan), expected) < 1e-13


@pytest.mark.parametrize("size", [10**6, 10**12, 10**30, 10**400], ids=["6", "12", "30", "400"])
def test_sizes_too_large_to_allocate_have_an_exact_cost(size):
    plan = tnet.plan(build_matrix_product(size))
    assert plan.cost == size**3
    assert plan.step_entries == [size**2]
    assert plan.peak_bytes >= 8 * size**2
    assert "(A) × (B) -> [i, k]" in str(plan)


@pytest.mark.parametrize("size", [10**9, 10**60], ids=["9", "60"])
def test_a_chain_too_large_to_allocate_is_contracted_from_its_vector(size):
    nodes = {"A": "i j", "B": "j k", "C": "k l", "x": "l"}
    structure = tnet.Structure(nodes, dict.fromkeys("ijkl", size))
    assert tnet.plan(structure, memory_limit=np.inf, max_time=0.1).cost == 3 * size**2


def test_a_node_may_have_more_axes_than_an_array():
    labels = [f"l{axis}" for axis in range(70)]
    structure = tnet.Structure({"A": labels, "x": ["l0"]}, dict.fromkeys(labels, 2), outputs=[])
    assert tnet.plan(structure).cost == 2


def test_a_ring_too_large_to_allocate_is_sliced_to_the_memory_limit():
    structure = tnet.Structure({"A": "i j", "B": "j k", "C": "k i"}, dict.fromkeys("ijk", 10**6))
    plan = tnet.plan(structure, memory_limit=1e9, max_time=0.1)
    assert plan.n_slices >= 10**6
    assert plan.peak_bytes <= 1e9


@pytest.mark.parametrize(("size", "printed_size"), [("R", "R"), (None, r"\?")])
def test_a_symbolic_or_unknown_size_raises_with_its_label(size, printed_size):
    structure = build_matrix_product(3).with_sizes({"j": size})
    with pytest.raises(StructureError, match=rf"plan\(\) needs integer sizes.* j:{printed_size}"):
        tnet.plan(structure)
    assert tnet.plan(structure.with_sizes({"j": 5})).cost == 3 * 5 * 3


@pytest.mark.parametrize(
    ("dtype", "itemsize"),
    [(None, 8), (complex, 16), (np.float32, 4), ("complex64", 8), (np.float16, 4), (np.int8, 8)],
)
def test_peak_bytes_is_proportional_to_the_working_itemsize(dtype, itemsize):
    arrays = [np.ones((9, 9), dtype), np.ones((9, 9), dtype)]
    expected = tnet.plan(tnet.from_einsum("ij,jk", *arrays)).peak_bytes
    assert tnet.plan(build_matrix_product(9), dtype=dtype).peak_bytes == expected
    assert expected * 8 == tnet.plan(build_matrix_product(9)).peak_bytes * itemsize


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_the_dtype_may_be_of_another_array_library(library):
    dtype = pytest.importorskip(library).bfloat16
    assert tnet.plan(GRID, dtype=dtype).peak_bytes == tnet.plan(GRID).peak_bytes // 2


def test_the_dtype_decides_whether_a_plan_is_sliced():
    memory_limit = tnet.plan(GRID).peak_bytes
    assert tnet.plan(GRID.structure, memory_limit=memory_limit).n_slices == 1
    plan = tnet.plan(GRID.structure, memory_limit=memory_limit, dtype=complex)
    assert plan.n_slices > 1
    assert plan.peak_bytes <= memory_limit
    assert tnet.plan(GRID * 1j, memory_limit=memory_limit).compiled_plan is plan.compiled_plan
    assert tnet.contract(GRID, plan) == pytest.approx(tnet.contract(GRID), rel=1e-10)


@pytest.mark.parametrize("dtype", ["text", str, object, 3, "datetime64[s]", np.ones(2)])
def test_a_non_numeric_dtype_raises(dtype):
    with pytest.raises(ArgumentTypeError, match="dtype must be a numeric dtype"):
        tnet.plan(build_matrix_product(3), dtype=dtype)
