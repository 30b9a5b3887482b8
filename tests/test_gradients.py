"""Each public call gives the gradient that finite differences give, or raises `GradientError`.

A new public call fails `test_every_public_call_is_classified` until it is in a table here.
"""

import copy
import functools
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from unittest.mock import Mock

import numpy as np
import pytest
from dask import distributed
from gauges import apply_diagonal_gauge
from matplotlib import pyplot
from oracle import build_hypergraph, build_ring, build_train, draw_gaussian, list_public_calls

import tnet
from tnet import patterns
from tnet.backend.namespaces import get_namespace, to_numpy
from tnet.contraction import execution
from tnet.errors import GradientError


@pytest.fixture(params=["torch", "jax"])
def gradient_operator(request):
    """A function that differentiates a real loss by the real and imaginary parts of arrays."""
    module = pytest.importorskip(request.param)

    def differentiate_in_torch(function, arrays):
        leaves = [module.tensor(array, requires_grad=True) for array in arrays]
        gradients = module.autograd.grad(function(leaves), leaves, materialize_grads=True)
        return [to_numpy(gradient) for gradient in gradients]

    def differentiate_in_jax(function, arrays):
        module.config.update("jax_enable_x64", True)
        gradients = module.grad(function)([module.numpy.asarray(array) for array in arrays])
        return [np.asarray(gradient).conj() for gradient in gradients]

    return differentiate_in_torch if request.param == "torch" else differentiate_in_jax


def list_arrays(*networks):
    return [np.array(node.array) for net in networks for node in net.nodes.values()]


def replace_arrays(networks, arrays):
    """Return networks of the same structures that hold `arrays`."""
    arrays = iter(arrays)
    return [
        tnet.Network({k: (next(arrays), node.labels) for k, node in net.nodes.items()}, net.outputs)
        for net in networks
    ]


def reduce_to_loss(result):
    """Return a fixed real linear function of a result."""
    array = tnet.contract(result) if isinstance(result, tnet.Network) else result
    array = np.asarray(array) if isinstance(array, float) else array
    weights = draw_gaussian(np.random.default_rng(1), tuple(array.shape), complex)
    return (array * get_namespace(array).asarray(weights)).sum().real


def check_gradient(gradient_operator, call, *networks):
    """Compare with a central difference of the NumPy call, in a random direction at each node."""
    arrays = list_arrays(*networks)
    rng = np.random.default_rng(2)

    def compute_loss(values):
        return reduce_to_loss(call(*replace_arrays(networks, values)))

    for k, gradient in enumerate(gradient_operator(compute_loss, arrays)):
        step = 1e-5 * draw_gaussian(rng, arrays[k].shape, arrays[k].dtype)
        forward_loss = compute_loss([*arrays[:k], arrays[k] + step, *arrays[k + 1 :]])
        backward_loss = compute_loss([*arrays[:k], arrays[k] - step, *arrays[k + 1 :]])
        expected = (forward_loss - backward_loss) / 2
        assert np.vdot(gradient, step).real == pytest.approx(expected, rel=1e-5, abs=1e-12)


def build_operator(a):
    return tnet.tt_matrix([x[:, :, None] * x[:, None].conj() for x in tnet.cores(a)])


def convert_through_tensorly(a):
    tensorly = pytest.importorskip("tensorly")
    return tnet.from_tensorly(tensorly.tt_tensor.TTTensor(tnet.to_tensorly(a).factors))


def convert_through_quimb(a):
    pytest.importorskip("quimb")
    return tnet.from_quimb(tnet.to_quimb(a), a.outputs)


def convert_through_einsum(a):
    subscripts, operands = tnet.to_einsum(a)
    return tnet.from_einsum(subscripts, *operands)


def predict_from_real_parts(a, p):
    net = tnet.tensor_train([core.real for core in tnet.cores(a)])
    return tnet.learn.predict(net, tnet.contract(p).real)


CURVE = tnet.curves.snake((3, 9))

