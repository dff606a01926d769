"""Merge rows that repeat each other, so that they do not pose as separate evidence."""

import numpy as np

from sksoil._core.geometry import first_rows, row_ids


def distinct_rows(values: np.ndarray) -> np.ndarray:
    """Return each different row once, in order of first appearance."""
    return values[first_rows(row_ids(values))]


class Replicates:
    """The sets of rows that are equal in all `keys`, which are columns or tables of columns.

    Attributes
    ----------
    ids : each row's set
    first : each set's first row
    counts : each set's number of rows
    """

    def __init__(self, *keys: np.ndarray) -> None:
        self.ids = row_ids(np.column_stack(keys))
        self.first = first_rows(self.ids)
        self.counts = np.bincount(self.ids)

    def __len__(self) -> int:
        return len(self.counts)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Return each set's total, from one value per row."""
        return np.bincount(self.ids, values)

    def mean(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return each set's mean. Each set needs a weight above 0."""
        if weights is None:
            return self.sum(values) / self.counts
        return self.sum(weights * values) / self.sum(weights)

    @property
    def shares(self) -> np.ndarray:
        """A weight per row, such that each set weighs 1."""
        return 1 / self.counts[self.ids]
