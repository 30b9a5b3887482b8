"""Samples in the layout that training reads, with the sample axis last."""

import math
from typing import Any, NamedTuple

import numpy as np

from tnet.backend.conversion import convert_like, read_array
from tnet.backend.gradients import require_untracked
from tnet.backend.namespaces import Array, to_numpy
from tnet.errors import ArgumentError
from tnet.learn.messages import LegFeatures
from tnet.learn.samples import SampleIndices, take_samples
from tnet.learn.subsampling import compute_leverages, select_rows


class Dataset(NamedTuple):
    """The features of each leg, targets of shape (outputs, samples), and a weight per sample."""

    features: LegFeatures
    targets: Array
    weights: Array

    def select_samples(self, indices: SampleIndices) -> Dataset:
        """Return the samples at `indices`."""
        features = {leg: take_samples(array, indices) for leg, array in self.features.items()}
        return Dataset(features, take_samples(self.targets, indices), self.weights[indices])

    def compute_leverages(self) -> Array:
        """Return the leverage of each sample, as a NumPy array."""
        return compute_leverages(map(to_numpy, self.features.values()), to_numpy(self.weights))

    def draw_subsample(self, sample_count: int, rng: np.random.Generator) -> Dataset:
        """Return random samples that include the rare ones, with inverse-probability weights."""
        indices, probabilities = select_rows(self.compute_leverages(), sample_count, rng)
        subsample = self.select_samples(indices)
        weights = subsample.weights / convert_like(probabilities, subsample.weights)
        return subsample._replace(weights=weights)


def read_sample_weights(sample_weight: Any, sample_count: int) -> Array:
    """Return a user's `sample_weight` as a float64 vector, or raise `ArgumentError`."""
    if sample_weight is None:
        return np.ones(sample_count)
    require_untracked(sample_weight, "sample_weight")
    weights = to_numpy(read_array(sample_weight, "sample_weight")).astype(float)
    if weights.shape not in [(), (sample_count,)]:
        raise ArgumentError(
            f"sample_weight must have shape ({sample_count},), not {weights.shape}."
        )
    if not (weights.min() >= 0 and 0 < weights.max() < math.inf):
        raise ArgumentError("sample_weight must be finite and not negative, and not all zero.")
    return weights * np.ones(sample_count)
