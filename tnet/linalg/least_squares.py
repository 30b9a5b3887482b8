"""Linear least squares."""

import math

from tnet.backend.arrays import add_to_diagonal
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, get_namespace
from tnet.linalg.factorizations import solve_positive_systems

DAMPING_UNITS = 4
"""The damping per unknown, in eps of each diagonal entry. It exceeds the rounding error of the
normal matrix, which would otherwise decide the step along a null direction."""

DAMPING_SIZE_OFFSET = 32
"""Added to the number of unknowns, since a small normal matrix may be a long sum too."""


def solve_damped_normal_equations(
    gram: Array, right_side: Array, start: Array, ridge: float = 0.0
) -> Array:
    """Return the solution of `gram @ x = right_side` that is nearest to `start`.

    `gram` may be singular, and may be a stack of matrices. Damping the step, and not the solution,
    leaves the fixed point of an iteration unbiased. `ridge` times the mean of the diagonal is first
    added to the diagonal.
    """
    xp = get_namespace(gram)
    size = gram.shape[-1]
    eps = get_precision(gram.dtype).eps
    diagonal = abs(gram.diagonal(0, -2, -1))
    scales = diagonal + eps * xp.max(diagonal, axis=-1, keepdims=True)
    damping = DAMPING_UNITS * eps * (size + DAMPING_SIZE_OFFSET) * scales
    damping = xp.where(damping > 0, damping, 1.0)
    residual = right_side - gram @ start
    if ridge:
        shift = ridge * float(diagonal.sum()) / math.prod(diagonal.shape)
        damping = damping + shift
        residual = residual - shift * start
    return start + solve_positive_systems(add_to_diagonal(gram, damping), residual)
