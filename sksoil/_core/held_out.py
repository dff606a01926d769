"""Predict the training rows of a model as if each had been left out."""

import math
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sksoil._core.folds import Split, deal, splits_of
from sksoil._core.geometry import row_ids
from sksoil._core.models import winner
from sksoil._core.parallel import in_threads
from sksoil._core.refitting import tuned
from sksoil._core.tables import Table, take_rows
from sksoil._trees.packing import fast_predict, is_forest, out_of_bag

N_FOLDS = 10
_MIN_TREES = 20


def held_out_predictions(
    fitted: Any, X: Table, y: np.ndarray, groups: np.ndarray, random_state: Any, n_jobs: int | None
) -> np.ndarray:
    """Predict each row with a model that saw nothing of its group."""
    if groups.max() == 0:
        raise ValueError(
            f"Held-out errors need at least 2 locations; got {len(y)} sample(s) at one."
        )
    if isinstance(fitted, FrozenEstimator):
        return fast_predict(fitted, X).ravel()
    model = winner(fitted)
    predictions, pending = np.empty(len(y)), np.arange(len(y))
    if is_forest(model) and model.bootstrap:
        predictions, n_trees = out_of_bag(model, X, groups)
        pending = np.flatnonzero(n_trees < min(_MIN_TREES, model.n_estimators / 5))
    if not len(pending):
        return predictions

    template = _thinned(tuned(model))
    n_folds = math.ceil(N_FOLDS * len(pending) / len(y))
    folds = deal(row_ids(groups[pending]), n_folds, random_state)
    tests = [pending[test] for _, test in splits_of(folds)]

    def predict(split: Split) -> np.ndarray:
        train, test = split
        refitted = clone(template).fit(take_rows(X, train), y[train])
        return fast_predict(refitted, take_rows(X, test)).ravel()

    splits = [(np.setdiff1d(np.arange(len(y)), test), test) for test in tests]
    predictions[np.concatenate(tests)] = np.concatenate(list(in_threads(predict, splits, n_jobs)))
    return predictions


def _thinned(model: Any) -> Any:
    """Shrink a forest: its folds need about as many trees as an out-of-bag estimate has."""
    final = model[-1] if isinstance(model, Pipeline) else model
    if is_forest(final):
        n_trees = min(final.n_estimators, max(2 * _MIN_TREES, final.n_estimators // N_FOLDS))
        final.set_params(n_estimators=n_trees, oob_score=False)
    return model
