"""What the linear models with varying coefficients share."""

from abc import abstractmethod
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from sksoil._core.design import LinearDesign
from sksoil._core.geometry import LocalFrame
from sksoil._core.replicates import distinct_rows
from sksoil._core.tables import Table, read_target
from sksoil.base import Description, Forecast, GaussianMixin, Samples, SpatialMixin


class VaryingCoefficients(SpatialMixin, GaussianMixin, RegressorMixin, BaseEstimator):
    """Base of the models ``y = b0(location) + sum of x_j b_j(location) + noise``."""

    include_noise: bool
    noise_variance_: float

    def _read_fit(self, X: Table, y: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the local points, the standardised design and the target."""
        frame, locations = self.locate_samples(X)
        values = read_target(y, len(frame))
        self.samples_ = Samples.of(frame, values)
        covariates = self.coordinates_.covariates(frame)
        if "intercept" in covariates:
            raise ValueError(
                "X has a column named 'intercept'. The model adds its own: drop or rename it."
            )
        self.local_frame_, self.design_ = LocalFrame.around(locations), LinearDesign(covariates)
        self.encoding_ = self.design_.encoding
        n_sites, n_terms = len(distinct_rows(locations)), len(self.design_.names)
        if n_sites < 4 or len(values) < n_terms + 2:
            raise ValueError(
                f"{n_terms} coefficients need {n_terms + 2} samples at 4 locations or more; got "
                f"{len(values)} sample(s) at {n_sites}. Add samples, or drop covariates."
            )
        self.effect_scales_ = pd.Series(
            self.design_.scales / (values.std() or 1), self.design_.names[1:]
        )
        return self.local_frame_(locations), self.design_.matrix(covariates), values

    @abstractmethod
    def _predict(self, points: np.ndarray, design: np.ndarray, with_variance: bool) -> np.ndarray:
        """Return a column of means and, on request, a column of their variances."""

    @abstractmethod
    def _coefficients(self, points: np.ndarray) -> np.ndarray:
        """Return (n, 2, n_terms): coefficients in the covariates' units, and their variances."""

    def coefficients(self, X: Table, return_std: bool = False) -> Any:
        """Return the local coefficients at the rows of X, and on request their standard errors.

        Each is a frame with the column `intercept` and a column per covariate, in that covariate's
        own unit. A class covariate has a column per class but the first, which is the reference. A
        covariate that is constant, or repeats others, has the coefficient 0.
        """
        frame, locations = self.locate_cells(X)
        tables = self._coefficient_tables(self.local_frame_(locations), frame.index)
        return tables if return_std else tables[0]

    def _coefficient_tables(self, points: np.ndarray, index: pd.Index) -> tuple[pd.DataFrame, ...]:
        found = self._coefficients(points)
        return tuple(
            pd.DataFrame(values, index, self.design_.names).reindex(
                columns=self.design_.all_names, fill_value=0.0
            )
            for values in (found[:, 0], np.sqrt(np.maximum(found[:, 1], 0)))
        )

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return (
            super()
            .describe()
            .stating(self.encoding_, samples=self.samples_, effect_scales=self.effect_scales_)
        )

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        frame, locations = self.locate_cells(X)
        points = self.local_frame_(locations)
        found = self._predict(points, self.design_.matrix(frame), uncertainty)
        noise = self.noise_variance_ if self.include_noise else 0
        tables = cache(lambda: self._coefficient_tables(points, frame.index))
        return Forecast.gaussian(
            found[:, 0],
            np.sqrt(np.maximum(found[:, 1], 0) + noise) if uncertainty else None,
            coefficients=lambda: tables()[0].add_prefix("coefficient_"),
            standard_errors=lambda: tables()[1].add_prefix("standard_error_"),
        )
