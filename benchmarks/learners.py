"""The default model and the field's learners on real surveys, and their speed."""

import importlib.util
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import sksoil
from benchmarks.accuracy import SEEDS, pykrige_and_forest
from benchmarks.harness import Case
from benchmarks.surveys import DATA, by_task, eight_tasks, further_tasks, locations, print_table
from sksoil._presets import MODELS
from sksoil._trees.packing import default_forest
from sksoil.datasets import make_landscape
from tests.random_tabpfn import write_checkpoint


def _random_folds(X, seeds=(0,)):
    return [split for seed in seeds for split in KFold(5, shuffle=True, random_state=seed).split(X)]


def _rmse(models, X, y, cv):
    with warnings.catch_warnings(action="ignore"):
        return sksoil.evaluate(models, X, y, cv=cv).summary


def _rivals(X, y, cv):
    numbers = pd.get_dummies(X, dtype=float)
    forests = {
        "forest": make_pipeline(sksoil.DropCoordinates(), default_forest(0)),
        "forest with x, y": default_forest(0),
    }
    others = {"Cubist": MODELS["cubist"](), "ordinary kriging": sksoil.OrdinaryKriging()}
    return pd.concat([_rmse(forests, numbers, y, cv), _rmse(others, X, y, cv)])["rmse"]


def _pykrige(X, y, train, test):
    return pykrige_and_forest(X, y, train, test, 0)[0]


def _gpboost(X, y, train, test):
    """Boost small trees together with an exponential Gaussian process over x and y."""
    import gpboost

    numbers = pd.get_dummies(X, dtype=float).to_numpy()
    places = numbers[:, :2] - numbers[:, :2].mean(axis=0)
    process = gpboost.GPModel(gp_coords=places[train], cov_function="exponential")
    settings = {"learning_rate": 0.03, "max_depth": 3, "min_data_in_leaf": 10, "verbose": -1}
    deviation = y[train].std()  # the size of its steps depends on the target's unit
    samples = gpboost.Dataset(numbers[train], y[train] / deviation)
    model = gpboost.train(settings, samples, num_boost_round=100, gp_model=process)
    return deviation * model.predict(numbers[test], gp_coords_pred=places[test])["response_mean"]


def _catboost(X, y, train, test):
    """Use CatBoost's own defaults, with x and y among the covariates."""
    from catboost import CatBoostRegressor

    numbers = pd.get_dummies(X, dtype=float).to_numpy()
    model = CatBoostRegressor(random_seed=0, verbose=False, allow_writing_files=False)
    return model.fit(numbers[train], y[train]).predict(numbers[test])


def _default_model(X, y, cv):
    ours, rivals = _rmse(sksoil.SoilRegressor(random_state=0), X, y, cv).iloc[0], _rivals(X, y, cv)
    return ours["rmse"], {
        "of a forest": ours["rmse"] / rivals["forest"],
        "of the best rival": ours["rmse"] / rivals.min(),
        "coverage": ours["picp"],
    }


def _with_random_folds(X, y):
    # Without the replicates of its test rows, as `evaluate` trains.
    places = locations(X)
    cv = [(a[~np.isin(places[a], places[b])], b) for a, b in _random_folds(X, SEEDS)]
    rmse, row = _default_model(X, y, cv)
    peers = {"PyKrige": _pykrige, "GPBoost": _gpboost, "CatBoost": _catboost}
    for name, predict in peers.items():
        errors = np.hstack([predict(X, y, train, test) - y[test] for train, test in cv])
        ratio = rmse / np.sqrt(np.mean(errors**2))
        row["of the best rival"] = max(row["of the best rival"], ratio)
        row[f"of {name}"] = ratio if ratio > 0.1 else np.nan  # a peer that diverged is not scored
    return row


def _with_knndm(X, y):
    return _default_model(X, y, list(sksoil.KNNDM().split(X)))[1]


def _wide_or_large(X, y):
    return _default_model(X, y, _random_folds(X))[1]


def _with_and_without_kriging(X, y):
    models = {}
    for name in ("forest", "cubist", "boosting", "brnn"):
        models[name] = MODELS[name]()
        models[name][-1].set_params(**{"random_state": 0} if name != "cubist" else {})
        models[f"{name} + kriging"] = sksoil.RegressionKriging(models[name], random_state=0)
    rmse = _rmse(models, X, y, _random_folds(X))["rmse"]
    return rmse / rmse["forest"]


