"""`sksoil map` and `sksoil demo`."""

import gc
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from sksoil._presets import MODELS
from sksoil.cli import _options as shared
from sksoil.cli._options import EXISTING, FILE, FOLDER

_MOST_NAMED = 20


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Spare the collector the libraries' many objects: as they load, later, and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _map_and_print(*arguments: Any, **options: Any) -> None:
    with _without_garbage_collection():
        from sksoil._core.parameters import listing
        from sksoil._io.row_notes import GROSS_ERROR, summary
        from sksoil.workflow import map_survey

    command = shlex.join(["sksoil", *click.get_current_context().meta["arguments"]])
    result = map_survey(*arguments, command=command, **options)
    n_used, n_columns = result.X.shape
    n_rows = n_used + len(result.dropped)
    click.echo(f"Using {n_used:,} of {n_rows:,} samples and {n_columns - 2} covariates.")
    is_outlier = result.dropped["reason"] == GROSS_ERROR
    for reason, lines in result.dropped[~is_outlier].groupby("reason")["line"]:
        click.echo(f"  Dropped {len(lines):,}, {reason}: line {listing(lines)}")
    if len(outliers := result.dropped[is_outlier]):
        named = [f"line {row.line} ({row.value})" for row in outliers.itertuples()]
        if len(named) > _MOST_NAMED:
            named[_MOST_NAMED:] = ["and more in dropped.csv"]
        click.echo(f"  Dropped {len(outliers):,}, {GROSS_ERROR}: {', '.join(named)}")
        click.echo("    The scores leave them out too. If they are real, add --keep-outliers.")
    for line in summary(result.changed.assign(column=result.y.name)):
        click.echo(f"  A value {line}")
    click.echo(" ".join(result.verdict))
    click.echo(f"Wrote {result.paths['report.html']}, and beside it map.tif and the tables.")


@click.command("map")
@click.argument("samples", type=FILE)
@click.argument("rasters", type=EXISTING, nargs=-1)
@click.option("--target", required=True, metavar="NAME", help="The column to map.")
@shared.out
@click.option(
    "--unit",
    default="",
    help="The target's unit. With %, the map is at most 100, unless a sample is more.",
)
@click.option(
    "--model",
    type=click.Choice(list(MODELS)),
    default="soil",
    metavar="NAME",
    help=f"One of {', '.join(MODELS)}.",
)
@click.option("--dem", type=FILE, help="An elevation model to derive terrain covariates from.")
@shared.z_unit
@click.option("--zones", type=FILE, help="Polygons to give a mean and a total for.")
@click.option("--zone-name", metavar="NAME", help="The column that names the zones.")
@click.option(
    "--coords", nargs=2, metavar="EAST NORTH", help="Coordinate columns, if not x/y or lon/lat."
)
@click.option("--crs", help="The samples' CRS, such as EPSG:4326, if not that of the rasters.")
@click.option("--sheet", metavar="NAME", help="The sheet or layer of SAMPLES, if it has several.")
@click.option(
    "--decimal", type=click.Choice([".", ","]), help="The decimal mark, if it is unclear."
)
@click.option("--encoding", default="utf-8-sig", help="Of a text file, such as cp1252.")
@click.option(
    "--below-limit",
    type=click.Choice(["censored", "half", "limit", "zero", "missing"]),
    default="censored",
    help="What a value such as <0.05 becomes. Censored is an unknown value below the limit.",
)
@click.option(
    "--drop-outliers/--keep-outliers",
    default=True,
    help="Whether gross errors, such as a lost decimal mark, are left out and named.",
)
@shared.categorical
@shared.mask
@shared.like
@click.option(
    "--coverage",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    help="The share of values that the limits should hold.",
)
@click.option(
    "--bounds", type=float, nargs=2, metavar="LOW HIGH", help="The possible values, such as 0 100."
)
@click.option("--folds", type=click.IntRange(2), default=5, help="Cross-validation folds.")
@shared.seed
@shared.jobs
@shared.scheduler
@shared.resume
@shared.overwrite
def map_command(
    rasters: tuple[Path, ...], coords: tuple[str, str] | None, scheduler: str | None, **options: Any
) -> None:
    """Map a soil property with its limits, validate the map, and write a report.

    SAMPLES is a CSV file, spreadsheet, GeoPackage, shapefile or Parquet file. RASTERS are folders
    or files of covariates; no column of SAMPLES is used as one. Open report.html first; map.tif
    has the bands prediction, lower and upper.

    \b
    Example:
      sksoil map lab.xlsx covariates/ --target soc --unit g/kg --out results/
    """  # noqa: D301  (click's mark for a paragraph that keeps its lines)
    if not rasters and options["dem"] is None:
        raise click.UsageError("Give RASTERS, or an elevation model with --dem.")
    with shared.connected(scheduler) as client:
        _map_and_print(rasters=list(rasters), coords=coords or "auto", client=client, **options)


@click.command()
@click.option(
    "--out", type=FOLDER, default="sksoil-demo", metavar="FOLDER", help="Where the results go."
)
@shared.overwrite
def demo(out: Path, overwrite: bool) -> None:
    """Map organic matter from the bundled Meuse survey."""
    from sksoil.datasets import load_meuse

    meuse = load_meuse()
    _map_and_print(
        meuse.samples_file, meuse.rasters, "om", out, unit="%", crs=meuse.crs, overwrite=overwrite
    )
