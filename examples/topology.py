"""Search for the network that stores a photograph in the fewest parameters.

The argument is the time limit of each search in seconds, by default 20. Writes
pictures/topology.png and pictures/topology_history.png. The photograph is by vultilion (CC BY 2.0).
"""

import sys
from pathlib import Path

from sklearn.datasets import load_sample_image

import tnet

RTOL = 0.15

max_time = float(sys.argv[1]) if len(sys.argv) > 1 else 20
photo = load_sample_image("flower.jpg")[85:341:2, 190:446:2]
x = photo.reshape(8, 4, 4, 8, 4, 4, 3)  # Rows and columns from coarse to fine, then colour.

results = {"train in the given order": tnet.tt_svd(x, rtol=RTOL)}
for name, family in {"best chain": "chain", "best ring": "ring", "any graph": "any"}.items():
    results[name] = tnet.search_topology(x, rtol=RTOL, family=family, max_time=max_time)

print(f"{x.size:,} entries, rtol={RTOL}")
print(f"{'network':<24}  parameters   error  ranks")
for name, result in results.items():
    ranks = list(result.network.bonds.values())
    print(f"{name:<24}  {result.network.n_parameters:>10,}  {result.error:.4f}  {ranks}")

search = results["any graph"]
Path("pictures").mkdir(exist_ok=True)
tnet.draw(search.network).figure.savefig("pictures/topology.png", dpi=150)
search.history.plot().figure.savefig("pictures/topology_history.png", dpi=150)
