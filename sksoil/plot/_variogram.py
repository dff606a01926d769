"""The variogram figure."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sksoil._drawing import axes_or_new, style
from sksoil.base import describe
from sksoil.kriging import Variogram, empirical_variogram


def variogram(source: Any, model: Variogram | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw an empirical variogram and a model through it.

    Parameters
    ----------
    source : fitted kriging model, or DataFrame
        A model, also in a Pipeline or search, shows the variogram of what it kriged. A frame is the
        result of :func:`~sksoil.kriging.empirical_variogram`.
    model : Variogram, optional
        The curve; by default the fitted one.
    ax : matplotlib Axes, optional
    """
    table = source
    if not isinstance(source, pd.DataFrame):
        fitted = describe(source)
        if fitted.variogram is None or fitted.residuals is None or fitted.coordinates is None:
            raise ValueError(
                f"Expected a fitted kriging model or an empirical variogram; got {source!r}."
            )
        model = model or fitted.variogram
        is_anisotropic = model.ratio < 1
        table = empirical_variogram(
            fitted.sample_coordinates,
            fitted.residuals,
            directions=[model.angle, (model.angle + 90) % 180] if is_anisotropic else None,
            coords=(0, 1),
            crs=4326 if fitted.coordinates.geographic else None,
        )
    ax = axes_or_new(ax)
    groups = table.groupby("direction") if "direction" in table else [(None, table)]
    for i, (direction, lags) in enumerate(groups):
        sizes = 10 + 60 * lags["n_pairs"] / table["n_pairs"].max()
        label = (
            "samples (larger: more pairs)" if direction is None else f"{direction:.0f}° from north"
        )
        ax.scatter(lags["distance"], lags["semivariance"], sizes, label=label, **style(i))
        if model is not None and len(lags):
            distances = np.linspace(1e-6, 1.05, 200) * table["distance"].max()
            name = None if i else f"{model.model} model"
            ax.plot(distances, model(distances, direction), color=style(i)["color"], label=name)
    ax.set(
        xlabel="Distance", ylabel="Semivariance", xlim=(0, None), ylim=(0, 1.05 * ax.get_ylim()[1])
    )
    ax.legend(loc="lower right", frameon=False)
    return ax
