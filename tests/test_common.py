"""The contract, applied to every estimator that the package exports."""

import importlib.util
import inspect
from types import SimpleNamespace

import geopandas
import joblib
import numpy as np
import pandas as pd
import polars
import pyproj
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import sksoil
from sksoil.base import forecast, is_spatial
from sksoil.datasets import make_landscape
from sksoil.testing import CHECKS
from tests.random_tabpfn import CHECKPOINT

SURVEY = make_landscape(70, shape=(30, 30), n_covariates=2, random_state=1)
JOINT = sksoil.Coregionalization("exponential", [[1, 0.8], [0.8, 1]], 90, [[0.2, 0], [0, 0.1]])
FOREST = RandomForestRegressor(12, min_samples_leaf=2, random_state=0)
FIXED = sksoil.Variogram("exponential", 0.5, 60, 0.2)
COMPOSITION = pd.DataFrame({"unit": [-7], "class": [1], "share": [100]})
# The arguments of estimators that need some, or that are slow or only tell half with none.
ARGUMENTS = {
    "BootstrapRegressor": [{"estimator": sksoil.UniversalKriging(FIXED), "n_resamples": 8}],
    "BRNNRegressor": [{"n_init": 1}],
    "CoKriging": [
        {"secondary": SURVEY.grid.assign(w=SURVEY.truth)[["x", "y", "w"]][::23], "variogram": JOINT}
    ],
    "SpectralIndices": [
        {"indices": ["dvi"], "bands": {"red": "covariate_1", "nir": "covariate_2"}}
    ],
    "TextureRegressor": [],  # its y has three columns: see test_profiles.py
    "CNNRegressor": [{"max_epochs": 25}],
    "CubistRegressor": [{"n_committees": 3, "n_neighbors": 3}],
    "DistilledRegressor": [{"estimator": Ridge(), "n_cells": 300, "student": FOREST}],
    "SpatialFeatures": [{"n_neighbors": 2}],
    "TabPFNRegressor": [{"n_estimators": 1, "model_path": CHECKPOINT}],
    "ConformalClassifier": [{"estimator": LogisticRegression()}],
    "ConformalRegressor": [{"estimator": Ridge()}, {"estimator": sksoil.UniversalKriging()}],
    "DSMARTClassifier": [{"composition": COMPOSITION, "unit": 0, "n_realisations": 5}],
    "GeographicalRandomForest": [{"n_estimators": 20}],
    "OnCovariates": [{"transformer": StandardScaler()}],
    "OrdinaryKriging": [{}, {"n_neighbors": 8, "variogram": "spherical"}],
    "RasterSampler": [],  # scikit-learn's random tables lie on no raster: see test_extract.py
    "RegressionKriging": [{"trend": FOREST}, {"trend": Ridge()}],
    "TransformedRegressor": [
        {"estimator": sksoil.UniversalKriging(), "transformation": "box-cox"},
        {"estimator": FOREST},
    ],
}
NEEDS = {"CNNRegressor": "torch", "TabPFNRegressor": "tabpfn"}
EQUIVALENCE = "check_sample_weight_equivalence_on_dense_data"
WEIGHTS_ARE_NOT_REPEATS = {
    EQUIVALENCE: "A weight divides the nugget, whereas "
    "repeated rows are replicates, which tell the variogram that there is no noise."
}
EXPECTED_FAILURES = {
    "OrdinaryKriging": WEIGHTS_ARE_NOT_REPEATS,
    "UniversalKriging": WEIGHTS_ARE_NOT_REPEATS,
    "RegressionKriging": WEIGHTS_ARE_NOT_REPEATS,
    "BootstrapRegressor": WEIGHTS_ARE_NOT_REPEATS,
    "DistilledRegressor": {EQUIVALENCE: "Repeated rows change the random blends of samples."},
    "TransformedRegressor": {
        EQUIVALENCE: "Repeats change a forest's draws, and leave kriging too few locations."
    },
    "DSMARTClassifier": {
        "check_classifiers_classes": "classes_ holds the composition's classes too, not only y's.",
        "check_dtype_object": "The check spoils the id column, and expects an error about numbers.",
    },
    "SoilRegressor": WEIGHTS_ARE_NOT_REPEATS
    | {"check_estimators_pickle": "Covariates may be missing, but it blanks coordinates too."},
    "SpectralIndices": dict.fromkeys(
        ["check_fit_idempotent", "check_fit_check_is_fitted", "check_n_features_in"],
        "Their values are around 100, which is refused as a reflectance.",
    ),
    "TabPFNRegressor": {
        "check_regressors_train": "The tests' random weights know nothing.",
        "check_methods_subset_invariance": "The network works in single precision.",
    },
    "AreaOfApplicability": {
        "check_estimators_nan_inf": "A place with a missing covariate is just not applicable."
    },
}


