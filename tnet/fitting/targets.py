"""What a network is fitted to: an array, a masked array or another network."""

import math
from functools import partial
from typing import Protocol

from tnet.algebra.norms import compute_scaled_norm, measure_relative_error
from tnet.backend.namespaces import Array
from tnet.contraction.execution import contract_scaled
from tnet.contraction.operands import tag_bra
from tnet.fitting.dimension_tree import DimensionTree
from tnet.fitting.equations import (
    LabelGroups,
    NormalEquations,
    assemble_equations,
    build_gram_matrix,
    count_indices,
    require_gram_memory,
)
from tnet.fitting.gram_operator import GramOperator
from tnet.fitting.masked import MaskedProblem
from tnet.graph.network import Network
from tnet.graph.precision import promote_to_double
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.scaled import Rescaling, Scaled, compute_norm
from tnet.sweeping.steps import Step

MAX_EXPLICIT_ROWS = 900
"""A larger Gram matrix is left to `build_gram_matrix`, which may never multiply it out."""


class Target(Protocol):
    """A constant that any number of fits may share. Its caches belong to their sweeps."""

    squared_norm: Scaled

    def build_equations(
        self, step: Step, groups: LabelGroups, is_centered: bool
    ) -> NormalEquations:
        """Return the equations of a node, which with `is_centered` is the centre of a tree."""

    def measure_error(self, net: Network) -> float:
        """Return the true relative error of `net`."""


class DenseTarget:
    """An array, with a mantissa that `Rescaling.EAGER` admits."""

    def __init__(self, x: Scaled) -> None:
        # In any other order of its axes in memory, each contraction would copy the array.
        self.x = Scaled(x.mantissa.reshape(-1).reshape(x.mantissa.shape), x.exponent)
        self.squared_norm = compute_norm(self.x).squared()
        self._cache_factory = partial(DimensionTree, self.x, Rescaling.LAZY)
        self._centered_cache_factory = partial(DimensionTree, self.x, None)

    def build_equations(
        self, step: Step, groups: LabelGroups, is_centered: bool
    ) -> NormalEquations:
        """Return the equations of a node, which with `is_centered` is the centre of a tree."""
        name = step.move.source
        tree = step.get_cache(self._centered_cache_factory if is_centered else self._cache_factory)
        gram: Scaled | GramOperator | None = None
        if not is_centered:
            row_count = count_indices(step, groups.bonds)
            if row_count > MAX_EXPLICIT_ROWS:
                gram = build_gram_matrix(step, groups)
            else:
                batch_count = count_indices(step, groups.shared_outputs)
                require_gram_memory(name, batch_count, row_count)
                labels = [*groups.shared_outputs, *map(tag_bra, groups.bonds), *groups.bonds]
                mantissa, exponent = tree.compute_gram(name, labels)
                gram = Scaled(mantissa.reshape(batch_count, row_count, row_count), exponent)
        return assemble_equations(step, groups, gram, tree.project_array(name))

    def measure_error(self, net: Network) -> float:
        """Return the true relative error of `net`."""
        return compute_dense_error(net, self.x)


class MaskedTarget:
    """The entries of an array at which `mask` is True. All others must be zero."""

    def __init__(self, x: Scaled, mask: Array) -> None:
        self.x = x
        self.mask = mask
        self.squared_norm = compute_norm(x).squared()
        self._cache_factory = partial(MaskedProblem, x, mask)

    def build_equations(
        self, step: Step, groups: LabelGroups, is_centered: bool
    ) -> NormalEquations:
        """Return the equations of a node. Under a mask, no gauge makes a Gram matrix trivial."""
        return step.get_cache(self._cache_factory).build_equations(step, groups)

    def measure_error(self, net: Network) -> float:
        """Return the true relative error of `net` on the known entries."""
        return compute_dense_error(net, self.x, self.mask)


class NetworkTarget:
    """A network on any graph."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.norm = compute_scaled_norm(promote_to_double(network))
        self.squared_norm = self.norm.squared()

    def build_equations(
        self, step: Step, groups: LabelGroups, is_centered: bool
    ) -> NormalEquations:
        """Return the equations of a node, which with `is_centered` is the centre of a tree."""
        gram = None if is_centered else build_gram_matrix(step, groups)
        return assemble_equations(step, groups, gram, step.project_network(self.network))

    def measure_error(self, net: Network) -> float:
        """Return the true relative error of `net`."""
        return measure_relative_error(net, self.network, self.norm)


def compute_dense_error(net: Network, x: Scaled, mask: Array | None = None) -> float:
    """Return ‖net − x‖ / ‖x‖, over the entries at which any `mask` is True."""
    difference = contract_scaled(net).align_mantissa(x.exponent)
    difference -= x.mantissa
    if mask is not None:
        difference = difference * mask
    return math.sqrt(compute_squared_norm(difference) / (compute_squared_norm(x.mantissa) or 1))
