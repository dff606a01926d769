"""Folds of spatial blocks or clusters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sksoil._core.coordinates import Coords
from sksoil._core.folds import Split, deal, splits_of
from sksoil._core.geometry import square_ids
from sksoil._core.parameters import check_choice, check_number
from sksoil._core.tables import Table
from sksoil.model_selection._base import SpatialSplitter, Survey, k_means

_BLOCKS_PER_FOLD = 5


class SpatialKFold(SpatialSplitter):
    """Test on whole areas, to learn how a model does away from its samples.

    Every row is tested once, and no fold is empty. The target plays no part in the split.

    Parameters
    ----------
    n_splits : int, default=5
    method : {"blocks", "clusters"}, default="blocks"
        Square blocks dealt into folds of similar size, or one k-means cluster per fold.
    block_size : float or "auto", default="auto"
        The side of a block, in the coordinates' unit, or metres for longitude and latitude.
        "auto" is the largest size that gives five occupied blocks per fold, none of them much
        larger than a fold.
    buffer : float, default=0
        Training rows within this distance of a test row are left out.
    locations : table, optional
        The coordinates of the rows, for a caller that hands on X without them. See
        :doc:`/validation`.
    coords, crs
        See :ref:`coordinates`.
    random_state : int, RandomState or None, default=0

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> sum(len(test) for _, test in SpatialKFold(5).split(load_meuse().samples))
    155
    """

    def __init__(
        self,
        n_splits: int = 5,
        method: str = "blocks",
        block_size: float | str | None = "auto",
        buffer: float | None = 0,
        *,
        locations: Table = None,
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = 0,
    ) -> None:
        check_number("n_splits", n_splits, at_least=2, integer=True)
        check_choice("method", method, ("blocks", "clusters"))
        check_number("block_size", block_size, above=0, also=("auto", None))
        check_number("buffer", buffer, at_least=0, also=[None])
        if method == "clusters" and block_size not in ("auto", None):
            raise ValueError(
                f'block_size is for method="blocks"; got {block_size} with "clusters".'
            )
        self.n_splits = n_splits
        self.method = method
        self.block_size = block_size
        self.buffer = buffer
        self.locations = locations
        self.coords = coords
        self.crs = crs
        self.random_state = random_state

    def _splits(self, survey: Survey) -> Iterator[Split]:
        survey.require_bundles(self.n_splits)
        centres, length = survey.centres()
        if self.method == "clusters":
            areas = k_means(centres, self.n_splits, self.random_state or 0, n_init=4)
        elif self.block_size in ("auto", None):
            areas = self._automatic_blocks(centres, np.bincount(survey.bundles))
        else:
            areas = square_ids(centres, float(self.block_size or 0) / (length or 1))
        if areas.max() + 1 < self.n_splits:
            raise ValueError(
                f"The samples fill only {areas.max() + 1} {self.method}, fewer than the "
                f"{self.n_splits} folds; the survey is {length:g} across. Use fewer splits, or a "
                "smaller block_size."
            )
        for train, test in splits_of(deal(areas[survey.bundles], self.n_splits, self.random_state)):
            yield survey.beyond(test, self.buffer) if self.buffer else train, test

    def _automatic_blocks(self, centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        wanted = min(_BLOCKS_PER_FOLD * self.n_splits, len(centres))
        largest = max(1.5 * sizes.sum() / self.n_splits, sizes.max())
        for side in np.ptp(centres, axis=0).max() * 0.9 ** np.arange(1, 140):
            blocks = square_ids(centres, side or 1)
            if blocks.max() + 1 >= wanted and np.bincount(blocks, sizes).max() <= largest:
                break
        return blocks
