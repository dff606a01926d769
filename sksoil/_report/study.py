"""The measurements behind a report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.decomposition import PCA

from sksoil._core.coordinates import Coords
from sksoil._core.folds import Split
from sksoil._report.baselines import baselines
from sksoil.base import Description, Samples, describe
from sksoil.inspection import importance
from sksoil.learners import SoilRegressor
from sksoil.model_selection import KNNDM, Evaluation, evaluate, make_folds
from sksoil.uncertainty import AreaOfApplicability

OURS = "this map"
_SHUFFLED_ROWS = 60_000  # the most predictions that more repeats of the importances may take
_TESTED_ROWS = 6000  # importances need no more
_MIN_TO_VALIDATE = 40  # locations
_MIN_MISSES = 4  # that true intervals should have, for their coverage to be measured


@dataclass(frozen=True)
class Target:
    """What was measured of one target. `suffix` ends the names of its bands in the map."""

    name: str
    suffix: str
    y: np.ndarray
    evaluation: Evaluation
    importances: pd.DataFrame

    def band(self, name: str) -> str:
        """Name one of this target's bands."""
        return name + self.suffix

    @property
    def held_out(self) -> pd.DataFrame:
        """The model's held-out predictions, indexed by the position in X."""
        table = self.evaluation.predictions.query("model == @OURS")
        return table.drop(columns="model").set_index("row").sort_index().dropna(axis=1, how="all")

    @property
    def local_coverage(self) -> pd.DataFrame:
        """The model's coverage in each fifth of the predictions and distances."""
        table = self.evaluation.local_coverage
        return table[table["model"] == OURS]


