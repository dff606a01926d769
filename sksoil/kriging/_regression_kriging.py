"""Regression kriging."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metaestimators import available_if

from sksoil._core.coordinates import Coords
from sksoil._core.encoding import Encoding
from sksoil._core.forecast import Forecast, GaussianMixin, forecast
from sksoil._core.geometry import row_ids
from sksoil._core.held_out import held_out_predictions
from sksoil._core.layout import Layout
from sksoil._core.models import (
    SpatialMixin,
    is_search,
    seeded_clone,
    spatial_step,
    takes_classes,
    with_default_part,
)
from sksoil._core.parameters import check_choice, check_number, listing
from sksoil._core.tables import Table, has_names, read_table, read_target, refuse_missing
from sksoil._trees.packing import default_forest, fast_predict, fit_in_threads
from sksoil.kriging._base import BaseKriging, read_error_variance
from sksoil.kriging._estimators import OrdinaryKriging
from sksoil.model_selection._resolve import frozen_splits

MAX_TREND_WEIGHT = 1.5


class RegressionKriging(SpatialMixin, GaussianMixin, RegressorMixin, BaseEstimator):
    """Predict a weighted trend from the covariates, plus its kriged residual.

    The textbook form is ``residuals="in_sample", trend_weight=1``. Its intervals are too narrow
    with a flexible trend, whose residuals on its own training rows are too small.

    Parameters
    ----------
    trend : regressor, optional
        Any regressor, Pipeline or search; by default a random forest. Text and category columns
        reach it one-hot encoded, unless it encodes them itself. A trend inside
        :class:`~sklearn.frozen.FrozenEstimator` is not refitted, and gets the columns that it was
        fitted on, unchanged. Without covariates the trend is a constant.
    kriging : kriging estimator, optional
        For the residuals; by default :class:`OrdinaryKriging`. It is given this model's `coords`
        and `crs`.
    residuals : {"held_out", "in_sample"}, default="held_out"
        Held-out residuals come from models that saw neither the sample's location nor its raster
        cell: a forest's out-of-bag trees, or else ten folds.
    trend_weight : float or "auto", default="auto"
        "auto" is the generalised least-squares slope of y on the trend, limited to 0 to 1.5.
    trend_coords : bool, default=False
        Whether the trend sees the coordinates too. A spatial model always does.
    depth : str or int, optional
        The column of depths: a covariate of the trend, and the kriging's third axis.
    include_noise : bool, default=True
        Whether uncertainty describes a new measurement, or else the smooth surface.
    coords, crs
        See :ref:`coordinates`.
    random_state : int, RandomState or None
        Seeds the folds, and a trend that has no seed of its own.
    n_jobs : int, optional
        Threads for the folds, for a forest, and for kriging.

    Attributes
    ----------
    trend_, kriging_ : the fitted parts
    trend_weight_ : float
    residuals_ : ndarray of shape (n,)
        The values that were kriged.
    variogram_ : Variogram
        Of those residuals.
    has_spatial_structure_ : bool
        False if the residuals are a pure nugget, so that the trend alone shapes the map.

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> meuse, columns = load_meuse(), ["x", "y", "dist", "soil", "ffreq"]
    >>> model = RegressionKriging(random_state=0)
    >>> model = model.fit(meuse.samples[columns], np.log(meuse.samples["zinc"]))
    >>> list(model.predict_components(meuse.grid[columns]))
    ['trend', 'residual']
    """

    def __init__(
        self,
        trend: Any = None,
        kriging: Any = None,
        *,
        residuals: str = "held_out",
        trend_weight: float | str = "auto",
        trend_coords: bool = False,
        depth: Any = None,
        include_noise: bool = True,
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.trend = trend
        self.kriging = kriging
        self.residuals = residuals
        self.trend_weight = trend_weight
        self.trend_coords = trend_coords
        self.depth = depth
        self.include_noise = include_noise
        self.coords = coords
        self.crs = crs
        self.random_state = random_state
        self.n_jobs = n_jobs

    def set_params(self, **params: Any) -> Self:
        """Set parameters, also those of the default trend and kriging, as in a grid search."""
        for part, default in (("trend", default_forest), ("kriging", OrdinaryKriging)):
            params = with_default_part(self, params, part, default)
        return super().set_params(**params)

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        error_variance: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the trend, its weight, and the kriging of its residuals.

        Parameters
        ----------
        X : table with coordinate and covariate columns
        y : array-like of shape (n,)
        error_variance : float or array-like of shape (n,), optional
            Each sample's known measurement-error variance, for the kriging.
        groups : array-like of shape (n,), optional
            Further rows to hold out together, such as the samples of one field.
        """
        check_choice("residuals", self.residuals, ("held_out", "in_sample"))
        check_number("trend_weight", self.trend_weight, also=["auto"])
        frame, locations = self._read_samples(X)
        values = read_target(y, len(frame))
        errors = read_error_variance(error_variance, len(values))

        trend = self._fit_trend(frame, values, groups)
        refuse_missing(trend, "The trend's prediction")
        kriging = self._unfitted_kriging()
        if self.trend_weight == "auto":
            # Another library's kriging borrows ours for the slope.
            ours = (
                kriging
                if isinstance(kriging, BaseKriging) and hasattr(kriging, "simulate")
                else self._with_settings(OrdinaryKriging())
            )
            slope, variogram = ours._slope_on(frame, values, trend, errors)
            self.trend_weight_ = float(np.clip(slope, 0, MAX_TREND_WEIGHT))
            # Replicates whose trends differ were not merged for the slope, so they need a new fit.
            same_sites = ours.depth is not None or _one_value_per_location(locations, trend)
            if ours is kriging and variogram and self.trend_weight_ == slope and same_sites:
                kriging.set_params(variogram=variogram)
        else:
            self.trend_weight_ = float(self.trend_weight)
        self.samples_, self.sample_trend_ = (frame, values), trend
        self.residuals_ = values - self.trend_weight_ * trend
        extra = {} if errors is None else {"error_variance": errors}
        self.kriging_ = kriging.fit(frame, self.residuals_, **extra)
        self.variogram_ = getattr(self.kriging_, "variogram_", None)
        self.has_spatial_structure_ = getattr(self.kriging_, "has_spatial_structure_", True)
        return self

    def predict_components(self, X: Table) -> pd.DataFrame:
        """Return the columns `trend` (weighted) and `residual` (kriged), which sum to `predict`."""
        parts = self._forecast(X, spread=False).parts
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame({name: parts[name]() for name in ("trend", "residual")}, index=index)

    @available_if(lambda self: self.kriging is None or hasattr(self.kriging, "simulate"))
    def simulate(self, X: Table, n_simulations: int = 100, random_state: Any = None) -> np.ndarray:
        """Return the trend plus conditional simulations of the residual, a column each."""
        frame = read_table(self, X, reset=False)
        simulated = self.kriging_.simulate(frame, n_simulations, random_state)
        simulated += self.trend_weight_ * self._unweighted_trend(frame)[:, None]
        return simulated

    def _fit_trend(self, frame: pd.DataFrame, values: np.ndarray, groups: Any) -> np.ndarray:
        """Fit the trend, and return the predictions whose residuals are to be kriged."""
        covariates = self.coordinates_.covariates(frame)
        frozen = isinstance(self.trend, FrozenEstimator)
        self.encoding_ = Encoding.of(covariates.iloc[:, :0] if frozen else covariates)
        self.trend_ = seeded_clone(
            default_forest() if self.trend is None else self.trend, self.random_state
        )
        inputs = self._trend_inputs(frame)
        if not inputs.shape[1]:
            self.trend_ = DummyRegressor().fit(inputs, values)
            return self.trend_.predict(inputs)
        linked = Layout(self.coordinates_).units(frame, groups, cells=True)
        if (
            is_search(self.trend_) and not frozen
        ):  # its splitter needs what its estimator must not see
            self.trend_.set_params(cv=frozen_splits(self.trend_.cv, frame, values, linked, groups))
        fit_in_threads(self.trend_, inputs, values, self.n_jobs)
        if self.residuals == "in_sample":
            return fast_predict(self.trend_, inputs, self.n_jobs).ravel()
        return held_out_predictions(
            self.trend_, inputs, values, linked, self.random_state, self.n_jobs
        )

    def _trend_inputs(self, frame: pd.DataFrame) -> Table:
        """Return X in the form that the trend takes."""
        names = getattr(self.trend_, "feature_names_in_", None)
        frozen = isinstance(self.trend_, FrozenEstimator)
        if frozen and names is not None:
            if absent := [name for name in names if name not in frame]:
                raise ValueError(
                    f"The frozen trend needs {listing(absent)}, which X does not have."
                )
            return frame[list(names)]
        spatial, keep_classes = spatial_step(self.trend_) is not None, takes_classes(self.trend_)
        if spatial and (frozen or keep_classes or self.encoding_.is_numeric.all()):
            return frame
        inputs = self.coordinates_.covariates(frame)
        if not frozen:
            inputs = (self.encoding_.categories if keep_classes else self.encoding_.numbers)(inputs)
        if spatial:
            return pd.concat([frame[list(self.coordinates_.reserved)], inputs], axis=1)
        if self.trend_coords:
            columns = self.coordinates_.columns
            for axis, values in enumerate(self.coordinates_.east_north(frame).T):
                label = columns[axis] if len(columns) == 2 else f"{columns[0]}_{'xy'[axis]}"
                inputs.insert(axis, label, values, allow_duplicates=True)
        return inputs if has_names(frame) and not frozen else inputs.to_numpy()

    def _unfitted_kriging(self) -> Any:
        kriging = OrdinaryKriging() if self.kriging is None else clone(self.kriging)
        if not isinstance(kriging, SpatialMixin) or not isinstance(kriging, GaussianMixin):
            raise ValueError(
                "kriging must be one of sksoil's kriging estimators, such as OrdinaryKriging() or "
                f"PyKrigeRegressor(); got {kriging!r}."
            )
        return self._with_settings(kriging)

    def _with_settings(self, kriging: Any) -> Any:
        """Hand down coordinates, and the other shared settings where ours are not the defaults."""
        settings = {"coords": self.coords, "crs": self.crs}
        if self.depth is not None:
            settings["depth"] = self.depth
        if not self.include_noise:
            settings["include_noise"] = False
        if self.n_jobs is not None and "n_jobs" in kriging.get_params():
            settings["n_jobs"] = self.n_jobs
        if self.crs is None and kriging.crs is not None:
            raise ValueError("Give crs to RegressionKriging itself, which hands it to its kriging.")
        return kriging.set_params(**settings)

    def _unweighted_trend(self, frame: pd.DataFrame) -> np.ndarray:
        self.encoding_.warn_of_gaps(frame)
        return fast_predict(self.trend_, self._trend_inputs(frame), self.n_jobs).ravel()

    def _zone_error(self) -> Callable[..., float] | None:
        if not isinstance(self.kriging_, BaseKriging) or not hasattr(self.kriging_, "simulate"):
            return None
        # An estimated weight has an error too, unless the trend is too flat to have been given one.
        trend = self.sample_trend_
        estimated = self.trend_weight == "auto" and np.ptp(trend) > 1e-9 * np.abs(trend).max()
        error = self.kriging_._zone_error(trend if estimated else None)

        def variance(X: Table, weights: np.ndarray) -> float:
            frame = read_table(self, X, reset=False)
            return error(frame, weights, self._unweighted_trend(frame))

        return variance

    def _forecast(self, X: Table, spread: bool) -> Forecast:
        frame = read_table(self, X, reset=False)
        residual = forecast(self.kriging_, frame, spread=spread)
        trend = self.trend_weight_ * self._unweighted_trend(frame)
        return Forecast.gaussian(
            trend + residual.prediction,
            residual.std,
            trend=lambda: trend,
            residual=lambda: residual.prediction,
        )


def _one_value_per_location(locations: np.ndarray, values: np.ndarray) -> bool:
    return row_ids(np.column_stack([locations, values])).max() == row_ids(locations).max()
