"""Work out what a fitted model needs from the rasters, and hand it that."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from sksoil._core.coordinates import Coordinates, given_pair, known_pairs, names_degrees, read_crs
from sksoil._core.parameters import listing
from sksoil._core.tables import Table, find_column
from sksoil._io.grid import Grid, crs_of, reproject
from sksoil._io.jobs import Piece
from sksoil._io.stack import Stack, Tile
from sksoil.base import CoordinatesMixin, describe, steps
from sksoil.raster._classes import in_models_terms


class ModelInputs:
    """Matches a model's columns, by name, to layers and to the cells' coordinates."""

    def __init__(
        self,
        model: Any,
        stack: Stack,
        features: Any,
        coords: Any,
        crs: Any,
        by_depth: bool,
        depth: Any,
    ) -> None:
        self.model = model
        self.description = description = describe(model)
        self.located = description.coordinates
        fitted = getattr(model, "feature_names_in_", None)
        self.named = fitted is not None
        self.names = self._feature_names(fitted, features)
        self.pairs, self.geometry = self._coordinate_columns(stack, coords)
        self.crs_is_known, self.crs = self._crs(stack, crs)
        self.depth = self._depth_column(depth) if by_depth else None
        supplied = {name for pair in self.pairs for name in pair} | {self.geometry, self.depth}
        needed = [name for name in self.names if name not in supplied]
        needed = list(dict.fromkeys([*needed, *description.layers]))
        if absent := [name for name in needed if name not in stack.layers]:
            raise ValueError(
                f"The model needs {listing(absent)}, but the layers are "
                f"{listing(stack.layers, 20)}. Add or rename rasters, name coordinate "
                "columns with coords=, give depths= for a column of depths, or fit without them."
            )
        known = description.classes
        self.layers = [in_models_terms(stack.layers[name], known.get(name)) for name in needed]

    def _feature_names(self, fitted: Any, features: Any) -> list[str]:
        if fitted is not None:
            if features is not None and list(features) != list(fitted):
                raise ValueError(f"features differs from the model's own names, {listing(fitted)}.")
            return list(fitted)
        expected = getattr(self.model, "n_features_in_", None)
        if features is None or expected not in (None, len(features)):
            raise ValueError(
                f"The model was fitted on {expected} columns without names. Say what they are, in "
                f'order, as in features=["x", "y", "slope"]; got features={features!r}.'
            )
        return list(features)

    def _coordinate_columns(self, stack: Stack, coords: Any) -> tuple[list[Any], Any]:
        """Return the pairs of coordinate columns, the model's own first, and a geometry column."""
        pair, geometry = given_pair(list(self.names), coords), None
        located = self.located
        if pair is None and located is not None:
            columns = [self._input_name(label) for label in located.columns]
            if len(columns) == 1:
                geometry = columns[0]
            elif None not in columns:
                pair = columns[0], columns[1]
        for step in steps(self.model):
            if pair is None and geometry is None and isinstance(step, CoordinatesMixin):
                pair = given_pair(list(self.names), step.coords)
        if geometry is None and "geometry" in self.names and "geometry" not in stack.layers:
            geometry = "geometry"
        others = [p for p in known_pairs(self.names) if p != pair and p[0] not in stack.layers]
        return ([pair] if pair else []) + others, geometry

    def _depth_column(self, depth: Any) -> str:
        label = next(name for name in (depth, self.description.depth, "depth") if name is not None)
        return self._input_name(label) or find_column(self.names, label, "For depths=, the model")

    def _input_name(self, label: Any) -> Any:
        """Trace a column of the spatial step back to the model's input."""
        if not isinstance(label, str):
            return self.names[label] if label < len(self.names) else None
        return next((n for n in (label, label.rpartition("__")[2]) if n in self.names), None)

    def _crs(self, stack: Stack, crs: Any) -> tuple[bool, Any]:
        located = self.located
        if crs is not None:
            return True, read_crs(crs)
        if located is None:
            in_degrees = bool(self.pairs) and names_degrees(self.pairs[0])
            located = Coordinates((), (), in_degrees, None)
        known = located.crs is not None or (located.geographic and stack.crs is not None)
        return known, crs_of(located, stack.crs)

    def check_overlap(self, grid: Grid) -> None:
        """Refuse a map that is far from the samples for want of the right CRS."""
        samples = self.description.sample_coordinates
        if samples is None or self.crs_is_known:
            return
        low, high = samples.min(axis=0), samples.max(axis=0)
        bounds = np.array(grid.bounds(self.crs))
        if (low > bounds[2:]).any() or (high < bounds[:2]).any():
            raise ValueError(
                f"The map covers {grid}, apart from the model's samples at x {low[0]:.7g} to "
                f"{high[0]:.7g}, y {low[1]:.7g} to {high[1]:.7g}. Give the CRS of the samples' "
                "coordinates with crs=, also if you do mean to map another area."
            )

    def table(self, tile: Tile, grid: Grid, depth: float | None = None) -> Table:
        """Return the model's X for the cells of a tile."""
        columns = {
            layer.name: layer.labelled(tile.values[layer.name])
            for layer in self.layers
            if layer.name in self.names
        }
        if self.depth is not None:
            columns[self.depth] = np.full(len(tile.cells), depth)
        centres = grid.centres(tile.window, tile.cells)
        for pair in self.pairs:
            columns |= zip(
                pair, reproject(*centres, grid.crs, self._crs_of(pair, grid)), strict=True
            )
        if self.geometry:
            import geopandas

            points = geopandas.points_from_xy(
                *reproject(*centres, grid.crs, self.crs), crs=self.crs
            )
            frame = geopandas.GeoDataFrame(
                columns | {self.geometry: points}, geometry=self.geometry
            )
            return frame[self.names]
        frame = pd.DataFrame({name: columns[name] for name in self.names}, copy=False)
        return frame if self.named else frame.to_numpy()

    def _crs_of(self, pair: tuple[str, str], grid: Grid) -> Any:
        """Return the CRS of two columns. A second pair, such as lon/lat, goes by its names."""
        if self.crs is None or (pair == self.pairs[0] and self.geometry is None):
            return self.crs
        if names_degrees(pair) == self.crs.is_geographic:
            return self.crs
        return read_crs(4326) if names_degrees(pair) else grid.crs

    def unsampled_classes(self, X: Table) -> frozenset[str]:
        """List the classes in X that the model knows of but has no sample of."""
        return frozenset(
            f"{name} = {level}"
            for name in (layer.name for layer in self.layers)
            if self.named
            and name in X
            and len(unsampled := self.description.unsampled.get(name, ()))
            for level in X[name].unique()
            if level in unsampled
        )


def noting_unsampled(pieces: Iterable[Piece], classes: set[str]) -> Iterator[Piece]:
    """Pass pieces on, and collect their classes without samples."""
    for piece in pieces:
        classes |= piece.notes
        yield piece


def warn_of_unsampled(classes: set[str]) -> None:
    """Say which mapped classes have no samples."""
    if names := sorted(classes):
        warnings.warn(
            f"The map has classes without samples: {listing(names)}. Their cells are predicted as "
            "typical of the sampled classes. Use mask= to leave them out.",
            stacklevel=3,
        )
