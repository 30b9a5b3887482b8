"""A function on 2**40 points as a train with one mode for each binary digit, and its integral."""

import numpy as np

import tnet

BITS = 40
STEP = 2.0**-BITS


def build_exponential(rate: complex) -> tnet.Network:
    """exp(rate·x) at the midpoints of [0, 1]: a product over the digits of x, so of rank 1."""
    digits = [np.exp([0, rate * 2.0 ** -(k + 1)]).reshape(1, 2, 1) for k in range(BITS)]
    return np.exp(rate * STEP / 2) * tnet.tensor_train(digits)


sine = (build_exponential(50j) - build_exponential(-50j)) / 2j
exact = build_exponential(-3.0) * sine * sine
f, error = tnet.truncate(exact, rtol=1e-12)
print("f(x) = exp(-3x) sin²(50x)")
print(f"rank {max(exact.bonds.values())} rounds to {max(f.bonds.values())}, error {error:.0e}")
print(f"{f.n_parameters} numbers stand for {2**BITS:,} values")

point = 987_654_321_012
x = (point + 0.5) * STEP
value = tnet.entries(f, [[int(digit) for digit in f"{point:0{BITS}b}"]])[0].real
print(f"f({x:.6f}) = {value:.12f}, directly {np.exp(-3 * x) * np.sin(50 * x) ** 2:.12f}")

integral = tnet.contract(f.with_outputs([])).real * STEP
closed_form = ((1 - np.exp(-3)) / 3 - ((np.exp(-3 + 100j) - 1) / (-3 + 100j)).real) / 2
print(f"integral = {integral:.14f}, closed form {closed_form:.14f}")
assert abs(integral - closed_form) < 1e-12
