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
from sksoil._trees.growing import SmallForest
from sksoil.base import EncodesClassesMixin, Samples, steps
from sksoil.inspection import importance
from sksoil.kriging import OrdinaryKriging
from sksoil.model_selection import KNNDM, Evaluation, evaluate, make_folds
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


@dataclass(frozen=True)
class Target:
    """What was measured of one target. `suffix` ends the names of its bands in the map."""

    name: str
    suffix: str
    y: np.ndarray
    evaluation: Evaluation
    importances: pd.DataFrame

    def band(self, name: str) -> str:
        """Name one of this target's bands."""
        return name + self.suffix

    @property
    def held_out(self) -> pd.DataFrame:
        """The model's held-out predictions, indexed by the position in X."""
        table = self.evaluation.predictions.query("model == @OURS")
        return table.drop(columns="model").set_index("row").sort_index().dropna(axis=1, how="all")


@dataclass(frozen=True)
class Study:
    """A model's validation beside the baselines, all on the same folds."""

    model: Any
    X: pd.DataFrame
    groups: Any
    layout: Layout
    cv: Any
    splits: list[Split]
    knndm: KNNDM | None  # measures distances to the map, if X has locations
    coverage: float
    targets: list[Target]
    area: AreaOfApplicability | None
    frozen: bool = False

    @classmethod
    def run(
        cls,
        model: Any,
        X: pd.DataFrame,
        y: pd.DataFrame,
        domain: pd.DataFrame,
        *,
        cv: Any,
        coverage: float,
        random_state: int,
        n_jobs: int | None,
        groups: Any = None,
        coords: Coords = "auto",
        crs: Any = None,
    ) -> "Study":
        """Validate. A count or None as `cv` means kNNDM folds, if X has locations."""
        _refuse_constant(y)
        where: dict[str, Any] = {"coords": coords, "crs": crs}
        layout = Layout.of(X, **where)
        knndm = None if layout.coordinates is None else KNNDM(domain, **where)
        if knndm is not None and (cv is None or isinstance(cv, int)):
            cv = KNNDM(domain, cv or 5, random_state=random_state, **where)
        values = y.iloc[:, 0].to_numpy()
        samples = Samples.read(X, values, groups=groups, read_y=lambda y, _: y, **where)
        splits = make_folds(cv, samples, random_state=random_state)
        shared: dict[str, Any] = where | {"cv": splits, "groups": groups, "n_jobs": n_jobs}
        models = {OURS: model} | _baselines(model, X, layout, where)
        evaluation = evaluate(models, X, values, coverage=coverage, return_estimator=True, **shared)
        n_repeats = int(np.clip(_SHUFFLED_ROWS // X.size, 1, 5))
        importances = importance(
            evaluation.estimators[OURS],
            X,
            values,
            n_repeats=n_repeats,
            random_state=random_state,
            **shared,
        )
        targets = [Target(y.columns[0], "", values, evaluation, importances)]
        area = None
        covariates = layout.covariates(X)
        if (covariates.nunique() > 1).any() and not covariates.isna().any(axis=None):
            area = AreaOfApplicability(cv=splits, random_state=random_state, **where)
            area.fit(X, values, groups)
        return cls(model, X, groups, layout, cv, splits, knndm, coverage, targets, area)

    @property
    def classes(self) -> np.ndarray | None:
        """A classifier's classes."""
        return np.asarray(self.model.classes_) if is_classifier(self.model) else None

    @property
    def has_limits(self) -> bool:
        """Whether the model gives intervals."""
        return "lower" in self.targets[0].held_out

    @property
    def kriges(self) -> bool:
        """Whether the model has a variogram of its one target."""
        return any(hasattr(step, "variogram_") for step in steps(self.model))

    @property
    def numeric_covariates(self) -> pd.DataFrame:
        """The covariates that are numbers, and vary."""
        numbers = self.layout.covariates(self.X).select_dtypes("number")
        return numbers.loc[:, numbers.nunique() > 1]


def _refuse_constant(y: pd.DataFrame) -> None:
    for name, values in y.items():
        if values.nunique() < 2:
            raise ValueError(
                f"In {name}, all samples are {values.iloc[0]}, so there is nothing to map."
            )


def _baselines(model: Any, X: pd.DataFrame, layout: Layout, where: dict) -> dict[str, Any]:
    if is_classifier(model):
        return {"commonest class": DummyClassifier()}
    baselines = {"mean": DummyRegressor()}
    if layout.coordinates is not None:
        baselines["ordinary kriging"] = OrdinaryKriging(**where)
    if layout.covariates(X).shape[1]:
        baselines["random forest"] = _BaselineForest(layout)
    return baselines
