"""Map with a slow model, through a fast one that imitates it."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state, get_tags

from sksoil._core.coordinates import Coords, points_as_columns
from sksoil._core.encoding import Encoding
from sksoil._core.parameters import check_number
from sksoil._core.tables import Table, has_names, read_table, read_target
from sksoil.base import (
    Description,
    Forecast,
    ForecastMixin,
    Wrapper,
    fast_predict,
    fit_copy,
    forecast,
    seeded_clone,
)
from sksoil.learners._base import landscape_rows


class DistilledRegressor(ForecastMixin, RegressorMixin, Wrapper):
    """Fit a slow model, let it predict some thousand cells, and map with a student of those.

    For limits, put this inside :class:`~sksoil.uncertainty.ConformalRegressor` or use it as the
    trend of :class:`~sksoil.kriging.RegressionKriging`: both then measure the student's own errors.

    Parameters
    ----------
    estimator : regressor
        The teacher, such as :class:`TabPFNRegressor`.
    landscape : table, optional
        Cells of the area, with the columns of X. Without it, the teacher labels blends of two
        samples, which follow the area less closely.
    n_cells : int, default=10000
        The most rows that the teacher labels.
    student : regressor, optional
        By default 100 extremely randomised trees.
    coords, crs
        See :ref:`coordinates`. X needs no coordinates.
    random_state : int, RandomState or None

    Attributes
    ----------
    estimator_, student_ : the fitted models
    fidelity_ : float
        The R² of the student against the teacher, on a tenth of the cells that it did not see.
    """

    def __init__(
        self,
        estimator: Any,
        landscape: Any = None,
        *,
        n_cells: int = 10_000,
        student: Any = None,
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.landscape = landscape
        self.n_cells = n_cells
        self.student = student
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
        """Fit the teacher to the samples, and the student to the teacher."""
        from sklearn.ensemble import ExtraTreesRegressor

        check_number("n_cells", self.n_cells, at_least=100, integer=True)
        samples = self.read_samples(X, y, groups, sample_weight, params, read_y=read_target)
        frame = samples.frame
        random = check_random_state(self.random_state)
        self.estimator_ = fit_copy(seeded_clone(self.estimator, self.random_state), samples)
        self.encoding_ = Encoding.of(points_as_columns(frame))
        if self.landscape is None:
            cells = self._blends(frame, random)
        else:
            cells = landscape_rows(self.landscape, frame, X)
            cells = cells.iloc[random.permutation(len(cells))[: self.n_cells]]
        cells = pd.concat([cells, frame], ignore_index=True)
        asked = cells if has_names(frame) else cells.to_numpy()
        labels = forecast(self.estimator_, asked).prediction
        values = self.encoding_.matrix(points_as_columns(cells))
        n_tested = max((len(cells) - len(frame)) // 10, 2)
        student = ExtraTreesRegressor(min_samples_leaf=2) if self.student is None else self.student
        self.student_ = seeded_clone(student, random).fit(values[n_tested:], labels[n_tested:])
        self.fidelity_ = r2_score(labels[:n_tested], fast_predict(self.student_, values[:n_tested]))
        return self

    def _blends(self, frame: pd.DataFrame, random: np.random.RandomState) -> pd.DataFrame:
        first, second = (
            frame.iloc[random.randint(len(frame), size=self.n_cells)].reset_index(drop=True)
            for _ in range(2)
        )
        for name in frame.select_dtypes("number"):
            first[name] += random.uniform(-0.2, 0.5, len(first)) * (second[name] - first[name])
        return first

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Return the student's prediction."""
        frame = points_as_columns(read_table(self, X, reset=False))
        if not get_tags(self).input_tags.allow_nan:
            return Forecast(fast_predict(self.student_, self.encoding_.complete_matrix(frame)))
        self.encoding_.warn_of_gaps(frame)
        return Forecast(fast_predict(self.student_, self.encoding_.matrix(frame)))

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return super().describe().stating(self.encoding_)
