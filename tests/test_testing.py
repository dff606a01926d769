"""Each check of sksoil.testing fails on an estimator that breaks its rule."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline

import sksoil
from sksoil import testing
from sksoil.base import Description, Forecast, QuantileMixin


class Line(QuantileMixin, RegressorMixin, BaseEstimator):
    """Keeps the contract, but for one fault."""

    def __init__(self, fault=None):
        self.fault = fault

    def fit(self, X, y, sample_weight=None):
        weights = None if self.fault == "ignores weights" else sample_weight
        self.mean_ = np.average(y, weights=weights)
        if self.fault == "keeps a lambda":
            self.link_ = lambda values: values
        return self

    def forecast(self, X, *, uncertainty=False):
        slope = X["covariate_1"].to_numpy(float)
        mean, std = self.mean_ + slope, np.ones(len(X))
        sound = Forecast.gaussian(mean, std, slope=lambda: slope)
        faults = {
            "shifts with uncertainty": Forecast.gaussian(mean + uncertainty, std),
            "returns a column": Forecast(mean[:, None]),
            "returns gaps": Forecast(mean * np.nan),
            "transposes quantiles": Forecast(mean, lambda levels: sound.at(levels).T),
            "reverses quantiles": Forecast(mean, lambda levels: sound.at(1 - levels)),
            "misstates std": replace(sound, std=2 * std),
            "centres the tile": Forecast.gaussian(mean - slope.mean(), std),
            "centres a band": replace(sound, bands={"slope": lambda: slope - slope.mean()}),
            "shortens a band": replace(sound, bands={"slope": lambda: slope[1:]}),
            "takes a band's name": replace(sound, bands={"lower": lambda: slope}),
        }
        return faults.get(self.fault, sound)

    def describe(self):
        faults = {
            "leaves its bounds": Description(bounds=(-2, -1)),
            "miscounts targets": Description(targets=["sand", "clay"]),
            "misplaces residuals": Description(residuals=np.zeros(3)),
            "gives a deviation": Description(zone_error=lambda X, w: np.sqrt(w @ w)),
            "ignores the seed": Description(
                simulate=lambda X, n, seed: np.random.default_rng().normal(size=(len(X), n))
            ),
            "holds out too few": Description(held_out=lambda bundles: np.zeros(3)),
        }
        return faults.get(self.fault, Description(zone_error=lambda X, w: w @ w))


FAULTS = {
    "shifts with uncertainty": (testing.check_forecast_equals_predict, "differs from predict"),
    "returns a column": (testing.check_shapes, "prediction must have the shape"),
    "returns gaps": (testing.check_shapes, "must be finite"),
    "transposes quantiles": (testing.check_shapes, "quantiles must have the shape"),
    "reverses quantiles": (testing.check_quantiles, "must rise"),
    "misstates std": (testing.check_quantiles, "normal distribution"),
    "centres the tile": (testing.check_rows_are_independent, "change prediction"),
    "centres a band": (testing.check_rows_are_independent, "change the band 'slope'"),
    "shortens a band": (testing.check_bands, "Expected 60 numbers"),
    "takes a band's name": (testing.check_bands, "own bands"),
    "leaves its bounds": (testing.check_description, "do not hold"),
    "miscounts targets": (testing.check_description, "1 name"),
    "misplaces residuals": (testing.check_description, "a value per row"),
    "gives a deviation": (testing.check_abilities, "four times"),
    "ignores the seed": (testing.check_abilities, "same maps"),
    "holds out too few": (testing.check_abilities, "each sample"),
    "keeps a lambda": (testing.check_pickling, "cannot be pickled"),
    "ignores weights": (testing.check_zero_weights, "weight 0"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_its_check(fault):
    check, message = FAULTS[fault]
    check(Line())
    with pytest.raises(AssertionError, match=message):
        check(Line(fault))
    with pytest.raises(AssertionError, match="Line fails check_"):
        testing.check_contract(Line(fault))


def test_every_check_is_listed_and_has_a_fault():
    public = {getattr(testing, name) for name in testing.__all__ if name.startswith("check_")}
    assert set(testing.CHECKS) == public - {testing.check_contract}
    assert set(testing.CHECKS) == {check for check, _ in FAULTS.values()}


@pytest.mark.parametrize("model", [BayesianRidge(), RandomForestClassifier(5)])
def test_models_of_other_libraries_pass(model):
    testing.check_contract(make_pipeline(sksoil.DropCoordinates(), model))


def test_the_checks_need_no_pytest():
    code = "import sys; sys.modules['pytest'] = None; import sksoil.testing"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
