"""The samples that one sweep reads, and the choice among them at each step."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array, to_numpy
from tnet.learn.datasets import Dataset
from tnet.learn.messages import SampleEnvironment
from tnet.learn.samples import SampleIndices
from tnet.learn.subsampling import select_rows
from tnet.sweeping import SweepContext

MAX_UNSAMPLED_COUNT = 4096
"""The sample count above which each update under cross-entropy uses importance sampling, with
probability proportional to the loss gradient. It is also the least expected size of that sample."""

CERTAIN_GRADIENT = 0.1
"""A sample whose loss gradient has this 1-norm is drawn with probability 1."""

CERTAIN_LEVERAGE = 0.05
"""So is a sample of this leverage. In a step without it, the ridge would erase its effect."""

MIN_PROBABILITY = 0.05
"""The least probability of a sample. It bounds the weights, and so the variance of the gradient."""

MAX_GRAM_SAMPLES = 4096
"""The most samples for the Gram matrices of the preconditioner, which need not be exact."""

type EnvironmentFactory = Callable[[SweepContext], SampleEnvironment]


class Batch(NamedTuple):
    """A dataset, and what the steps of a sweep derive from it.

    Attributes
    ----------
    environment_factory
        The key of the dataset's messages in `Step.get_cache`. They are freed with it.
    intercept_factory
        The same for the one sample with features (1, 0, …), if the intercept is not penalized.
    baseline
        The outputs of the constant model that the loss is compared with.
    leverages
        The leverage of each sample, or zeros if there are too few samples to select among.
    gram_subsample
        The result of `select_gram_samples` for all samples.
    probabilities, min_probabilities
        The probability with which importance sampling draws each sample, and its lower bound.
    """

    dataset: Dataset
    environment_factory: EnvironmentFactory
    intercept_factory: EnvironmentFactory | None
    baseline: Array
    leverages: Array
    gram_subsample: tuple[SampleIndices, Array]
    probabilities: Array
    min_probabilities: Array

    @classmethod
    def from_dataset(cls, dataset: Dataset, stride: int, has_free_intercept: bool) -> Batch:
        """Return a batch with no messages yet, whose first step draws every sample."""
        sample_count = len(dataset.weights)
        leverages = np.zeros(sample_count)
        if sample_count > MAX_GRAM_SAMPLES:
            leverages = dataset.compute_leverages()
        leverage_probabilities = np.minimum(leverages / CERTAIN_LEVERAGE, 1) ** 2
        min_probability = max(MIN_PROBABILITY, MAX_UNSAMPLED_COUNT / sample_count)
        intercept_factory = None
        baseline: Array = 0.0
        if has_free_intercept:
            origin = {k: convert_like(np.eye(len(x), 1), x) for k, x in dataset.features.items()}
            intercept_factory = partial(SampleEnvironment, features=origin)
            baseline = (dataset.targets @ dataset.weights / dataset.weights.sum())[:, None]
        return cls(
            dataset=dataset,
            environment_factory=partial(
                SampleEnvironment, features=dataset.features, stride=stride
            ),
            intercept_factory=intercept_factory,
            baseline=baseline,
            leverages=leverages,
            gram_subsample=select_rows(leverages, MAX_GRAM_SAMPLES),
            probabilities=np.ones(sample_count),
            min_probabilities=np.maximum(leverage_probabilities, min_probability),
        )

    def draw_samples(self, rng: np.random.Generator) -> tuple[SampleIndices, Array]:
        """Return the indices of an importance sample, and its inverse-probability weights."""
        weights = self.dataset.weights
        if len(weights) <= MAX_UNSAMPLED_COUNT:
            return slice(None), weights
        indices = np.flatnonzero(rng.random(len(weights)) < self.probabilities)
        return indices, weights[indices] / convert_like(self.probabilities[indices], weights)

    def update_probabilities(self, indices: Array, output_gradient: Array) -> Batch:
        """Return the batch with probabilities that follow the loss gradient of these samples."""
        relative_norms = to_numpy(abs(output_gradient).sum(0)) / CERTAIN_GRADIENT
        probabilities = self.probabilities.copy()
        probabilities[indices] = np.clip(relative_norms, self.min_probabilities[indices], 1)
        return self._replace(probabilities=probabilities)

    def select_gram_samples(self, indices: SampleIndices) -> tuple[SampleIndices, Array]:
        """Return the positions in `indices` of a subsample, and its inclusion probabilities."""
        if isinstance(indices, slice):
            return self.gram_subsample
        return select_rows(self.leverages[indices], MAX_GRAM_SAMPLES)
