"""The search for large residuals that random points miss.

It tries spliced pivots, jumps and other peaks. Importance sampling around the worst points then
gives their share of the norm.
"""

import math

import numpy as np

from tnet.backend.namespaces import Array
from tnet.graph.constructors import cores
from tnet.interpolation.evidence import Evidence
from tnet.interpolation.exploration import Exploration
from tnet.interpolation.pivots import PivotTable
from tnet.interpolation.probes import (
    ascend_magnitude,
    bisect_jumps,
    list_extreme_points,
    list_fibres,
    list_pair_points,
    splice_points,
)
from tnet.interpolation.proposals import ProductProposal, TemperedProposal

SPLICES_PER_PIVOT = 8
"""The spliced points of one search for each pivot, with which it costs less than a pass."""

MIN_SPLICE_COUNT = 512
"""A train of low rank gets this many, since its few pivots may be the fault."""

PAIRS_PER_SPLICE = 2
"""For each spliced point, the points that pair the reserves on the two sides of a bond."""

MAX_PROBE_INDICES = 1 << 22
"""Neither kind of point holds more indices than this, which bounds the memory of a search."""

TEMPERING_POWERS = (0.3, 0.15, 0.15, 0.08)
"""These temper the train's distribution so that it reaches values of 1e-2 to 1e-8 of its peak."""

JUMP_COUNT = 8
"""The jumps of f that are located by bisection, each in a few values for each bit of an index."""

ASCENT_COUNT = 8
"""The points from which |f| is maximised, in search of a missed peak."""

MAX_UNRESOLVED_LOG_RATIO = 1
"""The train says nothing of f where the logarithm of |f|² / |f − train|² is below this."""

REGION_COUNT = 6
"""The points of large residual whose fibres are evaluated, to weigh the region around each."""

PROPOSAL_COUNT = 3
"""The heaviest of those regions are sampled, each at the cost of `SAMPLE_COUNT` values."""

MAX_LOG_RATIO = 600
"""Logarithms are clipped to this, so that their exponentials neither overflow nor vanish."""


def search_residuals(
    evidence: Evidence,
    pivots: PivotTable,
    pivot_count: int,
    exploration: Exploration,
    rng: np.random.Generator,
) -> Evidence:
    """Return `evidence` with the points of a search, whose size `exploration.effort` multiplies."""
    rounding_error = evidence.box.rounding_error
    effort = exploration.effort
    evidence = evidence.add_points(_list_probes(evidence, pivots, pivot_count, exploration, rng))
    if effort > 1:
        unit_cores = cores(evidence.train.unit)
        proposals = [TemperedProposal(unit_cores, power) for power in TEMPERING_POWERS]
        evidence = evidence.sample_proposals(proposals, rng)
    evidence = _search_jumps_and_peaks(evidence, effort, rng)

    observations = evidence.observations
    distinct = observations.find_distinct_rows()
    threshold = observations.log_values.max() + 2 * math.log(rounding_error)
    rows = distinct[observations.log_residuals[distinct] > threshold]
    if not len(rows):
        return evidence
    # The largest residual may be an isolated one, so the other centres are spread over the order.
    rows = rows[np.argsort(-observations.log_residuals[rows])]
    positions = np.geomspace(1, len(rows), REGION_COUNT * math.isqrt(effort))
    return _sample_regions(evidence, rows[np.unique(positions.astype(np.intp)) - 1], rng)


def _list_probes(
    evidence: Evidence,
    pivots: PivotTable,
    pivot_count: int,
    exploration: Exploration,
    rng: np.random.Generator,
) -> Array:
    shape = evidence.box.shape
    effort = exploration.effort
    max_count = MAX_PROBE_INDICES // len(shape)
    splice_count = max(MIN_SPLICE_COUNT, min(effort * SPLICES_PER_PIVOT * pivot_count, max_count))
    pair_count = min(PAIRS_PER_SPLICE * math.isqrt(effort) * splice_count, max_count)
    uniform_points = evidence.box.draw_points(splice_count, rng)
    return np.concatenate(
        [
            exploration.user_points,
            exploration.search_points,
            list_extreme_points(shape),
            splice_points(shape, pivots, evidence.samples.points, uniform_points, rng),
            list_pair_points(pivots, math.isqrt(pair_count // len(shape)) + 1),
        ]
    )


def _search_jumps_and_peaks(evidence: Evidence, effort: int, rng: np.random.Generator) -> Evidence:
    shape = evidence.box.shape
    observations = evidence.observations
    visited_points = []
    visited_values = []

    def evaluate_points(points: Array) -> Array:
        visited_points.append(points)
        visited_values.append(evidence.box.evaluate_points(points))
        return visited_values[-1]

    def evaluate_reversed_points(points: Array) -> Array:
        return evaluate_points(points[:, ::-1])

    # Either the first mode or the last may be the most significant digit.
    points = observations.points
    values = observations.values
    jump_count = effort * JUMP_COUNT
    bisect_jumps(evaluate_points, shape, points, values, jump_count)
    bisect_jumps(evaluate_reversed_points, shape[::-1], points[:, ::-1], values, jump_count)

    # A value that the train does not resolve may be the tail of a missed peak.
    is_unresolved = (observations.log_values > -math.inf) & (
        observations.log_residuals > observations.log_values - MAX_UNRESOLVED_LOG_RATIO
    )
    starts = rng.permutation(np.flatnonzero(is_unresolved))[: ASCENT_COUNT * math.isqrt(effort)]
    for row in starts:
        ascend_magnitude(evaluate_points, shape, points[row])
    if not visited_points:
        return evidence
    return evidence.add_points(np.concatenate(visited_points), np.concatenate(visited_values))


def _sample_regions(evidence: Evidence, rows: Array, rng: np.random.Generator) -> Evidence:
    """Sample the heaviest of the residual's approximations of rank 1 through these observations."""
    shape = evidence.box.shape
    log_centers = evidence.observations.log_residuals[rows]
    fibres = np.concatenate([list_fibres(x, shape) for x in evidence.observations.points[rows]])
    evidence = evidence.add_points(fibres)
    log_fibres = evidence.observations.log_residuals[-len(fibres) :].reshape(len(rows), -1)
    # Each fibre holds its centre, so no sum is 0, though rounding may make it look so.
    ratios = np.exp(np.clip(log_fibres - log_centers[:, None], -MAX_LOG_RATIO, MAX_LOG_RATIO))
    offsets = np.cumsum([0, *shape[:-1]])
    sums = np.add.reduceat(ratios, offsets, axis=1)
    heaviest = np.argsort(-log_centers - np.log(sums).sum(axis=1))[:PROPOSAL_COUNT]
    probabilities = ratios / sums.repeat(shape, axis=1)
    proposals = [ProductProposal(np.split(probabilities[k], offsets[1:])) for k in heaviest]
    return evidence.sample_proposals(proposals, rng)
