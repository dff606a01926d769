"""`sksoil map` with its defaults beside the usual R script, each as a whole process."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks import mapping
from benchmarks.surveys import DATA

R_SCRIPT = """
suppressMessages({library(terra); library(ranger)})
cores <- as.integer(commandArgs(TRUE)[1])
layers <- rast(list.files("rasters", "tif$", full.names = TRUE))
samples <- read.csv("samples.csv")
table <- na.omit(cbind(z = samples$z, extract(layers, samples[c("x", "y")], ID = FALSE)))
grow <- function(rows, ...) {
  ranger(z ~ ., table[rows, ], num.trees = 500, quantreg = TRUE, num.threads = cores, ...)
}
answer <- function(forest, data, ...) {
  centre <- predict(forest, data, num.threads = cores)$predictions
  limits <- predict(forest, data, type = "quantiles", quantiles = c(0.05, 0.95),
                    num.threads = cores)$predictions
  cbind(centre, limits)
}
set.seed(0)
folds <- sample(rep_len(1:5, nrow(table)))
held_out <- matrix(NA, nrow(table), 3)
for (fold in 1:5) held_out[folds == fold, ] <- answer(grow(folds != fold), table[folds == fold, ])
covered <- table$z >= held_out[, 2] & table$z <= held_out[, 3]
print(c(rmse = sqrt(mean((held_out[, 1] - table$z)^2)), coverage = mean(covered)))
forest <- grow(TRUE, importance = "permutation")
print(importance(forest))
# In ten blocks, as a million cells by 500 trees would not fit in memory.
map <- predict(layers, forest, fun = answer, na.rm = TRUE, filename = "r.tif", overwrite = TRUE,
               wopt = list(steps = ceiling(ncell(layers) / 1e5), progress = 0))
"""
OURS = [sys.executable, "-m", "sksoil", "map", "samples.csv", "rasters", "--target", "z"]


def _africa(folder):
    shutil.copytree(DATA / "africa" / "rasters", folder / "rasters", copy_function=shutil.copyfile)
    (folder / "rasters").chmod(0o755)
    points = pd.read_csv(DATA / "africa" / "points.csv").dropna(subset="ORCDRC")
    samples = points[["x", "y", "ORCDRC"]].rename(columns={"ORCDRC": "z"})
    samples.to_csv(folder / "samples.csv", index=False)


def _ebergotzen(folder, cell):
    mapping.prepare(folder, cell)
    legend = pd.read_csv(DATA / "ebergotzen" / "rasters_100m" / "legend.csv")
    of_layers = legend.iloc[:, 0].isin(mapping.LAYERS)
    legend[of_layers].to_csv(folder / "rasters" / "legend.csv", index=False)


WORK = {
    "ebergotzen clay, 2,776 samples, 10,000 cells": partial(_ebergotzen, cell=100),
    "The same at 10 m, 1 million cells": partial(_ebergotzen, cell=10),
    "africa carbon, 21,000 samples": _africa,
}


def measure(command, folder):
    """Return a process's seconds, CPU seconds and peak megabytes."""
    usage = folder / "usage.txt"
    timed = ["time", "-f", "%e %U %S %M", "-o", str(usage), *command]
    # An installed package is not compiled anew by each process.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run(timed, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    seconds, user, system, kilobytes = map(float, usage.read_text().split())
    return seconds, user + system, kilobytes / 1024


def ours(folder):
    """Run `sksoil map`."""
    return measure([*OURS, "--out", "results", "--overwrite"], folder)


def in_r(folder):
    """Run the R script on all cores."""
    (folder / "peer.R").write_text(R_SCRIPT)
    return measure(["Rscript", "peer.R", str(len(os.sched_getaffinity(0)))], folder)


def whole_job():
    """Print a row per survey and program."""
    print(
        "\n| Work | Program | Seconds | CPU seconds | Peak MB | Time ratio |\n" + "|---" * 6 + "|"
    )
    for title, prepare in WORK.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            prepare(folder)
            ours(folder)  # fills the caches of Python and numba
            usages = {"sksoil map": ours(folder), "terra + ranger": in_r(folder)}
        for program, (seconds, cpu_seconds, megabytes) in usages.items():
            ratio = seconds / usages["sksoil map"][0]
            figures = f"{seconds:.1f} | {cpu_seconds:.1f} | {megabytes:.0f} | {ratio:.1f}"
            print(f"| {title} | {program} | {figures} |", flush=True)


STUDIES = {"job": whole_job}
