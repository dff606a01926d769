"""Exceedance probabilities beside a quantile forest's, and the limits of areas above thresholds."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import rasterio
import shapely
from joblib import Parallel, delayed
from sklearn.model_selection import GroupKFold

import sksoil
from benchmarks.surveys import DATA, eight_tasks, locations, print_table
from sksoil.datasets import make_landscape

_N_SEEDS = 30
_THRESHOLD_LEVELS = [0.5, 0.75, 0.9]
_PROBABILITY_BINS = [0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1]
_FOREST_LEVELS = (np.arange(200) + 0.5) / 200


def _real_tasks():
    meuse = pd.read_csv(DATA / "meuse" / "points.csv")
    X, _ = eight_tasks()["meuse log zinc"]
    metals = ("zinc", "cadmium", "lead", "copper")
    tasks = {f"meuse {metal}": (X, meuse[metal].to_numpy(dtype=float)) for metal in metals}
    usgs = pd.read_csv(DATA / "usgs_soil" / "points.csv", dtype={"LandCover1": "category"})
    for target in ("A_As", "A_Pb", "A_C_Org"):
        # Both models get a non-detect as half its limit, which is below every threshold.
        text = usgs[target].astype(str)
        values = pd.to_numeric(text.str.lstrip("<"), errors="coerce")
        values = values.mask(text.str.startswith("<"), values / 2)
        rows = usgs[["x", "y", "LandCover1"]].assign(target=values).dropna()
        tasks[f"usgs_soil {target}"] = rows.drop(columns="target"), rows["target"].to_numpy()
    return tasks


def _probabilities(X, y, thresholds, train, test):
    from quantile_forest import RandomForestQuantileRegressor

    model = sksoil.SoilRegressor(random_state=0).fit(X.iloc[train], y[train])
    found = {"sksoil": sksoil.predict_exceedance(model, X.iloc[test], thresholds)}
    numbers = pd.get_dummies(X, dtype=float)
    for name, table in (("forest", numbers.iloc[:, 2:]), ("forest with x, y", numbers)):
        peer = RandomForestQuantileRegressor(
            200, min_samples_leaf=5, max_samples_leaf=None, random_state=0
        )
        peer.fit(table.iloc[train], y[train])
        quantiles = peer.predict(table.iloc[test], quantiles=list(_FOREST_LEVELS))
        found[name] = (quantiles[:, :, None] > thresholds).mean(axis=1)
    return found


def exceedance_on_real_surveys():
    scores, cases = {}, []
    for task, (X, y) in _real_tasks().items():
        thresholds = np.quantile(y, _THRESHOLD_LEVELS)
        splits = list(GroupKFold(5, shuffle=True, random_state=0).split(X, groups=locations(X)))
        splits = splits[:2] if len(X) > 2000 else splits  # 1,900 test rows are plenty
        folds = Parallel(-1)(delayed(_probabilities)(X, y, thresholds, *split) for split in splits)
        is_above = y[np.concatenate([test for _, test in splits]), None] > thresholds
        stated = {name: np.vstack([fold[name] for fold in folds]) for name in folds[0]}
        scores[task] = {
            f"Brier, {name}": np.mean((found - is_above) ** 2) for name, found in stated.items()
        }
        own = {"stated": stated["sksoil"].ravel(), "observed": is_above.ravel()}
        cases.append(pd.DataFrame(own).assign(survey=task.split()[0]))
    print_table(scores)
    for survey, rows in pd.concat(cases, ignore_index=True).groupby("survey"):
        bins = pd.cut(rows["stated"], _PROBABILITY_BINS, include_lowest=True, precision=2)
        by_bin = rows.groupby(bins, observed=True)[["stated", "observed"]]
        reliability = by_bin.mean().assign(cases=by_bin.size())
        print_table(reliability.rename(index=f"{survey}, {{}}".format).T.to_dict(), summary=False)


def _square_zones(cells, cell_size, random):
    """Return four squares of a seventh of the map's side, two of half of it, and the whole map."""
    places = cells[["x", "y"]].to_numpy()
    length = np.sqrt(len(cells))
    zones = []
    for size, fraction, count in (("small", 1 / 7, 4), ("medium", 1 / 2, 2), ("whole", 99, 1)):
        reach = (fraction * length // 2 + 0.5) * cell_size
        for centre in places[random.choice(len(places), count)]:
            zones.append((size, shapely.box(*(centre - reach), *(centre + reach))))
    return zones


def _covered(model, rasters, cells, measured, thresholds, cell_size, random):
    """Say how often the limits hold the area in which a measurement of each cell is above."""
    sizes, zones = zip(*_square_zones(cells, cell_size, random), strict=True)
    found = sksoil.regional_mean(model, rasters, list(zones), thresholds=thresholds, n_jobs=1)
    areas = found.filter(like="area_above").to_numpy().reshape(len(zones), -1, 3)
    _, lower, upper = np.moveaxis(areas / found["area_ha"].to_numpy()[:, None, None], 2, 0)
    inside = [shapely.contains_xy(zone, cells["x"], cells["y"]) for zone in zones]
    truth = np.array([(measured[rows, None] > thresholds).mean(axis=0) for rows in inside])
    hits = (lower - 1e-9 <= truth) & (truth <= upper + 1e-9)
    by_size = pd.Series(hits.mean(axis=1)).groupby(list(sizes), sort=False).mean()
    return dict(by_size) | {
        "whole: width": (upper - lower)[-1].mean(),
        "whole: bias": (areas[-1, :, 0] / found["area_ha"].iloc[-1] - truth[-1]).mean(),
    }


def _generated(variant, seed):
    distribution, sampling = variant.split(", ")
    survey = make_landscape(200, shape=(70, 70), sampling=sampling, random_state=seed)
    random = np.random.default_rng(seed)
    measured = survey.truth + random.normal(0, survey.variogram.nugget**0.5, len(survey.truth))
    y, thresholds = survey.y, np.array([10, 11.25])  # about half and a sixth of a map are above
    if distribution == "lognormal":
        y, measured, thresholds = (np.exp(0.8 * (v - 10)) for v in (y, measured, thresholds))
    model = sksoil.SoilRegressor(random_state=seed).fit(survey.X, y)
    return _covered(model, survey.rasters, survey.grid, measured, thresholds, 30, random)


def _known_field(variant, seed):
    """Survey 200 cells of a field whose every cell is known."""
    name, sampling = variant.split(", ")
    folder = DATA / name / "rasters"
    target, rasters = ("z", "stratum") if name == "voorst" else ("V", "V")
    with rasterio.open(folder / f"{target}.tif") as file:
        values, cell_size = file.read(1, masked=True), file.res[0]
        x, y = file.xy(*np.nonzero(~np.ma.getmaskarray(values)))
    cells, measured = pd.DataFrame({"x": x, "y": y}), values.compressed().astype(float)
    random = np.random.default_rng(seed)
    order = np.log(random.exponential(size=len(cells)))
    if sampling == "clustered":
        centres = cells.to_numpy()[random.choice(len(cells), 8)]
        squares = ((cells.to_numpy()[:, None] - centres) ** 2).sum(axis=2).min(axis=1)
        order += squares / (2 * 0.035**2 * len(cells) * cell_size**2)
    sampled = np.argsort(order)[:200]
    rasters = folder / f"{rasters}.tif"
    X = sksoil.extract(rasters, cells.iloc[sampled]) if name == "voorst" else cells.iloc[sampled]
    model = sksoil.SoilRegressor(random_state=seed).fit(X, measured[sampled])
    thresholds = np.quantile(measured, [0.5, 0.85])
    with warnings.catch_warnings(action="ignore"):  # of strata without a sample
        return _covered(model, rasters, cells, measured, thresholds, cell_size, random)


def _coverage_of_areas(survey, names):
    for name in names:
        for sampling in ("random", "clustered"):
            variant = f"{name}, {sampling}"
            runs = Parallel(-1)(delayed(survey)(variant, seed) for seed in range(_N_SEEDS))
            print_table({variant: pd.DataFrame(runs).mean()}, summary=False)


STUDIES = {
    "exceedance-real": exceedance_on_real_surveys,
    "areas-generated": partial(_coverage_of_areas, _generated, ["normal", "lognormal"]),
    "areas-known-fields": partial(_coverage_of_areas, _known_field, ["voorst", "walker"]),
}
