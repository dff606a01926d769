"""The simple methods that a map is compared with. A large survey adds little to their cost."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.multioutput import MultiOutputRegressor

from sksoil._core.coordinates import Coords
from sksoil._core.layout import Layout
from sksoil._trees.growing import SmallForest
from sksoil.base import EncodesClassesMixin, Encoding, Samples, WeightsMixin
from sksoil.kriging import OrdinaryKriging, Variogram

_ROWS_IN_TREES = 200_000  # over all trees of the forest
_VARIOGRAM_ROWS = 1000


class _Forest(EncodesClassesMixin, WeightsMixin, RegressorMixin, BaseEstimator):
    """A plain random forest on the covariates."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def fit(self, X: pd.DataFrame, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        self.encoding_ = Encoding.of(self.layout.covariates(X), skip_unusable=True)
        self.forest_ = SmallForest.grow(
            self.encoding_.matrix(X),
            np.ascontiguousarray(y),
            np.arange(len(y)),
            seed=0,
            n_trees=int(np.clip(_ROWS_IN_TREES // len(y), 30, 200)),
            min_leaf=3,
            weights=1.0 if sample_weight is None else sample_weight / sample_weight.mean(),
        )
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.forest_.predict(self.encoding_.matrix(X, warn=False))


class _Kriging(OrdinaryKriging):
    """Kriges with all samples, but fits the variogram of a large survey to some of them."""

    def fit(
        self, X: pd.DataFrame, y: Any, error_variance: Any = None, sample_weight: Any = None
    ) -> Self:
        if len(y) > _VARIOGRAM_ROWS:
            rows = np.random.default_rng(0).choice(len(y), _VARIOGRAM_ROWS, replace=False)
            weights = None if sample_weight is None else sample_weight[rows]
            self.variogram = _exponential(X.iloc[rows], y[rows], weights, self.coords, self.crs)
        return super().fit(X, y, error_variance, sample_weight)


def _exponential(
    X: pd.DataFrame, y: np.ndarray, weights: np.ndarray | None, coords: Coords, crs: Any
) -> Variogram:
    # With few neighbours, no time goes into equations that will not be used.
    kriging = OrdinaryKriging("exponential", n_neighbors=8, coords=coords, crs=crs)
    return kriging.fit(X, y, sample_weight=weights).variogram_


def baselines(model: Any, samples: Samples, where: dict[str, Any]) -> dict[str, Any]:
    """Return, by name, those that suit a model and its samples."""
    if is_classifier(model):
        return {"commonest class": DummyClassifier()}
    methods = {"mean": DummyRegressor()}
    if samples.layout.coordinates is not None:
        methods["ordinary kriging"] = _Kriging(**where)
    if samples.layout.covariates(samples.frame).shape[1]:
        methods["random forest"] = _Forest(samples.layout)
    if samples.targets:
        return {name: MultiOutputRegressor(method) for name, method in methods.items()}
    return methods
