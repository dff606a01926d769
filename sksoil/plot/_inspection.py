"""Figures of importances and SHAP values."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sksoil._core.coordinates import Coords, find_coordinates
from sksoil._core.parameters import check_choice
from sksoil._core.tables import Table, as_frame
from sksoil._drawing import COLOURS, as_map, axes_or_new, literal, style

_EFFECT = "Effect on the prediction (SHAP)"


def _tables(explanation: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the SHAP values and the players' own values, the most influential first."""
    if np.ndim(explanation.values) != 2:
        raise ValueError(
            "Expected SHAP values for several rows and one output; got shape "
            f"{np.shape(explanation.values)}. Choose a class, as in explanation[..., 0]."
        )
    effects = pd.DataFrame(explanation.values, columns=explanation.feature_names)
    order = effects.abs().mean().sort_values(ascending=False, kind="stable").index
    return effects[order], pd.DataFrame(explanation.data, columns=effects.columns)[order]


def _rows(names: Any, ax: Axes | None) -> Axes:
    ax = axes_or_new(ax, (6.5, 1.3 + 0.35 * len(names)))
    ax.set_yticks(range(len(names)), [literal(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.axvline(0, color="0.4", linewidth=1, zorder=0)
    return ax


def ranking(source: Any, n_shown: int = 15, *, ax: Axes | None = None) -> Axes:
    """Draw bars for the result of :func:`~sksoil.inspection.importance` or of `explain`."""
    if isinstance(source, pd.DataFrame):
        sizes, errors, label = source["importance"], source.get("std"), "Rise in held-out error"
    else:
        sizes, errors, label = _tables(source)[0].abs().mean(), None, "Mean absolute SHAP value"
    sizes, errors = sizes.iloc[:n_shown], None if errors is None else errors.iloc[:n_shown]
    ax = _rows(sizes.index, ax)
    ax.barh(range(len(sizes)), sizes, xerr=errors, color=COLOURS[0])
    ax.set_xlabel(label)
    return ax


def beeswarm(explanation: Any, n_shown: int = 15, *, ax: Axes | None = None) -> Axes:
    """Draw every SHAP value, coloured by the rank of the covariate. Groups of columns are grey."""
    effects, values = (table.iloc[:, :n_shown] for table in _tables(explanation))
    ax = _rows(effects.columns, ax)
    for row, (name, effect) in enumerate(effects.items()):
        bins = np.round(effect * 60 / (np.ptp(effects.to_numpy()) or 1))
        place = effect.groupby(bins).cumcount()
        offsets = (place + 1) // 2 * (-1) ** (place % 2)
        heights = row + 0.4 * offsets / max(offsets.abs().max(), 4)
        shades, plain = values[name].rank(pct=True), values[name].isna()
        ax.scatter(effect[plain], heights[plain], 8, "0.6", linewidths=0)
        drawn = ax.scatter(effect, heights, 8, shades, vmin=0, vmax=1, linewidths=0)
    bar = ax.figure.colorbar(drawn, ax=ax, label="Covariate's value", aspect=30)
    bar.set_ticks([0, 1], labels=["low", "high"])
    ax.set_xlabel(_EFFECT)
    return ax


def dependence(
    explanation: Any, feature: str, by: str | None = "auto", *, ax: Axes | None = None
) -> Axes:
    """Draw one covariate's SHAP values against its values, coloured `by` another.

    "auto" takes the one that best explains the scatter around the curve: the strongest interaction.
    """
    effects, values = _tables(explanation)
    values = values.dropna(axis=1, how="all")
    check_choice("feature", feature, list(values))
    others = values.drop(columns=feature)
    if by == "auto":
        strata = pd.qcut(values[feature].rank(method="first"), min(10, len(values)), labels=False)
        scatter = effects[feature] - effects[feature].groupby(strata).transform("mean")
        ranks = others.rank() - others.rank().groupby(strata).transform("mean")
        strengths = ranks.mul(scatter, axis=0).groupby(strata).sum().abs().sum()
        by = strengths.idxmax() if len(strengths) else None
    ax = axes_or_new(ax)
    if by is None:
        ax.scatter(values[feature], effects[feature], 12, linewidths=0, **style(0))
    else:
        check_choice("by", by, list(others))
        drawn = ax.scatter(values[feature], effects[feature], 12, values[by], linewidths=0)
        _name_classes(ax.figure.colorbar(drawn, ax=ax, label=literal(by)), explanation, by)
    _name_classes(ax.xaxis, explanation, feature)
    ax.axhline(0, color="0.4", linewidth=1, zorder=0)
    ax.set(xlabel=literal(feature), ylabel=_EFFECT)
    return ax


def _name_classes(axis: Any, explanation: Any, feature: str) -> None:
    """Where the numbers are class codes, put the classes' labels in their place."""
    at = list(explanation.feature_names).index(feature)
    labels = pd.Series(explanation.display_data[:, at], explanation.data[:, at]).dropna()
    if (labels != labels.index).any():
        labels = labels.groupby(level=0).first()
        axis.set_ticks(labels.index, labels=[literal(label) for label in labels])


def effect_map(
    explanation: Any, X: Table, feature: str, *, coords: Coords = "auto", ax: Axes | None = None
) -> Axes:
    """Draw one player's SHAP values at the locations of X, the table that was explained."""
    effects, frame = _tables(explanation)[0], as_frame(X)
    check_choice("feature", feature, list(effects))
    coordinates, limit = find_coordinates(frame, coords), effects[feature].abs().quantile(0.99)
    ax = axes_or_new(ax, (6.5, 5.5))
    x, y = coordinates.east_north(frame).T
    size = np.clip(20_000 / len(frame), 1, 30)
    drawn = ax.scatter(
        x, y, size, effects[feature], cmap="RdBu_r", vmin=-limit, vmax=limit, linewidths=0
    )
    ax.figure.colorbar(drawn, ax=ax, label=_EFFECT, extend="both", shrink=0.8)
    ax.set(title=literal(feature), facecolor="0.75")
    as_map(ax, coordinates.geographic)
    return ax
