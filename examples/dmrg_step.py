"""One DMRG step by hand, with merge and split, and then the same step as a rule for `sweep`.

The job is to find the train of rank 4 and norm 1 that overlaps most with a given one.
"""

import numpy as np

import tnet

chain = tnet.patterns.chain(12)
target = tnet.random(chain, 3, rank=4, rng=0) + 0.1 * tnet.random(chain, 3, rank=8, rng=1)
target = target / tnet.norm(target)
net = tnet.random(chain, 3, rank=2, rng=2)


def compute_best_pair(net: tnet.Network, nodes: list[str]) -> np.ndarray:
    """Around an orthogonality centre, the overlap is largest along its own gradient."""
    gradient = tnet.environment(tnet.join(net, target), nodes)
    return gradient / np.linalg.norm(gradient)


def compute_overlap(net: tnet.Network) -> float:
    return abs(tnet.inner(net, target)) / tnet.norm(net)


print(f"random start      overlap {compute_overlap(net):.6f}")

merged = tnet.merge(tnet.orthogonalize(net, center="G0"), "G0", "G1", name="pair")
updated = merged.with_node("pair", compute_best_pair(merged, ["pair"]))
by_hand, error = tnet.split(updated, "pair", max_rank=4)
print(f"one step by hand  overlap {compute_overlap(by_hand):.6f}, split error {error:.1e}")


def update_pair(step: tnet.Step) -> np.ndarray:
    """The same gradient from cached messages, so that a sweep is linear in the number of cores."""
    gradient = step.get_environment(target)
    return gradient / np.linalg.norm(gradient)


swept = tnet.sweep(net, update_pair, n_sweeps=3, max_rank=4)
print(f"three sweeps      overlap {compute_overlap(swept):.6f}")
print(f"truncated target  overlap {compute_overlap(tnet.truncate(target, max_rank=4).network):.6f}")
