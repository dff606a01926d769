"""A weight of 0 equals a dropped row, and other weights count wherever errors do."""

import inspect
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from mapie.metrics import regression as mapie
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import sksoil
from sksoil import metrics
from sksoil.datasets import make_landscape

SURVEY = make_landscape(90, shape=(30, 30), n_covariates=2, random_state=1)
X, GRID = SURVEY.X, SURVEY.grid[::30]
KEPT = np.arange(90) % 6 != 0
Y = np.where(KEPT, SURVEY.y, 1000)
LINE = make_pipeline(sksoil.DropCoordinates(), Ridge())
FOREST = RandomForestRegressor(12, random_state=0)
FOLDS = np.arange(90) // 30
ONES_AND_ZEROS = KEPT * 1.0
UNEQUAL = KEPT * np.random.default_rng(0).uniform(0.5, 3, 90)
each_weighting = pytest.mark.parametrize("weights", [ONES_AND_ZEROS, UNEQUAL], ids=["0/1", "any"])


def listed(folds):
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]


def remaining(weights):
    return None if weights is ONES_AND_ZEROS else weights[KEPT]


@each_weighting
@pytest.mark.parametrize(
    "model",
    [
        sksoil.RegressionKriging(FOREST, random_state=0),
        sksoil.RegressionKriging(GridSearchCV(Ridge(), {"alpha": [1, 99]}), random_state=0),
        sksoil.ConformalRegressor(sksoil.TransformedRegressor(FOREST), random_state=0),
        sksoil.ConformalRegressor(LINE, sksoil.SpatialKFold(3), random_state=0),
        sksoil.ConformalRegressor(LINE, domain=GRID, random_state=0),
        sksoil.BootstrapRegressor(LINE, 5, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_rows_of_weight_zero_are_dropped_whatever_they_hold(model, weights):
    weighted = clone(model).fit(X, np.where(KEPT, Y, np.nan), sample_weight=weights)
    dropped = clone(model).fit(X[KEPT], Y[KEPT], sample_weight=remaining(weights))
    assert_array_equal(weighted.predict(GRID), dropped.predict(GRID))
    assert_array_equal(weighted.predict_interval(GRID), dropped.predict_interval(GRID))


@each_weighting
@pytest.mark.parametrize(
    ("wrapper", "inner", "y"),
    [
        (sksoil.ConformalRegressor, LINE, Y),
        (sksoil.TextureRegressor, LINE, np.column_stack([Y, 2000 - Y, np.full(90, 500)])),
        (
            sksoil.ConformalClassifier,
            make_pipeline(sksoil.DropCoordinates(), LogisticRegression()),
            np.median(Y) < Y,
        ),
    ],
    ids=["regressor", "texture", "classifier"],
)
def test_a_list_of_splits_counts_the_rows_of_weight_zero(wrapper, inner, y, weights):
    weighted = wrapper(inner, listed(FOLDS), random_state=0).fit(X, y, sample_weight=weights)
    dropped = wrapper(inner, listed(FOLDS[KEPT]), random_state=0)
    dropped.fit(X[KEPT], y[KEPT], sample_weight=remaining(weights))
    method = "predict_set" if wrapper is sksoil.ConformalClassifier else "predict_interval"
    assert_array_equal(getattr(weighted, method)(GRID), getattr(dropped, method)(GRID))


@each_weighting
@pytest.mark.parametrize("wrapper", [sksoil.ConformalRegressor, sksoil.RegressionKriging])
@pytest.mark.parametrize(
    "inner",
    [
        lambda cv: GridSearchCV(Ridge(), {"alpha": [1, 30, 999]}, cv=cv),
        lambda cv: make_pipeline(sksoil.DropCoordinates(), LassoCV(cv=cv)),
    ],
    ids=["search", "lasso"],
)
def test_a_list_of_splits_inside_a_model_follows_the_rows(wrapper, inner, weights):
    weighted = wrapper(inner(listed(FOLDS)), random_state=0).fit(X, Y, sample_weight=weights)
    dropped = wrapper(inner(listed(FOLDS[KEPT])), random_state=0)
    dropped.fit(X[KEPT], Y[KEPT], sample_weight=remaining(weights))
    assert_array_equal(weighted.predict_interval(GRID), dropped.predict_interval(GRID))


@each_weighting
@pytest.mark.parametrize("as_list", [False, True])
def test_evaluate_and_importance_drop_rows_of_weight_zero(weights, as_list):
    model = sksoil.TransformedRegressor(LINE, random_state=0)
    whole = {"cv": listed(FOLDS) if as_list else None, "sample_weight": weights}
    rest = {"cv": listed(FOLDS[KEPT]) if as_list else None, "sample_weight": remaining(weights)}
    weighted = sksoil.evaluate(model, X, Y, **whole)
    assert_frame_equal(weighted.scores, sksoil.evaluate(model, X[KEPT], Y[KEPT], **rest).scores)
    assert_array_equal(weighted.predictions["observed"], Y[weighted.predictions["row"]])
    assert_frame_equal(
        sksoil.importance(model, X, Y, **whole), sksoil.importance(model, X[KEPT], Y[KEPT], **rest)
    )


def test_evaluate_and_importance_weigh_the_fits_and_the_errors():
    options = {"cv": listed(FOLDS), "sample_weight": UNEQUAL}
    result = sksoil.evaluate(DummyRegressor(), X, Y, **options)
    means = np.array([np.average(Y, weights=UNEQUAL * (k != FOLDS)) for k in range(3)])
    squares = (means[FOLDS] - Y) ** 2
    assert_allclose(result.summary["rmse"], np.average(squares, weights=UNEQUAL) ** 0.5)

    def loss(observed, predicted, sample_weight):
        assert_array_equal(sample_weight, UNEQUAL[KEPT])
        return 0.0

    assert not sksoil.importance(LINE, X, Y, loss=loss, **options)["importance"].any()


@pytest.fixture(scope="module")
def mixture():
    """Half of the rows have an error of deviation 0.1, and the others of 1."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.normal(size=1000)})
    is_noisy = np.arange(1000) % 2 == 1
    return table, random.normal(size=1000) * np.where(is_noisy, 1, 0.1), is_noisy


@pytest.mark.parametrize("deviation", [0.1, 1])
def test_weights_reach_calibration_and_smearing(mixture, deviation):
    table, errors, is_noisy = mixture
    weights = np.where(is_noisy == (deviation == 1), 1, 1e-4)
    zero = DummyRegressor(strategy="constant", constant=0)
    for model in (
        sksoil.ConformalRegressor(zero, adaptive=False, random_state=0),
        sksoil.BootstrapRegressor(zero, 5, random_state=0),
    ):
        limits = model.fit(table, errors, sample_weight=weights).predict_interval(table[:1])
        assert np.ptp(limits) == pytest.approx(2 * 1.645 * deviation, rel=0.12)
    logged = sksoil.TransformedRegressor(zero, random_state=0)
    logged.fit(table, np.exp(errors), sample_weight=weights)
    mean = np.average(np.exp(errors), weights=weights)
    assert logged.predict(table[:1]) == pytest.approx(mean, rel=0.01)
    width = np.ptp(np.log(logged.predict_interval(table[:1])))
    assert width == pytest.approx(2 * 1.645 * deviation, rel=0.12)


def test_weights_reach_the_sets_of_classes(mixture):
    table, *_ = mixture
    is_rare = np.arange(1000) % 20 == 0
    prior = DummyClassifier()
    with config_context(enable_metadata_routing=True):
        prior.set_fit_request(sample_weight=False)
    model = sksoil.ConformalClassifier(prior, random_state=0)
    assert model.fit(table, is_rare).predict_set(table[:1], 0.8).sum() == 1
    model.fit(table, is_rare, sample_weight=np.where(is_rare, 19, 1))
    assert model.predict_set(table[:1], 0.8).sum() == 2


def test_a_model_that_takes_no_weights_is_named():
    with pytest.warns(UserWarning, match="KNeighborsRegressor takes no sample_weight"):
        sksoil.ConformalRegressor(KNeighborsRegressor()).fit(X, Y, sample_weight=UNEQUAL)


@pytest.fixture(scope="module")
def arguments():
    """What the metrics take, by name."""
    random = np.random.default_rng(0)
    observed = random.normal(size=90)
    predicted = observed + random.normal(size=90)
    return {
        "y_true": observed,
        "y_pred": predicted,
        "intervals": predicted[:, None] + random.uniform(0.5, 2, (90, 2)) * [-1, 1],
        "y_quantiles": predicted[:, None] + [-1, 0, 1],
    }


def measure(name, arguments, rows, weights):
    function = getattr(metrics, name)
    given = {key: values[rows] for key, values in arguments.items()}
    given |= {"n_features": 0, "quantiles": [0.2, 0.5, 0.8], "sample_weight": weights}
    wanted = inspect.signature(function).parameters
    return function(**{key: value for key, value in given.items() if key in wanted})


@pytest.mark.parametrize(
    "name", [name for name in metrics.__all__ if name.islower() and "scorer" not in name]
)
def test_a_metric_counts_a_row_as_often_as_it_weighs(name, arguments):
    rows = np.arange(90)
    dropped = measure(name, arguments, KEPT, None)
    assert_allclose(measure(name, arguments, rows, ONES_AND_ZEROS), dropped, rtol=1e-12)
    counts = rows % 4
    repeated = measure(name, arguments, rows.repeat(counts), None)
    rtol = 0.05 if name == "rpiq" else 1e-12  # quartiles are interpolated between rows
    assert_allclose(measure(name, arguments, rows, counts), repeated, rtol=rtol)


def test_interval_metrics_are_those_of_mapie(arguments):
    observed, limits = arguments["y_true"], arguments["intervals"]
    stacked = limits[..., None]
    assert_allclose(
        metrics.picp(observed, limits), mapie.regression_coverage_score(observed, stacked)
    )
    assert_allclose(metrics.interval_width(limits), mapie.regression_mean_width_score(stacked))
    assert_allclose(
        metrics.interval_score(observed, limits, 0.8),
        mapie.regression_mwi_score(observed, stacked, 0.8),
    )


def test_scorers_drop_rows_of_weight_zero():
    model = sksoil.UniversalKriging().fit(X[:45], SURVEY.y[:45])
    for name in metrics.get_scorer_names():
        scorer = metrics.get_scorer(name)
        weighted = scorer(model, X, Y, sample_weight=ONES_AND_ZEROS)
        assert weighted == pytest.approx(scorer(model, X[KEPT], Y[KEPT]), abs=1e-9), name


@pytest.mark.skipif(
    version("scikit-learn").startswith("1.6."), reason="Its searches do not weigh scores."
)
def test_a_weighted_search_takes_a_dict_of_scorers():
    scoring = {"ours": metrics.get_scorer("neg_mae"), "theirs": "neg_mean_absolute_error"}
    search = GridSearchCV(Ridge(), {}, scoring=scoring, cv=KFold(3), refit=False)
    results = search.fit(X.iloc[:, 2:], Y, sample_weight=UNEQUAL).cv_results_
    assert_allclose(results["mean_test_ours"], results["mean_test_theirs"])
    assert results["mean_test_ours"] > -10
