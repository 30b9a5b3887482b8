"""How `max_rank` and `rtol` select ranks. A weight is a sum of squared singular values."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tnet.backend.dtypes import DType, get_dtype_name, get_precision
from tnet.backend.namespaces import Array
from tnet.errors import AccuracyError, ArgumentError, UnknownNameError
from tnet.validation import check_integer, check_integers, check_nonnegative

type MaxRank = int | Sequence[int] | Mapping[str, int] | None
"""One limit for all bonds, one for each in order, limits by label, or no limit."""

UNLIMITED = 1 << 62
"""The `max_rank` of a bond without a limit: above any size, and within a 64-bit integer."""

ROUNDING_UNITS = 16
"""A relative error below this many eps counts as rounding error."""

WEIGHT_ERROR_UNITS = 4
"""A discarded weight may be wrong by this many eps of the squared norm. At the Gram floor, which
is the least weight read off squares, that is the share of `rtol` that must stay unused."""

RESULT_ERROR_UNITS = 2
"""The eps of `rtol` that are reserved for rounding the entries of the result."""


class TruncationCriterion(NamedTuple):
    """The limits of one truncation: discard up to `max_discarded_weight`, keep up to `max_rank`.

    `discarded_weight` is that of the earlier truncations. A tail far below it need not be known to
    every digit. A `rank_selector` replaces `select_rank`, and keeps at least as much as the limits.
    """

    max_rank: int = UNLIMITED
    max_discarded_weight: float = 0.0
    discarded_weight: float = 0.0
    rank_selector: Callable[[Array, float], tuple[int, float]] | None = None

    def select_rank(self, squares: Array, residual_weight: float = 0.0) -> tuple[int, float]:
        """Return the rank and the discarded weight, for ascending squared singular values.

        `residual_weight` is that of the singular values that are missing from `squares`.

        Examples
        --------
        >>> criterion = TruncationCriterion(max_discarded_weight=0.3)
        >>> criterion.select_rank(np.array([0.125, 0.125, 1.0, 4.0]))
        (2, 0.25)
        """
        if self.rank_selector is not None:
            return self.rank_selector(squares, residual_weight)
        size = len(squares)
        tails = squares.cumsum(dtype=np.float64)
        tail_size = int(tails.searchsorted(self.max_discarded_weight - residual_weight, "right"))
        tail_size = min(max(tail_size, size - self.max_rank), size - 1)
        tail_weight = float(tails[tail_size - 1]) if tail_size else 0.0
        return size - tail_size, residual_weight + tail_weight


class TruncationOptions(NamedTuple):
    """A validated `max_rank`, `rtol` and `max_parameters`.

    `rtol` is 0 where only rounding error may be discarded. `eps` is the relative precision of the
    input, which may be lower than that of the working dtype. `ErrorBudget` ignores
    `max_parameters`, which concerns the whole network. With `is_single_pass`, the bonds of a tree
    spend fixed shares of `rtol`, which is faster than allocating their ranks.
    """

    max_ranks: Mapping[str, int]
    rtol: float
    eps: float = 0.0
    max_parameters: int | None = None
    is_single_pass: bool = False

    @classmethod
    def read_arguments(
        cls,
        max_rank: MaxRank,
        rtol: float | None,
        bonds: Iterable[str],
        dtype: DType,
        max_parameters: int | None = None,
    ) -> TruncationOptions:
        """Validate a user's limits for an input with these `bonds` and `dtype`."""
        if max_parameters is not None:
            max_parameters = check_integer(max_parameters, "max_parameters")
        rtol = 0.0 if rtol is None else check_nonnegative(rtol, "rtol")
        eps = get_precision(dtype).eps
        if 0 < rtol < eps and max_rank is None and max_parameters is None:
            raise AccuracyError(
                f"rtol={rtol:g} is below the precision of {get_dtype_name(dtype)}, {eps:.1e}. "
                "Omit rtol to discard only rounding error, or use a more precise dtype."
            )
        return cls(read_rank_limits(max_rank, bonds), min(rtol, 1.0), eps, max_parameters)

    def get_max_rank(self, bond: str) -> int:
        """Return the limit on the size of `bond`, which may be `UNLIMITED`."""
        return self.max_ranks.get(bond, UNLIMITED)

    def deduct_error(self, error: float) -> TruncationOptions:
        """Return the options for a network that already has this relative rounding error."""
        return self._replace(
            rtol=max(self.rtol - error, 0.0), eps=max(self.eps, error / ROUNDING_UNITS)
        )

    def require_feasible(self, min_parameters: int) -> None:
        """Raise `ArgumentError` if `max_parameters` is below the count with bonds of size 1."""
        if self.max_parameters is not None and self.max_parameters < min_parameters:
            raise ArgumentError(
                f"max_parameters must be at least {min_parameters}, the parameter count of this "
                f"network at rank 1, not {self.max_parameters}."
            )

    def require_met(self, error: float) -> None:
        """Raise `AccuracyError` if `error` exceeds `rtol` and the size is not limited."""
        if not self.max_ranks and self.max_parameters is None and 0 < self.rtol < error:
            raise AccuracyError(
                f"rtol={self.rtol:g} cannot be met: so much cancels in this network that rounding "
                f"makes a relative error of about {error:.1e}. Raise rtol, or omit it."
            )


