"""Shorten the correlations of a patch of targets from one number per site to a few hundred.

Across a small patch, the correlation with a distant site is smooth enough to be a polynomial in
the coordinates, to ten digits. A target is then described by its correlations with the near sites
and by the values of the polynomials, however many distant sites there are.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from sksoil._gp.covariance import Covariance

_ORDER = 12
_NODES = chebyshev.chebpts2(_ORDER)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER - 1))
_DEGREES = np.add.outer(np.arange(_ORDER), np.arange(_ORDER))
_KEPT = np.nonzero(_DEGREES < _ORDER)
N_TERMS = len(_KEPT[0])
_TOLERANCE = 1e-11
_NEAR = 1.3  # sites within about this many patch widths are too close for polynomials

# From the number of near sites to the work per patch and per target, in multiplications.
Cost = Callable[[float], tuple[float, float]]


def patches(
    targets: np.ndarray, sites: np.ndarray, cost: Cost, plain_cost: float, rows: np.ndarray
) -> Iterator[tuple[np.ndarray, bool]]:
    """Halve the targets while that saves work. Yield their rows, and whether polynomials pay.

    Both point sets are east and north, one axis to a row.
    """
    points = targets.take(rows, axis=1)
    low, high = points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True)
    beyond = np.maximum(np.maximum(low - sites, sites - high), 0)
    sites = sites[:, np.hypot(*beyond) <= _NEAR * (high - low).max()]
    setup, each = cost(sites.shape[1])
    whole, halved = setup / len(rows) + each, 2 * setup / len(rows) + cost(sites.shape[1] / 2)[1]
    axis = (high - low).argmax()
    lower = points[axis] < (low + high)[axis] / 2
    # A patch that spans the survey gains nothing from one halving, but may from several.
    if lower.any() and (halved < whole or (whole > plain_cost > 8 * setup / len(rows))):
        for half in (rows[lower], rows[~lower]):
            yield from patches(targets, sites, cost, plain_cost, half)
    else:
        yield rows, whole < plain_cost


@dataclass(frozen=True)
class Expansion:
    """The sites as seen from one patch.

    Attributes
    ----------
    near : the sites that keep their own correlation
    far : (N_TERMS, n_sites) polynomial coefficients of the others' correlations; 0 for the near
    """

    centre: np.ndarray
    half_size: np.ndarray
    near: np.ndarray
    far: np.ndarray

    @classmethod
    def around(
        cls, targets: np.ndarray, covariance: Covariance, lift: Callable[[np.ndarray], np.ndarray]
    ) -> "Expansion":
        """Expand over the targets' bounding box. `lift` completes east and north to points."""
        low, high = targets[:, :2].min(axis=0), targets[:, :2].max(axis=0)
        centre, half_size = (low + high) / 2, (high - low) / 2
        lattice = np.stack(np.meshgrid(_NODES, _NODES, indexing="ij"), axis=-1).reshape(-1, 2)
        nodes = covariance.scaled(lift(centre + half_size * lattice))
        values = _TO_COEFFICIENTS @ covariance.correlations(nodes).reshape(_ORDER, -1)
        coefficients = _TO_COEFFICIENTS @ values.reshape(_ORDER, _ORDER, -1)
        near = np.abs(coefficients[_DEGREES >= _ORDER]).max(axis=0) > _TOLERANCE

        # A kink can hide between the nodes: at a site, and at the spherical model's range.
        middle = nodes.mean(axis=1, keepdims=True)
        radius = 1.01 * np.linalg.norm(nodes - middle, axis=0).max()
        distances = np.linalg.norm(covariance.points - middle, axis=0)
        near |= distances <= radius
        if covariance.variogram.model == "spherical":
            near |= np.abs(distances - 1) <= radius
        return cls(centre, half_size, np.flatnonzero(near), coefficients[_KEPT] * ~near)

    def polynomials(self, targets: np.ndarray) -> np.ndarray:
        """Return the terms at the targets, shape (n, N_TERMS)."""
        relative = (targets[:, :2] - self.centre) / np.where(self.half_size > 0, self.half_size, 1)
        east, north = np.moveaxis(chebyshev.chebvander(relative.T, _ORDER - 1), -1, 1)
        return (east[_KEPT[0]] * north[_KEPT[1]]).T

    def reduce(self, per_site: np.ndarray) -> np.ndarray:
        """Turn weights on the sites into weights on the polynomials, then on the near sites."""
        return np.concatenate([self.far @ per_site, per_site[self.near]])
