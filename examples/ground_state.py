"""The transverse-field Ising chain at its critical point, by DMRG, against free fermions."""

import numpy as np

import tnet

n = 40
x = np.array([[0, 1], [1, 0]])
z = np.diag([1, -1])
terms = [(-1, {k: z, k + 1: z}) for k in range(n - 1)] + [(-1, {k: x}) for k in range(n)]
energy, state = tnet.ground_state(tnet.local_operator(terms, n))
print(f"Energy {energy:.12f} at rank {max(state.bonds.values())}")
print(f"Exact  {1 - 1 / np.sin(np.pi / (4 * n + 2)):.12f}")
middle = tnet.local_operator([(1, {n // 2: x})], n)
magnetization = tnet.expectation(middle, state)
print(f"⟨X⟩ in the middle: {magnetization:.4f}; in an infinite chain {2 / np.pi:.4f}")
