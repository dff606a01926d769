"""The example of profiles.md. Its argument is the folder of the Edgeroi survey."""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import geopandas
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shapely
from matplotlib.colors import ListedColormap

import sksoil

data, picture = (
    Path(sys.argv[1]).absolute(),
    Path(__file__).parent.absolute() / "images" / "edgeroi.png",
)
with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
    # The example starts
    horizons, rasters = pd.read_csv(data / "horizons.csv"), data / "rasters"
    sites = pd.read_csv(data / "points.csv", index_col="SOURCEID")
    covariates = sksoil.extract(rasters, sites[["x", "y"]]).dropna()
    columns = {"profile": "SOURCEID", "top": "UHDICM", "bottom": "LHDICM", "bounds": (0, None)}

    def samples(values, depths):
        """Return a row per profile and interval, with its covariates."""
        table = sksoil.harmonize_depths(horizons, values, depths=depths, **columns).dropna()
        return table.join(covariates, on="SOURCEID", how="inner")

    layers = samples("ORCDRC", "standard")
    carbon = sksoil.SoilRegressor(depth="depth", random_state=0)
    carbon.fit(layers[[*covariates, "depth"]], layers["ORCDRC"])
    sksoil.predict_raster(carbon, rasters, "carbon/", coverage=0.9, depths="standard")

    top = samples(["SNDPPT", "SLTPPT", "CLYPPT", "ORCDRC"], [(0, 30)])
    X, fractions = top[list(covariates)], top[["SNDPPT", "SLTPPT", "CLYPPT"]]
    texture = sksoil.TextureRegressor(sksoil.RegressionKriging(), random_state=0).fit(X, fractions)
    sksoil.predict_raster(texture.as_classifier(), rasters, "texture/")

    # The survey has no bulk densities, so 1.3 g/cm³ is assumed.
    stocks = sksoil.carbon_stock(top["ORCDRC"], bulk_density=1.3, thickness=30, unit="g/kg")
    halves = shapely.box([740_000, 765_000], 6_640_000, [765_000, 790_000], 6_680_000)
    zones = geopandas.GeoSeries(halves, ["west", "east"], crs=28355)
    table = sksoil.regional_mean(
        sksoil.SoilRegressor(random_state=0).fit(X, stocks), rasters, zones
    )
    # The example ends
    print(table.round(1).to_string())

    figure, axes = plt.subplots(2, 2, figsize=(12, 7.5), layout="constrained")
    for ax, depth in zip(axes.flat, ("0-5", "15-30", "60-100"), strict=False):
        sksoil.plot.map(f"carbon/{depth}.tif", label="Carbon (g/kg)", title=f"{depth} cm", ax=ax)
    key = pd.read_csv("texture/classes.csv")
    options = {"cmap": ListedColormap(key["colour"].tolist()), "limits": (-0.5, len(key) - 0.5)}
    ax = sksoil.plot.map("texture/class_1.tif", title="0-30 cm", label="", ax=axes[1, 1], **options)
    ax.child_axes[0].set_yticks(np.arange(len(key)), key["label"])
    figure.savefig(picture, dpi=80, bbox_inches="tight")
