"""Find the coordinates among the columns of X. Everything spatial starts here."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from sksoil._core.geometry import on_sphere
from sksoil._core.parameters import listing
from sksoil._core.tables import Label, Table, as_frame, as_numbers, has_names, refuse_missing

Coords: TypeAlias = str | tuple[Label, Label]

_GEOGRAPHIC_PAIRS = [("lon", "lat"), ("long", "lat"), ("longitude", "latitude")]
_PAIRS = [("x", "y"), ("easting", "northing"), *_GEOGRAPHIC_PAIRS]
_FIX = 'Name them, east first, with coords=("east_column", "north_column") or coords=(0, 1).'


@dataclass(frozen=True)
class Coordinates:
    """Where a table keeps its coordinates, and what they mean."""

    columns: tuple[Label, ...]  # east and north, or one column of point geometries
    reserved: tuple[Label, ...]  # all columns that say where a row is: never covariates
    geographic: bool
    crs: Any  # a pyproj.CRS, or None where it is unknown

    def east_north(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the coordinates as (n, 2) floats, with NaN where they are missing."""
        if len(self.columns) == 1:
            return _points_of(frame[self.columns[0]], self.crs)
        return np.column_stack(
            [as_numbers(frame[name], f"The coordinate column {name!r}") for name in self.columns]
        )

    def locate(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the rows' locations, as `sksoil._core.geometry` defines them."""
        values = self.east_north(frame)
        refuse_missing(values, f"A coordinate ({listing(self.columns)})")
        if not self.geographic:
            return values
        self.check_degrees(values)
        return on_sphere(values)

    def as_option(self) -> Coords:
        """Return the `coords` by which these columns are found again."""
        return (self.columns[0], self.columns[1]) if len(self.columns) == 2 else "auto"

    def as_table(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the coordinates under names that tell degrees from planar ones."""
        names = ["lon", "lat"] if self.geographic else ["x", "y"]
        return pd.DataFrame(self.east_north(frame), columns=names)

    def check_degrees(self, values: np.ndarray) -> None:
        """Refuse longitudes and latitudes that are not on Earth."""
        if self.geographic and (np.abs(values) > (360, 90)).any():
            east, north = np.nanmax(np.abs(values), axis=0)
            raise ValueError(
                f"{listing(self.columns)} should hold longitude and latitude in degrees, but they "
                f"reach {east:g} and {north:g}. If they are swapped, put longitude first; if they "
                "are projected, give their CRS with crs=."
            )

    def covariates(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the columns that are not coordinates."""
        return frame.drop(columns=list(self.reserved))


def _points_of(column: pd.Series, crs: Any) -> np.ndarray:
    import shapely

    points = column.array
    if column.dtype.name != "geometry":
        raise ValueError(f"The column {column.name!r} must hold points; got {column.dtype} values.")
    absent = points.isna() | points.is_empty
    others = set(points.geom_type[~absent]) - {"Point"}
    if others:
        raise ValueError(
            f"The geometry must be points; got {listing(sorted(others))}. "
            "Take .representative_point() or .centroid first."
        )
    if crs is not None and points.crs is not None and points.crs != crs:
        points = points.to_crs(crs)
    values = np.full((len(points), 2), np.nan)
    values[~absent] = shapely.get_coordinates(np.asarray(points)[~absent])
    return values


def points_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Replace each column of points by two of numbers, for a model that uses every column."""
    for label in _geometry_columns(frame):
        east, north = _points_of(frame[label], None).T
        frame = pd.DataFrame(frame.drop(columns=label))
        frame = frame.assign(**{f"{label}__x": east, f"{label}__y": north})
    return frame


def _plain(label: Label) -> str:
    """Drop letter case and the prefixes that ColumnTransformer adds."""
    return str(label).rpartition("__")[2].strip().lower()


def known_pairs(labels: Any) -> list[tuple[str, str]]:
    """Return the pairs of labels that are customary names for coordinates."""
    by_name: dict[str, list[str]] = {}
    for label in labels:
        by_name.setdefault(_plain(label), []).append(label)
    return [
        (first, second)
        for east, north in _PAIRS
        for first in by_name.get(east, [])
        for second in by_name.get(north, [])
    ]


def names_degrees(pair: tuple[Label, ...]) -> bool:
    """Say whether two labels are names for longitude and latitude."""
    names = tuple(map(_plain, pair))
    if names[::-1] in _GEOGRAPHIC_PAIRS:
        raise ValueError(f"coords goes east first: use coords={pair[::-1]!r}; got {pair!r}.")
    return names in _GEOGRAPHIC_PAIRS


def given_pair(labels: list[Label], coords: Any) -> tuple[Label, Label] | None:
    """Resolve `coords` to two labels, or to None for "auto"."""
    if isinstance(coords, str) and coords == "auto":
        return None
    if not isinstance(coords, tuple | list | np.ndarray | pd.Index) or len(coords) != 2:
        raise ValueError(f'coords must be "auto" or two columns; got {coords!r}. {_FIX}')
    pair = []
    for entry in coords:
        if isinstance(entry, Integral) and -len(labels) <= int(entry) < len(labels):
            pair.append(labels[int(entry)])
        elif isinstance(entry, str) and entry in labels:
            pair.append(entry)
        else:
            raise ValueError(
                f"coords refers to the column {entry!r}, but X has {len(labels)} feature(s): "
                f"{listing(labels)}. {_FIX}"
            )
    if pair[0] == pair[1]:
        raise ValueError(f"coords must be two different columns; got {coords!r}.")
    return pair[0], pair[1]


def _geometry_columns(frame: pd.DataFrame) -> list[Label]:
    """List the columns of geometries, the active one first."""
    labels = [label for label, dtype in frame.dtypes.items() if dtype.name == "geometry"]
    active = getattr(frame, "active_geometry_name", None)
    return sorted(labels, key=lambda label: label != active)


def coordinate_columns(frame: pd.DataFrame, coords: Coords) -> list[Label]:
    """List every column that says where a row is. There may be none."""
    pair = given_pair(list(frame.columns), coords)
    found = set(_geometry_columns(frame)).union(pair or (), *known_pairs(frame.columns))
    return [label for label in frame.columns if label in found]


def find_coordinates(
    frame: pd.DataFrame, coords: Coords, crs: Any = None, any_scale: bool = False
) -> Coordinates:
    """Decide which columns locate the rows, and whether they are degrees.

    With `any_scale`, coordinates that look standardised pass, for callers that measure no distance.
    """
    columns: tuple[Label, ...] | None = given_pair(list(frame.columns), coords)
    if columns is None and (geometries := _geometry_columns(frame)):
        columns = (geometries[0],)
        crs = crs if crs is not None else frame[geometries[0]].array.crs
    elif columns is None:
        columns = _only_known_pair(frame)
    geographic = names_degrees(columns)
    if crs is not None:
        crs = read_crs(crs)
        geographic = crs.is_geographic
    found = Coordinates(columns, tuple(coordinate_columns(frame, coords)), geographic, crs)
    if isinstance(coords, str) and len(columns) == 2 and not any_scale:
        _refuse_rescaled(found.east_north(frame), columns)
    return found


def read_crs(crs: Any) -> Any:
    """Return a pyproj.CRS."""
    import pyproj

    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        raise ValueError(f'crs must name a known CRS, such as "EPSG:4326"; got {crs!r}.') from None


def _only_known_pair(frame: pd.DataFrame) -> tuple[str, str]:
    if not has_names(frame):
        raise ValueError(f"X has no column names, so its coordinates cannot be found. {_FIX}")
    pairs = known_pairs(frame.columns)
    if not pairs:
        expected = ", ".join("/".join(pair) for pair in _PAIRS)
        raise ValueError(
            f"X has no coordinate columns: expected {expected}; got "
            f"{listing(frame.columns)}. {_FIX}"
        )
    if len(pairs) > 1:
        raise ValueError(
            f"X has more than one pair of coordinate columns: {listing(pairs)}. "
            f"Choose one, as in coords={pairs[0]!r}."
        )
    return pairs[0]


def _refuse_rescaled(values: np.ndarray, columns: tuple[Label, ...]) -> None:
    def near(found: np.ndarray, expected: float) -> bool:
        return bool(np.all(np.abs(found - expected) < 1e-6))

    if len(values) < 3 or not np.isfinite(values).all():
        return
    standardised = near(values.mean(axis=0), 0) and any(
        near(values.std(axis=0, ddof=ddof), 1) for ddof in (0, 1)
    )
    if standardised or (near(values.min(axis=0), 0) and near(values.max(axis=0), 1)):
        raise ValueError(
            f"The coordinates {listing(columns)} were each rescaled, which distorts every "
            "distance. Scale the covariates alone, with OnCovariates(StandardScaler()). "
            f"If these are the true coordinates, pass coords={columns!r}."
        )


def locations_of(X: Table, coords: Coords, crs: Any = None) -> np.ndarray:
    """Locate the rows of a table that no estimator needs to remember."""
    frame = as_frame(X)
    return find_coordinates(frame, coords, crs).locate(frame)
