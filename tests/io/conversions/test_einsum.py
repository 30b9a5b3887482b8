"""Conversions to and from the arguments of `numpy.einsum`."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from oracle import build_hypergraph, compute_relative_error, dtypes, seeds

import tnet

shapes = st.lists(st.integers(1, 2), max_size=3)


@given(seeds, dtypes)
def test_to_einsum_preserves_the_value(rng, dtype):
    net = build_hypergraph(rng, dtype)
    subscripts, operands = tnet.to_einsum(net)
    assert compute_relative_error(np.einsum(subscripts, *operands), net) < 1e-13


@given(st.text("abcA.,->  α1", max_size=14), st.lists(shapes, max_size=3))
def test_fuzzed_subscripts_agree_with_numpy_or_raise(subscripts, operand_shapes):
    operands = [np.arange(math.prod(shape)).reshape(shape) for shape in operand_shapes]
    try:
        net = tnet.from_einsum(subscripts, *operands)
    except tnet.TnetError:
        return
    ascii_subscripts = "".join(subscripts.split()).replace("α", "z")
    np.testing.assert_allclose(tnet.contract(net), np.einsum(ascii_subscripts, *operands))
