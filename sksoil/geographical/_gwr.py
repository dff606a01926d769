"""Geographically weighted regression."""

from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from sksoil._core.coordinates import Coords
from sksoil._core.geometry import compact_groups, diagonal
from sksoil._core.parallel import in_threads, single_threaded_blas
from sksoil._core.parameters import check_choice, check_number
from sksoil._core.replicates import Replicates
from sksoil._core.tables import Table
from sksoil._kernels.weighting import KERNELS, all_squared_distances, invert_each, weigh
from sksoil.geographical._base import VaryingCoefficients

MAX_COEFFICIENTS = 80
_MAX_SCORED = 5000  # samples that the bandwidth and the noise are judged on
_WIDENING = 1.0000001  # so that the last neighbour still counts, as in mgwr


class _LocalSystems:
    """Weighted least squares around any target, for the residuals of the global fit.

    Fitting residuals lets a covariate that is constant in a neighbourhood keep its global
    coefficient there.
    """

    def __init__(
        self,
        points: np.ndarray,
        design: np.ndarray,
        residuals: np.ndarray,
        kernel: str,
        adaptive: bool,
    ) -> None:
        self.points, self.n_terms = points.T.copy(), design.shape[1]
        self.kind, self.adaptive = KERNELS.index(kernel), adaptive
        self.pairs = np.triu_indices(self.n_terms)
        # One matrix product of weights with these columns gives X'WX and X'Wy for many targets.
        self.products = np.hstack(
            [design[:, self.pairs[0]] * design[:, self.pairs[1]], design * residuals[:, None]]
        )

    def groups(self, targets: np.ndarray) -> list[np.ndarray]:
        """Cut targets into compact groups, whose weights fit in the cache."""
        return compact_groups(targets, int(np.clip(2**19 // self.points.shape[1], 32, 512)))

    def weights(
        self, targets: np.ndarray, bandwidth: float, without_own: bool = False
    ) -> tuple[np.ndarray, Any]:
        """Return the weights of the samples in reach of a group of targets, and those samples."""
        near: Any = slice(None)
        points = self.points
        if KERNELS[self.kind] == "bisquare" and points.shape[1] > 2 * len(targets):
            centre = targets.mean(axis=0)
            radius = np.linalg.norm(targets - centre, axis=1).max()
            distances = np.sqrt(all_squared_distances(centre[:, None].copy(), points)[0])
            reach = (
                np.partition(distances, int(bandwidth) - 1)[int(bandwidth) - 1] + radius
                if self.adaptive
                else bandwidth
            )
            near = np.flatnonzero(distances <= (reach + radius) * _WIDENING**2)
            points = points.take(near, axis=1)
        squared = all_squared_distances(targets.T.copy(), points)
        if self.adaptive:
            limits = np.partition(squared, int(bandwidth) - 1)[:, int(bandwidth) - 1] * _WIDENING**2
        else:
            limits = np.full(len(targets), float(bandwidth) ** 2)
        own = without_own and squared == 0
        weigh(self.kind, squared, limits)
        if without_own:
            squared[own] = 0
        return squared, near

    def solve(self, weights: np.ndarray, near: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each target's change from the global coefficients, and its (X'WX)^-1."""
        sums = weights @ self.products[near]
        inverses = invert_each(sums, self.n_terms)
        return np.einsum("mij,mj->mi", inverses, sums[:, -self.n_terms :]), inverses

    def variances(
        self,
        weights: np.ndarray,
        near: Any,
        inverses: np.ndarray,
        contrasts: np.ndarray,
        fallback: np.ndarray,
    ) -> np.ndarray:
        """Return the variances of (m, c, n_terms) contrasts, in units of the noise variance."""
        first, second = self.pairs
        moments = np.empty((2, len(weights), self.n_terms, self.n_terms))
        outer = self.products[near, : len(first)]
        moments[:, :, first, second] = moments[:, :, second, first] = (
            weights @ outer,
            weights**2 @ outer,
        )
        solved = contrasts @ inverses
        unmet = contrasts - solved @ moments[0]  # the part that rests on global coefficients
        return np.sum(solved @ moments[1] * solved + unmet @ fallback * unmet, axis=-1)


class GeographicallyWeightedRegressor(VaryingCoefficients):
    """Fit a distance-weighted linear regression at every place that is predicted (GWR).

    Kernels, bandwidths, AICc and standard errors are defined as in mgwr. Where a covariate is
    constant among the weighted samples, or no sample is in reach, the global coefficient is used.
    The limit is 80 coefficients.

    Parameters
    ----------
    bandwidth : "auto", int or float, default="auto"
        The number of nearest samples or, with ``adaptive=False``, a distance.
    kernel : {"bisquare", "gaussian", "exponential"}, default="bisquare"
    adaptive : bool, default=True
    criterion : {"aicc", "cv"}, default="aicc"
        What the automatic bandwidth minimises. "cv" leaves out one location at a time. Beyond 5,000
        samples it is estimated from that many.
    include_noise : bool, default=True
        Whether uncertainty describes a new measurement, or else the smooth surface.
    coords, crs
        See :ref:`coordinates`.
    n_jobs : int, optional
        Threads.

    Attributes
    ----------
    bandwidth_ : int or float
    edf_ : float
        The trace of the hat matrix.
    aicc_, noise_variance_ : float
    effect_scales_ : Series
        Turns a coefficient into standard deviations of y per standard deviation of its covariate.

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> samples = load_meuse().samples
    >>> X, y = samples[["x", "y", "dist"]], np.log(samples["zinc"])
    >>> model = GeographicallyWeightedRegressor(40).fit(X, y)
    >>> values, errors = model.coefficients(X, return_std=True)
    >>> bool(values["dist"].median() < -2 * errors["dist"].median())
    True
    """

    def __init__(
        self,
        bandwidth: float | str = "auto",
        kernel: str = "bisquare",
        *,
        adaptive: bool = True,
        criterion: str = "aicc",
        include_noise: bool = True,
        coords: Coords = "auto",
        crs: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.adaptive = adaptive
        self.criterion = criterion
        self.include_noise = include_noise
        self.coords = coords
        self.crs = crs
        self.n_jobs = n_jobs

    def fit(self, X: Table, y: ArrayLike) -> Self:
        """Choose the bandwidth, unless it is given, and estimate the noise."""
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("criterion", self.criterion, ("aicc", "cv"))
        check_number("bandwidth", self.bandwidth, above=0, also=["auto"])
        points, design, values = self._read_fit(X, y)
        self._check_size(*design.shape)
        self.global_covariance_ = np.linalg.inv(design.T @ design)
        self.global_coefficients_ = np.linalg.lstsq(design, values, rcond=None)[0]
        residuals = values - design @ self.global_coefficients_
        self.systems_ = _LocalSystems(points, design, residuals, self.kernel, self.adaptive)
        # With a given bandwidth every row counts in full, as in mgwr.
        automatic = isinstance(self.bandwidth, str)
        shares = Replicates(points, design).shares if automatic else np.ones(len(values))
        self.systems_.products *= shares[:, None]
        with single_threaded_blas():
            if automatic:
                self.bandwidth_ = self._search(points, design, residuals, shares)
            else:
                self.bandwidth_ = int(self.bandwidth) if self.adaptive else float(self.bandwidth)
            score = self._scorer(points, design, residuals, shares, without_own=False)
            squares, self.edf_ = score(self.bandwidth_)
        if shares.sum() - self.edf_ < 1:
            raise ValueError(
                f"With bandwidth={self.bandwidth_:g} the local fits pass through every sample, so "
                'their error is unknown. Use a larger bandwidth, or "auto".'
            )
        self.noise_variance_ = squares / (shares.sum() - self.edf_)
        self.aicc_ = _aicc(squares, self.edf_, shares.sum())
        return self

    def _check_size(self, n_samples: int, n_terms: int) -> None:
        if n_terms > MAX_COEFFICIENTS:
            raise ValueError(
                f"GWR takes up to {MAX_COEFFICIENTS} coefficients; got {n_terms}. Select "
                "covariates first, or use GeographicalGPGAM."
            )
        count = self.bandwidth
        is_count = self.adaptive and count != "auto"
        if is_count and (count != int(count) or int(count) > n_samples):
            raise ValueError(
                f"An adaptive bandwidth is a number of samples, up to {n_samples:,}; got {count}. "
                "For a distance, pass adaptive=False."
            )

    def _scorer(
        self,
        points: np.ndarray,
        design: np.ndarray,
        residuals: np.ndarray,
        shares: np.ndarray,
        without_own: bool,
    ) -> Callable[[float], tuple[float, float]]:
        """Return a function from a bandwidth to the residual sum of squares and the hat's trace."""
        systems = self.systems_
        scored = np.random.default_rng(0).permutation(len(points))[:_MAX_SCORED]
        groups = [scored[group] for group in systems.groups(points[scored])]

        def score(bandwidth: float) -> tuple[float, float]:
            def sums(rows: np.ndarray) -> np.ndarray:
                weights, near = systems.weights(points[rows], bandwidth, without_own)
                changes, inverses = systems.solve(weights, near)
                errors = residuals[rows] - np.einsum("mi,mi->m", design[rows], changes)
                solved = np.einsum("mij,mj->mi", inverses, design[rows])
                leverages = np.einsum("mi,mi->m", solved, design[rows])
                return np.array([errors**2, leverages]) @ shares[rows]

            n_jobs = self.n_jobs if len(groups) > 4 else None
            totals = np.sum(list(in_threads(sums, groups, n_jobs)), axis=0)
            squares, trace = totals * len(points) / len(scored)
            return float(squares), float(trace)

        return score

    def _search(
        self, points: np.ndarray, design: np.ndarray, residuals: np.ndarray, shares: np.ndarray
    ) -> float:
        """Scan a ladder of bandwidths, as the criterion may have several dips, then refine."""
        score = self._scorer(points, design, residuals, shares, without_own=self.criterion == "cv")
        compact, (n, n_terms) = self.kernel == "bisquare", design.shape
        fewest = min((2 * n_terms + 4 if compact else 3) / shares.mean(), n)
        unit = 1 if self.adaptive else diagonal(points)
        low, high = (fewest, n) if self.adaptive else (np.sqrt(fewest / n) / 8, 2)

        def bandwidth(log: float) -> float:
            return round(np.exp(log)) if self.adaptive else float(np.exp(log) * unit)

        @cache
        def criterion(bandwidth: float) -> float:
            squares, trace = score(bandwidth)
            return round(_aicc(squares, 0 if self.criterion == "cv" else trace, shares.sum()), 7)

        ladder = np.linspace(np.log(high), np.log(low), 7)
        scores = [criterion(bandwidth(log)) for log in ladder]
        best = int(np.argmin(scores))
        if not np.isfinite(scores[best]) or low == high:
            return bandwidth(ladder[0])
        refined = optimize.minimize_scalar(
            lambda log: min(criterion(bandwidth(log)), scores[best] + 1e3),
            bounds=(ladder[min(best + 1, 6)], ladder[max(best - 1, 0)]),
            options={"xatol": 0.005},
        )
        return min(bandwidth(ladder[best]), bandwidth(refined.x), key=criterion)

    def _contrasts(
        self, points: np.ndarray, contrasts: np.ndarray, with_variance: bool
    ) -> np.ndarray:
        """Return (n, 1 or 2, c): combinations of the local coefficients, and their variances."""
        systems, groups = self.systems_, self.systems_.groups(points)

        def solve(rows: np.ndarray) -> np.ndarray:
            weights, near = systems.weights(points[rows], self.bandwidth_)
            changes, inverses = systems.solve(weights, near)
            found = [np.einsum("mci,mi->mc", contrasts[rows], self.global_coefficients_ + changes)]
            if with_variance:
                variances = systems.variances(
                    weights, near, inverses, contrasts[rows], self.global_covariance_
                )
                found.append(self.noise_variance_ * variances)
            return np.stack(found, axis=1)

        out = np.empty((len(points), 1 + with_variance, contrasts.shape[1]))
        for rows, found in zip(groups, in_threads(solve, groups, self.n_jobs), strict=True):
            out[rows] = found
        return out

    def _predict(self, points: np.ndarray, design: np.ndarray, with_variance: bool) -> np.ndarray:
        return self._contrasts(points, design[:, None], with_variance)[:, :, 0]

    def _coefficients(self, points: np.ndarray) -> np.ndarray:
        to_original = self.design_.to_original_units
        contrasts = np.broadcast_to(to_original, (len(points), *to_original.shape))
        return self._contrasts(points, contrasts, with_variance=True)


def _aicc(squares: float, trace: float, n: float) -> float:
    if trace >= n - 2:
        return np.inf
    deviance = n * np.log(2 * np.pi * max(squares, 1e-300) / n)
    return float(deviance + n * (n + trace) / (n - 2 - trace))
