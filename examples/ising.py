"""The Ising model at its critical point, by approximate contraction, against an exact formula."""

import sys

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import tnet

CRITICAL_BETA = np.log(1 + np.sqrt(2)) / 2


def list_bonds(side):
    sites = [(i, j) for i in range(side) for j in range(side)]
    pairs = [((i, j), (i + di, j + dj)) for i, j in sites for di, dj in ((0, 1), (1, 0))]
    return [(a, b) for a, b in pairs if max(b) < side]


def build_ising(side, beta=CRITICAL_BETA):
    """Return a label for each spin, and a node of Boltzmann weights for each pair of neighbours."""
    weights = np.exp(beta * np.array([[1, -1], [-1, 1]]))
    return tnet.Network({f"{a}-{b}": (weights, [a, b]) for a, b in list_bonds(side)}, outputs=[])


def compute_kac_ward(side, beta=CRITICAL_BETA):
    """Return log Z from the determinant of Kac and Ward, over the directed edges."""
    edges = [*list_bonds(side), *[(b, a) for a, b in list_bonds(side)]]
    outgoing_edges = {}
    for index, (a, b) in enumerate(edges):
        outgoing_edges.setdefault(a, []).append((index, b))
    matrix = scipy.sparse.eye_array(len(edges), dtype=complex, format="lil")
    for row, (a, b) in enumerate(edges):
        for column, c in outgoing_edges[b]:
            if c != a:
                rotation = (complex(*c) - complex(*b)) / (complex(*b) - complex(*a))
                matrix[row, column] = -np.tanh(beta) * np.sqrt(rotation)
    pivots = scipy.sparse.linalg.splu(matrix.tocsc()).U.diagonal()
    log_prefactor = side**2 * np.log(2) + len(edges) / 2 * np.log(np.cosh(beta))
    return log_prefactor + np.log(abs(pivots)).sum() / 2


if __name__ == "__main__":
    side = int(sys.argv[1]) if len(sys.argv) > 1 else 24
    exact = compute_kac_ward(side)
    print(f"{side}×{side} spins: log Z = {exact:.9f}")
    for rank in (4, 8, 16):
        result, estimate = tnet.contract_approximately(build_ising(side), rank)
        log_z = tnet.log_norm(result)
        error = abs(log_z - exact)
        print(f"rank {rank:2}: {log_z:.9f}, Z off by {error:.0e}, estimate {estimate:.0e}")
