"""A Gaussian process over space, depth and covariates, for a survey of any size."""

from dataclasses import dataclass

import numpy as np

from sksoil._gp.inverse import invert_lower, symmetric
from sksoil._gp.patches import Patch, blended
from sksoil._gp.terms import Axes, Inputs, Observations, Terms
from sksoil._kernels import process
from sksoil._kernels.process import LINEAR


@dataclass(frozen=True)
class _Solution:
    """What predicting from one patch needs, in single precision."""

    sites: Axes
    weights: np.ndarray
    intercept: float
    slopes: np.ndarray


class GaussianProcess:
    """The posterior for given settings, solved patch by patch.

    Attributes
    ----------
    held_out : each site's prediction from the sites of the other groups, a row per grouping
        in `hold_outs`
    alone_variance : each site's error variance, noise included, were only it left out
    """

    def __init__(
        self,
        terms: Terms,
        sites: Observations,
        patches: list[Patch],
        hold_outs: list[np.ndarray],
    ) -> None:
        self.terms = terms
        self.patches = patches
        self.noise_variances = sites.noise_variances(terms)
        caps, variances = (
            v.astype(np.float32) for v in (terms.caps(sites.inputs), terms.variances)
        )
        self.settings = caps, terms.smooth, variances, np.float32(terms.depth_rates[0])
        self.held_out = np.empty((len(hold_outs), len(sites.y)))
        self.alone_variance = np.empty(len(sites.y))
        self.solutions = [
            self._solve(sites[patch.rows], patch, np.array(hold_outs)[:, patch.rows])
            for patch in patches
        ]

    def _solve(self, sites: Observations, patch: Patch, hold_outs: np.ndarray) -> _Solution:
        variances, linear = self.terms.variances, sites.inputs.linear
        matrix, _ = self.terms.matrix(sites.inputs, linear @ linear.T)
        matrix.flat[:: len(matrix) + 1] += self.noise_variances[patch.rows]
        invert_lower(matrix)
        inverse = symmetric(matrix)
        weights = inverse @ sites.y
        own = slice(patch.n_own)
        for way, groups in enumerate(hold_outs):
            errors = _held_out_errors(inverse, weights, groups, patch.n_own)
            self.held_out[way, patch.rows[own]] = sites.y[own] - errors
        self.alone_variance[patch.rows[own]] = 1 / inverse.diagonal()[own]
        return _Solution(
            sites=self.terms.laid_out(sites.inputs, np.float32),
            weights=weights.astype(np.float32),
            intercept=weights.sum(),
            slopes=variances[LINEAR] * weights @ linear,
        )

    def predict(self, cells: Inputs) -> np.ndarray:
        """Return the mean."""
        places, depths, axes = self.terms.laid_out(cells, np.float32)

        def within(patch: int, rows: np.ndarray) -> np.ndarray:
            solution = self.solutions[patch]
            some = places.take(rows, axis=1), depths[rows], axes.take(rows, axis=1)
            smooth = process.predict_cells(some, solution.sites, self.settings, solution.weights)
            linear = np.einsum("ij,j->i", cells.linear[rows], solution.slopes)
            return smooth + linear + solution.intercept

        return blended(self.patches, cells.places, within)


def _held_out_errors(
    inverse: np.ndarray, weights: np.ndarray, groups: np.ndarray, n_own: int
) -> np.ndarray:
    """Return the errors of the first sites, had each one's whole group been left out."""
    errors = weights / inverse.diagonal()
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    needed = (sizes > 1) & (order[starts] < n_own)
    for size in np.unique(sizes[needed]):
        rows = order[starts[needed & (sizes == size), None] + np.arange(size)]
        blocks = np.array([inverse.take(some, axis=0).take(some, axis=1) for some in rows])
        errors[rows] = np.linalg.solve(blocks, weights[rows][..., None])[..., 0]
    return errors[:n_own]
