"""Read a map no finer than a figure can show it."""

import numpy as np

from sksoil._core.parameters import listing
from sksoil._io.grid import Grid
from sksoil._io.sources import Rasters
from sksoil._io.stack import Tiler, open_stack

_MAX_SIDE = 1200


def read_preview(raster: Rasters, band: str | None) -> tuple[str, np.ndarray, Grid]:
    """Return a band's name, image and grid. The band "width" is `upper` less `lower`."""
    with open_stack(raster) as stack:
        layers = stack.layers
        band = band or next(iter(layers))
        names = [band]
        if band not in layers and band.partition("_")[0] == "width":
            names = [band.replace("width", side, 1) for side in ("lower", "upper")]
        if band == "prediction" and len(layers) == 1:
            names = list(layers)
        if not set(names) <= set(layers):
            raise ValueError(f"band must be one of {listing(layers, 20)}; got {band!r}.")
        full = layers[names[0]].grid
        step = full.step_to_fit(_MAX_SIDE)
        grid = full.resized(max(full.height // step, 1), max(full.width // step, 1))
        (whole,) = grid.windows(grid.height, grid.width)
        tile = Tiler([layers[name] for name in names], grid, "nearest").read(whole)
    if not len(tile.cells):
        raise ValueError(f"The band {band!r} has no values to draw.")
    values = [tile.values[name] for name in names]
    return band, tile.image(values[0] if len(values) == 1 else values[1] - values[0]), grid
