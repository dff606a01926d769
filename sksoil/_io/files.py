"""Write files so that they are either complete or untouched."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `folder` only if the block succeeds."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".sksoil-partial-", dir=folder) as scratch:
        yield Path(scratch)
        for path in sorted(Path(scratch).iterdir()):  # a new sidecar comes after its file
            os.replace(path, folder / path.name)
            # GDAL would apply the replaced file's statistics and overviews to the new one.
            for sidecar in (".aux.xml", ".ovr"):
                (folder / (path.name + sidecar)).unlink(missing_ok=True)


def keep_earlier_results(folder: Path, patterns: Iterable[str]) -> None:
    """Refuse to go on if the folder has files that match."""
    if earlier := [path.name for pattern in patterns for path in sorted(folder.glob(pattern))]:
        raise FileExistsError(
            f"{folder} already holds {', '.join(earlier[:8])}. Add overwrite=True, or choose "
            "another out=."
        )


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table with its index, so that a spreadsheet does not run users' text as a formula."""

    def as_text(value: object) -> object:
        is_formula = isinstance(value, str) and value.startswith(tuple("=+-@\t\r"))
        return f"'{value}" if is_formula else value

    cells = table.reset_index().astype(object).map(as_text)
    cells.rename(columns=as_text).to_csv(path, index=False)
