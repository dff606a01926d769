"""Folds that are as hard to predict as the map."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.cluster import hierarchy
from scipy.spatial import Delaunay, KDTree, QhullError
from sklearn.model_selection import check_cv

from sksoil._core.alignment import coordinates_like
from sksoil._core.coordinates import Coords
from sksoil._core.folds import Split, deal, splits_of
from sksoil._core.geometry import LocalFrame, diagonal, row_ids, square_ids
from sksoil._core.parameters import check_number
from sksoil._core.replicates import distinct_rows
from sksoil._core.tables import Table, as_frame
from sksoil.model_selection._base import SpatialSplitter, Survey

_MAX_POINTS = 3000  # a distribution of distances needs no more
_MAX_LEAVES = 1500  # hierarchical clustering is quadratic
_N_SIZES = 61
_COARSE_STEP = 5


class KNNDM(SpatialSplitter):
    """Choose folds whose test samples are as far from the training samples as the map's cells are.

    This is k-fold nearest-neighbour distance matching. Random folds flatter clustered samples, and
    blocks are too harsh on well-spread ones. It tries clusterings from coarse to fine, and keeps
    the folds whose distances are closest, by Wasserstein distance, to those from the domain to the
    samples. If a Kolmogorov-Smirnov test finds no clustering, the folds are random.

    Parameters
    ----------
    domain : table of locations, optional
        Where the map will be used, such as from :func:`~sksoil.raster.domain_points`; by default
        the samples' convex hull. Two columns without customary names are read as east and north.
    n_splits : int, default=5
    max_share : float, default=0.5
        The largest share of the rows in one fold. With two folds it is at least 0.75.
    locations : table, optional
        The coordinates of the rows, for a caller that hands on X without them. See
        :doc:`/validation`.
    coords, crs
        See :ref:`coordinates`.
    random_state : int, RandomState or None, default=0

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> meuse = load_meuse()
    >>> len(list(KNNDM(meuse.grid).split(meuse.samples)))
    5
    """

    def __init__(
        self,
        domain: Table = None,
        n_splits: int = 5,
        *,
        max_share: float = 0.5,
        locations: Table = None,
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = 0,
    ) -> None:
        check_number("n_splits", n_splits, at_least=2, integer=True)
        check_number("max_share", max_share, above=0, below=1)
        self.domain = domain
        self.n_splits = n_splits
        self.max_share = max_share
        self.locations = locations
        self.coords = coords
        self.crs = crs
        self.random_state = random_state

    def distances(self, X: Table, groups: Any = None, cv: Any = None) -> pd.DataFrame:
        """Return the nearest-neighbour distances that the folds are chosen by.

        The column `kind` is "sample to sample", "map to sample" or "test to train". The last is for
        these folds, or for those of another splitter `cv`.
        """
        survey = self._survey(X, groups)
        splits = self._splits(survey) if cv is None else check_cv(cv).split(X, None, groups)
        between, to_map = self._reference_distances(survey)
        kinds = {
            "sample to sample": between,
            "map to sample": to_map,
            "test to train": nearest_in_train(survey.locations, splits)[0],
        }
        return pd.concat(
            [pd.DataFrame({"kind": kind, "distance": values}) for kind, values in kinds.items()],
            ignore_index=True,
        )

    def cluster_folds(self, X: Table, groups: Any = None) -> np.ndarray | None:
        """Return each row's fold from a quick search, or None if random folds suit the map."""
        survey = self._survey(X, groups)
        return (
            self._best_clusters(survey, refine=False) if survey.n_bundles > self.n_splits else None
        )

    def _splits(self, survey: Survey) -> Iterator[Split]:
        survey.require_bundles(self.n_splits)
        folds = self._best_clusters(survey, refine=True)
        yield from splits_of(self._random_folds(survey) if folds is None else folds)

    def _random_folds(self, survey: Survey) -> np.ndarray:
        return deal(survey.bundles, self.n_splits, self.random_state)

    def _best_clusters(self, survey: Survey, *, refine: bool) -> np.ndarray | None:
        """Try clusterings of a few sizes, and to `refine` also the sizes around the best."""
        between, to_map = self._reference_distances(survey)
        if stats.ks_2samp(between, to_map, alternative="greater", method="asymp").pvalue >= 0.05:
            return None

        def mismatch(folds: np.ndarray | None) -> float:
            if folds is None:
                return np.inf
            distances, _ = nearest_in_train(survey.locations, splits_of(folds), thin=True)
            # Rounding lets the same one of two equal candidates win in any unit.
            return round(stats.wasserstein_distance(distances, to_map) / (to_map.mean() or 1), 8)

        folds_of = cache(self._clusterings(survey))
        mismatch_of = cache(lambda size: mismatch(folds_of(size)))
        best = min(range(0, _N_SIZES, _COARSE_STEP * (1 if refine else 2)), key=mismatch_of)
        if refine:
            near = range(max(best - _COARSE_STEP, 0), min(best + _COARSE_STEP + 1, _N_SIZES))
            best = min(near, key=mismatch_of)
        return folds_of(best) if mismatch_of(best) < mismatch(self._random_folds(survey)) else None

    def _reference_distances(self, survey: Survey) -> tuple[np.ndarray, np.ndarray]:
        sites = distinct_rows(survey.locations)
        tree = KDTree(sites)
        between = tree.query(_thinned(sites), [2])[0][:, 0]
        to_map = tree.query(_hull_points(sites) if self.domain is None else self._domain(survey))[0]
        if to_map.min() > 100 * diagonal(sites):
            raise ValueError(
                f"The domain is {to_map.min():.3g} from the nearest sample, and the survey only "
                f"{diagonal(sites):.3g} across. Give both in one CRS, east first."
            )
        return between, to_map

    def _domain(self, survey: Survey) -> np.ndarray:
        frame = as_frame(self.domain)
        frame = frame.iloc[_thinned(np.arange(len(frame)))]
        return coordinates_like(frame, survey.coordinates, "the domain").locate(frame)

    def _clusterings(self, survey: Survey) -> Callable[[int], np.ndarray | None]:
        """Return the function from a size, coarse to fine, to its folds, if those are balanced."""
        centres = survey.centres()[0]
        leaves = np.arange(len(centres))
        side = 2.0**-16
        while leaves.max() >= _MAX_LEAVES:
            leaves, side = square_ids(centres, side), side * 1.3
        points = pd.DataFrame(centres).groupby(leaves).mean().to_numpy()
        leaves = leaves[survey.bundles]
        axis = np.linalg.eigh(np.cov(centres.T))[1][:, -1]
        along = centres[survey.bundles] @ (axis * np.sign(axis[np.abs(axis).argmax()]))
        tree = hierarchy.ward(points)
        largest = max(self.max_share, 1.5 / self.n_splits) * len(leaves)
        counts = np.geomspace(self.n_splits, len(points), _N_SIZES).round()

        def folds_of(size: int) -> np.ndarray | None:
            clusters = hierarchy.fcluster(tree, counts[size], "maxclust")[leaves]
            folds = self._merged(row_ids(clusters), along)
            sizes = np.bincount(folds, minlength=self.n_splits)
            return folds if sizes.all() and sizes.max() <= largest else None

        return folds_of

    def _merged(self, clusters: np.ndarray, along: np.ndarray) -> np.ndarray:
        """Give large clusters a fold each, and deal the others out along the survey's main axis."""
        sizes = np.bincount(clusters)
        order = np.argsort(np.bincount(clusters, along) / sizes, kind="stable")
        is_large = sizes[order] > len(clusters) / self.n_splits
        large, small = order[is_large], order[~is_large]
        fold_of = np.empty(len(sizes), dtype=np.intp)
        fold_of[large] = np.arange(len(large))
        fold_of[small] = len(large) + np.arange(len(small)) % (self.n_splits - len(large))
        return fold_of[clusters]


