"""Selected entries against the dense tensor."""

import numpy as np
import pytest
from hypothesis import given
from oracle import (
    build_hypergraph,
    build_train,
    compute_relative_error,
    contract_with_einsum,
    dtypes,
    seeds,
)

import tnet
from tnet.algebra.entries import MAX_BATCH_SIZE


@given(seeds, dtypes)
def test_entries_match_dense_tensor(rng, dtype):
    net = build_hypergraph(rng, dtype)
    indices = rng.integers(-1, net.shape, (9, len(net.shape)))
    expected = np.broadcast_to(contract_with_einsum(net)[tuple(indices.T)], 9)
    assert compute_relative_error(tnet.entries(net, indices), expected) < 1e-11


def test_entries_in_several_batches_match_dense_tensor():
    net = build_train(5, 3, 4)
    indices = np.random.default_rng(0).integers(3, size=(2 * MAX_BATCH_SIZE + 1, 5))
    expected = contract_with_einsum(net)[tuple(indices.T)]
    assert compute_relative_error(tnet.entries(net, indices), expected) < 1e-13


def test_no_indices_give_no_entries():
    assert tnet.entries(build_train(3, 2, 2), []).shape == (0,)


@pytest.mark.parametrize("indices", [[[0, 0]], [[0, 0, 2]], [[0.5, 0, 0]]])
def test_invalid_indices_are_rejected(indices):
    with pytest.raises(tnet.TnetError, match="indices"):
        tnet.entries(build_train(3, 2, 2), indices)


def test_entries_beyond_float_range_need_scaled():
    net = tnet.tensor_train([np.full((1, 2, 1), 10.0)] * 400)
    assert tnet.entries(net, [[0] * 400], scaled=True).log10() == pytest.approx([400])
    with pytest.raises(OverflowError, match="scaled=True"):
        tnet.entries(net, [[0] * 400])
