"""Intervals for any regressor, calibrated on its held-out errors."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags

from sksoil._calibration.limits import Calibration, Distribution, Situation
from sksoil._calibration.novelty import Novelty
from sksoil._calibration.sample_size import MODEL_BASED_COVERAGE, require_samples
from sksoil._calibration.textbook import conformal_quantiles
from sksoil._core.bounds import read_bounds
from sksoil._core.coordinates import Coords
from sksoil._core.folds import Split, deal, splits_of
from sksoil._core.parallel import by_chunk
from sksoil._core.tables import (
    Table,
    read_table,
    read_targets,
)
from sksoil._gp.features import Features, Rows
from sksoil.base import (
    Description,
    Forecast,
    QuantileMixin,
    Samples,
    describe,
    forecast,
)
from sksoil.model_selection import KNNDM, make_folds
from sksoil.uncertainty._held_out import HoldsOut, each_row_once, forecast_test_rows

_MOST_SCALING_FOLDS = 10
_ENOUGH = 20  # locations, for that coverage without it


def _held_out_centres(fitted: Any, samples: Samples, split: Split) -> np.ndarray:
    return _centres_and_spreads(forecast_test_rows(fitted, samples, split))


def _centres_and_spreads(result: Forecast) -> np.ndarray:
    """Return shape (n_targets, 2, n). A model that states no uncertainty has a spread of 1."""
    spread = result.std
    if spread is None and result.quantiles is not None:
        spread = np.ptp(result.interval(0.68), axis=-1) / 2
    centres = result.prediction.reshape(len(result.prediction), -1)
    spreads = np.ones(centres.shape) if spread is None else spread.reshape(centres.shape)
    return np.stack([centres.T, spreads.T], axis=1)


def _fold_numbers(splits: list[Split], n_rows: int) -> np.ndarray:
    folds = np.zeros(n_rows, dtype=np.intp)
    for fold, (_, test) in enumerate(splits):
        folds[test] = fold
    return folds


class ConformalRegressor(QuantileMixin, RegressorMixin, HoldsOut):
    """Give any regressor intervals that are calibrated on its held-out errors.

    The prediction is that of the estimator, fitted to all samples. The width at a place is the
    estimator's own deviation there, if it has one, times the error that similar held-out samples
    had. Limits may be asymmetric. Those of several targets have the shape (n, n_targets, 2). See
    :doc:`/uncertainty`, and measure the coverage with :func:`~sksoil.model_selection.evaluate`.

    Parameters
    ----------
    estimator : regressor, Pipeline or search
        One inside :class:`~sklearn.frozen.FrozenEstimator` is only calibrated, and must not have
        seen these samples.
    cv : splitter, int or list of splits, optional
        By default five random folds and, if the samples are clustered, five of whole clusters too.
        The replicates of a test row are never trained on.
    domain : table of locations, optional
        Where the map will be used, which tells whether the samples are clustered; by default their
        convex hull.
    adaptive : bool, default=True
        Whether the widths follow the prediction, the location and the covariates. With False and
        no weights, the limits are those of textbook conformal prediction.
    bounds : "auto", (float, float) or None, default="auto"
        The possible values, such as (0, 100); either may be None. "auto" allows nothing negative
        if no sample is.
    nested : bool, default=False
        Whether a search is repeated in every fold. By default it runs once, and the winner is
        calibrated.
    coords, crs
        See :ref:`coordinates`. By default the estimator's. X needs no coordinates.
    random_state : int, RandomState or None
        Seeds the folds, and an estimator that has no seed of its own.
    n_jobs : int, optional
        Processes for the folds.

    Attributes
    ----------
    estimator_ : the fitted estimator
    conformity_scores_ : ndarray
        The held-out errors, each divided by its local scale.
    n_calibration_ : int
        The separate locations behind them. With fewer than 20, a 90% interval rests on Student's t
        distribution. A 95% interval needs 40, and a 99% interval 200.

    Examples
    --------
    >>> from sksoil import UniversalKriging
    >>> from sksoil.datasets import load_meuse
    >>> meuse, columns = load_meuse(), ["x", "y", "dist"]
    >>> model = ConformalRegressor(UniversalKriging())
    >>> model = model.fit(meuse.samples[columns], meuse.samples["zinc"])
    >>> bool(model.predict_interval(meuse.grid[columns]).min() >= 0)
    True
    """

    def __init__(
        self,
        estimator: Any,
        cv: Any = None,
        *,
        domain: Table = None,
        adaptive: bool = True,
        bounds: Any = "auto",
        nested: bool = False,
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.domain = domain
        self.adaptive = adaptive
        self.bounds = bounds
        self.nested = nested
        self.coords = coords
        self.crs = crs
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit and calibrate. A group's rows stay together; `params` go to the estimator."""
        samples = self.read_samples(
            X, y, groups, sample_weight, params, read_y=read_targets, cv=self.cv
        )
        targets = samples.y.reshape(len(samples), -1).T
        bounds = [read_bounds(self.bounds, target) for target in targets]
        self.features_ = Features(
            samples.layout.covariates(samples.frame), self._locations(samples.frame), strict=False
        )
        rows = self._rows(samples.frame)
        hold_outs, isolation = self._hold_outs(samples)
        splits = [split for own in hold_outs for split in own]
        answers = self._fit_and_hold_out(samples, splits, _held_out_centres)
        tested = np.concatenate([test for _, test in splits])
        self.follows_isolation_ = isolation is not None
        bundles = samples.bundles()
        # Under spatial folds, a sample's own cluster would give its error away.
        folds = deal(bundles, _MOST_SCALING_FOLDS, self.random_state)
        is_spatial = len(hold_outs) > 1 or not isinstance(self.cv, Integral | None)
        if is_spatial and 1 < len(hold_outs[-1]) <= _MOST_SCALING_FOLDS:
            folds = _fold_numbers(hold_outs[-1], len(samples))
        weights = np.ones(len(samples)) if samples.weights is None else samples.weights
        self.calibrations_ = [
            Calibration(
                target[tested],
                Situation.of(rows[tested], centre, spread, isolation),
                bundles=bundles[tested],
                folds=folds[tested],
                weights=weights[tested],
                bounds=limits,
                adaptive=self.adaptive,
            )
            for target, limits, (centre, spread) in zip(
                targets, bounds, np.concatenate(answers, axis=2), strict=True
            )
        ]
        self.novelties_ = [Novelty(rows.numbers, target) for target in targets]
        self.conformity_scores_ = self._joined([own.scores for own in self.calibrations_])
        return self

    def _locations(self, frame: pd.DataFrame) -> np.ndarray:
        located = self.samples_.layout.coordinates
        return np.zeros((len(frame), 2)) if located is None else located.locate(frame)

    def _rows(self, frame: pd.DataFrame) -> Rows:
        return self.features_(frame, self._locations(frame), None)

    def _hold_outs(self, samples: Samples) -> tuple[list[list[Split]], np.ndarray | None]:
        """Return the splits of each way to hold out, and their test rows' isolation if it counts.

        Random folds show the errors near the samples, and whole clusters those far from them.
        """
        located = samples.layout.coordinates
        is_given = not isinstance(self.cv, Integral | None)
        if located is None or is_given or isinstance(self.estimator, FrozenEstimator):
            splits = make_folds(
                self.cv, samples, domain=self.domain, random_state=self.random_state
            )
            return [each_row_once(splits)], None
        near = make_folds(self.cv, samples, random_state=self.random_state)
        ways = [_fold_numbers(near, len(samples))]
        splitter = KNNDM(self.domain, len(near), coords=located.as_option(), crs=located.crs)
        if (far := splitter.cluster_folds(samples.frame, samples.bundles())) is not None:
            ways.append(far)
        isolation = [
            self.features_.isolation.held_out(folds)[np.argsort(folds, kind="stable")]
            for folds in ways
        ]
        return [splits_of(folds) for folds in ways], np.concatenate(isolation)

    def _joined(self, per_target: list[np.ndarray]) -> np.ndarray:
        return per_target[0] if self.samples_.y.ndim == 1 else np.stack(per_target, axis=1)

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        frame = read_table(self, X, reset=False)
        inner = forecast(self.estimator_, X, uncertainty=uncertainty)
        found = _centres_and_spreads(inner if uncertainty else Forecast(inner.prediction))
        pairs = zip(self.calibrations_, found, strict=True)
        prediction = self._joined([np.clip(centre, *own.bounds) for own, (centre, _) in pairs])
        if not uncertainty:
            return Forecast(prediction, bands=inner.bands)
        rows = self._rows(frame)
        distributions = [self._distribution(rows, target, *own) for target, own in enumerate(found)]

        def quantiles(levels: np.ndarray) -> np.ndarray:
            coverage = np.abs(2 * levels - 1).max().round(12)
            if coverage > MODEL_BASED_COVERAGE:
                require_samples(self.n_calibration_, (1 - coverage) / 2, coverage)
            if self.adaptive or self.samples_.weights is not None or self.n_calibration_ < _ENOUGH:
                return self._joined([own.quantiles(levels) for own in distributions])
            shifts = [conformal_quantiles(own.scores, levels) for own in self.calibrations_]
            return self._joined(list(map(Distribution.at_shapes, distributions, shifts)))

        return Forecast(prediction, quantiles, bands=inner.bands)

    def _distribution(
        self, rows: Rows, target: int, centre: np.ndarray, spread: np.ndarray
    ) -> Distribution:
        calibration = self.calibrations_[target]

        def around(part: slice) -> np.ndarray:
            some = rows[part]
            isolation = some.isolation if self.follows_isolation_ else None
            situation = Situation.of(some, centre[part], spread[part], isolation)
            novelty = self.novelties_[target](some.numbers) if self.adaptive else 0.0
            return calibration.around(situation, novelty)

        return calibration.distribution(by_chunk(around, len(rows), 2**15, None))

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        lows, highs = zip(*(own.bounds for own in self.calibrations_), strict=True)
        error = describe(self.estimator_).zone_error
        description = super().describe()
        return description.stating(
            bounds=(min(lows), max(highs)),
            zone_error=error and (lambda X, weights: error(X, weights * self._widening(X))),
        )

    def _widening(self, X: Table) -> np.ndarray:
        """Return how much wider the calibration makes the estimator's own limits."""
        ours, own = (
            np.ptp(forecast(model, X, uncertainty=True).interval(MODEL_BASED_COVERAGE), axis=1)
            for model in (self, self.estimator_)
        )
        return ours / own.clip(0.05 * own.mean() or 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator).target_tags
        tags.target_tags.multi_output = inner.multi_output
        tags.target_tags.single_output = inner.single_output
        return tags
