"""Spatial splitters inside the selectors that hand them bare arrays."""

from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import RFECV, SelectFromModel, SequentialFeatureSelector
from sklearn.linear_model import LassoCV, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import sksoil
from sksoil.datasets import make_landscape

SURVEY = make_landscape(80, shape=(30, 30), n_covariates=3, random_state=1)
X, Y = SURVEY.X, SURVEY.y
PLACES, COVARIATES = X[["x", "y"]], X.drop(columns=["x", "y"])
SELECTORS = {
    "RFECV": lambda cv: RFECV(Ridge(), cv=cv),
    "LassoCV": lambda cv: SelectFromModel(LassoCV(cv=cv, tol=1e-2)),
    "forward": lambda cv: SequentialFeatureSelector(Ridge(), n_features_to_select=1, cv=cv),
}
each_selector = pytest.mark.parametrize("selector", SELECTORS.values(), ids=list(SELECTORS))
each_coords = pytest.mark.parametrize("coords", ["auto", ("x", "y"), (0, 1)], ids=str)


class Checked(sksoil.SpatialKFold):
    """Demands the folds that the rows' true coordinates give, and notes how many rows it split."""

    sizes: ClassVar[set] = set()

    def split(self, table, y=None, groups=None):
        rows = [np.flatnonzero(value == Y).item() for value in np.ravel(y)]
        expected = sksoil.SpatialKFold(self.n_splits).split(PLACES.iloc[rows])
        splits = list(super().split(table, y, groups))
        for (_, test), (_, right) in zip(splits, expected, strict=True):
            assert_array_equal(test, right)
        self.sizes.add(len(rows))
        return iter(splits)


@pytest.fixture(autouse=True)
def sizes():
    Checked.sizes.clear()
    return Checked.sizes


@each_selector
@pytest.mark.parametrize(
    "locations", [X, PLACES, PLACES.to_numpy(), PLACES.set_axis(["s1", "s2"], axis=1)]
)
def test_locations_stand_in_for_the_coordinates(selector, locations, sizes):
    selector(Checked(3, locations=locations)).fit(COVARIATES, Y)
    assert sizes == {80}


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: sksoil.KNNDM(SURVEY.grid, **options),
        lambda **options: sksoil.BufferedLeaveOneOut(100, **options),
    ],
)
def test_the_other_splitters_take_locations(make):
    found = LassoCV(cv=make(locations=PLACES)).fit(COVARIATES, Y)
    expected = LassoCV(cv=list(make().split(X))).fit(COVARIATES, Y)
    assert_allclose(found.mse_path_, expected.mse_path_)


@each_selector
@each_coords
def test_on_covariates_gives_each_fold_its_locations(selector, coords, sizes):
    model = make_pipeline(sksoil.OnCovariates(selector(Checked(3, coords=coords))), Ridge())
    cross_val_score(model, X, Y, cv=2, error_score="raise")
    assert sizes == {40}


@each_selector
@each_coords
def test_evaluate_gives_each_fold_its_locations(selector, coords, sizes):
    model = make_pipeline(sksoil.DropCoordinates(), selector(Checked(3, coords=coords)), Ridge())
    sksoil.evaluate(model, X, Y, cv=KFold(2))
    assert sizes == {40}


@pytest.mark.parametrize(
    "trend",
    [
        lambda cv: RFECV(Ridge(), cv=cv),
        lambda cv: LassoCV(cv=cv),
        lambda cv: make_pipeline(SELECTORS["forward"](cv), Ridge()),
        lambda cv: make_pipeline(GridSearchCV(Ridge(), {}, cv=cv)),
    ],
)
@pytest.mark.parametrize("coords", ["auto", (0, 1)], ids=str)
def test_a_trend_splits_on_the_coordinates_that_it_does_not_see(trend, coords, sizes):
    sksoil.RegressionKriging(trend(Checked(2, coords=coords))).fit(X, Y)
    assert 80 in sizes


@each_selector
def test_a_splitter_without_the_right_locations_refuses(selector):
    with pytest.raises(ValueError, match="inside OnCovariates"):
        selector(sksoil.SpatialKFold(3)).fit(COVARIATES, Y)
    for coords in ("auto", (0, 1)):
        cv = sksoil.SpatialKFold(3, locations=PLACES, coords=coords)
        with pytest.raises(ValueError, match=r"locations of 80 rows|X has 1 feature"):
            selector(cv).fit(COVARIATES[:40], Y[:40])


def test_positions_still_count_where_they_hold_the_coordinates(sizes):
    LassoCV(cv=Checked(3, locations=PLACES, coords=(0, 1))).fit(X[:40], Y[:40])
    assert sizes == {40}


def test_forward_selection_keeps_the_coordinates():
    y = Y + 10 * X["covariate_2"]
    forward = SELECTORS["forward"](sksoil.SpatialKFold(3))
    model = make_pipeline(sksoil.OnCovariates(forward), sksoil.UniversalKriging()).fit(X, y)
    kept = ["x", "y", "covariate_2"]
    assert list(model[-1].feature_names_in_) == kept
    expected = sksoil.UniversalKriging().fit(X[kept], y).predict(SURVEY.grid[kept])
    found = sksoil.predict_raster(model, SURVEY.rasters)["prediction"]
    assert_allclose(found.to_numpy().ravel(), expected, rtol=1e-5, atol=1e-5)
