"""Turn the columns of a lab sheet into numbers, and note every change."""

from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from sksoil._core.parameters import listing
from sksoil._io.row_notes import BELOW_A_LIMIT
from sksoil.survey._cells import BELOW_LIMIT, TextColumn, is_missing_code

_NUMBER_SHARE = 0.8  # of a column's filled cells, for the rest to count as slips


class Report:
    """Collects what happened to the cells of a table."""

    def __init__(self, cells: pd.DataFrame) -> None:
        self.cells, self.entries = cells, list[tuple]()

    def add(self, rows: Any, column: str | None, problem: str, action: str) -> None:
        for line in self.cells.index[np.asarray(rows)]:
            value = "" if column is None else self.cells.at[line, column]
            self.entries.append(
                (line, column or "", "" if pd.isna(value) else str(value), problem, action)
            )

    def table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.entries, columns=["line", "column", "value", "problem", "action"])
        return table.sort_values("line", kind="stable", ignore_index=True)


def with_numbers(
    cells: pd.DataFrame,
    needed: list,
    has_target: bool,
    decimal: str | None,
    delimiter: str | None,
    below_limit: str,
    report: Report,
) -> pd.DataFrame:
    """Turn the columns that hold numbers into numbers, and tidy the others."""
    table, numeric = cells.copy(), {}
    for name, column in cells.items():
        if is_numeric_dtype(column) and not is_bool_dtype(column):
            table[name] = _without_codes(column, name, report)
        elif column.dtype.name != "geometry" and (name in needed or column.dtype.kind == "O"):
            texts = _texts(column.astype(object))
            parsed = TextColumn.of(name, texts)
            if _holds_numbers(column, texts, parsed, name in needed, report):
                numeric[name] = texts, parsed
            elif not isinstance(column.dtype, pd.CategoricalDtype):
                table[name] = column.mask(
                    column.notna(), texts.str.strip().reindex(column.index).fillna(column)
                )
                table[name] = table[name].mask(table[name].eq("")).infer_objects()
    marks = set().union(*(parsed.marks for _, parsed in numeric.values()))
    usual = (
        next(iter(marks)) if len(marks) == 1 else "." if not marks and delimiter == "," else None
    )
    for name, (texts, parsed) in numeric.items():

        def each(
            values: pd.Series, texts: pd.Series = texts, parsed: TextColumn = parsed
        ) -> pd.Series:
            spread = values.iloc[pd.Index(parsed.texts).get_indexer(texts)].set_axis(texts.index)
            return spread.reindex(
                cells.index, fill_value=False if is_bool_dtype(values) else np.nan
            )

        try:
            numbers = parsed.numbers(decimal, usual)
        except ValueError:
            if name in needed or not has_target:
                raise
            report.add(
                cells.index == texts.index[0],
                name,
                "an unclear decimal mark",
                "column kept as text",
            )
            continue
        under, over = (numbers.notna() & parsed.signs.isin(list(signs)) for signs in ("<≤", ">≥"))
        unread = numbers.isna() & ~parsed.blank
        report.add(each(under), name, BELOW_A_LIMIT, _action(below_limit))
        report.add(each(over), name, "above a limit", "taken as the limit")
        report.add(each(unread), name, "not a number", "taken as missing")
        others = cells[name].drop(texts.index).dropna()
        stored = others[others.map(_is_number).astype(bool)].astype(float)
        report.add(
            cells.index.isin(others.index.difference(stored.index)),
            name,
            "not a number",
            "taken as missing",
        )
        if (
            name in needed
            and stored.abs().max() <= 1
            and parsed.texts.str.contains("%")[numbers.notna()].any()
        ):
            raise ValueError(
                f"The column {name!r} mixes texts in percent with numbers up to 1, which a "
                f"spreadsheet may only show as percentages. Format it as plain numbers, and remove "
                f"the % signs."
            )
        values = each(numbers.mask(under, numbers * BELOW_LIMIT[below_limit]))
        values[stored.index] = stored
        values = _without_codes(values, name, report)
        whole = values.notna().all() and (values % 1 == 0).all() and values.abs().max() < 2**53
        table[name] = values.astype(int) if whole else values
    return table


def _action(below_limit: str) -> str:
    if below_limit in ("missing", "censored"):
        return f"taken as {below_limit}"
    return f"taken as {BELOW_LIMIT[below_limit]:g} times the limit"


def _is_number(cell: Any) -> bool:
    return isinstance(cell, Number) and not isinstance(cell, bool)


def _texts(column: pd.Series) -> pd.Series:
    return column[[isinstance(cell, str) for cell in column]].astype(str)


def _holds_numbers(
    column: pd.Series, texts: pd.Series, parsed: TextColumn, needed: bool, report: Report
) -> bool:
    """Judge a column by its filled cells. Codes such as "007" are text."""
    counts = texts.value_counts()[parsed.texts].to_numpy()
    others = column.drop(texts.index).dropna()
    n_stored = sum(map(_is_number, others))
    slips = ~(parsed.is_number | parsed.blank | parsed.undetermined)
    n_numbers, n_slips = (
        counts @ parsed.is_number + n_stored,
        counts @ slips + len(others) - n_stored,
    )
    # A line of units and a closing note are no reason to doubt even a short column.
    mostly = n_numbers >= _NUMBER_SHARE * (n_numbers + n_slips) or n_numbers > 2 >= n_slips
    if needed and not mostly:
        raise ValueError(
            f"The column {parsed.name!r} must hold numbers; got "
            f"{listing([*parsed.texts[slips], *map(str, others)], 3)}"
            f"{f' from line {slips.idxmax()} on' if slips.any() else ''}. Write plain numbers, and "
            "coordinates in decimal degrees or metres."
        )
    if needed or (mostly and n_numbers and not parsed.digits.str.fullmatch(r"0\d+|\d{16,}").any()):
        return True
    if n_numbers > n_slips:
        report.add(
            column.index.isin(parsed.texts.index[slips]),
            parsed.name,
            "not a number",
            "column kept as text",
        )
    return False


def _without_codes(values: pd.Series, name: str, report: Report) -> pd.Series:
    numbers = values.to_numpy(float, na_value=np.nan)
    codes = is_missing_code(numbers) | np.isinf(numbers)
    report.add(codes, name, "a missing-value code", "taken as missing")
    return values.mask(codes) if codes.any() else values
