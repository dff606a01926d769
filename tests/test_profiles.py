import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import sksoil
from sksoil import harmonize_depths
from sksoil._core.tables import as_frame, read_target


def horizons(*rows):
    return pd.DataFrame(rows, columns=["profile", "top", "bottom", "soc"])


@given(
    st.lists(
        st.tuples(st.integers(0, 10), st.integers(4, 60), st.floats(0, 100)), min_size=1, max_size=8
    )
)
@pytest.mark.filterwarnings("ignore:The spline of")
def test_the_spline_keeps_each_horizons_mass(layers):
    gaps, thicknesses, values = np.transpose(layers)
    bottoms = np.cumsum(gaps + thicknesses)
    own = np.column_stack([bottoms - thicknesses, bottoms])
    table = horizons(
        ("before", 0, 9, 1e3),
        *[("p", *d, v) for d, v in zip(own, values, strict=True)],
        ("after", 0, 9, 0),
    )
    found = harmonize_depths(table, "soc", depths=own, smoothing=1e-10).query("profile == 'p'")
    assert_allclose(found["soc"], values, atol=1e-6)


def test_the_spline_minimises_its_criterion():
    """A plain version: least squares over thin slices, with a penalty on their differences."""
    table = horizons((1, 0, 10, 30), (1, 10, 25, 12), (1, 40, 60, 15), (1, 60, 100, 2))
    middles = np.arange(1000) / 10 + 0.05
    inside = (middles > table[["top"]].to_numpy()) & (middles < table[["bottom"]].to_numpy())
    means, slopes = inside / inside.sum(axis=1, keepdims=True), np.diff(np.eye(1000), axis=0)
    curve = np.linalg.solve(
        means.T @ means / 4 + 0.1 * slopes.T @ slopes * 10, means.T @ table["soc"] / 4
    )
    expected = [part.mean() for part in np.split(curve, [50, 150, 300, 600])]
    assert_allclose(harmonize_depths(table, "soc")["soc"], expected, rtol=1e-4)


def test_untidy_profiles_are_accounted_for():
    table = horizons(
        ("litter", -5, 0, 400), ("litter", 0, 30, 20),
        ("crossing", -2, 30, 25),
        ("overlap", 0, 20, 10), ("overlap", 10, 30, 20),
        ("gap", 20, 30, 6), ("gap", 0, 10, 10),
        ("inverted", 30, 0, 5), ("flat", 10, 10, 5), (None, 0, 30, 5),
        ("coded", 0, 30, -9999), ("open", 0, np.nan, 5), ("shallow", 0, 10, 5),
    )  # fmt: skip
    found, report = harmonize_depths(
        table, "soc", depths=[0, 30], method="mean", return_report=True
    )
    assert dict(zip(found["profile"], found["soc"], strict=True)) == {
        "litter": 20,
        "crossing": 25,
        "overlap": 15,
        "gap": 8,
    }
    assert report.query("action == 'dropped'")["row"].tolist() == [0, 7, 8, 9, 10, 11]
    assert report.query("row == 4")["problem"].item() == "an overlap with the horizon above"
    assert report.query("row == 5")["problem"].item() == "a gap above it"
    with pytest.warns(UserWarning, match="1 with inverted depths"):
        harmonize_depths(table, "soc")


def test_nothing_is_made_up_or_impossible():
    table = horizons((1, 0, 5, 90), (1, 5, 10, 1), (1, 10, 65, 0.5))
    found = harmonize_depths(table, "soc")
    assert found["bottom"].max() == 60
    free = harmonize_depths(table, "soc", bounds=None)["soc"]
    assert free.min() < 0
    assert_allclose(found["soc"], free.clip(0))
    assert_allclose(harmonize_depths(table, "soc", bounds=(None, 50))["soc"], free.clip(None, 50))
    assert_allclose(harmonize_depths(table.eval("soc = soc - 1"), "soc")["soc"], free - 1)
    with pytest.raises(ValueError, match="in cm"):
        harmonize_depths(horizons((1, 0, 0.3, 5)), "soc")


def test_carbon_units():
    assert sksoil.carbon_stock(20, 1.3, 30, 0.1, unit="g/kg") == pytest.approx(70.2)
    assert_allclose(sksoil.carbon_stock([2, np.nan], 1.3, 30, unit="%"), [78, np.nan])
    stored = np.ma.masked_less(np.array([400, -9999], "int16"), 0)
    assert_allclose(sksoil.carbon_stock(stored, 1, 100, unit="g/kg"), [4000, np.nan])
    assert sksoil.organic_matter(1) == 1.724
    assert sksoil.organic_carbon(3.448) == pytest.approx(2)
    with pytest.raises(ValueError, match="bulk_density must be in g/cm³"):
        sksoil.carbon_stock(20, 1300, 30, unit="g/kg")
    with pytest.raises(ValueError, match="stones must be a share"):
        sksoil.carbon_stock(20, 1.3, 30, 15, unit="g/kg")


