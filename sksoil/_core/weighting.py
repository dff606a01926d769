"""Statistics of values with weights. Without weights they are NumPy's own."""

import numpy as np
from numpy.typing import ArrayLike


def weighted_quantiles(
    values: np.ndarray, levels: ArrayLike, weights: np.ndarray | None
) -> np.ndarray:
    """Interpolate between the sorted values, each at the middle of its weight."""
    if weights is None:
        return np.quantile(values, np.asarray(levels))
    counted = np.flatnonzero(weights)
    order = counted[np.argsort(values[counted], kind="stable")]
    middles = weights[order].cumsum() - weights[order] / 2
    wanted = middles[0] + np.asarray(levels) * (middles[-1] - middles[0])
    return np.interp(wanted, middles, values[order])


def outer_quantiles(
    values: np.ndarray, levels: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Return quantiles for one more value from the same source, which may lie beyond them all."""
    order = np.argsort(values, kind="stable")
    shares = np.ones(len(values)) if weights is None else weights[order] / weights.mean()
    ranks = shares.cumsum() - shares / 2 + 0.5
    return np.interp(levels * (len(values) + 1), ranks, values[order])


def weighted_variance(values: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the mean squared distance from the mean."""
    deviations = values - np.average(values, weights=weights)
    return float(np.average(deviations**2, weights=weights))
