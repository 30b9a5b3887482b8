"""Changing the graph of a tree by merging and splitting at its orthogonality centre."""

import copy
import itertools
import math
from collections.abc import Collection
from typing import NamedTuple

from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Network
from tnet.graph.node import Part
from tnet.graph.precision import promote_to_double
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.truncated_svd import DENSE_COPY_COUNT, compute_truncated_svd
from tnet.linalg.truncation import ROUNDING_UNITS, UNLIMITED, TruncationCriterion, TruncationOptions
from tnet.memory.limits import require_memory
from tnet.rewrites.gauge import move_center, require_tree
from tnet.rewrites.steps import Halves, merge_nodes, orthogonalize_node, split_node
from tnet.rounding.trees import round_tree, select_root

MAX_EXACT_RANK = 128
"""Up to this rank a split takes milliseconds, so it discards only rounding error. The ranks on the
way to another graph are often far above those at both ends."""

ROUNDING_RTOL_SHARE = 0.25
"""The share of `rtol` that all splits together may discard as rounding error."""


class SplitLimits(NamedTuple):
    """What one split discards. Errors are relative to the norm of the tensor.

    It always discards up to `rounding_error`, up to `step_error` to lower the rank to
    `max_exact_rank`, and as much as it takes to lower the rank to `max_rank`.
    """

    rounding_error: float
    step_error: float = 0.0
    max_exact_rank: int = MAX_EXACT_RANK
    max_rank: int = UNLIMITED


def select_rounding_error(eps: float, rtol: float, split_count: int) -> float:
    """Return the error below which a split discards, for an input of precision `eps`.

    The rounding errors of `split_count` splits add in squares. If they were kept as singular
    values, later splits would multiply their rank.
    """
    growth = math.sqrt(max(split_count, 1))
    double_error = ROUNDING_UNITS * get_precision("float64").eps
    error = max(ROUNDING_UNITS * eps, growth * double_error)
    if rtol:
        error = min(error, max(ROUNDING_RTOL_SHARE * rtol / growth, double_error))
    return error


class TreeEditor:
    """A tree in double precision whose nodes are all isometries, except for `center`.

    Attributes
    ----------
    builder
        The nodes. The `isometry` of each is its bond toward `center`.
    rounding_error
        The relative error of the splits that discarded only rounding error, added in squares.
    truncation_error
        The sum of the relative errors of the other splits. Projections on different graphs are not
        orthogonal to each other, so this is only an upper bound.
    """

    def __init__(self, tree: Network, limits: SplitLimits) -> None:
        options = TruncationOptions({}, 0.0, limits.rounding_error / ROUNDING_UNITS)
        rounded = round_tree(promote_to_double(tree), options, "auto")
        assert rounded is not None
        self.limits = limits
        self.builder = NetworkBuilder(rounded.network)
        self.center = rounded.network.center or select_root(rounded.network)
        self.rounding_error = rounded.error
        self.truncation_error = 0.0
        move_center(self.builder, require_tree(self.builder, self.center, "it has no centre"))

    def copy_state(self) -> TreeEditor:
        """Return an independent editor that shares the arrays."""
        other = copy.copy(self)
        other.builder = copy.copy(self.builder)
        other.builder.nodes = self.builder.nodes.copy()
        other.builder.incidence = self.builder.incidence.copy()
        return other

    def restore_state(self, other: TreeEditor) -> None:
        """Take over the state of `other`, which must not be used afterwards."""
        builder = self.builder
        vars(builder).update(vars(other.builder))
        vars(self).update(vars(other), builder=builder)

    def find_path(self, name: str) -> list[str]:
        """Return the nodes from `center` to `name`."""
        path = [name]
        while path[-1] != self.center:
            bond = self.builder.nodes[path[-1]].isometry
            assert bond is not None
            path.append(self.builder.get_neighbor(bond, path[-1]))
        return path[::-1]

    def get_center_bond(self, neighbor: str) -> str:
        """Return the bond between `center` and `neighbor`."""
        return self.builder.list_shared_bonds(self.center, neighbor)[0]

    def move_center(self, name: str) -> None:
        """Make `name` the centre, by one QR decomposition for each bond on the way."""
        for source, target in itertools.pairwise(self.find_path(name)):
            orthogonalize_node(self.builder, source, self.get_center_bond(target))
            self.center = target

    def merge_neighbor(self, neighbor: str) -> None:
        """Contract `neighbor` into the centre, or raise `TooLargeError`."""
        builder = self.builder
        names = [self.center, neighbor]
        entry_count = math.prod(map(builder.get_size, builder.list_outer_labels(names)))
        require_memory(
            DENSE_COPY_COUNT * entry_count * get_precision(builder.dtype).itemsize,
            f"At the intermediate ranks, the product of nodes {self.center!r} and {neighbor!r}",
            "Set or lower max_rank, or raise rtol.",
        )
        merge_nodes(builder, names, self.center)

    def split_center(self, labels: Collection[str], name: str, bond: str) -> None:
        """Move `labels` from the centre to a new isometry `name`, which `bond` joins to it."""
        all_labels = self.builder.nodes[self.center].labels
        rows = [label for label in all_labels if label in labels]
        columns = [label for label in all_labels if label not in labels]
        isometry = Part(name, (*rows, bond), None)
        halves = Halves(isometry, Part(self.center, (bond, *columns), None), bond)
        split_node(self.builder, self.center, halves, self._factor_matrix)

    def swap_nodes(self, neighbor: str) -> None:
        """Exchange the centre and `neighbor` in a train. Each keeps its name and its outputs.

        ::

            --C--N--    ->    --N--C--
              |  |              |  |
              i  j              j  i
        """
        builder = self.builder
        bond = self.get_center_bond(neighbor)
        labels = [k for k in builder.nodes[self.center].labels if k not in builder.outputs]
        labels += [k for k in builder.nodes[neighbor].labels if k in builder.outputs]
        self.merge_neighbor(neighbor)
        self.split_center(labels, neighbor, bond)

    def _factor_matrix(self, matrix: Array) -> tuple[Array, Array]:
        limits = self.limits
        basis, coefficients, error = _truncate_rows(matrix, limits.max_rank, limits.rounding_error)
        if error <= limits.rounding_error:
            self.rounding_error = math.hypot(self.rounding_error, error)
            error = 0.0
        if len(coefficients) > limits.max_exact_rank and limits.step_error > limits.rounding_error:
            rotation, coefficients, step_error = _truncate_rows(
                coefficients, UNLIMITED, limits.step_error
            )
            basis = basis @ rotation
            error = math.hypot(error, step_error)
        self.truncation_error += error
        return basis, coefficients


def _truncate_rows(matrix: Array, max_rank: int, max_error: float) -> tuple[Array, Array, float]:
    """Return an orthonormal basis, the coefficients of `matrix` in it, and the relative error."""
    squared_norm = compute_squared_norm(matrix)
    criterion = TruncationCriterion(max_rank, max_error**2 * squared_norm)
    basis, coefficients, weight = compute_truncated_svd(matrix, criterion, squared_norm)
    return basis, coefficients, math.sqrt(weight / (squared_norm or 1.0))
