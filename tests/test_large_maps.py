"""Clusters, lazy input, resuming, and a full disk."""

import os
import pickle
import signal
from contextlib import contextmanager
from pathlib import Path

import dask
import geopandas
import joblib
import numpy as np
import pytest
import rasterio
import shapely
from click.testing import CliRunner
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import RandomForestRegressor

import sksoil
from sksoil._io.digest import digest
from sksoil.cli import main

# Dask's own sockets and threads are closed late.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


def read(path):
    with rasterio.open(path) as dataset:
        return dataset.read()


@pytest.fixture(scope="module")
def client():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def model(landscape):
    return sksoil.RegressionKriging(RandomForestRegressor(20), random_state=0).fit(
        landscape.X, landscape.y
    )


class Fragile(RegressorMixin, BaseEstimator):
    """Logs its arrivals and its tiles, and fails once, in the south, if it finds a fuse."""

    def __init__(self, model, folder, kill):
        self.model, self.folder, self.kill = model, folder, kill
        self.feature_names_in_ = model.feature_names_in_

    def __setstate__(self, state):
        super().__setstate__(state)
        self.log("arrivals")

    def log(self, name):
        with Path(self.folder, name).open("a") as file:
            print(os.getpid(), file=file)

    def fit(self, X, y):
        return self

    def predict(self, X):
        if X["y"].max() < 5_599_400 and list(Path(self.folder).glob("fuse")):
            Path(self.folder, "fuse").unlink(missing_ok=True)
            if self.kill:
                os.kill(os.getpid(), signal.SIGKILL)
            raise KeyboardInterrupt
        self.log("tiles")
        return self.model.predict(X)


def test_a_cluster_gives_the_same_results(
    client, model, landscape, covariate_folder, scenes, tmp_path
):
    ours, theirs = (
        read(
            sksoil.predict_raster(
                model, covariate_folder, tmp_path / "a.tif", 0.9, client=c, tile_size=16
            )
        )
        for c in (None, client)
    )
    assert_array_equal(ours, theirs)
    ours, theirs = (
        sksoil.bare_soil_composite(scenes, scale=1e-4, offset=0, client=c, tile_size=8)
        for c in (None, client)
    )
    assert ours.equals(theirs)

    halves = [shapely.box(500_000 + x, 5_598_800, 500_750 + x, 5_600_000) for x in (0, 750)]
    shares = {"CLASS_1": ["a", "b"], "PERC_1": 70, "CLASS_2": "c", "PERC_2": 30}
    geopandas.GeoDataFrame(shares, geometry=halves, crs=landscape.crs).to_file(
        tmp_path / "soil.gpkg"
    )
    for name, options in {"here": [], "there": ["--scheduler", client.scheduler.address]}.items():
        arguments = [
            tmp_path / "soil.gpkg",
            covariate_folder,
            "--realisations",
            5,
            "--out",
            tmp_path / name,
        ]
        CliRunner().invoke(
            main, ["disaggregate", *map(str, arguments), *options], catch_exceptions=False
        )
    assert_array_equal(*(read(tmp_path / name / "probabilities.tif") for name in ("here", "there")))


def test_validation_and_bootstraps_through_joblib(client, landscape):
    def run():
        model = sksoil.BootstrapRegressor(
            sksoil.UniversalKriging(landscape.variogram), 4, random_state=0, n_jobs=-1
        )
        scores = sksoil.evaluate(model.estimator, landscape.X, landscape.y, n_jobs=-1).summary
        return np.r_[scores.iloc[0], model.fit(landscape.X, landscape.y).predict(landscape.X)]

    with client.as_current(), joblib.parallel_config("dask", client=client):
        before = len(client.cluster.scheduler.transition_log)
        found = run()
        assert len(client.cluster.scheduler.transition_log) > before
    with joblib.parallel_config("sequential"):
        assert_allclose(found, run())


def test_a_killed_worker_loses_nothing(client, model, covariate_folder, tmp_path):
    (tmp_path / "fuse").touch()
    found = sksoil.predict_raster(
        Fragile(model, tmp_path, True), covariate_folder, client=client, tile_size=8
    )
    assert not (tmp_path / "fuse").exists()
    assert found.equals(sksoil.predict_raster(model, covariate_folder, tile_size=8))
    arrivals = (tmp_path / "arrivals").read_text().split()
    assert len(arrivals) == len(set(arrivals))
    assert str(os.getpid()) not in (tmp_path / "tiles").read_text().split()


def test_lazy_input_stays_lazy(client, model, landscape):
    with dask.config.set(scheduler=pytest.fail):
        lazy = sksoil.predict_raster(model, landscape.rasters.chunk(20), coverage=0.9, tile_size=20)
    expected = sksoil.predict_raster(model, landscape.rasters, coverage=0.9, tile_size=20)
    assert lazy.compute(scheduler="threads").equals(expected)
    assert lazy.compute(scheduler=client).equals(expected)


def test_resuming(model, landscape, covariate_folder, tmp_path):
    def run(model):
        fragile = Fragile(model, tmp_path, False)
        return sksoil.predict_raster(
            fragile, covariate_folder, tmp_path / "a.tif", tile_size=10, n_jobs=1, resume=True
        )

    (tmp_path / "fuse").touch()
    with pytest.raises(KeyboardInterrupt):
        run(model)
    assert not (tmp_path / "a.tif").exists()
    other = sksoil.RegressionKriging(**model.get_params(deep=False))
    with pytest.raises(ValueError, match="other model"):
        run(other.fit(landscape.X, landscape.y + (np.arange(150) == 0)))
    times = (layer := covariate_folder / "covariate_1.tif").stat()
    layer.touch()
    with pytest.raises(ValueError, match="other input files"):
        run(model)
    os.utime(layer, ns=(times.st_atime_ns, times.st_mtime_ns))
    found = read(run(other.fit(landscape.X, landscape.y)))
    assert_array_equal(
        found[0], sksoil.predict_raster(model, covariate_folder, tile_size=10)["prediction"]
    )
    assert len((tmp_path / "tiles").read_text().split()) == 20
    assert not (tmp_path / "a.tif.resume").exists()


def test_a_digest_survives_refitting_pickling_and_use(meuse):
    X, y = sksoil.extract(meuse.rasters, meuse.samples), meuse.samples["zinc"]
    first, second = (sksoil.SoilRegressor(random_state=0, n_jobs=n).fit(X, y) for n in (1, 2))
    first.predict_interval(X)
    assert digest(first) == digest(pickle.loads(pickle.dumps(second)))
    assert (
        digest(meuse.rasters)
        == digest(sksoil.datasets.load_meuse().rasters)
        != digest(meuse.rasters + 1)
    )
    for model in (sksoil.CubistRegressor(2, 3), sksoil.GeographicalRandomForest(random_state=0)):
        assert digest(model.fit(X, y)) == digest(clone(model).fit(X, y))
    assert digest(lambda red: red * 2) != digest(lambda red: red * 3)


@contextmanager
def room_for(n_bytes):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("room", [100, 5000, 20_000, 100_000])
def test_a_full_disk_leaves_the_earlier_map(model, covariate_folder, tmp_path, room):
    path = sksoil.predict_raster(model, covariate_folder, tmp_path / "out" / "a.tif", 0.9)
    earlier = path.read_bytes()
    with pytest.raises(OSError, match="disk may be full"), room_for(room):
        sksoil.predict_raster(model, covariate_folder, path, 0.8)
    assert path.read_bytes() == earlier
    assert list(path.parent.iterdir()) == [path]
