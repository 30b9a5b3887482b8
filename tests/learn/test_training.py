import gc
import weakref

import networkx as nx
import numpy as np
import pytest
from oracle import compute_relative_error, contract_with_einsum

import tnet
from tnet import patterns
from tnet.learn import Features, messages, predict, train

PATTERNS = {
    "chain": patterns.chain(4),
    "ring": patterns.ring(4),
    "pair": patterns.ring(2),
    "tree": patterns.binary_tree(4),
    "convolution": patterns.convolution((2, 3), kernel=2),
    "complete": nx.complete_graph(4),
}
parametrize_patterns = pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)


def build_problem(pattern, sample_count=40, output_count=3, rank=2, seed=0):
    """Return a random model, features for it, and the generator. With 0 outputs it is scalar."""
    rng = np.random.default_rng(seed)
    net = tnet.random(pattern, 2, rank, rng)
    x = rng.normal(size=(sample_count, len(net.outputs), 2))
    if output_count:
        name, node = next(iter(net.nodes.items()))
        array = rng.normal(size=(*node.array.shape, output_count))
        net = net.with_node(name, array, [*node.labels, "y"])
    return net, x, rng


def compute_dense_outputs(weights, x):
    values = np.broadcast_to(weights, (len(x), *weights.shape))
    for leg in range(x.shape[1]):
        values = np.einsum("ni...,ni->n...", values, x[:, leg])
    return values


def evaluate_log_cosh(outputs, targets):
    return np.log(np.cosh(outputs - targets)).sum(1), np.tanh(outputs - targets)


def compute_mean_loss(loss, outputs, targets):
    if loss == "cross_entropy":
        return np.mean(np.log(np.exp(outputs).sum(1)) - (outputs * targets).sum(1))
    if loss == "squared":
        return np.mean(((outputs - targets) ** 2).sum(1)) / 2
    return loss(outputs, targets)[0].mean()


@pytest.fixture
def message_references(monkeypatch):
    """A weak reference to the array of each message, with the garbage collector disabled."""
    references = []
    contract_node = messages.contract_node

    def record_message(*arguments):
        message = contract_node(*arguments)
        references.append(weakref.ref(message.array))
        return message

    monkeypatch.setattr(messages, "contract_node", record_message)
    gc.disable()
    yield references
    gc.enable()


def count_live_arrays(references):
    return sum(reference() is not None for reference in references)


@parametrize_patterns
def test_predictions_equal_the_dense_contraction(pattern):
    net, x, _ = build_problem(pattern)
    expected = compute_dense_outputs(contract_with_einsum(net), x)
    np.testing.assert_allclose(predict(net, x), expected, atol=1e-11)


@parametrize_patterns
@pytest.mark.parametrize("loss", ["squared", "cross_entropy", evaluate_log_cosh])
def test_gradients_match_finite_differences(pattern, loss):
    """One sweep of tiny plain steps moves each node down its gradient, once for each visit."""
    net, x, rng = build_problem(pattern)
    net = 0.3 * net
    y = np.eye(3)[rng.integers(3, size=len(x))]
    learning_rate = 1e-9
    options = {"method": "alternating", "orthogonalize": False, "n_sweeps": 1, "ridge": 4.0}
    trained = train(net, x, y, loss=loss, learning_rate=learning_rate, **options).network
    visits = [move.source for move in tnet.sweeping.build_schedule(net, 1).moves]

    def evaluate_objective(name, array):
        weights = contract_with_einsum(net.with_node(name, array))
        penalty = 2 * np.sum(weights**2) / len(x)
        return compute_mean_loss(loss, compute_dense_outputs(weights, x), y) + penalty

    for name, node in net.nodes.items():
        step = 1e-5 * rng.normal(size=node.array.shape)
        upper, lower = (evaluate_objective(name, node.array + sign * step) for sign in (1, -1))
        gradient = (node.array - trained.nodes[name].array) / (learning_rate * visits.count(name))
        assert np.sum(gradient * step) == pytest.approx((upper - lower) / 2, rel=1e-3)


@pytest.mark.parametrize("n_sweeps, step_count", [(0, 0), (0.5, 1), (1, 2), (1.5, 3), (1.6, 4)])
def test_each_plain_dmrg_step_follows_the_gradient_of_the_pair(n_sweeps, step_count):
    net, x, rng = build_problem(patterns.chain(2), output_count=0)
    y = rng.normal(size=len(x))
    expected = contract_with_einsum(net)
    for _ in range(step_count):
        residual = compute_dense_outputs(expected, x) - y
        expected = expected - 0.1 * np.einsum("n,ni,nj", residual, x[:, 0], x[:, 1]) / len(x)
    trained, history = train(net, x, y, learning_rate=0.1, n_sweeps=n_sweeps)
    assert compute_relative_error(trained, expected) < 1e-12
    assert len(history.get("loss", [])) == np.ceil(n_sweeps)


@pytest.mark.parametrize("pattern", [patterns.chain(7), patterns.binary_tree(6)])
@pytest.mark.parametrize("output_count", [0, 2])
def test_dmrg_recovers_a_planted_model_from_rank_one(pattern, output_count):
    planted, x, _ = build_problem(pattern, 3000, output_count, rank=3)
    start, _, _ = build_problem(pattern, output_count=output_count, rank=1, seed=1)
    trained = train(start, x, predict(planted, x), max_rank=6, rtol=1e-7, n_sweeps=8).network
    assert compute_relative_error(trained, planted) < 1e-5
    assert trained.bonds == tnet.truncate(planted).network.bonds


