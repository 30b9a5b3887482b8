"""The ground state of a small operator, as a dense vector in double precision."""

import math

import numpy as np
lazy import scipy.linalg

from tnet.backend.arrays import MAX_AXES
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, to_numpy
from tnet.contraction.operands import contract_arrays
from tnet.decomposition.tree_svd import compute_tree_svd
from tnet.graph.network import Approximation, Network, get_reference_array
from tnet.graph.precision import convert_network_like
from tnet.graph.trees import build_spanning_tree
from tnet.linalg.krylov import run_lanczos
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.scaled import Rescaling, extract_exponent
from tnet.linalg.truncation import TruncationOptions
from tnet.operators.alignment import get_rows_and_columns
from tnet.solvers.tree_operators import build_state_structure

MAX_EXACT_SIZE = 1 << 14
"""Up to this dimension, Lanczos on the whole space is about as fast as DMRG, and cannot stall."""

MAX_DENSE_SIZE = 1 << 12
"""If Lanczos does not converge, a matrix of up to this side is diagonalized, in a few seconds."""

MAX_LANCZOS_ITERATIONS = 1024
"""A longer run would cost as much as diagonalizing that matrix."""

RESIDUAL_ROUNDING_UNITS = 100
"""A residual of this many eps, relative to the width of the spectrum, is rounding error."""


def find_exact_ground_state(operator: Network, options: TruncationOptions) -> Approximation | None:
    """Return the ground state, compressed under `options`, or None if the space is too large."""
    # The second test keeps sites of size 1 from exceeding NumPy's limit on the order.
    if math.prod(operator.shape) > MAX_EXACT_SIZE**2 or len(operator.outputs) > MAX_AXES:
        return None
    if (vector := _find_ground_vector(operator)) is None:
        return None
    structure = build_state_structure(operator)
    tree = build_spanning_tree(structure, next(iter(structure.nodes)), structure.outputs)
    options = options._replace(is_single_pass=True)  # Accuracy matters more here than size.
    net, error = compute_tree_svd(vector, structure, tree, options, "auto")
    return Approximation(convert_network_like(net, get_reference_array(operator)), error)


def _find_ground_vector(operator: Network) -> Array | None:
    rows, columns = get_rows_and_columns(operator)
    dtype = np.result_type(to_numpy(get_reference_array(operator)), float)
    operands = []
    for node in operator.nodes.values():
        # The eigenvectors do not depend on the exponents.
        array, _ = extract_exponent(to_numpy(node.array).astype(dtype), policy=Rescaling.ALWAYS)
        operands.append((array, node.labels))

    def apply_operator(vector: Array) -> Array:
        return contract_arrays([(vector, columns), *operands], rows)

    start = np.random.default_rng(0).standard_normal(operator.shape[: len(rows)]).astype(dtype)
    image = apply_operator(start)
    mean_square_eigenvalue = compute_squared_norm(image) / compute_squared_norm(start)
    tolerance = RESIDUAL_ROUNDING_UNITS * get_precision(dtype).eps
    pair = run_lanczos(apply_operator, start, MAX_LANCZOS_ITERATIONS, tolerance, start_image=image)
    residual = apply_operator(pair.vector) - pair.value * pair.vector
    if compute_squared_norm(residual) <= start.size * tolerance**2 * mean_square_eigenvalue:
        return pair.vector
    if start.size > MAX_DENSE_SIZE:
        return None
    matrix = contract_arrays(operands, operator.outputs).reshape(start.size, start.size)
    _, vectors = scipy.linalg.eigh(matrix, subset_by_index=(0, 0))
    return vectors.reshape(start.shape)
