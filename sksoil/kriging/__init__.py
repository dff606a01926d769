"""Variograms, kriging and regression kriging."""

from sksoil._gp.variogram import Variogram
from sksoil.kriging._cokriging import CoKriging
from sksoil.kriging._coregionalization import Coregionalization
from sksoil.kriging._empirical import empirical_variogram
from sksoil.kriging._estimators import OrdinaryKriging, SimpleKriging, UniversalKriging
from sksoil.kriging._pykrige import PyKrigeRegressor
from sksoil.kriging._regression_kriging import RegressionKriging

__all__ = [
    "CoKriging",
    "Coregionalization",
    "OrdinaryKriging",
    "PyKrigeRegressor",
    "RegressionKriging",
    "SimpleKriging",
    "UniversalKriging",
    "Variogram",
    "empirical_variogram",
]
