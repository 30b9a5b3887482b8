"""The singular values of the unfoldings of a dense array, for any subset of its modes."""

import math

import numpy as np

from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.linalg.gram import compute_gram, compute_square_factor
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.truncation import ROUNDING_UNITS


def list_modes(subset: int) -> list[int]:
    """Return the modes in `subset`, a bit mask in which bit k stands for mode k."""
    return [mode for mode in range(subset.bit_length()) if subset >> mode & 1]


class UnfoldingSpectra:
    """A cache of the spectra of the unfoldings of `x`, a NumPy array of moderate scale.

    A subset is a bit mask of the modes on the rows, and shares its spectrum with its complement.
    A weight is a sum of squared singular values, relative to the squared norm of `x`.

    Attributes
    ----------
    x
        The array.
    full_subset
        The bit mask of all modes.
    """

    def __init__(self, x: Array) -> None:
        self.x = x
        self.full_subset: int = (1 << x.ndim) - 1
        self._squared_norm = compute_squared_norm(x) or 1.0
        self._noise_weight = (ROUNDING_UNITS * get_precision(x.dtype).eps) ** 2
        self._gram_floor = get_precision(np.dtype(float)).gram_floor
        self._spectra: dict[tuple[int, bool], Array] = {}

    def get_weights(self, subset: int, resolution: float = 1.0) -> Array:
        """Return the squared singular values in descending order, relative to their sum.

        Tail weights of at least `resolution` are accurate. All weights are 0 for a zero array.
        """
        subset = min(subset, self.full_subset ^ subset)
        is_precise = resolution < self._gram_floor or (subset, True) in self._spectra
        if (subset, is_precise) not in self._spectra:
            self._spectra[subset, is_precise] = self._compute_weights(subset, is_precise)
        return self._spectra[subset, is_precise]

    def get_rank(self, subset: int, max_tail_weight: float) -> int:
        """Return the least rank, from 1, that discards at most this relative weight.

        The rounding error of the dtype of `x` is always discarded.
        """
        max_tail_weight = max(max_tail_weight, self._noise_weight)
        tails = self.get_weights(subset, max_tail_weight)[::-1].cumsum()
        return max(len(tails) - int(tails.searchsorted(max_tail_weight, "right")), 1)

    def estimate_cost(self, subset: int) -> int:
        """Return the order of the number of operations for the spectrum of `subset`."""
        row_count = math.prod([self.x.shape[mode] for mode in list_modes(subset)])
        return int(self.x.size * min(row_count, self.x.size // row_count))

    def _compute_weights(self, subset: int, is_precise: bool) -> Array:
        rows = list_modes(subset)
        columns = list_modes(self.full_subset ^ subset)
        row_count = math.prod([self.x.shape[mode] for mode in rows])
        matrix = self.x.transpose(rows + columns).reshape(row_count, -1)
        wide = matrix if row_count <= matrix.shape[1] else matrix.T
        if is_precise:
            factor = compute_square_factor(wide.astype(np.result_type(wide, float), copy=False))
            squares = np.linalg.svd(factor, compute_uv=False) ** 2
        else:
            squares = np.maximum(np.linalg.eigvalsh(compute_gram(wide))[::-1], 0.0)
        return squares / self._squared_norm
