import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose
from rasterio import Affine
from shapely.affinity import affine_transform
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import sksoil
from sksoil._io.grid import Grid
from sksoil._io.vectors import Footprint
from sksoil.datasets import make_landscape

WEST, NORTH = 500_000, 5_600_000
FARM = shapely.box(WEST + 300, NORTH - 900, WEST + 900, NORTH - 300)
# Far enough apart for their errors to be nearly independent.
FIELDS = [
    shapely.box(WEST + east, NORTH - south - 300, WEST + east + 300, NORTH - south)
    for east in (0, 600, 1200)
    for south in (0, 600, 1200)
]


def in_farm(grid):
    return shapely.contains_xy(FARM, grid["x"], grid["y"])


@pytest.mark.parametrize("all_sites", [2000, 10])
def test_a_zone_is_a_block(landscape, monkeypatch, all_sites):
    monkeypatch.setattr("sksoil._gp.zones._ALL_SITES", all_sites)
    model = sksoil.UniversalKriging(landscape.variogram).fit(landscape.X, landscape.y)
    found = sksoil.regional_mean(model, landscape.rasters, FARM).iloc[0]
    cells = landscape.grid[in_farm(landscape.grid)]
    model.set_params(block=(cells - cells.mean())[["x", "y"]]).fit(landscape.X, landscape.y)
    mean, std = model.predict(cells.mean().to_frame().T, return_std=True)
    assert_allclose(
        found[["mean", "std_error"]], [mean[0], std[0]], rtol=1e-5 if all_sites > 10 else 0.02
    )
    assert_allclose(found[["area_ha", "total"]], [36, 36 * mean[0]])


@pytest.fixture(scope="module")
def surveys():
    return [
        make_landscape(120, shape=(50, 50), sampling="regular", random_state=seed)
        for seed in range(8)
    ]


def means_and_truth(model, surveys, *, give_samples=False):
    """Fit the model to each survey, and put each field's true mean beside the estimate."""
    tables = []
    for survey in surveys:
        model.fit(survey.X, survey.y)
        samples = {"X": survey.X, "y": survey.y} if give_samples else {}
        found = sksoil.regional_mean(model, survey.rasters, FIELDS, **samples)
        cells = [shapely.contains_xy(field, survey.grid["x"], survey.grid["y"]) for field in FIELDS]
        tables.append(found.assign(truth=[survey.truth[inside].mean() for inside in cells]))
    return pd.concat(tables)


def assert_honest_errors(found):
    """The z-scores deviate by 1. A doubled error makes that 0.5, and a halved one 2."""
    z_scores = (found["mean"] - found["truth"]) / found["std_error"]
    # A mean of absolute values, as one survey with a poor variogram would rule a mean of squares.
    deviation = np.mean(np.abs(z_scores.to_numpy())) * np.sqrt(np.pi / 2)
    # Kriging takes its fitted variogram for the truth, and so reaches 1.75 on some sets of surveys.
    assert 0.72 < deviation < 1.9


