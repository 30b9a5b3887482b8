"""The driver: its records, its convergence test, schedules as data, and the hooks of a rule."""

import gc
import weakref

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from oracle import (
    assert_marks_are_true,
    build_ring,
    build_train,
    build_tree,
    compute_relative_error,
    contract_with_einsum,
    draw_gaussian,
    dtypes,
    seeds,
)

import tnet
from tnet.sweeping import Factors, MessageCache, Move, Status, build_schedule


def keep_array(step):
    return step.array


def project_onto(target):
    return lambda step: step.get_environment(target).conj()


@given(seeds, dtypes)
def test_the_discarded_weight_bounds_the_error_of_a_truncation(rng, dtype):
    net = build_tree(rng, dtype)
    result = tnet.run_sweeps(net, keep_array, max_rank=2)
    error = compute_relative_error(result.network, net)
    assert result.converged
    assert result.discarded_weight == pytest.approx(sum(x.discarded_weight for x in result.history))
    assert error <= np.sqrt(len(net.nodes) * result.discarded_weight) + 1e-12
    assert error**2 >= result.history[0].max_discarded_weight - 1e-12
    assert result.history[-1].max_rank == max(result.network.bonds.values(), default=1) <= 2
    assert_marks_are_true(result.network)


def test_one_split_discards_the_tail_of_the_spectrum():
    net = tnet.tt_svd(np.diag([4.0, 2.0, 1.0])).network
    result = tnet.run_sweeps(net, keep_array, max_rank=2)
    assert result.discarded_weight == pytest.approx(1 / 21)
    assert [record.change for record in result.history] == pytest.approx([21**-0.5, 0], abs=1e-7)


@pytest.mark.parametrize(
    "update, is_fixed_point",
    [
        (lambda step: -step.array, True),
        (lambda step: 1j * step.array, True),
        (lambda step: 0.999 * step.array, False),
        (lambda step: step.array + 1e-4 * np.random.default_rng().random(step.array.shape), False),
    ],
)
@pytest.mark.parametrize("build_net", [build_train, build_ring])
def test_only_a_fixed_point_up_to_a_phase_has_converged(update, is_fixed_point, build_net):
    result = tnet.run_sweeps(build_net(4, 2, 2), update, n_sites=1, max_sweeps=5)
    assert result.converged == is_fixed_point
    assert len(result.history) == (1 if is_fixed_point else 5)


@pytest.mark.parametrize("dtype", [float, complex, np.float32])
def test_a_fit_under_truncation_converges_to_a_fixed_point(dtype):
    target = build_train(6, 3, 2, 0, dtype) + 0.05 * build_train(6, 3, 4, 1, dtype)
    start = build_train(6, 3, 1, 2, dtype)
    result = tnet.run_sweeps(start, project_onto(target), max_rank=2)
    assert result.converged
    assert result.history[-1].discarded_weight > 1e-5
    again = tnet.sweep(result.network, project_onto(target), max_rank=2)
    assert compute_relative_error(again, result.network) < np.finfo(dtype).eps ** 0.4


def test_two_site_sweeps_grow_the_inner_bonds_of_a_binary_tree():
    pattern = tnet.patterns.binary_tree(8)
    target = tnet.random(pattern, 3, 3, rng=0)
    result = tnet.run_sweeps(tnet.random(pattern, 3, 1, rng=1), project_onto(target))
    assert result.converged
    assert compute_relative_error(result.network, target) < 1e-12
    assert result.network.bonds == target.bonds


def test_the_callback_sees_each_sweep_and_can_stop_the_run():
    norms = []

    def record_norm(result):
        norms.append(tnet.norm(result.network))
        return len(result.history) == 3

    net = build_train(3, 2, 2)
    result = tnet.run_sweeps(net, lambda step: 2 * step.array, callback=record_norm)
    assert not result.converged
    np.testing.assert_allclose(norms, tnet.norm(net) * 16.0 ** np.arange(1, 4))


