"""Join samples to their covariates, and account for the rows that are lost."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sksoil._calibration.sample_size import MODEL_BASED_COVERAGE
from sksoil._core.geometry import ScaledFrame
from sksoil._core.outliers import gross_errors
from sksoil._core.parameters import listing
from sksoil._io.row_notes import BELOW_A_LIMIT, DROPPED, GROSS_ERROR
from sksoil._io.sources import Rasters
from sksoil._io.stack import MissingCovariatesWarning
from sksoil.base import Samples
from sksoil.covariates import terrain
from sksoil.raster import extract
from sksoil.survey import read_samples

_MIN_LOCATIONS = 15
_HALVED = "taken as half the limit, as this model takes no censored values"


@dataclass(frozen=True)
class Survey:
    """The usable samples, indexed by line. X begins with the two coordinates."""

    X: pd.DataFrame
    y: pd.Series
    censored: pd.Series  # where y is a detection limit
    crs: Any  # of the samples' file
    dropped: pd.DataFrame
    changed: pd.DataFrame

    @property
    def samples(self) -> Samples:
        """The rows as a model is fitted to them."""
        return Samples.read(self.X, self.y.to_numpy(), censored=self.censored)

    @property
    def outliers(self) -> pd.DataFrame:
        """The `line` and `value` of each row that was dropped as a gross error."""
        return self.dropped.loc[self.dropped["reason"] == GROSS_ERROR, ["line", "value"]]

    def find_outliers(self) -> np.ndarray:
        """Return the positions of the gross errors, for a model that does not look for them."""
        located = self.samples.layout.coordinates
        assert located is not None
        locations = located.locate(self.X)
        places = ScaledFrame.around(locations)(locations)
        return np.flatnonzero(gross_errors(self.y.to_numpy(), places, None) & ~self.censored)

    def without_outliers(self, positions: np.ndarray) -> "Survey":
        """Move some rows to the dropped ones."""
        lines = self.y.index[positions]
        values = [f"{value:.10g}" for value in self.y[lines]]
        outliers = pd.DataFrame({"line": lines, "reason": GROSS_ERROR, "value": values})
        return replace(
            self,
            X=self.X.drop(lines),
            y=self.y.drop(lines),
            censored=self.censored.drop(lines),
            dropped=pd.concat([self.dropped, outliers]).sort_values("line", ignore_index=True),
            changed=self.changed[~self.changed["line"].isin(lines)],
        )

    def noting_halved_limits(self) -> "Survey":
        """Say what becomes of the non-detects in a model that cannot take them as they are."""
        is_below = self.changed["problem"] == BELOW_A_LIMIT
        actions = self.changed["action"].mask(is_below, _HALVED)
        return replace(self, changed=self.changed.assign(action=actions))

    @property
    def n_locations(self) -> int:
        """The number of separate places that were sampled."""
        return len(self.X.iloc[:, :2].drop_duplicates())

    def check_size(self, folds: int) -> None:
        """Refuse too few samples to fit a model when the largest fold is held out."""
        if self.n_locations < _MIN_LOCATIONS:
            reasons = self.dropped["reason"].value_counts().items()
            losses = "".join(f" Dropped {count:,}, {reason}." for reason, count in reasons)
            raise ValueError(
                f"A map whose error can be measured needs {_MIN_LOCATIONS} sampled locations; got "
                f"{self.n_locations}.{losses} Add samples at {_MIN_LOCATIONS - self.n_locations} "
                "or more new locations."
            )
        if folds == 2 and self.n_locations < 2 * _MIN_LOCATIONS:  # a fold may hold three quarters
            raise ValueError(
                f"Two folds need {2 * _MIN_LOCATIONS} sampled locations; got {self.n_locations}. "
                "Use folds=5."
            )
        if folds > self.n_locations:
            raise ValueError(
                f"{folds} folds need as many sampled locations; got {self.n_locations}. "
                "Use folds=5."
            )

    def check_conformal_size(self, coverage: float, folds: int) -> None:
        """Refuse too few samples for wide conformal limits when the largest fold is held out."""
        to_calibrate = round(2 / (1 - coverage))
        needed = (4 if folds == 2 else 2) * to_calibrate
        if coverage > MODEL_BASED_COVERAGE and self.n_locations < needed:
            raise ValueError(
                f"Conformal {100 * coverage:g}% limits need {needed:,} sampled locations; got "
                f"{self.n_locations:,}. Use coverage={MODEL_BASED_COVERAGE}, or the default model."
            )

    def percent_bounds(self) -> tuple[float | None, float | None]:
        """Return the possible values of a percentage, as far as the samples keep to them."""
        return (0 if self.y.min() >= 0 else None, 100 if self.y.max() <= 100 else None)


def with_terrain(rasters: Rasters, dem: Rasters, z_unit: str | None, n_jobs: int | None) -> Rasters:
    """Add the default terrain metrics of an elevation model, if there is one."""
    if dem is None:
        return rasters
    metrics = terrain(dem, z_unit=z_unit, n_jobs=n_jobs)
    metrics = metrics.rename({name: f"dem_{name}" for name in metrics})
    return metrics if rasters is None else [rasters, metrics]


def read_survey(
    samples: Any, rasters: Rasters, target: str, categorical: Any, **reading: Any
) -> Survey:
    """Keep the rows that have coordinates, the target and every covariate."""
    table, notes = read_samples(samples, target, return_report=True, **reading)
    with warnings.catch_warnings(action="ignore", category=MissingCovariatesWarning):
        X = extract(rasters, table[["geometry"]], categorical=categorical)
    incomplete = _incomplete_rows(X)
    X = X.drop(incomplete["line"])
    unread = notes[notes["action"] == DROPPED].rename(columns={"problem": "reason"})
    dropped = pd.concat([unread[incomplete.columns], incomplete])
    changed = notes[(notes["column"] == target) & notes["line"].isin(X.index)]
    censored = pd.Series(False, X.index, name="censored")
    if reading["below_limit"] == "censored":
        censored[:] = table.loc[X.index, f"{target}_censored"]
    return Survey(
        X=X,
        y=table.loc[X.index, target].astype(float),
        censored=censored,
        crs=table.crs,
        dropped=dropped.sort_values("line", ignore_index=True),
        changed=changed.drop(columns="column"),
    )


def _incomplete_rows(X: pd.DataFrame) -> pd.DataFrame:
    gaps = X.iloc[:, 2:].isna()
    gaps = gaps[gaps.any(axis=1)]
    absent = ["any layer" if row.all() else listing(gaps.columns[row]) for row in gaps.to_numpy()]
    reasons = [f"no value in {layers}" for layers in absent]
    return pd.DataFrame({"line": gaps.index, "reason": reasons, "value": ""})
