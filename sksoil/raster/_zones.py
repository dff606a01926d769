"""Means and totals of a map over polygons."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window
from scipy.special import ndtri
from sklearn.base import is_classifier

from sksoil._core.coordinates import Coords, coordinate_columns, find_coordinates
from sksoil._core.depths import middles
from sksoil._core.parallel import in_threads, progress
from sksoil._core.parameters import check_number, listing
from sksoil._core.tables import Table, as_frame
from sksoil._io.grid import Grid, crs_of, reproject
from sksoil._io.sources import Rasters
from sksoil._io.vectors import PolygonIndex, read_zones
from sksoil.base import describe, forecast, last_step, locating_options, steps
from sksoil.kriging import RegressionKriging
from sksoil.raster._mapping import Mapping, OpenMap

_NODES = 3000  # the cells that stand for a zone in its error
_TILE_SIDE = 384
_EAST, _NORTH = "(east)", "(north)"
_SPREAD = (0.7548776662466927, 0.5698402909980532)  # steps that leave no two near cells alike


def regional_mean(
    model: Any,
    rasters: Rasters,
    zones: Any,
    *,
    name: str | None = None,
    coverage: float = 0.9,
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
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """Average a model's map over polygons, with errors that allow for spatial correlation.

    A kriging model gives its own block-kriging variance. For any other, it is that of a regression
    kriging of the same samples, plus the squared gap between the two means. See :doc:`/profiles`.

    Parameters
    ----------
    model : fitted regressor
    rasters : folder, file, list of files, mapping of name to file, or xarray Dataset
    zones : polygon file, GeoDataFrame or shapely polygons
        They may overlap. A zone has the mapped cells whose centre is in it.
    name : str, optional
        The column that names the zones. Polygons of one name are one zone.
    coverage : float, default=0.9
    X, y : optional
        The samples, with coordinates. sksoil's own models remember them.
    mask, like, depths, depth, features, coords, crs, resampling, check_ranges, n_jobs
        As for :func:`predict_raster`.

    Returns
    -------
    DataFrame
        A row per zone, and depth interval if there are any: `n_cells`, their `area_ha`, the `mean`
        with `std_error`, `lower` and `upper`, and those four times the area as `total`,
        `total_std_error`, `total_lower` and `total_upper`. A map in t/ha gives totals in tonnes.
        They cover the `mapped_share` of the zone.

    Examples
    --------
    >>> import shapely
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
    polygons, intervals = read_zones(zones, name), middles(depths)
    job = Mapping(model, rasters, mask, like, features, coords, crs, resampling, intervals, depth)
    with replace(job, check_ranges=check_ranges).opened() as opened:
        grid, rows = opened.tiler.grid, {}
        polygons = PolygonIndex(polygons, grid).polygons
        variance_of = opened.ask(_error_model, model, X, y, opened)
        tasks = [
            (zone, interval, window)
            for zone, polygon in enumerate(polygons)
            for interval in intervals or [""]
            for window in _windows_over(polygon, grid)
        ]

        def sum_up(task: tuple) -> Any:
            zone, interval, window = task
            middle = intervals and intervals[interval]
            return _sum_tile(model, opened, polygons.iloc[[zone]], window, middle)

        found = progress(in_threads(sum_up, tasks, n_jobs), len(tasks), "Summing")
        for key, tiles in groupby(zip(tasks, found, strict=True), key=lambda pair: pair[0][:2]):
            sums, nodes = np.zeros(3), None
            table: Any = None
            for tile_sums, *kept in filter(None, (tile for _, tile in tiles)):
                sums += tile_sums
                nodes, table = _spread(pd.concat([nodes, kept[0]]), pd.concat([table, kept[1]]))
            if nodes is not None:
                table = table if opened.inputs.named else table.to_numpy()
                rows[key] = (*sums, np.sqrt(opened.ask(variance_of, table, nodes)))
    bounds = opened.inputs.description.bounds
    return _table(
        rows,
        polygons.index,
        list(intervals or [""]),
        coverage,
        bounds,
        polygons.area.to_numpy() / abs(grid.transform.determinant),
    )


def _windows_over(polygon: Any, grid: Grid) -> list[Window]:
    if polygon is None or polygon.is_empty:
        return []
    west, south, east, north = polygon.bounds
    corners = np.array([west, west, east, east]), np.array([south, north, south, north])
    columns, rows = ~grid.transform @ corners
    top, bottom = np.clip([np.floor(rows.min()), np.ceil(rows.max())], 0, grid.height).astype(int)
    left, right = np.clip([np.floor(columns.min()), np.ceil(columns.max())], 0, grid.width).astype(
        int
    )
    box = Grid(grid.transform, int(bottom - top), int(right - left), None)
    return [
        Window(w.col_off + int(left), w.row_off + int(top), w.width, w.height)
        for w in box.windows(_TILE_SIDE, _TILE_SIDE)
    ]


