"""Fuzzy-logic soil mapping."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from sksoil._core.coordinates import Coords
from sksoil._core.encoding import Encoding, spelling
from sksoil._core.layout import Layout
from sksoil._core.parameters import check_number, listing
from sksoil._core.tables import Table, as_numbers, read_classes, read_table, refuse_missing
from sksoil._core.ties import most_probable
from sksoil.base import CoordinatesMixin, Description, Forecast, ProbabilityMixin

_HALF_WIDTH = np.sqrt(2 * np.log(2))  # where a normal curve falls to half, in standard deviations
_PRIOR_SAMPLES = 2  # a class with few samples borrows the spread of all samples
_FORMS = '("bell", "s" or "z", optimum, width) or ("bell", optimum, left, right)'


class FuzzySoilClassifier(ProbabilityMixin, CoordinatesMixin, ClassifierMixin, BaseEstimator):
    """Map how well each place suits each soil class, by its least favourable covariate (SoLIM).

    A curve gives a covariate's optimality for a class: 1 at the optimum, falling like a bell to 0.5
    at `width` from it. An S-shaped curve stays 1 above the optimum, and a Z-shaped curve below it.
    A class's membership is the minimum over its curves.

    Parameters
    ----------
    curves : mapping, optional
        ``{class: {covariate: curve}}``. A curve is ``("bell", optimum, width)``,
        ``("bell", optimum, left_width, right_width)``, ``("s", optimum, width)`` or
        ``("z", optimum, width)``; for a class covariate, a mapping of its classes to optimalities,
        where those not named get 0. A class of y without curves learns a bell per covariate, around
        the median of its samples.
    typical_values : mapping, optional
        A soil property's typical value for each class, for :meth:`predict_property` and the map
        band "property".
    coords
        See :ref:`coordinates`. X needs none, and they are not covariates.

    Attributes
    ----------
    classes_ : ndarray
    curves_ : dict
        The given and the learned curves, in the form of `curves`.

    Examples
    --------
    >>> curves = {"gley": {"twi": ("s", 12, 3)}, "podzol": {"twi": ("z", 6, 3)}}
    >>> cells = pd.DataFrame({"twi": [5, 9, 14]})
    >>> model = FuzzySoilClassifier(curves, typical_values={"gley": 8, "podzol": 2}).fit(cells)
    >>> model.predict_property(cells).round(1)
    array([2.1, 5. , 8. ])
    """

    def __init__(
        self,
        curves: Mapping | None = None,
        *,
        typical_values: Mapping | None = None,
        coords: Coords = "auto",
    ) -> None:
        self.curves = curves
        self.typical_values = typical_values
        self.coords = coords

    def fit(self, X: Table, y: ArrayLike | None = None) -> Self:
        """Check the given curves against X, and learn those of the other classes in y."""
        frame = read_table(self, X, reset=True)
        covariates = Layout.of(frame, self.coords, None).covariates(frame)
        self.curves_ = {name: dict(curves) for name, curves in (self.curves or {}).items()}
        if y is not None or not self.curves_:
            labels = read_classes(y, len(frame))
            check_classification_targets(labels)
            encoding = Encoding.of(covariates)
            refuse_missing(encoding.matrix(frame), "A covariate")
            for label in np.unique(labels).tolist():
                if label not in self.curves_:
                    self.curves_[label] = {
                        name: _learn(frame[name], labels == label, levels is not None)
                        for name, levels in encoding.levels.items()
                    }
        self.classes_ = np.array(sorted(self.curves_))
        for label, curves in self.curves_.items():
            if not curves or not set(curves) <= set(covariates):
                raise ValueError(
                    f"The class {label!r} needs curves for some of {listing(covariates.columns)}; "
                    f"got {listing(curves) or 'none'}."
                )
            for name, curve in curves.items():
                _log_optimality(curve, frame[name][:1], f"The curve of {name!r} for {label!r}")
        used = [
            name for name in covariates if any(name in curves for curves in self.curves_.values())
        ]
        as_classes = {
            n: "category" for c in self.curves_.values() for n in c if isinstance(c[n], Mapping)
        }
        self.encoding_ = Encoding.of(covariates[used].astype(as_classes))
        return self

    def _log_memberships(self, frame: pd.DataFrame) -> np.ndarray:
        """Work in logs, so that classes can still be ranked where all memberships are tiny."""
        logs = np.zeros((len(self.classes_), len(frame)))
        for row, label in zip(logs, self.classes_.tolist(), strict=True):
            for name, curve in self.curves_[label].items():
                np.minimum(
                    row, _log_optimality(curve, frame[name], f"The covariate {name!r}"), out=row
                )
        return logs.T

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Give the class of the highest membership, and the memberships scaled to sum to 1.

        Those are not calibrated probabilities.
        """
        frame = read_table(self, X, reset=False)
        logs = self._log_memberships(frame)
        probabilities = softmax(logs, axis=1)
        memberships = pd.DataFrame(np.exp(logs), frame.index, self.classes_)
        bands: dict[str, Any] = {"memberships": lambda: memberships.add_prefix("membership_")}
        if self.typical_values is not None:
            bands["property"] = lambda: probabilities @ self._typical(self.typical_values)
        best = most_probable(probabilities, frame)
        return Forecast(self.classes_[best], bands=bands, probabilities=probabilities)

    def memberships(self, X: Table) -> pd.DataFrame:
        """Return a column per class, from 0 to 1. A row that is all low fits no class."""
        frame = read_table(self, X, reset=False)
        return pd.DataFrame(np.exp(self._log_memberships(frame)), frame.index, self.classes_)

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return Description().stating(self.encoding_)

    def predict_property(self, X: Table, typical_values: Mapping | None = None) -> np.ndarray:
        """Return the membership-weighted mean of the classes' typical values."""
        return self.predict_proba(X) @ self._typical(
            self.typical_values if typical_values is None else typical_values
        )

    def _typical(self, values: Any) -> np.ndarray:
        typical = pd.Series(values, dtype=float).reindex(self.classes_)
        if typical.isna().any():
            raise ValueError(
                f"typical_values needs a number for {listing(typical.index[typical.isna()])}."
            )
        return typical.to_numpy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = not self.curves
        return tags


