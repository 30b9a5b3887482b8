import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context

import tnet
from tnet.io import estimators
from tnet.learn import TensorNetworkClassifier as Classifier
from tnet.learn import TensorNetworkRegressor as Regressor

VERSION_1 = Path(__file__).parent / "version_1"
EXPECTED = dict(np.load(VERSION_1 / "expected.npz"))
ROWS = EXPECTED.pop("rows")
X = np.random.default_rng(0).lognormal(size=(60, 2))
LABELS = (X[:, 0] > 1).astype(int)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def save_and_load(path, model):
    tnet.save(path, model)
    return tnet.load(path)


def read_header(path):
    with np.load(path) as archive:
        return json.loads(archive["header"].tobytes())


def replace_in_header(path, old, new):
    with np.load(path) as archive:
        members = dict(archive)
    text = members["header"].tobytes().decode()
    assert old in text
    members["header"] = np.frombuffer(text.replace(old, new).encode(), np.uint8)
    np.savez(path, **members)


@pytest.mark.parametrize("name", EXPECTED)
def test_version_1_predictions_are_unchanged_after_loading_and_saving(path, name):
    assert read_header(VERSION_1 / f"{name}.npz")["version"] == 1
    loaded = tnet.load(VERSION_1 / f"{name}.npz")
    rows = pd.DataFrame(ROWS, columns=list("abcd")) if name == "column_names" else ROWS
    for model in (loaded, save_and_load(path, loaded)):
        outputs = getattr(model, "decision_function", model.predict)(rows)
        rtol = 1e4 * np.finfo(outputs.dtype).eps
        np.testing.assert_allclose(outputs, EXPECTED[name], rtol=rtol)
        assert outputs.dtype == EXPECTED[name].dtype
        assert (model.note, model.n_features_in_) == (name, 4)
        assert model.history_["loss"]
        assert isinstance(model.history_, tnet.learn.History)


def test_version_1_keeps_its_parameters_and_can_be_trained_further():
    classifier = tnet.load(VERSION_1 / "column_names.npz")
    assert (classifier.feature_map, classifier.loss, classifier.max_rank) == (
        "cosine_sine",
        "squared",
        3,
    )
    assert classifier.feature_names_in_.tolist() == list("abcd")
    assert classifier.classes_.tolist() == ["high", "low", "middle"]
    x = np.random.default_rng(0).uniform(0, 5, (200, 4))
    model = tnet.load(VERSION_1 / "ring.npz").set_params(warm_start=True)
    assert model.pattern.number_of_edges() == 4
    assert model.fit(x, -x[:, 0]).score(x, -x[:, 0]) > 0.95


@pytest.mark.parametrize("model", [Classifier(), Regressor()], ids=["classifier", "regressor"])
def test_the_schema_names_every_attribute(path, model):
    model.fit(pd.DataFrame(X, columns=["a", "b"]), LABELS)
    fields = estimators.extract_fields(model)
    assert fields["user_attributes"] == {}
    assert set(estimators.PARAMETERS.values()) == model.get_params().keys()
    assert set(estimators.SCALING.values()) == vars(model.scaling_).keys()
    assert tuple(estimators.WARP.values()) == model.scaling_.warp._fields
    assert tuple(estimators.TREND.values()) == model.trend_._fields
    assert vars(save_and_load(path, model)).keys() == vars(model).keys()


def test_renaming_an_attribute_leaves_the_format_unchanged(path, monkeypatch):
    model = Regressor().fit(X, X[:, 0])
    tnet.save(path, model)
    header = read_header(path)
    monkeypatch.setitem(estimators.STATE, "ridge", "penalty_")
    renamed = tnet.load(path)
    assert renamed.penalty_ == model.ridge_
    tnet.save(path, renamed)
    assert read_header(path) == header
    assert header["version"] == 2


def test_the_warp_and_the_trend_are_saved(path):
    model = Regressor().fit(X, np.c_[X[:, 0], np.log(X[:, 1])])
    assert model.scaling_.warp.width.any()
    assert model.predict_trend(X).any()
    loaded = save_and_load(path, model)
    np.testing.assert_array_equal(loaded.predict(100 * X), model.predict(100 * X))
    np.testing.assert_array_equal(loaded.target_weights_, model.target_weights_)


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["2020-01-01", "2021-06-30"], "datetime64[D]"),
        np.array(["2020-01-01", "2021-06-30"], "datetime64[ns]"),
        np.array([-5, 7], "timedelta64[15m]"),
        np.array(["a", "bb"], object),
        np.array(["a", "bb"], np.dtypes.StringDType()),
        np.array([False, True]),
        np.array([3, 250], np.uint8),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_classes_keep_their_values_and_dtype(path, classes):
    model = Classifier().fit(X, classes[LABELS])
    np.testing.assert_array_equal(save_and_load(path, model).predict(X), model.predict(X))
    assert tnet.load(path).classes_.dtype == classes.dtype


@pytest.mark.parametrize("dtype", [bytes, object])
def test_classes_of_bytes_are_kept(path, dtype):
    model = Classifier().fit(X, LABELS)
    model.classes_ = np.array([b"a", b"\xff\x00b"], dtype)  # scikit-learn refuses them in `fit`.
    np.testing.assert_array_equal(save_and_load(path, model).classes_, model.classes_, strict=True)


@pytest.mark.parametrize("generator", [np.random.MT19937, np.random.PCG64, np.random.Philox])
def test_a_random_state_continues_its_sequence(path, generator):
    model = Classifier(random_state=np.random.RandomState(generator(3))).fit(X, LABELS)
    model.random_state.normal()  # This caches a second normal value.
    loaded = save_and_load(path, model)
    assert (loaded.random_state.normal(size=5) == model.random_state.normal(size=5)).all()


def test_metadata_requests_are_kept(path):
    with config_context(enable_metadata_routing=True):
        model = (
            Regressor().set_fit_request(sample_weight="w").set_score_request(sample_weight=False)
        )
    routing = save_and_load(path, model.fit(X, LABELS)).get_metadata_routing()
    assert routing.fit.requests["sample_weight"] == "w"
    assert routing.score.requests["sample_weight"] is False


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"version": 2', '"version": 3', "version 3"),
        ('"leg_columns"', '"other"', "lacks the fields"),
        ('"max_squared_length"', '"other"', "unknown fields"),
        ('"MT19937"', '"seed"', "bit generator"),
        ('["pos", ', '["pos", 9999', "out of bounds"),
    ],
)
def test_a_corrupt_estimator_file_raises_with_the_cause(path, old, new, message):
    tnet.save(path, Classifier(random_state=np.random.RandomState(0)).fit(X, LABELS))
    replace_in_header(path, old, new)
    with pytest.raises(tnet.errors.FileFormatError, match=message):
        tnet.load(path)
