"""PyKrige's own kriging, behind sksoil's contract."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from sksoil._core.coordinates import Coords
from sksoil._core.design import LinearDesign
from sksoil._core.geometry import LocalFrame
from sksoil._core.optional import require
from sksoil._core.parallel import by_chunk
from sksoil._core.parameters import check_choice, check_number
from sksoil._core.replicates import Replicates
from sksoil._core.tables import Table, read_target
from sksoil._gp.fitting import fit_variogram
from sksoil._gp.sites import Sites
from sksoil._gp.variogram import Variogram
from sksoil.base import Description, Forecast, GaussianMixin, Samples, SpatialMixin

_BOUNDED_MODELS = ("spherical", "exponential", "gaussian")
_MODELS = (*_BOUNDED_MODELS, "linear", "power", "hole-effect")
MAX_SITES = 10_000
_LEAST_GAUSSIAN_NUGGET = 1e-3  # of the sill


class PyKrigeRegressor(SpatialMixin, GaussianMixin, RegressorMixin, BaseEstimator):
    """Krige with PyKrige, to reproduce or compare with work done in it.

    Replicates are averaged first, because PyKrige cannot take them. It holds all distances between
    samples, so the limit is 10,000 locations. It needs the extra `pykrige`.

    Parameters
    ----------
    variogram : str or Variogram, default="spherical"
        The name of a PyKrige model, for PyKrige to fit: "spherical", "exponential", "gaussian",
        "linear", "power" or "hole-effect". A :class:`Variogram` is converted and used as it is.
        A Gaussian model without a nugget swings wildly between samples, so if PyKrige fits one,
        it is refitted by restricted maximum likelihood, with a warning.
    method : {"ordinary", "universal"}, default="ordinary"
        Universal kriging takes the covariates as external drift.
    n_neighbors : int, optional
        Ordinary kriging can use the nearest locations only.
    n_lags : int, default=6
        PyKrige's `nlags`.
    weight : bool, default=False
        Whether PyKrige's fit favours the short lags.
    include_noise : bool, default=True
        Whether uncertainty describes a new measurement, or else the smooth surface.
    coords, crs
        See :ref:`coordinates`.

    Attributes
    ----------
    model_ : the PyKrige object
    variogram_ : Variogram or None
        With sksoil's meaning of range. None for the models that sksoil does not have.
    """

    def __init__(
        self,
        variogram: Variogram | str = "spherical",
        *,
        method: str = "ordinary",
        n_neighbors: int | None = None,
        n_lags: int = 6,
        weight: bool = False,
        include_noise: bool = True,
        coords: Coords = "auto",
        crs: Any = None,
    ) -> None:
        self.variogram = variogram
        self.method = method
        self.n_neighbors = n_neighbors
        self.n_lags = n_lags
        self.weight = weight
        self.include_noise = include_noise
        self.coords = coords
        self.crs = crs

    def fit(self, X: Table, y: ArrayLike) -> Self:
        """Hand the samples to PyKrige."""
        check_choice("method", self.method, ("ordinary", "universal"))
        check_number("n_neighbors", self.n_neighbors, at_least=2, integer=True, also=[None])
        universal = self.method == "universal"
        if universal and self.n_neighbors is not None:
            raise ValueError(
                "PyKrige's universal kriging has no n_neighbors. Use UniversalKriging."
            )
        frame, locations = self.locate_samples(X)
        values = read_target(y, len(frame))
        self.samples_, self.local_frame_ = Samples.of(frame, values), LocalFrame.around(locations)
        covariates = self.coordinates_.covariates(frame)
        self.design_ = LinearDesign(covariates if universal else covariates.iloc[:, :0])
        self.encoding_ = self.design_.encoding

        sites = self._sites(frame, locations, values)
        self.model_ = self._library_model(sites, self.variogram)
        self.variogram_ = self._fitted_variogram()
        if self.variogram == "gaussian" and self.variogram_ is not None:
            least = _LEAST_GAUSSIAN_NUGGET * self.variogram_.sill
            if self.variogram_.nugget < least:
                self._refit_gaussian(sites, replace(self.variogram_, nugget=least))
        drift = self.design_.matrix(frame)
        self.residuals_ = values - drift @ np.linalg.lstsq(drift, values, rcond=None)[0]
        return self

    def _columns(self, frame: pd.DataFrame, locations: np.ndarray) -> np.ndarray:
        """Return the local coordinates, then the drift."""
        return np.column_stack([self.local_frame_(locations), self.design_.matrix(frame)[:, 1:]])

    def _sites(self, frame: pd.DataFrame, locations: np.ndarray, values: np.ndarray) -> Sites:
        """Average the target and the drift at each location."""
        points = self.local_frame_(locations)
        places = Replicates(points)
        if not 3 <= len(places) <= MAX_SITES:
            raise ValueError(
                f"PyKrige takes 3 to {MAX_SITES:,} locations; got {len(places):,} sample(s). "
                "OrdinaryKriging takes any number."
            )
        drift = np.column_stack([places.mean(column) for column in self.design_.matrix(frame).T])
        return Sites(points[places.first], drift, places.mean(values))

    def _library_model(self, sites: Sites, variogram: Variogram | str) -> Any:
        on_sphere = sites.points.shape[1] == 3
        if isinstance(variogram, Variogram):
            options = variogram.to_pykrige()
            if on_sphere:
                options["anisotropy_scaling_y"] = options.pop("anisotropy_scaling")
                options["anisotropy_angle_z"] = options.pop("anisotropy_angle")
        else:
            check_choice("variogram", variogram, _MODELS)
            if np.ptp(sites.values) <= 1e-14 * np.abs(sites.values).max():
                raise ValueError(
                    "PyKrige cannot fit a variogram to a constant y. Use OrdinaryKriging."
                )
            options = {"variogram_model": variogram, "nlags": self.n_lags, "weight": self.weight}
        if covariates := list(sites.drift.T[1:]):
            options |= {"drift_terms": ["specified"], "specified_drift": covariates}
        name = f"{self.method.title()}Kriging{'3D' if on_sphere else ''}"
        kriging = getattr(require("pykrige", "pykrige"), name)
        return kriging(*sites.points.T, sites.values, exact_values=False, **options)

    def _refit_gaussian(self, sites: Sites, fallback: Variogram) -> None:
        """Replace PyKrige's fit by ours, or by `fallback` if the sites are too few for that."""
        self.variogram_ = fallback
        if len(sites) >= sites.drift.shape[1] + 3:
            ours = fit_variogram(sites, "gaussian", "reml", anisotropy=False)
            self.variogram_ = ours if ours.partial_sill else fallback
        self.model_ = self._library_model(sites, self.variogram_)
        warnings.warn(
            "PyKrige fitted a Gaussian variogram without a nugget, whose map would swing wildly "
            f"between the samples. {self.variogram_} is used instead. To choose for yourself, give "
            "a Variogram or another model.",
            stacklevel=3,
        )

    def _fitted_variogram(self) -> Variogram | None:
        if isinstance(self.variogram, Variogram):
            return self.variogram
        if self.variogram not in _BOUNDED_MODELS:
            return None
        fitted = map(float, self.model_.variogram_model_parameters)
        return Variogram.from_pykrige(
            self.variogram, dict(zip(("psill", "range", "nugget"), fitted, strict=True))
        )

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return (
            super()
            .describe()
            .stating(
                self.encoding_,
                samples=self.samples_,
                variogram=self.variogram_,
                residuals=self.residuals_,
            )
        )

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        frame, locations = self.locate_cells(X)
        columns, n_axes = self._columns(frame, locations), locations.shape[1]
        n_sites = len(self.model_.X_ORIG)

        def execute(rows: slice) -> np.ndarray:
            options: dict[str, Any] = {}
            if self.n_neighbors is not None and self.n_neighbors < n_sites:
                options = {"n_closest_points": self.n_neighbors, "backend": "loop"}
            if columns.shape[1] > n_axes:
                options = {"specified_drift_arrays": list(columns[rows, n_axes:].T)}
            return np.column_stack(
                self.model_.execute("points", *columns[rows, :n_axes].T, **options)
            )

        # Each call inverts the whole matrix, so chunks are as large as memory comfortably allows.
        chunk_rows = max(10_000_000 // n_sites, n_sites)
        mean, variance = np.asarray(by_chunk(execute, len(frame), chunk_rows, None)).T
        # With exact_values=False, PyKrige's variance is that of a new measurement everywhere.
        nugget = 0 if self.include_noise else self.model_.variogram_model_parameters[-1]
        return Forecast.gaussian(mean, np.sqrt(np.maximum(variance - nugget, 0)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # scikit-learn's test data is not spatial
        return tags
