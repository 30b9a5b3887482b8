"""The cost of plans for cotengra's benchmark networks, in TNET_DATA/contraction."""

import json
import math
import os
import sys
import time
from pathlib import Path

import numpy as np

import tnet

# log10 of the best of 128 random-greedy trials of cotengra 0.8.
REFERENCE = {
    "cubic_6x6x10": 16.00,
    "mps_mpo_L100": 7.97,
    "peps_cluster": 12.75,
    "qucirc_rrzz": 20.80,
    "rand_50_5": 18.60,
    "randreg_200_3": 15.90,
    "rtree_100": 5.35,
    "sycamore": 18.68,
}


def load_structure(name):
    [path] = Path(os.environ["TNET_DATA"], "contraction").glob(f"{name}*.json")
    description = json.loads(path.read_text())
    nodes = dict(enumerate(description["inputs"]))
    return tnet.Structure(nodes, description["size_dict"], description["output"])


def main(max_time=60.0):
    print(f"\n### Planning\n\n| network | reference | default | in | max_time={max_time:g} |")
    print("|---|--:|--:|--:|--:|")
    gains = []
    for name, reference in REFERENCE.items():
        structure = load_structure(name)
        start = time.perf_counter()
        default = math.log10(tnet.plan(structure, memory_limit=math.inf).cost)
        seconds = time.perf_counter() - start
        best = math.log10(tnet.plan(structure, memory_limit=math.inf, max_time=max_time).cost)
        gains.append(reference - best)
        print(
            f"| {name} | {reference} | {default:.2f} | {seconds:.1f} s | {best:.2f} |", flush=True
        )
    print(f"\nCheaper than the reference by {10 ** np.mean(gains):.1f}x in the geometric mean.")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
