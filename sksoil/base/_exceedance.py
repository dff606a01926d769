"""The probability of exceeding a threshold, read off a quantile function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtr

from sksoil._core.parameters import check_number

# Normal scores, so close that even a jump of the quantiles is placed within 0.025 of its level.
_SCORES = np.linspace(-3.5, 3.5, 57)
_REACHES = (3.5, 3, 2.5, 2, 1.5, 1)  # how far into the tails to ask, until the model answers
_TAIL_STEPS = 6  # a tail goes on with the slope of several steps, as one alone may be flat


def read_thresholds(thresholds: Any, name: str = "thresholds") -> tuple[float, ...]:
    """Return one number, or a sequence of them, as a tuple. None gives an empty one."""
    if thresholds is None:
        return ()
    values = np.atleast_1d(np.asarray(thresholds, dtype=object))
    for value in values:
        check_number(name, value)
    return tuple(map(float, values))


def normal_exceedance(mean: np.ndarray, std: np.ndarray, threshold: float) -> np.ndarray:
    """Return the probability that a normal variable is above a threshold."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(std == 0, mean > threshold, ndtr((mean - threshold) / std))


class QuantileTable:
    """Each row's quantiles at evenly spaced normal scores, from one call of the function.

    Between and beyond those, a quantile is taken as linear in the score. That is exact for a
    normal distribution, also if it is cut off at a bound.
    """

    def __init__(self, quantiles: Callable[[np.ndarray], np.ndarray]) -> None:
        for reach in _REACHES:
            self.scores = _SCORES[np.abs(_SCORES) <= reach]
            try:
                # Quantiles that are estimated one by one may cross.
                self.values = np.sort(quantiles(ndtr(self.scores)), axis=-1)
                return
            except ValueError:  # too few samples for levels so extreme
                if reach == _REACHES[-1]:
                    raise

    def exceedance(self, threshold: float) -> np.ndarray:
        """Return each row's probability of a value above the threshold."""
        last = len(self.scores) - 1
        n_below = np.count_nonzero(self.values <= threshold, axis=-1)
        left = (n_below - 1).clip(0, last - 1)
        right = left + 1
        before, after = (left - 1).clip(min=0), (right + 1).clip(max=last)
        # Where quantiles repeat, one value holds a share of its own, as a floor at 0 does. That
        # share ends between two scores, where the line from the other side meets it.
        flat_before = (before < left) & (self._at(before) == self._at(left))
        flat_after = (after > right) & (self._at(after) == self._at(right))
        start = np.select([flat_before, flat_after], [right, before], left)
        end = np.select([flat_before, flat_after], [after, left], right)
        low, high = self.scores[left], self.scores[right]
        score = self._crossing(threshold, start, end)
        score = np.where(np.isfinite(score), score.clip(low, high), (low + high) / 2)

        outermost = np.where(n_below == 0, 0, last)
        inner = np.where(n_below == 0, _TAIL_STEPS, last - _TAIL_STEPS)
        in_tail = self._crossing(threshold, outermost, inner)
        # Nothing lies beyond a flat tail.
        is_flat = self._at(outermost) == self._at(inner)
        in_tail = np.where(is_flat, np.where(n_below == 0, -np.inf, np.inf), in_tail)
        return ndtr(-np.where((n_below == 0) | (n_below > last), in_tail, score))

    def _at(self, columns: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.values, columns[..., None], axis=-1)[..., 0]

    def _crossing(self, threshold: float, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return the score at which the line through two of a row's quantiles is the threshold."""
        first = self._at(start)
        with np.errstate(divide="ignore", invalid="ignore"):
            way = (threshold - first) / (self._at(end) - first)
            return self.scores[start] + way * (self.scores[end] - self.scores[start])
