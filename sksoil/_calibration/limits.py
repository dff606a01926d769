"""Turn held-out errors into a distribution around any prediction."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

from sksoil._calibration.error_size import Bumps, ErrorSize
from sksoil._gp.features import Rows

_SCORES = np.linspace(-4.5, 4.5, 181)  # the normal scores at which quantiles are tabulated
_RANKS = np.linspace(0, 1, 21)
_WAVES = np.arange(1, 3, dtype=np.float32)
_MIN_TO_ADAPT = 30


@dataclass(frozen=True)
class Situation:
    """What is known of some predictions before they are checked.

    Attributes
    ----------
    centre, spread : the prediction, and the model's own idea of its error
    isolation : the distance from the samples that the model saw, where that is known
    """

    centre: np.ndarray
    spread: np.ndarray
    isolation: np.ndarray | None
    places: np.ndarray
    ranks: np.ndarray
    indicators: np.ndarray

    @classmethod
    def of(
        cls, rows: Rows, centre: np.ndarray, spread: np.ndarray, isolation: np.ndarray | None
    ) -> "Situation":
        """Add what the size of an error may follow: the location and the covariates."""
        indicators = rows.centred_indicators[:, rows.features.common_classes]
        return cls(centre, spread, isolation, rows.places, rows.ranks, indicators)


@dataclass(frozen=True)
class Distribution:
    """Each row's values are ``centre + scale * shape``, with a shape that follows its rank."""

    centre: np.ndarray
    scale: np.ndarray
    rank: np.ndarray
    shapes: np.ndarray
    bounds: tuple[float, float]

    def __getitem__(self, rows: slice) -> "Distribution":
        return replace(self, centre=self.centre[rows], scale=self.scale[rows], rank=self.rank[rows])

    def at_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return values at normal scores: (k,) for all rows alike, or (n, k)."""
        row, row_part = _between(self.rank[:, None], _RANKS)
        column, column_part = _between(scores, _SCORES)

        def shape(row: np.ndarray) -> np.ndarray:
            below = self.shapes[row, column]
            return below + column_part * (self.shapes[row, column + 1] - below)

        lower = shape(row)
        return self.at_shapes(lower + row_part * (shape(row + 1) - lower))

    def at_shapes(self, shapes: np.ndarray) -> np.ndarray:
        """Return the values at some multiples of the scale."""
        return np.clip(self.centre[:, None] + self.scale[:, None] * shapes, *self.bounds)

    @property
    def deviation(self) -> np.ndarray:
        """The root mean square distance from the centre."""
        scores, weights = np.polynomial.hermite_e.hermegauss(12)
        return np.sqrt(
            (self.at_scores(scores) - self.centre[:, None]) ** 2 @ weights / weights.sum()
        )

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return shape (n, q)."""
        return self.at_scores(special.ndtri(levels))


