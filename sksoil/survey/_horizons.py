"""From horizons to common depth intervals."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sksoil._core.bounds import read_bounds
from sksoil._core.depths import read_intervals
from sksoil._core.parameters import check_choice, check_number
from sksoil._core.tables import Table, as_frame, as_numbers, find_column
from sksoil.survey._cells import is_missing_code
from sksoil.survey._spline import equal_area_spline, layered


def harmonize_depths(
    horizons: Table,
    values: str | Sequence[str],
    *,
    profile: str = "profile",
    top: str = "top",
    bottom: str = "bottom",
    depths: Any = "standard",
    method: str = "spline",
    smoothing: float = 0.1,
    min_covered: float = 0.5,
    bounds: Any = "auto",
    return_report: bool = False,
) -> Any:
    """Estimate each profile's mean values over the same depth intervals.

    Nothing is made up above a profile's first horizon or below its last. :doc:`/profiles` says what
    becomes of gaps, overlaps, litter and inverted depths.

    Parameters
    ----------
    horizons : table with a row per horizon, in any order
    values : str or sequence of str
        The columns of properties.
    profile, top, bottom : str
        The columns of the profile's id and of the depths, in cm down from the surface.
    depths : "standard", list of boundaries, or (top, bottom) pairs, default="standard"
        The standard boundaries are 0, 5, 15, 30, 60, 100 and 200.
    method : {"spline", "mean"}, default="spline"
        The equal-area quadratic spline, or the mean of the horizons weighted by thickness.
    smoothing : float, default=0.1
        The spline's lambda. With 0 it keeps each horizon's mean exactly.
    min_covered : float, default=0.5
        The share of an interval that a profile must cover. The value is the mean over that part.
    bounds : "auto", (float, float) or None, default="auto"
        Clips the results, as a spline can overshoot beside a sharp change. "auto" allows nothing
        negative in a property of which no horizon is.
    return_report : bool, default=False
        Without the report, a warning counts the rows that were dropped for a fault.

    Returns
    -------
    table : DataFrame
        A row per profile and interval with any value: the id, `top`, `bottom`, their middle
        `depth`, and the properties.
    report : DataFrame, on request
        The id, the `row` label, the `column`, the `problem` and the `action`. For each property,
        every row is either used or listed as "dropped".

    Examples
    --------
    >>> horizons = pd.DataFrame({"profile": 1, "top": [0, 10], "bottom": [10, 40], "soc": [30, 9]})
    >>> harmonize_depths(horizons, "soc", depths=[(0, 30)], method="mean")
       profile  top  bottom  depth   soc
    0        1  0.0    30.0   15.0  16.0
    """
    check_choice("method", method, ("spline", "mean"))
    check_number("smoothing", smoothing, at_least=0)
    check_number("min_covered", min_covered, at_least=0, at_most=1)
    frame, intervals = as_frame(horizons), read_intervals(depths)
    id_column, *depth_columns = (find_column(frame, n, "horizons") for n in (profile, top, bottom))
    codes, ids = pd.factorize(frame[id_column])
    upper, lower = (_measured(frame, name) for name in depth_columns)
    if (usual := pd.Series(lower).groupby(codes).max().median()) <= 3 < intervals.max() / 5:
        raise ValueError(
            f"A typical profile ends at {usual:g}, and the intervals at "
            f"{intervals.max():g}. Give depths in cm, positive downwards."
        )
    table = pd.DataFrame(np.tile(intervals, (len(ids), 1)), columns=["top", "bottom"])
    table.insert(0, id_column, ids.repeat(len(intervals)))
    table["depth"], found = (table["top"] + table["bottom"]) / 2, []
    names = [
        find_column(frame, n, "horizons") for n in ([values] if isinstance(values, str) else values)
    ]
    for name in names:
        measured = _measured(frame, name)
        rows, notes = _screened(codes, upper, lower, measured, method)
        found += [(name, *note) for note in notes]
        table[name] = np.nan
        if len(rows):
            pieces = layered(codes[rows], upper[rows].clip(0), lower[rows], measured[rows])
            pieces = equal_area_spline(pieces, smoothing) if method == "spline" else pieces
            means, covered = pieces.means(intervals, len(ids))
            means[covered < min_covered - 1e-12] = np.nan
            possible = read_bounds(bounds, measured[rows], refuse_outside=False)
            table[name] = means.ravel().clip(*possible)
    table = table.dropna(subset=names, how="all").reset_index(drop=True)
    if return_report:
        return table, _report(frame[id_column], found)
    faults = {
        p: len(r) for _, p, action, r in found if action == "dropped" and p != "no value" and len(r)
    }
    if faults:
        counts = "; ".join(f"{count:,} with {problem}" for problem, count in faults.items())
        warnings.warn(f"Dropped horizons: {counts}. return_report=True lists them.", stacklevel=2)
    return table


def _measured(frame: pd.DataFrame, name: Any) -> np.ndarray:
    numbers = as_numbers(frame[name], f"The column {name!r}")
    return np.where(np.isfinite(numbers) & ~is_missing_code(numbers), numbers, np.nan)


def _screened(
    codes: np.ndarray, top: np.ndarray, bottom: np.ndarray, values: np.ndarray, method: str
) -> tuple[np.ndarray, list[tuple[str, str, np.ndarray]]]:
    """Return the usable rows, and each problem with its action and its rows."""
    faults = {
        "no profile id": codes < 0,
        "a missing depth": np.isnan(top + bottom),
        "inverted depths": top > bottom,
        "no thickness": top == bottom,
        "litter above the surface": bottom <= 0,
        "no value": np.isnan(values),
    }
    fault = np.select([*faults.values()], range(len(faults)), -1)
    notes = [(problem, "dropped", np.flatnonzero(fault == i)) for i, problem in enumerate(faults)]
    rows = np.flatnonzero(fault < 0)
    rows = rows[np.lexsort([top[rows], codes[rows]])]
    reached = pd.Series(bottom[rows]).groupby(codes[rows]).cummax().to_numpy()
    step = np.where(np.diff(codes[rows]) == 0, top[rows[1:]] - reached[:-1], 0)
    return rows, [
        *notes,
        ("a top above the surface", "cut at 0", rows[top[rows] < 0]),
        ("an overlap with the horizon above", "averaged there", rows[1:][step < 0]),
        ("a gap above it", "bridged" if method == "spline" else "left empty", rows[1:][step > 0]),
        ("a single horizon", "taken as uniform", rows[np.bincount(codes[rows])[codes[rows]] == 1]),
    ]


def _report(ids: pd.Series, found: list[tuple]) -> pd.DataFrame:
    rows, sizes = np.concatenate([entry[3] for entry in found]), [len(entry[3]) for entry in found]
    report = pd.DataFrame([entry[:3] for entry in found], columns=["column", "problem", "action"])
    report = report.iloc[np.arange(len(found)).repeat(sizes)].set_axis(rows)
    report.insert(0, "row", ids.index[rows])
    report.insert(0, ids.name, ids.array.take(rows))
    return report.sort_index(kind="stable").reset_index(drop=True)
