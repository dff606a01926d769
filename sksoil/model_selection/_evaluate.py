"""Compare models on the same folds."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from sksoil._core.coordinates import Coords
from sksoil._core.folds import Split
from sksoil._core.parameters import check_choice, check_number
from sksoil._core.tables import Table, read_classes, read_targets, take_rows
from sksoil.base import Samples, forecast, held_out, locating_options, steps
from sksoil.metrics import Comparison
from sksoil.model_selection._folds import validation_folds
from sksoil.model_selection._local_coverage import COLUMNS, Placement, local_coverage


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The result of :func:`evaluate`, as tidy frames.

    With several targets, each frame has the column `target` after `model`.

    Attributes
    ----------
    scores : DataFrame
        `model`, `metric`, the `value` over the pooled held-out predictions, and its `std` across
        folds.
    fold_scores : DataFrame
        `model`, `fold`, `metric`, `value`.
    predictions : DataFrame
        `model`, `fold`, `row` (the position in X), `observed`, `prediction` and, for models with
        uncertainty, `lower` and `upper`. With non-detects, `censored` marks them.
    quantile_coverage : DataFrame
        `model`, `quantile`, and the share of held-out values `below` it.
    local_coverage : DataFrame
        The intervals in each `fifth` (1 to 5) of the held-out rows, ordered `by` "prediction" and,
        if X has coordinates, by "distance" to the nearest training sample. A row has the `model`,
        the `smallest` and `largest` such value, the count `n`, `picp`, `interval_width`, and
        whether they are `too_narrow` beyond sampling error. See :ref:`local-coverage`.
    train_scores : DataFrame or None
        Like `fold_scores`, on each fold's training rows.
    estimators : dict
        On request, each model's fitted copies, one per fold.
    coverage : float
        The share of values that the intervals should hold.
    """

    scores: pd.DataFrame
    fold_scores: pd.DataFrame
    predictions: pd.DataFrame
    quantile_coverage: pd.DataFrame
    local_coverage: pd.DataFrame
    train_scores: pd.DataFrame | None
    estimators: dict[Any, list[Any]]
    coverage: float

    @property
    def summary(self) -> pd.DataFrame:
        """The pooled scores, with a row per model (and target) and a column per metric."""
        rows = [name for name in ("model", "target") if name in self.scores]
        return self.scores.pivot_table("value", rows, "metric", sort=False).rename_axis(
            columns=None
        )

    def of_target(self, target: Any) -> "Evaluation":
        """Return the part that is about one of several targets."""
        if "target" not in self.scores:
            raise ValueError("This evaluation is of one target, so use it as it is.")
        check_choice("target", target, self.scores["target"].unique().tolist())
        frames = {
            name: frame[frame["target"] == target].drop(columns="target").reset_index(drop=True)
            for name in (field.name for field in fields(self))
            if isinstance(frame := getattr(self, name), pd.DataFrame)
        }
        return replace(self, **frames)

    def __repr__(self) -> str:
        return self.summary.to_string(float_format="{:.3f}".format)


