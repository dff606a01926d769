"""`sksoil terrain` and `sksoil composite`."""

from pathlib import Path
from typing import Any

import click

from sksoil.cli import _options as shared
from sksoil.cli._options import EXISTING, FILE


@click.command()
@click.argument("dem", type=FILE)
@shared.out
@click.option(
    "--metrics", metavar="A,B,...", help='Such as slope,twi,tpi_500, or "all". By default twelve.'
)
@click.option("--radius", type=float, help="In metres, for tpi, relief and openness.")
@click.option(
    "--routing", type=click.Choice(["mfd", "d8"]), default="mfd", help="How water spreads."
)
@click.option(
    "--channel-order", type=int, default=5, help="The Strahler order of a channel's start."
)
@shared.z_unit
@shared.jobs
@shared.overwrite
def terrain(dem: Path, out: Path, metrics: str | None, **options: Any) -> None:
    """Derive terrain covariates from an elevation model, as a folder that `map` reads."""
    from sksoil.covariates import terrain

    names = metrics if metrics is None or metrics == "all" else metrics.replace(",", " ").split()
    layers = terrain(dem, names, out=out, **options)
    click.echo(f"Wrote {', '.join(layers)} to {out}")


@click.command()
@click.argument("scenes", type=EXISTING, nargs=-1, required=True)
@shared.out
@click.option(
    "--percentile",
    "percentiles",
    type=float,
    multiple=True,
    default=[50],
    help="Repeat it for several.",
)
@click.option("--start", metavar="DATE", help="The first day, such as 2019-01-01.")
@click.option("--end", metavar="DATE", help="The last day.")
@click.option(
    "--season", nargs=2, metavar="MM-DD MM-DD", help="The first and last day in each year."
)
@click.option(
    "--max-cloud", type=float, default=20, help="A scene's highest cloud cover, in percent."
)
@click.option(
    "--cloud-mask", default="auto", metavar="BAND", help='A band that marks clouds, or "none".'
)
@click.option("--ndvi", type=float, nargs=2, default=(0.1, 0.4), help="The range of bare soil.")
@click.option("--max-nbr2", type=float, help="Leaves out moist soil and residue, as with 0.075.")
@click.option("--min-count", type=int, default=1, help="The fewest bare dates for a pixel.")
@click.option("--scale", type=float, help="For digital numbers; 0.0001 for Sentinel-2.")
@click.option(
    "--offset",
    metavar="FLOAT",
    help='Added after the scale. For Sentinel-2: 0, -0.1, or "baseline".',
)
@click.option(
    "--offset-from",
    type=(str, float),
    multiple=True,
    metavar="DATE FLOAT",
    help="Another offset from a date on.",
)
@click.option("--sensor", default="auto", help="sentinel-2, landsat-8 or landsat-7.")
@shared.like
@shared.jobs
@shared.scheduler
@shared.resume
@shared.overwrite
def composite(scenes: tuple[Path, ...], out: Path, scheduler: str | None, **options: Any) -> None:
    """Composite the bare soil in satellite scenes, as a folder that `map` reads.

    SCENES are folders or files: a multi-band file per date, or a file per date and band.
    """
    from sksoil.covariates import bare_soil_composite

    options["cloud_mask"] = None if options["cloud_mask"] == "none" else options["cloud_mask"]
    if options["offset"] not in (None, "baseline"):
        options["offset"] = float(options["offset"])
    if changes := options.pop("offset_from"):
        options["offset"] = {"1900-01-01": options["offset"], **dict(changes)}
    with shared.connected(scheduler) as client:
        bare_soil_composite(scenes, out, client=client, **options)
    click.echo(f"Wrote the composite and n_bare.tif to {out}")
