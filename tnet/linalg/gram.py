"""Gram matrices, and small factors that have the same Gram matrix as a wide one."""

import numpy as np

from tnet.backend.arrays import build_identity
from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision, is_single
from tnet.backend.namespaces import Array, get_namespace
from tnet.linalg.factorizations import compute_cholesky, compute_eigh, compute_r_factor
from tnet.linalg.products import conjugate_transpose, list_column_blocks

MIN_SVQB_ASPECT = 6
"""With fewer columns per row, the eigendecomposition makes SVQB slower than Householder QR."""

MIN_SVQB_ENTRIES = 1 << 15
"""Below this, one Householder QR is faster than the several calls of SVQB."""


def compute_gram(wide: Array) -> Array:
    """Return wide·wideᴴ. NumPy's single precision is doubled, so that squaring loses no digit."""
    if type(wide) is not np.ndarray or not is_single(wide.dtype):
        return wide @ conjugate_transpose(wide)
    dtype = np.result_type(wide, float)
    blocks = (wide[:, columns].astype(dtype) for columns in list_column_blocks(wide))
    return sum(block @ conjugate_transpose(block) for block in blocks)


def factor_gram_matrix(gram: Array, relative_shift: float = 0.0) -> Array:
    """Return a square F with F·Fᴴ = `gram`, each entry accurate relative to its row and column.

    The diagonal may grow by the share `relative_shift`, with which a singular matrix needs only a
    Cholesky factorization. Singular values below √eps are lost; see `compute_square_factor`.
    """
    xp = get_namespace(gram)
    norms = xp.sqrt(xp.abs(xp.linalg.diagonal(gram)))
    divisors = xp.where(norms > 0, norms, 1.0)
    cosines = gram / divisors[:, None] / divisors[None, :]
    shift = relative_shift + get_precision(gram.dtype).eps
    factor = compute_cholesky(cosines + shift * build_identity(len(norms), gram))
    if factor is None:
        values, vectors = compute_eigh(cosines)
        factor = vectors * convert_like(np.sqrt(np.maximum(values, 0)), gram)
    return norms[:, None] * factor


def compute_square_factor(wide: Array, eigenvectors: Array | None = None) -> Array:
    """Return F with F·Fᴴ = wide·wideᴴ, and with the singular values of `wide` to every digit.

    F is square, or is `wide` itself if that is no wider. A caller that has found the Gram matrix
    too ill conditioned to factor passes its `eigenvectors`, which are half of the work.
    """
    rows, columns = wide.shape
    if columns <= rows:
        return wide
    if eigenvectors is None:
        if type(wide) is np.ndarray and is_single(wide.dtype):
            factor = factor_gram_matrix(compute_gram(wide), get_precision(wide.dtype).eps ** 2)
            return convert_like(factor, wide)
        if columns < MIN_SVQB_ASPECT * rows or rows * columns < MIN_SVQB_ENTRIES:
            return compute_r_factor(wide.T).T
        eigenvectors = compute_eigh(compute_gram(wide))[1]
    # In the eigenbasis the rows are nearly orthogonal, so a second Gram matrix resolves each row
    # relative to its own norm. This is the SVQB method of Stathopoulos and Wu.
    blocks = (conjugate_transpose(eigenvectors) @ wide[:, k] for k in list_column_blocks(wide))
    second_gram = sum(block @ conjugate_transpose(block) for block in blocks)
    return eigenvectors @ factor_gram_matrix(second_gram)
