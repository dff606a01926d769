"""Conformal prediction: intervals and class sets calibrated on held-out errors."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin

from sksoil._calibration.quantiles import Calibration, read_bounds, require_samples
from sksoil._core.coordinates import Coords
from sksoil._core.forecast import Forecast, ForecastMixin, forecast
from sksoil._core.geometry import row_ids
from sksoil._core.models import final_step, last_step, seeded_clone
from sksoil._core.parameters import check_number
from sksoil._core.refitting import fit_rows, in_parallel, tuned
from sksoil._core.tables import Table, read_classes, read_table, read_target, take_rows
from sksoil._core.wrapper import Wrapper
from sksoil._trees.packing import fast_predict, fast_predict_proba
from sksoil.model_selection._resolve import frozen_splits

_MAX_DIFFICULTY_FOLDS = 10


def _answer_fold(
    answer: Callable,
    model: Any,
    X: Table,
    y: np.ndarray,
    params: dict,
    train: np.ndarray,
    test: np.ndarray,
) -> Any:
    return answer(fit_rows(model, X, y, params, train), take_rows(X, test))


class _Conformal(Wrapper):
    """Fits the final model, and collects one held-out answer per sample."""

    cv: Any
    domain: Table
    nested: bool
    random_state: Any
    n_jobs: int | None

    def _fit_and_hold_out(
        self, X: Table, frame: pd.DataFrame, y: np.ndarray, params: dict, answer: Callable
    ) -> tuple[list[Any], list[np.ndarray], np.ndarray]:
        """Return each fold's answers and test rows, and the units of all rows."""
        coords, crs = self._locating_options()
        units = self.layout_.units(frame, params["groups"])
        options = {
            "domain": self.domain,
            "coords": coords,
            "crs": crs,
            "random_state": self.random_state,
        }
        tested, splits = np.zeros(len(y), dtype=bool), []
        for train, test in frozen_splits(self.cv, X, y, units, params["groups"], **options):
            # A second error of the same row would pose as a second sample.
            if len(fresh := test[~tested[test]]):
                tested[fresh] = True
                splits.append((train, fresh))
        self.n_calibration_ = len(np.unique(units[tested]))

        model = seeded_clone(self.estimator, self.random_state)
        self.estimator_ = fit_rows(model, X, y, params)
        model = model if self.nested else tuned(self.estimator_)
        tasks = ((answer, model, X, y, params, *split) for split in splits)
        answers = list(in_parallel(_answer_fold, tasks, len(splits), "Calibrating", self.n_jobs))
        return answers, [test for _, test in splits], units


def _prediction_and_spread(model: Any, X: Table) -> np.ndarray:
    """Return two columns. A model that states no uncertainty has a spread of 1."""
    return _with_spread(forecast(model, X, spread=True))


def _with_spread(result: Forecast) -> np.ndarray:
    spread = result.std
    if spread is None and result.quantiles is not None:
        spread = np.ptp(result.interval(0.68), axis=1) / 2
    prediction = result.prediction.ravel()
    return np.column_stack([prediction, np.ones(len(prediction)) if spread is None else spread])


