"""Overlapping patches of a survey, each small enough to be solved exactly.

Boxes tile all of space. A box's patch holds its own sites and the nearest others, and its weight
fades smoothly across its borders, so the blended map has no seam. A small survey is one patch.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

PATCH_SITES = 512
_OWN_SITES = 300
_MAX_AT_ONE_PLACE = 3000
_FADE = 0.08  # of a box's width, to either side of its border


@dataclass(frozen=True)
class Patch:
    """A box from `low` to `high`, the sites that speak for it, and those of them that it owns."""

    low: np.ndarray
    high: np.ndarray
    fade: float
    rows: np.ndarray
    n_own: int

    def weights(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the places that the patch reaches, and its weight at each."""
        reached = np.arange(len(places))
        for axis in np.flatnonzero(np.isfinite(self.low) | np.isfinite(self.high)):
            along = places[reached, axis]
            inside = (along > self.low[axis] - self.fade) & (along < self.high[axis] + self.fade)
            reached = reached[inside]
        weights = np.ones(len(reached))
        for border, sign in ((self.low, 1), (self.high, -1)):
            for axis in np.flatnonzero(np.isfinite(border)):
                inward = sign * (places[reached, axis] - border[axis])
                step = np.minimum(0.5 + inward / (2 * self.fade), 1)
                weights *= step * step * (3 - 2 * step)
        return reached, weights


def patches_of(places: np.ndarray) -> list[Patch]:
    """Cover all of space with patches of the sites at these places."""
    everything = np.arange(len(places))
    endless = np.full(places.shape[1], np.inf)
    if len(places) <= PATCH_SITES:
        return [Patch(-endless, endless, 1.0, everything, len(places))]
    patches = []
    extent = places.min(axis=0), places.max(axis=0)
    for low, high, own in _boxes(places, everything, -endless, endless):
        sides = np.minimum(high, extent[1]) - np.maximum(low, extent[0])
        fade = _FADE * np.sqrt(np.sort(sides)[-2:].prod()) or _FADE * sides.max() or 1e-9
        others = _around(places, own, low, high, fade)
        patches.append(Patch(low, high, float(fade), np.r_[own, others], len(own)))
    return patches


def blended(
    patches: list[Patch], places: np.ndarray, within: Callable[[int, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Average `within(patch number, rows)` over the patches that reach each place."""
    total, weight = np.zeros((2, len(places)))
    for number, patch in enumerate(patches):
        rows, weights = patch.weights(places)
        if len(rows):
            total[rows] += weights * within(number, rows)
            weight[rows] += weights
    return total / weight


def _boxes(
    places: np.ndarray, rows: np.ndarray, low: np.ndarray, high: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Cut a box across its sites' longest side, until no part owns too many."""
    n_parts = -(-len(rows) // _OWN_SITES)
    spans = np.ptp(places[rows], axis=0)
    if len(rows) > _MAX_AT_ONE_PLACE and not spans.any():
        raise ValueError(
            f"{len(rows):,} different samples share one location, and {_MAX_AT_ONE_PLACE:,} may. "
            "Check the coordinates, or average those samples."
        )
    if n_parts == 1 or not spans.any():
        yield low, high, rows
        return
    axis = spans.argmax()
    along = places[rows, axis]
    values = np.unique(along)
    wanted = np.quantile(along, (n_parts // 2) / n_parts)
    above = np.clip(np.searchsorted(values, wanted), 1, len(values) - 1)
    cut = np.where(np.arange(len(low)) == axis, values[above - 1 : above + 1].mean(), np.nan)
    yield from _boxes(places, rows[along < cut[axis]], low, np.fmin(high, cut))
    yield from _boxes(places, rows[along > cut[axis]], np.fmax(low, cut), high)


def _around(
    places: np.ndarray, own: np.ndarray, low: np.ndarray, high: np.ndarray, fade: float
) -> np.ndarray:
    """Return the sites outside a box that fill its patch: the nearest, on all sides."""
    n_wanted = max(PATCH_SITES - len(own), 0)
    outside = np.maximum(np.maximum(low - places, places - high), 0)
    gaps = np.einsum("ij,ij->i", outside, outside)
    gaps[own] = np.inf
    n_candidates = min(8 * n_wanted, len(places) - len(own))
    nearest = np.argpartition(gaps, n_candidates)[:n_candidates]
    nearest = nearest[np.lexsort([nearest, gaps[nearest]])]
    # A dense cluster on one side must not crowd out the others, so each site pays for those before
    # it in its square.
    squares = np.floor(places[nearest] / (2 * fade)) @ np.pi ** np.arange(len(low))
    by_square = np.argsort(squares, kind="stable")
    sorted_squares = squares[by_square]
    earlier = np.empty(len(nearest))
    earlier[by_square] = np.arange(len(nearest)) - np.searchsorted(sorted_squares, sorted_squares)
    cost = np.sqrt(gaps[nearest]) + earlier * fade / 8
    return nearest[np.argsort(cost, kind="stable")[:n_wanted]]
