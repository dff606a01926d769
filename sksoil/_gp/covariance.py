"""The covariance matrix of the sites under a variogram."""

import numpy as np
from scipy.linalg import lapack

from sksoil._gp.sites import Block, Sites
from sksoil._gp.variogram import Variogram, correlation_kernel, in_ranges
from sksoil._kernels.correlation import fill_correlations


class Covariance:
    """The matrix ``scale * (correlations + diag(noise))``, built only in the parts asked for.

    Attributes
    ----------
    points : the sites in units of the range, one axis to a row
    data : each site's drift columns, then its value
    """

    # With two variables: each site's, the factors of their correlations, and their shared noise.
    kinds, sills, cross_nugget = np.empty(0, np.uint8), np.ones((2, 2)), 0.0

    def __init__(self, sites: Sites, variogram: Variogram) -> None:
        self.variogram = variogram
        self.kernel = correlation_kernel(variogram.model, variogram.smoothness)
        self.points = self.scaled(sites.points)
        values, noise = sites.observed(variogram.nugget, variogram.shared_nugget)
        self.data = np.ascontiguousarray(np.column_stack([sites.drift, values]))
        self.scale = variogram.partial_sill or variogram.nugget or float(noise.max())
        # Without a nugget, smooth models and shared locations make the matrix singular.
        rough = variogram.model in ("spherical", "exponential") and not sites.share_locations
        self.noise = np.maximum(noise / (self.scale or 1), 1e-12 if rough else 1e-8)

    def scaled(self, points: np.ndarray) -> np.ndarray:
        """Lay out local points as the kernels take them."""
        variogram = self.variogram
        return in_ranges(self.stretched(points), variogram.range, variogram.angle, variogram.ratio)

    def stretched(self, points: np.ndarray) -> np.ndarray:
        """Turn the last axis, if it is a depth, into the distance that is worth as much."""
        if self.variogram.depth_range is None:
            return points
        stretch = self.variogram.range / self.variogram.depth_range
        return np.column_stack([points[:, :-1], points[:, -1] * stretch])

    def correlations(self, targets: np.ndarray, points: np.ndarray | None = None) -> np.ndarray:
        """Return a row per scaled target, and a column per scaled point or else per site."""
        points = self.points if points is None else points
        out = np.empty((targets.shape[1], points.shape[1]))
        fill_correlations(*self.kernel, targets, points, False, out)
        return out

    def factor(self, rows: np.ndarray) -> np.ndarray:
        """Return the upper Cholesky factor for some sites, without `scale`."""
        points = self.points.take(rows, axis=1)
        matrix = np.zeros((len(rows), len(rows)))
        fill_correlations(*self.kernel, points, points, True, matrix)
        self._combine(matrix, rows)
        matrix.flat[:: len(rows) + 1] += self.noise[rows]
        factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True, clean=False)
        if failed:
            raise np.linalg.LinAlgError(
                f"The covariance matrix of {self.variogram} is singular. Give it a larger nugget."
            )
        return factor

    def _combine(self, matrix: np.ndarray, rows: np.ndarray) -> None:
        """Turn correlations into covariances. For one variable they are the same."""

    def whiten(self, blocks: list[Block], weights: np.ndarray) -> tuple[np.ndarray, float, float]:
        """Return data' K^-1 data, log det K and the site count, as weighted sums over blocks."""
        if not self.variogram.partial_sill:
            shares = np.zeros(len(self.noise))
            for block, weight in zip(blocks, weights, strict=True):
                shares[block.rows[block.n_given :]] = weight
            products = (self.data.T * (shares / self.noise)) @ self.data
            return products, shares @ np.log(self.noise), shares.sum()
        products, log_determinant, count = np.zeros((self.data.shape[1],) * 2), 0.0, 0.0
        for block, weight in zip(blocks, weights, strict=True):
            factor = self.factor(block.rows)
            white = lapack.dtrtrs(factor, self.data[block.rows], trans=1)[0][block.n_given :]
            products += weight * (white.T @ white)
            log_determinant += weight * 2 * np.log(factor.diagonal()[block.n_given :]).sum()
            count += weight * len(white)
        return products, log_determinant, count
