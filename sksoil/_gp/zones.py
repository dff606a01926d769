"""The error of a kriged map's mean over an area of any shape."""

from copy import copy

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree

from sksoil._gp.covariance import Covariance
from sksoil._gp.profiles import DepthScale
from sksoil._gp.sites import Sites, nearest_first
from sksoil._gp.solvers import blockwise_products, generalised_least_squares
from sksoil._kernels.correlation import weighted_correlations

_ALL_SITES = 2000
_NEARBY_SITES = 64
_MAX_SITES = 4000  # leaving sites out can only make the stated error larger


class ZoneError:
    """The block-kriging variance, with that of the drift's coefficients and of a trend's weight."""

    def __init__(
        self, sites: Sites, covariance: Covariance, trend: np.ndarray | None, scale: DepthScale
    ) -> None:
        self.spread = scale.spread
        self.covariance = covariance = copy(covariance)
        self.trend_centre = None
        if trend is not None:
            self.trend_centre = trend.mean()
            column = (sites.mean(trend) - self.trend_centre) / self.spread(sites.points)
            covariance.data = np.insert(covariance.data, -1, column, axis=1)
        products = blockwise_products(sites, covariance)
        products += 1e-12 * np.diag(products.diagonal() + 1e-200)
        self.coefficient_covariance = generalised_least_squares(products)[1]
        self.tree, self.factor = KDTree(covariance.points.T), None
        if len(sites) <= _ALL_SITES and covariance.variogram.partial_sill:
            self.factor = covariance.factor(np.arange(len(sites)))

    def __call__(
        self, points: np.ndarray, drift: np.ndarray, trend: np.ndarray | None, weights: np.ndarray
    ) -> float:
        """Return the variance of the weighted mean over some points."""
        covariance, variance = self.covariance, 0.0
        spread = self.spread(points)
        weights = weights * spread
        if trend is not None and self.trend_centre is not None:
            drift = np.column_stack([drift, (trend - self.trend_centre) / spread])
        unmet = weights @ drift
        if covariance.variogram.partial_sill:
            nodes = covariance.scaled(points)
            rows = np.arange(self.tree.n) if self.factor is not None else self._nearby(nodes)
            factor = covariance.factor(rows) if self.factor is None else self.factor
            within, to_sites = (
                weighted_correlations(*covariance.kernel, others, nodes, weights)
                for others in (nodes, covariance.points.take(rows, axis=1))
            )
            shares = linalg.cho_solve((factor, False), to_sites, check_finite=False)
            variance = max(weights @ within - shares @ to_sites, 0)
            unmet = unmet - shares @ covariance.data[rows, :-1]
        return float(covariance.scale * (variance + unmet @ self.coefficient_covariance @ unmet))

    def _nearby(self, nodes: np.ndarray) -> np.ndarray:
        return nearest_first(self.tree.query(nodes.T, _NEARBY_SITES)[1])[:_MAX_SITES]
