"""One step of a sweep: merge, update, split."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tnet.backend.arrays import copy_array, pad_array, permute_axes
from tnet.backend.conversion import read_array, unify_arrays
from tnet.backend.dtypes import have_same_type
from tnet.backend.gradients import require_untracked
from tnet.backend.namespaces import Array
from tnet.errors import ArgumentError, ArgumentTypeError
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Network
from tnet.graph.node import Node, Part
from tnet.graph.topology import find_permutation
from tnet.graph.trees import RootedTree, build_spanning_forest
from tnet.linalg.products import apply_mode_product, refold_matrix, unfold_array
from tnet.linalg.scaled import Scaled, extract_exponent
from tnet.linalg.truncation import UNLIMITED
from tnet.rewrites.expansion import expand_bond
from tnet.rewrites.gauge import move_center
from tnet.rewrites.steps import (
    Halves,
    absorb_matrix,
    merge_nodes,
    orthogonalize_node,
    rescale_node,
    split_node,
)
from tnet.sweeping.context import Checkpoint
from tnet.sweeping.rules import Factors, Split, SweepSettings, UpdateRule
from tnet.sweeping.schedules import Move, Schedule
from tnet.sweeping.steps import Step


class _Layout(NamedTuple):
    """The labels of the rows and columns of a split, and of the bond between its factors."""

    rows: tuple[str, ...]
    columns: tuple[str, ...]
    bond: str


class SweepEngine[S]:
    """Applies a rule to a network under edit. `checkpoint` holds the last complete step."""

    def __init__(
        self, net: Network, rule: UpdateRule[S], state: S, schedule: Schedule, n_sites: int
    ) -> None:
        self.builder = NetworkBuilder(net)
        self.checkpoint = Checkpoint(net, schedule)
        self.rule = rule
        self.state = state
        self.schedule = schedule
        self.n_sites = n_sites
        self._has_step_hook = type(rule).finish_step is not UpdateRule.finish_step
        self._center_forest(schedule.forest)

    def run_step(self, move: Move, settings: SweepSettings) -> tuple[Scaled, Scaled, float]:
        """Run one move. Return the merged nodes, their update, and the discarded weight."""
        builder = self.builder
        source, bond, target = move
        self._move_center_to(source)
        is_pair = bond is not None and self.n_sites == 2
        is_pair = is_pair and self.rule.should_merge(move, self.checkpoint.node_view)
        names = (source, target) if is_pair else (source,)
        if is_pair:
            merge_nodes(builder, names, source)
        step = Step(self.checkpoint, move, names, builder.nodes[source], builder.exponent)
        update = self.call_hook("update_tensor", step)
        updated = self._apply_update(step, update)
        if bond is None or not (
            is_pair or self.schedule.orthogonalize or self.schedule.carried_labels
        ):
            self._commit_nodes([source])
            return step.scaled, updated, 0.0
        factors = (self._split_pair if is_pair else self._split_site)(step, bond, settings)
        self._commit_nodes([source, target])
        if self._has_step_hook:
            center = Step(self.checkpoint, move, (target,), builder.nodes[target], builder.exponent)
            if (update := self.call_hook("finish_step", center, factors)) is not None:
                self._apply_update(center, update)
                self._commit_nodes([target])
        return step.scaled, updated, factors.discarded_weight

    def call_hook(self, name: str, *arguments: Any) -> Any:
        """Call a method of the rule with the state, keep the next state, and return the value."""
        result = getattr(self.rule, name)(*arguments, self.state)
        if type(result) is not tuple or len(result) != 2:
            raise ArgumentTypeError(
                f"{type(self.rule).__name__}.{name}() must return a pair (value, state), not a "
                f"{type(result).__name__}."
            )
        value, self.state = result
        return value

    def expand_inner_bonds(self, settings: SweepSettings, rng: np.random.Generator) -> None:
        """Double the tree bonds of the nodes that have no output, within `settings.max_rank`."""
        builder = self.builder
        outer_nodes = {name for label in builder.outputs for name in builder.incidence[label]}
        if len(outer_nodes) == len(builder.nodes):
            return
        is_expanded = False
        for tree in self.schedule.forest:
            for child, bond, parent in reversed(tree.edges):
                size = builder.get_size(bond)
                row_count = math.prod(builder.nodes[child].array.shape) // size
                new_size = min(2 * size, settings.max_rank.get(bond, UNLIMITED), row_count)
                if new_size > size and not {child, parent} <= outer_nodes:
                    expand_bond(builder, child, bond, new_size, rng)
                    is_expanded = True
        if is_expanded:
            self._center_forest(self.schedule.forest)

    def _center_forest(self, forest: list[RootedTree]) -> None:
        self._has_isometry_marks = True
        if self.schedule.orthogonalize:
            for tree in forest:
                move_center(self.builder, tree)
        self._commit_nodes(self.builder.nodes)

    def _move_center_to(self, name: str) -> None:
        """On a tree, follow the isometries from `name` to the centre, and bring that back."""
        builder = self.builder
        if not (self.schedule.is_tree and self.schedule.orthogonalize):
            return
        if not self._has_isometry_marks:
            self._center_forest(build_spanning_forest(builder, name))
        path = []
        while (bond := builder.nodes[name].isometry) is not None and builder.is_bond(bond):
            name = builder.get_neighbor(bond, name)
            path.append((name, bond))
        for name, bond in reversed(path):
            orthogonalize_node(builder, name, bond)
            self._commit_nodes([name, builder.get_neighbor(bond, name)])

    def _commit_nodes(self, names: Iterable[str]) -> None:
        nodes = self.builder.nodes
        self.checkpoint.commit_nodes({name: nodes[name] for name in names}, self.builder.exponent)

    def _apply_update(self, step: Step, update: Any) -> Scaled:
        """Validate what a rule returned, and store a rescaled copy in the node under update."""
        array, exponent = update if isinstance(update, Scaled) else (update, step.exponent)
        old_array = step.scaled.mantissa
        is_numpy = type(array) is np.ndarray and type(old_array) is np.ndarray
        description = "The update of " + " and ".join(step.nodes)
        if not (is_numpy and array.dtype == old_array.dtype and array.shape == old_array.shape):
            array = self._read_update(array, step, description)
        mantissa, excess = extract_exponent(array, description)
        if not excess:
            mantissa = copy_array(mantissa)  # The rule may reuse its buffer.
        self.builder.set_array(step.nodes[0], mantissa)
        self.builder.exponent = exponent + excess
        return Scaled(mantissa, exponent + excess)

    def _read_update(self, update: Any, step: Step, description: str) -> Array:
        """Return an update in the network's type, after promoting that if it is narrower."""
        if update is None:
            raise ArgumentTypeError(
                f"{description} returned None. To change nothing, return step.array."
            )
        array = read_array(update, description)
        require_untracked(array, "A sweep")
        old_array = step.scaled.mantissa
        if tuple(array.shape) != tuple(old_array.shape):
            raise ArgumentError(
                f"{description} has shape {tuple(array.shape)}, but its labels {step.labels} have "
                f"shape {tuple(old_array.shape)}."
            )
        array = unify_arrays([array, old_array])[0]
        if not have_same_type([array, old_array]):
            self._promote_nodes(array)
        return array

    def _promote_nodes(self, reference_array: Array) -> None:
        """Convert all nodes to a wider type, in which they may no longer be isometries."""
        for nodes in (self.builder.nodes, self.checkpoint.nodes):
            for name, node in nodes.items():
                array = unify_arrays([node.array, reference_array])[0]
                nodes[name] = Node(array, node.labels, node.pos)
        self.builder.dtype = reference_array.dtype
        self.checkpoint.caches.clear()
        self._has_isometry_marks = False

    def _factor_source(
        self, step: Step, matrix: Array, layout: _Layout, max_rank: int, rtol: float
    ) -> Factors:
        """Return the rule's factors for the updated array, which `matrix` unfolds."""
        sizes = dict(zip(step.labels, step.scaled.mantissa.shape))
        rows, columns, bond = layout
        split = Split(matrix, self.builder.exponent, rows, columns, sizes, bond, max_rank, rtol)
        factors: Factors = self.call_hook("factor_matrix", step, split)
        left = factors.left.shape
        right = factors.right.shape
        if len(left) != 2 or left[0] != len(matrix) or right != (left[1], matrix.shape[1]):
            raise ArgumentError(
                f"The factors at node {step.move.source!r} have shapes {tuple(left)} and "
                f"{tuple(right)}, whose product is not of shape {tuple(matrix.shape)}."
            )
        return factors

    def _split_pair(self, step: Step, bond: str, settings: SweepSettings) -> Factors:
        """Split the merged pair. Parallel bonds are fused for that, and restored afterwards."""
        builder = self.builder
        source, _, target = step.move
        first, second = step.before.values()
        row_set = set(first.labels).intersection(step.labels) - set(self.schedule.carried_labels)
        column_set = set(step.labels) - row_set
        left = dict.fromkeys(k for k in first.labels if k in row_set or k == bond)
        right = dict.fromkeys(
            k for k in second.labels + step.labels if k in column_set or k == bond
        )
        parallel_sizes = {
            label: min(first.get_size(label), settings.max_rank.get(label, UNLIMITED))
            for label in first.labels
            if label != bond and label in second.labels and self.checkpoint.graph.is_bond(label)
        }
        max_rank = settings.max_rank.get(bond, UNLIMITED) * math.prod(parallel_sizes.values())
        rows, columns = (tuple([k for k in side if k != bond]) for side in (left, right))
        layout = _Layout(rows, columns, bond)
        results: list[Factors] = []

        def factor_matrix(matrix: Array) -> tuple[Array, Array]:
            results.append(self._factor_source(step, matrix, layout, max_rank, settings.rtol))
            return results[0].left, results[0].right

        halves = Halves(
            Part(source, (*left,), first.pos), Part(target, (*right,), second.pos), bond
        )
        split_node(builder, source, halves, factor_matrix)
        if not results[0].is_isometry:
            builder.set_array(source, builder.nodes[source].array)
        for label, size in parallel_sizes.items():
            _restore_parallel_bond(builder, bond, label, size)
        return results[0]

    def _split_site(self, step: Step, bond: str, settings: SweepSettings) -> Factors:
        """Factor the source, and move the right factor, with any carried labels, into the target.

        ```
              c                           c
              |                           |
            --A--j--B--    ->    --Q--j--(RB)--
        ```
        """
        builder = self.builder
        source, _, target = step.move
        carried = [label for label in self.schedule.carried_labels if label in step.labels]
        columns = (bond, *carried)
        carried_sizes = [builder.get_size(label) for label in carried]
        node = _fuse_labels(builder.nodes[source], columns) if carried else builder.nodes[source]
        axis = node.labels.index(bond)
        layout = _Layout(node.labels[:axis] + node.labels[axis + 1 :], columns, bond)
        max_rank = settings.max_rank.get(bond, UNLIMITED)
        matrix = unfold_array(node.array, axis)
        factors = self._factor_source(step, matrix, layout, max_rank, settings.rtol)
        left = refold_matrix(factors.left, node.array.shape, axis)
        isometry = bond if factors.is_isometry else None
        if carried:
            builder.set_node(source, Node(left, node.labels, node.pos, isometry))
            _absorb_carried_labels(builder, target, columns, carried_sizes, factors.right)
        else:
            builder.set_array(source, left, isometry)
            absorb_matrix(builder, target, bond, factors.right)
        return factors


