"""Forests beside scikit-learn, and the whole job beside R."""

import pandas as pd
import rasterio
from rasterio.enums import Resampling
from sklearn.ensemble import RandomForestRegressor

import sksoil
from benchmarks.harness import Case
from benchmarks.surveys import DATA
from sksoil.base import fast_predict

LAYERS = ["DEMSRT6", "TWISRT6", "TIRAST6", "PRMGEO6"]


def _forest(n_trees):
    return RandomForestRegressor(
        n_trees, max_features=2, min_samples_leaf=3, random_state=0, n_jobs=-1
    )


def prepare(folder, cell, **_):
    """Resample ebergotzen: smoothly, so that few cells are alike, but the classes by nearest."""
    (folder / "rasters").mkdir()
    side = 10_000 // cell
    for name in LAYERS:
        with rasterio.open(DATA / "ebergotzen" / "rasters_100m" / f"{name}.tif") as source:
            method = Resampling.nearest if name == "PRMGEO6" else Resampling.bilinear
            values = source.read(1, out_shape=(side, side), out_dtype="float32", resampling=method)
            transform = source.transform @ rasterio.Affine.scale(cell / 100)
            profile = {
                "crs": source.crs,
                "transform": transform,
                "dtype": "float32",
                "nodata": -9999,
            }
        with rasterio.open(
            folder / "rasters" / f"{name}.tif", "w", "GTiff", side, side, 1, **profile
        ) as out:
            out.write(values, 1)
    points = pd.read_csv(DATA / "ebergotzen" / "points.csv").dropna(subset=["CLYMHT_A", *LAYERS])
    points[["X", "Y", "CLYMHT_A"]].set_axis(["x", "y", "z"], axis=1).to_csv(
        folder / "samples.csv", index=False
    )


def _fitted_forest(folder):
    samples = pd.read_csv(folder / "samples.csv")
    X = sksoil.extract(folder / "rasters", samples)[LAYERS]
    return _forest(300).fit(X, samples["z"])


def _cells(folder):
    columns = {}
    for name in LAYERS:
        with rasterio.open(folder / "rasters" / f"{name}.tif") as dataset:
            columns[name] = dataset.read(1).ravel()
    return pd.DataFrame(columns)


def forest_by_kernel(folder, **_):
    forest, cells = _fitted_forest(folder), _cells(folder)
    return lambda: fast_predict(forest, cells)


def forest_by_predict_raster(folder, **_):
    forest = _fitted_forest(folder)
    return lambda: sksoil.predict_raster(forest, folder / "rasters")["prediction"].to_numpy()


def forest_by_scikit_learn(folder, **_):
    forest, cells = _fitted_forest(folder), _cells(folder)
    return lambda: forest.predict(cells)


def _files_to_geotiff(folder, model):
    samples = pd.read_csv(folder / "samples.csv")
    model.fit(sksoil.extract(folder / "rasters", samples), samples["z"])
    with rasterio.open(
        sksoil.predict_raster(model, folder / "rasters", folder / "ours.tif", 0.9)
    ) as out:
        return out.read(1)


def files_to_geotiff(folder, **_):
    model = sksoil.RegressionKriging(
        _forest(500), sksoil.OrdinaryKriging("exponential", n_neighbors=32), trend_weight=1
    )
    return lambda: _files_to_geotiff(folder, model)


def files_to_geotiff_with_defaults(folder, **_):
    return lambda: _files_to_geotiff(folder, sksoil.RegressionKriging(_forest(500)))


R_STACK = """
library(terra); library(ranger); library(gstat)
work <- function() {
  layers <- rast(list.files("rasters", full.names = TRUE))
  samples <- read.csv("samples.csv")
  covariates <- extract(layers, samples[c("x", "y")], ID = FALSE)
  forest <- ranger(x = covariates, y = samples$z, num.trees = 500, mtry = 2, num.threads = cores)
  samples$residual <- samples$z - forest$predictions
  fitted <- fit.variogram(variogram(residual ~ 1, ~ x + y, samples, cutoff = 1000), vgm("Exp"))
  by_forest <- function(...) predict(..., num.threads = cores)$predictions
  trend <- predict(layers, forest, fun = by_forest)
  kriging <- gstat(NULL, "residual", residual ~ 1, ~ x + y, samples, fitted, nmax = 32)
  by_kriging <- function(...) predict(..., debug.level = 0)[3:4]
  residual <- interpolate(rast(layers, nlyrs = 1), kriging, by_kriging)
  map <- trend + residual[[1]]; margin <- qnorm(0.95) * sqrt(residual[[2]])
  writeRaster(c(map, map - margin, map + margin), "r.tif", overwrite = TRUE)
  values(map)
}
"""

CASES = {
    f"forest-{cell}m": Case(
        f"300 trees on 2,776 samples, to {(10_000 // cell) ** 2:,} cells",
        prepare,
        {
            "sksoil, on a table": forest_by_kernel,
            "sksoil, predict_raster": forest_by_predict_raster,
            "scikit-learn, on a table": forest_by_scikit_learn,
        },
        1e-6,
        {"cell": cell},
    )
    for cell in (25, 10)
}
CASES["files-to-geotiff"] = Case(
    "Files to GeoTIFF: 2,776 samples, 500 trees, 1 million cells, with limits",
    prepare,
    {
        "sksoil, 32 neighbours": files_to_geotiff,
        "sksoil, default kriging": files_to_geotiff_with_defaults,
        "terra + ranger + gstat, 32 neighbours": R_STACK,
    },
    0.3,  # the forests and the fitted variograms differ
    {"cell": 10},
    unchecked=("sksoil, default kriging",),
)
