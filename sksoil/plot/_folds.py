"""The figure of a splitter's folds."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.model_selection import check_cv

from sksoil._core.coordinates import find_coordinates
from sksoil._core.tables import Table, as_frame
from sksoil._drawing import as_map, axes_or_new, style
from sksoil.base import locating_options


def folds(
    cv: Any,
    X: Table,
    y: Any = None,
    groups: Any = None,
    *,
    fold: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show where the test samples of each fold lie.

    Parameters
    ----------
    cv : splitter, or list of (train, test) rows
        Its `coords` and `crs`, if it has them, locate the rows.
    X, y, groups
        As for the splitter's `split`.
    fold : int, optional
        Show only this fold, counted from 0, with its training rows and those that a buffer removed.
    ax : matplotlib Axes, optional
    """
    frame = as_frame(X)
    coordinates = find_coordinates(frame, *locating_options([cv], "auto", None))
    points = coordinates.east_north(frame)
    splits = list(check_cv(cv).split(X, y, groups))
    if fold is None:
        series = {f"fold {i}": test for i, (_, test) in enumerate(splits)}
    else:
        train, test = splits[fold]
        unused = np.setdiff1d(np.arange(len(points)), np.r_[train, test])
        series = {"train": train, "test": test, "left out": unused}
    ax = axes_or_new(ax, (6, 5.5))
    for i, (name, rows) in enumerate(series.items()):
        size = np.clip(4000 / len(points), 2, 24)
        ax.scatter(
            points[rows, 0],
            points[rows, 1],
            s=size,
            label=f"{name} ({len(rows):,})",
            linewidths=0,
            **style(i),
        )
    as_map(ax, coordinates.geographic)
    if len(series) <= 12:
        ax.legend(
            loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=np.sqrt(30 / size)
        )
    return ax
