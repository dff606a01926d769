import webbrowser

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.preprocessing import scale
from xgboost import XGBRegressor

import sksoil
from sksoil.base import fast_predict
from sksoil.datasets import make_landscape
from sksoil.learners._pcr import stepwise
from sksoil.metrics import picp
from tests.random_tabpfn import CHECKPOINT


def mixed_table(n, seed, gaps=False):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n, 3)), columns=["y", "outcome", "a:b, c"])
    X["rock"] = random.choice(["loess, old", "sand: fine", "till|?"], n)
    y = 10 + 2 * np.abs(X["y"]) + X["outcome"] * (X["rock"] == "till|?") * 3
    y += 3 * (X["rock"] == "loess, old") + random.normal(0, 0.3, n)
    return X.mask(random.random(X.shape) < 0.05 * gaps), y


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(("committees", "neighbours"), [(1, 0), (10, 0), (1, 1), (5, 5), (5, 9)])
def test_cubist_equals_its_library(committees, neighbours, gaps):
    model = sksoil.CubistRegressor(committees, neighbours).fit(*mixed_table(300, 0, gaps))
    X, y = mixed_table(500, 1, gaps)
    theirs = model.cubist_.predict(model.library_table(X)) / model.target_factor_
    assert_allclose(model.predict(X), theirs, rtol=1e-5)
    assert model.score(X, y) > 0.6


def test_cubist_speaks_in_the_users_names():
    model = sksoil.CubistRegressor(1).fit(*mixed_table(300, 0))
    assert model.rules_["condition"].str.contains("rock in ['till|?']", regex=False).any()
    assert model.usage_.loc["y", "models"] > 0.6 > model.usage_.loc["a:b, c", "conditions"]


@pytest.mark.parametrize(
    "learner",
    [
        sksoil.BRNNRegressor(),
        sksoil.CubistRegressor(),
        sksoil.GAMRegressor(),
        sksoil.SoilRegressor(),
        sksoil.StepwisePCR(),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_a_constant_target_and_pure_noise_are_harmless(learner, landscape):
    X, noise = landscape.X, np.random.default_rng(0).normal(size=150)
    assert_allclose(learner.fit(X, np.full(150, 3.0)).predict(landscape.grid), 3, rtol=1e-5)
    assert learner.fit(X, noise).predict(landscape.grid).std() < 0.6


@pytest.mark.parametrize(
    "learner", [sksoil.BRNNRegressor(6, random_state=0), sksoil.GAMRegressor()]
)
def test_gaussian_learners_find_the_curve_and_the_noise(learner):
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (2400, 3))
    truth = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2
    y = truth + random.normal(0, 0.2, len(X))
    learner.fit(X[:400], y[:400])
    assert r2_score(truth[400:], learner.predict(X[400:])) > 0.99
    assert learner.noise_variance_ == pytest.approx(0.04, rel=0.2)
    assert picp(y[400:], learner.predict_interval(X[400:])) == pytest.approx(0.9, abs=0.04)


def test_brnn_uses_few_of_its_weights_for_a_line():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 2))
    model = sksoil.BRNNRegressor(10, random_state=0).fit(X, X[:, 0] + random.normal(0, 0.5, 200))
    assert 2 < model.effective_parameters_ < 12 < model.n_parameters_ == 41


def test_gam_equals_pygam_and_shows_its_effects():
    X, y = mixed_table(400, 0)
    model, new = sksoil.GAMRegressor().fit(X, y), mixed_table(200, 1)[0]
    encoded = model.encoding_.matrix(new)
    theirs = model.gam_.predict(np.column_stack([term.value(encoded) for term in model.terms_]))
    assert_allclose(model.predict(new), model.target_scaling_.undo(theirs), rtol=1e-6)
    effect = model.partial_effect("y")
    assert np.corrcoef(effect["effect"], np.abs(effect.index))[0, 1] > 0.97
    assert (effect["lower"] < effect["upper"]).all()
    assert model.partial_effect("rock")["effect"].idxmax() == "loess, old"
    assert model.edf_["a:b, c"] < 2 < model.edf_["y"]


