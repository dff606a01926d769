"""The empirical variogram."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksoil._core.coordinates import Coords, locations_of
from sksoil._core.geometry import centred, diagonal
from sksoil._core.parameters import check_choice, check_number
from sksoil._core.tables import Table, read_target
from sksoil._gp.empirical import semivariances


def empirical_variogram(
    X: Table,
    y: ArrayLike,
    *,
    n_lags: int = 15,
    max_distance: float | None = None,
    lag_width: float | None = None,
    directions: ArrayLike | None = None,
    tolerance: float | None = None,
    estimator: str = "classical",
    coords: Coords = "auto",
    crs: Any = None,
) -> pd.DataFrame:
    """Measure how much values differ with the distance between them.

    All pairs of different locations count, up to 10,000 samples. Beyond that, an even selection
    of 50 million pairs does.

    Parameters
    ----------
    X : table with coordinate columns
    y : array-like of shape (n,)
    n_lags : int, default=15
        The number of distance classes.
    max_distance : float, optional
        By default a third of the survey's diagonal, as in gstat.
    lag_width : float, optional
        The width of a class, in place of `n_lags`.
    directions : sequence of float, optional
        Degrees clockwise from north. Each gets its own variogram.
    tolerance : float, optional
        Degrees to either side of a direction. By default the directions share the half circle,
        and a single one gets 22.5.
    estimator : {"classical", "robust"}, default="classical"
        Matheron's mean of squared differences, or Cressie and Hawkins' estimator, which resists
        outliers.
    coords, crs
        See :ref:`coordinates`.

    Returns
    -------
    DataFrame
        One row per class that has pairs: `distance` (their mean), `semivariance`, `n_pairs` and,
        with `directions`, `direction`.

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> samples = load_meuse().samples
    >>> empirical_variogram(samples, np.log(samples["zinc"]), n_lags=3).round(2)
       distance  semivariance  n_pairs
    0    335.94          0.36     1779
    1    799.14          0.62     2803
    2   1320.97          0.62     2301
    """
    check_number("n_lags", n_lags, at_least=1, at_most=10_000, integer=True)
    check_number("max_distance", max_distance, above=0, also=[None])
    check_number("lag_width", lag_width, above=0, also=[None])
    check_number("tolerance", tolerance, above=0, at_most=90, also=[None])
    check_choice("estimator", estimator, ("classical", "robust"))
    points = centred(locations_of(X, coords, crs))
    values = read_target(y, len(points))
    if lag_width is not None:
        n_lags = max(int(np.ceil((max_distance or diagonal(points) / 3) / lag_width - 1e-9)), 1)
        check_number("max_distance / lag_width", n_lags, at_most=10_000)
        max_distance = n_lags * lag_width
    return semivariances(
        points,
        values,
        n_lags=n_lags,
        max_distance=max_distance,
        directions=directions,
        tolerance=tolerance,
        estimator=estimator,
    )
