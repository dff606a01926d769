"""Where the covariates resemble those of the samples."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_numeric_dtype
from scipy.spatial import KDTree, distance
from sklearn.base import BaseEstimator

from sksoil._core.coordinates import Coords
from sksoil._core.encoding import Encoding
from sksoil._core.parallel import by_chunk
from sksoil._core.parameters import listing
from sksoil._core.replicates import distinct_rows
from sksoil._core.tables import Table, read_table, read_target
from sksoil._trees.packing import default_forest
from sksoil.base import (
    CoordinatesMixin,
    Description,
    Forecast,
    ForecastMixin,
    GroupsMixin,
    Samples,
    locating_options,
)
from sksoil.model_selection import make_folds

_MAX_SAMPLES = 2000  # for the mean pairwise distance and for each tree of the importances
_MAX_TREE_DIMENSIONS = 8  # beyond that, a matrix product beats a k-d tree


class _NearestSample:
    """Measures the distance to the nearest of some points."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points = distinct_rows(points)  # many samples may share a raster cell
        self.tree = KDTree(points) if points.shape[1] <= _MAX_TREE_DIMENSIONS else None

    def __call__(self, targets: np.ndarray, n_jobs: int | None) -> np.ndarray:
        if self.tree is not None:
            tree = self.tree
            return by_chunk(lambda rows: tree.query(targets[rows])[0], len(targets), 2**15, n_jobs)
        # The nearest point has the largest t.p - p.p/2; an extra column makes that one product.
        padded = np.vstack([self.points.T, -np.sum(self.points**2, axis=1) / 2])

        def nearest(rows: slice) -> np.ndarray:
            some = targets[rows]
            best = (np.column_stack([some, np.ones(len(some))]) @ padded).argmax(axis=1)
            return np.linalg.norm(some - self.points[best], axis=1)

        return by_chunk(nearest, len(targets), max(2**19 // len(self.points), 32), n_jobs)


class AreaOfApplicability(ForecastMixin, CoordinatesMixin, GroupsMixin, BaseEstimator):
    """Flag places whose covariates are unlike the samples', where validation scores do not hold.

    Covariates are standardised and weighted by importance. The dissimilarity index is the distance
    to the nearest sample over the mean distance between samples. A place is applicable up to
    Q3 + 1.5 IQR of that index in cross-validation, and never in a class without samples.

    Parameters
    ----------
    importances : "auto", mapping, array-like or None, default="auto"
        A weight per covariate, by name or in order. "auto" takes a random forest's importances if
        `fit` gets y. None weighs all alike.
    cv, domain
        The folds behind the threshold, as for :class:`ConformalRegressor`. Use those that the
        model was validated with.
    coords, crs
        See :ref:`coordinates`. Coordinates are not compared, and X needs none.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads for the search.

    Attributes
    ----------
    threshold_ : float
    importances_ : Series
    dissimilarity_ : ndarray
        The index of the held-out samples.

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> X = load_meuse().samples[["x", "y", "dist", "elev"]]
    >>> AreaOfApplicability().fit(X).predict(X[:2].assign(elev=[8, 80]))
    array([ True, False])
    """

    def __init__(
        self,
        importances: Any = "auto",
        cv: Any = None,
        *,
        domain: Table = None,
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.importances = importances
        self.cv = cv
        self.domain = domain
        self.coords = coords
        self.crs = crs
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Table, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Weigh the covariates, and find the threshold."""
        frame = read_table(self, X, reset=True)
        coords, crs = locating_options([self.cv], self.coords, self.crs)
        samples = Samples.read(
            X, y, groups=groups, coords=coords, crs=crs, read_y=lambda y, n_rows: y
        )
        self.encoding_ = Encoding.of(samples.layout.covariates(frame))
        values = self.encoding_.complete_matrix(frame)
        splits = make_folds(
            self.cv,
            samples,
            domain=self.domain,
            cells=self.cv is None,
            random_state=self.random_state,
        )

        self.importances_ = self._importances(values, y)
        sources = self.encoding_.sources
        # Indicators keep their scale: two classes are then as far apart as two typical values.
        deviations = np.where(self.encoding_.is_numeric, values.std(axis=0), 1)
        varies = np.ptp(values, axis=0) > 0
        self.centres_ = values.mean(axis=0)
        self.weights_ = (
            self.importances_.loc[sources].to_numpy() * varies / np.where(varies, deviations, 1)
        )
        if not self.weights_.any():
            raise ValueError("X needs a covariate that varies and has an importance above 0.")
        points = self._weighted(values)
        some = np.random.default_rng(0).permutation(points)[:_MAX_SAMPLES]
        self.mean_distance_ = float(distance.pdist(some).mean())
        self.nearest_ = _NearestSample(points)
        held_out = [
            _NearestSample(points[train])(points[test], self.n_jobs) for train, test in splits
        ]
        self.dissimilarity_ = np.concatenate(held_out) / self.mean_distance_
        first, third = np.percentile(self.dissimilarity_, [25, 75])
        self.threshold_ = float(third + 1.5 * (third - first))
        return self

    def _importances(self, values: np.ndarray, y: Any) -> pd.Series:
        names, given = list(self.encoding_.levels), self.importances
        automatic = isinstance(given, str) and given == "auto"
        if given is None or (automatic and (y is None or not names)):
            return pd.Series(1.0, names)
        if automatic:
            labels = pd.Series(np.ravel(np.asarray(y))).infer_objects()
            numeric = is_numeric_dtype(
                getattr(y, "dtype", labels.dtype) if isinstance(y, pd.Series) else labels
            )
            target = read_target(y, len(values)) if numeric else pd.get_dummies(labels)
            forest = default_forest(0 if self.random_state is None else self.random_state)
            forest.set_params(n_estimators=100, max_samples=min(len(values), _MAX_SAMPLES))
            found = pd.Series(
                forest.fit(values, target).feature_importances_, self.encoding_.sources
            )
            return (
                found.groupby(level=0, sort=False).sum() if found.any() else pd.Series(1.0, names)
            )
        if isinstance(given, Mapping | pd.Series):
            given = pd.Series(given).reindex(names)
        weights = np.asarray(given, dtype=float)
        if weights.shape != (len(names),) or not np.isfinite(weights).all():
            raise ValueError(
                f"importances must give a number for each of {listing(names)}; got "
                f"{self.importances!r}."
            )
        return pd.Series(np.maximum(weights, 0), names)

    def _weighted(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.centres_) * self.weights_)[:, self.weights_ > 0]

    def dissimilarity(self, X: Table) -> np.ndarray:
        """Return the index: 0 at a sample's own covariates, and NaN where one is missing."""
        frame = read_table(self, X, reset=False)
        points = self._weighted(self.encoding_.matrix(frame, warn=False))
        index, known = np.full(len(points), np.nan), np.isfinite(points).all(axis=1)
        index[known] = self.nearest_(points[known], self.n_jobs) / self.mean_distance_
        for name, levels in self.encoding_.levels.items():
            if levels is not None:
                unsampled = levels.codes(frame[name], warn=False) == len(levels.sampled)
                index[unsampled] = np.maximum(index[unsampled], 2 * self.threshold_ or 1)
        return index

    def describe(self) -> Description:
        """Return the covariates' classes."""
        return Description().stating(self.encoding_).stating(ranges={})  # it is for unlike land

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Predict True where the model applies."""
        index = self.dissimilarity(X)
        return Forecast(index <= self.threshold_, bands={"dissimilarity": lambda: index})