def _between(values: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the evenly spaced knot below each value, and the way from it to the next."""
    position = np.clip((values - knots[0]) / (knots[1] - knots[0]), 0, len(knots) - 1)
    below = np.minimum(position.astype(np.intp), len(knots) - 2)
    return below, position - below


class Calibration:
    """The distribution of held-out errors, each divided by its local scale.

    That scale is the model's own spread, times what `ErrorSize` expects on top of it. The scaled
    errors of similar predictions then give the shape, so limits are skewed where the errors are.

    Parameters
    ----------
    observed, held_out : the samples, and their predictions. A sample may occur several times.
    bundles : rows that share their luck, and so count as one
    folds : rows that must not help to scale each other
    """

    def __init__(
        self,
        observed: np.ndarray,
        held_out: Situation,
        *,
        bundles: np.ndarray,
        folds: np.ndarray,
        weights: np.ndarray,
        bounds: tuple[float, float],
        adaptive: bool = True,
    ) -> None:
        self.bounds = bounds
        self.n_locations = len(np.unique(bundles))
        centre = np.clip(held_out.centre, *bounds)
        errors = observed - centre
        # A model that claims certainty somewhere must not get an infinite score there.
        self.min_spread = (
            max(0.05 * held_out.spread.mean(), np.quantile(held_out.spread, 0.02)) or 1
        )
        self.typical_spread = np.median(held_out.spread.clip(self.min_spread))
        self.centres = np.unique(np.quantile(centre, np.linspace(0, 1, 33)))
        # Blurred, or the ranks would climb in steps that show as rings on the map.
        blur = 0.1 * np.ptp(np.quantile(centre, [0.1, 0.9])) or 1e-300
        some = np.quantile(centre, np.linspace(0, 1, 200))
        ranks = special.ndtr((self.centres[:, None] - some).clip(-9 * blur, 9 * blur) / blur).mean(
            axis=1
        )
        self.ranks = (ranks - ranks[0]) / (np.ptp(ranks) or 1)
        self.scores = errors / held_out.spread.clip(self.min_spread)
        self.size: ErrorSize | None = None
        adaptive = adaptive and self.n_locations >= _MIN_TO_ADAPT and self.scores.any()
        # The rows of a bundle are not independent, but more than one.
        weights = weights / np.sqrt(np.bincount(bundles)[bundles]) / weights.mean()
        if adaptive:
            self.bumps = Bumps(held_out.places) if np.ptp(held_out.places, axis=0).any() else None
            self.isolations = (
                None
                if held_out.isolation is None
                else np.quantile(held_out.isolation, np.linspace(0.02, 1, 9))
            )
            self.floor = bounds[0] if np.isfinite(bounds[0]) else None
            self.size = ErrorSize(self._terms(held_out), np.abs(self.scores), weights, folds)
            self.scores = self.scores / self.size.held_out
        bandwidth = max(0.1, 30 / self.n_locations) if adaptive else np.inf
        rank = self._rank(centre)
        nearness = np.exp(-(((rank - _RANKS[:, None]) / bandwidth) ** 2) / 2)
        self.shapes = _shapes(self.scores, nearness * weights, self.n_locations / len(errors))
        self.shapes = _straightened(self.shapes, nearness @ weights)
        self.deviations = np.sqrt(np.average(self.shapes**2, 1, stats.norm.pdf(_SCORES)))

    def _rank(self, centre: np.ndarray) -> np.ndarray:
        return np.interp(centre, self.centres, self.ranks)

    def _terms(self, situation: Situation) -> list[np.ndarray]:
        centre = np.clip(situation.centre, *self.bounds)
        rank = self._rank(centre)
        low, high = self.centres[[0, -1]]
        if self.floor is None or high <= self.floor:
            level = rank[:, None] - 0.5
        else:  # errors tend to grow in proportion to an amount
            typical = self.centres.mean() - self.floor
            amount = np.clip(centre, low, 2 * high - low) - self.floor
            level = np.log(amount[:, None] / typical + 0.05)
        waves = np.cos(np.pi * _WAVES * rank.astype(np.float32)[:, None]) / _WAVES
        spread = np.log(situation.spread.clip(self.min_spread) / self.typical_spread)
        covariates = situation.ranks.clip(-2.5, 2.5)
        terms = [2 * level, waves, 2 * spread[:, None], covariates, (covariates**2 - 1) / 2]
        terms.append(2 * situation.indicators)
        if self.bumps is not None:
            terms.append(self.bumps(situation.places))
        if self.isolations is not None and situation.isolation is not None:
            logs = np.log(
                situation.isolation.clip(self.isolations[0], self.isolations[-1])
                / self.isolations[4]
            )
            terms.append(np.column_stack([logs, np.tanh(2 * logs)]))
        return terms

    def around(self, situation: Situation, novelty: np.ndarray | float) -> np.ndarray:
        """Return columns of centres, scales and ranks. `novelty` is a further deviation."""
        centre = np.clip(situation.centre, *self.bounds)
        scale = situation.spread.clip(self.min_spread)
        if self.size is not None:
            scale = scale * self.size(self._terms(situation))
        rank = self._rank(centre)
        deviation = np.interp(rank, _RANKS, self.deviations)
        scale = np.hypot(scale, novelty / np.where(deviation > 0, deviation, np.inf))
        return np.column_stack([centre, scale, rank])

    def distribution(self, columns: np.ndarray) -> Distribution:
        """Return the distribution of new measurements, from what `around` gave."""
        centre, scale, rank = columns.T
        return Distribution(centre, scale, rank, self.shapes, self.bounds)


def _straightened(shapes: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Let each quantile follow the rank along a gentle curve, and not from sample to sample."""
    curves = np.polynomial.polynomial.polyfit(_RANKS, shapes, 2, w=np.sqrt(support) + 1e-9)
    return np.sort(np.polynomial.polynomial.polyval(_RANKS, curves).T, axis=1)


def _shapes(scores: np.ndarray, weights: np.ndarray, independence: float) -> np.ndarray:
    """Tabulate the quantiles of one more score, for each row of weights.

    As in conformal prediction, the new score may lie beyond the known ones. Tails that are too thin
    for the samples to show are continued as Student's t.
    """
    order = np.argsort(scores)
    scores, levels = scores[order], special.ndtr(_SCORES)
    shapes = np.empty((len(weights), len(levels)))
    for shape, own in zip(shapes, weights[:, order], strict=True):
        count = max(independence * own.sum() ** 2 / (own @ own), 2)
        middles = (own.cumsum() - own / 2) / own.sum()
        shape[:] = np.interp((levels * (count + 1) - 0.5) / count, middles, scores)
        student = stats.t.ppf(levels, min(count, 8))
        deviation = np.sqrt(own @ scores**2 / own.sum())
        thinnest = 1.5 / (count + 1)
        for tail in (levels < min(thinnest, 0.4), levels > max(1 - thinnest, 0.6)):
            if tail.any():
                edge = np.flatnonzero(tail)[np.abs(_SCORES[tail]).argmin()]
                shape[tail] = shape[edge] + 0.85 * deviation * (student[tail] - student[edge])
    return shapes
