"""Gross errors and non-detects, from the lab sheet to the report."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import sksoil
from sksoil.base import Forecast, ForecastMixin, describe
from sksoil.cli import main


@pytest.fixture
def run(landscape, covariate_folder, tmp_path):
    def invoke(values, *options):
        landscape.X[["x", "y"]].assign(z=values).to_csv(tmp_path / "samples.csv", index=False)
        arguments = [tmp_path / "samples.csv", covariate_folder, "--out", tmp_path, "--target", "z"]
        arguments += ["--folds", 2, "--jobs", 1, *options]
        result = CliRunner().invoke(main, ["map", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output, (tmp_path / "report.html").read_text("utf-8")

    return invoke


@pytest.fixture
def with_typo(landscape):
    return np.r_[1234, landscape.y[1:]]


@pytest.mark.parametrize("model", ["soil", "universal-kriging"])
def test_a_typo_is_named_and_reaches_neither_map_nor_scores(run, with_typo, tmp_path, model):
    output, page = run(with_typo, "--model", model)
    assert "Using 149 of 150" in output
    assert "line 2 (1234)" in output
    assert "line 2 (1234)" in page
    assert "in no fold" in page
    assert pd.read_csv(tmp_path / "dropped.csv").to_numpy().tolist() == [[2, "a gross error", 1234]]
    held_out = pd.read_csv(tmp_path / "held_out.csv")
    np.testing.assert_allclose(held_out["observed"], with_typo[1:])
    assert held_out["line"].tolist() == list(range(3, 152))
    assert held_out["upper"].max() < 2 * with_typo[1:].max()


def test_outliers_can_be_kept(run, with_typo, tmp_path):
    output, page = run(with_typo, "--keep-outliers")
    assert "gross error" not in (output + page).lower()
    held_out = pd.read_csv(tmp_path / "held_out.csv")
    assert held_out["observed"].max() == 1234
    assert held_out["prediction"].max() > 2 * with_typo[1:].max()


def test_write_report_lists_the_outliers_of_a_wrapped_model(landscape, with_typo, tmp_path):
    X, y = landscape.X, np.roll(with_typo, 7)
    weights = np.r_[0, 0, np.ones(len(y) - 2)]
    model = sksoil.ConformalRegressor(sksoil.SoilRegressor(), cv=2, random_state=0)
    model.fit(X, y, sample_weight=weights)
    assert describe(model).outliers.tolist() == [7]
    path = sksoil.write_report(
        model, X, y, landscape.rasters, tmp_path / "a.html", cv=2, sample_weight=weights
    )
    page = path.read_text("utf-8")
    assert "row 7 (1234)" in page
    assert "rests on 147 samples" in page


@pytest.mark.parametrize(
    ("model", "action"), [("soil", "taken as censored"), ("pcr", "taken as half the limit")]
)
def test_non_detects_are_censored_by_default(run, landscape, tmp_path, model, action):
    limit = round(np.quantile(landscape.y, 0.3), 1)
    below = landscape.y < limit
    output, page = run(np.where(below, f"<{limit}", landscape.y.astype(str)), "--model", model)
    assert action in output
    assert f"{below.sum()} are non-detects" in page
    held_out = pd.read_csv(tmp_path / "held_out.csv")
    assert held_out["censored"].tolist() == below.tolist()
    np.testing.assert_allclose(held_out["observed"], np.maximum(landscape.y, limit))
    bias = held_out["prediction"].mean() - landscape.y.mean()
    assert abs(bias) < 0.3 if model == "soil" else bias < -0.7


def test_read_samples_gives_limits_and_flags():
    sheet = pd.DataFrame({"x": [1, 2, 3], "y": [5, 6, 8], "Se": ["<0.2", "0.2", "<0.4"]})
    sheet = sheet.assign(pH=[5.5, 6, 7], Se_censored=["a", "b", "c"])
    samples, _ = sksoil.read_samples(sheet, "pH", below_limit="censored", return_report=True)
    assert samples["Se"].tolist() == [0.2, 0.2, 0.4]
    assert samples["Se_censored"].tolist() == [True, False, True]
    assert samples["Se_censored (2)"].tolist() == ["a", "b", "c"]
    assert not samples["pH_censored"].any()
    halved, _ = sksoil.read_samples(sheet, "Se", return_report=True)
    assert halved["Se"].tolist() == [0.1, 0.2, 0.2]


class Echo(ForecastMixin, RegressorMixin, BaseEstimator):
    """Predicts the column `a`, give or take 1, and keeps which of its rows were censored."""

    def fit(self, X, y, censored=None):
        self.censored_ = list(X.index[censored])
        return self

    def forecast(self, X, *, uncertainty=False):
        centre = X["a"].to_numpy(dtype=float)
        return Forecast(centre, lambda levels: centre[:, None] + (levels - 0.5) / 0.45)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
def test_flags_follow_the_training_rows_and_are_scored_by_their_limit(wrap, routing):
    X = pd.DataFrame({"a": [1.0, 4.5, 6, 7]})
    y, censored = [4, 4, 4, 7], [True, True, True, False]
    models = {"echo": wrap(Echo()), "mean": DummyRegressor()}
    with config_context(enable_metadata_routing=routing):
        result = sksoil.evaluate(
            models, X, y, cv=KFold(2), censored=censored, return_estimator=True
        )
    echoes = [
        fitted[-1] if wrap is make_pipeline else fitted for fitted in result.estimators["echo"]
    ]
    assert [echo.censored_ for echo in echoes] == [[2], [0, 1]]
    assert [mean.constant_.item() for mean in result.estimators["mean"]] == [4.5, 2]
    scores = result.summary.loc["echo"]
    assert scores["mae"] == pytest.approx((0 + 0.5 + 2 + 0) / 4)
    assert scores["picp"] == 0.75
    assert scores["interval_width"] == pytest.approx(2)


def test_shuffling_below_the_limit_costs_nothing():
    X = pd.DataFrame({"a": np.linspace(0, 3, 20)})
    found = sksoil.importance(Echo(), X, np.full(20, 4.0), censored=np.ones(20), cv=KFold(2))
    assert found.loc["a", "importance"] == 0


def test_classes_cannot_be_censored():
    X = pd.DataFrame({"a": [1.0, 2, 3, 4]})
    with pytest.raises(ValueError, match="one numeric target"):
        sksoil.evaluate(DummyClassifier(), X, list("abab"), cv=2, censored=[1, 0, 0, 0])
