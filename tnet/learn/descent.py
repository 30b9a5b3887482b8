"""The training objective as a function of one array, and its minimization."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tnet.backend.dtypes import get_dtype_name
from tnet.backend.namespaces import Array
from tnet.errors import RangeError
from tnet.learn.design import DesignOperator
from tnet.learn.losses import Loss

MIN_RELATIVE_DECREASE = 1e-7
"""The iteration ends once it expects to gain less than this share of one sample's mean loss."""

MAX_LINE_SEARCH_STEPS = 12
"""The most evaluations of the loss in a line search. A quadratic one needs two."""

SLOPE_TOLERANCE = 0.1
"""A line search ends below this share of the first slope: the strong Wolfe curvature condition."""

MAX_EXTRAPOLATION = 30
MIN_SLOPE_CHANGE = 1e-3
"""Until a minimum is bracketed, the step length grows by at most this factor. The slope is taken to
have changed by at least this share, so that the secant is defined without positive curvature."""

MIN_INTERPOLATION = 0.01
MAX_INTERPOLATION = 0.9
"""The next step length lies between these shares of the bracket, which therefore shrinks."""

BACKTRACKING_SHARE = 0.1
"""The share of the bracket that is tried if the slope is not positive at its upper end."""

type LinearMap = Callable[[Array], Array]


class Objective(NamedTuple):
    """`Σ weights · loss(outputs, targets) + ridge / 2 · ⟨array, apply_penalty(array)⟩`.

    Attributes
    ----------
    apply_gram
        The Gram matrix of the other nodes, which makes the penalty that of the whole weight tensor.
        None stands for the identity.
    project_intercept
        The part of that Gram matrix that belongs to the intercept, if that is not penalized.
    """

    design: DesignOperator
    loss: Loss
    targets: Array
    weights: Array
    ridge: float
    apply_gram: LinearMap | None
    project_intercept: LinearMap | None

    def evaluate_loss(self, outputs: Array) -> tuple[float, Array]:
        """Return the weighted loss, and its gradient with respect to the outputs."""
        values, gradient = self.loss.evaluate(outputs, self.targets)
        return _compute_dot(values, self.weights), gradient * self.weights

    def compute_penalty_curvature(self, array: Array) -> float:
        """Return the Rayleigh quotient at `array` of the penalty, with the intercept included."""
        image = array if self.apply_gram is None else self.apply_gram(array)
        squared_norm = _compute_dot(array, array)
        if math.isinf(squared_norm):
            raise RangeError(
                "The outputs of net are so large that their squares overflow "
                f"{get_dtype_name(array.dtype)}. Rescale net, features or targets."
            )
        return self.ridge * abs(_compute_dot(image, array)) / (squared_norm or 1)

    def apply_penalty(self, array: Array) -> Array:
        """Return the gradient of the penalty, for a ridge of 1."""
        image = array if self.apply_gram is None else self.apply_gram(array)
        return image if self.project_intercept is None else image - self.project_intercept(array)

    def compute_gradient(self, array: Array, output_gradient: Array) -> Array:
        """Return the gradient at `array`, given the one that `evaluate_loss` returned there."""
        return self.design.apply_transpose(output_gradient) + self.ridge * self.apply_penalty(array)


class _LinePoint(NamedTuple):
    """A step length, and the result of `Objective.evaluate_loss` there."""

    length: float
    loss: float
    output_gradient: Array


class _BracketEnd(NamedTuple):
    """A step length, and the derivative of the objective along the line there."""

    length: float
    slope: float


def run_conjugate_gradients(
    objective: Objective, precondition: LinearMap, array: Array, outputs: Array, max_iterations: int
) -> tuple[Array, Array]:
    """Return the array and its outputs after preconditioned Polak-Ribière iterations."""
    loss, output_gradient = objective.evaluate_loss(outputs)
    direction = previous_newton_step = 0 * array
    previous_decrease = math.inf
    for _ in range(max_iterations):
        gradient = objective.compute_gradient(array, output_gradient)
        newton_step = precondition(gradient)
        decrease = _compute_dot(gradient, newton_step)
        if not decrease > MIN_RELATIVE_DECREASE * abs(loss) / len(objective.weights):
            break
        beta = max(decrease - _compute_dot(gradient, previous_newton_step), 0) / previous_decrease
        direction = beta * direction - newton_step
        slope = _compute_dot(gradient, direction)
        if not slope < 0:
            direction = -newton_step
            slope = -decrease
        output_direction = objective.design.compute_outputs(direction)
        point = _search_line(objective, array, outputs, direction, output_direction, loss, slope)
        if point is None:
            break
        length, loss, output_gradient = point
        array = array + length * direction
        outputs = outputs + length * output_direction
        previous_newton_step = newton_step
        previous_decrease = decrease
    return array, outputs


def _search_line(
    objective: Objective,
    array: Array,
    outputs: Array,
    direction: Array,
    output_direction: Array,
    initial_loss: float,
    initial_slope: float,
) -> _LinePoint | None:
    """Return the lowest point that the secant method finds, or None if none is below the start."""
    penalty_gradient = objective.apply_penalty(direction)
    penalty_slope = objective.ridge * _compute_dot(penalty_gradient, array)
    penalty_curvature = objective.ridge * _compute_dot(penalty_gradient, direction)
    best = None
    best_value = initial_loss
    lower = _BracketEnd(0.0, initial_slope)
    upper = None
    length = 1.0
    for _ in range(MAX_LINE_SEARCH_STEPS):
        loss, output_gradient = objective.evaluate_loss(outputs + length * output_direction)
        value = loss + length * (penalty_slope + length * penalty_curvature / 2)
        slope = _compute_dot(output_gradient, output_direction)
        slope = slope + penalty_slope + length * penalty_curvature
        if value < best_value:
            best = _LinePoint(length, loss, output_gradient)
            best_value = value
            if abs(slope) < -SLOPE_TOLERANCE * initial_slope:
                break
        if slope < 0 and value <= best_value:
            lower = _BracketEnd(length, slope)
        else:
            upper = _BracketEnd(length, slope)
        length = _select_next_length(lower, upper, initial_slope)
    return best


def _select_next_length(
    lower: _BracketEnd, upper: _BracketEnd | None, initial_slope: float
) -> float:
    """Return the safeguarded zero of the secant of the slope."""
    if upper is None:
        slope_change = min(initial_slope - lower.slope, MIN_SLOPE_CHANGE * initial_slope)
        return lower.length * min(initial_slope / slope_change, MAX_EXTRAPOLATION)
    share = lower.slope / (lower.slope - upper.slope) if upper.slope > 0 else BACKTRACKING_SHARE
    share = min(max(share, MIN_INTERPOLATION), MAX_INTERPOLATION)
    return lower.length + (upper.length - lower.length) * share


def _compute_dot(left: Array, right: Array) -> float:
    return float(left.reshape(-1) @ right.reshape(-1))
