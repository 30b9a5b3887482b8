"""The distinct rows that train a model, and the independent ones that tune it."""

from typing import NamedTuple

import numpy as np

from tnet.learn.features import Features, fit_scaling
from tnet.learn.grouping import group_rows
from tnet.learn.leave_one_out import LeaveOneOut
from tnet.learn.rows import Rows, merge_repeats, split_rows

MIN_CLUSTER_ROWS = 4
"""Groups with fewer different rows, on average, are taken as copies and never as clusters."""


class PreparedRows(NamedTuple):
    """The rows of a fit.

    Attributes
    ----------
    rows
        The distinct rows, with those for validation first.
    validation_count
        The number of validation rows.
    independent_rows
        The other rows, with each group of near repeats replaced by its mean.
    keep_repeats
        Whether repeats are independent observations; see `LeaveOneOut`.
    scaling
        The scaling of `rows`, with spread 1 and no chosen feature map.
    """

    rows: Rows
    validation_count: int
    independent_rows: Rows
    keep_repeats: bool
    scaling: Features


def prepare_rows(
    rows: Rows,
    is_categorical: bool,
    is_classification: bool,
    validation_fraction: float | None,
    rng: np.random.Generator,
) -> PreparedRows:
    """Merge equal rows, group near repeats, and withhold any `validation_fraction`."""
    rows = merge_repeats(rows._replace(targets=rows.targets.reshape(len(rows.x), -1)))
    scaling = fit_scaling(rows.x, rows.weights)
    groups = group_rows(rows, scaling, is_categorical, is_classification)
    validation_count = 0
    if validation_fraction is not None:
        rows, validation_count, groups = split_rows(rows, groups, validation_fraction, rng)
    training_rows = rows.select_rows(slice(validation_count, None))
    if groups is not None:
        group_means = training_rows.average_groups(groups)
        if not (is_classification and _are_clusters(training_rows, group_means, scaling)):
            return PreparedRows(rows, validation_count, group_means, False, scaling)
    return PreparedRows(rows, validation_count, training_rows, True, scaling)


def _are_clusters(rows: Rows, group_means: Rows, scaling: Features) -> bool:
    """Return whether groups of near rows are clusters, whose labels no other group predicts.

    A new group is then classified by chance in any case, so the model should learn the known ones.
    """
    if len(rows.x) < MIN_CLUSTER_ROWS * len(group_means.x):
        return False
    return not LeaveOneOut(group_means, scaling, None, keep_repeats=False).has_signal()
