"""The network that training starts from: a ridge-regression linear model on any pattern."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
lazy import networkx as nx

from tnet.backend.namespaces import Array
from tnet.errors import StructureError
from tnet.graph.builder import NetworkBuilder
from tnet.graph.names import make_unique_name
from tnet.graph.network import Network, assemble_network
from tnet.graph.node import Node
from tnet.graph.pattern_structures import build_line_structure, read_pattern, require_plain_bonds
from tnet.graph.structure import NodeSpec, Structure, assemble_structure
from tnet.graph.topology import require_connected
from tnet.learn.costs import build_model_tree, estimate_costs, estimate_final_sizes
from tnet.learn.options import TrainingOptions
from tnet.learn.samples import take_samples
from tnet.learn.subsampling import compute_leverages, select_rows
from tnet.linalg.least_squares import solve_damped_normal_equations
from tnet.linalg.truncation import UNLIMITED
from tnet.rewrites.expansion import expand_bonds

OUTPUT_LABEL = "y"
"""The label of the output edge of an estimator's network."""

MAX_LINEAR_ROWS = 20_000
"""The most samples that the linear model is fitted to. The sweeps correct its sampling error."""

MAX_LINEAR_FEATURES = 4096
"""With more features, the normal equations are too costly, and one gradient step replaces them."""

RELATIVE_DAMPING = 1e-4
"""This share of the mean diagonal entry is added to the Gram matrix, which may be singular, and
has only the precision of the features."""

RANK_TOLERANCE = 1e-9
"""A bond of the linear model drops singular values below this share of the largest."""

LOGIT_GAIN = 6
"""The change in a logit for each change in a probability, which the linear model predicts."""

MIN_CLASS_RATE = 1e-9
"""The initial probability of a class that has no weight, whose logit must be finite."""


class LinearModel(NamedTuple):
    """Coefficients (legs, size − 1, outputs) for all but the constant feature, and intercepts."""

    coefficients: Array
    intercepts: Array


def build_model_structure(
    pattern: nx.Graph | None, column_count: int, has_output: bool
) -> tuple[Structure, list[int]]:
    """Return the graph of a model, and the column that each of its legs reads.

    Each node that holds a mode of `pattern` gets a leg of its own. The first gets the output edge.
    """
    structure = build_line_structure(column_count) if pattern is None else read_pattern(pattern)
    require_plain_bonds(structure, "An estimator")
    if len(structure.outputs) != column_count:
        raise StructureError(
            f"pattern has {len(structure.outputs)} modes, but X has {column_count} columns."
        )
    legs_by_mode: dict[str, dict[str, None]] = {mode: {} for mode in structure.outputs}
    specs: dict[str, NodeSpec] = {}
    for name, node in structure.nodes.items():
        labels = []
        for label in node.labels:
            if label in legs_by_mode:
                leg = make_unique_name(label, legs_by_mode[label])
                legs_by_mode[label][leg] = None
                labels.append(leg)
            elif node.labels.count(label) == 1:  # A trace adds nothing to a model.
                labels.append(label)
        if has_output and not specs:
            labels.append(OUTPUT_LABEL)
        specs[name] = NodeSpec(tuple(labels), node.pos)
    outputs = [leg for legs in legs_by_mode.values() for leg in legs]
    columns = [column for column, legs in enumerate(legs_by_mode.values()) for _ in legs]
    if has_output:
        outputs.append(OUTPUT_LABEL)
    return assemble_structure(specs, outputs), columns


def build_initial_network(
    structure: Structure,
    features: Array,
    targets: Array,
    weights: Array,
    options: TrainingOptions,
    rng: np.random.Generator,
) -> Network:
    """Return the linear model of `features`, of shape (legs, size, samples), as a network.

    A pattern that is too costly to train raises `TooLargeError` before any node is allocated.
    """
    output = OUTPUT_LABEL if len(features) < len(structure.outputs) else None
    max_ranks = options.truncation.max_ranks
    sizes = dict.fromkeys(structure.outputs, features.shape[1]) | {OUTPUT_LABEL: len(targets)}
    final_sizes = estimate_final_sizes(structure, sizes, output, max_ranks)
    estimate_costs(structure, final_sizes, output, options)

    ridges = np.full(len(targets), options.ridge)
    if options.loss.output_weights is not None:
        ridges /= options.loss.output_weights
    model = _fit_linear_model(features, targets, weights, ridges)
    if options.loss.is_cross_entropy:
        model = _convert_to_logits(model, np.average(targets, 1, weights))
    net = _build_linear_network(structure, model, max_ranks)
    if options.n_sites == 2:
        return net
    # One-site steps cannot grow a bond.
    builder = NetworkBuilder(net)
    expand_bonds(builder, final_sizes, rng)
    return builder.build_network()


