"""Model a transformed target, and come back without bias."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from sksoil._calibration.centres import held_out_centres
from sksoil._calibration.retransformation import HeldOut, MeanCurve, Recalibration
from sksoil._core.coordinates import Coords
from sksoil._core.folds import deal, splits_of
from sksoil._core.parameters import check_choice, check_number
from sksoil._core.tables import Table, read_table, read_target, take_rows
from sksoil._core.weighting import outer_quantiles
from sksoil.base import (
    Bands,
    Description,
    Forecast,
    QuantileMixin,
    Samples,
    Wrapper,
    describe,
    fit_copy,
    forecast,
    held_out_predictions,
    seeded_clone,
    steps,
    without_floor,
)

_POWERS = {"log": 0.0, "sqrt": 0.5, "box-cox": None}
_SMEARING_NODES = 100
_SCORES = np.linspace(-4, 4, 33)
_N_FOLDS = 5
_MIN_TO_CHECK = 10  # locations
_NORMAL_NODES, _NORMAL_WEIGHTS = np.polynomial.hermite_e.hermegauss(32)


@dataclass(frozen=True)
class _Power:
    """The Box-Cox family of ``y + offset``; power 0 is the logarithm and 0.5 the square root."""

    power: float
    offset: float
    lowest: float

    def forward(self, y: np.ndarray) -> np.ndarray:
        return (
            np.sqrt(y + self.offset)
            if self.power == 0.5
            else special.boxcox(y + self.offset, self.power)
        )

    def inverse(self, z: np.ndarray) -> np.ndarray:
        if self.power == 0:
            values = np.exp(z)
        elif self.power == 0.5:
            values = np.maximum(z, 0) ** 2
        else:
            values = np.maximum(1 + self.power * z, 0) ** (1 / self.power)
        return np.maximum(values - self.offset, self.lowest)


@dataclass(frozen=True)
class _Logit:
    low: float
    high: float

    def forward(self, y: np.ndarray) -> np.ndarray:
        return special.logit((y - self.low) / (self.high - self.low))

    def inverse(self, z: np.ndarray) -> np.ndarray:
        return self.low + (self.high - self.low) * special.expit(z)


class TransformedRegressor(QuantileMixin, RegressorMixin, Wrapper):
    """Fit a regressor to a transformed target, and predict the mean on the original scale.

    Transforming a prediction straight back, as scikit-learn's TransformedTargetRegressor does,
    gives the median: too low for a stock or a total. The mean here averages over the estimator's
    normal distribution or, if it has none, over its held-out errors (smearing). Quantiles are the
    estimator's own, or else those of its held-out errors, transformed back. The estimator's own
    map bands, such as a trend or coefficients, stay on the transformed scale.

    Where held-out errors are clearly not normal or not alike, as with many zeros or a few peat
    soils, those averages are wrong. The way back is then learned from the held-out predictions.

    Parameters
    ----------
    estimator : regressor, Pipeline or search
    transformation : {"log", "sqrt", "box-cox", "logit"}, default="log"
        The Box-Cox power is fitted by maximum likelihood, from 0 to 2. Below 0 the mean would be
        infinite.
    statistic : {"mean", "median"}, default="mean"
        What `predict` returns.
    offset : float, default=0
        Added to y before a log, root or Box-Cox, to admit zeros.
    bounds : (float, float), default=(0, 1)
        The limits of a logit's target, such as (0, 100) for percentages.
    coords, crs
        See :ref:`coordinates`. By default the estimator's. X needs no coordinates.
    random_state : int, RandomState or None
        Seeds the folds, and an estimator that has no seed of its own.

    Attributes
    ----------
    estimator_ : the fitted estimator
    transformation_ : object with `forward`, `inverse` and, unless it is a logit, `power`
    residuals_ : ndarray or None
        The held-out errors on the transformed scale, if the estimator has no normal distribution.
    recalibration_ : object or None
        The learned way back, or None if the errors gave no reason for one.

    Examples
    --------
    >>> from sksoil import OrdinaryKriging
    >>> from sksoil.datasets import load_meuse
    >>> meuse = load_meuse()
    >>> model = TransformedRegressor(OrdinaryKriging(), "log")
    >>> model = model.fit(meuse.samples[["x", "y"]], meuse.samples["zinc"])
    >>> grid = meuse.grid[["x", "y"]]
    >>> bool((model.predict(grid) > model.predict_quantiles(grid, [0.5])[:, 0]).all())
    True
    """

    recalibration_: Recalibration | None = None

    def __init__(
        self,
        estimator: Any,
        transformation: str = "log",
        *,
        statistic: str = "mean",
        offset: float = 0.0,
        bounds: tuple[float, float] = (0, 1),
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.transformation = transformation
        self.statistic = statistic
        self.offset = offset
        self.bounds = bounds
        self.coords = coords
        self.crs = crs
        self.random_state = random_state

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit on the transformed scale. Rows of one of `groups` stay together; `params` go on."""
        check_choice("transformation", self.transformation, [*_POWERS, "logit"])
        check_choice("statistic", self.statistic, ("mean", "median"))
        check_number("offset", self.offset)
        samples = self.read_samples(X, y, groups, sample_weight, params, read_y=read_target)
        model = without_floor(seeded_clone(self.estimator, self.random_state))
        settings = model.get_params().items()
        if any(name.split("__")[-1] == "block" and size is not None for name, size in settings):
            raise ValueError(
                "A block's mean on the transformed scale does not give its mean on the original "
                "one. Use block=None, and average with regional_mean."
            )
        self.transformation_ = self._fit_transformation(samples.y)
        transformed = replace(samples, y=self.transformation_.forward(samples.y))
        self.estimator_ = fit_copy(model, transformed)
        self.residuals_ = None
        first_row = take_rows(samples.X, np.arange(1))
        answer = forecast(self.estimator_, first_row, uncertainty=True)
        self.keeps_quantiles_ = answer.std is None and answer.quantiles is not None
        if answer.std is None:
            self.residuals_ = transformed.y - held_out_predictions(
                self.estimator_, transformed, random_state=self.random_state
            )
        self.recalibration_ = self._recalibration(transformed)
        return self

    def _recalibration(self, transformed: Samples) -> Recalibration | None:
        """Check the usual way back on held-out predictions, and learn another if it fails."""
        observed, bundles = self.samples_.y, transformed.bundles(cells=True)
        n_locations = bundles.max() + 1
        if n_locations < _MIN_TO_CHECK or not np.ptp(observed):
            return None
        centre, spread = np.ones((2, len(observed)))
        if self.residuals_ is None:
            splits = splits_of(deal(bundles, _N_FOLDS, self.random_state))
            tested = np.concatenate([test for _, test in splits])
            centre[tested], spread[tested] = held_out_centres(self.estimator_, transformed, splits)
        else:
            centre = transformed.y - self.residuals_
        errors = transformed.y - centre
        if np.ptp(errors) <= 1e-6 * np.ptp(transformed.y) or not spread.any():
            return None
        weights = np.ones(len(observed)) if transformed.weights is None else transformed.weights
        spread = spread.clip(0.05 * spread.mean())
        found = HeldOut(observed, centre, spread, errors, weights / weights.mean(), n_locations)
        curve = MeanCurve(found, self._limits())
        if self.residuals_ is None:
            # Only the errors' shape is on trial: a deviation may leave out the noise on purpose.
            spread = spread * np.sqrt(np.average((errors / spread) ** 2, weights=weights))
        means = self._moment(centre, spread)
        variances = self._moment(centre, spread, order=2) - means**2
        if found.is_absurd(means, curve):
            self.keeps_quantiles_ = False  # the upper ones explode with the mean
            return Recalibration(found, curve)
        return Recalibration(found, curve) if found.refute(means, variances, curve) else None

    def _limits(self) -> tuple[float, float]:
        low, high = self.transformation_.inverse(np.array([-np.inf, np.inf]))
        return low, high

    def _fit_transformation(self, y: np.ndarray) -> _Power | _Logit:
        found = f"y runs from {y.min():g} to {y.max():g}"
        if self.transformation == "logit":
            low, high = self.bounds
            if y.min() <= low or y.max() >= high:
                raise ValueError(
                    f"A logit needs y strictly between bounds={self.bounds!r}, but {found}. "
                    "Give the right bounds, such as (0, 100), or widen them a little."
                )
            return _Logit(low, high)
        shifted, power = y + self.offset, _POWERS[self.transformation]
        if shifted.min() < 0 or (shifted.min() == 0 and power != 0.5):
            raise ValueError(
                f"The {self.transformation} transformation needs y + offset above 0, but {found}. "
                'Give an offset, or use "sqrt" for a target with zeros.'
            )
        if power is None:
            power = (
                float(np.clip(stats.boxcox_normmax(shifted, method="mle"), 0, 2))
                if np.ptp(y)
                else 1
            )
        return _Power(round(power, 4), self.offset, 0 if y.min() >= 0 else -np.inf)

    @available_if(lambda self: hasattr([*steps(self)][-1], "simulate"))
    def simulate(self, X: Table, n_simulations: int = 100, random_state: Any = None) -> np.ndarray:
        """Return the estimator's conditional simulations, on the original scale."""
        read_table(self, X, reset=False)
        simulate: Any = describe(self.estimator_).simulate
        simulated = simulate(X, n_simulations, random_state)
        if self.recalibration_ is None or self.keeps_quantiles_:
            return self.transformation_.inverse(simulated)
        inner = forecast(self.estimator_, X, uncertainty=True)
        centre, spread = inner.prediction.ravel(), self._spread(inner)
        # Each value moves to the same quantile of the learned distribution.
        for values, quantiles in zip(simulated, inner.at(special.ndtr(_SCORES)), strict=True):
            values[:] = np.interp(values, quantiles, _SCORES)
        for scores in simulated.T:
            scores[:] = self.recalibration_.at_scores(centre, spread, scores[:, None])[:, 0]
        return simulated

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        inner = describe(self.estimator_)
        is_normal = self.residuals_ is None and self.recalibration_ is None
        error = inner.zone_error if is_normal and self.statistic == "mean" else None
        description = super().describe()
        return description.stating(
            bounds=self._limits(),
            zone_error=error and (lambda X, weights: error(X, weights * self._mean_slopes(X))),
            simulate=inner.simulate and self.simulate,
        )

    def _mean_slopes(self, X: Table) -> np.ndarray:
        """Return how much each row's mean changes with its transformed prediction."""
        inner: Any = forecast(self.estimator_, X, uncertainty=True)
        std = inner.std.clip(1e-6)
        values = self.transformation_.inverse(inner.prediction + np.outer(_NORMAL_NODES, std))
        return (_NORMAL_NODES * _NORMAL_WEIGHTS) @ values / (_NORMAL_WEIGHTS.sum() * std)

    def _smearing(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the means of up to 100 runs of the sorted residuals, and their weights."""
        residuals: Any = self.residuals_
        weights = self.samples_.weights
        weights = np.ones(len(residuals)) if weights is None else weights
        runs = np.array_split(np.argsort(residuals), min(_SMEARING_NODES, len(residuals)))
        means = [np.average(residuals[run], weights=weights[run]) for run in runs]
        return np.array(means), np.array([weights[run].sum() for run in runs])

    def _nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the errors to average over, in units of the spread, and their shares."""
        is_normal = self.residuals_ is None
        shifts, weights = (_NORMAL_NODES, _NORMAL_WEIGHTS) if is_normal else self._smearing()
        return shifts, weights / weights.sum()

    def _moment(self, centre: np.ndarray, spread: np.ndarray, order: int = 1) -> np.ndarray:
        """Return the mean of a power of y, if the errors are as assumed."""
        total = np.zeros(len(centre))
        for shift, share in zip(*self._nodes(), strict=True):
            total += share * self.transformation_.inverse(centre + spread * shift) ** order
        return total

    def _spread(self, inner: Forecast) -> np.ndarray:
        if self.residuals_ is not None:
            return np.ones(len(inner.prediction))
        assert inner.std is not None
        return inner.std.ravel()

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X, on the original scale."""
        read_table(self, X, reset=False)
        inverse, recalibration = self.transformation_.inverse, self.recalibration_
        is_normal = self.residuals_ is None
        inner = forecast(self.estimator_, X, uncertainty=uncertainty or is_normal)
        centre, spread = inner.prediction.ravel(), self._spread(inner)

        @cache
        def mean() -> np.ndarray:
            if recalibration is None:
                return self._moment(centre, spread)
            return recalibration.mean(centre, spread)

        def median() -> np.ndarray:
            if recalibration is None or self.keeps_quantiles_:
                return inverse(centre)
            return recalibration.at_scores(centre, spread, np.zeros(1))[:, 0]

        def quantiles(levels: np.ndarray) -> np.ndarray:
            if recalibration is not None and not self.keeps_quantiles_:
                return recalibration.at_scores(centre, spread, special.ndtri(levels))
            if inner.quantiles is not None:
                return inverse(inner.at(levels))
            assert self.residuals_ is not None
            shifts = outer_quantiles(self.residuals_, levels, self.samples_.weights)
            return inverse(centre[:, None] + shifts)

        bands: Bands = {**inner.bands, "mean": mean, "median": median}
        return Forecast(bands[self.statistic](), quantiles, bands=bands)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
