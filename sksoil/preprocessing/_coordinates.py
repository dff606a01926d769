"""Transformers that tell coordinates from covariates."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from sksoil._core.coordinates import Coords
from sksoil._core.tables import Label, Table, as_frame, has_names, read_table, same_kind
from sksoil.base import Description, KeepsClassesMixin, describe, lend_locations, takes_classes
from sksoil.preprocessing._base import CovariateTransformer


class DropCoordinates(KeepsClassesMixin, CovariateTransformer):
    """Remove the coordinates, ahead of a learner that should not see them.

    Parameters
    ----------
    coords
        See :ref:`coordinates`. A table without coordinates passes unchanged.

    Examples
    --------
    >>> table = pd.DataFrame({"x": [5.0], "y": [7.0], "slope": [2.5]})
    >>> list(DropCoordinates().fit_transform(table))
    ['slope']
    """

    def __init__(self, *, coords: Coords = "auto") -> None:
        self.coords = coords

    def fit(self, X: Table, y: Any = None) -> Self:
        """Find the coordinates."""
        self.columns_out_ = list(self._read_fit(X)[1].columns)
        return self

    def transform(self, X: Table) -> Table:
        """Return the covariates."""
        return same_kind(read_table(self, X, reset=False)[self.columns_out_], X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class OnCovariates(CovariateTransformer):
    """Apply a transformer to the covariates, and pass the coordinates on as they are.

    A spatial splitter inside the transformer, such as a feature selector's `cv`, still learns where
    the rows are.

    Parameters
    ----------
    transformer : transformer
    coords
        See :ref:`coordinates`. Without coordinates, all columns are transformed.

    Attributes
    ----------
    transformer_ : the fitted clone

    Examples
    --------
    >>> from sklearn.preprocessing import StandardScaler
    >>> table = pd.DataFrame({"x": [5.0, 6.0], "y": [7.0, 9.0], "slope": [2.0, 4.0]})
    >>> OnCovariates(StandardScaler()).fit_transform(table)
         x    y  slope
    0  5.0  7.0   -1.0
    1  6.0  9.0    1.0
    """

    def __init__(self, transformer: Any, *, coords: Coords = "auto") -> None:
        self.transformer = transformer
        self.coords = coords

    def fit(self, X: Table, y: Any = None, **params: Any) -> Self:
        """Fit the transformer to the covariates. `params`, such as `groups`, go to it."""
        self.fit_transform(X, y, **params)
        return self

    def fit_transform(self, X: Table, y: Any = None, **params: Any) -> Table:
        """Fit and transform in one step, which matters to transformers that cross-fit."""
        frame, covariates = self._read_fit(X)
        self.transformer_ = clone(self.transformer)
        lend_locations(self.transformer_, frame, self.coords)
        self.covariates_out_: list[str] = []
        values = covariates
        if covariates.shape[1]:
            values = _dense(self.transformer_.fit_transform(_as_given(covariates), y, **params))
            self.covariates_out_ = self._output_names(covariates, values)
        named_in = has_names(frame)
        # Columns that keep their name keep their place; otherwise the coordinates come first.
        columns: list[Label] = [*self.coordinate_columns_, *self.covariates_out_]
        if len(set(columns)) < len(columns):
            raise ValueError(
                f"The transformer's output names clash with the coordinates: {columns}."
            )
        if named_in and self.covariates_out_ == list(covariates.columns):
            columns = list(frame.columns)
        self.columns_out_ = self._arrange(frame, columns)
        return self._joined(X, frame, values)

    def transform(self, X: Table) -> Table:
        """Return the coordinates and the transformed covariates."""
        frame = read_table(self, X, reset=False)
        values = frame.drop(columns=self.coordinate_columns_)
        if values.shape[1]:
            values = _dense(self.transformer_.transform(_as_given(values)))
        return self._joined(X, frame, values)

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return describe(self.transformer_) if self.covariates_out_ else Description()

    def takes_classes(self) -> bool:
        """Say whether the transformer encodes text and category columns."""
        return takes_classes(self.transformer)

    def get_metadata_routing(self) -> MetadataRouter:
        """Say that `fit` hands on what the transformer requests."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        mapping.add(caller="fit_transform", callee="fit")
        router = MetadataRouter(owner=type(self).__name__)
        return router.add(transformer=self.transformer, method_mapping=mapping)

    def _output_names(self, covariates: pd.DataFrame, values: pd.DataFrame) -> list[str]:
        names_in = [name if isinstance(name, str) else f"x{name}" for name in covariates.columns]
        if has_names(values):
            return list(values.columns)
        try:
            return list(self.transformer_.get_feature_names_out(names_in))
        except AttributeError:  # also raised by a Pipeline with a step that names nothing
            if values.shape[1] == len(names_in):
                return names_in
            return [f"{type(self.transformer).__name__.lower()}{i}" for i in range(values.shape[1])]

    def _joined(self, X: Table, frame: pd.DataFrame, values: pd.DataFrame) -> Table:
        values = values.set_axis(self.covariates_out_, axis=1).set_axis(frame.index)
        joined = pd.concat([frame[self.coordinate_columns_], values], axis=1)
        return same_kind(joined[self.columns_out_], X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = get_tags(self.transformer).input_tags.allow_nan
        return tags


def _as_given(covariates: pd.DataFrame) -> Table:
    return covariates if has_names(covariates) else covariates.to_numpy()


def _dense(values: Any) -> pd.DataFrame:
    if sparse.issparse(values):
        values = values.toarray()
    return as_frame(values) if np.shape(values)[1] else pd.DataFrame(index=range(len(values)))
