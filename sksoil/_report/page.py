"""Put the report together."""

import platform
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sksoil import __version__
from sksoil._io.grid import describe_crs
from sksoil._io.preview import read_preview
from sksoil._io.sources import Rasters
from sksoil._report import figures, text
from sksoil._report.study import Study, Target
from sksoil.base import takes_censored
from sksoil.raster import predict_raster

PREVIEW_SIDE = 600  # a page can show no more cells
_AREA_SIDE = 400
_LIBRARIES = ("scikit-learn", "numpy", "scipy", "pandas", "numba", "mapie", "rasterio")


class Report:
    """A study and its maps, as sentences, pictures and a page."""

    def __init__(self, study: Study, maps: Any, rasters: Rasters, mask: Any, unit: str) -> None:
        self.study = study
        self.unit = unit
        self.mapped = {}
        for target in study.targets:
            _, image, grid = read_preview(maps, target.band("prediction"))
            self.mapped[target.name] = image[np.isfinite(image)]
        self.crs = grid.crs
        located = study.samples.layout.coordinates
        self.length = text.length_unit(located and (located.crs or grid.crs))
        self.pictures = figures.of_folds(study, self.length)
        applicable = None
        if study.area is not None:
            with TemporaryDirectory() as folder:  # a map in memory would have to load xarray
                path = Path(folder) / "applicable.tif"
                like = grid.thinned_to(_AREA_SIDE)
                predict_raster(study.area, rasters, path, mask=mask, like=like)
                applicable = float(np.nanmean(read_preview(path, "prediction")[1]))
                self.pictures["applicability"] = figures.applicability_picture(path)
        self.verdict = text.verdict(study, unit, self.length, applicable)
        self.map_pictures = {
            target.name: figures.map_picture(study, target, maps, unit) for target in study.targets
        }

    def html(self, settings: dict[str, Any], **tables: pd.DataFrame | None) -> str:
        """Return the page. The tables may be `outliers`, `dropped`, `changed` and `zones`."""
        study = self.study
        loader = jinja2.PackageLoader(__package__, ".")
        environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
        environment.filters["number"] = text.number
        environment.filters["embedded"] = figures.embedded
        settings = {
            "Model": _model_name(study.model),
            "Map's CRS": describe_crs(self.crs),
            **settings,
            "Versions": _versions(),
        }
        return environment.get_template("report.html").render(
            label=text.with_unit(", ".join(target.name for target in study.targets), self.unit),
            verdict=self.verdict,
            targets=[self._section(target) for target in study.targets],
            figures=self.pictures,
            frozen=study.frozen,
            coverage=f"{study.coverage:.0%}",
            has_limits=study.has_limits,
            n_samples=len(study.samples.frame),
            n_censored=study.n_censored,
            takes_censored=takes_censored(study.model),
            n_locations=study.n_locations,
            validates_limits=study.validates_limits,
            covariates=[str(name) for name in study.covariates],
            components=text.components(study.numeric_covariates),
            about_folds=text.about_folds(study, self.length),
            kriges=study.kriges,
            members=study.description.members,
            settings={name: value for name, value in settings.items() if value is not None},
            **{name: table for name, table in tables.items() if table is not None and len(table)},
        )

    def _section(self, target: Target) -> dict[str, Any]:
        """Return what the page shows of one target."""
        mapped = self.mapped[target.name]
        if self.study.classes is None:
            statistics = text.statistics(target.y, mapped)
            normality = text.normality(target.y)
        else:
            statistics = text.class_shares(target.y, self.study.classes[mapped.astype(int)])
            normality = ""
        pictures = figures.of_target(self.study, target, mapped, self.unit, self.length)
        return {
            "label": text.with_unit(target.name, self.unit),
            "figures": pictures | {"map": self.map_pictures[target.name]},
            "statistics": statistics,
            "normality": normality,
            "scores": text.score_table(target, self.unit),
            "local_coverage": text.local_coverage_tables(target, self.unit, self.length),
        }


def _model_name(model: Any) -> str:
    parts = [part for part in model.get_params().values() if isinstance(part, BaseEstimator)]
    inner = ", ".join(dict.fromkeys(type(part).__name__ for part in parts))
    return type(model).__name__ + (inner and f" around {inner}")


def _versions() -> str:
    libraries = [f"{library} {version(library)}" for library in _LIBRARIES]
    return ", ".join([f"sksoil {__version__}", f"Python {platform.python_version()}", *libraries])
