"""The one list of metrics, behind both the score tables and the scorers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

from sksoil._core.records import joined
from sksoil.base import Forecast
from sksoil.metrics import _interval, _point

LEVELS = np.arange(1, 20) / 20


@dataclass(frozen=True)
class Comparison:
    """Observations beside what a model said of them, from which every score follows.

    Attributes
    ----------
    observed, prediction : ndarray of shape (n,), or (n, t) for t targets
    weights : ndarray of shape (n,), optional
    limits, quantiles : ndarray, optional
        With a last axis of 2, and of the 19 levels from 0.05 to 0.95.
    censored : ndarray of bool, shape (n,), optional
        Where the observation is a detection limit. See :ref:`non-detects`.

    Examples
    --------
    >>> float(Comparison(np.array([1.0, 3.0]), np.array([2.0, 6.0])).scores()["mae"])
    2.0
    """

    observed: np.ndarray
    prediction: np.ndarray
    weights: Any = None
    limits: Any = None
    quantiles: Any = None
    censored: Any = None

    @classmethod
    def of(
        cls, result: Forecast, observed: np.ndarray, weights: Any = None, coverage: float = 0.9
    ) -> "Comparison":
        """Read a forecast, with its limits and quantiles if it has them."""
        prediction = result.prediction.reshape(observed.shape)
        if result.quantiles is None:
            return cls(observed, prediction, weights)
        limits = result.interval(coverage)
        return cls(observed, prediction, weights, limits, result.at(LEVELS))

    @classmethod
    def pooled(cls, parts: Sequence["Comparison"]) -> "Comparison":
        """Join the rows of several, such as the folds of a validation."""
        return joined(parts)

    def by_target(self) -> list["Comparison"]:
        """Return a comparison per target."""
        if self.observed.ndim == 1:
            return [self]

        def column(values: Any, target: int) -> Any:
            return None if values is None else values[:, target]

        return [
            Comparison(
                self.observed[:, target],
                self.prediction[:, target],
                self.weights,
                column(self.limits, target),
                column(self.quantiles, target),
                self.censored,
            )
            for target in range(self.observed.shape[1])
        ]

    @property
    def scored_prediction(self) -> np.ndarray:
        """The prediction. Any below the limit of a non-detect is right, and counts as the limit."""
        if self.censored is None:
            return self.prediction
        return np.where(self.censored, np.maximum(self.prediction, self.observed), self.prediction)

    @property
    def _observed_for_limits(self) -> np.ndarray:
        """The observations; for a non-detect the possible value that is nearest to the median."""
        if self.censored is None or self.quantiles is None:
            return self.observed
        median = self.quantiles[:, len(LEVELS) // 2]
        return np.where(self.censored, np.minimum(median, self.observed), self.observed)

    @property
    def is_inside(self) -> np.ndarray:
        """Whether each observation of one target lies within its limits."""
        return _interval.misses(self._observed_for_limits, self.limits) == 0

    def below_quantiles(self) -> pd.Series:
        """Return the share of one target's observations at or below each quantile."""
        shares = _interval.quantile_coverage(
            self._observed_for_limits, self.quantiles, sample_weight=self.weights
        )
        return pd.Series(shares, LEVELS)

    def scores(self, n_covariates: int = 0, coverage: float = 0.9) -> pd.Series:
        """Return every metric that applies to one numeric target."""
        metrics = self.metrics(n_covariates, coverage)
        names = POINT_METRICS if self.limits is None else metrics
        return pd.Series({name: metrics[name]() for name in names}, dtype=float)

    def metrics(self, n_covariates: int, coverage: float) -> dict[str, Callable[[], float]]:
        """Return the function that computes each metric of one numeric target."""

        def weighted(metric: Callable, *arguments: Any) -> Callable[[], float]:
            return lambda: metric(*arguments, sample_weight=self.weights)

        pair = self.observed, self.scored_prediction
        observed = self._observed_for_limits
        return {
            "me": weighted(_point.mean_error, *pair),
            "mae": weighted(mean_absolute_error, *pair),
            "rmse": weighted(root_mean_squared_error, *pair),
            "r2": weighted(_point.adjusted_r2_score, *pair, 0),
            "adjusted_r2": weighted(_point.adjusted_r2_score, *pair, n_covariates),
            "rsr": weighted(_point.rsr, *pair),
            "rpiq": weighted(_point.rpiq, *pair),
            "concordance": weighted(_point.concordance, *pair),
            "picp": weighted(_interval.picp, observed, self.limits),
            "interval_width": weighted(_interval.interval_width, self.limits),
            "interval_score": weighted(_interval.interval_score, observed, self.limits, coverage),
            "crps": weighted(_interval.crps, observed, self.quantiles, LEVELS),
            "quantile_error": lambda: (self.below_quantiles() - LEVELS).abs().mean(),
        }

    def class_scores(self) -> pd.Series:
        """Return the accuracy and Cohen's kappa of classes."""
        weights = pd.Series(
            1.0 if self.weights is None else self.weights, range(len(self.observed))
        )
        shares = weights / weights.sum()
        accuracy = shares[self.observed == self.prediction].sum()
        chance = (shares.groupby(self.observed).sum() * shares.groupby(self.prediction).sum()).sum()
        kappa = (accuracy - chance) / (1 - chance) if chance < 1 - 1e-12 else np.nan
        return pd.Series({"accuracy": accuracy, "kappa": kappa})


POINT_METRICS = ("me", "mae", "rmse", "r2", "adjusted_r2", "rsr", "rpiq", "concordance")
INTERVAL_METRICS = ("picp", "interval_width", "interval_score", "crps", "quantile_error")
