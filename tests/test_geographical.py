import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import sksoil
from sksoil import GeographicalGPGAM, GeographicallyWeightedRegressor, GeographicalRandomForest
from sksoil._trees.growing import SmallForest
from sksoil.datasets import make_landscape

COLUMNS = ["x", "y", "a", "b"]
LINEAR_MODELS = [GeographicalGPGAM, GeographicallyWeightedRegressor]
MGCV_CASES = {
    **{name: {"covariance": name} for name in ("spherical", "exponential", "matern32", "matern52")},
    "matern72": {"covariance": 5, "range": 200},
    "power": {"range": 300, "power": 1.5},
    "gcv": {"method": "gcv"},
    "mixed": {"n_knots": {"intercept": 30, "a": 12}, "constant": ["b"]},
}


def varying(n, seed=0):
    """Return X, y and the true coefficients. That of `b` is constant."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(0, 1000, (n, 2)), columns=["x", "y"])
    X["a"], X["b"] = random.normal(2, 1, n), random.normal(0, 1, n)
    truth = pd.DataFrame({"intercept": np.sin(X["x"] / 150), "a": np.cos(X["y"] / 200), "b": 0.5})
    return (
        X,
        truth["intercept"] + (truth * X)[["a", "b"]].sum(axis=1) + random.normal(0, 0.4, n),
        truth,
    )


@pytest.mark.parametrize("case", MGCV_CASES)
def test_gpgam_equals_mgcv(reference, case):
    table = reference("varying_samples")
    X = table[[*COLUMNS, "soil"] if case == "mixed" else COLUMNS]
    model = GeographicalGPGAM(20, "exponential", "max", include_noise=False).set_params(
        **MGCV_CASES[case]
    )
    model.fit(X[:250], table["z"][:250])
    slopes = [frame["a"] for frame in model.coefficients(X[250:], return_std=True)]
    found = np.column_stack([*model.predict(X[250:], return_std=True), *slopes])
    assert_allclose(
        found,
        reference("mgcv_predictions").query("case == @case").iloc[:, 1:],
        rtol=0.003,
        atol=1e-4,
    )
    found = [*model.edf_[["intercept", "a"]], model.edf_.sum(), model.noise_variance_]
    assert_allclose(
        found, reference("mgcv_edf").query("case == @case").iloc[0, 1:].tolist(), rtol=0.003
    )


@pytest.mark.parametrize("kernel", ["bisquare", "gaussian", "exponential"])
@pytest.mark.parametrize("adaptive", [False, True])
def test_gwr_equals_mgwr(reference, kernel, adaptive):
    table, expected = (
        reference("varying_samples"),
        reference("mgwr").query("kernel == @kernel and adaptive == @adaptive"),
    )
    X, y = table[COLUMNS], table["z"][:250]
    model = GeographicallyWeightedRegressor(
        expected["bandwidth"].iloc[0], kernel, adaptive=adaptive
    ).fit(X[:250], y)
    values, errors = model.coefficients(X[:10], return_std=True)
    found = values.join(errors.add_suffix("_std")).assign(
        prediction=model.predict(X[250:]), aicc=model.aicc_, edf=model.edf_
    )
    assert_allclose(found, expected[found.columns], rtol=1e-7, atol=1e-7)
    assert (
        model.set_params(bandwidth="auto").fit(X[:250], y).aicc_ <= expected["aicc"].iloc[0] + 0.5
    )


def test_the_default_gpgam_finds_what_varies_and_its_bands_cover():
    errors, covered, constant = [], [], []
    for seed in range(5):
        X, y, truth = varying(400, seed)
        models = [
            GeographicalGPGAM(),
            GeographicalGPGAM(43, "exponential", "max"),
            GeographicallyWeightedRegressor(),
        ]
        errors.append(
            [np.sqrt(np.mean((m.fit(X, y).coefficients(X) - truth) ** 2)) for m in models]
        )
        values, std = models[0].coefficients(X, return_std=True)
        covered.append(np.mean((values - truth).abs() < 1.96 * std))
        constant.append(models[0].edf_["b"] == 1)
        assert models[0].summary().loc["a", "edf"] > 5
    assert np.argmin(np.mean(errors, axis=0)) == 0
    assert np.mean(covered) > 0.88
    assert sum(constant) >= 4


@pytest.mark.parametrize("model", LINEAR_MODELS)
def test_coefficients_rebuild_the_prediction_and_reach_the_map(model, landscape):
    X, grid = landscape.X.assign(covariate_4=3.0), landscape.grid
    fitted = model().fit(X, landscape.y + (X["x"] - 500_700) / 300 * X["covariate_3"])
    values, errors = fitted.coefficients(grid, return_std=True)
    assert list(values) == ["intercept", *X.columns[2:]]
    assert_allclose(
        values["intercept"] + (values.iloc[:, 1:] * grid.iloc[:, 2:]).sum(axis=1),
        fitted.predict(grid),
    )
    mapped = sksoil.predict_raster(
        fitted, landscape.rasters, bands=["coefficients", "standard_errors"]
    )
    assert_allclose(
        mapped["coefficient_covariate_3"].to_numpy().ravel(), values["covariate_3"], rtol=1e-6
    )
    assert_allclose(
        mapped["standard_error_intercept"].to_numpy().ravel(), errors["intercept"], rtol=1e-6
    )


@pytest.mark.parametrize("model", [*LINEAR_MODELS, GeographicalRandomForest])
def test_replicates_do_not_buy_detail(model):
    X, y, _ = varying(150)
    test_X, test_y, _ = varying(1000, seed=1)
    once, thrice = (
        model().fit(pd.concat([X] * n), np.tile(y, n)).score(test_X, test_y) for n in (1, 3)
    )
    assert thrice > once - 0.03


@pytest.mark.parametrize("model", [*LINEAR_MODELS, GeographicalRandomForest])
def test_a_transect_and_a_constant_target(model):
    X, y, _ = varying(100)
    assert np.isfinite(model().fit(X.assign(y=2 * X["x"]), y).predict(X)).all()
    assert_allclose(model().fit(X, np.full(100, 3.0)).predict(X), 3)


def test_gwr_uses_the_global_coefficient_where_it_has_no_local_one():
    X, y, _ = varying(300)
    X["b"] = np.where(X["x"] > 700, X["b"], 1)
    overall = LinearRegression().fit(X[["a", "b"]], y)
    values, errors = (
        GeographicallyWeightedRegressor(30).fit(X, y).coefficients(X[X["x"] < 300], return_std=True)
    )
    assert_allclose(values["b"], overall.coef_[1])
    assert (errors["b"] > 0).all()
    far = GeographicallyWeightedRegressor(200, adaptive=False).fit(X, y).predict(X.assign(x=1e5))
    assert_allclose(far, overall.predict(X[["a", "b"]]))


@pytest.mark.parametrize("adaptive", [False, True])
def test_gwr_on_many_samples_equals_plain_weighted_least_squares(adaptive):
    X, y, _ = varying(3000)
    model = GeographicallyWeightedRegressor(60, adaptive=adaptive).fit(X, y)
    found = model.coefficients(X)
    for row in range(0, 3000, 300):
        distances = np.hypot(X["x"] - X["x"][row], X["y"] - X["y"][row])
        reach = np.sort(distances)[59] * 1.0000001 if adaptive else 60
        plain = LinearRegression().fit(
            X[["a", "b"]], y, np.maximum(1 - (distances / reach) ** 2, 0) ** 2
        )
        assert_allclose(found.iloc[row], [plain.intercept_, *plain.coef_], atol=1e-8)


def test_gwr_by_cross_validation_chooses_about_the_same():
    X, y, _ = varying(300)
    by_cv, by_aicc = (
        GeographicallyWeightedRegressor(criterion=c).fit(X, y).bandwidth_ for c in ("cv", "aicc")
    )
    assert by_aicc / 2.5 < by_cv <= by_aicc * 1.5


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GeographicalGPGAM(500), "needs as many locations"),
        (GeographicalGPGAM({"slope": 10}), "got 'slope'"),
        (GeographicalGPGAM([10, 10]), "one count for each of 'intercept', 'a', 'b'"),
        (GeographicallyWeightedRegressor(800), "adaptive=False"),
        (GeographicallyWeightedRegressor(2), "pass through every sample"),
        (GeographicalRandomForest(800), "number of locations, up to 100"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*varying(100)[:2])


@pytest.mark.parametrize("seed", range(3))
def test_a_grown_tree_equals_scikit_learns(seed):
    X, y, _ = varying(200, seed)
    X, weights = X.round(1).to_numpy(np.float32), np.random.default_rng(seed).uniform(0.1, 1, 200)
    # With a single unit, the bootstrap draws every row once.
    ours = SmallForest.grow(
        X, y, np.zeros(200), 0, n_trees=1, min_leaf=8, n_tried=4, weights=weights
    )
    theirs = DecisionTreeRegressor(min_samples_leaf=8).fit(X, y, weights)
    assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("n_anchors", ["auto", "all"])
def test_the_geographical_forest_learns_which_covariate_matters_where(n_anchors):
    survey = make_landscape(400, random_state=0)
    random = np.random.default_rng(0)

    def draw(table):
        X = table[["x", "y"]].assign(
            a=random.normal(size=len(table)), b=random.normal(size=len(table))
        )
        return X, np.where(X["x"] < 501_500, X["a"], X["b"])

    (X, y), (grid, truth) = draw(survey.X), draw(survey.grid)
    model = GeographicalRandomForest(n_anchors=n_anchors, n_estimators=30, random_state=0).fit(X, y)
    plain = RandomForestRegressor(30, min_samples_leaf=3).fit(X[["a", "b"]], y)
    assert model.score(grid, truth) > plain.score(grid[["a", "b"]], truth) + 0.25
    assert model.local_weight_ > 0.8
    assert (model.n_anchors_ == 400) == (n_anchors == "all")
    importances = model.local_importances(grid)
    assert_allclose(importances.sum(axis=1), 1)
    assert (
        importances["a"][grid["x"] < 500_700].min()
        > 0.5
        > importances["a"][grid["x"] > 502_300].max()
    )


def test_the_geographical_forest_has_no_seams(landscape):
    model = GeographicalRandomForest(25, 1.0, random_state=0).fit(landscape.X, landscape.y)

    def largest_step(n):
        transect = landscape.X.iloc[[0] * n].assign(x=np.linspace(500_000, 501_500, n))
        return np.abs(np.diff(model.predict(transect))).max()

    assert largest_step(20_000) < largest_step(2000) / 5
    mapped = sksoil.predict_raster(model, landscape.rasters, bands=["importances"])
    expected = model.local_importances(landscape.grid)["covariate_1"]
    assert_allclose(mapped["importance_covariate_1"].to_numpy().ravel(), expected, rtol=1e-6)


def test_nearly_as_many_knots_as_samples_stay_tame_between_them(meuse):
    X, y = meuse.samples[["x", "y", "dist"]], np.log(meuse.samples["zinc"])
    assert (
        sksoil.evaluate(GeographicalGPGAM({"intercept": 115}), X, y, cv=5).summary["rmse"].item()
        < 0.42
    )
