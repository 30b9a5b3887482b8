"""The schema of a saved estimator: which field of the file holds which attribute.

The keys of these tables are the file format. The values are attribute names, which may change.
"""

from collections.abc import Mapping
from typing import Any

lazy from sklearn import config_context

from tnet.errors import ArgumentTypeError, FileFormatError
from tnet.graph.network import Network
lazy from tnet import learn
lazy from tnet.learn.columns import Warp
lazy from tnet.learn.trend import Trend

CLASS_NAMES = {"classifier": "TensorNetworkClassifier", "regressor": "TensorNetworkRegressor"}
"""The class in `tnet.learn` for each value of the field `type`."""

PARAMETERS = {
    "pattern": "pattern",
    "max_rank": "max_rank",
    "rtol": "rtol",
    "method": "method",
    "feature_map": "feature_map",
    "loss": "loss",
    "learning_rate": "learning_rate",
    "n_sweeps": "n_sweeps",
    "random_state": "random_state",
    "degree": "degree",
    "spread": "spread",
    "ridge": "ridge",
    "orthogonalize": "orthogonalize",
    "early_stopping": "early_stopping",
    "validation_fraction": "validation_fraction",
    "warm_start": "warm_start",
    "memory_limit": "memory_limit",
    "progress": "progress",
}
"""The arguments of the constructor."""

STATE = {
    "network": "network_",
    "leg_columns": "columns_",
    "column_count": "n_features_in_",
    "column_names": "feature_names_in_",
    "classes": "classes_",
    "spread": "spread_",
    "ridge": "ridge_",
    "target_weights": "target_weights_",
    "history": "history_",
    "scaling": "scaling_",
    "trend": "trend_",
}
"""The fitted attributes."""

SCALING = {
    "feature_map": "kind",
    "degree": "degree",
    "warp": "warp",
    "limits": "limits",
    "mean": "mean",
    "factor": "factor",
    "spread": "spread",
    "max_squared_length": "cap",
    "impute_unseen": "impute_unseen",
}
"""The attributes of `Features`."""

WARP = {"center": "center", "width": "width"}
"""The attributes of `Warp`."""

TREND = {"slopes": "slopes", "is_direct": "is_direct"}
"""The attributes of `Trend`."""

ROUTED_METHODS = ("fit", "score")
"""The methods that have a `set_<method>_request`."""

REQUEST_ATTRIBUTE = "_metadata_request"
"""The attribute in which scikit-learn stores those requests."""


def is_estimator(subject: Any) -> bool:
    """Return whether `subject` is one of tnet's estimators. This does not import scikit-learn."""
    return type(subject).__name__ in CLASS_NAMES.values()


def extract_fields(estimator: Any) -> dict[str, Any]:
    """Return the fields of a fitted estimator, as values that `records` can encode."""
    if not isinstance(getattr(estimator, STATE["network"], None), Network):
        raise ArgumentTypeError(f"{estimator!r} has not been fitted. Call fit before saving it.")
    state = _get_fields(estimator, STATE)
    state["scaling"] = _get_fields(state["scaling"], SCALING)
    state["scaling"]["warp"] = _get_fields(state["scaling"]["warp"], WARP)
    if state["trend"] is not None:
        state["trend"] = _get_fields(state["trend"], TREND)
    requests = {}
    if hasattr(estimator, REQUEST_ATTRIBUTE):
        routing = estimator.get_metadata_routing()
        requests = {method: getattr(routing, method).requests for method in ROUTED_METHODS}
    schema_names = {*PARAMETERS.values(), *STATE.values(), REQUEST_ATTRIBUTE}
    return {
        "type": next(key for key, name in CLASS_NAMES.items() if name == type(estimator).__name__),
        "parameters": _get_fields(estimator, PARAMETERS),
        "state": state,
        "requests": requests,
        "user_attributes": {
            name: value for name, value in vars(estimator).items() if name not in schema_names
        },
    }


def build_estimator(fields: Mapping[str, Any]) -> Any:
    """Return the estimator that has these fields: the inverse of `extract_fields`."""
    state = dict(fields["state"])
    required_keys = STATE.keys() - {"column_names"}
    if fields["type"] != "classifier":
        required_keys.remove("classes")
    if missing := required_keys - state.keys():
        raise FileFormatError(f"its estimator lacks the fields {sorted(missing)}.")
    if not isinstance(state["network"], Network):
        raise FileFormatError("the field 'network' of its estimator holds no network.")
    scaling = state["scaling"] | {"warp": Warp(**_rename_fields(state["scaling"]["warp"], WARP))}
    state["scaling"] = learn.Features(**_rename_fields(scaling, SCALING))
    state["history"] = learn.History(state["history"])
    if state["trend"] is not None:
        state["trend"] = Trend(**_rename_fields(state["trend"], TREND))
    estimator_class = getattr(learn, CLASS_NAMES[fields["type"]])
    estimator = estimator_class(**_rename_fields(fields["parameters"], PARAMETERS))
    with config_context(enable_metadata_routing=True):
        for method in ROUTED_METHODS:
            if method in fields["requests"]:
                getattr(estimator, f"set_{method}_request")(**fields["requests"][method])
    vars(estimator).update(fields["user_attributes"] | _rename_fields(state, STATE))
    return estimator


def _get_fields(subject: Any, schema: Mapping[str, str]) -> dict[str, Any]:
    """Return the attributes of `subject` that `schema` names, by their keys in the file."""
    return {key: getattr(subject, name) for key, name in schema.items() if hasattr(subject, name)}


def _rename_fields(fields: Mapping[str, Any], schema: Mapping[str, str]) -> dict[str, Any]:
    """Return `fields` by attribute name, or raise `FileFormatError` for an unknown key."""
    if unknown := fields.keys() - schema.keys():
        raise FileFormatError(f"its estimator has the unknown fields {sorted(unknown)}.")
    return {schema[key]: value for key, value in fields.items()}
