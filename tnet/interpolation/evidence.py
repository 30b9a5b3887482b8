"""The error of a train against a black box, from points that did not build the train.

Uniform points miss a jump, a spike, and every peak in many dimensions. So points also come from the
train's own distribution and from any further proposals, and are weighted by their joint density.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnet.algebra.entries import gather_entries
from tnet.algebra.norms import log_norm
from tnet.backend.namespaces import Array
from tnet.contraction.execution import get_node_spans
from tnet.graph.network import Network
from tnet.graph.precision import promote_to_double
from tnet.inference.sampling import sample
from tnet.interpolation.black_box import BlackBox
from tnet.interpolation.proposals import Proposal
from tnet.linalg.scaled import Scaled
from tnet.linalg.spans import UNCHECKED_SPAN
from tnet.rewrites.gauge import orthogonalize

SAMPLE_COUNT = 128
"""The points from each distribution, which give a well-spread error to about 10%."""

MAX_WORST_POINTS = 256
"""An estimate lists this many points, which is more than the steps of a pass try."""

MAX_UNCHECKED_SIZE = 1 << 1500
"""In a larger tensor of norm 1, the typical entries would come near underflow."""

MIN_PLATEAU_SHARE = 0.2
"""The share of uniform points with one value, above which f is taken to be piecewise."""

NEGLIGIBLE_RATIO = 1e-8
"""A value below this share of the largest says little of where the other peaks are."""

MAX_HASH_COEFFICIENT = 1 << 62
"""With random coefficients up to this, two different rows almost never have one hash."""


class Estimate(NamedTuple):
    """A relative error, and the points of the largest residuals, worst first."""

    error: float
    worst_points: Array


class Observations(NamedTuple):
    """Rows of indices, f on them, and the logarithms of |f|², |train|² and |f − train|²."""

    points: Array
    values: Array
    log_values: Array
    log_predictions: Array
    log_residuals: Array

    def append_rows(self, other: Observations) -> Observations:
        """Return these observations followed by `other`."""
        return Observations(*map(np.concatenate, zip(self, other)))

    def find_distinct_rows(self) -> Array:
        """Return one row for each distinct point, by a random linear hash."""
        order = self.points.shape[1]
        hashes = self.points @ np.random.default_rng(0).integers(MAX_HASH_COEFFICIENT, size=order)
        return np.unique(hashes, return_index=True)[1]


class NormalizedTrain(NamedTuple):
    """The train `unit * 2**exponent`, and the logarithm of its squared norm.

    `unit` is right-orthogonal, in double precision, and of norm near 1, so that an entry which
    underflows has no weight.
    """

    unit: Network
    exponent: int
    log_squared_norm: float

    @classmethod
    def from_network(cls, train: Network) -> NormalizedTrain:
        """Return `train` in this form."""
        centered = orthogonalize(promote_to_double(train))
        logarithm = log_norm(centered)
        exponent = round(logarithm / math.log(2)) if logarithm > -math.inf else 0
        return cls(centered.times_two_to(-exponent), exponent, 2 * logarithm)

    @property
    def is_zero(self) -> bool:
        """Whether every entry is zero."""
        return self.log_squared_norm == -math.inf

    def compare_values(self, box: BlackBox, points: Array, values: Array) -> Observations:
        """Compare the train with the `values` of `box` at `points`."""
        is_safe = box.size < MAX_UNCHECKED_SIZE
        spans = [UNCHECKED_SPAN] * len(box.shape) if is_safe else get_node_spans(self.unit)
        entries = gather_entries(self.unit, np.ascontiguousarray(points.T), spans)
        predicted = Scaled(entries.mantissa, entries.exponent + self.exponent)
        exact = Scaled(values.astype(np.result_type(values, predicted.mantissa)), 0)
        logarithms = [2 * math.log(10) * x.log10() for x in (exact, predicted, exact - predicted)]
        return Observations(points, values, *logarithms)


class Evidence(NamedTuple):
    """What is known of the error of one train.

    Attributes
    ----------
    train
        The train.
    samples
        The random points: uniform ones, ones from the train, then ones from each proposal.
    observations
        All points, random or not.
    proposals
        The further distributions that were sampled.
    """

    box: BlackBox
    train: NormalizedTrain
    samples: Observations
    observations: Observations
    proposals: tuple[Proposal, ...] = ()

    def add_points(self, points: Array, values: Array | None = None) -> Evidence:
        """Return the evidence with points that are not random. `values` spares their evaluation."""
        if values is None:
            values = self.box.evaluate_points(points)
        observations = self.train.compare_values(self.box, points, values)
        return self._replace(observations=self.observations.append_rows(observations))

    def sample_proposals(self, proposals: Sequence[Proposal], rng: np.random.Generator) -> Evidence:
        """Return the evidence with `SAMPLE_COUNT` points from each of `proposals`."""
        points = np.concatenate([proposal.draw_points(SAMPLE_COUNT, rng) for proposal in proposals])
        samples = self.train.compare_values(self.box, points, self.box.evaluate_points(points))
        return self._replace(
            samples=self.samples.append_rows(samples),
            observations=self.observations.append_rows(samples),
            proposals=(*self.proposals, *proposals),
        )

    def has_plateau(self) -> bool:
        """Return whether f has one value on much of the grid, or is negligible on most of it."""
        log_values = self.samples.log_values
        if np.median(log_values[:SAMPLE_COUNT]) < log_values.max() + 2 * math.log(NEGLIGIBLE_RATIO):
            return True
        _, counts = np.unique(self.samples.values[:SAMPLE_COUNT], return_counts=True)
        return bool(counts.max() > MIN_PLATEAU_SHARE * SAMPLE_COUNT)

    def estimate_error(self) -> Estimate:
        """Estimate each norm by importance sampling, but not below its sum over `observations`."""
        observations = self.observations
        distinct = observations.find_distinct_rows()
        log_weights = -math.log(SAMPLE_COUNT) - self._compute_log_density()

        def estimate_log_sum(sampled: Array, observed: Array) -> float:
            lower_bound = _compute_log_sum_exp(observed[distinct])
            return max(_compute_log_sum_exp(sampled + log_weights), lower_bound)

        log_residual = estimate_log_sum(self.samples.log_residuals, observations.log_residuals)
        log_value = estimate_log_sum(self.samples.log_values, observations.log_values)
        with np.errstate(over="ignore"):
            error = np.exp((log_residual - log_value) / 2) if log_residual > -math.inf else 0.0
        worst = distinct[np.argsort(-observations.log_residuals[distinct])[:MAX_WORST_POINTS]]
        return Estimate(float(error), observations.points[worst])

    def _compute_log_density(self) -> Array:
        """Return, at each sample, the log of the summed densities of all sampled distributions."""
        points = self.samples.points
        densities = [np.full(len(points), -math.log(self.box.size))]
        if not self.train.is_zero:
            densities.append(self.samples.log_predictions - self.train.log_squared_norm)
        densities += [proposal.compute_log_density(points) for proposal in self.proposals]
        return np.logaddexp.reduce(densities)


def collect_evidence(box: BlackBox, train: Network, rng: np.random.Generator) -> Evidence:
    """Compare `train` with `box` on uniform points, and on points drawn from |train|²."""
    normalized = NormalizedTrain.from_network(train)
    points = box.draw_points(SAMPLE_COUNT, rng)
    if not normalized.is_zero:
        points = np.concatenate([points, sample(normalized.unit, SAMPLE_COUNT, rng)])
    samples = normalized.compare_values(box, points, box.evaluate_points(points))
    return Evidence(box, normalized, samples, samples)


def _compute_log_sum_exp(logarithms: Array) -> float:
    peak = float(logarithms.max())
    return peak + math.log(np.exp(logarithms - peak).sum()) if peak > -math.inf else peak
