"""The coefficients of a sum of terms as a tree network, by a finite automaton.

Each site has an index for each distinct matrix on it, so that an entry of the tensor is the
coefficient of one monomial. The automaton reads the tree from the leaves to the root, and the index
of a bond is its state: `START`, `FINISHED`, or the part of a monomial that lies below the bond.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnet.backend.namespaces import Array
from tnet.graph.network import Network, assemble_network
from tnet.graph.node import Node
from tnet.graph.structure import Structure
from tnet.graph.trees import RootedTree
from tnet.memory.limits import require_memory
from tnet.operators.monomials import IDENTITY_SYMBOL, Monomial, Symbol, Term

START = 0
"""The state of a bond below which a term has only identities, and the index of the identity."""

FINISHED = 1
"""The state of a bond below which a whole term lies, with its coefficient."""

FIXED_STATE_COUNT = 2
"""Every bond has the states `START` and `FINISHED`."""

type _Transition = tuple[tuple[int, ...], complex]
"""The index and the value of an entry of a node."""


class _Bond(NamedTuple):
    """The size of a bond, and for each term that crosses it, its state and its part below."""

    size: int
    crossing_terms: dict[int, tuple[int, Monomial]]


class TermAutomaton:
    """The automaton of some terms.

    Attributes
    ----------
    symbols : list of dict
        For each site, the index of each matrix on it.
    exponent : int
        The coefficients are the entries of the network times `2**exponent`.
    """

    def __init__(self, terms: Sequence[Term], site_count: int) -> None:
        self._terms = terms
        self._is_real = not any(term.coefficient.mantissa.imag for term in terms)
        self.exponent = max((term.coefficient.exponent for term in terms), default=0)
        self.symbols = [{IDENTITY_SYMBOL: START} for _ in range(site_count)]
        # For each site, the matrix of each term that acts on it.
        self._term_symbols: list[dict[int, Symbol]] = [{} for _ in range(site_count)]
        for term_index, term in enumerate(terms):
            for site, symbol in term.monomial:
                self.symbols[site].setdefault(symbol, len(self.symbols[site]))
                self._term_symbols[site][term_index] = symbol

    def build_network(self, structure: Structure, tree: RootedTree) -> Network:
        """Return the coefficients on the graph of `structure`, whose outputs are the sites."""
        site_indices = {label: site for site, label in enumerate(structure.outputs)}
        bonds: dict[str, _Bond] = {}
        nodes = {}
        for name, parent_label in tree.list_postorder():
            spec = structure.nodes[name]
            legs = [label for label in spec.labels if label in site_indices]
            child_labels = [x for x in spec.labels if x not in site_indices and x != parent_label]
            children = [bonds.pop(label) for label in child_labels]
            sites = [site_indices[leg] for leg in legs]
            transitions, bond = self._list_transitions(children, sites, parent_label is None)
            shape = [child.size for child in children] + [len(self.symbols[k]) for k in sites]
            array = self._build_array([*shape, bond.size], transitions)
            if parent_label is None:
                nodes[name] = Node(array[..., FINISHED], (*child_labels, *legs), spec.pos)
            else:
                nodes[name] = Node(array, (*child_labels, *legs, parent_label), spec.pos)
                bonds[parent_label] = bond
        return assemble_network({name: nodes[name] for name in structure.nodes}, structure.outputs)

    def _list_transitions(
        self, children: list[_Bond], sites: list[int], is_root: bool
    ) -> tuple[list[_Transition], _Bond]:
        """Return the entries of a node with axes (children, sites, parent), and its parent bond."""
        term_indices = set[int]().union(
            *[child.crossing_terms for child in children],
            *[self._term_symbols[site] for site in sites],
        )
        if is_root:  # A multiple of the identity acts on no site.
            term_indices.update(k for k, term in enumerate(self._terms) if not term.monomial)
        start = (START,) * (len(children) + len(sites))
        transitions: list[_Transition] = [((*start, START), 1)]
        for axis in range(len(children)):
            transitions.append(((*start[:axis], FINISHED, *start[axis + 1 :], FINISHED), 1))
        states: dict[Monomial, int] = {}
        crossing_terms = {}
        for term_index in sorted(term_indices):
            term = self._terms[term_index]
            index, part = self._read_inputs(term_index, children, sites)
            if part == term.monomial:
                coefficient = term.coefficient.align_mantissa(self.exponent)
                transitions.append(((*index, FINISHED), coefficient))
                continue
            if part not in states:
                states[part] = FIXED_STATE_COUNT + len(states)
                transitions.append(((*index, states[part]), 1))
            crossing_terms[term_index] = states[part], part
        return transitions, _Bond(FIXED_STATE_COUNT + len(states), crossing_terms)

    def _read_inputs(
        self, term_index: int, children: list[_Bond], sites: list[int]
    ) -> tuple[list[int], Monomial]:
        """Return a term's index on each child and site, and its part at and below the node."""
        index = []
        part: Monomial = frozenset()
        for child in children:
            if term_index in child.crossing_terms:
                state, child_part = child.crossing_terms[term_index]
                index.append(state)
                part = part | child_part if part else child_part
            else:
                index.append(START)
        for site in sites:
            symbol = self._term_symbols[site].get(term_index, IDENTITY_SYMBOL)
            index.append(self.symbols[site][symbol])
            if symbol != IDENTITY_SYMBOL:
                part |= {(site, symbol)}
        return index, part

    def _build_array(self, shape: list[int], transitions: list[_Transition]) -> Array:
        # The estimate takes every node to be as large as this one, and complex.
        n_bytes = np.dtype(complex).itemsize * len(self.symbols) * math.prod(shape)
        require_memory(n_bytes, "The operator, before rounding,")
        array = np.zeros(shape, float if self._is_real else complex)
        for index, value in transitions:
            array[index] += value.real if self._is_real else value
        return array
