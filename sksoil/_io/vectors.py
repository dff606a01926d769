"""Polygons and tables from files, and the masks that limit a map."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from rasterio import Affine, features
from rasterio.windows import Window
from shapely.affinity import affine_transform

from sksoil._core.parameters import listing
from sksoil._core.tables import find_column
from sksoil._io.grid import Grid
from sksoil._io.jobs import portable
from sksoil._io.stack import Stack, Tiler

VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".kml", ".zip")
_SLIVER = 1e-6  # of a cell, or of a smaller polygon: no more than the rounding of its outline


def is_vector(source: Any) -> bool:
    """Say whether a source holds geometries and not cells."""
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() in VECTOR_SUFFIXES
    if isinstance(source, list | tuple):
        return bool(source) and hasattr(source[0], "geom_type")
    return type(source).__module__.startswith(("geopandas.", "shapely."))


def read_table_file(source: Any, layer: str | None = None) -> Any:
    """Read a GIS file, or a CSV file indexed by line number less 2. A table passes unchanged."""
    if not isinstance(source, str | os.PathLike):
        return source
    if not Path(source).is_file():
        raise FileNotFoundError(f"There is no file at {source}.")
    if is_vector(source):
        import geopandas
        import pyogrio

        try:
            layers = [name for name, kind in pyogrio.list_layers(source) if kind]
            if layer is None and len(layers) > 1:
                raise ValueError(
                    f"{source} has the layers {listing(layers)}. Save the right one alone; for "
                    "samples, choose it with sheet=."
                )
            return geopandas.read_file(source, layer=layer or next(iter(layers), 0))
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise ValueError(f"{source} cannot be read as a GIS file: {error}") from error
    try:
        table = pd.read_csv(
            source, skip_blank_lines=False, skipinitialspace=True, index_col=False, low_memory=False
        )
    except ValueError as error:
        raise ValueError(
            f"{source} cannot be read as comma-separated UTF-8 text: {error}"
        ) from error
    if table.shape[1] < 3:
        raise ValueError(
            f"{source} must be comma-separated, with the column names on its first line; that line "
            f"gave {listing(table.columns)}."
        )
    return table.dropna(how="all").rename(columns=str.strip)


def read_polygons(source: Any, keep_empty: bool = False) -> Any:
    """Return polygons as a GeoSeries."""
    import geopandas

    source = read_table_file(source)
    polygons = geopandas.GeoSeries(getattr(source, "geometry", source))
    present = polygons[~(polygons.isna() | polygons.is_empty)]
    kinds = set(present.geom_type)
    if not kinds or kinds - {"Polygon", "MultiPolygon"}:
        raise ValueError(f"Expected polygons; got {listing(sorted(kinds)) or 'nothing'}.")
    return polygons if keep_empty else present


def read_zones(zones: Any, name: str | None) -> Any:
    """Return a geometry per zone, indexed by its name."""
    table = read_table_file(zones)
    if name is not None:
        column = find_column(table, name, "zones")
        # Only valid shapes can be joined. The buffer drops the stray lines of a repair.
        table = table.set_geometry(
            table.geometry.make_valid().buffer(0).rename(table.geometry.name)
        )
        table = table.dissolve(column, sort=False, dropna=False)
    polygons = read_polygons(table, keep_empty=True)
    return polygons.set_axis(polygons.index.to_flat_index().rename(polygons.index.name or "zone"))


def loaded_mask(mask: Any) -> Any:
    """Read a mask's polygons once, for a job that is opened many times."""
    return read_polygons(mask) if is_vector(mask) else portable(mask)


def mask_reader(mask: Any, grid: Grid, stack: Stack) -> Callable[[Window], np.ndarray]:
    """Return a function that says which cells of a window are wanted."""
    if is_vector(mask):
        polygons = PolygonIndex(read_polygons(mask), grid)
        return lambda window: polygons.positions(window) >= 0
    tiler = Tiler([replace(stack.single(mask), name="mask")], grid, "nearest")

    def read(window: Window) -> np.ndarray:
        tile, wanted = tiler.read(window), np.zeros(window.height * window.width, dtype=bool)
        wanted[tile.cells] = tile.values["mask"] != 0
        return wanted

    return read


