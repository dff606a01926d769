"""The trend in raster cells that hold several samples."""

from typing import Any

import numpy as np
import pandas as pd

from sksoil._core.depths import read_depths
from sksoil._core.encoding import Encoding
from sksoil._core.replicates import Replicates
from sksoil._gp.profiles import depth_knots


class SampledCells:
    """Turns a fitted trend into its held-out version, in cells with several locations or depths.

    A flexible trend learns such a cell's own samples by heart. Their held-out residuals hold the
    same news, so adding the two would count it twice. A cell is known by its covariates.

    Parameters
    ----------
    covariates, locations, bundles : those of the samples
    shifts : each sample's held-out trend less its fitted trend
    depth : the column of depths among the covariates, or None
    """

    def __init__(
        self,
        covariates: pd.DataFrame,
        locations: np.ndarray,
        bundles: np.ndarray,
        shifts: np.ndarray,
        depth: Any,
    ) -> None:
        self.depth = depth
        layers, depths = self._split(covariates)
        self.encoding, self.knots = Encoding.of(layers), depth_knots(depths)
        keys = self._keys(layers)
        cells = pd.factorize(keys)[0]
        n_sites = np.bincount(cells[Replicates(cells, locations, depths).first])
        # Covariates of few values repeat all over the map, and were not held out together.
        n_bundles = np.bincount(cells[Replicates(cells, bundles).first])
        held_out_together = np.mean(n_bundles[cells] == 1) > 0.5
        chosen = (n_sites[cells] > 1) & held_out_together
        rows = pd.DataFrame({"key": keys, "depth": depths, "shift": shifts})[chosen]
        means = rows.groupby(["key", "depth"], as_index=False).mean()
        curves = {
            key: np.interp(self.knots, cell["depth"], cell["shift"])
            for key, cell in means.groupby("key")
        }
        self.keys = pd.Index(list(curves), dtype=np.uint64)
        self.curves = np.array(list(curves.values()))

    def _split(self, covariates: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        if self.depth is None:
            return covariates, np.zeros(len(covariates))
        return covariates.drop(columns=self.depth), read_depths(covariates, self.depth)

    def _keys(self, layers: pd.DataFrame) -> np.ndarray:
        if not layers.shape[1]:
            return np.zeros(len(layers), np.uint64)
        # Single precision, so that a value in a table matches the same one in a raster.
        numbers = self.encoding.matrix(layers, warn=False).astype(np.float32)
        numbers += 0  # -0.0 would hash unlike 0.0
        return pd.util.hash_pandas_object(pd.DataFrame(numbers), index=False).to_numpy()

    def shifts(self, covariates: pd.DataFrame) -> np.ndarray:
        """Return what to add to the fitted trend of some rows: 0 outside the sampled cells."""
        shifts = np.zeros(len(covariates))
        if not len(self.keys):
            return shifts
        layers, depths = self._split(covariates)
        cells = self.keys.get_indexer(self._keys(layers))
        inside = cells >= 0
        for curve, peak in zip(self.curves.T, np.eye(len(self.knots)), strict=True):
            shifts[inside] += curve[cells[inside]] * np.interp(depths[inside], self.knots, peak)
        return shifts
