"""Any topology trains with a PyTorch optimizer, because gradients flow through `contract`."""

import networkx as nx
import torch

import tnet

pattern = nx.petersen_graph()
target = torch.asarray(tnet.contract(tnet.random(pattern, 2, rank=2, rng=0)))
start = tnet.random(pattern, 2, rank=3, rng=1)
arrays = {name: torch.tensor(node.array, requires_grad=True) for name, node in start.nodes.items()}
optimizer = torch.optim.Adam(arrays.values(), lr=0.02)

for step in range(401):
    nodes = {name: (array, start.nodes[name].labels) for name, array in arrays.items()}
    error = (tnet.contract(tnet.Network(nodes, start.outputs)) - target).norm() / target.norm()
    optimizer.zero_grad()
    (error**2).backward()
    optimizer.step()
    if step % 100 == 0:
        print(f"step {step:3}: relative error {error.item():.4f}")
