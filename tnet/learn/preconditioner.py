"""The Hessian of one step, approximated by a Kronecker product of small Gram matrices."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tnet.backend.arrays import permute_axes
from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.learn.samples import multiply_samplewise, unfold_samplewise
from tnet.linalg.factorizations import compute_eigh, compute_qr
from tnet.linalg.products import apply_mode_product
from tnet.linalg.truncation import ErrorBudget, TruncationOptions
from tnet.rewrites.metric_truncation import MetricLabels, build_metric_factorizer
from tnet.sweeping import Factors, ScaledTensor, Split

MAX_GRAM_SIZE = 512
"""The most rows of a Gram matrix of several labels. Larger ones are more exact, at cubic cost."""

MAX_JOINT_GRAM_SIZE = 2 * MAX_GRAM_SIZE
"""The same limit across a loop, where separate Gram matrices are a much worse approximation."""

EIGENVALUE_ERROR_UNITS = 16
"""The rounding error of an eigenvalue of a Gram matrix of trace 1, in units of eps."""

MIN_RIDGE_POWER = 1.5
"""The ridge is at least the trace times eps to this power. A product of several eigenvalues that
are rounding error would otherwise magnify the gradient without bound."""

SPLIT_DAMPING = 0.05
"""A split adds this times √(ridge / trace) to each Gram matrix, so that it weighs the penalty."""

MIN_SPLIT_DAMPING_UNITS = 64
"""The least such damping, in units of eps. It keeps the inverse root of a Gram matrix accurate."""


class KroneckerPreconditioner:
    """`trace · G₁ ⊗ G₂ ⊗ … + ridge`, where each G is the Gram matrix of a group of labels.

    Parameters
    ----------
    factors
        The messages and features around the array, possibly of a subsample.
    weights
        For each of those samples, its weight times the curvature of its loss.
    sizes
        The size of each label of the array, in the order of its axes.
    sides
        The labels on each side of the next split, without the output edge.
    ridge
        The curvature of the penalty.
    relative_damping
        The ridge grows by this times the trace of the Hessian.
    output_weights
        The factor on the Hessian of each output, if the array has the output edge and they differ.
    """

    def __init__(
        self,
        factors: Sequence[ScaledTensor],
        weights: Array,
        sizes: Mapping[str, int],
        sides: Sequence[Sequence[str]],
        ridge: float,
        relative_damping: float,
        output_weights: Array | None,
    ) -> None:
        self._sizes = sizes
        self._eps = get_precision(weights.dtype).eps
        self._output_weights = np.ones(1) if output_weights is None else output_weights
        self._joint_labels = _find_joint_labels(factors, sizes, sides)
        self._groups = [self._joint_labels] if self._joint_labels else []
        for side in sides:
            self._groups += _group_labels([k for k in side if k not in self._joint_labels], sizes)
        grouped_labels = [label for group in self._groups for label in group]
        self._axes = [list(sizes).index(k) for k in dict.fromkeys([*grouped_labels, *sizes])]

        total_weight = float(weights.sum())
        shares = weights / (total_weight or 1)
        root_shares = shares**0.5
        self._spectra = [_decompose_gram(factors, group, root_shares) for group in self._groups]
        for factor in factors:
            shares = shares * (factor.array**2).reshape(-1, len(shares)).sum(0)
        self._trace = total_weight * float(shares.sum()) or 1.0
        self._ridge = ridge + relative_damping * self._trace

    def apply_inverse(self, gradient: Array) -> Array:
        """Return the inverse of the approximate Hessian times `gradient`."""
        permuted = permute_axes(gradient, self._axes)
        array = permuted.reshape([*[len(values) for values, _ in self._spectra], -1])
        eigenvalues = np.array(self._trace)
        for axis, (values, vectors) in enumerate(self._spectra):
            array = apply_mode_product(array, axis, vectors.T)
            values = values + EIGENVALUE_ERROR_UNITS * self._eps
            eigenvalues = np.multiply.outer(eigenvalues, values)
        ridge = self._ridge + self._trace * self._eps**MIN_RIDGE_POWER
        eigenvalues = eigenvalues[..., None] * self._output_weights + ridge
        array = array * convert_like(1 / eigenvalues, array)
        for axis, (_, vectors) in enumerate(self._spectra):
            array = apply_mode_product(array, axis, vectors)
        return permute_axes(array.reshape(permuted.shape), np.argsort(self._axes).tolist())

    def truncate_split(self, split: Split) -> Factors:
        """Factor the matrix, with its error measured by the change in the outputs and penalty."""
        matrix = self._apply_gram_power(split.matrix, split.rows, 0.5)
        matrix = self._apply_gram_power(matrix.T, split.columns, 0.5).T
        factors = self._truncate_whitened(split._replace(matrix=matrix))
        basis, triangle = compute_qr(self._apply_gram_power(factors.left, split.rows, -0.5))
        right = self._apply_gram_power(factors.right.T, split.columns, -0.5).T
        return Factors(basis, triangle @ right, factors.discarded_weight)

    def _truncate_whitened(self, split: Split) -> Factors:
        """Factor a matrix to which the Gram matrices within each side have been applied."""
        joint_rows = [label for label in self._joint_labels if label in split.rows]
        joint_columns = [label for label in self._joint_labels if label in split.columns]
        if not (joint_rows and joint_columns):
            return split.truncate_by_svd()
        options = TruncationOptions({split.bond: split.max_rank}, split.rtol)
        budget = ErrorBudget(options, split.matrix.dtype)
        labels = MetricLabels(list(split.rows), list(split.columns), joint_rows, joint_columns)
        factor_matrix = build_metric_factorizer(
            self._compute_gram_power(0, 1), labels, self._sizes.__getitem__, budget, split.bond
        )
        left, right = factor_matrix(split.matrix)
        return Factors(left, right, budget.discarded_weight)

    def _compute_gram_power(self, group_index: int, power: float) -> Array:
        """Return a power of the damped Gram matrix of one group."""
        damping = SPLIT_DAMPING * math.sqrt(self._ridge / self._trace)
        damping = max(damping, MIN_SPLIT_DAMPING_UNITS * self._eps)
        values, vectors = self._spectra[group_index]
        return (vectors * convert_like((values + damping) ** power, vectors)) @ vectors.T

    def _apply_gram_power(self, matrix: Array, labels: Sequence[str], power: float) -> Array:
        """Apply a power of each Gram matrix within `labels`, which are the rows of `matrix`."""
        array = matrix.reshape([*[self._sizes[label] for label in labels], -1])
        for group_index, group in enumerate(self._groups):
            if set(group) <= set(labels):
                axes = [labels.index(label) for label in group]
                axes += [axis for axis in range(array.ndim) if axis not in axes]
                array = permute_axes(array, axes)
                gram = self._compute_gram_power(group_index, power)
                array = (gram @ array.reshape(len(gram), -1)).reshape(array.shape)
                array = permute_axes(array, np.argsort(axes).tolist())
        return array.reshape(matrix.shape)


def _find_joint_labels(
    factors: Sequence[ScaledTensor], sizes: Mapping[str, int], sides: Sequence[Sequence[str]]
) -> list[str]:
    """Return the labels of the factors that reach both sides, if one Gram matrix can hold them.

    Such a factor closes a loop, and no Kronecker product of the two sides approximates it.
    """
    spanning_labels = {
        label
        for factor in factors
        if not any(map(set(factor.labels).isdisjoint, sides))
        for label in factor.labels
    }
    labels = [label for side in sides for label in side if label in spanning_labels]
    return labels if math.prod([sizes[label] for label in labels]) <= MAX_JOINT_GRAM_SIZE else []


def _group_labels(labels: Sequence[str], sizes: Mapping[str, int]) -> list[list[str]]:
    """Return runs of consecutive labels, each as long as `MAX_GRAM_SIZE` allows."""
    groups: list[list[str]] = []
    for label in labels:
        if not groups or math.prod([sizes[k] for k in groups[-1]]) * sizes[label] > MAX_GRAM_SIZE:
            groups.append([])
        groups[-1].append(label)
    return groups


def _decompose_gram(
    factors: Sequence[ScaledTensor], group: Sequence[str], root_weights: Array
) -> tuple[Array, Array]:
    """Return the eigenvalues, which sum to 1, and the eigenvectors of a group's Gram matrix."""
    product = multiply_samplewise([x for x in factors if not set(group).isdisjoint(x.labels)])
    rows = permute_axes(unfold_samplewise(product, group) * root_weights, (1, 0, 2))
    rows = rows.reshape(len(rows), -1)
    values, vectors = compute_eigh(rows @ rows.T)
    values = np.maximum(values.astype(float), 0)
    return values / values.sum() if values.any() else np.ones_like(values), vectors
