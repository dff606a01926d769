"""The report on any fitted model."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from sksoil._core.coordinates import Coords
from sksoil._core.tables import Table, as_frame, has_names, read_classes, read_targets
from sksoil._io.files import staging
from sksoil._io.grid import Grid, crs_of
from sksoil._io.jobs import portable
from sksoil._io.row_notes import DROPPED
from sksoil._io.sources import Rasters
from sksoil._io.stack import finest_grid, open_stack
from sksoil._report.page import PREVIEW_SIDE, Report
from sksoil._report.study import Study
from sksoil.base import Samples, describe, forecast, locating_options
from sksoil.raster import domain_points, predict_raster


def write_report(
    model: Any,
    X: Table,
    y: ArrayLike,
    rasters: Rasters,
    out: str | os.PathLike,
    *,
    target: str | Sequence[str] | None = None,
    unit: str = "",
    coverage: float = 0.9,
    cv: Any = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    censored: ArrayLike | None = None,
    dropped: pd.DataFrame | None = None,
    mask: Any = None,
    like: Any = None,
    coords: Coords = "auto",
    crs: Any = None,
    check_ranges: bool = True,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Path:
    """Validate a fitted model, and describe its map in one HTML file that needs no network.

    The model is refitted on each fold. See :doc:`/getting-started` for what the report holds. A
    model with a frozen part cannot be validated, and its report says so. Samples that the model
    left out as gross errors are listed, and left out of the validation too.

    Parameters
    ----------
    model : fitted regressor or classifier
    X, y
        The samples that it was fitted to, with column names. y may hold several targets.
    rasters, mask, like, coords, crs, check_ranges
        As for :func:`~sksoil.raster.predict_raster`.
    out : file
    target, unit : str, optional
        For the text and the figures. `target` is a name, or one per target; by default those of y.
    coverage : float, default=0.9
    cv : splitter, int or list of splits, optional
        By default five kNNDM folds over the mapped area.
    groups : array-like of shape (n,), optional
        Rows that stay in one fold.
    sample_weight : array-like of shape (n,), optional
        For the refits and the scores. Give the weights that the model was fitted with.
    censored : array-like of bool, shape (n,), optional
        Where y is a detection limit. See :ref:`non-detects`.
    dropped : DataFrame, optional
        Rows to list as unused, such as the report of :func:`~sksoil.survey.read_samples`.
    random_state : int, default=0
    n_jobs : int, optional
        Folds to fit at once.
    """
    if not has_names(as_frame(X)):
        raise ValueError(
            "write_report needs X as a table with column names, such as extract gives."
        )
    check_is_fitted(model)
    rasters = portable(rasters)
    own_coords, own_crs = locating_options([model], coords, crs)
    samples = Samples.read(
        X,
        y,
        groups=groups,
        sample_weight=sample_weight,
        censored=censored,
        coords=own_coords,
        crs=own_crs,
        read_y=read_classes if is_classifier(model) else read_targets,
    )
    samples = _in_models_unit(samples, model)
    samples, outliers = _without_outliers(samples, model)
    grid, samples_crs = _locate(samples, rasters, like)
    has_limits = _gives_limits(model, samples)
    # The map comes first, so that unfit rasters are refused before the refits take their time.
    maps = predict_raster(
        model,
        rasters,
        coverage=coverage if has_limits else None,
        mask=mask,
        like=grid.thinned_to(PREVIEW_SIDE),
        coords=coords,
        crs=crs,
        check_ranges=check_ranges,
    )
    domain = domain_points(
        rasters, mask=mask, like=like, crs=samples_crs, random_state=random_state
    )
    study = Study.run(
        model,
        samples,
        _names(target or getattr(y, "name", None), model, samples),
        domain,
        cv=cv,
        coverage=coverage,
        coords=own_coords,
        crs=own_crs,
        random_state=random_state,
        n_jobs=n_jobs,
    )
    if dropped is not None and "action" in dropped:
        dropped = dropped[dropped["action"] == DROPPED]
    report = Report(study, maps, rasters, mask, unit)
    page = report.html({"Seed": random_state}, outliers=outliers, dropped=dropped)
    path = Path(out).expanduser()
    with staging(path.parent) as scratch:
        (scratch / path.name).write_text(page, encoding="utf-8")
    return path


def _gives_limits(model: Any, samples: Samples) -> bool:
    if is_classifier(model):
        return False
    first = samples.take(np.arange(1))
    return forecast(model, first.X, uncertainty=True).quantiles is not None


def _in_models_unit(samples: Samples, model: Any) -> Samples:
    """Follow a model that rescales its targets, as fractions of 1 become percent in a texture."""
    own = describe(model).samples
    if not samples.targets or own is None or np.shape(own.y) != samples.y.shape:
        return samples
    is_same = np.isclose(np.abs(own.y).sum(), np.abs(samples.y).sum(), rtol=0.2)
    return samples if is_same else replace(samples, y=own.y)


def _without_outliers(samples: Samples, model: Any) -> tuple[Samples, pd.DataFrame | None]:
    """Take out the model's gross errors, and list them by their labels in X."""
    own = describe(model)
    if own.outliers is None or own.frozen or samples.targets:
        return samples, None
    if own.samples is not None and own.samples.n_read != samples.n_read:  # these are other rows
        return samples, None
    is_outlier = np.isin(samples.positions, own.outliers)
    labels = samples.frame.index[is_outlier]
    values = [f"{value:.10g}" for value in samples.y[is_outlier]]
    outliers = pd.DataFrame({labels.name or "row": list(labels), "value": values})
    return samples.take(np.flatnonzero(~is_outlier)), outliers


def _locate(samples: Samples, rasters: Rasters, like: Any) -> tuple[Grid, Any]:
    """Return the grid of the map, and the CRS of the samples."""
    with open_stack(rasters) as stack:
        located = samples.layout.coordinates
        crs = stack.crs if located is None else crs_of(located, stack.crs)
        if like is not None:
            return stack.single(like).grid, crs
        used = [layer for name, layer in stack.layers.items() if name in samples.frame]
        return finest_grid(used or list(stack.layers.values())), crs


def _names(given: Any, model: Any, samples: Samples) -> list[str]:
    """Return what the text calls each target."""
    columns = samples.targets
    if not columns:
        return [str(given or "the target")]
    if given is None and not isinstance(columns[0], str):
        given = describe(model).targets or [f"target {column}" for column in columns]
    if given is not None and (isinstance(given, str) or len(set(given)) != len(columns)):
        raise ValueError(
            f"target must be {len(columns)} names, one per column of y; got {given!r}."
        )
    return [str(name) for name in given or columns]
