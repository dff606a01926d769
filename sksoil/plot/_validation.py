"""Figures of cross-validation results."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sksoil._core.parameters import check_choice
from sksoil._core.tables import Table
from sksoil._drawing import COLOURS, axes_or_new, literal, style
from sksoil.model_selection import KNNDM, Evaluation

_REFERENCE: dict[str, Any] = {"color": "0.4", "linewidth": 1, "zorder": 1}
_FIFTHS = {
    "prediction": ("Fifth of the held-out predictions", "lowest", "highest"),
    "distance": ("Fifth of the distances to the training samples", "nearest", "furthest"),
}


def _by_model(table: pd.DataFrame, model: Any = None) -> Iterator[tuple[int, str, pd.DataFrame]]:
    if model is not None:
        check_choice("model", model, list(table["model"].unique()))
    keys = [key for key in ("model", "target") if key in table]
    for i, (names, rows) in enumerate(table.groupby(keys, sort=False)):
        if model is None or names[0] == model:
            yield i, literal(", ".join(map(str, names))), rows


def _scatter(ax: Axes, evaluation: Evaluation, model: Any, heights: Any) -> None:
    for i, name, rows in _by_model(evaluation.predictions, model):
        size = np.clip(3000 / len(rows), 1, 16)
        draw = partial(ax.scatter, s=size, alpha=0.6, linewidths=0)
        censored = rows.get("censored", pd.Series(False, rows.index))
        measured, below = rows[~censored], rows[censored]
        draw(measured["prediction"], heights(measured), label=name, **style(i))
        if len(below):
            label = f"{name}, non-detects at their limit"
            draw(below["prediction"], heights(below), label=label, color="0.3", marker="v")
    ax.legend(frameon=False, markerscale=np.sqrt(30 / size))


def observed_vs_predicted(
    evaluation: Evaluation, model: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw observations against held-out predictions, for all models or the one named."""
    ax = axes_or_new(ax, (5, 5))
    _scatter(ax, evaluation, model, lambda rows: rows["observed"])
    ends = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(ends, ends, **_REFERENCE)
    ax.set(xlabel="Predicted, held out", ylabel="Observed", xlim=ends, ylim=ends, aspect=1)
    return ax