# Each key lists the public calls that its function tests. `a` is a train and `p` is a ring.
DIFFERENTIABLE = {
    "contract": lambda a, p: tnet.contract(p),
    "contract_scaled": lambda a, p: tnet.contract_scaled(p.times_two_to(5000)).log10(),
    "norm": lambda a, p: tnet.norm(a) * tnet.norm(p),
    "log_norm": lambda a, p: tnet.log_norm(a.times_two_to(5000)) + tnet.log_norm(p) - 3465,
    "distance": lambda a, p: tnet.distance(a, p) * tnet.distance(a, a * a),
    "inner": lambda a, p: tnet.inner(a, p) * tnet.inner(p, p),
    "expectation tt_matrix adjoint": lambda a, p: tnet.expectation(
        tnet.adjoint(build_operator(a)), p
    ),
    "entries": lambda a, p: tnet.entries(p, np.random.default_rng(0).integers(3, size=(5000, 3))),
    "environment": lambda a, p: tnet.environment(p, "G1"),
    "marginal": lambda a, p: tnet.marginal(p, "i0 i2"),
    "merge": lambda a, p: tnet.merge(p, "G0", "G2"),
    "join": lambda a, p: tnet.join(a.select({"i0": 1}), p.conj(), keep="i1").without_node("G0"),
    "cores tensor_ring": lambda a, p: tnet.tensor_ring(tnet.cores(p * 1e200)) / 1e200,
    "to_einsum from_einsum": lambda a, p: convert_through_einsum(p),
    "to_networkx from_networkx": lambda a, p: tnet.from_networkx(tnet.to_networkx(p)),
    "to_tensorly from_tensorly": lambda a, p: convert_through_tensorly(a),
    "to_quimb from_quimb": lambda a, p: convert_through_quimb(p),
    "learn.predict tensor_train": predict_from_real_parts,
}
METHODS = {
    "arithmetic": lambda a, p: p * p - 2 * p,
    "graded product": lambda a, p: (p + 1e-100 * p) * (p + 1e-100 * p),
    "normalisation": lambda a, p: p / tnet.norm(p),
    "tracked factor": lambda a, p: tnet.inner(a, p) * a,
    "deep copy": lambda a, p: copy.deepcopy(2 * a),
    "curve": lambda a, p: CURVE.tensorize(CURVE.restore(tnet.contract(a)) ** 2, 3),
}
NON_DIFFERENTIABLE = {
    "apply": lambda a: tnet.apply(build_operator(a), a),
    "compare": lambda a: tnet.compare(tnet.contract(a), {"train": patterns.chain}),
    "contract_approximately": lambda a: tnet.contract_approximately(a, 2),
    "cross": lambda a: tnet.cross(functools.partial(tnet.entries, a), a.shape),
    "decompose": lambda a: tnet.decompose(tnet.contract(a), patterns.star(3)),
    "fit": lambda a: tnet.fit(build_train(3, 3, 2), target=a),
    "find_lowest_eigenpair": lambda a: tnet.find_lowest_eigenpair(
        lambda vector: 2 * vector, tnet.contract(a)
    ),
    "ground_state": lambda a: tnet.ground_state(build_operator(a)),
    "learn.train": lambda a: tnet.learn.train(a, np.ones((4, 3, 3)), np.ones(4)),
    "local_operator": lambda a: tnet.local_operator(iter([(tnet.norm(a), {0: np.eye(2)})]), 2),
    "orthogonalize": tnet.orthogonalize,
    "qr": lambda a: tnet.qr(a, "r0", "G1"),
    "rounded_product": lambda a: tnet.rounded_product(build_train(3, 3, 2), a),
    "rounded_sum": lambda a: tnet.rounded_sum(iter([build_train(3, 3, 2), a])),
    "search_topology": tnet.search_topology,
    "solve": lambda a: tnet.solve(
        build_operator(build_train(3, 3, 2)), build_train(3, 3, 2), start=a
    ),
    "spectra": tnet.spectra,
    "split": lambda a: tnet.split(a, "G1", ["r0"]),
    "svd": lambda a: tnet.svd(a, "r0"),
    "run_sweeps": lambda a: tnet.run_sweeps(a, lambda step: step.array),
    "sweep": lambda a: tnet.sweep(build_train(3, 3, 2), lambda step: tnet.norm(a).reshape(1, 1, 1)),
    "animate_sweep": lambda a: tnet.animate_sweep(a, "sweep.gif"),
    "tr_svd": lambda a: tnet.tr_svd(tnet.contract(a)),
    "truncate": tnet.truncate,
    "reorder_nodes": lambda a: tnet.reorder_nodes(a, [1, 0, 2]),
    "tt_matrix_svd": lambda a: tnet.tt_matrix_svd(tnet.contract(a).reshape(3, 9), [3], [9]),
    "tt_svd": lambda a: tnet.tt_svd(tnet.contract(a), 2),
}
# These return indices, a plan, a picture or a file, which have no gradient.
DISCRETE = {
    "sample": lambda a: tnet.sample(a, 3),
    "plan plot_plan": lambda a: tnet.plot_plan(tnet.plan(a)),
    "draw draw_steps to_tikz": lambda a: (tnet.draw(a), tnet.draw_steps([a]), tnet.to_tikz(a)),
    "animate animate_plan": lambda a: (tnet.animate([a], "a.gif"), tnet.animate_plan(a, "b.gif")),
    "plot_bonds plot_spectra": lambda a: (tnet.plot_bonds(a), tnet.plot_spectra(a)),
    "save load": lambda a: (tnet.save("a.npz", a), tnet.load("a.npz")),
}
WITHOUT_ARRAYS = ["clear_plan_cache", "random"]


