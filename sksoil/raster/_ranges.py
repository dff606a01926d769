"""Refuse a layer that cannot be the one a model was fitted to."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from pandas.api.types import is_numeric_dtype
from rasterio.windows import Window

from sksoil._core.tables import as_frame
from sksoil._io.layer import Layer
from sksoil._io.stack import Tile, Tiler
from sksoil.base import Description, describe, last_step, steps
from sksoil.raster._inputs import ModelInputs

_MIN_INSIDE = 0.02  # of a layer's cells
_SLIVER = 0.05  # of the sampled range
_NEAR = 0.1  # of the sampled range
_WINDOW_CELLS = 2**12
_MOST_WINDOWS = 64
_MOST_TRIED = 1024  # for a layer that is mostly empty
_TRACED_CELLS = 256


def refuse_unlike_layers(inputs: ModelInputs, tiler: Tiler, depth: float) -> None:
    """Hold each numeric layer against the range that the model has sampled, if it knows that."""
    description = inputs.description
    ranges = {
        inputs.names[label] if isinstance(label, int) else label: ends
        for label, ends in description.ranges.items()
    }
    if not ranges and len([*steps(inputs.model)]) > 1:
        description, unchanged = _behind_earlier_steps(inputs, tiler, depth)
        ranges = {name: description.ranges[name] for name in unchanged}
    sites = _sites(description)
    for layer in inputs.layers:
        if layer.legend is None and layer.name in ranges:
            SampledRange(*ranges[layer.name]).check(layer, sites, inputs.crs)


def _behind_earlier_steps(
    inputs: ModelInputs, tiler: Tiler, depth: float
) -> tuple[Description, list[str]]:
    """Describe a Pipeline's last step, and name the layers that some cells bring it unchanged."""
    tiles = map(tiler.read, tiler.windows())
    tile = next((tile for tile in tiles if len(tile.cells)), None)
    if tile is None:
        return Description(), []
    few = slice(None, None, len(tile.cells) // _TRACED_CELLS + 1)
    values = {name: column[few] for name, column in tile.values.items()}
    X = inputs.table(Tile(tile.window, tile.cells[few], values), tiler.grid, depth)
    with warnings.catch_warnings(action="ignore"):  # the map itself will warn
        model, received = last_step(inputs.model, X)
    description = describe(model)

    def is_unchanged(name: str) -> bool:
        column = as_frame(received)[name]
        varies = np.ptp(values[name]) > 0  # or zeros would hide a factor
        return bool(varies and is_numeric_dtype(column) and np.array_equal(column, values[name]))

    return description, [n for n in values if n in description.ranges and is_unchanged(n)]


def _sites(description: Description) -> np.ndarray | None:
    """Return the east and north of the samples that the ranges are of."""
    samples = description.samples
    if samples is not None and samples.layout.coordinates is not None:
        return samples.layout.coordinates.east_north(samples.frame)
    return description.sample_coordinates


@dataclass(frozen=True)
class SampledRange:
    """The lowest and the highest value that a layer had at the samples."""

    low: float
    high: float

    @property
    def span(self) -> float:
        """The length of the range."""
        return self.high - self.low

    def share_inside(self, values: np.ndarray) -> float:
        """Return the share of values that lie in the range, or just beside it."""
        margin = _NEAR * self.span
        return float(np.mean((values >= self.low - margin) & (values <= self.high + margin)))

    def dwarfs(self, values: np.ndarray) -> bool:
        """Say whether values span only a sliver of the range's length."""
        return bool(np.ptp(values) < _SLIVER * self.span)

    def check(self, layer: Layer, sites: np.ndarray | None, crs: Any) -> None:
        """Refuse a layer in another unit. `sites` are the samples' east and north, in `crs`."""
        values = self._doubtful_values(layer)
        if values is None:
            return
        at_sites = np.empty(0)
        if sites is not None:
            at_sites = layer.at_points(sites[:, 0], sites[:, 1], crs, "nearest")
        known = at_sites[~np.isnan(at_sites)]
        # Another field may well be flat, so only the samples' own places can show a shrunken layer.
        if len(known) and len(known) == len(at_sites) and self.dwarfs(known):
            raise self._error(layer, known, "a mere sliver of")
        if self.share_inside(values) >= _MIN_INSIDE:
            return
        # The samples may come from a small and unusual part of this very layer.
        is_source = self.share_inside(known) >= 0.5 if len(known) else self._is_reached(layer)
        if not is_source:
            raise self._error(layer, values, "almost wholly outside")

    def _doubtful_values(self, layer: Layer) -> np.ndarray | None:
        """Return the values of scattered windows, or None as soon as they look like the sampled."""
        values = np.empty(0)
        tried = islice(_scattered_values(layer, _WINDOW_CELLS), _MOST_TRIED)
        for found in islice(filter(len, tried), _MOST_WINDOWS):
            values = np.concatenate([values, found])
            if self.share_inside(values) >= _MIN_INSIDE and not self.dwarfs(values):
                return None
        return values if len(values) else None

    def _is_reached(self, layer: Layer) -> bool:
        """Say whether a layer has a cell near each end of the range, as the samples' source has."""
        ends = {self.low, self.high}
        for found in filter(len, _scattered_values(layer, 2**18)):
            ends = {end for end in ends if np.abs(found - end).min() > _NEAR * self.span}
            if not ends:
                return True
        return False

    def _error(self, layer: Layer, values: np.ndarray, relation: str) -> ValueError:
        return ValueError(
            f"The layer {layer.name!r} has values from {values.min():.4g} to {values.max():.4g}, "
            f"{relation} the {self.low:.4g} to {self.high:.4g} that the model was fitted to. It "
            "seems to be in another unit, or another layer. Convert or replace it, or fit to it "
            "again. If you do mean to map such land, pass check_ranges=False."
        )


def _scattered_values(layer: Layer, n_cells: int) -> Iterator[np.ndarray]:
    """Yield the values in each window of about `n_cells`, in a fixed random order."""
    grid = layer.grid
    width = grid.width if layer.striped else min(int(n_cells**0.5), grid.width)
    height = max(n_cells // width, 1)
    tops, lefts = range(0, grid.height, height), range(0, grid.width, width)
    for number in np.random.default_rng(0).permutation(len(tops) * len(lefts)):
        row, column = divmod(int(number), len(lefts))
        window = Window(lefts[column], tops[row], width, height).crop(grid.height, grid.width)
        values = layer.read(window)
        yield values[~np.isnan(values)]
