"""How the cells of a zone err together: by the model's own account, or by a stand-in's."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sksoil._core.coordinates import coordinate_columns, find_coordinates
from sksoil._core.tables import Table, as_frame
from sksoil._io.grid import crs_of, reproject
from sksoil.base import describe, last_step, locating_options, steps
from sksoil.learners import SoilRegressor
from sksoil.raster._mapping import OpenMap
from sksoil.raster._zone_cells import ZoneCells

_EAST, _NORTH = "(east)", "(north)"


class ZoneErrors:
    """Gives the variance of a zone's mean, and joint simulations of its nodes, for any model."""

    def __init__(self, model: Any, X: Table, y: Any, opened: OpenMap) -> None:
        self.model, self.X, self.y, self.opened = model, X, y, opened
        self.description = opened.inputs.description

    @cached_property
    def _stand_in(self) -> "_StandIn":
        return _StandIn(self.model, self.X, self.y, self.opened)

    @cached_property
    def n_locations(self) -> float:
        """How many places the model has learned from; infinite if it does not say."""
        simulating = self.description if self.description.simulate else self._stand_in.description
        places = simulating.sample_coordinates
        return np.inf if places is None else len(np.unique(places, axis=0))

    def _rows(self, cells: ZoneCells) -> Table:
        return cells.table if self.opened.inputs.named else cells.table.to_numpy()

    def variance(self, cells: ZoneCells) -> float:
        """Return the error variance of the zone's mean."""
        if own := self.description.zone_error:
            return own(self._rows(cells), cells.weights)
        stand_in = self._stand_in
        table = stand_in.table(self._rows(cells), cells.nodes)
        gaps = stand_in.fitted.predict(table) - cells.nodes["prediction"].to_numpy()
        return stand_in.description.zone_error(table, cells.weights) + (cells.weights @ gaps) ** 2

    def simulate(self, cells: ZoneCells, n_simulations: int, seed: int) -> np.ndarray:
        """Return a row per node and a column per simulation."""
        if own := self.description.simulate:
            return own(self._rows(cells), n_simulations, seed)
        table = self._stand_in.table(self._rows(cells), cells.nodes)
        return self._stand_in.description.simulate(table, n_simulations, seed)


class _StandIn:
    """The default model, fitted to the samples of a model that cannot answer for a zone."""

    def __init__(self, model: Any, X: Table, y: Any, opened: OpenMap) -> None:
        inputs, self.grid = opened.inputs, opened.tiler.grid
        self.model = model
        self.remembered = X is None or y is None
        *_, final = steps(model)
        coords, crs = locating_options([model], "auto", None)
        weights = None
        if self.remembered and (known := inputs.description.samples) is not None:
            X, y, weights = known.frame, known.y, known.weights
            coords, crs = locating_options([final], coords, crs)
        if X is None or y is None or not coordinate_columns(samples := as_frame(X), coords):
            raise ValueError(
                f"{type(final).__name__} does not remember where its samples are. Give them, with "
                "their coordinates, as X= and y=."
            )
        located = find_coordinates(samples, coords, crs)
        self.crs = crs_of(located, self.grid.crs)
        self.columns = list(located.covariates(samples))
        if not self.remembered and inputs.named:
            self.columns = [name for name in self.columns if name in inputs.names]
        self.fitted = SoilRegressor(
            depth=inputs.depth if inputs.depth in self.columns else None,
            coords=(_EAST, _NORTH),
            crs=self.crs,
            random_state=0,
            n_jobs=-1,
        )
        table = self._located(samples, *located.east_north(samples).T)
        self.fitted.fit(table, y, sample_weight=weights)
        self.description: Any = describe(self.fitted)

    def table(self, rows: Table, nodes: pd.DataFrame) -> pd.DataFrame:
        """Turn the model's X at the nodes into the stand-in's."""
        if self.remembered:  # the samples are those that the last step saw
            _, rows = last_step(self.model, rows)
        places = reproject(nodes["x"].to_numpy(), nodes["y"].to_numpy(), self.grid.crs, self.crs)
        return self._located(as_frame(rows), *places)

    def _located(self, table: pd.DataFrame, east: np.ndarray, north: np.ndarray) -> pd.DataFrame:
        covariates = pd.DataFrame(table[self.columns]).rename(columns=str)
        return covariates.assign(**{_EAST: east, _NORTH: north})