def read_rank_limits(
    max_rank: MaxRank, bonds: Iterable[str], parameter_name: str = "max_rank"
) -> dict[str, int]:
    """Validate a user's `max_rank`, and return the limit of each bond that has one."""
    if max_rank is None:
        return {}
    bonds = list(bonds)
    if isinstance(max_rank, Mapping):
        if unknown_labels := max_rank.keys() - set(bonds):
            raise UnknownNameError(
                f"{parameter_name} names {unknown_labels.pop()!r}, which is not one of the bonds."
            )
        return {
            bond: check_integer(rank, f"{parameter_name}[{bond!r}]")
            for bond, rank in max_rank.items()
        }
    ranks = check_integers(max_rank, parameter_name)
    if not np.ndim(max_rank):
        return dict(zip(bonds, ranks * len(bonds)))
    if len(ranks) != len(bonds):
        raise ArgumentError(
            f"{parameter_name} must be one integer, or one for each of the {len(bonds)} bonds, "
            f"not {len(ranks)} of them."
        )
    return dict(zip(bonds, ranks))


class ErrorBudget:
    """The squared error that a sequence of orthogonal truncations may make.

    `discarded_weight` and `max_discarded_weight` are relative to the squared norm of the whole
    tensor. What one truncation leaves unused is available to the later ones. `expected_weight`
    predicts the total, where that is known: a part far below it need not be known to every digit.
    """

    def __init__(
        self, options: TruncationOptions, dtype: DType, expected_weight: float = 0.0
    ) -> None:
        precision = get_precision(dtype)
        self.options = options
        self.eps = max(precision.eps, options.eps)
        self.expected_weight = expected_weight
        self.discarded_weight = 0.0
        margin = WEIGHT_ERROR_UNITS * precision.eps / precision.gram_floor
        max_error = options.rtol * (1 - margin) - RESULT_ERROR_UNITS * self.eps
        self.max_discarded_weight = max(max_error, 0.0) ** 2

    def build_criterion(
        self, bond: str | None, share: float, squared_norm: float, noise_factor: float = 1.0
    ) -> TruncationCriterion:
        """Return the criterion for `bond`, which may use `share` of the remaining budget.

        A `bond` of None has no rank limit. `squared_norm` is that of the whole tensor, and the
        squared singular values carry `noise_factor` times the usual squared rounding error.
        """
        remaining_weight = max(self.max_discarded_weight - self.discarded_weight, 0.0)
        max_weight = noise_factor * (ROUNDING_UNITS * self.eps) ** 2
        if self.options.rtol:
            max_weight = max(share * remaining_weight, min(max_weight, remaining_weight))
        return TruncationCriterion(
            UNLIMITED if bond is None else self.options.get_max_rank(bond),
            max_weight * squared_norm,
            self.discarded_weight * squared_norm,
        )

    def record_truncation(self, discarded_weight: float, squared_norm: float) -> None:
        """Add the weight that a truncation discarded from a tensor of this squared norm."""
        if squared_norm:
            self.discarded_weight += discarded_weight / squared_norm

    @property
    def error(self) -> float:
        """The relative error of all truncations so far."""
        return math.sqrt(self.discarded_weight)
