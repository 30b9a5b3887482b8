"""Seeded tensors on which uniform samples misjudge a cross approximation."""

import itertools

import numpy as np


def to_fraction(indices):
    """Read each row of binary digits as a number in [0, 1)."""
    return indices @ 0.5 ** np.arange(1, indices.shape[1] + 1)


def to_index_function(array):
    """Return the function from rows of indices to the entries of `array`."""
    return lambda indices: array[tuple(indices.T)]


def build_axis(bit_count):
    return np.arange(2**bit_count) / 2**bit_count


def fold_plane(values, rng):
    """Reshape a square array into binary modes: the rows' bits first, or the two interleaved."""
    bit_count = len(values).bit_length() - 1
    axes = np.arange(2 * bit_count).reshape(2, bit_count)
    if rng.random() < 0.5:
        axes = axes.T
    return values.reshape([2] * 2 * bit_count).transpose(axes.ravel())


def fold_line(values, rng):
    """Reshape a vector into modes of 2 or 4, with the most or the least significant first."""
    folded = values.reshape([4] * 9 if rng.random() < 0.3 else [2] * 18)
    return folded.T if rng.random() < 0.3 else folded


def build_steps(rng):
    x = build_axis(18)
    return fold_line(sum(rng.normal() * (x > c) for c in rng.random(rng.integers(1, 6))), rng)


def build_window(rng):
    center = rng.random()
    radius = 10 ** rng.uniform(-2.5, -1)
    return fold_line(1.0 * (abs(build_axis(18) - center) < radius), rng)


def build_piecewise_smooth(rng):
    x = build_axis(18)
    jump, cusp = rng.random(2)
    pieces = np.where(x < jump, np.sin(30 * cusp * x), np.exp(x))
    return fold_line(pieces + abs(x - cusp) ** 0.5, rng)


def build_peaks(rng):
    x = build_axis(18)
    width = 10 ** rng.uniform(-3, -1.5)
    return fold_line(sum(np.exp(-(((x - c) / width) ** 2)) for c in rng.random(3)), rng)


def build_plane_peak(rng):
    x, y = (build_axis(9) - c for c in rng.uniform(0.1, 0.9, 2))
    return fold_plane(np.exp(-np.add.outer(x**2, y**2) / 10 ** rng.uniform(-4, -2)), rng)


def build_region(rng):
    x, y = (build_axis(9) - c for c in rng.uniform(0.3, 0.7, 2))
    radius = rng.uniform(0.03, 0.25)
    distances = [np.hypot.outer(x, y), np.maximum.outer(abs(x), abs(y)), np.add.outer(x, y / 2)]
    return fold_plane(1.0 * (distances[rng.integers(3)] < radius), rng)


def build_order_statistic(rng):
    weights = rng.integers(1, 3, (6, *[1] * 6), np.int8)
    statistics = np.sort(np.indices([8] * 6, np.int8) * weights, axis=0)
    return 1.0 * statistics[rng.choice([0, 3, 5])]


def build_hinge(rng):
    total = sum(rng.integers(1, 4) * axis for axis in np.indices([12] * 5, sparse=True))
    excess = total - rng.uniform(0.5, 0.95) * total.max()
    return np.maximum(excess, 0) if rng.random() < 0.5 else 1.0 * (excess > 0)


def build_wells(rng):
    axes = [x / 5 - 1.1 for x in np.indices([12] * 5, sparse=True)]
    energy = sum((x**2 - 0.5) ** 2 for x in axes)
    energy = energy + sum(0.1 * rng.normal() * x * y for x, y in itertools.pairwise(axes))
    return np.exp(-rng.uniform(5, 100) * (energy - energy.min()))


def build_smooth(rng):
    total = sum(rng.random() * axis for axis in np.indices([8] * 6, sparse=True))
    return np.exp(1j * rng.random() * total) / (10 ** rng.uniform(-3, 0) + total)


FAMILIES = [
    build_steps,
    build_window,
    build_piecewise_smooth,
    build_peaks,
    build_plane_peak,
    build_region,
    build_order_statistic,
    build_hinge,
    build_wells,
    build_smooth,
]


def draw_problem(seed):
    """Return a dense tensor, and options for `cross`."""
    rng = np.random.default_rng(seed)
    tensor = FAMILIES[seed % len(FAMILIES)](rng)
    options = [{"rtol": 1e-3}, {"rtol": 1e-6}, {"rtol": 1e-9}, {"max_rank": 3}, {"max_rank": 8}]
    return tensor, options[rng.integers(len(options))]
