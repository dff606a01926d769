"""Terrain metrics from an elevation model."""

import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from sksoil._core.lengths import METRES_PER
from sksoil._core.nodata import HIGH_CODES, NODATA_CODES
from sksoil._core.parallel import progress, thread_count
from sksoil._core.parameters import check_choice, check_number, listing
from sksoil._io.files import keep_earlier_results
from sksoil._io.grid import Grid
from sksoil._io.jobs import Piece
from sksoil._io.layer import Layer
from sksoil._io.output import as_dataset, write_layers
from sksoil._io.sources import Rasters
from sksoil._io.stack import open_stack
from sksoil.covariates._metrics import METRICS, WITH_RADIUS, Analysis
from sksoil.covariates._surface import Surface

DEFAULT_METRICS = (
    "elevation",
    "slope",
    "northness",
    "eastness",
    "profile_curvature",
    "convergence",
    "tpi",
    "openness",
    "twi",
    "ls_factor",
    "channel_distance",
    "valley_depth",
)
MAX_CELLS = 2 * 10**9  # cells are numbered with 32 bits
_WORKING_BYTES = 120


def terrain(
    dem: Rasters,
    metrics: Sequence[str] | str | None = None,
    *,
    out: str | os.PathLike | None = None,
    radius: float | None = None,
    routing: str = "mfd",
    min_slope: float = 0.1,
    channel_order: int = 5,
    drop: float = 10.0,
    z_unit: str | None = None,
    n_jobs: int | None = -1,
    overwrite: bool = True,
) -> Any:
    """Derive covariates from an elevation model. :doc:`/covariates` defines each.

    Every cell that has an elevation gets a finite value, also at edges, at holes and on flats.
    The whole model is in memory, at about 120 bytes per cell and 4 more per metric.

    Parameters
    ----------
    dem : raster file or xarray object with one layer
        In any CRS; without one, its coordinates are taken as metres.
    metrics : sequence of str or "all", optional
        By default twelve that suit soil mapping. "tpi", "relief" and "openness" may end in their
        own radius, as in "tpi_500" or "relief_7.5".
    out : folder, optional
        Gets a GeoTIFF per metric.
    radius : float, optional
        In metres, for those three; by default 100, or three cells if that is more.
    routing : {"mfd", "d8"}, default="mfd"
        Whether water spreads to all lower neighbours, or goes to the steepest.
    min_slope : float, default=0.1
        In degrees: the least slope in the wetness index.
    channel_order : int, default=5
        The Strahler order at which a channel or a ridge begins.
    drop : float, default=10
        In metres, for the downslope index.
    z_unit : {"m", "ft", "us-ft", "cm", "dm", "km"}, optional
        The unit of the elevations. By default it is the one that the file states, or else that of
        a projected CRS, or else metres.
    n_jobs : int, default=-1
    overwrite : bool, default=True
        Whether earlier files in `out` may be replaced.

    Returns
    -------
    xarray.Dataset
        A float32 layer per metric, with lengths in metres and angles in degrees.

    Examples
    --------
    >>> from sksoil.datasets import make_landscape
    >>> dem = 20 * make_landscape(random_state=0).rasters["covariate_1"]
    >>> list(terrain(dem, ["slope", "twi", "tpi_200"]))
    ['slope', 'twi', 'tpi_200']
    """
    check_number("radius", radius, above=0, also=[None])
    check_choice("routing", routing, ("mfd", "d8"))
    check_number("min_slope", min_slope, above=0, below=90)
    check_number("channel_order", channel_order, at_least=2, integer=True)
    check_number("drop", drop, above=0)
    check_choice("z_unit", z_unit, [*METRES_PER, None])
    names = _metric_names(metrics)
    folder = None if out is None else Path(out).expanduser()
    if folder is not None and not overwrite:
        keep_earlier_results(folder, [f"{name}.tif" for name in names])
    with open_stack({"dem": dem}) as stack:
        if len(stack.layers) != 1:
            raise ValueError(f"dem must be one layer; got {listing(stack.layers)}. Choose one.")
        (layer,) = stack.layers.values()
        grid = layer.grid
        _check_grid(grid, len(names))
        # Kernels count rows from the north and columns from the west.
        flip = np.s_[:: -1 if grid.transform.e > 0 else 1, :: -1 if grid.transform.a < 0 else 1]
        dx, dy = (sizes[flip[0]].copy() for sizes in grid.ground_sizes())
        recipes = {name: _recipe(name, radius, dx, dy) for name in names}
        padded = np.full((grid.height + 2, grid.width + 2), np.nan)
        scale = _metres_per(layer, z_unit)
        for window in grid.windows(512, grid.width):
            padded[1:-1, 1:-1][flip][window.toslices()] = layer.read(window) * scale
    _check_elevations(padded)
    analysis = Analysis(Surface(padded, dx, dy, n_jobs), routing, min_slope, channel_order, drop)
    missing = np.isnan(analysis.surface.z)
    layers = {}
    for name, recipe in progress(recipes.items(), len(recipes), "Terrain"):
        values = np.array(recipe(analysis), np.float32)
        values[missing] = np.nan
        layers[name] = values[flip]
    if folder is not None:
        write_layers(_strips(layers, grid), grid, {}, folder, stack.paths, thread_count(n_jobs))
    return as_dataset(layers, grid)


