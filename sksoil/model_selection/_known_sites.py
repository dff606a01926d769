"""Folds for a target that is known in a few rows only."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sksoil._core.coordinates import Coords
from sksoil._core.folds import Split, deal
from sksoil._core.geometry import row_ids
from sksoil._core.layout import Layout
from sksoil._core.parameters import check_number
from sksoil._core.tables import Table, as_frame, read_labels
from sksoil.model_selection._base import GroupedSplitter


class KnownSiteKFold(GroupedSplitter):
    """Test only the rows whose y is known, and always train on the others.

    It tunes a :class:`~sksoil.classification.DSMARTClassifier` against the known sites. Sites at
    one location, in one raster cell or in one of `groups` share a fold.

    Parameters
    ----------
    n_splits : int, default=5
    coords, crs
        See :ref:`coordinates`. X needs no coordinates.
    random_state : int, RandomState or None, default=0
    """

    def __init__(
        self, n_splits: int = 5, *, coords: Coords = "auto", crs: Any = None, random_state: Any = 0
    ) -> None:
        check_number("n_splits", n_splits, at_least=2, integer=True)
        self.n_splits = n_splits
        self.coords = coords
        self.crs = crs
        self.random_state = random_state

    def split(self, X: Table, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield (train, test) rows."""
        frame = as_frame(X)
        labels = pd.Series(read_labels(y, len(frame)), dtype=object)
        sites = np.flatnonzero(labels.notna() & (labels != ""))
        bundles = row_ids(
            Layout.of(frame, self.coords, self.crs).bundles(frame, groups, cells=True)[sites]
        )
        if len(np.unique(bundles)) < self.n_splits:
            raise ValueError(
                f"{self.n_splits} folds need as many separate known sites; y has "
                f"{len(np.unique(bundles))}."
            )
        folds = deal(bundles, self.n_splits, self.random_state)
        for fold in range(self.n_splits):
            test = sites[folds == fold]
            yield np.delete(np.arange(len(frame)), test), test
