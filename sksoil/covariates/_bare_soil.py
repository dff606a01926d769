"""The job of compositing scenes, tile by tile."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from sksoil._core.parameters import listing
from sksoil._core.tables import find_column
from sksoil._io.grid import Grid
from sksoil._io.jobs import Piece, Plan
from sksoil._io.stack import Stack, Tiler, finest_grid, open_stack
from sksoil._spectral.bands import band_number, check_scaling, colours_of, reflectance
from sksoil._spectral.indices import INDICES
from sksoil.covariates._scenes import Scene, day_of

COUNT = "n_bare"
_VALUES_PER_TILE = 2**26  # if every date were bare
_MAX_OPEN_FILES = 160  # macOS allows 256; further scenes are opened anew for each tile
_SCL_CLEAR, _SCL_CLOUD = (4, 5), (8, 9, 10)
_QA_CLOUD, _QA_UNCLEAR = 0b1100, 0b10111111  # Landsat: all flags of the low byte but "clear"


@dataclass(frozen=True)
class Rules:
    """The arguments of `bare_soil_composite` that say how a scene is read."""

    bands: Any
    sensor: str
    scale: Any
    offset: Any
    cloud_mask: Any
    ndvi: tuple[float, float]
    max_nbr2: float | None


class OpenScene:
    """Reads one scene's reflectance and clouds onto a grid."""

    def __init__(self, scene: Scene, stack: Stack, rules: Rules) -> None:
        self.scene, self.stack, self.layers, self.rules = scene, stack, stack.layers, rules
        self.colours = colours_of(list(self.layers), rules.sensor)
        needed = ["red", "nir"] if rules.max_nbr2 is None else ["red", "nir", "swir1", "swir2"]
        if absent := [colour for colour in needed if colour not in self.colours]:
            raise ValueError(
                f"The scene {scene.name} needs the band {listing(absent)}, but has "
                f"{listing(self.layers, 20)}. Name its bands as in B04 or red."
            )
        self.grid = finest_grid([self.layers[name] for name in self.colours.values()])
        self.mask_band = self._mask_band()
        self._tilers: dict[tuple, Tiler] = {}

    def _mask_band(self) -> str | None:
        mask = self.rules.cloud_mask
        if mask is None or callable(mask):
            return None
        names = ("SCL", "QA_PIXEL") if mask == "auto" else (mask,)
        found = [find_column(self.layers, name, required=False) for name in names]
        if not any(found):
            raise ValueError(
                f"The scene {self.scene.name} has no cloud mask {listing(names)} among "
                f"{listing(self.layers, 20)}. Name yours with cloud_mask=, or say that it has none."
            )
        return next(filter(None, found))

    def band(self, name: str) -> str:
        """Return this scene's name for a band, which may be spelled B4, B04 or red."""
        same = [own for own in self.layers if band_number(own) == (band_number(name) or "")]
        return (
            self.colours.get(name)
            or next(iter(same), None)
            or find_column(self.layers, name, f"The scene {self.scene.name}")
        )

    def stored(self, name: str, grid: Grid, window: Window) -> np.ndarray:
        """Return a band's values, cell by cell, by nearest neighbour."""
        layer = self.layers[name]
        if (key := (layer.grid, grid)) not in self._tilers:
            self._tilers[key] = Tiler([replace(layer, name="band")], grid, "nearest")
        return self._tilers[key].values(layer, window, {})

    def reflectance(self, name: str, values: np.ndarray) -> np.ndarray:
        """Scale some values of a band, by its metadata or else by the user's numbers."""
        metadata = self.layers[name].metadata
        what = f"The band {name} of the scene {self.scene.name}"
        scale, offset = self._own(self.rules.scale), self._own(self.rules.offset)
        if "BOA_ADD_OFFSET" in metadata:
            scale = 1 / float(metadata.get("BOA_QUANTIFICATION_VALUE", 10_000))
            offset = float(metadata["BOA_ADD_OFFSET"]) * scale
        if metadata["scale"] == 1:
            check_scaling(scale, offset)
            return reflectance(values, scale, offset, what)
        values = np.where(values == metadata["offset"], np.nan, values)
        # An offset of 0 is also what a file says that states none.
        return reflectance(values + (0 if metadata["offset"] else offset or 0), None, None, what)

    def _own(self, setting: Any) -> Any:
        """Return the user's scale or offset for this scene."""
        if setting == "baseline":
            if self.scene.baseline is None:
                raise ValueError(
                    f"The scene {self.scene.name} states no baseline. Give offset= as a number."
                )
            return -0.1 if self.scene.baseline >= 4 else 0
        if not isinstance(setting, Mapping):
            return setting
        begun = {
            day_of(day): value for day, value in setting.items() if day_of(day) <= self.scene.date
        }
        if not begun:
            raise ValueError(f"scale and offset need a value from {self.scene.date.date()} on.")
        return begun[max(begun)]

    def sky(self, grid: Grid, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return which cells have data, which are under cloud, and which show land clearly."""
        if self.mask_band is None:
            seen = self.stored(self.colours["red"], grid, window) > -np.inf
            cloud = np.zeros(len(seen), dtype=bool)
            if self.rules.cloud_mask is not None:
                bands = {name: self.stored(name, grid, window) for name in self.layers}
                cloud = np.asarray(self.rules.cloud_mask(bands), dtype=bool)
            return seen, cloud, ~cloud
        flags = self.stored(self.mask_band, grid, window)
        metadata = self.layers[self.mask_band].metadata
        if metadata["scale"] != 1:  # a file's one scale for all bands is not meant for the flags
            flags = np.round((flags - metadata["offset"]) / metadata["scale"])
        if self.mask_band.upper() == "SCL":
            return flags > 0, np.isin(flags, _SCL_CLOUD), np.isin(flags, _SCL_CLEAR)
        if self.mask_band.upper() == "QA_PIXEL":
            bits = np.nan_to_num(flags, nan=1).astype(int)
            return bits & 1 == 0, bits & _QA_CLOUD != 0, bits & _QA_UNCLEAR == 0
        # A file's nodata value is 0 for all its bands, so a clear flag may read as missing.
        return self.stored(self.colours["red"], grid, window) > -np.inf, flags > 0, ~(flags > 0)

    def cloud_percent(self) -> float:
        """Return the provider's figure, or else measure it."""
        if self.scene.cloud is not None:
            return self.scene.cloud
        grid = self.grid.thinned_to(512)
        seen, cloud, _ = self.sky(grid, Window(0, 0, grid.width, grid.height))
        return 100 * np.sum(seen & cloud) / max(seen.sum(), 1)

    def bare(self, names: list[str], grid: Grid, window: Window, free: np.ndarray) -> tuple:
        """Return the free cells that are clear and bare, and their reflectance per band."""
        _, _, clear = self.sky(grid, window)
        cells = np.flatnonzero(clear & free)
        read = {}

        def band(name: str) -> np.ndarray:
            if (name := self.band(name)) not in read:
                read[name] = self.stored(name, grid, window)
            return self.reflectance(name, read[name][cells])

        # Rounding lets a ratio of whole numbers that is on a limit count as within it.
        if len(cells):
            ndvi = INDICES["ndvi"](band("nir"), band("red")).round(12)
            cells = cells[(ndvi >= self.rules.ndvi[0]) & (ndvi <= self.rules.ndvi[1])]
        if len(cells) and self.rules.max_nbr2 is not None:
            nbr2 = INDICES["nbr2"](band("swir1"), band("swir2")).round(12)
            cells = cells[nbr2 <= self.rules.max_nbr2]
        values = np.array([band(name) if len(cells) else cells for name in names], np.float32)
        complete = ~np.isnan(values).any(axis=0)
        return cells[complete], values[:, complete]


@contextmanager
def opened_scene(scene: Scene, rules: Rules) -> Iterator[OpenScene]:
    """Open a scene for the length of a `with` block."""
    with open_stack(scene.source) as stack:
        yield OpenScene(scene, stack, rules)


def percentiles_of(values: np.ndarray, counts: np.ndarray, percentiles: Any) -> np.ndarray:
    """Sort each row in place, and interpolate in its first `counts` values, as NumPy does."""
    values.sort(axis=1)
    last = np.maximum(counts - 1, 0)
    position = np.outer(np.divide(percentiles, 100), last)
    below, starts = position.astype(np.intp), np.arange(len(values)) * values.shape[1]
    low, high = (values.take(starts + at) for at in (below, np.minimum(below + 1, last)))
    return low + (position - below).astype(values.dtype) * (high - low)


@dataclass(frozen=True)
class Compositing:
    """The chosen scenes, and what is wanted of them."""

    scenes: list[Scene]
    rules: Rules
    grid: Grid
    percentiles: list[float]
    min_count: int
    tile_size: int | None
    paths: list[Path]

    def band_names(self) -> list[str]:
        """Name the layers of the result."""
        return [*(f"{b}_p{p:g}" for b in self.rules.bands for p in self.percentiles), COUNT]

    def _windows(self) -> list[Window]:
        cells = _VALUES_PER_TILE / len(self.scenes) / len(self.rules.bands)
        side = self.tile_size or int(2 ** np.clip(np.log2(cells) // 2, 5, 9))
        return list(self.grid.windows(side, side))

    def _compute(self, kept: dict[int, OpenScene], window: Window) -> Piece:
        counts, found = np.zeros(window.height * window.width, np.intp), []
        for _, of_one_day in groupby(enumerate(self.scenes), key=lambda pair: pair[1].date):
            free = np.ones(len(counts), dtype=bool)  # overlapping scenes are one look at the soil
            for i, scene in of_one_day:
                with (
                    nullcontext(kept[i]) if i in kept else opened_scene(scene, self.rules) as opened
                ):
                    cells, values = opened.bare(self.rules.bands, self.grid, window, free)
                found.append((cells.astype(np.int32), counts[cells].astype(np.int32), values))
                counts[cells] += 1
                free[cells] = False
        layers: list[np.ndarray] = []
        for band in range(len(self.rules.bands)):
            series = np.full((len(counts), max(counts.max(), 1)), np.nan, np.float32)
            for cells, slots, values in found:
                series[cells, slots] = values[band]
            layers += [*percentiles_of(series, counts, self.percentiles)]
        images = np.array([*layers, counts], np.float32)
        images[:-1, counts < self.min_count] = np.nan
        shaped = images.reshape(-1, window.height, window.width)
        return Piece(window, dict(zip(self.band_names(), shaped, strict=True)))

    @contextmanager
    def __call__(self) -> Iterator[Plan]:
        with ExitStack() as files:
            kept, n_files = {}, 0
            for i, scene in enumerate(self.scenes):
                if n_files < _MAX_OPEN_FILES:
                    kept[i] = files.enter_context(opened_scene(scene, self.rules))
                    n_files += len(kept[i].stack.paths)
            compute = partial(self._compute, kept)
            yield Plan(self.grid, self._windows, compute, self.paths, self.band_names)
