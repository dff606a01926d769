"""Find the table of samples in a file."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from sksoil._core.coordinates import known_pairs
from sksoil._core.parameters import listing
from sksoil._io.vectors import is_vector, read_table_file

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 200
_NUMBER_FIELD = re.compile(r"^ *-?\d[\d.,]* *$", re.MULTILINE)


def read_sheet(
    source: Path | pd.DataFrame, coords: Any, sheet: str | None, encoding: str
) -> tuple[Any, str | None]:
    """Return the cells, indexed by line or by row number, and a text file's delimiter."""
    if isinstance(source, pd.DataFrame):
        table = source
    elif not source.is_file():
        raise FileNotFoundError(f"There is no file at {source}.")
    elif source.suffix.lower() in _SPREADSHEETS:
        return _from_workbook(source, coords, sheet), None
    elif source.suffix.lower() in (".parquet", ".pq", ".geoparquet"):
        table = _from_parquet(source)
    elif is_vector(source):
        table = read_table_file(source, sheet)
    else:
        return _from_text(source, coords, encoding)
    if hasattr(table, "geom_type") and table.geometry.count_geometries().max() == 1:
        points = table.geometry.get_geometry(0)  # a MultiPoint may hold just one
        table = table.set_geometry(points.rename(table.geometry.name))
    table = table.rename(columns=_tidy)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="line")), None


def _tidy(name: Any) -> str:
    return " ".join(str(name).split())


def _names_coordinates(cells: Iterable[Any], coords: Any) -> bool:
    """Tell the header from titles and notes: it is the row that names the coordinates."""
    names = [_tidy(cell).lower() for cell in cells]
    if isinstance(coords, str):
        return bool(known_pairs(names))
    return all(_tidy(name).lower() in names for name in coords)


def _no_header(path: Path, coords: Any, rows: Iterable[list]) -> ValueError:
    filled = [[_tidy(cell) for cell in row if _tidy(cell)] for row in rows]
    likeliest = max(filled, key=lambda row: sum(cell[0].isalpha() for cell in row), default=[])
    wanted = "x/y, easting/northing or lon/lat" if isinstance(coords, str) else listing(coords)
    return ValueError(
        f"{path.name} has no header with the coordinates {wanted}; the likeliest is "
        f"{listing(likeliest, 20) or 'empty'}. Name them, east first, with "
        'coords=("east_column", "north_column").'
    )


def _from_text(path: Path, coords: Any, encoding: str) -> tuple[pd.DataFrame, str]:
    try:
        text = path.read_text(encoding=encoding)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path.name} is not text in the encoding {encoding} ({error}). Save it as UTF-8, or "
            'name its own, as in encoding="cp1252" or encoding="utf-16".'
        ) from None
    lines, seen = io.StringIO(text).readlines(), []
    for start in range(min(len(lines), _MAX_TITLE_ROWS)):
        for delimiter in _DELIMITERS:
            reader = csv.reader(
                islice(lines, start, None), delimiter=delimiter, skipinitialspace=True
            )
            try:
                seen.append(header := next(reader))
                if _names_coordinates(header, coords):
                    return _below(header, _numbered(reader, start, path), coords), delimiter
            except csv.Error as error:
                raise ValueError(
                    f"{path.name} is not a table near line {start + reader.line_num}: {error}."
                ) from None
    raise _no_header(path, coords, seen)


def _numbered(reader: Any, offset: int, path: Path) -> dict[int, list]:
    rows, before = {}, reader.line_num
    for row in reader:
        # A stray quote or a ditto mark would swallow the lines after it in silence.
        if reader.line_num > before + 1 and any(
            len(_NUMBER_FIELD.findall(cell.replace(reader.dialect.delimiter, "\n"))) > 1
            and reader.dialect.delimiter in cell
            for cell in row
            if "\n" in cell
        ):
            raise ValueError(
                f"A quote on line {offset + before + 1} of {path.name} is not closed there. Remove "
                f"it."
            )
        rows[offset + before + 1], before = row, reader.line_num
    return rows


def _from_workbook(path: Path, coords: Any, sheet: str | None) -> pd.DataFrame:
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise ValueError(f"{path.name} cannot be read as a spreadsheet: {error}.") from None
    if sheet is not None and sheet not in sheets:
        raise ValueError(f"sheet must be one of {listing(sheets)}; got {sheet!r}.")
    rows = {
        name: cells.to_numpy().tolist() for name, cells in sheets.items() if sheet in (None, name)
    }
    headers = {
        name: i
        for name, own in rows.items()
        for i, row in reversed(list(enumerate(own[:_MAX_TITLE_ROWS])))
        if _names_coordinates(row, coords)
    }
    if not headers:
        raise _no_header(
            path, coords, (row for own in rows.values() for row in own[:_MAX_TITLE_ROWS])
        )
    if len(headers) > 1:
        raise ValueError(
            f"{path.name} has samples on the sheets {listing(headers)}. Choose one with sheet=."
        )
    ((name, at),) = headers.items()
    return _below(rows[name][at], dict(enumerate(rows[name][at + 1 :], at + 2)), coords)


def _below(header: list[Any], rows: dict[int, list], coords: Any) -> pd.DataFrame:
    """Make a table of the rows that hold anything. Its `attrs` list the lines that are short."""
    rows = {line: row for line, row in rows.items() if any(str(cell).strip() for cell in row)}
    plain = [_tidy(name).lower() for name in header]
    for line, row in rows.items():
        if not any(map(str.isdigit, map(str, row))) and _names_coordinates(row, coords):
            again = [_tidy(cell).lower() for cell in row]
            if any(one != other for one, other in zip(plain, again, strict=False)):
                raise ValueError(
                    f"Line {line} is a second header, with other columns than the first. Keep one "
                    "table to a file, with the column names above it and no title that lists them."
                )
        if any(str(cell).strip() for cell in row[len(header) :]):
            raise ValueError(
                f"Line {line} has {len(row)} cells, and the header {len(header)}. Put quotes "
                f"around values that hold the delimiter, such as decimal commas, or save with "
                f"semicolons."
            )
    cells = [(row + [""] * len(header))[: len(header)] for row in rows.values()]
    table = pd.DataFrame(cells, pd.Index(list(rows), name="line"), range(len(header)), object)
    names = {i: _tidy(name) for i, name in enumerate(header)}
    kept = [i for i in names if names[i] or table[i].astype(str).str.strip().ne("").any()]
    table = table[kept].set_axis([names[i] or f"column {i + 1}" for i in kept], axis=1)
    table.attrs["short"] = [line for line, row in rows.items() if len(row) <= kept[-1]]
    return table


def _from_parquet(path: Path) -> pd.DataFrame:
    import geopandas
    import pyarrow.parquet

    is_spatial = b"geo" in (pyarrow.parquet.read_schema(path).metadata or {})
    table = (geopandas if is_spatial else pd).read_parquet(path)
    return table.reset_index(drop=not any(table.index.names))
