import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import sksoil
from sksoil.base import seeded_clone


def test_the_report_states_what_evaluate_measures(landscape, tmp_path):
    model, cv = sksoil.UniversalKriging().fit(landscape.X, landscape.y), sksoil.SpatialKFold(3)
    path = sksoil.write_report(
        model, landscape.X, landscape.y, landscape.rasters, tmp_path / "a.html", cv=cv, unit="g/kg"
    )
    scores, page = (
        sksoil.evaluate(model, landscape.X, landscape.y, cv=cv).summary.iloc[0],
        path.read_text("utf-8"),
    )
    assert f"off by {scores['rmse']:#.3g} g/kg, and explained {scores['r2']:.0%}" in page
    assert f"held {scores['picp']:.0%} of those" in page
    assert "a harder task than the map" in page
    for part in (
        "ordinary kriging",
        "random forest",
        "Shapiro-Wilk",
        "Excess kurtosis",
        "PC1",
        "scikit-learn",
    ):
        assert part in page


@pytest.mark.parametrize(
    ("model", "sentence"),
    [(LinearRegression(), "It has no intervals"), (LogisticRegression(), "Always guessing")],
)
def test_any_model_without_coordinates(landscape, tmp_path, model, sentence):
    X = landscape.X.iloc[:, 2:]
    y = np.where(landscape.y > 10, "rich", "poor") if "guessing" in sentence else landscape.y
    path = sksoil.write_report(model.fit(X, y), X, y, landscape.rasters, tmp_path / "a.html")
    assert sentence in path.read_text("utf-8")


def text_of(path):
    return re.sub(r'src="data:[^"]*"', "", path.read_text("utf-8"))


@pytest.mark.parametrize(("wrap", "total"), [(make_pipeline, 1), (sksoil.ConformalRegressor, 100)])
def test_each_fraction_of_a_texture_is_reported(landscape, tmp_path, wrap, total):
    X, cv = landscape.X, sksoil.SpatialKFold(3, random_state=0)
    noise = np.random.default_rng(0).normal(0, 0.2, (len(X), 3))
    parts = np.exp(np.outer(landscape.y - 10, [0.4, 0.1, -0.3]) + noise + [-1, 0, 0.5])
    y = pd.DataFrame(100 * parts / parts.sum(axis=1)[:, None], columns=["Clay", "Silt", "Sand"])
    texture = sksoil.TextureRegressor(make_pipeline(sksoil.DropCoordinates(), LinearRegression()))
    samples = X, y * total / 100
    model = seeded_clone(wrap(texture), 0).fit(*samples)
    path = sksoil.write_report(model, *samples, landscape.rasters, tmp_path / "a.html", cv=cv)
    page = text_of(path)
    scores = sksoil.evaluate({"ours": model}, X, y, cv=cv).summary.loc["ours"]
    mapped = model.predict(landscape.grid).mean(axis=0)
    means = re.findall(r"<th>Mean</th><td>(.*?)</td><td>(.*?)</td>", page)
    np.testing.assert_allclose(np.array(means, float), np.c_[y.mean(), mapped], rtol=0.01)
    for name in y:
        assert f"the map of {name} was typically off by {scores.loc[name, 'rmse']:#.3g}," in page
    assert page.count("<figcaption>Dots are samples.") == page.count("ordinary kriging") == 3


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
@pytest.mark.parametrize("model", [DecisionTreeRegressor(), sksoil.SoilRegressor(random_state=0)])
def test_a_frozen_model_is_not_called_validated(landscape, tmp_path, model, wrap):
    X, y = landscape.X, landscape.y
    frozen = wrap(FrozenEstimator(clone(model).fit(X, y)))
    page = text_of(sksoil.write_report(frozen, X, y, landscape.rasters, tmp_path / "a.html"))
    assert "cannot say how good the map is" in page
    assert not re.search(r"not seen|unseen|held.out|\bfolds?\b|explained \d", page, re.IGNORECASE)


def test_groups_stay_in_one_fold(landscape, tmp_path):
    # Twins, a metre apart, give each other away unless they are one group.
    X = landscape.X[["x", "y"]]
    X = pd.concat([X, X + 1], ignore_index=True)
    y = np.tile(np.random.default_rng(0).normal(size=len(X) // 2), 2)
    model = KNeighborsRegressor(1).fit(X, y)
    cv = list(KFold(3, shuffle=True, random_state=0).split(X))
    write = partial(sksoil.write_report, model, X, y, landscape.rasters, tmp_path / "a.html", cv=cv)
    assert "of their variation" in text_of(write())
    groups = np.tile(np.arange(len(X) // 2), 2)
    assert "hardly better than their average" in text_of(write(groups=groups))


def test_weights_reach_the_scores_and_zero_drops_a_row(landscape, tmp_path):
    X, y, cv = landscape.X, landscape.y.copy(), sksoil.SpatialKFold(3, random_state=0)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(X))
    weights[:10], y[:10] = 0, 1000
    model = LinearRegression().fit(X, y, weights)

    def page(rows):
        samples = X[rows], y[rows], landscape.rasters, tmp_path / "a.html"
        return text_of(sksoil.write_report(model, *samples, cv=cv, sample_weight=weights[rows]))

    whole = page(slice(None))
    assert whole == page(slice(10, None))
    rmse = sksoil.evaluate(model, X, y, cv=cv, sample_weight=weights).summary["rmse"].item()
    assert f"off by {rmse:#.3g}," in whole


def test_a_large_survey_is_scored_whole_and_alike_in_threads(tmp_path, monkeypatch):
    monkeypatch.setattr("sksoil._report.study._TESTED_ROWS", 100)
    monkeypatch.setattr("sksoil._report.baselines._VARIOGRAM_ROWS", 100)
    survey = sksoil.datasets.make_landscape(300, random_state=0)
    samples = survey.X[["x", "y"]].assign(z=survey.y)
    job = partial(sksoil.map_survey, samples, survey.rasters, "z", folds=2)
    serial, threaded = job(tmp_path / "a", n_jobs=1), job(tmp_path / "b", n_jobs=2)
    pd.testing.assert_frame_equal(serial.scores, threaded.scores)
    assert len(pd.read_csv(threaded.paths["held_out.csv"])) == 300
    errors = threaded.scores["rmse"]
    assert errors["this map"] < errors["ordinary kriging"] < 0.9 * errors["mean"]


def test_the_verdict_says_where_the_limits_fail(tmp_path):
    survey = sksoil.datasets.make_landscape(400, shape=(40, 50), random_state=0)
    signal = survey.X["covariate_1"].to_numpy()
    spread = np.where(signal > np.quantile(signal, 0.8), 1, 0.2)
    y = 5 * signal + np.random.default_rng(0).normal(0, spread)
    model, cv = BayesianRidge().fit(survey.X[["covariate_1"]], y), KFold(3)
    X = survey.X[["covariate_1"]]
    page = text_of(sksoil.write_report(model, X, y, survey.rasters, tmp_path / "a.html", cv=cv))
    top = sksoil.evaluate(model, X, y, cv=cv).local_coverage.iloc[-1]
    where = f"where the prediction is at least {top['smallest']:#.3g} ({top['picp']:.0%} held)."
    assert f"but they are too narrow {where}" in page
    assert page.count("%, too narrow</td>") == 1
