"""Regression kriging."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metaestimators import available_if

from sksoil._core.bounds import read_bounds
from sksoil._core.coordinates import Coords
from sksoil._core.depths import depth_column
from sksoil._core.encoding import Encoding
from sksoil._core.geometry import row_ids
from sksoil._core.parallel import thread_count
from sksoil._core.parameters import check_choice, check_number, listing
from sksoil._core.tables import (
    Table,
    has_names,
    read_error_variance,
    read_table,
    refuse_missing,
    value_ranges,
)
from sksoil._trees.packing import default_forest, gains_from_threads
from sksoil.base import (
    Description,
    Forecast,
    GaussianMixin,
    GroupsMixin,
    Samples,
    SpatialMixin,
    WeightsMixin,
    describe,
    fast_predict,
    fit_copy,
    forecast,
    held_out_predictions,
    is_search,
    is_spatial,
    seeded_clone,
    takes_classes,
    with_default_part,
)
from sksoil.kriging._estimators import OrdinaryKriging
from sksoil.kriging._sampled_cells import SampledCells
from sksoil.kriging._simulation import SimulationMixin
from sksoil.model_selection import make_folds

MAX_TREND_WEIGHT = 1.5


class RegressionKriging(
    SpatialMixin, GaussianMixin, GroupsMixin, WeightsMixin, RegressorMixin, BaseEstimator
):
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
    bounds : "auto", (float, float) or None, default="auto"
        The possible values, at which predictions, quantiles and simulations are cut off. "auto"
        allows nothing negative if no sample is. `return_std` gives the deviation before that cut.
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
    bounds_ : (float, float)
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

    sampled_cells_: SampledCells | None = None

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
        bounds: Any = "auto",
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
        self.bounds = bounds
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
        sample_weight: ArrayLike | None = None,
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
        sample_weight : array-like of shape (n,), optional
            For the trend and the kriging. A row of weight 0 is left out.
        """
        check_choice("residuals", self.residuals, ("held_out", "in_sample"))
        check_number("trend_weight", self.trend_weight, also=["auto"])
        samples = Samples.read(
            X, y, groups=groups, sample_weight=sample_weight, coords=self.coords, crs=self.crs
        )
        frame, locations = self.locate_samples(samples.X)
        self.bounds_ = read_bounds(self.bounds, samples.y)
        errors = read_error_variance(error_variance, samples.n_read)
        errors = None if errors is None else errors[samples.positions]

        trend = self._fit_trend(samples)
        refuse_missing(trend, "The trend's prediction")
        kriging = self._unfitted_kriging()
        if self.trend_weight == "auto":
            # Another library's kriging borrows ours for the slope.
            is_ours = isinstance(kriging, SimulationMixin)
            ours = kriging if is_ours else self._with_settings(OrdinaryKriging())
            slope, variogram = ours._slope_on(frame, samples.y, trend, errors, samples.weights)
            self.trend_weight_ = float(np.clip(slope, 0, MAX_TREND_WEIGHT))
            # Replicates whose trends differ were not merged for the slope, so they need a new fit.
            # So do profiles, of which a fixed variogram does not say enough.
            same_sites = ours.depth is None and _one_value_per_location(locations, trend)
            if is_ours and variogram and self.trend_weight_ == slope and same_sites:
                kriging.set_params(variogram=variogram)
        else:
            self.trend_weight_ = float(self.trend_weight)
        self.samples_ = samples
        self.sample_trend_ = trend
        self.residuals_ = samples.y - self.trend_weight_ * trend
        residuals = replace(samples, X=frame, y=self.residuals_, params={"error_variance": errors})
        self.kriging_ = fit_copy(kriging, residuals)
        self.sampled_cells_ = self._sampled_cells(samples, locations)
        self.variogram_ = describe(self.kriging_).variogram
        self.has_spatial_structure_ = self.variogram_ is None or self.variogram_.partial_sill > 0
        return self

    def predict_components(self, X: Table) -> pd.DataFrame:
        """Return the columns `trend` (weighted) and `residual` (kriged), which sum to `predict`.

        Where the prediction is cut off at a bound, the residual takes up the cut.
        """
        parts = self.forecast(X).bands
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame({name: parts[name]() for name in ("trend", "residual")}, index=index)

    @available_if(lambda self: self.kriging is None or isinstance(self.kriging, SimulationMixin))
    def simulate(self, X: Table, n_simulations: int = 100, random_state: Any = None) -> np.ndarray:
        """Return the trend plus conditional simulations of the residual, a column each."""
        frame = read_table(self, X, reset=False)
        simulated = self.kriging_.simulate(frame, n_simulations, random_state)
        centre = self.forecast(X).prediction
        simulated += (centre - self.kriging_.predict(frame))[:, None]
        return simulated.clip(*self.bounds_, out=simulated)

    def _fit_trend(self, samples: Samples) -> np.ndarray:
        """Fit the trend, and return the predictions whose residuals are to be kriged."""
        covariates = self.coordinates_.covariates(samples.frame)
        frozen = isinstance(self.trend, FrozenEstimator)
        self.encoding_ = Encoding.of(covariates.iloc[:, :0] if frozen else covariates)
        trend = default_forest() if self.trend is None else self.trend
        self.trend_ = trend = seeded_clone(trend, self.random_state)
        inputs = replace(samples, X=self._trend_inputs(samples.frame))
        if not inputs.X.shape[1]:
            self.trend_ = fit_copy(DummyRegressor(), inputs)
            return self.trend_.predict(inputs.X)
        if is_search(trend):  # its folds must keep replicates together too
            folds = make_folds(trend.cv, samples, cells=True)
            rows = samples.positions
            trend.set_params(cv=[(rows[train], rows[test]) for train, test in folds])
        if gains_from_threads(trend, len(samples)):  # its trees do not depend on them
            threaded = trend.set_params(n_jobs=thread_count(self.n_jobs))
            self.trend_ = fit_copy(threaded, inputs).set_params(n_jobs=None)
        else:
            self.trend_ = fit_copy(trend, inputs)
        if self.residuals == "in_sample":
            return fast_predict(self.trend_, inputs.X, self.n_jobs).ravel()
        return held_out_predictions(
            self.trend_, inputs, random_state=self.random_state, n_jobs=self.n_jobs
        )

    def _sampled_cells(self, samples: Samples, locations: np.ndarray) -> SampledCells | None:
        if self.residuals == "in_sample" or isinstance(self.trend, FrozenEstimator):
            return None
        frame, depth = samples.frame, describe(self.kriging_).depth
        return SampledCells(
            self.coordinates_.covariates(frame),
            locations,
            samples.bundles(cells=True),
            self.sample_trend_ - self._fitted_trend(frame),
            None if depth is None else depth_column(frame, depth),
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
        spatial, keep_classes = is_spatial(self.trend_), takes_classes(self.trend_)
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
        trend = self._fitted_trend(frame)
        if self.sampled_cells_ is None:
            return trend
        return trend + self.sampled_cells_.shifts(self.coordinates_.covariates(frame))

    def _fitted_trend(self, frame: pd.DataFrame) -> np.ndarray:
        return fast_predict(self.trend_, self._trend_inputs(frame), self.n_jobs).ravel()

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        description = super().describe().stating(self.encoding_)
        trend, kriging = describe(self.trend_), describe(self.kriging_)
        is_ours = isinstance(self.kriging_, SimulationMixin)
        return description.stating(
            # A frozen trend encodes the classes itself.
            classes={**trend.classes, **description.classes},
            ranges=value_ranges(self.samples_.frame),
            layers=trend.layers,
            frozen=trend.frozen,
            depth=kriging.depth,
            samples=self.samples_,
            bounds=self.bounds_,
            variogram=self.variogram_,
            residuals=self.residuals_,
            zone_error=self._zone_error() if is_ours else None,
            simulate=self.simulate if is_ours else None,
        )

    def _zone_error(self) -> Callable[[Table, np.ndarray], float]:
        # An estimated weight has an error too, unless the trend is too flat to have been given one.
        trend = self.sample_trend_
        estimated = self.trend_weight == "auto" and np.ptp(trend) > 1e-9 * np.abs(trend).max()
        error = self.kriging_._zone_error(trend if estimated else None)

        def variance(X: Table, weights: np.ndarray) -> float:
            frame = read_table(self, X, reset=False)
            return error(frame, weights, self._unweighted_trend(frame))

        return variance

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        frame = read_table(self, X, reset=False)
        residual = forecast(self.kriging_, frame, uncertainty=uncertainty)
        trend = self.trend_weight_ * self._unweighted_trend(frame)
        unbounded = trend + residual.prediction
        prediction = unbounded.clip(*self.bounds_)
        normal = Forecast.gaussian(
            prediction,
            residual.std,
            trend=lambda: trend,
            residual=lambda: residual.prediction + (prediction - unbounded),
        )
        if normal.quantiles is None:
            return normal
        return replace(normal, quantiles=lambda levels: normal.at(levels).clip(*self.bounds_))


def _one_value_per_location(locations: np.ndarray, values: np.ndarray) -> bool:
    return row_ids(np.column_stack([locations, values])).max() == row_ids(locations).max()
