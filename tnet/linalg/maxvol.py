"""Submatrices of maximal volume."""

import numpy as np

from tnet.backend.namespaces import Array
from tnet.linalg.factorizations import find_pivot_rows

MIN_VOLUME_GAIN = 1.05
"""A swap must multiply the volume by this, which then bounds the interpolation coefficients."""

MAX_SWAPS_PER_COLUMN = 2
"""The pivots of Gaussian elimination are nearly maximal, so further swaps gain little."""


def find_maxvol_rows(basis: Array) -> tuple[Array, Array]:
    """Return `rows` of nearly maximal volume, and C such that `basis = C @ basis[rows]`."""
    rows = find_pivot_rows(basis)
    coefficients = basis @ np.linalg.inv(basis[rows])
    for _ in range(MAX_SWAPS_PER_COLUMN * len(rows)):
        row, column = divmod(int(abs(coefficients).argmax()), len(rows))
        pivot = coefficients[row, column]
        if abs(pivot) < MIN_VOLUME_GAIN:
            break
        update = coefficients[row].copy()
        update[column] -= 1
        coefficients -= np.outer(coefficients[:, column] / pivot, update)
        rows[column] = row
    return rows, coefficients
