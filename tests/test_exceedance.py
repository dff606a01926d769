import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression

import sksoil
from sksoil.base import Forecast

WEST, NORTH = 500_000, 5_600_000
FARM = shapely.box(WEST + 300, NORTH - 900, WEST + 900, NORTH - 300)
EVERYWHERE = FARM.buffer(5000)
AREAS = ["area_above_10", "area_above_10_lower", "area_above_10_upper"]
MEANS = np.linspace(-2.9, 2.9, 101)


def test_a_skewed_prediction_lies_inside_its_own_limits(landscape):
    model = sksoil.TransformedRegressor(sksoil.OrdinaryKriging())
    model.fit(landscape.X, np.exp(3 * (landscape.y - 10)))
    prediction = model.predict(landscape.grid)
    quantiles = model.predict_quantiles(landscape.grid, [0.25, 0.75])
    assert (prediction > quantiles[:, 1]).any()
    lower, upper = model.predict_interval(landscape.grid, coverage=0.5).T
    assert_allclose(lower, quantiles[:, 0])
    assert_allclose(upper, np.maximum(quantiles[:, 1], prediction))


def normal_quantiles(levels):
    return stats.norm.ppf(levels, MEANS[:, None])


@pytest.fixture(scope="module")
def kriging(landscape):
    return sksoil.UniversalKriging(landscape.variogram).fit(landscape.X, landscape.y)


def test_a_normal_forecast_is_exact(kriging, landscape, monkeypatch):
    monkeypatch.setattr("sksoil.uncertainty._functions._CHUNK_ROWS", 300)
    mean, std = kriging.predict(landscape.grid, return_std=True)
    found = sksoil.predict_exceedance(kriging, landscape.grid, 16)
    assert_allclose(found, stats.norm.sf(16, mean, std), rtol=1e-6)
    certain = Forecast.gaussian(np.array([1.0, 2, 3]), np.zeros(3))
    assert_array_equal(certain.above(2), [[0], [0], [1]])


def test_a_lognormal_forecast():
    result = Forecast(np.exp(MEANS), lambda levels: np.exp(normal_quantiles(levels)))
    expected = stats.norm.sf(np.log([0.5, 20]), MEANS[:, None])
    assert_allclose(result.above([0.5, 20]), expected, atol=1e-3)
    assert_allclose(result.above([0, 1e9]), [[1, 0]] * len(MEANS), atol=1e-4)


def test_bounds_hold_a_share_of_their_own():
    result = Forecast(MEANS, lambda levels: normal_quantiles(levels).clip(0, 1), std=np.ones(101))
    inside = [0, 0.01, 0.5, 0.999]
    assert_allclose(result.above(inside), stats.norm.sf(inside, MEANS[:, None]), atol=3e-4)
    assert_allclose(result.above([-0.01, 1]), [[1, 0]] * len(MEANS), atol=3e-4)


def test_counts():
    rates = np.linspace(0.2, 8, 50)[:, None]
    result = Forecast(rates[:, 0], lambda levels: stats.poisson.ppf(levels, rates))
    assert_allclose(result.above([0, 2, 2.5]), stats.poisson.sf([0, 2, 2.5], rates), atol=0.026)


def test_tails_go_on_where_a_model_refuses_levels():
    def timid(levels):
        if levels.min() < 0.05:
            raise ValueError("Too few samples.")
        return normal_quantiles(levels)

    assert_allclose(Forecast(MEANS, timid).above(1)[:, 0], stats.norm.sf(1, MEANS))