def moving_to_a_new_area():
    """Learn a terrain trend in the west of ebergotzen, and move it to the east."""
    folder = DATA / "ebergotzen"
    names = ["elevation", "slope", "profile_curvature", "twi", "ls_factor", "channel_distance"]
    layers = sksoil.terrain(
        folder / "rasters_25m" / "DEMTOPx.tif", [*names, "relief_90", "openness"]
    )
    samples = pd.read_csv(folder / "points.csv").query("CLYMHT_A > 0")
    with warnings.catch_warnings(action="ignore"):
        X = sksoil.extract(layers, samples).dropna()
    y, west = np.log(samples["CLYMHT_A"][X.index]), X["x"] < X["x"].median()
    cells = sksoil.extract(layers, sksoil.domain_points(layers, 20_000))
    trend = sksoil.StepwisePCR(landscape=cells).fit(X[west].iloc[:, 2:], y[west])
    models = {
        "ordinary kriging": sksoil.OrdinaryKriging(),
        "PCR-kriging": sksoil.RegressionKriging(FrozenEstimator(trend), trend_weight=1),
    }
    X, y, rows = X[~west], y[~west], {}
    for n_local in (10, 30, 100):
        found = []
        for seed in range(20):
            local, test = np.split(np.random.default_rng(seed).permutation(len(X)), [n_local])
            maps = {"PCR": trend.predict(X.iloc[test, 2:])} | {
                name: model.fit(X.iloc[local], y.iloc[local]).predict(X.iloc[test])
                for name, model in models.items()
            }
            found.append({k: root_mean_squared_error(y.iloc[test], v) for k, v in maps.items()})
        rows[f"{n_local} local samples"] = pd.DataFrame(found).mean()
    print_table(rows, summary=False)


def _distilled(X, y):
    teacher = sksoil.SoilRegressor(random_state=0)
    models = {"teacher": teacher, "student": sksoil.DistilledRegressor(teacher, random_state=0)}
    rmse = _rmse(models, X, y, _random_folds(X))["rmse"]
    return {"student's RMSE over teacher's": rmse["student"] / rmse["teacher"]}


def tabpfn_speed():
    """Time a network of v2's size. Its weights are random, which does not change its speed."""
    if importlib.util.find_spec("tabpfn") is None:
        print("This needs the extra tabpfn.")
        return
    survey, rows = make_landscape(300, random_state=0), {}
    with tempfile.TemporaryDirectory() as folder:
        write_checkpoint(path := Path(folder) / "v2-regressor.ckpt", {"num_buckets": 5000})
        teacher = sksoil.TabPFNRegressor(model_path=path)
        student = sksoil.DistilledRegressor(teacher, survey.grid, n_cells=2000)
        for name, model, cells in (
            ("TabPFN", teacher, survey.grid[:1000]),
            ("student of 2,000 cells", student, survey.grid),
        ):
            start = time.perf_counter()
            model.fit(survey.X, survey.y).predict(cells[:1])
            fitted = time.perf_counter()
            model.predict(cells)
            rows[name] = {
                "fit": fitted - start,
                "a million cells": (time.perf_counter() - fitted) * 1e6 / len(cells),
            }
    print_table(rows, summary=False)


STUDIES = {
    "tabpfn": tabpfn_speed,
    "soil-accuracy": lambda: by_task(_with_random_folds, eight_tasks()),
    "soil-knndm": lambda: by_task(_with_knndm, eight_tasks()),
    "soil-further": lambda: by_task(_wide_or_large, further_tasks()),
    "learners-real": lambda: by_task(_with_and_without_kriging, eight_tasks()),
    "learners-transfer": moving_to_a_new_area,
    "learners-distilled": lambda: by_task(_distilled, eight_tasks()),
}


def _nothing(folder, **_):
    pass


def _survey():
    survey = make_landscape(500, shape=(200, 250), n_covariates=8, random_state=0)
    X, grid = (
        t.assign(rock=pd.cut(t["covariate_3"], [-9, -1, 0, 1, 9], labels=[*"abcd"]))
        for t in (survey.X, survey.grid)
    )
    return X, survey.y, grid


def default_fit(folder):
    X, y, _ = _survey()
    return lambda: sksoil.SoilRegressor(n_jobs=-1).fit(X, y).weights_


def forest_validation(folder):
    X, y, _ = _survey()
    forest = RandomForestRegressor(500, max_features=1 / 3, min_samples_leaf=3)
    return lambda: cross_val_predict(forest, pd.get_dummies(X), y, cv=10, n_jobs=-1)


def our_cubist(folder, neighbours):
    X, y, grid = _survey()
    model = sksoil.CubistRegressor(20, neighbours, n_jobs=-1).fit(X.iloc[:, 2:], y)
    return lambda: model.predict(grid.iloc[:, 2:])


def their_cubist(folder, neighbours):
    X, y, grid = _survey()
    model = sksoil.CubistRegressor(20, neighbours).fit(X.iloc[:, 2:], y)
    table = model.library_table(grid.iloc[:, 2:])
    return lambda: model.cubist_.predict(table)


CASES = {
    "soil-fit": Case(
        "500 samples, 9 covariates",
        _nothing,
        {"SoilRegressor's fit": default_fit, "10 folds of a 500-tree forest": forest_validation},
        None,
    )
}
for neighbours in (0, 5):
    CASES[f"cubist-{neighbours}"] = Case(
        f"20 committees and {neighbours} neighbours, 500 samples to 50,000 cells",
        _nothing,
        {"sksoil": our_cubist, "cubist": their_cubist},
        1e-4,
        {"neighbours": neighbours},
    )
