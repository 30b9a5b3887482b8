"""Finding the groups of rows that repeat one observation, exactly or with jitter."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from tnet.backend.namespaces import Array
from tnet.learn.columns import Warp
from tnet.learn.features import Features, fit_scaling, list_row_blocks
from tnet.learn.rows import Rows, label_equal_rows

PROJECTED_COLUMNS = 16
"""Distances are measured in at most this many random directions, which keeps them within 2x."""

PROBE_COUNT = 128
"""The number of rows whose distances to all others reveal the radius of a group."""

MIN_GAP_RATIO = 2.0
"""Rows nearly repeat each other if the next row is this many times as distant as they are."""

MIN_GAP_FRACTION = 0.5
STRICT_GAP_RATIO = 30.0
"""A third of the rows of two columns have such a gap by chance, and fewer with more columns. If no
more than this fraction of the rows have one, only gaps of the strict ratio count."""

MAX_RADIUS = 0.25
"""The largest distance between near repeats, in units of the inputs' total standard deviation."""

MIN_DISTANCE = 1e-7
"""Distances that come from inner products are rounding error below this value."""

RADIUS_SLACK = 1.5
"""A group's radius may exceed the largest distance among the probes' groups by this factor."""

MAX_TIE_FRACTION = 0.9
"""A column in which more of the values are tied carries no jitter."""

JITTER_GAIN = 10.0
"""A scaling that stretches a column by more than this, beside the others, may magnify jitter."""

MIN_GROUPS = 16
MIN_GROUPS_PER_CLASS = 4
"""With fewer groups than this, in all or for each class, the groups are clusters of the data."""

MAX_LEVELS = 10
"""A column with at most this many distinct values is discrete."""

MAX_SMALL_TABLE = 32
MIN_COVERAGE = 0.5
"""Discrete columns repeat by chance if they form this few cells, or this fraction of all cells."""

MIN_CONFLICT_FRACTION = 0.2
"""Inputs repeat by chance if this fraction of the weight is on inputs with several labels."""


def group_rows(
    rows: Rows, scaling: Features, is_categorical: bool, is_classification: bool
) -> Array | None:
    """Return, for each distinct row, a label that it shares with the repeats of its observation.

    The result is None if repeats are independent draws from few possible inputs. New rows then
    equal training rows, so validation must not withhold all the repeats of a row.
    """
    is_discrete = is_categorical or _is_discrete(rows.x)
    if rows.weights.max() > 1 and _has_chance_repeats(rows, is_discrete):
        return None
    groups = np.arange(len(rows.x))
    if len(groups) <= MIN_GROUPS or is_categorical:
        return groups
    min_groups = MIN_GROUPS
    if is_classification:
        min_groups = max(MIN_GROUPS, MIN_GROUPS_PER_CLASS * rows.targets.shape[1])
    # The targets count as much as one input column does.
    target_scaling = fit_scaling(rows.targets, rows.weights).with_spread(1 / rows.x.shape[1])
    targets = target_scaling.scale_columns(rows.targets)
    for input_scaling in (scaling, *_list_jitter_scalings(rows, scaling)):
        inputs, projected_targets = _project_rows(rows.x, input_scaling, targets)
        # The targets separate groups whose inputs overlap. The inputs alone join repeated
        # measurements, but discrete inputs are equal for independent rows too.
        point_sets = [inputs + projected_targets]
        if not is_discrete:
            point_sets.append(inputs)
        for points in point_sets:
            candidate = _cluster_points(points)
            if min_groups <= len(np.unique(candidate)) < len(np.unique(groups)):
                groups = candidate
    return groups


def _list_jitter_scalings(rows: Rows, scaling: Features) -> list[Features]:
    """Return a scaling that magnifies no jitter, if each column may have some and `scaling` does.

    In a constant or rarely set column, jitter is all that most values differ by.
    """
    probes = rows.x[:: math.ceil(len(rows.x) / PROBE_COUNT)]
    tie_fractions = (np.diff(np.sort(probes, axis=0), axis=0) == 0).mean(axis=0)
    if tie_fractions.max() > MAX_TIE_FRACTION:
        return []
    limits = np.array([rows.x.min(axis=0), rows.x.max(axis=0)], float)
    half_widths = np.ptp(limits / 2, axis=0)
    half_widths = np.maximum(half_widths, np.median(half_widths))
    values = (probes / 2 - limits[0] / 2) / half_widths
    factor = 0.5 / half_widths / math.sqrt(values.var(axis=0).sum() or 1)
    warp = Warp.make_identity(len(factor))
    linear = replace(scaling, warp=warp, limits=limits, mean=probes.mean(axis=0), factor=factor)
    ranges = np.ptp(scaling.scale_columns(probes), axis=0)
    linear_ranges = np.ptp(linear.scale_columns(probes), axis=0)
    is_magnified = scaling.warp.width.any() or (ranges > JITTER_GAIN * linear_ranges).any()
    return [linear] if is_magnified else []