def test_intervals_cover_true_means(surveys):
    found = means_and_truth(sksoil.RegressionKriging(LinearRegression()), surveys)
    assert_honest_errors(found)
    assert_allclose(found["upper"], found["mean"] + 1.645 * found["std_error"], rtol=1e-4)
    assert_allclose(found["lower"], found["mean"] - 1.645 * found["std_error"], rtol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        sksoil.SoilRegressor(),
        sksoil.GeographicalGPGAM(),
        sksoil.GeographicalRandomForest(n_estimators=20),
        sksoil.GAMRegressor(),
        sksoil.TransformedRegressor(sksoil.OrdinaryKriging()),
        sksoil.ConformalRegressor(LinearRegression()),
        sksoil.ConformalRegressor(
            make_pipeline(sksoil.CorrelationSelector(), sksoil.UniversalKriging())
        ),
        sksoil.RegressionKriging(LinearRegression(), sksoil.PyKrigeRegressor()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_any_model(model, landscape, surveys):
    model.fit(landscape.X, landscape.y)
    found = sksoil.regional_mean(model, landscape.rasters, FARM)
    cells = landscape.grid[in_farm(landscape.grid)]
    assert found["mean"].item() == pytest.approx(model.predict(cells).mean())
    assert_honest_errors(means_and_truth(model, surveys))


def test_a_foreign_model_needs_the_samples(landscape, surveys):
    model = LinearRegression().fit(landscape.X, landscape.y)
    with pytest.raises(ValueError, match="X= and y="):
        sksoil.regional_mean(model, landscape.rasters, FARM)
    assert_honest_errors(means_and_truth(model, surveys, give_samples=True))


def test_names_overlaps_another_crs_and_empty_zones(landscape, monkeypatch):
    monkeypatch.setattr("sksoil.raster._zones._TILE_SIDE", 16)
    shapes = [
        FARM,
        FARM.buffer(5000),
        shapely.box(0, 0, 10, 10),
        shapely.box(WEST, NORTH - 300, WEST + 300, NORTH),
    ]
    zones = geopandas.GeoDataFrame(
        {"Farm": ["a", "all", "away", "a"]}, geometry=shapes, crs=landscape.crs
    )
    model = sksoil.OrdinaryKriging().fit(landscape.X, landscape.y)
    with pytest.warns(UserWarning, match="'away' holds no mapped cell"):
        found = sksoil.regional_mean(model, landscape.rasters, zones.to_crs(4326), name="farm")
    assert found["n_cells"].to_dict() == {"a": 500, "all": 2000, "away": 0}
    assert found.loc["all", "mean"] == pytest.approx(model.predict(landscape.grid).mean())


@pytest.mark.parametrize(
    ("crs", "cell", "corner"), [(4326, 0.5, (10, 70)), (3857, 50_000, (1e6, 1e7))]
)
def test_areas_are_true(write_raster, crs, cell, corner):
    path = write_raster("a.tif", np.ones((20, 20)), cell, corner, f"EPSG:{crs}")
    box = shapely.box(corner[0], corner[1] - 20 * cell, corner[0] + 20 * cell, corner[1])
    X = sksoil.domain_points(path, 30)
    model = sksoil.OrdinaryKriging().fit(X, np.arange(30.0))
    outline = geopandas.GeoSeries([box.segmentize(cell / 10)], crs=crs).to_crs(4326).item()
    true = abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(outline)[0]) / 1e4
    assert sksoil.regional_mean(model, path, box)["area_ha"].item() == pytest.approx(true, rel=1e-4)


def test_maps_and_zones_by_depth(landscape, tmp_path):
    X = pd.concat([landscape.X.assign(middle=depth) for depth in (2.0, 20.0, 50.0)])
    y = np.tile(landscape.y, 3) - X["middle"] / 20 + np.random.default_rng(0).normal(0, 0.2, 450)
    model = sksoil.RegressionKriging(LinearRegression(), depth="middle").fit(X, y)
    with pytest.raises(ValueError, match="depths="):
        sksoil.predict_raster(model, landscape.rasters)
    maps = sksoil.predict_raster(model, landscape.rasters, depths=[0, 5, 15])
    assert list(maps) == ["prediction_at_0-5", "prediction_at_5-15"]
    expected = model.predict(landscape.grid.assign(middle=10))
    assert_allclose(maps["prediction_at_5-15"].to_numpy().ravel(), expected, rtol=1e-6)
    sksoil.predict_raster(model, landscape.rasters, tmp_path / "maps", 0.9, depths="standard")
    assert len(list((tmp_path / "maps").iterdir())) == 6
    assert_allclose(
        sksoil.extract(tmp_path / "maps" / "5-15.tif", landscape.grid)["prediction"],
        expected,
        rtol=1e-6,
    )
    found = sksoil.regional_mean(model, landscape.rasters, FARM, depths=[0, 5, 15])
    assert found.loc[(0, "5-15"), "mean"] == pytest.approx(expected[in_farm(landscape.grid)].mean())


def test_a_model_without_coordinates_and_samples_with_more(landscape):
    model = LinearRegression().fit(landscape.X.iloc[:, 2:], landscape.y)
    points = geopandas.points_from_xy(landscape.X["x"], landscape.X["y"], crs=landscape.crs)
    samples = geopandas.GeoDataFrame(
        landscape.X.iloc[:, 2:].assign(twin=landscape.y), geometry=points
    )
    found = [
        sksoil.regional_mean(model, landscape.rasters, FARM, X=X, y=landscape.y)["std_error"]
        for X in (landscape.X, samples.to_crs(4326))
    ]
    assert_allclose(*found, rtol=0.03)


def test_a_transformed_models_error_equals_that_of_its_simulations(landscape):
    model = sksoil.TransformedRegressor(sksoil.OrdinaryKriging()).fit(
        landscape.X, np.exp(landscape.y / 3)
    )
    simulated = model.simulate(landscape.grid[in_farm(landscape.grid)], 2000, 0).mean(axis=0)
    found = sksoil.regional_mean(model, landscape.rasters, FARM).iloc[0]
    assert found["std_error"] == pytest.approx(simulated.std(), rel=0.1)


def test_odd_shapes_keep_their_rows(landscape):
    bow_tie = shapely.Polygon(
        [(WEST, NORTH), (WEST + 600, NORTH - 600), (WEST + 600, NORTH), (WEST, NORTH - 600)]
    )
    shapes = [None, bow_tie, shapely.box(WEST - 300, NORTH - 300, WEST + 300, NORTH)]
    zones = geopandas.GeoDataFrame({"farm": list("abc")}, geometry=shapes, crs=landscape.crs)
    model = sksoil.OrdinaryKriging().fit(landscape.X, landscape.y)
    with pytest.warns(UserWarning, match="Zone 'a' holds no"):
        found = sksoil.regional_mean(model, landscape.rasters, zones, name="farm")
    assert_allclose(found["mapped_share"], [0, 1, 0.5])


def test_plots_count_their_share_of_each_cell(landscape):
    model = sksoil.OrdinaryKriging().fit(landscape.X, landscape.y)
    in_one_cell = shapely.box(WEST + 1, NORTH - 11, WEST + 11, NORTH - 1)
    in_two_cells = shapely.box(WEST + 20, NORTH - 10, WEST + 60, NORTH)
    found = sksoil.regional_mean(model, landscape.rasters, [in_one_cell, in_two_cells])
    first, second = model.predict(landscape.grid[:2])
    assert found["n_cells"].tolist() == [1, 2]
    assert_allclose(found["area_ha"], [0.01, 0.04])
    assert_allclose(found["total"], [0.01 * first, 0.01 * first + 0.03 * second])
    assert_allclose(found["mapped_share"], 1)
    assert (found["std_error"] > 0).all()


@pytest.mark.parametrize("turn", [0, 25])
def test_shares_equal_the_intersection_with_every_cell(turn):
    random = np.random.default_rng(0)
    grid = Grid(Affine.rotation(turn) @ Affine(2, 0, -30, 0, -3, 40), 25, 30, None)
    rows, columns = np.indices((25, 30))
    cells = [
        affine_transform(cell, grid.transform.to_shapely())
        for cell in shapely.box(columns, rows, columns + 1, rows + 1).ravel()
    ]
    blobs = shapely.union_all(shapely.buffer(shapely.points(random.normal(0, 15, (40, 2))), 5))
    tangle = shapely.Polygon(random.normal(0, 20, (15, 2)))
    for polygon in (blobs, tangle, shapely.box(-10, -5, 12, 10), shapely.box(0.1, -50, 0.2, 50)):
        footprint, found = Footprint(polygon, grid), np.zeros((25, 30))
        for window in footprint.windows(7):
            found[window.toslices()] = footprint.shares(window)
        expected = shapely.area(shapely.intersection(cells, shapely.make_valid(polygon))) / 6
        assert_allclose(found.ravel(), expected, atol=2e-6)
