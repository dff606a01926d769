"""What lies below a detection limit, by expectation propagation in a Gaussian process."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from sksoil._gp.patches import patches_of
from sksoil._gp.process import GaussianProcess
from sksoil._gp.terms import Inputs, Observations, Prior, fit_terms

_POWERS = (0.0, 0.25, 0.5, 1.0)
_ROUNDS = 4
_N_LEVELS = 32


@dataclass(frozen=True)
class _PowerScale:
    """A Box-Cox power, or none, on which the values have a mean of 0 and a deviation of 1."""

    power: float | None
    mean: float
    deviation: float
    log_likelihood: float

    @classmethod
    def of(cls, y: np.ndarray, censored: np.ndarray, power: float | None) -> "_PowerScale":
        bent = y if power is None else special.boxcox(y, power)
        mean, deviation = bent.mean(), bent.std() or 1
        for _ in range(100):  # expectation-maximisation of a censored normal distribution
            below, variance = _truncated(mean, deviation**2, bent[censored])
            filled = np.r_[bent[~censored], below]
            mean, deviation = filled.mean(), np.sqrt(filled.var() + variance.sum() / len(y)) or 1
        scores = (bent - mean) / deviation
        likelihood = np.sum(stats.norm.logpdf(scores[~censored]) - np.log(deviation))
        likelihood += special.log_ndtr(scores[censored]).sum()
        if power is not None:
            likelihood += (power - 1) * np.log(y[~censored]).sum()
        return cls(power, mean, deviation, likelihood)

    def forward(self, y: np.ndarray) -> np.ndarray:
        bent = y if self.power is None else special.boxcox(y, self.power)
        return (bent - self.mean) / self.deviation

    def back(self, scores: np.ndarray) -> np.ndarray:
        bent = self.mean + self.deviation * scores
        if self.power is None:
            return bent
        return np.nan_to_num(special.inv_boxcox(bent, self.power))  # NaN lies below 0


def _truncated(mean: Any, variance: Any, limit: np.ndarray) -> tuple:
    """Return the mean and the variance of a normal distribution's part below a limit."""
    score = (limit - mean) / np.sqrt(variance)
    hazard = np.exp(-(score**2) / 2 - special.log_ndtr(score)) / np.sqrt(2 * np.pi)
    kept = np.clip(1 - hazard * (score + hazard), 1e-3, 1 - 1e-3)
    return mean - np.sqrt(variance) * hazard, variance * kept


def below_limits(y: np.ndarray, censored: np.ndarray, inputs: Inputs) -> np.ndarray:
    """Return a row of equally likely values for each non-detect, whose limit is in y."""
    if len(np.unique(y[~censored])) < 2:
        raise ValueError(
            f"{censored.sum():,} of {len(y):,} samples are censored, which leaves fewer than two "
            "different measured values to map."
        )
    positive = y.min() >= 0
    if positive:
        y = np.maximum(y, y[y > 0].min() / 2)
    candidates = [_PowerScale.of(y, censored, power) for power in (_POWERS if positive else [None])]
    scale = max(candidates, key=lambda candidate: candidate.log_likelihood)
    values = scale.forward(y)
    limits = values[censored]
    known = np.zeros(len(y))
    patches, rows = patches_of(inputs.places), np.arange(len(y))
    mean, variance = np.zeros(len(limits)), np.ones(len(limits))
    for step in range(_ROUNDS):
        # A non-detect acts as the measurement that would move its prediction as much as it does.
        below, below_variance = _truncated(mean, variance, limits)
        known[censored] = 1 / (1 / below_variance - 1 / variance)
        values[censored] = known[censored] * (below / below_variance - mean / variance)
        sites = Observations(inputs, values, np.ones(len(y)), known)
        if step % 2 == 0:
            terms = fit_terms(Prior(smooth=False), sites)
        process = GaussianProcess(terms, sites, patches, [rows])
        mean = process.held_out[0, censored]
        variance = np.maximum(process.alone_variance[censored] - known[censored], 1e-4)
    deviation = np.sqrt(variance)
    levels = np.log((np.arange(_N_LEVELS) + 0.5) / _N_LEVELS)
    scores = special.ndtri_exp(levels + special.log_ndtr((limits - mean) / deviation)[:, None])
    return scale.back(mean[:, None] + deviation[:, None] * scores)