def expected_failures(estimator):
    if isinstance(estimator, sksoil.ConformalRegressor) and is_spatial(estimator):
        too_few = "The check's 16 rows lie at 4 locations, too few for 5 folds."
        return {
            EQUIVALENCE: "The check's folds train only on replicates of their test rows.",
            "check_sample_weights_shape": too_few,
            "check_sample_weights_not_overwritten": too_few,
        }
    return EXPECTED_FAILURES.get(type(estimator).__name__, {})


def discover():
    absent = [name for name, module in NEEDS.items() if importlib.util.find_spec(module) is None]
    for name in sksoil.__all__:
        member = getattr(sksoil, name)
        if inspect.isclass(member) and issubclass(member, BaseEstimator) and name not in absent:
            for arguments in ARGUMENTS.get(name, [{}]):
                estimator = clone(member(**arguments))
                if "random_state" in estimator.get_params(deep=False):
                    estimator.set_params(random_state=0)
                yield estimator


def with_params(estimator, **params):
    """Set parameters wherever they occur, also in nested estimators."""
    names = {k: k.rpartition("__")[2] for k in estimator.get_params()}
    return clone(estimator).set_params(**{k: params[v] for k, v in names.items() if v in params})


def each(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda e: type(e).__name__)


ESTIMATORS = list(discover())
REGRESSORS = [e for e in ESTIMATORS if is_regressor(e)]
SPATIAL = [e for e in REGRESSORS if is_spatial(e)]
PREDICTORS = [e for e in ESTIMATORS if hasattr(e, "predict")] + [sksoil.TextureRegressor(Ridge())]
TRANSFORMERS = [e for e in ESTIMATORS if hasattr(e, "transform")]

X, Y, GRID = SURVEY.X, SURVEY.y, SURVEY.grid.iloc[::7]


def answers(model, table):
    if forecast(model, table, uncertainty=True).quantiles is None:
        return model.predict(table)[:, None].repeat(3, axis=1)
    return np.column_stack([model.predict(table), sksoil.predict_interval(model, table, 0.8)])


def fitted_answers(estimator, samples=X, targets=GRID, y=Y):
    return answers(clone(estimator).fit(samples, y), targets)


def tolerance(estimator):
    # PyKrige's optimiser stops at a slightly different place in each unit.
    return 1e-2 if isinstance(estimator, sksoil.PyKrigeRegressor) else 1e-6


def rounding(estimator):
    return 1e-4 if isinstance(estimator, sksoil.TabPFNRegressor) else 1e-10  # single precision


def for_arrays(estimator):
    if isinstance(estimator, sksoil.CoKriging):
        estimator = with_params(estimator, secondary=np.random.default_rng(0).normal(size=(9, 3)))
    if isinstance(estimator, sksoil.SpectralIndices):
        return with_params(estimator, bands={"red": 0, "nir": 0})
    return estimator if not is_spatial(estimator) else with_params(estimator, coords=(0, 1))


@parametrize_with_checks(
    [for_arrays(estimator) for estimator in ESTIMATORS],
    expected_failed_checks=expected_failures,
)
@pytest.mark.filterwarnings("default")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each(SPATIAL)
@settings(max_examples=3)
@given(unit=st.sampled_from([1e-3, 3.2808, 100]), shift=st.floats(-1e6, 1e6))
def test_unit_and_origin_do_not_matter(estimator, unit, shift):
    def moved(table):
        return table.assign(x=(table["x"] + shift) * unit, y=(table["y"] - 3 * shift) * unit)

    if isinstance(estimator, sksoil.CoKriging):
        estimator = with_params(estimator, variogram="exponential")
        expected = fitted_answers(estimator)
        estimator.set_params(secondary=moved(estimator.secondary))
        assert_allclose(fitted_answers(estimator, moved(X), moved(GRID)), expected, rtol=1e-6)
        return
    if any(isinstance(value, sksoil.Variogram) for value in estimator.get_params().values()):
        estimator = with_params(estimator, variogram="exponential")
    found = fitted_answers(estimator, moved(X), moved(GRID))
    assert_allclose(found, fitted_answers(estimator), rtol=tolerance(estimator))


