"""Truncations that keep more than `rtol` needs, so that the ranks can be allocated afterwards."""

import math

import numpy as np

from tnet.backend.dtypes import DType, get_precision
from tnet.backend.namespaces import Array
from tnet.linalg.truncation import ErrorBudget, TruncationCriterion, TruncationOptions

NEGLIGIBLE_SHARE = 1 / 64
"""A tail below this part of a bond's share of the budget is not worth keeping for allocation."""

LOWER_BOUND_FACTOR = 2
"""A bond keeps this multiple of the rank at which it would spend the whole budget. The bonds that
hold most parameters spend most of the budget, so their best rank is below that."""

SHARED_RANK_FACTOR = 1.25
"""It also keeps this multiple of the rank at which it would spend its share, which is the larger
one in a long network."""

EXTRA_RANK = 6
"""It keeps this many more, since a factor adds too little to a low rank."""

MAX_GAP_RATIO = 1e-2
"""Squared singular values that fall by this ratio to a plateau separate a signal from noise."""

MAX_PLATEAU_SHARE = 0.5
"""A tail is a plateau if its largest squared singular value is at most this share of it."""

MAX_SHARE_FACTOR = 4
"""A share is at most this many times the mean. Oversampled bonds leave most of theirs unused, which
the last bonds of a long network would otherwise spend."""

DOUBLE_GRAM_FLOOR = get_precision(np.dtype(float)).gram_floor
"""The least relative weight that one Gram matrix resolves."""

MAX_FLOOR_SHARE = 1 / 8
"""A bond discards up to this part of its share, if that keeps its tail above the Gram floor."""

MAX_GAPLESS_BONDS = 2
"""Noise shows no plateau on the first, small bonds. After more bonds without a gap, one with a gap
is chance, and must not spend the budget of the others."""


class OversamplingBudget(ErrorBudget):
    """An error budget that keeps extra ranks where the best rank is not evident.

    `effort` multiplies the extra ranks. At an effort of 1, a bond whose spectrum has a gap may
    spend the whole remaining budget, since the noise that it discards is that of the others too.

    Attributes
    ----------
    oversampled_bonds : set of str
        The bonds that kept more than the whole remaining budget needs.
    discarded_tails : dict of str to (float, float)
        The relative weight that each bond discarded, and a bound on its largest term.
    """

    def __init__(
        self, options: TruncationOptions, dtype: DType, effort: int, bond_count: int
    ) -> None:
        super().__init__(options, dtype)
        self.effort = effort
        self.oversampled_bonds: set[str] = set()
        self.discarded_tails: dict[str, tuple[float, float]] = {}
        self._max_share = MAX_SHARE_FACTOR / max(bond_count, 1)
        self._bond: str | None = None
        self._largest_discarded_square = math.inf

    def build_criterion(
        self, bond: str | None, share: float, squared_norm: float, noise_factor: float = 1.0
    ) -> TruncationCriterion:
        """Return a criterion that oversamples `bond`; see `ErrorBudget.build_criterion`."""
        build_criterion = super().build_criterion
        self._bond = bond
        self._largest_discarded_square = math.inf
        if bond is None or not self.options.rtol:
            return build_criterion(bond, share / self.effort, squared_norm, noise_factor)
        self.oversampled_bonds.discard(bond)
        whole = build_criterion(bond, 1.0, squared_norm, noise_factor)
        share = min(share, self._max_share) / self.effort
        tight_share = share * NEGLIGIBLE_SHARE / self.effort
        expects_gap = self.effort == 1 and len(self.oversampled_bonds) <= MAX_GAPLESS_BONDS

        def select_rank(squares: Array, residual_weight: float) -> tuple[int, float]:
            min_rank, tail = whole.select_rank(squares, residual_weight)
            rank = min_rank
            is_final = rank == len(squares) or tail <= tight_share * whole.max_discarded_weight
            if not (is_final or (expects_gap and _has_gap(squares, rank, tail))):
                shared = build_criterion(bond, share, squared_norm, noise_factor)
                tight = build_criterion(bond, tight_share, squared_norm, noise_factor)
                limit = self._limit_rank(squares, residual_weight, min_rank, shared, squared_norm)
                rank, tail = tight._replace(max_rank=limit).select_rank(squares, residual_weight)
            if rank > min_rank:
                self.oversampled_bonds.add(bond)
            else:
                self.oversampled_bonds.discard(bond)
            self._largest_discarded_square = float(squares[-min(rank + 1, len(squares))])
            return rank, tail

        # Kernels that skip the selector return the least rank within these limits.
        limits = whole if expects_gap else build_criterion(bond, share, squared_norm, noise_factor)
        return TruncationCriterion(*limits[:3], select_rank)

    def _limit_rank(
        self,
        squares: Array,
        residual_weight: float,
        min_rank: int,
        shared: TruncationCriterion,
        squared_norm: float,
    ) -> int:
        """Return the largest rank worth keeping, for a bond whose share gives `shared`."""
        shared_rank = shared.select_rank(squares, residual_weight)[0]
        limit = max(LOWER_BOUND_FACTOR * min_rank, int(SHARED_RANK_FACTOR * shared_rank))
        limit = min(self.effort * (limit + EXTRA_RANK), shared.max_rank)
        # A tail below the floor would cost a second Gram matrix, so a negligible one is discarded.
        floor_criterion = TruncationCriterion(limit, DOUBLE_GRAM_FLOOR * squared_norm)
        floor_rank, tail = floor_criterion.select_rank(squares, residual_weight)
        is_negligible = tail + squares[-floor_rank] < MAX_FLOOR_SHARE * shared.max_discarded_weight
        if self.effort == 1 and is_negligible and 0 < tail <= floor_criterion.max_discarded_weight:
            return max(floor_rank - 1, shared_rank)
        return limit

    def record_truncation(self, discarded_weight: float, squared_norm: float) -> None:
        """Add the weight that the bond of the latest criterion discarded."""
        super().record_truncation(discarded_weight, squared_norm)
        if self._bond is not None and squared_norm:
            square = min(self._largest_discarded_square, discarded_weight)
            self.discarded_tails[self._bond] = (
                discarded_weight / squared_norm,
                square / squared_norm,
            )
        self._bond = None


def _has_gap(squares: Array, rank: int, tail: float) -> bool:
    """Return whether ascending `squares` fall to a plateau of weight `tail` after `rank`."""
    limit = min(MAX_GAP_RATIO * squares[-rank], MAX_PLATEAU_SHARE * tail)
    return bool(squares[-rank - 1] <= limit)