def _thinned(values: np.ndarray, size: int = _MAX_POINTS) -> np.ndarray:
    if len(values) <= size:
        return values
    return values[np.random.default_rng(0).choice(len(values), size, replace=False)]


def nearest_in_train(
    locations: np.ndarray, splits: Any, thin: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return each test row's distance to the nearest training row, and that row."""
    distances, neighbours = [], []
    for train, test in splits:
        test = _thinned(test, len(test) * _MAX_POINTS // len(locations) + 1) if thin else test
        tree = KDTree(locations[train], balanced_tree=False)
        distance, nearest = tree.query(locations[test])
        distances.append(distance)
        neighbours.append(np.asarray(train)[nearest])
    return np.concatenate(distances), np.concatenate(neighbours)


def _hull_points(sites: np.ndarray) -> np.ndarray:
    """Scatter points evenly over the convex hull. For samples on a line, return the midpoints."""
    try:
        plane = LocalFrame.around(sites)(sites)[:, :2]
        corners = Delaunay(plane).simplices
    except QhullError:
        ordered = sites[np.lexsort(sites.T)]
        return (ordered[1:] + ordered[:-1]) / 2
    areas = np.abs(np.linalg.det(plane[corners[:, 1:]] - plane[corners[:, :1]]))
    random = np.random.default_rng(0)
    chosen = corners[random.choice(len(corners), 1000, p=areas / areas.sum())]
    points = np.einsum("ij,ijk->ik", random.dirichlet(np.ones(3), 1000), sites[chosen])
    if sites.shape[1] == 3:  # lift the chords back onto the sphere
        points *= np.linalg.norm(sites[0]) / np.linalg.norm(points, axis=1, keepdims=True)
    return points
