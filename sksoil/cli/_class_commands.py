"""`sksoil disaggregate`."""

from pathlib import Path
from typing import Any

import click

from sksoil.cli import _options as shared
from sksoil.cli._options import EXISTING, FILE


@click.command()
@click.argument("polygons", type=FILE)
@click.argument("rasters", type=EXISTING, nargs=-1, required=True)
@shared.out
@click.option(
    "--unit", metavar="NAME", help="The column of polygon ids; by default the row number."
)
@click.option("--composition", type=FILE, help="A CSV of classes and shares, if POLYGONS has none.")
@click.option("--sites", type=FILE, help="Points of known class.")
@click.option("--site-class", default="class", metavar="NAME", help="The sites' column of classes.")
@shared.categorical
@shared.mask
@shared.like
@click.option(
    "--realisations", "n_realisations", type=int, default=100, help="How many trees vote."
)
@click.option("--samples", "n_samples", type=int, default=15, help="Cells drawn per polygon.")
@click.option("--rate", type=float, help="Cells drawn per square kilometre, in place of --samples.")
@click.option("--min-samples", type=int, help="The floor for --rate; by default twice the classes.")
@click.option("--max-samples", type=int, help="The ceiling for --rate.")
@click.option(
    "--concentration", type=float, default=100.0, help="How firmly the shares are trusted."
)
@click.option(
    "--match-shares/--plain-voting", default=True, help="Make polygons keep their shares."
)
@click.option(
    "--most-probable", "n_most_probable", type=int, default=3, help="Class maps to write."
)
@click.option(
    "--write-realisations", "realisations", is_flag=True, help="Write every tree's map too."
)
@shared.seed
@shared.jobs
@shared.scheduler
@shared.resume
@shared.overwrite
def disaggregate(
    polygons: Path,
    rasters: tuple[Path, ...],
    out: Path,
    scheduler: str | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Turn a polygon soil map into class rasters, with DSMART.

    POLYGONS is a GeoPackage or shapefile with the columns CLASS_1, PERC_1, CLASS_2, ..., or with
    class and share. Writes the most probable classes, probabilities, measures of doubt, the legend
    classes.csv, and polygons.csv.
    """
    from sksoil._io.files import keep_earlier_results
    from sksoil.raster import disaggregate

    if not overwrite:
        keep_earlier_results(out, ["class_1.tif", "classes.csv", "polygons.csv", "sites.csv"])
    with shared.connected(scheduler) as client:
        result = disaggregate(polygons, list(rasters), out, client=client, **options)
    click.echo(
        f"Mapped {len(result.model.classes_)} classes from {len(result.polygons):,} "
        f"polygons to {out}"
    )
