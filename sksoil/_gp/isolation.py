"""How far places are from the samples, as a smooth surface."""

import numpy as np
from scipy.spatial import KDTree

from sksoil._core.replicates import Replicates
from sksoil._gp.patches import blended, patches_of
from sksoil._kernels.crowding import crowding


class Isolation:
    """A soft minimum of the distances to the samples, which has neither creases nor pits."""

    def __init__(self, places: np.ndarray) -> None:
        self.locations = Replicates(places)
        self.places = places[self.locations.first]
        self.patches = patches_of(self.places)
        gaps = KDTree(self.places).query(self.places, [2])[0]
        # A single location has no neighbour. Close pairs must not set the scale.
        self.softness = np.float32(np.quantile(np.nan_to_num(gaps, posinf=1), 0.75).clip(1e-5, 1))
        self.sites = [_single(self.places[patch.rows]) for patch in self.patches]

    def __call__(self, places: np.ndarray) -> np.ndarray:
        def within(patch: int, rows: np.ndarray) -> np.ndarray:
            nobody, everybody = np.full(len(rows), -1), np.zeros(self.sites[patch].shape[1], int)
            return self._distances(_single(places[rows]), nobody, patch, everybody)

        return blended(self.patches, places, within)

    def held_out(self, groups: np.ndarray) -> np.ndarray:
        """Return each sample's isolation from those of the other groups."""
        groups, found = groups[self.locations.first], np.empty(len(self.places))
        for number, patch in enumerate(self.patches):
            own = patch.rows[: patch.n_own]
            found[own] = self._distances(
                _single(self.places[own]), groups[own], number, groups[patch.rows]
            )
        return found[self.locations.ids]

    def _distances(
        self, cells: np.ndarray, cell_groups: np.ndarray, patch: int, site_groups: np.ndarray
    ) -> np.ndarray:
        sums = crowding(
            cells,
            cell_groups.astype(np.int32),
            self.sites[patch],
            site_groups.astype(np.int32),
            self.softness,
        )
        return self.softness / np.sqrt(np.sqrt(sums + float(self.softness) ** 4))


def _single(places: np.ndarray) -> np.ndarray:
    out = np.zeros((3, len(places)), np.float32)
    out[: places.shape[1]] = places.T
    return out
