"""The job of predicting a model over rasters."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio.windows import Window
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from sksoil._core.coordinates import Coords
from sksoil._io.grid import Grid
from sksoil._io.jobs import Piece, Plan
from sksoil._io.output import DEPTH_MARK
from sksoil._io.sources import Rasters
from sksoil._io.stack import Stack, Tile, Tiler, finest_grid, open_stack
from sksoil._io.vectors import mask_reader
from sksoil.raster._bands import Bands, applicability_bands, model_bands
from sksoil.raster._extract import mapped_stack
from sksoil.raster._inputs import ModelInputs
from sksoil.raster._ranges import refuse_unlike_layers


@dataclass(frozen=True)
class OpenMap:
    """A model with its rasters open."""

    stack: Stack
    inputs: ModelInputs
    area_inputs: ModelInputs | None
    tiler: Tiler

    def ask(self, function: Any, *arguments: Any) -> Any:
        """Call a function, during which a model's RasterSampler reads these rasters."""
        context = copy_context()
        context.run(mapped_stack.set, self.stack)
        return context.run(function, *arguments)


@dataclass(frozen=True)
class Mapping:
    """The arguments of `predict_raster`. `depths` maps each interval's name to its middle."""

    model: Any
    rasters: Rasters
    mask: Any = None
    like: Any = None
    features: Any = None
    coords: Coords = "auto"
    crs: Any = None
    resampling: str = "nearest"
    depths: dict[str, float] | None = None
    depth: Any = None
    coverage: float | None = None
    extras: tuple[str, ...] = ()
    applicability: Any = None
    n_most_probable: int = 3
    tile_size: int | None = None
    thresholds: tuple[float, ...] = ()
    check_ranges: bool = False  # for the first opening only, and not again on each worker

    @contextmanager
    def opened(self) -> Iterator[OpenMap]:
        """Open the rasters, and match them to the model."""
        check_is_fitted(self.model)
        with open_stack(self.rasters, resampling=self.resampling) as stack:
            options = self.coords, self.crs, self.depths is not None, self.depth
            inputs = ModelInputs(self.model, stack, self.features, *options)
            layers, area = inputs.layers, None
            if self.applicability is not None:
                features = None if inputs.named else self.features
                area = ModelInputs(self.applicability, stack, features, *options[:3], inputs.depth)
                layers = list({layer.name: layer for layer in layers + area.layers}.values())
            grid = self.like
            if grid is None:
                grid = finest_grid(layers or list(stack.layers.values()))
            elif not isinstance(grid, Grid):
                grid = stack.single(grid).grid
            inputs.check_overlap(grid)
            masks = [] if self.mask is None else [mask_reader(self.mask, grid, stack)]
            opened = OpenMap(stack, inputs, area, Tiler(layers, grid, self.resampling, masks))
            if self.check_ranges:
                depth = min((self.depths or {}).values(), default=0.0)
                opened.ask(refuse_unlike_layers, inputs, opened.tiler, depth)
            yield opened

    def _answer(self, opened: OpenMap, tile: Tile) -> tuple[Bands, frozenset[str]]:
        found, grid = Bands(), opened.tiler.grid
        for interval, depth in (self.depths or {"": 0.0}).items():
            X = opened.inputs.table(tile, grid, depth)
            wanted = self.coverage, list(self.extras), self.n_most_probable, self.thresholds
            bands = opened.ask(model_bands, self.model, X, *wanted)
            if opened.area_inputs is not None:
                table = opened.area_inputs.table(tile, grid, depth)
                bands |= applicability_bands(self.applicability, table)
            ending = interval and DEPTH_MARK + interval
            found |= {name + ending: tile.image(values) for name, values in bands.items()}
        return found, opened.inputs.unsampled_classes(X)

    @contextmanager
    def __call__(self) -> Iterator[Plan]:
        with self.opened() as opened:
            tiler = opened.tiler

            def compute(window: Window) -> Piece | None:
                tile = tiler.read(window)
                return Piece(window, *self._answer(opened, tile)) if len(tile.cells) else None

            def band_names() -> list[str]:
                values = {
                    layer.name: np.full(1, next(iter(layer.legend or [0.5])), float)
                    for layer in tiler.layers
                }
                with warnings.catch_warnings(action="ignore"):
                    return list(
                        self._answer(opened, Tile(Window(0, 0, 1, 1), np.arange(1), values))[0]
                    )

            n_bands = 2 * len(self.model.classes_) if is_classifier(self.model) else 2
            n_bands = (n_bands + len(self.thresholds)) * len(self.depths or [0])
            n_bands += 40 if self.thresholds else 0  # room for the table of quantiles
            yield Plan(
                tiler.grid,
                lambda: tiler.windows(self.tile_size, n_bands),
                compute,
                opened.stack.paths,
                band_names,
            )
