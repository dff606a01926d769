"""What a job is: work that goes tile by tile, in any process."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rasterio.windows import Window

from sksoil._io.grid import Grid


class Piece(NamedTuple):
    """A window and its bands, each a float32 array of the window's shape."""

    window: Window
    bands: dict[str, np.ndarray]
    notes: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Plan:
    """A job whose files are open. `compute` gives None for a tile without any cell."""

    grid: Grid
    windows: Callable[[], list[Window]]
    compute: Callable[[Window], Piece | None]
    paths: list[Path]
    band_names: Callable[[], list[str]] = list  # found without reading a raster


# It can be pickled, and opens its own files in whichever process calls it.
Job = Callable[[], AbstractContextManager[Plan]]


def portable(source: Any) -> Any:
    """Make a source of rasters fit to be opened again, from any working directory."""
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser().absolute()
    if isinstance(source, Mapping) and not hasattr(source, "dims"):
        return {key: portable(value) for key, value in source.items()}
    return list(map(portable, source)) if isinstance(source, list | tuple | Iterator) else source


def is_lazy(source: Any) -> bool:
    """Say whether a source is an xarray object that Dask backs."""
    return hasattr(source, "dims") and bool(source.chunks)
