"""A second table means the same in any CRS, whoever reads it."""

import geopandas
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import sksoil
from sksoil.datasets import make_landscape

SURVEY = make_landscape(40, shape=(20, 20), n_covariates=2, random_state=0)


def as_points(table):
    points = geopandas.points_from_xy(table["x"], table["y"], crs=32631)
    return geopandas.GeoDataFrame(table.drop(columns=["x", "y"]), geometry=points)


X, CELLS = as_points(SURVEY.X), as_points(SURVEY.grid[::3])


def cokriging(cells):
    joint = sksoil.Coregionalization("Exp", [[1, 0.8], [0.8, 1]], 90, [[0.2, 0], [0, 0.1]])
    return sksoil.CoKriging(cells, joint, column="covariate_1").fit(X, SURVEY.y).predict(X)


def domain(cells):
    return sksoil.KNNDM(cells).distances(X)["distance"]


def components(cells):
    return sksoil.StepwisePCR(landscape=cells).fit(X, SURVEY.y).predict(X)


def background(cells):
    model = sksoil.RegressionKriging(Ridge()).fit(X, SURVEY.y)
    return sksoil.explain(model, X[:2], cells, n_background=4).base_values


@pytest.mark.parametrize("read", [cokriging, domain, components, background])
def test_a_second_table_is_reprojected(read):
    assert_allclose(read(CELLS.to_crs(4326)), read(CELLS), atol=1e-3)


def test_points_in_a_known_crs_win_over_columns_named_like_the_samples():
    cells = CELLS.to_crs(3857)
    cells = cells.assign(x=cells.geometry.x, y=cells.geometry.y)
    found = sksoil.KNNDM(cells, crs=32631).distances(SURVEY.X)["distance"]
    assert_allclose(np.sort(found), np.sort(domain(CELLS)), atol=1e-3)
