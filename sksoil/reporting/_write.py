"""The report on any fitted model."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from sksoil._core.coordinates import Coords
from sksoil._core.layout import Layout
from sksoil._core.tables import Table, as_frame, has_names, read_classes, read_target
from sksoil._io.files import staging
from sksoil._io.grid import Grid, crs_of
from sksoil._io.jobs import portable
from sksoil._io.row_notes import DROPPED
from sksoil._io.sources import Rasters
from sksoil._io.stack import finest_grid, open_stack
from sksoil._report.page import PREVIEW_SIDE, Report
from sksoil._report.study import Study
from sksoil.base import locating_options
from sksoil.raster import domain_points, predict_raster


def write_report(
    model: Any,
    X: Table,
    y: ArrayLike,
    rasters: Rasters,
    out: str | os.PathLike,
    *,
    target: str | None = None,
    unit: str = "",
    coverage: float = 0.9,
    cv: Any = None,
    groups: ArrayLike | None = None,
    dropped: pd.DataFrame | None = None,
    mask: Any = None,
    like: Any = None,
    coords: Coords = "auto",
    crs: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Path:
    """Validate a fitted model, and describe its map in one HTML file that needs no network.

    The model is refitted on each fold. See :doc:`/getting-started` for what the report holds.

    Parameters
    ----------
    model : fitted regressor or classifier
    X, y
        The samples that it was fitted to, with column names.
    rasters, mask, like, coords, crs
        As for :func:`~sksoil.raster.predict_raster`.
    out : file
    target, unit : str, optional
        For the text and the figures. The target's name is by default that of y.
    coverage : float, default=0.9
    cv : splitter, int or list of splits, optional
        By default five kNNDM folds over the mapped area.
    groups : array-like of shape (n,), optional
        Rows that stay in one fold.
    dropped : DataFrame, optional
        Rows to list as unused, such as the report of :func:`~sksoil.survey.read_samples`.
    random_state : int, default=0
    n_jobs : int, optional
        Processes for the folds.
    """
    if not has_names(frame := as_frame(X)):
        raise ValueError(
            "write_report needs X as a table with column names, such as extract gives."
        )
    check_is_fitted(model)
    rasters = portable(rasters)
    own_coords, own_crs = locating_options([model], coords, crs)
    grid, samples_crs = _locate(frame, Layout.of(frame, own_coords, own_crs), rasters, like)
    domain = domain_points(
        rasters, mask=mask, like=like, crs=samples_crs, random_state=random_state
    )
    study = Study.run(
        model,
        frame,
        _named_targets(model, y, len(frame), target),
        domain,
        cv=cv,
        groups=groups,
        coverage=coverage,
        coords=own_coords,
        crs=own_crs,
        random_state=random_state,
        n_jobs=n_jobs,
    )
    maps = predict_raster(
        model,
        rasters,
        coverage=coverage if study.has_limits else None,
        mask=mask,
        like=grid.thinned_to(PREVIEW_SIDE),
        coords=coords,
        crs=crs,
    )
    if dropped is not None and "action" in dropped:
        dropped = dropped[dropped["action"] == DROPPED]
    page = Report(study, maps, rasters, mask, unit).html({"Seed": random_state}, dropped=dropped)
    path = Path(out).expanduser()
    with staging(path.parent) as scratch:
        (scratch / path.name).write_text(page, encoding="utf-8")
    return path


def _locate(frame: pd.DataFrame, layout: Layout, rasters: Rasters, like: Any) -> tuple[Grid, Any]:
    """Return the grid of the map, and the CRS of the samples."""
    with open_stack(rasters) as stack:
        located = layout.coordinates
        crs = stack.crs if located is None else crs_of(located, stack.crs)
        if like is not None:
            return stack.single(like).grid, crs
        used = [layer for name, layer in stack.layers.items() if name in frame]
        return finest_grid(used or list(stack.layers.values())), crs


def _named_targets(model: Any, y: Any, n_rows: int, name: str | None) -> pd.DataFrame:
    values = (read_classes if is_classifier(model) else read_target)(y, n_rows)
    return pd.DataFrame({str(name or getattr(y, "name", None) or "the target"): values})