@each(PREDICTORS)
@pytest.mark.parametrize("check", CHECKS)
def test_contract(estimator, check):
    survey = SURVEY
    if isinstance(estimator, sksoil.ConformalClassifier):  # its model needs small numbers
        survey = SimpleNamespace(X=X.iloc[:, 2:], y=Y, grid=GRID.iloc[:, 2:])
    if isinstance(estimator, sksoil.DSMARTClassifier):  # it needs a column of map units
        estimator = with_params(estimator, unit="unit")
        survey = SimpleNamespace(X=X.assign(unit=-7), y=Y, grid=GRID.assign(unit=-7))
    check(estimator, survey, rtol=rounding(estimator))


@each([e for e in REGRESSORS if not isinstance(e, sksoil.TabPFNRegressor)])  # it keeps caches
def test_predicting_leaves_the_model_unchanged(estimator):
    model = clone(estimator).fit(X, Y)
    before = joblib.hash(model)
    answers(model, GRID)
    assert joblib.hash(model) == before


@each(REGRESSORS)
def test_n_jobs_does_not_matter(estimator):
    many = pd.concat([SURVEY.grid] * 2)
    threaded = fitted_answers(with_params(estimator, n_jobs=2), targets=many)
    assert_allclose(threaded, fitted_answers(estimator, targets=many), rtol=rounding(estimator))


def as_points(table):
    points = geopandas.points_from_xy(table["x"], table["y"], crs=SURVEY.crs)
    return geopandas.GeoDataFrame(table.drop(columns=["x", "y"]), geometry=points)


@each(SPATIAL)
@pytest.mark.parametrize(
    ("convert", "coords"),
    [
        (lambda table: polars.DataFrame(table.to_dict("list")), "auto"),
        (as_points, "auto"),
        (pd.DataFrame.to_numpy, (0, 1)),
        (lambda table: table.rename(columns={"x": "Easting", "y": "NORTHING"}), "auto"),
        (lambda table: table.add_prefix("remainder__"), "auto"),
        (lambda table: table.rename(columns={"x": "s1", "y": "s2"}), ("s1", "s2")),
    ],
    ids=["polars", "geopandas", "numpy", "case", "prefix", "named"],
)
def test_containers_agree(estimator, convert, coords):
    found = fitted_answers(with_params(estimator, coords=coords), convert(X), convert(GRID))
    assert_allclose(found, fitted_answers(estimator), rtol=1e-10)


@each(SPATIAL)
@pytest.mark.parametrize("longitude", [25, 180])
def test_degrees_give_the_projected_map(estimator, longitude):
    projection = pyproj.Proj(proj="aeqd", lat_0=65, lon_0=longitude, R=6371008.8)

    def in_degrees(table):
        east, north = table["x"] - X["x"].mean(), table["y"] - X["y"].mean()
        lon, lat = projection(east, north, inverse=True)
        return table.assign(x=lon, y=lat).rename(columns={"x": "lon", "y": "lat"})

    expected = fitted_answers(estimator)
    if isinstance(estimator, sksoil.CoKriging):
        estimator = with_params(estimator, secondary=in_degrees(estimator.secondary))
    gaps = fitted_answers(estimator, in_degrees(X), in_degrees(GRID)) - expected
    # Tied neighbours and folds may fall the other way, so single cells can differ.
    assert np.abs(gaps[:, 0]).mean() < 0.01 * Y.std()
    assert np.abs(gaps[:, 1:]).mean() < 0.1 * Y.std()


