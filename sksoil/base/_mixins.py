"""The base classes by which an estimator declares what it does."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin

from sksoil._core.coordinates import Coords, find_coordinates
from sksoil._core.tables import Table, read_table
from sksoil.base._description import Description
from sksoil.base._forecast import Forecast


class ContractMixin:
    """The root of the mixins: an estimator that describes itself."""

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return Description()

    def takes_classes(self) -> bool | None:
        """Say whether text and category columns are encoded here; None if they are handed on."""
        return False


class EncodesClassesMixin(ContractMixin):
    """For an estimator that takes text and category columns."""

    def takes_classes(self) -> bool | None:
        """Return True."""
        return True


class KeepsClassesMixin(ContractMixin):
    """For a transformer or wrapper that hands text and category columns on unchanged."""

    def takes_classes(self) -> bool | None:
        """Return None."""
        return None


class CoordinatesMixin(ContractMixin):
    """For anything with the parameter `coords`, and perhaps `crs`. See :ref:`coordinates`."""

    coords: Coords
    crs: Any = None


class SpatialMixin(EncodesClassesMixin, CoordinatesMixin):
    """For an estimator that needs locations. Distances between those are straight lines."""

    def locate_samples(self, X: Table) -> tuple[pd.DataFrame, np.ndarray]:
        """In `fit`: return X in pandas and its locations, and remember its columns."""
        frame = read_table(self, X, reset=True)
        self.coordinates_ = find_coordinates(frame, self.coords, self.crs)
        locations = self.coordinates_.locate(frame)
        self.sample_coordinates_ = self.coordinates_.east_north(frame)
        return frame, locations

    def locate_cells(self, X: Table) -> tuple[pd.DataFrame, np.ndarray]:
        """After `fit`: return X in pandas, checked against the fitted table, and its locations."""
        frame = read_table(self, X, reset=False)
        return frame, self.coordinates_.locate(frame)

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return Description(
            coordinates=self.coordinates_, sample_coordinates=self.sample_coordinates_
        )


class SplitterMixin(CoordinatesMixin):
    """For a splitter that falls back on `locations` when it is handed X without coordinates."""

    locations: Table = None


class WrapperMixin(KeepsClassesMixin, CoordinatesMixin, MetaEstimatorMixin):
    """For an estimator that hands X on unchanged to its parameter `estimator`."""

    estimator: Any


class GroupsMixin:
    """For a `fit` that takes `groups`. Under metadata routing it gets them without asking."""

    __metadata_request__fit: ClassVar[dict] = {"groups": True}


class WeightsMixin:
    """For a `fit` that takes `sample_weight`. Under metadata routing it gets it without asking."""

    __metadata_request__fit: ClassVar[dict] = {"sample_weight": True}
    __metadata_request__score: ClassVar[dict] = {"sample_weight": True}


class ForecastMixin(ContractMixin):
    """For an estimator with `forecast`, from which it gets `predict`."""

    @abstractmethod
    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X. Without `uncertainty`, only the prediction is needed."""

    def predict(self, X: Table) -> np.ndarray:
        """Predict the target at each row of X."""
        return self.forecast(X).prediction


class QuantileMixin(ForecastMixin):
    """For a regressor whose forecast has quantiles."""

    def predict_interval(self, X: Table, coverage: float = 0.9) -> np.ndarray:
        """Return lower and upper limits, shape (n, 2), that hold the share `coverage` of values."""
        return self.forecast(X, uncertainty=True).interval(coverage)

    def predict_quantiles(self, X: Table, quantiles: ArrayLike) -> np.ndarray:
        """Return predictive quantiles, shape (n, q), for levels between 0 and 1."""
        return self.forecast(X, uncertainty=True).at(quantiles)


class GaussianMixin(QuantileMixin):
    """For a regressor whose forecast is a normal distribution."""

    def predict(self, X: Table, return_std: bool = False) -> Any:
        """Predict the target at each row of X, and on request its standard deviation too."""
        result = self.forecast(X, uncertainty=return_std)
        return (result.prediction, result.std) if return_std else result.prediction


class ProbabilityMixin(ForecastMixin):
    """For a classifier whose forecast has probabilities."""

    def predict_proba(self, X: Table) -> Any:
        """Return the probability of each of `classes_`, shape (n, n_classes)."""
        return self.forecast(X, uncertainty=True).probabilities


class SetMixin(ProbabilityMixin):
    """For a classifier whose forecast has sets of classes."""

    def predict_set(self, X: Table, coverage: float = 0.9) -> np.ndarray:
        """Return whether each of `classes_` is in each row's set, shape (n, n_classes)."""
        sets = self.forecast(X, uncertainty=True).sets
        assert sets is not None
        return sets(coverage)
