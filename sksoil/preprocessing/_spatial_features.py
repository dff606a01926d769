"""Features that let any learner interpolate."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from sklearn.utils import Tags

from sksoil._core.coordinates import Coords
from sksoil._core.geometry import ScaledFrame, first_rows, oblique, row_ids
from sksoil._core.parameters import check_number, listing
from sksoil._core.tables import Table, read_target, same_kind
from sksoil.base import KeepsClassesMixin, SpatialMixin
from sksoil.preprocessing._base import CovariateTransformer


class SpatialFeatures(KeepsClassesMixin, SpatialMixin, CovariateTransformer):
    """Add oblique coordinates, and the values of and distances to the nearest samples.

    A row never sees the samples at its own location, so the training rows look like the cells of
    a map and do not hold their own answer. Replicates count as one sample, with their mean.

    Parameters
    ----------
    n_angles : int, default=6
        Directions, evenly spread from north, along which the position is given in diagonals of
        the survey. They free a tree's splits from running east and north (Møller and others 2020).
    n_neighbors : int, default=5
        Adds `neighbor_1_value`, `neighbor_1_distance` and so on, nearest first (Sekulić and others
        2020). Unless this is 0, `fit` needs y.
    coords, crs
        See :ref:`coordinates`.

    Examples
    --------
    >>> table = pd.DataFrame({"x": [0.0, 3.0, 9.0], "y": [0.0, 4.0, 12.0]})
    >>> SpatialFeatures(0, 1).fit_transform(table, [7, 8, 9])
         x     y  neighbor_1_value  neighbor_1_distance
    0  0.0   0.0               8.0                  5.0
    1  3.0   4.0               7.0                  5.0
    2  9.0  12.0               8.0                 10.0
    """

    def __init__(
        self, n_angles: int = 6, n_neighbors: int = 5, *, coords: Coords = "auto", crs: Any = None
    ) -> None:
        self.n_angles = n_angles
        self.n_neighbors = n_neighbors
        self.coords = coords
        self.crs = crs

    def fit(self, X: Table, y: ArrayLike | None = None) -> Self:
        """Remember the samples."""
        check_number("n_angles", self.n_angles, at_least=0, at_most=180, integer=True)
        check_number("n_neighbors", self.n_neighbors, at_least=0, at_most=100, integer=True)
        frame, locations = self.locate_samples(X)
        ids = row_ids(locations)
        self.scaled_frame_, self.sites_ = ScaledFrame.around(locations), locations[first_rows(ids)]
        if self.n_neighbors:
            self.values_ = np.bincount(ids, read_target(y, len(frame))) / np.bincount(ids)
            if len(self.sites_) <= self.n_neighbors:
                raise ValueError(
                    f"n_neighbors={self.n_neighbors} needs {self.n_neighbors + 1} locations; got "
                    f"{len(frame)} sample(s) at {len(self.sites_)}. Lower it."
                )
            self.tree_ = KDTree(self.scaled_frame_(self.sites_))
        self.added_ = [f"oblique_{i * 180 / self.n_angles:.0f}" for i in range(self.n_angles)]
        for kind in ("value", "distance"):
            self.added_ += [f"neighbor_{i + 1}_{kind}" for i in range(self.n_neighbors)]
        if taken := set(self.added_) & set(frame.columns):
            raise ValueError(f"X already has the column {listing(taken)}. Rename or drop it.")
        self.columns_out_ = self._arrange(frame, [*frame.columns, *self.added_])
        return self

    def transform(self, X: Table) -> Table:
        """Return X with the new columns."""
        frame, locations = self.locate_cells(X)
        points = self.scaled_frame_(locations)
        blocks = [oblique(points, self.n_angles)]
        if self.n_neighbors:
            nearest = self.tree_.query(points, self.n_neighbors + 1)[1]
            distances = np.linalg.norm(self.sites_[nearest] - locations[:, None], axis=2)
            # Leave out the row's own location, or else the farthest.
            kept = np.ones(nearest.shape, dtype=bool)
            own = distances.min(axis=1) <= 1e-9 * self.scaled_frame_.diagonal
            kept[range(len(kept)), np.where(own, distances.argmin(axis=1), -1)] = False
            blocks += [v[kept].reshape(len(kept), -1) for v in (self.values_[nearest], distances)]
        added = pd.DataFrame(np.hstack(blocks), frame.index, self.added_)
        return same_kind(pd.concat([frame, added], axis=1)[self.columns_out_], X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = bool(self.n_neighbors)
        return tags
