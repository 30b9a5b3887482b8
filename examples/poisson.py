"""Poisson's equation on 2^12 points, with the matrix, the source and the solution as trains."""

import numpy as np
import scipy.linalg

import tnet


def build_laplacian(n):
    """Return tridiag(−1, 2, −1) of size 2^n. Adding 1 to an index carries along its bits."""
    raising = np.array([[0, 1], [0, 0]])
    carries = [{k: raising} | dict.fromkeys(range(k + 1, n), raising.T) for k in range(n)]
    backward = [{site: matrix.T for site, matrix in term.items()} for term in carries]
    return tnet.local_operator([(2, {}), *[(-1, term) for term in carries + backward]], n)


def solve_banded_system(source):
    return scipy.linalg.solve_banded((1, 1), np.outer([-1, 2, -1], np.ones(len(source))), source)


if __name__ == "__main__":
    source = np.exp(-50 * (np.linspace(0, 1, 2**12) - 0.3) ** 2)
    operator = build_laplacian(12)
    rhs = tnet.tt_svd(source.reshape([2] * 12)).network
    solution, residual = tnet.solve(operator, rhs)
    exact = solve_banded_system(source)
    error = np.linalg.norm(tnet.contract(solution).ravel() - exact) / np.linalg.norm(exact)
    print(f"Residual {residual:.1e}, and {error:.1e} from SciPy's banded solver")
    image, _ = tnet.apply(operator, solution, rtol=1e-6)
    print(f"Applied again, it is {tnet.distance(image, rhs) / tnet.norm(rhs):.1e} from the source")
