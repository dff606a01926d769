"""The cells of a zone: their sums, and the few that stand for all in its errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from sksoil._core.tables import Table
from sksoil._io.vectors import Footprint
from sksoil.base import forecast
from sksoil.raster._mapping import OpenMap

_NODES = 3000
_SPREAD = (0.7548776662466927, 0.5698402909980532)  # steps that leave no two near cells alike


@dataclass(frozen=True)
class ZoneCells:
    """The mapped cells of a zone, or of a part of one. Each counts by its share inside.

    Attributes
    ----------
    n_cells, size : how many cells there are, and the sum of their shares
    area, total : hectares, and the sum of the predictions times hectares
    area_above : the expected hectares above each threshold
    nodes : evenly spread cells, with `rank`, `area`, `prediction`, `x` and `y`
    table, probabilities : the model's X at the nodes, and a column per threshold
    """

    n_cells: int
    size: float
    area: float
    total: float
    area_above: np.ndarray
    nodes: pd.DataFrame
    table: pd.DataFrame
    probabilities: np.ndarray

    @classmethod
    def read(
        cls,
        model: Any,
        opened: OpenMap,
        footprint: Footprint,
        window: Window,
        depth: float | None,
        thresholds: tuple[float, ...],
    ) -> "ZoneCells | None":
        """Predict the cells of a zone that lie in a window, if there are any."""
        grid = opened.tiler.grid
        shares = footprint.shares(window).ravel()
        tile = opened.tiler.read(window, shares > 0)
        if not (n_cells := len(tile.cells)):
            return None
        table = opened.inputs.table(tile, grid, depth)
        prediction, probabilities = opened.ask(_answers, model, table, thresholds)
        shares = shares[tile.cells]
        rows, columns = np.divmod(tile.cells, window.width)
        areas = shares * grid.ground_areas(window)[rows] / 10_000
        rank = ((rows + window.row_off) * _SPREAD[0] + (columns + window.col_off) * _SPREAD[1]) % 1
        nodes = pd.DataFrame({"rank": rank, "area": areas, "prediction": prediction})
        nodes["x"], nodes["y"] = grid.centres(window, tile.cells)
        table = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table)
        return cls(
            n_cells,
            shares.sum(),
            areas.sum(),
            areas @ prediction,
            areas @ probabilities,
            *_thinned(nodes, table, probabilities),
        )

    def joined(self, other: "ZoneCells") -> "ZoneCells":
        """Add another part of the same zone."""
        return ZoneCells(
            self.n_cells + other.n_cells,
            self.size + other.size,
            self.area + other.area,
            self.total + other.total,
            self.area_above + other.area_above,
            *_thinned(
                pd.concat([self.nodes, other.nodes]),
                pd.concat([self.table, other.table]),
                np.vstack([self.probabilities, other.probabilities]),
            ),
        )

    @property
    def weights(self) -> np.ndarray:
        """Each node's share of the zone."""
        areas = self.nodes["area"].to_numpy()
        return areas / areas.sum()


def _answers(model: Any, X: Table, thresholds: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    result = forecast(model, X, uncertainty=bool(thresholds))
    if result.prediction.size != len(X):
        raise ValueError(
            "regional_mean needs a model of one target. Fit one to the fraction itself."
        )
    probabilities = result.above(thresholds) if thresholds else np.empty(0)
    return result.prediction.ravel(), probabilities.reshape(len(X), len(thresholds))


def _thinned(
    nodes: pd.DataFrame, table: pd.DataFrame, probabilities: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Keep the cells of the lowest ranks, in that order. Any run of them is evenly spread."""
    kept = np.argsort(nodes["rank"].to_numpy())[:_NODES]
    return nodes.iloc[kept], table.iloc[kept], probabilities[kept]
