"""Leave-one-out with a buffer, and the bootstrap."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sksoil._core.coordinates import Coords
from sksoil._core.folds import Split
from sksoil._core.layout import Layout
from sksoil._core.parameters import check_number
from sksoil._core.tables import Table, as_frame
from sksoil.model_selection._base import GroupedSplitter, SpatialSplitter, Survey


class BufferedLeaveOneOut(SpatialSplitter):
    """Test each location in turn, without the samples around it.

    It fits one model per location, so it suits small surveys.

    Parameters
    ----------
    buffer : float
        Samples within this distance of the test location are not trained on. In the coordinates'
        unit, or metres for longitude and latitude.
    locations : table, optional
        The coordinates of the rows, for a caller that hands on X without them. See
        :doc:`/validation`.
    coords, crs
        See :ref:`coordinates`.

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> train, test = next(BufferedLeaveOneOut(200).split(load_meuse().samples))
    >>> len(train), len(test)
    (152, 1)
    """

    def __init__(
        self, buffer: float, *, locations: Table = None, coords: Coords = "auto", crs: Any = None
    ) -> None:
        check_number("buffer", buffer, at_least=0)
        self.buffer = buffer
        self.locations = locations
        self.coords = coords
        self.crs = crs

    def get_n_splits(self, X: Table = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of separate locations or groups in X."""
        if X is None:
            raise ValueError("X is needed to count the locations; got None.")
        return self._survey(X, groups).n_bundles

    def _splits(self, survey: Survey) -> Iterator[Split]:
        survey.require_bundles(2)
        for bundle in range(survey.n_bundles):
            test = np.flatnonzero(survey.bundles == bundle)
            yield survey.beyond(test, self.buffer), test


class BootstrapOOB(GroupedSplitter):
    """Train on locations drawn with replacement, and test on those that were not drawn.

    X needs no coordinates. A row may be tested many times, so `cross_val_predict` cannot use this.

    Parameters
    ----------
    n_splits : int, default=100
    coords, crs
        See :ref:`coordinates`.
    random_state : int, RandomState or None, default=0
    """

    def __init__(
        self,
        n_splits: int = 100,
        *,
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = 0,
    ) -> None:
        check_number("n_splits", n_splits, at_least=1, integer=True)
        self.n_splits = n_splits
        self.coords = coords
        self.crs = crs
        self.random_state = random_state

    def split(self, X: Table, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield (train, test) rows. Those of one location or one of `groups` stay on one side."""
        frame = as_frame(X)
        bundles = Layout.of(frame, self.coords, self.crs).bundles(frame, groups)
        n_bundles, random = bundles.max() + 1, check_random_state(self.random_state)
        if n_bundles < 2:
            raise ValueError(
                f"A bootstrap needs 2 separate locations; got {len(bundles)} sample(s) at one."
            )
        for _ in range(self.n_splits):
            draws = np.ones(n_bundles, dtype=int)
            while draws.all():
                draws = np.bincount(random.randint(n_bundles, size=n_bundles), minlength=n_bundles)
            yield (
                np.arange(len(bundles)).repeat(draws[bundles]),
                np.flatnonzero(draws[bundles] == 0),
            )
