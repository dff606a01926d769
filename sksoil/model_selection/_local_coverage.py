"""Where intervals hold: by the size of the prediction, and by the distance to the samples."""

import numpy as np
import pandas as pd
from scipy import special

from sksoil.metrics import Comparison

COLUMNS = ("smallest", "largest", "n", "picp", "interval_width", "too_narrow")
_N_PARTS = 5
_FALSE_ALARMS = 0.05  # over all parts of one table
_TOLERATED_MISSES = 1.5  # times the nominal share: 85% for 90% limits


def local_coverage(
    comparison: Comparison, distances: np.ndarray | None, bundles: np.ndarray, coverage: float
) -> pd.DataFrame:
    """Score one target's intervals in each fifth of the predictions, and of the distances."""
    is_inside = comparison.is_inside
    weights = np.ones(len(is_inside)) if comparison.weights is None else comparison.weights
    widths = np.ptp(comparison.limits, axis=1)
    orderings = {"prediction": comparison.prediction}
    if distances is not None:
        orderings["distance"] = distances
    level = _FALSE_ALARMS / (_N_PARTS * len(orderings))

    def summary(values: np.ndarray, rows: np.ndarray) -> tuple:
        held = np.average(is_inside[rows], weights=weights[rows])
        width = np.average(widths[rows], weights=weights[rows])
        chance = _chance_of_so_few(held, _effective_count(weights[rows], bundles[rows]), coverage)
        too_narrow = chance < level and 1 - held > _TOLERATED_MISSES * (1 - coverage)
        return values[rows].min(), values[rows].max(), rows.sum(), held, width, too_narrow

    found = {}
    for by, values in orderings.items():
        fifths = _fifths(values, weights)
        for fifth in np.unique(fifths):
            found[by, fifth] = summary(values, fifths == fifth)
    return pd.DataFrame(list(found.values()), pd.MultiIndex.from_tuples(found), COLUMNS)


def _fifths(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Cut into parts of equal weight, 1 to 5. Ties stay together, so a part may be absent."""
    ranks = np.unique(values, return_inverse=True)[1]
    shares = np.bincount(ranks, weights) / weights.sum()
    middles = shares.cumsum() - shares / 2
    return np.ceil(_N_PARTS * middles).clip(1, _N_PARTS).astype(int)[ranks]


def _effective_count(weights: np.ndarray, bundles: np.ndarray) -> float:
    """Count the rows of a location or group once, as they tend to miss together."""
    totals = np.bincount(bundles, weights)
    return float(totals.sum() ** 2 / (totals @ totals))


def _chance_of_so_few(held: float, count: float, coverage: float) -> float:
    """Return the binomial probability that true intervals hold this share of `count`, or less."""
    misses = (1 - held) * count
    return float(special.betainc(misses, count - misses + 1, 1 - coverage)) if misses > 0 else 1.0
