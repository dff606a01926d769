"""Cokriging, blocks, depth and simulation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyproj
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sksoil
from sksoil import CoKriging, Coregionalization, OrdinaryKriging, UniversalKriging, Variogram
from sksoil.datasets import make_landscape

KINDS = ["cokriging", "cokriging_block", "block", "universal_block", "offsets", "depth"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["Sph", "Exp"])
@pytest.mark.parametrize("neighbours", [0, 20])
def test_equal_to_gstat(reference, kind, name, neighbours):
    own = Variogram(name, 0.8, 300, 0.1)
    joint = Coregionalization(name, [[0.8, -1.9], [-1.9, 6]], 300, [[0.1, -0.05], [-0.05, 0.3]])
    model = {
        "cokriging": CoKriging(reference("secondary"), joint),
        "cokriging_block": CoKriging(reference("secondary"), joint, block=(80, 50)),
        "block": OrdinaryKriging(own, block=(80, 50)),
        "universal_block": UniversalKriging(own, block=(80, 50)),
        "offsets": OrdinaryKriging(own, block=[(x, y) for x in (-40, 0, 40) for y in (-15, 15)]),
        "depth": OrdinaryKriging(replace(own, depth_range=0.5), depth="b"),
    }[kind].set_params(n_neighbors=neighbours or None)
    samples, targets = reference("samples"), reference("targets")
    mean, std = model.fit(samples[targets.columns], samples["z"]).predict(targets, return_std=True)
    expected = reference("gstat_extensions").query(
        "kind == @kind and model == @name and neighbours == @neighbours"
    )
    assert_allclose(np.c_[mean, std**2], expected[["mean", "variance"]], rtol=0, atol=1e-8)


@pytest.mark.parametrize("geographic", [False, True])
@pytest.mark.parametrize("neighbours", [None, 30])
@pytest.mark.parametrize("degree", [1, 2])
def test_a_block_is_the_mean_of_its_points_on_a_curved_surface(degree, neighbours, geographic):
    random = np.random.default_rng(0)
    # Two clusters of 30, so that all points of a block have the same neighbours.
    places = random.uniform(0, 1000, (60, 2)) + np.repeat([[0, 0], [9000, 4000]], 30, axis=0)
    east, north = places.T / 300
    y = east**2 - 2 * north**2 + 3 * east * north + random.normal(0, 0.3, 60)
    centres = np.array([[500.0, 400], [9400, 4600]])
    offsets = np.array([[-100, -150], [300, 200], [50, -20]])  # not centred, and tilted

    def table(metres, steps=(0, 0)):
        if not geographic:
            return pd.DataFrame(metres + steps, columns=["x", "y"])
        sphere = pyproj.Geod(a=6371008.8, f=0)
        lon, lat = (metres / 1e5 + [10, 60]).T
        bearing, length = np.degrees(np.arctan2(*steps)), np.hypot(*steps)
        lon, lat, _ = sphere.fwd(lon, lat, np.full(len(lon), bearing), np.full(len(lon), length))
        return pd.DataFrame({"lon": lon, "lat": lat})

    model = UniversalKriging(Variogram("Exp", 1, 300, 0.1), degree=degree, n_neighbors=neighbours)
    model.fit(table(places), y)
    expected = np.mean([model.predict(table(centres, steps)) for steps in offsets], axis=0)
    model.set_params(block=offsets).fit(table(places), y)
    assert_allclose(model.predict(table(centres)), expected, atol=1e-4)


def test_a_block_in_degrees_is_in_metres(landscape):
    X, grid = landscape.X[["x", "y"]], landscape.grid[["x", "y"]][::50]
    projection = pyproj.Proj(proj="aeqd", lat_0=65, lon_0=180, R=6371008.8)

    def in_degrees(table):
        return pd.DataFrame(
            np.transpose(projection(*(table - X.mean()).T.to_numpy(), inverse=True)),
            columns=["lon", "lat"],
        )

    model = OrdinaryKriging(landscape.variogram, block=(400, 50))
    expected = model.fit(X, landscape.y).predict(grid, return_std=True)
    found = model.fit(in_degrees(X), landscape.y).predict(in_degrees(grid), return_std=True)
    assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("collocated", [False, True])
def test_fitted_cokriging_beats_kriging(collocated):
    survey = make_landscape(
        440, trend_std=0, variogram=Variogram("exponential", 1, 300, 0.05), random_state=0
    )
    X, y = survey.X[["x", "y"]], survey.y
    noise = np.random.default_rng(0).normal(0, 5, len(y))
    secondary = X.assign(w=500 - 30 * survey.truth[survey.sampled_cells] + noise)[
        0 if collocated else 40 :
    ]
    model, grid = CoKriging(secondary).fit(X[:40], y[:40]), survey.grid[["x", "y"]]
    assert model.coregionalization_.correlation < -0.85
    alone = OrdinaryKriging().fit(X[:40], y[:40])
    assert model.score(grid, survey.truth) > alone.score(grid, survey.truth) + 0.2


@pytest.mark.parametrize("neighbours", [None, 20])
def test_an_unrelated_secondary_changes_nothing(reference, neighbours):
    samples, targets = reference("samples"), reference("targets")[["x", "y"]]
    joint = Coregionalization("Exp", [[0.8, 0], [0, 6]], 300, [[0.1, 0], [0, 0.3]])
    found, expected = (
        model.set_params(n_neighbors=neighbours)
        .fit(samples[["x", "y"]], samples["z"])
        .predict(targets, True)
        for model in (CoKriging(reference("secondary"), joint), OrdinaryKriging(joint.variogram(0)))
    )
    assert_allclose(found, expected, atol=1e-8)


def test_an_invalid_coregionalization_is_refused():
    with pytest.raises(ValueError, match=r"c \* c at most a \* b"):
        Coregionalization("Exp", [[1, 3], [3, 4]], 100)


@pytest.mark.parametrize("n_profiles", [70, 150])
def test_the_depth_range_is_recovered(n_profiles):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(0, 1000, (n_profiles, 2)).repeat(5, axis=0), columns=["x", "y"])
    X["depth"] = np.tile([2.5, 10, 22.5, 45, 80], n_profiles)
    scaled = (X / [150, 150, 40]).to_numpy()
    covariance = np.exp(-np.linalg.norm(scaled[:, None] - scaled, axis=2)) + 0.05 * np.eye(len(X))
    y = np.linalg.cholesky(covariance) @ random.normal(size=len(X))
    fitted = OrdinaryKriging("exponential", depth="depth").fit(X, y).variogram_
    assert 0.5 < fitted.depth_range / 40 < 1.6
    assert 0.6 < fitted.range / 150 < 1.6
    for train, test in sksoil.SpatialKFold().split(X):
        assert not set(train // 5) & set(test // 5)


@pytest.mark.parametrize(
    "model",
    [
        OrdinaryKriging(Variogram("exponential", 0.5, 150, 0.1)),
        OrdinaryKriging(Variogram("spherical", 0.5, 400, 0.1), n_neighbors=12, include_noise=False),
        OrdinaryKriging(Variogram("gaussian", 0.5, 150, 0.1)),
        OrdinaryKriging(Variogram("nugget", 0, 0, 0.3)),
        sksoil.SimpleKriging(Variogram("exponential", 0.5, 300, 0, angle=30, ratio=0.4), mean=9),
        UniversalKriging(),
        sksoil.RegressionKriging(random_state=0),
    ],
)
def test_simulations_have_the_kriging_mean_and_deviation(model, landscape):
    mean, std = model.fit(landscape.X, landscape.y).predict(landscape.grid, return_std=True)
    simulated = model.simulate(landscape.grid, 1000, random_state=0)
    assert (np.abs(simulated.mean(axis=1) - mean) < 5 * std / 1000**0.5 + 1e-4).all()
    assert_allclose(simulated.std(axis=1), std, rtol=0.12, atol=1e-4)
    assert simulated.var(axis=1).mean() == pytest.approx(np.mean(std**2), rel=0.02)


def test_simulations_have_the_variogram():
    variogram, grid = Variogram("exponential", 1, 200, 0.2), make_landscape(random_state=0).grid
    far = pd.DataFrame({"x": [0.0, 1], "y": [0.0, 0]})
    model = sksoil.SimpleKriging(variogram, mean=0).fit(far, [0, 0])
    fields = model.simulate(grid[["x", "y"]], 200, random_state=0).reshape(100, 100, -1)
    for lag in (1, 2, 5, 15, 40):
        found = (
            np.mean(
                (fields[lag:] - fields[:-lag]) ** 2
                + (fields[:, lag:] - fields[:, :-lag]).swapaxes(0, 1) ** 2
            )
            / 4
        )
        assert found == pytest.approx(variogram(30 * lag), rel=0.03)


def test_simulated_rasters(landscape, tmp_path):
    model = sksoil.TransformedRegressor(OrdinaryKriging()).fit(landscape.X, np.exp(landscape.y))
    path = sksoil.simulate_raster(model, landscape.rasters, tmp_path / "a.tif", 3, random_state=0)
    model.estimator_.set_params(n_jobs=2)
    assert_array_equal(
        sksoil.extract(path, landscape.grid).iloc[:, 2:], model.simulate(landscape.grid, 3, 0)
    )
    with pytest.raises(ValueError, match="coarser grid"):
        sksoil.simulate_raster(model, landscape.rasters, n_simulations=10**6)


def test_a_useless_or_misplaced_secondary(meuse):
    X, y, grid = (
        meuse.samples[["x", "y"]],
        np.log(meuse.samples["zinc"]),
        meuse.grid[["x", "y"]][::8],
    )
    smooth = grid.assign(w=np.sin(grid["y"] / 1500))
    scores = [
        m.fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for m in (CoKriging(smooth), OrdinaryKriging())
    ]
    assert scores[0] > scores[1] - 0.03
    with pytest.raises(ValueError, match="apart from them"):
        CoKriging(smooth.assign(x=smooth["x"] + 5e5)).fit(X, y)
    with pytest.raises(ValueError, match="regional_mean"):
        sksoil.TransformedRegressor(OrdinaryKriging(block=100)).fit(X, y)
