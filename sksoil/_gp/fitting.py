"""Fit a variogram without start values."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby, product
from typing import TypeVar

import numpy as np
from scipy import linalg, optimize, special
from scipy.spatial import KDTree

from sksoil._core.geometry import diagonal
from sksoil._core.parallel import single_threaded_blas
from sksoil._core.replicates import distinct_rows
from sksoil._gp.covariance import Covariance
from sksoil._gp.empirical import semivariances
from sksoil._gp.sites import Block, Sites
from sksoil._gp.variogram import Variogram, model_name

METHODS = ("reml", "wls", "robust")
# The (model, smoothness, handicap in deviance) that compete under a name. Soil varies at all
# scales at once, which a rough model follows best, so "auto" wants evidence for a smoother one.
_SHAPES: dict[str, list[tuple[str, float | None, float]]] = {
    "auto": [("exponential", None, 1), ("matern", 0.2, 0), ("matern", 1.5, 6)],
    "matern": [("matern", smoothness, 0) for smoothness in (0.5, 0.2, 1.0, 1.5, 2.5)],
    "stable": [("stable", smoothness, 0) for smoothness in (1.0, 0.5, 1.5, 1.9)],
}
# The drops in deviance that count as evidence.
_STRUCTURE_EVIDENCE = 3.0
_ANISOTROPY_EVIDENCE = 6.0
_MAX_BLOCKS_PER_LEVEL = 64
_NUGGET_SHARES = (1e-4, 0.99)

# A criterion scores a variogram, lower being better, and returns it with its best sill.
Scored = tuple[float, Variogram]
Model = TypeVar("Model")


class RestrictedLikelihood:
    """The REML deviance. The sill has a closed form unless some variances are known outright."""

    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        self.solves_sill = sites.errors is None and not sites.replicate_freedom
        # Dense levels are thinned and weighted up, which bounds the cost of an evaluation.
        self.blocks: list[Block] = []
        weights = []
        blocks = sites.blocks_across_profiles() if sites.has_depth else sites.blocks
        for _, members in groupby(blocks, key=lambda block: block.level):
            level = list(members)
            chosen = level[:: -(-len(level) // _MAX_BLOCKS_PER_LEVEL)]
            self.blocks += chosen
            weights += [len(level) / len(chosen)] * len(chosen)
        self.weights = np.array(weights)

    def __call__(self, variogram: Variogram) -> Scored:
        sites, deviance = self.sites, 0.0
        if sites.replicate_freedom:
            # Replicates tell the nugget's unshared part, so the nugget should be no smaller.
            excess = max(sites.replicate_variance / variogram.nugget, 1)
            deviance = sites.replicate_freedom * (excess - 1 - np.log(excess))
            variogram = _with_shared_nugget(variogram, sites)
        covariance = Covariance(sites, variogram)
        misfit, scale = self.deviance(covariance)
        return deviance + misfit, _times(variogram, scale / covariance.scale)

    def deviance(self, covariance: Covariance) -> tuple[float, float]:
        """Return the deviance, and the `scale` that it is reached with."""
        sites = self.sites
        covariance.data[:, -1] -= sites.values - sites.residuals  # a large mean would cost digits
        products, log_determinant, count = covariance.whiten(self.blocks, self.weights)
        # The ridge covers a rare class that falls in none of the chosen blocks.
        pivots = linalg.cholesky(
            products + 1e-12 * np.diag(products.diagonal() + 1e-200)
        ).diagonal()
        squares, freedom = pivots[-1] ** 2, count - sites.drift.shape[1]
        scale = squares / freedom if self.solves_sill else covariance.scale
        deviance = log_determinant + 2 * np.log(pivots[:-1]).sum()
        return deviance + freedom * np.log(scale) + squares / scale, scale


class _WeightedLeastSquares:
    """The misfit to the empirical variogram, with gstat's weights: pairs over squared distance."""

    solves_sill = True

    def __init__(self, sites: Sites, estimator: str, directional: bool) -> None:
        self.sites = sites
        directions = [0, 45, 90, 135] if directional else None
        table = semivariances(
            sites.points, sites.residuals, directions=directions, estimator=estimator
        )
        if len(table) < 3:
            raise ValueError(
                f"The empirical variogram has {len(table)} distance classes with pairs, and a fit "
                'needs 3. Use fit_method="reml", or more samples.'
            )
        table = table if directional else table.assign(direction=0)
        self.lags = [
            (angle, rows["distance"].to_numpy()) for angle, rows in table.groupby("direction")
        ]
        weights = (table["n_pairs"] / table["distance"] ** 2).to_numpy()
        self.weights = weights / weights.sum()
        known = 0 if sites.errors is None else sites.errors.mean()
        self.observed = np.maximum(table["semivariance"].to_numpy() - known, 0)

    def __call__(self, variogram: Variogram) -> Scored:
        modelled = np.concatenate([variogram(lags, angle) for angle, lags in self.lags])
        scale = self.weights @ (modelled * self.observed) / (self.weights @ modelled**2)
        misfit = self.weights @ (self.observed - scale * modelled) ** 2
        fitted = _with_shared_nugget(_times(variogram, scale), self.sites)
        return len(modelled) * np.log(misfit + 1e-300), fitted


