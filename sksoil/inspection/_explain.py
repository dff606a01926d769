"""SHAP values of any model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.base import is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from sksoil._core.alignment import columns_like, crs_of
from sksoil._core.coordinates import Coords
from sksoil._core.optional import require
from sksoil._core.parallel import progress
from sksoil._core.parameters import check_number
from sksoil._core.tables import Table, as_frame
from sksoil.base import forecast, locating_options
from sksoil.inspection._players import pieced, players_of

MAX_ROWS = 100_000
_MAX_EXACT_PLAYERS = 7
_COALITIONS = 128
_ROWS_PER_STEP = 16


def explain(
    model: Any,
    X: Table,
    background: Table = None,
    *,
    together: Mapping[str, Any] | None = None,
    n_background: int = 32,
    coords: Coords = "auto",
    random_state: Any = 0,
) -> Any:
    """Share each prediction out among the columns, as SHAP values. It needs the extra `shap`.

    A class column is one player, and so are the coordinates, as `location`. An absent player takes
    its values from the background. Up to seven players the values are exact; beyond, they come from
    random orders. Either way they sum to the prediction less the background's mean prediction.
    A row costs about 4,000 predictions, or 64 per player if that is more.

    Parameters
    ----------
    model : fitted estimator, Pipeline or search
    X : table
        The samples or cells to explain, up to 100,000.
    background : table, optional
        What they are compared with; by default X.
    together : mapping of name to columns, optional
        Columns that act as one player.
    n_background : int, default=32
        The most background rows, drawn at random.
    coords
        See :ref:`coordinates`. By default the model's.
    random_state : int, RandomState or None, default=0

    Returns
    -------
    shap.Explanation
        `values` has shape (n, n_players), and for a classifier a last axis with the probability of
        each class. Draw it with :mod:`sksoil.plot` or with shap's own plots.
    """
    shap = require("shap", "shap")
    check_is_fitted(model)
    check_number("n_background", n_background, at_least=1, integer=True)
    frame, random = as_frame(X), check_random_state(random_state)
    if len(frame) > MAX_ROWS:
        raise ValueError(
            f"explain takes up to {MAX_ROWS:,} rows; got {len(frame):,}. Explain some thousand "
            "cells, as from extract(rasters, domain_points(rasters, 2000))."
        )
    others = frame if background is None else as_frame(background)
    others = others.iloc[random.permutation(len(others))[:n_background]]
    others = columns_like(others, frame, crs_of(frame), "background")
    players = players_of(frame, locating_options([model], coords, None)[0], together)
    both = pd.concat([frame, others], ignore_index=True)

    def predict(donors: np.ndarray) -> Any:
        table = pieced(both, players, donors.astype(np.intp))
        if is_classifier(model):
            return forecast(model, table, uncertainty=True).probabilities
        return forecast(model, table).prediction

    # shap mixes numbers only, so it mixes row numbers, which `predict` looks up. It takes close
    # numbers for equal, so those of the background are at the far end from the others.
    donors = (
        np.r_[: len(frame), -len(others) : 0].astype(float)[:, None].repeat(len(players), axis=1)
    )
    masker = shap.maskers.Independent(donors[len(frame) :], max_samples=len(others))
    steps = np.array_split(donors[: len(frame)], -(-len(frame) // _ROWS_PER_STEP))
    state = np.random.get_state()  # noqa: NPY002  (shap seeds the global generator)
    try:
        if len(players) <= _MAX_EXACT_PLAYERS:
            explainer, budget = shap.ExactExplainer(predict, masker), 2 ** len(players)
        else:
            explainer = shap.PermutationExplainer(predict, masker, seed=random.randint(2**31 - 1))
            budget = max(_COALITIONS, 2 * len(players) + 1)
        parts = [
            explainer(rows, max_evals=budget, batch_size=budget, silent=True)
            for rows in progress(steps, len(steps), "Explaining")
        ]
    finally:
        np.random.set_state(state)  # noqa: NPY002
    shown = pd.DataFrame(
        {name: frame[c[0]] if len(c) == 1 else np.nan for name, c in players.items()}, frame.index
    )
    return shap.Explanation(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.base_values for part in parts]),
        np.column_stack([_as_numbers(column) for _, column in shown.items()]),
        shown.to_numpy(dtype=object),
        feature_names=[str(name) for name in players],
        output_names=[str(label) for label in model.classes_] if is_classifier(model) else None,
    )


def _as_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.name == "geometry":
        return np.full(len(column), np.nan)
    if not is_numeric_dtype(column):
        column = column.astype("category").cat.codes.replace(-1, np.nan)
    return column.to_numpy(dtype=float, na_value=np.nan)
