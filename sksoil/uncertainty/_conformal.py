"""Conformal prediction: intervals and class sets calibrated on held-out errors."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, get_tags

from sksoil._calibration.quantiles import Calibration, require_samples
from sksoil._core.bounds import read_bounds
from sksoil._core.coordinates import Coords
from sksoil._core.folds import Split
from sksoil._core.geometry import row_ids
from sksoil._core.parameters import check_number
from sksoil._core.tables import (
    Table,
    read_classes,
    read_table,
    read_targets,
    take_rows,
)
from sksoil._core.weighting import outer_quantiles
from sksoil.base import (
    Description,
    Forecast,
    QuantileMixin,
    Samples,
    SetMixin,
    Wrapper,
    describe,
    fit_copy,
    forecast,
    held_out,
    seeded_clone,
    tuned,
)
from sksoil.model_selection import make_folds

_MAX_DIFFICULTY_FOLDS = 10


class _Conformal(Wrapper):
    """Fits the final model, and collects one held-out answer per sample."""

    cv: Any
    domain: Table
    nested: bool
    random_state: Any
    n_jobs: int | None

    def _fit_and_hold_out(self, samples: Samples, ask: Callable) -> tuple[list, list[np.ndarray]]:
        """Return each fold's answer, and its test rows."""
        tested = np.zeros(len(samples), dtype=bool)
        splits = []
        for train, test in make_folds(
            self.cv, samples, domain=self.domain, random_state=self.random_state
        ):
            # A second error of the same row would pose as a second sample.
            if len(fresh := test[~tested[test]]):
                tested[fresh] = True
                splits.append((train, fresh))
        self.n_calibration_ = len(np.unique(samples.bundles()[tested]))

        model = seeded_clone(self.estimator, self.random_state)
        self.estimator_ = fit_copy(model, samples)
        model = model if self.nested else tuned(self.estimator_)
        answers = held_out(model, samples, splits, ask, n_jobs=self.n_jobs, label="Calibrating")
        return answers, [test for _, test in splits]


def _test_forecast(fitted: Any, samples: Samples, split: Split) -> Forecast:
    return forecast(fitted, take_rows(samples.X, split[1]), uncertainty=True)


def _held_out_centres(fitted: Any, samples: Samples, split: Split) -> np.ndarray:
    return _centres_and_spreads(_test_forecast(fitted, samples, split))


def _centres_and_spreads(result: Forecast) -> np.ndarray:
    """Return shape (n_targets, 2, n). A model that states no uncertainty has a spread of 1."""
    spread = result.std
    if spread is None and result.quantiles is not None:
        spread = np.ptp(result.interval(0.68), axis=-1) / 2
    centres = result.prediction.reshape(len(result.prediction), -1)
    spreads = np.ones(centres.shape) if spread is None else spread.reshape(centres.shape)
    return np.stack([centres.T, spreads.T], axis=1)


