"""Training and evaluating a given network on given features, with no scaling and no estimator."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tnet.backend.arrays import copy_array
from tnet.backend.conversion import convert_like, read_array, unify_arrays
from tnet.backend.dtypes import is_complex
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import Array, get_namespace, use_full_precision
from tnet.errors import ArgumentError
from tnet.graph.network import Network, get_reference_array, require_network
from tnet.learn.datasets import Dataset, read_sample_weights
from tnet.learn.evaluation import compute_outputs
from tnet.learn.losses import Loss, read_loss
from tnet.learn.messages import LegFeatures
from tnet.learn.options import TrainingOptions, rescale_ridge
from tnet.learn.training import Trained, run_training
from tnet.linalg.scaled import Rescaling, extract_exponent, require_finite
from tnet.linalg.truncation import MaxRank, TruncationOptions
from tnet.validation import Seed, make_generator


@refuse_gradients
@use_full_precision
def train(
    net: Network,
    features: Array | Sequence[Array],
    targets: Array,
    *,
    method: str = "dmrg",
    loss: Any = "squared",
    max_rank: MaxRank = 20,
    rtol: float | None = None,
    n_sweeps: float = 4,
    learning_rate: float | None = None,
    orthogonalize: bool = True,
    ridge: float = 0.0,
    sample_weight: Array | None = None,
    memory_limit: float | None = None,
    rng: Seed = 0,
    progress: bool | None = None,
) -> Trained:
    """Minimize `Σ loss(predict(net, features), targets) + ridge / 2 · ‖net‖²` by sweeps.

    A step costs a few times the sample count times the size of the merged nodes. Ctrl-C gives a
    warning, and returns the network of the last complete step.

    Parameters
    ----------
    net : Network
        The starting point. Its outputs are the feature legs, then optionally an output edge.
    features : array or sequence of arrays
        Of shape (samples, legs, size), or one array of shape (samples, size) for each leg.
    targets : array
        Of shape (samples,) or (samples, outputs). For cross-entropy, a vector holds class numbers.
    method : {"dmrg", "alternating"}, default "dmrg"
        `"dmrg"` updates pairs and adapts the ranks. `"alternating"` updates single nodes.
    loss : {"squared", "cross_entropy"} or callable, default "squared"
        A function takes outputs and targets of shape (samples, outputs), and returns each sample's
        loss and the gradient.
    max_rank : int, sequence, mapping or None, default 20
        The largest size of every bond after a split, or of each.
    rtol : float, optional
        The relative error that each split may make.
    n_sweeps : float, default 4
        The number of sweeps. A sweep goes there and back, so 0.5 is one pass along a chain.
    learning_rate : float, optional
        The length of a plain gradient step on the mean loss. By default the steps are
        preconditioned, and need none.
    orthogonalize : bool, default True
        Whether alternating steps leave isometries behind them.
    ridge : float, default 0
        The weight of the penalty.
    sample_weight : array, optional
        A weight for each sample.
    memory_limit : float, optional
        The bytes that environments may take; by default half of the machine's. If recomputing
        them is not enough, each sweep reads a random share of the samples.
    rng : seed or numpy.random.Generator, default 0
        For subsamples, and for the directions that expand the bonds of nodes without a leg.
    progress : bool, optional
        Whether to show a bar. By default it appears if the call is slow.

    Returns
    -------
    Trained
        The `network` and its `history`.

    Raises
    ------
    ArgumentError
        If `features` or `targets` do not match the shape of `net`, or anything is complex.
    StructureError
        If `net` is disconnected or has a hyperedge.
    TooLargeError
        If a step is too costly at these ranks, or `memory_limit` holds too few samples.
    DivergenceError
        If `learning_rate` is too large.
    RangeError
        If the squares of the outputs overflow the dtype.

    References
    ----------
    E. M. Stoudenmire and D. J. Schwab, "Supervised learning with tensor networks", Advances in
    Neural Information Processing Systems 29 (2016).

    Examples
    --------
    >>> import tnet
    >>> chain = tnet.patterns.chain(4)
    >>> x = np.random.default_rng(0).normal(size=(200, 4, 2))
    >>> y = predict(tnet.random(chain, 2, rank=2, rng=1), x)
    >>> net, history = train(tnet.random(chain, 2, rank=1, rng=2), x, y, rtol=1e-6)
    >>> net.bonds, history["loss"][-1] < 1e-9
    ({'r0': 2, 'r1': 2, 'r2': 2}, True)
    """
    net, leg_features, exponent = _read_features(net, features)
    options = TrainingOptions.read_arguments(
        method=method,
        loss=read_loss(loss),
        truncation=TruncationOptions.read_arguments(max_rank, rtol, net.bonds, net.dtype),
        n_sweeps=n_sweeps,
        learning_rate=learning_rate,
        orthogonalize=orthogonalize,
        ridge=ridge,
        memory_limit=memory_limit,
        progress=progress,
    )
    options = options._replace(ridge=rescale_ridge(options.ridge, exponent))
    reference_array = get_reference_array(net)
    sample_count = next(iter(leg_features.values())).shape[1]
    shape = (sample_count, math.prod(net.shape[len(leg_features) :]))
    dataset = Dataset(
        leg_features,
        _read_targets(targets, shape, options.loss, reference_array),
        convert_like(read_sample_weights(sample_weight, sample_count), reference_array),
    )
    net, history = run_training(net, dataset, options, make_generator(rng))
    return Trained(net.times_two_to(-exponent), history)


@use_full_precision
def predict(net: Network, features: Array | Sequence[Array]) -> Array:
    """Contract the legs of a network with the features of each sample.

    On a tree this costs the sample count times the parameter count. Gradients flow through it.

    Parameters
    ----------
    net : Network
        The weights. Its outputs are the feature legs, then optionally an output edge.
    features : array or sequence of arrays
        Of shape (samples, legs, size), or one array of shape (samples, size) for each leg.

    Returns
    -------
    array
        Of shape (samples, outputs), or (samples,) if `net` has no output edge.

    Raises
    ------
    ArgumentError
        If `features` does not match the shape of `net`, or either is complex.
    StructureError
        If `net` is disconnected or has a hyperedge.
    RangeError
        If the values are beyond the range of the dtype.

    Examples
    --------
    >>> import tnet
    >>> net = tnet.Network({"W": ([[1.0, 2.0], [3.0, 4.0]], "i j")})
    >>> predict(net, np.array([[[1.0, 0.0], [0.0, 1.0]], [[1.0, 1.0], [1.0, 1.0]]])).tolist()
    [2.0, 10.0]
    """
    net, leg_features, _ = _read_features(net, features)
    outputs = compute_outputs(net, leg_features).T
    return outputs if len(leg_features) < len(net.outputs) else outputs[:, 0]


def _read_features(net: Network, features: Any) -> tuple[Network, LegFeatures, int]:
    """Return `net` and the features of each leg in one dtype, and the exponent moved between them.

    Features of extreme scale are divided by powers of two, and `net` is multiplied by those.
    """
    if not isinstance(features, list | tuple):
        array = read_array(features, "features")
        features = [array[:, leg] for leg in range(array.shape[1])] if array.ndim == 3 else []
    arrays = [read_array(array, "features") for array in features]
    shape = require_network(net).shape
    sample_count = len(arrays[0]) if arrays and arrays[0].ndim else 0
    leg_count = max(len(arrays), len(shape) - 1)
    expected_shapes = [(sample_count, size) for size in shape[:leg_count]]
    if not sample_count or [tuple(array.shape) for array in arrays] != expected_shapes:
        raise ArgumentError(
            f"features must have shape (samples, legs, size) for a network of shape {shape}."
        )
    *arrays, reference_array = unify_arrays([*arrays, get_reference_array(net)])
    if is_complex(reference_array.dtype):
        raise ArgumentError(f"net and features must be real, not {reference_array.dtype}.")
    scaled = [extract_exponent(array, "features", Rescaling.EAGER) for array in arrays]
    leg_features = {leg: copy_array(x.mantissa.T) for leg, x in zip(net.outputs, scaled)}
    exponent = sum([x.exponent for x in scaled])
    return net.promoted(reference_array).times_two_to(exponent), leg_features, exponent


def _read_targets(
    targets: Any, shape: tuple[int, int], loss: Loss, reference_array: Array
) -> Array:
    """Validate `targets` against `shape`, which is (samples, outputs), and return the transpose."""
    sample_count, output_count = shape
    xp = get_namespace(reference_array)
    array, _ = unify_arrays([read_array(targets, "targets"), reference_array])
    array = xp.astype(array, reference_array.dtype)
    if loss.is_cross_entropy and array.ndim == 1:
        is_member = array[:, None] == convert_like(np.arange(output_count), array)
        array = get_namespace(array).astype(is_member, array.dtype)
        if not array.sum(1).all():
            raise ArgumentError(f"targets must be class numbers from 0 to {output_count - 1}.")
    is_vector = output_count == 1 and tuple(array.shape) == (sample_count,)
    if not is_vector and tuple(array.shape) != shape:
        raise ArgumentError(f"targets must have shape {shape}, not {tuple(array.shape)}.")
    require_finite(array, "targets")
    return copy_array(array.reshape(shape).T)
