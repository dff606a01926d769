"""Turn held-out errors into quantiles around any prediction."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor

from sksoil._calibration.difficulty import Difficulty
from sksoil._core.layout import Layout
from sksoil._core.weighting import outer_quantiles


class TooFewSamplesError(ValueError):
    """There are not enough held-out errors for the wanted coverage."""


def require_samples(n_locations: int, tail: float, coverage: float) -> None:
    """Refuse a tail that is thinner than one location's share."""
    needed = math.ceil(1 / tail - 1e-9)
    if n_locations < needed:
        raise TooFewSamplesError(
            f"A coverage of {coverage:g} needs held-out errors at {needed:,} separate locations; "
            f"there are only {n_locations:,}. Ask for a lower coverage, or add samples."
        )


class Calibration:
    """The distribution of held-out errors, each divided by its local scale.

    The scale is the model's own `spread` and, after `adapt`, also the size that a forest expects.
    """

    def __init__(
        self,
        observed: np.ndarray,
        prediction: np.ndarray,
        spread: np.ndarray,
        bounds: tuple[float, float],
        n_locations: int,
        min_spread: float = 0,
        weights: np.ndarray | None = None,
    ) -> None:
        self.bounds, self.n_locations = bounds, n_locations
        # A model that claims certainty somewhere must not get an infinite score there.
        self.min_spread = max(0.05 * spread.mean(), min_spread) or 1
        self.scores = (observed - np.clip(prediction, *bounds)) / spread.clip(self.min_spread)
        self.weights = weights
        self.difficulty: Difficulty | None = None

    def adapt(
        self,
        layout: Layout,
        frame: pd.DataFrame,
        prediction: np.ndarray,
        apart: np.ndarray,
        random_state: Any,
    ) -> None:
        """Learn where errors are large. No row is scaled by what its group in `apart` showed."""
        if self.n_locations > 1:
            self.difficulty = Difficulty(
                layout, frame, prediction, self.scores, apart, self.weights, random_state
            )
            self.scores = self.scores / self.difficulty.held_out

    def around(
        self, frame: pd.DataFrame, prediction: np.ndarray, spread: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function from levels to each row's quantiles."""
        centre, scale = np.clip(prediction, *self.bounds), spread.clip(self.min_spread)
        if self.difficulty is not None:
            scale = scale * self.difficulty(frame, prediction)
        return lambda levels: np.clip(
            centre[:, None] + scale[:, None] * self._score_quantiles(levels), *self.bounds
        )

    def _score_quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return quantiles of the scores, with MAPIE's finite-sample correction in the tails."""
        from mapie.conformity_scores import AbsoluteConformityScore
        from mapie.regression import SplitConformalRegressor

        coverages = np.round(np.abs(2 * levels - 1), 12)
        require_samples(self.n_locations, (1 - coverages.max()) / 2, coverages.max())
        if self.weights is not None:  # MAPIE takes none
            return outer_quantiles(self.scores, levels, self.weights)
        quantiles, in_tail = np.quantile(self.scores, levels), coverages >= 0.5
        if in_tail.any():
            nothing = np.zeros((len(self.scores), 1))
            calibrator = SplitConformalRegressor(
                DummyRegressor().fit(nothing, nothing[:, 0]),
                (coverages[in_tail] - 1e-10).tolist(),  # or rounding costs MAPIE a rank
                AbsoluteConformityScore(sym=False),
            ).conformalize(nothing, self.scores)
            lower, upper = calibrator.predict_interval(nothing[:1])[1][0]
            quantiles[in_tail] = np.where(levels[in_tail] < 0.5, lower, upper)
        return quantiles
