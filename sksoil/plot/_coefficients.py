"""The figure of a model's coefficient surfaces."""

from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.special import ndtri

from sksoil._core.parameters import check_number, listing
from sksoil._drawing import as_map, literal
from sksoil._io.sources import Rasters
from sksoil._io.stack import finest_grid, open_stack
from sksoil.base import describe
from sksoil.raster import predict_raster

_MAX_SIDE = 400
_PER_ROW = 4


def coefficients(
    model: Any,
    rasters: Rasters,
    terms: list[str] | None = None,
    *,
    coverage: float = 0.95,
    **options: Any,
) -> Figure:
    """Draw the covariates' coefficient surfaces side by side, on one colour scale.

    Each shows the change in y, in standard deviations, per standard deviation of the covariate.
    Hatching marks where the coefficient's interval includes zero.

    Parameters
    ----------
    model : fitted GeographicalGPGAM or GeographicallyWeightedRegressor
        Also in a Pipeline or search.
    rasters
        As for :func:`~sksoil.raster.predict_raster`, which also gets `options` such as `mask`.
    terms : list of str, optional
        By default all but the intercept, which has no standardised form.
    coverage : float, default=0.95
    """
    import matplotlib.pyplot as plt

    check_number("coverage", coverage, above=0, below=1)
    scales = describe(model).effect_scales
    if scales is None or scales.empty:
        raise ValueError(
            f"Expected a fitted model with varying coefficients of covariates; got {model!r}."
        )
    terms = list(scales.index) if terms is None else terms
    if unknown := [term for term in terms if term not in scales]:
        raise ValueError(f"terms can name {listing(scales.index)}; got {listing(unknown)}.")
    with open_stack(rasters) as stack:
        grid = finest_grid(list(stack.layers.values())).thinned_to(_MAX_SIDE)
    options.setdefault("like", grid)
    surfaces = predict_raster(model, rasters, bands=["coefficients", "standard_errors"], **options)
    effects = {term: surfaces[f"coefficient_{term}"].to_numpy() * scales[term] for term in terms}
    limit = np.nanpercentile(np.abs(list(effects.values())), 99)

    n_rows = -(-len(terms) // _PER_ROW)
    n_columns = -(-len(terms) // n_rows)
    size = 1.5 + 3.2 * n_columns, 0.8 + 3.6 * n_rows
    figure, axes = plt.subplots(
        n_rows,
        n_columns,
        figsize=size,
        sharex=True,
        sharey=True,
        squeeze=False,
        layout="compressed",
    )
    x, y = surfaces["x"].to_numpy(), surfaces["y"].to_numpy()
    for ax, (term, effect) in zip(axes.flat, effects.items(), strict=False):
        drawn = ax.pcolormesh(x, y, effect, cmap="RdBu_r", vmin=-limit, vmax=limit, rasterized=True)
        z = np.abs(effect) / (surfaces[f"standard_error_{term}"].to_numpy() * scales[term] + 1e-300)
        insignificant = [-1, ndtri((1 + coverage) / 2)]
        with rc_context({"hatch.color": "0.35", "hatch.linewidth": 0.5}):
            ax.contourf(x, y, z, insignificant, colors="none", hatches=["///"])
        ax.set(title=literal(term), facecolor="0.85")
        as_map(ax, grid.geographic)
    for ax in axes.flat[len(terms) :]:
        ax.remove()
    figure.colorbar(
        drawn, ax=figure.axes, label="Standardised coefficient", extend="both", shrink=0.8
    )
    key = Patch(
        facecolor="white",
        edgecolor="0.35",
        hatch="///",
        label=f"{coverage:.0%} interval includes zero",
    )
    figure.legend(handles=[key], loc="outside lower center", frameon=False)
    return figure
