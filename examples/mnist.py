"""MNIST at 14×14, read along a snake. Give the directory that holds the four gzipped IDX files."""

import gzip
import sys
from pathlib import Path

import numpy as np

from tnet import curves, patterns
from tnet.learn import TensorNetworkClassifier


def read_mnist(directory, part):
    """The images and labels of `"train"` or `"t10k"`."""
    images, labels = (
        gzip.decompress(Path(directory, f"{part}-{name}-ubyte.gz").read_bytes())
        for name in ("images-idx3", "labels-idx1")
    )
    images = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    return images, np.frombuffer(labels, np.uint8, offset=8)


def downsample_images(images):
    """Means of 2×2 pixels, one row for each image."""
    return images.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4), dtype=np.float32).reshape(-1, 196)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    (x, y) = read_mnist(sys.argv[1], "train")
    (x_test, y_test) = read_mnist(sys.argv[1], "t10k")
    model = TensorNetworkClassifier(patterns.along(curves.snake((14, 14)))).fit(
        downsample_images(x), y
    )
    print(f"Trained in {model.history_['seconds'][-1]:.0f} s")
    print(f"Accuracy on the test images: {model.score(downsample_images(x_test), y_test):.2%}")
