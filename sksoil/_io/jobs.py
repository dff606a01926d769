"""Work that goes tile by tile: in threads, on a Dask cluster, or lazily."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rasterio.windows import Window

from sksoil._core.parallel import in_threads, progress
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


@contextmanager
def finished_pieces(
    job: Job, plan: Plan, n_jobs: int | None, client: Any = None, checkpoint: Any = None
) -> Iterator[Iterable[Piece]]:
    """Work through the tiles in order. All work has stopped when the block ends."""
    windows = plan.windows()
    missing = windows if checkpoint is None else [w for w in windows if not checkpoint.has(w)]
    if client is None:
        results = in_threads(plan.compute, missing, n_jobs)
    else:
        from sksoil._io.cluster import on_cluster

        results = on_cluster(job, missing, client)
    with closing(results):
        pieces = results if checkpoint is None else checkpoint.merged(windows, results)
        yield filter(None, progress(pieces, len(windows), "Mapping"))
