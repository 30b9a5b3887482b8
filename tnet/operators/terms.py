"""An operator from a sum of local terms, on a chain or any tree.

The tensor of coefficients is built and rounded first, and the matrices are substituted afterwards.
Rounding the operator itself would discard a projector beside a sum of Pauli strings, whose
Frobenius norm grows exponentially with the number of sites.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
lazy import networkx as nx

from tnet.algebra.arithmetic import add_networks
from tnet.backend.namespaces import Array
from tnet.errors import StructureError
from tnet.graph.network import Network, assemble_network
from tnet.graph.node import Node
from tnet.graph.pattern_structures import build_line_structure, read_pattern, require_plain_bonds
from tnet.graph.structure import Structure
from tnet.graph.trees import RootedTree, find_plain_tree
from tnet.linalg.products import apply_mode_product
from tnet.memory.limits import require_memory
from tnet.operators.automaton import TermAutomaton
from tnet.operators.monomials import Term, group_by_magnitude, read_term, stack_matrices
from tnet.rounding.truncate import truncate
from tnet.validation import check_integer, check_integers, is_integer

BYTES_PER_SITE = 2000
"""The memory of the Python objects that describe one site."""

MAX_ROUNDED_SHARE = 0.8
"""Rounding fills in the zeros of the nodes, so it must bring the parameters down to this share."""


def local_operator(
    terms: Iterable[tuple[complex, Mapping[int, Array]]],
    pattern: int | nx.Graph,
    shape: int | Sequence[int] = 2,
) -> Network:
    """Build the operator that is a sum of local terms, at low ranks.

    Sites may be any distance apart. Compression keeps each coefficient to the rounding error of the
    largest one with the same matrices. The cost is that of following each term across the bonds
    between its sites, and of one `truncate`.

    Parameters
    ----------
    terms : iterable of (number, mapping of int to array_like)
        Each term as `(coefficient, {site: matrix, ...})`. Sites that it omits get the identity.
    pattern : int or networkx.Graph
        The number of sites of a chain, or a tree whose modes are the sites.
    shape : int or sequence of int, default 2
        The size of every site, or of each.

    Returns
    -------
    Network
        An operator with the rows `i0`, `i1`, …, then the columns `j0`, `j1`, …. It is real if
        every term is, as Y ⊗ Y is.

    Raises
    ------
    ArgumentError
        If a term is malformed, names an unknown site, or has a matrix of the wrong shape.
    StructureError
        If `pattern` is not a tree with each mode on one node, or has a hyperedge.
    TooLargeError
        If the operator does not fit in memory.
    GradientError
        If a coefficient or a matrix tracks gradients.

    References
    ----------
    G. M. Crosswhite and D. Bacon, "Finite automata for caching in matrix product algorithms",
    Physical Review A, 2008.

    Examples
    --------
    >>> z = np.diag([1, -1])
    >>> terms = [(0.5 ** (j - i), {i: z, j: z}) for j in range(9) for i in range(j)]
    >>> local_operator(terms, 9).bonds["r4"]
    3
    """
    structure = _read_structure(pattern)
    require_plain_bonds(structure, "local_operator")
    sizes = check_integers(shape, "shape", len(structure.outputs))
    n_bytes = np.dtype(complex).itemsize * sum(size**2 for size in sizes)
    require_memory(n_bytes, f"One matrix for each site, of size up to {max(sizes, default=1)},")
    normalized = [read_term(term, index, sizes) for index, term in enumerate(terms)]
    if (tree := find_plain_tree(structure, list(structure.nodes)[-1])) is None:
        raise StructureError("The pattern must be a tree with each mode on one node.")
    groups = group_by_magnitude(normalized)
    operators = [_build_operator(group, structure, tree, sizes) for group in groups]
    return operators[0] if len(operators) == 1 else add_networks(operators)


def _read_structure(pattern: int | nx.Graph) -> Structure:
    if not is_integer(pattern):
        return read_pattern(pattern)
    site_count = check_integer(pattern, "pattern")
    require_memory(BYTES_PER_SITE * site_count, f"A chain of {site_count} sites")
    return build_line_structure(site_count)


def _build_operator(
    terms: Sequence[Term], structure: Structure, tree: RootedTree, sizes: Sequence[int]
) -> Network:
    """Return the sum of terms of similar magnitude."""
    automaton = TermAutomaton(terms, len(sizes))
    coefficients = automaton.build_network(structure, tree)
    rounded = truncate(coefficients).network
    if rounded.n_parameters < MAX_ROUNDED_SHARE * coefficients.n_parameters:
        coefficients = rounded
    stacks = [stack_matrices(list(x), size) for x, size in zip(automaton.symbols, sizes)]
    nodes = _substitute_matrices(coefficients, dict(zip(structure.outputs, stacks)))
    outputs = [*structure.outputs, *map(_make_column_label, range(len(sizes)))]
    return assemble_network(nodes, outputs, coefficients.exponent + automaton.exponent)


def _substitute_matrices(coefficients: Network, stacks: Mapping[str, Array]) -> dict[str, Node]:
    """Return the nodes with a row and a column for each output, whose matrices are in `stacks`."""
    dtype = np.result_type(coefficients.dtype, *{stack.dtype for stack in stacks.values()})
    columns = {row: _make_column_label(site) for site, row in enumerate(stacks)}
    axis_sizes: dict[str, dict[str, int]] = {}
    for name, node in coefficients.nodes.items():
        sizes = axis_sizes[name] = {}
        for label, size in zip(node.labels, node.array.shape):
            if label in stacks:
                sizes[label] = sizes[columns[label]] = math.isqrt(stacks[label].shape[1])
            else:
                sizes[label] = size
    entry_count = sum([math.prod(sizes.values()) for sizes in axis_sizes.values()])
    require_memory(dtype.itemsize * entry_count, "The operator")
    nodes = {}
    for name, node in coefficients.nodes.items():
        array = node.array
        for axis, label in enumerate(node.labels):
            if label in stacks:
                array = apply_mode_product(array, axis, stacks[label].T)
        sizes = axis_sizes[name]
        nodes[name] = Node(array.astype(dtype).reshape([*sizes.values()]), tuple(sizes), node.pos)
    return nodes


def _make_column_label(site: int) -> str:
    return f"j{site}"
