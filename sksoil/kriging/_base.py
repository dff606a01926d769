"""What all kinds of kriging share."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from sksoil._core.coordinates import Coords
from sksoil._core.depths import read_depths
from sksoil._core.geometry import LocalFrame
from sksoil._core.parallel import single_threaded_blas
from sksoil._core.parameters import check_choice, check_number
from sksoil._core.tables import (
    Table,
    as_frame,
    read_error_variance,
    read_labels,
    read_target,
    read_weights,
    take_rows,
)
from sksoil._gp.covariance import Covariance
from sksoil._gp.fitting import METHODS, fit_variogram
from sksoil._gp.profiles import DepthScale, redundancy
from sksoil._gp.sites import Sites
from sksoil._gp.solvers import (
    DriftSolver,
    GlobalSolver,
    LocalSolver,
    Solver,
    blockwise_products,
    generalised_least_squares,
)
from sksoil._gp.support import Support
from sksoil._gp.variogram import Variogram
from sksoil._gp.zones import ZoneError
from sksoil.base import Description, Forecast, GaussianMixin, SpatialMixin

AUTO_GLOBAL_SITES = 2000
AUTO_NEIGHBORS = 64
MAX_GLOBAL_SITES = 15_000
MAX_NEIGHBORS = 1000


@dataclass(frozen=True)
class _Observations:
    """The `rows` of X that have a weight. The `weights` average 1, or are None if all are equal."""

    rows: np.ndarray
    points: np.ndarray
    drift: np.ndarray
    values: np.ndarray
    errors: np.ndarray | None
    weights: np.ndarray | None


class BaseKriging(SpatialMixin, GaussianMixin, RegressorMixin, BaseEstimator):
    """The kinds of kriging differ only in their drift: the columns whose mix is the mean."""

    # The solver sees values less this scale's level, and values and drift over its spread.
    depth_scale_ = DepthScale()

    def __init__(
        self,
        variogram: Variogram | str = "auto",
        *,
        n_neighbors: int | str | None = "auto",
        fit_method: str = "reml",
        anisotropy: bool | str = False,
        block: Any = None,
        depth: Any = None,
        include_noise: bool = True,
        coords: Coords = "auto",
        crs: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.variogram = variogram
        self.n_neighbors = n_neighbors
        self.fit_method = fit_method
        self.anisotropy = anisotropy
        self.block = block
        self.depth = depth
        self.include_noise = include_noise
        self.coords = coords
        self.crs = crs
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        error_variance: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the variogram, unless it is fixed, and prepare the kriging equations.

        Parameters
        ----------
        X : table with coordinate columns
        y : array-like of shape (n,)
        error_variance : float or array-like of shape (n,), optional
            Each sample's known measurement-error variance, on top of the nugget. It lowers that
            sample's weight, and is not part of the predicted deviation.
        sample_weight : array-like of shape (n,), optional
            A row of weight 0 is left out. The other weights are scaled to a mean of 1, and each
            divides its sample's nugget.
        """
        samples = self._standardised(self._read_fit(X, y, error_variance, sample_weight))
        sites = self._sites(samples)
        self._check_size(len(sites))
        self.variogram_ = self._variogram_of(sites)
        self.sites_ = sites = self._discounted(samples, sites, self.variogram_)
        self.has_spatial_structure_ = self.variogram_.partial_sill > 0
        self.solver_ = self._solver(sites, Covariance(sites, self.variogram_))
        self.residuals_ = samples.values - samples.drift @ self.solver_.coefficients
        return self

    def _read_fit(
        self,
        X: Table,
        y: ArrayLike,
        error_variance: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> _Observations:
        check_number("n_neighbors", self.n_neighbors, at_least=1, integer=True, also=("auto", None))
        check_choice("fit_method", self.fit_method, METHODS)
        check_choice("anisotropy", self.anisotropy, (False, True, "auto"))
        rows = np.arange(len(as_frame(X)))
        errors = read_error_variance(error_variance, len(rows))
        weights = read_weights(sample_weight, len(rows))
        if weights is not None:
            y = read_labels(y, len(rows))
            rows = rows[weights > 0]
            X, y, weights = take_rows(X, rows), y[rows], weights[rows]
            errors = None if errors is None else errors[rows]
            weights = weights / weights.mean() if np.ptp(weights) else None
        frame, locations = self.locate_samples(X)
        values = read_target(y, len(frame))
        self.local_frame_ = LocalFrame.around(locations)
        self.support_ = None if self.block is None else Support.of(self.block, self.local_frame_)
        points = self._points(frame, locations)
        self._fit_drift(frame, points, np.average(values, weights=weights))
        drift = self._drift(frame, points, block=None)
        return _Observations(rows, points, drift, values - self._known_mean(), errors, weights)

    def _learns_profiles(self) -> bool:
        """Whether there are depths, and no fixed variogram says how they vary."""
        return self.depth is not None and not isinstance(self.variogram, Variogram)

    def _standardised(self, samples: _Observations) -> _Observations:
        """Fit `depth_scale_`, and return samples that vary alike at all depths."""
        if not self._learns_profiles():
            self.depth_scale_ = DepthScale()
            return samples
        points, drift, values = samples.points, samples.drift, samples.values
        residuals = values - drift @ np.linalg.lstsq(drift, values, rcond=None)[0]
        scale = DepthScale.of(points[:, -1], residuals, samples.weights)
        if not drift.shape[1]:  # the mean is known
            scale = replace(scale, levels=(0.0,) * len(scale.knots))
        self.depth_scale_, spread = scale, scale.spread(points)
        return replace(
            samples,
            drift=drift / spread[:, None],
            values=(values - scale.level(points)) / spread,
            errors=None if samples.errors is None else samples.errors / spread**2,
        )

    def _discounted(self, samples: _Observations, sites: Sites, variogram: Variogram) -> Sites:
        """Return the sites, with less weight for depths that repeat their profile's error."""
        if not self._learns_profiles():
            return sites
        weights = sites.sample_weights / redundancy(samples.points, variogram)
        return self._sites(replace(samples, weights=weights))

    def _sites(self, samples: _Observations) -> Sites:
        return Sites(
            samples.points,
            samples.drift,
            samples.values,
            errors=samples.errors,
            weights=samples.weights,
            has_depth=self.depth is not None,
        )

    def _points(self, frame: pd.DataFrame, locations: np.ndarray) -> np.ndarray:
        if self.depth is None:
            return self.local_frame_(locations)
        return np.column_stack([self.local_frame_(locations), read_depths(frame, self.depth)])

    def _read_points(self, X: Table) -> tuple[np.ndarray, np.ndarray]:
        """Return the points and the drift of rows to predict, as the solver takes them."""
        frame, locations = self.locate_cells(X)
        points = self._points(frame, locations)
        drift = self._drift(frame, points, self.support_)
        return points, drift / self.depth_scale_.spread(points)[:, None]

    def _check_size(self, n_sites: int) -> None:
        if self.n_neighbors == "auto":
            return
        count = min(int(self.n_neighbors or n_sites), n_sites)
        if count > (MAX_GLOBAL_SITES if count == n_sites else MAX_NEIGHBORS):
            raise ValueError(
                f"Kriging can use all of {MAX_GLOBAL_SITES:,} locations, or the nearest "
                f"{MAX_NEIGHBORS:,} of any number; got n_neighbors={self.n_neighbors} for "
                f'{n_sites:,} locations. Use n_neighbors="auto".'
            )

    def _variogram_of(self, sites: Sites) -> Variogram:
        if isinstance(self.variogram, Variogram):
            has_depth_range = self.variogram.depth_range is not None
            if self.variogram.partial_sill and has_depth_range != sites.has_depth:
                raise ValueError(
                    f"depth= and the variogram's depth_range go together; got depth={self.depth!r} "
                    f"and {self.variogram}."
                )
            return self.variogram
        if not isinstance(self.variogram, str):
            raise ValueError(
                f'variogram must be "auto", a model\'s name or a Variogram; got {self.variogram!r}.'
            )
        if sites.has_depth and self.fit_method != "reml":
            raise ValueError(f'With depth=, fit_method must be "reml"; got {self.fit_method!r}.')
        return fit_variogram(sites, self.variogram, self.fit_method, self.anisotropy)

    def _solver(self, sites: Sites, covariance: Covariance) -> Solver:
        automatic = self.n_neighbors == "auto"
        most = AUTO_GLOBAL_SITES if automatic else int(self.n_neighbors or len(sites))
        self.n_neighbors_ = None
        if not self.has_spatial_structure_:
            return DriftSolver(sites, covariance)
        # Small matrices take longer to share out among threads than to factor.
        with nullcontext() if AUTO_GLOBAL_SITES < len(sites) <= most else single_threaded_blas():
            if len(sites) <= most:
                return GlobalSolver(sites, covariance, self.local_frame_)
            self.n_neighbors_ = AUTO_NEIGHBORS if automatic else most
            return LocalSolver(sites, covariance, self.n_neighbors_, local_drift=not automatic)

    def _slope_on(
        self,
        X: Table,
        y: ArrayLike,
        trend: np.ndarray,
        error_variance: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> tuple[float, Variogram | None]:
        """Return the GLS slope of y on a trend, and the variogram around it."""
        samples = self._read_fit(X, y, error_variance, sample_weight)
        drift, trend = samples.drift, trend[samples.rows]
        own = trend - drift @ np.linalg.lstsq(drift, trend, rcond=None)[0]
        if np.abs(own).max() <= 1e-9 * np.abs(trend).max() or len(trend) < drift.shape[1] + 4:
            return 0.0, None
        samples = self._standardised(replace(samples, drift=np.column_stack([drift, own])))
        sites = self._sites(samples)
        variogram = self._variogram_of(sites)
        sites = self._discounted(samples, sites, variogram)
        with single_threaded_blas():
            products = blockwise_products(sites, Covariance(sites, variogram))
        return float(generalised_least_squares(products)[0][-1]), variogram

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        points, drift = self._read_points(X)
        mean, variance = self.solver_.predict(
            points, drift, uncertainty, self.n_jobs, self.support_
        )
        noise = self.variogram_.nugget if self.include_noise and self.block is None else 0
        spread = self.depth_scale_.spread(points)
        std = None if variance is None else spread * np.sqrt(variance + noise)
        return Forecast.gaussian(self._level(points) + spread * mean, std)

    def _level(self, points: np.ndarray) -> np.ndarray:
        """Return the part of the mean that the solver does not see."""
        return self._known_mean() + self.depth_scale_.level(points)

    def _zone_error(self, trend: np.ndarray | None = None) -> Callable[..., float]:
        """Return the function from rows and weights to the variance of their mean's error."""
        scale = self.depth_scale_
        error = cache(lambda: ZoneError(self.sites_, self.solver_.covariance, trend, scale))
        return lambda X, weights, trend=None: error()(*self._read_points(X), trend, weights)

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        description = super().describe()
        return description.stating(
            depth=self.depth,
            variogram=self.variogram_,
            residuals=self.residuals_,
            zone_error=self._zone_error(),
        )

    def _fit_drift(self, frame: pd.DataFrame, points: np.ndarray, average: float) -> None:
        """Learn what `_drift` and `_known_mean` need."""

    def _drift(self, frame: pd.DataFrame, points: np.ndarray, block: Support | None) -> np.ndarray:
        """Return the drift at some points, or its mean over the `block` around each."""
        return np.ones((len(points), 1))

    def _known_mean(self) -> float:
        return 0.0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # scikit-learn's test data is not spatial
        return tags
