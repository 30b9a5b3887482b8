"""A tour of tnet. It writes its pictures to the directory given, by default ./pictures."""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from sklearn.datasets import load_digits, load_sample_image

import tnet

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else "pictures")
output_directory.mkdir(parents=True, exist_ok=True)
rng = np.random.default_rng(0)

print("A custom network: a triangle with a hyperedge, h, and two open legs")
net = tnet.Network(
    {
        "A": (rng.normal(size=(2, 3, 4, 2)), "i a c h"),
        "B": (rng.normal(size=(3, 5, 2)), "a b h"),
        "C": (rng.normal(size=(5, 4, 6, 2)), "b c j h"),
    }
)
print(net, tnet.plan(net), sep="\n")
reference = np.einsum("iach,abh,bcjh->ij", *(node.array for node in net.nodes.values()))
print(f"Largest difference from numpy.einsum: {abs(tnet.contract(net) - reference).max():.1e}")
tnet.draw(net).figure.savefig(output_directory / "network.png", dpi=150)

print("\nA photograph as a tensor train")
photo = load_sample_image("china.jpg")[80:336, 60:316]
x = photo.reshape(4, 4, 4, 4, 4, 4, 4, 4, 3)
figure, axes = plt.subplots(1, 4, figsize=(12, 3.4), layout="constrained")
axes[0].imshow(photo)
axes[0].set_title(f"original: {photo.size:,} numbers")
for ax, rtol in zip(axes[1:], (0.05, 0.1, 0.2)):
    train, error = tnet.tt_svd(x, rtol=rtol)
    restored = tnet.contract(train).reshape(photo.shape)
    measured = np.linalg.norm(restored - photo) / np.linalg.norm(photo)
    print(
        f"  rtol={rtol:<4}  {train.n_parameters:>6,} parameters  "
        f"reported error {error:.6f}  measured {measured:.6f}"
    )
    ax.imshow(restored.clip(0, 255).astype(np.uint8))
    ax.set_title(f"rtol={rtol}: {train.n_parameters:,} numbers")
for ax in axes:
    ax.set_axis_off()
figure.savefig(output_directory / "photograph.png")

print("\nMoving the orthogonality centre")
centred = tnet.orthogonalize(train, center="G3")
print(f"  from {train.center} to {centred.center}, which now carries the whole norm:", end=" ")
print(f"{np.linalg.norm(centred.nodes['G3'].array):.1f} = {np.linalg.norm(restored):.1f}")
tnet.draw(centred).figure.savefig(output_directory / "train.png", dpi=150)

print("\nThe SVD of the cut between rows and columns, without the dense matrix")
u, s, vh = tnet.svd(centred, "r3")
print(f"  {len(s)} singular values, the first {s[:3].round(1)}")
print(
    f"  NumPy, from the dense matrix: {np.linalg.svdvals(restored.reshape(256, -1))[:3].round(1)}"
)

print("\nPixels read along a curve: which order is best depends on the picture")
curves = {"rows": tnet.curves.raster((256, 256)), "Hilbert curve": tnet.curves.hilbert((256, 256))}
for image in (photo, load_sample_image("flower.jpg")[85:341, 190:446]):
    print(tnet.compare(image, curves, rtol=0.1), end="\n\n")

print("A search for the mode order, the ranks and the graph that store a photograph best")
flower = load_sample_image("flower.jpg")[85:341:2, 190:446:2].reshape(8, 4, 4, 8, 4, 4, 3)
search = tnet.search_topology(flower, rtol=0.15, max_time=4)
for name, result in {"tt_svd": tnet.tt_svd(flower, rtol=0.15), "search_topology": search}.items():
    print(f"  {name:<15}  {result.network.n_parameters:,} parameters at error {result.error:.4f}")
tnet.draw(search.network).figure.savefig(output_directory / "topology.png", dpi=150)

print("\nA classifier of handwritten digits, trained by DMRG sweeps")
images, digits = load_digits(return_X_y=True)
model = tnet.learn.TensorNetworkClassifier(n_sweeps=1).fit(images[::2], digits[::2])
print(f"  {model.score(images[1::2], digits[1::2]):.1%} accuracy on the test images\n")

print(f"The pictures are in {output_directory}/")
