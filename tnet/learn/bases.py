"""The basis in which each leg is trained: the constant 1, then small terms of mean zero.

In that basis a product over many columns stays near 1, and the ridge favours low orders.
"""

import math

import numpy as np

from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array
from tnet.graph.network import Network, assemble_network
from tnet.graph.node import Node
from tnet.linalg.products import apply_mode_product

GRAM_RCOND = 1e-12
"""Relative eigenvalues of a leg's Gram matrix below this are rounding error."""

MIN_VARIANCE = 1e-20
"""Features of less total variance are constant, and rescaling would magnify rounding error."""


def compute_bases(features: Array, weights: Array, spread: float) -> Array:
    """Return an invertible change of basis for each leg of `features`, (legs, size, samples).

    After it, the variances of all features sum to `spread`.
    """
    shares = weights / weights.sum()
    matrices = []
    total_variance = 0.0
    for leg_features in features:
        rows = leg_features.astype(float)
        gram = (rows * shares) @ rows.T
        constant = _find_constant_direction(rows, shares, gram)
        complement = np.linalg.svd(constant[None]).Vh[1:]
        overlaps = complement @ gram @ constant / (constant @ gram @ constant or 1)
        complement -= np.outer(overlaps, constant)
        matrices.append(np.vstack([constant, complement]))
        total_variance += np.trace(complement @ gram @ complement.T)
    bases = np.array(matrices)
    if total_variance > MIN_VARIANCE:
        bases[:, 1:] *= math.sqrt(spread / total_variance)
    return bases


def _find_constant_direction(rows: Array, shares: Array, gram: Array) -> Array:
    """Return the nonzero combination of the features `rows` that is nearest to the constant 1."""
    identity = np.eye(len(rows))
    is_one = (rows == 1).all(axis=1)
    if is_one.any():
        return identity[is_one.argmax()]
    direction = np.linalg.lstsq(gram, rows @ shares, GRAM_RCOND)[0]
    return direction if direction.any() else identity[0]


def absorb_bases(net: Network, matrices: Array) -> Network:
    """Return the network whose value at features φ is that of `net` at each leg's `matrix @ φ`."""
    nodes = net.nodes.copy()
    for leg, matrix in zip(net.outputs, matrices):
        name = net.edges[leg].nodes[0]
        node = nodes[name]
        axis = node.labels.index(leg)
        array = apply_mode_product(node.array, axis, convert_like(matrix.T, node.array))
        nodes[name] = Node(array, node.labels, node.pos)
    return assemble_network(nodes, net.outputs, net.exponent)
