"""The default model on published tasks, and with typos, peat, depths and non-detects."""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, PredefinedSplit

import sksoil
from benchmarks.surveys import (
    by_task,
    eight_tasks,
    further_tasks,
    limesoda_tasks,
    locations,
    print_table,
    profile_tasks,
)
from sksoil.datasets import make_landscape

N_TYPOS = 4
PEAT_SHARE = 0.03
CENSORED_SHARE = 0.4
SUBSTITUTES = {"0": 0, "half": 0.5, "0.707": 0.707, "the limit": 1}


def _fitted(X, y, *, depth=None, censored=None):
    return sksoil.SoilRegressor(depth=depth, random_state=0).fit(X, y, censored=censored)


def _beside_published(X, y, folds, best_published):
    predictions = np.empty(len(y))
    with warnings.catch_warnings(action="ignore"):
        for train, test in PredefinedSplit(folds).split():
            predictions[test] = _fitted(X.iloc[train], y[train]).predict(X.iloc[test])
    return {"of the best published": root_mean_squared_error(y, predictions) / best_published}


def limesoda():
    """Score the pooled predictions of the published folds."""
    ratios = by_task(_beside_published, limesoda_tasks())["of the best published"]
    print(f"\nWorst: {ratios.idxmax()}, {ratios.max():.3f}")


def _with_typos(X, y):
    splitter = GroupShuffleSplit(1, test_size=0.25, random_state=0)
    train, test = next(splitter.split(X, groups=locations(X)))

    def trial(values):
        with warnings.catch_warnings(action="ignore"):
            model = _fitted(X.iloc[train], values)
            return root_mean_squared_error(y[test], model.predict(X.iloc[test])), model.outliers_

    clean_rmse, clean_outliers = trial(y[train])
    rises, named = [], []
    for row in np.random.default_rng(0).choice(np.flatnonzero(y[train]), N_TYPOS, replace=False):
        mistyped = y[train].copy()
        mistyped[row] *= 100
        rmse, outliers = trial(mistyped)
        rises.append(100 * (rmse / clean_rmse - 1))
        named.append(row in outliers)
    return {
        "mean rise in RMSE, %": np.mean(rises),
        "worst rise, %": np.max(rises),
        "share named": np.mean(named),
        "outliers without a typo": len(clean_outliers),
    }


def typos():
    """Make one training value at a time 100 times too large, and score on clean samples."""
    by_task(_with_typos, eight_tasks() | further_tasks(), summary=False)


def _peaty_map(seed, *, with_covariate):
    """Mineral soil holds about 2% carbon, and peat, in the wettest patches, about 35%."""
    survey = make_landscape(n_covariates=5, random_state=seed)
    wetness = survey.grid["covariate_5"].to_numpy()
    is_peat = wetness > np.quantile(wetness, 1 - PEAT_SHARE)
    level, spread = np.where(is_peat, 35, 2), np.where(is_peat, 0.15, 0.3)
    truth = level * np.exp(spread * (survey.truth - 10))
    cells = survey.sampled_cells
    y = level[cells] * np.exp(spread[cells] * (survey.y.to_numpy() - 10))
    grid = survey.grid if with_covariate else survey.grid.drop(columns="covariate_5")
    model = _fitted(grid.iloc[cells], y)
    return {
        "map": model.predict(grid).mean() / truth.mean(),
        "samples": y.mean() / truth.mean(),
        "peat samples": is_peat[cells].sum(),
        "dropped": len(model.outliers_),
    }


def peat():
    """Compare the map's mean with the true one, over 30 landscapes."""
    rows = {}
    for name, with_covariate in (("a covariate shows it", True), ("none does", False)):
        found = pd.DataFrame(_peaty_map(seed, with_covariate=with_covariate) for seed in range(30))
        rows[name] = {
            "map's mean over the truth": found["map"].mean(),
            "lowest": found["map"].min(),
            "highest": found["map"].max(),
            "samples' mean over the truth": found["samples"].mean(),
            "peat samples": found["peat samples"].mean(),
            "samples dropped": found["dropped"].mean(),
        }
    print_table(rows, summary=False)


def _held_out_by_profile(X, y):
    """Return each row's prediction and limits, and the prediction of its layer's own model."""
    found = pd.DataFrame(np.nan, X.index, ["prediction", "lower", "upper", "alone"])
    depth, flat = X["depth"].to_numpy(), X.drop(columns="depth")
    for train, test in GroupKFold(5, shuffle=True, random_state=0).split(X, groups=locations(X)):
        model = _fitted(X.iloc[train], y[train], depth="depth")
        found.loc[test, "prediction"] = model.predict(X.iloc[test])
        found.loc[test, ["lower", "upper"]] = model.predict_interval(X.iloc[test], coverage=0.9)
        for layer in np.unique(depth[test]):
            known, wanted = train[depth[train] == layer], test[depth[test] == layer]
            alone = _fitted(flat.iloc[known], y[known])
            found.loc[wanted, "alone"] = alone.predict(flat.iloc[wanted])
    return found.assign(y=y, depth=depth)


def depths():
    """Score one model of all depths at each of them."""
    ratios = []
    for name, (X, y) in profile_tasks().items():
        with warnings.catch_warnings(action="ignore"):
            found = _held_out_by_profile(X, y)
        rows = {}
        for depth, layer in found.groupby("depth"):
            rmse = root_mean_squared_error(layer["y"], layer["prediction"])
            ratios.append(rmse / root_mean_squared_error(layer["y"], layer["alone"]))
            rows[f"{name}, {depth:g} cm"] = {
                "bias, %": 100 * (layer["prediction"].mean() / layer["y"].mean() - 1),
                "coverage": layer["y"].between(layer["lower"], layer["upper"]).mean(),
                "of that layer's own model": ratios[-1],
            }
        print_table(rows, summary=False)
    print(f"\nGeometric mean of the RMSE ratios: {np.exp(np.log(ratios).mean()):.3f}")


def _censored_map(field, seed):
    survey = make_landscape(random_state=seed)
    y, truth, cells = field(survey.y.to_numpy()), field(survey.truth[::7]), survey.grid[::7]
    limit = np.quantile(y, CENSORED_SHARE)
    censored = y < limit
    models = {"censored=": _fitted(survey.X, np.maximum(y, limit), censored=censored)}
    for name, share in SUBSTITUTES.items():
        models[name] = _fitted(survey.X, np.where(censored, share * limit, y))
    models["nothing censored"] = _fitted(survey.X, y)
    errors = pd.DataFrame({name: model.predict(cells) - truth for name, model in models.items()})
    parts = {"whole map": errors, "where the truth is below the limit": errors[truth < limit]}
    return pd.DataFrame({name: (part**2).mean() ** 0.5 for name, part in parts.items()})


def non_detects():
    """Print the RMSE to the truth, as a mean over 10 landscapes."""
    fields = {
        "lognormal": lambda values: np.exp(0.6 * (values - 10)),
        "normal, mean 10": lambda values: values,
        "normal, mean 4": lambda values: values - 6,
    }
    rows = {}
    for name, field in fields.items():
        means = sum(_censored_map(field, seed) for seed in range(10)) / 10
        rows |= {f"{name}, {part}": errors for part, errors in means.items()}
    print_table(rows, summary=False)


STUDIES = {
    "soil-limesoda": limesoda,
    "soil-typos": typos,
    "soil-peat": peat,
    "soil-depths": depths,
    "soil-censored": non_detects,
}