class LimitsOnly(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.ravel(X)

    def predict_interval(self, X, coverage):
        return np.column_stack(stats.norm.interval(coverage, np.ravel(X)))


def test_a_foreign_model_with_limits_only():
    found = sksoil.predict_exceedance(LimitsOnly(), MEANS[:, None], 1)
    assert_allclose(found, stats.norm.sf(1, MEANS))


def test_the_default_model_agrees_with_its_quantiles(landscape):
    model = sksoil.SoilRegressor(random_state=0).fit(landscape.X, np.exp(landscape.y - 10))
    cell, levels = landscape.grid[:1], np.array([0.3, 0.5, 0.8, 0.99])
    found = sksoil.predict_exceedance(model, cell, model.predict_quantiles(cell, levels)[0])
    assert_allclose(found[0], 1 - levels, atol=0.01)


def test_several_targets(landscape):
    y = pd.DataFrame({"top": landscape.y, "sub": landscape.y - 1})
    model = sksoil.ConformalRegressor(LinearRegression(), random_state=0).fit(landscape.X, y)
    found = sksoil.predict_exceedance(model, landscape.grid, [10, 9])
    assert found.shape == (2000, 2, 2)
    assert_allclose(found[:, 0, 0], found[:, 1, 1], atol=0.1)
    bands = sksoil.predict_raster(model, landscape.rasters, thresholds=9)
    assert_allclose(bands["above_9_sub"].to_numpy().ravel(), found[:, 1, 1], atol=1e-6)


def test_bands(kriging, landscape, tmp_path):
    thresholds = [9.5, 10, 1234567]
    path = sksoil.predict_raster(
        kriging, landscape.rasters, tmp_path / "map.tif", thresholds=thresholds, tile_size=16
    )
    with rasterio.open(path) as file:
        assert file.descriptions == ("prediction", "above_9.5", "above_10", "above_1234567")
        found = file.read()[1:].reshape(3, -1).T
    expected = sksoil.predict_exceedance(kriging, landscape.grid, thresholds)
    assert_allclose(found, expected, atol=1e-6)


def test_refusals(kriging, landscape):
    for bad in ("5", np.nan, [[1, 2]], [], None):
        with pytest.raises(ValueError, match="threshold must be a number"):
            sksoil.predict_exceedance(kriging, landscape.grid, bad)
    with pytest.raises(TypeError, match="no uncertainty"):
        sksoil.predict_exceedance(LinearRegression().fit(landscape.X, landscape.y), landscape.X, 1)
    classifier = LogisticRegression().fit(landscape.X.iloc[:, 2:], landscape.y > 10)
    with pytest.raises(ValueError, match="needs a regressor"):
        sksoil.predict_raster(classifier, landscape.rasters, thresholds=1)


@pytest.mark.parametrize("n_nodes", [3000, 200])
def test_an_areas_limits_follow_from_whole_simulated_maps(kriging, landscape, monkeypatch, n_nodes):
    monkeypatch.setattr("sksoil.raster._zone_cells._NODES", n_nodes)
    found = sksoil.regional_mean(kriging, landscape.rasters, EVERYWHERE, thresholds=10)
    area, lower, upper = found[AREAS].iloc[0]
    probabilities = sksoil.predict_exceedance(kriging, landscape.grid, 10)
    assert area == pytest.approx(0.09 * probabilities.sum())
    simulated = 0.09 * (kriging.simulate(landscape.grid, 1000, 1) > 10).sum(axis=0)
    shape = probabilities * (1 - probabilities) - stats.norm.pdf(stats.norm.ppf(probabilities)) ** 2
    margin = 1.645 * np.sqrt(simulated.var() + 180**2 * shape.mean() / len(landscape.X))
    assert_allclose([area - lower, upper - area], margin, rtol=0.15)


def test_areas_repeat_and_reach_none_and_all(kriging, landscape):
    plot = shapely.box(WEST + 1, NORTH - 11, WEST + 11, NORTH - 1)
    middle = kriging.predict(landscape.grid[:1]).round(1).item()
    thresholds = [-100, middle, 100]
    both = sksoil.regional_mean(kriging, landscape.rasters, [FARM, plot], thresholds=thresholds)
    alone = sksoil.regional_mean(kriging, landscape.rasters, FARM, thresholds=thresholds)
    assert_allclose(both[:1], alone, rtol=1e-12)
    areas = both.filter(like="area_above").to_numpy().reshape(2, 3, 3)
    assert_allclose(areas[0, [0, 2]], [[36] * 3, [0] * 3])
    assert_allclose(areas[1, 1, 1:], [0, 0.01])


def test_a_model_that_cannot_simulate_keeps_its_own_probabilities(landscape):
    model = BayesianRidge().fit(landscape.X.iloc[:, 2:], landscape.y)
    found = sksoil.regional_mean(
        model, landscape.rasters, EVERYWHERE, thresholds=10, X=landscape.X, y=landscape.y
    )
    area, lower, upper = found[AREAS].iloc[0]
    probabilities = sksoil.predict_exceedance(model, landscape.grid.iloc[:, 2:], 10)
    assert area == pytest.approx(0.09 * probabilities.sum())
    if_independent = 2 * 1.645 * 0.09 * np.sqrt(probabilities @ (1 - probabilities))
    assert lower < area < upper
    assert 2 * if_independent < upper - lower < 10 * if_independent


def test_texture_fractions(landscape):
    y = pd.DataFrame({"sand": 70 - 3 * landscape.y, "silt": 20.0, "clay": 10 + 3 * landscape.y})
    model = sksoil.TextureRegressor(LinearRegression(), random_state=0).fit(landscape.X, y)
    cell = landscape.grid[:1]
    quartiles = model.predict_quantiles(cell, [0.25])[0, :, 0]
    assert_allclose(
        sksoil.predict_exceedance(model, cell, quartiles)[0].diagonal(), 0.75, atol=0.03
    )


def test_the_default_models_simulated_rasters_follow_its_probabilities(landscape):
    model = sksoil.SoilRegressor(random_state=0).fit(landscape.X, landscape.y)
    maps = sksoil.simulate_raster(model, landscape.rasters, n_simulations=200, random_state=0)
    above = (maps.to_dataarray().to_numpy() > 10).mean(axis=0).ravel()
    assert np.abs(above - sksoil.predict_exceedance(model, landscape.grid, 10)).mean() < 0.03
