"""Read a second table, such as the map's cells, in the terms of the samples."""

from typing import Any

import pandas as pd

from sksoil._core.coordinates import (
    Coordinates,
    coordinate_columns,
    find_coordinates,
    known_pairs,
    names_degrees,
    points_as_columns,
)
from sksoil._core.parameters import listing
from sksoil._core.tables import Table, as_frame, has_names


def crs_of(table: Table) -> Any:
    """Return the CRS of a GeoDataFrame's points, or None."""
    return getattr(table, "crs", None) if hasattr(table, "to_crs") else None


def coordinates_like(frame: pd.DataFrame, samples: Coordinates, name: str) -> Coordinates:
    """Find a table's coordinates, such that they locate its rows in the samples' CRS."""
    crs = samples.crs or (4326 if samples.geographic else None)
    can_reproject = crs is not None and crs_of(frame) is not None
    same_columns = len(samples.columns) == 2 and set(samples.columns) <= set(frame.columns)
    bare_pair = frame.shape[1] == 2 and not coordinate_columns(frame, "auto")
    coords: Any = "auto"
    if same_columns and not can_reproject:
        coords = samples.columns
    elif bare_pair or not has_names(frame):
        coords = (0, 1)
    elif not hasattr(frame, "to_crs"):
        crs = None  # other names, such as lon and lat, speak for themselves
    found = find_coordinates(frame, coords, crs, any_scale=True)
    if found.geographic != samples.geographic:
        raise ValueError(
            f"Of the samples and {name}, one is in degrees and the other is not. Give both in one "
            "CRS, as with domain_points(..., crs=)."
        )
    return found


def columns_like(table: Table, samples: pd.DataFrame, crs: Any, name: str) -> pd.DataFrame:
    """Return a table with the columns of the samples, and with its points in their `crs`."""
    frame: Any = as_frame(table)
    if crs is not None and crs_of(frame) is not None:
        frame = frame.to_crs(crs)
    ours = known_pairs(samples.columns)
    if not set().union(*ours) <= set(frame.columns):
        frame = points_as_columns(frame)
        theirs = known_pairs(frame.columns)
        if len(ours) == len(theirs) == 1 and names_degrees(ours[0]) == names_degrees(theirs[0]):
            frame = frame.rename(columns=dict(zip(theirs[0], ours[0], strict=True)))
    if absent := [label for label in samples.columns if label not in frame]:
        raise ValueError(
            f"{name} needs the columns of X, but lacks {listing(absent)}. For a map's cells, use "
            "extract(rasters, domain_points(rasters, 20_000))."
        )
    return frame[list(samples.columns)]
