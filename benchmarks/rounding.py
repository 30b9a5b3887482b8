"""Rounding of trains beside teneva and torchTT."""

import functools
import operator
import sys
from typing import Any

import numpy as np
import teneva
from harness import Job, format_seconds, measure_peak_megabytes, print_header, print_row, time_job
from peers import build_train, compute_relative_error, to_torchtt

import tnet


def build_peer_jobs(net: tnet.Network, rank: int | None, rtol: float | None) -> dict[str, Job]:
    cores = tnet.cores(net)
    peer_input = to_torchtt(net)
    jobs: dict[str, Job] = {"torchTT": lambda: peer_input.round(rtol or 1e-16, rank or sys.maxsize)}
    if net.dtype == np.float64:
        # Its default squares the singular values, so it cannot reach a tolerance below 1e-8.
        uses_gram = rtol is None or rtol > 1e-7
        jobs["teneva"] = lambda: teneva.truncate(
            cores, rtol or 1e-16, rank or 1e12, is_eigh=uses_gram
        )
    return jobs


def time_rounding(
    name: str, net: tnet.Network, rank: int | None, rtol: float | None = None
) -> float:
    jobs = build_peer_jobs(net, rank, rtol)
    return print_row(
        name,
        lambda: tnet.truncate(net, rank, rtol),
        jobs,
        lambda results: compute_relative_error(results, net),
    )


def time_truncation(n: int, size: int, rank: int, target: int, dtype: Any = float) -> float:
    name = f"{n} cores of {size}, rank {rank} → {target}"
    name += f", {np.dtype(dtype)}" * (dtype is not float)
    net = build_train(n, size, target, 0, dtype) + 1e-2 * build_train(
        n, size, rank - target, 1, dtype
    )
    return time_rounding(name, net, target)


def time_doubled_train(n: int, size: int, rank: int) -> None:
    a = build_train(n, size, rank)
    time_rounding(f"a + a, {n} cores of {size}, rank {rank}, rtol=1e-12", a + a, None, 1e-12)


def time_sum_of_ten(n: int, size: int, rank: int) -> None:
    terms = [build_train(n, size, rank, k) * 1e-2 ** min(k, 1) for k in range(10)]
    lists = [tnet.cores(t) for t in terms]
    peer_input = [to_torchtt(t) for t in terms]
    total = sum(terms)
    print_row(
        f"sum of ten, {n} cores of {size}, rank {rank}",
        lambda: tnet.rounded_sum(terms, rank),
        {
            "teneva": lambda: teneva.truncate(functools.reduce(teneva.add, lists), 1e-16, rank),
            "torchTT": lambda: functools.reduce(operator.add, peer_input).round(1e-16, rank),
        },
        lambda result: compute_relative_error(result, total),
    )


def print_growth() -> None:
    print("\n| cores of 2, rank 16 → 8 | time | peak |\n|---|--:|--:|")
    for n in (1000, 10_000):
        job = functools.partial(tnet.truncate, build_train(n, 2, 16), 8)
        duration = format_seconds(time_job(job).seconds)
        print(f"| {n:,} | {duration} | {measure_peak_megabytes(job):.3g} MB |")


def main() -> None:
    print_header("Rounding")
    shapes = (50, 2, 128, 64), (50, 10, 100, 50), (10, 200, 100, 50), (30, 10, 200, 20)
    ratios = [time_truncation(*shape) for shape in (*shapes, (1000, 2, 16, 8))]
    print(f"| geometric mean of these five | | | | | | **{np.exp(np.log(ratios).mean()):.1f}x** |")
    for n, size, rank, target in shapes[:2]:
        name = f"{n} cores of {size}, rank {rank} → {target}, no gap"
        time_rounding(name, build_train(n, size, rank, decay=0.9), target)
    time_truncation(23, 7, 60, 35, complex)
    time_truncation(6, 4, 8, 4)
    for shape in (50, 2, 64), (20, 10, 50), (1000, 2, 8):
        time_doubled_train(*shape)
    time_sum_of_ten(20, 10, 30)
    time_sum_of_ten(50, 4, 20)
    print_growth()


if __name__ == "__main__":
    main()
