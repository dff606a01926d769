"""Conditional simulations as rasters."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window
from sklearn.utils.validation import check_is_fitted

from sksoil._core.coordinates import Coords
from sksoil._core.depths import middles
from sksoil._core.parallel import thread_count
from sksoil._gp.simulation import check_simulation_size
from sksoil._io.jobs import Piece
from sksoil._io.output import output_file, to_dataset, to_geotiff
from sksoil._io.sources import Rasters
from sksoil.base import describe
from sksoil.raster._mapping import Mapping


def simulate_raster(
    model: Any,
    rasters: Rasters,
    out: str | os.PathLike | None = None,
    n_simulations: int = 100,
    *,
    depths: tuple[float, float] | None = None,
    mask: Any = None,
    like: Any = None,
    features: Any = None,
    coords: Coords = "auto",
    crs: Any = None,
    check_ranges: bool = True,
    random_state: Any = None,
) -> Any:
    """Draw equally likely maps, as the bands `simulation_1`, `simulation_2`, and so on.

    Unlike a kriged map, they are as rough as the soil, so they can be fed to any further
    calculation. The whole grid is in memory: 3 million cells for 100 simulations. For the area
    above a threshold, :func:`regional_mean` needs far less.

    Parameters
    ----------
    model : fitted regressor
        One whose :class:`~sksoil.base.Description` has `simulate`: the default model, kriging or
        regression kriging, also in a Pipeline, a search or a wrapper that passes it on.
    rasters, out, mask, like, features, coords, crs, check_ranges
        As for :func:`predict_raster`.
    n_simulations : int, default=100
    depths : (top, bottom), optional
        For a model with `depth`: the interval whose middle is simulated.
    random_state : int, RandomState or None

    Returns
    -------
    Path or xarray.Dataset
    """
    interval = middles(depths) or {}
    if len(interval) > 1:
        raise ValueError(f"depths must be one interval, such as (0, 30); got {depths!r}.")
    check_is_fitted(model)
    if (simulate := describe(model).simulate) is None:
        raise ValueError(
            "simulate_raster needs a model that can simulate, such as SoilRegressor, kriging or "
            f"regression kriging; got {model!r}."
        )
    with Mapping(
        model,
        rasters,
        mask,
        like,
        features,
        coords,
        crs,
        depths=interval or None,
        check_ranges=check_ranges,
    ).opened() as opened:
        grid, paths = opened.tiler.grid, opened.stack.paths
        check_simulation_size(grid.height * grid.width, n_simulations)
        tile = opened.tiler.read(Window(0, 0, grid.width, grid.height))
        if not len(tile.cells):
            raise ValueError("No cell inside the mask has a value in all of the model's layers.")
        X = opened.inputs.table(tile, grid, *interval.values())
        values = opened.ask(simulate, X, n_simulations, random_state)

    def strip(window: Window) -> Piece:
        start, size = window.row_off * grid.width, window.height * grid.width
        rows = slice(*np.searchsorted(tile.cells, [start, start + size]))
        images = np.full((size, n_simulations), np.nan, np.float32)
        images[tile.cells[rows] - start] = values[rows]
        bands = images.T.reshape(n_simulations, window.height, -1)
        return Piece(window, {f"simulation_{i}": band for i, band in enumerate(bands, 1)})

    pieces = map(strip, grid.windows(16, grid.width))
    if out is None:
        return to_dataset(pieces, grid, {})
    to_geotiff(
        pieces, grid, {}, path := output_file(Path(out).expanduser(), paths), thread_count(-1)
    )
    return path
