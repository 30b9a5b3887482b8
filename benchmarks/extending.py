"""What a user's own algorithm costs: DMRG from the public API, and long runs of edits."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from cases.solvers import build_heisenberg
from harness import format_seconds, repeat_timings, time_job

import tnet

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from dmrg import run_dmrg

EDIT_COUNT = 100
"""The pairs of `merge` and `split` in one timed run."""


def time_dmrg(site_count, max_rank):
    operator = build_heisenberg(site_count, float)
    start = tnet.random(tnet.patterns.chain(site_count), 2, rank=8, rng=0)
    jobs = (
        partial(tnet.ground_state, operator, max_rank),
        partial(run_dmrg, operator, start, max_rank),
    )
    built_in, example = map(time_job, jobs)
    seconds = repeat_timings(*jobs, (built_in.seconds, example.seconds), 0.5)
    difference = tnet.expectation(operator, example.value.network) - built_in.value.energy
    cells = [
        f"{site_count} spins, rank {max_rank}",
        *map(format_seconds, seconds),
        f"{seconds[1] / seconds[0]:.2f}",
        f"{difference:.0e}",
        format_seconds(seconds[1] / len(example.value.history) / site_count),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def build_chain_by_edits(node_count):
    array = np.ones((2, 2, 2))
    net = tnet.Network({"G0": (array, "r0 i0 r1")})
    for k in range(1, node_count + 1):
        net = net.with_node(f"G{k}", array, [f"r{k}", f"i{k}", f"r{k + 1}"])
    return net


def merge_and_split(net, **options):
    for k in range(EDIT_COUNT):
        merged = tnet.merge(net, f"G{k}", f"G{k + 1}", "pair")
        net = tnet.split(merged, "pair", **options).network
    return net


def time_edits():
    print("\n| edits | time |\n|---|--:|")
    seconds = time_job(partial(build_chain_by_edits, 5000)).seconds
    print(f"| 5,000 calls of `with_node` that build a chain | {format_seconds(seconds)} |")
    for node_count in (200, 2000):
        net = tnet.orthogonalize(tnet.random(tnet.patterns.chain(node_count), 2, rank=4, rng=0))
        for name, options in (("lossless", {}), ("to rank 3", {"max_rank": 3})):
            seconds = time_job(partial(merge_and_split, net, **options)).seconds / EDIT_COUNT
            case = f"`merge` and `split`, {name}, on {node_count:,} cores of rank 4"
            print(f"| {case} | {format_seconds(seconds)} |", flush=True)


def main():
    print("\n### Writing an algorithm\n")
    print(
        "| chain | `ground_state` | example | time ratio | energy difference | a site and sweep |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for site_count, max_rank in (64, 64), (50, 16), (200, 16), (800, 16):
        time_dmrg(site_count, max_rank)
    time_edits()


if __name__ == "__main__":
    main()