def test_no_sweep_keeps_the_value():
    net = build_train(3, 2, 2)
    result = tnet.run_sweeps(net, keep_array, max_sweeps=0)
    assert (result.history, result.converged, result.discarded_weight) == ([], False, 0)
    assert compute_relative_error(result.network, net) < 1e-14


@given(seeds, dtypes)
def test_the_centre_follows_moves_in_any_order(rng, dtype):
    net = build_tree(rng, np.float32)
    schedule = build_schedule(net)
    moves = [schedule.moves[k] for k in rng.permutation(len(schedule.moves))]
    moves += [Move(name, None, name) for name in net.nodes]
    visited = []

    def update(step):
        visited.append(step.move)
        dense_norm = np.linalg.norm(contract_with_einsum(step.network).ravel())
        tolerance = 100 * float(np.finfo(step.array.dtype).eps)
        assert np.linalg.norm(step.array.ravel()) == pytest.approx(dense_norm, rel=tolerance)
        return draw_gaussian(rng, step.array.shape, dtype)

    result = tnet.run_sweeps(net, update, max_sweeps=1, schedule=schedule._replace(moves=moves))
    assert visited == moves
    assert result.network.dtype == dtype
    assert_marks_are_true(result.network)


@given(seeds, dtypes)
def test_a_carried_label_stays_on_the_centre_and_keeps_the_value(rng, dtype):
    net = build_tree(rng, dtype)
    label = net.outputs[0]

    def update(step):
        assert label in step.labels
        return step.array

    for n_sites in (1, 2):
        schedule = build_schedule(net, n_sites, carried_labels=[label])
        result = tnet.run_sweeps(net, update, n_sites, schedule=schedule)
        assert compute_relative_error(result.network, net) < 1e-12


class TimeEvolution(tnet.UpdateRule):
    """Two-site TDVP: each pair evolves forward, and each new centre backward."""

    def __init__(self, operator, time_step):
        self.operator = operator
        self.time_step = time_step

    def evolve_array(self, step, time):
        effective = step.get_effective_operator(self.operator)
        matrix = effective.build_matrix() * 2.0**effective.exponent
        vector = scipy.linalg.expm(-1j * time * matrix) @ step.array.ravel()
        return vector.reshape(step.array.shape)

    def update_tensor(self, step, state):
        return self.evolve_array(step, self.time_step / 2), state

    def finish_step(self, step, factors, state):
        is_end = len(step.labels) == 2
        return None if is_end else self.evolve_array(step, -self.time_step / 2), state

    def finish_sweep(self, result, time):
        return Status.CONTINUE, time + self.time_step


def test_the_hook_after_the_split_suffices_for_time_evolution():
    x = np.array([[0, 1], [1, 0]])
    z = np.diag([1, -1])
    terms = [(1, {k: z, k + 1: z}) for k in range(4)] + [(0.7, {k: x}) for k in range(5)]
    operator = tnet.local_operator(terms, 5)
    start = build_train(5, 2, 4)
    result = tnet.run_sweeps(start, TimeEvolution(operator, 0.1), max_sweeps=5, state=0.0)
    propagator = scipy.linalg.expm(-0.5j * contract_with_einsum(operator).reshape(32, 32))
    expected = (propagator @ contract_with_einsum(start).ravel()).reshape(start.shape)
    assert result.state == pytest.approx(0.5)
    assert compute_relative_error(result.network, expected) < 1e-10


class GrowingRank(tnet.UpdateRule):
    """Rank k in sweep k, until the third, which returns `status`."""

    def __init__(self, target, status):
        self.target = target
        self.status = status

    def plan_sweep(self, settings, rank):
        return settings._replace(max_rank=dict.fromkeys(self.target.bonds, rank)), rank

    def update_tensor(self, step, rank):
        return step.project_network(self.target), rank

    def finish_sweep(self, result, rank):
        return self.status if rank == 3 else Status.CONTINUE, rank + 1


