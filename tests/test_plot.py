import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, Ridge

import sksoil
from sksoil import plot


@pytest.fixture(autouse=True)
def draw_and_close():
    yield
    plt.gcf().canvas.draw()
    plt.close("all")


def texts(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.findobj(plt.Text)]


def test_variogram_shows_the_fitted_curve_per_direction(landscape):
    model = sksoil.OrdinaryKriging(anisotropy=True).fit(landscape.X, landscape.y)
    lines = plot.variogram(model).lines
    assert len(lines) == 2
    assert any(np.allclose(model.variogram_(line.get_xdata()), line.get_ydata()) for line in lines)


def test_folds_show_every_sample(landscape):
    for fold in (None, 1):
        ax = plot.folds(sksoil.SpatialKFold(buffer=100), landscape.X, fold=fold)
        assert sum(len(series.get_offsets()) for series in ax.collections) == 150


def test_map_furniture(meuse, write_raster):
    ax = plot.map(meuse.rasters, "dist", samples=meuse.samples, label=r"$\cost$")
    assert {"1 km", "N"} <= set(texts(ax))
    assert_allclose(ax.images[0].get_array().filled(np.nan), meuse.rasters["dist"], rtol=1e-6)
    # A degree of longitude is 56 km here, so a third of the map is 19 km.
    degrees = write_raster("a.tif", np.eye(10), cell=0.1, corner=(10, 60.5), crs="EPSG:4326")
    assert "10 km" in texts(plot.map(degrees))


def test_validation_figures(landscape):
    models = {"ridge": Ridge(), "kriging": sksoil.UniversalKriging()}
    result = sksoil.evaluate(models, landscape.X, landscape.y)
    kriged = result.predictions.query("model == 'kriging'")
    points = plot.observed_vs_predicted(result, "kriging").collections[0].get_offsets()
    assert_allclose(points, kriged[["prediction", "observed"]])
    heights = plot.residuals(result).collections[1].get_offsets()[:, 1]
    assert_allclose(heights, kriged["observed"] - kriged["prediction"])
    assert_allclose(
        plot.coverage(result).lines[0].get_xydata()[-1], [0.9, result.summary["picp"]["kriging"]]
    )
    assert set(models) <= set(texts(plot.residual_distribution(result)))
    assert set(models) <= set(texts(plot.score_distribution(result, "r2")))
    bootstrap = sksoil.BootstrapRegressor(Ridge(), 5).fit(landscape.X, landscape.y)
    assert "Ridge" in texts(plot.score_distribution(bootstrap))
    assert "map to sample" in texts(plot.distances(sksoil.KNNDM(landscape.grid), landscape.X))


def test_coefficient_surfaces_share_one_standardised_scale(landscape):
    model = sksoil.GeographicallyWeightedRegressor(60).fit(landscape.X, landscape.y)
    panels = plot.coefficients(model, landscape.rasters).axes[:4]
    assert [ax.get_title() for ax in panels] == list(landscape.rasters)
    assert len({ax.collections[0].get_clim() for ax in panels}) == 1
    scale = landscape.X["covariate_1"].std() / landscape.y.std()
    expected = model.coefficients(landscape.grid)["covariate_1"] * scale
    assert_allclose(panels[0].collections[0].get_array().ravel(), expected, rtol=1e-5)


def test_several_targets_get_a_series_each(landscape):
    y = pd.DataFrame({"low": landscape.y, "high": landscape.y + 100})
    evaluation = sksoil.evaluate({"line": LinearRegression()}, landscape.X, y, cv=3)
    ax = sksoil.plot.observed_vs_predicted(evaluation)
    drawn = {dots.get_label(): dots.get_offsets()[:, 1].mean() for dots in ax.collections}
    assert drawn == pytest.approx({f"line, {name}": mean for name, mean in y.mean().items()})
    ax = sksoil.plot.score_distribution(evaluation)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(drawn)
    (dots,) = sksoil.plot.residuals(evaluation.of_target("high")).collections
    assert dots.get_offsets()[:, 0].min() > 100


@pytest.mark.parametrize("by", ["prediction", "distance"])
def test_local_coverage_rings_the_fifths_that_fail(landscape, by):
    too_small = sksoil.Variogram("exponential", 0.05, 300, 0.01)
    models = {"sure": sksoil.OrdinaryKriging(too_small), "ridge": Ridge()}
    result = sksoil.evaluate(models, landscape.X, landscape.y, coverage=0.8)
    fifths = result.local_coverage[result.local_coverage["by"] == by]
    ax = plot.local_coverage(result, by)
    assert_allclose(ax.lines[0].get_xydata(), fifths[["fifth", "picp"]])
    assert_allclose(ax.lines[1].get_ydata(), 0.8)
    assert len(ax.collections[0].get_offsets()) == fifths["too_narrow"].sum()