class ConformalRegressor(QuantileMixin, RegressorMixin, _Conformal):
    """Give any regressor intervals that are calibrated on its held-out errors.

    The prediction is that of the estimator, fitted to all samples. The width at a place is the
    estimator's own deviation there, if it has one, times the error that a small forest expects
    there. Each tail is calibrated on its own, so limits may be asymmetric. So is each of several
    targets, whose limits have the shape (n, n_targets, 2).

    Coverage holds where the map is like the held-out samples. If the samples are clustered, give a
    `domain`, and in any case measure it with :func:`~sksoil.model_selection.evaluate`.

    Parameters
    ----------
    estimator : regressor, Pipeline or search
        One inside :class:`~sklearn.frozen.FrozenEstimator` is only calibrated, and must not have
        seen these samples.
    cv : splitter, int or list of splits, optional
        By default five random folds. The replicates of a test row are never trained on.
    domain : table of locations, optional
        Makes the folds those of :class:`~sksoil.model_selection.KNNDM`.
    adaptive : bool, default=True
        Whether the small forest shapes the widths.
    bounds : "auto", (float, float) or None, default="auto"
        The possible values, such as (0, 100); either may be None. "auto" allows nothing negative
        if no sample is.
    nested : bool, default=False
        Whether a search is repeated in every fold. By default it runs once, and the winner is
        calibrated.
    coords, crs
        See :ref:`coordinates`. By default the estimator's. X needs no coordinates.
    random_state : int, RandomState or None
        Seeds the folds, the small forest, and an estimator that has no seed of its own.
    n_jobs : int, optional
        Processes for the folds.

    Attributes
    ----------
    estimator_ : the fitted estimator
    conformity_scores_ : ndarray
        The held-out errors, each divided by its local scale.
    n_calibration_ : int
        The separate locations behind them. A 90% interval needs 20, and a 99% interval 200.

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
        answers, tests = self._fit_and_hold_out(samples, _held_out_centres)
        rows = np.concatenate(tests)
        tested = samples.take(rows)
        apart = row_ids(samples.bundles()[rows])
        # Under spatial folds, a sample's own cluster would give its error away.
        spatial = self.cv is not None or self.domain is not None
        if spatial and 1 < len(tests) <= _MAX_DIFFICULTY_FOLDS:
            apart = np.arange(len(tests)).repeat(list(map(len, tests)))
        self.calibrations_ = []
        for target, limits, (centre, spread) in zip(
            targets, bounds, np.concatenate(answers, axis=2), strict=True
        ):
            calibration = Calibration(
                target[rows], centre, spread, limits, self.n_calibration_, weights=tested.weights
            )
            if self.adaptive:
                calibration.adapt(samples.layout, tested.frame, centre, apart, self.random_state)
            self.calibrations_.append(calibration)
        self.conformity_scores_ = self._joined([own.scores for own in self.calibrations_])
        return self

    def _joined(self, per_target: list[np.ndarray]) -> np.ndarray:
        return per_target[0] if self.samples_.y.ndim == 1 else np.stack(per_target, axis=1)

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        frame = read_table(self, X, reset=False)
        inner = forecast(self.estimator_, X, uncertainty=uncertainty)
        found = _centres_and_spreads(inner if uncertainty else Forecast(inner.prediction))
        pairs = list(zip(self.calibrations_, found, strict=True))
        prediction = self._joined([np.clip(centre, *own.bounds) for own, (centre, _) in pairs])
        if not uncertainty:
            return Forecast(prediction, bands=inner.bands)
        functions = [own.around(frame, *answer) for own, answer in pairs]

        def quantiles(levels: np.ndarray) -> np.ndarray:
            return self._joined([function(levels) for function in functions])

        return Forecast(prediction, quantiles, bands=inner.bands)

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        lows, highs = zip(*(own.bounds for own in self.calibrations_), strict=True)
        zone_error = describe(self.estimator_).zone_error
        return super().describe().stating(bounds=(min(lows), max(highs)), zone_error=zone_error)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator).target_tags
        tags.target_tags.multi_output = inner.multi_output
        tags.target_tags.single_output = inner.single_output
        return tags


def _class_probabilities(fitted: Any, samples: Samples, split: Split) -> pd.DataFrame:
    probabilities = _test_forecast(fitted, samples, split).probabilities
    return pd.DataFrame(probabilities, columns=fitted.classes_)


class ConformalClassifier(SetMixin, ClassifierMixin, _Conformal):
    """Give a classifier sets of classes that hold the true one as often as asked.

    A set has the classes whose probability passes a threshold from held-out samples (MAPIE's "lac"
    score), and always the most probable class. Coverage is an average over all classes, so a rare
    class may get less.

    Parameters
    ----------
    estimator : classifier, Pipeline or search with `predict_proba`
    cv, domain, nested, coords, crs, random_state, n_jobs
        As for :class:`ConformalRegressor`.

    Attributes
    ----------
    estimator_, classes_, conformity_scores_, n_calibration_
    """

    def __init__(
        self,
        estimator: Any,
        cv: Any = None,
        *,
        domain: Table = None,
        nested: bool = False,
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.domain = domain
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
        from mapie.conformity_scores import LACConformityScore

        if not hasattr(self.estimator, "predict_proba"):
            raise ValueError(f"estimator must have predict_proba; got {self.estimator!r}.")
        samples = self.read_samples(
            X, y, groups, sample_weight, params, read_y=read_classes, cv=self.cv
        )
        answers, tests = self._fit_and_hold_out(samples, _class_probabilities)
        self.classes_ = self.estimator_.classes_
        # A class that a fold never saw has probability 0 there.
        columns = pd.Index(self.classes_).union(pd.Index(np.unique(samples.y)), sort=False)
        probabilities = np.vstack(
            [table.reindex(columns=columns, fill_value=0.0) for table in answers]
        )
        tested = samples.take(np.concatenate(tests))
        self.score_weights_ = tested.weights
        self.conformity_scores_ = LACConformityScore().get_conformity_scores(
            tested.y, probabilities, columns.get_indexer(tested.y)
        )[:, 0]
        return self

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer as the estimator does, and add the sets."""
        read_table(self, X, reset=False)
        inner = forecast(self.estimator_, X, uncertainty=uncertainty)
        return replace(
            inner, sets=partial(self._sets, inner.probabilities) if uncertainty else None
        )

    def _sets(self, probabilities: Any, coverage: float) -> np.ndarray:
        from mapie.conformity_scores import LACConformityScore

        check_number("coverage", coverage, above=0, below=1)
        require_samples(self.n_calibration_, 1 - coverage, coverage)
        scores, level = self.conformity_scores_, np.array([coverage])
        if self.score_weights_ is None:
            miss = 1 - level + 1e-10
            threshold = LACConformityScore().get_conformity_score_quantiles(scores, miss, "prefit")
        else:  # MAPIE takes no weights
            threshold = outer_quantiles(scores, level, self.score_weights_)
        most_probable = probabilities == probabilities.max(axis=1, keepdims=True)
        return (1 - probabilities <= threshold + 1e-12) | most_probable
