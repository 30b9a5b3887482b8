"""Truncation where there is no orthogonality centre, in the metric of the environment.

```
    .--a--[ pair ]--b--.          .--a--L--k--R--b--.
    |       p  q       |    ≈     |     p     q     |
    '---environment----'          '---environment---'
```

The metric is the environment times its conjugate, with axes (a, b, a, b), the conjugate's first.
An error is a quadratic form of the difference of the pairs, so no large numbers cancel in it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tnet.backend.arrays import build_identity, permute_axes
from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, to_numpy
from tnet.contraction.operands import (
    Operand,
    conjugate_node,
    contract_arrays,
    contract_operands,
    tag_bra,
)
from tnet.graph.builder import NetworkBuilder
from tnet.graph.topology import find_permutation
from tnet.linalg.factorizations import compute_qr, compute_svd
from tnet.linalg.gram import factor_gram_matrix
from tnet.linalg.least_squares import solve_damped_normal_equations
from tnet.linalg.products import compute_squared_norm, conjugate_transpose
from tnet.linalg.scaled import Rescaling, Scaled, compute_ratio, extract_exponent
from tnet.linalg.truncation import ErrorBudget
from tnet.rewrites.steps import Factorizer, Halves

KRONECKER_ITERATIONS = 6
"""The power iterations for the nearest Kronecker product, which only has to give a start."""

MAX_ALS_ITERATIONS = 6
"""The most iterations of alternating least squares at one rank. The first few gain the most."""

MIN_RELATIVE_GAIN = 0.02
"""An iteration that lowers the squared error by less than this fraction is the last."""

NEGLIGIBLE_BUDGET_FRACTION = 1e-3
"""A start whose squared error is this small a fraction of the allowed one is not improved."""

START_PERTURBATION = 0.01
"""The weight of the discarded directions in the start of ALS. One that is needed would otherwise
grow from rounding error, and leave huge terms that nearly cancel."""

NOISE_FLOOR_UNITS = 4
"""A singular value below this many `eps` of the largest is rounding error, so is not divided by."""

METRIC_NOISE_EPS_POWER = 0.5
"""The metric squares the environment, so a squared error below this power of `eps` may be noise."""

MAX_DENSE_ENTRIES = 1 << 22
"""Up to this many entries, an error near the metric's noise is measured on the dense tensor.
Beyond, it is an upper bound."""

MAX_CHEAP_DENSE_ENTRIES = 1 << 16
"""Up to this many entries, every error is measured there, since that costs less than the metric."""


class MetricLabels(NamedTuple):
    """The labels of a matrix's rows and columns, and those of each that the metric is on."""

    rows: list[str]
    columns: list[str]
    metric_rows: list[str]
    metric_columns: list[str]


class LowRankFit(NamedTuple):
    """Factors of shapes (p·a, k) and (q·b, k), and the squared error of their product."""

    left: Array
    right: Array
    squared_error: float


def build_environment_factorizer(
    builder: NetworkBuilder, name: str, halves: Halves, budget: ErrorBudget
) -> Factorizer:
    """Return a factorizer for one node that spends `budget` on the error of the whole network."""
    node = builder.nodes[name]
    rows = halves.list_row_labels()
    columns = halves.list_column_labels()
    metric_rows = [label for label in rows if len(builder.incidence[label]) > 1]
    metric_columns = [label for label in columns if len(builder.incidence[label]) > 1]
    labels = MetricLabels(rows, columns, metric_rows, metric_columns)
    metric = _contract_metric(builder, name, metric_rows + metric_columns)
    factorizer = build_metric_factorizer(metric, labels, node.get_size, budget, halves.bond)

    def compute_dense_squared_norm(matrix: Array) -> Scaled:
        array = matrix.reshape([node.get_size(label) for label in rows + columns])
        operands: list[Operand] = [(array, rows + columns)]
        operands += [(x.array, x.labels) for other, x in builder.nodes.items() if other != name]
        value = contract_operands(operands, list(builder.outputs))
        return Scaled(compute_squared_norm(value.mantissa), 2 * value.exponent)

    def factor_matrix(matrix: Array) -> tuple[Array, Array]:
        basis, coefficients = factorizer(matrix)
        noise = get_precision(matrix.dtype).eps ** METRIC_NOISE_EPS_POWER
        is_near_noise = budget.discarded_weight < noise
        max_entries = MAX_DENSE_ENTRIES if is_near_noise else MAX_CHEAP_DENSE_ENTRIES
        if math.prod(map(builder.get_size, builder.outputs)) <= max_entries:
            budget.discarded_weight = compute_ratio(
                compute_dense_squared_norm(matrix - basis @ coefficients),
                compute_dense_squared_norm(matrix),
            )
        return basis, coefficients

    return factor_matrix