@pytest.mark.parametrize("status", [Status.CONVERGED, Status.STOPPED])
def test_a_rule_sets_each_sweep_and_decides_convergence(status):
    rule = GrowingRank(build_train(6, 3, 5), status)
    result = tnet.run_sweeps(build_train(6, 3, 1), rule, tolerance=None, state=1)
    assert [(x.max_rank, x.change) for x in result.history] == [(1, None), (2, None), (3, None)]
    assert (result.converged, result.state) == (status is Status.CONVERGED, 4)


def test_a_cache_of_the_rule_is_invalidated_and_freed():
    caches = []

    def build_cache(context):
        def sum_entries(name, bond, incoming):
            return context.nodes[name].array.sum() + sum(incoming.values())

        cache = MessageCache.from_forest(context.schedule.forest, sum_entries)
        caches.append(weakref.ref(cache))
        return cache

    def update(step):
        others = [node for name, node in step.network.nodes.items() if name not in step.nodes]
        messages = step.get_cache(build_cache).get_incoming_messages(step.nodes)
        assert sum(messages.values()) == pytest.approx(sum(node.array.sum() for node in others))
        return step.array + 1

    gc.disable()
    try:
        tnet.run_sweeps(tnet.random(tnet.patterns.binary_tree(5), 2, 2, 0), update, max_sweeps=2)
        assert [cache() for cache in caches] == [None]
    finally:
        gc.enable()


def test_an_interrupt_returns_the_last_complete_step():
    steps = []

    def update(step):
        steps.append(step.move)
        if len(steps) == 8:
            raise KeyboardInterrupt
        return 2 * step.array

    net = build_train(4, 2, 2)
    result = tnet.run_sweeps(net, update, catch_interrupt=True)
    assert (result.interrupted, result.converged, len(result.history)) == (True, False, 1)
    assert compute_relative_error(result.network, 2**7 * net) < 1e-12
    steps.clear()
    with pytest.raises(KeyboardInterrupt):
        tnet.run_sweeps(net, update)


def test_a_buffer_that_the_update_reuses_is_copied():
    buffer = np.empty((2, 2, 2))
    net = build_ring(3, 2, 2)

    def update(step):
        buffer[...] = step.array
        return buffer

    schedule = build_schedule(net, 1, orthogonalize=False)
    result = tnet.run_sweeps(net, update, 1, schedule=schedule)
    assert compute_relative_error(result.network, net) == 0


class WrongFactors(tnet.UpdateRule):
    def update_tensor(self, step, state):
        return step.array, state

    def factor_matrix(self, step, split, state):
        return Factors(np.ones((7, 1)), np.ones((1, 7))), state


class StatelessUpdate(tnet.UpdateRule):
    def update_tensor(self, step, state):
        return step.array


@pytest.mark.parametrize(
    "options, message",
    [
        ({"update": 3}, "update must be a function"),
        ({"update": WrongFactors}, "update must be a function"),
        ({"update": WrongFactors()}, r"shapes \(7, 1\) and \(1, 7\)"),
        ({"update": StatelessUpdate()}, r"update_tensor\(\) must return a pair"),
        ({"n_sites": 3}, "n_sites"),
        ({"n_sites": 1, "max_rank": 2}, "need n_sites=2"),
        ({"max_sweeps": -1}, "max_sweeps"),
        ({"tolerance": "tight"}, "tolerance"),
        ({"callback": 3}, "callback"),
        ({"schedule": [("G0", "r0", "G1")]}, "build_schedule"),
        ({"schedule": build_schedule(build_train(2, 2, 2))}, "other nodes"),
        (
            {"schedule": build_schedule(build_train(3, 2, 2))._replace(moves=[("G0", "r1", "G1")])},
            "cannot cross 'r1'",
        ),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(tnet.TnetError, match=message):
        tnet.run_sweeps(build_train(3, 2, 2), **{"update": keep_array} | options)
