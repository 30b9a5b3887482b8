"""The sizes that `search_topology` finds on real and planted tensors, and its time and memory.

Name sections (data, planted, scaling) or parts of the names of rows to run only those.
"""

import argparse
import resource
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import networkx as nx
import numpy as np
from harness import format_seconds
from PIL import Image, ImageSequence
from skimage import data

import tnet
from tnet import patterns

PLANTED_RTOL = 1e-6
"""Far below the error of any network that is smaller than an exact one."""

SCALING_RTOL = 0.05
"""At this error, the trains of the scaling section have thousands of parameters."""


def halve_image(image):
    """Average 512×512 pixels to 256×256, and scale them to [0, 1]."""
    return (image / 255).reshape(256, 2, 256, 2, *image.shape[2:]).mean((1, 3))


def load_astronaut():
    return tnet.curves.hilbert((256, 256)).tensorize(halve_image(data.astronaut()), 16)


def load_animation():
    with Image.open(Path(data.data_dir) / "no_time_for_that_tiny.gif") as image:
        return np.stack([frame.convert("RGB") for frame in ImageSequence.Iterator(image)]) / 255


def build_hidden_ring():
    ring = tnet.random(patterns.ring(6), 5, [3, 2, 4, 3, 4, 3], 0)
    return tnet.contract(ring).transpose(3, 0, 4, 2, 5, 1)


def load_retina(side):
    """The green channel of the central `side` × `side` pixels, scaled to [0, 1]."""
    image = data.retina()[..., 1] / 255
    start = (len(image) - side) // 2
    return image[start : start + side, start : start + side]


DATA = {
    "astronaut along Hilbert": (load_astronaut, 0.1),
    "camera": (lambda: halve_image(data.camera()).reshape([4] * 8), 0.08),
    "lfw_subset": (lambda: data.lfw_subset()[:100, :24, :24].reshape(10, 10, 4, 6, 4, 6), 0.15),
    "no_time_for_that_tiny.gif": (load_animation, 0.03),
    "hidden ring of 295 parameters": (build_hidden_ring, 1e-4),
}
"""For each row, the function that returns its tensor, and `rtol`."""

PLANTED = {
    "ring of 4": (patterns.ring(4), 12, 2, 8),
    "ring of 6": (patterns.ring(6), 5, 2, 4),
    "ring of 7": (patterns.ring(7), 3, 2, 4),
    "ring of 8, low ranks": (patterns.ring(8), 4, 2, 5),
    "ring of 8, high ranks": (patterns.ring(8), 3, 5, 8),
    "grid 2×3": (patterns.grid((2, 3)), 5, 2, 3),
    "grid 2×4, low ranks": (patterns.grid((2, 4)), 3, 2, 3),
    "grid 2×4, high ranks": (patterns.grid((2, 4)), 4, 2, 4),
    "wheel of 5": (patterns.wheel(5), 6, 2, 3),
    "wheel of 6": (patterns.wheel(6), 4, 2, 2),
    "wheel of 6, a mode on the hub": (nx.wheel_graph(6), 5, 2, 3),
    "wheel of 7, a mode on the hub": (nx.wheel_graph(7), 4, 2, 2),
    "wheel of 8, a mode on the hub": (nx.wheel_graph(8), 3, 2, 2),
    "complete graph of 5": (patterns.complete(5), 7, 1, 3),
    "binary tree of 8": (patterns.binary_tree(8), 3, 2, 4),
}
"""For each row, the pattern, the mode size, and the least and the largest rank."""

SCALING = {
    "1e5 entries": lambda: load_retina(1000)[::2, ::5].reshape(5, 10, 10, 2, 10, 10),
    "1e6 entries": lambda: load_retina(1000).reshape([10] * 6),
    "12 modes": lambda: load_retina(729).reshape([3] * 12),
    "20 modes": lambda: load_retina(1024).reshape([2] * 20),
}
"""For each row, the function that returns its tensor."""


def format_shape(shape):
    return f"{shape[0]}^{len(shape)}" if len(set(shape)) == 1 else "×".join(map(str, shape))


def count_parameters(result, x, rtol):
    """Return the size of a result, after checking its error against the dense tensor."""
    error = np.linalg.norm(tnet.contract(result.network) - x) / np.linalg.norm(x)
    if error > rtol * (1 + 1e-9):
        raise RuntimeError(f"A result has error {error:.6e}, which exceeds rtol={rtol}.")
    return result.network.n_parameters


