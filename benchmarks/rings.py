"""Rings beside TensorLy."""

import functools
from typing import Any

from harness import print_header, print_row
from peers import build_noisy_array, compute_relative_error
from tensorly.decomposition import tensor_ring, tensor_ring_als

import tnet


def time_ring(kind: str, shape: list[int], rank: int) -> None:
    ring = tnet.patterns.ring(len(shape))
    x = build_noisy_array(ring, shape, rank, 1e-2)
    start = tnet.random(ring, shape, rank, 2)
    compute_error = functools.partial(compute_relative_error, exact=x)

    def run_tensorly_als() -> Any:
        return tensor_ring_als(x, rank, "normal_eq", n_iter_max=10, tol=0, random_state=0)

    name = f"{kind}, {'×'.join(map(str, shape))}, rank {rank}"
    if kind == "fit":
        print_row(
            name,
            lambda: tnet.fit(start, x, n_sweeps=10),
            {"TensorLy": run_tensorly_als},
            compute_error,
        )
    else:
        peers = {"TensorLy": lambda: tensor_ring(x, rank)}
        print_row(name, lambda: tnet.tr_svd(x, max_rank=rank), peers, compute_error)


def main() -> None:
    print_header("Rings")
    for shape, rank in ([16] * 5, 5), ([6] * 8, 4), ([30, 7, 50, 11], 6), ([4] * 4, 2):
        time_ring("fit", shape, rank)
    for shape, rank in (
        ([16] * 5, 4),
        ([32] * 4, 5),
        ([9] * 7, 3),
        ([40, 7, 50, 11], 6),
        ([4] * 4, 2),
    ):
        time_ring("tr_svd", shape, rank)


if __name__ == "__main__":
    main()
