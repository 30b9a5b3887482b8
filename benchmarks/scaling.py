"""Slicing under a memory limit, and Dask workers with one BLAS thread each."""

import math
import time

import networkx as nx
from distributed import LocalCluster
from harness import measure_peak_megabytes

import tnet


def time_scalar_job(job):
    start = time.perf_counter()
    return float(job()), time.perf_counter() - start


def main():
    net = tnet.random(nx.random_regular_graph(3, 100, 2), 1, 4, rng=0)
    net = net.select(dict.fromkeys(net.outputs, 0))
    unsliced, sliced = (tnet.plan(net, memory_limit=limit) for limit in (math.inf, 200e6))
    print("\n### Slices and workers\n\n| case | value | time | peak |\n|---|--:|--:|--:|")
    for name, plan in (("unsliced", unsliced), (f"{sliced.n_slices} slices", sliced)):
        results = []

        def run_job(plan=plan, results=results):
            results.extend(time_scalar_job(lambda: tnet.contract(net, plan)))

        peak = measure_peak_megabytes(run_job)
        print(f"| {name} | {results[0]:.12f} | {results[1]:.1f} s | {peak:,.0f} MB |", flush=True)
    for n in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=n, **options) as cluster, cluster.get_client() as client:
            value, seconds = time_scalar_job(lambda: tnet.contract(net, sliced, executor=client))
        print(f"| Dask, {n} worker{'s' * (n > 1)} | {value:.12f} | {seconds:.1f} s | |", flush=True)


if __name__ == "__main__":
    main()
