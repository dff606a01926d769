"""The reflectance of bare soil, from a time series of scenes."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sksoil._core.parallel import progress, thread_count
from sksoil._core.parameters import check_choice, check_number
from sksoil._io.checkpoint import resuming
from sksoil._io.files import keep_earlier_results
from sksoil._io.grid import Grid
from sksoil._io.jobs import Piece, is_lazy
from sksoil._io.output import lazy_dataset, remove_stale, to_dataset, write_layers
from sksoil._io.running import finished_pieces
from sksoil._spectral.bands import SENSORS
from sksoil.covariates._bare_soil import COUNT, Compositing, Rules, opened_scene
from sksoil.covariates._scenes import Scene, day_of, find_scenes

_LAYER_FILES = "*_p[0-9]*.tif"


def bare_soil_composite(
    scenes: Any,
    out: str | os.PathLike | None = None,
    *,
    percentiles: float | Sequence[float] = 50,
    start: Any = None,
    end: Any = None,
    season: tuple[str, str] | None = None,
    max_cloud: float | None = 20,
    cloud_mask: str | Callable | None = "auto",
    ndvi: tuple[float, float] = (0.1, 0.4),
    max_nbr2: float | None = None,
    min_count: int = 1,
    scale: float | Mapping[Any, float] | None = None,
    offset: float | str | Mapping[Any, float] | None = None,
    bands: Sequence[str] | None = None,
    sensor: str = "auto",
    like: Any = None,
    tile_size: int | None = None,
    n_jobs: int | None = -1,
    client: Any = None,
    resume: bool = False,
    overwrite: bool = True,
) -> Any:
    """Take percentiles of each band over the dates when a pixel is clear and bare.

    See :doc:`/covariates` for how scenes are named and scaled.

    Parameters
    ----------
    scenes : folder, list of files, mapping of date to rasters, or xarray object with `time`
    out : folder, optional
        Gets a GeoTIFF per layer. Memory then does not grow with the area.
    percentiles : float or sequence of float, default=50
        From 0 to 100. The 90th favours dry soil.
    start, end : date, optional
        The first and the last day.
    season : (str, str), optional
        The first and the last day in each year, as in ("04-15", "05-31"). It may span New Year.
    max_cloud : float or None, default=20
        The highest cloud cover of a scene, in percent.
    cloud_mask : "auto", str, function or None, default="auto"
        "auto" uses Sentinel-2's SCL or Landsat's QA_PIXEL. Otherwise name a band that is above 0
        under clouds, or give a function from a dict of the bands' values to True under clouds.
        None is for scenes that are masked already.
    ndvi : (float, float), default=(0.1, 0.4)
        The range of bare soil, limits included.
    max_nbr2 : float, optional
        Leaves out moist soil and crop residue, as with 0.075.
    min_count : int, default=1
        A pixel with fewer bare dates is NaN.
    scale, offset : float or mapping of date to float, optional
        For scenes that state none themselves: reflectance is ``number * scale + offset``. A
        mapping's value holds from its date on. ``offset="baseline"`` is -0.1 for Sentinel-2 scenes
        that state a processing baseline of 04.00 or later, and 0 for the others.
    bands : sequence of str, optional
        By default all reflectance bands of the first scene.
    sensor : str, default="auto"
        As for :class:`~sksoil.preprocessing.SpectralIndices`.
    like : raster, optional
        The grid of the result. By default it has the finest band's cells, and covers all scenes.
    tile_size, n_jobs, client, resume
        As for :func:`~sksoil.raster.predict_raster`.
    overwrite : bool, default=True
        Whether an earlier composite in `out` may be replaced. Its other layers are then removed.

    Returns
    -------
    xarray.Dataset or Path
        Layers of reflectance such as `B04_p50`, and the number of bare dates, `n_bare`. The
        attribute `dates` lists the scenes that were used.
    """
    levels = list(dict.fromkeys(np.atleast_1d(percentiles).tolist()))
    for level in levels or [None]:
        check_number("Each of percentiles", level, at_least=0, at_most=100)
    check_number("max_cloud, a percentage,", max_cloud, at_least=0, at_most=100, also=[None])
    check_number("ndvi's lower limit", ndvi[0], at_least=-1)
    check_number("ndvi's upper limit", ndvi[1], above=ndvi[0], at_most=1)
    check_number("max_nbr2", max_nbr2, also=[None])
    check_number("min_count", min_count, at_least=1, integer=True)
    check_number("tile_size", tile_size, at_least=1, integer=True, also=[None])
    check_choice("sensor", sensor, SENSORS)
    folder = None if out is None else Path(out).expanduser()
    if folder is not None and not overwrite:
        keep_earlier_results(folder, [_LAYER_FILES, f"{COUNT}.tif"])
    found = find_scenes(scenes, cloud_mask if isinstance(cloud_mask, str) else None)
    names = [bands] if isinstance(bands, str) else list(bands or ())
    rules = Rules(names, sensor, scale, offset, cloud_mask, ndvi, max_nbr2)
    chosen, rules, grid, paths = _clear(
        _in_period(found, start, end, season), rules, max_cloud, like
    )
    _check_baselines(chosen, offset)
    job = Compositing(chosen, rules, grid, levels, min_count, tile_size, paths)
    attributes = {"dates": sorted({str(scene.date.date()) for scene in chosen})}
    with job() as plan, resuming(folder, job, plan, resume) as checkpoint:
        if folder is None and is_lazy(scenes):
            return lazy_dataset(job, plan, attributes)
        with finished_pieces(job, plan, n_jobs, client, checkpoint) as pieces:
            pieces = _with_any_soil(pieces)
            if folder is None:
                return to_dataset(pieces, grid, attributes)
            write_layers(pieces, grid, attributes, folder, plan.paths, thread_count(n_jobs))
    written = [f"{name}.tif" for name in job.band_names()]
    remove_stale(folder.glob(_LAYER_FILES), written, tag="dates")
    return folder


def _with_any_soil(pieces: Iterable[Piece]) -> Iterator[Piece]:
    any_bare = False
    for piece in pieces:
        any_bare |= bool(piece.bands[COUNT].any())
        yield piece
    if not any_bare:
        raise ValueError(
            "No pixel is clear and bare on any date. Widen ndvi, max_nbr2 or the period."
        )


def _check_baselines(scenes: list[Scene], offset: Any) -> None:
    """Sentinel-2 gained an offset with baseline 04.00, which only some providers remove."""
    sides = {scene.baseline >= 4 for scene in scenes if scene.baseline is not None}
    if len(sides) == 2 and isinstance(offset, int | float):
        message = (
            "The scenes are from before and after processing baseline 04.00, and share one offset. "
            'Give offset="baseline"'
        )
        if offset:
            raise ValueError(f"{message}.")
        warnings.warn(f"{message}, unless their provider has removed it.", stacklevel=3)


def _in_period(scenes: list[Scene], start: Any, end: Any, season: Any) -> list[Scene]:
    days = pd.DatetimeIndex([scene.date for scene in scenes])
    for limit in (start, end):
        if not (
            limit is None
            or isinstance(limit, date | np.datetime64)
            or (isinstance(limit, str) and re.match(r"\d{4}", limit))
        ):
            raise ValueError(
                f'start and end must be dates, year first, as in "2021-04-01"; got {limit!r}.'
            )
    wanted = days >= day_of(start or days[0])
    # As an end, "2019" or "2019-05" means the last day of it.
    wanted &= days <= (pd.Period(end).end_time if isinstance(end, str) else day_of(end or days[-1]))
    if season is not None:
        pattern = r"(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
        if len(season) != 2 or not all(re.fullmatch(pattern, str(day)) for day in season):
            raise ValueError(
                f'season must be two days, month first: ("04-15", "05-31"); got {season!r}.'
            )
        after, before = days.strftime("%m-%d") >= season[0], days.strftime("%m-%d") <= season[1]
        wanted &= after & before if season[0] <= season[1] else after | before
    if not wanted.any():
        raise ValueError(
            f"None of the {len(days)} scenes, from {days[0].date()} to {days[-1].date()}, is in "
            f"the period. Widen start, end or season."
        )
    return [scene for scene, keep in zip(scenes, wanted, strict=True) if keep]


def _clear(
    scenes: list[Scene], rules: Rules, max_cloud: float | None, like: Any
) -> tuple[list[Scene], Rules, Grid, list[Path]]:
    """Return the scenes that are clear enough, the rules with their bands, the grid, the files."""
    chosen, grids, clouds, paths = [], [], [], []
    for scene in progress(scenes, len(scenes), "Screening"):
        with opened_scene(scene, rules) as opened:
            if not rules.bands:
                rules = replace(rules, bands=list(dict.fromkeys(opened.colours.values())))
            if like is not None and not isinstance(like, Grid):
                like = opened.stack.single(like).grid
            if like is not None and not like.overlaps(opened.grid):
                continue
            clouds.append(0 if max_cloud is None else opened.cloud_percent())
        if clouds[-1] <= (max_cloud or 0):
            chosen.append(scene)
            grids.append(opened.grid)
            paths += opened.stack.paths
    if not clouds:
        raise ValueError(f"No scene reaches the grid of like=, {like}.")
    if not chosen:
        raise ValueError(
            f"All {len(clouds)} scenes of the period have more than max_cloud={max_cloud:g} "
            f"percent of cloud; the clearest has {min(clouds):.0f}. Raise the limit, or widen the "
            f"period."
        )
    return chosen, rules, like or grids[0].extended(set(grids)), paths
