"""The measurements behind a report."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from sksoil._core.coordinates import Coords
from sksoil._core.encoding import Encoding
from sksoil._core.folds import Split
from sksoil._core.layout import Layout
from sksoil._core.models import EncodesClassesMixin
from sksoil._trees.growing import SmallForest
from sksoil.inspection import importance
from sksoil.kriging import OrdinaryKriging
from sksoil.model_selection import KNNDM, Evaluation, evaluate
from sksoil.model_selection._resolve import frozen_splits
from sksoil.uncertainty import AreaOfApplicability

OURS = "this map"
_SHUFFLED_ROWS = 200_000  # the most predictions that more repeats of the importances may take


class _BaselineForest(EncodesClassesMixin, RegressorMixin, BaseEstimator):
    """A plain random forest on the covariates."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        self.encoding_ = Encoding.of(self.layout.covariates(X), skip_unusable=True)
        values, rows = self.encoding_.matrix(X), np.arange(len(y))
        self.forest_ = SmallForest.grow(values, y, rows, 0, n_trees=200, min_leaf=3)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.forest_.predict(self.encoding_.matrix(X, warn=False))


@dataclass
class Study:
    """A model's validation beside the baselines, all on the same folds."""

    model: Any
    X: pd.DataFrame
    y: np.ndarray
    layout: Layout
    cv: Any
    splits: list[Split]
    distances: pd.DataFrame | None
    coverage: float
    evaluation: Evaluation
    importances: pd.DataFrame
    area: AreaOfApplicability | None

    @classmethod
    def run(
        cls,
        model: Any,
        X: pd.DataFrame,
        y: np.ndarray,
        domain: pd.DataFrame,
        cv: Any,
        groups: Any,
        coverage: float,
        coords: Coords,
        crs: Any,
        seed: int,
        n_jobs: int | None,
    ) -> "Study":
        """Validate. A count or None as `cv` means kNNDM folds, if X has locations."""
        if len(set(y)) < 2:
            raise ValueError(f"All samples have the value {y[0]}, so there is nothing to map.")
        layout, where = Layout.of(X, coords, crs), dict[str, Any](coords=coords, crs=crs)
        located, covariates = layout.coordinates is not None, layout.covariates(X)
        if located and (cv is None or isinstance(cv, int)):
            cv = KNNDM(domain, cv or 5, random_state=seed, **where)
        splits = frozen_splits(cv, X, y, layout.units(X, groups), groups, random_state=seed)
        distances = KNNDM(domain, **where).distances(X, groups, splits) if located else None
        models = {OURS: model, "commonest class": DummyClassifier()}
        if not is_classifier(model):
            models = {OURS: model, "mean": DummyRegressor()}
            models |= {"ordinary kriging": OrdinaryKriging(**where)} if located else {}
            models |= {"random forest": _BaselineForest(layout)} if covariates.shape[1] else {}
        shared = dict[str, Any](where, cv=splits, groups=groups, n_jobs=n_jobs)
        evaluation = evaluate(models, X, y, coverage=coverage, return_estimator=True, **shared)
        repeats = int(np.clip(_SHUFFLED_ROWS // X.size, 1, 5))
        fitted = evaluation.estimators[OURS]
        importances = importance(fitted, X, y, n_repeats=repeats, random_state=seed, **shared)
        area = None
        if (covariates.nunique() > 1).any() and not covariates.isna().any(axis=None):
            area = AreaOfApplicability(cv=splits, random_state=seed, **where).fit(X, y, groups)
        return cls(
            model, X, y, layout, cv, splits, distances, coverage, evaluation, importances, area
        )

    @property
    def held_out(self) -> pd.DataFrame:
        """The model's held-out predictions, indexed by the position in X."""
        table = self.evaluation.predictions.query("model == @OURS")
        return table.drop(columns="model").set_index("row").sort_index().dropna(axis=1, how="all")
