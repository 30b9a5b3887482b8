"""A linear system projected onto the basis that the nodes outside a step span."""

import bisect
import math
from typing import NamedTuple

import numpy as np

from tnet.backend.arrays import build_identity, permute_axes
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, get_namespace
from tnet.graph.topology import find_permutation
from tnet.linalg.factorizations import compute_svd
from tnet.linalg.krylov import solve_by_gmres
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.scaled import Rescaling, Scaled, extract_exponent
from tnet.sweeping import EffectiveOperator, Factors, Split

MAX_DIRECT_SIZE = 1500
"""A system of up to this many unknowns is built and solved directly, which cannot stagnate but
takes cubic time."""

MAX_FALLBACK_SIZE = 4096
"""So is one of up to this many, in about a second, if GMRES leaves most of its residual."""

MAX_GMRES_RESIDUAL_SHARE = 0.5
"""GMRES has stagnated if it leaves more than this share of the norm of the residual."""

MAX_RESIDUAL_GROWTH = 2
"""Truncation may multiply a residual that misses the tolerance by this. A higher rank would only
represent the error of the local solution."""

DIAGONAL_SHIFT_UNITS = 0.25
"""The shift of the diagonal, in eps of the root mean square singular value. It makes a zero pivot
finite, and is below the rounding error of the factorization."""


class LocalSystem(NamedTuple):
    """The system `operator · x = rhs`, and the residual that its mantissas may leave."""

    operator: EffectiveOperator
    rhs: Scaled
    atol: float

    @property
    def solution_exponent(self) -> int:
        """The exponent of the solution, if its mantissa solves the system of mantissas."""
        return self.rhs.exponent - self.operator.exponent

    def find_solution(self, guess: Array) -> Scaled | None:
        """Return the solution, or None if there is none. `guess` may have any scale."""
        size = math.prod(guess.shape)
        if size > MAX_DIRECT_SIZE:
            solution, has_stagnated = self._solve_iteratively(guess)
            if not has_stagnated or size > MAX_FALLBACK_SIZE:
                return Scaled(solution, self.solution_exponent)
        solution = _solve_directly(self.operator.build_matrix(), self.rhs.mantissa.reshape(-1))
        if solution is None:
            return None
        return Scaled(solution.reshape(guess.shape), self.solution_exponent)

    def truncate_solution(self, split: Split, max_rank: int) -> tuple[Factors, Array]:
        """Return the factors of least rank that keep the residual small, and that as a matrix.

        The singular values cannot decide, since the operator can magnify a small error.
        """
        left, singular_values, right = compute_svd(split.matrix)
        right = singular_values[:, None] * right
        labels = split.rows + split.columns
        shape = [split.sizes[label] for label in labels]
        axes = find_permutation(labels, self.operator.labels)
        exponent = self.solution_exponent

        def compute_residual(rank: int) -> Array:
            solution = Scaled((left[:, :rank] @ right[:rank]).reshape(shape), split.exponent)
            mantissa = permute_axes(solution.align_mantissa(exponent), axes)
            return self.operator.apply_mantissa(mantissa) - self.rhs.mantissa

        def is_sufficient(rank: int) -> bool:
            return compute_squared_norm(compute_residual(rank)) <= max_squared_residual

        squared_residual = compute_squared_norm(compute_residual(len(right)))
        max_squared_residual = max(self.atol**2, MAX_RESIDUAL_GROWTH**2 * squared_residual)
        rank = 1 + bisect.bisect(range(1, min(len(right), max_rank)), False, key=is_sufficient)
        residual = compute_residual(rank)
        residual = permute_axes(residual, find_permutation(self.operator.labels, labels))
        discarded_weight = compute_squared_norm(singular_values[rank:])
        discarded_weight /= compute_squared_norm(singular_values) or 1
        factors = Factors(left[:, :rank], right[:rank], discarded_weight)
        return factors, residual.reshape(split.matrix.shape)

    def _solve_iteratively(self, guess: Array) -> tuple[Array, bool]:
        """Return the result of GMRES from a multiple of `guess`, and whether it has stagnated."""
        apply_operator = self.operator.apply_mantissa
        rhs = self.rhs.mantissa
        start = extract_exponent(guess, policy=Rescaling.ALWAYS).mantissa
        image = apply_operator(start)
        # The multiple of least residual would be far too small for an ill-conditioned operator.
        curvature = (start.conj() * image).sum()
        multiple = (start.conj() * rhs).sum() / curvature if curvature else 0.0
        # Half of the tolerance is left for truncation.
        solution = solve_by_gmres(apply_operator, rhs, multiple * start, self.atol / 2)
        initial_norm = math.sqrt(compute_squared_norm(multiple * image - rhs))
        final_norm = math.sqrt(compute_squared_norm(apply_operator(solution) - rhs))
        return solution, final_norm > max(self.atol, MAX_GMRES_RESIDUAL_SHARE * initial_norm)


def _solve_directly(matrix: Array, rhs: Array) -> Array | None:
    xp = get_namespace(matrix)
    size = len(matrix)
    rms_singular_value = math.sqrt(compute_squared_norm(matrix) / size or 1)
    shift = DIAGONAL_SHIFT_UNITS * get_precision(matrix.dtype).eps * rms_singular_value
    try:
        solution = xp.linalg.solve(matrix + shift * build_identity(size, matrix), rhs)
    except np.linalg.LinAlgError, RuntimeError:  # PyTorch's LinAlgError is a RuntimeError.
        return None
    return solution if xp.all(xp.isfinite(solution)) and xp.any(solution != 0) else None
