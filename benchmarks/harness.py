"""Timing beside peers, and printing the rows as a Markdown table."""

import contextlib
import functools
import gc
import logging
import math
import signal
import time
import tracemalloc
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

warnings.simplefilter("ignore")
warnings.showwarning = lambda *_, **__: None
logging.disable(logging.WARNING)

Job = Callable[[], Any]


class Timing(NamedTuple):
    seconds: float
    value: Any


class JobTimeout(BaseException):
    """Not an Exception, which a peer might swallow."""


def raise_timeout(*_: Any) -> None:
    raise JobTimeout


@functools.cache
def prepare_process() -> None:
    """Remove two costs that depend on what ran before, and not on the library under test."""
    gc.freeze()  # Each collection would walk through all that the peers have imported.
    np.ones(4_000_000)  # Once glibc has freed a large block, it keeps memory for reuse.


def time_job(job: Job, duration: float = 1.0, timeout: int = 0) -> Timing:
    """The best time in about `duration` seconds of runs, after a first that may fill caches.

    With `timeout`, the job is a peer's. If it fails, or takes longer, its time is infinite.
    """
    prepare_process()
    gc.collect()
    time.sleep(0.12)  # The last library's BLAS threads spin for a while after their work.
    signal.signal(signal.SIGALRM, raise_timeout)
    times: list[float] = []
    value = None
    with contextlib.suppress(JobTimeout, *[Exception] * bool(timeout)):
        while len(times) < 2 or (sum(times[1:]) < duration and len(times) < 50):
            signal.alarm(timeout)
            start = time.perf_counter()
            value = job()
            times.append(time.perf_counter() - start)
    signal.alarm(0)
    return Timing(min(times, default=math.inf), value)


def repeat_timings(
    run_tnet: Job, peer_job: Job, times: tuple[float, float], duration: float
) -> list[float]:
    """The best times after two more rounds of each job, since a shared machine's speed drifts."""
    best = list(times)
    for _ in range(2 * (max(times) < 1)):
        best = [
            min(old, time_job(job, duration).seconds)
            for old, job in zip(best, (run_tnet, peer_job))
        ]
    return best


def measure_peak_megabytes(job: Job) -> float:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def print_header(title: str) -> None:
    print(f"\n### {title}\n")
    print("| case | tnet | peak | error | fastest peer | its error | ratio |")
    print("|---|--:|--:|--:|---|--:|--:|", flush=True)


def format_seconds(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def print_row(
    case: str,
    run_tnet: Job,
    peers: dict[str, Job],
    compute_error: Callable[[Any], float] | None = None,
    peak: float | None = None,
) -> float:
    """Time tnet and each peer, print one row, and return the ratio to the fastest peer.

    `compute_error` turns any of the jobs' results into its error.
    """
    peak = measure_peak_megabytes(run_tnet) if peak is None else peak
    timing = time_job(run_tnet)
    timeout = 20 + int(50 * timing.seconds)
    results = {name: time_job(job, timeout=timeout) for name, job in peers.items()}
    name, best = min(results.items(), key=lambda item: item[1].seconds)
    errors = [
        f"{compute_error(result.value):.2e}" if compute_error else "" for result in (timing, best)
    ]
    tnet_seconds, peer_seconds = repeat_timings(
        run_tnet, peers[name], (timing.seconds, best.seconds), 0.5
    )
    ratio = peer_seconds / tnet_seconds
    print(
        f"| {case} | {format_seconds(tnet_seconds)} | {peak:.3g} MB | {errors[0]} "
        f"| {name} {format_seconds(peer_seconds)} | {errors[1]} | **{ratio:.1f}x** |",
        flush=True,
    )
    return ratio
