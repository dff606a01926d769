"""Map a fitted model over rasters."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from sksoil._core.coordinates import Coords
from sksoil._core.depths import middles
from sksoil._core.parallel import thread_count
from sksoil._core.parameters import check_number
from sksoil._io.checkpoint import resuming
from sksoil._io.jobs import is_lazy, portable
from sksoil._io.output import (
    lazy_dataset,
    output_file,
    replacing_class_files,
    to_dataset,
    to_geotiff,
    write_class_files,
    write_depth_files,
)
from sksoil._io.running import finished_pieces
from sksoil._io.sources import Rasters
from sksoil._io.vectors import loaded_mask
from sksoil.base import read_thresholds
from sksoil.raster._class_maps import SUMMARIES
from sksoil.raster._inputs import noting_unsampled, warn_of_unsampled
from sksoil.raster._mapping import Mapping


def predict_raster(
    model: Any,
    rasters: Rasters,
    out: str | os.PathLike | None = None,
    coverage: float | None = None,
    mask: Any = None,
    like: Any = None,
    client: Any = None,
    *,
    thresholds: float | Sequence[float] = (),
    depths: Any = None,
    depth: str | None = None,
    resume: bool | str | os.PathLike = False,
    bands: Sequence[str] = (),
    applicability: Any = None,
    n_most_probable: int = 3,
    features: Sequence[str] | None = None,
    coords: Coords = "auto",
    crs: Any = None,
    resampling: str = "nearest",
    check_ranges: bool = True,
    tile_size: int | None = None,
    n_jobs: int | None = -1,
) -> Any:
    """Predict every cell that has a value in all of the model's layers.

    The work goes tile by tile, so memory does not grow with the map. See :doc:`/rasters`.

    Parameters
    ----------
    model : fitted estimator
        Any scikit-learn model. Its columns are matched to layers by name.
    rasters : folder, file, list of files, mapping of name to file, or xarray Dataset
    out : path, optional
        The cloud-optimised GeoTIFF to write. An earlier file is replaced only once the new one is
        complete. For a classifier it may be a folder, which gets all the maps of
        :doc:`/soil-classes`.
    coverage : float, optional
        Adds the bands `lower` and `upper`, such as 0.9 for 90% limits. For a
        conformal classifier it adds `set_size`, and an `in_set_` band per class.
    mask : polygons or raster, optional
        Maps only the cells whose centre is in a polygon, or where the raster is not zero or nodata.
    like : raster, optional
        The grid of the map; by default that of the model's finest layer.
    client : dask.distributed.Client, optional
        Whose workers predict the tiles. See :doc:`/large-maps`.
    thresholds : float, or sequence of float, optional
        Adds a band such as `above_5.5` for each: the probability that a measurement is above it.
        See :doc:`/thresholds`.
    depths : "standard", list of boundaries, or (top, bottom) pairs, optional
        Maps the middle of each depth interval. Bands then end as in `prediction_at_0-5`; if `out`
        is a folder, it gets a file such as `0-5.tif` for each.
    depth : str, optional
        The model's column of depths; by default its own `depth`, or else "depth".
    resume : bool or folder, default=False
        Keeps finished tiles in a folder, by default `out` plus ".resume", until the map is done.
        The same call then goes on where an interrupted one stopped.
    bands : sequence of str, optional
        More bands, as far as the model has them: "std"; a regression kriging's "trend" and
        "residual"; a bootstrap's "spread"; a transformed target's "mean" and "median"; a
        classifier's "ranks", "probabilities", "gap", "confusion", "entropy", "n_classes" and
        "ties"; a GGP-GAM's or GWR's "coefficients" and "standard_errors"; a geographical forest's
        "importances", "local" and "global".
    applicability : fitted AreaOfApplicability, optional
        Adds the bands `dissimilarity` and `applicable` (1 or 0).
    n_most_probable : int, default=3
        How many classes a classifier's "ranks" lists.
    features : sequence of str, optional
        The names of the columns, in order, for a model that was fitted on an array.
    coords, crs
        The coordinate columns and their CRS, where the model cannot tell. The CRS is by default
        that of the rasters.
    resampling : {"nearest", "bilinear"}, default="nearest"
        How a layer on another grid is read at a cell's centre, as in :func:`extract`.
    check_ranges : bool, default=True
        Whether a layer that seems to be in another unit is refused. See :ref:`ranges`.
    tile_size : int, optional
        The side of a tile in cells. The map does not depend on it.
    n_jobs : int, default=-1
        Threads; by default all cores.

    Returns
    -------
    Path or xarray.Dataset
        `out`, or without it the map itself, which is lazy if `rasters` is. The first band is
        `prediction`; for a classifier that is the class's position in the metadata item `classes`.
    """
    check_is_fitted(model)
    check_number("coverage", coverage, above=0, below=1, also=[None])
    check_number("tile_size", tile_size, at_least=1, integer=True, also=[None])
    thresholds = read_thresholds(thresholds)
    if thresholds and is_classifier(model):
        raise ValueError('thresholds needs a regressor. For classes, use bands="probabilities".')
    extras = [bands] if isinstance(bands, str) else list(bands)
    attributes: dict[str, Any] = {} if coverage is None else {"coverage": coverage}
    if is_classifier(model):
        attributes["classes"] = np.asarray(model.classes_).tolist()
    path = None if out is None else Path(out).expanduser()
    to_folder = path is not None and (path.is_dir() or not path.suffix)
    if is_classifier(model) and to_folder and depths is None:
        extras = [*SUMMARIES, *extras]
    job = Mapping(
        model,
        portable(rasters),
        loaded_mask(mask),
        portable(like),
        features,
        coords,
        crs,
        resampling,
        middles(depths),
        depth,
        coverage,
        tuple(extras),
        applicability,
        n_most_probable,
        tile_size,
        thresholds,
    )
    unsampled: set[str] = set()
    stays_lazy = path is None and is_lazy(rasters)
    checked = replace(job, check_ranges=check_ranges and not stays_lazy)
    with checked() as plan, resuming(path, job, plan, resume) as checkpoint:
        if stays_lazy:
            return lazy_dataset(job, plan, attributes)
        with finished_pieces(job, plan, n_jobs, client, checkpoint) as pieces:
            content = noting_unsampled(pieces, unsampled), plan.grid, attributes
            result, n_threads = path, thread_count(n_jobs)
            if path is None:
                result = to_dataset(*content)
            elif to_folder and depths is not None:
                write_depth_files(*content, path, plan.paths, n_threads)
            elif to_folder and is_classifier(model):
                with replacing_class_files(path, plan.paths) as scratch:
                    write_class_files(*content, scratch, n_threads)
            else:
                to_geotiff(*content, output_file(path, plan.paths), n_threads)
    warn_of_unsampled(unsampled)
    return result
