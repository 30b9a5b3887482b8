"""`contract_approximately`: its value, and the calibration of its error estimate."""

from unittest.mock import Mock

import networkx as nx
import numpy as np
import pytest
from graphical_model import load_uai
from hypothesis import given
from ising import build_ising, compute_kac_ward
from oracle import (
    build_hypergraph,
    compute_relative_error,
    contract_with_einsum,
    count_misjudged,
    dtypes,
    list_seeds,
    seeds,
)
from spin_glasses import (
    build_spin_model,
    compute_partition_error,
    draw_closed_network,
    draw_problem,
)

import tnet
from tnet.inference import approximate


@pytest.fixture(params=["default", "sweeps"])
def contraction_path(request, monkeypatch):
    """Also force the sweeps, since a network that an oracle can contract takes the exact path."""
    stub = Mock(return_value=None)
    if request.param == "sweeps":
        monkeypatch.setattr(approximate, "_contract_exactly", stub)
    yield
    assert stub.called == (request.param == "sweeps")


def build_cold_spin_glass():
    graph = nx.grid_2d_graph(12, 12)
    return build_spin_model(graph, np.random.default_rng(0).choice([-1, 1], graph.size()), beta=10)


@given(seeds, dtypes)
def test_any_hypergraph_is_exact_at_high_rank(contraction_path, rng, dtype):
    net = build_hypergraph(rng, dtype)
    result, error = tnet.contract_approximately(net, 1000)
    assert result.outputs == net.outputs
    assert compute_relative_error(result, contract_with_einsum(net)) < 1e-11
    assert error < 1e-10


def test_kac_ward_determinant_equals_partition_function():
    assert compute_kac_ward(4) == pytest.approx(
        np.log(contract_with_einsum(build_ising(4))), rel=1e-13
    )


def test_critical_ising_model_matches_kac_ward_determinant():
    result, error = tnet.contract_approximately(build_ising(64), max_rank=12)
    expected = compute_kac_ward(64)
    assert tnet.log_norm(result) == pytest.approx(expected, rel=1e-6)
    assert abs(tnet.log_norm(result) - expected) < error


@pytest.mark.usefixtures("contraction_path")
@pytest.mark.parametrize(
    "pattern",
    [
        tnet.patterns.grid((7, 9)),
        nx.triangular_lattice_graph(5, 9),
        nx.hexagonal_lattice_graph(6, 6),
        tnet.patterns.grid((4, 5), periodic=True),
    ],
)
def test_estimate_bounds_error_on_lattices(pattern):
    net = draw_closed_network(pattern, rng=0, offset=1)
    result, error = tnet.contract_approximately(net, 8)
    assert abs(tnet.contract(result) / tnet.contract(net) - 1) < error < 0.5


@pytest.mark.usefixtures("contraction_path")
@pytest.mark.parametrize("max_rank", [8, 32, 256])
def test_estimate_bounds_error_of_cold_spin_glass(max_rank):
    net = build_cold_spin_glass()
    result, error = tnet.contract_approximately(net, max_rank)
    assert compute_partition_error(result, tnet.contract_scaled(net)) <= 10 * error
    assert tnet.contract_scaled(result).mantissa >= 0


@pytest.mark.parametrize(
    "name, max_rank", [("Grids_18", 16), ("Grids_14", 32), ("Promedus_25", 32)]
)
def test_estimate_bounds_error_of_graphical_model(data, contraction_path, name, max_rank):
    net = load_uai(data / "uai2014" / f"{name}.uai")
    result, error = tnet.contract_approximately(net, max_rank)
    assert compute_partition_error(result, tnet.contract_scaled(net)) <= 10 * error
    assert tnet.contract_scaled(result).mantissa >= 0


@pytest.mark.usefixtures("contraction_path")
def test_large_hyperedge_needs_no_copy_tensor():
    vectors = np.random.default_rng(0).random((3, 3000))
    result, error = tnet.contract_approximately(tnet.from_einsum("a,a,a->", *vectors), 8)
    assert tnet.contract(result) == pytest.approx(vectors.prod(axis=0).sum())
    assert error < 1e-12


def test_cheap_exact_contraction_replaces_sweeps(monkeypatch):
    stub = Mock()
    monkeypatch.setattr(approximate, "_run_both_sweeps", stub)
    result, error = tnet.contract_approximately(build_ising(8), 2)
    stub.assert_not_called()
    assert tnet.log_norm(result) == pytest.approx(compute_kac_ward(8), rel=1e-13)
    assert error < 1e-12


def test_unknown_error_falls_back_to_exact_contraction(monkeypatch):
    net = build_cold_spin_glass()
    assert approximate._run_both_sweeps(net, 4, False).error == np.inf
    spy = Mock(wraps=approximate._run_both_sweeps)
    monkeypatch.setattr(approximate, "_run_both_sweeps", spy)
    monkeypatch.setattr(approximate, "SECONDS_PER_NODE", 0)
    result, error = tnet.contract_approximately(net, 4)
    spy.assert_called_once()
    assert compute_partition_error(result, tnet.contract_scaled(net)) < 1e-12
    assert error < 1e-12


@pytest.mark.usefixtures("contraction_path")
def test_estimate_is_calibrated():
    pairs = []
    for seed in list_seeds(quick_count=30, long_count=300):
        net, max_rank = draw_problem(1000 + seed)
        result, error = tnet.contract_approximately(net, max_rank)
        pairs.append((error, compute_partition_error(result, tnet.contract_scaled(net))))
    assert count_misjudged(pairs) <= len(pairs) // 100
    # An estimate that is always `inf` would pass the first assertion.
    assert sum(error < 0.1 for error, _ in pairs) > len(pairs) / 3
