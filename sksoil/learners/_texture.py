"""Sand, silt and clay as one composition."""

import re
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sksoil._calibration.centres import centre_and_spread, held_out_centres
from sksoil._core.coordinates import Coords
from sksoil._core.parallel import by_chunk
from sksoil._core.parameters import check_number, listing
from sksoil._core.tables import Table, as_frame, read_table, refuse_missing
from sksoil.base import (
    Description,
    Forecast,
    ProbabilityMixin,
    QuantileMixin,
    Wrapper,
    WrapperMixin,
    fit_copy,
    seeded_clone,
    without_floor,
)
from sksoil.model_selection import make_folds

FRACTIONS = ("sand", "silt", "clay")
_NAMES = ("sand|snd", "silt|slt", "clay|cly")
# Orthonormal log-ratios: sand against silt, and both against clay.
_BASIS = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])
_N_ERRORS = 200
USDA_CLASSES = (
    "clay",
    "clay loam",
    "loam",
    "loamy sand",
    "sand",
    "sandy clay",
    "sandy clay loam",
    "sandy loam",
    "silt",
    "silt loam",
    "silty clay",
    "silty clay loam",
)


def _usda_codes(sand: np.ndarray, silt: np.ndarray, clay: np.ndarray) -> np.ndarray:
    """Apply the rules of the USDA triangle. The first that holds counts."""
    rules = {
        "sand": silt + 1.5 * clay < 15,
        "loamy sand": silt + 2 * clay < 30,
        "sandy clay": (clay >= 35) & (sand > 45),
        "silty clay": (clay >= 40) & (silt >= 40),
        "clay": clay >= 40,
        "silty clay loam": (clay >= 27) & (sand <= 20),
        "clay loam": (clay >= 27) & (sand <= 45),
        "sandy clay loam": (clay >= 20) & (silt < 28),
        "silt": (silt >= 80) & (clay < 12),
        "silt loam": silt >= 50,
        "loam": (clay >= 7) & (sand <= 52),
    }
    return np.select(
        [*rules.values()], [*map(USDA_CLASSES.index, rules)], USDA_CLASSES.index("sandy loam")
    )


def texture_class(sand: ArrayLike, silt: ArrayLike, clay: ArrayLike) -> np.ndarray:
    """Return the USDA texture class, or None where a fraction is missing. Any common unit works.

    Examples
    --------
    >>> texture_class([40, 92], [40, 5], [20, 3]).tolist()
    ['loam', 'sand']
    """
    parts = np.array(np.broadcast_arrays(sand, silt, clay), dtype=float)
    total = np.where((parts >= 0).all(axis=0) & parts.any(axis=0), parts.sum(axis=0), np.nan)
    codes = _usda_codes(*np.round(100 * parts / total, 9))
    return np.array([*USDA_CLASSES, None])[np.where(np.isnan(total), -1, codes)]


