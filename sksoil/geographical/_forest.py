"""The geographical random forest."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state

from sksoil._core.coordinates import Coords
from sksoil._core.encoding import Encoding
from sksoil._core.geometry import LocalFrame, compact_groups, diagonal
from sksoil._core.layout import Layout
from sksoil._core.parallel import by_chunk, in_threads
from sksoil._core.parameters import check_number
from sksoil._core.replicates import distinct_rows
from sksoil._core.tables import Table, read_target
from sksoil._trees.growing import SmallForest
from sksoil._trees.packing import tree_inputs
from sksoil.base import (
    Bands,
    Description,
    Forecast,
    ForecastMixin,
    GroupsMixin,
    Samples,
    SpatialMixin,
)

MAX_LOCAL_ROWS = 5 * 10**8  # anchors x bandwidth x trees, which sets the model's size
_AUTO_BANDWIDTHS = (25, 50, 100, 200, 400)
_ANCHORS_PER_NEIGHBOURHOOD = 6
_N_BLENDED = 6


@dataclass(frozen=True)
class _Anchors:
    """Where the local forests stand, and how they share the map."""

    tree: KDTree

    def shares(self, points: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each anchor in use, the points that it serves, and its share of each.

        A share falls to zero exactly where the anchor stops being among the nearest, so the blend
        has no seams.
        """
        count = min(_N_BLENDED + 1, self.tree.n)
        distances, nearest = self.tree.query(points, np.arange(1, count + 1))
        reach = distances[:, -1:] if self.tree.n > _N_BLENDED else 1.5 * distances[:, -1:]
        shares = (1 - (distances / np.maximum(reach, 1e-300)) ** 2) ** 2
        shares[shares.sum(axis=1) == 0] = 1  # all equally far
        shares /= shares.sum(axis=1, keepdims=True)
        rows, columns = np.nonzero(shares)
        anchors = nearest[rows, columns]
        order = np.argsort(anchors.astype(np.min_scalar_type(self.tree.n)), kind="stable")
        for part in np.split(order, np.flatnonzero(np.diff(anchors[order])) + 1):
            yield anchors[part[0]], rows[part], shares[rows[part], columns[part]]


@dataclass(frozen=True)
class _LocalForests:
    bandwidth: int
    anchors: _Anchors
    forests: list[SmallForest]
    held_out: np.ndarray


