"""Four connection patterns learn scikit-learn's digits. Pictures go to the directory given."""

import sys
import time
from pathlib import Path

from matplotlib import pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tnet
from tnet import curves, patterns
from tnet.learn import TensorNetworkClassifier

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else "pictures")
output_directory.mkdir(parents=True, exist_ok=True)
x, x_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
candidates = {
    "chain": patterns.along(curves.raster((8, 8))),
    "Hilbert": patterns.along(curves.hilbert((8, 8))),
    "ring": patterns.along(curves.moore((8, 8)), closed=True),
    "convolution": patterns.convolution((8, 8)),
}

figure, axes = plt.subplots(1, 4, figsize=(13, 3.8))
figure.subplots_adjust(0, 0, 1, 0.88, 0.02)
for ax, (name, pattern) in zip(axes, candidates.items()):
    start = time.perf_counter()
    model = TensorNetworkClassifier(pattern, max_rank=12).fit(x, y)
    seconds = time.perf_counter() - start
    score = model.score(x_test, y_test)
    print(f"{name:12} {score:.1%}  {model.network_.n_parameters:>6,} parameters  {seconds:.1f} s")
    tnet.draw(pattern, ax, image=-x[0].reshape(8, 8)).set_title(f"{name}: {score:.1%}")
figure.savefig(output_directory / "digits.png")

smaller = model.with_network(tnet.truncate(model.network_, max_rank=10).network)
print(f"The convolution, rounded to rank 10: {smaller.score(x_test, y_test):.1%}")
