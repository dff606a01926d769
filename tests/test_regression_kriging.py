import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sksoil
from sksoil import OrdinaryKriging, RegressionKriging, SimpleKriging, Variogram
from sksoil.datasets import make_landscape

FOREST = RandomForestRegressor(60, min_samples_leaf=2, max_features=0.5, random_state=0)


def test_the_textbook_form(landscape):
    X, y, grid = landscape.X, landscape.y, landscape.grid
    kriging = SimpleKriging(landscape.variogram, mean=0)
    model = RegressionKriging(
        LinearRegression(), kriging, residuals="in_sample", trend_weight=1
    ).fit(X, y)
    trend = LinearRegression().fit(X.iloc[:, 2:], y)
    kriging.fit(X, y - trend.predict(X.iloc[:, 2:]))
    parts = model.predict_components(grid)
    assert_allclose(parts["trend"], trend.predict(grid.iloc[:, 2:]))
    assert_allclose(parts["residual"], kriging.predict(grid), atol=1e-12)
    assert_allclose(parts.sum(axis=1), model.predict(grid))


@pytest.mark.parametrize(
    "options", [{}, {"trend_std": 0}, {"n_samples": 40}, {"replicates": 3}], ids=str
)
def test_intervals_cover_the_true_map(options):
    shares = []
    for seed in range(6):
        survey = make_landscape(**{"n_samples": 150} | options, random_state=seed)
        lower, upper = (
            RegressionKriging(FOREST).fit(survey.X, survey.y).predict_interval(survey.grid).T
        )
        measured = survey.truth + np.random.default_rng(seed).normal(0, 0.1**0.5, len(lower))
        shares.append(np.mean((lower <= measured) & (measured <= upper)))
    assert 0.84 < np.mean(shares) < 0.94


class Memory(RegressorMixin, BaseEstimator):
    """Knows the target of covariates that it has seen, and nothing else."""

    def fit(self, X, y):
        self.known_ = dict(zip(X.iloc[:, 0], y, strict=True))
        return self

    def predict(self, X):
        return np.array([self.known_.get(key, 0) for key in X.iloc[:, 0]])


@pytest.mark.parametrize("shift", [0, 1], ids=["one location", "one cell"])
@pytest.mark.parametrize("trend", [Memory(), RandomForestRegressor(100, random_state=0)], ids=type)
def test_no_twin_reaches_a_held_out_fit(landscape, trend, shift):
    X = pd.concat([landscape.X.assign(x=landscape.X["x"] + i * shift) for i in range(4)])
    y = np.tile(np.random.default_rng(0).normal(size=150), 4)
    residuals = RegressionKriging(trend, trend_weight=1).fit(X, y).residuals_
    assert residuals.std() > 0.95 * y.std()


def test_a_forest_gives_its_out_of_bag_residuals(landscape):
    forest = RandomForestRegressor(150, oob_score=True, random_state=0)
    model = RegressionKriging(forest, trend_weight=1).fit(landscape.X, landscape.y)
    assert_allclose(model.residuals_, landscape.y - model.trend_.oob_prediction_)


def test_a_useless_trend_leaves_ordinary_kriging(landscape):
    expected = OrdinaryKriging().fit(landscape.X, landscape.y).predict(landscape.grid)
    for trend in (DummyRegressor(strategy="constant", constant=4), DummyRegressor()):
        model = RegressionKriging(trend).fit(landscape.X, landscape.y)
        assert model.trend_weight_ == 0
        assert_allclose(model.predict(landscape.grid), expected)


def test_without_spatial_structure_the_trend_alone_shapes_the_map(landscape):
    y = 3 * landscape.X["covariate_1"] + np.random.default_rng(0).normal(size=150)
    model = RegressionKriging(LinearRegression()).fit(landscape.X, y)
    assert not model.has_spatial_structure_
    assert np.ptp(model.predict_components(landscape.grid)["residual"]) == 0


def test_a_frozen_trend_only_predicts(landscape):
    columns = ["covariate_2", "covariate_1"]
    trend = LinearRegression().fit(landscape.grid[columns], landscape.truth)
    model = RegressionKriging(FrozenEstimator(trend), trend_weight=1, random_state=0)
    model.fit(landscape.X, landscape.y)
    assert_allclose(model.residuals_, landscape.y - trend.predict(landscape.X[columns]))