class ConformalRegressor(ForecastMixin, RegressorMixin, _Conformal):
    """Give any regressor intervals that are calibrated on its held-out errors.

    The prediction is that of the estimator, fitted to all samples. The width at a place is the
    estimator's own deviation there, if it has one, times the error that a small forest expects
    there. Each tail is calibrated on its own, so limits may be asymmetric.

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

    def fit(self, X: Table, y: ArrayLike, groups: ArrayLike | None = None, **params: Any) -> Self:
        """Fit and calibrate. A group's rows stay together; `params` go to the estimator."""
        frame = self._read_fit(X)
        target = read_target(y, len(frame))
        self.samples_, self.bounds_ = (frame, target), read_bounds(self.bounds, target)
        answers, tests, units = self._fit_and_hold_out(
            X, frame, target, params | {"groups": groups}, _prediction_and_spread
        )
        rows, (prediction, spread) = np.concatenate(tests), np.vstack(answers).T
        self.calibration_ = Calibration(
            target[rows], prediction, spread, self.bounds_, self.n_calibration_
        )
        if self.adaptive:
            apart = row_ids(units[rows])
            # Under spatial folds, a sample's own cluster would give its error away.
            spatial = self.cv is not None or self.domain is not None
            if spatial and 1 < len(tests) <= _MAX_DIFFICULTY_FOLDS:
                apart = np.arange(len(tests)).repeat(list(map(len, tests)))
            self.calibration_.adapt(
                self.layout_, frame.iloc[rows], prediction, apart, self.random_state
            )
        self.conformity_scores_ = self.calibration_.scores
        return self

    def _forecast(self, X: Table, spread: bool) -> Forecast:
        frame = read_table(self, X, reset=False)
        inner = forecast(self.estimator_, X, spread=spread)
        quantiles = self.calibration_.around(frame, *_with_spread(inner).T) if spread else None
        prediction = np.clip(inner.prediction.ravel(), *self.bounds_)
        return Forecast(prediction, quantiles, parts=inner.parts)

    def _zone_error(self) -> Callable[..., float] | None:
        error = getattr(final_step(self.estimator_), "_zone_error", lambda: None)()
        return error and (lambda X, weights: error(last_step(self.estimator_, X)[1], weights))


def _class_probabilities(model: Any, X: Table) -> pd.DataFrame:
    return pd.DataFrame(fast_predict_proba(model, X), columns=model.classes_)


class ConformalClassifier(ClassifierMixin, _Conformal):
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

    def fit(self, X: Table, y: ArrayLike, groups: ArrayLike | None = None, **params: Any) -> Self:
        """Fit and calibrate. A group's rows stay together; `params` go to the estimator."""
        from mapie.conformity_scores import LACConformityScore

        if not hasattr(self.estimator, "predict_proba"):
            raise ValueError(f"estimator must have predict_proba; got {self.estimator!r}.")
        frame = self._read_fit(X)
        target = read_classes(y, len(frame))
        answers, tests, _ = self._fit_and_hold_out(
            X, frame, target, params | {"groups": groups}, _class_probabilities
        )
        self.classes_ = self.estimator_.classes_
        # A class that a fold never saw has probability 0 there.
        columns = pd.Index(self.classes_).union(pd.Index(np.unique(target)), sort=False)
        probabilities = np.vstack(
            [table.reindex(columns=columns, fill_value=0.0) for table in answers]
        )
        observed = target[np.concatenate(tests)]
        self.conformity_scores_ = LACConformityScore().get_conformity_scores(
            observed, probabilities, columns.get_indexer(observed)
        )[:, 0]
        return self

    def predict(self, X: Table) -> np.ndarray:
        """Return the estimator's class."""
        read_table(self, X, reset=False)
        return fast_predict(self.estimator_, X)

    def predict_proba(self, X: Table) -> np.ndarray:
        """Return the estimator's probabilities."""
        read_table(self, X, reset=False)
        return fast_predict_proba(self.estimator_, X)

    def predict_set(self, X: Table, coverage: float = 0.9) -> np.ndarray:
        """Return whether each of `classes_` is in each row's set, shape (n, n_classes)."""
        from mapie.conformity_scores import LACConformityScore

        check_number("coverage", coverage, above=0, below=1)
        probabilities = self.predict_proba(X)
        require_samples(self.n_calibration_, 1 - coverage, coverage)
        threshold = LACConformityScore().get_conformity_score_quantiles(
            self.conformity_scores_, np.array([1 - coverage + 1e-10]), "prefit"
        )
        most_probable = probabilities == probabilities.max(axis=1, keepdims=True)
        return (1 - probabilities <= threshold + 1e-12) | most_probable
