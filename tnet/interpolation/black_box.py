"""A user's function of indices, with its results checked and counted."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tnet.backend.arrays import MAX_AXES
from tnet.backend.conversion import read_array, unify_arrays
from tnet.backend.dtypes import get_precision
from tnet.backend.gradients import require_untracked
from tnet.backend.namespaces import Array, to_numpy
from tnet.errors import ArgumentError
from tnet.linalg.scaled import require_finite
from tnet.linalg.truncation import ROUNDING_UNITS
from tnet.memory.limits import require_memory

BYTES_PER_INDEX = 24
"""The memory for one index of a batch: itself, the function's copy, and one temporary."""

MAX_BATCH_SIZE = 1 << 16
"""The rows of one call while the whole tensor is evaluated, which bounds the memory of indices."""

ALWAYS_DENSE_SIZE = 4096
"""A tensor of up to this many entries is evaluated whole, since checking it would cost as much."""

MAX_DENSE_SIZE = 1 << 22
"""No larger tensor is evaluated whole, which bounds the memory and the time of its SVDs."""


class BlackBox:
    """`function` on a grid of `shape`, with a budget of `max_evaluations` values.

    Attributes
    ----------
    evaluation_count
        The number of values computed so far.
    dtype
        The widest dtype of those values.
    """

    def __init__(
        self, function: Callable[[Array], Array], shape: Sequence[int], max_evaluations: int
    ) -> None:
        self.function = function
        self.shape = tuple(shape)
        self.size = math.prod(shape)
        self.max_evaluations = max_evaluations
        self.evaluation_count = 0
        self.dtype = np.dtype(np.float32)

    @property
    def rounding_error(self) -> float:
        """The relative error that rounding gives an interpolant."""
        return ROUNDING_UNITS * len(self.shape) * get_precision(self.dtype).eps

    def has_budget(self) -> bool:
        """Return whether fewer than `max_evaluations` values have been computed."""
        return self.evaluation_count < self.max_evaluations

    def should_evaluate_all(self, affordable_count: int) -> bool:
        """Return whether the whole tensor, which gives the true error, is within both budgets."""
        remaining_count = self.max_evaluations - self.evaluation_count
        max_size = max(ALWAYS_DENSE_SIZE, min(affordable_count, remaining_count, MAX_DENSE_SIZE))
        return (self.size <= max_size and len(self.shape) <= MAX_AXES) or len(self.shape) == 1

    def require_batch_memory(self, row_count: int) -> None:
        """Raise `TooLargeError` unless this many rows of indices fit in memory."""
        byte_count = BYTES_PER_INDEX * row_count * len(self.shape)
        advice = "Lower max_rank, or divide a large mode into smaller ones."
        require_memory(byte_count, "One batch of indices", advice)

    def evaluate_points(self, indices: Array) -> Array:
        """Return the value at each row of `indices`."""
        self.evaluation_count += len(indices)
        result = self.function(indices.copy())
        require_untracked(result, "cross()")
        values = to_numpy(unify_arrays([read_array(result, "The result of f")])[0])
        if values.shape not in [(len(indices),), (len(indices), 1)]:
            raise ArgumentError(
                f"f must give one value for each of {len(indices)} rows of indices, but gave "
                f"shape {values.shape}."
            )
        require_finite(values, "The result of f")
        self.dtype = np.result_type(self.dtype, values)
        return values.reshape(-1)

    def evaluate_all(self) -> Array:
        """Return the whole tensor."""
        strides = np.cumprod([1, *self.shape[:0:-1]])[::-1]
        batches = np.array_split(np.arange(self.size), math.ceil(self.size / MAX_BATCH_SIZE))
        values = [self.evaluate_points(flat[:, None] // strides % self.shape) for flat in batches]
        return np.concatenate(values).reshape(self.shape)

    def draw_points(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` rows of indices, uniformly at random."""
        return rng.integers(self.shape, size=(count, len(self.shape)))
