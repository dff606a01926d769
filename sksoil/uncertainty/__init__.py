"""Intervals for any model, and where a model applies."""

from sksoil.uncertainty._applicability import AreaOfApplicability
from sksoil.uncertainty._bootstrap import BootstrapRegressor
from sksoil.uncertainty._conformal import ConformalRegressor
from sksoil.uncertainty._conformal_sets import ConformalClassifier
from sksoil.uncertainty._functions import predict_exceedance, predict_interval, predict_quantiles
from sksoil.uncertainty._transformed import TransformedRegressor

__all__ = [
    "AreaOfApplicability",
    "BootstrapRegressor",
    "ConformalClassifier",
    "ConformalRegressor",
    "TransformedRegressor",
    "predict_exceedance",
    "predict_interval",
    "predict_quantiles",
]
