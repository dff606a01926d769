"""Training rows, with everything that follows them into a fold."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv

from sksoil._core.coordinates import Coords
from sksoil._core.folds import Split
from sksoil._core.layout import Layout
from sksoil._core.tables import (
    Label,
    Table,
    as_frame,
    read_classes,
    read_flags,
    read_target,
    read_weights,
    take_rows,
    target_names,
)


@dataclass(frozen=True)
class Samples:
    """The rows that a model is fitted to.

    Attributes
    ----------
    X : table
        As a model is given it.
    y : ndarray of shape (n,) or (n, t), or None
    frame : DataFrame
        The same rows in pandas, with their coordinates even where X has lost them.
    layout : object with `coordinates` (or None) and `covariates(frame)`
    positions, n_read
        Each row's position in the table that was read, and the length of that table.
    groups, weights : ndarray of shape (n,), or None
    params : dict
        Further arguments of `fit`. Those with a value per row follow the rows.
    targets : list or None
        The names of several targets.
    censored : ndarray of bool, shape (n,), or None
        Where y is a detection limit, and the value lies below it.

    Examples
    --------
    >>> table = pd.DataFrame({"x": [0, 0, 5, 9], "y": [1, 1, 3, 7]})
    >>> samples = Samples.read(table, [2.0, 2.5, 3.0, 8.0], sample_weight=[1, 1, 2, 0])
    >>> samples.y, samples.bundles()
    (array([2. , 2.5, 3. ]), array([0, 0, 1]))
    """

    X: Table
    y: Any
    frame: pd.DataFrame
    layout: Layout
    positions: np.ndarray
    n_read: int
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    params: dict[str, Any] = field(default_factory=dict)
    targets: list[Label] | None = None
    censored: np.ndarray | None = None

    @classmethod
    def read(
        cls,
        X: Table,
        y: Any,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        params: dict[str, Any] | None = None,
        coords: Coords = "auto",
        crs: Any = None,
        read_y: Callable[[Any, int], Any] = read_target,
    ) -> "Samples":
        """Check the arguments of a `fit`, and drop the rows of weight 0.

        `read_y` takes y and the number of rows. By default it accepts one numeric target.
        """
        frame = as_frame(X)
        n_rows = len(frame)
        ids = None if groups is None else np.asarray(groups).ravel()
        if ids is not None and len(ids) != n_rows:
            raise ValueError(f"groups must have one value per row, {n_rows:,}; got {len(ids):,}.")
        weights = read_weights(sample_weight, n_rows)
        layout = Layout.of(frame, coords, crs)
        samples = cls(X, None, frame, layout, np.arange(n_rows), n_rows, ids, weights, params or {})
        if (flags := read_flags("censored", censored, n_rows)).any():
            samples = replace(samples, censored=flags)
        if weights is not None and not weights.all():
            samples = samples.take(np.flatnonzero(weights))
            if np.shape(y)[:1] == (n_rows,):
                y = take_rows(y, samples.positions)
        if weights is not None and np.isin(weights, (0, 1)).all():
            samples = replace(samples, weights=None)  # a forest draws otherwise if it gets any
        values = read_y(y, len(samples))
        if flags.any() and (values.ndim > 1 or read_y is read_classes):
            raise ValueError("censored is for one numeric target; got classes or several targets.")
        return replace(samples, y=values, targets=target_names(y))

    @classmethod
    def of(cls, frame: pd.DataFrame, y: np.ndarray) -> "Samples":
        """Keep a table and a target that are checked already, for a description."""
        return cls(frame, y, frame, Layout(None), np.arange(len(frame)), len(frame))

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def named_y(self) -> Any:
        """The target as a model is given it: several keep their names."""
        if self.targets is None or not all(isinstance(name, str) for name in self.targets):
            return self.y
        return pd.DataFrame(self.y, columns=self.targets)

    def take(self, rows: np.ndarray) -> "Samples":
        """Return the samples at some positions."""

        def follow(values: Any) -> Any:
            per_row = np.shape(values)[:1] == (len(self),)
            return np.asarray(values)[rows] if per_row else values

        return Samples(
            X=take_rows(self.X, rows),
            y=follow(self.y),
            frame=self.frame.iloc[rows],
            layout=self.layout,
            positions=self.positions[rows],
            n_read=self.n_read,
            groups=follow(self.groups),
            weights=follow(self.weights),
            params={name: follow(values) for name, values in self.params.items()},
            targets=self.targets,
            censored=follow(self.censored),
        )

    def renumbered(self, splits: Any) -> list[Split]:
        """Turn fixed splits of the table that was read into splits of these samples."""
        positions = pd.Index(self.positions)
        all_read = np.arange(self.n_read)

        def among_samples(rows: Any) -> np.ndarray:
            found = positions.get_indexer_for(all_read[rows])
            return found[found >= 0]

        pairs = check_cv(splits).split()
        return [(among_samples(train), among_samples(test)) for train, test in pairs]

    def bundles(self, *, cells: bool = False) -> np.ndarray:
        """Give one id to rows that no split may part: those of one location or group.

        With `cells`, the rows of one raster cell share an id too.
        """
        return self.layout.bundles(self.frame, self.groups, cells=cells)
