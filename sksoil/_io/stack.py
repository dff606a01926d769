"""The one reading path behind both extraction and mapping."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from sksoil._core.parameters import check_choice, listing
from sksoil._io.grid import Grid
from sksoil._io.layer import Layer
from sksoil._io.sources import Rasters, Sources, with_classes

_GDAL_CACHE_BYTES = 96 * 2**20
_TILE_CELLS = 2**17
_TILE_VALUES = 2**23


class MissingCovariatesWarning(UserWarning):
    """Some points have no value in some layers."""


@dataclass(frozen=True)
class Stack:
    """Named layers, which may lie on different grids."""

    layers: dict[str, Layer]
    resampling: str
    sources: Sources

    @property
    def crs(self) -> Any:
        """The CRS of the coordinates that go with these layers: that of the finest one."""
        return finest_grid(list(self.layers.values())).crs

    @property
    def paths(self) -> list[Path]:
        """The files that are open."""
        return self.sources.paths

    def single(self, raster: Rasters) -> Layer:
        """Open one more raster, such as a mask, and return its first layer."""
        return next(self.sources.layers(raster, "layer", first_band=True))


@contextmanager
def open_stack(
    rasters: Rasters, categorical: Any = None, resampling: str = "nearest"
) -> Iterator[Stack]:
    """Open rasters for the length of a `with` block. None gives a stack without layers."""
    check_choice("resampling", resampling, ("nearest", "bilinear"))
    with ExitStack() as resources:
        # We refuse such files ourselves, and rasterio's own muting of this fails among threads.
        resources.enter_context(
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning)
        )
        resources.enter_context(rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES))
        sources, layers = Sources(resources), {}
        for layer in sources.layers([] if rasters is None else rasters):
            if layer.name in layers:
                raise ValueError(
                    f"Two layers are named {layer.name!r}. Rename one, or name them in a mapping, "
                    'as in rasters={"dem_2020": "2020/dem.tif", "dem_2024": "2024/dem.tif"}.'
                )
            layers[layer.name] = layer
        if not layers and rasters is not None:
            raise ValueError(f"rasters holds no covariate layers: {rasters!r}.")
        yield Stack(with_classes(_with_crs(layers), categorical), resampling, sources)


def _with_crs(layers: dict[str, Layer]) -> dict[str, Layer]:
    """Give a layer without a CRS that of the others, if they agree on one."""
    known = {layer.grid.crs for layer in layers.values()} - {None}
    blank = [name for name, layer in layers.items() if layer.grid.crs is None]
    if not known or not blank:
        return layers
    if len(known) > 1:
        raise ValueError(
            f"{listing(blank)} has no CRS, and the other layers have several. Set its CRS."
        )
    crs = known.pop()
    return layers | {n: replace(layers[n], grid=replace(layers[n].grid, crs=crs)) for n in blank}


def finest_grid(layers: list[Layer]) -> Grid:
    """Return the grid with the smallest cells; among equals, the first."""
    grids = [layer.grid for layer in layers]
    areas = np.array([grid.cell_area() for grid in grids])
    return grids[int(np.argmax(areas <= areas.min() * (1 + 1e-6)))]


@dataclass
class Tile:
    """The cells of a window that are still wanted, numbered row by row."""

    window: Window
    cells: np.ndarray
    values: dict[str, np.ndarray] = field(default_factory=dict)

    def image(self, values: np.ndarray) -> np.ndarray:
        """Lay one value per wanted cell out in the window, with NaN elsewhere."""
        image = np.full((self.window.height, self.window.width), np.nan, np.float32)
        image.ravel()[self.cells] = values
        return image


class Tiler:
    """Reads layers onto a target grid, a window at a time."""

    def __init__(
        self,
        layers: list[Layer],
        grid: Grid,
        resampling: str,
        masks: Sequence[Callable[[Window], np.ndarray]] = (),
    ) -> None:
        if apart := [layer for layer in layers if not grid.overlaps(layer.grid)]:
            raise ValueError(
                f"The layer {apart[0].name!r} covers {apart[0].grid}, apart from the map at "
                f"{grid}. Check its CRS."
            )
        self.layers, self.grid, self.resampling, self.masks = layers, grid, resampling, masks
        self.offsets = {layer.grid: grid.offset_in(layer.grid) for layer in layers}

    def windows(self, tile_size: int | None = None, n_bands: int = 0) -> list[Window]:
        """Cover the grid with tiles that suit the files, and fit in memory with `n_bands`."""
        if tile_size is not None:
            return list(self.grid.windows(tile_size, tile_size))
        cells = min(_TILE_CELLS, max(_TILE_VALUES // max(len(self.layers), 6 * n_bands, 1), 2**12))
        cells = min(cells, max(self.grid.height * self.grid.width // 4, 2**12))  # for all cores
        # A square tile would decompress a file's full-width strips again for every column of tiles.
        if any(layer.striped for layer in self.layers) and self.grid.width <= cells:
            return list(self.grid.windows(cells // self.grid.width, self.grid.width))
        height = 256 if cells >= 2**16 else 64
        return list(self.grid.windows(height, cells // height // 64 * 64))

    def values(self, layer: Layer, window: Window, positions: dict[Grid, Any]) -> np.ndarray:
        """Return a layer at every cell of a window. Layers of one grid share `positions`."""
        if (offset := self.offsets[layer.grid]) is not None:
            return layer.shifted(window, offset).ravel()
        if layer.grid not in positions:
            if (lines := self.grid.lines_in(layer.grid, window)) and self.resampling == "nearest":
                return layer.at_crossings(*lines).ravel()
            centres = self.grid.centres(window, np.arange(window.height * window.width))
            positions[layer.grid] = layer.grid.positions(*centres, self.grid.crs)
        rows, columns = positions[layer.grid]
        return layer.at_positions(rows, columns, self.resampling)

    def read(self, window: Window, only: np.ndarray | None = None) -> Tile:
        """Return the cells where the masks and `only` are on, and every layer has a value."""
        everything = np.arange(window.height * window.width)
        wanted = np.ones(len(everything), dtype=bool) if only is None else only.copy()
        for mask in self.masks:
            wanted &= mask(window).ravel()
        values = {}
        positions: dict[Grid, Any] = {}
        for layer in self.layers:
            if not wanted.any():
                return Tile(window, everything[:0])
            values[layer.name] = self.values(layer, window, positions)
            wanted = wanted & ~np.isnan(values[layer.name])
        if wanted.all():
            return Tile(window, everything, values)
        cells = np.flatnonzero(wanted)
        return Tile(window, cells, {name: column[cells] for name, column in values.items()})
