"""Scores for predictions and for their uncertainty. MAE, RMSE and R² are scikit-learn's own."""

from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from sksoil.metrics._comparison import Comparison
from sksoil.metrics._interval import crps, interval_score, interval_width, picp, quantile_coverage
from sksoil.metrics._point import adjusted_r2_score, concordance, mean_error, rpiq, rsr
from sksoil.metrics._scorers import get_scorer, get_scorer_names

__all__ = [
    "Comparison",
    "adjusted_r2_score",
    "concordance",
    "crps",
    "get_scorer",
    "get_scorer_names",
    "interval_score",
    "interval_width",
    "mean_absolute_error",
    "mean_error",
    "picp",
    "quantile_coverage",
    "r2_score",
    "root_mean_squared_error",
    "rpiq",
    "rsr",
]
