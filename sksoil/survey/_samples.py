"""Read a file of samples, and account for every row."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sksoil._core.coordinates import Coordinates, Coords, find_coordinates, known_pairs
from sksoil._core.geometry import diagonal
from sksoil._core.parameters import check_choice, listing
from sksoil._core.tables import find_column
from sksoil._io.row_notes import BELOW_A_LIMIT, DROPPED, REPLICATE, summary
from sksoil.survey._cells import BELOW_LIMIT
from sksoil.survey._columns import Report, with_numbers
from sksoil.survey._sheets import read_sheet


class SampleWarning(UserWarning):
    """Some rows of a file were dropped, or some values changed."""


def read_samples(
    path: str | os.PathLike | pd.DataFrame,
    target: str | None = None,
    *,
    coords: Coords = "auto",
    crs: Any = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    below_limit: str = "half",
    return_report: bool = False,
) -> Any:
    """Read samples from a CSV file, spreadsheet, GeoPackage, shapefile or Parquet file.

    See :doc:`/samples` for what it accepts. Take covariates from :func:`~sksoil.raster.extract`,
    and not from this table, which also holds the ids and the other lab results.

    Parameters
    ----------
    path : file or DataFrame
    target : str, optional
        A column, in any letter case, that every kept row must have a number in.
    coords, crs
        See :ref:`coordinates`. Names may differ in letter case. Without `crs`, a GIS file has its
        own, longitude and latitude are WGS 84, and other coordinates have none.
    sheet : str, optional
        The sheet or layer, if the file has several.
    decimal : {".", ","}, optional
        Needed only where the file's numbers could be read both ways.
    encoding : str, default="utf-8-sig"
    below_limit : {"half", "limit", "zero", "missing", "censored"}, default="half"
        What a value such as "<0.05" becomes. With "censored" it is the limit, and is marked in a
        further column, such as `Se_censored` for `Se`. The target always gets one.
    return_report : bool, default=False
        Without the report, a warning sums it up.

    Returns
    -------
    samples : GeoDataFrame
        Indexed by `line`: in a text file or sheet, or else the row's number from 1.
    report : DataFrame, on request
        The `line`, `column`, `value`, `problem` and `action` of each dropped row, changed value and
        replicate.
    """
    import geopandas

    check_choice("decimal", decimal, (None, ".", ","))
    check_choice("below_limit", below_limit, BELOW_LIMIT)
    source = path if isinstance(path, pd.DataFrame) else Path(path).expanduser()
    title = source.name if isinstance(source, Path) else "The table"
    cells, delimiter = read_sheet(source, coords, sheet, encoding)
    short = cells.attrs.pop("short", [])
    cells.columns = _distinct_names(cells.columns, [target, *coords], title)
    if not isinstance(coords, str):
        east, north = (find_column(cells, name, title) for name in coords)
        coords = east, north
    if target is not None:
        cells = cells.rename(columns={find_column(cells, target, title): target})
    located = find_coordinates(cells, coords, crs, any_scale=True)
    needed = [*located.columns] if target is None else [*located.columns, target]
    report = Report(cells)
    table = with_numbers(cells, needed, target is not None, decimal, delimiter, below_limit, report)
    points = pd.DataFrame(located.east_north(table), table.index)
    kept = points.notna().all(axis=1)
    report.add(~kept, None, "no coordinates", DROPPED)
    report.add(at_zero := _is_placeholder(points, located.geographic), None, "at (0, 0)", DROPPED)
    kept &= ~at_zero
    if target is not None:
        report.add(kept & table[target].isna(), target, "no target value", DROPPED)
        kept &= table[target].notna()
    if not kept.any():
        raise ValueError(f"{title} has no row with a number in each of {listing(needed)}.")
    _check_degrees(located, points[kept])
    report.add(
        kept & kept.index.isin(short),
        None,
        "fewer cells than the header",
        "the last taken as empty",
    )
    replicates = points[kept].duplicated(keep=False).reindex(table.index, fill_value=False)
    report.add(replicates, None, "shares its location", REPLICATE)
    table = pd.DataFrame(
        table[kept].drop(columns=[c for c in table if table[c].dtype.name == "geometry"])
    )
    if below_limit == "censored":
        table = _with_flags(table, report.table(), target)
    geometry = geopandas.points_from_xy(*points[kept].to_numpy().T)
    known = located.crs or (4326 if located.geographic else None)
    table = table.rename(columns={"geometry": "geometry_text"})
    samples = geopandas.GeoDataFrame(table, geometry=geometry, crs=known)
    if return_report:
        return samples, report.table()
    if lines := summary(report.table()):
        message = f"{title}: {'; '.join(lines)}. return_report=True lists them all."
        warnings.warn(message, SampleWarning, stacklevel=2)
    return samples


def _with_flags(table: pd.DataFrame, notes: pd.DataFrame, target: str | None) -> pd.DataFrame:
    """Add a column that marks the non-detects, for the target and each column that has some."""
    lines = dict(list(notes[notes["problem"] == BELOW_A_LIMIT].groupby("column")["line"]))
    if target is not None:
        lines.setdefault(target, [])
    flags = {f"{name}_censored": table.index.isin(below) for name, below in lines.items()}
    return table.rename(columns={name: f"{name} (2)" for name in flags}).assign(**flags)


def _distinct_names(columns: pd.Index, vital: list, title: str) -> list[str]:
    """Tell the repeats of a name apart, unless it matters which of them is meant."""
    names = columns.to_series()
    vital = [str(name).lower() for name in (*vital, *sum(known_pairs(names), ()))]
    if repeated := [name for name in names[names.duplicated()] if name.lower() in vital]:
        raise ValueError(
            f"{title} has more than one column named {listing(repeated)}. Rename them."
        )
    copies = names.groupby(level=0).cumcount()
    return [f"{name} ({i + 1})" if i else name for name, i in zip(names, copies, strict=True)]


def _is_placeholder(points: pd.DataFrame, geographic: bool) -> pd.Series:
    """Find rows at (0, 0), unless that is a corner of a local grid."""
    at_zero = points.eq(0).all(axis=1)
    others = points[~at_zero].dropna().to_numpy()
    if geographic or not len(others):
        return at_zero
    beyond = np.maximum(np.maximum(others.min(axis=0), -others.max(axis=0)), 0)
    return at_zero & (np.hypot(*beyond) > 0.25 * diagonal(others))


def _check_degrees(located: Coordinates, points: pd.DataFrame) -> None:
    try:
        located.check_degrees(points.to_numpy())
    except ValueError as error:
        lines = points.index[(points.abs() > [360, 90]).any(axis=1)]
        raise ValueError(f"Line {listing(lines, 3)}: {error}") from None
