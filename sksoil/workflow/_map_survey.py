"""Read, fit, validate, map and report."""

import os
from pathlib import Path
from typing import Any

from sklearn.base import clone
from sklearn.utils import Bunch

from sksoil._core.coordinates import Coords
from sksoil._core.parameters import check_choice, check_number
from sksoil._core.percent import is_percent
from sksoil._io.files import keep_earlier_results, staging
from sksoil._io.jobs import portable
from sksoil._io.sources import Rasters
from sksoil._io.vectors import read_zones
from sksoil._presets import MODELS
from sksoil._report.page import Report
from sksoil._report.study import Study
from sksoil.base import describe, fit_copy, takes_censored
from sksoil.learners import SoilRegressor
from sksoil.raster import domain_points, predict_raster, regional_mean
from sksoil.uncertainty import ConformalRegressor
from sksoil.workflow._results import FILES, write_results
from sksoil.workflow._survey import Survey, read_survey, with_terrain


def map_survey(
    samples: Any,
    rasters: Rasters,
    target: str,
    out: str | os.PathLike,
    *,
    unit: str = "",
    model: Any = "soil",
    dem: Rasters = None,
    z_unit: str | None = None,
    zones: Any = None,
    zone_name: str | None = None,
    coords: Coords = "auto",
    crs: Any = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    below_limit: str = "censored",
    drop_outliers: bool = True,
    categorical: Any = None,
    mask: Any = None,
    like: Any = None,
    coverage: float = 0.9,
    bounds: tuple[float, float] | None = None,
    folds: int = 5,
    random_state: int = 0,
    n_jobs: int | None = -1,
    client: Any = None,
    resume: bool = False,
    overwrite: bool = False,
    command: str | None = None,
) -> Bunch:
    """Map a soil property with its limits, validate the map, and write a report.

    This is what ``sksoil map`` does. See :doc:`/getting-started` for the files that it writes.

    Parameters
    ----------
    samples : file or table
        See :doc:`/samples`. None of its columns is used as a covariate.
    rasters : folder, file, list of files, mapping of name to file, or xarray Dataset
        It may be None if there is a `dem`.
    target : str
        The column to map.
    out : folder
        The results appear in it together, once all are complete.
    unit : str, optional
        The target's unit, for the report. A percentage is at most 100, unless a sample is more.
    model : str or regressor, default="soil"
        A name that ``sksoil map --help`` lists, or an unfitted model. All but
        :class:`~sksoil.learners.SoilRegressor` get conformal limits.
    dem, z_unit : optional
        An elevation model, whose default :func:`~sksoil.covariates.terrain` metrics are added.
    zones, zone_name : optional
        Polygons to give a :func:`~sksoil.raster.regional_mean` for, and the column that names them.
    coords, crs, sheet, decimal, encoding
        As for :func:`~sksoil.survey.read_samples`.
    below_limit : {"censored", "half", "limit", "zero", "missing"}, default="censored"
        What a value such as "<0.05" becomes. See :ref:`non-detects`.
    drop_outliers : bool, default=True
        Whether gross errors are left out of the map and its validation, and listed as dropped.
    categorical
        As for :func:`~sksoil.raster.extract`.
    mask, like, client, resume
        As for :func:`~sksoil.raster.predict_raster`.
    coverage : float, default=0.9
        The share of values that the limits should hold.
    bounds : (float, float), optional
        The possible values. By default nothing is negative if no sample is; see also `unit`.
    folds : int, default=5
        The number of kNNDM folds of the validation.
    random_state : int, default=0
    n_jobs : int, default=-1
    overwrite : bool, default=False
        Whether earlier results in `out` may be replaced.
    command : str, optional
        How to repeat the run, for the report.

    Returns
    -------
    Bunch
        With these fields:

        - `models` (dict): the fitted model, by its target's name.
        - `scores` (DataFrame): a row for "this map" and for each baseline, a column per metric.
        - `paths` (dict): each file that was written, by its name.
        - `verdict` (list of str): the report's sentences on how good the map is.
        - `limits_validated` (bool): False if the survey is too small to measure their coverage.
        - `X` (DataFrame), `y` (Series): the samples that were used, by line.
        - `censored` (Series): where y is a detection limit.
        - `dropped`, `changed` (DataFrame): the unused rows, and the changed values.
        - `zones` (DataFrame or None)
    """
    check_number("coverage", coverage, above=0, below=1)
    check_number("folds", folds, at_least=2, integer=True)
    if rasters is None and dem is None:
        raise ValueError("Give rasters, or an elevation model with dem=.")
    estimator = _with_limits(model, bounds, random_state)
    folder = Path(out).expanduser()
    if not overwrite:
        keep_earlier_results(folder, FILES)

    polygons = None if zones is None else read_zones(zones, zone_name)
    rasters = with_terrain(portable(rasters), dem, z_unit, n_jobs)
    survey = read_survey(
        samples,
        rasters,
        target,
        categorical,
        coords=coords,
        crs=crs,
        sheet=sheet,
        decimal=decimal,
        encoding=encoding,
        below_limit=below_limit,
    )
    survey.check_size(folds)
    if isinstance(estimator, ConformalRegressor):
        survey.check_conformal_size(coverage, folds)
    if survey.censored.any() and not takes_censored(estimator):
        survey = survey.noting_halved_limits()

    domain = domain_points(rasters, mask=mask, like=like, random_state=random_state)
    estimator.set_params(domain=domain, n_jobs=n_jobs)
    has_own_bounds = not isinstance(estimator.bounds, str)
    fit = _fit_percentage if is_percent(unit) and not has_own_bounds else _fit
    fitted, survey = fit(estimator, survey, drop_outliers=drop_outliers)
    fitted.set_params(n_jobs=None)  # from here on, the folds and tiles take the cores
    # The samples were read from these very rasters, so their ranges need no check.
    area: dict[str, Any] = {"mask": mask, "like": like, "check_ranges": False}
    means = None
    if polygons is not None:
        means = regional_mean(fitted, rasters, polygons, coverage=coverage, n_jobs=n_jobs, **area)

    study = Study.run(
        fitted,
        survey.samples,
        [target],
        domain,
        cv=folds,
        coverage=coverage,
        random_state=random_state,
        n_jobs=n_jobs,
        on_cluster=client is not None,
    )

    with staging(folder) as scratch:
        maps = predict_raster(
            fitted,
            rasters,
            scratch / "map.tif",
            coverage,
            client=client,
            resume=resume and folder / "map.tif.resume",
            n_jobs=n_jobs,
            **area,
        )
        report = Report(study, maps, rasters, mask, unit)
        write_results(scratch, survey, report, means, {"Command": command, "Seed": random_state})
    if means is None:  # an earlier run's would not be of this map
        (folder / "zones.csv").unlink(missing_ok=True)

    (result,) = study.targets
    return Bunch(
        models={target: fitted},
        scores=result.evaluation.summary,
        paths={name: folder / name for name in FILES if (folder / name).exists()},
        verdict=report.verdict,
        limits_validated=study.validates_limits,
        X=survey.X,
        y=survey.y,
        censored=survey.censored,
        dropped=survey.dropped,
        changed=survey.changed,
        zones=means,
    )


