"""Estimators of format version 1 as fields of version 2. Their predictions do not change.

Every name here is part of one of the two formats, and none is the name of a live attribute.
"""

import math
from typing import Any

import numpy as np

ESTIMATOR_TYPES = {"TensorNetworkClassifier": "classifier", "TensorNetworkRegressor": "regressor"}
"""The field `type` for each tag of version 1."""

DICTIONARY_TAGS = ("Features", "History")
"""Version 1 wraps the dictionaries of the scaling and of the history in these tags."""

PARAMETERS = (
    *("pattern", "max_rank", "rtol", "method", "feature_map", "loss", "learning_rate", "n_sweeps"),
    *("random_state", "degree", "spread", "ridge", "orthogonalize", "early_stopping"),
    *("validation_fraction", "warm_start", "memory_limit", "progress"),
)
"""The arguments of the constructor, which have the same names in both versions."""

STATE = {
    "network_": "network",
    "columns_": "leg_columns",
    "n_features_in_": "column_count",
    "feature_names_in_": "column_names",
    "classes_": "classes",
    "spread_": "spread",
    "ridge_": "ridge",
    "history_": "history",
    "scaling_": "scaling",
}
"""The field of version 2 for each fitted attribute of version 1."""


def migrate_estimator(tag: str, attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of the estimator that version 1 stores as `{tag: attributes}`."""
    attributes = dict(attributes)
    parameters = {name: attributes.pop(name) for name in PARAMETERS if name in attributes}
    state = {field: attributes.pop(name) for name, field in STATE.items() if name in attributes}
    scaling = state["scaling"]
    zeros = np.zeros_like(scaling["mean"])
    # Such a model has no warp and no trend, and gives an unseen category zero features.
    state["scaling"] = {
        "feature_map": scaling["kind"],
        "degree": scaling["degree"],
        "warp": {"center": zeros, "width": zeros},
        "limits": scaling["limits"],
        "mean": scaling["mean"],
        "factor": scaling["factor"],
        "spread": state["spread"] if scaling["cap"] < math.inf else None,
        "max_squared_length": scaling["cap"],
        "impute_unseen": False,
    }
    return {
        "type": ESTIMATOR_TYPES[tag],
        "parameters": parameters,
        "state": state | {"trend": None, "target_weights": None},
        "requests": {},
        "user_attributes": attributes,
    }