def _fuse_labels(node: Node, labels: tuple[str, ...]) -> Node:
    """Return `node` with the axes of `labels` fused into that of the first."""
    kept = [label for label in node.labels if label not in labels[1:]]
    axis = kept.index(labels[0])
    order = [*kept[:axis], *labels, *kept[axis + 1 :]]
    array = permute_axes(node.array, find_permutation(node.labels, order))
    shape = (*array.shape[:axis], -1, *array.shape[axis + len(labels) :])
    return Node(array.reshape(shape), tuple(kept), node.pos)


def _absorb_carried_labels(
    builder: NetworkBuilder, name: str, columns: tuple[str, ...], sizes: list[int], factor: Array
) -> None:
    """Contract node `name` with a right factor whose columns are a bond and labels of `sizes`."""
    node = builder.nodes[name]
    axis = node.labels.index(columns[0])
    old_rank = node.array.shape[axis]
    matrix = permute_axes(factor.reshape(len(factor), old_rank, -1), (0, 2, 1))
    array = apply_mode_product(rescale_node(builder, name), axis, matrix.reshape(-1, old_rank))
    shape = (*array.shape[:axis], len(factor), *sizes, *array.shape[axis + 1 :])
    labels = (*node.labels[:axis], *columns, *node.labels[axis + 1 :])
    builder.set_node(name, Node(array.reshape(shape), labels, node.pos))


def _restore_parallel_bond(builder: NetworkBuilder, bond: str, label: str, size: int) -> None:
    """Give two nodes their bond `label` back, as a factor `size` of `bond`, padded with zeros."""
    for name in builder.incidence[bond]:
        node = builder.nodes[name]
        axis = node.labels.index(bond)
        before = node.array.shape[:axis]
        after = node.array.shape[axis + 1 :]
        rank = math.ceil(node.array.shape[axis] / size)
        array = pad_array(node.array, (*before, rank * size, *after))
        labels = (*node.labels[: axis + 1], label, *node.labels[axis + 1 :])
        builder.set_node(name, Node(array.reshape((*before, rank, size, *after)), labels, node.pos))
