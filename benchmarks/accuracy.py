"""Accuracy and coverage of regression kriging on real surveys."""

import contextlib
import io

import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import KFold

import sksoil
from benchmarks.surveys import by_task, eight_tasks
from sksoil._trees.packing import default_forest

SEEDS = range(3)


def pykrige_and_forest(X, y, train, test, seed):
    from pykrige.rk import RegressionKriging

    covariates, points = (
        pd.get_dummies(X.iloc[:, 2:]).to_numpy(float),
        X.iloc[:, :2].to_numpy(float),
    )
    # PyKrige cannot take a repeated location, so those move by a centimetre.
    points = points + np.random.default_rng(0).normal(0, 0.01, points.shape)
    model = RegressionKriging(default_forest(seed), variogram_model="exponential")
    with contextlib.redirect_stdout(io.StringIO()):
        model.fit(covariates[train], points[train], y[train])
    forest = model.regression_model.predict(covariates[test])
    return model.predict(covariates[test], points[test]), forest


def _covered(model, X, y):
    lower, upper = model.predict_interval(X).T
    return (lower <= y) & (y <= upper)


def _compare(X, y):
    errors, covered = [], []
    for seed in SEEDS:
        for train, test in KFold(5, shuffle=True, random_state=seed).split(X):
            model = sksoil.RegressionKriging(random_state=seed).fit(X.iloc[train], y[train])
            predictions = [
                model.predict(X.iloc[test]),
                *pykrige_and_forest(X, y, train, test, seed),
            ]
            errors.append(np.array(predictions) - y[test])
            covered.append(_covered(model, X.iloc[test], y[test]))
    ours, pykrige, forest = np.sqrt(np.mean(np.hstack(errors) ** 2, axis=1))
    return {
        "sksoil": ours / forest,
        "PyKrige": pykrige / forest,
        "coverage": np.hstack(covered).mean(),
    }


def _stress(X, y):
    random, covered = np.random.default_rng(0), {}
    noise = X.iloc[:, :2].assign(**{f"noise_{i}": random.normal(size=len(X)) for i in range(5)})
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        few, thrice = random.choice(train, 40, replace=False), train.repeat(3)
        measured = y[thrice] + random.normal(0, 0.1 * y.std(), len(thrice))
        for name, trend, table, rows, values in [
            ("noise covariates", None, noise, train, y[train]),
            ("constant trend", DummyRegressor(), X, train, y[train]),
            ("40 samples", None, X, few, y[few]),
            ("3 replicates", None, X, thrice, measured),
        ]:
            model = sksoil.RegressionKriging(trend, random_state=0).fit(table.iloc[rows], values)
            covered.setdefault(name, []).extend(_covered(model, table.iloc[test], y[test]))
    return {name: np.mean(hits) for name, hits in covered.items()}


STUDIES = {
    "accuracy-regression-kriging": lambda: by_task(_compare, eight_tasks()),
    "coverage-under-stress": lambda: by_task(_stress, eight_tasks()),
}