def _contract_metric(builder: NetworkBuilder, name: str, labels: list[str]) -> Array:
    """Return a multiple of the metric that all other nodes induce on `labels` of node `name`."""
    node = builder.nodes[name]
    others = [other for other_name, other in builder.nodes.items() if other_name != name]
    operands: list[Operand] = [(other.array, other.labels) for other in others]
    operands += [conjugate_node(other, builder.outputs) for other in others]
    operands += [
        (build_identity(node.get_size(label), node.array), [label, tag_bra(label)])
        for label in labels
        if label in builder.outputs
    ]
    return contract_operands(operands, [*map(tag_bra, labels), *labels]).mantissa


def build_metric_factorizer(
    metric: Array,
    labels: MetricLabels,
    get_size: Callable[[str], int],
    budget: ErrorBudget,
    bond: str,
) -> Factorizer:
    """Return `truncate_in_metric` as a factorizer of a matrix whose labels are in any order."""
    rows, columns, a, b = labels
    p = [label for label in rows if label not in a]
    q = [label for label in columns if label not in b]
    pair_shape = [math.prod(map(get_size, group)) for group in (p, a, q, b)]

    def permute_rows(matrix: Array, source: list[str], target: list[str]) -> Array:
        array = matrix.reshape([*map(get_size, source), -1])
        axes = [*find_permutation(source, target), len(source)]
        return permute_axes(array, axes).reshape(matrix.shape)

    def factor_matrix(matrix: Array) -> tuple[Array, Array]:
        matrix = permute_rows(matrix, rows, p + a)
        pair = permute_rows(matrix.T, columns, q + b).T.reshape(pair_shape)
        left, right = truncate_in_metric(pair, metric.reshape(2 * pair_shape[1::2]), budget, bond)
        basis, r = compute_qr(permute_rows(left, p + a, rows))
        return basis, r @ permute_rows(right, q + b, columns).T

    return factor_matrix


def truncate_in_metric(
    pair: Array, metric: Array, budget: ErrorBudget, bond: str
) -> tuple[Array, Array]:
    """Return factors (p·a, k) and (q·b, k) of a pair (p, a, q, b), at the least rank allowed.

    The rank is found by bisection, and may use all that is left of `budget`.
    """
    pair, exponent = extract_exponent(pair, policy=Rescaling.ALWAYS)
    problem = _LowRankProblem(pair, metric)
    squared_norm = problem.compute_squared_norm(pair)
    criterion = budget.build_criterion(bond, 1.0, squared_norm)
    max_squared_error = criterion.max_discarded_weight
    low = 1
    high = min(criterion.max_rank, problem.full_rank)
    best = problem.fit_factors(high, max_squared_error)
    while low < high and best.squared_error <= max_squared_error:
        middle = (low + high) // 2
        fit = problem.fit_factors(middle, max_squared_error)
        if fit.squared_error <= max_squared_error:
            best = fit
            high = middle
        else:
            low = middle + 1
    budget.record_truncation(best.squared_error, squared_norm)
    return best.left, Scaled(best.right, exponent).align_mantissa(0)


def compute_tail_weights(metric: Array) -> Array:
    """Return the squared relative error of a bond's identity matrix at each rank, from 0 up.

    The first step below the full rank is optimized. The others are upper bounds.
    """
    size = len(metric)
    identity = build_identity(size, metric).reshape(1, size, 1, size)
    problem = _LowRankProblem(identity, metric)
    weights = np.zeros(size + 1)
    weights[: problem.full_rank] = problem.measure_tails()
    if problem.full_rank > 1:
        weights[problem.full_rank - 1] = problem.fit_factors(problem.full_rank - 1, 0).squared_error
    return np.minimum.accumulate(weights / (weights[0] or 1))


