"""Subclasses, models of other libraries and several targets, in maps, scores and wrappers."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import shapely
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline

import sksoil
from sksoil.datasets import make_landscape

SURVEY = make_landscape(70, shape=(20, 20), n_covariates=2, random_state=1)
X, Y, GRID, RASTERS = SURVEY.X, SURVEY.y, SURVEY.grid, SURVEY.rasters
EVERYWHERE = shapely.box(499_000, 5_590_000, 510_000, 5_601_000)
FOREST = RandomForestRegressor(10, random_state=0)
LINE = make_pipeline(sksoil.DropCoordinates(), Ridge())


def mapped(model, rasters=RASTERS, **options):
    result = sksoil.predict_raster(model, rasters, n_jobs=1, **options)
    return {name: band.to_numpy().ravel() for name, band in result.items()}


class Raised:
    def predict(self, X):
        return super().predict(X) + 100


class RaisedKriging(Raised, sksoil.UniversalKriging):
    pass


class RaisedWrapper(Raised, sksoil.TransformedRegressor):
    pass


class RaisedPipeline(Raised, Pipeline):
    pass


class RaisedSearch(Raised, GridSearchCV):
    pass


class RaisedForest(Raised, RandomForestRegressor):
    pass


each_subclass = pytest.mark.parametrize(
    "model",
    [
        RaisedKriging(),
        RaisedWrapper(FOREST, random_state=0),
        RaisedPipeline([("kriging", sksoil.UniversalKriging())]),
        RaisedPipeline([("forest", FOREST)]),
        RaisedSearch(FOREST, {}, cv=2),
        RaisedSearch(sksoil.UniversalKriging(), {}, cv=2),
        RaisedForest(10, random_state=0),
        make_pipeline(RaisedKriging()),
    ],
    ids=lambda model: type(model).__name__,
)


@each_subclass
def test_maps_zones_and_scores_follow_an_overridden_predict(model):
    fitted = clone(model).fit(X, Y)
    expected = fitted.predict(GRID)
    assert expected.min() > 100
    assert_allclose(mapped(fitted)["prediction"], expected, rtol=1e-6)
    zone = sksoil.regional_mean(fitted, RASTERS, EVERYWHERE, X=X, y=Y, n_jobs=1)
    assert_allclose(zone["mean"], expected.mean(), rtol=1e-5)
    assert zone["std_error"].item() > 90  # the inherited zone error knows nothing of the shift
    predictions = sksoil.evaluate(model, X, Y, cv=KFold(2)).predictions
    assert_allclose(predictions["prediction"], cross_val_predict(model, X, Y, cv=KFold(2)))


@each_subclass
def test_wrappers_follow_an_overridden_predict(model):
    conformal = sksoil.ConformalRegressor(model, cv=2, adaptive=False, random_state=0).fit(X, Y)
    assert_allclose(conformal.predict(GRID), conformal.estimator_.predict(GRID))
    # The held-out errors show the shift, so the quantiles take it back.
    assert np.median(conformal.predict_quantiles(X, [0.5])) == pytest.approx(Y.median(), abs=10)
    assert sksoil.BootstrapRegressor(model, 2, random_state=0).fit(X, Y).predict(X).min() > 100
    kriging = sksoil.RegressionKriging(model, trend_weight=1, random_state=0).fit(X, Y)
    assert kriging.residuals_.mean() == pytest.approx(-100, abs=1)
    assert kriging.predict(X).mean() == pytest.approx(Y.mean(), abs=1)


class Outside(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.feature_names_in_ = np.array(X.columns, dtype=object)
        self.mean_ = np.mean(y)
        return self

    def predict(self, X):
        return self.mean_ + X["covariate_1"].to_numpy(float)


class OnlyIntervals(Outside):
    def predict_interval(self, X, coverage=0.9):
        return self.predict(X)[:, None] + [-coverage, 2 * coverage]


class FamiliarNames(Outside):
    coords = "polar"

    def fit(self, X, y):
        self.encoding_ = "utf-8"
        self.coordinates_ = self.layout_ = self.samples_ = self.bounds_ = self.variogram_ = 3
        return super().fit(X, y)


class QuantilesAndDeviation(Outside):
    def predict(self, X, return_std=False):
        mean = super().predict(X)
        return (mean, np.full(len(X), 3.0)) if return_std else mean

    def predict_quantiles(self, X, quantiles):
        return self.predict(X)[:, None] + 10 * np.asarray(quantiles)


def test_a_model_with_only_intervals_is_mapped_and_scored():
    model = OnlyIntervals().fit(X, Y)
    bands = mapped(model, coverage=0.8)
    assert_allclose(bands["lower"], model.predict(GRID) - 0.8, rtol=1e-6)
    assert_allclose(bands["upper"], model.predict(GRID) + 1.6, rtol=1e-6)
    scores = sksoil.evaluate(model, X, Y, coverage=0.8).summary
    assert_allclose(scores["interval_width"], 2.4)


def test_a_model_with_quantiles_and_a_deviation_gives_both():
    model = QuantilesAndDeviation().fit(X, Y)
    bands = mapped(model, coverage=0.8, bands=["std"])
    assert_allclose(bands["std"], 3)
    assert_allclose(bands["upper"], model.predict(GRID) + 9, rtol=1e-6)


@pytest.mark.parametrize("wrap", [clone, make_pipeline, sksoil.ConformalRegressor])
def test_nothing_is_read_from_the_names_of_attributes(wrap):
    model = wrap(FamiliarNames()).fit(X, Y)
    assert_allclose(mapped(model)["prediction"], model.predict(GRID), rtol=1e-6)
    zone = sksoil.regional_mean(model, RASTERS, EVERYWHERE, X=X, y=Y, n_jobs=1)
    assert_allclose(zone["mean"], model.predict(GRID).mean(), rtol=1e-5)
    assert sksoil.evaluate(model, X, Y, cv=2).summary["rmse"].item() < 5


@pytest.mark.parametrize(
    ("model", "dtype"),
    [
        (HistGradientBoostingRegressor(max_iter=20), "category"),
        (HistGradientBoostingRegressor(max_iter=20, categorical_features=["soil"]), None),
        (LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1), "category"),
    ],
)
@pytest.mark.parametrize("wrap", [clone, make_pipeline, sksoil.ConformalRegressor])
@pytest.mark.parametrize("labels", [("sand", "clay"), (1, 2)], ids=["labels", "codes"])
def test_boosters_map_a_class_column(model, dtype, wrap, labels, write_raster):
    codes = np.random.default_rng(0).integers(1, 3, (20, 20)).astype("uint8")
    folder = write_raster("layers/soil.tif", codes).parent
    legend = {"raster": "soil", "code": [1, 2], "label": ["sand", "clay"]}
    pd.DataFrame(legend).to_csv(folder / "legend.csv", index=False)
    cells = pd.DataFrame({"soil": np.where(codes.ravel() == 1, *labels)})
    cells = cells.astype(dtype) if dtype else cells
    model = wrap(clone(model)).fit(cells, codes.ravel() * 10.0)
    assert np.ptp(model.predict(cells)) > 5
    assert_allclose(mapped(model, folder)["prediction"], model.predict(cells), rtol=1e-6)


def test_conformal_sets_keep_the_classifiers_bands():
    classes = np.where(X["covariate_1"] > 0, "clay", "sand")
    model = sksoil.ConformalClassifier(sksoil.FuzzySoilClassifier()).fit(X, classes)
    own = mapped(model.estimator_, bands=["memberships"])
    bands = mapped(model, bands=["memberships"], coverage=0.8)
    assert len(own) == 3
    assert "set_size" in bands
    for name, values in own.items():
        assert_array_equal(bands[name], values)


def test_few_samples_are_enough_for_a_lower_coverage():
    model = sksoil.ConformalRegressor(LINE, random_state=0)
    scores = sksoil.evaluate(model, X[:22], Y[:22], coverage=0.8).summary
    assert 0.6 < scores["picp"].item() <= 1
    with pytest.raises(ValueError, match="40"):
        sksoil.evaluate(model, X[:22], Y[:22], coverage=0.95)


@pytest.fixture(scope="module")
def texture():
    logs = [2, 1, 0] + X[["covariate_1"]].to_numpy() * [0.5, 0, -0.5]
    parts = np.exp(logs + np.random.default_rng(0).normal(0, 0.1, (70, 3)))
    return pd.DataFrame(100 * parts / parts.sum(axis=1)[:, None], columns=["sand", "silt", "clay"])


@pytest.mark.parametrize("order", [["clay", "sand", "silt"], ["silt", "sand", "clay"]])
def test_the_order_of_fractions_does_not_matter(texture, order):
    model = sksoil.TextureRegressor(LINE, random_state=0)

    def scores(y):
        return sksoil.evaluate(model, X, y, cv=3).summary.droplevel("model")

    expected = scores(texture)
    assert (expected["r2"] > 0.7).all()
    assert_allclose(scores(texture[order]), expected.loc[order], atol=1e-9)

    table = sksoil.importance(model, X, texture[order], cv=3)
    assert table.index[0] == "covariate_1"
    assert_allclose(table, sksoil.importance(model, X, texture, cv=3)[table.columns], atol=1e-9)

    conformal = sksoil.ConformalRegressor(model, cv=3, adaptive=False, random_state=0)
    limits = conformal.fit(X, texture).predict_interval(GRID)
    bands = mapped(conformal.fit(X, texture[order]), coverage=0.9)
    for i, name in enumerate(texture):
        assert_allclose(bands[f"upper_{name}"], limits[:, i, 1], rtol=1e-6)


@pytest.mark.parametrize("factor", [0.01, 10])
def test_a_texture_is_not_scored_against_another_unit(texture, factor):
    model = sksoil.TextureRegressor(LINE)
    conformal = sksoil.ConformalRegressor(model)
    for use in (partial(sksoil.evaluate, model), partial(sksoil.importance, model), conformal.fit):
        with pytest.raises(ValueError, match="in percent"):
            use(X, texture * factor)


def test_several_targets_are_treated_as_each_alone(texture):
    model = sksoil.ConformalRegressor(LINE, adaptive=False, random_state=0)
    together = sksoil.evaluate(model, X, texture, cv=3).summary.droplevel("model")
    rises = sksoil.importance(LINE, X, texture, cv=3)
    for name, y in texture.items():
        assert_allclose(together.loc[[name]], sksoil.evaluate(model, X, y, cv=3).summary, atol=1e-9)
        alone = sksoil.importance(LINE, X, y, cv=3)["importance"]
        assert_allclose(rises[f"importance_{name}"], alone[rises.index], atol=1e-9)