def test_usda_classes():
    points = {
        (92, 5, 3): "sand", (82, 12, 6): "loamy sand", (65, 25, 10): "sandy loam",
        (48, 47, 5): "sandy loam", (40, 40, 20): "loam", (20, 65, 15): "silt loam",
        (7, 88, 5): "silt", (60, 13, 27): "sandy clay loam", (33, 34, 33): "clay loam",
        (10, 57, 33): "silty clay loam", (52, 7, 41): "sandy clay", (7, 47, 46): "silty clay",
        (20, 20, 60): "clay", (np.nan, 20, 60): None,
    }  # fmt: skip
    assert sksoil.texture_class(*np.transpose(list(points))).tolist() == list(points.values())


def textures(table, seed):
    logs = table.iloc[:, 2:5].to_numpy() * 0.7 + np.random.default_rng(seed).normal(
        0, 0.4, (len(table), 3)
    )
    shares = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
    return pd.DataFrame(np.round(100 * shares), columns=["CLYPPT", "Sand_%", "silt"])


@pytest.mark.parametrize("estimator", [LinearRegression(), sksoil.UniversalKriging()])
def test_texture_sums_to_100_with_limits_that_cover(estimator, landscape):
    X, grid = landscape.grid[::7], landscape.grid
    y, new = textures(X, 0), textures(grid, 1).to_numpy()
    y.iloc[0] = [0, 70, 30]
    model = sksoil.TextureRegressor(estimator).fit(X, y)
    found, limits = model.predict(grid), model.predict_interval(grid)
    assert_allclose(found.sum(axis=1), 100)
    assert_allclose(found.mean(axis=0), new.mean(axis=0), atol=1.5)
    assert 0 < limits.min() < limits.max() < 100
    assert_allclose(
        ((limits[..., 0] <= new) & (new <= limits[..., 1])).mean(axis=0), 0.9, atol=0.05
    )


@pytest.mark.parametrize("has_pure_sand", [False, True])
def test_texture_limits_reach_absent_fractions(has_pure_sand):
    random = np.random.default_rng(0)
    X = random.normal(size=(3300, 1))
    fines = 0.8 * X + 0.6 * random.normal(size=(3300, 2))
    silt = 20 * np.exp(0.2 * fines[:, 0]) * (fines[:, 0] > -0.7 if has_pure_sand else 1)
    clay = np.maximum(8 * (fines[:, 1] + 0.5), 0)
    y = np.column_stack([100 - silt - clay, silt, clay])
    model = sksoil.TextureRegressor(LinearRegression(), random_state=0).fit(X[:300], y[:300])
    lower, upper = np.moveaxis(model.predict_interval(X[300:]), 2, 0)
    covered = ((lower <= y[300:]) & (y[300:] <= upper)).mean(axis=0)
    assert_allclose(covered, 0.91, atol=0.06)
    assert (upper.max() == 100) == has_pure_sand


def test_texture_maps(landscape, tmp_path):
    model = sksoil.TextureRegressor(LinearRegression()).fit(landscape.X, textures(landscape.X, 0))
    maps = sksoil.predict_raster(model, landscape.rasters, coverage=0.9)
    assert list(maps)[:4] == ["prediction_clay", "prediction_sand", "prediction_silt", "lower_clay"]
    folder = sksoil.predict_raster(model.as_classifier(), landscape.rasters, tmp_path / "usda")
    codes = sksoil.extract(folder / "class_1.tif", landscape.grid)["class_1"].astype(int)
    clay, sand, silt = model.predict(landscape.grid).T
    labels = pd.read_csv(folder / "classes.csv")["label"]
    assert labels[codes].tolist() == sksoil.texture_class(sand, silt, clay).tolist()
    with pytest.raises(ValueError, match="sum to about 100, as most do; at position 2 "):
        model.fit(
            landscape.X, textures(landscape.X, 0).mul(np.where(np.arange(150) == 2, 0.5, 1), axis=0)
        )


class SandOnly(sksoil.TextureRegressor):
    """Lets scikit-learn's checks, whose y has one column, reach the texture model."""

    def fit(self, X, y):
        sand = 50 + 40 * np.tanh(read_target(y, len(as_frame(X))) / 50)
        return super().fit(X, np.column_stack([sand, 95 - sand, np.full(len(sand), 5)]))

    def predict(self, X):
        return 50 * np.arctanh((super().predict(X)[:, 0].clip(11, 89) - 50) / 40)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = False, True
        return tags


@parametrize_with_checks([SandOnly(LinearRegression(), random_state=0)])
@pytest.mark.filterwarnings("default")
def test_texture_passes_scikit_learns_checks(estimator, check):
    check(estimator)
