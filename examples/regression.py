"""Regression on a table, beside a support vector machine. Pictures go to the directory given."""

import sys
from pathlib import Path

from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVR

from tnet.learn import TensorNetworkRegressor

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else "pictures")
output_directory.mkdir(parents=True, exist_ok=True)
tables = {
    "diabetes": load_diabetes(return_X_y=True),
    "Friedman's first function": make_friedman1(800, noise=1.0, random_state=0),
}
for name, (x, y) in tables.items():
    score = cross_val_score(TensorNetworkRegressor(), x, y).mean()
    svm_score = cross_val_score(make_pipeline(StandardScaler(), SVR()), x, scale(y)).mean()
    print(f"{name}: R² {score:.3f}, and {svm_score:.3f} for an RBF SVM")

model = TensorNetworkRegressor(n_sweeps=10, early_stopping=True).fit(x, y)
model.history_.plot().figure.savefig(output_directory / "regression.png")
