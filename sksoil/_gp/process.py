"""A Gaussian process over space, depth and covariates, for a survey of any size."""

from dataclasses import dataclass

import numpy as np

from sksoil._gp.inverse import invert_lower, symmetric
from sksoil._gp.patches import Patch
from sksoil._gp.terms import Axes, Inputs, Observations, Terms
from sksoil._kernels import process
from sksoil._kernels.process import JOINT, LINEAR, NOISE, PROFILE, SPACE

_NO_SHARES = np.empty(0, np.float32)


@dataclass(frozen=True)
class _Solution:
    """What predicting from one patch needs, in single precision."""

    sites: Axes
    weights: np.ndarray
    shares: np.ndarray
    intercept: float
    slopes: np.ndarray


class GaussianProcess:
    """The posterior for given settings, solved patch by patch.

    Attributes
    ----------
    held_out : each site's prediction from the sites of the other groups, a row per grouping
        in `hold_outs`
    held_out_variance : its exact error variance, noise included
    held_out_spread : with `spread`, what `predict` would give as the deviation there
    """

    def __init__(
        self,
        terms: Terms,
        sites: Observations,
        patches: list[Patch],
        hold_outs: list[np.ndarray],
        *,
        spread: bool = False,
    ) -> None:
        self.terms = terms
        self.patches = patches
        self.caps = terms.caps(sites.inputs).astype(np.float32)
        self.held_out = np.empty((len(hold_outs), len(sites.y)))
        self.held_out_variance = np.empty((len(hold_outs), len(sites.y)))
        self.held_out_spread = np.empty((len(hold_outs), len(sites.y)))
        self.solutions = [
            self._solve(sites[patch.rows], patch, np.array(hold_outs)[:, patch.rows], spread)
            for patch in patches
        ]

    def _solve(
        self, sites: Observations, patch: Patch, hold_outs: np.ndarray, spread: bool
    ) -> _Solution:
        variances, linear = self.terms.variances, sites.inputs.linear
        matrix, parts = self.terms.matrix(sites.inputs, linear @ linear.T)
        matrix.flat[:: len(matrix) + 1] += sites.noise_variances(self.terms)
        invert_lower(matrix)
        inverse = symmetric(matrix)
        weights = inverse @ sites.y
        own = slice(patch.n_own)
        for way, groups in enumerate(hold_outs):
            errors, error_variances = _held_out_errors(inverse, weights, groups)
            self.held_out[way, patch.rows[own]] = (sites.y - errors)[own]
            self.held_out_variance[way, patch.rows[own]] = error_variances[own]
        shares = _NO_SHARES
        if spread:
            shares, information = process.site_information(
                parts, variances, self._ceiling, np.ascontiguousarray(hold_outs)
            )
            self.held_out_spread[:, patch.rows[own]] = self._spread(information[:, own])
        return _Solution(
            sites=self.terms.laid_out(sites.inputs, np.float32),
            weights=weights.astype(np.float32),
            shares=shares.astype(np.float32),
            intercept=weights.sum(),
            slopes=variances[LINEAR] * weights @ linear,
        )

    @property
    def _smooth_variance(self) -> float:
        return self.terms.variances[[SPACE, JOINT]].sum()

    @property
    def _rough_variance(self) -> float:
        return self.terms.variances[[PROFILE, NOISE]].sum() + 1e-3 * self._smooth_variance

    @property
    def _ceiling(self) -> float:
        return self._smooth_variance * (self._smooth_variance + self._rough_variance)

    def _spread(self, information: np.ndarray) -> np.ndarray:
        return np.sqrt(self._rough_variance + self._smooth_variance / (1 + information))

    def predict(self, cells: Inputs, *, spread: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and, with `spread`, a smooth stand-in for the predictive deviation.

        That adds up what the sites would tell one by one, which costs no more than the mean.
        """
        terms = self.terms
        places, depths, axes = terms.laid_out(cells, np.float32)
        totals = np.zeros((3, len(cells)))
        for patch, solution in zip(self.patches, self.solutions, strict=True):
            rows, weights = patch.weights(cells.places)
            if not len(rows):
                continue
            mean, information = process.predict_cells(
                places.take(rows, axis=1),
                depths[rows],
                axes.take(rows, axis=1),
                *solution.sites,
                self.caps,
                terms.smooth,
                terms.variances.astype(np.float32),
                np.float32(terms.depth_rates[0]),
                solution.weights,
                solution.shares if spread else _NO_SHARES,
                np.float32(self._ceiling),
            )
            mean += solution.intercept + np.einsum("ij,j->i", cells.linear[rows], solution.slopes)
            totals[0, rows] += weights
            totals[1, rows] += weights * mean
            totals[2, rows] += weights * information
        return totals[1] / totals[0], self._spread(totals[2] / totals[0])


def _held_out_errors(
    inverse: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each site's error and its variance, had its whole group been left out."""
    variances = 1 / inverse.diagonal()
    errors = weights * variances
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    for size in np.unique(sizes[sizes > 1]):
        rows = order[starts[sizes == size, None] + np.arange(size)]
        covariances = np.linalg.inv(inverse[rows[:, :, None], rows[:, None, :]])
        errors[rows] = np.einsum("gij,gj->gi", covariances, weights[rows])
        variances[rows] = np.einsum("gii->gi", covariances)
    return errors, variances
