"""Turn a `rasters` argument into layers."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import rasterio
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from sksoil._core.coordinates import read_crs
from sksoil._core.parameters import listing
from sksoil._io.grid import Grid
from sksoil._io.layer import Layer, band_reader, true_values

Rasters: TypeAlias = Any  # a folder, a file, a list, a mapping of names, or an xarray Dataset

SUFFIXES = (".tif", ".tiff", ".vrt", ".img", ".asc", ".sdat", ".jp2", ".bil", ".rst")
MAP_TAG = "SKSOIL_MAP"


class Sources:
    """Opens rasters as layers, and keeps their files open until `resources` is closed."""

    def __init__(self, resources: ExitStack) -> None:
        self.resources = resources
        self.paths: list[Path] = []
        self._legends: dict[Path, dict[str, dict[int, Any]]] = {}

    def layers(
        self, rasters: Rasters, name: str | None = None, first_band: bool = False
    ) -> Iterator[Layer]:
        """Yield all layers. A `name` replaces that of a single one, or prefixes several."""
        if isinstance(rasters, str | os.PathLike):
            path = Path(rasters).expanduser()
            yield from self._folder(path) if path.is_dir() else self._file(path, name, first_band)
        elif hasattr(rasters, "data_vars"):
            for key, variable in rasters.data_vars.items():
                if variable.ndim >= 2:  # the others describe the CRS
                    yield from _array_layers(variable, str(key))
        elif hasattr(rasters, "dims"):
            array = rasters.isel(band=0) if first_band and "band" in rasters.dims else rasters
            yield from _array_layers(array, name or rasters.name)
        elif isinstance(rasters, Mapping):
            for key, source in rasters.items():
                yield from self.layers(source, str(key))
        elif isinstance(rasters, list | tuple | Iterator):
            for source in rasters:
                yield from self.layers(source)
        else:
            raise TypeError(
                "rasters must be a folder, a file, a list of files, a mapping of name to file, or "
                f"an xarray Dataset; got {type(rasters).__name__}."
            )

    def _folder(self, folder: Path) -> Iterator[Layer]:
        files = [
            path
            for path in sorted(folder.iterdir())
            if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
        ]
        if not files:
            raise FileNotFoundError(
                f"The folder {folder} holds no rasters ({', '.join(SUFFIXES)})."
            )
        for path in files:
            yield from self._file(path, None, skip_maps=True)

    def _file(
        self, path: Path, name: str | None, first_band: bool = False, skip_maps: bool = False
    ) -> Iterator[Layer]:
        if not path.exists():
            raise FileNotFoundError(f"There is no raster file or folder at {path}.")
        dataset = self.resources.enter_context(rasterio.open(path))
        # A map of the target among the covariates would leak the target into the next model.
        if skip_maps and MAP_TAG in dataset.tags():
            dataset.close()
            return
        if dataset.transform.is_identity:
            raise ValueError(f"{path} is not georeferenced, so its cells have no coordinates.")
        # A VRT lists its sources. A viewer may rewrite the statistics beside a file at any time.
        self.paths += [
            Path(f) for f in dataset.files if not f.endswith(".xml") and Path(f).exists()
        ]
        crs = read_crs(dataset.crs.to_wkt()) if dataset.crs else None
        grid, lock = Grid(dataset.transform, dataset.height, dataset.width, crs), threading.Lock()
        bands = [i for i in dataset.indexes if dataset.colorinterp[i - 1] != ColorInterp.alpha]
        bands = bands[:1] if first_band else bands
        names = _band_names([dataset.descriptions[i - 1] for i in bands], name, path.stem, path)
        for band, band_name in zip(bands, names, strict=True):
            legends = self._legends_in(path.parent)
            legend = legends.get(
                path.stem if len(bands) == 1 else band_name, legends.get(band_name)
            )
            if legend is None and dataset.colorinterp[band - 1] == ColorInterp.palette:
                legend = {}
            striped = dataset.block_shapes[band - 1][1] >= dataset.width
            own = {
                "units": dataset.units[band - 1],
                "scale": dataset.scales[band - 1],
                "offset": dataset.offsets[band - 1],
            }
            reader = band_reader(dataset, band, lock)
            yield Layer(band_name, grid, reader, legend, striped, dataset.tags() | own)

    def _legends_in(self, folder: Path) -> dict[str, dict[int, Any]]:
        if folder not in self._legends:
            path = folder / "legend.csv"
            self._legends[folder] = {}
            if path.exists():
                self.paths.append(path)
                self._legends[folder] = _read_legends(path)
        return self._legends[folder]


def _band_names(descriptions: list[Any], key: str | None, stem: Any, source: Any) -> list[str]:
    if len(descriptions) == 1 and (key or stem):
        return [str(key or stem)]
    names = [str(description or "").strip() for description in descriptions]
    if not all(names):
        raise ValueError(
            f"{source} has {len(names)} band(s), and not all have a name: {listing(names)}. Bands "
            "are matched by name, so describe each one, or give one named raster per covariate."
        )
    return [f"{key}_{name}" if key else name for name in names]


def _read_legends(path: Path) -> dict[str, dict[int, Any]]:
    """Read the columns `raster`, `code` and `label`. All-integer labels become numbers."""
    expected = (
        f"{path} must be a UTF-8 table with the columns raster, code (whole numbers) and label"
    )
    try:
        table = pd.read_csv(
            path, dtype=str, keep_default_na=False, sep=None, engine="python", encoding="utf-8-sig"
        )
        table = table.rename(columns=lambda name: name.strip().lower())[["raster", "code", "label"]]
        table = table.fillna("").map(str.strip).query("raster != '' or code != ''")
        codes = table["code"].astype(float).astype(int)
    except (KeyError, ValueError) as error:
        raise ValueError(f"{expected}: {error}") from None
    legends = {}
    for raster, labels in table["label"].groupby(table["raster"]):
        whole = labels.str.fullmatch(r"0|-?[1-9]\d*").all()
        values = (labels.astype(int) if whole else labels).tolist()
        legends[raster] = dict(zip(codes[labels.index].tolist(), values, strict=True))
    return legends


def _array_layers(array: Any, name: str | None) -> Iterator[Layer]:
    import rioxarray

    for lon, lat in (("lon", "lat"), ("longitude", "latitude")):
        if {lon, lat} <= set(array.dims):
            array = array.rename({lon: "x", lat: "y"})
            array = array if array.rio.crs else array.rio.write_crs(4326)
    try:
        spatial = array.rio.y_dim, array.rio.x_dim
    except rioxarray.exceptions.MissingSpatialDimensionError:
        raise ValueError(
            f"The array {name!r} needs the dimensions x and y; got {array.dims}."
        ) from None
    array = array.squeeze([d for d in array.dims if d not in spatial and array.sizes[d] == 1])
    others = [dim for dim in array.dims if dim not in spatial]
    if others not in ([], ["band"]):
        raise ValueError(
            f"The array {name!r} has the extra dimensions {others}. Select or reduce them."
        )
    (south, top), (east, left) = (_step_and_edge(array, dim, name) for dim in spatial)
    # stackstac labels a cell by its corner, and gives the true edges in an attribute.
    if (stated := array.attrs.get("transform")) is not None and np.allclose(
        [(left + east / 2 - stated[2]) / east % 1, (top + south / 2 - stated[5]) / south % 1], 0
    ):
        top, left = top + south / 2, left + east / 2
    crs = read_crs(array.rio.crs.to_wkt()) if array.rio.crs else None
    grid = Grid(
        rasterio.Affine(east, 0, left, 0, south, top), array.rio.height, array.rio.width, crs
    )
    array = array.transpose(*others, *spatial)
    descriptions = array.attrs.get("long_name")
    if not others:
        names = _band_names([descriptions], name, None, "The array")
        yield _array_layer(array, names[0], grid, 0)
        return
    if array["band"].dtype.kind in "OUT":
        descriptions = array["band"].to_numpy().tolist()
    if not isinstance(descriptions, list | tuple) or len(descriptions) != len(array):
        descriptions = [None] * len(array)
    for i, band_name in enumerate(
        _band_names(list(descriptions), None, None, f"The array {name!r}")
    ):
        yield _array_layer(array[i], band_name, grid, i)


def _step_and_edge(array: Any, dim: str, name: str | None) -> tuple[float, float]:
    """Return the cell size along a dimension, and where its first cell begins."""
    centres = array[dim].to_numpy().astype(float)
    steps = np.diff(centres)
    if dim not in array.coords or (len(steps) and np.ptp(steps) > 0.05 * np.abs(steps).max()):
        raise ValueError(f"The array {name!r} needs evenly spaced coordinates along {dim!r}.")
    step = steps.mean() if len(steps) else array.rio.resolution()[dim == array.rio.y_dim]
    return step, centres[0] - step / 2


def _array_layer(array: Any, name: str, grid: Grid, band: int) -> Layer:
    # xarray moves these attributes into `encoding` once it has applied them itself.
    scale, offset = array.attrs.get("scale_factor", 1), array.attrs.get("add_offset", 0)
    if "scales" in array.attrs:
        scale, offset = array.attrs["scales"][band], array.attrs["offsets"][band]
    nodata, variable = array.rio.nodata, array.variable

    def read(window: Window) -> np.ndarray:
        stored = variable[window.toslices()].to_numpy()
        return true_values(stored, nodata is not None and stored == nodata, scale, offset)

    # The CF conventions' way to describe classes.
    codes = [int(code) for code in np.ravel(array.attrs.get("flag_values", []))]
    labels = str(array.attrs.get("flag_meanings", "")).split() or codes
    metadata = array.attrs | {
        "scale": array.encoding.get("scale_factor", scale),
        "offset": array.encoding.get("add_offset", offset),
    }
    return Layer(name, grid, read, dict(zip(codes, labels, strict=True)) or None, False, metadata)


def with_classes(layers: dict[str, Layer], categorical: Any) -> dict[str, Layer]:
    """Mark more layers as class rasters."""
    names = [categorical] if isinstance(categorical, str) else list(categorical or ())
    if unknown := [name for name in names if name not in layers]:
        raise ValueError(
            f"categorical names {listing(unknown)}, but the layers are {listing(layers)}."
        )
    return layers | {
        name: replace(layers[name], legend=layers[name].legend or {}) for name in names
    }
