"""The models that SoilRegressor blends."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from sksoil._core.encoding import Encoding
from sksoil._core.folds import deal, splits_of
from sksoil._core.geometry import oblique, row_ids
from sksoil._gp.process import GaussianProcess
from sksoil._trees.growing import SmallForest
from sksoil.base import forecast
from sksoil.learners._base import Scaling

_N_ANGLES = 6
_KRIGING_FOLDS = 10
_SKEWED = 0.5


@dataclass(frozen=True)
class Rows:
    """Samples or cells: their coordinate columns, unit-free locations and encoded covariates."""

    coordinates: pd.DataFrame
    points: np.ndarray
    values: np.ndarray

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows(self.coordinates.iloc[rows], self.points[rows], self.values[rows])

    def without_covariates(self) -> "Rows":
        return replace(self, values=self.values[:, :0])


@dataclass(frozen=True)
class Training:
    """The samples. Each of `groups` is held out whole: the `bundles`, or `folds` of them."""

    rows: Rows
    y: np.ndarray
    bundles: np.ndarray
    folds: np.ndarray | None
    seed: int
    n_trees: int

    @property
    def groups(self) -> np.ndarray:
        return self.bundles if self.folds is None else self.folds

    def part(self, rows: np.ndarray) -> "Training":
        """Return some rows, for forests of as many trees as an out-of-bag estimate has."""
        bundles, n_trees = row_ids(self.bundles[rows]), self.n_trees // 3
        return Training(self.rows[rows], self.y[rows], bundles, None, self.seed, n_trees)


class Process:
    """A Gaussian process on the covariates' ranks or values, for y or its square root."""

    def __init__(
        self, data: Training, encoding: Encoding, kind: int, by_rank: bool, may_root: bool
    ) -> None:
        self.curves = {}
        for i in np.flatnonzero(encoding.is_numeric):
            column = data.rows.values[:, i]
            knots, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            # Either curve is flat beyond the samples, so that no cell is extrapolated far.
            if len(knots):
                self.curves[i] = (
                    (knots, counts.cumsum() - counts / 2) if by_rank else (knots[[0, -1]],) * 2
                )
        bent = pd.DataFrame(self._bent(data.rows.values))
        self.scaling = Scaling.of(bent.fillna(bent.mean()).fillna(0).to_numpy(), encoding)
        varies = np.ptp(data.y) > 1e-9 * data.y.max()
        self.rooted = may_root and data.y.min() >= 0 and varies and stats.skew(data.y) > _SKEWED
        y, sources = (
            np.sqrt(data.y) if self.rooted else data.y,
            row_ids(pd.Series(encoding.sources)),
        )
        self.process = GaussianProcess(
            kind, data.rows.points, self._inputs(data.rows), sources, y, data.groups
        )
        self.error_variance = np.mean((y - self.process.held_out) ** 2)
        self.held_out = self._mean(self.process.held_out)

    def _bent(self, values: np.ndarray) -> np.ndarray:
        values = values.copy(order="F")
        for i, curve in self.curves.items():
            values[:, i] = np.interp(values[:, i], *curve)
        return values

    def _inputs(self, rows: Rows) -> np.ndarray:
        return np.nan_to_num(self.scaling(self._bent(rows.values)))

    def _mean(self, found: np.ndarray) -> np.ndarray:
        return np.maximum(found, 0) ** 2 + self.error_variance if self.rooted else found

    def __call__(self, rows: Rows) -> np.ndarray:
        return self._mean(self.process(rows.points, self._inputs(rows)))


class Forest:
    """A random forest, which with `located` also splits on oblique coordinates."""

    def __init__(self, data: Training, located: bool, random_cuts: bool = False) -> None:
        self.located, features = located, self._features(data.rows, located)
        n, width = features.shape
        self.forest = SmallForest.grow(
            features,
            data.y,
            data.bundles,
            data.seed,
            n_trees=data.n_trees,
            # In a large survey, single samples as leaves would spread each outlier over its area.
            min_leaf=max(1 if located else 3, round((n / 700) ** 0.5)),
            n_tried=min(width, 30 + width // 3) if random_cuts else None,
            random_cuts=random_cuts,
        )
        found = self.forest.out_of_bag(features, data.bundles)
        self.out_of_bag = np.where(np.isnan(found), data.y.mean(), found)
        self.held_out = self.out_of_bag.copy()
        for train, test in [] if data.folds is None or not located else splits_of(data.folds):
            self.held_out[test] = Forest(data.part(train), located, random_cuts)(data.rows[test])

    @staticmethod
    def _features(rows: Rows, located: bool) -> np.ndarray:
        columns = [rows.values, oblique(rows.points, _N_ANGLES * located)]
        if not located and not rows.values.shape[1]:
            columns = [np.zeros((len(rows.values), 1))]
        return np.hstack(columns, dtype=np.float32)

    def __call__(self, rows: Rows) -> np.ndarray:
        return self.forest.predict(self._features(rows, self.located))


class KrigedForest:
    """A forest on the covariates, plus its kriged out-of-bag residuals.

    Attributes
    ----------
    held_out_std : the kriging deviation that goes with `held_out`
    """

    def __init__(self, data: Training, kriging: Any, validate: bool = True) -> None:
        self.forest = Forest(replace(data, folds=None), located=False)
        residuals, places = data.y - self.forest.out_of_bag, data.rows.coordinates
        self.kriging = clone(kriging).fit(places, residuals)
        if not validate:
            return
        fixed = clone(kriging).set_params(variogram=self.kriging.variogram_)
        self.held_out, self.held_out_std = np.empty((2, len(residuals)))
        folds = deal(data.bundles, _KRIGING_FOLDS, data.seed) if data.folds is None else data.folds
        for train, test in splits_of(folds):
            if data.folds is None:
                fixed.fit(places.iloc[train], residuals[train])
                mean, std = fixed.predict(places.iloc[test], return_std=True)
                mean += self.forest.out_of_bag[test]
            else:
                mean, std = KrigedForest(data.part(train), fixed, False).answer(
                    data.rows[test], True
                )
            self.held_out[test], self.held_out_std[test] = mean, std

    def answer(self, rows: Rows, spread: bool) -> tuple[np.ndarray, Any]:
        """Return the prediction and, with `spread`, the kriging deviation."""
        residual = forecast(self.kriging, rows.coordinates, uncertainty=spread)
        return self.forest(rows) + residual.prediction, residual.std


class Kriging(KrigedForest):
    """Ordinary kriging: the same without covariates, where the forest is a constant."""

    def __init__(self, data: Training, kriging: Any) -> None:
        super().__init__(replace(data, rows=data.rows.without_covariates()), kriging)

    def __call__(self, rows: Rows) -> np.ndarray:
        return self.answer(rows.without_covariates(), spread=False)[0]
