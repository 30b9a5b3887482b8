"""The operators that the solvers accept, their scale, and the states on which they act."""

import math

import numpy as np

from tnet.errors import StructureError
from tnet.graph.network import Network, get_graph, get_reference_array
from tnet.graph.random_networks import build_random_network
from tnet.graph.structure import Structure, remove_labels
from tnet.graph.trees import find_plain_tree
from tnet.linalg.scaled import Rescaling, Scaled, rescale_mantissa
from tnet.operators.alignment import get_rows_and_columns, require_square
from tnet.operators.products import expectation


def require_tree_operator(operator: Network) -> None:
    """Raise `StructureError` unless `operator` is a square tree with each site on one node."""
    require_square(operator)
    rows, columns = get_rows_and_columns(operator)
    graph = get_graph(operator)
    is_tree = find_plain_tree(graph, next(iter(graph.nodes))) is not None
    if not is_tree or any(graph.incidence[i] != graph.incidence[j] for i, j in zip(rows, columns)):
        raise StructureError(
            "The solvers need an operator that is a chain or a tree, with each row and its column "
            "on one node."
        )


def compute_rms_singular_value(operator: Network, norm: Scaled) -> Scaled:
    """Return `norm` over the root of the dimension of `operator`, with a mantissa near 1."""
    dimension = math.isqrt(math.prod(operator.shape))
    mantissa, exponent = (norm.squared() / dimension).sqrt()
    return rescale_mantissa(Scaled(np.float64(mantissa), exponent), Rescaling.ALWAYS)


def compute_energy(operator: Network, net: Network) -> float:
    """Return the expectation value of a Hermitian operator in the state `net`."""
    return float(expectation(operator, net).real)


def build_state_structure(operator: Network) -> Structure:
    """Return the graph of the states on which `operator` acts, with the labels of its rows."""
    _, columns = get_rows_and_columns(operator)
    return remove_labels(operator.structure, columns)


def draw_random_state(operator: Network, rank: int, seed: int = 0) -> Network:
    """Draw a state on the graph of `operator`, with the labels of its rows."""
    return build_random_network(
        build_state_structure(operator),
        dict.fromkeys(operator.bonds, rank),
        np.random.default_rng(seed),
        get_reference_array(operator),
    )