def _with_limits(model: Any, bounds: tuple[float, float] | None, random_state: int) -> Any:
    """Return an unfitted model that calibrates its own limits."""
    if isinstance(model, str):
        check_choice("model", model, list(MODELS))
        model = MODELS[model]()
    if not isinstance(model, SoilRegressor | ConformalRegressor):
        model = ConformalRegressor(model)
    model = clone(model).set_params(random_state=random_state)
    return model if bounds is None else model.set_params(bounds=bounds)


def _fit_percentage(model: Any, survey: Survey, *, drop_outliers: bool) -> tuple[Any, Survey]:
    """Fit between 0 and 100. A sample beyond those lifts a bound, unless it is a gross error."""
    model.set_params(bounds=survey.percent_bounds())
    fitted, kept = _fit(model, survey, drop_outliers=drop_outliers)
    if kept.percent_bounds() == survey.percent_bounds():
        return fitted, kept
    return _fit_percentage(model, kept, drop_outliers=drop_outliers)


def _fit(model: Any, survey: Survey, *, drop_outliers: bool) -> tuple[Any, Survey]:
    """Return the fitted model, and the survey less the gross errors that it was spared."""
    if not drop_outliers:
        switches = [name for name in model.get_params() if name.endswith("drop_outliers")]
        model.set_params(**dict.fromkeys(switches, False))
    elif not isinstance(model, SoilRegressor):
        survey = survey.without_outliers(survey.find_outliers())
    fitted = fit_copy(model, survey.samples)
    outliers = describe(fitted).outliers
    return fitted, survey if outliers is None else survey.without_outliers(outliers)
