"""The covariates in the forms that the default model's members take."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from sksoil._core.encoding import Encoding
from sksoil._core.geometry import ScaledFrame, oblique
from sksoil._gp.terms import Inputs

MAX_CODES = 30  # whole numbers of so few values may be the codes of classes
WIDE = 30  # more numeric covariates than this are mostly used through principal components
_JOINT_COMPONENTS = 15
_LINEAR_COMPONENTS = 60
_N_ANGLES = 6


class _Curves:
    """Standardises columns, by value or by rank. A missing value counts as the mean.

    Either curve is flat beyond the samples, so that no cell is extrapolated far.
    """

    def __init__(self, numbers: np.ndarray, *, by_rank: bool) -> None:
        self.curves = []
        for column in numbers.T:
            knots, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            heights = counts.cumsum() - counts / 2 if by_rank else knots
            heights = heights - np.average(heights, weights=counts)
            heights /= np.sqrt(np.average(heights**2, weights=counts))
            # A few knots follow the ranks as well as all do, and are found faster.
            kept = np.unique(np.linspace(0, len(knots) - 1, 65 if by_rank else 2).round())
            self.curves.append((knots[kept.astype(int)], heights[kept.astype(int)]))

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        out = np.empty(numbers.shape, order="F")
        for i, curve in enumerate(self.curves):
            out[:, i] = np.interp(numbers[:, i], *curve)
        out[np.isnan(out)] = 0
        return out


class _View:
    """The numeric covariates for a process's joint and linear term."""

    def __init__(self, numbers: np.ndarray, *, by_rank: bool) -> None:
        self.curves = _Curves(numbers, by_rank=by_rank)
        self.axes = None
        if numbers.shape[1] > WIDE:
            n_components = min(_LINEAR_COMPONENTS, *numbers.shape)
            _, sizes, axes = randomized_svd(self.curves(numbers), n_components, random_state=0)
            kept = sizes > 1e-6 * sizes[0]
            self.axes = axes[kept].T
            self.deviations = sizes[kept] / np.sqrt(len(numbers))

    def __call__(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        standard = self.curves(numbers)
        if self.axes is None:
            return standard, standard / np.sqrt(max(standard.shape[1], 1))
        scores = standard @ self.axes
        joint = scores[:, :_JOINT_COMPONENTS] * self._balance(_JOINT_COMPONENTS)
        linear = scores * self._balance(len(self.deviations))
        return joint, linear / np.sqrt(linear.shape[1])

    def _balance(self, n_components: int) -> np.ndarray:
        """Return factors that make the components' deviations more alike, at a mean square of 1."""
        deviations = self.deviations[:n_components]
        wanted = np.sqrt(deviations)
        return wanted / np.sqrt(np.mean(wanted**2)) / deviations


class Features:
    """Learns from the samples how any rows are prepared."""

    def __init__(self, covariates: pd.DataFrame, locations: np.ndarray) -> None:
        self.encoding = Encoding.of(covariates)
        self.frame = ScaledFrame.around(locations)
        values = self._coded(covariates)
        is_class = np.array([levels is not None for levels in self.encoding.levels.values()], bool)
        distinct = [np.unique(column[~np.isnan(column)]) for column in values.T]
        varies = np.array([len(found) > 1 for found in distinct], bool)
        self.numeric = np.flatnonzero(varies & ~is_class)
        self.levels = {
            i: distinct[i]
            for i in np.flatnonzero(varies)
            if is_class[i] or _may_be_codes(distinct[i], len(values))
        }
        self.shares = [
            np.mean(values[:, i, None] == levels, axis=0) for i, levels in self.levels.items()
        ]
        numbers = values[:, self.numeric]
        self.is_wide = numbers.shape[1] > WIDE
        self.ranks = _View(numbers, by_rank=True)
        self.values = _View(numbers, by_rank=False)

    def _coded(self, frame: pd.DataFrame) -> np.ndarray:
        return self.encoding.coded(frame, unsampled=np.nan)

    def __call__(
        self, frame: pd.DataFrame, locations: np.ndarray, depths: np.ndarray | None
    ) -> "Rows":
        values = self._coded(frame)
        classes = np.empty((len(values), len(self.levels)), dtype=np.intp, order="F")
        for j, (i, levels) in enumerate(self.levels.items()):
            classes[:, j] = pd.Index(levels).get_indexer(values[:, i])
        return Rows(self, self.frame(locations), depths, values[:, self.numeric], classes)


def _may_be_codes(distinct: np.ndarray, n_samples: int) -> bool:
    few = 2 < len(distinct) <= min(MAX_CODES, n_samples / 4)
    return few and bool((distinct == distinct.round()).all())


@dataclass(frozen=True)
class Rows:
    """Samples or cells. An unsampled or missing class is -1."""

    features: Features
    places: np.ndarray
    depths: np.ndarray | None
    numbers: np.ndarray
    classes: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Rows":
        depths = None if self.depths is None else self.depths[rows]
        return Rows(
            self.features, self.places[rows], depths, self.numbers[rows], self.classes[rows]
        )

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def indicators(self) -> np.ndarray:
        """A column per class. An unsampled class is a mix of the others."""
        blocks = [
            np.vstack([np.eye(len(shares)), shares], dtype=np.float32)[codes]
            for shares, codes in zip(self.features.shares, self.classes.T, strict=True)
        ]
        return np.hstack([np.empty((len(self), 0), np.float32), *blocks])

    @cached_property
    def by_rank(self) -> Inputs:
        """A process's inputs, from the covariates' ranks."""
        return self._inputs(*self.features.ranks(self.numbers))

    @cached_property
    def by_value(self) -> Inputs:
        """A process's inputs, from the covariates' values."""
        return self._inputs(*self.features.values(self.numbers))

    def _inputs(self, joint: np.ndarray, linear: np.ndarray) -> Inputs:
        n_numbers, n_classes = joint.shape[1], self.classes.shape[1]
        n_sources = max(n_numbers + n_classes, 1)
        centred = self.indicators - np.concatenate([[], *self.features.shares])
        linear = np.hstack(
            [linear * np.sqrt(n_numbers / n_sources), centred * np.sqrt(2 / n_sources)]
        )
        if self.depths is None:
            return Inputs(self.places, np.zeros(len(self)), joint, self.classes, linear)
        joint = np.column_stack([joint, self.depths])
        return Inputs(self.places, self.depths, joint, self.classes, linear)

    @cached_property
    def for_trees(self) -> np.ndarray:
        """The covariates, the depth, and the location along several directions."""
        columns = [self.numbers, self.indicators, oblique(self.places, _N_ANGLES)]
        if self.features.is_wide:
            columns[0] = self.by_value.numbers[:, :_JOINT_COMPONENTS]
        if self.depths is not None:
            columns.append(self.depths[:, None])
        return np.hstack(columns, dtype=np.float32)
