"""What a model predicts, and how surely."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from sksoil._core.parameters import check_number
from sksoil.base._exceedance import QuantileTable, normal_exceedance, read_thresholds

Bands: TypeAlias = Mapping[str, Callable[[], Any]]


@dataclass(frozen=True)
class Forecast:
    """A model's answer for n rows. Asking for several of its parts costs one pass over the model.

    Attributes
    ----------
    prediction : ndarray of shape (n,), or (n, t) for t targets
        Numbers, or classes.
    quantiles : function, optional
        From q levels to an array of shape (n, q), or (n, t, q).
    std : ndarray, optional
        The standard deviation, where the distribution is normal.
    limits : function, optional
        From a coverage to limits, shape (n, 2), where those are not two of the quantiles.
    probabilities : ndarray of shape (n, n_classes), optional
    sets : function, optional
        From a coverage to whether each class is in each row's set, shape (n, n_classes).
    bands : mapping of name to function
        Further layers that a map can ask for. Each function returns a value per row, or a mapping
        of several.

    Examples
    --------
    >>> Forecast.gaussian(np.array([5.0]), np.array([2.0])).interval(0.9).round(2)
    array([[1.71, 8.29]])
    """

    prediction: np.ndarray
    quantiles: Callable[[np.ndarray], np.ndarray] | None = None
    _: KW_ONLY
    std: np.ndarray | None = None
    limits: Callable[[float], np.ndarray] | None = None
    probabilities: np.ndarray | None = None
    sets: Callable[[float], np.ndarray] | None = None
    bands: Bands = field(default_factory=dict)

    @classmethod
    def gaussian(cls, mean: np.ndarray, std: np.ndarray | None, **bands: Any) -> "Forecast":
        """Describe a normal distribution per row, or only its mean if `std` is None."""
        if std is None:
            return cls(mean, bands=bands)

        def quantiles(levels: np.ndarray) -> np.ndarray:
            return mean[..., None] + std[..., None] * ndtri(levels)

        return cls(mean, quantiles, std=std, bands=bands)

    def at(self, quantiles: ArrayLike) -> np.ndarray:
        """Return the quantiles at levels between 0 and 1, along a last axis."""
        levels = np.atleast_1d(np.asarray(quantiles, dtype=float))
        if levels.ndim != 1 or not levels.size or not ((levels > 0) & (levels < 1)).all():
            raise ValueError(
                f"quantiles must lie between 0 and 1, as in [0.05, 0.95]; got {quantiles!r}."
            )
        if self.quantiles is None:
            raise TypeError(
                "This model gives no uncertainty. Wrap it, as in ConformalRegressor(model) or "
                "RegressionKriging(trend=model)."
            )
        return self.quantiles(levels)

    def interval(self, coverage: float) -> np.ndarray:
        """Return the lower and the upper limit, along a last axis.

        They always hold the prediction. The mean of a very skewed distribution can lie beyond
        its quantiles, and the limit on that side then moves out to it.
        """
        check_number("coverage", coverage, above=0, below=1)
        if self.limits is not None:
            limits = self.limits(coverage)
        else:
            limits = self.at([(1 - coverage) / 2, (1 + coverage) / 2])
        prediction = self.prediction.reshape(limits.shape[:-1])
        lower = np.minimum(limits[..., 0], prediction)
        upper = np.maximum(limits[..., 1], prediction)
        return np.stack([lower, upper], axis=-1)

    def above(self, thresholds: ArrayLike) -> np.ndarray:
        """Return the probability of a value above each threshold, along a last axis."""
        values = read_thresholds(thresholds)
        if self.std is not None and self._is_normal():
            columns = [normal_exceedance(self.prediction, self.std, value) for value in values]
        else:
            table = QuantileTable(self.at)
            columns = [table.exceedance(value) for value in values]
        return np.stack(columns, axis=-1)

    def _is_normal(self) -> bool:
        """Say whether the quantiles follow from `std`, as another library's need not."""
        levels = [0.001, 0.999]
        try:
            stated = self.at(levels)
        except ValueError:
            return False
        return np.array_equal(stated, Forecast.gaussian(self.prediction, self.std).at(levels))
