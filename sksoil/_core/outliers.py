"""Find gross errors: extreme values that neither the survey nor their neighbours bear out."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

_N_NEIGHBOURS = 6
_SPANS = 5  # of the middle 80% of the values
_BEYOND_THE_REST = 2.5
_BEYOND_NEIGHBOURS = 8
_SLIP = 50  # times the neighbours' median: nearer to a lost decimal mark than to peat


def gross_errors(y: np.ndarray, places: np.ndarray, depths: np.ndarray | None) -> np.ndarray:
    """Return whether each value is one.

    A hot spot has high neighbours, and peat occurs more than twice, so both are spared.
    """
    if len(y) <= 2 * _N_NEIGHBOURS:
        return np.zeros(len(y), dtype=bool)
    nearest = KDTree(places).query(places, _N_NEIGHBOURS + 1)[1]
    is_self = nearest == np.arange(len(y))[:, None]
    is_self[~is_self.any(axis=1), -1] = True  # among many replicates, a row may miss itself
    neighbours = nearest[~is_self].reshape(len(y), -1)
    excess = y - np.median(y)
    found = _isolated(excess, neighbours) | _isolated(-excess, neighbours)
    if np.quantile(y, 0.1) > 0:
        found |= _slipped(y / _usual(y, depths), neighbours)
    return found


def _isolated(excess: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Flag the one or two values that lie far above all others."""
    span = np.ptp(np.quantile(excess, [0.1, 0.9]))
    if excess.any():  # among mostly equal values, such as zeros, the others give the scale
        span = max(span, 2 * np.median(np.abs(excess[excess != 0])))
    third_largest = np.partition(excess, -3)[-3]
    threshold = max(_SPANS * span, _BEYOND_THE_REST * third_largest) or np.inf
    return (excess > threshold) & (excess > _BEYOND_NEIGHBOURS * excess[neighbours].max(axis=1))


def _usual(y: np.ndarray, depths: np.ndarray | None) -> np.ndarray | float:
    """Return the median of the positive values at about each sample's depth."""
    positive = pd.Series(y).where(y > 0)
    if depths is None or not np.ptp(depths):
        return positive.median()
    layers = pd.qcut(depths, min(len(y) // 20 + 1, 8), labels=False, duplicates="drop")
    return positive.groupby(layers).transform("median").fillna(positive.median()).to_numpy()


def _slipped(ratios: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Flag values that dwarf those around them, however many there are."""
    around = ratios[neighbours]
    typical = np.maximum(np.median(around, axis=1), np.quantile(ratios, 0.1))
    second_highest = np.partition(around, -2, axis=1)[:, -2]  # the highest may be another error
    found = (ratios > _SLIP * typical) & (ratios > _BEYOND_NEIGHBOURS * second_highest)
    found &= ratios > 2 * around.max(axis=1)
    # In a field that is this rough throughout, such a step is no surprise.
    steps = np.log(np.maximum(ratios, 1e-12) / typical)
    found &= steps > 5 * 1.48 * np.median(np.abs(steps))
    for row in np.flatnonzero(found):
        alike = ratios > ratios[row] / 2
        in_patches = alike & alike[neighbours].any(axis=1)
        found[row] = in_patches.sum() < max(3, len(ratios) / 100)
    return found
