"""What several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from sksoil._core.lengths import METRES_PER

EXISTING = click.Path(exists=True, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

out = click.option(
    "--out", required=True, type=FOLDER, metavar="FOLDER", help="Where the results go."
)
categorical = click.option(
    "--categorical", multiple=True, metavar="LAYER", help="A class raster without a legend."
)
mask = click.option(
    "--mask", type=EXISTING, help="Map only these polygons, or this raster's non-zero cells."
)
like = click.option("--like", type=EXISTING, help="A raster whose grid the result takes.")
seed = click.option(
    "--seed",
    "random_state",
    type=click.IntRange(0),
    default=0,
    help="The same seed gives the same map.",
)
jobs = click.option("--jobs", "n_jobs", type=int, default=-1, help="Cores to use; -1 is all.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace earlier results in the folder.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")
resume = click.option(
    "--resume",
    is_flag=True,
    help="Keep finished tiles, and go on from those of an interrupted run.",
)
z_unit = click.option(
    "--z-unit",
    type=click.Choice(list(METRES_PER)),
    help="The DEM's unit, if it states none.",
)


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Yield a Dask client, or None without an address. joblib's work goes to the cluster too."""
    if address is None:
        yield None
        return
    from joblib import parallel_config

    from sksoil._core.optional import require

    with require("distributed", "dask").Client(address) as client, parallel_config("dask"):
        yield client
