"""Collect finished tiles into a cloud-optimised GeoTIFF or an xarray Dataset."""

from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil

from sksoil._io.files import staging
from sksoil._io.geotiff import Files, write_files
from sksoil._io.grid import Grid
from sksoil._io.jobs import Job, Piece, Plan
from sksoil._io.legends import write_legend
from sksoil._io.sources import MAP_TAG

DEPTH_MARK = "_at_"  # between a band's name and its depth interval
MAX_VALUES_IN_MEMORY = 10**9
_MAP = {MAP_TAG: True}
_FILE_OF_PREFIX = {
    "probability_": "probabilities",
    "rank_probability_": "rank_probabilities",
    "count_": "counts",
    "realisation_": "realisations",
    "membership_": "memberships",
    "in_set_": "sets",
}


def _first(pieces: Iterable[Piece]) -> tuple[list[str], Iterable[Piece]]:
    """Learn the band names from the first piece, and return them with all the pieces."""
    remaining = iter(pieces)
    first = next(remaining, None)
    if first is None:
        raise ValueError(
            "The map is empty: no cell inside the mask has a value in all of the model's layers."
        )
    return list(first[1]), chain([first], remaining)


def to_dataset(pieces: Iterable[Piece], grid: Grid, attributes: dict[str, Any]) -> Any:
    """Assemble the pieces in memory."""
    if not grid.transform.is_rectilinear or grid.transform.b:
        raise ValueError(
            "A rotated grid cannot be an xarray Dataset. Give out= to write a GeoTIFF."
        )
    names, pieces = _first(pieces)
    if len(names) * grid.height * grid.width > MAX_VALUES_IN_MEMORY:
        raise ValueError(
            f"{len(names)} bands of {grid.height:,} x {grid.width:,} cells exceed the "
            f"{MAX_VALUES_IN_MEMORY:,} values that a map in memory may have. Give out= "
            "to write a file."
        )
    arrays = {name: np.full((grid.height, grid.width), np.nan, np.float32) for name in names}
    for window, bands, _ in pieces:
        for name, values in bands.items():
            arrays[name][window.toslices()] = values
    return as_dataset(arrays, grid).assign_attrs(attributes)


def as_dataset(arrays: dict[str, np.ndarray], grid: Grid) -> Any:
    """Georeference arrays of a grid's shape."""
    import rioxarray  # noqa: F401  (adds the .rio accessor)
    import xarray

    x = grid.coordinates(np.zeros(1), np.arange(grid.width) + 0.5)[0]
    y = grid.coordinates(np.arange(grid.height) + 0.5, np.zeros(1))[1]
    variables = {name: (("y", "x"), values) for name, values in arrays.items()}
    dataset = xarray.Dataset(variables, {"y": y, "x": x})
    dataset.rio.write_transform(grid.transform, inplace=True)  # or every layer would be copied
    return dataset if grid.crs is None else dataset.rio.write_crs(grid.crs, inplace=True)


def lazy_dataset(job: Job, plan: Plan, attributes: dict[str, Any]) -> Any:
    """Return the job's result as a Dataset that Dask computes on demand."""
    from sksoil._io.cluster import lazy_bands

    return as_dataset(lazy_bands(job, plan), plan.grid).assign_attrs(attributes)


def _write(
    pieces: Iterable[Piece],
    grid: Grid,
    attributes: dict[str, Any],
    place: Callable[[str], tuple[Path | None, str]],
    n_threads: int,
) -> None:
    """Write each band to the file, and under the name, that `place` gives it."""
    names, pieces = _first(pieces)
    files: Files = {}
    for name in names:
        path, description = place(name)
        if path is not None:
            files.setdefault(path, {})[name] = description
    write_files(pieces, grid, attributes, files, n_threads)


def output_file(path: Path, inputs: list[Path]) -> Path:
    """Refuse a folder, and a file that the job reads."""
    if path.is_dir():
        raise ValueError(f"out must be a file, such as {path / 'map.tif'}; got the folder {path}.")
    if path.exists() and any(path.samefile(source) for source in inputs):
        raise ValueError(f"out would replace {path}, which is one of the inputs. Choose another.")
    return path


def to_geotiff(
    pieces: Iterable[Piece], grid: Grid, attributes: dict[str, Any], path: Path, n_threads: int
) -> None:
    """Stream the pieces to a file, which replaces `path` only once it is complete."""
    with staging(path.parent) as scratch:
        _write(pieces, grid, attributes | _MAP, lambda band: (scratch / path.name, band), n_threads)


def _write_folder(
    split: Callable[[str], tuple[str, str]],
    tags: dict[str, Any],
    pieces: Iterable[Piece],
    grid: Grid,
    attributes: dict[str, Any],
    folder: Path,
    inputs: list[Path],
    n_threads: int,
) -> None:
    """Write each band where `split` says: to a file's stem, under a name."""
    with staging(folder) as scratch:

        def place(band: str) -> tuple[Path, str]:
            stem, description = split(band)
            return scratch / output_file(folder / f"{stem}.tif", inputs).name, description

        _write(pieces, grid, attributes | tags, place, n_threads)


def _by_depth(band: str) -> tuple[str, str]:
    name, _, interval = band.rpartition(DEPTH_MARK)
    return interval, name


# A file per covariate, and a file per depth interval.
write_layers = partial(_write_folder, lambda band: (band, band), {})
write_depth_files = partial(_write_folder, _by_depth, _MAP)


def write_class_files(
    pieces: Iterable[Piece], grid: Grid, attributes: dict[str, Any], folder: Path, n_threads: int
) -> None:
    """Write a classifier's bands to a file per kind, and the legend."""

    def place(band: str) -> tuple[Path | None, str]:
        stem = next((s for prefix, s in _FILE_OF_PREFIX.items() if band.startswith(prefix)), band)
        return None if band == "prediction" else folder / f"{stem}.tif", band  # class_1 repeats it

    _write(pieces, grid, attributes | _MAP, place, n_threads)
    write_legend(folder / "classes.csv", attributes["classes"])


@contextmanager
def replacing_class_files(folder: Path, inputs: list[Path]) -> Iterator[Path]:
    """Stage a folder of class maps. An earlier run's extra maps go: their legend has changed."""
    if folder.exists() and any(folder.samefile(path.parent) for path in inputs):
        raise ValueError(
            f"out must not be {folder}, which holds input rasters. Choose another folder."
        )
    with staging(folder) as scratch:
        yield scratch
        written = {path.name for path in scratch.iterdir()}
    remove_stale([*folder.glob("class_*.tif"), *folder.glob("realisations.tif")], written, MAP_TAG)


def remove_stale(paths: Iterable[Path], written: Container[str], tag: str) -> None:
    """Delete the rasters that this run did not write, if a tag shows that an earlier one did."""
    for path in [path for path in paths if path.name not in written]:
        with rasterio.open(path) as dataset:
            is_ours = tag in dataset.tags()
        if is_ours:
            rasterio.shutil.delete(path)
