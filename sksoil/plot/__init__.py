"""Matplotlib figures. A function with `ax` draws there or on a new figure, and returns it.

An evaluation of several targets gives a series per model and target. `Evaluation.of_target`
chooses one.
"""

from sksoil.plot._coefficients import coefficients
from sksoil.plot._folds import folds
from sksoil.plot._inspection import beeswarm, dependence, effect_map, ranking
from sksoil.plot._map import map  # noqa: A004
from sksoil.plot._validation import (
    coverage,
    distances,
    local_coverage,
    observed_vs_predicted,
    residual_distribution,
    residuals,
    score_distribution,
)
from sksoil.plot._variogram import variogram

__all__ = [
    "beeswarm",
    "coefficients",
    "coverage",
    "dependence",
    "distances",
    "effect_map",
    "folds",
    "local_coverage",
    "map",
    "observed_vs_predicted",
    "ranking",
    "residual_distribution",
    "residuals",
    "score_distribution",
    "variogram",
]
