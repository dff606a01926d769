"""Depths and depth intervals."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from sksoil._core.tables import Label, as_numbers, find_column, refuse_missing

STANDARD_DEPTHS = (0, 5, 15, 30, 60, 100, 200)


def depth_column(frame: pd.DataFrame, depth: Any) -> Label:
    """Return the label of the column that `depth=` gives by name or position."""
    if np.asarray(depth).dtype.kind == "i" and depth < frame.shape[1]:
        return frame.columns[depth]
    return find_column(frame, depth, "For depth=, X")


def read_depths(frame: pd.DataFrame, depth: Any) -> np.ndarray:
    """Return each row's depth."""
    depths = as_numbers(frame[depth_column(frame, depth)], "The depth")
    refuse_missing(depths, "The depth")
    return depths


def read_intervals(depths: Any) -> np.ndarray:
    """Return a (top, bottom) row per interval, from "standard", a list of boundaries, or pairs."""
    given = STANDARD_DEPTHS if isinstance(depths, str) and depths == "standard" else depths
    intervals = np.array(list(pairwise(given)) if np.ndim(given) == 1 else given)
    if (
        intervals.dtype.kind not in "iuf"
        or intervals.shape[1:] != (2,)
        or not (np.isfinite(intervals).all() and (intervals[:, 0] < intervals[:, 1]).all())
    ):
        raise ValueError(
            'depths must be "standard", rising boundaries such as [0, 5, 15], or (top, bottom) '
            f"pairs such as [(0, 30)]; got {depths!r}."
        )
    return intervals.astype(float)


def middles(depths: Any) -> dict[str, float] | None:
    """Return each interval's middle under a name such as "0-5", or None without depths."""
    if depths is None:
        return None
    return {f"{top:g}-{bottom:g}": (top + bottom) / 2 for top, bottom in read_intervals(depths)}