@parametrize_patterns
@pytest.mark.parametrize("orthogonalize", [True, False])
def test_alternating_keeps_the_ranks_and_never_increases_the_loss(pattern, orthogonalize):
    net, x, rng = build_problem(pattern, 200)
    y = rng.normal(size=(200, 3))
    trained, history = train(net, x, y, method="alternating", orthogonalize=orthogonalize)
    assert trained.bonds == net.bonds
    initial_loss = compute_mean_loss("squared", predict(net, x), y)
    assert np.all(np.diff([initial_loss, *history["loss"]]) < 1e-12)


@parametrize_patterns
@pytest.mark.parametrize("output_count, max_rank, n_sweeps", [(0, 4, 12), (2, 8, 20)])
def test_at_full_rank_dmrg_is_ridge_regression(pattern, output_count, max_rank, n_sweeps):
    net, x, rng = build_problem(pattern, 100, output_count)
    leg_count = x.shape[1]
    y = rng.normal(size=(100, *net.shape[leg_count:]))
    identity = np.eye(2**leg_count)
    design = compute_dense_outputs(identity.reshape(*net.shape[:leg_count], -1), x)
    expected = np.linalg.solve(design.T @ design + 5 * identity, design.T @ y)
    trained = train(net, x, y, ridge=5, max_rank=max_rank, n_sweeps=n_sweeps).network
    assert compute_relative_error(trained, expected.reshape(net.shape)) < 5e-3


def test_recomputing_messages_leaves_the_loss_unchanged(message_references):
    net, x, rng = build_problem(patterns.chain(60), 300, rank=4)
    x[:, :, 0] = 3
    y = rng.normal(size=(300, 3))
    cached = train(net, x, y, max_rank=4, n_sweeps=2)
    cached_count = len(message_references)
    recomputed = train(net, x, y, max_rank=4, n_sweeps=2, memory_limit=7e5)
    assert len(message_references) - cached_count > cached_count
    np.testing.assert_allclose(recomputed.history["loss"], cached.history["loss"], rtol=1e-9)


@parametrize_patterns
def test_messages_are_freed_without_garbage_collection(pattern, message_references):
    net, x, rng = build_problem(pattern)
    train(net, x, rng.normal(size=(len(x), 3)), max_rank=3, n_sweeps=1, ridge=1)
    assert message_references
    assert count_live_arrays(message_references) == 0


def test_a_new_subsample_frees_the_messages_of_the_previous_one(message_references):
    net, x, rng = build_problem(patterns.chain(6), 2000)
    live_counts = []

    def record_live_count(outputs, targets):
        if len(targets) == len(x):  # Only the loss after each sweep reads all samples.
            live_counts.append(count_live_arrays(message_references))
        return evaluate_log_cosh(outputs, targets)

    y = rng.normal(size=(len(x), 3))
    train(net, x, y, loss=record_live_count, max_rank=2, n_sweeps=3, memory_limit=4e5)
    assert live_counts[0] > 0
    assert live_counts == [live_counts[0]] * 3


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_training_is_invariant_to_the_scale_of_the_features(scale):
    planted, x, _ = build_problem(patterns.chain(5), 500, output_count=0)
    y = predict(planted, x)
    start, _, _ = build_problem(patterns.chain(5), output_count=0, seed=1)
    for _ in range(5):
        start = start / scale
    trained = train(start, x * scale, y, max_rank=2).network
    assert compute_relative_error(predict(trained, x * scale), y) < 1e-4


@pytest.mark.parametrize("scale", [0.25, 1, 1.5])
def test_float32_training_on_a_tree_stays_in_range(scale):
    """A pair of inner nodes has four messages, and each has the scale of up to 32 features."""
    net = tnet.random(patterns.binary_tree(64), 2, 2, rng=0)
    net = tnet.orthogonalize(net / tnet.norm(net))
    nodes = {name: (node.array.astype(np.float32), node.labels) for name, node in net.nodes.items()}
    values = 0.1 * np.random.default_rng(0).normal(size=(300, 64))
    x = scale * np.stack([np.ones_like(values), values], axis=-1, dtype=np.float32)
    y = 1 + values.sum(axis=1)
    trained, history = train(tnet.Network(nodes, outputs=net.outputs), x, y, max_rank=3, n_sweeps=2)
    assert trained.dtype == np.float32
    assert history["loss"][-1] < 0.75 * np.var(y) / 2


def test_features_can_be_constructed_without_a_warp():
    features = Features("affine", 1, np.array([[-1.0], [3.0]]), np.ones(1), np.full(1, 0.5), 10.0)
    assert features(np.array([[0.0], [9.0]]), float).tolist() == [[[-0.5, 1.0], [1.0, 1.0]]]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"features": np.ones((40, 2, 2))}, "features must have shape"),
        ({"features": np.full((40, 4, 2), np.nan)}, "NaN"),
        ({"targets": np.ones(39)}, "targets must have shape"),
        ({"targets": np.full(40, 7), "loss": "cross_entropy"}, "class numbers"),
        ({"loss": lambda outputs, targets: 0.0}, "each sample's"),
        ({"learning_rate": 1e3}, "diverged"),
        ({"features": np.full((40, 4, 2), 1e50)}, "overflow float64"),
        ({"memory_limit": 10}, "memory_limit"),
    ],
)
def test_invalid_arguments_raise_with_the_cause(arguments, message):
    net, x, _ = build_problem(patterns.chain(4))
    with pytest.raises(tnet.TnetError, match=message):
        train(net, **{"features": x, "targets": np.ones((40, 3))} | arguments)
