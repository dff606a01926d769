import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn import metrics as peer
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    cross_val_predict,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from sksoil import CorrelationSelector, SpatialKFold, UniversalKriging, evaluate, metrics


def test_point_metrics_by_hand():
    observed, predicted = [1, 2, 3, 6], [2, 2, 5, 5]  # SSE 6, SST 14
    assert metrics.mean_error(observed, predicted) == 0.5
    assert metrics.adjusted_r2_score(observed, predicted, 1) == pytest.approx(1 - 6 / 14 * 3 / 2)
    assert metrics.rsr(observed, predicted) == pytest.approx(np.sqrt(6 / 14))
    assert metrics.rpiq(observed, predicted) == pytest.approx(2 / np.sqrt(1.5))
    assert metrics.concordance(observed, predicted) == pytest.approx(4.5 / (3.5 + 2.25 + 0.25))
    assert np.isnan(metrics.adjusted_r2_score(observed, predicted, 3))


def test_interval_metrics_by_hand():
    observed, limits = [0, 1, 5, 2], [[1, 2], [1, 3], [0, 3], [0, 4]]
    assert metrics.picp(observed, limits) == 0.5
    assert metrics.interval_width(limits) == 2.5
    assert metrics.interval_score(observed, limits, 0.8) == pytest.approx(2.5 + 10 * 3 / 4)
    assert_array_equal(metrics.quantile_coverage(observed, limits), [0.5, 0.75])


def test_crps_equals_the_closed_form_of_a_normal():
    z, levels = np.random.default_rng(0).normal(size=500), np.arange(1, 20) / 20
    exact = np.mean(z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi))
    assert metrics.crps(z, np.tile(stats.norm.ppf(levels), (500, 1)), levels) == pytest.approx(
        exact, rel=0.01
    )


def test_evaluate_agrees_with_scikit_learn_and_with_the_scorers(landscape):
    X, y, cv = landscape.X, landscape.y, SpatialKFold(3)
    models = {"ridge": Ridge(), "kriging": make_pipeline(CorrelationSelector(), UniversalKriging())}
    result = evaluate(models, X, y, cv=cv, coverage=0.8, return_train_score=True)
    for name, model in models.items():
        expected = cross_val_predict(model, X, y, cv=cv)
        assert_allclose(
            result.predictions.query("model == @name").sort_values("row")["prediction"], expected
        )
        assert result.summary.loc[name, "r2"] == pytest.approx(peer.r2_score(y, expected))
    assert np.isnan(result.summary.loc["ridge", "picp"])

    scorers = {name: metrics.get_scorer(name, 0.8) for name in metrics.get_scorer_names()}
    scored = cross_validate(
        models["kriging"], X, y, cv=cv, scoring=scorers, return_train_score=True
    )
    for side, table in (("test", result.fold_scores), ("train", result.train_scores)):
        for metric, values in table.query("model == 'kriging'").groupby("metric")["value"]:
            found = (
                scored[f"{side}_{metric}"] if metric in scorers else -scored[f"{side}_neg_{metric}"]
            )
            assert_allclose(found, values, atol=1e-12)
    assert_allclose(scored["test_neg_picp_gap"], -np.abs(scored["test_picp"] - 0.8))
    spread = result.scores.query("model == 'kriging' and metric == 'rmse'")["std"].item()
    assert spread == pytest.approx(scored["test_neg_rmse"].std(ddof=1))


def test_all_models_get_the_same_folds_also_in_parallel(landscape):
    result = evaluate(
        [Ridge(), Ridge()], landscape.X, landscape.y, cv=KFold(shuffle=True), n_jobs=2
    )
    assert_array_equal(*result.summary.to_numpy())
    serial, parallel = (
        evaluate(Ridge(), landscape.X, landscape.y, n_jobs=n).scores for n in (1, 2)
    )
    assert_frame_equal(serial, parallel)


@pytest.mark.parametrize(
    "cv", [None, 5, KFold(shuffle=True, random_state=0), LeaveOneOut()], ids=type
)
def test_no_splitter_lets_a_replicate_leak(landscape, cv):
    X, y = pd.concat([landscape.X[:30]] * 2), np.tile(np.random.default_rng(0).normal(size=30), 2)
    assert evaluate(KNeighborsRegressor(1), X, y, cv=cv).summary["r2"].item() < 0


def test_classifiers(landscape):
    classes = np.where(landscape.y > 10, "rich", "poor")
    result = evaluate(KNeighborsClassifier(), landscape.X, classes)
    pairs = result.predictions["observed"], result.predictions["prediction"]
    assert_allclose(
        result.summary.iloc[0], [peer.accuracy_score(*pairs), peer.cohen_kappa_score(*pairs)]
    )


