"""The same tensors in ill-conditioned gauges."""

import numpy as np
from oracle import build_matrix_with_spectrum

import tnet


def apply_gauges(net, build_matrix_pair):
    """Return `net` with a matrix on one end of each bond and its inverse on the other."""
    double_dtype = np.result_type(net.dtype, float)
    arrays = {name: node.array.astype(double_dtype) for name, node in net.nodes.items()}
    for label, size in net.bonds.items():
        for name, matrix in zip(net.edges[label].nodes, build_matrix_pair(size)):
            axis = net.nodes[name].labels.index(label)
            arrays[name] = np.moveaxis(np.tensordot(arrays[name], matrix, (axis, 0)), -1, axis)
    nodes = {
        name: (arrays[name].astype(net.dtype), node.labels) for name, node in net.nodes.items()
    }
    return tnet.Network(nodes, net.outputs)


def apply_diagonal_gauge(net, power):
    """Return `net` in the gauge diag(2**power, 1, …), which rounds no entry."""

    def build_matrix_pair(size):
        diagonal = np.ones(size)
        diagonal[0] = 2.0**power
        return np.diag(diagonal), np.diag(1 / diagonal)

    return apply_gauges(net, build_matrix_pair)


def apply_dense_gauge(net, condition_number, rng):
    """Return `net` in a gauge that mixes the indices, so that the sum over each bond cancels."""

    def build_matrix_pair(size):
        singular_values = np.geomspace(1, 1 / condition_number, size)
        matrix = build_matrix_with_spectrum(rng, size, size, singular_values)
        return matrix, np.linalg.inv(matrix).T

    return apply_gauges(net, build_matrix_pair)
