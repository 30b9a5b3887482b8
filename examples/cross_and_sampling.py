"""A function of 30 variables from a few of its values, and samples from its square."""

import numpy as np

import tnet

grid = np.linspace(-2, 2, 9)


def compute_amplitude(indices):
    x = grid[indices]
    return 1 / (1 + (x**2).mean(axis=1)) ** 8


train, error = tnet.cross(compute_amplitude, [9] * 30, rtol=1e-6)
print(f"9^30 entries at rank {max(train.bonds.values())}, with an error of about {error:.1e}")

samples = tnet.sample(train, 20_000, rng=0)
print("The first variable's marginal:", tnet.marginal(train, "i0").round(3))
print("Its share in 20,000 samples:  ", (np.bincount(samples[:, 0]) / len(samples)).round(3))
