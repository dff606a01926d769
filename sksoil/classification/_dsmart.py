"""DSMART: disaggregation of soil map units through resampled classification trees."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags, check_random_state

from sksoil._core.coordinates import Coords
from sksoil._core.encoding import Encoding
from sksoil._core.layout import Layout
from sksoil._core.parallel import by_chunk, in_threads, progress
from sksoil._core.parameters import check_number, listing
from sksoil._core.tables import Table, read_labels, read_table, take_rows
from sksoil._core.ties import most_probable
from sksoil._kernels.sampling import draw_from_groups
from sksoil._legacy_maps.composition import Composition, positions_in, sorted_labels, tidy_labels
from sksoil._trees.packing import PackedTrees, is_forest, is_tree_model, tree_inputs
from sksoil.base import (
    Bands,
    CoordinatesMixin,
    Description,
    Forecast,
    ProbabilityMixin,
    fast_predict,
    seeded_clone,
    takes_classes,
    with_default_part,
)
from sksoil.classification._matching import ShareMatcher

_CHUNK_ROWS = 2**15
_MATCHED_ROWS = 5000  # per polygon


class DSMARTClassifier(ProbabilityMixin, CoordinatesMixin, ClassifierMixin, BaseEstimator):
    """Place the classes of a legacy map's polygons cell by cell.

    Each realisation draws cells in every polygon, gives them classes in the polygon's shares, adds
    the known sites, and fits a classifier. The votes of all realisations are the probabilities.
    By default they are then rescaled inside each polygon to agree with its stated shares: plain
    voting forgets which polygon a cell is in, and is often worse than the map that it came from.

    Parameters
    ----------
    composition : table
        The columns `unit` (the polygon's id), `class` and `share`; or a row per polygon with its id
        and `CLASS_1`, `PERC_1`, `CLASS_2`, and so on. Shares may be fractions or percentages. A
        column `area` is in square metres.
    unit : str or int, default="unit"
        The column of X that holds the polygon's id. It is missing outside the polygons.
    estimator : classifier, optional
        By default a decision tree with leaves of three samples.
    n_realisations : int, default=100
    n_samples : int, default=15
        Cells drawn per polygon and realisation, as far as it has that many.
    rate : float, optional
        Cells per square kilometre, in place of `n_samples`. It needs `area`.
    min_samples, max_samples : int, optional
        The floor and ceiling for `rate`. The floor is by default twice the polygon's class count.
    concentration : float or None, default=100
        Each realisation draws a polygon's shares from a Dirichlet distribution with the parameters
        ``concentration * shares``. At 100, a share of 70% varies by 4.6 points. None keeps them
        fixed.
    match_shares : bool, default=True
        With False, plain voting. Cells outside the polygons always get that.
    coords
        See :ref:`coordinates`. X needs none, and they are not covariates.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads.

    Attributes
    ----------
    classes_ : ndarray
        Those of the composition and of the known sites.
    estimators_ : list
    polygons_ : DataFrame
        By id: the `classes` and their shares, the `n_cells` in X, and the `n_samples` per draw.
    unlisted_classes_ : list
        Classes of known sites that no polygon has. Only plain voting can predict them.

    Examples
    --------
    >>> composition = pd.DataFrame(
    ...     {"unit": [1, 1, 2, 2], "class": ["dry", "wet"] * 2, "share": [80, 20, 20, 80]}
    ... )
    >>> wetness = np.r_[np.linspace(0, 0.62, 100), np.linspace(0.38, 1, 100)]
    >>> cells = pd.DataFrame({"unit": np.repeat([1, 2], 100), "wetness": wetness})
    >>> model = DSMARTClassifier(composition, random_state=0).fit(cells)
    >>> model.predict_proba(cells[:100]).mean(axis=0).round(2)
    array([0.8, 0.2])
    """

    def __init__(
        self,
        composition: Table,
        unit: str | int = "unit",
        *,
        estimator: Any = None,
        n_realisations: int = 100,
        n_samples: int = 15,
        rate: float | None = None,
        min_samples: int | None = None,
        max_samples: int | None = None,
        concentration: float | None = 100.0,
        match_shares: bool = True,
        coords: Coords = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.composition = composition
        self.unit = unit
        self.estimator = estimator
        self.n_realisations = n_realisations
        self.n_samples = n_samples
        self.rate = rate
        self.min_samples = min_samples
        self.max_samples = max_samples
        self.concentration = concentration
        self.match_shares = match_shares
        self.coords = coords
        self.random_state = random_state
        self.n_jobs = n_jobs

    def set_params(self, **params: Any) -> Self:
        """Set parameters, also those of the default tree, as in a grid search."""
        return super().set_params(**with_default_part(self, params, "estimator", _default_tree))

    def fit(self, X: Table, y: ArrayLike | None = None) -> Self:
        """Fit the realisations.

        Parameters
        ----------
        X : table
            Cells, all or a random sample from each polygon, with their covariates and polygon id.
        y : array-like of shape (n,), optional
            The observed class where one is known, and missing elsewhere.
        """
        check_number(
            "n_realisations", self.n_realisations, at_least=1, below=2**16 - 1, integer=True
        )
        check_number("concentration", self.concentration, above=0, also=[None])
        frame = read_table(self, X, reset=True)
        composition = Composition.read(self.composition, self.unit)
        polygon = self._read_columns(frame, composition)
        observed = self._read_sites(y, len(frame), composition)
        self._report_ids(frame, polygon, observed)

        random, inputs = check_random_state(self.random_state), self._inputs(frame)
        members = random.permutation(np.flatnonzero(polygon >= 0))
        members = members[np.argsort(polygon[members], kind="stable")]
        sizes = np.bincount(polygon[members], minlength=len(composition.units))
        counts = np.minimum(self._wanted_samples(composition), sizes)
        slots = positions_in(self.classes_, composition.classes)[composition.slots]
        sites = np.flatnonzero(observed >= 0)
        displaced = self._in_a_sites_cell(frame, sites)

        def realise(seed: int) -> tuple[Any, np.ndarray]:
            generator = np.random.default_rng(seed)
            rows = draw_from_groups(members, sizes, counts, generator.random(counts.sum()))
            labels = slots[polygon[rows], self._deal_slots(composition.shares, counts, generator)]
            kept = ~displaced[rows]
            present, labels = np.unique(np.r_[labels[kept], observed[sites]], return_inverse=True)
            learner = _default_tree() if self.estimator is None else self.estimator
            learner = learner if len(present) > 1 or _is_one_tree(learner) else DummyClassifier()
            return seeded_clone(learner, seed).fit(
                take_rows(inputs, np.r_[rows[kept], sites]), labels
            ), present

        seeds = random.randint(2**31 - 1, size=self.n_realisations)
        fitted = list(progress(in_threads(realise, seeds, self.n_jobs), len(seeds), "Realising"))
        self.estimators_, self.estimator_classes_ = (
            [model for model, _ in fitted],
            [c for _, c in fitted],
        )
        self.trees_ = None
        if all(map(_is_one_tree, self.estimators_)):
            self.trees_ = PackedTrees.of(
                [model.tree_ for model in self.estimators_], self.estimator_classes_
            )

        self.units_, self.matcher_ = composition.units, None
        if self.match_shares and len(members):
            rank = np.arange(len(members)) - (sizes.cumsum() - sizes).repeat(sizes)
            rows = members[rank < _MATCHED_ROWS]
            self.matcher_ = ShareMatcher(slots, composition.shares, self.n_realisations)
            self.matcher_.fit(
                polygon[rows], lambda part: self._votes(take_rows(inputs, rows[part]))
            )
        described = [
            ", ".join(
                f"{self.classes_[row[i]]} {shares[i]:.0%}" for i in np.argsort(-shares) if shares[i]
            )
            for row, shares in zip(slots, composition.shares, strict=True)
        ]
        columns = {"classes": described, "n_cells": sizes, "n_samples": counts}
        self.polygons_ = pd.DataFrame(columns, composition.units.rename("unit"))
        return self

    def _read_columns(self, frame: pd.DataFrame, composition: Composition) -> np.ndarray:
        """Tell the id, the coordinates and the covariates apart, and return each row's polygon."""
        by_position = isinstance(self.unit, Integral) and 0 <= int(self.unit) < frame.shape[1]
        self.unit_column_ = frame.columns[self.unit] if by_position else self.unit
        if self.unit_column_ not in frame:
            raise ValueError(
                "unit must name the column of polygon ids, among "
                f"{listing(frame.columns)}; got {self.unit!r}."
            )
        self.layout_ = Layout.of(frame, self.coords, None)
        self.encoding_ = Encoding.of(
            self.layout_.covariates(frame).drop(columns=[self.unit_column_])
        )
        if not self.encoding_.levels:
            raise ValueError(
                f"X has {frame.shape[1]} feature(s), and none is a covariate to place "
                "the classes by."
            )
        return positions_in(composition.units, frame[self.unit_column_])

    def _read_sites(self, y: Any, n_rows: int, composition: Composition) -> np.ndarray:
        """Settle `classes_`, and return each row's known class, or -1."""
        labels = tidy_labels([None] * n_rows if y is None else read_labels(y, n_rows))
        known = labels.dropna()
        if any(isinstance(label, float) for label in known.unique()):
            raise ValueError("Unknown label type: y must hold classes; got continuous numbers.")
        self.unlisted_classes_ = (
            known[positions_in(composition.classes, known) < 0].unique().tolist()
        )
        self.classes_ = sorted_labels(
            np.array([*composition.classes, *self.unlisted_classes_], dtype=object)
        ).to_numpy()
        return positions_in(self.classes_, labels)

    def _report_ids(self, frame: pd.DataFrame, polygon: np.ndarray, observed: np.ndarray) -> None:
        strangers = frame[self.unit_column_][polygon < 0].dropna().unique()
        if (polygon < 0).all() and (observed < 0).all():
            raise ValueError(
                f"None of the polygon ids in X is in the composition: X has {listing(strangers)}."
            )
        if len(strangers):
            warnings.warn(
                f"The composition lacks polygon {listing(strangers)}. Those cells "
                "count as outside the map.",
                stacklevel=3,
            )

    def _wanted_samples(self, composition: Composition) -> np.ndarray:
        """Return how many cells to draw from each polygon."""
        check_number("n_samples", self.n_samples, at_least=1, integer=True)
        check_number("rate", self.rate, above=0, also=[None])
        check_number("min_samples", self.min_samples, at_least=0, integer=True, also=[None])
        check_number(
            "max_samples",
            self.max_samples,
            at_least=self.min_samples or 1,
            integer=True,
            also=[None],
        )
        if self.rate is None:
            return np.full(len(composition.units), self.n_samples)
        if composition.areas is None or not (composition.areas.astype(float) >= 0).all():
            raise ValueError(
                "rate needs the column area in the composition, in square metres for every polygon."
            )
        floor = (
            2 * np.count_nonzero(composition.shares, axis=1)
            if self.min_samples is None
            else self.min_samples
        )
        counts = np.round(self.rate * composition.areas.astype(float) / 1e6)
        return np.minimum(np.maximum(counts, floor), self.max_samples or np.inf).astype(int)

    def _in_a_sites_cell(self, frame: pd.DataFrame, sites: np.ndarray) -> np.ndarray:
        if not len(sites):
            return np.zeros(len(frame), dtype=bool)
        cells = self.layout_.bundles(frame.drop(columns=[self.unit_column_]), None, cells=True)
        return np.isin(cells, cells[sites])

    def _deal_slots(
        self, shares: np.ndarray, counts: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        """Give the drawn cells classes in perturbed shares, rounding at random, without bias."""
        if self.concentration is not None:
            perturbed = generator.gamma(self.concentration * shares)
            shares = np.where(perturbed.any(axis=1, keepdims=True), perturbed, shares)
        limits = shares.cumsum(axis=1) / shares.sum(axis=1, keepdims=True)
        polygon = np.arange(len(counts)).repeat(counts)
        rank = np.arange(len(polygon)) - (counts.cumsum() - counts)[polygon]
        positions = (rank + generator.random(len(counts))[polygon]) / counts[polygon]
        return np.sum(limits[polygon, :-1] <= positions[:, None], axis=1)

    def _inputs(self, frame: pd.DataFrame) -> Table:
        """Return the covariates in the form that the learner takes."""
        if self.estimator is None or _is_one_tree(self.estimator):
            return tree_inputs(self.encoding_.matrix(frame))
        covariates = frame[list(self.encoding_.levels)]
        return (
            self.encoding_.categories if takes_classes(self.estimator) else self.encoding_.numbers
        )(covariates)

    def _realisations(self, inputs: Table) -> Any:
        if (trees := self.trees_) is not None:
            singles = (
                replace(trees, roots=trees.roots[i : i + 1]) for i in range(len(trees.roots))
            )
            return (tree.total(inputs)[:, 0] for tree in singles)
        pairs = zip(self.estimators_, self.estimator_classes_, strict=True)
        return (classes[fast_predict(model, inputs).ravel()] for model, classes in pairs)

    def _votes(self, inputs: Table) -> np.ndarray:
        def count(rows: slice) -> np.ndarray:
            some = inputs[rows]
            if self.trees_ is not None:
                return self.trees_.total(some, n_classes=len(self.classes_))
            votes = np.zeros((len(some), len(self.classes_)))
            for winners in self._realisations(some):
                votes[np.arange(len(some)), winners] += 1
            return votes

        return by_chunk(count, len(inputs), _CHUNK_ROWS, self.n_jobs)

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X. A tie is broken by chance, but alike in every call."""
        frame = read_table(self, X, reset=False)
        inputs = self._inputs(frame)
        self.encoding_.warn_of_gaps(frame)
        votes = self._votes(inputs)
        probabilities = votes / len(self.estimators_)
        if self.matcher_ is not None:
            polygon = positions_in(self.units_, frame[self.unit_column_])
            inside = np.flatnonzero(polygon >= 0)
            probabilities[inside] = self.matcher_(polygon[inside], votes[inside])
        bands: Bands = {
            "counts": lambda: pd.DataFrame(votes, columns=self.classes_).add_prefix("count_"),
            "realisations": lambda: {
                f"realisation_{i}": c for i, c in enumerate(self._realisations(inputs), 1)
            },
        }
        best = most_probable(probabilities, frame.drop(columns=[self.unit_column_]))
        return Forecast(self.classes_[best], bands=bands, probabilities=probabilities)

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return Description(coordinates=self.layout_.coordinates).stating(self.encoding_)

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy over the rows whose class is known."""
        predicted = positions_in(self.classes_, self.predict(X))
        labels = tidy_labels(read_labels(y, len(predicted)))
        known = labels.notna().to_numpy()
        if not known.any():
            raise ValueError("y has no known class to score against. Split with KnownSiteKFold.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(
            np.average((predicted == positions_in(self.classes_, labels))[known], weights=weights)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.input_tags.allow_nan = True  # a cell outside the polygons has no id
        return tags


def _default_tree() -> DecisionTreeClassifier:
    return DecisionTreeClassifier(min_samples_leaf=3)


def _is_one_tree(model: Any) -> bool:
    return is_tree_model(model) and not is_forest(model)
