"""Operators from cores and from dense matrices."""

import math
from collections.abc import Iterable, Sequence

from tnet.backend.arrays import permute_axes
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import Array
from tnet.decomposition.trains import read_tensor, tt_svd
from tnet.errors import ArgumentError
from tnet.graph.constructors import build_train, cores
from tnet.graph.network import Approximation, Network
from tnet.linalg.truncation import MaxRank
from tnet.validation import check_integers


def tt_matrix(cores: Iterable[Array], *, copy: bool = True) -> Network:
    """Build an operator from its cores: a matrix product operator.

    See `tt_matrix_svd` for a dense matrix, and `local_operator` for a sum of local terms.

    Parameters
    ----------
    cores : iterable of array
        Arrays of shape (left, row, column, right). The outer ranks must be 1.
    copy : bool, default True
        With False, the arrays are shared with the caller, who must not modify them afterwards.

    Returns
    -------
    Network
        A chain whose outputs are the rows `i0`, `i1`, …, then the columns `j0`, `j1`, ….

    Raises
    ------
    ArgumentError
        If `cores` is a matrix.
    StructureError
        If a core has the wrong number of axes, or the ranks do not match.

    Examples
    --------
    >>> import numpy as np
    >>> tt_matrix([np.ones((1, 2, 3, 5)), np.ones((5, 2, 3, 1))]).outputs
    ('i0', 'i1', 'j0', 'j1')
    """
    if getattr(cores, "ndim", 0) == 2:
        raise ArgumentError("tt_matrix takes a list of cores. For a matrix, use tt_matrix_svd().")
    return build_train(cores, ["i", "j"], copy)


@refuse_gradients
def tt_matrix_svd(
    matrix: Array,
    rows: Sequence[int],
    columns: Sequence[int] | None = None,
    max_rank: MaxRank = None,
    rtol: float | None = None,
) -> Approximation:
    """Decompose a dense matrix into an operator, at the cost of `tt_svd` of its entries.

    Parameters
    ----------
    matrix : array_like
        A matrix of shape (prod(rows), prod(columns)).
    rows : sequence of int
        The row size of each core. The first varies most slowly.
    columns : sequence of int, optional
        The column size of each core. By default, `rows`.
    max_rank, rtol
        As for `truncate`.

    Returns
    -------
    Approximation
        An operator as from `tt_matrix`, and its relative error in the Frobenius norm.

    Raises
    ------
    ArgumentError
        If the shape of `matrix` does not match `rows` and `columns`.
    GradientError
        If `matrix` tracks gradients.

    References
    ----------
    I. V. Oseledets, "Tensor-train decomposition", SIAM Journal on Scientific Computing, 2011.

    Examples
    --------
    >>> import numpy as np
    >>> tt_matrix_svd(np.eye(8), (2, 2, 2)).network.bonds
    {'r0': 1, 'r1': 1}
    """
    matrix = read_tensor(matrix)
    rows = check_integers(rows, "rows")
    site_count = len(rows)
    columns = check_integers(rows if columns is None else columns, "columns", site_count)
    if tuple(matrix.shape) != (math.prod(rows), math.prod(columns)):
        raise ArgumentError(
            f"A matrix of shape {tuple(matrix.shape)} does not fold into {rows} by {columns}."
        )
    axes = [axis for site in range(site_count) for axis in (site, site_count + site)]
    interleaved = permute_axes(matrix.reshape(rows + columns), axes)
    site_shapes = list(zip(rows, columns))
    train, error = tt_svd(interleaved.reshape(list(map(math.prod, site_shapes))), max_rank, rtol)
    arrays = [core.reshape(len(core), *shape, -1) for core, shape in zip(cores(train), site_shapes)]
    return Approximation(tt_matrix(arrays, copy=False), error)
