"""Losses of a model's outputs. Outputs and targets have shape (outputs, samples)."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tnet.backend.conversion import convert_like, read_array, unify_arrays
from tnet.backend.namespaces import Array, get_namespace
from tnet.errors import ArgumentError
from tnet.validation import check_option

MIN_LOGIT = -60
"""Logits are clipped this far below the largest. Lower ones lead to subnormals, which are slow."""


class Loss(NamedTuple):
    """A loss function, and what training may assume about it.

    Attributes
    ----------
    evaluate
        From outputs and targets to each sample's loss and the gradient with respect to the outputs.
    compute_curvature
        From outputs to each sample's mean second derivative. None if that is taken as constant.
    is_cross_entropy
        Whether the outputs are logits. A sample with a small gradient then has a small curvature
        too, so an update can skip most such samples.
    output_weights
        The factor of each output in the loss, or None if all are 1.
    """

    evaluate: Callable[[Array, Array], tuple[Array, Array]]
    compute_curvature: Callable[[Array], Array] | None = None
    is_cross_entropy: bool = False
    output_weights: Array | None = None


def compute_softmax(logits: Array) -> tuple[Array, Array]:
    """Return the probabilities along the first axis, and their logarithms."""
    xp = get_namespace(logits)
    logits = logits - xp.max(logits, axis=0)
    exponentials = xp.exp(xp.clip(logits, MIN_LOGIT, None))
    total = exponentials.sum(0)
    return exponentials / total, logits - xp.log(total)


def _evaluate_squared_loss(outputs: Array, targets: Array) -> tuple[Array, Array]:
    residual = outputs - targets
    return 0.5 * (residual * residual).sum(0), residual


def _evaluate_cross_entropy(outputs: Array, targets: Array) -> tuple[Array, Array]:
    probabilities, log_probabilities = compute_softmax(outputs)
    return -(targets * log_probabilities).sum(0), probabilities - targets


def _compute_cross_entropy_curvature(outputs: Array) -> Array:
    probabilities, _ = compute_softmax(outputs)
    return abs(1 - (probabilities * probabilities).sum(0)) / max(len(outputs) - 1, 1)


LOSSES = {
    "squared": Loss(_evaluate_squared_loss),
    "cross_entropy": Loss(
        _evaluate_cross_entropy, _compute_cross_entropy_curvature, is_cross_entropy=True
    ),
}


def build_weighted_squared_loss(output_weights: Array) -> Loss:
    """Return the squared loss with a factor for each output, which divides that output's ridge."""

    def evaluate_loss(outputs: Array, targets: Array) -> tuple[Array, Array]:
        residual = outputs - targets
        gradient = convert_like(output_weights[:, None], residual) * residual
        return 0.5 * (gradient * residual).sum(0), gradient

    return Loss(evaluate_loss, output_weights=output_weights)


def read_loss(loss: Any) -> Loss:
    """Read a name, a function that returns `(values, gradient)`, or a function for each."""
    if isinstance(loss, tuple | list) and len(loss) == 2 and all(map(callable, loss)):
        return read_loss(lambda outputs, targets: [function(outputs, targets) for function in loss])
    if callable(loss):
        return Loss(partial(_evaluate_user_loss, loss))
    name = loss.replace("-", "_") if isinstance(loss, str) else loss
    return LOSSES[check_option(name, "loss", LOSSES)]


def _evaluate_user_loss(
    function: Callable[[Array, Array], Any], outputs: Array, targets: Array
) -> tuple[Array, Array]:
    """Call a user's loss, whose arrays have the sample axis first, and validate its result."""
    expected_shape = tuple(outputs.shape)[::-1]
    result = function(outputs.T, targets.T)
    if isinstance(result, tuple | list) and len(result) == 2:
        values, gradient = (unify_arrays([read_array(x, "The loss"), outputs])[0] for x in result)
        if gradient.shape == expected_shape and values.shape[:1] == expected_shape[:1]:
            xp = get_namespace(outputs)
            values = values.reshape(len(values), -1).sum(1)
            return xp.astype(values, outputs.dtype), xp.astype(gradient.T, outputs.dtype)
    raise ArgumentError(
        f"loss takes outputs and targets of shape (samples, outputs), here {expected_shape}. It "
        "must return each sample's value, and the gradient in the shape of the outputs."
    )