def _strips(layers: dict[str, np.ndarray], grid: Grid) -> Iterator[Piece]:
    for window in grid.windows(256, grid.width):
        yield Piece(window, {name: values[window.toslices()] for name, values in layers.items()})


def _metric_names(metrics: Sequence[str] | str | None) -> list[str]:
    """Spell out the `metrics` argument."""
    if isinstance(metrics, str):
        metrics = [*METRICS, *WITH_RADIUS] if metrics == "all" else [metrics]
    return list(dict.fromkeys(DEFAULT_METRICS if metrics is None else metrics))


def _check_grid(grid: Grid, n_metrics: int) -> None:
    if grid.transform.b or grid.transform.d:
        raise ValueError("The DEM's grid is rotated. Warp it to one that is north up.")
    if grid.crs is None and abs(grid.transform.a) < 0.1 and np.abs(grid.bounds()).max() <= 360:
        raise ValueError(
            f"The DEM has no CRS, and cells of {abs(grid.transform.a):g}: probably degrees. Set "
            f"its CRS."
        )
    free = psutil.virtual_memory().available
    most = min(free // (_WORKING_BYTES + 4 * n_metrics), MAX_CELLS)
    if grid.height * grid.width > most:
        raise ValueError(
            f"The DEM has {grid.height * grid.width:,} cells, and the limit for {n_metrics} "
            f"metrics with {free / 1e9:.1f} GB of free memory is {most:,}. Flow needs the whole "
            f"DEM at once, so coarsen it, or cut it along catchment borders."
        )


def _check_elevations(z: np.ndarray) -> None:
    if np.isnan(lowest := np.fmin.reduce(z, axis=None)):
        raise ValueError("The DEM holds only nodata.")
    for extreme in (lowest, np.fmax.reduce(z, axis=None)):
        if extreme in NODATA_CODES + HIGH_CODES:
            raise ValueError(
                f"The DEM holds the elevation {extreme:g}, which must be a nodata code. Declare it "
                "as the raster's nodata value."
            )


def _recipe(
    name: str, radius: float | None, dx: np.ndarray, dy: np.ndarray
) -> Callable[[Analysis], np.ndarray]:
    if name in METRICS:
        return METRICS[name]
    parts = re.fullmatch(r"([a-z]+)(?:_(\d+(?:\.\d+)?))?", str(name))
    if not parts or parts[1] not in WITH_RADIUS:
        raise ValueError(f"metrics can name {listing([*METRICS, *WITH_RADIUS], 40)}; got {name!r}.")
    cell = float(np.minimum(dx, dy).max())
    reach = float(parts[2] or radius or max(100, 3 * max(dx.max(), dy.max()))) * (1 + 1e-9)
    if reach < cell:
        raise ValueError(
            f"The radius of {name!r}, {reach:.4g} m, reaches no other cell: they are {cell:.4g} m "
            "apart. Choose a larger one."
        )
    return lambda analysis: WITH_RADIUS[parts[1]](analysis.surface, reach)


def _metres_per(layer: Layer, z_unit: str | None) -> float:
    if z_unit is not None:
        return METRES_PER[z_unit]
    stated = str(layer.metadata.get("units") or "").lower()
    if stated in METRES_PER:
        return METRES_PER[stated]
    if re.search(r"ft|foot|feet", stated):
        return METRES_PER["us-ft" if "us" in stated else "ft"]
    crs = layer.grid.crs
    if crs is None or re.fullmatch(r"m|met(er|re)s?", stated):
        return 1.0
    if vertical := [axis for axis in crs.axis_info if axis.direction == "up"]:
        return vertical[0].unit_conversion_factor
    if crs.is_geographic or (axis := crs.axis_info[0]).unit_conversion_factor == 1:
        return 1.0
    warnings.warn(
        f"The DEM does not state the unit of its elevations, so they are taken to share that of "
        f"its CRS, {axis.unit_name}. Confirm or change that with z_unit=.",
        stacklevel=3,
    )
    return axis.unit_conversion_factor
