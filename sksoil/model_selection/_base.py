"""What the splitters share."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

from sksoil._core.coordinates import Coordinates, Coords, coordinate_columns, find_coordinates
from sksoil._core.folds import Split
from sksoil._core.geometry import centred, diagonal, linked_ids, row_ids, scale_free
from sksoil._core.tables import Table, as_frame, has_names
from sksoil.base import CoordinatesMixin, SplitterMixin


@dataclass(frozen=True)
class Survey:
    """Located rows, in bundles that are never split: one location, or those of a group."""

    coordinates: Coordinates
    locations: np.ndarray
    bundles: np.ndarray

    @classmethod
    def of(cls, X: Table, groups: Any, coords: Coords, crs: Any) -> "Survey":
        """Read a table's coordinates and link its rows."""
        frame = as_frame(X)
        coordinates = find_coordinates(frame, coords, crs)
        locations = coordinates.locate(frame)
        return cls(coordinates, locations, linked_ids(row_ids(locations), groups))

    @property
    def n_bundles(self) -> int:
        """The number of bundles."""
        return int(self.bundles.max()) + 1

    def centres(self) -> tuple[np.ndarray, float]:
        """Return the bundles' centres in diagonals of the survey, and that diagonal."""
        sums = [np.bincount(self.bundles, axis) for axis in centred(self.locations).T]
        centres = np.column_stack(sums) / np.bincount(self.bundles)[:, None]
        return scale_free(centres), diagonal(centres)

    def require_bundles(self, n_splits: int) -> None:
        """Refuse more folds than there are bundles to fill them."""
        if self.n_bundles < n_splits:
            raise ValueError(
                f"{n_splits} folds need as many separate locations or groups; got {self.n_bundles} "
                f"in {len(self.bundles)} sample(s). Use fewer splits."
            )

    def beyond(self, test: np.ndarray, buffer: float) -> np.ndarray:
        """Return the rows of all bundles that lie wholly outside a buffer around the test rows."""
        near = KDTree(self.locations[test]).query(self.locations, distance_upper_bound=2 * buffer)[
            0
        ]
        excluded = np.zeros(self.n_bundles, dtype=bool)
        excluded[self.bundles[near <= buffer * (1 + 1e-9)]] = excluded[self.bundles[test]] = True
        if excluded.all():
            raise ValueError(
                f"A buffer of {buffer:g} leaves no sample to train on: the survey is only "
                f"{diagonal(centred(self.locations)):g} across. Use a smaller buffer."
            )
        return np.flatnonzero(~excluded[self.bundles])


def k_means(points: np.ndarray, n_clusters: int, random_state: Any, n_init: int) -> np.ndarray:
    """Return cluster numbers, the same for any number of cores."""
    from sklearn.cluster import KMeans

    model = KMeans(n_clusters, n_init=n_init, random_state=check_random_state(random_state))
    with threadpool_limits(1, "openmp"):
        return row_ids(model.fit_predict(points))


def _are_positions(coords: Coords) -> bool:
    return not isinstance(coords, str) and any(isinstance(column, Integral) for column in coords)


def _names_coordinates(frame: pd.DataFrame, coords: Coords) -> bool:
    """Say whether `coords` finds its columns by name. A position may hold any column."""
    if isinstance(coords, str):
        return bool(coordinate_columns(frame, coords))
    return not _are_positions(coords) and all(column in frame for column in coords)


def _coords_in(places: pd.DataFrame, coords: Coords) -> Coords:
    """Return the `coords` of a splitter's `locations`."""
    for option in (coords, "auto"):
        if _names_coordinates(places, option):
            return option
    return (0, 1) if places.shape[1] == 2 else coords


class GroupedSplitter(CoordinatesMixin, BaseCrossValidator):
    """Base of the splitters, all of which take `groups` and keep replicates together."""

    __metadata_request__split: ClassVar[dict] = {"groups": True}
    n_splits: int

    def get_n_splits(self, X: Table = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits."""
        return self.n_splits


class SpatialSplitter(SplitterMixin, GroupedSplitter):
    """Base of the splitters that need locations."""

    def split(self, X: Table, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield (train, test) rows. Those of one location or one of `groups` stay on one side."""
        yield from self._splits(self._survey(X, groups))

    def _survey(self, X: Table, groups: Any) -> Survey:
        frame = as_frame(X)
        if _names_coordinates(frame, self.coords):
            return Survey.of(frame, groups, self.coords, self.crs)
        if self.locations is not None:
            return self._survey_of_locations(frame, groups)
        remedy = (
            "RFECV, LassoCV and their kin do not hand on the coordinates: put those inside "
            f"OnCovariates, or give the splitter the coordinates of these {len(frame):,} rows as "
            "locations=."
        )
        if _are_positions(self.coords):
            return Survey.of(frame, groups, self.coords, self.crs)
        if not has_names(frame):
            raise ValueError(
                f"X has no column names, so {type(self).__name__} cannot find its coordinates. "
                f"Give their positions, as in coords=(0, 1). {remedy}"
            )
        try:
            return Survey.of(frame, groups, self.coords, self.crs)
        except ValueError as error:
            raise ValueError(f"{error} {remedy}") from None

    def _survey_of_locations(self, frame: pd.DataFrame, groups: Any) -> Survey:
        places = as_frame(self.locations)
        coords = _coords_in(places, self.coords)
        if len(places) == len(frame):
            return Survey.of(places, groups, coords, self.crs)
        if _are_positions(self.coords):
            # Some of the rows will do if the columns at those positions are their coordinates.
            known = find_coordinates(places, coords, self.crs).east_north(places)
            found = find_coordinates(frame, self.coords, self.crs).east_north(frame)
            if np.isin(found, known).all():
                return Survey.of(frame, groups, self.coords, self.crs)
        raise ValueError(
            f"{type(self).__name__} has the locations of {len(places):,} rows, but X has "
            f"{len(frame):,} and no coordinates. Put the step that splits inside OnCovariates, "
            "which gives it the locations of each fold."
        )

    @abstractmethod
    def _splits(self, survey: Survey) -> Iterator[Split]: ...
