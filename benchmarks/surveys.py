"""The real surveys that accuracy is measured on. They are not part of this repository.

Set SKSOIL_DATA to the folder that holds them; docs/benchmarks.md lists their sources.
"""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import sksoil

DATA = Path(os.environ.get("SKSOIL_DATA", Path(__file__).parents[2] / "shared" / "data"))

Task = tuple[pd.DataFrame, np.ndarray]

_MEUSE = ["dist", "soil", "ffreq"]
_AMHARA = ["dem", "evi", "lst", "rfl_NIR", "rfl_red"]
_EDGEROI = ["DEMSRT5", "TWISRT5", "PMTGEO5", "EV1MOD5", "EV2MOD5", "EV3MOD5"]
_EBERGOTZEN = ["DEMSRT6", "TWISRT6", "TIRAST6", "PRMGEO6"]
_COOKFARM = ["DEM", "TWI", "NDRE.M", "NDRE.Sd", "Cook_fall_ECa", "Cook_spr_ECa"]
_AFRICA_PROFILES = 2000


def _task(
    file: str, coords: list[str], target: str, covariates: list[str] | int, rows: int | None = None
) -> Task:
    """Read complete rows. An integer for `covariates` means all columns from that one on."""
    table = pd.read_csv(DATA / file, dtype={"soil": str, "ffreq": str})
    names = list(table.columns[covariates:]) if isinstance(covariates, int) else covariates
    table = table.dropna(subset=[*coords, target, *names])
    if rows is not None:
        table = table.sample(rows, random_state=0)
    return _as_task(table, coords, target, names)


def _as_task(table: pd.DataFrame, coords: list[str], target: str, names: list[str]) -> Task:
    X = table[coords + names].set_axis(["x", "y", *names], axis=1).reset_index(drop=True)
    classes = X.select_dtypes(exclude="number").columns
    return X.astype(dict.fromkeys(classes, "category")), table[target].to_numpy(dtype=float)


def eight_tasks() -> dict[str, Task]:
    """Return the standard tasks, with the coordinates named x and y."""
    X, zinc = _task("meuse/points.csv", ["x", "y"], "zinc", _MEUSE)
    return {
        "meuse log zinc": (X, np.log(zinc)),
        "meuse om": _task("meuse/points.csv", ["x", "y"], "om", _MEUSE),
        "amhara SOM": _task("amhara/points.csv", ["s1", "s2"], "SOM", _AMHARA),
        "edgeroi carbon": _task("edgeroi/points.csv", ["x", "y"], "ORCDRC", _EDGEROI),
        "edgeroi clay": _task("edgeroi/points.csv", ["x", "y"], "CLYPPT", _EDGEROI),
        "ebergotzen clay": _task("ebergotzen/points.csv", ["X", "Y"], "CLYMHT_A", _EBERGOTZEN, 700),
        "BB_250 carbon": _task("limesoda/BB_250.csv", ["x_25833", "y_25833"], "SOC_target", 6),
        "B_204 carbon": _task("limesoda/B_204.csv", ["x_32723", "y_32723"], "SOC_target", 6),
    }


def further_tasks() -> dict[str, Task]:
    """Return the wide and the large surveys."""
    return {
        "SP_231 organic matter": _task(
            "limesoda/SP_231.csv", ["x_32654", "y_32654"], "SOM_target", 6
        ),
        "berne pH": _task("berne/points.csv", ["x", "y"], "ph.0.10", 13),
        "ebergotzen clay, all": _task("ebergotzen/points.csv", ["X", "Y"], "CLYMHT_A", _EBERGOTZEN),
        "africa carbon": _task("africa/points.csv", ["x", "y"], "ORCDRC", 10),
    }


def limesoda_tasks() -> dict[str, tuple[pd.DataFrame, np.ndarray, np.ndarray, float]]:
    """Return X, y, each row's published fold, and the RMSE of the best published model."""
    scores = pd.read_csv(DATA / "limesoda" / "published_scores.csv")
    tasks = {}
    for (field, target), best in scores.groupby(["dataset", "target"])["RMSE"].min().items():
        table = pd.read_csv(DATA / "limesoda" / f"{field}.csv")
        columns = list(table.columns)
        X, y = _as_task(table, columns[:2], f"{target}_target", columns[6:])
        tasks[f"{field} {target}"] = X, y, table["fold"].to_numpy(), best
    return tasks


def _profile_task(folder: str, sites: pd.DataFrame, target: str, covariates: list[str]) -> Task:
    """Spline the horizons of some sites to the standard depths, whose middle is `depth`."""
    sites = sites.set_index("SOURCEID")[["x", "y", *covariates]].dropna()
    horizons = pd.read_csv(DATA / folder / "horizons.csv", dtype={"SOURCEID": str})
    columns = {"profile": "SOURCEID", "top": "UHDICM", "bottom": "LHDICM"}
    with warnings.catch_warnings(action="ignore"):
        layers = sksoil.harmonize_depths(horizons, target, bounds=(0, None), **columns)
    table = layers.dropna().join(sites, on="SOURCEID", how="inner")
    return _as_task(table, ["x", "y"], target, [*covariates, "depth"])


def profile_tasks() -> dict[str, Task]:
    """Return surveys with a row per profile and standard depth."""
    edgeroi, cookfarm, africa = (
        pd.read_csv(DATA / folder / "points.csv", dtype={"SOURCEID": str})
        for folder in ("edgeroi", "cookfarm", "africa")
    )
    africa = africa.dropna(subset="ORCDRC").sample(_AFRICA_PROFILES, random_state=0)
    return {
        "edgeroi carbon": _profile_task("edgeroi", edgeroi, "ORCDRC", _EDGEROI),
        "edgeroi clay": _profile_task("edgeroi", edgeroi, "CLYPPT", _EDGEROI),
        "cookfarm pH": _profile_task("cookfarm", cookfarm, "PHIHOX", _COOKFARM),
        "cookfarm density": _profile_task("cookfarm", cookfarm, "BLD", _COOKFARM),
        "africa carbon": _profile_task("africa", africa, "ORCDRC", list(africa.columns[10:])),
    }


def locations(X: pd.DataFrame) -> np.ndarray:
    """Return a number for each row, which the rows of one location share."""
    return X.groupby(["x", "y"]).ngroup().to_numpy()


def print_table(rows: dict[str, dict[str, float]], summary: bool = True) -> None:
    """Print a row per task, and as a summary their geometric mean."""
    table = pd.DataFrame(rows).T
    if summary:
        table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print("\n| | " + " | ".join(table.columns) + " |\n" + "|---" * (table.shape[1] + 1) + "|")
    for name, values in table.iterrows():
        print(f"| {name} | " + " | ".join(f"{value:.3f}" for value in values) + " |", flush=True)


def by_task(function, tasks, summary=True):
    """Print and return a table of `function(*task)`, with the tasks in parallel."""
    rows = Parallel(-1)(delayed(function)(*task) for task in tasks.values())
    print_table(dict(zip(tasks, rows, strict=True)), summary)
    return pd.DataFrame(rows, index=list(tasks))
