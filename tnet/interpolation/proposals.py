"""Distributions over a grid for importance sampling, whose densities are known at any point."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tnet.backend.namespaces import Array

MAX_BATCH_ENTRIES = 1 << 21
"""The entries of the largest temporary in a pass over a train. Fewer would need more passes."""


class Proposal(Protocol):
    """A distribution over rows of indices."""

    def draw_points(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` rows of indices."""

    def compute_log_density(self, indices: Array) -> Array:
        """Return the logarithm of the probability of each row."""


class ProductProposal(NamedTuple):
    """Independent modes, each with the probabilities of its indices."""

    probabilities: Sequence[Array]

    def draw_points(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` rows of indices."""
        totals = [mode.cumsum() for mode in self.probabilities]
        return np.array([x.searchsorted(rng.random(count) * x[-1], "right") for x in totals]).T

    def compute_log_density(self, indices: Array) -> Array:
        """Return the logarithm of the probability of each row."""
        with np.errstate(divide="ignore"):
            return np.log([x[k] for x, k in zip(self.probabilities, indices.T)]).sum(axis=0)


class TemperedProposal(NamedTuple):
    """The distribution |train|², with each conditional probability raised to `power`.

    A small power reaches the tails of a peak, where the train is small but its error is not. The
    cores are right-orthogonal.
    """

    cores: Sequence[Array]
    power: float

    def draw_points(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` rows of indices."""
        indices = np.empty((count, len(self.cores)), np.intp)
        for batch in self._split_batches(indices):
            self._traverse_cores(batch, rng)
        return indices

    def compute_log_density(self, indices: Array) -> Array:
        """Return the logarithm of the probability of each row."""
        batches = self._split_batches(indices)
        return np.concatenate([self._traverse_cores(batch, None) for batch in batches])

    def _split_batches(self, indices: Array) -> list[Array]:
        batch_size = max(1, MAX_BATCH_ENTRIES // max(core[0].size for core in self.cores))
        return [indices[start : start + batch_size] for start in range(0, len(indices), batch_size)]

    def _traverse_cores(self, indices: Array, rng: np.random.Generator | None) -> Array:
        """Return the log densities of `indices`, which with an `rng` are first drawn in place."""
        count = len(indices)
        rows = np.arange(count)
        tiny = np.finfo(float).tiny
        vectors = np.ones((count, 1))
        log_density = np.zeros(count)
        for mode, core in enumerate(self.cores):
            extensions = (vectors @ core.reshape(len(core), -1)).reshape(count, *core.shape[1:])
            squared_norms = np.vecdot(extensions, extensions).real + tiny
            weights = squared_norms**self.power
            totals = weights.cumsum(axis=1)
            if rng is not None:
                indices[:, mode] = (totals < rng.random((count, 1)) * totals[:, -1:]).sum(axis=1)
            selection = (rows, indices[:, mode])
            log_density += np.log(weights[selection] / totals[:, -1])
            vectors = extensions[selection] / np.sqrt(squared_norms[selection])[:, None]
        return log_density
