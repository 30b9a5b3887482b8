"""Subsamples of the rows that keep the rare ones, such as the few rows on which a flag is set."""

from collections.abc import Iterable

import numpy as np

from tnet.backend.namespaces import Array
from tnet.validation import Seed

LEVERAGE_FRACTION = 0.25
"""The fraction of a subsample that is drawn by leverage. The remainder is drawn uniformly, which
bounds the inverse-probability weights."""


def compute_leverages(blocks: Iterable[Array], weights: Array) -> Array:
    """Return each sample's largest share in the weighted sum of squares of any one feature.

    Each block has shape (features, samples). This is the leverage of uncorrelated features.
    """
    leverages = np.zeros(len(weights))
    for block in blocks:
        squares = block * block * weights
        totals = squares.sum(axis=1, keepdims=True)
        np.maximum(leverages, (squares / np.where(totals, totals, 1)).max(axis=0), out=leverages)
    return leverages


def select_rows(leverages: Array, row_count: int, rng: Seed = 0) -> tuple[slice | Array, Array]:
    """Return at most `row_count` rows by priority sampling, and their inclusion probabilities.

    A sum over these rows, each divided by its probability, is an unbiased estimate of the total.
    """
    if len(leverages) <= row_count:
        return slice(None), np.ones(len(leverages))
    # Squared leverages concentrate on the rare rows, however many ordinary rows there are.
    scores = leverages**2 / (leverages @ leverages or 1)
    scores = LEVERAGE_FRACTION * scores + (1 - LEVERAGE_FRACTION) / len(scores)
    keys = np.random.default_rng(rng).random(len(scores)) / scores
    order = np.argpartition(keys, row_count)
    indices = np.sort(order[:row_count])
    return indices, np.minimum(scores[indices] * keys[order[row_count]], 1)