def _fit_linear_model(
    features: Array, targets: Array, weights: Array, ridges: Array
) -> LinearModel:
    """Return the weighted ridge regression of each target, with its entry of `ridges`."""
    leverages = compute_leverages(features[:, 1:], weights)
    indices, probabilities = select_rows(leverages, MAX_LINEAR_ROWS)
    root_weights = np.sqrt(weights[indices] / probabilities).astype(weights.dtype)
    x = take_samples(features[:, 1:], indices).reshape(-1, len(root_weights))
    y = targets[:, indices]
    x_mean = np.average(x, 1, root_weights**2)
    y_mean = np.average(y, 1, root_weights**2)
    x = (x - x_mean[:, None]) * root_weights
    y = (y - y_mean[:, None]) * root_weights
    coefficients = x @ y.T
    if len(x) > MAX_LINEAR_FEATURES:
        predictions = coefficients.T @ x
        coefficients *= (predictions * y).sum() / ((predictions**2).sum() or 1)
    else:
        gram = (x @ x.T).astype(float)
        damping = RELATIVE_DAMPING * gram.trace() / len(gram)
        coefficients = coefficients.astype(float)
        for ridge in np.unique(ridges):
            right_side = coefficients[:, ridges == ridge]
            coefficients[:, ridges == ridge] = solve_damped_normal_equations(
                gram + (ridge + damping) * np.eye(len(gram)), right_side, 0 * right_side
            )
    intercepts = y_mean - x_mean @ coefficients
    return LinearModel(coefficients.reshape(len(features), -1, len(y)), intercepts)


def _convert_to_logits(model: LinearModel, class_rates: Array) -> LinearModel:
    """Return a linear model of the logits, from one of the class probabilities."""
    logits = np.log(np.maximum(class_rates, MIN_CLASS_RATE))
    # The logit of a rare class is far below the others, and must be as far above where it applies.
    gains = LOGIT_GAIN + 2 * (logits.max() - logits)
    intercepts = logits - logits.mean() + gains * (model.intercepts - class_rates)
    return LinearModel(gains * model.coefficients, intercepts)


def _build_linear_network(
    structure: Structure, model: LinearModel, max_ranks: Mapping[str, int]
) -> Network:
    """Return `model` as a network, exactly unless `max_ranks` truncates it.

    Index 0 of each bond of a spanning tree carries the constant 1. The other indices carry a basis
    of the linear terms of the subtree. Bonds outside the tree have size 1.
    """
    require_connected(structure, structure.incidence)
    # For each label, the coefficients on the outputs of its indices 1, 2, …, as rows.
    terms = dict(zip(structure.outputs, model.coefficients))
    no_terms = np.zeros((0, len(model.intercepts)))
    arrays = {}
    for name, bond in build_model_tree(structure).list_postorder():
        labels = structure.nodes[name].labels
        outgoing_label = OUTPUT_LABEL if bond is None else bond
        incoming = [terms.pop(label, no_terms) for label in labels if label != outgoing_label]
        rows = np.concatenate([no_terms, *incoming])
        constant = model.intercepts
        if bond is not None:
            left, values, right = np.linalg.svd(rows, full_matrices=False)
            rank = int((values > RANK_TOLERANCE * values[:1]).sum())
            rank = min(rank, max_ranks.get(bond, UNLIMITED) - 1)
            terms[bond] = values[:rank, None] * right[:rank]
            rows = np.pad(left[:, :rank], [(0, 0), (1, 0)])
            constant = np.eye(1, rank + 1)[0]
        array = _build_sum_array([len(block) for block in incoming], constant, rows)
        if outgoing_label in labels:
            arrays[name] = np.moveaxis(array, -1, labels.index(outgoing_label))
        else:
            arrays[name] = array[..., 0]
    nodes = {name: Node(arrays[name], x.labels, x.pos) for name, x in structure.nodes.items()}
    return assemble_network(nodes, structure.outputs)


def _build_sum_array(term_counts: Sequence[int], constant: Array, rows: Array) -> Array:
    """Return the array that maps a vector (1, tₖ) on axis k to `constant + [t₀ t₁ …] @ rows`."""
    array = np.zeros([*[count + 1 for count in term_counts], len(constant)])
    array[(0,) * len(term_counts)] = constant
    start = 0
    for axis, count in enumerate(term_counts):
        index: list[int | slice] = [0] * len(term_counts)
        index[axis] = slice(1, None)
        array[tuple(index)] = rows[start : start + count]
        start += count
    return array
