"""From a legacy polygon map and rasters to maps of soil classes."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window
from sklearn.utils import Bunch

from sksoil._core.parallel import thread_count
from sksoil._core.parameters import check_number, listing
from sksoil._io.checkpoint import resuming
from sksoil._io.files import write_csv
from sksoil._io.grid import Grid
from sksoil._io.jobs import Piece, Plan, portable
from sksoil._io.output import replacing_class_files, write_class_files
from sksoil._io.running import finished_pieces
from sksoil._io.sources import Rasters
from sksoil._io.stack import Tiler, finest_grid, open_stack
from sksoil._io.vectors import loaded_mask, mask_reader
from sksoil._legacy_maps.composition import Composition, positions_in
from sksoil.classification import DSMARTClassifier
from sksoil.raster._bands import model_bands
from sksoil.raster._class_maps import SUMMARIES
from sksoil.raster._polygon_cells import UNIT, PolygonCells
from sksoil.raster._soil_map import read_soil_map


def disaggregate(
    polygons: Any,
    rasters: Rasters,
    out: str | os.PathLike,
    *,
    unit: str | None = None,
    composition: Any = None,
    sites: Any = None,
    site_class: str = "class",
    categorical: Any = None,
    mask: Any = None,
    like: Any = None,
    n_most_probable: int = 3,
    realisations: bool = False,
    tile_size: int | None = None,
    n_jobs: int | None = -1,
    client: Any = None,
    resume: bool = False,
    **options: Any,
) -> Bunch:
    """Turn a polygon soil map into class rasters with DSMART. See :doc:`/soil-classes`.

    Parameters
    ----------
    polygons : file or GeoDataFrame
        With the columns `CLASS_1`, `PERC_1`, ..., or with `class` and `share` and a row per class.
    rasters : folder, file, list of files, mapping of name to file, or xarray Dataset
    out : folder
        Its files are replaced together, once all are complete.
    unit : str, optional
        The column of polygon ids. By default "unit" or, without one, the row number from 1.
    composition : CSV file or table, optional
        The classes and shares by id, if the polygons do not carry them.
    sites : file or table, optional
        Points of known class, which is in the column `site_class`.
    site_class : str, default="class"
    categorical, mask, like, tile_size, n_jobs, client, resume
        As for :func:`extract` and :func:`predict_raster`. Cells outside the polygons are mapped by
        plain voting, unless the mask leaves them out.
    n_most_probable : int, default=3
    realisations : bool, default=False
        Whether to write each realisation's classes too.
    **options
        For :class:`~sksoil.classification.DSMARTClassifier`, such as `rate` or `random_state`.

    Returns
    -------
    Bunch
        The fitted `model`, the table of `polygons`, the table of `sites` or None, and the `folder`.
    """
    check_number("n_most_probable", n_most_probable, at_least=1, integer=True)
    shapes, shares = read_soil_map(polygons, composition, unit)
    rasters = portable(rasters)
    model = DSMARTClassifier(shares, UNIT, n_jobs=n_jobs, **options)
    with open_stack(rasters, categorical) as stack:
        layers = list(stack.layers.values())
        grid = finest_grid(layers) if like is None else stack.single(like).grid
        cells = PolygonCells(stack, grid, shapes)
        with warnings.catch_warnings(action="ignore"):  # fit gives the same warnings
            stated = Composition.read(shares, UNIT)
        wanted = model._wanted_samples(stated)[positions_in(stated.units, shapes.index)]
        X, n_cells = cells.pool(wanted, tile_size, n_jobs, model.random_state)
        y = np.full(len(X), None)
        site_table = None
        if sites is not None:
            known, site_table = cells.at_sites(sites, site_class, stated)
            X = pd.concat([X, known], ignore_index=True)
            y = np.r_[y, site_table["class"][site_table["used"]]]
        model.fit(cells.labelled(X), y)
        table = _polygon_table(model, shares, cells, n_cells)

    job = partial(
        _open_map,
        model,
        rasters,
        categorical,
        grid,
        shapes,
        loaded_mask(mask),
        n_most_probable,
        realisations,
        tile_size,
    )
    folder = Path(out).expanduser()
    with (
        job() as plan,
        resuming(folder, job, plan, resume) as checkpoint,
        replacing_class_files(folder, plan.paths) as scratch,
        finished_pieces(job, plan, n_jobs, client, checkpoint) as pieces,
    ):
        write_class_files(
            pieces, grid, {"classes": model.classes_.tolist()}, scratch, thread_count(n_jobs)
        )
        write_csv(table, scratch / "polygons.csv")
        if site_table is not None:
            write_csv(site_table, scratch / "sites.csv")
    _warn_of_notes("Polygon", table["note"])
    if site_table is not None:
        _warn_of_notes("Site", site_table["note"])
    return Bunch(model=model, polygons=table, sites=site_table, folder=folder)


def _warn_of_notes(kind: str, notes: pd.Series) -> None:
    for note, ids in notes.groupby(notes).groups.items():
        if note:
            warnings.warn(f"{kind} {listing(ids)}: {note}.", stacklevel=3)


@contextmanager
def _open_map(
    model: DSMARTClassifier,
    rasters: Rasters,
    categorical: Any,
    grid: Grid,
    shapes: Any,
    mask: Any,
    n_ranks: int,
    realisations: bool,
    tile_size: int | None,
) -> Iterator[Plan]:
    with open_stack(rasters, categorical) as stack:
        masks = [] if mask is None else [mask_reader(mask, grid, stack)]
        tiler = Tiler(list(stack.layers.values()), grid, "nearest", masks)
        cells = PolygonCells(stack, grid, shapes)
        extras = [*SUMMARIES, "counts"]
        if realisations:
            extras.append("realisations")

        def compute(window: Window) -> Piece | None:
            if not len((tile := tiler.read(window)).cells):
                return None
            bands = model_bands(model, cells.labelled(cells.table(tile)), None, extras, n_ranks)
            return Piece(window, {name: tile.image(values) for name, values in bands.items()})

        n_bands = 2 * len(model.classes_) + realisations * model.n_realisations
        yield Plan(grid, lambda: tiler.windows(tile_size, n_bands), compute, stack.paths)


def _polygon_table(
    model: DSMARTClassifier, shares: pd.DataFrame, cells: PolygonCells, n_cells: np.ndarray
) -> pd.DataFrame:
    table = model.polygons_.iloc[positions_in(model.units_, cells.ids)].assign(n_cells=n_cells)
    areas = shares["area"].groupby(positions_in(cells.ids, shares["unit"])).first().to_numpy()
    table.insert(0, "area_km2", areas / 1e6)
    too_small = areas < 2 * cells.grid.cell_area()
    notes = np.where(
        too_small,
        "not sampled, as it holds no cell's centre",
        "not sampled, as it is off the rasters or on nodata",
    )
    return table.assign(note=np.where(n_cells == 0, notes, ""))
