"""Scores of intervals and quantiles."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import trapezoid
from sklearn.utils import check_array

from sksoil._core.parameters import check_number
from sksoil._core.tables import read_target, read_weights


def _columns(values: ArrayLike, width: int, name: str) -> np.ndarray:
    array = check_array(values, dtype=float, input_name=name)
    if array.shape[1] != width:
        raise ValueError(f"{name} must have shape (n, {width}); got {array.shape}.")
    return array


def _mean(per_row: np.ndarray, sample_weight: ArrayLike | None) -> Any:
    return np.average(per_row, axis=0, weights=read_weights(sample_weight, len(per_row)))


def misses(y_true: ArrayLike, intervals: ArrayLike) -> np.ndarray:
    """Return how far each observation lies outside its interval."""
    lower, upper = _columns(intervals, 2, "intervals").T
    observed = read_target(y_true, len(lower))
    return np.maximum(lower - observed, 0) + np.maximum(observed - upper, 0)


def picp(
    y_true: ArrayLike, intervals: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the share of observations inside their interval, given as (n, 2) limits."""
    return float(_mean(misses(y_true, intervals) == 0, sample_weight))


def interval_width(intervals: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Return the mean width of intervals, given as (n, 2) limits."""
    return float(_mean(np.ptp(_columns(intervals, 2, "intervals"), axis=1), sample_weight))


def interval_score(
    y_true: ArrayLike,
    intervals: ArrayLike,
    coverage: float = 0.9,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean width, plus ``2 / (1 - coverage)`` times the mean miss. Lower is better."""
    check_number("coverage", coverage, above=0, below=1)
    miss = float(_mean(misses(y_true, intervals), sample_weight))
    return interval_width(intervals, sample_weight=sample_weight) + 2 / (1 - coverage) * miss


def quantile_coverage(
    y_true: ArrayLike, y_quantiles: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> np.ndarray:
    """Return, for each column of (n, q) quantiles, the share of observations at or below it."""
    predicted = check_array(y_quantiles, dtype=float, input_name="y_quantiles")
    return _mean(read_target(y_true, len(predicted))[:, None] <= predicted, sample_weight)


def crps(
    y_true: ArrayLike,
    y_quantiles: ArrayLike,
    quantiles: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the continuous ranked probability score, in the unit of y. Lower is better.

    It is twice the pinball loss, integrated over the levels `quantiles` of the (n, q) predictions.
    """
    levels = np.asarray(quantiles, dtype=float)
    if not (np.diff(np.r_[0, levels, 1]) > 0).all():
        raise ValueError(f"quantiles must ascend strictly between 0 and 1; got {quantiles!r}.")
    predicted = _columns(y_quantiles, len(levels), "y_quantiles")
    errors = read_target(y_true, len(predicted))[:, None] - predicted
    losses = _mean(errors * (levels - (errors < 0)), sample_weight)
    return float(2 * trapezoid(np.r_[0, losses, 0], np.r_[0, levels, 1]))
