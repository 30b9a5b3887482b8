"""A photograph as a train along each curve, all at the same ranks. Writes pictures/curves.png."""

from pathlib import Path

from matplotlib import pyplot as plt
from sklearn.datasets import load_sample_image

import tnet
from tnet.curves import hilbert, morton, peano, raster, snake, spiral

photo = load_sample_image("china.jpg")[80:336, 60:316] / 255
constructors = [hilbert, morton, peano, snake, raster, spiral]
table = tnet.compare(
    photo,
    {constructor.__name__: constructor((256, 256)) for constructor in constructors},
    max_rank=24,
)
print(table)

figure, axes = plt.subplots(2, 6, figsize=(13, 4.9), layout="constrained")
for constructor, (curve_axes, image_axes) in zip(constructors, axes.T):
    rows, columns = constructor((9, 9) if constructor is peano else (8, 8)).points.T
    curve_axes.plot(columns, -rows, "o-", color="#0072B2", markersize=3)
    curve_axes.set(title=constructor.__name__, aspect="equal")
    trial = table[constructor.__name__]
    image_axes.imshow(trial.curve.restore(tnet.contract(trial.network)).clip(0, 1))
    image_axes.set_title(f"error {trial.error:.3f}")
for ax in axes.flat:
    ax.set_axis_off()
Path("pictures").mkdir(exist_ok=True)
figure.savefig("pictures/curves.png")
