"""A Gaussian process over space and covariates.

The covariance is the sum of an exponential term in space, a Matérn term with one length per
covariate and one for location, a linear term, a constant, a term per location, and noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize
from scipy.linalg import lapack

from sksoil._core.geometry import compact_groups, first_rows, row_ids
from sksoil._kernels import correlation

ROUGH, SMOOTH = correlation.EXPONENTIAL, correlation.MATERN_3_2
_BLOCK_SITES = 600
_MAX_STEPS = 25
_LOCATION_SCALE = 4  # gives the survey's diagonal the span of a standardised covariate

# Priors on the logarithms, for a target of variance 1 and distances in survey diagonals. They
# keep a few hundred samples from overfitting a length per covariate.
_VARIANCES = np.log([0.25, 0.4, 0.1, 0.05, 0.25])  # space, Matérn, linear, location, noise
_VARIANCE_SPREAD = 1.5
_RANGE, _RANGE_SPREAD = 0.08, 1.2
_RELEVANCE, _COMMON_SPREAD, _OWN_SPREAD = 0.7, 1.0, 0.7


def _correlations(kind: int, points: np.ndarray) -> np.ndarray:
    out = np.empty((points.shape[1],) * 2)
    correlation.fill_correlations(kind, correlation.NO_TABLE, points, points, False, out)
    return out


@dataclass(frozen=True)
class _Kernel:
    """The covariance for given parameters. `sources` numbers the covariate of each column."""

    kind: int
    variances: np.ndarray
    range: float
    relevances: np.ndarray
    sources: np.ndarray

    @classmethod
    def of(cls, kind: int, sources: np.ndarray, parameters: np.ndarray) -> "_Kernel":
        """Read parameters that count prior deviations from the prior mean."""
        own = parameters[7:]
        relevances = np.exp(_COMMON_SPREAD * parameters[6] + _OWN_SPREAD * own)
        return cls(
            kind,
            np.exp(_VARIANCES + _VARIANCE_SPREAD * parameters[:5]),
            _RANGE * np.exp(_RANGE_SPREAD * parameters[5]),
            relevances * _RELEVANCE / np.sqrt(len(own)),
            sources,
        )

    def axes(self, points: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Lay rows out for the spatial and for the Matérn term."""
        joint = np.vstack([values.T, _LOCATION_SCALE * points.T])
        stretch = np.sqrt(3) if self.kind == SMOOTH else 1
        joint = np.multiply(joint, stretch * self.relevances[self.sources, None], order="C")
        return np.divide(points.T, self.range, order="C"), joint

    @property
    def slope_variance(self) -> float:
        return float(self.variances[2] / len(self.relevances))

    def invert(self, points: np.ndarray, values: np.ndarray) -> tuple:
        """Return the covariance's inverse and log determinant, and its two non-linear terms."""
        spatial, joint = self.axes(points, values)
        near, alike = _correlations(ROUGH, spatial), _correlations(self.kind, joint)
        matrix = (self.slope_variance * values) @ values.T
        matrix += self.variances[0] * near
        matrix += self.variances[1] * alike
        matrix += 1 + self.variances[3] * (near == 1)
        matrix.flat[:: len(matrix) + 1] += self.variances[4]
        factor = linalg.cholesky(matrix.T, overwrite_a=True, check_finite=False)
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        inverse = lapack.dpotri(factor, overwrite_c=True)[0].T
        inverse = inverse + inverse.T
        inverse.flat[:: len(matrix) + 1] /= 2
        return inverse, log_determinant, near, alike

    def deviance(self, points: np.ndarray, values: np.ndarray, y: np.ndarray) -> tuple:
        """Return twice the negative log likelihood, and its gradient in the parameters."""
        pull, log_determinant, near, alike = self.invert(points, values)
        weights = pull @ y
        pull -= np.outer(weights, weights)  # times a change of the covariance gives the deviance's
        sizes = [
            np.vdot(pull, near),
            np.vdot(pull, alike),
            np.vdot(pull @ values, values) / len(self.relevances),
            pull[near == 1].sum(),
            pull.trace(),
        ]
        spatial, joint = self.axes(points, values)
        by_range = -self.variances[0] * correlation.stretch_slopes(ROUGH, spatial, near, pull).sum()
        by_axis = self.variances[1] * correlation.stretch_slopes(self.kind, joint, alike, pull)
        gradient = np.r_[
            _VARIANCE_SPREAD * self.variances * sizes,
            _RANGE_SPREAD * by_range,
            _COMMON_SPREAD * by_axis.sum(),
            _OWN_SPREAD * np.bincount(self.sources, by_axis, len(self.relevances)),
        ]
        return weights @ y + log_determinant, gradient


class GaussianProcess:
    """The posterior mean at the most probable parameters. Identical rows count as one sample.

    Attributes
    ----------
    held_out : each row's prediction from the rows of the other `groups`
    """

    def __init__(
        self,
        kind: int,
        points: np.ndarray,
        values: np.ndarray,
        sources: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray,
    ) -> None:
        sites = row_ids(np.column_stack([points, values, groups]))
        first = first_rows(sites)
        points, values, y = points[first], values[first], np.bincount(sites, y) / np.bincount(sites)
        self.centre, self.scale = y.mean(), y.std()
        y = (y - self.centre) / (self.scale or 1)
        sources = np.r_[sources, [sources.max(initial=-1) + 1] * points.shape[1]].astype(np.intp)
        blocks = compact_groups(points, _BLOCK_SITES)

        def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            kernel = _Kernel.of(kind, sources, parameters)
            found = [kernel.deviance(points[rows], values[rows], y[rows]) for rows in blocks]
            deviance, gradient = map(sum, zip(*found, strict=True))
            return deviance + parameters @ parameters, gradient + 2 * parameters

        start = np.zeros(8 + sources[-1])
        best = optimize.minimize(
            objective,
            start,
            jac=True,
            bounds=[(-5, 5)] * len(start),
            options={"maxiter": _MAX_STEPS, "ftol": 1e-5},
        )
        self.kernel = _Kernel.of(kind, sources, best.x)
        inverse = self.kernel.invert(points, values)[0]
        self.weights, self.axes = inverse @ y, self.kernel.axes(points, values)
        self.slopes = self.kernel.slope_variance * self.weights @ values
        errors, groups = self.weights / inverse.diagonal(), groups[first]
        for group in np.flatnonzero(np.bincount(groups) > 1):
            rows = np.flatnonzero(groups == group)
            errors[rows] = np.linalg.solve(inverse[np.ix_(rows, rows)], self.weights[rows])
        self.held_out = self.centre + self.scale * (y - errors)[sites]

    def __call__(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        total = self.weights.sum() + (values * self.slopes).sum(axis=1)
        for term, targets in enumerate(self.kernel.axes(points, values)):
            total += self.kernel.variances[term] * correlation.weighted_correlations(
                self.kernel.kind if term else ROUGH,
                correlation.NO_TABLE,
                targets,
                self.axes[term],
                self.weights,
            )
        return self.centre + self.scale * total
