"""Writes the files in this directory. Run it with tnet 0.2.0, which saves format version 1."""

from pathlib import Path

import numpy as np
import pandas as pd

import tnet
from tnet.learn import TensorNetworkClassifier, TensorNetworkRegressor


def write_fixtures(output_directory):
    rng = np.random.default_rng(0)
    x = np.c_[rng.uniform(0, 10, (80, 3)), rng.lognormal(size=80)]
    y = x[:, 0] + np.sin(x[:, 1]) + x[:, 3]
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [5, 8])]
    codes = x.round() % 3 / 10
    small = {"max_rank": 3, "degree": 2}
    cases = {
        "classifier": (TensorNetworkClassifier(**small), x, labels),
        "float32": (TensorNetworkClassifier(**small), x.astype(np.float32), y > 6),
        "column_names": (
            TensorNetworkClassifier(feature_map="cosine_sine", loss="squared", max_rank=3),
            pd.DataFrame(x, columns=list("abcd")),
            pd.Series(labels, dtype=object),
        ),
        "convolution": (
            TensorNetworkClassifier(tnet.patterns.convolution((2, 2), 1), **small),
            x,
            labels,
        ),
        "one_hot_classifier": (TensorNetworkClassifier(feature_map="one_hot"), codes, labels),
        "regressor": (TensorNetworkRegressor(max_rank=3, early_stopping=True), x, y),
        "targets": (TensorNetworkRegressor(feature_map="fourier", **small), x, np.c_[y, 1e3 * y]),
        "ring": (TensorNetworkRegressor(tnet.patterns.ring(4), 3, feature_map="affine"), x, y),
        "unscaled": (TensorNetworkRegressor(spread=None, **small), x, y),
        "one_hot_regressor": (TensorNetworkRegressor(feature_map="one_hot", max_rank=3), codes, y),
    }
    # Training rows, rows beyond the training range, and categories after a cast to float32.
    rows = np.r_[x[:4], 3 * x[:4], -100 * x[:2], codes[:4], codes[:2].astype(np.float32)]
    expected = {"rows": rows}
    for name, (model, inputs, targets) in cases.items():
        model.fit(inputs, targets).note = name
        tnet.save(output_directory / f"{name}.npz", model)
        table = pd.DataFrame(rows, columns=list("abcd")) if name == "column_names" else rows
        expected[name] = getattr(model, "decision_function", model.predict)(table)
    np.savez(output_directory / "expected.npz", **expected)


if __name__ == "__main__":
    write_fixtures(Path(__file__).parent)
