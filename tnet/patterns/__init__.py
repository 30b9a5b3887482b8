"""Network topologies, as networkx graphs.

A node's `modes` attribute lists the tensor modes, or input features, that it holds, and `pos`
is its position in a drawing. In a graph without `modes`, the k-th node takes mode k.

A vertex with `hyperedge=True` is not a node. It stands for one summed label that all its
neighbours share, as in `cp`.
"""

from tnet.patterns.basic import binary_tree, chain, complete, cp, grid, ring, star, wheel
from tnet.patterns.multiscale import mera
from tnet.patterns.pixels import along, convolution

__all__ = [
    "along",
    "binary_tree",
    "chain",
    "complete",
    "convolution",
    "cp",
    "grid",
    "mera",
    "ring",
    "star",
    "wheel",
]
