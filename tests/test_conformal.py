import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import sksoil
from sksoil import ConformalClassifier, ConformalRegressor, metrics
from sksoil.datasets import make_landscape


def skewed(n, seed=0):
    """Errors are skewed to the right, and five times as large where `a` is positive."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n, 2)), columns=["a", "b"])
    return X, X["b"] + (random.exponential(size=n) - 1) * np.where(X["a"] > 0, 2.5, 0.5)


def test_the_example_of_the_front_page(landscape, covariate_folder, tmp_path):
    samples = landscape.X[["x", "y"]].assign(soc=landscape.y)
    X = sksoil.extract(covariate_folder, samples)
    model = make_pipeline(
        sksoil.CorrelationSelector(),
        sksoil.RegressionKriging(trend=RandomForestRegressor()),
    )
    search = GridSearchCV(
        model, {"regressionkriging__trend__min_samples_leaf": [3, 10]}, cv=sksoil.SpatialKFold(5)
    )
    fitted = sksoil.ConformalRegressor(search).fit(X, samples["soc"])
    sksoil.predict_raster(fitted, covariate_folder, tmp_path / "soc.tif", coverage=0.9)

    mapped = sksoil.extract(tmp_path / "soc.tif", landscape.grid)
    assert metrics.r2_score(landscape.truth, mapped["prediction"]) > 0.5
    assert metrics.picp(landscape.truth, mapped[["lower", "upper"]]) > 0.8


def test_widths_adapt_and_each_tail_holds():
    model = ConformalRegressor(LinearRegression()).fit(*skewed(1500))
    X, y = skewed(20_000, seed=1)
    limits, noisy = model.predict_interval(X), (X["a"] > 0).to_numpy()
    assert_allclose(metrics.quantile_coverage(y, limits), [0.05, 0.95], atol=0.02)
    assert metrics.interval_width(limits[noisy]) > 2 * metrics.interval_width(limits[~noisy])
    below, above = np.abs(limits - model.predict(X)[:, None]).mean(axis=0)
    assert above > 1.4 * below


def test_split_conformal_takes_the_textbook_order_statistics():
    zero = FrozenEstimator(DummyRegressor().fit([[0]], [0]))
    model = ConformalRegressor(zero, adaptive=False).fit(np.arange(59)[:, None], np.arange(1, 60))
    assert_allclose(model.predict_quantiles([[0]], [0.05, 0.95]), [[3, 57]])  # the levels times 60


@pytest.mark.parametrize(
    "cv",
    [
        KFold(shuffle=True),
        sksoil.SpatialKFold(),
        sksoil.KNNDM(),
        sksoil.BootstrapOOB(),
        sksoil.BufferedLeaveOneOut(50),
    ],
    ids=type,
)
def test_any_splitter_calibrates_once_per_sample(landscape, cv):
    model = ConformalRegressor(make_pipeline(sksoil.DropCoordinates(), Ridge()), cv).fit(
        landscape.X, landscape.y
    )
    assert model.conformity_scores_.shape == (150,)
    assert 0.83 < metrics.picp(landscape.truth, model.predict_interval(landscape.grid)) < 0.99


@pytest.mark.parametrize("columns", [slice(0, 2), slice(2, None)], ids=["located", "not located"])
def test_replicates_do_not_shrink_the_intervals(columns):
    survey = make_landscape(150, replicates=3, random_state=0)
    model = ConformalRegressor(KNeighborsRegressor(1)).fit(survey.X.iloc[:, columns], survey.y)
    assert metrics.picp(survey.truth, model.predict_interval(survey.grid.iloc[:, columns])) > 0.85


def test_a_clustered_survey_needs_no_domain():
    # The coverage of a single survey deviates by 0.055, so that of eight by 0.02.
    random_folds, default = [], []
    for seed in range(8):
        survey = make_landscape(200, sampling="clustered", random_state=seed)
        X, grid = survey.X[["x", "y"]], survey.grid[["x", "y"]][::7]
        for coverages, cv in ((random_folds, KFold(shuffle=True)), (default, None)):
            model = ConformalRegressor(KNeighborsRegressor(), cv).fit(X, survey.y)
            coverages.append(metrics.picp(survey.truth[::7], model.predict_interval(grid)))
    assert np.mean(random_folds) < 0.8
    assert np.mean(default) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize(("nested", "expected"), [(False, 1), (True, 6)])
@pytest.mark.parametrize(
    "wrap", [clone, make_pipeline, sksoil.RegressionKriging, sksoil.TransformedRegressor]
)
def test_a_search_runs_once_unless_nested(landscape, wrap, nested, expected):
    calls = []
    search = GridSearchCV(Ridge(), {"alpha": [1]}, cv=2, scoring=lambda *_: calls.append(0) or 0)
    ConformalRegressor(wrap(search), nested=nested).fit(landscape.X, landscape.y)
    assert len(calls) == 2 * expected


def test_it_can_be_tuned_inside_a_pipeline_on_its_intervals():
    pipeline = make_pipeline(sksoil.CorrelationSelector(threshold=0), ConformalRegressor(Ridge()))
    grid = {"conformalregressor__adaptive": [False, True]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring=metrics.get_scorer("neg_interval_score"))
    assert search.fit(*skewed(1000)).best_params_ == {"conformalregressor__adaptive": True}


def test_bounds():
    X, y = skewed(200)
    positive = np.exp(X["b"])
    lowest = {
        bounds: ConformalRegressor(Ridge(), bounds=bounds)
        .fit(X, positive)
        .predict_interval(X)
        .min()
        for bounds in ("auto", None)
    }
    assert lowest[None] < 0 == lowest["auto"]
    assert (
        ConformalRegressor(Ridge(), bounds=(-1, 1)).fit(X, y.clip(-1, 1)).predict_interval(X).max()
        == 1
    )
    with pytest.raises(ValueError, match="outside bounds"):
        ConformalRegressor(Ridge(), bounds=(0, 100)).fit(X, y)


def test_too_few_samples_for_the_coverage():
    X, y = skewed(20)
    model = ConformalRegressor(Ridge()).fit(X, y)
    assert np.isfinite(model.predict_interval(X, 0.9)).all()
    with pytest.raises(
        ValueError, match=r"0\.95 needs held-out errors at 40 separate locations; there are only 20"
    ):
        model.predict_interval(X, 0.95)


def test_class_sets(landscape):
    def draw(n, seed):
        X, y = skewed(n, seed)
        return X, np.array(["clay", "loam", "sand"])[np.digitize(y, [-0.7, 0.5])]

    X, y = draw(1500, 0)
    y[0] = "peat"  # one fold never sees it
    model = ConformalClassifier(LogisticRegression()).fit(X, y)
    X, y = draw(10_000, 1)
    sets = model.predict_set(X, 0.9)
    assert sets[y[:, None] == model.classes_].mean() == pytest.approx(0.9, abs=0.02)
    assert sets[model.predict(X)[:, None] == model.classes_].all()

    rasters = landscape.rasters.rename(covariate_1="a", covariate_2="b")
    mapped = sksoil.predict_raster(model, rasters, coverage=0.9, bands=["probabilities"])
    cells = sksoil.extract(rasters, landscape.grid)[["a", "b"]]
    assert_array_equal(mapped["set_size"].to_numpy().ravel(), model.predict_set(cells).sum(axis=1))
    assert_allclose(
        mapped["probability_sand"].to_numpy().ravel(), model.predict_proba(cells)[:, 3], rtol=1e-6
    )


def test_a_rare_text_class_causes_no_warning_in_the_folds(landscape):
    X = landscape.X.assign(soil=["peat"] + ["sand"] * 149)
    for model in (
        ConformalRegressor(sksoil.UniversalKriging()),
        sksoil.BootstrapRegressor(sksoil.UniversalKriging(), 8, random_state=0),
    ):
        assert np.isfinite(model.fit(X, landscape.y).predict_interval(X)).all()
