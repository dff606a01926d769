"""Permutation importance on held-out samples."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import root_mean_squared_error, zero_one_loss
from sklearn.utils import check_random_state

from sksoil._core.coordinates import Coords
from sksoil._core.folds import Split
from sksoil._core.parameters import check_number
from sksoil._core.tables import Table, read_classes, read_targets
from sksoil.base import Samples, fast_predict, held_out, locating_options
from sksoil.inspection._players import Players, pieced, players_of
from sksoil.metrics import Comparison
from sksoil.model_selection import validation_folds

_VALUES_PER_CALL = 2**21


def importance(
    model: Any,
    X: Table,
    y: ArrayLike,
    *,
    cv: Any = None,
    together: Mapping[str, Any] | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    censored: ArrayLike | None = None,
    n_repeats: int = 5,
    loss: Callable[[np.ndarray, np.ndarray], float] | None = None,
    coords: Coords = "auto",
    crs: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    threads: bool = False,
) -> pd.DataFrame:
    """Measure how much the held-out error rises when a column's values are shuffled.

    The model is refitted on each fold. Values are shuffled over all samples, as those within one
    spatial fold hardly differ. The coordinates move together, as `location`.

    Parameters
    ----------
    model : estimator, Pipeline or search
        Or a list with one fitted model per split, as `evaluate` returns with `return_estimator`.
    X : table
    y : array-like of shape (n,), or a table with a column per target
    cv : splitter, int, list of splits or "prefit", optional
        As for :func:`~sksoil.model_selection.evaluate`. With "prefit", the model is used as it is,
        and must not have seen X.
    together : mapping of name to columns, optional
        Columns to shuffle as one. Correlated columns otherwise stand in for each other.
    groups : array-like of shape (n,), optional
        Rows that stay in one fold.
    sample_weight : array-like of shape (n,), optional
        For the fits, and for `loss` by that keyword.
    censored : array-like of bool, shape (n,), optional
        As for :func:`~sksoil.model_selection.evaluate`.
    n_repeats : int, default=5
    loss : function of observed and predicted, optional
        By default the RMSE, or for a classifier the share of errors.
    coords, crs
        See :ref:`coordinates`. By default those of the splitter or the model.
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Processes for the folds.
    threads : bool, default=False
        Whether those are threads instead.

    Returns
    -------
    DataFrame
        A row per column or group, the most important first: the mean rise as `importance`, and its
        `std` between repeats. With several targets these are of the mean loss, and each target has
        a column such as `importance_clay`.

    Examples
    --------
    >>> from sksoil import UniversalKriging
    >>> from sksoil.datasets import load_meuse
    >>> samples = load_meuse().samples
    >>> X, y = samples[["x", "y", "dist", "ffreq"]], np.log(samples["zinc"])
    >>> sorted(importance(UniversalKriging(), X, y).index)
    ['dist', 'ffreq', 'location']
    """
    check_number("n_repeats", n_repeats, at_least=1, integer=True)
    models = model if isinstance(model, list) else [model]
    of_classes = is_classifier(models[0])
    coords, crs = locating_options([cv, models[0]], coords, crs)
    samples = Samples.read(
        X,
        y,
        groups=groups,
        sample_weight=sample_weight,
        censored=censored,
        coords=coords,
        crs=crs,
        read_y=read_classes if of_classes else read_targets,
    )
    prefit = isinstance(cv, str) and cv == "prefit"
    everything = np.arange(len(samples))
    splits = [(everything, everything)] if prefit else validation_folds(cv, samples)
    if prefit or isinstance(model, list):
        if len(models) != len(splits):
            raise ValueError(
                f"A list needs one fitted model per split, {len(splits)}; got {len(models)}."
            )
        model = [FrozenEstimator(fitted) for fitted in models]

    players = players_of(samples.frame, coords, together)
    random = check_random_state(random_state)
    shuffles = np.array([random.permutation(len(samples)) for _ in range(n_repeats)])
    ask = partial(_predict_shuffled, players=players, shuffles=shuffles)
    found = held_out(model, samples, splits, ask, n_jobs=n_jobs, threads=threads, label="Shuffling")
    tested = samples.take(np.concatenate([test for _, test in splits]))
    measure: Any = loss or (zero_one_loss if of_classes else root_mean_squared_error)
    if tested.weights is not None:
        measure = partial(measure, sample_weight=tested.weights)
    observed = tested.y.reshape(len(tested), -1)
    trials = np.concatenate(found, axis=1)
    if tested.censored is not None:
        compared = partial(Comparison, tested.y, censored=tested.censored)
        trials = np.array([compared(trial[:, 0]).scored_prediction[:, None] for trial in trials])
    losses = np.array([list(map(measure, observed.T, trial.T)) for trial in trials])
    rises = (losses[1:] - losses[0]).reshape(len(players), n_repeats, -1)
    overall = rises.mean(axis=2)
    table = pd.DataFrame(
        {"importance": overall.mean(axis=1), "std": overall.std(axis=1)}, [*players]
    )
    for i, target in enumerate(samples.targets or []):
        table[f"importance_{target}"] = rises[..., i].mean(axis=1)
    return table.sort_values("importance", ascending=False, kind="stable").rename_axis("feature")


def _predict_shuffled(
    fitted: Any, samples: Samples, split: Split, *, players: Players, shuffles: np.ndarray
) -> np.ndarray:
    """Predict the test rows as they are, then per player and shuffle: (trial, row, target)."""
    _, test = split
    trials = [(0, test), *((j, order[test]) for j in range(len(players)) for order in shuffles)]
    step = max(_VALUES_PER_CALL // (len(test) * samples.frame.shape[1]), 1)
    found = []
    for start in range(0, len(trials), step):
        some = trials[start : start + step]
        donors = np.tile(test[:, None], (len(some), 1, len(players)))
        for block, (player, others) in zip(donors, some, strict=True):
            block[:, player] = others
        table = pieced(samples.frame, players, donors.reshape(-1, len(players)))
        found.append(fast_predict(fitted, table).reshape(len(some), len(test), -1))
    return np.concatenate(found)
