"""Means, totals and areas above thresholds of a map over polygons."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from sksoil._core.coordinates import Coords
from sksoil._core.depths import middles
from sksoil._core.parallel import in_threads, progress
from sksoil._core.parameters import check_number, listing
from sksoil._core.tables import Table
from sksoil._io.sources import Rasters
from sksoil._io.vectors import Footprint, PolygonIndex, read_zones
from sksoil.base import read_thresholds
from sksoil.raster._bands import exceedance_name
from sksoil.raster._mapping import Mapping, OpenMap
from sksoil.raster._zone_areas import area_limits
from sksoil.raster._zone_cells import ZoneCells
from sksoil.raster._zone_errors import ZoneErrors

_TILE_SIDE = 384
_TILE_SIDE_WITH_THRESHOLDS = 192  # each cell then takes some sixty quantiles
_ESTIMATES = ("mean", "std_error", "lower", "upper")
_TOTALS = ("total", "total_std_error", "total_lower", "total_upper")


def regional_mean(
    model: Any,
    rasters: Rasters,
    zones: Any,
    *,
    name: str | None = None,
    coverage: float = 0.9,
    thresholds: float | Sequence[float] = (),
    X: Table = None,
    y: Any = None,
    mask: Any = None,
    like: Any = None,
    depths: Any = None,
    depth: str | None = None,
    features: Any = None,
    coords: Coords = "auto",
    crs: Any = None,
    resampling: str = "nearest",
    check_ranges: bool = True,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """Average a model's map over polygons, with errors that allow for spatial correlation.

    The default model and kriging give their own error variance. For any other, it is that of the
    default model on the same samples, plus the squared gap between the two means. See
    :doc:`/profiles` and :doc:`/thresholds`.

    Parameters
    ----------
    model : fitted regressor
    rasters : folder, file, list of files, mapping of name to file, or xarray Dataset
    zones : polygon file, GeoDataFrame or shapely polygons
        They may overlap. A cell counts by the share of it that lies inside.
    name : str, optional
        The column that names the zones. Polygons of one name are one zone.
    coverage : float, default=0.9
    thresholds : float, or sequence of float, optional
        Adds the area in which a measurement would be above each. The model needs uncertainty.
    X, y : optional
        The samples, with coordinates. sksoil's own models remember them.
    mask, like, depths, depth, features, coords, crs, resampling, check_ranges, n_jobs
        As for :func:`predict_raster`.
    random_state : int, RandomState or None, default=0
        Seeds the simulations behind the limits of those areas.

    Returns
    -------
    DataFrame
        A row per zone, and depth interval if there are any: the `n_cells` that lie wholly or partly
        inside, their `area_ha` inside, the `mean` with `std_error`, `lower` and `upper`, and those
        four times the area as `total`, `total_std_error`, `total_lower` and `total_upper`. A map
        in t/ha gives totals in tonnes. They cover the `mapped_share` of the zone. A threshold of
        5.5 adds `area_above_5.5`, `area_above_5.5_lower` and `area_above_5.5_upper`, in hectares.

    Examples
    --------
    >>> import shapely
    >>> from sksoil import RegressionKriging
    >>> from sksoil.datasets import make_landscape
    >>> survey = make_landscape(random_state=0)
    >>> model = RegressionKriging().fit(survey.X, survey.y)
    >>> farm = shapely.box(500_000, 5_599_400, 500_600, 5_600_000)
    >>> regional_mean(model, survey.rasters, farm)["area_ha"].round().tolist()
    [36.0]
    """
    check_number("coverage", coverage, above=0, below=1)
    if is_classifier(model):
        raise ValueError(f"regional_mean needs a regressor; got {model!r}.")
    thresholds = tuple(dict.fromkeys(read_thresholds(thresholds)))
    seed = int(check_random_state(random_state).randint(2**31 - 1))
    polygons, intervals = read_zones(zones, name), middles(depths)
    index = pd.MultiIndex.from_product(
        [polygons.index, list(intervals or [""])], names=[polygons.index.name, "depth"]
    )
    job = Mapping(model, rasters, mask, like, features, coords, crs, resampling, intervals, depth)
    with replace(job, check_ranges=check_ranges).opened() as opened:
        grid, bounds = opened.tiler.grid, opened.inputs.description.bounds
        footprints = [Footprint(shape, grid) for shape in PolygonIndex(polygons, grid).polygons]
        mid_depths = list(intervals.values()) if intervals else [None]
        wanted = [(footprint, middle) for footprint in footprints for middle in mid_depths]
        errors = ZoneErrors(model, X, y, opened)
        rows: list[dict] = [{"n_cells": 0, "area_ha": 0.0, "mapped_share": 0.0} for _ in wanted]
        for position, cells in _cells_of(model, opened, wanted, thresholds, n_jobs):
            footprint, _ = wanted[position]
            row = _mean_and_total(cells, opened.ask(errors.variance, cells), coverage, bounds)
            row["mapped_share"] = min(cells.size / footprint.size, 1.0)
            if thresholds:
                limits = opened.ask(area_limits, cells, errors, coverage, seed)
                areas = np.column_stack([cells.area_above, limits]).ravel()
                row |= zip(_area_columns(thresholds), areas, strict=True)
            rows[position] = row
    columns = ["n_cells", "area_ha", *_ESTIMATES, *_TOTALS, "mapped_share"]
    table = pd.DataFrame(rows, index, columns + _area_columns(thresholds))
    is_empty = table["n_cells"].to_numpy()[:: len(mid_depths)] == 0
    if is_empty.any():
        warnings.warn(
            f"Zone {listing(polygons.index[is_empty])} holds no mapped cell, so it has no mean.",
            stacklevel=2,
        )
    return table if intervals else table.droplevel("depth")


def _cells_of(
    model: Any,
    opened: OpenMap,
    wanted: list[tuple[Footprint, Any]],
    thresholds: tuple[float, ...],
    n_jobs: int | None,
) -> Iterator[tuple[int, ZoneCells]]:
    """Yield the position and the cells of each pair of a zone and a depth that has any."""
    side = _TILE_SIDE_WITH_THRESHOLDS if thresholds else _TILE_SIDE
    tasks = [
        (position, window)
        for position, (footprint, _) in enumerate(wanted)
        for window in footprint.windows(side)
    ]

    def read(task: tuple) -> tuple[int, Any]:
        position, window = task
        footprint, depth = wanted[position]
        return position, ZoneCells.read(model, opened, footprint, window, depth, thresholds)

    tiles = progress(in_threads(read, tasks, n_jobs), len(tasks), "Summing")
    mapped = (tile for tile in tiles if tile[1] is not None)
    for position, parts in groupby(mapped, key=lambda tile: tile[0]):
        yield position, reduce(ZoneCells.joined, (cells for _, cells in parts))


def _mean_and_total(
    cells: ZoneCells, variance: float, coverage: float, bounds: tuple[float, float]
) -> dict[str, float]:
    mean, error = cells.total / cells.area, np.sqrt(variance)
    margin = ndtri((1 + coverage) / 2) * error
    estimates = np.array([mean, error, *np.clip([mean - margin, mean + margin], *bounds)])
    row = {"n_cells": cells.n_cells, "area_ha": cells.area}
    row |= zip(_ESTIMATES, estimates, strict=True)
    row |= zip(_TOTALS, estimates * cells.area, strict=True)
    return row


def _area_columns(thresholds: tuple[float, ...]) -> list[str]:
    return [
        f"area_{exceedance_name(threshold)}{ending}"
        for threshold in thresholds
        for ending in ("", "_lower", "_upper")
    ]
