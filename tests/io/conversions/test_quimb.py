"""Conversions to and from quimb, whose own dense values are the oracle."""

import numpy as np
import pytest
from oracle import build_hypergraph, build_train, compute_relative_error, contract_with_einsum

import tnet

qtn = pytest.importorskip("quimb.tensor")


def assert_equals_to_dense(other, contract_network=tnet.contract, tolerance=1e-10):
    expected = np.asarray(other.to_dense())
    value = contract_network(tnet.from_quimb(other))
    assert compute_relative_error(value.reshape(expected.shape), expected) < tolerance


def build_operator_on_sites(sites, site_count):
    matrix = np.random.default_rng(0).normal(size=(2 ** len(sites),) * 2)
    return qtn.MatrixProductOperator.from_dense(matrix, sites=sites, L=site_count)


@pytest.mark.parametrize("seed", range(20))
def test_to_quimb_preserves_the_value(seed):
    net = build_hypergraph(np.random.default_rng(seed), complex)
    value = tnet.to_quimb(net).contract(output_inds=net.outputs)
    assert compute_relative_error(np.asarray(getattr(value, "data", value)), net) < 1e-12


def test_from_quimb_preserves_a_scaled_state_and_an_operator():
    state = qtn.MPS_rand_state(12, 3, seed=0)
    state.equalize_norms_(7.0)
    for other in (state, qtn.MPO_rand(4, 3, seed=0)):
        assert_equals_to_dense(other, contract_with_einsum, tolerance=1e-12)


def test_a_round_trip_preserves_a_scale_beyond_floats():
    net = build_train(3, 2, 2) * 10**3000
    assert tnet.log_norm(tnet.from_quimb(tnet.to_quimb(net))) == pytest.approx(tnet.log_norm(net))


@pytest.mark.parametrize("seed", range(8))
def test_a_simplified_circuit_keeps_every_qubit(seed):
    rng = np.random.default_rng(seed)
    circuit = qtn.Circuit(6)
    for qubit in range(6):
        circuit.ry(rng.normal(), qubit)
    for _ in range(8):
        circuit.apply_gate(rng.choice(["CZ", "CNOT"]), *rng.permutation(6)[:2].tolist())
        circuit.rz(rng.normal(), int(rng.integers(6)))
    state = circuit.psi.full_simplify(equalize_norms=bool(seed % 2))
    assert set(state.site_inds) - set(state.outer_inds())  # Several tensors share a site index.
    assert tnet.from_quimb(state).shape == (2,) * 6
    assert_equals_to_dense(state)


@pytest.mark.parametrize(
    "build_other",
    [
        lambda: build_operator_on_sites((1, 3), 5),
        lambda: build_operator_on_sites((11, 0, 2), 12),
        lambda: qtn.MPO_rand(3, 2, cyclic=True, dtype=complex, seed=0),
        lambda: qtn.MPS_rand_state(5, 3, seed=0).partial_trace_to_mpo([1, 3], rescale_sites=False),
        lambda: qtn.MPS_rand_state(5, 3, seed=0).flip(),
        lambda: qtn.MPS_rand_state(4, 2, seed=0).gate(np.arange(16.0).reshape(4, 4), (2, 0)),
        lambda: qtn.PEPS.rand(2, 3, 2, seed=0),
        lambda: qtn.PEPO.rand(2, 2, 2, seed=0),
        lambda: qtn.MERA.rand(4, seed=0),
        lambda: qtn.TN_from_edges_rand([(2, 0), (0, 1), (1, 2)], 2, phys_dim=3, seed=0),
    ],
)
def test_states_and_operators_equal_their_dense_form(build_other):
    assert_equals_to_dense(build_other())


def test_tensors_with_conflicting_names_are_all_kept():
    tensors = [qtn.Tensor([1.0, 2.0], "a", ["tensor 1"]), qtn.Tensor([3.0, 4.0], "a")]
    assert tnet.contract(tnet.from_quimb(qtn.TensorNetwork(tensors))) == 11


@pytest.mark.parametrize("exponent", [-np.inf, -30.5, 0.1, 3])
def test_the_quimb_exponent_is_a_power_of_ten(exponent):
    other = qtn.TensorNetwork([qtn.Tensor([1.0, 2.0], "a")])
    other.exponent = exponent
    assert compute_relative_error(tnet.from_quimb(other), np.array([1, 2]) * 10.0**exponent) < 1e-13


def test_a_site_without_its_tag_is_still_an_output():
    state = qtn.MPS_rand_state(3, 2, seed=0)
    expected = np.asarray(state.to_dense()).reshape(2, 2, 2)
    state.drop_tags("I1")
    assert compute_relative_error(tnet.from_quimb(state), expected) < 1e-14
