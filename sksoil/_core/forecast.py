"""The one interface to uncertainty.

An estimator computes a `Forecast`. Predictions, deviations, quantiles, intervals and map bands are
all read from it, so that asking for several costs one pass over the model.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor

from sksoil._core.models import last_step
from sksoil._core.parameters import check_number
from sksoil._core.tables import Table
from sksoil._trees.packing import fast_predict

# Named extras of a prediction, computed on demand: one value per row, or a mapping of several.
Parts: TypeAlias = Mapping[str, Callable[[], Any]]


@dataclass(frozen=True)
class Forecast:
    """A model's answer for some rows."""

    prediction: np.ndarray
    quantiles: Callable[[np.ndarray], np.ndarray] | None = None  # from q levels to (n, q)
    std: np.ndarray | None = None
    parts: Parts = field(default_factory=dict)
    probabilities: Any = None  # of the classes, where a classifier has them at hand

    @classmethod
    def gaussian(cls, mean: np.ndarray, std: np.ndarray | None, **parts: Any) -> "Forecast":
        """Describe a normal distribution per row, or only its mean if `std` is None."""
        if std is None:
            return cls(mean, parts=parts)
        return cls(mean, lambda levels: mean[:, None] + std[:, None] * ndtri(levels), std, parts)

    def at(self, quantiles: ArrayLike) -> np.ndarray:
        """Return the quantiles, shape (n, q)."""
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
        """Return the central interval, shape (n, 2)."""
        check_number("coverage", coverage, above=0, below=1)
        return self.at([(1 - coverage) / 2, (1 + coverage) / 2])


class ForecastMixin:
    """Gives the uncertainty methods to an estimator that has `_forecast(X, spread)`."""

    _forecast: Callable[..., Forecast]

    def predict(self, X: Table) -> np.ndarray:
        """Predict the target at each row of X."""
        return self._forecast(X, spread=False).prediction

    def predict_interval(self, X: Table, coverage: float = 0.9) -> np.ndarray:
        """Return lower and upper limits, shape (n, 2), that hold the share `coverage` of values."""
        return self._forecast(X, spread=True).interval(coverage)

    def predict_quantiles(self, X: Table, quantiles: ArrayLike) -> np.ndarray:
        """Return predictive quantiles, shape (n, q), for levels between 0 and 1."""
        return self._forecast(X, spread=True).at(quantiles)


class GaussianMixin(ForecastMixin):
    """For estimators whose forecast also has a standard deviation."""

    def predict(self, X: Table, return_std: bool = False) -> Any:
        """Predict the target at each row of X, and on request its standard deviation too."""
        result = self._forecast(X, spread=return_std)
        return (result.prediction, result.std) if return_std else result.prediction


def forecast(model: Any, X: Table, *, spread: bool) -> Forecast:
    """Ask any fitted model, ours or not. Without `spread`, uncertainty need not be computed."""
    model, X = last_step(model, X)
    if hasattr(model, "_forecast"):
        return model._forecast(X, spread=spread)
    if isinstance(model, TransformedTargetRegressor) and hasattr(model, "regressor_"):
        inner = forecast(model.regressor_, X, spread=spread)
        if inner.prediction.ndim == 1:
            return _back_transformed(inner, model.transformer_)
    if spread and hasattr(model, "predict_quantiles"):
        return Forecast(model.predict(X), lambda levels: model.predict_quantiles(X, levels))
    accepted = inspect.signature(model.predict).parameters
    if spread and "return_std" in accepted and not isinstance(model, DummyRegressor):  # its is 0
        return Forecast.gaussian(*map(np.asarray, model.predict(X, return_std=True)))
    if spread and "quantiles" in accepted:
        return Forecast(
            model.predict(X),
            lambda levels: model.predict(X, quantiles=list(levels)).reshape(-1, len(levels)),
        )
    return Forecast(fast_predict(model, X))


def _back_transformed(inner: Forecast, transformer: Any) -> Forecast:
    def back(values: np.ndarray) -> np.ndarray:
        return np.asarray(transformer.inverse_transform(values.reshape(-1, 1))).reshape(
            values.shape
        )

    if inner.quantiles is None:
        return Forecast(back(inner.prediction))
    low, high = back(inner.prediction.mean() + np.array([0, 1e-6]))
    return Forecast(
        back(inner.prediction), lambda levels: back(inner.at(levels if high >= low else 1 - levels))
    )
