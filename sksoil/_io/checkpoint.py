"""Keep finished tiles on disk, so that an interrupted run can go on."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from sksoil import __version__
from sksoil._io.digest import digest
from sksoil._io.jobs import Job, Piece, Plan


class Checkpoint:
    """A file per finished tile. One is renamed into place only when it is complete."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, window: Window) -> Path:
        return self.folder / f"{window.row_off}-{window.col_off}.npz"

    def has(self, window: Window) -> bool:
        """Say whether a tile is finished."""
        return self._path(window).exists()

    def merged(
        self, windows: list[Window], fresh: Iterator[Piece | None]
    ) -> Iterator[Piece | None]:
        """Yield each window's piece: the stored one, or else the next fresh one."""
        for window in windows:
            if self.has(window):
                with np.load(self._path(window)) as stored:
                    bands = dict(zip(stored["names"].tolist(), stored["values"], strict=True))
                    notes = frozenset(stored["notes"].tolist())
                yield Piece(window, bands, notes) if bands else None
                continue
            piece = next(fresh)
            draft = self.folder / "unfinished.npz"
            _, bands, notes = piece or Piece(window, {})
            np.savez(draft, names=list(bands), values=list(bands.values()), notes=sorted(notes))
            draft.replace(self._path(window))
            yield piece


@contextmanager
def resuming(out: Any, job: Job, plan: Plan, resume: Any) -> Iterator[Checkpoint | None]:
    """Open the checkpoint beside `out`, if it is of this very job. It goes once the block succeeds.

    `resume` is a flag, or the checkpoint's folder.
    """
    if not resume:
        yield None
        return
    if out is None:
        raise ValueError("resume needs out, beside which the finished tiles are kept.")
    folder = out.with_name(f"{out.name}.resume") if resume is True else Path(resume)
    files = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in plan.paths]
    ours = {"model or options": digest([job, __version__]), "input files": digest(files)}
    if (record := folder / "job.json").exists():
        theirs = json.loads(record.read_text(encoding="utf-8"))
        if changed := [part for part in ours if theirs.get(part) != ours[part]]:
            raise ValueError(
                f"{folder} holds the tiles of a run with other {' and other '.join(changed)}. "
                f"Resume with the same ones, or delete that folder to start anew."
            )
    else:
        if folder.exists() and any(folder.iterdir()):
            raise FileExistsError(
                f"{folder} is needed for the finished tiles, but holds other files."
            )
        folder.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(ours), encoding="utf-8")
    yield Checkpoint(folder)
    shutil.rmtree(folder)
