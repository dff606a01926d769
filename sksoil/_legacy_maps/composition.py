"""The classes and shares that a legacy map states for each polygon."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sksoil._core.encoding import spelling
from sksoil._core.parameters import listing
from sksoil._core.tables import Table, as_frame, find_column


def tidy_labels(values: Any) -> pd.Series:
    """Strip text, make blanks missing, and undo the floats that missing values made of integers."""

    def tidy(value: Any) -> Any:
        if isinstance(value, str):
            return value.strip() or None
        return int(value) if isinstance(value, float) and value.is_integer() else value

    codes, distinct = pd.factorize(np.asarray(values, dtype=object))
    return pd.Series(np.array([*map(tidy, distinct), None], dtype=object)[codes], dtype=object)


def positions_in(known: Any, values: Any) -> np.ndarray:
    """Find labels among the known ones, or -1. The number 7 and the text "7" are one label."""
    codes, distinct = pd.factorize(values)
    spelled = pd.Index([spelling(label) for label in known], dtype=object)
    found = spelled.get_indexer([spelling(label).strip() for label in distinct])
    return np.append(found, -1)[codes]


def is_wide(table: pd.DataFrame) -> bool:
    """Say whether a table has the layout CLASS_1, PERC_1, CLASS_2, ..."""
    return find_column(table, "class_1", required=False) is not None


def polygon_ids(table: pd.DataFrame, column: Any) -> pd.Series:
    """Read a composition's polygon ids from a column, or else from "unit"."""
    named = find_column(table, str(column), required=False)
    return tidy_labels(table[named or find_column(table, "unit", "composition")])


@dataclass(frozen=True)
class Composition:
    """A row per polygon, and a slot for each of its classes. Unused slots have the share 0."""

    units: pd.Index
    classes: pd.Index
    slots: np.ndarray  # positions in `classes`
    shares: np.ndarray  # each row sums to 1
    areas: np.ndarray | None

    @classmethod
    def read(cls, table: Table, unit: Any) -> "Composition":
        """Read the long or the wide layout. The ids are in the column `unit`, or in "unit"."""
        frame = as_frame(table).reset_index(drop=True)
        ids = polygon_ids(frame, unit)
        if ids.isna().any():
            raise ValueError(
                f"composition has no polygon id in row {listing(np.flatnonzero(ids.isna()))}."
            )
        long = _from_wide(frame, ids) if is_wide(frame) else _from_long(frame, ids)
        given = long["share"].notna() & (long["share"].astype(str).str.strip() != "")
        shares = pd.to_numeric(long["share"], errors="coerce").astype(float)
        _refuse(long["unit"][given & ~np.isfinite(shares)], "a share that is not a number")
        _refuse(long["unit"][shares < 0], "a negative share")
        _refuse(long["unit"][long["class"].notna() & shares.isna()], "a class without a share")
        _refuse(long["unit"][long["class"].isna() & (shares > 0)], "a share without a class")
        long = long.assign(share=shares)[shares > 0]
        _refuse(ids[~ids.isin(long["unit"])], "no class with a share above 0")

        units = pd.Index(ids.unique().tolist())
        classes = sorted_labels(long["class"])
        rows, columns = positions_in(units, long["unit"]), positions_in(classes, long["class"])
        summed = long["share"].groupby([rows, columns]).sum()
        rows, columns = (summed.index.get_level_values(level).to_numpy() for level in (0, 1))
        slot = summed.groupby(level=0).cumcount().to_numpy()
        slots = np.zeros((len(units), slot.max() + 1), np.intp)
        slots[rows, slot] = columns
        shares = np.zeros(slots.shape)
        shares[rows, slot] = summed
        totals = shares.sum(axis=1)
        if (odd := (np.abs(totals - 1) > 0.05) & (np.abs(totals - 100) > 5)).any():
            warnings.warn(
                f"The shares of polygon {listing(units[odd])} sum to neither 1 nor 100, but to "
                f"{listing(totals[odd])}. They are rescaled.",
                stacklevel=3,
            )
        areas = None
        if (area := find_column(frame, "area", required=False)) is not None:
            areas = frame[area].groupby(positions_in(units, ids)).first().to_numpy()
        # Rounding makes 70/30 and 0.7/0.3 the very same numbers.
        return cls(units, classes, slots, np.round(shares / totals[:, None], 12), areas)


def sorted_labels(labels: Any) -> pd.Index:
    """Return the distinct labels in order; as text if numbers and text are mixed."""
    distinct = list({spelling(label): label for label in pd.unique(labels)}.values())
    if any(isinstance(label, str) for label in distinct):
        distinct = [spelling(label) for label in distinct]
    return pd.Index(sorted(distinct))


def _from_wide(frame: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    _refuse(ids[ids.duplicated()], "a repeated id")
    numbers = [
        match[1]
        for name in frame
        if (match := re.fullmatch(r"class_(\d+)", str(name).strip().lower()))
    ]
    parts = [
        {
            "unit": ids,
            "class": tidy_labels(frame[find_column(frame, f"class_{number}")]),
            "share": frame[find_column(frame, f"PERC_{number}", "composition")].astype(object),
        }
        for number in numbers
    ]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


def _from_long(frame: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    what = "composition, unless it has CLASS_1, PERC_1 and so on,"
    classes, shares = (frame[find_column(frame, name, what)] for name in ("class", "share"))
    long = pd.DataFrame({"unit": ids, "class": tidy_labels(classes), "share": shares})
    _refuse(ids[long.duplicated(["unit", "class"])], "a repeated id for one class")
    return long


def _refuse(units: pd.Series, fault: str) -> None:
    if len(units):
        raise ValueError(f"Polygon {listing(units.unique())} has {fault}. Correct the composition.")