def _learn(column: pd.Series, chosen: np.ndarray, holds_classes: bool) -> Any:
    if holds_classes:
        overall = column.value_counts(normalize=True)
        counts = (
            column[chosen].value_counts().reindex(overall.index, fill_value=0)
            + _PRIOR_SAMPLES * overall
        )
        return (counts / counts.max()).to_dict()
    values = column.to_numpy(dtype=float)
    optimum = np.median(values[chosen])
    gaps = values[chosen] - optimum
    sides = gaps[gaps <= 0], gaps[gaps >= 0]
    variances = [
        (side @ side + _PRIOR_SAMPLES / 2 * values.var()) / (len(side) + _PRIOR_SAMPLES / 2)
        for side in sides
    ]
    return ("bell", float(optimum), *(float(_HALF_WIDTH * np.sqrt(v)) or 1.0 for v in variances))


def _log_optimality(curve: Any, column: pd.Series, what: str) -> np.ndarray:
    if isinstance(curve, Mapping):
        for value in curve.values():
            check_number(what, value, at_least=0, at_most=1)
        codes, present = pd.factorize(column)
        refuse_missing(np.where(codes < 0, np.nan, 0), what)
        known = {spelling(level): value for level, value in curve.items()}
        return np.log(np.maximum([known.get(spelling(level), 0) for level in present], 1e-300))[
            codes
        ]
    match curve:
        case ("bell", optimum, left, right):
            pass
        case ("bell" | "s" | "z" as form, optimum, width):
            left, right = None if form == "z" else width, None if form == "s" else width
        case _:
            raise ValueError(f"{what} must be {_FORMS}; got {curve!r}.")
    for width in (left, right):
        check_number(f"{what}: its width", width, above=0, also=[None])
    gaps = as_numbers(column, what) - optimum
    refuse_missing(gaps, what)
    return np.log(0.5) * (gaps / np.where(gaps < 0, left or np.inf, right or np.inf)) ** 2
