"""The files that describe a survey's map."""

from pathlib import Path
from typing import Any

import pandas as pd

from sksoil._io.files import write_csv
from sksoil._report.page import Report
from sksoil._report.study import OURS
from sksoil.workflow._survey import Survey

FILES = (
    "report.html",
    "map.tif",
    "map.png",
    "scores.csv",
    "held_out.csv",
    "dropped.csv",
    "zones.csv",
)


def write_results(
    folder: Path,
    survey: Survey,
    report: Report,
    zones: pd.DataFrame | None,
    settings: dict[str, Any],
) -> None:
    """Write everything but the map itself."""
    (target,) = report.study.targets
    scores = target.evaluation.scores
    own_scores = scores[scores["model"] == OURS].drop(columns="model")
    write_csv(own_scores.set_index("metric"), folder / "scores.csv")
    lines = survey.X.index[target.held_out.index]
    write_csv(target.held_out.set_axis(lines), folder / "held_out.csv")
    write_csv(survey.dropped.set_index("line"), folder / "dropped.csv")
    if zones is not None:
        write_csv(zones, folder / "zones.csv")
    (folder / "map.png").write_bytes(report.map_pictures[target.name])
    crs = survey.crs.name if survey.crs else "Not stated, so taken to be the rasters'"
    page = report.html(
        {"Samples' CRS": crs} | settings,
        outliers=survey.outliers,
        dropped=survey.dropped,
        changed=survey.changed,
        zones=zones,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
