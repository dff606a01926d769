"""Sets of classes, calibrated on held-out probabilities."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from sksoil._calibration.sample_size import require_samples
from sksoil._core.coordinates import Coords
from sksoil._core.folds import Split
from sksoil._core.parameters import check_number
from sksoil._core.tables import (
    Table,
    read_classes,
    read_table,
)
from sksoil._core.weighting import outer_quantiles
from sksoil.base import (
    Forecast,
    Samples,
    SetMixin,
    forecast,
)
from sksoil.model_selection import make_folds
from sksoil.uncertainty._held_out import HoldsOut, each_row_once, forecast_test_rows


def _class_probabilities(fitted: Any, samples: Samples, split: Split) -> pd.DataFrame:
    probabilities = forecast_test_rows(fitted, samples, split).probabilities
    return pd.DataFrame(probabilities, columns=fitted.classes_)


class ConformalClassifier(SetMixin, ClassifierMixin, HoldsOut):
    """Give a classifier sets of classes that hold the true one as often as asked.

    A set has the classes whose probability passes a threshold from held-out samples (MAPIE's "lac"
    score), and always the most probable class. Coverage is an average over all classes, so a rare
    class may get less.

    Parameters
    ----------
    estimator : classifier, Pipeline or search with `predict_proba`
    domain : table of locations, optional
        Makes the folds those of :class:`~sksoil.model_selection.KNNDM`.
    cv, nested, coords, crs, random_state, n_jobs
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
        splits = make_folds(self.cv, samples, domain=self.domain, random_state=self.random_state)
        splits = each_row_once(splits)
        answers = self._fit_and_hold_out(samples, splits, _class_probabilities)
        self.classes_ = self.estimator_.classes_
        # A class that a fold never saw has probability 0 there.
        columns = pd.Index(self.classes_).union(pd.Index(np.unique(samples.y)), sort=False)
        probabilities = np.vstack(
            [table.reindex(columns=columns, fill_value=0.0) for table in answers]
        )
        tested = samples.take(np.concatenate([test for _, test in splits]))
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
