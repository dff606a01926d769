"""What the learners that take no `coords` share: every column is a covariate."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from sksoil._core.alignment import columns_like, crs_of
from sksoil._core.coordinates import known_pairs, points_as_columns
from sksoil._core.encoding import Encoding
from sksoil._core.layout import Layout
from sksoil._core.replicates import Replicates
from sksoil._core.tables import Table, as_frame, read_table, read_target
from sksoil.base import Description, EncodesClassesMixin, Samples


class Learner(EncodesClassesMixin, RegressorMixin, BaseEstimator):
    """Reads tables of any kind, and freezes the classes of their columns."""

    def _read_fit(self, X: Table, y: ArrayLike, at_least: int) -> tuple[pd.DataFrame, np.ndarray]:
        frame = points_as_columns(read_table(self, X, reset=True))
        target = read_target(y, len(frame))
        if len(frame) < at_least or not frame.shape[1]:
            raise ValueError(
                f"{type(self).__name__} needs {at_least} samples and a column; got "
                f"{len(frame)} sample(s) and {frame.shape[1]} column(s)."
            )
        self.samples_ = Samples.of(as_frame(X), target)
        self.encoding_ = Encoding.of(frame)
        return frame, target

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return Description(samples=self.samples_).stating(self.encoding_)

    def _read(self, X: Table) -> pd.DataFrame:
        return points_as_columns(read_table(self, X, reset=False))


@dataclass(frozen=True)
class Scaling:
    """Centres values and gives them a deviation of 1. A constant becomes 0."""

    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, encoding: Encoding | None = None) -> "Scaling":
        """Measure each column. The indicators of an `encoding` keep their scale."""
        centre, scale = values.mean(axis=0), values.std(axis=0)
        varies = scale > 1e-12 * np.abs(centre)
        if encoding is not None:  # or a rare class would stand many deviations out
            scale = np.where(encoding.is_numeric, scale, 0.5)
        return cls(centre, np.where(varies, scale, 0))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) / np.where(self.scale > 0, self.scale, np.inf)

    def undo(self, values: np.ndarray) -> np.ndarray:
        """Return to the original units."""
        return self.centre + self.scale * values


def landscape_rows(landscape: Table, like: pd.DataFrame, X: Table) -> pd.DataFrame:
    """Return the complete rows of a table of cells, with the columns `like` and the CRS of X."""
    cells = columns_like(landscape, like, crs_of(X), "landscape").dropna()
    if len(cells) < 3:
        raise ValueError(f"landscape needs rows with a value in every column; got {len(cells)}.")
    return cells


def without_replicates(
    frame: pd.DataFrame, values: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Merge the rows of one place, which would pose as separate evidence for a wiggly curve.

    Also returns the variance that a single measurement has on top of the merged ones.
    """
    layout = (
        Layout.of(frame, "auto", None) if len(known_pairs(frame.columns)) == 1 else Layout(None)
    )
    replicates = Replicates(layout.bundles(frame, None), values)
    means = replicates.mean(y)
    return values[replicates.first], means, float(np.mean((y - means[replicates.ids]) ** 2))