def _sum_tile(model: Any, opened: OpenMap, polygon: Any, window: Window, depth: Any) -> Any:
    """Return a tile's cell count, hectares and total, and some of its cells with their X."""
    grid = opened.tiler.grid
    tile = opened.tiler.read(window, PolygonIndex(polygon, grid).positions(window).ravel() >= 0)
    if not len(tile.cells):
        return None
    table = opened.inputs.table(tile, grid, depth)
    prediction = opened.ask(lambda: forecast(model, table).prediction)
    if prediction.size != len(tile.cells):
        raise ValueError(
            "regional_mean needs a model of one target. Fit one to the fraction itself."
        )
    rows, columns = np.divmod(tile.cells, window.width)
    areas = grid.ground_areas(window)[rows] / 10_000
    rank = ((rows + window.row_off) * _SPREAD[0] + (columns + window.col_off) * _SPREAD[1]) % 1
    nodes = pd.DataFrame({"rank": rank, "area": areas, "prediction": prediction.ravel()})
    nodes["x"], nodes["y"] = grid.centres(window, tile.cells)
    table = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table)
    return np.array([len(areas), areas.sum(), areas @ prediction.ravel()]), *_spread(nodes, table)


def _spread(nodes: pd.DataFrame, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    kept = np.argsort(nodes["rank"].to_numpy())[:_NODES]
    return nodes.iloc[kept], table.iloc[kept]


def _error_model(model: Any, X: Table, y: Any, opened: OpenMap) -> Callable[..., float]:
    """Return the function from a zone's cells, with their X, to the variance of its mean."""
    description, grid = opened.inputs.description, opened.tiler.grid
    if own := description.zone_error:
        return lambda table, nodes: own(table, _shares(nodes))
    coords, crs = locating_options([model], "auto", None)
    weights = None
    remembered = X is None or y is None
    if remembered and (known := description.samples) is not None:
        X, y, weights = known.frame, known.y, known.weights
        coords, crs = locating_options([[*steps(model)][-1]], coords, crs)
    if X is None or y is None or not coordinate_columns(samples := as_frame(X), coords):
        *_, final = steps(model)
        raise ValueError(
            f"{type(final).__name__} does not remember where its samples are. Give them, with "
            "their coordinates, as X= and y=."
        )
    located = find_coordinates(samples, coords, crs)
    crs, depth = crs_of(located, grid.crs), opened.inputs.depth
    columns = list(located.covariates(samples))
    if not remembered and opened.inputs.named:
        columns = [name for name in columns if name in opened.inputs.names]

    def at(table: pd.DataFrame, east: np.ndarray, north: np.ndarray) -> pd.DataFrame:
        return (
            pd.DataFrame(table[columns]).rename(columns=str).assign(**{_EAST: east, _NORTH: north})
        )

    stand_in = RegressionKriging(
        depth=depth if depth in columns else None,
        coords=(_EAST, _NORTH),
        crs=crs,
        random_state=0,
        n_jobs=-1,
    )
    stand_in.fit(at(samples, *located.east_north(samples).T), y, sample_weight=weights)
    error = describe(stand_in).zone_error
    assert error is not None

    def variance(table: Table, nodes: pd.DataFrame) -> float:
        table = as_frame(last_step(model, table)[1] if remembered else table)
        table = at(table, *reproject(nodes["x"].to_numpy(), nodes["y"].to_numpy(), grid.crs, crs))
        gap = _shares(nodes) @ (stand_in.predict(table) - nodes["prediction"].to_numpy())
        return error(table, _shares(nodes)) + gap**2

    return variance


def _shares(nodes: pd.DataFrame) -> np.ndarray:
    return nodes["area"].to_numpy() / nodes["area"].sum()


def _table(
    rows: dict,
    zones: pd.Index,
    intervals: list[str],
    coverage: float,
    bounds: Any,
    sizes: np.ndarray,
) -> pd.DataFrame:
    keys = [(zone, interval) for zone in range(len(zones)) for interval in intervals]
    n_cells, area, total, error = np.array(
        [rows.get(key, (0, 0, np.nan, np.nan)) for key in keys]
    ).T
    index = pd.MultiIndex.from_product([zones, intervals], names=[zones.name, "depth"])
    mean, margin = total / np.where(area, area, np.nan), ndtri((1 + coverage) / 2) * error
    means = {"mean": mean, "std_error": error}
    means |= {"lower": np.clip(mean - margin, *bounds), "upper": np.clip(mean + margin, *bounds)}
    totals = {
        f"total_{name}".removesuffix("_mean"): values * area for name, values in means.items()
    }
    table = pd.DataFrame({"n_cells": n_cells.astype(int), "area_ha": area} | means | totals, index)
    table["mapped_share"] = np.minimum(n_cells / np.fmax(sizes, 1e-9).repeat(len(intervals)), 1)
    if len(empty := zones[n_cells[:: len(intervals)] == 0]):
        warnings.warn(
            f"Zone {listing(empty)} holds no mapped cell's centre, so it has no mean. For small "
            "zones, give a finer grid as like=.",
            stacklevel=3,
        )
    return table if intervals[0] else table.droplevel("depth")
