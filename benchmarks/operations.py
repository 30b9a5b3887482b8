"""Every public operation: small and large, in four dtypes, and at ten times the size.

Name some, or parts of their names, to run only those.
"""

import math
import sys
from typing import NamedTuple

import numpy as np
from cases import CASES, algebra, networks, others, solvers  # noqa: F401
from harness import format_seconds, measure_peak_megabytes, repeat_timings, time_job
from peers import compute_relative_error

REPEAT_SECONDS = 0.08
"""The seconds for which each job is repeated."""

COLUMNS = (
    "operation | large input | time | peak | error | fastest peer | its error | float64 | float32 "
    "| complex128 | complex64 | small input | ×10"
)


class Measurement(NamedTuple):
    seconds: float
    error: float
    peer: str
    peer_seconds: float
    peer_error: float
    is_less_accurate: bool = False

    @property
    def ratio(self):
        """With no peer, the time. A dagger marks an error that is not as low as the peer's."""
        if not self.peer:
            return format_seconds(self.seconds)
        return f"{self.peer_seconds / self.seconds:.1f}x" + "†" * self.is_less_accurate


def run_workload(workload, dtype):
    """The fastest peer that is as accurate: within 5%, or within 1,000 times the precision."""
    run_tnet, peers, exact = workload

    def compute_error(value):
        if exact is None:
            return math.nan
        return exact(value) if callable(exact) else compute_relative_error(value, exact)

    def is_worse(a, b):
        return bool(a > max(1.05 * b, 1e3 * np.finfo(dtype).eps))

    timing = time_job(run_tnet, REPEAT_SECONDS)
    tnet_error = compute_error(timing.value)
    results = {
        name: time_job(job, REPEAT_SECONDS, 20 + int(20 * timing.seconds))
        for name, job in peers.items()
    }
    for name, (seconds, value) in sorted(results.items(), key=lambda item: item[1].seconds):
        if seconds < math.inf and not is_worse(peer_error := compute_error(value), tnet_error):
            best, seconds = repeat_timings(
                run_tnet, peers[name], (timing.seconds, seconds), REPEAT_SECONDS
            )
            return Measurement(
                best, tnet_error, name, seconds, peer_error, is_worse(tnet_error, peer_error)
            )
    return Measurement(timing.seconds, tnet_error, "", math.nan, math.nan)


def format_errors(*errors):
    known = [error for error in errors if not math.isnan(error)]
    return ", ".join(f"{error:.1e}".replace("e-0", "e-") for error in known)


def main(*filters):
    print(f"\n### Every operation\n\n| {COLUMNS} |\n|---|---{'|--:' * 11}|", flush=True)
    for name, (build_workload, small, large, sizes, dtypes) in CASES.items():
        if filters and not any(part in name for part in filters):
            continue
        results = {
            code: run_workload(build_workload(*large, np.dtype(code)), code) for code in dtypes
        }
        first = results["d"]
        small_result = run_workload(build_workload(*small, np.dtype(float)), float)
        tenfold_seconds = time_job(
            build_workload(10 * large[0], *large[1:], np.dtype(float)).run_tnet, REPEAT_SECONDS
        ).seconds
        cells = [
            name,
            sizes.format(*large),
            format_seconds(first.seconds),
            f"{measure_peak_megabytes(build_workload(*large, np.dtype(float)).run_tnet):.2g} MB",
            format_errors(*[results[code].error for code in "df" if code in results]),
            first.peer,
            format_errors(first.peer_error),
            *[results[code].ratio if code in results else "" for code in "dfDF"],
            small_result.ratio,
            f"{tenfold_seconds / first.seconds:.1f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
