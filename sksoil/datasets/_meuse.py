"""The Meuse flood-plain survey."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from sksoil._io.grid import Grid
from sksoil._io.output import as_dataset

_DATA = Path(__file__).with_name("data")
_SAMPLES = _DATA / "meuse_samples.csv"
_CRS = "EPSG:28992"
_CELL = 40.0


def load_meuse() -> Bunch:
    """Load 155 topsoil samples from a flood plain of the Meuse in the Netherlands.

    Ruud van Rijn and Mathieu Rikken collected the data, and Edzer Pebesma compiled it for the
    R package sp. It is under the GPL, version 2 or later, unlike the rest of sksoil.

    Returns
    -------
    Bunch
        With these fields:

        - `samples` (DataFrame):
          `x` and `y`; `cadmium`, `copper`, `lead` and `zinc` in mg/kg; organic matter `om` in
          percent, missing twice; the scaled distance to the river `dist`; the classes `soil`
          and `ffreq` (flooding frequency); and columns that the grid lacks.
        - `samples_file` (Path):
          The samples as a CSV file.
        - `grid` (DataFrame):
          `x`, `y`, `dist`, `soil` and `ffreq` for 3,103 cells of 40 m.
        - `rasters` (xarray.Dataset):
          The grid as layers.
        - `crs` (str)
        - `notice` (str):
          Credit and licence.

    Examples
    --------
    >>> meuse = load_meuse()
    >>> len(meuse.samples), list(meuse.rasters)
    (155, ['dist', 'soil', 'ffreq'])
    """
    samples, cells = pd.read_csv(_SAMPLES), pd.read_csv(_DATA / "meuse_grid.csv")
    rows = ((cells["y"].max() - cells["y"]) // _CELL).astype(int)
    columns = ((cells["x"] - cells["x"].min()) // _CELL).astype(int)
    west, north = cells["x"].min() - _CELL / 2, cells["y"].max() + _CELL / 2
    grid = Grid.north_up(west, north, _CELL, (rows.max() + 1, columns.max() + 1), _CRS)
    layers = {name: np.full((grid.height, grid.width), np.nan) for name in cells.columns[2:]}
    for name, layer in layers.items():
        layer[rows, columns] = cells[name]
    rasters, classes = as_dataset(layers, grid), {"soil": "category", "ffreq": "category"}
    for name in classes:
        rasters[name].attrs["flag_values"] = sorted(cells[name].unique().tolist())
    return Bunch(
        samples=samples.astype(classes),
        samples_file=_SAMPLES,
        grid=cells.astype(classes),
        rasters=rasters,
        crs=_CRS,
        notice=(_DATA / "NOTICE.txt").read_text(encoding="utf-8"),
    )
