"""Data on which default settings are prone to a wrong result, and the expected value for each."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics import log_loss, r2_score

import tnet
from tnet.learn import TensorNetworkClassifier as Classifier
from tnet.learn import TensorNetworkRegressor as Regressor
from tnet.learn import predict
from tnet.learn.subsampling import compute_leverages, select_rows


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_noisy_rows(rng, row_count):
    """Return rows and targets on which the best possible R² is 0.5."""
    x = rng.normal(size=(row_count, 5))
    return x, x[:, 0] + rng.normal(size=row_count)


def make_rare_flag(rng, row_count):
    """Return two normal columns, and a flag on ten odd rows, which a stride would skip."""
    x = np.c_[rng.normal(size=(row_count, 2)), np.zeros(row_count)]
    x[2 * rng.choice(row_count // 2, 10, replace=False) + 1, 2] = 1
    return x, x[:, 2] == 1


@pytest.mark.parametrize(
    "repeat_count, input_jitter, target_jitter",
    [(41, 0, 0), (45, 1e-6, 0), (3, 1e-2, 1e-2), (5, 0.05, 0), (5, 0, 0.3)],
)
def test_repeated_rows_score_as_the_distinct_rows_do(
    rng, repeat_count, input_jitter, target_jitter
):
    x, y = make_noisy_rows(rng, 100)
    x_test, y_test = make_noisy_rows(rng, 1000)
    copies = x.repeat(repeat_count, 0) + input_jitter * rng.normal(size=(100 * repeat_count, 5))
    targets = y.repeat(repeat_count) + target_jitter * rng.normal(size=len(copies))
    assert Regressor().fit(copies, targets).score(x_test, y_test) > 0.42
    losses = [
        log_loss(y_test > 0, Classifier().fit(inputs, values > 0).predict_proba(x_test))
        for inputs, values in ((x, y), (copies, targets))
    ]
    assert losses[1] == pytest.approx(losses[0], abs=0.03)


@pytest.mark.parametrize("constant_count", [0, 2])
def test_a_float32_copy_of_each_row_leaves_the_score_unchanged(constant_count):
    x, y = datasets.load_diabetes(return_X_y=True)
    x = np.c_[x, np.full((len(x), constant_count), 0.1)]
    model = Regressor().fit(np.r_[x[:300], x[:300].astype(np.float32)], np.tile(y[:300], 2))
    assert model.score(x[300:], y[300:]) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("flag_rate", [0, 0.04])
def test_jitter_in_constant_or_rarely_set_columns_hides_no_repeats(rng, flag_rate):
    x, y = make_noisy_rows(rng, 1100)
    x = np.c_[x, rng.random((len(x), 2)) < flag_rate]
    copies = x[:100].repeat(5, 0) + 1e-6 * rng.normal(size=(500, 7))
    assert Regressor().fit(copies, y[:100].repeat(5)).score(x[100:], y[100:]) > 0.35


def test_near_repeats_stay_out_of_the_validation_rows(rng):
    x, y = make_noisy_rows(rng, 100)
    copies = x.repeat(10, 0) + 1e-4 * rng.normal(size=(1000, 5))
    model = Regressor(early_stopping=True, n_sweeps=4, ridge=1e-6, spread=1)
    history = model.fit(copies, y.repeat(10)).history_
    assert history["loss"][-1] < 0.05 < 0.3 < min(history["validation_loss"])


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_table_of_few_possible_rows_is_learned(rng, early_stopping):
    x = rng.integers(2, size=(5000, 4))
    y = x.sum(axis=1) % 2
    for estimator in (Classifier, Regressor):
        model = estimator(early_stopping=early_stopping, n_sweeps=4)
        assert model.fit(x, y).score(x, y) > 0.999


def test_noisy_labels_on_one_flag_give_their_rates(rng):
    x = rng.integers(2, size=(20_000, 1))
    y = rng.random(len(x)) < np.where(x[:, 0], 0.8, 0.1)
    rates = Classifier().fit(x, y).predict_proba([[0], [1]])[:, 1]
    assert rates == pytest.approx([0.1, 0.8], abs=0.015)


def test_a_lognormal_column_is_fitted_to_its_largest_value(rng):
    x = rng.lognormal(size=(2000, 1))
    x[0] = 48.7
    np.testing.assert_allclose(Regressor().fit(x, x[:, 0]).predict(x), x[:, 0], atol=1e-3)


@pytest.mark.parametrize(
    "distribution, function",
    [
        ("standard_cauchy", lambda x: x @ [1, -2, 3]),
        ("lognormal", lambda x: np.log(x[:, 0])),
        ("lognormal", lambda x: x[:, 0] * x[:, 1]),
        ("lognormal", lambda x: x[:, 0] + np.tanh(x[:, 1])),
    ],
    ids=["sum", "logarithm", "product", "mixed"],
)
def test_several_heavy_tailed_columns_are_fitted(rng, distribution, function):
    x, x_test = getattr(rng, distribution)(size=(2, 500, 3))
    model = Regressor().fit(x, function(x) + 0.01 * rng.normal(size=len(x)))
    assert model.score(x, function(x)) > 0.999
    assert model.score(x_test, function(x_test)) > 0.98


def test_a_class_in_a_heavy_tail_is_learned(rng):
    x = rng.lognormal(0, 2, (2000, 2))
    model = Classifier().fit(x, np.digitize(x[:, 0], [0.05, 1, 50]))
    assert model.predict([[0.01, 1], [0.3, 1], [10, 1], [200, 1]]).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("column_count", [1, 3, 30])
def test_a_linear_trend_is_extended(rng, column_count):
    x = rng.uniform(0, 10, (200, column_count))
    slopes = np.linspace(3, 1, column_count)
    distant_rows = np.outer([11, 100, -1e6], np.ones(column_count))
    model = Regressor().fit(x, x @ slopes)
    np.testing.assert_allclose(model.predict(distant_rows), distant_rows @ slopes, rtol=1e-3)


def test_a_linear_class_boundary_is_extended(rng):
    x = rng.uniform(0, 10, (500, 2))
    model = Classifier().fit(x, x[:, 0] > x[:, 1])
    distant_rows = np.array([[100, 70], [70, 100], [-70, -100], [-100, -70]])
    assert model.predict(distant_rows).tolist() == [True, False, True, False]


def test_a_custom_loss_extends_the_trend(rng):
    def compute_log_cosh(outputs, targets):
        errors = outputs - targets
        return np.logaddexp(errors, -errors).sum(1), np.tanh(errors)

    x = rng.uniform(0, 10, (200, 2))
    model = Regressor(loss=compute_log_cosh).fit(x, 3 * x[:, 0])
    assert model.predict([[50, 5]]) == pytest.approx(150, rel=0.01)


def test_the_network_and_the_trend_sum_to_the_prediction(rng):
    x = np.c_[rng.uniform(0, 10, 200), rng.lognormal(size=200)]
    model = Regressor().fit(x, np.c_[x.sum(1), 1e-9 * np.sin(x[:, 0])])
    total = predict(model.network_, model.features(3 * x)) + model.predict_trend(3 * x)
    np.testing.assert_allclose(total, model.predict(3 * x))


def test_a_warm_start_follows_new_targets_and_rows(rng):
    x = rng.uniform(0, 10, (200, 2))
    model = Regressor(warm_start=True).fit(x, 3 * x[:, 0]).fit(2 * x, -2 * x[:, 0])
    assert model.predict([[5, 5], [15, 5], [50, 5]]) == pytest.approx([-5, -15, -50], rel=0.01)


@pytest.mark.parametrize("outlier", [1e3, 1e12, -1e300])
def test_an_outlier_leaves_the_fit_of_all_rows_intact(rng, outlier):
    x = rng.uniform(0, 10, (300, 2))
    y = 3 * x[:, 0] + 3 * np.sin(x[:, 1])
    x[0, 0] = outlier
    assert Regressor().fit(x, y).score(x, y) > 0.999
    assert Classifier().fit(x, y > 15).score(x, y > 15) > 0.97


@pytest.mark.parametrize("seed", range(2))
def test_a_flag_on_10_of_100_000_rows_is_learned(seed):
    rng = np.random.default_rng(seed)
    x, is_set = make_rare_flag(rng, 100_000)
    y = x[:, 0] + 1000 * is_set + 0.1 * rng.normal(size=len(x))
    model = Regressor(degree=2).fit(x, y)
    assert model.predict([[1, 0, 0], [1, 0, 1]]) == pytest.approx([1, 1001], abs=0.2)


@pytest.mark.parametrize("options", [{}, {"memory_limit": 1e7}, {"early_stopping": True}])
def test_a_class_that_a_rare_flag_marks_is_learned(rng, options):
    x, is_set = make_rare_flag(rng, 30_000)
    y = np.where(is_set, 2, x[:, 0] + rng.normal(size=len(x)) > 0)
    assert Classifier(**options).fit(x, y).predict_proba([[1, 0, 1]])[0, 2] > 0.9


def test_an_interaction_with_a_rare_flag_is_learned(rng):
    x, is_set = make_rare_flag(rng, 20_000)
    y = x[:, 1] + 1000 * is_set * x[:, 0] + 0.1 * rng.normal(size=len(x))
    assert Regressor().fit(x, y).predict([[0.5, 0, 1]]) == pytest.approx(500, rel=0.03)


def test_a_rare_category_is_learned(rng):
    x, is_set = make_rare_flag(rng, 20_000)
    codes = np.c_[x[:, 0] > 0, np.where(is_set, 2, x[:, 1] > 0)]
    model = Regressor(feature_map="one_hot").fit(codes, 1000 * is_set + rng.normal(size=len(x)))
    assert model.predict([[0, 0], [0, 2]]) == pytest.approx([0, 1000], abs=5)


def test_a_subsample_keeps_rare_rows_and_estimates_sums(rng):
    x, is_set = make_rare_flag(rng, 100_000)
    indices, probabilities = select_rows(compute_leverages([x.T], np.ones(len(x))), 600)
    assert len(indices) == 600
    assert is_set[indices].sum() == 10
    assert (1 / probabilities) @ x[indices] ** 2 == pytest.approx((x**2).sum(0), rel=0.15)


@pytest.mark.parametrize("row_count", [200, 1000])
@pytest.mark.parametrize("rates", [[0.95, 0.05], [0.9, 0.07, 0.03]])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_mean_probability_is_the_class_rate(rng, row_count, rates, is_weighted):
    x = rng.normal(size=(row_count, 4))
    y = rng.choice(len(rates), row_count, p=rates)
    weights = rng.uniform(0.1, 3, row_count) if is_weighted else np.ones(row_count)
    means = np.average(Classifier().fit(x, y, weights).predict_proba(x), 0, weights)
    assert means == pytest.approx(np.bincount(y, weights) / weights.sum(), rel=0.02)


def test_the_ridge_does_not_penalize_the_intercept(rng):
    x, y = make_noisy_rows(rng, 300)
    probabilities = Classifier(ridge=10).fit(x, y > 2).predict_proba(x)[:, 1]
    assert probabilities.mean() == pytest.approx(np.mean(y > 2), rel=0.01)


@pytest.mark.parametrize("offset", [1e3, 1e9])
def test_rtol_ignores_the_offset_of_the_target(rng, offset):
    x, x_test = rng.uniform(-1, 1, (2, 400, 3))
    y, y_test = (offset + np.sin(2 * rows[:, 0]) + rows[:, 1] * rows[:, 2] for rows in (x, x_test))
    model = Regressor(rtol=1e-3).fit(x, y)
    assert model.score(x_test, y_test) > 0.9999
    assert max(model.network_.bonds.values()) <= 6


@pytest.mark.parametrize("options", [{}, {"rtol": 1e-3}, {"method": "alternating"}])
def test_each_target_has_its_own_scale_and_ridge(rng, options):
    x = rng.uniform(-1, 1, (1000, 3))
    y = np.c_[np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2], 1e6 * rng.normal(size=len(x))]
    predictions = Regressor(**options).fit(x[:500], y[:500]).predict(x[500:])
    clean_score, noisy_score = r2_score(y[500:], predictions, multioutput="raw_values")
    assert clean_score > 0.999
    assert noisy_score > -0.03


def test_scales_beyond_the_range_of_floats_are_refused(rng):
    x = rng.random((20, 2))
    with pytest.raises(tnet.TnetError, match="Fit them separately"):
        Regressor().fit(x, x * [1e300, 1e-30])
    with pytest.raises(tnet.TnetError, match="Column 1 has a range"):
        Regressor().fit(x * [1, 1e-312], x[:, 0])


@pytest.mark.parametrize(
    "fit_dtype, predict_dtype", [(np.float64, np.float32), (np.float32, np.float64)]
)
def test_one_hot_features_match_across_dtypes_and_average_unseen_values(
    rng, fit_dtype, predict_dtype
):
    codes = np.c_[rng.choice(3, 300, p=[0.7, 0.2, 0.1]), rng.integers(2, size=300)]
    y = np.array([10, 20, 60])[codes[:, 0]] + 100 * codes[:, 1]
    x = 0.1 + codes / 10
    model = Regressor(feature_map="one_hot").fit(x.astype(fit_dtype), y)
    np.testing.assert_allclose(model.predict(x.astype(predict_dtype)), y, atol=0.01)
    assert model.predict([[7, 0.2], [0.1, 7], [7, 7]]) == pytest.approx([130, 60, 80], abs=0.01)


def test_one_hot_features_keep_large_integer_codes_apart():
    x = 2.0**30 + np.arange(60)[:, None] % 3
    model = Regressor(feature_map="one_hot").fit(x, x[:, 0] - 2**30)
    assert model.predict(x[:3]) == pytest.approx([0, 1, 2], abs=1e-3)


@pytest.mark.parametrize("cluster_count, column_count", [(40, 5), (100, 8)])
def test_tight_clusters_with_arbitrary_labels_are_learned(rng, cluster_count, column_count):
    centers = rng.normal(size=(cluster_count, column_count))
    clusters = rng.integers(cluster_count, size=1200)
    x = centers[clusters] + 0.02 * rng.normal(size=(1200, column_count))
    y = rng.integers(2, size=cluster_count)[clusters]
    assert Classifier().fit(x[:800], y[:800]).score(x[800:], y[800:]) > 0.98