class Unit(RegressorMixin, BaseEstimator):
    """Predicts the column `signal`, with a deviation of 1 everywhere."""

    def fit(self, X, y, sample_weight=None):
        self.shape_ = np.shape(y)[1:]
        return self

    def predict(self, X, return_std=False):
        mean = np.multiply.outer(X["signal"].to_numpy(), np.ones(self.shape_))
        return (mean, np.ones_like(mean)) if return_std else mean


def signals(n, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(0, 1000, (n, 3)), columns=["x", "y", "signal"])
    return X, random.normal(size=n)


def test_local_coverage_finds_the_fifth_and_the_target_that_fail():
    X, noise = signals(500)
    is_high = (X["signal"].rank() > 400).to_numpy()
    y = pd.DataFrame({"even": noise, "uneven": noise * (1 + is_high)}).add(X["signal"], axis=0)
    result = evaluate({"unit": Unit(), "ridge": Ridge()}, X, y, cv=5)
    table = result.local_coverage.set_index(["model", "target", "by", "fifth"])
    assert len(table) == 20
    fails = table["too_narrow"].xs("prediction", level="by")
    assert fails.index[fails].tolist() == [("unit", "uneven", 5)]
    top = result.of_target("uneven").local_coverage.iloc[4]
    z = stats.norm.ppf(0.95)
    expected = [X["signal"][is_high].min(), 100, np.mean(np.abs(2 * noise[is_high]) < z), 2 * z]
    assert_allclose(top[["smallest", "n", "picp", "interval_width"]].astype(float), expected)
    assert evaluate(Ridge(), X, y, cv=2).local_coverage.columns.equals(
        result.local_coverage.columns
    )


def test_local_coverage_measures_the_distance_to_the_training_rows():
    X, noise = signals(400)
    train, test = np.arange(100), np.arange(100, 400)
    distances = cdist(X.iloc[test, :2], X.iloc[train, :2]).min(axis=1)
    noise[test[distances.argsort()[-60:]]] = 9
    table = evaluate(Unit(), X, X["signal"] + noise, cv=[(train, test)]).local_coverage
    by_distance = table.query("by == 'distance'")
    assert_allclose(by_distance["largest"], np.sort(distances)[59::60])
    assert by_distance["too_narrow"].tolist() == [False] * 4 + [True]
    unlocated = evaluate(Unit(), X[["signal"]], noise, cv=2).local_coverage
    assert set(unlocated["by"]) == {"prediction"}


def test_local_coverage_respects_weights_and_non_detects():
    X, noise = signals(300)
    weights = np.random.default_rng(1).uniform(0.5, 2, 300)
    censored = (X["signal"] < 150).to_numpy()
    y = np.where(censored, 150, X["signal"] + noise)
    result = evaluate(Unit(), X, y, cv=3, sample_weight=weights, censored=censored)
    held = censored | (np.abs(noise) < stats.norm.ppf(0.95))
    for fifth in result.local_coverage.query("by == 'prediction'").itertuples():
        rows = X["signal"].between(fifth.smallest, fifth.largest)
        assert weights[rows].sum() / weights.sum() == pytest.approx(0.2, abs=0.01)
        assert fifth.picp == pytest.approx(np.average(held[rows], weights=weights[rows]))


@pytest.mark.parametrize("n_replicates", [1, 4])
def test_true_intervals_are_seldom_called_too_narrow(n_replicates):
    def is_alarmed(seed):
        X, noise = signals(150, seed)
        rows = np.arange(150).repeat(n_replicates)
        result = evaluate(Unit(), X.iloc[rows], (X["signal"] + noise)[rows], cv=2)
        return result.local_coverage["too_narrow"].any()

    assert sum(map(is_alarmed, range(20))) <= 2


def test_one_unlucky_cluster_is_no_proof_that_intervals_are_too_narrow():
    X, noise = signals(300)
    clusters = np.arange(300) // 15
    X[["x", "y"]] = X[["x", "y"]].to_numpy()[clusters] + X[["x", "y"]] / 1000
    X["signal"] += 1000 * clusters
    y = X["signal"] + noise + 5 * (clusters == 19)
    cv = list(GroupKFold(5).split(X, groups=clusters))
    table = evaluate(Unit(), X, y, cv=cv).local_coverage
    assert table["picp"].min() < 0.72
    assert not table["too_narrow"].any()
