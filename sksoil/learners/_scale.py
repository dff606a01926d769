"""The scale on which a member models the target: alike in level and spread at all depths."""

import numpy as np
from scipy import stats

_SKEWED = 0.5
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


class DepthCurve:
    """The mean of some values as a smooth curve of depth, or a constant without depths."""

    def __init__(self, values: np.ndarray, depths: np.ndarray | None, weights: np.ndarray) -> None:
        self.knots = np.zeros(1)
        self.heights = np.average(values, weights=weights, keepdims=True)
        if depths is None or not np.ptp(depths):
            return
        self.knots = np.unique(np.quantile(depths, np.linspace(0, 1, _N_KNOTS)))
        n_nearest = min(max(40, len(values) // 15), len(values))
        heights = []
        for knot in self.knots:
            gaps = np.abs(depths - knot)
            width = max(np.partition(gaps, n_nearest - 1)[n_nearest - 1] / 1.5, 0.12)
            heights.append(np.average(values, weights=weights * np.exp(-((gaps / width) ** 2) / 2)))
        self.heights = np.array(heights)

    def __call__(self, depths: np.ndarray | None) -> np.ndarray:
        return self.heights if depths is None else np.interp(depths, self.knots, self.heights)


class TargetScale:
    """Standardises the target at each depth, with `may_root` after the root of a skewed one."""

    def __init__(
        self, y: np.ndarray, depths: np.ndarray | None, weights: np.ndarray, *, may_root: bool
    ) -> None:
        varies = np.ptp(y) > 1e-9 * np.abs(y).max()
        self.rooted = may_root and varies and y.min() >= 0 and stats.skew(y) > _SKEWED
        values = self._bent(y)
        self.level = DepthCurve(values, depths, weights)
        squares = (values - self.level(depths)) ** 2
        # A depth without any spread of its own must not magnify its rounding errors.
        self.variance = DepthCurve(squares + 1e-3 * squares.mean(), depths, weights)
        self.error_variance: DepthCurve | None = None

    def _bent(self, y: np.ndarray) -> np.ndarray:
        return np.sqrt(y) if self.rooted else y

    def spread(self, depths: np.ndarray | None) -> np.ndarray:
        """Return the deviation that counts as 1 at each depth."""
        return np.sqrt(self.variance(depths)) + 1e-150

    def forward(self, y: np.ndarray, depths: np.ndarray | None) -> np.ndarray:
        """Return standardised values."""
        return (self._bent(y) - self.level(depths)) / self.spread(depths)

    def forward_variance(
        self, variances: np.ndarray, y: np.ndarray, depths: np.ndarray | None
    ) -> np.ndarray:
        """Return what the error variances of some values come to on this scale."""
        if self.rooted:
            variances = variances / (4 * (y + y.mean()) / 2)  # y itself is unsure
        return variances / self.spread(depths) ** 2

    def back(self, values: np.ndarray, depths: np.ndarray | None) -> np.ndarray:
        """Return the mean on the original scale, which a root's errors raise."""
        values = self.level(depths) + self.spread(depths) * values
        if not self.rooted:
            return values
        assert self.error_variance is not None
        return np.maximum(values, 0) ** 2 + self.variance(depths) * self.error_variance(depths)
