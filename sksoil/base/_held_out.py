"""What a model would have answered without some of its samples."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from sksoil._core.folds import Split, deal, splits_of
from sksoil._core.geometry import row_ids
from sksoil._core.parallel import in_threads, progress
from sksoil._core.tables import take_rows
from sksoil._trees.packing import is_forest, out_of_bag
from sksoil.base._asking import describe, fast_predict
from sksoil.base._fitting import fit_copy, tuned
from sksoil.base._mixins import ContractMixin, KeepsClassesMixin
from sksoil.base._samples import Samples
from sksoil.base._steps import has_search, is_search, overrides_answers, steps

_N_FOLDS = 10
_MIN_TREES = 20


def _predict_test_rows(fitted: Any, samples: Samples, split: Split) -> np.ndarray:
    return fast_predict(fitted, take_rows(samples.X, split[1]))


def held_out(
    model: Any,
    samples: Samples,
    splits: Sequence[Split],
    ask: Callable[[Any, Samples, Split], Any] = _predict_test_rows,
    *,
    n_jobs: int | None = None,
    threads: bool = False,
    label: str = "Validating",
) -> list[Any]:
    """Refit a model to the training rows of each split, and ask it about the test rows.

    Parameters
    ----------
    model : estimator, or a list with one per split
    samples : Samples
    splits : list of (train, test) positions
    ask : function of (fitted model, samples, split), optional
        By default it predicts the test rows.
    n_jobs : int, optional
    threads : bool, default=False
        Whether the jobs are threads. Processes start slowly, but suit a fit that holds the GIL.
    label : str
        For the progress bar.

    Returns
    -------
    list
        An answer per split.
    """
    models = model if isinstance(model, list) else [model] * len(splits)
    tasks = [(own, samples, split, ask) for own, split in zip(models, splits, strict=True)]
    if threads:
        # All answers are kept anyway, so no thread need wait for a slow fit before it.
        answers = in_threads(lambda task: _answer(*task), tasks, n_jobs, n_ahead=len(tasks))
    else:
        answers = Parallel(n_jobs, return_as="generator")(delayed(_answer)(*task) for task in tasks)
    return list(progress(answers, len(tasks), label))


def _answer(model: Any, samples: Samples, split: Split, ask: Callable) -> Any:
    train, _ = split
    known = _with_all_classes(model, samples)
    distinct = np.unique(train)
    if len(distinct) < len(train) and has_search(model):
        # In a bootstrap's resample, the copies of a row would meet across the search's folds.
        model = tuned(fit_copy(model, known.take(distinct)))
    training = known.take(train)
    fitted = fit_copy(model, training)
    if np.ndim(samples.y) == 2:
        _refuse_rescaled_targets(fitted, training)
    return ask(fitted, samples, split)


def _refuse_rescaled_targets(fitted: Any, samples: Samples) -> None:
    """Refuse to hold answers against a y in another unit, as a texture's percent against g/kg."""
    own = describe(fitted).samples
    if own is None:
        return
    read, given = np.abs(own.y).mean(), np.abs(samples.y).mean()
    if max(read, given) > 2 * min(read, given):
        raise ValueError(
            f"{type(fitted).__name__} predicts in another unit than that of y: its targets average "
            f"{read:.3g}, and y {given:.3g}. Give y in the model's unit, for a texture in percent."
        )


def _with_all_classes(model: Any, samples: Samples) -> Samples:
    """Give our models text as categories, so that a fold knows of the classes that it lacks."""
    first = next((step for step in steps(model) if not isinstance(step, KeepsClassesMixin)), None)
    X = samples.X
    if not (isinstance(first, ContractMixin) and first.takes_classes()):
        return samples
    if not isinstance(X, pd.DataFrame):
        return samples
    text = [name for name, column in X.items() if is_string_dtype(column)]
    return replace(samples, X=X.astype(dict.fromkeys(text, "category")))


def held_out_predictions(
    fitted: Any, samples: Samples, *, random_state: Any = None, n_jobs: int | None = None
) -> np.ndarray:
    """Predict each sample without those of its location, raster cell and group, the fastest way.

    That is the model's own way if its description has one, a forest's out-of-bag trees, or else
    ten folds. A frozen model just predicts.

    Parameters
    ----------
    fitted : regressor that was fitted to the samples
    samples : Samples
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads.

    Returns
    -------
    ndarray of the shape of y
    """
    bundles = samples.bundles(cells=True)
    if bundles.max() == 0:
        raise ValueError(
            f"Held-out errors need at least 2 locations; got {len(samples)} sample(s) at one."
        )
    if isinstance(fitted, FrozenEstimator):
        return fast_predict(fitted, samples.X).reshape(samples.y.shape)
    if own_way := describe(fitted).held_out:
        return own_way(bundles)

    repeats_winner = is_search(fitted) and not overrides_answers(fitted)
    model = fitted.best_estimator_ if repeats_winner else fitted
    everything = np.arange(len(samples))
    predictions, pending = np.empty(samples.y.shape), everything
    if is_forest(model) and model.bootstrap and samples.y.ndim == 1:
        predictions, n_trees = out_of_bag(model, samples.X, bundles)
        pending = np.flatnonzero(n_trees < min(_MIN_TREES, model.n_estimators / 5))
    if len(pending):
        n_folds = math.ceil(_N_FOLDS * len(pending) / len(samples))
        folds = deal(row_ids(bundles[pending]), n_folds, random_state)
        tests = [pending[test] for _, test in splits_of(folds)]
        splits = [(np.setdiff1d(everything, test), test) for test in tests]
        found = held_out(_thinned(tuned(model)), samples, splits, n_jobs=n_jobs, threads=True)
        for test, values in zip(tests, found, strict=True):
            predictions[test] = values.reshape(predictions[test].shape)
    return predictions


def _thinned(model: Any) -> Any:
    """Shrink a forest: its folds need about as many trees as an out-of-bag estimate has."""
    final = model[-1] if isinstance(model, Pipeline) else model
    if is_forest(final):
        n_trees = min(final.n_estimators, max(2 * _MIN_TREES, final.n_estimators // _N_FOLDS))
        final.set_params(n_estimators=n_trees, oob_score=False)
    return model
