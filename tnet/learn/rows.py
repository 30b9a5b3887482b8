"""Weighted training rows: merging equal ones, and withholding some for validation."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tnet.backend.namespaces import Array
from tnet.errors import ArgumentError

MAX_SORTED_ROWS = 4096
"""Up to this many distinct rows are sorted, so that their order cannot change the model."""


class Rows(NamedTuple):
    """Training data, with a row for each sample."""

    x: Array
    targets: Array
    weights: Array

    def select_rows(self, indices: slice | Array) -> Rows:
        """Return the rows at `indices`."""
        return Rows(self.x[indices], self.targets[indices], self.weights[indices])

    def merge_groups(self, groups: Array) -> Rows:
        """Return the first row of each group, with the weight of the whole group."""
        _, first_indices, inverse = np.unique(groups, return_index=True, return_inverse=True)
        if len(first_indices) == len(groups):
            return self
        return self.select_rows(first_indices)._replace(weights=np.bincount(inverse, self.weights))

    def average_groups(self, groups: Array) -> Rows:
        """Return the mean of each group, with the weight of the whole group."""
        first = self.merge_groups(groups)
        if first is self:
            return self
        _, inverse = np.unique(groups, return_inverse=True)
        shares = self.weights / first.weights[inverse]
        averaging = csr_array((shares, (inverse, np.arange(len(groups)))))
        # Averaging the differences leaves a value that a group shares exactly as it is.
        x = first.x + averaging @ (self.x - first.x[inverse])
        targets = first.targets + averaging @ (self.targets - first.targets[inverse])
        return Rows(x.astype(self.x.dtype), targets, first.weights)


def compute_variances(table: Array, weights: Array) -> Array:
    """Return the weighted variance of each column, which is exactly 0 for a constant one."""
    table = table - table[0]
    return np.average((table - np.average(table, 0, weights)) ** 2, 0, weights)


def merge_repeats(rows: Rows) -> Rows:
    """Return the distinct rows of positive weight, so that a weight equals a repetition."""
    if not rows.weights.all():
        rows = rows.select_rows(rows.weights > 0)
    rows = rows.merge_groups(label_equal_rows(rows.x, rows.targets))
    if len(rows.x) <= MAX_SORTED_ROWS:
        return rows.select_rows(np.lexsort(np.hstack([rows.x, rows.targets]).T[::-1]))
    return rows


def label_equal_rows(*tables: Array) -> Array:
    """Return, for each row, the index of the first row that equals it in every table."""
    first_indices: dict[int, int] = {}
    keys = (hash(b"".join([row.tobytes() for row in parts])) for parts in zip(*tables))
    return np.array([first_indices.setdefault(key, index) for index, key in enumerate(keys)])


def split_rows(
    rows: Rows, groups: Array | None, fraction: float, rng: np.random.Generator
) -> tuple[Rows, int, Array | None]:
    """Return the rows with the validation rows first, the count of those, and the others' groups.

    A group goes to one side whole. Without groups, each row's repeats are divided at random.
    """
    if not 0 < fraction < 1:
        raise ArgumentError(f"validation_fraction must be in (0, 1), got {fraction}.")
    if groups is None:
        counts = np.ceil(rows.weights.clip(max=np.iinfo(np.int32).max)).astype(int)
        shares = rng.binomial(counts, fraction) / counts
        if not shares.any():
            shares[0] = fraction
    else:
        labels = rng.permutation(np.unique(groups))
        shares = np.isin(groups, labels[: math.ceil(fraction * len(labels))]).astype(float)
    validation = np.flatnonzero(shares > 0)
    training = np.flatnonzero(shares < 1)
    if not len(training):
        raise ArgumentError(
            f"validation_fraction={fraction} leaves none of the {len(shares)} distinct rows to "
            "train on. Lower it, or set early_stopping=False."
        )
    rows = rows.select_rows(np.concatenate([validation, training]))
    weights = rows.weights * np.concatenate([shares[validation], 1 - shares[training]])
    training_groups = None if groups is None else groups[training]
    return rows._replace(weights=weights), len(validation), training_groups
