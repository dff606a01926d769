"""The scale on which a member models the target: alike in level and spread at all depths."""

import numpy as np
from scipy import stats

_SKEWED = 0.5
_ORDINARY = 3  # deviations
_N_KNOTS = 25


class DepthAxis:
    """Standardises depths by their square root, as soil changes fastest near the surface."""

    def __init__(self, depths: np.ndarray) -> None:
        self.sign = -1 if depths.max() <= 0 else 1  # some count downwards in negative numbers
        self.span = (self.sign * depths).min(), (self.sign * depths).max()
        roots = self._roots(depths)
        self.centre, self.deviation = roots.mean(), roots.std() or 1

    def _roots(self, depths: np.ndarray) -> np.ndarray:
        return np.sqrt(np.clip(self.sign * depths, *self.span) - min(self.span[0], 0))

    def __call__(self, depths: np.ndarray) -> np.ndarray:
        return (self._roots(depths) - self.centre) / self.deviation


class Curve:
    """The mean of some values as a smooth curve along a standardised axis, or a constant."""

    def __init__(
        self, values: np.ndarray, axis: np.ndarray | None, weights: np.ndarray, width: float = 0.12
    ) -> None:
        self.knots = np.zeros(1)
        self.heights = np.average(values, weights=weights, keepdims=True)
        if axis is None or not np.ptp(axis):
            return
        self.knots = np.unique(np.quantile(axis, np.linspace(0, 1, _N_KNOTS)))
        n_nearest = min(max(40, len(values) // 15), len(values))
        heights = []
        for knot in self.knots:
            gaps = np.abs(axis - knot)
            reach = max(np.partition(gaps, n_nearest - 1)[n_nearest - 1] / 1.5, width)
            heights.append(np.average(values, weights=weights * np.exp(-((gaps / reach) ** 2) / 2)))
        self.heights = np.array(heights)

    def __call__(self, axis: np.ndarray | None) -> np.ndarray:
        return self.heights if axis is None else np.interp(axis, self.knots, self.heights)


class TargetScale:
    """Standardises the target at each depth, with `may_root` after the root of a skewed one.

    The spread is that of the ordinary soils. What a peat has beyond it counts alike at all depths.
    """

    def __init__(
        self, y: np.ndarray, depths: np.ndarray | None, weights: np.ndarray, *, may_root: bool
    ) -> None:
        varies = np.ptp(y) > 1e-9 * np.abs(y).max()
        self.rooted = may_root and varies and y.min() >= 0 and stats.skew(y) > _SKEWED
        self.is_linear = not self.rooted and depths is None
        values = ordinary = self._bent(y)
        for _ in range(1 if depths is None else 4):
            self.level = Curve(ordinary, depths, weights)
            level = self.level(depths)
            squares = (ordinary - level) ** 2
            # A depth without any spread of its own must not magnify its rounding errors.
            self.variance = Curve(squares + 1e-3 * squares.mean(), depths, weights)
            reach = _ORDINARY * self.spread(depths)
            ordinary = np.clip(values, level - reach, level + reach)
        self.widest = self.spread(None).max()
        self.deviation = 1.0
        self.deviation = self.forward(y, depths).std() or 1

    def _bent(self, y: np.ndarray) -> np.ndarray:
        return np.sqrt(y) if self.rooted else y

    def spread(self, depths: np.ndarray | None) -> np.ndarray:
        """Return the deviation of the ordinary values at each depth."""
        return np.sqrt(self.variance(depths)) + 1e-150

    def forward(self, y: np.ndarray, depths: np.ndarray | None) -> np.ndarray:
        """Return standardised values."""
        gaps, spread = self._bent(y) - self.level(depths), self.spread(depths)
        ordinary = np.clip(gaps / spread, -_ORDINARY, _ORDINARY)
        return (ordinary + (gaps - ordinary * spread) / self.widest) / self.deviation

    def forward_variance(
        self, variances: np.ndarray, y: np.ndarray, depths: np.ndarray | None
    ) -> np.ndarray:
        """Return what the error variances of some values come to on this scale."""
        if self.rooted:
            variances = variances / (2 * (y + y.mean()))  # halfway to the mean, as y is unsure
        return variances / (self.deviation * self.spread(depths)) ** 2

    def back(self, values: np.ndarray, depths: np.ndarray | None) -> np.ndarray:
        """Return to the original scale. Unless it `is_linear`, that falls short of the mean."""
        values = values * self.deviation
        ordinary = np.clip(values, -_ORDINARY, _ORDINARY)
        values = (
            self.level(depths) + self.spread(depths) * ordinary + self.widest * (values - ordinary)
        )
        return np.maximum(values, 0) ** 2 if self.rooted else values


class Shortfall:
    """What a prediction lacks of the mean after its way back from a bent scale.

    It changes with depth, and grows with the distance from the samples.
    """

    def __init__(
        self,
        gaps: np.ndarray,
        squares: np.ndarray,
        depths: np.ndarray | None,
        isolation: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        """`gaps` are y less that prediction, and `squares` standardised squared errors."""
        logs = np.log(isolation)
        self.centre, self.deviation = logs.mean(), logs.std() + 0.1
        # The wide kernel and the cap keep single errors from putting bumps around the samples.
        capped = np.minimum(squares, 9 * squares.mean())
        self.growth = Curve(
            capped.ravel(), self._axis(isolation).ravel(), np.tile(weights, len(logs)), width=1
        )
        growth = self.growth(self._axis(isolation)).mean(axis=0)
        self.gap = Curve(gaps.mean(axis=0), depths, weights)
        self.usual_growth = Curve(growth, depths, weights)

    def _axis(self, isolation: np.ndarray) -> np.ndarray:
        return (np.log(isolation) - self.centre) / self.deviation

    def __call__(self, depths: np.ndarray | None, isolation: np.ndarray) -> np.ndarray:
        return (
            self.gap(depths)
            * self.growth(self._axis(isolation))
            / self.usual_growth(depths).clip(1e-300)
        )
