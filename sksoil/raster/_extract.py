"""Read covariates at points."""

import warnings
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sksoil._core.coordinates import Coordinates, Coords, find_coordinates
from sksoil._core.parameters import listing
from sksoil._core.tables import Table, as_frame, has_names, read_table
from sksoil._io.grid import crs_of, describe_crs, reproject
from sksoil._io.sources import Rasters, with_classes
from sksoil._io.stack import MissingCovariatesWarning, Stack, finest_grid, open_stack
from sksoil.base import CoordinatesMixin, Description

# While a tile is mapped, a model's RasterSampler reads the rasters of that map, not its own.
mapped_stack: ContextVar[Stack | None] = ContextVar("mapped_stack", default=None)


def extract(
    rasters: Rasters,
    points: Table,
    *,
    coords: Coords = "auto",
    crs: Any = None,
    categorical: Any = None,
    resampling: str = "nearest",
) -> pd.DataFrame:
    """Read every layer at the points, ready to be the X of a model.

    Parameters
    ----------
    rasters : folder, file, list of files, mapping of name to file, or xarray Dataset
        See :doc:`/rasters`.
    points : table with coordinate columns, or GeoDataFrame
    coords
        See :ref:`coordinates`.
    crs : optional
        The CRS of the points. By default it is a GeoDataFrame's own, WGS 84 for columns named as
        longitude and latitude, and otherwise that of the rasters.
    categorical : list of str, optional
        Layers of class codes, beyond those that a legend or a colour table marks as such.
    resampling : {"nearest", "bilinear"}, default="nearest"
        The cell under the point, or a blend of the four around it. Classes are never blended.
        Give :func:`predict_raster` the same.

    Returns
    -------
    DataFrame
        One row per point, with its index: `x` and `y` in the rasters' CRS (`lon` and `lat` if that
        is geographic), then the layers. A point off a layer or on nodata has NaN there, and a
        warning counts those points.
    """
    frame = as_frame(points)
    with open_stack(rasters, categorical, resampling) as stack:
        table = read_at_points(
            stack, frame, find_coordinates(frame, coords, crs), must_overlap=True
        )
    warn_of_gaps(table)
    return table


def coordinate_names(stack: Stack) -> tuple[str, str]:
    """Return the names of the coordinate columns that go with a stack."""
    names = ("lon", "lat") if stack.crs is not None and stack.crs.is_geographic else ("x", "y")
    if clashes := [name for name in stack.layers if name.lower() in names]:
        raise ValueError(
            f"The layer name {listing(clashes)} is taken by a coordinate. Rename the layer."
        )
    return names


def read_at_points(
    stack: Stack, frame: pd.DataFrame, coordinates: Coordinates, must_overlap: bool
) -> pd.DataFrame:
    """Return the table of `extract`."""
    given = coordinates.east_north(frame)
    coordinates.check_degrees(given)
    crs = crs_of(coordinates, stack.crs)
    x, y = (
        np.where(np.isfinite(v), v, np.nan)
        for v in reproject(given[:, 0], given[:, 1], crs, stack.crs)
    )
    grids = {layer.grid for layer in stack.layers.values()}
    positions = {grid: grid.positions(x, y, stack.crs) for grid in grids}
    if must_overlap and not any(grid.contains(*at).any() for grid, at in positions.items()):
        raise ValueError(_no_overlap(stack, given, crs))
    columns = dict(zip(coordinate_names(stack), (x, y), strict=True))
    for name, layer in stack.layers.items():
        columns[name] = layer.labelled(layer.at_positions(*positions[layer.grid], stack.resampling))
    return pd.DataFrame(columns, index=frame.index)


def _no_overlap(stack: Stack, given: np.ndarray, crs: Any) -> str:
    grid = finest_grid(list(stack.layers.values()))
    if not np.isfinite(given).all(axis=1).any():
        return "None of the points has both coordinates."
    (west, south), (east, north) = np.nanmin(given, axis=0), np.nanmax(given, axis=0)
    if grid.contains(*grid.positions(given[:, 1], given[:, 0], crs)).any():
        remedy = "They do with their axes swapped: east must come first."
    else:
        remedy = "Give the points' CRS with crs=, and check that the axes are not swapped."
    return (
        f"None of the points falls on the rasters. The points cover x {west:.7g} to {east:.7g}, "
        f"y {south:.7g} to {north:.7g} (taken as {describe_crs(crs)}), and the rasters "
        f"{grid}. {remedy}"
    )


def warn_of_gaps(table: pd.DataFrame) -> None:
    """Count the points that lack a covariate."""
    gaps = table.iloc[:, 2:].isna()
    if n_points := int(gaps.any(axis=1).sum()):
        warnings.warn(
            f"{n_points:,} of {len(table):,} points are off the rasters or on nodata, and have NaN "
            f"in {listing(gaps.columns[gaps.any()])}.",
            MissingCovariatesWarning,
            stacklevel=3,
        )


class RasterSampler(CoordinatesMixin, TransformerMixin, BaseEstimator):
    """:func:`extract` as the first step of a Pipeline, which then needs only locations.

    The output is that of :func:`extract`: other columns of X are dropped. Inside
    :func:`predict_raster` it reads the rasters that are being mapped.

    Parameters
    ----------
    rasters, coords, crs, categorical, resampling
        As for :func:`extract`.
    """

    def __init__(
        self,
        rasters: Rasters,
        *,
        coords: Coords = "auto",
        crs: Any = None,
        categorical: Any = None,
        resampling: str = "nearest",
    ) -> None:
        self.rasters = rasters
        self.coords = coords
        self.crs = crs
        self.categorical = categorical
        self.resampling = resampling

    def fit(self, X: Table, y: Any = None) -> Self:
        """Find the coordinates, and check that the points meet the rasters."""
        self._fit(X)
        return self

    def fit_transform(self, X: Table, y: Any = None) -> Table:
        """Fit, and return the coordinates and covariates."""
        return self._as_output(self._fit(X), X)

    def transform(self, X: Table) -> Table:
        """Return the coordinates and covariates at the rows of X."""
        frame = read_table(self, X, reset=False)
        if mapped := mapped_stack.get():
            layers = {name: mapped.layers[name] for name in self.columns_out_[2:]}
            mapped = replace(
                mapped, layers=with_classes(layers, self.categorical), resampling=self.resampling
            )
        with (
            nullcontext(mapped)
            if mapped
            else open_stack(self.rasters, self.categorical, self.resampling) as stack
        ):
            table = read_at_points(stack, frame, self.coordinates_, must_overlap=False)
        return self._as_output(table[self.columns_out_], X)

    def describe(self) -> Description:
        """Return the coordinates, and the layers that are read."""
        return Description(coordinates=self.coordinates_, layers=self.columns_out_[2:])

    def _fit(self, X: Table) -> pd.DataFrame:
        frame = read_table(self, X, reset=True)
        self.coordinates_ = find_coordinates(frame, self.coords, self.crs)
        with open_stack(self.rasters, self.categorical, self.resampling) as stack:
            table = read_at_points(stack, frame, self.coordinates_, must_overlap=True)
        self.columns_out_ = list(table.columns)
        return table

    def _as_output(self, table: pd.DataFrame, X: Table) -> Table:
        warn_of_gaps(table)
        return table if has_names(as_frame(X)) else table.to_numpy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns."""
        check_is_fitted(self)
        return np.asarray(self.columns_out_, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