class TextureRegressor(QuantileMixin, RegressorMixin, Wrapper):
    """Predict sand, silt and clay in percent, so that they are positive and sum to 100.

    A copy of the estimator is fitted to each of two isometric log-ratios. Their held-out errors,
    kept in pairs, make each prediction a cloud of textures. `predict` is its mean, shape (n, 3);
    `predict_interval` gives limits per fraction, shape (n, 3, 2). Columns are in the order of y.

    Parameters
    ----------
    estimator : regressor, Pipeline or search
    cv : splitter, int or list of splits, optional
        For the held-out errors; by default five random folds.
    zero : float, default=0.5
        The percentage that stands in for a zero, which has no logarithm. In a fraction with
        zeros, a limit or quantile at or below it is 0.
    coords, crs
        See :ref:`coordinates`. By default the estimator's. X needs no coordinates.
    random_state : int, RandomState or None

    Attributes
    ----------
    estimators_ : the two fitted models
    target_names_ : list of str
        "sand", "silt" and "clay", in the order of y.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = np.linspace(0, 1, 30)[:, None]
    >>> model = TextureRegressor(Ridge(0.01)).fit(X, [80, 15, 5] + X * [-60, 15, 45])
    >>> model.as_classifier().predict([[0.0], [1.0]]).tolist()
    ['loamy sand', 'clay']
    """

    has_zeros_: ArrayLike = (False, False, False)

    def __init__(
        self,
        estimator: Any,
        cv: Any = None,
        *,
        zero: float = 0.5,
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.zero = zero
        self.coords = coords
        self.crs = crs
        self.random_state = random_state

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit to three columns: sand, silt and clay, in that order or named so, in any one unit."""
        check_number("zero", self.zero, above=0, below=10)
        samples = self.read_samples(
            X, y, groups, sample_weight, params, read_y=self._read_fractions, cv=self.cv
        )
        ratios = np.log(samples.y[:, np.argsort(self.order_)]) @ _BASIS.T
        by_ratio = [replace(samples, y=values, targets=None) for values in ratios.T]
        splits = make_folds(self.cv, by_ratio[0], random_state=self.random_state)
        model = without_floor(seeded_clone(self.estimator, self.random_state))
        self.estimators_ = [fit_copy(model, own) for own in by_ratio]
        answers = [
            held_out_centres(whole, own, splits)
            for whole, own in zip(self.estimators_, by_ratio, strict=True)
        ]
        centres, spreads = np.stack(answers, axis=2)
        tested = np.concatenate([test for _, test in splits])
        self.min_spread_ = 0.05 * spreads.mean(axis=0) + 1e-12
        errors = (ratios[tested] - centres) / spreads.clip(self.min_spread_)
        self.errors_ = _even_choice(errors, samples.take(tested).weights)
        return self

    def fitted_estimator(self) -> Any:
        """Return the first log-ratio's model."""
        return self.estimators_[0]

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        description = super().describe()
        # What one log-ratio's model shows is of no fraction.
        description = description.stating(variogram=None, members=None, effect_scales=None)
        return description.stating(targets=self.target_names_, bounds=(0, 100))

    def _read_fractions(self, y: Any, n_rows: int) -> np.ndarray:
        """Return percentages above 0, in the order of y."""
        if np.shape(y) != (n_rows, 3):
            raise ValueError(
                f"y must be sand, silt and clay, shape ({n_rows}, 3); got {np.shape(y)}."
            )
        table = as_frame(y)
        found = [
            [i for i, name in enumerate(_NAMES) if re.search(name, str(c), re.I)] for c in table
        ]
        self.order_ = [own[0] for own in found if len(own) == 1]
        if not any(found):
            self.order_ = [0, 1, 2]
        elif sorted(self.order_) != [0, 1, 2]:
            raise ValueError(
                f"y's columns must name sand, silt and clay; got {listing(table.columns)}."
            )
        self.target_names_ = [FRACTIONS[i] for i in self.order_]
        values = table.to_numpy(float, na_value=np.nan)
        refuse_missing(values, "The target y")
        totals = values.sum(axis=1)
        usual = np.median(totals)
        far_off = np.abs(totals - usual) >= 0.1 * usual
        if len(wrong := np.flatnonzero(far_off | (values < 0).any(axis=1))):
            raise ValueError(
                f"Fractions must be at least 0 and sum to about {usual:g}, as most do; at position "
                f"{listing(wrong)} they do not. Correct or drop those rows."
            )
        self.has_zeros_ = (values == 0).any(axis=0)
        return np.where(values == 0, self.zero, 100 * values / totals[:, None])

    def _summarise(self, X: Table, summary: Any) -> np.ndarray:
        """Apply a summary to clouds of sand, silt and clay, each of shape (3, rows, errors)."""
        read_table(self, X, reset=False)
        centre, spread = np.stack([centre_and_spread(m, X) for m in self.estimators_], axis=2)
        spread = spread.clip(self.min_spread_)

        def solve(rows: slice) -> np.ndarray:
            one, two = (
                centre[rows, i, None] + spread[rows, i, None] * self.errors_[:, i] for i in (0, 1)
            )
            cloud = np.multiply.outer(_BASIS[0], one) + np.multiply.outer(_BASIS[1], two)
            np.exp(cloud.clip(-30, 30, out=cloud), out=cloud)
            cloud *= 100 / cloud.sum(axis=0)
            return summary(cloud)

        return by_chunk(solve, len(centre), 128, None)

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""

        def quantiles(levels: np.ndarray) -> np.ndarray:
            count = len(self.errors_)
            low, part = np.divmod(np.clip(levels * count - 0.5, 0, count - 1 - 1e-9), 1)

            def pick(cloud: np.ndarray) -> np.ndarray:
                cloud.sort(axis=2)
                below, above = (cloud[..., low.astype(int) + step] for step in (0, 1))
                return np.moveaxis(below + part * (above - below), 0, 1)

            return self._with_zeros(self._summarise(X, pick)[:, self.order_])

        means = self._summarise(X, lambda cloud: cloud.mean(axis=2).T)
        return Forecast(means[:, self.order_], quantiles)

    def _with_zeros(self, quantiles: np.ndarray) -> np.ndarray:
        """Turn the stand-in back into 0, which no limit could otherwise reach."""
        can_be_absent = np.reshape(self.has_zeros_, (3, 1))
        can_be_pure = can_be_absent.sum() - can_be_absent == 2
        quantiles[can_be_absent & (quantiles <= self.zero)] = 0
        quantiles[can_be_pure & (quantiles >= 100 - 2 * self.zero)] = 100
        return quantiles

    def as_classifier(self) -> "TextureClasses":
        """Return a fitted classifier of USDA texture classes, to predict or to map."""
        check_is_fitted(self)
        return TextureClasses(self).fit()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags


class TextureClasses(ProbabilityMixin, WrapperMixin, ClassifierMixin, BaseEstimator):
    """The class of a fitted model's mean texture, and the share of its cloud in each class."""

    coords = "auto"

    def __init__(self, estimator: TextureRegressor) -> None:
        self.estimator = estimator

    def fit(self, X: Table = None, y: Any = None) -> Self:
        """Take over the regressor's columns. Nothing is learned."""
        self.classes_ = np.array(USDA_CLASSES)
        read_table(self, self.estimator.samples_.X, reset=True)
        return self

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""

        def summary(cloud: np.ndarray) -> np.ndarray:
            best = _usda_codes(*cloud.mean(axis=2))
            return np.column_stack([best, _class_shares(cloud)] if uncertainty else [best])

        found = self.estimator._summarise(X, summary)
        probabilities = found[:, 1:] if uncertainty else None
        return Forecast(self.classes_[found[:, 0].astype(int)], probabilities=probabilities)

    def describe(self) -> Description:
        """Return what maps need to know of the fitted model. A refit changes nothing."""
        return Description(frozen=True).after(self.estimator.describe())


def _class_shares(cloud: np.ndarray) -> np.ndarray:
    codes = _usda_codes(*cloud)
    n_rows, n_classes = len(codes), len(USDA_CLASSES)
    slots = codes + n_classes * np.arange(n_rows)[:, None]
    counts = np.bincount(slots.ravel(), minlength=n_classes * n_rows)
    return counts.reshape(n_rows, n_classes) / codes.shape[1]


def _even_choice(errors: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Choose pairs of errors evenly over their directions and sizes, as often as they weigh."""
    if weights is None and len(errors) <= _N_ERRORS:
        return errors
    table = pd.DataFrame({"size": np.hypot(*errors.T), "angle": np.arctan2(*errors.T)})
    table["ring"] = (table["size"].rank(method="first") - 1) * 10 // len(table)
    order = table.sort_values(["ring", "angle"]).index
    ends = np.cumsum(np.ones(len(errors)) if weights is None else weights[order])
    wanted = (np.arange(_N_ERRORS) + 0.5) * ends[-1] / _N_ERRORS
    return errors[order[np.searchsorted(ends, wanted, side="right")]]
