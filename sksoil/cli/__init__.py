"""The command line. The heavy imports wait inside the commands, so that --help is instant."""

import re
import warnings
from functools import cache
from typing import Any

import click

from sksoil import __version__
from sksoil.cli._class_commands import disaggregate
from sksoil.cli._covariate_commands import composite, terrain
from sksoil.cli._map_commands import demo, map_command

_OPTIONS = (
    "coords|crs|mask|like|sheet|decimal|encoding|scale|offset|sensor|z_unit|cloud_mask|max_cloud"
    "|coverage|folds|out"
)


class _Commands(click.Group):
    """Reports errors and warnings as single lines."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        @cache  # to say each thing once
        def warn(text: str) -> None:
            click.echo(f"Warning: {_as_options(text)}", err=True)

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            try:
                return super().invoke(ctx)
            except (click.ClickException, click.Abort, click.exceptions.Exit):
                raise
            except Exception as error:
                if ctx.params["traceback"]:
                    raise
                message = str(error)
                if not isinstance(error, ValueError | OSError | ImportError):
                    message = f"{error!r}. For details, run it again as: sksoil --traceback ..."
                raise click.ClickException(_as_options(message)) from error


def _as_options(message: str) -> str:
    """Reword the library's remedies for the command line."""
    message = re.sub(
        r'coords=\("east_column".*?\)( or coords=\(0, 1\))?', "--coords EAST NORTH", message
    )
    message = re.sub(r"coords=\('([^']*)', '([^']*)'\)", r"--coords \1 \2", message)
    message = message.replace("overwrite=True", "--overwrite")
    message = re.sub(rf"\b({_OPTIONS})=(?=[^\s.,;])", r"\1= ", message)
    message = re.sub(rf"\b({_OPTIONS})=", lambda found: "--" + found[1].replace("_", "-"), message)
    return " ".join(message.split())


@click.group(
    cls=_Commands,
    commands=[map_command, demo, terrain, composite, disaggregate],
    context_settings={"show_default": True, "help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
@click.option("--traceback", is_flag=True, help="Show where an error comes from.")
def main(traceback: bool) -> None:
    """Digital soil mapping: from samples and rasters to a validated map and its report.

    Try `sksoil demo` first. `sksoil map --help` explains how to map your own survey.
    """