def time_search(x, rtol, max_time, family="any"):
    """Return the result of one search, and its wall time."""
    start_time = time.perf_counter()
    result = tnet.search_topology(x, rtol, family=family, max_time=max_time, progress=False)
    return result, time.perf_counter() - start_time


def measure_search(x, rtol, max_time):
    """Return the values of `time_search`, and the peak memory of this process in megabytes."""
    result, seconds = time_search(x, rtol, max_time)
    return result, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def run_data_row(name, arguments):
    load_tensor, rtol = DATA[name]
    x = np.ascontiguousarray(load_tensor())
    results = [tnet.tt_svd(x, rtol=rtol), tnet.tr_svd(x, rtol=rtol)]
    for family in ("chain", "tree", "any"):
        result, seconds = time_search(x, rtol, arguments.max_time, family)
        results.append(result)
    sizes = [f"{count_parameters(result, x, rtol):,}" for result in results]
    return [format_shape(x.shape), f"{rtol:g}", *sizes, format_seconds(seconds)]


def run_planted_row(name, arguments):
    pattern, mode_size, min_rank, max_rank = PLANTED[name]
    rng = np.random.default_rng([arguments.seed, zlib.crc32(name.encode())])
    ranks = rng.integers(min_rank, max_rank + 1, pattern.number_of_edges())
    generator = tnet.random(pattern, mode_size, ranks, rng)
    x = tnet.contract(generator)
    x = np.ascontiguousarray(x.transpose(rng.permutation(x.ndim)))
    result, seconds = time_search(x, PLANTED_RTOL, arguments.max_time)
    size = count_parameters(result, x, PLANTED_RTOL)
    return [
        format_shape(x.shape),
        f"{ranks.min()} to {ranks.max()}",
        f"{generator.n_parameters:,}",
        f"{size:,}",
        f"{size / generator.n_parameters:.2f}",
        format_seconds(seconds),
    ]


def run_scaling_row(name, arguments):
    x = np.ascontiguousarray(SCALING[name]())
    with ProcessPoolExecutor(1) as pool:  # A new process has no peak from an earlier row.
        future = pool.submit(measure_search, x, SCALING_RTOL, arguments.max_time)
        result, seconds, megabytes = future.result()
    results = [tnet.tt_svd(x, rtol=SCALING_RTOL), result]
    sizes = [f"{count_parameters(result, x, SCALING_RTOL):,}" for result in results]
    return [format_shape(x.shape), *sizes, format_seconds(seconds), f"{megabytes:.0f} MB"]


SECTIONS = {
    "data": (
        "Parameters at the same rtol",
        ["tensor", "shape", "rtol", "tt_svd", "tr_svd", "chain", "tree", "any", "time of any"],
        DATA,
        run_data_row,
    ),
    "planted": (
        f"Planted networks with shuffled modes, rtol={PLANTED_RTOL:g}, seed {{seed}}",
        ["graph", "shape", "ranks", "generator", "found", "found / generator", "time"],
        PLANTED,
        run_planted_row,
    ),
    "scaling": (
        f"Time and memory on the retina image, rtol={SCALING_RTOL:g}",
        ["case", "shape", "tt_svd", "any", "time", "peak of the process"],
        SCALING,
        run_scaling_row,
    ),
}
"""For each section, its title, its columns, its rows, and the function that runs a row."""


def select_rows(section, filters):
    """Return the names of the rows of `section` that `filters` select; with none, all."""
    rows = list(SECTIONS[section][2])
    if not filters or section in filters:
        return rows
    return [name for name in rows if any(part in name for part in filters)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="sections, or parts of the names of rows")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the planted networks")
    parser.add_argument("--max-time", type=float, help="max_time of each search, in seconds")
    arguments = parser.parse_args()
    for name in arguments.names:
        if not any(select_rows(section, [name]) for section in SECTIONS):
            parser.error(f"{name!r} matches no section and no row.")
    for section, (title, columns, _, run_row) in SECTIONS.items():
        if rows := select_rows(section, arguments.names):
            print(f"\n### {title.format(seed=arguments.seed)}\n")
            print(f"| {' | '.join(columns)} |\n|---|---{'|--:' * (len(columns) - 2)}|", flush=True)
        for name in rows:
            print(f"| {' | '.join([name, *run_row(name, arguments)])} |", flush=True)


if __name__ == "__main__":
    main()
