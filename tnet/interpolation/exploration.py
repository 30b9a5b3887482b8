"""The points that a step tries as new pivots, which follow the evidence of earlier passes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.interpolation.pivots import Side

IRREGULAR_EFFORT = 16
"""For a function with plateaus or hidden features, checks may cost this many times as much."""

IRREGULAR_BREADTH = 6
"""After a hidden feature, each step tries this many times as many reserves and neighbours."""

NEW_POINT_COUNT = 6
"""The points that one search adds to every later step, each at the cost of a column."""

NEW_POINT_STRIDE = 4
"""Points of adjacent rank by residual often lie on one feature, so only one in so many is added."""

MAX_SEARCH_POINTS = 18
"""Only this many points from searches are kept. The pivots hold the features of older ones."""

PIVOTS_PER_TRIAL = 3
"""For this many pivots a step tries one more point of each kind, so ranks grow geometrically."""


class Exploration(NamedTuple):
    """Where the steps look for new pivots, and how hard.

    Attributes
    ----------
    user_points, search_points
        Points that every step tries: those of the `pivots` parameter, and those from searches.
    worst_points
        Points of large residual, worst first, of which each step tries some.
    breadth
        A factor on the number of reserves and neighbours that each step tries.
    effort
        A factor on the number of values that checking an interpolant may cost.
    """

    user_points: Array
    search_points: Array
    worst_points: Array
    breadth: int = 1
    effort: int = 1

    def mark_irregular(self) -> Exploration:
        """Return the settings for a function with a feature that sampling has missed."""
        return self._replace(breadth=IRREGULAR_BREADTH, effort=IRREGULAR_EFFORT)

    def add_search_points(self, worst_points: Array) -> Exploration:
        """Return the settings under which every step tries some of these points, worst first."""
        new_points = worst_points[: NEW_POINT_STRIDE * NEW_POINT_COUNT : NEW_POINT_STRIDE]
        search_points = np.concatenate([new_points, self.search_points])[:MAX_SEARCH_POINTS]
        return self._replace(search_points=search_points, worst_points=worst_points)

    def list_columns(
        self,
        side: Side,
        next_side: Side,
        next_mode: int,
        shape: Sequence[int],
        rng: np.random.Generator,
    ) -> Array:
        """Return the pivots of `side`, and then the other points that a step tries on that side.

        Those include neighbours: the pivots one cut farther, with a random index of `next_mode`.
        """
        count = 1 + len(side.pivots) // PIVOTS_PER_TRIAL
        neighbor_count = (count + 1) // 2 * self.breadth
        neighbors = next_side.pivots[rng.integers(len(next_side.pivots), size=neighbor_count)]
        neighbors[:, next_mode] = rng.integers(shape[next_mode], size=neighbor_count)
        return np.concatenate(
            [
                side.pivots,
                self.user_points,
                self.search_points,
                self.worst_points[:count],
                side.reserves[: count * self.breadth],
                neighbors,
            ]
        )
