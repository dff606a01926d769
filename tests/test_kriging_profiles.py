"""Kriging of profiles, whose depths share an error and differ in level and spread."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor

from sksoil import OrdinaryKriging, RegressionKriging, UniversalKriging, Variogram
from sksoil._gp.profiles import redundancy
from sksoil.base import describe

DEPTHS = np.array([2.5, 10, 22.5, 45, 80])
LEVELS = np.array([30, 24, 15, 8, 4])
SPREADS = LEVELS / 5


def smooth_profiles(random, covariance):
    """Draw a row per profile that is as smooth in depth as a spline."""
    downwards = np.exp(-(((DEPTHS[:, None] - DEPTHS) / 70) ** 2)) + 1e-8 * np.eye(len(DEPTHS))
    white = random.normal(size=(len(covariance), len(DEPTHS)))
    return np.linalg.cholesky(covariance) @ white @ np.linalg.cholesky(downwards).T


@pytest.fixture(scope="module")
def survey():
    """Return X and y of 150 profiles, and of 450 others. Half of the variance is each one's own."""
    random = np.random.default_rng(0)
    places = random.uniform(0, 10_000, (600, 2))
    places[140:150] = places[:10] + 1
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    values = smooth_profiles(random, 0.5 * np.exp(-distances / 2000) + 0.5 * np.eye(600))
    X = pd.DataFrame(places.repeat(len(DEPTHS), axis=0), columns=["x", "y"])
    X["depth"] = np.tile(DEPTHS, 600)
    y = (LEVELS + SPREADS * values).ravel()
    return X[:750], y[:750], X[750:], y[750:]


def small_forest():
    return RandomForestRegressor(40, min_samples_leaf=3, random_state=0)


MODELS = {
    "ordinary": OrdinaryKriging(depth="depth"),
    "nearest": OrdinaryKriging(depth="depth", n_neighbors=60),
    "universal": UniversalKriging(depth="depth"),
    "regression": RegressionKriging(small_forest(), depth="depth"),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request, survey):
    return MODELS[request.param].fit(*survey[:2])


def test_limits_hold_at_each_depth(model, survey):
    X, y = survey[2:]
    lower, upper = model.predict_interval(X, coverage=0.9).T
    covered = ((lower < y) & (y < upper)).reshape(-1, len(DEPTHS))
    assert_allclose(covered.mean(axis=0), 0.9, atol=0.06)
    errors = (model.predict(X) - y).reshape(-1, len(DEPTHS)) / SPREADS
    assert np.sqrt(np.mean(errors**2, axis=0)).max() < 0.9


def test_the_map_stays_sane_beside_close_profiles(model, survey):
    beside = survey[0][:50] - np.array([3, 3, 0])
    mean, std = (part.reshape(-1, len(DEPTHS)) for part in model.predict(beside, return_std=True))
    assert np.abs((mean - LEVELS) / SPREADS).max() < 2.5
    assert (std / SPREADS).min() > 0.55  # a new profile's own deviation is 0.71


def test_simulations_and_zones_follow_the_spread_of_each_depth(model, survey):
    X = survey[2][:10]
    mean, std = model.predict(X, return_std=True)
    simulated = model.simulate(X, 2000, random_state=0)
    assert_allclose((simulated.mean(axis=1) - mean) / std, 0, atol=0.1)
    assert_allclose(simulated.std(axis=1), std, rtol=0.1)
    top, bottom = (describe(model).zone_error(X[i : i + 1], np.ones(1)) for i in (0, 4))
    assert np.sqrt(top / bottom) == pytest.approx(std[0] / std[4], rel=0.25)


def test_a_profile_counts_once_however_it_is_sliced():
    points = np.array([[0, 0, 1], [0, 0, 2], [0, 0, 3], [0, 0, 9e6], [5, 0, 1]])
    variogram = Variogram("exponential", 1, 100, 1, depth_range=1e5)
    assert_allclose(redundancy(points, variogram), [3, 3, 3, 1, 1], rtol=1e-3)


@pytest.mark.parametrize("n_profiles", [1, 2, 3, 5])
def test_a_few_profiles_give_finite_limits(n_profiles, survey):
    X, y = (part[: n_profiles * len(DEPTHS)] for part in survey[:2])
    lower, upper = OrdinaryKriging(depth="depth").fit(X, y).predict_interval(survey[2][:5]).T
    assert (upper - lower > 1).all()
    assert (upper < 60).all()


@pytest.mark.parametrize("depth", [None, "depth"])
def test_the_samples_of_a_coarse_cell_do_not_count_twice(depth):
    random = np.random.default_rng(0)
    cells = np.tile(np.arange(60), 6)
    places = random.uniform(0, 1e5, (60, 2))[cells] + random.uniform(0, 100, (360, 2))
    X = pd.DataFrame(places, columns=["x", "y"])
    X[["a", "b"]] = random.normal(size=(60, 2))[cells]
    y = X["a"].to_numpy() + random.normal(size=60)[cells] + random.normal(0, 0.2, 360)
    if depth:
        X = X.merge(pd.Series([5, 20, 60], name="depth"), how="cross")
        X.loc[:2, "depth"] += 1  # one profile shares no depth with the rest of its cell
        y = y.repeat(3) + random.normal(0, 0.02, len(X))
    known = len(X) * 5 // 6
    model = RegressionKriging(small_forest(), depth=depth).fit(X[:known], y[:known])
    assert np.sqrt(np.mean((model.predict(X[known:]) - y[known:]) ** 2)) < 0.3
