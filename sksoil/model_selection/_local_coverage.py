"""Where intervals hold: by the size of the prediction, and by the distance to the samples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from sksoil._core.folds import Split
from sksoil.base import Samples
from sksoil.metrics import Comparison
from sksoil.model_selection._knndm import nearest_in_train

COLUMNS = ("smallest", "largest", "n", "picp", "interval_width", "too_narrow")
_N_PARTS = 5
_FALSE_ALARMS = 0.05  # over all parts of one table
_TOLERATED_MISSES = 1.5  # times the nominal share: 85% for 90% limits


@dataclass(frozen=True)
class Placement:
    """Where the test rows lie, split after split.

    Attributes
    ----------
    bundles : an id for the rows of one location or group
    neighbourhoods : an id for the rows that have the same nearest training sample
    distances : to that sample, if there are coordinates
    """

    bundles: np.ndarray
    neighbourhoods: np.ndarray
    distances: np.ndarray | None

    @classmethod
    def of(cls, samples: Samples, splits: list[Split]) -> "Placement":
        """Search once for the nearest samples, for all models and targets."""
        bundles = samples.bundles()[np.concatenate([test for _, test in splits])]
        if (located := samples.layout.coordinates) is None:
            return cls(bundles, bundles, None)
        distances, neighbours = nearest_in_train(located.locate(samples.frame), splits)
        return cls(bundles, neighbours, distances)

    def neighbour_products(self, values: np.ndarray) -> float:
        """Sum the products of values over all pairs of bundles in one neighbourhood."""
        return _squared_totals(self.neighbourhoods, values) - _squared_totals(self.bundles, values)

    def correlation(self, is_inside: np.ndarray, weights: np.ndarray) -> float:
        """Return how far neighbours miss together, as those of a held-out cluster do."""
        held = np.average(is_inside, weights=weights)
        if_all_alike = held * (1 - held) * self.neighbour_products(weights)
        if if_all_alike <= 0:
            return 0.0
        found = self.neighbour_products(weights * (is_inside - held))
        return float(np.clip(found / if_all_alike, 0, 1))

    def effective_count(self, weights: np.ndarray, correlation: float) -> float:
        """Return the number of independent rows that these are worth. A bundle counts once."""
        shared = correlation * max(self.neighbour_products(weights), 0)
        return float(weights.sum() ** 2 / (_squared_totals(self.bundles, weights) + shared))


def _squared_totals(ids: np.ndarray, values: np.ndarray) -> float:
    return float(np.sum(np.bincount(ids, values) ** 2))


def local_coverage(comparison: Comparison, placement: Placement, coverage: float) -> pd.DataFrame:
    """Score one target's intervals in each fifth of the predictions, and of the distances."""
    is_inside = comparison.is_inside
    weights = np.ones(len(is_inside)) if comparison.weights is None else comparison.weights
    widths = np.ptp(comparison.limits, axis=1)
    orderings = {"prediction": comparison.prediction}
    if placement.distances is not None:
        orderings["distance"] = placement.distances
    correlation = placement.correlation(is_inside, weights)
    level = _FALSE_ALARMS / (_N_PARTS * len(orderings))

    def summary(values: np.ndarray, rows: np.ndarray) -> tuple:
        held = np.average(is_inside[rows], weights=weights[rows])
        width = np.average(widths[rows], weights=weights[rows])
        count = placement.effective_count(weights * rows, correlation)
        chance = _chance_of_so_few(held, count, coverage)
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
    # Rounded, so that the equal distances of a sampling grid are ties.
    ranks = np.unique(values.astype(np.float32), return_inverse=True)[1]
    shares = np.bincount(ranks, weights) / weights.sum()
    middles = shares.cumsum() - shares / 2
    return np.ceil(_N_PARTS * middles).clip(1, _N_PARTS).astype(int)[ranks]


def _chance_of_so_few(held: float, count: float, coverage: float) -> float:
    """Return the binomial probability that true intervals hold this share of `count`, or less."""
    misses = (1 - held) * count
    return float(special.betainc(misses, count - misses + 1, 1 - coverage)) if misses > 0 else 1.0
