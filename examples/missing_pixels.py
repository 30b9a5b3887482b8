"""Filling in missing pixels with a ring. Writes pictures/missing_pixels.png."""

from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from sklearn.datasets import load_sample_image

import tnet

photo = load_sample_image("flower.jpg")[80:336:2, 200:456:2] / 255
known = np.broadcast_to(np.random.default_rng(0).random((128, 128, 1)) < 0.4, photo.shape)
damaged = np.where(known, photo, np.nan)

shape = (16, 8, 16, 8, 3)  # Coarse and fine rows, coarse and fine columns, colour.
start = tnet.random(tnet.patterns.ring(5), shape, rank=7, rng=0)
ring, error = tnet.fit(start, damaged.reshape(shape), 15, mask=known.reshape(shape), ridge=0.003)
filled = np.where(known, photo, tnet.contract(ring).reshape(photo.shape))
missing_error = np.linalg.norm(filled - photo) / np.linalg.norm(photo[~known])
print(f"{ring.n_parameters:,} parameters")
print(f"error {error:.3f} on known pixels, {missing_error:.3f} on others")

figure, axes = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained")
panels = {"original": photo, "40% of the pixels": np.nan_to_num(damaged), "filled in": filled}
for ax, (title, image) in zip(axes, panels.items()):
    ax.imshow(image.clip(0, 1))
    ax.set_title(title)
    ax.set_axis_off()
Path("pictures").mkdir(exist_ok=True)
figure.savefig("pictures/missing_pixels.png")
