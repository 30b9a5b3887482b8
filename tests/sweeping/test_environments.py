"""The environments of a step, against dense tensors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    build_hypergraph,
    build_ring,
    build_train,
    build_tree,
    contract_with_einsum,
    draw_gaussian,
    dtypes,
    seeds,
)

import tnet
from tnet.environments import braket

graphs = st.sampled_from(
    [
        build_hypergraph,
        build_tree,
        lambda rng, dtype: build_ring(int(rng.integers(1, 5)), 2, 2, rng, dtype),
        lambda rng, dtype: tnet.random(tnet.patterns.grid((2, 3)), 2, 2, rng, dtype),
    ]
)
site_counts = st.sampled_from([1, 2])


def build_partner(rng, shape, dtype):
    """A network of this shape on an unrelated graph: one node, a train, a ring or a star."""
    patterns = [tnet.patterns.chain, tnet.patterns.ring, tnet.patterns.star]
    if shape and (kind := rng.integers(4)) < len(patterns):
        net = tnet.random(patterns[kind](len(shape)), shape, 2, rng, dtype)
        return net.rename(labels={label: f"other {label}" for label in net.edges})
    return tnet.Network({"T": (draw_gaussian(rng, shape, dtype), range(len(shape)))})


def embed_array(step, array):
    """The dense value of the step's network, with `array` in place of the merged nodes."""
    nodes = {name: node for name, node in step.network.nodes.items() if name not in step.nodes}
    net = tnet.Network({**nodes, "merged": (array, step.labels)}, step.network.outputs)
    return contract_with_einsum(net)


@given(seeds, graphs, dtypes, dtypes, site_counts)
def test_the_environment_is_the_gradient_of_the_inner_product(
    rng, build_graph, dtype, other_dtype, n_sites
):
    net = build_graph(rng, dtype)
    other = build_partner(rng, net.shape, other_dtype)

    def update(step):
        array = draw_gaussian(rng, step.array.shape, dtype)
        environment = step.get_environment(other)
        expected = np.vdot(contract_with_einsum(other), embed_array(step, array))
        assert environment.shape == array.shape
        assert (environment * array).sum() == pytest.approx(expected, rel=1e-8, abs=1e-9)
        return array

    assert len(tnet.run_sweeps(net, update, n_sites, max_sweeps=2).history) == 2


@given(seeds, graphs, dtypes, dtypes, site_counts, st.booleans())
def test_the_effective_operator_has_the_dense_matrix_elements(
    rng, build_graph, dtype, other_dtype, n_sites, is_identity
):
    net = build_graph(rng, dtype)
    size = int(np.prod(net.shape))
    if size > 200:
        net = net.with_outputs(net.outputs[:3])
        size = int(np.prod(net.shape))
    operator = None if is_identity else build_partner(rng, 2 * net.shape, other_dtype)
    if operator is not None and not net.shape:
        return  # With no output, an operator cannot be told from a vector.
    matrix = np.eye(size) if is_identity else contract_with_einsum(operator).reshape(size, size)

    def update(step):
        bra, ket = (draw_gaussian(rng, step.array.shape, dtype) for _ in range(2))
        expected = np.vdot(embed_array(step, bra), matrix @ embed_array(step, ket).ravel())
        image = step.apply_operator(operator, ket)
        assert np.vdot(bra, image) == pytest.approx(expected, rel=1e-8, abs=1e-9)
        np.testing.assert_allclose(step.apply_operator(operator, ket.ravel()), image.ravel())
        if ket.size <= 200:
            effective = step.get_effective_operator(operator)
            product = effective.build_matrix() @ ket.ravel() * 2.0**effective.exponent
            np.testing.assert_allclose(product, image.ravel(), atol=1e-9 * abs(image).max())
        return ket

    tnet.run_sweeps(net, update, n_sites, max_sweeps=1)


@pytest.mark.parametrize("pattern", [tnet.patterns.chain, tnet.patterns.binary_tree])
def test_a_sweep_computes_each_message_a_constant_number_of_times(pattern, monkeypatch):
    calls = []
    original = braket.contract_tensors
    monkeypatch.setattr(
        braket, "contract_tensors", lambda *x: calls.append(len(x[0])) or original(*x)
    )
    net = tnet.random(pattern(200), 2, 2, rng=0)
    target = tnet.random(pattern(200), 2, 2, rng=1)
    target = target.rename(nodes={name: f"other {name}" for name in target.nodes})
    tnet.run_sweeps(net, lambda step: step.project_network(target), max_sweeps=1, max_rank=2)
    assert len(net.nodes) <= len(calls) <= 4 * len(net.nodes)
    assert max(calls) <= 4


@pytest.mark.parametrize("exponent", [-5000, -300, 300, 5000])
def test_a_projection_recovers_a_target_of_any_scale(exponent):
    target = build_train(6, 2, 3).times_two_to(exponent)
    result = tnet.run_sweeps(build_train(6, 2, 1, 1), lambda step: step.project_network(target))
    assert result.converged
    assert tnet.log_norm(result.network - target) < tnet.log_norm(target) - 25


def test_an_environment_beyond_the_range_of_floats_is_an_error():
    net = build_train(4, 2, 2)
    huge = net.times_two_to(5000)
    with pytest.raises(tnet.errors.RangeError, match="scaled=True"):
        tnet.run_sweeps(net, lambda step: step.get_environment(huge))


@pytest.mark.parametrize(
    "update, message",
    [
        (lambda step: step.get_environment(build_train(4, 3, 2)), r"shape \(2, 2, 2, 2\)"),
        (lambda step: step.get_environment(build_train(8, 2, 2)), "must have 4 outputs, not 8"),
        (lambda step: step.get_environment(np.ones(16)), "Expected a Network"),
        (lambda step: step.apply_operator(build_train(4, 2, 2), step.array), "8 outputs, not 4"),
        (lambda step: step.apply_operator(np.eye(16), step.array), "Expected a Network"),
        (lambda step: step.apply_operator(None, np.ones(7)), r"array has shape \(7,\)"),
        (
            lambda step: step.get_environment(build_train(4, 2, 2).with_outputs("i1 i0 i2 i3")),
            "'i1' is output 1",
        ),
    ],
)
def test_a_mismatched_argument_is_named(update, message):
    with pytest.raises(tnet.TnetError, match=message):
        tnet.run_sweeps(build_train(4, 2, 2), update)
