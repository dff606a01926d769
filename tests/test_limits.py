"""Limits hold in each part of a map, for the default model and for conformal ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import sksoil
from sksoil.base import describe, forecast
from sksoil.metrics import picp
from tests.test_default_model import field

NEIGHBOURS = make_pipeline(sksoil.DropCoordinates(), KNeighborsRegressor(8))
both = pytest.mark.parametrize(
    "model",
    [sksoil.SoilRegressor(random_state=0), sksoil.ConformalRegressor(NEIGHBOURS, random_state=0)],
    ids=["default", "conformal"],
)


@both
@pytest.mark.parametrize(
    "shape", [lambda z: np.exp(1.2 * z), lambda z: np.maximum(z - 0.6, 0)], ids=["skewed", "zeros"]
)
def test_limits_hold_where_predictions_are_high(model, shape):
    coverages = []
    for seed in range(6):
        cells, values, rows = field(seed)
        values = shape(values)
        fitted = clone(model).fit(cells.iloc[rows], values[rows])
        found = forecast(fitted, cells, uncertainty=True)
        top = found.prediction > np.quantile(found.prediction, 0.8)
        coverages.append(picp(values[top], found.interval(0.9)[top]))
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.05)


@both
def test_widths_have_no_seam(model):
    cells, values, rows = field(0, sampling="clustered")
    fitted = clone(model).fit(cells.iloc[rows], np.exp(values[rows] / 2))
    corners = cells[["x", "y"]].iloc[[0, -1]]
    x, y = np.linspace(*corners.to_numpy(), 5000).T
    transect = cells.iloc[np.zeros(5000, dtype=int)].assign(x=x, y=y)
    found = forecast(fitted, transect, uncertainty=True)
    widths = np.ptp(found.interval(0.9), axis=1)
    own_steps = np.abs(np.diff(found.prediction)).max()  # trees have some
    assert np.ptp(widths) > 0.1 * widths.mean()
    assert np.abs(np.diff(widths)).max() < 0.005 * widths.mean() + 5 * own_steps


@both
def test_widths_grow_beyond_the_sampled_range(model):
    cells, values, _ = field(0)
    east = (cells["x"] - cells["x"].min()).to_numpy() / np.ptp(cells["x"])
    cells = cells.assign(rise=3 * east + 0.1 * cells["covariate_4"])
    values = values + 10 * cells["rise"].to_numpy()
    rows = np.random.default_rng(0).choice(np.flatnonzero(east < 0.6), 200, replace=False)
    fitted = clone(model).fit(cells.iloc[rows], values[rows])
    assert picp(values[east > 0.8], fitted.predict_interval(cells[east > 0.8])) > 0.7
    rescaled = cells.assign(covariate_1=10_000 * cells["covariate_1"])
    usual, novel = (np.ptp(fitted.predict_interval(X), axis=1).mean() for X in (cells, rescaled))
    assert novel > 1.5 * usual


@both
def test_a_small_survey_gets_model_based_limits(model):
    coverages = []
    for seed in range(20):
        cells, values, rows = field(seed, 15)
        fitted = clone(model).fit(cells.iloc[rows], values[rows])
        coverages.append(picp(values[::9], fitted.predict_interval(cells[::9])))
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.06)


def test_a_zones_error_follows_the_calibration():
    cells, values, rows = field(0)
    variogram = sksoil.OrdinaryKriging("exponential").fit(cells.iloc[rows], values[rows]).variogram_
    kriging = sksoil.OrdinaryKriging(variogram)
    zone, weights = cells[:600], np.full(600, 1 / 600)
    right, too_sure = (
        describe(sksoil.ConformalRegressor(kriging).fit(cells.iloc[rows], factor * values[rows]))
        for factor in (1, 13)
    )
    ratio = too_sure.zone_error(zone, weights) / right.zone_error(zone, weights)
    assert ratio**0.5 == pytest.approx(13, rel=0.01)


def test_simulations_agree_with_the_map_and_with_a_zones_error():
    cells, values, rows = field(0)
    model = sksoil.SoilRegressor(random_state=0).fit(cells.iloc[rows], np.exp(values[rows] / 2))
    zone = cells[:900]
    simulated = model.simulate(zone, 500, random_state=0)
    assert simulated.min() >= 0
    assert simulated.mean() == pytest.approx(model.predict(zone).mean(), rel=0.03)
    below = simulated[..., None] <= model.predict_quantiles(zone, [0.05, 0.5, 0.95])[:, None]
    assert_allclose(below.mean(axis=(0, 1)), [0.05, 0.5, 0.95], atol=0.015)
    error = describe(model).zone_error(zone, np.full(900, 1 / 900)) ** 0.5
    assert simulated.mean(axis=0).std() == pytest.approx(error, rel=0.2)
