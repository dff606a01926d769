"""Ordinary cokriging."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksoil._core.alignment import coordinates_like
from sksoil._core.coordinates import Coords
from sksoil._core.folds import deal, splits_of
from sksoil._core.geometry import diagonal, row_ids
from sksoil._core.parameters import listing
from sksoil._core.tables import Table, as_frame, as_numbers, find_column
from sksoil._gp.sites import Sites
from sksoil._gp.solvers import Solver
from sksoil._gp.support import Support
from sksoil.kriging._base import BaseKriging
from sksoil.kriging._coregionalization import (
    Coregionalization,
    JointCovariance,
    candidate_models,
)

_WEAKEST_CORRELATION = 1e-10
_FOLDS = 5


class CoKriging(BaseKriging):
    """Krige the target together with a second variable that is sampled more densely, or elsewhere.

    Both means are unknown. As in :class:`OrdinaryKriging`, the nugget is noise, and X's other
    columns are ignored. The replicates of a variable count as one sample.

    Parameters
    ----------
    secondary : table
        Coordinates in the CRS of X, and the second variable. Rows without a value are skipped.
        Cross-validation never splits it, so it must not hold the target.
    variogram : "auto", str or Coregionalization, default="auto"
        A :class:`Coregionalization` is used as it is. Otherwise it is fitted by restricted maximum
        likelihood, with the named model or those that suit each variable. If cross-validation
        shows no gain, the variables are taken as unrelated, which is ordinary kriging.
    column : str, optional
        The second variable, if `secondary` has more than one.
    n_neighbors : "auto", int or None, default="auto"
        As for :class:`OrdinaryKriging`. A count is per variable.
    block, include_noise, coords, crs, n_jobs
        As for :class:`OrdinaryKriging`.

    Attributes
    ----------
    coregionalization_ : Coregionalization
    variogram_ : Variogram
        The target's.

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> samples = load_meuse().samples
    >>> few = samples[::4]
    >>> model = CoKriging(samples[["x", "y", "zinc"]]).fit(few[["x", "y"]], few["lead"])
    >>> model.coregionalization_.correlation > 0.9
    True
    """

    # The other kinds of kriging have these as parameters.
    fit_method, anisotropy, depth = "reml", False, None

    def __init__(
        self,
        secondary: Table,
        variogram: Coregionalization | str = "auto",
        *,
        column: Any = None,
        n_neighbors: int | str | None = "auto",
        block: Any = None,
        include_noise: bool = True,
        coords: Coords = "auto",
        crs: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.secondary = secondary
        self.variogram: Any = variogram
        self.column = column
        self.n_neighbors = n_neighbors
        self.block = block
        self.include_noise = include_noise
        self.coords = coords
        self.crs = crs
        self.n_jobs = n_jobs

    def fit(self, X: Table, y: ArrayLike) -> Self:  # type: ignore[override]
        """Fit the coregionalisation, unless it is fixed, and prepare the equations."""
        samples = self._read_fit(X, y)
        points, values = samples.points, samples.values
        other_points, others = self._read_secondary()
        apart = np.linalg.norm(other_points.mean(axis=0))
        extent = diagonal(points) + diagonal(other_points)
        if isinstance(self.variogram, str) and apart > 2 * extent:
            raise ValueError(
                f"secondary lies {apart:.3g} from the samples, apart from them. Give both in one "
                "CRS, east first."
            )
        drift = np.eye(2).repeat([len(values), len(others)], axis=0)
        merged = Sites(np.vstack([points, other_points]), drift, np.r_[values, others])
        self._check_size(len(merged))
        self.has_spatial_structure_ = True
        model = self.variogram
        if isinstance(model, str):
            if merged.drift.sum(axis=0).min() < 3:
                raise ValueError(
                    f"A fit needs 3 locations of each variable; got {len(values)} sample(s) and "
                    f"{len(others)} secondary ones."
                )
            unique = Sites(merged.points, merged.drift, merged.values)
            model = min(
                candidate_models(unique, model), key=lambda m: self._held_out_error(unique, m)
            )
        elif not isinstance(model, Coregionalization):
            raise ValueError(
                f'variogram must be "auto", a model\'s name or a Coregionalization; got {model!r}.'
            )
        self.coregionalization_, self.variogram_ = model, model.variogram(0)
        self.sites_, self.solver_ = self._solved(merged, slice(None), model)
        self.residuals_ = values - self.solver_.coefficients[0]
        return self

    def _solved(self, sites: Sites, rows: Any, model: Coregionalization) -> tuple[Sites, Solver]:
        # In this unit, a secondary site is correlated with a target as any site is, so the solvers
        # for one variable serve.
        (first, _), (_, second) = model.partial_sill
        strength = np.copysign(max(abs(model.correlation), _WEAKEST_CORRELATION), model.correlation)
        factors = np.array([1, np.sqrt(first / second) / strength])
        values = sites.values * (sites.drift @ factors)
        sites = Sites(sites.points[rows], sites.drift[rows], values[rows])
        covariance = JointCovariance(sites, model.rescaled(factors))
        covariance.sills[0, 1] = covariance.sills[1, 0] = 1
        return sites, self._solver(sites, covariance)

    def _held_out_error(self, sites: Sites, model: Coregionalization) -> float:
        """Predict the target without either variable at its location, as a map's cell is."""
        places, total = row_ids(sites.points), 0.0
        for _, test in splits_of(deal(places[sites.drift[:, 0] == 1], _FOLDS, 0)):
            rows = ~np.isin(places, places[test])
            if not sites.drift[rows].any(axis=0).all():
                continue
            solver = self._solved(sites, rows, model)[1]
            found = solver.predict(sites.points[test], sites.drift[test], False, self.n_jobs)[0]
            total += np.sum((found - sites.values[test]) ** 2)
        return total

    def _read_secondary(self) -> tuple[np.ndarray, np.ndarray]:
        frame = as_frame(self.secondary)
        theirs = coordinates_like(frame, self.coordinates_, "secondary")
        variables = theirs.covariates(frame)
        if self.column is None and variables.shape[1] != 1:
            raise ValueError(
                f"secondary must hold one variable beside its coordinates; got "
                f"{listing(variables.columns) or 'none'}. Choose one with column=."
            )
        name = variables.columns[0] if self.column is None else self.column
        column = frame[find_column(frame, name, "secondary")]
        values = as_numbers(column, f"The column {name!r}")
        known = np.isfinite(values)
        if column.dtype.name == "category" or len(set(values[known])) < 2:
            raise ValueError(f"The column {name!r} of secondary must hold numbers that vary.")
        return self.local_frame_(theirs.locate(frame[known])), values[known]

    def _drift(self, frame: pd.DataFrame, points: np.ndarray, block: Support | None) -> np.ndarray:
        return np.tile([1.0, 0.0], (len(points), 1))
