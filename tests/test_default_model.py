"""SoilRegressor on generated surveys whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import RidgeCV

import sksoil
from sksoil.datasets import make_landscape
from sksoil.metrics import picp, root_mean_squared_error

MODEL = sksoil.SoilRegressor(random_state=0)


def field(seed, n=200, **options):
    """Return the cells, a standardised measurement at each, and the sampled cells."""
    survey = make_landscape(n, shape=(60, 60), random_state=seed, **options)
    measured = survey.truth + np.random.default_rng(seed).normal(0, 0.1**0.5, len(survey.truth))
    measured = np.asarray((measured - measured.mean()) / measured.std())
    return survey.grid, measured, survey.sampled_cells


def error(cells, truth, rows, y, model=MODEL, **params):
    fitted = clone(model).fit(cells.iloc[rows], y, **params)
    return root_mean_squared_error(truth, fitted.predict(cells))


@pytest.mark.parametrize(("n", "n_surveys"), [(300, 4), (1200, 1)])
def test_it_is_accurate_and_calibrated(n, n_surveys):
    gains, coverages = [], []
    for seed in range(n_surveys):
        cells, values, rows = field(seed, n)
        others = np.setdiff1d(np.arange(len(cells)), rows)
        model = clone(MODEL).fit(cells.iloc[rows], values[rows])
        rival = sksoil.RegressionKriging(random_state=0).fit(cells.iloc[rows], values[rows])
        cells, values = cells.iloc[others], values[others]
        gains.append(model.score(cells, values) - rival.score(cells, values))
        coverages.append(picp(values, model.predict_interval(cells)))
        assert model.summary_["weight"].iloc[:-1].sum() == pytest.approx(1)
        assert not len(model.outliers_)
    assert np.mean(gains) > 0
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.03)


def test_limits_hold_at_the_samples(meuse):
    X, y = sksoil.extract(meuse.rasters, meuse.samples), meuse.samples["zinc"]
    assert picp(y, clone(MODEL).fit(X, y).predict_interval(X)) > 0.9


@pytest.mark.parametrize(
    ("spoil", "wrong"),
    [
        (lambda y: 100 * y, [7]),
        (lambda y: 100 * y, [7, 50, 90, 130, 170]),
        (lambda y: -9999, [0, 199]),
    ],
    ids=["one slip", "five slips", "a nodata code"],
)
def test_gross_errors_are_named_and_left_out(spoil, wrong):
    cells, values, rows = field(0)
    X, y = cells.iloc[rows], 20 + 4 * values[rows]
    y[wrong] = spoil(y[wrong])
    model = clone(MODEL).fit(X, y)
    assert_array_equal(model.outliers_, wrong)
    clean = clone(MODEL).fit(X.drop(X.index[wrong]), np.delete(y, wrong))
    assert_allclose(model.predict_interval(cells), clean.predict_interval(cells))
    assert not len(clone(MODEL).set_params(drop_outliers=False).fit(X, y).outliers_)


def test_outliers_count_the_rows_of_weight_zero():
    cells, values, rows = field(0)
    y, weights = 20 + 4 * values[rows], np.r_[np.zeros(5), np.ones(195)]
    y[[2, 9]] *= 100
    assert_array_equal(clone(MODEL).fit(cells.iloc[rows], y, sample_weight=weights).outliers_, [9])


def test_a_hot_spot_survives():
    cells, values, rows = field(1)
    centre = cells[["x", "y"]].iloc[rows[0]]
    distances = np.hypot(cells["x"] - centre["x"], cells["y"] - centre["y"]).to_numpy()
    truth = 20 + 4 * values + 2000 * np.exp(-distances / 80)
    model = clone(MODEL).fit(cells.iloc[rows], truth[rows])
    assert not len(model.outliers_)
    assert model.predict(cells).max() > 1000


def test_peat_keeps_its_share_of_the_mean():
    ratios = []
    for seed in range(8):
        cells, values, rows = field(seed)
        wet = cells["covariate_2"] > cells["covariate_2"].quantile(0.97)
        truth = np.where(wet, 350, 20) * np.exp(0.3 * values)
        model = clone(MODEL).fit(cells.iloc[rows], truth[rows])
        assert not len(model.outliers_) or wet.iloc[rows].sum() <= 2
        ratios.append(model.predict(cells).mean() / truth.mean())
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)


def test_level_spread_and_pattern_change_with_depth():
    cells, top, rows = field(3, 150)
    deep = field(4)[1]
    layers = {
        depth: (40 * np.exp(-depth / 35) + 2) * np.exp(0.4 * (top * share + deep * (1 - share)))
        for depth, share in {5: 1, 20: 0.8, 45: 0.4, 80: 0}.items()
    }
    X = pd.concat(cells.iloc[rows].assign(depth=depth) for depth in layers)
    model = sksoil.SoilRegressor(depth="depth", random_state=0)
    model.fit(X, np.concatenate([values[rows] for values in layers.values()]))
    ratios = []
    for depth, values in layers.items():
        found = model.forecast(cells.assign(depth=depth), uncertainty=True)
        assert found.prediction.mean() == pytest.approx(values.mean(), rel=0.08)
        assert picp(values, found.interval(0.9)) == pytest.approx(0.9, abs=0.07)  # 3 std errors
        alone = error(cells, values, rows, values[rows])
        ratios.append(root_mean_squared_error(values, found.prediction) / alone)
    assert np.mean(ratios) < 1.04  # these layers have little in common


def test_close_profiles_that_differ_give_no_wild_values():
    cells, values, rows = field(0, 60)
    near = pd.concat([cells.iloc[rows], cells.iloc[rows].assign(x=lambda t: t["x"] + 0.01)])
    X = pd.concat([near.assign(depth=depth) for depth in (5, 30, 70)])
    y = np.exp(np.tile(values[rows], 6) + np.random.default_rng(0).normal(0, 0.5, len(X)))
    model = sksoil.SoilRegressor(depth="depth", random_state=0).fit(X, y)
    assert model.predict(cells.assign(depth=15)).max() < y.max()


def test_collinear_bands_serve_as_well_as_in_ridge_regression():
    random = np.random.default_rng(0)
    shapes = np.exp(-(((np.arange(400) - random.uniform(0, 400, (12, 1))) / 40) ** 2))
    amounts = random.normal(size=(560, 12)) * 0.7 ** np.arange(12)
    X = pd.DataFrame(amounts @ shapes + random.normal(0, 0.002, (560, 400))).add_prefix("band_")
    y = amounts[:, 5] / 0.7**5 + amounts[:, 2] + random.normal(0, 0.3, 560)
    ridge = RidgeCV(np.geomspace(1e-4, 1e4, 30)).fit(X[:60], y[:60]).predict(X[60:])
    X = X.assign(x=random.random(560), y=random.random(560))
    found = clone(MODEL).fit(X[:60], y[:60]).predict(X[60:])
    assert root_mean_squared_error(y[60:], found) < 1.1 * root_mean_squared_error(y[60:], ridge)


def test_non_detects_beat_any_substitution():
    found = []
    for seed in range(4):
        cells, values, rows = field(seed)
        truth = np.exp(0.5 * values)
        limit = np.quantile(truth, 0.4)
        low, below = truth < limit, truth[rows] < limit
        maps = [clone(MODEL).fit(cells.iloc[rows], truth[rows].clip(limit), censored=below)]
        maps += [
            clone(MODEL).fit(cells.iloc[rows], np.where(below, share * limit, truth[rows]))
            for share in (0, 0.5, 0.707, 1)
        ]
        found.append([root_mean_squared_error(truth, model.predict(cells)) for model in maps])
        assert maps[0].predict(cells)[low].mean() < 1.15 * limit
    assert np.mean(found, axis=0).argmin() == 0


def test_censoring_is_checked():
    cells, values, rows = field(0, 40)
    with pytest.raises(ValueError, match="censored must be True or False for each of 40 rows"):
        clone(MODEL).fit(cells.iloc[rows], values[rows], censored=values[rows])
    with pytest.raises(ValueError, match="40 of 40 samples are censored"):
        clone(MODEL).fit(cells.iloc[rows], values[rows], censored=np.ones(40, dtype=bool))


@pytest.mark.parametrize("knowledge", ["error_variance", "sample_weight"])
def test_poor_samples_count_for_less(knowledge):
    cells, values, rows = field(5)
    variances = np.where(np.arange(200) % 2, 2.0, 0)
    y = values[rows] + np.random.default_rng(0).normal(0, variances**0.5)
    given = {"error_variance": variances, "sample_weight": 1 / (0.2 + variances)}[knowledge]
    informed = error(cells, values, rows, y, **{knowledge: given})
    assert informed < 0.96 * error(cells, values, rows, y)


def test_stated_errors_are_not_part_of_the_limits():
    cells, values, rows = field(5, 400)
    variances = np.where(np.arange(400) % 2, 1.0, 0)
    y = values[rows] + np.random.default_rng(0).normal(0, variances**0.5)
    model = clone(MODEL).fit(cells.iloc[rows], y, error_variance=variances)
    assert picp(values, model.predict_interval(cells)) == pytest.approx(0.9, abs=0.05)


def test_class_codes_need_no_legend():
    cells, values, rows = field(6)
    random = np.random.default_rng(0)
    codes = random.permutation(12)[pd.qcut(field(7)[0]["covariate_3"], 12, labels=False)]
    truth = values + random.normal(size=12)[codes]
    declared = error(cells.assign(rock=pd.Categorical(codes)), truth, rows, truth[rows])
    assert error(cells.assign(rock=codes), truth, rows, truth[rows]) < 1.05 * declared


def test_the_few_values_above_a_common_one_are_no_errors():
    cells, _, rows = field(0)
    y = np.zeros(200)
    y[:5] = 0.1, 0.2, 0.3, 0.5, 1.2
    assert not len(clone(MODEL).fit(cells.iloc[rows], y).outliers_)


def test_overstated_errors_leave_some_limits():
    cells, values, rows = field(0)
    plain, overstated = (
        clone(MODEL).fit(cells.iloc[rows], values[rows], error_variance=variance)
        for variance in (0, 100)
    )
    assert (
        np.ptp(overstated.predict_interval(cells), axis=1).mean()
        > 0.25 * np.ptp(plain.predict_interval(cells), axis=1).mean()
    )


def test_too_many_samples_at_one_location_are_refused():
    cells, values, _ = field(0)
    stacked = cells.assign(x=np.r_[:10, np.zeros(len(cells) - 10)], y=0)
    with pytest.raises(ValueError, match="3,591 different samples share one location"):
        clone(MODEL).fit(stacked, values)