def residuals(evaluation: Evaluation, model: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw held-out residuals against the predictions, for all models or the one named."""
    ax = axes_or_new(ax)
    _scatter(ax, evaluation, model, lambda rows: rows["observed"] - rows["prediction"])
    ax.axhline(0, **_REFERENCE)
    ax.set(xlabel="Predicted, held out", ylabel="Observed less predicted")
    return ax


def _boxes(ax: Axes | None, groups: dict[str, Any], label: str) -> Axes:
    ax = axes_or_new(ax, (6, 1.2 + 0.6 * len(groups)))
    drawn = ax.boxplot(
        [values.dropna() for values in groups.values()],
        tick_labels=list(groups),
        orientation="horizontal",
        widths=0.6,
        patch_artist=True,
        medianprops={"color": "black"},
        flierprops={"markersize": 3},
    )
    for i, box in enumerate(drawn["boxes"]):
        box.set(facecolor=(COLOURS[i % len(COLOURS)], 0.6))
    ax.invert_yaxis()
    ax.set_xlabel(label)
    return ax


def residual_distribution(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw a box of held-out residuals per model."""
    groups = {
        name: rows["observed"] - rows["prediction"]
        for _, name, rows in _by_model(evaluation.predictions)
    }
    ax = _boxes(ax, groups, "Observed less predicted, held out")
    ax.axvline(0, **_REFERENCE)
    return ax


def score_distribution(source: Any, metric: str = "rmse", *, ax: Axes | None = None) -> Axes:
    """Draw a box of one metric per model, over folds or bootstrap resamples.

    `source` is an evaluation, a fitted :class:`~sksoil.uncertainty.BootstrapRegressor`, or a
    mapping of names to those regressors.
    """
    if isinstance(source, Evaluation):
        table = source.fold_scores
    else:
        models = (
            source if isinstance(source, Mapping) else {type(source.estimator).__name__: source}
        )
        scores = {name: model.oob_scores_.melt(var_name="metric") for name, model in models.items()}
        table = pd.concat(scores, names=["model"]).reset_index(0)
    check_choice("metric", metric, list(table["metric"].unique()))
    groups = {name: rows["value"] for _, name, rows in _by_model(table[table["metric"] == metric])}
    return _boxes(ax, groups, f"{metric}, held out")


def _require_limits(evaluation: Evaluation) -> None:
    if evaluation.quantile_coverage.empty:
        raise ValueError(
            "None of the evaluated models gives uncertainty. Wrap one in ConformalRegressor."
        )


def coverage(evaluation: Evaluation, *, one_sided: bool = False, ax: Axes | None = None) -> Axes:
    """Draw measured against nominal coverage. Below the diagonal, intervals are too narrow.

    With `one_sided` it shows the share of values below each quantile, which also reveals bias.
    """
    _require_limits(evaluation)
    ax = axes_or_new(ax, (5, 5))
    for i, name, rows in _by_model(evaluation.quantile_coverage):
        shares = rows[["quantile", "below"]].to_numpy(dtype=float)
        if not one_sided:
            shares = (shares - shares[::-1])[len(shares) // 2 + 1 :]
        ax.plot(*shares.T, label=name, markersize=4, **style(i))
    ax.plot([0, 1], [0, 1], **_REFERENCE)
    labels = (
        ("Quantile", "Share of values below it")
        if one_sided
        else ("Nominal coverage", "Measured coverage")
    )
    ax.set(xlabel=labels[0], ylabel=labels[1], xlim=(0, 1), ylim=(0, 1), aspect=1)
    ax.legend(frameon=False, loc="upper left")
    return ax


def local_coverage(
    evaluation: Evaluation, by: str = "prediction", *, ax: Axes | None = None
) -> Axes:
    """Draw the intervals' coverage in each fifth of the held-out samples.

    They are ordered `by` "prediction", or by "distance" to the nearest training sample. A ring
    marks a fifth that falls short of the nominal line beyond sampling error.
    """
    _require_limits(evaluation)
    table = evaluation.local_coverage
    check_choice("by", by, list(table["by"].unique()))
    table = table[table["by"] == by]
    ax = axes_or_new(ax)
    for i, name, rows in _by_model(table):
        ax.plot(rows["fifth"], rows["picp"], label=name, **style(i))
    if len(short := table[table["too_narrow"]]):
        ring: dict[str, Any] = {"s": 220, "facecolors": "none", "edgecolors": "black"}
        ax.scatter(short["fifth"], short["picp"], label="too narrow", **ring)
    ax.axhline(evaluation.coverage, **_REFERENCE)
    label, first, last = _FIFTHS[by]
    ax.set_xticks(range(1, 6), [first, "2", "3", "4", last])
    bottom = min(table["picp"].min(), evaluation.coverage) - 0.1
    ax.set(xlabel=label, ylabel="Measured coverage", xlim=(0.7, 5.3), ylim=(bottom, 1.02))
    ax.legend(frameon=False)
    return ax


def distances(
    knndm: KNNDM | pd.DataFrame,
    X: Table = None,
    groups: Any = None,
    *,
    cv: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the distance distributions behind kNNDM. Good folds follow the curve of the map.

    With `cv`, the test-to-train curve is that of another splitter. In place of the splitter and X,
    it takes the table that its `distances` returned.
    """
    table = knndm if isinstance(knndm, pd.DataFrame) else knndm.distances(X, groups, cv)
    ax = axes_or_new(ax)
    for i, (kind, rows) in enumerate(table.groupby("kind", sort=False)):
        ax.ecdf(
            rows["distance"],
            label=kind,
            color=COLOURS[i],
            linestyle=(":", "-", "--")[i],
            linewidth=2,
        )
    ax.set(xlabel="Distance to the nearest sample", ylabel="Cumulative share", xlim=(0, None))
    ax.legend(frameon=False, loc="lower right")
    return ax
