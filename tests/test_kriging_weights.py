"""Sample weights in kriging."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sksoil import OrdinaryKriging, SimpleKriging, UniversalKriging, Variogram

KINDS = [OrdinaryKriging, SimpleKriging, UniversalKriging]


def survey(n, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(0, 1000, (n, 3)), columns=["x", "y", "a"])
    truth = np.sin(X["x"] / 150) + np.cos(X["y"] / 200) + X["a"] / 5000
    return X, truth.to_numpy(), random


def answers(model):
    return np.column_stack(model.predict(survey(30, seed=1)[0], return_std=True))


@pytest.mark.parametrize("kind", KINDS)
def test_a_weight_of_zero_is_a_dropped_row_and_equal_weights_are_none(kind):
    X, truth, random = survey(70)
    y = truth + random.normal(0, 0.3, 70)
    weights, errors = random.uniform(0.5, 2, 70), random.uniform(0, 0.05, 70)
    y[:10], weights[:10] = [np.nan] + [1e6] * 9, 0
    dropped = kind().fit(X[10:], y[10:], errors[10:], weights[10:])
    assert_array_equal(answers(kind().fit(X, y, errors, weights)), answers(dropped))
    equal = kind().fit(X, y, sample_weight=0.3 * (weights > 0))
    assert_array_equal(answers(equal), answers(kind().fit(X[10:], y[10:])))


@pytest.mark.parametrize("neighbours", [None, 12])
@pytest.mark.parametrize("kind", [OrdinaryKriging, UniversalKriging])
def test_a_weight_divides_the_nugget(kind, neighbours):
    X, truth, random = survey(50)
    rows = np.r_[:50, :10]  # with replicates
    X, y = X.iloc[rows], truth[rows] + random.normal(0, 0.3, 60)
    weights, errors = random.uniform(1, 20, 60), random.uniform(0, 0.05, 60)
    settings = {"n_neighbors": neighbours, "include_noise": False}
    for known in (0, errors):
        weighted = kind(Variogram("Exp", 1, 300, 0.2), **settings).fit(X, y, known, weights)
        noise = 0.2 * weights.mean() / weights + known
        stated = kind(Variogram("Exp", 1, 300), **settings).fit(X, y, noise)
        assert_allclose(answers(weighted), answers(stated), rtol=1e-8)


@pytest.mark.parametrize("repeats", [1, 2])
def test_the_fitted_nugget_is_that_of_an_average_weight(repeats):
    X, truth, random = survey(300 // repeats)
    X, truth = pd.concat([X] * repeats), np.tile(truth, repeats)
    weights = random.permutation([1.9, 0.1] * 150)
    y = truth + random.normal(0, np.sqrt(0.1 / weights))
    model = OrdinaryKriging("gaussian").fit(X, y, sample_weight=weights)
    assert model.variogram_.nugget == pytest.approx(0.1, rel=0.25)
    plain = OrdinaryKriging("gaussian").fit(X, y)
    assert model.score(X, truth) > plain.score(X, truth)


@pytest.mark.parametrize("kind", [OrdinaryKriging, SimpleKriging])
def test_a_pure_nugget_gives_the_weighted_mean_and_variance(kind):
    X, _, random = survey(200)
    y, weights = random.normal(size=200), random.uniform(0.5, 2, 200)
    y[0], weights[0] = 100, 1e-12
    model = kind("nugget").fit(X, y, sample_weight=weights)
    assert_allclose(model.predict(X), np.average(y, weights=weights))
    assert model.variogram_.nugget == pytest.approx(np.cov(y, aweights=weights), rel=0.02)


def test_the_slope_on_a_trend_follows_the_weights():
    X, truth, random = survey(80)
    trend = random.normal(size=80)
    y = truth + trend + random.normal(0, 0.1, 80)
    y[:20] -= 5 * trend[:20]
    weights = np.repeat([0, 1e-4, 1], [10, 10, 60])
    slope, _ = OrdinaryKriging()._slope_on(X, y, trend, sample_weight=weights)
    assert slope == pytest.approx(1, abs=0.1)
