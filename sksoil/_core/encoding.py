"""The kinds and levels of the covariates, frozen at fit."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from sksoil._core.parameters import listing
from sksoil._core.tables import Label, as_numbers, refuse_infinite, refuse_missing, value_ranges

MAX_LEVELS = 1000


@dataclass(frozen=True)
class Levels:
    """The classes of one covariate."""

    sampled: pd.Index
    shares: np.ndarray
    declared: pd.Index  # a category column may also list classes that no sample is in

    @classmethod
    def of(cls, column: pd.Series) -> "Levels":
        """Count the classes of a text or category column."""
        categorical = column.astype("category")
        counts = categorical.value_counts(sort=False)
        declared = categorical.cat.categories
        sampled = counts.to_numpy() > 0
        if sampled.sum() > min(MAX_LEVELS, max(30, len(column) / 2)):
            raise ValueError(
                f"The text column {column.name!r} has {sampled.sum():,} different values in "
                f"{len(column):,} rows ({listing(declared, 3)}), too many for classes. "
                "Drop it if it is an identifier, or convert it if it holds numbers."
            )
        return cls(declared[sampled], counts.to_numpy()[sampled] / max(counts.sum(), 1), declared)

    @property
    def commonest(self) -> int:
        """The class that stands in for an unsampled one, as the closest to an average."""
        return int(np.argmax(np.r_[self.shares, 0]))

    def codes(self, column: pd.Series, warn: bool = True) -> np.ndarray:
        """Return each row's class number: -1 if missing, and one past the last if unsampled."""
        categorical = column.astype("category").array
        found = categorical.categories
        if is_numeric_dtype(found) != is_numeric_dtype(self.declared):
            # Files and rasters disagree on whether class 1 is a number or the text "1".
            spelled = {spelling(level): level for level in self.declared}
            found = pd.Index([spelled.get(spelling(level), level) for level in found], dtype=object)
        present = np.bincount(categorical.codes + 1, minlength=len(found) + 1)[1:] > 0
        unknown = found[present & ~found.isin(self.declared)]
        if warn and len(unknown):
            warnings.warn(
                f"The column {column.name!r} has classes that fit did not see: {listing(unknown)}. "
                f"They are taken as typical of the sampled classes, {listing(self.sampled)}.",
                stacklevel=2,
            )
        known = self.sampled.get_indexer(found)
        return np.append(np.where(known < 0, len(self.sampled), known), -1)[categorical.codes]

    def indicators(self, column: pd.Series, warn: bool) -> np.ndarray:
        """One-hot encode a column. An unsampled class is a mix of the others; missing is NaN."""
        size = len(self.sampled)
        return np.vstack([np.eye(size), self.shares, np.full(size, np.nan)])[
            self.codes(column, warn)
        ]


def spelling(level: object) -> str:
    """Write a class so that 1, 1.0 and "1" are alike."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def _holds_classes(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if column.dtype.kind in "mM":
        raise ValueError(
            f"The column {column.name!r} holds dates or durations. Drop it, or convert "
            "it to numbers."
        )
    if is_numeric_dtype(column):
        return False
    kind = infer_dtype(column)
    return kind == "string" or (
        kind.startswith("mixed") and any(isinstance(v, str) for v in column)
    )


@dataclass(frozen=True)
class Encoding:
    """Turns covariates into numbers the same way in every call."""

    levels: dict[Label, Levels | None]  # None for a numeric column
    complete: tuple[Label, ...]  # the columns that had no missing value
    ranges: dict[Label, tuple[float, float]]

    @classmethod
    def of(cls, covariates: pd.DataFrame, skip_unusable: bool = False) -> "Encoding":
        """Freeze the columns' kinds and classes. Identifiers and dates are refused, or skipped."""
        levels = {}
        for name, column in covariates.items():
            with suppress(*[ValueError] * skip_unusable):
                levels[name] = Levels.of(column) if _holds_classes(column) else None
        complete = tuple(name for name in levels if not covariates[name].hasnans)
        return cls(levels, complete, value_ranges(covariates))

    def warn_of_gaps(self, frame: pd.DataFrame) -> None:
        """Warn of missing values that fit had no example of. A tree sends them anywhere."""
        if gaps := [name for name in self.complete if frame[name].hasnans]:
            warnings.warn(
                f"{frame[gaps].isna().any(axis=1).sum():,} rows have no value in {listing(gaps)}, "
                "which all samples had. Their predictions and limits are unreliable: "
                "drop or fill those rows.",
                stacklevel=2,
            )

    @property
    def sources(self) -> list[Label]:
        """The covariate behind each column of `matrix`."""
        return [source for source, _ in self._outputs()]

    @property
    def is_numeric(self) -> np.ndarray:
        """Whether each column of `matrix` holds numbers, and not a class's indicator."""
        return np.array([self.levels[source] is None for source in self.sources], dtype=bool)

    @property
    def names(self) -> list[str]:
        """A unique name for each column of `matrix`, in characters that all learners accept."""
        taken = {str(name) for name in self.levels}
        names = []
        for source, level in self._outputs():
            name = str(source)
            if level is not None:
                name += "_" + re.sub(r"\W+", "_", spelling(level))
                while name in taken:
                    name += "_"
                taken.add(name)
            names.append(name)
        return names

    def _outputs(self) -> list[tuple[Label, object]]:
        return [
            (name, level)
            for name, levels in self.levels.items()
            for level in ([None] if levels is None else levels.sampled)
        ]

    def matrix(self, frame: pd.DataFrame, warn: bool = True) -> np.ndarray:
        """Return floats, with one indicator per class and NaN where a value is missing."""
        out = np.empty((len(frame), len(self.sources)), order="F")
        start = 0
        for name, levels in self.levels.items():
            if levels is None:
                block = as_numbers(frame[name], f"The column {name!r}, numeric at fit,")[:, None]
            else:
                block = levels.indicators(frame[name], warn)
            out[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        return out

    def complete_matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Return `matrix` for a model that cannot take missing values, and refuse those."""
        values = self.matrix(frame)
        if not (finite := np.isfinite(values).all(axis=0)).all():
            incomplete = dict.fromkeys(np.array(self.sources, dtype=object)[~finite])
            refuse_missing(values, f"A covariate ({listing(incomplete)})")
        return values

    def coded(
        self, frame: pd.DataFrame, *, unsampled: float | None = None, warn: bool = True
    ) -> np.ndarray:
        """Return one float per column. An unsampled class gets that code, or the commonest's."""
        out = np.empty((len(frame), len(self.levels)), order="F")
        for i, (name, levels) in enumerate(self.levels.items()):
            if levels is None:
                out[:, i] = as_numbers(frame[name], f"The column {name!r}, numeric at fit,")
                continue
            other = levels.commonest if unsampled is None else unsampled
            numbers = np.r_[: len(levels.sampled), other, np.nan]
            out[:, i] = numbers[levels.codes(frame[name], warn)]
        refuse_infinite(out, "A covariate")
        return out

    def numbers(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `matrix` as a frame."""
        return pd.DataFrame(self.matrix(frame), index=frame.index, columns=self.names, copy=False)

    def categories(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame with the fitted classes, for a model that encodes them itself."""
        frame = frame.copy(deep=False)
        for name, levels in self.levels.items():
            if levels is not None:
                codes = levels.codes(frame[name])
                codes[codes == len(levels.sampled)] = levels.commonest
                frame[name] = pd.Categorical.from_codes(codes, levels.sampled)
        return frame
