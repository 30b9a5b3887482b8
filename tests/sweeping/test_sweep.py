import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    assert_marks_are_true,
    build_hypergraph,
    build_ring,
    build_train,
    build_tree,
    compute_relative_error,
    contract_with_einsum,
    dtypes,
    seeds,
)

import tnet


@given(seeds, dtypes, st.sampled_from([1, 2]), st.sampled_from([build_hypergraph, build_tree]))
def test_a_sweep_that_changes_nothing_keeps_the_value(rng, dtype, n_sites, build_graph):
    net = build_graph(rng, dtype)
    visited = set()

    def update(step):
        visited.update(step.nodes)
        assert compute_relative_error(step.network, net) < 1e-10
        return step.array

    result = tnet.sweep(net, update, n_sites)
    assert compute_relative_error(result, net) < 1e-10 and visited == set(net.nodes) == set(
        result.nodes
    )
    assert_marks_are_true(result)


def test_the_schedule_is_there_and_back_or_once_around():
    for net, expected in ((build_train(3, 2, 2), "01 12 21 10"), (build_ring(3, 2, 2), "01 12 20")):
        visits = []
        tnet.sweep(net, lambda step, visits=visits: visits.append(step.nodes) or step.array)
        assert " ".join(a[1] + b[1] for a, b in visits) == expected


def test_a_ring_of_two_keeps_both_bonds():
    net = build_ring(2, 9, 3)
    result = tnet.sweep(net, lambda step: step.array, max_rank=3)
    assert result.bonds.keys() == net.bonds.keys() and compute_relative_error(result, net) < 1e-12


def test_two_site_updates_grow_the_ranks_to_reach_a_target():
    target = build_train(5, 3, 3, seed=1, dtype=complex)

    def project_target(step):
        names = [f"{name}_2" for name in step.nodes]
        overlap = tnet.join(
            target.rename(labels={k: f"t{k}" for k in target.bonds}), step.network.conj()
        )
        return tnet.environment(overlap, names)

    result = tnet.sweep(build_train(5, 3, 1), project_target, n_sweeps=3, rtol=1e-10)
    assert compute_relative_error(result, target) < 1e-9 and result.bonds == target.bonds


@given(seeds, dtypes)
def test_the_environment_is_the_gradient_of_the_value(rng, dtype):
    net = build_hypergraph(rng, dtype).with_outputs([])
    names = list(net.nodes)[:2]
    merged = (
        tnet.merge(net, *names, "M").nodes["M"].array
        if len(names) == 2
        else contract_with_einsum(net)
    )
    assert np.sum(tnet.environment(net, names) * merged) == pytest.approx(contract_with_einsum(net))


@pytest.mark.parametrize(
    "update", [lambda s: None, lambda s: np.ones(7), lambda s: s.array * np.nan]
)
def test_a_bad_update_is_named(update):
    with pytest.raises(tnet.TnetError, match="update of G0 and G1"):
        tnet.sweep(build_train(3, 2, 2), update)
