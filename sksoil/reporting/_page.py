"""Put the report together."""

import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from sksoil import __version__
from sksoil._core.coordinates import Coords
from sksoil._core.layout import locating_options
from sksoil._core.models import steps
from sksoil._core.tables import Table, as_frame, has_names, read_classes, read_target
from sksoil._io.files import staging
from sksoil._io.grid import Grid, describe_crs
from sksoil._io.preview import read_preview
from sksoil._io.row_notes import DROPPED
from sksoil._io.sources import Rasters
from sksoil.raster import domain_points, predict_raster
from sksoil.raster._mapping import Mapping
from sksoil.reporting import _figures, _text
from sksoil.reporting._study import Study

_PREVIEW_SIDE = 600
_LIBRARIES = ("scikit-learn", "numpy", "scipy", "pandas", "numba", "mapie", "rasterio")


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
    values = (read_classes if is_classifier(model) else read_target)(y, len(frame))
    with Mapping(model, rasters, mask, like, None, coords, crs).opened() as opened:
        grid, own_crs = opened.tiler.grid, opened.inputs.crs
    domain = domain_points(rasters, mask=mask, like=like, crs=own_crs, random_state=random_state)
    own_coords, stated_crs = locating_options([model], coords, crs)
    study = Study.run(
        model,
        frame,
        values,
        domain,
        cv,
        groups,
        coverage,
        own_coords,
        stated_crs,
        random_state,
        n_jobs,
    )
    limits = coverage if "lower" in study.held_out else None
    maps = predict_raster(
        model, rasters, None, limits, mask, preview_grid(grid), coords=coords, crs=crs
    )
    if dropped is not None and "action" in dropped:
        dropped = dropped[dropped["action"] == DROPPED]
    name = str(target or getattr(y, "name", None) or "the target")
    page = render(
        study, maps, rasters, mask, name, unit, {"dropped": dropped}, {"Seed": random_state}
    )
    with staging((path := Path(out).expanduser()).parent) as scratch:
        (scratch / path.name).write_text(page, encoding="utf-8")
    return path


def preview_grid(grid: Grid) -> Grid:
    """Return a grid that is no finer than a page can show."""
    return grid.thinned(-(-max(grid.height, grid.width) // _PREVIEW_SIDE))


def render(
    study: Study,
    maps: Any,
    rasters: Rasters,
    mask: Any,
    target: str,
    unit: str,
    tables: dict[str, Any],
    settings: dict[str, Any],
) -> str:
    """Return the page. `tables` may hold `dropped`, `changed` and `zones`."""
    _, image, grid = read_preview(maps, "prediction")
    mapped, area_map, applicable = image[np.isfinite(image)], None, None
    if study.area is not None:
        area_map = predict_raster(study.area, rasters, mask=mask, like=preview_grid(grid))
        applicable = float(area_map["prediction"].mean())
    covariates, located = study.layout.covariates(study.X), study.layout.coordinates
    numbers = covariates.select_dtypes("number").loc[:, lambda table: table.nunique() > 1]
    crs = located and (located.crs or grid.crs)
    length = (
        "m" if crs and crs.is_geographic else crs.axis_info[0].unit_name if crs else "map units"
    )
    length, label = length.replace("metre", "m"), f"{target} ({unit})" if unit else target
    if is_classifier(study.model):
        cells = pd.Series(study.model.classes_[mapped.astype(int)])
        shares = {"Samples": pd.Series(study.y), "Map": cells}
        statistics = pd.DataFrame(
            {f"{k} (%)": 100 * v.value_counts(normalize=True) for k, v in shares.items()}
        )
        normality = ""
    else:
        statistics, normality = _text.describe(study.y, mapped)
    versions = [f"sksoil {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{library} {version(library)}" for library in _LIBRARIES]
    model = " around ".join(
        [
            type(study.model).__name__,
            *{type(s).__name__ for s in [*steps(study.model)][-1:]} - {type(study.model).__name__},
        ]
    )
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    environment.filters["number"] = _text.number
    return environment.get_template("report.html").render(
        label=label,
        unit=unit,
        verdict=_text.verdict(study, target, unit, applicable),
        figures=_figures.figures(study, maps, mapped, area_map, numbers, label, unit, length),
        coverage=f"{study.coverage:.0%}",
        n_samples=len(study.y),
        n_locations=int(study.layout.units(study.X, None).max()) + 1,
        covariates=[str(name) for name in covariates],
        statistics=statistics,
        normality=normality,
        components=_text.components(numbers),
        about_folds=_text.about_folds(study, length),
        scores=_text.score_table(study, unit),
        kriges=_figures.has_variogram(study.model),
        members=getattr([*steps(study.model)][-1], "summary_", None),
        settings={"Model": model, "Map's CRS": describe_crs(grid.crs)}
        | settings
        | {"Versions": ", ".join(versions)},
        **{name: table for name, table in tables.items() if table is not None and len(table)},
    )
