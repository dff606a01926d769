"""Whether 90% limits hold where users look: in each part of a map, and for zones."""

import warnings

import numpy as np
import pandas as pd
import rasterio
import shapely
from joblib import Parallel, delayed
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline

import sksoil
from benchmarks.surveys import DATA, print_table
from sksoil.datasets import make_landscape

N_SEEDS = 30
N_SAMPLES = 200
SIDE = 80
KNOWN_FIELDS = ("walker", "voorst")


def _forest():
    forest = RandomForestRegressor(60, max_features=0.5, min_samples_leaf=3)
    return make_pipeline(sksoil.DropCoordinates(), forest)


MODELS = {
    "SoilRegressor": lambda: sksoil.SoilRegressor(random_state=0),
    "conformal forest": lambda: sksoil.ConformalRegressor(_forest(), random_state=0),
    "conformal kriging": lambda: sksoil.ConformalRegressor(
        sksoil.UniversalKriging("exponential"), random_state=0
    ),
}


def _landscape(seed, sampling="random"):
    """Return the survey, and a standardised measurement for every cell."""
    survey = make_landscape(N_SAMPLES, shape=(SIDE, SIDE), sampling=sampling, random_state=seed)
    measured = survey.truth + np.random.default_rng(seed).normal(0, 0.1**0.5, SIDE**2)
    return survey, stats.zscore(measured)


def _skewed(kind, seed):
    survey, z = _landscape(seed)
    wetness = survey.grid["covariate_2"] + survey.grid["covariate_3"] / 2
    fields = {
        "lognormal": np.exp(1 + 1.2 * z),
        "zero-heavy": 10 * np.maximum(z - 0.6, 0),
        "peaty": np.where(wetness > wetness.quantile(0.97), 350, 20) * np.exp(0.3 * z),
    }
    return survey.grid, fields[kind], survey.sampled_cells


def _known_field(name):
    """Return the cells of walker or voorst, and their true values."""
    if name == "voorst":
        table = pd.read_csv(DATA / "voorst" / "points.csv")
        return table[["x", "y", "stratum"]].astype({"stratum": "category"}), table["z"].to_numpy()
    with rasterio.open(DATA / "walker" / "rasters" / "V.tif") as dataset:
        values = dataset.read(1)
        x, y = dataset.xy(*np.indices(values.shape).reshape(2, -1))
    return pd.DataFrame({"x": x, "y": y}), values.ravel().astype(float)


def _drawn(cells, design, seed):
    """Return the sampled rows: at random, around eight centres, or along five lines."""
    random = np.random.default_rng(seed)
    places = cells[["x", "y"]].to_numpy()
    places = (places - places.mean(axis=0)) / np.sqrt(np.ptp(places, axis=0).prod())
    centres = places[random.choice(len(places), 8)]
    gaps = places[:, None] - centres
    chances = np.ones(len(places))
    if design == "clustered":
        chances = np.exp(-np.sum(gaps**2, axis=2) / (2 * 0.035**2)).sum(axis=1)
    elif design == "transects":
        angles = random.uniform(0, np.pi, 5)
        across = gaps[:, :5, 0] * np.sin(angles) + gaps[:, :5, 1] * np.cos(angles)
        chances = np.exp(-((across / 0.006) ** 2)).sum(axis=1)
    chances += 1e-12
    return random.choice(len(places), N_SAMPLES, replace=False, p=chances / chances.sum())


def _designed(name, design, seed):
    if name == "generated":
        survey, values = _landscape(seed)
        cells = survey.grid
    else:
        cells, values = _known_field(name)
    return cells, values, _drawn(cells, design, seed)


def _covered(model, cells, values, rows, tested):
    """Return whether each tested cell is inside its limits, and its prediction."""
    fitted = MODELS[model]().fit(cells.iloc[rows], values[rows])
    found = sksoil.base.forecast(fitted, cells.iloc[tested], uncertainty=True)
    lower, upper = found.interval(0.9).T
    return pd.Series((lower <= values[tested]) & (values[tested] <= upper)), found.prediction


def _unsampled(cells, rows, seed):
    others = np.setdiff1d(np.arange(len(cells)), rows)
    return np.random.default_rng(seed).choice(others, 1500, replace=False)


def _models_for(field):
    """Leave the forest out where there is no numeric covariate."""
    return [name for name in MODELS if field not in KNOWN_FIELDS or name != "conformal forest"]


