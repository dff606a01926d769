"""Read a legacy polygon map and its shares."""

from typing import Any

import pandas as pd

from sksoil._core.geometry import row_ids
from sksoil._core.parameters import listing
from sksoil._core.tables import as_frame, find_column
from sksoil._io.vectors import read_table_file
from sksoil._legacy_maps.composition import is_wide, polygon_ids, positions_in, tidy_labels


def read_soil_map(polygons: Any, composition: Any, unit: str | None) -> tuple[Any, pd.DataFrame]:
    """Return the geometries by id, and their composition with the columns `unit` and `area`."""
    table = read_table_file(polygons).reset_index(drop=True)
    if not hasattr(table, "geometry"):
        raise ValueError("polygons must be a GeoPackage, a shapefile or a GeoDataFrame.")
    column = find_column(
        table, unit or "unit", "polygons", required=unit is not None or composition is not None
    )
    if column is not None and composition is None and is_wide(table):
        table = _join_parts(table, column)
    ids = tidy_labels(table.index + 1 if column is None else table[column])
    shapes = table.geometry.set_axis(pd.Index(ids.tolist(), name="unit"))
    if composition is None and not is_wide(table):
        # The long layout repeats a polygon for each class.
        rows = pd.DataFrame({"id": ids, "shape": table.geometry.to_wkb()})
        shapes = shapes[~rows.duplicated().to_numpy()]
    _check_shapes(shapes)

    shares = pd.DataFrame(table)
    if composition is not None:
        shares = as_frame(read_table_file(composition)).reset_index(drop=True)
        ids = polygon_ids(shares, column)
        absent = shapes.index[positions_in(ids.dropna().unique(), shapes.index) < 0]
        if len(absent):
            raise ValueError(
                f"Polygon {listing(absent)} is not in the composition. Add it, or remove it."
            )
    position = positions_in(shapes.index, ids)
    # Areas in an equal-area projection, whatever the file's own CRS or its column "area".
    areas = (shapes if shapes.crs is None else shapes.to_crs(6933)).area.to_numpy()
    shares = shares[[name for name in shares if str(name).strip().lower() not in ("unit", "area")]]
    return shapes, shares.assign(unit=ids, area=areas[position])[(position >= 0) | ids.isna()]


def _check_shapes(shapes: Any) -> None:
    if shapes.index.has_duplicates:
        repeated = shapes.index[shapes.index.duplicated()].unique()
        raise ValueError(
            f"Polygon {listing(repeated)} has a repeated id. Give each its own, or dissolve them."
        )
    is_polygon = shapes.geom_type.isin(["Polygon", "MultiPolygon"]) & ~shapes.is_empty
    if not is_polygon.all():
        raise ValueError(
            f"Polygon {listing(shapes.index[~is_polygon])} has no polygon as its geometry. Repair "
            "or remove it."
        )


def _join_parts(table: Any, column: str) -> Any:
    """Join separate shapes with one id and the same shares: a polygon that a clip has cut up."""
    stated = [name for name in table if str(name).strip().lower().startswith(("class_", "perc_"))]
    whole = row_ids(table[[column, *stated]])
    if whole.max() + 1 == len(table) or table.geometry.to_wkb().duplicated().any():
        return table
    return table.dissolve(whole, sort=False).reset_index(drop=True)