def evaluate(
    models: Any,
    X: Table,
    y: ArrayLike,
    *,
    cv: Any = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    censored: ArrayLike | None = None,
    coverage: float = 0.9,
    return_train_score: bool = False,
    return_estimator: bool = False,
    coords: Coords = "auto",
    crs: Any = None,
    n_jobs: int | None = None,
    threads: bool = False,
) -> Evaluation:
    """Cross-validate any number of models on the same folds.

    Held-out predictions are pooled and then scored, with every metric of :mod:`sksoil.metrics`
    that applies. Classifiers get accuracy and Cohen's kappa.

    Parameters
    ----------
    models : estimator, list of estimators, or mapping of name to estimator
    X : table
    y : array-like of shape (n,), or a table with a column per target
    cv : splitter, int or list of splits, optional
        By default :class:`KNNDM` over the samples' convex hull, or random folds if X has no
        coordinates. A count means random folds. Whatever the splitter, the replicates of a test
        row are never trained on.
    groups : array-like of shape (n,), optional
        Further rows that stay together.
    sample_weight : array-like of shape (n,), optional
        For the fits and the scores. A row of weight 0 is neither trained on nor tested.
    censored : array-like of bool, shape (n,), optional
        Where y is a detection limit. A model whose `fit` takes no `censored` gets half the limit.
        See :ref:`non-detects` for the scores.
    coverage : float, default=0.9
        Of the intervals that are scored.
    return_train_score, return_estimator : bool, default=False
    coords, crs
        See :ref:`coordinates`. By default those of the splitter or the models.
    n_jobs : int, optional
        Processes, each fitting one model to one fold.
    threads : bool, default=False
        Whether those are threads instead. They start at once, and suit a fit that frees the GIL,
        as that of :class:`~sksoil.learners.SoilRegressor` does.

    Examples
    --------
    >>> from sksoil import OrdinaryKriging, UniversalKriging
    >>> from sksoil.datasets import load_meuse
    >>> samples = load_meuse().samples
    >>> models = {"ordinary": OrdinaryKriging(), "universal": UniversalKriging()}
    >>> result = evaluate(models, samples[["x", "y", "dist", "ffreq"]], np.log(samples["zinc"]))
    >>> result.summary["rmse"].idxmin()
    'universal'
    """
    check_number("coverage", coverage, above=0, below=1)
    named = _named(models)
    kinds = {is_classifier(model) for model in named.values()}
    if len(kinds) != 1:
        raise ValueError("models must hold either regressors or classifiers, and at least one.")
    of_classes = kinds.pop()
    coords, crs = locating_options([cv, *named.values()], coords, crs)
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
    splits = validation_folds(cv, samples)
    targets = samples.targets
    ask = partial(_compare, coverage=coverage, on_train=return_train_score, keep=return_estimator)
    repeated = [model for model in named.values() for _ in splits]
    found = held_out(repeated, samples, splits * len(named), ask, n_jobs=n_jobs, threads=threads)
    answers = iter(found)
    folds = {name: [next(answers) for _ in splits] for name in named}
    n_covariates = samples.layout.covariates(samples.frame).shape[1]

    def score(comparison: Comparison) -> pd.Series:
        if of_classes:
            return comparison.class_scores()
        return comparison.scores(n_covariates, coverage)

    def by_fold(side: str) -> dict[tuple, Comparison]:
        return {
            (name, target, number): comparison
            for name in named
            for number, fold in enumerate(folds[name])
            for target, comparison in by_target(getattr(fold, side))
        }

    def by_target(comparison: Comparison) -> Any:
        return zip(targets or [0], comparison.by_target(), strict=True)

    def tidy(parts: Mapping, levels: list[str], *values: str) -> pd.DataFrame:
        names = ["model", "target", *levels]
        table = pd.DataFrame(columns=[*names, *values])
        if parts:
            joined = pd.concat(parts, names=names)
            table = (joined.rename(*values) if joined.ndim == 1 else joined).reset_index()
        return table if targets else table.drop(columns="target")

    def score_each(comparisons: Mapping, levels: list[str]) -> pd.DataFrame:
        return tidy({key: score(one) for key, one in comparisons.items()}, levels, "value")

    tested = by_fold("test")
    pooled = {
        (name, target): comparison
        for name in named
        for target, comparison in by_target(Comparison.pooled([fold.test for fold in folds[name]]))
    }
    fold_scores = score_each(tested, ["fold", "metric"])
    scores = score_each(pooled, ["metric"])
    keys = list(scores.columns.drop("value"))
    rows = [samples.positions[test] for _, test in splits]
    tables = {key: _as_table(one, rows[key[-1]]) for key, one in tested.items()}
    with_limits = {key: one for key, one in pooled.items() if one.limits is not None}
    below = {key: one.below_quantiles() for key, one in with_limits.items()}
    local = {}
    if with_limits:
        placement = Placement.of(samples, splits)
        local = {key: local_coverage(one, placement, coverage) for key, one in with_limits.items()}
    return Evaluation(
        scores=scores.join(fold_scores.groupby(keys)["value"].std().rename("std"), on=keys),
        fold_scores=fold_scores,
        predictions=tidy(tables, ["fold", "row"]),
        quantile_coverage=tidy(below, ["quantile"], "below"),
        local_coverage=tidy(local, ["by", "fifth"], *COLUMNS),
        train_scores=score_each(by_fold("train"), ["fold", "metric"])
        if return_train_score
        else None,
        estimators={
            name: [fold.model for fold in folds[name]] for name in named if return_estimator
        },
        coverage=coverage,
    )


def _named(models: Any) -> dict[Any, Any]:
    if isinstance(models, Mapping):
        return dict(models)
    named: dict[Any, Any] = {}
    for model in models if isinstance(models, list | tuple) else [models]:
        name, model = (
            model if isinstance(model, tuple) else (type([*steps(model)][-1]).__name__, model)
        )
        named[f"{name} {len(named) + 1}" if name in named else name] = model
    return named


@dataclass(frozen=True)
class _Fold:
    test: Comparison
    train: Comparison | None
    model: Any


def _compare(
    fitted: Any, samples: Samples, split: Split, *, coverage: float, on_train: bool, keep: bool
) -> _Fold:
    def at(rows: np.ndarray) -> Comparison:
        result = forecast(fitted, take_rows(samples.X, rows), uncertainty=not is_classifier(fitted))
        weights = None if samples.weights is None else samples.weights[rows]
        censored = None if samples.censored is None else samples.censored[rows]
        return replace(Comparison.of(result, samples.y[rows], weights, coverage), censored=censored)

    train, test = split
    return _Fold(at(test), at(train) if on_train else None, fitted if keep else None)


def _as_table(comparison: Comparison, rows: np.ndarray) -> pd.DataFrame:
    columns = {"observed": comparison.observed, "prediction": comparison.prediction}
    if comparison.limits is not None:
        columns["lower"], columns["upper"] = comparison.limits.T
    if comparison.censored is not None:
        columns["censored"] = comparison.censored
    return pd.DataFrame(columns, index=rows)