def test_gam_needs_no_fit_by_pygam_to_predict(monkeypatch):
    monkeypatch.setattr("pygam.LinearGAM.fit", lambda *_: pytest.fail("pyGAM solved it again"))
    X, y = mixed_table(200, 0)
    assert sksoil.GAMRegressor().fit(X, y).score(X, y) > 0.6


def test_pcr_is_a_regression_on_the_landscapes_components(landscape):
    X, cells = landscape.X.iloc[:, 2:], landscape.grid.iloc[:, 2:]
    model = sksoil.StepwisePCR(landscape=landscape.grid).fit(X, landscape.y)
    scores = PCA(0.9).fit_transform(scale(cells))[:, model.selected_]
    plain = LinearRegression().fit(scores[landscape.sampled_cells], landscape.y)
    assert_allclose(model.predict(cells), plain.predict(scores))


def test_a_frozen_trend_moves_to_a_new_field(landscape):
    trend = sksoil.StepwisePCR().fit(landscape.X.iloc[:, 2:], landscape.y)
    field = make_landscape(25, shape=(40, 50), random_state=5)
    model = sksoil.RegressionKriging(FrozenEstimator(trend), trend_weight=1).fit(
        field.X, field.y + 5
    )
    parts = model.predict_components(field.grid)
    assert_allclose(parts["trend"], trend.predict(field.grid.iloc[:, 2:]))
    assert parts.sum(axis=1).mean() == pytest.approx(field.truth.mean() + 5, abs=0.4)


@pytest.mark.parametrize(
    "trend",
    [
        ExtraTreesRegressor(30),
        GradientBoostingRegressor(subsample=0.5, max_leaf_nodes=6, n_estimators=50),
        XGBRegressor(n_estimators=30, max_depth=3, n_jobs=1),
        LGBMRegressor(n_estimators=40, min_child_samples=5, verbose=-1, n_jobs=1),
        sksoil.CubistRegressor(3),
        sksoil.BRNNRegressor(n_init=1),
    ],
    ids=lambda trend: type(trend).__name__,
)
def test_learners_as_trends(trend, landscape):
    def with_rock(table):
        return table.assign(rock=np.where(table["covariate_4"] > 0, "[loess]", "sand: <2 mm"))

    model = sksoil.RegressionKriging(trend, random_state=0).fit(with_rock(landscape.X), landscape.y)
    assert model.trend_weight_ > 0.4
    assert model.score(with_rock(landscape.grid), landscape.truth) > 0.65


@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile"])
def test_boosted_trees_through_the_kernel(loss, landscape, monkeypatch):
    model = GradientBoostingRegressor(loss=loss, subsample=0.5).fit(landscape.X, landscape.y)
    expected = model.predict(landscape.grid)
    monkeypatch.delattr(GradientBoostingRegressor, "predict")
    assert_allclose(fast_predict(model, landscape.grid), expected, rtol=1e-12)


def test_spatial_features_leave_out_the_own_location(landscape):
    X, y = pd.concat([landscape.X] * 2), np.r_[landscape.y, landscape.y + 1]
    found = sksoil.SpatialFeatures(4, 1).fit_transform(X, y)[:150]
    points = landscape.X[["x", "y"]].to_numpy()
    distances = np.linalg.norm(points[:, None] - points, axis=2) + 1e9 * np.eye(150)
    assert_allclose(found["neighbor_1_distance"], distances.min(axis=1))
    assert not np.isclose(found["neighbor_1_value"], landscape.y + 0.5, rtol=1e-12).any()
    assert np.corrcoef(found["oblique_45"], points.sum(axis=1))[0, 1] > 0.9999


def test_a_student_follows_its_teacher(landscape):
    model = sksoil.DistilledRegressor(sksoil.UniversalKriging(), landscape.grid, n_cells=1000)
    model.set_params(random_state=0).fit(landscape.X, landscape.y)
    assert (
        0.9
        < model.fidelity_
        < model.score(landscape.grid, model.estimator_.predict(landscape.grid))
    )


def test_cnn_learns(landscape):
    pytest.importorskip("torch")
    model = sksoil.CNNRegressor(random_state=0).fit(landscape.X, landscape.y)
    assert model.score(landscape.grid, landscape.truth) > 0.5


