"""What the transformers share: they work on the covariates and leave the coordinates alone."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sksoil._core.coordinates import coordinate_columns
from sksoil._core.tables import Label, Table, read_table
from sksoil.base import CoordinatesMixin


class CovariateTransformer(CoordinatesMixin, TransformerMixin, BaseEstimator):
    """Base of the transformers. A subclass sets `columns_out_` in fit."""

    columns_out_: list[Label]

    def _read_fit(self, X: Table) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the table and its covariates."""
        frame = read_table(self, X, reset=True)
        self.coordinate_columns_ = coordinate_columns(frame, self.coords)
        return frame, frame.drop(columns=self.coordinate_columns_)

    def _positions(self) -> list[int]:
        given = () if isinstance(self.coords, str) else self.coords
        return [int(entry) for entry in given if isinstance(entry, Integral)]

    def _minimum_width(self) -> int:
        """Return how many output columns it takes to keep positional coordinates in place."""
        return max((at + 1 if at >= 0 else -at for at in self._positions()), default=0)

    def _arrange(self, frame: pd.DataFrame, columns: list[Label]) -> list[Label]:
        """Order output columns so that coordinates given by position stay there."""
        if len(columns) < self._minimum_width():
            raise ValueError(
                f"The {len(columns)} output columns cannot keep the coordinates at positions "
                f"{self.coords}. Put them first, or give them by name."
            )
        fixed = {at % len(columns): frame.columns[at] for at in self._positions()}
        others = (label for label in columns if label not in fixed.values())
        return [fixed[at] if at in fixed else next(others) for at in range(len(columns))]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns."""
        check_is_fitted(self)
        fitted = getattr(self, "feature_names_in_", None)
        if input_features is None:
            input_features = (
                [f"x{i}" for i in range(self.n_features_in_)] if fitted is None else fitted
            )
        elif fitted is not None and not np.array_equal(fitted, input_features):
            raise ValueError("input_features is not equal to feature_names_in_.")
        elif len(input_features) != self.n_features_in_:
            raise ValueError(
                f"input_features should have length equal to number of features "
                f"({self.n_features_in_}), got {len(input_features)}."
            )
        names = [
            name if isinstance(name, str) else input_features[name] for name in self.columns_out_
        ]
        return np.asarray(names, dtype=object)