def test_every_public_call_is_classified():
    names = " ".join([*DIFFERENTIABLE, *NON_DIFFERENTIABLE, *DISCRETE, *WITHOUT_ARRAYS]).split()
    assert sorted(names) == list_public_calls()


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("name", DIFFERENTIABLE | METHODS)
def test_the_gradient_equals_finite_differences(gradient_operator, name, dtype):
    networks = build_train(3, 3, 2, dtype=dtype), build_ring(3, 3, 2, seed=1, dtype=dtype)
    check_gradient(gradient_operator, (DIFFERENTIABLE | METHODS)[name], *networks)


@pytest.mark.parametrize("name", NON_DIFFERENTIABLE)
def test_a_non_differentiable_call_raises(gradient_operator, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a = build_train(3, 3, 2)
    with pytest.raises(GradientError, match="not differentiable"):
        gradient_operator(
            lambda arrays: NON_DIFFERENTIABLE[name](*replace_arrays([a], arrays)), list_arrays(a)
        )


@pytest.mark.parametrize("name", DISCRETE)
def test_a_discrete_call_leaves_the_gradient_intact(gradient_operator, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a = build_train(3, 3, 2)

    def compute_loss(arrays):
        DISCRETE[name](*replace_arrays([a], arrays))
        return sum(array.sum() for array in arrays)

    assert all(
        (gradient == 1).all() for gradient in gradient_operator(compute_loss, list_arrays(a))
    )
    pyplot.close("all")


def test_the_estimators_raise_for_tracked_input(gradient_operator):
    x = np.random.default_rng(0).normal(size=(20, 2))
    estimator = tnet.learn.TensorNetworkRegressor(n_sweeps=1).fit(x, x[:, 0])
    for call in (estimator.predict, lambda tracked: estimator.fit(x, tracked[:, 0])):
        with pytest.raises(GradientError):
            gradient_operator(lambda arrays, call=call: call(arrays[0]), [x])


def test_a_non_differentiable_call_works_under_no_grad():
    torch = pytest.importorskip("torch")
    a = build_train(3, 3, 2)
    [tracked] = replace_arrays([a], [torch.tensor(x, requires_grad=True) for x in list_arrays(a)])
    with torch.no_grad():
        assert tnet.distance(tnet.truncate(tracked + tracked).network, 2 * a) < 1e-12


def test_the_expectation_of_the_identity_has_a_gradient_of_zero(gradient_operator):
    a = build_train(4, 2, 2)
    identity = tnet.local_operator([(1, {})], 4)
    gradients = gradient_operator(
        lambda x: tnet.expectation(identity, *replace_arrays([a], x)), list_arrays(a)
    )
    assert max(abs(gradient).max() for gradient in gradients) < 1e-14


def test_a_norm_of_zero_has_a_gradient_of_zero(gradient_operator):
    a = build_train(3, 3, 2)
    gradients = gradient_operator(
        lambda x: tnet.distance(*replace_arrays([a], x), a), list_arrays(a)
    )
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    zero = tnet.from_einsum("ab", np.zeros((2, 2)))
    assert not gradient_operator(
        lambda x: tnet.norm(*replace_arrays([zero], x)), list_arrays(zero)
    )[0].any()


def test_the_hessian_of_the_norm_equals_its_closed_form():
    torch = pytest.importorskip("torch")
    x = torch.tensor([3.0, 4.0], dtype=torch.float64)
    hessian = torch.autograd.functional.hessian(lambda v: tnet.norm(tnet.from_einsum("a", v)), x)
    assert hessian.numpy() == pytest.approx(np.array([[16, -12], [-12, 9]]) / 125)


@pytest.fixture
def backward_pass(monkeypatch):
    """A spy on the backward pass that tnet substitutes for the array library's."""
    spy = Mock(wraps=execution.compute_cotangents)
    monkeypatch.setattr(execution, "compute_cotangents", spy)
    return spy


def build_padded_grid(dtype):
    """Return a grid with one output whose central node is zero in the last index of each axis."""
    net = tnet.random(patterns.grid((3, 3)), 1, 4, 0, dtype)
    net = net.select(dict.fromkeys(net.outputs[1:], 0))
    array = net.nodes["G1_1"].array.copy()
    array[-1] = array[:, -1] = array[:, :, -1] = array[..., -1] = 0
    return net.with_node("G1_1", array)


@pytest.mark.parametrize("dtype", [float, complex])
def test_slices_of_zeros_keep_their_gradient(gradient_operator, backward_pass, dtype):
    net = build_padded_grid(dtype)
    plan = tnet.plan(net, memory_limit=400 * net.dtype.itemsize)
    check_gradient(gradient_operator, lambda x: tnet.contract(x, plan), net)
    assert plan.n_slices > 1
    assert backward_pass.called


@pytest.mark.parametrize("kind", ["threads", "processes", "dask"])
def test_gradients_flow_through_an_executor(kind, backward_pass):
    torch = pytest.importorskip("torch")
    net = build_padded_grid(float)
    executors = {
        "threads": lambda: ThreadPoolExecutor(2),
        "processes": lambda: ProcessPoolExecutor(1, get_context("spawn")),
        "dask": lambda: distributed.Client(processes=False, n_workers=1, dashboard_address=None),
    }
    leaves = [torch.tensor(array, requires_grad=True) for array in list_arrays(net)]
    with executors[kind]() as executor:
        plan = tnet.plan(net, memory_limit=3200)
        tnet.contract(*replace_arrays([net], leaves), plan, executor=executor).sum().backward()
    expected = tnet.environment(net, "G1_1")[0]
    assert leaves[4].grad.numpy() == pytest.approx(expected)
    assert backward_pass.called


def test_an_extended_range_has_the_gradient_of_the_plain_product(gradient_operator, backward_pass):
    a = np.float32([[1e-37, 1e6, 0], [1, 0, 2]])
    b = np.float32([[1e-37, 1], [1e6, 2], [3, 4]])
    gradients = gradient_operator(
        lambda x: tnet.contract(tnet.from_einsum("ab,bc", *x)).sum(), [a, b]
    )
    assert gradients[0] == pytest.approx(np.ones((2, 2)) @ b.T) and gradients[0][0, 2] == 7
    assert gradients[1] == pytest.approx(a.T @ np.ones((2, 2)))
    assert backward_pass.called


def test_the_gradient_at_extreme_scales_equals_finite_differences(gradient_operator, backward_pass):
    def contract_rescaled(net):
        """Scale the nodes up and down in turn, which preserves the value, and contract them."""
        scales = [1e250, 1e-250] * (len(net.nodes) // 2) + [1]
        arrays = [node.array * scale for node, scale in zip(net.nodes.values(), scales)]
        extreme = tnet.from_einsum("a,a", [1e300, 1e-300], [1e-300, 1e300])
        return tnet.contract(tnet.join(*replace_arrays([net], arrays), extreme))

    for seed in range(6):
        net = build_hypergraph(np.random.default_rng(seed), float, 4)
        check_gradient(gradient_operator, contract_rescaled, net)
    assert backward_pass.call_count == 6


def test_the_gradient_of_a_norm_is_correct_in_an_ill_conditioned_gauge(gradient_operator):
    net = apply_diagonal_gauge(build_ring(4, 3, 2, dtype=np.float32), 40)
    arrays = list_arrays(net)
    gradients = gradient_operator(lambda x: tnet.log_norm(*replace_arrays([net], x)), arrays)
    # The norm is linear in each node, so Euler's theorem gives 1 for its logarithm.
    assert [np.vdot(*pair) for pair in zip(gradients, arrays)] == pytest.approx([1] * 4, rel=1e-4)


def test_a_second_derivative_of_an_extended_range_raises():
    torch = pytest.importorskip("torch")
    x = torch.tensor([1e-37, 1e6], requires_grad=True)
    value = tnet.contract(tnet.from_einsum("a,a", x, x))
    [gradient] = torch.autograd.grad(value, x, create_graph=True)
    with pytest.raises(GradientError, match="only first derivatives"):
        gradient.sum().backward()
