"""How far covariates lie beyond those of the samples, and what error that may bring."""

import numpy as np

_LEAST_EFFECT = 0.1  # a covariate that did nothing within its range may still matter beyond it
_FADING = 3  # deviations; no effect goes on in a straight line for ever


class Novelty:
    """The deviation to add where a numeric covariate leaves its sampled range.

    It is the change in the target, had the trend with that covariate gone on.
    """

    def __init__(self, numbers: np.ndarray, y: np.ndarray) -> None:
        known = ~np.isnan(numbers)
        self.low = numbers.min(axis=0, initial=np.inf, where=known)
        self.high = numbers.max(axis=0, initial=-np.inf, where=known)
        centred = np.where(known, numbers - np.nanmean(numbers, axis=0), 0)
        self.deviations = centred.std(axis=0)
        slopes = np.abs((y - y.mean()) @ centred) / len(y) / self.deviations
        self.effects = np.maximum(slopes, _LEAST_EFFECT * y.std())

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        largest = np.zeros(len(numbers))
        for i, column in enumerate(numbers.T):
            beyond = np.fmax(self.low[i] - column, column - self.high[i])
            rows = np.flatnonzero(beyond > 0)
            steps = _FADING * np.arcsinh(beyond[rows] / self.deviations[i] / _FADING)
            largest[rows] = np.maximum(largest[rows], self.effects[i] * steps)
        return largest
