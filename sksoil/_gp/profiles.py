"""What kriging does about soil profiles when it fits their variogram."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from sksoil._core.geometry import row_ids
from sksoil._gp.variogram import Variogram

_N_KNOTS = 25


def depth_knots(depths: np.ndarray) -> np.ndarray:
    """Return a few of the depths, between which a curve may be straight."""
    return np.unique(np.quantile(depths, np.linspace(0, 1, _N_KNOTS), method="nearest"))


@dataclass(frozen=True)
class DepthScale:
    """The level and the relative spread of residuals, as curves through some depths.

    The default changes nothing.
    """

    knots: tuple[float, ...] = (0.0,)
    levels: tuple[float, ...] = (0.0,)
    spreads: tuple[float, ...] = (1.0,)

    @classmethod
    def of(cls, depths: np.ndarray, residuals: np.ndarray, weights: np.ndarray | None) -> Self:
        """Follow the residuals' mean and deviation. The spreads have a mean square of 1."""
        knots = depth_knots(depths)
        gaps = np.abs(depths - knots[:, None])
        n_nearest = min(max(40, len(depths) // 15), len(depths))
        reach = np.partition(gaps, n_nearest - 1)[:, [n_nearest - 1]]
        shares = (gaps <= reach) * (1.0 if weights is None else weights)
        shares /= shares.sum(axis=1, keepdims=True)
        levels = shares @ residuals
        squares = (residuals - np.interp(depths, knots, levels)) ** 2
        # A depth without any spread of its own must not magnify its rounding errors.
        variances = shares @ squares + (1e-3 * squares.mean() or 1)
        spreads = np.sqrt(variances / np.interp(depths, knots, variances).mean())
        return cls(tuple(knots), tuple(levels), tuple(spreads))

    def level(self, points: np.ndarray) -> np.ndarray:
        """Return the level at some points, whose last axis is the depth."""
        return np.interp(points[:, -1], self.knots, self.levels)

    def spread(self, points: np.ndarray) -> np.ndarray:
        """Return the spread at some points."""
        return np.interp(points[:, -1], self.knots, self.spreads)


def redundancy(points: np.ndarray, variogram: Variogram) -> np.ndarray:
    """Return, for each point, how many depths of its profile repeat its error, itself included.

    A profile's depths share much of their nugget, which is taken to fade downwards like the rest of
    the variation. Noise that is independent, but this many times larger, is never less than that
    shared noise in any weighted mean. So a profile counts as one witness, however it is sliced.
    """
    if not variogram.partial_sill or variogram.depth_range is None:
        return np.ones(len(points))
    downwards = replace(
        variogram, partial_sill=1, range=variogram.depth_range, nugget=0, shared_nugget=0
    )
    rows = pd.DataFrame({"profile": row_ids(points[:, :-1]), "depth": points[:, -1]})
    pairs = rows.reset_index().merge(rows.drop_duplicates(), on="profile")
    correlations = 1 - downwards((pairs["depth_x"] - pairs["depth_y"]).abs())
    return np.bincount(pairs["index"], correlations)
