"""Estimates of the spectra of unfoldings, at a cost that is independent of the array's size."""

import math

import numpy as np

from tnet.backend.namespaces import Array
from tnet.search.spectra import UnfoldingSpectra, list_modes

SAMPLE_COUNT = 4096
"""The entries that are drawn. They bound the columns of a sample of an unfolding with few rows."""

SAMPLE_ASPECT = 4
"""With this many columns per row, a sample's small singular values are not far too small."""

MAX_DRAWS_PER_INDEX = 8
"""Where the norm is concentrated, most draws repeat a row, and repeated rows show no rank."""

GATHER_COST = 256
"""Reading and scaling one scattered entry takes as long as this many multiplications."""

BALANCING_PASSES = 4
"""Alternate scalings of rows and columns. Their norms converge linearly to the same value."""


class SampledSpectra:
    """The spectra of submatrices with at most `max_rows` rows, which show ranks up to that.

    Rows and columns are drawn in proportion to their squared norms: as those of entries that are
    drawn by their squared magnitudes. Dividing each by its norm then makes the Gram matrix
    unbiased. The norms are unknown, but that division would make all rows equal in norm, and all
    columns, so the sample is scaled until they are.
    """

    def __init__(self, x: Array, max_rows: int, rng: np.random.Generator) -> None:
        self.max_rows = max_rows
        self._shape = x.shape
        self._entries = x.ravel()
        self._full_subset: int = (1 << x.ndim) - 1
        self._strides = np.array([math.prod(x.shape[mode + 1 :]) for mode in range(x.ndim)])
        cumulative = np.cumsum(abs(self._entries) ** 2, dtype=float)
        flat_indices = cumulative[:-1].searchsorted(rng.random(SAMPLE_COUNT) * cumulative[-1])
        self._offsets = np.array(np.unravel_index(flat_indices, x.shape)) * self._strides[:, None]
        self._spectra: dict[int, Array] = {}

    def get_weights(self, subset: int, resolution: float) -> Array:
        """Return an estimate of `UnfoldingSpectra.get_weights`. `resolution` must not decrease."""
        subset = min(subset, self._full_subset ^ subset)
        if subset not in self._spectra:
            sample = self._sample_unfolding(subset)
            self._spectra[subset] = UnfoldingSpectra(sample).get_weights(1, resolution)
        return self._spectra[subset]

    def estimate_cost(self) -> int:
        """Return the order of the number of operations for one spectrum."""
        return SAMPLE_ASPECT * self.max_rows**2 * max(self.max_rows, GATHER_COST)

    def _sample_unfolding(self, subset: int) -> Array:
        sides = [list_modes(subset), list_modes(self._full_subset ^ subset)]
        row_modes, column_modes = sorted(sides, key=self._count_indices)
        rows, row_counts = self._select_offsets(row_modes, self.max_rows)
        max_columns = min(SAMPLE_ASPECT * self.max_rows**2 // len(rows), SAMPLE_COUNT)
        columns, column_counts = self._select_offsets(column_modes, max_columns)
        sample = self._entries[rows[:, None] + columns]
        squares = abs(sample).astype(float) ** 2
        row_scales = np.ones(len(rows))
        column_scales = np.ones(len(columns))
        for _ in range(BALANCING_PASSES):
            if column_counts is not None:
                column_scales = column_counts * _invert_positive(row_scales @ squares)
            if row_counts is not None:
                row_scales = row_counts * _invert_positive(squares @ column_scales)
        return sample * np.sqrt(row_scales)[:, None] * np.sqrt(column_scales)

    def _count_indices(self, modes: list[int]) -> int:
        return math.prod([self._shape[mode] for mode in modes])

    def _select_offsets(self, modes: list[int], max_count: int) -> tuple[Array, Array | None]:
        """Return up to `max_count` distinct flat offsets, and how often each was drawn.

        If `modes` have no more indices than that, all are returned, with None for the counts.
        """
        if self._count_indices(modes) > max_count:
            draws = self._offsets[modes, : MAX_DRAWS_PER_INDEX * max_count].sum(axis=0)
            first_draws = np.sort(np.unique(draws, return_index=True)[1])
            if len(first_draws) > max_count:
                draws = draws[: first_draws[max_count]]
            return np.unique(draws, return_counts=True)
        offsets = np.zeros(1, int)
        for mode in modes:
            offsets = np.add.outer(offsets, np.arange(self._shape[mode]) * self._strides[mode])
        return offsets.ravel(), None


def _invert_positive(values: Array) -> Array:
    return 1 / np.where(values > 0, values, np.inf)