def test_tabpfn_gives_its_librarys_answers_in_chunks(landscape, monkeypatch):
    pytest.importorskip("tabpfn")
    monkeypatch.setattr("sksoil.learners._tabpfn._CHUNK_ROWS", 40)
    model = sksoil.TabPFNRegressor(model_path=CHECKPOINT, n_estimators=2).fit(
        landscape.X, landscape.y
    )
    cells = landscape.grid[:100]
    assert_allclose(model.predict(cells), model.model_.predict(cells.to_numpy()), rtol=1e-4)
    for levels in ([0.05, 0.95], [0.123]):
        theirs = model.model_.predict(cells.to_numpy(), output_type="quantiles", quantiles=levels)
        assert_allclose(model.predict_quantiles(cells, levels), np.transpose(theirs), rtol=1e-4)


def test_tabpfn_explains_missing_weights_and_large_data(landscape, monkeypatch, tmp_path):
    tabpfn = pytest.importorskip("tabpfn")
    with pytest.raises(FileNotFoundError, match="model_path"):
        sksoil.TabPFNRegressor(model_path=tmp_path / "no.ckpt").fit(landscape.X, landscape.y)
    with pytest.raises(ValueError, match="too many for TabPFN"):
        sksoil.TabPFNRegressor(model_path=CHECKPOINT, device="cpu").fit(
            landscape.grid, landscape.truth
        )
    monkeypatch.setattr(tabpfn.settings.settings.tabpfn, "model_cache_dir", tmp_path)
    monkeypatch.setattr(tabpfn.model_loading, "download_model", lambda *_, **__: [OSError()])
    monkeypatch.setattr(webbrowser, "open", pytest.fail)
    with pytest.raises(OSError, match="could not be downloaded"):
        sksoil.TabPFNRegressor().fit(landscape.X, landscape.y)


@pytest.mark.parametrize("n", [12, 80])
def test_no_single_step_lowers_the_aic(n):
    random = np.random.default_rng(n)
    scores = random.normal(size=(n, 8)) + random.normal(size=(n, 1))
    y = scores[:, 1] - scores[:, 5] + random.normal(size=n)

    def aic(columns):
        design = np.column_stack([np.ones(n), scores[:, sorted(columns)]])
        squares = np.linalg.lstsq(design, y, rcond=None)[1]
        return n * np.log(squares[0] / n) + 2 * (len(columns) + 1)

    chosen, value = stepwise(scores, y)
    assert value == pytest.approx(aic(chosen))
    assert min(aic(set(chosen) ^ {i}) for i in range(8)) > value


@pytest.mark.parametrize("unit", [1e-8, 1e-4, 3.2808, 1e8])
def test_cubist_gives_the_same_fit_in_any_unit(unit):
    (X, y), (new, _) = mixed_table(300, 0, gaps=True), mixed_table(200, 1)
    model = sksoil.CubistRegressor(3, 3)
    expected = model.fit(X, y).predict(new)
    assert_allclose(model.fit(X, y * unit).predict(new) / unit, expected, rtol=1e-5)
    X["y"], new["y"] = (X["y"] + 273) * unit, (new["y"] + 273) * unit
    assert_allclose(model.fit(X, y).predict(new), expected, rtol=1e-5)


def test_cubist_writes_its_rules_in_the_users_units():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"bend": random.normal(0, 1e-4, 300), "year": random.integers(1990, 2020, 300)}
    )
    y = 500 + 2e5 * X["bend"] + 100 * (X["year"] > 1997)
    model = sksoil.CubistRegressor(1).fit(X, y)
    assert model.rules_["condition"].str.contains(r"year (?:<=|>) 1997\b(?!\.)").all()
    for rule in model.rules_.itertuples():
        rows = X.query(rule.condition)
        assert len(rows) == pytest.approx(rule.n_samples, abs=1)
        assert_allclose(rows.eval(rule.model), y[rows.index], atol=1)


@pytest.mark.parametrize("learner", [sksoil.BRNNRegressor(random_state=0), sksoil.GAMRegressor()])
def test_replicates_are_not_new_evidence(learner, landscape):
    X, y = landscape.X[:40], landscape.y[:40]
    once = learner.fit(X, y).predict_interval(landscape.grid)
    assert_allclose(
        learner.fit(pd.concat([X] * 3), np.tile(y, 3)).predict_interval(landscape.grid),
        once,
        rtol=1e-4,
    )
