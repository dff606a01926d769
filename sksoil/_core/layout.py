"""The columns of a table that may or may not have coordinates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sksoil._core.coordinates import Coordinates, Coords, coordinate_columns, find_coordinates
from sksoil._core.geometry import linked_ids, row_ids

_MIN_CELLS = 20


@dataclass(frozen=True)
class Layout:
    """For code that wraps any model, and uses locations only where X has them."""

    coordinates: Coordinates | None

    @classmethod
    def of(cls, frame: pd.DataFrame, coords: Coords, crs: Any) -> "Layout":
        """Find the coordinates, if there are any."""
        if not coordinate_columns(frame, coords):
            return cls(None)
        return cls(find_coordinates(frame, coords, crs, any_scale=True))

    def covariates(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the columns that are not coordinates."""
        return frame if self.coordinates is None else self.coordinates.covariates(frame)

    def bundles(self, frame: pd.DataFrame, groups: Any, *, cells: bool = False) -> np.ndarray:
        """Give one id to rows that must stay together: those of one location or group.

        With `cells`, or without coordinates, rows with identical covariates stay together too.
        They lie in one raster cell, unless the covariates take so few values that they repeat all
        over the map.
        """
        located = self.coordinates is not None
        sites = (
            row_ids(self.coordinates.locate(frame)) if self.coordinates else np.arange(len(frame))
        )
        sites = linked_ids(sites, groups)
        if located and not cells:
            return sites
        linked = linked_ids(sites, row_ids(_comparable(self.covariates(frame))))
        plenty = linked.max() + 1 >= max(_MIN_CELLS, (sites.max() + 1) / 10)
        return linked if plenty and np.bincount(linked).max() <= len(linked) / 4 else sites


def _comparable(frame: pd.DataFrame) -> pd.DataFrame:
    """Spell out columns of arbitrary objects, which only the wrapped model has to understand."""
    return frame.astype({name: str for name, dtype in frame.dtypes.items() if dtype == np.object_})
