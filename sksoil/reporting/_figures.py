"""The report's figures, as text that a page can hold."""

import base64
import io
import warnings
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sksoil import plot
from sksoil._core.models import steps
from sksoil._io.legends import class_colours
from sksoil.kriging import empirical_variogram
from sksoil.plot._axes import COLOURS, literal
from sksoil.plot._validation import draw_distances
from sksoil.reporting._study import OURS, Study

_MOST_COVARIATES = 25


def png(figure: Figure) -> bytes:
    """Render a figure."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's text has the full name
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=110, bbox_inches="tight")
    return buffer.getvalue()


def _embedded(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(png(figure)).decode()


def _axes(width: float = 5.2, height: float = 4.2) -> Axes:
    return Figure((width, height), layout="constrained").subplots()


def map_figure(study: Study, maps: Any, label: str) -> Figure:
    """Draw the prediction and, if there are limits, their width."""
    has_limits = "lower" in study.held_out
    figure = Figure((11.5 if has_limits else 7, 5.6), layout="compressed")
    axes = figure.subplots(1, 1 + has_limits, squeeze=False)[0]
    options: dict[str, Any] = {"samples": _sample_points(study), "title": "Prediction and samples"}
    if (classes := getattr(study.model, "classes_", None)) is None:
        plot.map(maps, "prediction", label=label, ax=axes[0], **options)
    else:
        colours = class_colours(len(classes)) / 255
        options |= {"cmap": ListedColormap(colours), "limits": (-0.5, len(classes) - 0.5)}
        _with_key(plot.map(maps, "prediction", ax=axes[0], **options), classes, colours)
    if has_limits:
        title = f"Width of the {study.coverage:.0%} interval"
        plot.map(maps, "width", label=label, title=title, cmap="magma_r", ax=axes[1])
    return figure


def _sample_points(study: Study) -> Any:
    if (located := study.layout.coordinates) is None:
        return None
    import geopandas

    points = geopandas.points_from_xy(*located.east_north(study.X).T)
    return geopandas.GeoDataFrame(
        geometry=points, crs=located.crs or (4326 if located.geographic else None)
    )


def _with_key(ax: Axes, labels: Any, colours: Any) -> None:
    ax.child_axes[0].remove()
    patches = [Patch(color=colour) for colour in colours]
    names = [literal(label) for label in labels]
    ax.legend(
        patches,
        names,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        ncols=len(names) // 20 + 1,
    )


def _applicability(area_map: Any) -> Axes:
    colours = [COLOURS[5], "#d9e8f5"]
    options: dict[str, Any] = {"cmap": ListedColormap(colours), "limits": (0, 1)}
    ax = plot.map(
        area_map, "prediction", title="Area of applicability", ax=_axes(7, 5.4), **options
    )
    _with_key(ax, ["unlike the samples", "like the samples"], colours)
    return ax


def _distribution(y: np.ndarray, mapped: np.ndarray, label: str) -> Axes:
    ax, edges = _axes(4.8, 3.6), np.linspace(y.min(), np.quantile(y, 0.995) + 1e-12, 31)
    ax.hist(y, edges.tolist(), density=True, color=COLOURS[4], label="samples")
    with np.errstate(invalid="ignore"):
        ax.stairs(
            np.histogram(mapped, edges, density=True)[0], edges, color="black", lw=1.5, label="map"
        )
    ax.set(xlabel=literal(label), ylabel="Density")
    ax.legend(frameon=False)
    return ax


def _correlations(table: pd.DataFrame) -> Axes:
    """Draw rank correlations. Of many columns, show those closest to the first."""
    ranks = table.rank()
    closest = ranks.corrwith(ranks.iloc[:, 0]).abs().to_numpy()
    matrix = ranks.iloc[:, np.sort(np.argsort(-closest)[: _MOST_COVARIATES + 1])].corr()
    side = 3.2 + 0.27 * len(matrix)
    ax, names = _axes(side + 1, side), [literal(name) for name in matrix]
    drawn = ax.imshow(matrix, "RdBu_r", vmin=-1, vmax=1)
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(names)), names)
    for (row, column), value in np.ndenumerate(matrix if len(matrix) <= 8 else []):
        colour = "white" if abs(value) > 0.6 else "black"
        ax.text(column, row, f"{value:.2f}", ha="center", va="center", size="small", color=colour)
    ax.figure.colorbar(drawn, ax=ax, label="Spearman correlation", shrink=0.8)
    return ax


def _variogram(study: Study) -> Axes:
    located, held_out = study.layout.coordinates, study.held_out
    assert located is not None
    source = study.model
    if not has_variogram(source):
        source = empirical_variogram(
            located.east_north(study.X)[held_out.index],
            held_out["observed"] - held_out["prediction"],
            coords=(0, 1),
            crs=4326 if located.geographic else None,
        )
    return plot.variogram(source, ax=_axes(6.5, 3.6))


def has_variogram(model: Any) -> bool:
    """Say whether a model kriges something."""
    return any(hasattr(step, "variogram_") for step in steps(model))


def figures(
    study: Study,
    maps: Any,
    mapped: np.ndarray,
    area_map: Any,
    numbers: pd.DataFrame,
    label: str,
    unit: str,
    length: str,
) -> dict[str, str]:
    """Return the figures that apply, by name. `numbers` has the numeric covariates that vary."""
    axes = {
        "importance": plot.ranking(
            study.importances, ax=_axes(6.5, 1.2 + 0.3 * min(len(study.importances), 15))
        )
    }
    in_unit = f" ({literal(unit)})" if unit else ""
    if area_map is not None:
        axes["applicability"] = _applicability(area_map)
    if study.distances is not None:
        located = study.layout.coordinates
        assert located is not None
        points = pd.DataFrame(
            located.east_north(study.X),
            columns=["lon", "lat"] if located.geographic else ["x", "y"],
        )
        if len(study.splits) <= 20:
            axes["folds"] = plot.folds(study.splits, points, ax=_axes(5.6))
        axes["distances"] = draw_distances(study.distances, _axes())
        axes["distances"].set_xlabel(f"Distance to the nearest sample ({length})")
    if not hasattr(study.model, "classes_"):
        axes["distribution"] = _distribution(study.y, mapped, label)
        axes["observed"] = ax = plot.observed_vs_predicted(
            study.evaluation, OURS, ax=_axes(4.8, 4.6)
        )
        ax.set(xlabel=f"Predicted, held out{in_unit}", ylabel=f"Observed{in_unit}")
        axes["importance"].set_xlabel(f"Rise in held-out RMSE{in_unit}")
        if numbers.shape[1] and np.ptp(study.y):
            axes["correlations"] = _correlations(
                pd.concat([pd.Series(study.y, numbers.index, name=label), numbers], axis=1)
            )
        if study.distances is not None:
            axes["variogram"] = _variogram(study)
            axes["variogram"].set(
                xlabel=f"Distance ({length})", ylabel=f"Semivariance{in_unit and in_unit + '²'}"
            )
    if "lower" in study.held_out:
        axes["coverage"] = plot.coverage(study.evaluation, ax=_axes(4.8, 4.6))
    for name in {"distances", "variogram"} & set(axes):
        axes[name].ticklabel_format(axis="x", style="plain")
        axes[name].locator_params("x", nbins=5)
    drawn: dict[str, Any] = {name: ax.figure for name, ax in axes.items()}
    return {
        name: _embedded(figure)
        for name, figure in (drawn | {"map": map_figure(study, maps, label)}).items()
    }
