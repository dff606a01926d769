"""One covariate: a band of a file, or an array in memory."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import rasterio
from rasterio.enums import MaskFlags
from rasterio.windows import Window

from sksoil._io.grid import Grid

_READ_SIDE = 1024  # scattered points are read in squares of at most this many cells a side
_ON_EDGE = 1e-9  # a point on the edge between two cells is in the later one, despite rounding


@dataclass(frozen=True)
class Layer:
    """A named grid of values. `read(window)` gives floats in true units, NaN where missing."""

    name: str
    grid: Grid
    read: Callable[[Window], np.ndarray]
    legend: dict[int, Any] | None = None  # None unless the values are class codes
    striped: bool = False
    # The source's tags; also `units`, and the `scale` and `offset` that `read` applies.
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def at_points(self, x: np.ndarray, y: np.ndarray, crs: Any, resampling: str) -> np.ndarray:
        """Return the values at points, NaN off the grid."""
        return self.at_positions(*self.grid.positions(x, y, crs), resampling)

    def at_positions(self, rows: np.ndarray, columns: np.ndarray, resampling: str) -> np.ndarray:
        """Return the values at fractional rows and columns, NaN off the grid."""
        values = np.full(len(rows), np.nan)
        inside = np.flatnonzero(self.grid.contains(rows, columns))
        squares = (rows[inside] / _READ_SIDE).astype(np.int64) << 32
        squares += (columns[inside] / _READ_SIDE).astype(np.int64)
        order = np.argsort(squares, kind="stable")
        for points in np.split(inside[order], np.flatnonzero(np.diff(squares[order])) + 1):
            if len(points):
                values[points] = self._nearby(rows[points], columns[points], resampling)
        return values

    def at_crossings(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the nearest value where each fractional row crosses each fractional column."""
        values = np.full((len(rows), len(columns)), np.nan)
        across = _runs(columns, self.grid.width)
        for at_rows, own_rows in _runs(rows, self.grid.height):
            for at_columns, own_columns in across:
                top, left = int(own_rows.min()), int(own_columns.min())
                size = int(own_columns.max()) + 1 - left, int(own_rows.max()) + 1 - top
                block = self.read(Window(left, top, *size))
                values[at_rows, at_columns] = block[own_rows - top].take(own_columns - left, axis=1)
        return values

    def _nearby(self, rows: np.ndarray, columns: np.ndarray, resampling: str) -> np.ndarray:
        top, left = max(int(rows.min()) - 1, 0), max(int(columns.min()) - 1, 0)
        bottom = min(int(rows.max()) + 2, self.grid.height)
        right = min(int(columns.max()) + 2, self.grid.width)
        block = self.read(Window(left, top, right - left, bottom - top))

        def cell(row: np.ndarray, column: np.ndarray) -> np.ndarray:
            row = np.clip(row.astype(np.intp) - top, 0, block.shape[0] - 1)
            return block[row, np.clip(column.astype(np.intp) - left, 0, block.shape[1] - 1)]

        nearest = cell(rows + _ON_EDGE, columns + _ON_EDGE)
        if resampling == "nearest" or self.legend is not None:
            return nearest
        (row, down), (column, across) = np.divmod(rows - 0.5, 1), np.divmod(columns - 0.5, 1)
        corners = np.array([cell(row + i, column + j) for i in (0, 1) for j in (0, 1)])
        weights = np.array([i * j for i in (1 - down, down) for j in (1 - across, across)])
        weights[np.isnan(corners)] = 0
        blended = np.nansum(weights * corners, axis=0) / np.maximum(weights.sum(axis=0), 1e-9)
        return np.where(np.isnan(nearest), np.nan, blended)

    def shifted(self, window: Window, offset: tuple[int, int]) -> np.ndarray:
        """Read a window of a grid whose cells are ours, and which may reach past our edges."""
        top, left = window.row_off + offset[0], window.col_off + offset[1]
        rows = max(top, 0), min(top + window.height, self.grid.height)
        columns = max(left, 0), min(left + window.width, self.grid.width)
        if (rows[1] - rows[0], columns[1] - columns[0]) == (window.height, window.width):
            return self.read(Window.from_slices(rows, columns))
        values = np.full((window.height, window.width), np.nan)
        if rows[0] < rows[1] and columns[0] < columns[1]:
            part = slice(rows[0] - top, rows[1] - top), slice(columns[0] - left, columns[1] - left)
            values[part] = self.read(Window.from_slices(rows, columns))
        return values

    def labelled(self, values: np.ndarray) -> Any:
        """Turn class codes into their labels. Other values pass unchanged."""
        if self.legend is None:
            return values
        positions, present = pd.factorize(values, sort=True)
        if (present != np.round(present)).any():
            raise ValueError(
                f"The class raster {self.name!r} must hold whole numbers; got {present[:3]}."
            )
        text = any(isinstance(label, str) for label in self.legend.values())
        labels = {
            int(code): str(int(code)) if text else int(code) for code in present
        } | self.legend
        categories = pd.Index([labels[code] for code in sorted(labels)]).unique()
        codes = categories.get_indexer([labels[int(code)] for code in present])
        return pd.Categorical.from_codes(np.append(codes, -1)[positions], categories)


def _runs(positions: np.ndarray, size: int) -> list[tuple[slice, np.ndarray]]:
    """Cut positions along an axis into runs that one read covers, with their cell numbers."""
    cells = np.clip(positions + _ON_EDGE, 0, size - 1).astype(np.intp)
    reads = np.where(np.abs(positions - size / 2) <= size / 2 + 1e-9, cells // _READ_SIDE, -1)
    edges = [0, *np.flatnonzero(np.diff(reads)) + 1, len(reads)]
    return [(slice(a, b), cells[a:b]) for a, b in pairwise(edges) if reads[a] >= 0]


def true_values(stored: np.ndarray, missing: Any, scale: float, offset: float) -> np.ndarray:
    """Apply the missing-value mask, the scale and the offset."""
    values = stored.astype(float)
    # Files often use the extremes of float32 for nodata without saying so, or say so imprecisely.
    values[missing | (np.abs(values) > 3e38)] = np.nan
    return values if (scale, offset) == (1, 0) else values * scale + offset


def band_reader(dataset: Any, band: int, lock: threading.Lock) -> Callable[[Window], np.ndarray]:
    """Return a reader of one band. The bands of a file share a lock, as they share a handle."""
    flags, nodata = dataset.mask_flag_enums[band - 1], dataset.nodatavals[band - 1]
    has_mask = MaskFlags.per_dataset in flags
    scale, offset = dataset.scales[band - 1], dataset.offsets[band - 1]

    def read(window: Window) -> np.ndarray:
        try:
            with lock:
                stored = dataset.read(band, window=window)
                missing = has_mask and dataset.read_masks(band, window=window) == 0
        except rasterio.RasterioIOError as error:
            raise OSError(f"{dataset.name} is damaged or incomplete: {error.__cause__}") from error
        if nodata is not None:
            missing = missing | (stored == nodata)
        return true_values(stored, missing, scale, offset)

    return read