@each(REGRESSORS)
@pytest.mark.parametrize("difference", [0, 0.5])
def test_replicates_are_harmless(estimator, difference):
    samples, y = pd.concat([X, X[:20]]), np.r_[Y, Y[:20] + difference]
    found = fitted_answers(estimator, samples, pd.concat([GRID, X]), y)
    assert np.isfinite(found).all()
    if not isinstance(estimator, sksoil.TabPFNRegressor):  # its weights are random
        assert np.corrcoef(found[: len(GRID), 0], fitted_answers(estimator)[:, 0])[0, 1] > 0.85


@each([e for e in REGRESSORS if hasattr(e, "predict_interval")])
def test_uncertainty_interface(estimator):
    model = clone(estimator).fit(X, Y)
    quantiles = model.predict_quantiles(GRID, [0.05, 0.3, 0.7, 0.95])
    assert (quantiles[:, 0] < quantiles[:, 3]).all()
    assert_allclose(model.predict_interval(GRID), quantiles[:, [0, 3]])
    assert_array_equal(model.feature_names_in_, X.columns)
    with pytest.raises(ValueError, match="coverage must be a number above 0 and below 1; got 90"):
        model.predict_interval(GRID, 90)
    if "return_std" in inspect.signature(model.predict).parameters:
        mean, std = model.predict(GRID, return_std=True)
        assert_allclose(mean, model.predict(GRID))
        assert_allclose(mean + 1.6448536269514722 * std, quantiles[:, 3])
    if "include_noise" in estimator.get_params():
        smooth = with_params(estimator, include_noise=False).fit(X, Y)
        assert_allclose(smooth.predict(GRID), model.predict(GRID))
        assert (smooth.predict_interval(GRID)[:, 1] <= quantiles[:, 3]).all()


@each(REGRESSORS)
def test_uncertainty_is_seen_through_pipeline_and_search(estimator):
    pipeline = make_pipeline(sksoil.CorrelationSelector(threshold=0), estimator)
    search = GridSearchCV(pipeline, {}, cv=sksoil.SpatialKFold(2)).fit(X, Y)
    assert_allclose(answers(search, GRID), fitted_answers(estimator))


@each(REGRESSORS)
def test_missing_targets_and_reordered_columns_are_refused(estimator):
    with pytest.raises(ValueError, match=r"target y .* 1 of 70 rows, at position 3\b"):
        clone(estimator).fit(X, Y.mask(Y.index == 3))
    with pytest.raises(ValueError, match="same order"):
        clone(estimator).fit(X, Y).predict(X[X.columns[::-1]])


@each(SPATIAL)
def test_missing_coordinates_are_refused(estimator):
    with pytest.raises(ValueError, match=r"coordinate .* at position 5\b"):
        clone(estimator).fit(X.assign(x=X["x"].mask(X.index == 5)), Y)


@each(SPATIAL)
def test_classes_are_frozen_at_fit(estimator):
    def with_soil(table):
        return table.assign(soil=np.where(table["covariate_2"] > 0, "clay", "sand"))

    model, grid = clone(estimator).fit(with_soil(X), Y), with_soil(GRID)
    sand = (grid["soil"] == "sand").to_numpy()
    assert_allclose(
        answers(model, grid[sand].astype({"soil": "category"})), answers(model, grid)[sand]
    )


@each(SPATIAL)
def test_coordinates_alone_are_enough(estimator):
    found = fitted_answers(estimator, X[["x", "y"]], GRID[["x", "y"]])
    assert np.corrcoef(found[:, 0], SURVEY.truth[::7])[0, 1] > 0.3


@each(TRANSFORMERS)
@pytest.mark.parametrize(
    "convert", [pd.DataFrame, as_points, lambda t: polars.DataFrame(t.to_dict("list"))]
)
def test_transformers_return_the_frame_they_describe(estimator, convert):
    table = convert(X.set_axis(X.index + 100))
    transformer = clone(estimator).fit(table, Y)
    result = transformer.transform(table)
    assert list(result.columns) == list(transformer.get_feature_names_out())
    if not isinstance(estimator, sksoil.DropCoordinates):
        assert type(result) is type(table)
        for name in {"x", "y", "geometry"} & set(table.columns):
            assert result[name].equals(table[name])


@each([e for e in TRANSFORMERS if not is_spatial(e)])
def test_transformers_do_not_need_coordinates(estimator):
    assert clone(estimator).fit_transform(X.iloc[:, 2:], Y).shape[0] == len(X)
