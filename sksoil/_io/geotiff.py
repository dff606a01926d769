"""Stream tiles into cloud-optimised GeoTIFFs."""

import json
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError  # what a failed copy raises; it has no public name

from sksoil._io.grid import Grid
from sksoil._io.jobs import Piece
from sksoil._io.legends import class_colours, write_class_names

_MAX_OVERVIEW_BANDS = 16
_WHOLE_NUMBERS = ("prediction", "class_", "count_", "realisation_", "n_classes", "ties")

# For each file, its bands: their names in the pieces, and in the file.
Files = dict[Path, dict[str, str]]


def write_files(
    pieces: Iterable[Piece], grid: Grid, attributes: dict[str, Any], files: Files, n_threads: int
) -> None:
    """Stream the pieces to plain drafts, as a COG can only be copied from a finished file."""
    try:
        written = _write_drafts(pieces, grid, attributes, files)
        for path, bands in files.items():
            _finish(path, list(bands.values()), attributes.get("classes"), n_threads)
            # An error while GDAL closes a file is not raised, and a lost block reads as empty.
            with rasterio.open(path) as dataset:
                found = sum(
                    _count_values(dataset.read(window=window), dataset.nodata)
                    for _, window in dataset.block_windows()
                )
            if found != written[path]:
                raise rasterio.RasterioIOError(f"{written[path] - found:,} values are missing")
    except (rasterio.RasterioIOError, CPLE_BaseError) as error:
        folder = next(iter(files)).parent
        raise OSError(
            f"The maps could not be written to {folder.parent}, where "
            f"{shutil.disk_usage(folder).free / 1e6:,.0f} MB are free: the disk may be full "
            f"({error.__cause__ or error}). Earlier results are untouched. Make room for twice the "
            "uncompressed map."
        ) from error


def _count_values(values: np.ndarray, nodata: float) -> int:
    return int(np.count_nonzero(values == values if np.isnan(nodata) else values != nodata))


def _write_drafts(
    pieces: Iterable[Piece], grid: Grid, attributes: dict[str, Any], files: Files
) -> dict[Path, int]:
    written = dict.fromkeys(files, 0)
    with ExitStack() as resources:
        drafts = {
            path: resources.enter_context(_draft(path, list(bands.values()), grid, attributes))
            for path, bands in files.items()
        }
        for piece in pieces:
            for path, draft in drafts.items():
                values = np.stack([piece.bands[name] for name in files[path]])
                if draft.dtypes[0] != "float32":
                    values = np.nan_to_num(values, nan=draft.nodata).astype(draft.dtypes[0])
                draft.write(values, window=piece.window)
                written[path] += _count_values(values, draft.nodata)
    return written


def _finish(path: Path, bands: list[str], classes: Any, n_threads: int) -> None:
    rasterio.shutil.copy(
        f"{path}.draft",
        path,
        driver="COG",
        compress="deflate",
        level=1,
        predictor="no" if classes else "yes",
        # GDAL holds full-width rows of every band to build overviews.
        overviews="auto" if len(bands) <= _MAX_OVERVIEW_BANDS else "none",
        blocksize=512 if len(bands) <= _MAX_OVERVIEW_BANDS else 256,
        bigtiff="if_safer",
        num_threads=n_threads,
        overview_resampling="nearest" if classes else "average",
    )
    rasterio.shutil.delete(f"{path}.draft")
    if classes and _is_class_map(bands):
        write_class_names(path, classes)


def _is_class_map(bands: list[str]) -> bool:
    return len(bands) == 1 and bands[0].startswith(("prediction", "class_"))


def _draft(path: Path, bands: list[str], grid: Grid, attributes: dict[str, Any]) -> Any:
    classes, dtype = attributes.get("classes"), "float32"
    if classes and all(name.startswith(_WHOLE_NUMBERS) for name in bands):
        dtype = "uint8" if len(classes) < 255 and not bands[0].startswith("count_") else "uint16"
    dataset = rasterio.open(
        f"{path}.draft",
        "w",
        driver="GTiff",
        height=grid.height,
        width=grid.width,
        count=len(bands),
        dtype=dtype,
        nodata=np.nan if dtype == "float32" else np.iinfo(dtype).max,
        crs=grid.crs and grid.crs.to_wkt(),
        transform=grid.transform,
        tiled=True,
        blockysize=16,  # low blocks are soon complete, so a wide map's do not crowd the cache
        interleave="band",
        photometric="palette" if classes and _is_class_map(bands) else "minisblack",
        sparse_ok=True,
        bigtiff="if_safer",
    )
    dataset.descriptions = bands
    dataset.update_tags(
        **{key: json.dumps(value, default=str) for key, value in attributes.items()}
    )
    if classes and _is_class_map(bands):
        dataset.write_colormap(1, dict(enumerate(map(tuple, class_colours(len(classes)).tolist()))))
    return dataset
