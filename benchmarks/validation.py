"""Conformal intervals and validation: their accuracy, and their speed beside MAPIE."""

from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline

import sksoil
from benchmarks.harness import Case
from benchmarks.surveys import eight_tasks, further_tasks, print_table
from sksoil import metrics
from sksoil._trees.packing import default_forest
from sksoil.datasets import make_landscape


def _models(seed):
    return {
        "forest": make_pipeline(sksoil.DropCoordinates(), default_forest(seed)),
        "kriging": sksoil.RegressionKriging(random_state=seed),
    }


def _conformal_models():
    return {name: sksoil.ConformalRegressor(m, random_state=0) for name, m in _models(0).items()}


def _limits(models, X, y, train, test):
    from quantile_forest import RandomForestQuantileRegressor

    numbers = pd.get_dummies(X, dtype=float)
    peer = RandomForestQuantileRegressor(
        200, min_samples_leaf=5, max_samples_leaf=None, random_state=0
    )
    peer.fit(numbers.iloc[train, 2:], y[train])
    limits = {"quantile forest": peer.predict(numbers.iloc[test, 2:], quantiles=[0.05, 0.95])}
    for name, model in models.items():
        table = X if isinstance(model, sksoil.SoilRegressor) else numbers
        limits[name] = model.fit(table.iloc[train], y[train]).predict_interval(table.iloc[test])
    return limits


def on_real_surveys(models):
    rows = {}
    for task, (X, y) in (eight_tasks() | further_tasks()).items():
        splits = list(
            GroupKFold(5, shuffle=True, random_state=0).split(
                X, groups=X.groupby(["x", "y"]).ngroup()
            )
        )
        splits = splits[:2] if len(X) > 10_000 else splits  # 8,000 test rows are plenty
        folds = Parallel(-1)(delayed(_limits)(models, X, y, *split) for split in splits)
        observed = y[np.concatenate([test for _, test in splits])]
        limits = {name: np.vstack([fold[name] for fold in folds]) for name in folds[0]}
        baseline = metrics.interval_score(observed, limits.pop("quantile forest"))
        rows[task] = {
            f"coverage, {name}": metrics.picp(observed, found) for name, found in limits.items()
        }
        rows[task] |= {
            f"score, {name}": metrics.interval_score(observed, found) / baseline
            for name, found in limits.items()
        }
    print_table(rows)


def _against_the_true_map(sampling, seed):
    survey = make_landscape(300, sampling=sampling, random_state=seed)
    noise = np.random.default_rng(seed).normal(0, survey.variogram.nugget**0.5, len(survey.truth))
    measured, model, found = survey.truth + noise, _models(seed)["kriging"], {}
    for name, cv in (("random", KFold(shuffle=True, random_state=0)), ("default", None)):
        fitted = sksoil.ConformalRegressor(model, cv).fit(survey.X, survey.y)
        found[f"coverage, {name}"] = metrics.picp(measured, fitted.predict_interval(survey.grid))
    true_rmse = metrics.root_mean_squared_error(measured, fitted.predict(survey.grid))
    for name, cv in (
        ("random", 5),
        ("blocks", sksoil.SpatialKFold()),
        ("kNNDM", sksoil.KNNDM(survey.grid)),
    ):
        estimate = sksoil.evaluate(model, survey.X, survey.y, cv=cv).summary["rmse"].item()
        found[f"RMSE bias, {name}"] = estimate / true_rmse - 1
        found[f"RMSE error, {name}"] = abs(estimate / true_rmse - 1)
    return found


def _lognormal(name, seed):
    variogram = sksoil.Variogram("exponential", 0.4, 200, 0.2)
    survey = make_landscape(300, trend_std=0.6, variogram=variogram, random_state=seed)
    model, truth = _models(seed)[name], np.exp(survey.truth + variogram.nugget / 2).mean()
    wrapped = {
        "sksoil": sksoil.TransformedRegressor(model),
        "scikit-learn": TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp),
    }
    means = {
        k: v.fit(survey.X, np.exp(survey.y)).predict(survey.grid).mean() for k, v in wrapped.items()
    }
    return {program: mean / truth for program, mean in means.items()}


def over_seeds(function, variants, n_seeds=30):
    runs = {
        v: Parallel(-1)(delayed(function)(v, seed) for seed in range(n_seeds)) for v in variants
    }
    print_table(
        {variant: pd.DataFrame(found).mean() for variant, found in runs.items()}, summary=False
    )


STUDIES = {
    "conformal-real": lambda: on_real_surveys(_conformal_models()),
    "limits-real": lambda: on_real_surveys({"default": sksoil.SoilRegressor(random_state=0)}),
    "knndm-truth": partial(over_seeds, _against_the_true_map, ["clustered", "regular"]),
    "lognormal-mean": partial(over_seeds, _lognormal, ["forest", "kriging"]),
}


def _nothing(folder, **_):
    pass


def _survey(n_samples, **options):
    survey = make_landscape(n_samples, shape=(500, 500), random_state=0, **options)
    return survey.X, survey.y, survey.grid[:100_000]


def our_intervals(folder):
    X, y, grid = _survey(2000)
    model = sksoil.ConformalRegressor(default_forest(0).set_params(n_jobs=-1)).fit(X, y)
    return lambda: model.predict_interval(grid)


def mapie_intervals(folder):
    from mapie.regression import CrossConformalRegressor

    X, y, grid = _survey(2000)
    model = CrossConformalRegressor(default_forest(0).set_params(n_jobs=-1), random_state=0)
    model.fit_conformalize(X, y)
    return lambda: model.predict_interval(grid)[1]


def _growth(n_samples, what, n_covariates):
    X, y, grid = _survey(n_samples, sampling="clustered", n_covariates=n_covariates)
    if what == "knndm":
        return lambda: len(list(sksoil.KNNDM(grid).split(X)))
    area = sksoil.AreaOfApplicability(n_jobs=-1).fit(X, y)
    return lambda: area.dissimilarity(grid)


def small_survey(folder, **options):
    return _growth(2000, **options)


def large_survey(folder, **options):
    return _growth(20_000, **options)


CASES = {
    "intervals": Case(
        "90% intervals of a forest: 2,000 samples, 100,000 cells",
        _nothing,
        {"sksoil": our_intervals, "MAPIE CV+": mapie_intervals},
        0.2,  # our widths adapt, and MAPIE's do not
        one_core_too=False,
    )
}
for what, n_covariates in (("knndm", 4), ("applicability", 4), ("applicability", 30)):
    CASES[f"growth-{what}-{n_covariates}"] = Case(
        f"Clustered samples, {n_covariates} covariates, 100,000 cells",
        _nothing,
        {"2,000 samples": small_survey, "20,000 samples": large_survey},
        None,
        {"what": what, "n_covariates": n_covariates},
        one_core_too=False,
    )
