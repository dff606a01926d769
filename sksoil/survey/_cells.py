"""What the cells of a lab sheet mean."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sksoil._core.nodata import NODATA_CODES, SHORT_CODES
from sksoil._core.parameters import listing

BELOW_LIMIT = {"half": 0.5, "limit": 1.0, "zero": 0.0, "missing": np.nan, "censored": 1.0}
_BLANKS = r"|-+|–|—|\.|\?|na|n/a|n\.a\.?|nan|null|none|missing|#[a-z/0]+[!?]?"  # noqa: RUF001
_UNDETERMINED = r"n\.?\s?[dbn]\.?|b\.?d\.?l?\.?|not (?:detected|determined)|trace|tr\.?|<\s*[a-z.]+"
_SPACES = "[ \u00a0\u202f'\u2019]"
_PARTS = r"(?s)^([<>≤≥]?)=?\s*(.*?)\s*%?$"


def _number_pattern(decimal: str) -> str:
    mark, group = re.escape(decimal), rf"(?:{_SPACES}|{re.escape(',' if decimal == '.' else '.')})"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    return rf"[+-]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][+-]?[0-9]+)?"


def is_missing_code(numbers: np.ndarray) -> np.ndarray:
    """Find -999, -9999 and their kin, and -99 where nothing else is below -10."""
    codes = np.isin(numbers, NODATA_CODES)
    short = np.isin(numbers, SHORT_CODES)
    return codes if (numbers[~codes & ~short] < -10).any() else codes | short


@dataclass(frozen=True)
class TextColumn:
    """The different texts of one column, indexed by the first line that has each."""

    name: str
    texts: pd.Series
    signs: pd.Series
    digits: pd.Series
    blank: pd.Series
    undetermined: pd.Series
    fits: dict[str, pd.Series]  # whether a text is a number under each decimal mark

    @classmethod
    def of(cls, name: str, cells: pd.Series) -> "TextColumn":
        """Take the texts of some cells apart."""
        texts = cells.drop_duplicates().astype(str)
        plain = texts.str.strip().str.replace("\u2212", "-")
        signs, digits = (plain.str.replace(_PARTS, part, regex=True) for part in (r"\1", r"\2"))
        return cls(
            name,
            texts,
            signs,
            digits,
            plain.str.fullmatch(_BLANKS, case=False),
            plain.str.fullmatch(_UNDETERMINED, case=False),
            {mark: digits.str.fullmatch(_number_pattern(mark)) for mark in ".,"},
        )

    @property
    def is_number(self) -> pd.Series:
        return self.fits["."] | self.fits[","]

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some text proves, as "1,5" does and "1,234" does not."""
        return {mark for mark, other in (".,", ",.") if (self.fits[mark] & ~self.fits[other]).any()}

    def numbers(self, decimal: str | None, usual: str | None) -> pd.Series:
        """Read the texts with the column's own decimal mark, else the given, else the file's."""
        mark = next(iter(self.marks)) if len(self.marks) == 1 else decimal
        unclear = self.fits["."] & self.fits[","] & self.digits.str.contains("[.,]")
        # Another column's mark is no proof of thousands, as a GPS and a laboratory often differ.
        all_thousands = (
            unclear[self.is_number].all()
            and not self.digits[unclear].str.contains(usual or "", regex=False).any()
        )
        if mark is None and unclear.any() and (self.marks or usual is None or all_thousands):
            raise ValueError(
                f"In the column {self.name!r}, {listing(self.texts[unclear], 1)} on line "
                f"{unclear.idxmax()} could have decimals or thousands. Give the decimal mark with "
                'decimal="." or ",".'
            )
        values = pd.Series(np.nan, self.texts.index)
        for own in sorted(self.marks | {mark or usual or "."}, key=lambda own: own == mark):
            digits = self.digits[self.fits[own]].str.replace(rf"[^0-9eE+\{own}-]", "", regex=True)
            values[digits.index] = [float(text.replace(",", ".")) for text in digits]
        return values
