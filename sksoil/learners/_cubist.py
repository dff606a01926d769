"""Cubist: rules with a linear model each."""

import re
import threading
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from sksoil._core.optional import require
from sksoil._core.parallel import by_chunk
from sksoil._core.parameters import check_number
from sksoil._core.tables import Table
from sksoil.learners._base import Learner
from sksoil.learners._rules import RuleSet, SimilarSamples

_library_in_use = threading.Lock()  # its C code keeps its state in global variables


def _spread(values: np.ndarray) -> float:
    """Return the deviation, or the size of a constant."""
    size = float(np.abs(values).max())
    return float(values.std()) if np.ptp(values) > 1e-12 * size else size or 1.0


class CubistRegressor(Learner):
    """Quinlan's Cubist, fitted by the cubist package and evaluated by a compiled kernel.

    Any column names and classes work, and a missing value counts as the mean or the commonest
    class. The fit is the same in any unit of a column or of the target. It needs the extra
    `cubist`, whose licence is the GPL.

    Parameters
    ----------
    n_committees : int, default=20
        From 1 to 100. Each corrects the errors of the one before, and all are averaged.
    n_neighbors : int, default=0
        From 0 to 9: how many similar samples correct the rules' prediction.
    n_rules : int, default=500
        The most rules in a committee.
    extrapolation : float, default=0.05
        How far a rule may predict beyond the range of its samples, as a share of that range.
    unbiased : bool, default=False
        Whether each rule's mean error is made zero. Cubist otherwise aims at the median.
    n_jobs : int, optional
        Threads for prediction.

    Attributes
    ----------
    rules_ : DataFrame
        `committee`, `condition`, `model` and `n_samples`, in the names of X.
    usage_ : DataFrame
        For each column, the share of samples whose rules use it in `conditions` and in `models`.
    cubist_ : cubist.Cubist
        The library's model. It takes the table that :meth:`library_table` returns, and predicts
        y times `target_factor_`, which is 1 over the deviation of y.
    """

    _dated = ("cubist_",)  # it holds the time of the fit, which must not keep a map from resuming

    def __init__(
        self,
        n_committees: int = 20,
        n_neighbors: int = 0,
        *,
        n_rules: int = 500,
        extrapolation: float = 0.05,
        unbiased: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_committees = n_committees
        self.n_neighbors = n_neighbors
        self.n_rules = n_rules
        self.extrapolation = extrapolation
        self.unbiased = unbiased
        self.n_jobs = n_jobs

    def fit(self, X: Table, y: ArrayLike) -> Self:
        """Let Cubist find the rules, and read them."""
        cubist = require("cubist", "cubist")
        check_number("n_committees", self.n_committees, at_least=1, at_most=100, integer=True)
        check_number("n_neighbors", self.n_neighbors, at_least=0, at_most=9, integer=True)
        check_number("extrapolation", self.extrapolation, at_least=0, at_most=1)
        frame, target = self._read_fit(X, y, at_least=2)
        # The library rounds in single precision and to fixed decimals, so it gets no units.
        coded = self.encoding_.coded(frame)
        self.origins_, self.scales_ = np.zeros(coded.shape[1]), np.ones(coded.shape[1])
        for i in np.flatnonzero(self._class_counts() == 0):
            known = coded[~np.isnan(coded[:, i]), i]
            if len(known):
                self.origins_[i], self.scales_[i] = np.median(known), _spread(known)
        self.target_factor_ = 1 / _spread(target)  # no shift, because rules keep the target's sign
        self.cubist_ = cubist.Cubist(
            self.n_rules,
            n_committees=self.n_committees,
            neighbors=self.n_neighbors or None,
            unbiased=self.unbiased,
            extrapolation=float(self.extrapolation),
            random_state=0,
        )
        target = target * self.target_factor_
        with _library_in_use:
            self.cubist_.fit(self.library_table(X), target)
        self.rule_set_ = RuleSet(self.cubist_.model_, self._class_counts())
        self.rules_ = self.rule_set_.table(
            self.encoding_, coded, self.origins_, self.scales_, self.target_factor_
        )
        self.usage_ = self.rule_set_.usage(list(frame.columns))
        self.similar_ = None
        if self.n_neighbors:
            values = self.rule_set_.filled(self._coded(frame))
            self.similar_ = SimilarSamples(self.rule_set_, values, target, self.n_neighbors)
            # The library estimates this mean from unseeded random pairs, anew in each fit.
            exact = f'maxd="{self.similar_.max_distance}"'
            self.cubist_.model_ = re.sub(r'maxd=".*?"', exact, self.cubist_.model_)
        return self

    def _class_counts(self) -> np.ndarray:
        """Count each column's classes. One with fewer than two is passed as a number."""
        counts = np.array([len(lv.sampled) if lv else 0 for lv in self.encoding_.levels.values()])
        return np.where(counts > 1, counts, 0)

    def _coded(self, frame: pd.DataFrame) -> np.ndarray:
        return (self.encoding_.coded(frame) - self.origins_) / self.scales_

    def library_table(self, X: Table) -> pd.DataFrame:
        """Return X with names that the library cannot misread: v0, v1, ... and c0, c1, ...

        Each numeric column is shifted by its median, and divided by its deviation.
        """
        frame = self._read(X)
        table: dict[str, Any] = {}
        for i, (values, count) in enumerate(
            zip(self._coded(frame).T, self._class_counts(), strict=True)
        ):
            tokens = {j: f"c{j}" for j in range(count)}
            table[f"v{i}"] = pd.Series(values).map(tokens).astype(object) if count else values
        return pd.DataFrame(table)

    def predict(self, X: Table) -> np.ndarray:
        """Predict the target at each row of X."""
        frame = self._read(X)
        self.encoding_.warn_of_gaps(frame)
        coded = self._coded(frame)

        def solve(rows: slice) -> np.ndarray:
            values = self.rule_set_.filled(coded[rows])
            estimates = self.rule_set_(values)
            if self.similar_ is not None:
                self.similar_.correct(values, estimates)
            return estimates

        return by_chunk(solve, len(coded), 2**15, self.n_jobs) / self.target_factor_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