def _over_seeds(function, variants):
    def quietly(variant, seed):
        with warnings.catch_warnings(action="ignore"):
            return function(*variant, seed)

    rows = {}
    for variant in variants:
        found = Parallel(-1)(delayed(quietly)(variant, seed) for seed in range(N_SEEDS))
        rows[", ".join(variant)] = pd.DataFrame(found).mean()
    print_table(rows, summary=False)


def _by_fifth(kind, model, seed):
    is_known = kind in KNOWN_FIELDS
    cells, values, rows = _designed(kind, "random", seed) if is_known else _skewed(kind, seed)
    inside, prediction = _covered(model, cells, values, rows, _unsampled(cells, rows, seed))
    fifths = pd.qcut(stats.rankdata(prediction, "ordinal"), 5, ["lowest", "2", "3", "4", "highest"])
    return inside.groupby(fifths, observed=True).mean().to_dict()


def by_size():
    """Print the coverage in each fifth of the predictions."""
    kinds = ("lognormal", "zero-heavy", "peaty", "walker", "voorst")
    _over_seeds(_by_fifth, [(kind, model) for kind in kinds for model in _models_for(kind)])


def _by_design(name, model, seed):
    found = {}
    for design in ("clustered", "transects"):
        cells, values, rows = _designed(name, design, seed)
        tested = _unsampled(cells, rows, seed)
        found[design] = _covered(model, cells, values, rows, tested)[0].mean()
    return found


def by_design():
    """Print the coverage of the whole map, for models that were given no domain."""
    names = ("generated", "walker", "voorst")
    _over_seeds(_by_design, [(name, model) for name in names for model in _models_for(name)])


def _beyond(model, seed):
    """Sample only the west of a target that follows a covariate which rises eastwards."""
    survey, z = _landscape(seed)
    east = stats.rankdata(survey.grid["x"]) / SIDE**2
    cells = survey.grid.assign(rise=3 * east + 0.1 * survey.grid["covariate_4"])
    values = 10 + 10 * cells["rise"].to_numpy() + z
    rows = np.random.default_rng(seed).choice(np.flatnonzero(east < 0.6), N_SAMPLES, replace=False)
    inside = _covered(model, cells, values, rows, np.arange(len(cells)))[0]
    return {"sampled part": inside[east < 0.6].mean(), "far fifth": inside[east > 0.8].mean()}


def beyond_the_samples():
    """Print the coverage where a covariate leaves its sampled range."""
    _over_seeds(_beyond, [(model,) for model in MODELS])


def _as_rasters(cells):
    """Return the cells as layers. One that the models do not use gives the grid."""
    layers = cells.assign(mapped=1.0).drop(columns="stratum", errors="ignore")
    return layers.set_index(["y", "x"]).to_xarray()


def _zones_covered(name, design, model, seed):
    cells, values, rows = _designed(name, design, seed)
    cells = cells.drop(columns="stratum", errors="ignore")
    fitted = MODELS[model]().fit(cells.iloc[rows], values[rows])
    random, labels, zones = np.random.default_rng(seed), [], []
    step = np.diff(np.unique(cells["x"])).min()
    for share in (0.01, 0.1, 0.5):
        # Squares of whole cells around four random cells, cut off at the edge of the field.
        half = (round(np.sqrt(share * len(cells)) / 2) + 0.5) * step
        x, y = cells[["x", "y"]].to_numpy()[random.choice(len(cells), 4)].T
        zones += list(shapely.box(x - half, y - half, x + half, y + half))
        labels += [f"{share:.0%} of the map"] * 4
    rasters = _as_rasters(cells)
    means = sksoil.regional_mean(fitted, rasters, zones, mask=rasters["mapped"], n_jobs=1)
    truth = [values[shapely.contains_xy(zone, cells["x"], cells["y"])].mean() for zone in zones]
    inside = means["lower"].le(truth) & means["upper"].ge(truth)
    return inside.groupby(labels).mean().to_dict()


def zones():
    """Print how often the limits of a zone's mean hold the true one."""
    variants = [
        (name, design, model)
        for name in ("generated", "walker", "voorst")
        for design in ("random", "clustered")
        for model in _models_for(name)
    ]
    _over_seeds(_zones_covered, variants)


STUDIES = {
    "limits-size": by_size,
    "limits-design": by_design,
    "limits-beyond": beyond_the_samples,
    "limits-zones": zones,
}
