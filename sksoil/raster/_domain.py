"""Points that stand for the mapped area."""

from typing import Any

import numpy as np
import pandas as pd
from rasterio import Affine
from sklearn.utils import check_random_state

from sksoil._core.coordinates import read_crs
from sksoil._core.parameters import check_number
from sksoil._io.grid import Grid, reproject
from sksoil._io.stack import Tiler, finest_grid, open_stack
from sksoil._io.vectors import is_vector, mask_reader, read_polygons

_POLYGON_SIDE = 2**13


def domain_points(
    source: Any,
    n_points: int = 1000,
    *,
    mask: Any = None,
    like: Any = None,
    crs: Any = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Spread points evenly over the area that a map will cover.

    Parameters
    ----------
    source : polygons or rasters
        A polygon file, GeoDataFrame or shapely polygon; or rasters, whose area is where all layers
        have a value.
    n_points : int, default=1000
        A raster with fewer cells gives one point per cell.
    mask, like
        As for :func:`predict_raster`.
    crs : optional
        Of the result; by default that of the source. It should be the samples' CRS.
    random_state : int, RandomState or None, default=0

    Returns
    -------
    DataFrame
        `x` and `y`, or `lon` and `lat` in a geographic CRS.

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> domain_points(load_meuse().rasters, 500).shape
    (500, 2)
    """
    check_number("n_points", n_points, at_least=1, integer=True)
    polygons = read_polygons(source) if is_vector(source) else None
    with open_stack(None if polygons is not None else source) as stack:
        layers = list(stack.layers.values())
        if polygons is None:
            full, source_crs = finest_grid(layers), stack.crs
        else:
            west, south, east, north = polygons.total_bounds
            transform = Affine.translation(west, north) @ Affine.scale(east - west, south - north)
            full = Grid(transform, 1, 1, polygons.crs).resized(_POLYGON_SIDE, _POLYGON_SIDE)
            source_crs = polygons.crs
        full = full if like is None else stack.single(like).grid
        # Coarse grids first: only a mostly empty area needs all its cells read.
        step = max(int(np.sqrt(full.height * full.width / (4 * n_points))), 1)
        while True:
            grid = full.thinned(step)
            masks = [
                mask_reader(area, grid, stack) for area in (polygons, mask) if area is not None
            ]
            tiler = Tiler(layers, grid, "nearest", masks)
            x, y = np.hstack([grid.centres(w, tiler.read(w).cells) for w in tiler.windows()])
            if len(x) >= n_points or step == 1:
                break
            step = max(step // 2, 1)
    if not len(x):
        raise ValueError("The domain is empty: no cell inside the mask has a value in all layers.")
    areas = np.cos(np.radians(y)) if grid.geographic else np.ones(len(x))
    random = check_random_state(random_state)
    chosen = np.sort(
        random.choice(len(x), min(n_points, len(x)), replace=False, p=areas / areas.sum())
    )
    crs = source_crs if crs is None else read_crs(crs)
    names = ("lon", "lat") if crs is not None and crs.is_geographic else ("x", "y")
    return pd.DataFrame(
        dict(zip(names, reproject(x[chosen], y[chosen], grid.crs, crs), strict=True))
    )
