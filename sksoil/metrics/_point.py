"""Scores of point predictions. One that is undefined, such as R² of a constant, is NaN."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d

from sksoil._core.tables import read_target, read_weights
from sksoil._core.weighting import weighted_quantiles, weighted_variance


class _Pairs:
    """Observations and their predictions, without those of weight 0."""

    def __init__(self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None):
        predicted = column_or_1d(y_pred, dtype=float)
        observed = read_target(y_true, len(predicted))
        weights = read_weights(sample_weight, len(predicted))
        counted = slice(None) if weights is None else weights > 0
        self.observed = observed[counted]
        self.predicted = predicted[counted]
        self.weights = None if weights is None else weights[counted]

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    @property
    def squared_error(self) -> float:
        return self.mean((self.predicted - self.observed) ** 2)

    @property
    def unexplained(self) -> float:
        """SSE over SST."""
        varies = np.ptp(self.observed) > 0
        return _ratio(self.squared_error, varies * weighted_variance(self.observed, self.weights))


def _ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else np.nan


def mean_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the bias: the mean of predicted less observed."""
    pairs = _Pairs(y_true, y_pred, sample_weight)
    return pairs.mean(pairs.predicted - pairs.observed)


def adjusted_r2_score(
    y_true: ArrayLike, y_pred: ArrayLike, n_features: int, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return ``1 - (1 - R²) (n - 1) / (n - n_features - 1)``, where R² is ``1 - SSE / SST``."""
    pairs = _Pairs(y_true, y_pred, sample_weight)
    n = len(pairs.observed)
    return 1 - pairs.unexplained * _ratio(n - 1, max(n - n_features - 1, 0))


def rsr(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Return the RMSE over the observations' standard deviation: ``sqrt(SSE / SST)``."""
    return _Pairs(y_true, y_pred, sample_weight).unexplained ** 0.5


def rpiq(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Return the observations' interquartile range over the RMSE."""
    pairs = _Pairs(y_true, y_pred, sample_weight)
    lower, upper = weighted_quantiles(pairs.observed, [0.25, 0.75], pairs.weights)
    return _ratio(upper - lower, pairs.squared_error**0.5)


def concordance(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return Lin's concordance correlation: agreement with the 1:1 line, from -1 to 1."""
    pairs = _Pairs(y_true, y_pred, sample_weight)
    variances = [weighted_variance(v, pairs.weights) for v in (pairs.observed, pairs.predicted)]
    bias = pairs.mean(pairs.predicted - pairs.observed)
    return 1 - _ratio(pairs.squared_error, sum(variances) + bias**2)