@pytest.mark.parametrize(
    "trend",
    [
        FOREST,
        make_pipeline(StandardScaler(), Ridge()),
        make_pipeline(sksoil.CorrelationSelector(), FOREST),
        make_pipeline(
            make_column_transformer((OneHotEncoder(), ["soil"]), remainder="passthrough"), Ridge()
        ),
        HistGradientBoostingRegressor(max_iter=20, learning_rate=0.3),
        GridSearchCV(Ridge(), {"alpha": [0.1, 10]}, cv=3),
        sksoil.UniversalKriging(Variogram("exponential", 0.5, 100, 0.5)),
    ],
    ids=lambda trend: type(trend).__name__,
)
def test_any_trend_can_use_text_columns(landscape, trend):
    peat = np.random.default_rng(0).uniform(size=150) < 0.4
    X = landscape.X.assign(soil=np.where(peat, "peat: wet, [deep]", "sand"))
    model = RegressionKriging(trend).fit(X, landscape.y + 8 * peat)
    effect = model.predict(X.assign(soil="peat: wet, [deep]")) - model.predict(
        X.assign(soil="sand")
    )
    assert effect.mean() == pytest.approx(8, abs=1)
    with pytest.warns(UserWarning, match="classes that fit did not see: 'marl'"):
        assert np.isfinite(model.predict(X.assign(soil="marl"))).all()


def test_an_identifier_is_no_covariate(landscape):
    X = landscape.X.assign(code=[f"site {i}" for i in range(150)])
    with pytest.raises(ValueError, match="'code' has 150 different values"):
        RegressionKriging().fit(X, landscape.y)


@pytest.mark.parametrize("shown", [False, True])
def test_the_trend_sees_coordinates_only_on_request(landscape, shown):
    model = RegressionKriging(Ridge(), trend_coords=shown).fit(landscape.X, landscape.y)
    assert list(model.trend_.feature_names_in_) == list(landscape.X.columns[0 if shown else 2 :])


def test_the_default_parts_can_be_tuned():
    model = RegressionKriging().set_params(trend__min_samples_leaf=7, kriging__n_neighbors=9)
    assert (model.trend.min_samples_leaf, model.kriging.n_neighbors) == (7, 9)


def test_pykrige_as_the_kriging(landscape):
    model = RegressionKriging(FOREST, sksoil.PyKrigeRegressor("exponential")).fit(
        landscape.X, landscape.y
    )
    assert model.score(landscape.grid, landscape.truth) > 0.6


@pytest.mark.parametrize("cv", [GroupKFold(3), sksoil.SpatialKFold(3)], ids=type)
def test_a_searching_trend_gets_groups_and_locations_for_its_folds(landscape, cv):
    model = RegressionKriging(GridSearchCV(Ridge(), {"alpha": [1, 1e9]}, cv=cv))
    model.fit(landscape.X, landscape.y, groups=np.arange(150) // 2)
    assert model.trend_.best_params_ == {"alpha": 1}
    assert "x" not in model.trend_.feature_names_in_


def test_a_gap_that_no_sample_had_is_not_passed_over_in_silence(landscape):
    model = RegressionKriging(FOREST).fit(landscape.X, landscape.y)
    with pytest.warns(UserWarning, match="3 rows have no value in 'covariate_1'"):
        model.predict(landscape.X[:3].assign(covariate_1=np.nan))


def test_nothing_is_negative_if_no_sample_is(landscape):
    X, grid = landscape.X, landscape.grid[::9]
    y = np.maximum(landscape.y - np.quantile(landscape.y, 0.7), 0)
    model = RegressionKriging(LinearRegression(), random_state=0).fit(X, y)
    free = RegressionKriging(LinearRegression(), bounds=None, random_state=0).fit(X, y)
    prediction, std = model.predict(grid, return_std=True)
    assert free.predict(grid).min() < 0
    assert_allclose(prediction, free.predict(grid).clip(0))
    assert_allclose(model.predict_components(grid).sum(axis=1), prediction, atol=1e-12)
    limits = prediction[:, None] + np.outer(std, [-1.6448536, 1.6448536])
    assert_allclose(model.predict_interval(grid), limits.clip(0), atol=1e-6)
    simulated = model.simulate(grid, 400, random_state=0)
    assert simulated.min() == 0
    assert np.mean(simulated > limits[:, 1:]) == pytest.approx(0.05, abs=0.01)
    assert model.describe().bounds == (0, np.inf)
    assert model.fit(X, y - 0.01).predict_interval(grid).min() < -0.1
    assert model.set_params(bounds=(0, y.max())).fit(X, y).predict_interval(grid).max() <= y.max()