def _times(variogram: Variogram, factor: float) -> Variogram:
    variances = ("partial_sill", "nugget", "shared_nugget")
    scaled: dict = {name: float(getattr(variogram, name) * factor) for name in variances}
    return replace(variogram, **scaled)


def _with_shared_nugget(variogram: Variogram, sites: Sites) -> Variogram:
    if not sites.replicate_freedom:
        return variogram
    return replace(variogram, shared_nugget=max(variogram.nugget - sites.replicate_variance, 0))


def descend(
    score: Callable[[np.ndarray], tuple[float, Model]], start: np.ndarray, bounds: np.ndarray
) -> tuple[tuple[float, Model], np.ndarray]:
    """Minimise by comparisons alone, so that rounding noise does not move the result."""
    steps = np.where(start + 0.6 < bounds[:, 1], 0.6, -0.6)
    options = {"initial_simplex": [start, *(start + np.diag(steps))], "xatol": 0.05, "fatol": 0.02}

    def penalised(x: np.ndarray) -> float:
        inside = np.clip(x, *bounds.T)
        return score(inside)[0] + np.abs(x - inside).sum()

    best = np.clip(
        optimize.minimize(penalised, start, method="Nelder-Mead", options=options).x, *bounds.T
    )
    return score(best), best


class _Search:
    """Searches the logs of range, nugget odds, sill and depth range, and anisotropy."""

    def __init__(
        self, sites: Sites, criterion: RestrictedLikelihood | _WeightedLeastSquares
    ) -> None:
        self.criterion = criterion
        self.extent = diagonal(sites.places)
        self.variance = _total_variance(sites)
        places = distinct_rows(sites.places) if sites.has_depth else sites.places
        spacing = KDTree(places).query(places[:: len(places) // 500 + 1], [2])[0]
        self.thickness = (np.ptp(sites.points[:, -1]) or 1) if sites.has_depth else None
        shortest = np.clip(np.median(spacing) / self.extent, 1e-5, 0.25)
        self.n_sills = 0 if criterion.solves_sill else 1
        self.bounds = np.array(
            [np.log([shortest, 3]), special.logit(_NUGGET_SHARES), *[[-12, 8]] * self.n_sills]
            + [[-3, 5]] * sites.has_depth
        )

    def nugget_only(self) -> Scored:
        def score(x: np.ndarray) -> Scored:
            return self.criterion(Variogram("nugget", 0, 0, self.variance * np.exp(x[0])))

        if not self.n_sills:
            return score(np.zeros(1))
        return descend(score, np.zeros(1), self.bounds[2:3])[0]

    def score(self, shape: Variogram, x: np.ndarray) -> Scored:
        sill = self.variance * np.exp(x[2 : 2 + self.n_sills].sum())
        share = special.expit(x[1])
        # Anisotropy is a vector: its length is the log ratio, and its bearing twice the angle.
        along, across = x[len(self.bounds) :] if len(x) > len(self.bounds) else (0, 0)
        stretch = np.hypot(along, across)
        return self.criterion(
            replace(
                shape,
                partial_sill=sill * (1 - share),
                nugget=sill * share,
                range=float(self.extent * np.exp(x[0] + stretch / 2) / shape.effective_range),
                angle=float(np.degrees(np.arctan2(across, along)) / 2 % 180),
                ratio=float(np.exp(-stretch)),
                depth_range=self.thickness
                and float(self.thickness * np.exp(x[2 + self.n_sills]) / shape.effective_range),
            )
        )

    def isotropic(self, shape: Variogram, start: np.ndarray | None) -> tuple[Scored, np.ndarray]:
        if start is None:
            # The spherical model's likelihood has many local optima along the range.
            ranges = np.linspace(
                self.bounds[0, 0], self.bounds[0, 1], 22 if shape.model == "spherical" else 7
            )[1:-1]
            grid = [
                np.array(x) for x in product(ranges, (-2.0, 0.5), *[[0.0]] * (len(self.bounds) - 2))
            ]
            start = min(grid, key=lambda x: self.score(shape, x)[0])
        return descend(lambda x: self.score(shape, x), start, self.bounds)

    def anisotropic(self, shape: Variogram, start: np.ndarray) -> Scored:
        bounds = np.vstack([self.bounds, [[-2.5, 2.5]] * 2])
        return descend(lambda x: self.score(shape, x), np.r_[start, 0, 0], bounds)[0]


def _total_variance(sites: Sites) -> float:
    freedom = max(len(sites) - sites.drift.shape[1], 1)
    return float(sites.residuals @ sites.residuals / freedom + sites.replicate_variance)


def fit_variogram(sites: Sites, name: str, method: str, anisotropy: bool | str) -> Variogram:
    """Fit a named model, or under "auto" the simplest that the samples support."""
    name = name if name == "auto" else model_name(name)
    freedom = len(sites) - sites.drift.shape[1]
    if freedom < 1 and not sites.replicate_freedom:
        raise ValueError(
            f"A variogram cannot be fitted to {len(sites)} sample(s) with {sites.drift.shape[1]} "
            "drift coefficient(s). Add samples, drop covariates, or give a fixed Variogram."
        )
    flat = np.abs(sites.residuals).max() <= 1e-12 * np.abs(sites.values).max()
    if sites.has_depth:  # only different profiles are compared
        freedom = min(freedom, len(distinct_rows(sites.places)) - 1)
    if flat or freedom < 3 or not diagonal(sites.places):
        return Variogram("nugget", 0, 0, _total_variance(sites))

    with single_threaded_blas():
        if method == "reml":
            search = _Search(sites, RestrictedLikelihood(sites))
        else:
            estimator = "robust" if method == "robust" else "classical"
            search = _Search(sites, _WeightedLeastSquares(sites, estimator, bool(anisotropy)))
        if name == "nugget":
            return search.nugget_only()[1]
        fits, start = [], None
        for model, smoothness, handicap in _SHAPES.get(name, [(name, None, 0)]):
            shape = Variogram(model, 1, 1, smoothness=smoothness)
            (deviance, variogram), found = search.isotropic(shape, start)
            start = found if start is None else start
            fits.append((deviance + handicap, deviance, variogram, shape, found))
        _, deviance, variogram, shape, start = min(fits, key=lambda fit: round(fit[0], 6))
        if name == "auto" and (plain := search.nugget_only())[0] < deviance + _STRUCTURE_EVIDENCE:
            return plain[1]
        if anisotropy:
            stretched_deviance, stretched = search.anisotropic(shape, start)
            if anisotropy is True or stretched_deviance < deviance - _ANISOTROPY_EVIDENCE:
                return stretched
        return variogram
