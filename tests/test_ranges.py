import numpy as np
import pytest
import shapely
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import sksoil
from sksoil import RegressionKriging, StepwisePCR, UniversalKriging, predict_raster

NAME = "covariate_1"
FARM = shapely.box(500_300, 5_599_100, 500_900, 5_599_700)


def changed(rasters, change):
    return rasters.assign({NAME: rasters[NAME].copy(data=change(rasters[NAME].to_numpy()))})


def moved(rasters):
    return rasters.assign_coords(x=rasters["x"] + 90_000)


@pytest.mark.parametrize(
    "model",
    [
        sksoil.SoilRegressor(random_state=0),
        UniversalKriging(),
        RegressionKriging(Ridge()),
        sksoil.ConformalRegressor(Ridge()),
        make_pipeline(sksoil.DropCoordinates(), StepwisePCR()),
        make_pipeline(sksoil.CorrelationSelector(), UniversalKriging()),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("change", [lambda v: v * 10_000, lambda v: v + 273.15])
def test_another_unit_is_refused_by_name(landscape, tmp_path, model, change):
    model.fit(landscape.X, landscape.y)
    sampled = f"{landscape.X[NAME].min():.4g} to {landscape.X[NAME].max():.4g}"
    with pytest.raises(ValueError, match=f"'{NAME}' has .* outside the {sampled} .*check_ranges"):
        predict_raster(model, changed(landscape.rasters, change), tmp_path / "map.tif")
    assert not list(tmp_path.iterdir())


def test_zones_simulations_and_reports_refuse_it_too_unless_told(landscape, tmp_path):
    X, y, rasters = landscape.X, landscape.y, changed(landscape.rasters, lambda v: v + 50)
    model = UniversalKriging().fit(X, y)
    for function, *arguments in [
        (predict_raster, rasters),
        (sksoil.regional_mean, rasters, FARM),
        (sksoil.simulate_raster, rasters, None, 2),
        (sksoil.write_report, X, y, rasters, tmp_path / "a.html"),
    ]:
        with pytest.raises(ValueError, match=NAME):
            function(model, *arguments)
        assert function(model, *arguments, check_ranges=False) is not None


def test_a_shrunken_layer_is_refused_but_another_flat_field_is_not(landscape):
    model = UniversalKriging(crs=landscape.crs).fit(landscape.X, landscape.y)
    flat = changed(landscape.rasters, lambda v: v / 100)
    with pytest.raises(ValueError, match=f"{NAME}.*sliver"):
        predict_raster(model, flat)
    assert predict_raster(model, moved(flat))["prediction"].notnull().all()


@pytest.mark.parametrize("model", [UniversalKriging(), StepwisePCR()], ids=type)
@pytest.mark.parametrize("resampling", ["nearest", "bilinear"])
def test_the_samples_own_rasters_are_never_refused(write_raster, model, resampling):
    random = np.random.default_rng(0)
    heights = random.normal(900, 5, (400, 400))
    heights[:20, :20] -= 800  # the one sampled valley
    path = write_raster("dem.tif", heights)
    x, y = random.uniform(30, 550, (2, 30))
    points = sksoil.datasets.make_landscape(30).X.assign(x=500_000 + x, y=5_600_000 - y)
    X = sksoil.extract(path, points, resampling=resampling)
    model.fit(X[["dem"]] if isinstance(model, StepwisePCR) else X, random.normal(size=30))
    upland = shapely.box(505_000, 5_590_000, 505_300, 5_590_300)
    assert predict_raster(model, path, mask=upland)["prediction"].count() == 100
    with pytest.raises(ValueError, match="'dem'"):
        predict_raster(model, write_raster("feet/dem.tif", 3.28 * heights))


@pytest.mark.parametrize(
    "step",
    [
        StandardScaler().set_output(transform="pandas"),
        StandardScaler(),
        FunctionTransformer(lambda table: table * 1e4 + 1e6),
    ],
)
def test_a_pipeline_may_rescale_its_columns(landscape, step):
    rasters = changed(landscape.rasters, lambda v: v + 500)
    X = sksoil.extract(rasters, landscape.X)
    model = make_pipeline(sksoil.DropCoordinates(), step, StepwisePCR()).fit(X, landscape.y)
    assert predict_raster(model, rasters)["prediction"].notnull().all()


def test_a_moved_trend_is_held_to_the_new_fields_samples(landscape):
    trend = StepwisePCR().fit(landscape.X.iloc[:, 2:], landscape.y)
    higher = changed(landscape.rasters, lambda v: v + 50)
    X = sksoil.extract(higher, landscape.X[:20])
    local = RegressionKriging(FrozenEstimator(trend), trend_weight=1).fit(X, landscape.y[:20])
    assert predict_raster(local, higher)["prediction"].notnull().all()
    with pytest.raises(ValueError, match=NAME):
        predict_raster(local, landscape.rasters)


def test_ordinary_extrapolation_and_unsampled_depths_are_mapped(landscape):
    low = (landscape.X[NAME] < landscape.X[NAME].quantile(0.3)).to_numpy()
    X = landscape.X[low].assign(depth=np.resize([2.0, 5.0], low.sum()))
    model = sksoil.SoilRegressor(depth="depth", random_state=0).fit(X, landscape.y[low])
    mapped = predict_raster(model, landscape.rasters, depths=[100, 200])
    assert mapped.to_dataarray().notnull().all()