class _LowRankProblem:
    """The approximation of a pair in a metric, started from its SVD in a Kronecker product."""

    def __init__(self, pair: Array, metric: Array) -> None:
        self._pair = pair
        self._metric = metric
        p, a, q, b = pair.shape
        self._axis_lengths = abs(metric.reshape(a * b, -1).diagonal()).reshape(a, b) ** 0.5
        row_root, column_root = _compute_kronecker_roots(pair, metric)
        column_weighted = (pair @ column_root.T).reshape(p * a, q * b)
        row_weighted = (row_root @ pair.reshape(p, a, -1)).reshape(p * a, q * b)
        weighted = (row_root @ column_weighted.reshape(p, a, -1)).reshape(p * a, q * b)
        u, s, vh = compute_svd(weighted)
        noise_floor = NOISE_FLOOR_UNITS * get_precision(pair.dtype).eps * float(s[0])
        self.full_rank = rank = max(1, int((to_numpy(s) > noise_floor).sum()))
        roots = (s[:rank] if noise_floor else s[:rank] + 1) ** 0.5
        # These forms of the factors need no inverse of the metric, which may be singular.
        self._left = column_weighted @ conjugate_transpose(vh[:rank]) / roots
        self._right = row_weighted.T @ u[:, :rank].conj() / roots

    def compute_squared_norm(self, pair: Array) -> float:
        """Return the squared norm of `pair` in the metric, which rounding cannot make negative."""
        operands = [(pair.conj(), "pAqB"), (self._metric, "ABab"), (pair, "paqb")]
        return max(float(contract_arrays(operands, "").real), 0.0)

    def measure_tails(self) -> Array:
        """Return the squared error of the start at each rank below `full_rank`, if p = q = 1."""
        terms = (self._left[:, None] * self._right).reshape(-1, self.full_rank)
        overlaps = conjugate_transpose(terms) @ self._metric.reshape(len(terms), -1) @ terms
        reversed_overlaps = to_numpy(overlaps).real[::-1, ::-1]
        return abs(reversed_overlaps.cumsum(0).cumsum(1).diagonal()[::-1])

    def fit_factors(self, rank: int, max_squared_error: float) -> LowRankFit:
        """Return factors of this rank, refined by alternating least squares while that gains."""
        left = self._left[:, :rank]
        right = self._right[:, :rank]
        best = self._measure_fit(left, right)
        if not best.squared_error > NEGLIGIBLE_BUDGET_FRACTION * max_squared_error:
            return best
        mixing = np.random.default_rng(0).standard_normal((self.full_rank - rank, rank))
        right = right + self._right[:, rank:] @ convert_like(START_PERTURBATION * mixing, right)
        mirrored_pair = permute_axes(self._pair, (2, 3, 0, 1))
        mirrored_metric = permute_axes(self._metric, (1, 0, 3, 2))
        for _ in range(MAX_ALS_ITERATIONS):
            left = _solve_left_factor(self._pair, self._metric, left, right)
            right = _solve_left_factor(mirrored_pair, mirrored_metric, right, left)
            previous_error = best.squared_error
            fit = self._measure_fit(left, right)
            if fit.squared_error < previous_error:
                best = fit
            if best.squared_error > (1 - MIN_RELATIVE_GAIN) * previous_error:
                break
        return best

    def _measure_fit(self, left: Array, right: Array) -> LowRankFit:
        """Return the factors with their squared error, plus a bound on its rounding error."""
        difference = self._pair - (left @ right.T).reshape(self._pair.shape)
        term_norms = (abs(difference) * self._axis_lengths[:, None]).sum((1, 3))
        rounding_error = get_precision(left.dtype).eps * compute_squared_norm(term_norms)
        return LowRankFit(left, right, self.compute_squared_norm(difference) + rounding_error)


def _compute_kronecker_roots(pair: Array, metric: Array) -> tuple[Array, Array]:
    """Return roots of Gram matrices on a and on b whose Kronecker product approximates `metric`."""
    _, a, _, b = pair.shape
    bra = (pair.conj(), "pAqB")
    ket = (pair, "paqb")
    row_gram = build_identity(a, pair)
    column_gram = build_identity(b, pair)
    for _ in range(KRONECKER_ITERATIONS):
        operands = [bra, (row_gram, "Aa"), ket, (metric, "CBcb")]
        row_gram = _normalize_trace(contract_arrays(operands, "Cc"))
        operands = [bra, (column_gram, "Bb"), ket, (metric, "ACac")]
        column_gram = _normalize_trace(contract_arrays(operands, "Cc"))
    row_root = conjugate_transpose(factor_gram_matrix(row_gram))
    return row_root, conjugate_transpose(factor_gram_matrix(column_gram))


def _normalize_trace(gram: Array) -> Array:
    trace = abs(float(gram.diagonal().sum().real))
    return gram / trace if trace else gram


def _solve_left_factor(pair: Array, metric: Array, left: Array, right: Array) -> Array:
    """Return the left factor that is best for `right`, damped toward the current `left`."""
    p, a, q, b = pair.shape
    right = right.reshape(q, b, -1)
    bra = [(right.conj(), "qBK"), (metric, "ABab")]
    normal_matrix = contract_arrays([*bra, (right, "qbk")], "AKak").reshape(a * right.shape[2], -1)
    right_hand_side = contract_arrays([*bra, (pair, "paqb")], "AKp").reshape(-1, p)
    solution = solve_damped_normal_equations(normal_matrix, right_hand_side, left.reshape(p, -1).T)
    return solution.T.reshape(left.shape)
