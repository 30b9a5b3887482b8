"""The input of the planners."""

import math
from collections.abc import Iterable

from tnet.contraction.signature import Signature

type Term = frozenset[int]
"""The labels of an operand, without their order."""


class Hypergraph:
    """A signature without what no order affects: traces, sums within a node, labels of size 1.

    Attributes
    ----------
    terms : list of Term
        The remaining labels of each node.
    output : Term
        The remaining labels of the result.
    sizes : tuple of int
        The size of each label of the signature.
    incidence : list of list of int
        By label, the nodes whose terms contain it.
    degrees : list of int
        By remaining label, the number of its nodes, plus 1 if it is an output.
    """

    def __init__(self, signature: Signature) -> None:
        self.sizes = sizes = signature.sizes
        self.output = frozenset(signature.output)
        self.terms = [frozenset(labels) for labels in signature.inputs]
        self.incidence: list[list[int]] = [[] for _ in sizes]
        for node, term in enumerate(self.terms):
            for label in term:
                self.incidence[label].append(node)
        self.degrees = degrees = [len(nodes) for nodes in self.incidence]
        for label in self.output:
            degrees[label] += 1
        trivial = {label for label, size in enumerate(sizes) if size == 1 or degrees[label] == 1}
        if trivial:
            self.terms = [term - trivial for term in self.terms]
            self.output -= trivial
            for label in trivial:
                self.incidence[label] = []

    def count_entries(self, labels: Iterable[int]) -> int:
        """Return the product of the sizes of `labels`."""
        return math.prod(map(self.sizes.__getitem__, labels))
