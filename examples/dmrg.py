"""A complete two-site DMRG for ground states, on chains and trees, from the public API alone."""

from functools import partial

import numpy as np

import tnet
from tnet.sweeping import Status


class Dmrg(tnet.UpdateRule):
    def __init__(self, operator):
        self.operator = operator

    def update_tensor(self, step, energies):  # The energy after each sweep, then the latest one.
        apply_operator = partial(step.apply_operator, self.operator)
        # The next step continues from this vector, so a few Lanczos iterations suffice.
        energy, vector = tnet.find_lowest_eigenpair(apply_operator, step.array, 8, 1e-7, 0.1)
        return vector, (*energies[:-1], energy)

    def finish_sweep(self, result, energies):
        resolution = max(result.history[-1].discarded_weight, 1e-11) * abs(energies[-1])
        is_converged = len(energies) > 1 and abs(energies[-2] - energies[-1]) <= resolution
        return Status.CONVERGED if is_converged else Status.CONTINUE, (*energies, energies[-1])


def run_dmrg(operator, start, max_rank):
    return tnet.run_sweeps(start, Dmrg(operator), max_rank=max_rank, rtol=1e-8, state=())


if __name__ == "__main__":
    pauli = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
    terms = [(0.25, {k: s, k + 1: s}) for k in range(19) for s in pauli]
    start = tnet.random(tnet.patterns.chain(20), 2, rank=8, rng=0)
    result = run_dmrg(tnet.local_operator(terms, 20), start, max_rank=64)
    print(f"Energy {result.state[-1]:.10f} after {len(result.history)} sweeps")
