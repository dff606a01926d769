"""The way back from a transformed scale on which errors are not normal, or not alike."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats
from scipy.interpolate import RegularGridInterpolator

from sksoil._core.weighting import outer_quantiles

_SIGNIFICANCE = 0.001
_ABSURD_TOTAL = 1.5  # times the samples' own. It needs no further evidence.
_HARMFUL_GAP = 0.1  # between two means, in typical amounts
_HARMFUL_EXCESS = 2.0  # of squared errors over their assumed variances
_N_LEVELS = 5  # groups of predictions, from low to high, whose errors are compared
_KNOT_RANKS = (0, 0.2, 0.4, 0.6, 0.8, 0.93, 1)
_STIFFNESS = 5.0
_LEAST_SCALE = 0.5  # of the errors where the amount is 0, in typical amounts
_RANKS = np.linspace(0, 1, 21)
_SCORES = np.linspace(-4, 4, 321)  # the normal scores at which quantiles are tabulated


@dataclass(frozen=True)
class HeldOut:
    """The samples, and what a model said of each without having seen it.

    Attributes
    ----------
    observed : on the original scale
    centre, spread, errors : on the transformed scale. Without a deviation the spread is 1.
    weights : with a mean of 1
    """

    observed: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    errors: np.ndarray
    weights: np.ndarray
    n_locations: int

    def is_absurd(self, means: np.ndarray, curve: "MeanCurve") -> bool:
        """Say whether some assumed means add up to nothing like the samples' total."""
        total = np.average(means - curve.bounds[0], weights=self.weights) / curve.typical
        return not 1 / _ABSURD_TOTAL < total < _ABSURD_TOTAL

    def refute(self, means: np.ndarray, variances: np.ndarray, curve: "MeanCurve") -> bool:
        """Say whether the samples contradict some assumed means and variances, and it matters."""
        gaps = np.abs(means - curve(self.centre, self.spread))
        is_biased = np.average(gaps, weights=self.weights) > _HARMFUL_GAP * curve.typical
        squares = self.weights @ (self.observed - means) ** 2
        is_too_sure = squares > _HARMFUL_EXCESS * (self.weights @ variances)
        return bool(is_biased or is_too_sure) and (self._are_unalike() or self._are_abnormal())

    def _are_unalike(self) -> bool:
        """Say whether the errors' level or size clearly changes with the prediction."""
        scores = self.errors / self.spread
        levels = (stats.rankdata(self.centre) - 0.5) * _N_LEVELS // len(scores)
        groups = [scores[levels == level] for level in np.unique(levels)]
        groups = [group for group in groups if len(group) > 2]
        if len(groups) < 2:
            return False
        with np.errstate(all="ignore"):  # errors may be equal throughout a group
            chances = stats.kruskal(*groups).pvalue, stats.fligner(*groups).pvalue
        return any(chance < _SIGNIFICANCE for chance in chances)

    def _are_abnormal(self) -> bool:
        """Say whether the errors are clearly not normal."""
        return bool(stats.jarque_bera(self.errors / self.spread).pvalue < _SIGNIFICANCE)


class MeanCurve:
    """The mean above a floor, as a rising function of the transformed prediction.

    Its logarithm is a broken line, fitted by Poisson quasi-likelihood. So the held-out means add up
    to the samples' total, whatever the distribution of the errors.
    """

    def __init__(self, held_out: HeldOut, bounds: tuple[float, float]) -> None:
        self.bounds = bounds
        amounts = held_out.observed - bounds[0]
        self.typical = np.average(amounts, weights=held_out.weights)
        self.knots = np.unique(np.quantile(held_out.centre, _KNOT_RANKS))
        self.unit = held_out.centre.std() or 1.0
        self.spreads = np.quantile(held_out.spread, [0.02, 0.5, 0.98])
        design = self._design(held_out.centre, held_out.spread)
        amounts = amounts / self.typical
        # The noisier the samples are, the less they can bend the line.
        weights = held_out.weights / amounts.var()
        terms = np.eye(design.shape[1])
        shrunken = np.vstack([terms[1], np.diff(terms[2:], axis=0)])
        penalty = _STIFFNESS * shrunken.T @ shrunken

        def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            logs = design @ coefficients
            means, pull = np.exp(logs.clip(max=30)), penalty @ coefficients
            value = weights @ (means - amounts * logs) + coefficients @ pull / 2
            return value, (weights * (means - amounts)) @ design + pull

        limits = [(None, None)] * 2 + [(0, None)] * (len(self.knots) - 1)
        found = optimize.minimize(loss, np.zeros(len(terms)), jac=True, bounds=limits, tol=1e-12)
        self.coefficients = found.x

    def _design(self, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
        low, usual, high = self.spreads
        starts, ends = self.knots[:-1], self.knots[1:]
        ramps = (centre[:, None].clip(starts, ends) - (starts + ends) / 2) / self.unit
        return np.column_stack(
            [np.ones(len(centre)), np.log(spread.clip(low, high) / usual), ramps]
        )

    def __call__(self, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Return the means. Above the held-out predictions they go on in a straight line."""
        amounts = np.exp(np.einsum("ij,j->i", self._design(centre, spread), self.coefficients))
        if len(self.knots) > 1:
            first, last = self.coefficients[[2, -1]] / self.unit
            amounts *= np.exp(first * np.minimum(centre - self.knots[0], 0))
            amounts *= 1 + last * np.maximum(centre - self.knots[-1], 0)
        return np.minimum(self.bounds[0] + self.typical * amounts, self.bounds[1])


class Recalibration:
    """The distribution around a mean: the errors of similar held-out predictions, scaled."""

    def __init__(self, held_out: HeldOut, mean: MeanCurve) -> None:
        self.mean = mean
        self.centres = np.quantile(held_out.centre, _RANKS)
        means = mean(held_out.centre, held_out.spread)
        errors = (held_out.observed - means) / self._scale(means, held_out.spread)
        bandwidth = max(0.1, 25 / held_out.n_locations)
        nearness = stats.norm.pdf(self._rank(held_out.centre), _RANKS[:, None], bandwidth)
        levels = special.ndtr(_SCORES)
        shapes = [outer_quantiles(errors, levels, own * held_out.weights) for own in nearness]
        self.shapes = RegularGridInterpolator((_RANKS, _SCORES), np.array(shapes))

    def _rank(self, centre: np.ndarray) -> np.ndarray:
        return np.interp(centre, self.centres, _RANKS)

    def _scale(self, means: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Errors grow with the amount, but do not vanish with it."""
        return (means - self.mean.bounds[0] + _LEAST_SCALE * self.mean.typical) * spread

    def at_scores(self, centre: np.ndarray, spread: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return values at normal scores: (k,) for all rows alike, or (n, k)."""
        means = self.mean(centre, spread)
        shapes = self.shapes((self._rank(centre)[:, None], scores.clip(*_SCORES[[0, -1]])))
        values = means[:, None] + self._scale(means, spread)[:, None] * shapes
        return values.clip(*self.mean.bounds)
