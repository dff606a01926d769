"""Ordinary, simple and universal kriging."""

from typing import Any

import numpy as np
import pandas as pd

from sksoil._core.coordinates import Coords
from sksoil._core.design import LinearDesign
from sksoil._core.parameters import check_number
from sksoil._gp.support import Support
from sksoil._gp.variogram import Variogram
from sksoil.base import Description
from sksoil.kriging._base import BaseKriging
from sksoil.kriging._simulation import SimulationMixin


class OrdinaryKriging(SimulationMixin, BaseKriging):
    """Interpolate around an unknown constant mean. Columns other than coordinates are ignored.

    The nugget is treated as noise, so the map is continuous and does not spike at the samples.

    Parameters
    ----------
    variogram : "auto", str or Variogram, default="auto"
        A :class:`Variogram` is used as it is, and a model's name is fitted. "auto" chooses among
        a pure nugget, the exponential model, and Matérn models of smoothness 0.2 and 1.5.
    n_neighbors : "auto", int or None, default="auto"
        None uses all locations, up to 15,000. A count, up to 1,000, uses the nearest and
        estimates the mean among them, as gstat's `nmax` does. "auto" uses all of up to 2,000
        locations, and otherwise the nearest 64 around the global mean.
    fit_method : {"reml", "wls", "robust"}, default="reml"
        Restricted maximum likelihood, or weighted least squares on the classical or the robust
        empirical variogram.
    anisotropy : bool or "auto", default=False
        Whether to fit a direction and a ratio of ranges. "auto" keeps them only on good evidence.
    block : float, (float, float) or table of offsets, optional
        Predicts the mean of a square or rectangle of this size around each row, by gstat's 4 x 4
        Gauss points, or of the given (east, north) offsets. A block's mean has no nugget.
    depth : str or int, optional
        The column of depths, which become a third axis with a range of its own. Unless the
        variogram is fixed, the level and the spread change with depth too.
    include_noise : bool, default=True
        Whether uncertainty describes a new measurement, or else the smooth surface.
    coords, crs
        See :ref:`coordinates`.
    n_jobs : int, optional
        Threads for prediction.

    Attributes
    ----------
    variogram_ : Variogram
    has_spatial_structure_ : bool
        False for a pure nugget. The prediction is then the global mean, whatever `n_neighbors`.
    n_neighbors_ : int or None
        The neighbourhood in use.
    residuals_ : ndarray of shape (n,)
        The samples less the fitted mean: what `variogram_` describes. Those of weight 0 are
        left out. With `depth=`, they are scaled to the spread of an average depth.

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> meuse = load_meuse()
    >>> model = OrdinaryKriging().fit(meuse.samples[["x", "y"]], np.log(meuse.samples["zinc"]))
    >>> model.predict_interval(meuse.grid[["x", "y"]]).shape
    (3103, 2)
    """


class SimpleKriging(SimulationMixin, BaseKriging):
    """Interpolate around a known mean.

    The other parameters and the attributes are those of :class:`OrdinaryKriging`.

    Parameters
    ----------
    mean : float, optional
        By default the weighted mean of the samples, taken as exact.

    Attributes
    ----------
    mean_ : float
    """

    def __init__(
        self,
        variogram: Variogram | str = "auto",
        *,
        mean: float | None = None,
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
        super().__init__(
            variogram,
            n_neighbors=n_neighbors,
            fit_method=fit_method,
            anisotropy=anisotropy,
            block=block,
            depth=depth,
            include_noise=include_noise,
            coords=coords,
            crs=crs,
            n_jobs=n_jobs,
        )
        self.mean = mean

    def _fit_drift(self, frame: pd.DataFrame, points: np.ndarray, average: float) -> None:
        check_number("mean", self.mean, also=[None])
        self.mean_ = float(average if self.mean is None else self.mean)

    def _drift(self, frame: pd.DataFrame, points: np.ndarray, block: Support | None) -> np.ndarray:
        return np.empty((len(points), 0))

    def _known_mean(self) -> float:
        return self.mean_


class UniversalKriging(SimulationMixin, BaseKriging):
    """Interpolate around a mean that is linear in the covariates: kriging with external drift.

    Every column that is not a coordinate is a covariate, and one that repeats others is ignored.
    With a count for `n_neighbors`, a covariate that is constant among the neighbours keeps its
    global coefficient. The other parameters and the attributes are those of
    :class:`OrdinaryKriging`.

    Parameters
    ----------
    degree : {0, 1, 2}, default=0
        Adds a linear or quadratic surface in the coordinates to the drift.

    Attributes
    ----------
    coef_ : Series
        The global drift coefficients, in the covariates' own units, starting with `intercept`.
        The terms of a surface are relative to the centre of the samples.
    """

    def __init__(
        self,
        variogram: Variogram | str = "auto",
        *,
        degree: int = 0,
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
        super().__init__(
            variogram,
            n_neighbors=n_neighbors,
            fit_method=fit_method,
            anisotropy=anisotropy,
            block=block,
            depth=depth,
            include_noise=include_noise,
            coords=coords,
            crs=crs,
            n_jobs=n_jobs,
        )
        self.degree = degree

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return super().describe().stating(self.encoding_)

    @property
    def coef_(self) -> pd.Series:
        """The global drift coefficients."""
        design = self.design_
        return pd.Series(design.to_original_units @ self.solver_.coefficients, design.names)

    def _fit_drift(self, frame: pd.DataFrame, points: np.ndarray, average: float) -> None:
        check_number("degree", self.degree, at_least=0, at_most=2, integer=True)
        self.design_ = LinearDesign(self._terms(frame, points, block=None))
        self.encoding_ = self.design_.encoding

    def _drift(self, frame: pd.DataFrame, points: np.ndarray, block: Support | None) -> np.ndarray:
        return self.design_.matrix(self._terms(frame, points, block))

    def _terms(
        self, frame: pd.DataFrame, points: np.ndarray, block: Support | None
    ) -> pd.DataFrame:
        """Return the covariates, and the surface's terms as their means over each block."""
        covariates = self.coordinates_.covariates(frame)
        if not self.degree:
            return covariates
        means, spread = (points, np.zeros((1, 2, 2))) if block is None else block.moments(points)
        east, north = means[:, 0], means[:, 1]
        surface = {"(east)": east, "(north)": north}
        if self.degree == 2:
            surface["(east^2)"] = east**2 + spread[:, 0, 0]
            surface["(north^2)"] = north**2 + spread[:, 1, 1]
            surface["(east*north)"] = east * north + spread[:, 0, 1]
        return covariates.assign(**surface)
