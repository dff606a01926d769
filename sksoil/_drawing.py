"""What the figures of `plot` and of the report share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
MARKERS = "os^DvP*X"


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6, 4.5)) -> Axes:
    """Return the given axes, or those of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def style(i: int) -> dict[str, Any]:
    """Return the colour and marker of the i-th series."""
    return {"color": COLOURS[i % 8], "marker": MARKERS[(i + i // 8) % 8]}


def literal(text: Any) -> str:
    """Keep matplotlib from reading a user's name as a formula."""
    return str(text).replace("$", r"\$")


def as_map(ax: Axes, geographic: bool) -> None:
    """Give axes true proportions and plain coordinates."""
    ax.set_aspect(1 / np.cos(np.radians(np.mean(ax.get_ylim()))) if geographic else 1)
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.locator_params(nbins=4)
    ax.tick_params(labelsize="small")
    ax.tick_params("y", labelrotation=90)
    for label in ax.get_yticklabels():
        label.set_verticalalignment("center")
