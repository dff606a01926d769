"""The way back from a scale on which errors are not normal, or not alike."""

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import sksoil
from sksoil import TransformedRegressor, metrics

LINE = make_pipeline(sksoil.DropCoordinates(), LinearRegression())
MODELS = [sksoil.UniversalKriging(), LINE, sksoil.ConformalRegressor(LINE)]


@pytest.fixture(scope="module")
def field(landscape):
    """Return the cells, a standard normal value for each, and the positions of the samples."""
    random = np.random.default_rng(0)
    signal = (landscape.truth - landscape.truth.mean()) / landscape.truth.std()
    values = 0.93 * signal + 0.37 * random.normal(size=len(signal))
    return landscape.grid, values, random.choice(len(values), 300, replace=False)


@pytest.mark.parametrize("inner", MODELS)
@pytest.mark.parametrize("threshold", [-1.3, 0.6])
def test_zeros_and_a_small_offset_do_not_explode_the_mean(field, inner, threshold):
    grid, values, rows = field
    y = 10 * np.maximum(values - threshold, 0)
    model = TransformedRegressor(inner, offset=1e-6).fit(grid.iloc[rows], y[rows])
    prediction, limits = model.predict(grid), model.predict_interval(grid)
    assert prediction.mean() == pytest.approx(y.mean(), rel=0.15)
    assert metrics.picp(y, limits) == pytest.approx(0.91, abs=0.05)
    assert 0 <= limits.min() < limits.max() < 3 * y.max()


@pytest.mark.parametrize("inner", [sksoil.OrdinaryKriging(), sksoil.SoilRegressor(random_state=0)])
def test_simulations_follow_the_learned_quantiles(field, inner):
    grid, values, rows = field
    y = 10 * np.maximum(values, 0)
    model = TransformedRegressor(inner, offset=1e-6)
    model.fit(grid.iloc[rows], y[rows])
    cells = grid[::23]
    simulated = model.simulate(cells, 300, random_state=0)
    above = simulated > model.predict_quantiles(cells, [0.9])
    assert above.mean() == pytest.approx(0.1, abs=0.02)
    assert simulated.mean() == pytest.approx(model.predict(cells).mean(), rel=0.1)


def test_a_total_counts_rare_peat(field, landscape):
    grid, values, rows = field
    is_peat = np.random.default_rng(1).random(len(values)) < 0.03
    y = np.where(is_peat, 350, 20 * np.exp(0.4 * values))
    model = TransformedRegressor(sksoil.OrdinaryKriging()).fit(grid.iloc[rows], y[rows])
    area = shapely.box(*grid[["x", "y"]].min() - 1, *grid[["x", "y"]].max() + 1)
    zone = sksoil.regional_mean(model, landscape.rasters, area).iloc[0]
    assert zone["mean"] == pytest.approx(y[rows].mean(), rel=0.05)
    assert zone["std_error"] == pytest.approx(stats.sem(y[rows]), rel=0.25)


@pytest.mark.parametrize("include_noise", [True, False])
def test_a_lognormal_field_keeps_the_closed_form(field, include_noise):
    grid, values, rows = field
    model = TransformedRegressor(sksoil.OrdinaryKriging(include_noise=include_noise))
    model.fit(grid.iloc[rows], np.exp(values[rows]))
    centre, std = model.estimator_.predict(grid[::50], return_std=True)
    assert_allclose(model.predict(grid[::50]), np.exp(centre + std**2 / 2))


def test_a_logged_regression_kriging_has_no_floor_at_one(landscape):
    y = 1 + np.exp(2 * (landscape.y - 11))
    model = TransformedRegressor(sksoil.RegressionKriging(LinearRegression())).fit(landscape.X, y)
    assert model.estimator_.predict_interval(landscape.grid).min() < 0
