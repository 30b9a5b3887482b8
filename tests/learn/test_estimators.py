import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

import tnet
from tnet import curves, patterns
from tnet.learn import TensorNetworkClassifier as Classifier
from tnet.learn import TensorNetworkRegressor as Regressor
from tnet.learn import predict

DIGITS = datasets.load_digits(return_X_y=True)
IRIS = datasets.load_iris(return_X_y=True)
FOLDS = KFold(5, shuffle=True, random_state=0)


def compute_test_score(model, x, y):
    x_train, x_test, y_train, y_test = train_test_split(x, y, random_state=0)
    return model.fit(x_train, y_train).score(x_test, y_test)


def compute_cv_score(model, x, y):
    return cross_val_score(model, x, y, cv=FOLDS).mean()


def evaluate_squared_loss(outputs, targets):
    return ((outputs - targets) ** 2).sum(1) / 2, outputs - targets


@parametrize_with_checks([Classifier(), Regressor()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_defaults_reach_98_percent_on_digits():
    assert compute_cv_score(Classifier(), *DIGITS) >= 0.98


@pytest.mark.parametrize("load_dataset", [datasets.load_wine, datasets.load_breast_cancer])
def test_default_classifier_accuracy_is_close_to_that_of_an_svm(load_dataset):
    x, y = load_dataset(return_X_y=True)
    svm_score = compute_cv_score(make_pipeline(StandardScaler(), SVC()), x, y)
    assert compute_cv_score(Classifier(), x, y) > svm_score - 0.02


def test_default_regressor_score_is_close_to_that_of_an_svm():
    x, y = datasets.load_diabetes(return_X_y=True)
    y = y / y.std()
    svm_score = compute_cv_score(make_pipeline(StandardScaler(), SVR()), x, y)
    assert compute_cv_score(Regressor(), x, y) > svm_score - 0.02


@pytest.mark.parametrize(
    "pattern",
    [
        patterns.along(curves.hilbert((8, 8))),
        patterns.along(curves.moore((8, 8)), closed=True),
        patterns.binary_tree(64),
        patterns.convolution((8, 8)),
        patterns.convolution((8, 8), kernel=3, stride=2),
    ],
    ids=["hilbert", "ring", "tree", "convolution", "overlapping"],
)
@pytest.mark.parametrize("method", ["dmrg", "alternating"])
def test_every_pattern_learns(pattern, method):
    model = Classifier(pattern, max_rank=10, method=method, n_sweeps=1)
    assert compute_test_score(model, DIGITS[0][:800], DIGITS[1][:800]) > 0.94
    assert max(model.network_.bonds.values()) <= 10


def test_a_custom_graph_learns_and_a_costly_one_raises():
    x, y = datasets.load_wine(return_X_y=True)
    assert (
        compute_test_score(Classifier(nx.petersen_graph(), max_rank=2, n_sweeps=1), x[:, :10], y)
        > 0.85
    )
    for pattern in (patterns.grid((8, 8)), patterns.star(64)):
        with pytest.raises(tnet.TnetError, match=r"costs .* multiplications"):
            Classifier(pattern).fit(*DIGITS)


@pytest.mark.parametrize(
    "feature_map",
    ["affine", "cosine_sine", "polynomial", "fourier", lambda a: np.stack([a**0, np.tanh(a)], -1)],
)
@pytest.mark.parametrize("loss", ["squared", "cross_entropy"])
def test_every_feature_map_and_loss_learns(feature_map, loss):
    model = Classifier(feature_map=feature_map, loss=loss)
    assert compute_test_score(model, *IRIS) > 0.9
    assert (model.predict_proba(IRIS[0]).argmax(1) == model.predict(IRIS[0])).all()


def test_one_hot_features_learn_a_table():
    x = np.random.default_rng(0).integers(3, size=(600, 4))
    model = Classifier(feature_map="one_hot")
    assert compute_test_score(model, x, (x[:, 0] + x[:, 1]) % 3) == 1
    assert (model.features(x) == np.eye(3)[x]).all()


def test_the_network_and_the_features_give_the_predictions():
    x, y = IRIS
    model = Classifier().fit(x, y)
    weights = tnet.contract(model.network_)
    features = model.features(x)
    scores = np.einsum("abcdy,na,nb,nc,nd->ny", weights, *features.transpose(1, 0, 2))
    np.testing.assert_allclose(scores, model.decision_function(x), atol=1e-9)
    truncated = model.with_network(tnet.truncate(model.network_, rtol=1e-3).network)
    assert truncated.network_.n_parameters < model.network_.n_parameters
    assert truncated.score(x, y) > 0.95


@pytest.mark.parametrize("offset, scale", [(0, 1), (1e6, 1), (0, 1e-200), (3e200, 1e200)])
def test_the_regressor_holds_its_mean_and_scale_in_the_network(offset, scale):
    x = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    y = offset + scale * np.c_[x[:, 0] * x[:, 1], np.cos(x.sum(1))]
    model = Regressor()
    assert abs(model.fit(x[100:], y[100:]).predict(x[:100]) - y[:100]).mean() < 0.01 * scale
    np.testing.assert_allclose(predict(model.network_, model.features(x)), model.predict(x))


@pytest.mark.parametrize(
    "max_pixel, dtype", [(1, np.float64), (255, np.float64), (255, np.float32)]
)
def test_784_features_train(max_pixel, dtype):
    images = DIGITS[0][:500].reshape(-1, 8, 8).repeat(3, 1).repeat(3, 2)
    x = np.pad(images, [(0, 0), (2, 2), (2, 2)]).reshape(-1, 784) * max_pixel / 16
    model = Classifier(n_sweeps=1)
    assert compute_test_score(model, x.astype(dtype), DIGITS[1][:500]) > 0.93
    assert model.network_.dtype == dtype


@pytest.mark.parametrize("defect", ["constant", "huge column", "outlier", "one feature"])
@pytest.mark.parametrize("estimator_class", [Classifier, Regressor])
def test_ill_conditioned_tables_train(defect, estimator_class):
    x, x_test, y, y_test = train_test_split(*IRIS, random_state=1)
    if defect == "outlier":
        x[0] = 1e12
    transform = {
        "constant": lambda x: np.c_[x, np.full(len(x), 0.1), np.zeros(len(x))],
        "huge column": lambda x: x * [1e6, 1, 1, 1e-200],
        "one feature": lambda x: x[:, 3:],
    }.get(defect, lambda x: x)
    assert estimator_class().fit(transform(x), y).score(transform(x_test), y_test) > 0.88


def test_a_dataframe_with_string_labels_and_a_singleton_class_trains():
    x = pd.DataFrame(IRIS[0], columns=["a", "b", "c", "device"])
    y = np.array(list("xyz"))[IRIS[1]]
    y[0] = "w"
    model = Classifier().fit(x, y)
    assert list(model.classes_) == list("wxyz")
    assert model.score(x, y) > 0.95


def test_the_same_seed_gives_the_same_model():
    x, y = datasets.make_classification(6000, 6, random_state=0)
    first, second = (Classifier(n_sweeps=1).fit(x, y).decision_function(x) for _ in range(2))
    assert (first == second).all()


def test_a_learning_rate_lowers_the_loss_or_raises_on_divergence():
    losses = Classifier(learning_rate=0.3, n_sweeps=4).fit(*IRIS).history_["loss"]
    assert losses[-1] < losses[0]
    for estimator_class in (Classifier, Regressor):
        with pytest.raises(tnet.TnetError, match="diverged"):
            estimator_class(learning_rate=1e4).fit(*IRIS)


def test_a_warm_start_continues_from_the_fitted_network():
    x, y = datasets.make_friedman1(300, random_state=0)
    model = Regressor(n_sweeps=1, warm_start=True).fit(x, y)
    expected = model.predict(x)
    np.testing.assert_allclose(model.set_params(n_sweeps=0).fit(x, y).predict(x), expected)
    assert model.set_params(n_sweeps=3).fit(x, y).score(x, y) > 0.999


def test_early_stopping_keeps_the_best_sweep():
    x, y = datasets.make_classification(300, 8, flip_y=0.3, random_state=0)

    def fit_classifier(n_sweeps):
        model = Classifier(early_stopping=True, n_sweeps=n_sweeps, ridge=1e-4).fit(x, y)
        return model, model.decision_function(x)

    model, scores = fit_classifier(50)
    losses = model.history_["validation_loss"]
    assert len(losses) == np.argmin(losses) + 3 < 50
    # A run that ends at the best sweep has no later network that it could return.
    np.testing.assert_array_equal(scores, fit_classifier(np.argmin(losses) + 1)[1])
    assert len(model.history_.plot().lines) == 2


def test_early_stopping_keeps_a_network_of_the_least_validation_loss():
    x, y = datasets.make_friedman1(300, 5, noise=0.5, random_state=0)
    validation_targets = []

    def record_loss(outputs, targets):
        if len(targets) == 30:
            validation_targets[:] = targets[:, 0]
        return evaluate_squared_loss(outputs, targets)

    options = {"early_stopping": True, "n_sweeps": 50, "ridge": 1e-6, "spread": 2}
    model = Regressor(loss=record_loss, **options).fit(x, y)
    is_held_out = np.isin(y, validation_targets)
    errors = predict(model.network_, model.features(x[is_held_out])) - y[is_held_out]
    losses = model.history_["validation_loss"]
    assert losses[-1] > 1.01 * min(losses)
    assert np.mean(errors**2) / 2 == pytest.approx(min(losses), rel=1e-8)


def test_an_interrupt_leaves_a_usable_model():
    remaining_calls = iter(range(70))

    def interrupt_loss(outputs, targets):
        if next(remaining_calls, None) is None:
            raise KeyboardInterrupt
        return evaluate_squared_loss(outputs, targets)

    with pytest.warns(UserWarning, match="interrupted") as warnings:
        model = Classifier(loss=interrupt_loss).fit(*DIGITS)
    assert warnings[0].filename == __file__
    assert model.score(*DIGITS) > 0.9


def test_the_classifier_works_in_a_pipeline_and_a_grid_search():
    grid = {"tensornetworkclassifier__max_rank": [1, 4]}
    search = GridSearchCV(make_pipeline(StandardScaler(), Classifier()), grid, cv=3).fit(*IRIS)
    assert search.best_score_ > 0.9


def test_a_failed_fit_does_not_leave_an_old_network_on_a_new_scaling():
    model = Classifier().fit(*IRIS)
    with pytest.raises(tnet.TnetError, match="max_rank"):
        model.set_params(max_rank=0).fit(100 * IRIS[0], IRIS[1])
    with pytest.raises(NotFittedError):
        model.predict(IRIS[0])


def test_a_tolerance_alone_sets_the_ranks():
    model = Classifier(max_rank=None, rtol=0.02, n_sweeps=1)
    assert compute_test_score(model, *datasets.load_breast_cancer(return_X_y=True)) > 0.94
