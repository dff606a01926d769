"""Means and limits where errors on a transformed scale are not normal, or not alike everywhere."""

import numpy as np
import pandas as pd
import shapely
from scipy.ndimage import gaussian_filter
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import root_mean_squared_error

import sksoil
from sksoil.datasets import make_landscape

_N_SEEDS = 30
_N_SAMPLES = 200
_STEP = 7  # of the cells on which limits are checked


def _inner_models() -> dict:
    forest = RandomForestRegressor(30, min_samples_leaf=3, max_features=0.5)
    return {
        "regression kriging": sksoil.RegressionKriging(forest),
        "forest": forest,
    }


def _survey(seed: int) -> tuple:
    """Return a landscape, a generator, a standard normal value per cell, and the sampled cells."""
    landscape = make_landscape(random_state=seed)
    random = np.random.default_rng([seed, 1])
    signal = (landscape.truth - landscape.truth.mean()) / landscape.truth.std()
    values = 0.93 * signal + 0.37 * random.normal(size=len(signal))
    return landscape, random, values, random.choice(len(values), _N_SAMPLES, replace=False)


def _pattern(random: np.random.Generator, n_cells: int, radius: float) -> np.ndarray:
    side = round(n_cells**0.5)
    pattern = gaussian_filter(random.normal(size=(side, side)), radius, mode="wrap").ravel()
    return pattern / pattern.std()


def _fields(values: np.ndarray, random: np.random.Generator) -> dict:
    """Return each field's values, and the offset for its logarithm."""
    mineral = 20 * np.exp(0.4 * values)
    peat = 350 * np.exp(0.2 * random.normal(size=len(values)))

    def peaty(wetness: np.ndarray) -> np.ndarray:
        return np.where(wetness > np.quantile(wetness, 0.97), peat, mineral)

    return {
        "lognormal": (np.exp(values), 0),
        "73% zeros": (10 * np.maximum(values - 0.6, 0), 1e-6),
        "10% zeros": (10 * np.maximum(values + 1.3, 0), 1e-6),
        "3% peat, in pockets": (peaty(_pattern(random, len(values), 1)), 0),
        "3% peat, in bogs": (peaty(values + _pattern(random, len(values), 5)), 0),
    }


def _covered(limits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.mean((limits[..., 0] <= truth) & (truth <= limits[..., 1]), axis=0)


def totals(n_seeds: int = _N_SEEDS) -> None:
    """Compare a logged model's map, and its total, with the whole field."""
    rows = []
    for seed in range(n_seeds):
        landscape, random, values, sampled = _survey(seed)
        grid, cells = landscape.grid, landscape.grid[::_STEP]
        area = shapely.box(*grid[["x", "y"]].min() - 1, *grid[["x", "y"]].max() + 1)
        for field, (truth, offset) in _fields(values, random).items():
            for name, inner in _inner_models().items():
                model = sksoil.TransformedRegressor(inner, offset=offset, random_state=seed)
                model.fit(grid.iloc[sampled], truth[sampled])
                zone = sksoil.regional_mean(model, landscape.rasters, area, n_jobs=1).iloc[0]
                found, known = model.forecast(cells, uncertainty=True), truth[::_STEP]
                rmse = root_mean_squared_error(known, found.prediction)
                ratio = zone["mean"] / truth.mean()
                rows.append(
                    {
                        "field": field,
                        "model": name,
                        "mean / truth": ratio,
                        "within 15%": abs(ratio - 1) <= 0.15,
                        "samples' mean is": abs(truth[sampled].mean() / truth.mean() - 1) <= 0.15,
                        "RMSE / SD": rmse / known.std(),
                        "total covered": zone["lower"] <= truth.mean() <= zone["upper"],
                        "cells covered": _covered(found.interval(0.9), known),
                    }
                )
    _print(rows, ["field", "model"])


def _textures(values: np.ndarray, random: np.random.Generator) -> dict:
    """Return sand, silt and clay in percent, a row per cell."""
    silt_share = 1 / (1 + np.exp(0.5 - 0.4 * values - 0.4 * random.normal(size=len(values))))
    clays = {
        "no zeros": 100 / (1 + np.exp(1.5 - 0.6 * values)),
        "20% zeros": np.maximum(8 * (values + 0.85), 0),
        "50% zeros": np.maximum(10 * values, 0),
        "15% zeros, scattered": 15 * np.exp(0.3 * values) * (random.random(len(values)) > 0.15),
    }
    return {
        name: np.column_stack([(100 - clay) * (1 - silt_share), (100 - clay) * silt_share, clay])
        for name, clay in clays.items()
    }


def textures(n_seeds: int = _N_SEEDS) -> None:
    """Check each fraction's 90% limits where some soils have no clay."""
    rows = []
    for seed in range(n_seeds):
        landscape, random, values, sampled = _survey(seed)
        for field, truth in _textures(values, random).items():
            for name, inner in _inner_models().items():
                model = sksoil.TextureRegressor(inner, random_state=seed)
                model.fit(landscape.grid.iloc[sampled], truth[sampled])
                found, known = model.forecast(landscape.grid[::_STEP]), truth[::_STEP]
                limits = found.interval(0.9)
                fifths = np.array_split(np.argsort(found.prediction[:, 2]), 5)
                rows.append(
                    {"field": field, "model": name}
                    | dict(zip(model.target_names_, _covered(limits, known), strict=True))
                    | {
                        "clay, worst fifth": min(
                            _covered(limits[f, 2], known[f, 2]) for f in fifths
                        )
                    }
                    | {"clay's width": np.ptp(limits[:, 2], axis=1).mean()}
                    | {"clay's bias": np.mean(found.prediction[:, 2] - known[:, 2])}
                )
    _print(rows, ["field", "model"])


def _print(rows: list[dict], keys: list[str]) -> None:
    means = pd.DataFrame(rows).groupby(keys, sort=False).mean()
    print(means.to_string(float_format="{:.3g}".format), flush=True)


STUDIES = {"transformed-totals": totals, "transformed-textures": textures}
