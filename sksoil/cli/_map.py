"""What `sksoil map` does."""

import warnings
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import click
import pandas as pd

from sksoil._core.parameters import listing
from sksoil._io.files import staging, write_csv
from sksoil._io.row_notes import DROPPED, summary
from sksoil._io.sources import Rasters
from sksoil._io.stack import MissingCovariatesWarning
from sksoil._io.vectors import read_zones
from sksoil.cli._models import MODELS
from sksoil.learners import SoilRegressor
from sksoil.raster import domain_points, extract, predict_raster, regional_mean
from sksoil.reporting._figures import map_figure, png
from sksoil.reporting._page import render
from sksoil.reporting._study import OURS, Study
from sksoil.reporting._text import verdict
from sksoil.uncertainty import ConformalRegressor

_SERIAL_SAMPLES = 300  # fewer are validated before other processes would have started


@dataclass
class MapJob:
    """The options of one run. `samples` and `notes` are what `read_samples` returns."""

    samples: Any
    notes: pd.DataFrame
    rasters: Rasters
    target: str
    out: Path
    _: KW_ONLY
    command: str
    unit: str = ""
    model: str = "soil"
    zones: Path | None = None
    zone_name: str | None = None
    categorical: tuple[str, ...] = ()
    mask: Path | None = None
    like: Path | None = None
    coverage: float = 0.9
    bounds: tuple[float, float] | None = None
    folds: int = 5
    seed: int = 0
    jobs: int = -1
    client: Any = None
    resume: bool = False

    def run(self) -> None:
        """Fit, validate, map and report. The results appear together, or not at all."""
        zones = None if self.zones is None else read_zones(self.zones, self.zone_name)
        X, tables = self._usable_samples()
        y = self.samples[self.target][X.index].to_numpy(float)
        area: dict[str, Any] = {"mask": self.mask, "like": self.like}
        domain = domain_points(self.rasters, random_state=self.seed, **area)
        jobs = 1 if self.model == "soil" and len(y) < _SERIAL_SAMPLES else self.jobs
        model = self._model(domain).set_params(n_jobs=jobs).fit(X, y).set_params(n_jobs=None)
        if zones is not None:
            tables["zones"] = regional_mean(
                model, self.rasters, zones, coverage=self.coverage, n_jobs=self.jobs, **area
            )
        study = Study.run(
            model, X, y, domain, self.folds, None, self.coverage, "auto", None, self.seed, jobs
        )
        click.echo(" ".join(verdict(study, self.target, self.unit, None)[:2]))
        with staging(self.out) as scratch:
            path = predict_raster(
                model,
                self.rasters,
                scratch / "map.tif",
                self.coverage,
                client=self.client,
                resume=self.resume and self.out / "map.tif.resume",
                n_jobs=self.jobs,
                **area,
            )
            self._write_results(study, path, tables, scratch)
        if zones is None:  # an earlier run's would not be of this map
            (self.out / "zones.csv").unlink(missing_ok=True)
        click.echo(f"Wrote {self.out / 'report.html'}, and beside it map.tif and the tables.")

    def _model(self, domain: pd.DataFrame) -> Any:
        model = MODELS[self.model]()
        model = model if isinstance(model, SoilRegressor) else ConformalRegressor(model)
        return model.set_params(domain=domain, bounds=self.bounds or "auto", random_state=self.seed)

    def _usable_samples(self) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
        """Return the covariates of the rows that have all, and an account of the rest."""
        with warnings.catch_warnings(action="ignore", category=MissingCovariatesWarning):
            X = extract(self.rasters, self.samples[["geometry"]], categorical=self.categorical)
        gaps = X.iloc[:, 2:].isna().loc[lambda table: table.any(axis=1)]
        absent = [
            "any layer" if row.all() else listing(gaps.columns[row]) for row in gaps.to_numpy()
        ]
        outside = pd.DataFrame(
            {"line": gaps.index, "reason": [f"no value in {a}" for a in absent], "value": ""}
        )
        unread = self.notes[self.notes["action"] == DROPPED].rename(columns={"problem": "reason"})
        dropped = pd.concat([unread[outside.columns], outside]).sort_values(
            "line", ignore_index=True
        )
        X = X.drop(gaps.index)
        changed = self.notes[
            (self.notes["column"] == self.target) & self.notes["line"].isin(X.index)
        ]
        click.echo(
            f"Using {len(X):,} of {len(X) + len(dropped):,} samples and {X.shape[1] - 2} "
            f"covariates."
        )
        for reason, lines in dropped.groupby("reason")["line"]:
            click.echo(f"  Dropped {len(lines):,}, {reason}: line {listing(lines)}")
        for line in summary(changed):
            click.echo(f"  A value {line}")
        # The rest of the samples must calibrate the limits when the largest fold is held out.
        n_locations, needed = (
            len(X.iloc[:, :2].drop_duplicates()),
            (4 if self.folds == 2 else 2) * round(2 / (1 - self.coverage)),
        )
        if n_locations < needed:
            raise ValueError(
                f"Validated {self.coverage:.0%} limits need {needed} sampled locations; got "
                f"{n_locations}. Add samples, lower --coverage, or use at least 3 --folds."
            )
        return X, {"dropped": dropped, "changed": changed.drop(columns="column")}

    def _write_results(self, study: Study, path: Path, tables: dict, folder: Path) -> None:
        scores, held_out = study.evaluation.scores, study.held_out
        write_csv(
            scores[scores["model"] == OURS].drop(columns="model").set_index("metric"),
            folder / "scores.csv",
        )
        write_csv(held_out.set_axis(study.X.index[held_out.index]), folder / "held_out.csv")
        write_csv(tables["dropped"].set_index("line"), folder / "dropped.csv")
        if "zones" in tables:
            write_csv(tables["zones"], folder / "zones.csv")
        label = f"{self.target} ({self.unit})" if self.unit else self.target
        (folder / "map.png").write_bytes(png(map_figure(study, path, label)))
        crs = (
            self.samples.crs.name if self.samples.crs else "Not stated, so taken to be the rasters'"
        )
        settings = {"Samples' CRS": crs, "Command": self.command, "Seed": self.seed}
        page = render(
            study, path, self.rasters, self.mask, self.target, self.unit, tables, settings
        )
        (folder / "report.html").write_text(page, encoding="utf-8")
