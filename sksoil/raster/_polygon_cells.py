"""The cells and sites of a polygon map, as rows for DSMART."""

from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window
from sklearn.utils import check_random_state

from sksoil._core.coordinates import find_coordinates
from sksoil._core.parallel import in_threads, progress
from sksoil._core.tables import as_frame, find_column
from sksoil._core.ties import scramble
from sksoil._io.grid import Grid, crs_of
from sksoil._io.stack import Stack, Tile, Tiler
from sksoil._io.vectors import PolygonIndex, read_table_file
from sksoil._legacy_maps.composition import Composition, positions_in, tidy_labels
from sksoil.raster._extract import coordinate_names

_POOL_CELLS = 200_000  # cells of all polygons together that the realisations draw from
UNIT = "(polygon)"


class PolygonCells:
    """Reads the cells of the map's grid as rows of X, with class codes and polygon positions."""

    def __init__(self, stack: Stack, grid: Grid, shapes: Any) -> None:
        self.stack, self.grid, self.ids = stack, grid, shapes.index
        self.names, self.polygons = coordinate_names(stack), PolygonIndex(shapes, grid)

    def table(self, tile: Tile) -> pd.DataFrame:
        """Return a tile's cells."""
        centres = dict(zip(self.names, self.grid.centres(tile.window, tile.cells), strict=True))
        polygon = self.polygons.positions(tile.window).ravel()[tile.cells]
        return pd.DataFrame(centres | tile.values | {UNIT: polygon}, copy=False)

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """Replace codes and positions by labels and ids."""
        columns = {
            name: layer.labelled(table[name].to_numpy())
            for name, layer in self.stack.layers.items()
        }
        return table.assign(**columns, **{UNIT: pd.Categorical.from_codes(table[UNIT], self.ids)})

    def pool(
        self, wanted: np.ndarray, tile_size: int | None, n_jobs: int | None, random_state: Any
    ) -> tuple:
        """Return a random sample of each polygon's cells, alike in any tiling, and the counts."""
        tiler = Tiler(list(self.stack.layers.values()), self.grid, "nearest")
        limits = np.maximum(4 * wanted, np.clip(_POOL_CELLS // len(wanted), 50, 5000))
        salt = int(check_random_state(random_state).randint(2**22)) << 40

        def luckiest(table: pd.DataFrame) -> pd.DataFrame:
            order = np.argsort(table.index)
            polygon = table[UNIT].iloc[order]
            rank = polygon.groupby(polygon.to_numpy()).cumcount().to_numpy()
            return table.iloc[order[rank < limits[polygon]]]

        def read(window: Window) -> tuple[pd.DataFrame, np.ndarray] | None:
            if not len((tile := tiler.read(window)).cells):
                return None
            rows, columns = np.divmod(tile.cells, window.width)
            numbers = (rows + window.row_off) * self.grid.width + columns + window.col_off + salt
            table = self.table(tile).set_axis(scramble(numbers.astype(np.uint64)))
            table = table[table[UNIT] >= 0]
            return luckiest(table), np.bincount(table[UNIT], minlength=len(wanted))

        windows = tiler.windows(tile_size, 4 * len(tiler.layers))  # sorting copies the table
        tiles = progress(in_threads(read, windows, n_jobs), len(windows), "Sampling")
        kept = []
        n_cells = np.zeros(len(wanted), dtype=int)
        for table, counts in filter(None, tiles):
            kept.append(table)
            n_cells += counts
            if sum(map(len, kept)) > 1.5 * limits.sum():
                kept = [luckiest(pd.concat(kept))]
        if not n_cells.any():
            raise ValueError("No polygon holds the centre of a cell with a value in all layers.")
        return luckiest(pd.concat(kept)).reset_index(drop=True), n_cells

    def at_sites(
        self, sites: Any, column: str, stated: Composition
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the cells of the usable sites, and an account of all sites."""
        frame = as_frame(read_table_file(sites))
        classes = tidy_labels(frame[find_column(frame, column, "sites")])
        coordinates = find_coordinates(frame, "auto")
        x, y = coordinates.east_north(frame).T
        rows, columns = self.grid.positions(x, y, crs_of(coordinates, self.stack.crs))
        if not self.grid.contains(rows, columns).any():
            raise ValueError(
                f"None of the sites falls on the rasters at {self.grid}. Check their CRS and axes."
            )
        x, y = self.grid.coordinates(np.floor(rows) + 0.5, np.floor(columns) + 0.5)
        values = {
            n: layer.at_points(x, y, self.grid.crs, "nearest")
            for n, layer in self.stack.layers.items()
        }
        table = pd.DataFrame(dict(zip(self.names, (x, y), strict=True)) | values)
        table[UNIT] = self.polygons.at_points(x, y)
        complete = table.notna().all(axis=1)
        unmapped = positions_in(stated.classes, classes) < 0
        faults = {
            "not used, as it has no class": classes.isna(),
            "not used, as it is off the rasters or on nodata": ~complete,
            "its class is in no polygon, so only plain voting can predict it": unmapped,
        }
        account = pd.DataFrame(
            {
                "unit": pd.Categorical.from_codes(table[UNIT], self.ids),
                "class": classes,
                "used": complete & classes.notna(),
                "note": np.select(list(faults.values()), list(faults), ""),
            }
        )
        return table[account["used"]], account.set_axis(
            pd.RangeIndex(1, len(account) + 1, name="site")
        )
