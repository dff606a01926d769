"""The report's figures, as PNG pictures."""

import base64
import io
import warnings
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.patches import Patch

from sksoil import plot
from sksoil._drawing import COLOURS, literal
from sksoil._io.legends import class_colours
from sksoil._report.study import OURS, Study, Target
from sksoil._report.text import with_unit
from sksoil.kriging import empirical_variogram
from sksoil.metrics import Comparison

_MOST_COVARIATES = 25
_MOST_FOLDS = 20
_DPI = 110
_MARGIN = 10  # pixels


def _png(figure: Any) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's text has the full name
        if (pixels := _trimmed(figure)) is None:
            figure.savefig(buffer, format="png", dpi=_DPI, bbox_inches="tight")
        else:
            imsave(buffer, pixels, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def _trimmed(figure: Any) -> np.ndarray | None:
    """Draw once, where `savefig` draws twice. Return None if a label reaches beyond the figure."""
    figure.set_dpi(_DPI)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())
    height, width, _ = pixels.shape
    left, bottom, right, top = np.round(_DPI * figure.get_tightbbox().extents).astype(int)
    if min(left, bottom, width - right, height - top) < 0:
        return None
    margins = [(_MARGIN, _MARGIN), (_MARGIN, _MARGIN), (0, 0)]
    padded = np.pad(pixels, margins, constant_values=255)
    return padded[height - top : height - bottom + 2 * _MARGIN, left : right + 2 * _MARGIN]


def embedded(picture: bytes) -> str:
    """Return a picture as text that a page can hold."""
    return "data:image/png;base64," + base64.b64encode(picture).decode()


def _axes(width: float = 5.2, height: float = 4.2) -> Axes:
    return Figure((width, height), layout="compressed").subplots()


def map_picture(study: Study, target: Target, maps: Any, unit: str) -> bytes:
    """Draw the prediction and, if there are limits, their width."""
    figure = Figure((11.5 if study.has_limits else 7, 5.6), layout="compressed")
    axes = figure.subplots(1, 2 if study.has_limits else 1, squeeze=False)[0]
    label = with_unit(target.name, unit)
    options: dict[str, Any] = {"samples": _sample_points(study), "title": "Prediction and samples"}
    if (classes := study.classes) is None:
        plot.map(maps, target.band("prediction"), label=label, ax=axes[0], **options)
    else:
        colours = class_colours(len(classes)) / 255
        options |= {"cmap": ListedColormap(colours), "limits": (-0.5, len(classes) - 0.5)}
        _with_key(plot.map(maps, "prediction", ax=axes[0], **options), classes, colours)
    if study.has_limits:
        title = f"Width of the {study.coverage:.0%} interval"
        plot.map(maps, target.band("width"), label=label, title=title, cmap="magma_r", ax=axes[1])
    return _png(figure)


def _sample_points(study: Study) -> Any:
    if (located := study.samples.layout.coordinates) is None:
        return None
    import geopandas

    points = geopandas.points_from_xy(*located.east_north(study.samples.frame).T)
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


def applicability_picture(area_map: Any) -> bytes:
    """Draw where the covariates are like the samples'."""
    colours = [COLOURS[5], "#d9e8f5"]
    options: dict[str, Any] = {"cmap": ListedColormap(colours), "limits": (0, 1)}
    ax = plot.map(
        area_map, "prediction", title="Area of applicability", ax=_axes(7, 5.4), **options
    )
    _with_key(ax, ["unlike the samples", "like the samples"], colours)
    return _png(ax.figure)


def _distribution(y: np.ndarray, mapped: np.ndarray, label: str) -> Axes:
    ax = _axes(4.8, 3.6)
    lowest = min(y.min(), np.quantile(mapped, 0.005))  # a map reaches below a detection limit
    edges = np.linspace(lowest, np.quantile(y, 0.995) + 1e-12, 31)
    ax.hist(y, edges.tolist(), density=True, color=COLOURS[4], label="samples")
    shares = np.histogram(mapped, edges)[0] / len(mapped)  # of all cells, also those off the axis
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant target has no width
        ax.stairs(shares / np.diff(edges), edges, color="black", lw=1.5, label="map")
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


def _points(study: Study) -> pd.DataFrame:
    located = study.samples.layout.coordinates
    assert located is not None
    names = ["lon", "lat"] if located.geographic else ["x", "y"]
    return pd.DataFrame(located.east_north(study.samples.frame), columns=names)


def _with_plain_distances(ax: Axes, label: str) -> Axes:
    ax.set_xlabel(label)
    ax.ticklabel_format(axis="x", style="plain")
    ax.locator_params("x", nbins=5)
    return ax


def _variogram(study: Study, target: Target, unit: str, length: str) -> Axes:
    source = study.model
    if not study.kriges:
        held_out = target.held_out
        observed, prediction = held_out[["observed", "prediction"]].to_numpy().T
        compared = Comparison(observed, prediction, censored=held_out.get("censored"))
        errors = observed - compared.scored_prediction
        source = empirical_variogram(_points(study).iloc[held_out.index], errors)
    ax = plot.variogram(source, ax=_axes(6.5, 3.6))
    ax.set_ylabel(with_unit("Semivariance", unit) + ("²" if unit else ""))
    return _with_plain_distances(ax, f"Distance ({length})")


def of_folds(study: Study, length: str) -> dict[str, bytes]:
    """Return, by name, the pictures of the folds."""
    axes = {}
    if study.knndm is not None and not study.frozen:
        if len(study.splits) <= _MOST_FOLDS:
            axes["folds"] = plot.folds(study.splits, _points(study), ax=_axes(5.6))
        ax = plot.distances(study.distances, ax=_axes())
        axes["distances"] = _with_plain_distances(ax, f"Distance to the nearest sample ({length})")
    return {name: _png(ax.figure) for name, ax in axes.items()}


def of_target(
    study: Study, target: Target, mapped: np.ndarray, unit: str, length: str
) -> dict[str, bytes]:
    """Return, by name, the pictures of one target, but for its map."""
    label = with_unit(target.name, unit)
    unit = literal(unit)
    held_out = "" if study.frozen else ", held out"
    height = 1.2 + 0.3 * min(len(target.importances), 15)
    axes = {"importance": plot.ranking(target.importances, ax=_axes(6.5, height))}
    measure = with_unit("RMSE", unit) if study.classes is None else "error"
    axes["importance"].set_xlabel(f"Rise in {measure}{held_out}")
    if study.classes is None:
        axes["distribution"] = _distribution(target.y, mapped, label)
        axes["observed"] = plot.observed_vs_predicted(target.evaluation, OURS, ax=_axes(4.8, 4.6))
        axes["observed"].set_xlabel(with_unit("Predicted", unit) + held_out)
        axes["observed"].set_ylabel(with_unit("Observed", unit))
        if (numbers := study.numeric_covariates).shape[1]:
            values = pd.Series(target.y, numbers.index, name=label)
            axes["correlations"] = _correlations(pd.concat([values, numbers], axis=1))
        if study.knndm is not None and (study.kriges or not study.frozen):
            axes["variogram"] = _variogram(study, target, unit, length)
    if study.has_limits:
        axes["coverage"] = plot.coverage(target.evaluation, ax=_axes(4.8, 4.6))
    return {name: _png(ax.figure) for name, ax in axes.items()}
