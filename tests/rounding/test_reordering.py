import itertools

import numpy as np
import pytest
from oracle import (
    assert_marks_are_true,
    build_ring,
    build_train,
    compute_relative_error,
    contract_with_einsum,
)

import tnet
from tnet.memory import limits
from tnet.rounding import reconnected, reordering


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_every_order_keeps_the_tensor_at_the_ranks_of_its_unfoldings(order):
    train = build_train(4, [2, 3, 4, 5], [2, 3, 2], dtype=complex)
    result, error = tnet.reorder_nodes(train, order)
    assert list(result.nodes) == [f"G{k}" for k in order]
    assert result.outputs == train.outputs
    assert [node.pos for node in result.nodes.values()] == [(k, 0) for k in range(4)]
    assert compute_relative_error(result, train) < 1e-13 > error
    x = contract_with_einsum(train).transpose(order)
    ranks = [np.linalg.matrix_rank(x.reshape(np.prod(x.shape[:k]), -1)) for k in (1, 2, 3)]
    assert result.bonds == dict(zip(train.bonds, ranks))
    assert_marks_are_true(result)


@pytest.mark.parametrize("dtype", [float, np.float32, np.complex64])
@pytest.mark.parametrize("limit", [{"rtol": 0.2}, {"max_rank": 3}, {"max_rank": {"r3": 2}}])
@pytest.mark.parametrize("max_exact_rank", [128, 2])
def test_the_error_is_true(dtype, limit, max_exact_rank, monkeypatch):
    monkeypatch.setattr(reordering, "MAX_EXACT_RANK", max_exact_rank)
    measurements = []
    measure = reconnected.measure_cross_error
    monkeypatch.setattr(
        reconnected, "measure_cross_error", lambda *nets: measurements.append(1) or measure(*nets)
    )
    train = build_train(8, 3, 3, dtype=dtype) + 0.02 * build_train(8, 3, 2, seed=1, dtype=dtype)
    result, error = tnet.reorder_nodes(train, [4, 0, 6, 2, 7, 1, 5, 3], **limit)
    assert result.dtype == dtype
    assert error == pytest.approx(compute_relative_error(result, train), rel=0.01)
    assert error <= limit.get("rtol", 1)
    assert result.bonds["r3"] <= (81 if "rtol" in limit else 3)
    assert bool(measurements) == (max_exact_rank == 2 and limit != {"max_rank": {"r3": 2}})


def test_an_error_that_cannot_be_measured_is_an_upper_bound(monkeypatch):
    monkeypatch.setattr(reordering, "MAX_EXACT_RANK", 2)
    monkeypatch.setattr(reconnected, "MAX_MEASUREMENT_COST", 0)
    train = build_train(8, 3, 3)
    result, error = tnet.reorder_nodes(train, [4, 0, 6, 2, 7, 1, 5, 3], rtol=0.3)
    assert compute_relative_error(result, train) < error <= 0.3


@pytest.mark.parametrize(("dtype", "rtol"), [(float, None), (float, 1e-10), (np.float32, None)])
def test_a_long_train_returns_to_its_ranks(dtype, rtol):
    train = build_train(40, 2, 3, dtype=dtype) * 1e-30
    folded_order = [k for pair in zip(range(20), range(39, 19, -1)) for k in pair]
    folded, _ = tnet.reorder_nodes(train, folded_order, rtol=rtol)
    assert max(folded.bonds.values()) == 9
    restored, error = tnet.reorder_nodes(folded, list(train.nodes), rtol=rtol)
    assert restored.bonds == tnet.truncate(train).network.bonds
    assert max(error, tnet.distance(restored, train) / tnet.norm(train)) < 1e4 * np.finfo(dtype).eps


def test_indices_refer_to_the_present_order():
    train = tnet.reorder_nodes(build_train(4, 3, 2), [3, 2, 1, 0]).network
    assert list(tnet.reorder_nodes(train, [0, 2, "G2", -1]).network.nodes) == [
        "G3",
        "G1",
        "G2",
        "G0",
    ]


@pytest.mark.parametrize(
    "train",
    [
        build_train(1, 3, 1),
        build_train(2, [1, 3], 2),
        0 * build_train(3, 3, 2),
        tnet.merge(build_train(4, 3, 2), "G1", "G2"),
        build_train(4, 3, 2).select({"i1": 0}),
    ],
    ids=["one node", "a mode of size 1", "zero", "two outputs on a node", "no output on a node"],
)
def test_degenerate_trains_keep_their_value(train):
    result, error = tnet.reorder_nodes(train, np.roll(np.arange(len(train.nodes)), 1))
    np.testing.assert_allclose(tnet.contract(result), contract_with_einsum(train), atol=1e-13)
    assert error < 1e-13


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ([0, 1], "lists 'G2' 0 times"),
        ([0, 0, 1], "lists 'G0' 2 times"),
        ([0, 1, 3], "order has the index 3"),
        (["G0", "G1", "X"], "no node 'X'"),
        ([0, 1, 2.0], "order must hold node names or indices, not 2.0"),
        ({0, 1, 2}, "order must be a sequence"),
        (None, "order must be a sequence"),
    ],
)
def test_a_bad_order_is_refused(order, message):
    with pytest.raises(tnet.TnetError, match=message):
        tnet.reorder_nodes(build_train(3, 2, 2), order)


@pytest.mark.parametrize("net", [build_ring(3, 2, 2), tnet.random(tnet.patterns.star(3), 2, 2)])
def test_only_a_train_is_accepted(net):
    with pytest.raises(tnet.errors.StructureError, match="train must be an open chain"):
        tnet.reorder_nodes(net, list(net.nodes))


def test_intermediate_ranks_past_the_memory_limit_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNCHECKED_BYTES", 0)
    monkeypatch.setattr(limits, "get_default_memory_limit", lambda: 1e5)
    with pytest.raises(tnet.errors.TooLargeError, match=r"intermediate ranks.*max_rank"):
        tnet.reorder_nodes(build_train(30, 4, 4), np.random.default_rng(0).permutation(30))
