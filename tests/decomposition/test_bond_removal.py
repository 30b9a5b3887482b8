"""The removal of a bond's directions, against a dense constrained least squares."""

import numpy as np
import pytest
import scipy.linalg
from oracle import compute_relative_error, contract_with_einsum

import tnet
from tnet import patterns
from tnet.decomposition.bond_removal import apply_removal, count_slice_entries, find_removals
from tnet.fitting.annealing import RidgeSchedule, run_annealed_als
from tnet.fitting.targets import DenseTarget
from tnet.linalg.scaled import Scaled

PATTERNS = {"ring": patterns.ring(4), "wheel": patterns.wheel(3), "cp": patterns.cp(3)}


def fit_own_value(net):
    """Return a fit of error 0, whose equations are therefore those of its final nodes."""
    target = DenseTarget(Scaled(contract_with_einsum(net), 0))
    return run_annealed_als(net, target, RidgeSchedule(1.0, 1.0, 1), error=0.0)


def compute_least_change(net, removal):
    """Return the value nearest to that of `net` whose node has only the remaining directions."""
    node = net.nodes[removal.name]
    axis = node.labels.index(removal.bond)
    shape = list(node.array.shape)
    shape[axis] = removal.basis.shape[1]
    columns = []
    for unit in np.eye(np.prod(shape)).reshape(-1, *shape):
        array = np.moveaxis(np.tensordot(removal.basis, unit, (1, axis)), 0, axis)
        columns.append(contract_with_einsum(net.with_node(removal.name, array)).ravel())
    design = np.array(columns).T
    solution = np.linalg.lstsq(design, contract_with_einsum(net).ravel())[0]
    return (design @ solution).reshape(net.shape)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_a_removal_is_the_constrained_optimum_and_has_its_true_loss(pattern, dtype):
    fit = fit_own_value(tnet.random(pattern, 5, 2 if len(pattern) > 3 else 3, 0, dtype))
    net = fit.network
    removals = find_removals(fit)
    assert removals.keys() == net.bonds.keys()
    for bond, removal in removals.items():
        lowered = apply_removal(net, removal)
        assert lowered.bonds == {**net.bonds, bond: net.bonds[bond] - 1}
        assert net.n_parameters - lowered.n_parameters == count_slice_entries(net, bond)
        assert compute_relative_error(lowered, compute_least_change(net, removal)) < 1e-6
        weight = removal.loss * count_slice_entries(net, bond)
        assert weight == pytest.approx(compute_relative_error(lowered, net) ** 2, rel=1e-5)


@pytest.mark.parametrize("dtype", [float, complex])
def test_on_a_matrix_a_removal_drops_the_least_singular_values(dtype):
    net = fit_own_value(tnet.random(patterns.chain(2), 20, 16, 0, dtype))
    weights = scipy.linalg.svdvals(contract_with_einsum(net.network))[:16] ** 2
    for use_unit_steps, count in (True, 1), (False, 2):
        lowered = apply_removal(net.network, find_removals(net, use_unit_steps)["r0"])
        expected = weights[-count:].sum() / weights.sum()
        assert lowered.bonds == {"r0": 16 - count}
        assert compute_relative_error(lowered, net.network) ** 2 == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_redundant_direction_is_removed_without_error(dtype):
    rng = np.random.default_rng(0)
    ring = tnet.random(patterns.ring(4), 6, [3, 2, 2, 2], rng, dtype)
    name = ring.edges["r0"].nodes[0]
    node = ring.nodes[name]
    projector = np.eye(3) - np.full((3, 3), 1 / 3)
    axis = node.labels.index("r0")
    array = np.moveaxis(np.tensordot(projector, node.array, (1, axis)), 0, axis)
    fit = fit_own_value(ring.with_node(name, array))
    removal = min(find_removals(fit).values(), key=lambda removal: removal.loss)
    assert removal.bond == "r0"
    assert compute_relative_error(apply_removal(fit.network, removal), fit.network) < 1e-6