class PolygonIndex:
    """Says which polygon holds a cell's centre: its position, or -1. Of two, the later wins."""

    def __init__(self, polygons: Any, grid: Grid) -> None:
        if grid.crs is not None and polygons.crs is not None:
            polygons = polygons.to_crs(grid.crs)
        self.polygons, self.grid, self.tree = polygons, grid, shapely.STRtree(polygons.to_numpy())
        if not len(self.tree.query(shapely.box(*grid.bounds()))):
            raise ValueError(
                f"The polygons cover {polygons.total_bounds.round(2).tolist()}, apart from the map "
                f"at {grid}. Check their CRS."
            )

    def positions(self, window: Window) -> np.ndarray:
        """Return the polygon of each cell of a window."""
        transform = self.grid.transform @ Affine.translation(window.col_off, window.row_off)
        out = np.full((window.height, window.width), -1, np.int32)
        extent = Grid(transform, window.height, window.width, None).bounds()
        nearby = np.sort(self.tree.query(shapely.box(*extent)))
        if len(nearby):
            features.rasterize(
                zip(self.tree.geometries[nearby], nearby, strict=True), out=out, transform=transform
            )
        return out

    def at_points(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the polygon of each point."""
        out = np.full(len(x), -1)
        np.maximum.at(out, *self.tree.query(shapely.points(x, y), "intersects"))
        return out


class Footprint:
    """The share of each cell of a grid that lies inside a polygon, which has the grid's CRS.

    Attributes
    ----------
    outline : the polygon, with columns and rows as its coordinates
    size : its area in cells
    """

    def __init__(self, polygon: Any, grid: Grid) -> None:
        self.grid = grid
        outline = affine_transform(polygon or shapely.Polygon(), (~grid.transform).to_shapely())
        if not outline.is_valid:  # the buffer drops the stray lines of a repair
            outline = shapely.union_all(shapely.make_valid(shapely.get_parts(outline))).buffer(0)
        self.outline, self.size = outline, outline.area

    def windows(self, side: int) -> list[Window]:
        """Cover the polygon's part of the grid with square tiles."""
        if not self.size:
            return []
        corners = np.reshape(self.outline.bounds, (2, 2))
        corners = corners.clip(0, [self.grid.width, self.grid.height])
        left, top = map(int, np.floor(corners[0]))
        right, bottom = map(int, np.ceil(corners[1]))
        box = Grid(self.grid.transform, bottom - top, right - left, None)
        return [
            Window(tile.col_off + left, tile.row_off + top, tile.width, tile.height)
            for tile in box.windows(side, side)
        ]

    def shares(self, window: Window) -> np.ndarray:
        """Return a share from 0 to 1 for each cell of a window."""
        shape = window.height, window.width
        (top, bottom), (left, right) = window.toranges()
        # The margin keeps the cut itself away from the window's cells.
        part = self.outline.intersection(shapely.box(left - 2, top - 2, right + 2, bottom + 2))
        if not part.area:
            return np.zeros(shape)
        part = affine_transform(part, [1, 0, 0, 1, -left, -top])
        shares = features.rasterize([part], shape, dtype="uint8").astype(float)
        rows, columns = _crossed_cells(part, shape)
        # A cell is cut from its row's strip, which has few of a detailed outline's vertices.
        crossed_rows, strip_of = np.unique(rows, return_inverse=True)
        strips = part.intersection(shapely.box(0, crossed_rows, window.width, crossed_rows + 1))
        cells = shapely.box(columns, rows, columns + 1, rows + 1)
        shares[rows, columns] = shapely.area(shapely.intersection(strips[strip_of], cells))
        return np.where(shares > _SLIVER * min(self.size, 1), shares, 0)


def _crossed_cells(polygon: Any, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of all cells that an outline crosses, and a few beside it."""
    vertices = shapely.get_coordinates(shapely.segmentize(polygon, 0.9))
    columns, rows = np.floor(vertices).astype(int).T
    # So short a step stays within the two rows and two columns of its ends.
    rows = np.concatenate([rows, rows[:-1], rows[1:]])
    columns = np.concatenate([columns, columns[1:], columns[:-1]])
    inside = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    return np.divmod(np.unique(rows[inside] * shape[1] + columns[inside]), shape[1])
