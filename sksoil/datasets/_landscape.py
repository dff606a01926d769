"""Generated surveys, whose truth is known."""

from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window
from scipy import fft
from sklearn.utils import Bunch, check_random_state

from sksoil._core.parameters import check_choice, check_number
from sksoil._io.grid import Grid
from sksoil._io.output import as_dataset
from sksoil.kriging import Variogram

_CRS = "EPSG:32631"
MAX_CELLS = 25_000_000


def make_landscape(
    n_samples: int = 300,
    *,
    shape: tuple[int, int] | None = None,
    cell_size: float = 30.0,
    n_covariates: int = 4,
    sampling: str = "random",
    replicates: int = 1,
    trend_std: float = 1.0,
    variogram: Variogram | None = None,
    random_state: Any = None,
) -> Bunch:
    """Generate covariate rasters, a true soil property, and a survey of it.

    The truth is 10, plus a non-linear trend in the first three covariates, plus a Gaussian random
    field. A sample is the truth at a cell's centre, plus noise with the variogram's nugget.

    Parameters
    ----------
    n_samples : int, default=300
        The number of sampled cells.
    shape : (int, int), optional
        Rows and columns, up to 25 million cells. By default 100 by 100, or ten cells per sample if
        that is more.
    cell_size : float, default=30
        In metres.
    n_covariates : int, default=4
    sampling : {"random", "regular", "clustered"}, default="random"
        "regular" draws one cell from each stratum of a lattice, and "clustered" draws around eight
        random centres.
    replicates : int, default=1
        Samples per sampled cell.
    trend_std : float, default=1
        The trend's standard deviation. With 0 the covariates are useless.
    variogram : Variogram, optional
        Of the random field and the noise. By default exponential, with a partial sill of 0.5, a
        nugget of 0.1 and a range of a fifteenth of the longer side.
    random_state : int, RandomState or None

    Returns
    -------
    Bunch
        With these fields:

        - `X` (DataFrame):
          `x`, `y` and the covariates of the samples.
        - `y` (Series):
          The measurements.
        - `grid` (DataFrame):
          The columns of `X` for every cell, row by row.
        - `truth` (ndarray):
          The noise-free property for each row of `grid`.
        - `sampled_cells` (ndarray):
          The row of `grid` for each row of `X`.
        - `rasters` (xarray.Dataset):
          The covariates as layers.
        - `variogram` (Variogram)
        - `crs` (str)

    Examples
    --------
    >>> landscape = make_landscape(200, random_state=0)
    >>> landscape.X.shape, landscape.truth.shape
    ((200, 6), (10000,))
    """
    check_number("n_samples", n_samples, at_least=1, integer=True)
    check_number("n_covariates", n_covariates, at_least=1, integer=True)
    check_number("replicates", replicates, at_least=1, integer=True)
    check_number("cell_size", cell_size, above=0)
    check_choice("sampling", sampling, ("random", "regular", "clustered"))
    side = max(100, int(np.ceil(np.sqrt(10 * n_samples))))
    shape = shape or (side, side)
    check_number(
        "The number of cells", shape[0] * shape[1], at_least=max(n_samples, 4), at_most=MAX_CELLS
    )
    random = check_random_state(random_state)
    length = max(shape) * cell_size
    variogram = variogram or Variogram("exponential", 0.5, length / 15, 0.1)

    layers = {}
    for i in range(n_covariates):
        pattern = Variogram("matern", 1, length / (10 + 15 * (i % 3)), smoothness=1.5)
        layers[f"covariate_{i + 1}"] = _standardised(
            _random_field(pattern, shape, cell_size, random)
        )
    first, second, third = [*layers.values(), np.zeros(shape), np.zeros(shape)][:3]
    trend = _standardised(first + np.sin(2 * second) + 0.5 * third * (first > 0))
    truth = (10 + trend_std * trend + _random_field(variogram, shape, cell_size, random)).ravel()

    grid = Grid.north_up(500_000, 5_600_000, cell_size, shape, _CRS)
    x, y = grid.centres(Window(0, 0, grid.width, grid.height), np.arange(truth.size))
    table = pd.DataFrame({"x": x, "y": y} | {name: layer.ravel() for name, layer in layers.items()})
    cells = _sample_cells(shape, n_samples, sampling, random)
    shared = random.normal(0, np.sqrt(variogram.shared_nugget), n_samples).repeat(replicates)
    cells = cells.repeat(replicates)
    noise = shared + random.normal(
        0, np.sqrt(variogram.nugget - variogram.shared_nugget), len(cells)
    )
    return Bunch(
        X=table.iloc[cells].reset_index(drop=True),
        y=pd.Series(truth[cells] + noise, name="target"),
        grid=table,
        truth=truth,
        sampled_cells=cells,
        rasters=as_dataset(layers, grid),
        variogram=variogram,
        crs=_CRS,
    )


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def _random_field(
    variogram: Variogram, shape: tuple[int, int], cell_size: float, random: np.random.RandomState
) -> np.ndarray:
    """Filter white noise on a torus of twice the size, so that opposite edges are unrelated."""
    torus = [fft.next_fast_len(2 * size, real=True) for size in shape]
    south, east = np.meshgrid(
        *(fft.fftfreq(n, 1 / n) * cell_size for n in torus), indexing="ij", sparse=True
    )
    semivariance = variogram(np.hypot(east, south), np.degrees(np.arctan2(east, -south)))
    covariance = np.minimum(variogram.sill - semivariance, variogram.partial_sill)
    spectrum = np.sqrt(np.maximum(fft.rfft2(covariance).real, 0))
    field = fft.irfft2(spectrum * fft.rfft2(random.standard_normal(torus)), torus)
    return field[: shape[0], : shape[1]]


def _sample_cells(
    shape: tuple[int, int], n_samples: int, sampling: str, random: np.random.RandomState
) -> np.ndarray:
    """Choose distinct cells: those that come first in a race that the design handicaps."""
    rows, columns = np.indices(shape).reshape(2, -1)
    times = random.exponential(size=rows.size)
    if sampling == "clustered":
        centres = random.uniform(0.05, 0.95, (8, 2)) * shape
        squared = np.min([(rows - r) ** 2 + (columns - c) ** 2 for r, c in centres], axis=0)
        times = np.log(times) + squared / (2 * (0.035 * max(shape)) ** 2)
    elif sampling == "regular":
        n_across = int(np.ceil(np.sqrt(n_samples * shape[1] / shape[0])))
        n_down = -(-n_samples // n_across)
        strata = rows * n_down // shape[0] * n_across + columns * n_across // shape[1]
        times = pd.Series(times).groupby(strata).rank().to_numpy() + random.uniform(size=rows.size)
    return np.argsort(times)[:n_samples]