@dataclass(frozen=True)
class Study:
    """A model's validation beside the baselines, all on the same folds."""

    model: Any
    description: Description
    samples: Samples
    cv: Any
    splits: list[Split]
    knndm: KNNDM | None  # measures distances to the map, if the samples have locations
    coverage: float
    targets: list[Target]
    area: AreaOfApplicability | None

    @classmethod
    def run(
        cls,
        model: Any,
        samples: Samples,
        names: list[str],
        domain: pd.DataFrame,
        *,
        cv: Any,
        coverage: float,
        random_state: int,
        n_jobs: int | None,
        on_cluster: bool = False,
        coords: Coords = "auto",
        crs: Any = None,
    ) -> "Study":
        """Validate the targets of these names. A count or None as `cv` means kNNDM folds."""
        _refuse_constant(samples.y, names)
        description = describe(model)
        where: dict[str, Any] = {"coords": coords, "crs": crs}
        knndm = None if samples.layout.coordinates is None else KNNDM(domain, **where)
        if knndm is not None and (cv is None or isinstance(cv, int)):
            cv = KNNDM(domain, cv or 5, random_state=random_state, **where)
        splits = make_folds(cv, samples, random_state=random_state)

        X, y = samples.frame, samples.named_y
        shared: dict[str, Any] = where | {
            "groups": samples.groups,
            "sample_weight": samples.weights,
            "censored": samples.censored,
            "n_jobs": n_jobs,
            # Its fit frees the GIL, so there is no need to wait for processes to start.
            "threads": isinstance(model, SoilRegressor) and not on_cluster,
        }
        models = {OURS: model}
        if not description.frozen:  # or the comparison would be unfair
            models |= baselines(model, samples, where)
        evaluation = evaluate(
            models, X, y, cv=splits, coverage=coverage, return_estimator=True, **shared
        )
        n_repeats = int(np.clip(_SHUFFLED_ROWS // X.size, 1, 5))
        fitted = evaluation.estimators[OURS]
        importances = importance(
            fitted,
            X,
            y,
            cv=_with_fewer_tests(splits, random_state),
            n_repeats=n_repeats,
            random_state=random_state,
            **shared,
        )
        targets = [Target(names[0], "", samples.y, evaluation, importances)]
        if samples.targets:
            targets = _each_target(targets[0], samples.targets, names, description)

        area = None
        covariates = samples.layout.covariates(X)
        if (covariates.nunique() > 1).any() and not covariates.isna().any(axis=None):
            area = AreaOfApplicability(cv=splits, random_state=random_state, **where)
            area.fit(X, _main_gradient(samples.y) if samples.targets else y, samples.groups)
        return cls(model, description, samples, cv, splits, knndm, coverage, targets, area)

    @property
    def frozen(self) -> bool:
        """Whether a part of the model may have seen the samples that a fold holds out."""
        return self.description.frozen

    @cached_property
    def distances(self) -> pd.DataFrame:
        """The distances to the nearest sample: of samples, of cells, and in the folds."""
        assert self.knndm is not None
        return self.knndm.distances(self.samples.frame, self.samples.groups, self.splits)

    @cached_property
    def n_locations(self) -> int:
        """The number of separate places that were sampled."""
        return int(self.samples.layout.bundles(self.samples.frame, None).max()) + 1

    @property
    def n_to_validate(self) -> int:
        """The number of locations that it takes to measure the limits' coverage."""
        return max(_MIN_TO_VALIDATE, round(_MIN_MISSES / (1 - self.coverage)))

    @property
    def validates_limits(self) -> bool:
        """Whether there are limits, and enough unseen samples to test them."""
        return self.has_limits and not self.frozen and self.n_locations >= self.n_to_validate

    @property
    def n_censored(self) -> int:
        """The number of non-detects."""
        return 0 if self.samples.censored is None else int(self.samples.censored.sum())

    @property
    def covariates(self) -> pd.DataFrame:
        """The samples' columns that are not coordinates."""
        return self.samples.layout.covariates(self.samples.frame)

    @property
    def classes(self) -> np.ndarray | None:
        """A classifier's classes."""
        return np.asarray(self.model.classes_) if is_classifier(self.model) else None

    @property
    def has_limits(self) -> bool:
        """Whether the model gives intervals."""
        return "lower" in self.targets[0].held_out

    @property
    def kriges(self) -> bool:
        """Whether the model has a variogram of its one target."""
        return self.description.variogram is not None and len(self.targets) == 1

    @property
    def numeric_covariates(self) -> pd.DataFrame:
        """The covariates that are numbers, and vary."""
        numbers = self.covariates.select_dtypes("number")
        return numbers.loc[:, numbers.nunique() > 1]


def _refuse_constant(y: np.ndarray, names: list[str]) -> None:
    for name, values in zip(names, y.reshape(len(y), -1).T, strict=True):
        if len(set(values)) < 2:
            raise ValueError(f"In {name}, all samples are {values[0]}, so there is nothing to map.")


def _with_fewer_tests(splits: list[Split], random_state: int) -> list[Split]:
    """Keep the same random share of each fold's test rows, in a large survey."""
    share = _TESTED_ROWS / sum(len(test) for _, test in splits)
    if share >= 1:
        return splits
    random = np.random.default_rng(random_state)
    return [
        (train, random.choice(test, math.ceil(share * len(test)), replace=False))
        for train, test in splits
    ]


def _main_gradient(y: np.ndarray) -> np.ndarray:
    """Sum several targets up in their first principal component, to weigh covariates by."""
    return PCA(1, svd_solver="full").fit_transform(y / y.std(axis=0)).ravel()


def _each_target(
    whole: Target, columns: Sequence, names: list[str], description: Description
) -> list[Target]:
    """Take the measurements of several targets apart."""
    in_map = description.targets or range(len(columns))
    targets = []
    for i, column in enumerate(columns):
        rises = whole.importances[f"importance_{column}"].sort_values(ascending=False)
        target = Target(
            name=names[i],
            suffix=f"_{in_map[i]}",
            y=whole.y[:, i],
            evaluation=whole.evaluation.of_target(column),
            importances=rises.to_frame("importance"),
        )
        targets.append(target)
    return targets
