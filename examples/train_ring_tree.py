"""Which connection pattern suits the data? Writes pictures/patterns.png."""

from pathlib import Path

from sklearn.datasets import load_sample_image

import tnet
from tnet.patterns import binary_tree, chain, ring

image = load_sample_image("flower.jpg")[80:336:2, 200:456:2].mean(axis=2)
curve = tnet.curves.hilbert(image.shape)
candidates = {"train": (curve, chain), "ring": (curve, ring), "tree": (curve, binary_tree)}
table = tnet.compare(image, candidates, rtol=[0.2, 0.15, 0.1])
print(table)

Path("pictures").mkdir(exist_ok=True)
table.plot().figure.savefig("pictures/patterns.png", dpi=150)