def _is_discrete(table: Array) -> bool:
    return all(len(np.unique(column)) <= MAX_LEVELS for column in table.T)


def _has_chance_repeats(rows: Rows, is_discrete: bool) -> bool:
    """Return whether equal inputs have conflicting labels, or cover the few possible inputs."""
    cells = label_equal_rows(rows.x)
    label_counts = np.bincount(cells)
    cell_count = int(np.count_nonzero(label_counts))
    if cell_count < len(cells):
        if not _is_discrete(rows.targets):
            return False
        conflict_fraction = np.average(label_counts[cells] > 1, weights=rows.weights)
        if conflict_fraction >= MIN_CONFLICT_FRACTION:
            return is_discrete or cell_count <= MAX_SMALL_TABLE
    if not is_discrete:
        return False
    level_counts = [len(np.unique(column)) for column in rows.x.T]
    # An additive model has this many parameters, so with no more cells none predicts another.
    parameter_count = 1 + sum(level_counts) - len(level_counts)
    if cell_count <= max(MAX_SMALL_TABLE, parameter_count):
        return True
    return math.prod(level_counts) <= cell_count / MIN_COVERAGE


def _cluster_points(points: Array) -> Array:
    """Return, for each point, the index of a point that it nearly repeats, or else its index."""
    singletons = np.arange(len(points))
    radius = _estimate_radius(points)
    if not radius:
        return singletons
    tree = KDTree(points)
    distances, _ = tree.query(points, k=[2], distance_upper_bound=radius)
    has_neighbor = distances[:, 0] < np.inf
    groups = np.where(has_neighbor, -1, singletons)
    for index in np.flatnonzero(has_neighbor):
        if groups[index] < 0:
            groups[tree.query_ball_point(points[index], radius)] = index
    return groups


def _project_rows(x: Array, scaling: Features, targets: Array) -> tuple[Array, Array]:
    """Return the terms that the scaled inputs and the targets add to a random projection."""
    size = x.shape[1] + targets.shape[1]
    gaussian = np.random.default_rng(0).normal(size=(size, min(size, PROJECTED_COLUMNS)))
    directions = np.linalg.qr(gaussian).Q * math.sqrt(size / gaussian.shape[1])
    input_directions, target_directions = np.split(directions, [x.shape[1]])
    blocks = [scaling.scale_columns(x[k]) @ input_directions for k in list_row_blocks(len(x))]
    return np.concatenate(blocks), targets @ target_directions


def _estimate_radius(points: Array) -> float:
    """Return a distance in the gap between near repeats and other neighbours, or 0 without one."""
    squared_norms = np.einsum("nc,nc->n", points, points)
    squared_gaps = []
    for index in np.random.default_rng(0).permutation(len(points))[:PROBE_COUNT]:
        squares = squared_norms - 2 * (points @ points[index]) + squared_norms[index]
        # The first distance is to the row itself, and a gap must leave other groups beyond it.
        squares = np.maximum(np.sort(squares)[1 : 3 - MIN_GROUPS], MIN_DISTANCE**2)
        # Rows with discrete inputs have gaps at long distances too.
        ratios = np.where(squares[:-1] < MAX_RADIUS**2, squares[1:] / squares[:-1], 1)
        gap_index = ratios.argmax()
        squared_gaps.append((squares[gap_index], squares[gap_index + 1]))
    inner, outer = np.sqrt(squared_gaps).T
    has_gap = (inner < MAX_RADIUS) & (outer >= MIN_GAP_RATIO * inner)
    if has_gap.mean() <= MIN_GAP_FRACTION:
        has_gap &= outer >= STRICT_GAP_RATIO * inner
    if not has_gap.any():
        return 0.0
    return float(min(RADIUS_SLACK * inner[has_gap].max(), np.median(outer[has_gap]) / 2))