class GeographicalRandomForest(
    SpatialMixin, ForecastMixin, GroupsMixin, RegressorMixin, BaseEstimator
):
    """Blend a global random forest with local ones, each grown on the samples around an anchor.

    A local forest weighs its samples by a bisquare kernel. A place draws on its six nearest
    anchors, with weights that fade to zero, so the map has no seams. For intervals, wrap the model
    in :class:`~sksoil.uncertainty.ConformalRegressor`.

    Parameters
    ----------
    bandwidth : "auto" or int, default="auto"
        The number of nearest locations in a local forest. "auto" takes the best of 25, 50, 100, 200
        and 400 by out-of-bag error.
    local_weight : "auto" or float, default="auto"
        The local forests' share of the prediction, from 0 to 1. "auto" minimises out-of-bag error.
    n_anchors : "auto", "all" or int, default="auto"
        "all" is the published form, a forest at every sampled location. "auto" puts about six
        anchors in each neighbourhood. A count is rounded up to a power of two.
    n_estimators : int, default=100
        Trees per forest.
    max_features : int or float, default=1/3
        The number or the share of the covariates that a split tries.
    min_samples_leaf : int, default=3
        Scaled up by the mean number of replicates, which add no detail.
    coords, crs
        See :ref:`coordinates`.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads.

    Attributes
    ----------
    bandwidth_, local_weight_, n_anchors_
    importances_ : Series
        Each covariate's share of the global forest's drop in squared error.
    oob_prediction_ : ndarray of shape (n,)
        From trees that saw neither the sample's location nor its raster cell. It chose the
        automatic settings, so it is no substitute for cross-validation.

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> meuse, columns = load_meuse(), ["x", "y", "dist", "soil", "ffreq"]
    >>> model = GeographicalRandomForest(random_state=0)
    >>> model = model.fit(meuse.samples[columns], meuse.samples["zinc"])
    >>> model.local_importances(meuse.grid[columns]).mean().idxmax()
    'dist'
    """

    def __init__(
        self,
        bandwidth: int | str = "auto",
        local_weight: float | str = "auto",
        *,
        n_anchors: int | str = "auto",
        n_estimators: int = 100,
        max_features: float = 1 / 3,
        min_samples_leaf: int = 3,
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.local_weight = local_weight
        self.n_anchors = n_anchors
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.coords = coords
        self.crs = crs
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Table, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Grow the forests. Rows of one of `groups` enter or miss a tree together."""
        check_number("bandwidth", self.bandwidth, at_least=2, integer=True, also=["auto"])
        check_number("local_weight", self.local_weight, at_least=0, at_most=1, also=["auto"])
        check_number("n_anchors", self.n_anchors, at_least=1, integer=True, also=("auto", "all"))
        check_number("n_estimators", self.n_estimators, at_least=1, integer=True)
        check_number("min_samples_leaf", self.min_samples_leaf, at_least=1, integer=True)
        whole = isinstance(self.max_features, Integral)
        check_number("max_features", self.max_features, above=0, at_most=None if whole else 1)
        frame, locations = self.locate_samples(X)
        values = read_target(y, len(frame))
        self.samples_ = Samples.of(frame, values)
        self.encoding_ = Encoding.of(self.coordinates_.covariates(frame))
        self.local_frame_ = LocalFrame.around(locations)
        self.extent_ = diagonal(self.local_frame_(locations)) or 1
        points, features = self._points(locations), tree_inputs(self.encoding_.matrix(frame))
        bundles = Layout(self.coordinates_).bundles(frame, groups, cells=True)
        seed = check_random_state(self.random_state).randint(2**30)
        n_distinct = len(distinct_rows(np.column_stack([points, features])))
        self.min_leaf_rows_ = round(self.min_samples_leaf * len(values) / n_distinct)

        self.global_forest_ = self._grow(features, values, bundles, seed)
        self.importances_ = (
            self._by_covariate(self.global_forest_.importances[None]).iloc[0].rename(None)
        )
        overall, lowest = self.global_forest_.out_of_bag(features, bundles), np.inf
        for bandwidth in self._bandwidths(len(distinct_rows(points))):
            local = self._fit_local(bandwidth, points, features, values, bundles, seed)
            weight = self._weight(values, overall, local.held_out)
            blend = overall + weight * (local.held_out - overall)
            known = np.isfinite(blend)
            error = np.mean((values - blend)[known] ** 2) if known.any() else 0
            if error >= lowest * (1 - 1e-9):
                continue
            lowest, self.oob_prediction_ = error, blend
            self.local_, self.local_weight_ = local, weight
        self.bandwidth_, self.n_anchors_ = self.local_.bandwidth, len(self.local_.forests)
        return self

    def _points(self, locations: np.ndarray) -> np.ndarray:
        # Rounding breaks ties between neighbours alike in any unit.
        return np.round(self.local_frame_(locations) / self.extent_ * 2**24)

    def _bandwidths(self, n_sites: int) -> list[int]:
        if self.bandwidth == "auto":
            return sorted({min(bandwidth, n_sites) for bandwidth in _AUTO_BANDWIDTHS})
        if int(self.bandwidth) > n_sites:
            raise ValueError(
                f"bandwidth is a number of locations, up to {n_sites:,}; got {self.bandwidth} for "
                f"{n_sites} sample(s)."
            )
        return [int(self.bandwidth)]

    def _grow(
        self,
        features: np.ndarray,
        values: np.ndarray,
        bundles: np.ndarray,
        seed: int,
        weights: Any = 1.0,
    ) -> SmallForest:
        n_tried = (
            self.max_features
            if isinstance(self.max_features, Integral)
            else self.max_features * features.shape[1]
        )
        return SmallForest.grow(
            features,
            values,
            bundles,
            seed,
            n_trees=self.n_estimators,
            min_leaf=self.min_leaf_rows_,
            n_tried=max(int(n_tried), 1),
            weights=weights,
        )

    def _anchor_points(self, sites: np.ndarray, bandwidth: int) -> np.ndarray:
        if self.n_anchors == "auto":
            per_anchor = bandwidth / _ANCHORS_PER_NEIGHBOURHOOD * 1.4  # halving overshoots by that
        else:
            per_anchor = 1 if self.n_anchors == "all" else len(sites) / int(self.n_anchors)
        groups = compact_groups(sites, int(np.ceil(per_anchor)))
        if len(groups) * bandwidth * self.n_estimators > MAX_LOCAL_ROWS:
            raise ValueError(
                f"{len(groups):,} anchors x a bandwidth of {bandwidth:,} x "
                f"{self.n_estimators:,} trees "
                f'exceeds the limit of {MAX_LOCAL_ROWS:,}. Use n_anchors="auto", or fewer trees.'
            )
        return np.array([sites[group].mean(axis=0) for group in groups])

    def _fit_local(
        self,
        bandwidth: int,
        points: np.ndarray,
        features: np.ndarray,
        values: np.ndarray,
        bundles: np.ndarray,
        seed: int,
    ) -> _LocalForests:
        sites = distinct_rows(points)
        centres = self._anchor_points(sites, bandwidth)
        anchors, samples = _Anchors(KDTree(centres)), KDTree(points)
        reaches = KDTree(sites).query(centres, [bandwidth])[0][:, 0] * 1.001 + 1
        served = {anchor: (rows, shares) for anchor, rows, shares in anchors.shares(points)}

        def fit_one(anchor: int) -> tuple[SmallForest, np.ndarray]:
            members = np.array(
                samples.query_ball_point(centres[anchor], reaches[anchor] - 0.5, return_sorted=True)
            )
            squared = np.sum((points[members] - centres[anchor]) ** 2, axis=1)
            weights = (1 - squared / reaches[anchor] ** 2) ** 2
            forest = self._grow(
                features[members], values[members], bundles[members], seed + 1 + anchor, weights
            )
            rows = served.get(anchor, (members[:0],))[0]
            return forest, forest.out_of_bag(features[rows], bundles[rows])

        forests, total, weight = [], np.zeros(len(values)), np.zeros(len(values))
        for anchor, (forest, held_out) in enumerate(
            in_threads(fit_one, range(len(centres)), self.n_jobs)
        ):
            forests.append(forest)
            if anchor in served:
                rows, shares = served[anchor]
                total[rows] += shares * np.nan_to_num(held_out)
                weight[rows] += shares * np.isfinite(held_out)
        return _LocalForests(bandwidth, anchors, forests, total / np.where(weight, weight, np.nan))

    def _weight(self, values: np.ndarray, overall: np.ndarray, local: np.ndarray) -> float:
        if self.local_weight != "auto":
            return float(self.local_weight)
        known = np.isfinite(overall + local)
        gaps, errors = (local - overall)[known], (values - overall)[known]
        return float(np.clip(gaps @ errors / (gaps @ gaps or 1), 0, 1))

    def _by_covariate(self, importances: np.ndarray) -> pd.DataFrame:
        return (
            pd.DataFrame(importances.T, self.encoding_.sources).groupby(level=0, sort=False).sum().T
        )

    def local_importances(self, X: Table) -> pd.DataFrame:
        """Return each covariate's share of the drop in squared error, in the nearby forests."""
        frame, locations = self.locate_cells(X)
        return self._local_importances(self._points(locations)).set_axis(frame.index)

    def _local_importances(self, points: np.ndarray) -> pd.DataFrame:
        table = self._by_covariate(np.array([forest.importances for forest in self.local_.forests]))
        blend, by_anchor = np.zeros((len(points), table.shape[1])), table.to_numpy()
        for anchor, rows, shares in self.local_.anchors.shares(points):
            blend[rows] += shares[:, None] * by_anchor[anchor]
        return pd.DataFrame(blend, columns=table.columns)

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return super().describe().stating(self.encoding_, samples=self.samples_)

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        frame, locations = self.locate_cells(X)
        points, features = self._points(locations), tree_inputs(self.encoding_.matrix(frame))
        self.encoding_.warn_of_gaps(frame)

        def chunk(part: slice) -> np.ndarray:
            some, local = features[part], np.zeros(len(points[part]))
            for anchor, rows, shares in self.local_.anchors.shares(points[part]):
                local[rows] += shares * self.local_.forests[anchor].predict(some[rows])
            return np.column_stack([self.global_forest_.predict(some), local])

        overall, local = by_chunk(chunk, len(points), 2**17, self.n_jobs).T
        bands: Bands = {
            "global": lambda: overall,
            "local": lambda: local,
            "importances": lambda: self._local_importances(points).add_prefix("importance_"),
        }
        return Forecast(overall + self.local_weight_ * (local - overall), bands=bands)
