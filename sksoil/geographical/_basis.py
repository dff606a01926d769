"""The spatial functions that a coefficient surface is made of."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import eigsh

from sksoil._core.geometry import scale_free
from sksoil._core.replicates import distinct_rows
from sksoil._gp.variogram import Variogram, correlation_kernel
from sksoil._kernels.correlation import fill_correlations
from sksoil._kernels.weighting import all_squared_distances

# In the order of mgcv's `m`. Its Matérn ranges are gstat's.
COVARIANCES: dict[str, tuple[str, float | None]] = {
    "spherical": ("spherical", None),
    "exponential": ("exponential", None),
    "matern32": ("matern", 1.5),
    "matern52": ("matern", 2.5),
    "matern72": ("matern", 3.5),
}


def shape(covariance: str, length: float, power: float) -> Variogram:
    """Return the unit variogram of a named covariance."""
    model, smoothness = COVARIANCES[covariance]
    if model == "exponential" and power != 1:
        model, smoothness = "stable", power
    return Variogram(model, 1, length, smoothness=smoothness)


def correlations(variogram: Variogram, points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return a row per point, and a column per knot."""
    out = np.empty((len(points), len(knots)))
    scaled = (np.divide(some.T, variogram.range, order="C") for some in (points, knots))
    kind, table = correlation_kernel(variogram.model, variogram.smoothness)
    fill_correlations(kind, table, next(scaled), next(scaled), False, out)
    return out


def choose_knots(points: np.ndarray, most: int) -> tuple[np.ndarray, float]:
    """Return the distinct locations, or a random `most` of them, and their largest distance."""
    knots = distinct_rows(points)
    if len(knots) > most:
        knots = np.random.default_rng(0).permutation(knots[np.lexsort(scale_free(knots).T)])[:most]
    by_axis = knots.T.copy()
    return knots, float(np.sqrt(all_squared_distances(by_axis, by_axis).max()))


class Basis:
    """A constant, a plane, and the leading eigenfunctions of a correlation over the knots.

    They are made orthonormal over the knots in that order, so the first k are themselves the basis
    of size k, and one basis serves all terms. Between the knots they follow mgcv's formula or, with
    `interpolate`, are kriged. The formula swings wildly for the last functions, which only
    mgcv's own penalty keeps in check.

    Attributes
    ----------
    at_knots : the functions' values, with a mean square of 1
    n_plane : how many of the functions are the constant and the plane
    originals : each column rebuilds one original function. An eigenfunction is scaled so that a
        coefficient with variance 1 gives the Gaussian process.
    """

    def __init__(
        self, knots: np.ndarray, variogram: Variogram, size: int, interpolate: bool
    ) -> None:
        self.knots, self.variogram = knots, variogram
        matrix = correlations(variogram, knots, knots)
        values, vectors = _leading_eigenpairs(matrix, max(size - 3, 1))
        roots = np.sqrt(values)
        functions = np.column_stack([self._plane(knots), vectors * roots])
        # Samples on a line have no plane, and a few samples have few eigenfunctions.
        lengths = np.r_[np.full(3, np.sqrt(len(knots))), roots]
        kept = np.arange(min(functions.shape))
        while True:
            self.at_knots, self.originals = np.linalg.qr(functions[:, kept])
            weak = np.abs(self.originals.diagonal()) < 1e-9 * lengths[kept]
            if not weak.any():
                break
            kept = np.delete(kept, weak.argmax())
        self.at_knots *= np.sqrt(len(knots))
        self.originals /= np.sqrt(len(knots))
        self.n_plane, self.size = int(np.sum(kept < 3)), len(kept)
        mix = np.zeros((functions.shape[1], self.size))
        mix[kept] = linalg.solve_triangular(self.originals, np.eye(self.size))
        self.plane_weights, self.knot_weights = mix[:3], vectors / roots @ mix[3:]
        if interpolate:
            plane = self._plane(knots)[:, kept[: self.n_plane]]
            ridged = matrix + 1e-9 * np.eye(len(knots))
            system = np.block([[ridged, plane], [plane.T, np.zeros((self.n_plane,) * 2)]])
            solved = np.linalg.solve(system, np.pad(self.at_knots, [(0, self.n_plane), (0, 0)]))
            self.knot_weights = solved[: len(knots)]
            self.plane_weights[kept[: self.n_plane]] = solved[len(knots) :]

    def _plane(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(points)), points[:, :2] / np.abs(self.knots).max()])

    def __call__(self, points: np.ndarray, size: int) -> np.ndarray:
        """Return the first `size` functions at any points."""
        values = self._plane(points) @ self.plane_weights[:, :size]
        if size > self.n_plane:
            values += correlations(self.variogram, points, self.knots) @ self.knot_weights[:, :size]
        return values


def _leading_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    n = len(matrix)
    if n > 10 * count:
        start = np.random.default_rng(0).normal(size=n)
        values, vectors = eigsh(matrix, count, v0=start, tol=1e-10)
    else:
        values, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
    order = np.argsort(-values)[:count]
    order = order[values[order] > 1e-14 * values.max()]
    return values[order], vectors[:, order]
