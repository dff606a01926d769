"""The covariates in the forms that processes, trees and the model of errors take."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from sksoil._core.encoding import Encoding
from sksoil._core.geometry import ScaledFrame, oblique
from sksoil._gp.isolation import Isolation
from sksoil._gp.terms import Inputs

MAX_CODES = 30  # whole numbers of so few values may be the codes of classes
WIDE = 30  # more numeric covariates than this are mostly used through principal components
_JOINT_COMPONENTS = 15
_LINEAR_COMPONENTS = 60
_N_ANGLES = 6
_COMMON_SHARE = 0.04
_MARGIN = 0.25
_BAND_MARGIN = 0.5  # clipping single bands would bend a spectrum's shape
_DEPTH_WEIGHT = 2.5  # a pattern changes more with depth than with a typical covariate


class _Curves:
    """Standardises columns, by value or by rank. A missing value counts as the mean.

    Ranks are flat beyond the samples. Values go on for a `margin` of their range, so that no cell
    is extrapolated far.
    """

    def __init__(self, numbers: np.ndarray, *, by_rank: bool, margin: float) -> None:
        self.curves = []
        for column in numbers.T:
            knots, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            heights = counts.cumsum() - counts / 2 if by_rank else knots
            heights = heights - np.average(heights, weights=counts)
            heights /= np.sqrt(np.average(heights**2, weights=counts))
            if by_rank:  # a few knots follow the ranks as well as all do, and are found faster
                kept = np.unique(np.linspace(0, len(knots) - 1, 65).round().astype(int))
                self.curves.append((knots[kept], heights[kept]))
            else:
                outward = np.array([[1 + margin, -margin], [-margin, 1 + margin]])
                self.curves.append((outward @ knots[[0, -1]], outward @ heights[[0, -1]]))

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        out = np.empty(numbers.shape, order="F")
        for i, curve in enumerate(self.curves):
            out[:, i] = np.interp(numbers[:, i], *curve)
        out[np.isnan(out)] = 0
        return out


class _View:
    """The numeric covariates for a process's joint and linear term."""

    def __init__(self, numbers: np.ndarray, *, by_rank: bool) -> None:
        self.curves = _Curves(
            numbers, by_rank=by_rank, margin=_BAND_MARGIN if numbers.shape[1] > WIDE else _MARGIN
        )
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
    """Learns from the samples how any rows are prepared.

    Unless it is `strict`, columns and classes that cannot be used are passed over in silence.
    """

    def __init__(
        self, covariates: pd.DataFrame, locations: np.ndarray, *, strict: bool = True
    ) -> None:
        self.strict = strict
        self.encoding = Encoding.of(covariates, skip_unusable=not strict)
        self.frame = ScaledFrame.around(locations)
        self.isolation = Isolation(self.frame(locations))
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
        all_shares = np.concatenate([[], *self.shares])
        self.common_classes = np.flatnonzero(all_shares >= _COMMON_SHARE)
        numbers = values[:, self.numeric]
        self.is_wide = numbers.shape[1] > WIDE
        self.bend = len(values) / (len(values) + 60)  # few samples show little more than lines
        self.ranks = _View(numbers, by_rank=True)
        self.values = _View(numbers, by_rank=False)

    def _coded(self, frame: pd.DataFrame) -> np.ndarray:
        return self.encoding.coded(frame, unsampled=np.nan, warn=self.strict)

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
    def isolation(self) -> np.ndarray:
        """The distance from the samples."""
        return self.features.isolation(self.places)

    def _indicators(self, column: int) -> np.ndarray:
        """Return a column per class. An unsampled class is a mix of the others."""
        shares = self.features.shares[column]
        return np.vstack([np.eye(len(shares)), shares])[self.classes[:, column]]

    @cached_property
    def centred_indicators(self) -> np.ndarray:
        """A column per class, with a mean of 0 over the samples."""
        columns = [self._indicators(j) - own for j, own in enumerate(self.features.shares)]
        return np.hstack([np.empty((len(self), 0)), *columns])

    @property
    def ranks(self) -> np.ndarray:
        """The standardised ranks of the numeric covariates or their components, and the depth."""
        columns = self._ranks[0]
        return columns if self.depths is None else np.column_stack([columns, self.depths])

    @cached_property
    def _ranks(self) -> tuple[np.ndarray, np.ndarray]:
        return self.features.ranks(self.numbers)

    @cached_property
    def _values(self) -> tuple[np.ndarray, np.ndarray]:
        return self.features.values(self.numbers)

    @cached_property
    def by_rank(self) -> Inputs:
        """A process's inputs, from the covariates' ranks."""
        return self._inputs(*self._ranks)

    @cached_property
    def by_value(self) -> Inputs:
        """A process's inputs, from the covariates' values."""
        return self._inputs(*self._values)

    @cached_property
    def additive(self) -> Inputs:
        """Inputs for a linear term alone, in which each covariate has a gentle curve."""
        ranks, of_ranks = self._ranks
        bend = self.features.bend
        columns = [
            np.sqrt(1 - bend / 2) * self._values[1],
            np.sqrt(bend / 2) * of_ranks,
            0.4 * bend * (ranks**2 - 1) / np.sqrt(max(ranks.shape[1], 1)),
        ]
        inputs = self._inputs(ranks, np.hstack(columns))
        linear = inputs.linear
        if self.depths is not None:  # an effect may change with depth
            shapes = np.ones(len(self)), self.depths / 2, (self.depths**2 - 1) / 3
            linear = np.hstack([linear * shape[:, None] for shape in shapes])
        return replace(inputs, numbers=ranks[:, :0], classes=self.classes[:, :0], linear=linear)

    def _inputs(self, joint: np.ndarray, linear: np.ndarray) -> Inputs:
        n_numbers, n_classes = joint.shape[1], self.classes.shape[1]
        n_sources = max(n_numbers + n_classes, 1)
        linear = linear * np.sqrt(n_numbers / n_sources)
        if n_classes:
            linear = np.hstack([linear, self.centred_indicators * np.sqrt(2 / n_sources)])
        if self.depths is None:
            return Inputs(self.places, np.zeros(len(self)), joint, self.classes, linear)
        joint = np.column_stack([_DEPTH_WEIGHT * self.depths, joint])
        return Inputs(self.places, self.depths, joint, self.classes, linear)

    def for_trees(self, class_values: dict[int, np.ndarray]) -> np.ndarray:
        """Return the covariates, the location along several directions, and the depth.

        A class column is given as indicators, unless there are `class_values` for it.
        """
        classes = [
            class_values[j][codes, None] if j in class_values else self._indicators(j)
            for j, codes in enumerate(self.classes.T)
        ]
        columns = [self.numbers, *classes, oblique(self.places, _N_ANGLES)]
        if self.features.is_wide:
            columns[0] = self._values[0]
        if self.depths is not None:
            columns += [self.depths[:, None]] * 4  # more chances to cut between layers
        return np.hstack(columns, dtype=np.float32)
