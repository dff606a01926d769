"""Covariate selection by correlation."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sksoil._core.coordinates import Coords
from sksoil._core.encoding import Encoding
from sksoil._core.parameters import check_choice, check_number, listing
from sksoil._core.tables import Label, Table, as_numbers, read_table, read_target, same_kind
from sksoil.base import KeepsClassesMixin
from sksoil.preprocessing import _relevance
from sksoil.preprocessing._base import CovariateTransformer

_MEASURES = {
    "pearson": _relevance.pearson,
    "spearman": _relevance.spearman,
    "distance": _relevance.distance_correlation,
}
DEFAULT_THRESHOLD = 0.1


class CorrelationSelector(KeepsClassesMixin, CovariateTransformer):
    """Keep the covariates that go with the target and do not repeat each other.

    Coordinates always pass. A class covariate is scored by its correlation ratio and is never
    redundant. Missing values are left out pair by pair.

    Parameters
    ----------
    method : {"pearson", "spearman", "distance"}, default="pearson"
        Distance correlation also detects curved relations. It is corrected for bias.
    threshold : float or mapping, default=0.1
        The least absolute correlation with y. A mapping gives one per group of columns: a key is a
        name, a pattern such as ``"B*"``, or a tuple of those. The first key that matches counts,
        and other columns get 0.1.
    max_correlation : float or None, default=0.85
        Of two columns that correlate more than this, only the more relevant stays. It uses ranks
        with "spearman", and Pearson's correlation otherwise.
    max_constant_share : float, default=0.98
        A column is near-constant if one value fills more than this share of its rows.
    min_features : int, default=1
        If fewer columns pass, the most relevant of the others are kept too.
    coords
        See :ref:`coordinates`.

    Attributes
    ----------
    scores_ : Series
        The relevance of each covariate, from 0 to 1.
    dropped_ : Series
        The reason for dropping each of the dropped covariates.

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> samples = load_meuse().samples
    >>> X = samples[["x", "y", "dist", "dist.m", "elev"]]
    >>> CorrelationSelector().fit(X, samples["zinc"]).dropped_.to_dict()
    {'dist': "repeats 'dist.m'"}
    """

    def __init__(
        self,
        method: str = "pearson",
        *,
        threshold: float | Mapping[Any, float] = DEFAULT_THRESHOLD,
        max_correlation: float | None = 0.85,
        max_constant_share: float = 0.98,
        min_features: int = 1,
        coords: Coords = "auto",
    ) -> None:
        self.method = method
        self.threshold = threshold
        self.max_correlation = max_correlation
        self.max_constant_share = max_constant_share
        self.min_features = min_features
        self.coords = coords

    def fit(self, X: Table, y: ArrayLike) -> Self:
        """Score the covariates and choose among them."""
        check_choice("method", self.method, _MEASURES)
        check_number("max_correlation", self.max_correlation, above=0, at_most=1, also=[None])
        check_number("max_constant_share", self.max_constant_share, above=0, at_most=1)
        check_number("min_features", self.min_features, at_least=0, integer=True)
        frame, covariates = self._read_fit(X)
        target = read_target(y, len(frame))
        thresholds = self._thresholds(list(covariates.columns))

        scores, numbers, dropped = {}, {}, {}
        for name, levels in Encoding.of(covariates).levels.items():
            if levels is None:
                values = numbers[name] = as_numbers(frame[name], f"The column {name!r}")
                known = np.isfinite(values)
            else:
                values = levels.codes(frame[name])
                known = values >= 0
            if self._near_constant(values[known]):
                scores[name], dropped[name] = 0.0, "near-constant"
                continue
            scores[name] = self._relevance(values[known], target[known], levels is not None)
            if scores[name] < thresholds[name]:
                dropped[name] = "weak"
        # Rounding lets the earlier of two equivalent columns win on any machine.
        ranked = sorted(scores, key=lambda name: -round(scores[name], 10))
        dropped |= self._redundant(
            {n: numbers[n] for n in ranked if n in numbers and n not in dropped}
        )

        needed = max(self.min_features, self._minimum_width() - len(self.coordinate_columns_))
        for name in ranked:
            if len(ranked) - len(dropped) < needed:
                dropped.pop(name, None)
        self.scores_, self.dropped_ = (
            pd.Series(scores, dtype=float),
            pd.Series(dropped, dtype=object),
        )
        self.columns_out_ = self._arrange(frame, [name for name in frame if name not in dropped])
        return self

    def transform(self, X: Table) -> Table:
        """Return the coordinates and the chosen covariates."""
        return same_kind(read_table(self, X, reset=False)[self.columns_out_], X)

    def get_support(self, indices: bool = False) -> np.ndarray:
        """Return a mask of the input columns that pass, or with `indices` their positions."""
        check_is_fitted(self)
        labels = getattr(self, "feature_names_in_", range(self.n_features_in_))
        mask = pd.Index(labels).isin(self.columns_out_)
        return np.flatnonzero(mask) if indices else mask

    def _thresholds(self, names: list[Label]) -> dict[Label, float]:
        groups = self.threshold if isinstance(self.threshold, Mapping) else {"*": self.threshold}
        thresholds: dict[Label, float] = {}
        for key, value in groups.items():
            check_number("threshold", value, at_least=0, at_most=1)
            for pattern in key if isinstance(key, tuple) else (key,):
                matches = [n for n in names if n == pattern or fnmatchcase(str(n), str(pattern))]
                if not matches and pattern != "*":
                    raise ValueError(
                        f"threshold has the key {pattern!r}, which matches none of "
                        f"{listing(names)}."
                    )
                thresholds = dict.fromkeys(matches, value) | thresholds
        return dict.fromkeys(names, DEFAULT_THRESHOLD) | thresholds

    def _near_constant(self, values: np.ndarray) -> bool:
        if not len(values) or np.ptp(values) <= 1e-12 * np.abs(values).max():
            return True
        commonest = int(np.unique(values, return_counts=True)[1].max())
        return commonest > self.max_constant_share * len(values)

    def _relevance(self, values: np.ndarray, target: np.ndarray, is_class: bool) -> float:
        if not is_class:
            return _MEASURES[self.method](values, target)
        by_rank = self.method == "spearman"
        return _relevance.correlation_ratio(values, _relevance.ranks(target) if by_rank else target)

    def _redundant(self, columns: dict[Label, np.ndarray]) -> dict[Label, str]:
        """Take the columns in order of relevance, and list those that repeat a kept one."""
        if self.max_correlation is None or len(columns) < 2:
            return {}
        names, values = list(columns), np.column_stack(list(columns.values()))
        if self.method == "spearman":
            values = _relevance.ranks(values)
        complete = np.isfinite(values).all()
        strength = np.abs(
            np.corrcoef(values.T) if complete else pd.DataFrame(values).corr().to_numpy()
        )
        kept, redundant = np.zeros(len(names), dtype=bool), {}
        for i, name in enumerate(names):
            twins = np.flatnonzero(kept & (strength[i] > self.max_correlation))
            kept[i] = not len(twins)
            if len(twins):
                redundant[name] = f"repeats {names[twins[0]]!r}"
        return redundant

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags
